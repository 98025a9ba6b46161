"""`select`: candidate models for the same data, ranked by a criterion."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from symmle import catalogue, estimators
from symmle.algebra.domain import Domain
from symmle.analysis.calibration import compute_ks_distance
from symmle.analysis.observation_reader import ObservationReader
from symmle.analysis.rounded_fit import fit_rounded
from symmle.declaration.declaration import Declaration
from symmle.declaration.priors import resolve_prior
from symmle.errors import DataError, FitError, ModelError
from symmle.estimator import compile_model
from symmle.fit import Fit
from symmle.method_table import METHOD_TABLE, SELECTION_CRITERIA
from symmle.model import Model
from symmle.numerics.batch_operations import Value
from symmle.render.progress import track_progress
from symmle.render.reports.selection import Selection
from symmle.runtime.data.conversion import read_known
from symmle.runtime.distribution.parameter_point import check_domains
from symmle.runtime.fitting import fit_observations
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.optimize.status import BOUNDARY, is_success

_IS_DISCRETE_BY_GROUP = {"discrete": True, "continuous": False}
"""The names that stand for a part of the catalogue."""
_TIE_TOLERANCE = 1e-6
"""A pmf ranks before a rounded pdf whose score is equal within this tolerance."""

ModelOrName = Model | str


class _Candidate(NamedTuple):
    declaration: Declaration
    kernels: KernelRegistry


def select(
    data: Any,
    models: ModelOrName | Iterable[ModelOrName] | Mapping[str, ModelOrName] | None = None,
    *,
    criterion: str = "aic",
    **arguments: Any,
) -> Selection[Fit]:
    """Fit each model, and rank the fits.

    If the data are integers and the models include both pmfs and pdfs, a pdf is fitted and scored
    by the probability of (x - 1/2, x + 1/2], so that all the models are ranked together.

    Parameters
    ----------
    models
        Models or catalogue names, or a dict of them by label. ``"discrete"`` and ``"continuous"``
        stand for those parts of the catalogue. The default is all of it.
    criterion
        aic, bic, or an MML method that gives a message length, such as wf87.
    arguments
        The data arguments of `Model.fit`. Each model takes the `known` values that it declares.
    """
    if criterion not in SELECTION_CRITERIA:
        raise ModelError(
            f"criterion must be one of {', '.join(SELECTION_CRITERIA)}, not {criterion!r}"
        )
    candidates = _load_candidates(catalogue.list_names() if models is None else models)
    known_names = {
        symbol.name for candidate in candidates.values() for symbol in candidate.declaration.known
    }
    arguments["known"] = read_known(arguments.get("known"), known_names)
    if unused := [name for name in arguments["known"] if name not in known_names]:
        raise DataError(f"no model has the known value {unused[0]!r}")
    reader = ObservationReader(data, arguments)
    discrete_flags = {
        candidate.declaration.is_discrete
        for candidate in candidates.values()
        if len(candidate.declaration.variables) == 1
    }
    is_rounded = discrete_flags == {True, False} and reader.has_integer_data()
    fits: dict[str, Fit] = {}
    errors: dict[str, ValueError] = {}
    pmfs_first = sorted(candidates, key=lambda name: not candidates[name].declaration.is_discrete)
    for name in track_progress(pmfs_first, "Fitting"):
        try:
            if reference := next(iter(fits), None):
                _check_comparable(
                    candidates[name].declaration, candidates[reference].declaration, reference
                )
            fits[name] = _fit_candidate(candidates[name], criterion, reader, is_rounded)
        except (DataError, FitError, ModelError) as error:
            errors[name] = error
    if not fits:
        raise _summarize_errors(errors)
    attribute = "message_length" if criterion in METHOD_TABLE else criterion
    scores = {name: float(np.sum(getattr(fit, attribute))) for name, fit in fits.items()}
    rounded = {name for name in fits if is_rounded and not candidates[name].declaration.is_discrete}
    ranked = sorted(scores, key=lambda name: scores[name] + _TIE_TOLERANCE * (name in rounded))
    return Selection(
        criterion,
        {name: fits[name] for name in ranked},
        {name: scores[name] for name in ranked},
        {name: compute_ks_distance(fits[name]) for name in ranked},
        {name: str(error) for name, error in errors.items()},
        has_rounded_fits=bool(rounded),
    )


def _load_candidates(models: Any) -> dict[str, _Candidate]:
    """Return the `models` argument of `select` as label -> compiled model."""
    if not isinstance(models, Mapping):
        model_list = [models] if isinstance(models, Model | str) else models
        models = dict(_assign_labels(dict.fromkeys(_expand_groups(model_list))))
    if not models:
        raise ModelError("models must contain at least one model")
    return {str(label): _load_candidate(model) for label, model in models.items()}


def _expand_groups(models: Iterable[ModelOrName]) -> Iterator[ModelOrName]:
    """Yield `models`, with each of `_IS_DISCRETE_BY_GROUP` replaced by its catalogue names."""
    for model in models:
        if isinstance(model, str) and model in _IS_DISCRETE_BY_GROUP:
            for name in catalogue.list_names():
                if catalogue.build_declaration(name).is_discrete == _IS_DISCRETE_BY_GROUP[model]:
                    yield name
        else:
            yield model


def _assign_labels(models: Iterable[ModelOrName]) -> Iterator[tuple[str, ModelOrName]]:
    """Yield each model after its label: its name, which is numbered if it is repeated."""
    counts: Counter[str] = Counter()
    for number, model in enumerate(models, 1):
        name = (model.name or f"model {number}") if isinstance(model, Model) else str(model)
        counts[name] += 1
        yield name if counts[name] == 1 else f"{name} ({counts[name]})", model


def _load_candidate(model: ModelOrName) -> _Candidate:
    """Return the compiled `model`. For a catalogue name, the kernels come from the disk cache."""
    if isinstance(model, str):
        declaration = catalogue.build_declaration(model)
        return _Candidate(declaration, getattr(estimators, model).mle.kernels)
    if not isinstance(model, Model):
        raise ModelError(f"{model!r} is neither a Model nor the name of one")
    return _Candidate(model.declaration, compile_model(model.declaration))


def _check_comparable(declaration: Declaration, reference: Declaration, label: str) -> None:
    """Raise a ModelError if two joint densities differ in their variables or in their measure.

    `label` is that of `reference`.
    """

    def get_integer_flags(model: Declaration) -> dict[str, bool]:
        return {x.name: support.integer for x, support in model.variables_with_supports}

    is_joint = min(len(declaration.variables), len(reference.variables)) > 1
    if is_joint and get_integer_flags(declaration) != get_integer_flags(reference):
        raise ModelError(
            f"a joint density is ranked against {label} only if it has the same variables,"
            " and the same ones are integers"
        )


def _fit_candidate(
    candidate: _Candidate, criterion: str, reader: ObservationReader, is_rounded: bool
) -> Fit:
    """Return the fit that `criterion` scores, or raise the reason why the model has no rank.

    With `is_rounded`, a univariate pdf is fitted to the unit intervals around the data.
    """
    declaration, kernels = candidate
    uses_prior = criterion in METHOD_TABLE
    method = criterion if uses_prior else KernelName.LIKELIHOOD.value
    if missing := [symbol.name for symbol in declaration.known if symbol.name not in reader.known]:
        raise ModelError(f"the known value {missing[0]} was not given")
    if uses_prior and not resolve_prior(declaration).is_proper:
        raise ModelError("a message length needs a proper prior")
    metadata, plan = kernels.metadata, kernels.plan
    with np.errstate(all="ignore"):
        if is_rounded and not declaration.is_discrete and len(declaration.variables) == 1:
            record = fit_rounded(kernels, method, reader.read_rounded(metadata, plan))
        else:
            record = fit_observations(kernels, method, reader.read_observations(metadata, plan))
    fit = Fit(record, declaration)
    if not (has_estimate := np.asarray(is_success(record.estimate.status))).all():
        failure_count = np.sum(~has_estimate)
        raise FitError(f"{failure_count} of the {has_estimate.size} samples have no estimate")
    if not declaration.is_discrete and np.any(record.estimate.status == BOUNDARY):
        _check_nondegenerate(fit)
    return fit


@np.errstate(all="ignore")
def _check_nondegenerate(fit: Fit) -> None:
    """Raise a FitError if an estimate is at an open end of its domain, such as a scale of 0.

    There is no pdf to rank at such a point.
    """
    # Most boundary estimates are at an extreme of the data. They need no further kernel.
    if all(map(_is_in_constant_interior, fit.declaration.domains, fit.params.values())):
        return
    kernel = fit.record.kernels[KernelName.LOG_DENSITY]
    known = [np.ravel(values)[0] for values in fit.record.get_known_values()]
    try:
        check_domains(
            kernel, [*map(np.asarray, fit.params.values()), *known], accepts_estimates=False
        )
    except DataError as error:
        raise FitError(f"the best fit is degenerate: {error}") from None


def _is_in_constant_interior(domain: Domain, values: Value) -> bool:
    """Return whether the bounds of `domain` are numbers, and all `values` lie strictly between."""
    if not (domain.lower.is_number and domain.upper.is_number):
        return False
    return bool(np.all((float(domain.lower) < values) & (values < float(domain.upper))))


def _summarize_errors(errors: Mapping[str, ValueError]) -> ValueError:
    """Return an error that reports the most frequent of `errors`, which are by model label."""
    counts = Counter(map(str, errors.values()))
    label = max(errors, key=lambda label: counts[str(errors[label])])
    error, subject = errors[label], label
    if other_count := len(errors) - 1:
        subject += f" and {counts[str(error)] - 1} of the other {other_count}"
    return type(error)(f"no model can be ranked; for {subject}: {error}")
