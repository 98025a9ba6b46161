"""Catalogue entries are valid declarations whose densities match SciPy's."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from symmle import catalogue
from symmle.algebra.numeric import evaluate_at_point
from symmle.declaration.validation import validate_declaration
from symmle.errors import ModelError


@pytest.mark.parametrize("name", catalogue.list_names())
def test_entry_is_valid_declaration(name):
    validate_declaration(catalogue.build_declaration(name))


@pytest.mark.parametrize(
    "name", [n for n in catalogue.list_names() if catalogue.get_entry(n).scipy]
)
def test_entry_density_matches_scipy(name):
    declaration = catalogue.build_declaration(name)
    for point in declaration.region.points[:4]:
        namespace = vars(stats) | {"exp": np.exp, "sqrt": np.sqrt}
        distribution = eval(
            catalogue.get_entry(name).scipy, namespace | {s.name: v for s, v in point.items()}
        )
        observation = np.squeeze([point[variable] for variable in declaration.variables])
        expected = (
            distribution.pmf(observation)
            if declaration.is_discrete
            else distribution.pdf(observation)
        )
        assert float(evaluate_at_point(declaration.density, point)) == pytest.approx(
            expected, rel=1e-9, abs=1e-300
        )


def test_categorical_has_given_probabilities_and_needs_two_categories():
    declaration = catalogue.declare_categorical(3)
    validate_declaration(declaration)
    parameter_values = dict(zip(declaration.params, (0.2, 0.3), strict=True))
    probabilities = [
        float(
            evaluate_at_point(declaration.density, parameter_values | {declaration.variables[0]: x})
        )
        for x in (1, 2, 3)
    ]
    assert probabilities == pytest.approx([0.2, 0.3, 0.5])
    with pytest.raises(ModelError, match="categories"):
        catalogue.declare_categorical(1)


def test_unknown_name_error_suggests_closest_entry():
    with pytest.raises(ModelError, match="did you mean 'weibull'"):
        catalogue.build_declaration("weibul")


def test_listing_imports_no_sympy():
    code = "import sys, symmle.catalogue as c; assert c.list_names() and 'sympy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
