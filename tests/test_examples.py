"""Each script in examples/ runs in an empty working directory and gives the expected results."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, stats

from symmle.render.documents.pdf import compile_pdf

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(EXAMPLES / f"{name}.py")


def test_lifetime_paper_derives_moments_and_writes_valid_latex(run_example):
    namespace = run_example("lifetime_paper")
    model, a, s = namespace["model"], 1.5, 2.0
    distribution = stats.gengamma(2, a, scale=s)
    values = {"a": a, "s": s, "r": 3}
    moment = namespace["moments"].subs(
        {v: values[v.name] for v in namespace["moments"].free_symbols}
    )
    assert float(moment) == pytest.approx(distribution.moment(3))
    assert not model.fisher.has(sp.Integral)
    bias = namespace["simulation"].bias
    assert (abs(bias["cox_snell"]["a"]) < abs(bias["mle"]["a"]) / 5).all()
    assert len(namespace["ranking"]) == 5
    if shutil.which("pdflatex"):
        assert compile_pdf(Path("paper.tex").read_text(encoding="utf-8"), Path())


def test_linkage_handout_contains_closed_form_estimate(run_example):
    assert run_example("linkage_handout")["fit"].params["theta"] == pytest.approx(
        (15 + 53809**0.5) / 394
    )
    for name in "handout.tex", "handout.md":
        assert "= 0.626821" in Path(name).read_text(encoding="utf-8")


def test_message_lengths_ranks_von_mises_first(run_example):
    lengths = run_example("message_lengths")["ranking"].scores
    assert next(iter(lengths)) == "von Mises"
    assert lengths["no direction"] == pytest.approx(25 * np.log(2 * np.pi))


def test_return_levels_match_scipy(run_example):
    with pytest.warns(RuntimeWarning, match="1 of 20 samples"):
        namespace = run_example("return_levels")
    fit, cell = namespace["fit"], namespace["maxima"][:, 2, 3]
    scipy_params = stats.genextreme.fit(cell[~np.isnan(cell)], -0.1, loc=30, scale=8)
    assert fit.params["level"][2, 3] == pytest.approx(
        stats.genextreme.ppf(0.99, *scipy_params), rel=1e-3
    )
    assert ((namespace["low"] < fit.params["level"]) == (fit.status == "ok")).all()


def test_left_truncated_weibull_fit_matches_scipy(run_example):
    namespace = run_example("late_entry")
    _, entry_age, exit_age, running = (column for _, column in namespace["pumps"].items())

    def compute_negative_loglik(log_params):
        distribution = stats.weibull_min(np.exp(log_params[0]), scale=np.exp(log_params[1]))
        log_terms = np.where(
            running == "yes", distribution.logsf(exit_age), distribution.logpdf(exit_age)
        )
        return np.sum(distribution.logsf(entry_age) - log_terms)

    expected = np.exp(optimize.minimize(compute_negative_loglik, [1, 2]).x)
    assert list(namespace["fit"].params.values()) == pytest.approx(expected, rel=1e-4)
    assert Path("pumps.png").stat().st_size
