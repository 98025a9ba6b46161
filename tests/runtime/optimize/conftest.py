import numpy as np
import pytest


@pytest.fixture(autouse=True)
def ignore_float_errors():
    """The solver expects its caller to silence NumPy's warnings, as a fit does."""
    with np.errstate(all="ignore"):
        yield
