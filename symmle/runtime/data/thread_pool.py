"""A parallel map. NumPy releases the GIL, which is a gain only on long arrays."""

import contextvars
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Output = TypeVar("Output")

_MAX_WORKERS = 4


def map_in_threads(function: Callable[[Any], Output], items: Iterable[Any]) -> Iterator[Output]:
    """Yield `function(item)` in order. Few `items` are read ahead, so memory stays bounded."""
    workers = min(os.cpu_count() or 1, _MAX_WORKERS)
    pending: deque[Future[Output]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            # The context carries NumPy's error state.
            pending.append(pool.submit(contextvars.copy_context().run, function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
