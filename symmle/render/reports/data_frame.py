"""Conversion of a fit to a pandas data frame."""

from typing import TYPE_CHECKING

import numpy as np

from symmle.render.optional_dependencies import import_optional
from symmle.runtime.result import Result

if TYPE_CHECKING:
    from pandas import DataFrame


def build_fit_frame(fit: Result) -> "DataFrame":
    """Return a data frame with a row per parameter, or a row per sample if `fit` is batched."""
    pandas, record, shape = import_optional("pandas"), fit.record, fit.record.observations.shape
    names = [parameter.name for parameter in record.metadata.params]
    if not shape:
        columns = {"estimate": record.params[:, 0], "stderr": record.stderr[:, 0]}
        return pandas.DataFrame(columns, pandas.Index(names, name="parameter"), copy=True)
    statistics = {
        **{f"{name}_stderr": stderr for name, stderr in zip(names, record.stderr, strict=True)},
        "loglik": record.loglik,
        "message_length": fit.message_length,
        "n": fit.n,
        "status": fit.status,
    }
    columns = dict(zip(names, record.params, strict=True))
    for name, values in statistics.items():
        while name in columns:  # On a collision, the parameter keeps its name.
            name += "_"
        if values is not None:
            columns[name] = np.ravel(values)
    if fit.groups is not None:
        index = pandas.Index(fit.groups, name="group")
    elif len(shape) > 1:
        index = pandas.MultiIndex.from_product([*map(range, shape)])
    else:
        index = pandas.RangeIndex(shape[0], name="sample")
    return pandas.DataFrame(columns, index, copy=True)
