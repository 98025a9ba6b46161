"""The state of the package's files before any code that generates or runs kernels was loaded.

Modules load lazily, so an upgrade can leave a process with code that no longer matches the files.
Each layer that a kernel depends on imports this module first; ``import symmle`` does not.
"""

import os
from collections.abc import Iterator

Snapshot = dict[str, tuple[int, ...]]


def take_snapshot() -> Snapshot:
    """Return each source file's inode, size and timestamps, or nothing if they cannot be read, as
    in a zip archive."""
    try:
        return dict(_scan_directory(os.path.dirname(__file__)))
    except OSError:
        return {}


def _scan_directory(directory: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    for entry in list(os.scandir(directory)):
        if entry.name.endswith((".py", ".toml")):
            status = entry.stat()
            yield (
                entry.path,
                (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns),
            )
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _scan_directory(entry.path)


INITIAL_SNAPSHOT = take_snapshot()
