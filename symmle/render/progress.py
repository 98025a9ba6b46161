"""A progress bar for long computations."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

Task = TypeVar("Task")

_DISPLAY_DELAY_SECONDS = 1.0
"""A shorter computation shows no bar, and does not import `rich`."""


def track_progress(tasks: Sequence[Task], description: str) -> Iterator[Task]:
    """Yield `tasks`. After a delay, show a bar labelled `description` if stderr is a terminal."""
    start_time = time.monotonic()
    for index, task in enumerate(tasks):
        elapsed_time = time.monotonic() - start_time
        if elapsed_time > _DISPLAY_DELAY_SECONDS and sys.stderr and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=True) as bar:
                yield from bar.track(tasks[index:], len(tasks), index, description=description)
            return
        yield task
