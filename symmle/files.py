"""Atomic file writes."""

import os
import shutil
import uuid
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Replace the file in one step, or leave it as it was. Text is written as UTF-8."""
    data = content.encode() if isinstance(content, str) else content
    target = Path(os.path.realpath(path))  # Write through a link, as open() would.
    # Not tempfile, whose files only their owner may read.
    temporary = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        temporary.write_bytes(data)
        if target.is_file():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if temporary.exists():
            temporary.unlink()
