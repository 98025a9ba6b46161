"""Each estimator's risk at each sample size: exact where that is feasible, else simulated."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from symmle.analysis.exact_risk import compute_exact_risk
from symmle.analysis.outcomes import enumerate_outcomes
from symmle.analysis.simulation import Simulation
from symmle.analysis.study import RiskTable, Study
from symmle.errors import DataError


@np.errstate(all="ignore")
def compute_risks(study: Study, sizes: Sequence[int], simulation: Simulation) -> RiskTable:
    """Return the risks at the sample `sizes`.

    `simulation` is used from the least size at which some estimator's risk has no exact sum.
    """
    sizes = sorted(set(sizes))
    for symbol, value in zip(study.declaration.known, study.known, strict=True):
        if np.ndim(value) and any(np.shape(value) != (n,) for n in sizes):
            raise DataError(f"{symbol} needs one value, or one for each of the n observations")
    table: RiskTable = {}
    outcomes_by_size, previous_size = enumerate_outcomes(study), 0
    for n in simulation.track_progress(sizes):
        if (outcomes := next(islice(outcomes_by_size, n - previous_size - 1, None), None)) is None:
            break
        risks = {
            label: risk
            for label, estimator in study.estimators.items()
            if (risk := compute_exact_risk(study, estimator, outcomes)) is not None
        }
        if len(risks) < len(study.estimators):
            break
        table[n], previous_size = risks, n
    if remaining_sizes := sizes[len(table) :]:
        table |= simulation.estimate_risks(study, remaining_sizes)
    return table
