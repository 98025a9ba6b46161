"""The on-disk cache of the catalogue's kernels."""

import os
import subprocess
import sys

import pytest

FIT = """
import sys
from symmle.estimators import exponential
print(exponential.mle([1, 3]).params["lam"], "sympy" in sys.modules)
"""


def start_fit(cache_directory):
    environment = os.environ | {"SYMMLE_CACHE_DIR": str(cache_directory)}
    return subprocess.Popen(
        [sys.executable, "-c", FIT], env=environment, stdout=subprocess.PIPE, text=True
    )


def read_output(process):
    return process.communicate()[0].strip()


def test_cache_survives_concurrent_writes_and_corruption_and_loads_without_sympy(tmp_path):
    processes = [start_fit(tmp_path), start_fit(tmp_path)]
    assert [read_output(process).split()[0] for process in processes] == ["0.5", "0.5"]
    assert read_output(start_fit(tmp_path)) == "0.5 False"
    metadata, likelihood, _ = sorted(tmp_path.glob("*/*"))
    metadata.write_bytes(b"\xff\x00")
    likelihood.write_text(likelihood.read_text().replace("n/", "2*n/"))
    assert read_output(start_fit(tmp_path)) == "0.5 True"
    assert read_output(start_fit(tmp_path)) == "0.5 False"


def test_caching_is_disabled_if_directory_is_not_writable(tmp_path):
    (tmp_path / "file").touch()
    assert read_output(start_fit(tmp_path / "file" / "cache")) == "0.5 True"


def test_unknown_model_raises_import_error():
    with pytest.raises(ImportError):
        from symmle.estimators import nothing  # noqa: F401
