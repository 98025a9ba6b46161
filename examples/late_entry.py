"""Censored and left-truncated failure times, from a spreadsheet's CSV file: writes pumps.png.

The file is simulated: Weibull lifetimes with shape 2.5 and scale 12 years. A pump is listed only if
it was running when the records began, and the records cover six years. The command line reads
the file without preprocessing:

    symmle fit weibull pumps.csv --column 3 --entry 2 --censored "still running"
"""

from pathlib import Path

import pandas as pd

from symmle.models import weibull

pumps = pd.read_csv(Path(__file__).with_name("pumps.csv"), sep=";", decimal=",", skiprows=1)
fit = weibull.fit(
    pumps["Age at exit"],
    censored=pumps["Still running"] == "yes",
    entry=pumps["Age at entry"],
)
print(fit)

b10 = fit.transform(weibull.quantile(0.1))
low, high = b10.conf_int()
print(f"A tenth have failed by {b10.value:.1f} years (95%: {low:.1f} to {high:.1f})")
fit.plot().savefig("pumps.png")
