"""100-year return levels on a grid with missing values, from an exported module: writes flood.py.

The annual maxima are simulated.
"""

import runpy

import numpy as np

from symmle.models import gev

gev.export("flood.py", quantities={"level": gev.quantile(0.99)})

rng = np.random.default_rng(1)
maxima = gev.sample((60, 4, 5), at={"mu": 30, "sigma": 8, "xi": 0.1}, rng=rng)  # year, row, column
maxima[rng.random(maxima.shape) < 0.1] = np.nan
maxima[:, 0, 0] = np.nan  # A cell with no records gets NaN, a status and one warning.

# Equivalent to `from flood import mle` if flood.py is on the path. It needs only NumPy and SciPy.
mle = runpy.run_path("flood.py")["mle"]
fit = mle(maxima, axis=0, nan_policy="omit")
low, high = fit.conf_int()["level"]

with np.printoptions(precision=1, suppress=True):
    print("years", fit.n, "status", fit.status, sep="\n")
    print("level", fit.params["level"], "95% from", low, "to", high, sep="\n")
