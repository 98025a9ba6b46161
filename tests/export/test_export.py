import ast
import importlib.util
import json
import pickle
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import symmle
from symmle import Model, catalogue
from tests.cases import run_for_each_case
from tests.export.helpers import assert_self_contained, get_parameter_values, import_export
from tests.fitting import assert_case_outcome, build_case_model

# Each exported module is run on its job in a process that cannot import symmle, SymPy or mpmath.
ISOLATED_SCRIPT = """
import json, runpy, sys
sys.modules.update(symmle=None, sympy=None, mpmath=None)
results = []
for path, method, arguments in json.load(sys.stdin):
    fit = runpy.run_path(path)[method](**arguments)
    results.append([fit.params, fit.stderr, fit.loglik, fit.message_length, fit.n, fit.status])
json.dump(results, sys.stdout)
"""


def assert_same_in_isolation(jobs, output_directory):
    requests, expected = [], []
    for index, (model, method, arguments) in enumerate(jobs):
        path = output_directory / f"model_{index}.py"
        model.export(path, [method])
        assert_self_contained(path.read_text("utf-8"))
        requests.append([str(path), method, arguments])
        fit = model.fit(method=method, **arguments)
        expected.append([fit.params, fit.stderr, fit.loglik, fit.message_length, fit.n, fit.status])
    request = json.dumps(requests, default=np.ndarray.tolist)
    process = subprocess.run(
        [sys.executable, "-c", ISOLATED_SCRIPT], input=request, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    np.testing.assert_equal(json.loads(process.stdout), expected)


@pytest.mark.parametrize("shard", range(4))
def test_every_catalogue_export_reproduces_the_fit(shard, tmp_path):
    jobs = []
    for name in catalogue.list_names()[shard::4]:
        model = getattr(symmle.models, name)
        point, known = get_parameter_values(model)
        jobs.append(
            (model, "mle", {"data": model.sample(400, point | known, rng=0), "known": known})
        )
    assert_same_in_isolation(jobs, tmp_path)
    if importlib.util.find_spec("ruff"):
        rules = "F401,F811,F821,F822,F823,F841"  # Undefined, redefined and unused names.
        command = ["ruff", "check", "--isolated", "--no-cache", "--select", rules, str(tmp_path)]
        process = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True)
        assert process.returncode == 0, process.stdout


def test_every_method_and_kind_of_data_exports(tmp_path):
    weibull, x = symmle.models.weibull.with_prior("exp(-k - lam)"), [0.4, 1.3, 0.8, 2.9, 0.2, 1.6]
    jobs = [(weibull, m, {"data": x}) for m in ("wf87", "wf87obs", "fourth", "cox_snell", "firth")]
    counts = {"data": [2, 0, 3, 1, 7, 2, 0, 4, 11, 1, 0, 5]}
    jobs += [(symmle.models.poisson, method, counts) for method in ("mekld", "mmld")]
    jobs.append((symmle.models.negative_binomial.with_prior("1/(1 + r**2)"), "wf87", counts))
    limits = {"upper": [0.4, 2, 0.8, np.inf, 0.2, 1.6], "entry": [0, 1, 0, 0, 0, 1]}
    jobs.append((symmle.models.gamma, "mle", {"data": x, "weights": [1, 2, 1, 1, 3, 1]} | limits))
    assert_same_in_isolation(jobs, tmp_path)


@run_for_each_case("hard")
def test_an_export_passes_the_hard_cases(case, tmp_path):
    module = import_export(build_case_model(case), tmp_path / "hard.py")
    assert_case_outcome(module.mle, case, module)


def test_a_module_defines_each_name_once_and_imports_only_numpy_and_scipy(tmp_path):
    methods = ["mle", "mekld", "wf87", "wf87obs", "fourth", "mmld", "cox_snell", "firth"]
    symmle.models.poisson.export(tmp_path / "all.py", methods)
    tree = ast.parse((tmp_path / "all.py").read_text("utf-8"))
    assert_self_contained((tmp_path / "all.py").read_text("utf-8"))
    names = Counter(node.name for node in tree.body if hasattr(node, "name"))
    targets = (t for node in tree.body if isinstance(node, ast.Assign) for t in node.targets)
    names.update(
        n.id
        for target in targets
        for n in ast.walk(target)
        if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    )
    names.update(
        a.asname or a.name
        for node in tree.body
        if isinstance(node, ast.ImportFrom)
        for a in node.names
    )
    assert [name for name, count in names.items() if count > 1] == []
    modules = {n.module for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)}
    modules |= {a.name for n in ast.walk(tree) if isinstance(n, ast.Import) for a in n.names}
    assert {m.partition(".")[0] for m in modules} - sys.stdlib_module_names == {"numpy", "scipy"}


@pytest.mark.parametrize(
    ("density", "support"),
    [("a*exp(-a*x)", "(0, oo)"), ("a*x^(a - 1)", "(0, 1)"), ("a^x*exp(-a)/x!", "{0..oo}")],
)
def test_the_header_states_the_declared_support(density, support, tmp_path):
    Model(density, support=support, params={"a": "(0, oo)"}).export(tmp_path / "model.py")
    assert f"# support of x: {support}\n" in (tmp_path / "model.py").read_text("utf-8")


def test_the_model_name_is_escaped(tmp_path):
    name = '"""\'\nraise SystemExit\r{0}\\'
    model = Model("a*exp(-a*x)", support="(0, oo)", params={"a": "(0, oo)"}, name=name)
    assert import_export(model, tmp_path / "named.py").mle([1, 3]).params == {"a": 0.5}


def test_a_failed_export_leaves_the_existing_file(tmp_path):
    (tmp_path / "old.py").write_text("old")
    with pytest.raises(symmle.ModelError):
        symmle.models.uniform.export(tmp_path / "old.py", ["mle", "wf87"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_model_precedes_the_runtime_that_its_plan_can_reach(tmp_path):
    symmle.models.exponential.export(tmp_path / "model.py")
    source = (tmp_path / "model.py").read_text("utf-8")
    model, _, runtime = source.partition("\n# --- ")
    assert "class MleKernel(" in model
    assert "    mle = " in model
    assert not re.search("(?m)^class ", model)
    optional_modules = "nonsmooth|log_barrier|limit_search|secondary_optima|posterior|quadrature"
    assert re.findall(f"# --- .*(?:{optional_modules}).*", runtime) == []


def test_an_exported_function_and_its_result_can_be_pickled(tmp_path, monkeypatch):
    module = import_export(symmle.models.exponential, tmp_path / "pickled_model.py")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    result = pickle.loads(pickle.dumps(module.mle))([1, 3])
    assert result.params == {"lam": 0.5}
    assert pickle.loads(pickle.dumps(result)).conf_int() == result.conf_int()
