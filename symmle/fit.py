"""The result of a fit, with its intervals, displays and derived quantities.

Each display is imported on first use, so that a fit does not pay for those imports.
"""

from typing import TYPE_CHECKING, Any

from symmle.compiler.kernels.quantities import generate_quantity_source, parse_quantity
from symmle.compiler.loading import load_kernel_source
from symmle.declaration.declaration import Declaration
from symmle.runtime.inference.fit_record import FitRecord
from symmle.runtime.inference.intervals import TransformedEstimate
from symmle.runtime.result import Result

if TYPE_CHECKING:
    from symmle.render.derivation import Derivation
    from symmle.render.reports.summary import Summary


class Fit(Result):
    """Made by `Model.fit`. Its numbers are floats for one sample, and arrays for many.

    Attributes
    ----------
    params, stderr
        Name -> estimate, and its standard error: NaN where the usual one is invalid.
    cov
        The inverse of the observed information for a smooth MLE, and of the expected information
        at a kink and for other methods, along the last two axes.
    loglik, n, aic, bic
        `aic` and `bic` are None unless the method is `mle`.
    message_length
        In nats, for an MML method with a proper prior; else None.
    region
        For MMLD with one parameter, the ends of the coding region's pieces.
    status
        "ok", "boundary", or the name of a failure.
    groups
        The sorted labels of `by`.
    """

    def __init__(self, record: FitRecord, declaration: Declaration) -> None:
        super().__init__(record)
        self.declaration = declaration

    def transform(self, expression: Any) -> TransformedEstimate:
        """Estimate a function of the parameters, such as ``"1/lam"`` or ``model.quantile(0.99)``.

        The result has `value`, `stderr` and `conf_int()`. The function may contain a known value
        that all observations share.
        """
        declaration, record = self.declaration, self.record
        shared = zip(declaration.known, record.get_known_values(), strict=True)
        function = parse_quantity(
            declaration, expression, {s: v for s, v in shared if isinstance(v, float)}
        )
        return TransformedEstimate(
            record, load_kernel_source(generate_quantity_source(declaration, function))
        )

    @property
    def distribution(self) -> Any:
        """The fitted model as a frozen SciPy distribution.

        Its arguments are arrays for many samples, or for known values that differ between
        observations.
        """
        from symmle.analysis.scipy_distribution import build_fitted_distribution

        return build_fitted_distribution(self.record)

    def summary(self) -> "Summary":
        """Return the estimates as a table, with the counts of exact and censored values."""
        from symmle.render.reports.summary import summarize_fit

        return summarize_fit(self, self.declaration)

    def to_frame(self) -> Any:
        """Return a pandas data frame: a row for each parameter, or for each of many samples."""
        from symmle.render.reports.data_frame import build_fit_frame

        return build_fit_frame(self)

    def plot(self) -> Any:
        """Return a Matplotlib figure: the model against the data, and the profile likelihoods.

        For many samples it shows their estimates.
        """
        from symmle.render.plots.diagnostics import plot_fit

        return plot_fit(self)

    def derivation(self) -> "Derivation":
        """Return the model's derivation for this method, evaluated on these data."""
        from symmle.render.reports.fit_derivation import build_fit_derivation

        return build_fit_derivation(self, self.declaration)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html
