"""An upgrade under a running process leaves no stale kernel in the cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import symmle

# The new catalogue halves the exponential's rate, so that the estimate doubles.
UPGRADE = """
import pathlib
path = pathlib.Path("symmle/catalogue.toml")
path.write_text(path.read_text().replace('"lam*exp(-lam*x)"', '"lam*exp(-lam*x/2)/2"'))
"""
FIT = """
from symmle.estimators import exponential
print(exponential.mle([1, 3]).params["lam"])
"""


@pytest.fixture
def installation(tmp_path):
    shutil.copytree(Path(symmle.__file__).parent, tmp_path / "symmle")
    return tmp_path


def run_python(directory, code):
    environment = os.environ | {"SYMMLE_CACHE_DIR": str(directory / "cache")}
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=directory, env=environment, text=True).strip()


def test_old_code_stores_no_kernel_for_the_new_version(installation):
    load_catalogue = "import symmle.catalogue; symmle.catalogue.list_names()"
    assert run_python(installation, load_catalogue + UPGRADE + FIT) == "0.5"
    assert run_python(installation, FIT) == "1.0"


def test_new_code_stores_no_kernel_for_the_old_version(installation):
    hash_sources = "import symmle.compiler.cache as cache; cache.compute_source_digest()"
    assert run_python(installation, hash_sources + UPGRADE + FIT) == "1.0"
    assert not (installation / "cache").exists()


@pytest.mark.parametrize(
    "layer", ["algebra", "declaration", "theory", "compiler", "runtime", "numerics"]
)
def test_snapshot_is_taken_by_each_layer_and_not_by_importing_symmle(layer):
    code = f"""
import sys, symmle
assert "symmle.sources" not in sys.modules
import symmle.{layer}
assert "symmle.sources" in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
