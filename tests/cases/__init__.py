"""Reference cases: models, data and expected results from mpmath or brute-force quadrature."""

import json
from pathlib import Path

import pytest


def load_cases(name):
    """Return the list of cases in the file `name`.json of this directory."""
    return json.loads((Path(__file__).parent / f"{name}.json").read_text(encoding="utf-8"))


def run_for_each_case(name):
    """Return a decorator that runs a test with each `case` in the file `name`.json."""
    return pytest.mark.parametrize("case", load_cases(name), ids=lambda case: case["id"])
