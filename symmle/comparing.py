"""`compare`: the risks of several estimators of one model."""

import numbers
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from symmle.analysis.risks import compute_risks
from symmle.analysis.simulation import Simulation
from symmle.analysis.study import CompiledEstimator, Study
from symmle.compiler.pipeline import load_kernel
from symmle.errors import DataError, ModelError
from symmle.model import Model
from symmle.render.progress import track_progress
from symmle.render.reports.comparison import Comparison
from symmle.runtime.kernel_names import KernelName

Method = str | Mapping[str, Any]


def compare(
    model: Model,
    methods: Method | Iterable[Method],
    n: int | Iterable[int],
    *,
    at: Mapping[str, Any] | None = None,
    reps: int = 10_000,
    rng: Any = None,
) -> Comparison:
    """Return each method's risks at each sample size.

    They are exact sums where a sufficient statistic takes finitely many values, and are otherwise
    simulated.

    Parameters
    ----------
    methods
        Names of methods. A dict is a custom estimator, and is labelled by its formulas.
    n
        The sample sizes.
    at
        Name -> value, for the true parameters and the known values. Without the parameters, the
        risks are averaged over the prior, which must be proper.
    reps, rng
        The number of samples in a simulation, and its seed or generator.
    """
    method_list = [methods] if isinstance(methods, str | Mapping) else list(methods)
    if not method_list:
        raise ModelError("methods must contain at least one method")
    size_list = n if isinstance(n, Iterable) else [n]
    sizes = [_read_integer(size, "the sample size n", 1) for size in size_list]
    if not sizes:
        raise DataError("n must contain at least one sample size")
    reps = _read_integer(reps, "reps", 2)
    estimators = {_format_label(method): model.estimator(method) for method in method_list}
    compiled = {
        label: CompiledEstimator(estimator.kernels, estimator.method)
        for label, estimator in estimators.items()
    }
    study = Study.from_point(model.declaration, compiled, {} if at is None else dict(at))
    _check_finite_samples(study)
    track = partial(track_progress, description="Comparing")
    risks = compute_risks(study, sizes, Simulation(reps, np.random.default_rng(rng), track))
    return Comparison.from_risks(study, sizes, risks, reps)


@np.errstate(all="ignore")
def _check_finite_samples(study: Study) -> None:
    """Raise a ModelError if a simulated observation can be infinite."""
    if not study.declaration.defective:
        return
    if study.true_params is not None:
        density = load_kernel(study.declaration, KernelName.DENSITY)
        if not np.any(density.log_mass_at_infinity(*study.true_params, *study.known) > -np.inf):
            return
    raise ModelError(
        "compare fits uncensored samples, and this model has probability at infinity;"
        " give parameters in `at` for which it has none, or truncate the model"
    )


def _format_label(method: Method) -> str:
    """Return a method's name, or a custom estimator's formulas."""
    if isinstance(method, Mapping):
        return ", ".join(f"{name} = {formula}" for name, formula in method.items())
    return str(method)


def _read_integer(value: Any, name: str, minimum: int) -> int:
    """Return `value` as an int of at least `minimum`, or raise a DataError that names it."""
    if not isinstance(value, numbers.Real) or value % 1 or value < minimum:
        raise DataError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    return int(float(value))
