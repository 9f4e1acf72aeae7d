"""Loops are compiled once for all processes, and an install that cannot be written to works."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gramian

COUNTING = """
import numpy as np
from numba.core.event import install_recorder
import gramian as gm
with install_recorder("numba:compile") as events:
    {}
print(len(events.buffer), gm.__file__)
"""
FITS = """X = np.random.default_rng(0).normal(size=(600, 3))
    gm.SVC().fit(X, X[:, 0] > 0).predict(X)
    gm.KernelRidge(kernel="Matern() + Laplacian()").fit(X, X[:, 0]).predict(X)
    gm.kernels.Subsequence()(["abcd"])"""
ONE_LOOP = "assert abs(gm.kernels.Subsequence(2, 0.5)(['cat'], ['car']) - 0.5**4) < 1e-12"


def compilations(job, package=Path(gramian.__file__).parent, **variables):
    environment = os.environ | variables | {"PYTHONPATH": str(package.parent)}
    command = [sys.executable, "-c", COUNTING.format(job)]
    output = subprocess.check_output(command, env=environment, text=True)
    count, source = output.strip().split(maxsplit=1)
    assert Path(source).parent == package
    return int(count)


def test_a_second_process_compiles_nothing():
    compilations(FITS)
    assert compilations(FITS) == 0


@pytest.mark.skipif(sys.platform == "win32", reason="The user's cache folder cannot be redirected.")
def test_a_read_only_install_uses_the_home_folder_or_no_cache(tmp_path):
    package = tmp_path / "gramian"
    source = Path(gramian.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the place of a folder stops even root, who ignores permissions.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()

    def with_home(home):
        places = {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache"), "NUMBA_CACHE_DIR": ""}
        return compilations(ONE_LOOP, package, **places)

    assert with_home(package / "__pycache__") > 0
    assert with_home(tmp_path) > 0
    assert with_home(tmp_path) == 0
