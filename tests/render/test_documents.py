"""The layout, escaping and saving of documents.

SYMMLE_REFRESH=1 rewrites the golden files, and SYMMLE_EVERY_MODEL=1 typesets the whole catalogue.
"""

import os
import pickle
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import sympy as sp

from symmle import catalogue
from symmle.algebra.reductions import Total
from symmle.declaration.build import declare_density
from symmle.render.derivation import Derivation, build_derivation
from symmle.render.documents import text
from symmle.render.notation.boxes import count_columns
from symmle.steps import Figure, Hat, Section, Table, build_equation, build_step
from symmle.theory.methods import METHODS
from tests.render.formulas import SYMBOLS, generate_formula

needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")

x, n, k, lam = sp.symbols("x n k lam", positive=True)
SPECIAL_CHARACTERS = r"50% of $5 & <b>x_1</b> \input{a} #^~ [a](b) *c* | größe ж 速 θ"


def build_small_derivation(*exhibits):
    wide_formula = sum(sp.polygamma(j, k) / lam**j for j in range(14))
    steps = (
        build_step(
            "Given {k}, the scale is", build_equation(Hat(lam), (Total(x**k) / n) ** (1 / k)), k=k
        ),
        build_step(
            "A matrix:", build_equation(sp.Symbol("F"), sp.ImmutableMatrix([[1 / k, 0], [0, lam]]))
        ),
        build_step(
            "A sum is broken, and named under a root.", build_equation(k, sp.sqrt(wide_formula))
        ),
        build_step(
            "The numbers:", Table(("", "estimate"), ((k, 2.1020604), (lam, 8e-9))), *exhibits
        ),
    )
    return Derivation("A small example", (Section("Steps", steps),), (x,))


@pytest.mark.parametrize("suffix", [".tex", ".md", ".txt"])
def test_layout_matches_golden_file(suffix, tmp_path):
    golden_path = Path(__file__).parent / "golden" / f"small{suffix}"
    path = golden_path if os.environ.get("SYMMLE_REFRESH") else tmp_path / golden_path.name
    build_small_derivation(Figure("risk.png", "The risk.")).save(path)
    assert path.read_text("utf-8") == golden_path.read_text("utf-8")


@pytest.fixture(scope="module")
def oversized_derivation():
    """A derivation whose formulas, names and table are all wider than a line."""
    rng, functions = random.Random(1), (sp.exp, sp.sqrt, sp.log, sp.gamma, sp.erf, Total)
    symbols = sp.symbols("W1:60")
    sides = [generate_formula(rng, 6, functions) for _ in range(25)]
    sides += [
        sp.Mul(*symbols),
        1 / sp.Mul(*symbols),
        sp.Add(*symbols) ** -2,
        sp.Max(*symbols[:25]) + 1,
    ]
    sides += [sp.Integer(7) ** 300, sp.Tuple(*symbols), sp.Symbol("m" * 60) * sp.Symbol("速度")]
    sides += [sp.Piecewise((sides[0], sp.Add(*symbols) > 0), (1, True), evaluate=False)]
    sides += [
        sp.ImmutableMatrix(2, 2, sides[:4]),
        sp.ImmutableMatrix(12, 12, lambda i, j: symbols[i]),
    ]
    sides += [sp.Piecewise(*((w, sp.Eq(x, j)) for j, w in enumerate(symbols, 1)))]
    steps = [
        build_step(
            "Take {formula}.", build_equation(k, side), build_equation(side, 0), formula=side
        )
        for side in sides
    ]
    steps.append(build_step("{a} " + "word" * 40, Table(symbols, (symbols,)), a=SPECIAL_CHARACTERS))
    return Derivation(
        SPECIAL_CHARACTERS, (Section(SPECIAL_CHARACTERS + "w" * 90, tuple(steps)),), SYMBOLS[:1]
    )


def find_overfull_boxes(source, directory):
    """Compile the LaTeX `source` in `directory`, and return the warnings of overfull boxes."""
    (directory / "all.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-no-shell-escape", "-halt-on-error", "-draftmode", "all.tex"]
    process = subprocess.run(command, cwd=directory, capture_output=True, stdin=subprocess.DEVNULL)
    log = process.stdout.decode(errors="replace")
    assert process.returncode == 0, log[-1500:]
    return re.findall(r"Overfull.*", log)


def wrap_in_article(derivations):
    fragments = "".join(derivation.latex(standalone=False) for derivation in derivations)
    packages = re.match(r"% Needs (.*)\.", fragments)[1]
    preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}"
    return f"{preamble}\\begin{{document}}\n{fragments}\\end{{document}}"


@needs_tex
def test_oversized_formulas_fit_latex_line_width(oversized_derivation, tmp_path):
    assert not find_overfull_boxes(wrap_in_article([oversized_derivation]), tmp_path)


@needs_tex
def test_catalogue_derivations_fit_latex_line_width(tmp_path):
    def build_catalogue_derivation(name):
        declaration = catalogue.build_declaration(name)
        methods = METHODS if name in ("bernoulli", "weibull") else ["mle", "wf87"]
        return build_derivation(
            declaration,
            [
                method
                for method in methods
                if not METHODS[method].find_unmet_precondition(declaration)
            ],
        )

    names = catalogue.list_names()[:: 1 if os.environ.get("SYMMLE_EVERY_MODEL") else 7]
    derivations = map(build_catalogue_derivation, dict.fromkeys([*names, "weibull"]))
    assert not find_overfull_boxes(wrap_in_article(derivations), tmp_path)


def test_derivations_contain_textbook_results():
    real, density = "(-oo, oo)", "exp(-(x-mu)^2/(2*sigma2))/sqrt(2*pi*sigma2)"
    normal = declare_density(density, support=real, params={"mu": real, "sigma2": "(0, oo)"})
    results = {
        normal: ["σ̂² = S_xx/n", "n σ̂²/σ² ~ χ²(n − 1)", "E[σ̂²] = σ² (n − 1)/n"],
        catalogue.build_declaration("bernoulli"): ["p̂ is unbiased"],
        catalogue.build_declaration("uniform"): [
            "(t/θ)ⁿ",
            "n t^(n − 1)/θⁿ",
            "n θ/(n + 1)",
            "tends to 0",
        ],
    }
    for declaration, expected in results.items():
        printed = re.sub(r"\s+", " ", str(build_derivation(declaration)))
        assert [result for result in expected if result not in printed] == []


def test_oversized_formulas_fit_text_line_width(oversized_derivation):
    lines = str(oversized_derivation).split("Take")[1:-1]
    assert max(map(count_columns, lines)) <= text.LINE_WIDTH + 2


def test_alias_takes_observation_as_argument():
    z = sp.IndexedBase("z")[sp.Symbol("i")]
    for value, expected in [(x, "xᵢ"), (z, "zᵢ")]:
        wide_formula = Total(sp.sqrt(sum(sp.polygamma(j, value) for j in range(14))))
        section = Section("", (build_step("", build_equation(k, wide_formula)),))
        assert f"k = Σ √A₁({expected})" in str(Derivation("", (section,), (x,)))


def test_user_text_is_escaped_in_every_format():
    derivation = Derivation(
        SPECIAL_CHARACTERS,
        (Section(SPECIAL_CHARACTERS, (build_step("{a}", a=SPECIAL_CHARACTERS + "\x1b[2J"),)),),
    )
    assert r"\input" not in derivation.latex()
    assert "\x1b" not in str(derivation)
    for markdown in (derivation.markdown(), derivation._repr_markdown_()):
        assert "<" not in markdown
        assert not re.search(r"(?<!\\)[$*_|\[]", markdown)


@needs_tex
def test_save_pdf_leaves_no_auxiliary_files(tmp_path):
    Derivation(SPECIAL_CHARACTERS, build_small_derivation().sections, (x,)).save(
        tmp_path / "a derivation.pdf"
    )
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [b"%PDF"]


def test_save_pdf_raises_without_tex_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="TeX engine"):
        build_small_derivation().save(tmp_path / "a.pdf")
    assert not list(tmp_path.iterdir())


def test_save_rejects_unknown_suffix(tmp_path):
    with pytest.raises(ValueError, match=r"\.tex, \.md, \.txt, \.pdf"):
        build_small_derivation().save(tmp_path / "a.docx")


def test_derivation_round_trips_through_pickle():
    derivation = build_small_derivation()
    assert str(pickle.loads(pickle.dumps(derivation))) == str(derivation)
