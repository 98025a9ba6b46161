"""The method table is the one list of estimation methods."""

import pkgutil
import subprocess
import sys

import pytest

from symmle import estimators
from symmle.method_table import METHOD_TABLE, SELECTION_CRITERIA, MethodKind, format_choices
from symmle.theory import methods


def test_each_method_module_has_an_entry():
    assert {module.name for module in pkgutil.iter_modules(methods.__path__)} == set(METHOD_TABLE)


@pytest.mark.parametrize("name", METHOD_TABLE)
def test_method_provides_what_its_kind_requires(name):
    entry, method = METHOD_TABLE[name], methods.METHODS[name]
    assert method.name == name
    assert entry.start_method in (None, *METHOD_TABLE)
    if entry.kind is MethodKind.PENALIZED_LIKELIHOOD:
        assert method.derive_penalty is not None
    if entry.kind is MethodKind.BIAS_CORRECTION:
        assert method.derive_adjustment is not None
    if entry.kind in (MethodKind.POSTERIOR, MethodKind.BIAS_CORRECTION):
        assert callable(entry.load_runtime_function())


@pytest.mark.parametrize("name", METHOD_TABLE)
def test_catalogue_model_has_an_estimator_for_each_method(name):
    assert getattr(estimators.poisson, name).__name__ == name


def test_selection_criteria_include_only_methods_with_a_message_length():
    assert {"aic", "bic", "wf87", "wf87obs", "fourth", "mmld"} <= set(SELECTION_CRITERIA)
    assert {"mle", "mekld", "cox_snell", "firth"}.isdisjoint(SELECTION_CRITERIA)


def test_format_choices():
    assert format_choices(["a", "b", "c"]) == "a, b or c"


def test_consumers_of_the_table_do_not_import_sympy():
    script = "import sys, symmle.estimators, symmle.cli.commands; sys.exit('sympy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
