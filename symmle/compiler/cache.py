"""The catalogue's kernels on disk. Reading them imports no SymPy."""

import contextlib
import hashlib
import os
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from symmle.compiler.loading import load_kernel_source
from symmle.files import write_atomically
from symmle.sources import INITIAL_SNAPSHOT, take_snapshot

_DIGEST_LENGTH = 16
"""The hexadecimal digits in the name of a version's directory."""


def load_cached_kernel(model: str, name: str) -> Any:
    """Return the kernel `name` of the catalogue's `model`, from the cache directory if possible.

    An entry with a wrong checksum is regenerated. If the directory is not writable, caching is
    disabled.
    """
    if (digest := compute_source_digest()) is None:
        return load_kernel_source(_generate_source(model, name))
    root = os.environ.get("SYMMLE_CACHE_DIR") or platformdirs.user_cache_dir("symmle")
    path = Path(root, digest, f"{model}.{name}.py")
    with contextlib.suppress(OSError, UnicodeError):
        checksum, _, source = path.read_text("utf-8").partition("\n")
        if checksum == _format_checksum(path, source):
            return load_kernel_source(source)

    source = _generate_source(model, name)
    # Generating the source imports modules, which may be newer than the digest.
    if take_snapshot() == INITIAL_SNAPSHOT:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, f"{_format_checksum(path, source)}\n{source}")
    return load_kernel_source(source)


@cache
def compute_source_digest() -> str | None:
    """Return a digest of the package's files, or None if they may differ from the loaded code."""
    digest = hashlib.sha256()
    try:
        for path in sorted(INITIAL_SNAPSHOT):
            digest.update(Path(path).read_bytes())
    except OSError:
        return None
    is_current = INITIAL_SNAPSHOT and take_snapshot() == INITIAL_SNAPSHOT
    return digest.hexdigest()[:_DIGEST_LENGTH] if is_current else None


def _generate_source(model: str, name: str) -> str:
    # These imports load SymPy, which a cache hit must avoid.
    from symmle import catalogue
    from symmle.compiler.pipeline import generate_kernel_source

    return generate_kernel_source(catalogue.build_declaration(model), name)


def _format_checksum(path: Path, source: str) -> str:
    return "# " + hashlib.sha256((path.name + source).encode()).hexdigest()
