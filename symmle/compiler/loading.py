"""Load a kernel from its generated source. This module imports no SymPy."""

from functools import lru_cache
from typing import Any


@lru_cache(maxsize=1024)
def load_kernel_source(source: str) -> Any:
    """Execute `source`, and call the class or function that it defines last.

    An instance of a generated class is pickled as `source`.
    """
    namespace: dict[str, Any] = {"__name__": "symmle.generated"}
    exec(compile(source, "<symmle kernel>", "exec"), namespace)
    *_, kernel = namespace.values()
    kernel.__reduce__ = lambda _: (load_kernel_source, (source,))
    return kernel()
