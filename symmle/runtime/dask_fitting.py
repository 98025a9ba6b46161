"""Fitting a Dask array: the same block statistics, reduced on the active scheduler."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import dask
import dask.array as da
import numpy as np

from symmle.errors import DataError
from symmle.numerics.batch_operations import Value
from symmle.runtime.data.alignment import Aligner
from symmle.runtime.data.arguments import DataArguments, WeightType
from symmle.runtime.data.conversion import read_axis, read_numbers, reshape_to_data
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.observations import (
    NO_OBSERVATIONS_MESSAGE,
    Observations,
    read_model_known,
)
from symmle.runtime.data.sample import LARGE_SAMPLE_SIZE, Sample
from symmle.runtime.data.start_argument import UserStart, read_start
from symmle.runtime.data.thread_pool import Output
from symmle.runtime.estimators.estimate import Estimate
from symmle.runtime.fitting import (
    check_weight_type,
    fit_observations,
    fit_single_sample,
    merge_batches,
    warn_of_failures,
)
from symmle.runtime.inference.fit_record import FitRecord
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName

delayed: Any = dask.delayed  # type: ignore[attr-defined]


@np.errstate(all="ignore")
def fit_dask_array(
    kernels: KernelRegistry, method: str, data: Any, start: UserStart, arguments: DataArguments
) -> FitRecord:
    """Do what `fit_data` does, for a Dask array `data`, without loading a large one whole."""
    check_weight_type(method, arguments.weight_type)
    data = _resolve_chunk_sizes(data)
    observations = _LazyObservations(kernels, data, arguments)
    if data.size <= LARGE_SAMPLE_SIZE or arguments.by is not None:
        record = fit_observations(kernels, method, observations.in_memory, start)
    else:
        aligner = Aligner(data.ndim, read_axis(data.shape, arguments.axis, None))
        fit_chunks = _fit_samples_by_chunk if data.ndim > 1 else _fit_chunked_sample
        record = fit_chunks(kernels, method, start, observations, aligner)
    warn_of_failures(record)
    return record


class ChunkedSample(Sample):
    """One sample whose chunks are delayed samples. Only `columns` and `weights` load it whole."""

    is_batched, is_large = False, True

    def __init__(self, chunks: Sequence[Any]) -> None:
        self.chunks = chunks
        size = max(LARGE_SAMPLE_SIZE // len(chunks) - 1, 1)
        summaries = self._map_chunks(lambda c: (c.n, c.shape[-1], c.take_subsample(size)))
        sizes, lengths, subsamples = zip(*summaries, strict=True)
        self.n, self.shape = sum(sizes), (sum(lengths),)
        self.subsample = _concatenate_samples(subsamples)

    def __getattr__(self, name: str) -> Value:
        if name not in ("columns", "weights"):
            raise AttributeError(name)
        vars(self).update(vars(_concatenate_samples(self._map_chunks(lambda chunk: chunk))))
        self.is_large = True
        return getattr(self, name)

    def take_subsample(self, size: int) -> Sample:
        return self.subsample.take_subsample(size)

    def derive_columns(self, function: Callable[[Sequence[Value]], Value]) -> Sample:
        task = _create_task(lambda chunk: chunk.derive_columns(function))
        return ChunkedSample([task(chunk) for chunk in self.chunks])

    def normalize_weights(self) -> Sample:
        task = delayed(partial(Sample.rescale_weights, total=self.n, row_count=self.shape[0]))
        return ChunkedSample([task(chunk) for chunk in self.chunks])

    def map_blocks(self, function: Callable[[Sample], Output], width: float = 1) -> list[Output]:
        outputs = self._map_chunks(lambda c: c.map_blocks(function, width) if c.shape[-1] else [])
        return [output for chunk_outputs in outputs for output in chunk_outputs]

    def _map_chunks(self, function: Callable[[Sample], Any]) -> Sequence[Any]:
        task = _create_task(function)
        return list(delayed([task(chunk) for chunk in self.chunks]).compute())


class _LazyObservations:
    """A proxy for `Observations`, which loads the data only when an attribute needs them."""

    groups, shape = None, ()

    def __init__(self, kernels: KernelRegistry, data: Any, arguments: DataArguments) -> None:
        self.metadata, self.plan = kernels.metadata, kernels.plan
        self.data, self.arguments, self.weight_type = data, arguments, arguments.weight_type
        self.is_censored = arguments.is_censored
        self.is_left_truncated = arguments.entry is not None

    @cached_property
    def in_memory(self) -> Observations:
        return Observations(self.metadata, self.plan, self.data, self.arguments)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.in_memory, name)


def _resolve_chunk_sizes(array: Any) -> Any:
    # `compute_chunk_sizes` works in place.
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def _split_observations(
    kernels: KernelRegistry, data: Any, aligner: Aligner, arguments: DataArguments
) -> list[tuple[tuple[slice, ...], Any]]:
    """Return the slices and the delayed `Observations` of each non-empty chunk of `data`."""

    def split_blocks(values: Any, name: str) -> Value:
        values = aligner.align_axes(values, name)
        is_lazy = isinstance(values, da.Array)
        array = _resolve_chunk_sizes(values) if is_lazy else read_numbers(values, name)
        array = reshape_to_data(array, name, data.shape, aligner.axis)
        chunks = [
            sizes if sum(sizes) == length else (1,)
            for sizes, length in zip(data.chunks, array.shape, strict=False)
        ]
        array = array.rechunk(chunks) if is_lazy else da.from_array(array, chunks, name=False)
        # Each block is broadcast by `Observations`, because `da.broadcast_to` drops masks.
        return np.broadcast_to(array.to_delayed(), data.numblocks)

    extras = {k: split_blocks(v, k) for k, v in arguments.get_row_arguments().items()}
    known = read_model_known(kernels.metadata, arguments.known)
    known = {name: split_blocks(values, name) for name, values in known.items()}
    offsets = [np.cumsum((0, *sizes)).tolist() for sizes in data.chunks]
    options = DataArguments(
        aligner.axis, weight_type=arguments.weight_type, nan_policy=arguments.nan_policy
    )
    task = _create_task(partial(_read_chunk, kernels.metadata, kernels.plan, options))
    chunks = []
    for index, block in np.ndenumerate(data.to_delayed()):
        slices = tuple(slice(*starts[i : i + 2]) for starts, i in zip(offsets, index, strict=True))
        if all(span.start < span.stop for span in slices):
            observations = task(
                block,
                tuple(span.start for span in slices),
                known={name: blocks[index] for name, blocks in known.items()},
                **{name: blocks[index] for name, blocks in extras.items()},
            )
            chunks.append((slices, observations))
    return chunks


def _read_chunk(
    metadata: Any, plan: Any, options: DataArguments, data: Any, origin: Any, **arrays: Any
) -> Observations:
    return Observations(metadata, plan, data, options._replace(**arrays), origin)


def _fit_chunked_sample(
    kernels: KernelRegistry, method: str, start: UserStart, observations: Any, aligner: Aligner
) -> FitRecord:
    """Fit one sample, with each sum reduced over the chunks."""
    chunks = _split_observations(kernels, observations.data, aligner, observations.arguments)
    get_table = _create_task(attrgetter("table"))
    table: Sample = ChunkedSample([get_table(chunk) for _, chunk in chunks])
    if not table.n > 0:
        raise DataError(NO_OBSERVATIONS_MESSAGE)
    table = table.normalize_weights() if observations.weight_type == WeightType.SAMPLING else table
    flags = observations.is_censored, observations.is_left_truncated
    dataset = Dataset(kernels.metadata, kernels.plan, table, *flags)
    start = read_start(kernels.metadata, start, (), aligner)
    return fit_single_sample(kernels, method, observations, dataset, start)


def _fit_samples_by_chunk(
    kernels: KernelRegistry, method: str, start: UserStart, observations: Any, aligner: Aligner
) -> FitRecord:
    """Fit many samples, with each task fitting the whole samples of one chunk."""
    axis, data = aligner.axis, observations.data
    if len(data.chunks[axis]) > 1:
        data = data.rechunk({i: -1 if i == axis else "auto" for i in range(data.ndim)})
    observations.shape = shape = data.shape[:axis] + data.shape[axis + 1 :]
    # Workers receive the compiled kernels, so that none of them compiles anything.
    names = [KernelName.LIKELIHOOD, method, *kernels[method].needs]
    if observations.is_censored or observations.is_left_truncated:
        names += [KernelName.SURVIVAL, KernelName.INTERVAL]
    task = _create_task(partial(_fit_chunk, kernels.load_available_kernels(names), method))
    starts = read_start(kernels.metadata, start, shape, aligner.drop_sample_axis())
    all_indices, indices, tasks = np.arange(np.prod(shape)).reshape(shape), [], []
    for slices, chunk in _split_observations(kernels, data, aligner, observations.arguments):
        block = slices[:axis] + slices[axis + 1 :]
        chunk_start = starts and {k: v[block] if np.ndim(v) else v for k, v in starts.items()}
        indices.append(all_indices[block].ravel())
        tasks.append(task(chunk_start, chunk))
    results = zip(indices, delayed(tasks).compute(), strict=True)
    batches = ((index, n, estimate) for index, (n, estimate) in results)
    return merge_batches(kernels, method, observations, batches)


def _fit_chunk(
    kernels: KernelRegistry, method: str, start: UserStart, observations: Observations
) -> tuple[Value, Estimate]:
    record = fit_observations(kernels, method, observations, start)
    return record.n, record.estimate


def _concatenate_samples(samples: Sequence[Sample]) -> Sample:
    columns = [np.concatenate(parts) for parts in zip(*(s.columns for s in samples), strict=True)]
    if all(sample.weights is None for sample in samples):
        return Sample(columns)
    return Sample(columns, np.concatenate([sample.weights_or_ones for sample in samples]))


def _create_task(function: Callable[..., Any]) -> Any:
    """Return `function` as a delayed function that ignores NumPy's floating-point errors."""
    return delayed(partial(_call_without_warnings, function))


def _call_without_warnings(function: Callable[..., Output], *args: Any, **kwargs: Any) -> Output:
    with np.errstate(all="ignore"):
        return function(*args, **kwargs)
