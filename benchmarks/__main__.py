"""Time symmle beside its peers, and write the tables and the plot of docs/performance.md."""

import os
import platform
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks import against_peers, features

DOCS = Path(__file__).parent.parent / "docs"
MARKER = "<!-- Everything below is written by `python -m benchmarks`. -->"

warnings.simplefilter("ignore")
np.seterr(all="ignore")
versions = ", ".join(
    f"{name} {version(name)}" for name in ("NumPy", "SciPy", "JAX", "statsmodels", "iminuit")
)
simd_extensions = np.show_config("dicts")["SIMD Extensions"].get("found", [])
machine = f"{os.cpu_count()} cores ({', '.join([platform.machine(), *simd_extensions[-1:]])})"
machine += f", Python {platform.python_version()}, {versions}."
sections = [
    machine,
    *against_peers.build_report(DOCS / "images" / "speed.png"),
    *features.build_report(),
]
page = DOCS / "performance.md"
introduction = page.read_text("utf-8").partition(MARKER)[0]
page.write_text(introduction + "\n\n".join([MARKER, *sections]) + "\n", "utf-8")
print("\n\n".join(sections))
