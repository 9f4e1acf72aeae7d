"""What is compiled and when, and that no fault of the cache of compiled loops stops a run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gramian
from gramian.compiler.llvm import store

# Nothing here imports scikit-learn, which would take most of each process's time.
ONE_LOOP = """
from numba.core.event import install_recorder
import gramian
with install_recorder("numba:compile") as events:
    assert abs(gramian.kernels.Subsequence(2, 0.5)(["cat"], ["car"]) - 0.5**4) < 1e-12
print(len(events.buffer), gramian.__file__)
"""
FULL_DISK = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
"""
FITS = """
import sys
import numpy as np
import gramian as gm
X = np.random.default_rng(0).normal(size=(600, 3))
assert gm.SVC().fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.95
assert gm.KernelRidge(0.1, kernel="Matern() + Laplacian()").fit(X, X[:, 0]).score(X, X[:, 0]) > 0.9
assert "numba" not in sys.modules
stored = gm.gram.DenseGram(X, gm.runtime.Runtime()).take([2, 0], [1])
assert np.allclose(stored.matmul(np.ones(1)), X[[2, 0], 1])
assert np.allclose(stored.rmatmul(np.ones(2)), X[[2, 0], 1].sum())
"""
PREDICTIONS = """
import sys
import gramian as gm
for file in sys.argv[1:]:
    assert list(gm.load(file).predict([[2.0, 0, 0], [-2.0, 0, 0]]) > 0) == [True, False]
assert not {"numba", "llvmlite"} & set(sys.modules)
"""


def run(code, *arguments, package=Path(gramian.__file__).parent, **variables):
    environment = os.environ | {"PYTHONPATH": package.parent} | variables
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.check_output(command, env=environment, text=True)


def compilations(before="", package=Path(gramian.__file__).parent, **variables):
    count, source = run(before + ONE_LOOP, package=package, **variables).strip().split(maxsplit=1)
    assert Path(source).parent == package
    return int(count)


def test_a_damaged_cache_is_written_anew(tmp_path):
    assert compilations(NUMBA_CACHE_DIR=tmp_path) > 0
    for pattern, length in (("*.nbi", 0), ("*.nbc", 40)):
        files = list(tmp_path.rglob(pattern))
        assert files
        for file in files:
            os.truncate(file, length)
        assert compilations(NUMBA_CACHE_DIR=tmp_path) > 0
        assert compilations(NUMBA_CACHE_DIR=tmp_path) == 0


def test_machine_code_is_made_once_unless_its_file_is_damaged_or_cannot_be_written(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert store.kept("recipe", lambda: b"first") == b"first"
    assert store.kept("recipe", lambda: b"second") == b"first"
    (file,) = (tmp_path / "gramian").iterdir()
    assert store.kept("another recipe", lambda: b"other") == b"other"
    for damaged in (b"", file.read_bytes()[:-1], file.read_bytes()[:-1] + b"!"):
        file.write_bytes(damaged)
        assert store.kept("recipe", lambda: b"anew") == b"anew"
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(file))
    assert store.kept("recipe", lambda: b"unkept") == b"unkept"


def test_a_second_process_runs_the_machine_code_of_the_first(tmp_path):
    product = """
import numpy as np
from gramian.gram import KernelGram
from gramian.kernels import RBF
print(KernelGram(RBF(1), np.arange(600.0)).matmul(np.ones(600))[300])
"""
    no_compiler = "from gramian.compiler.llvm import machine\nmachine._machine_code = None"
    for before in ("", no_compiler):
        found = float(run(before + product, NUMBA_CACHE_DIR=tmp_path))
        assert found == pytest.approx(np.sqrt(2 * np.pi), rel=1e-6)
    assert list((tmp_path / "gramian").iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Files cannot be limited in size.")
def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    assert compilations(FULL_DISK, NUMBA_CACHE_DIR=tmp_path) > 0
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.mark.skipif(sys.platform == "win32", reason="The user's cache folder cannot be redirected.")
def test_a_read_only_install_without_a_home_folder_runs(tmp_path):
    package = tmp_path / "gramian"
    source = Path(gramian.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the place of a folder stops even root, who ignores permissions.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    home = package / "__pycache__"
    assert compilations("", package, HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR="") > 0


def test_first_fits_need_no_numba_and_its_loops_run_with_it_switched_off():
    assert compilations(FITS, NUMBA_DISABLE_JIT="1") == 0


def test_a_small_prediction_imports_no_compiler(tmp_path):
    X = np.random.default_rng(0).normal(size=(80, 3))
    models = [
        gramian.SVC(probability=True).fit(X, X[:, 0] > 0),
        gramian.KernelRidge(kernel="Matern() + Linear()").fit(X, X[:, 0]),
        gramian.AutoRegressor().fit(X, X[:, 0] + X[:, 1] / 3),
    ]
    files = [tmp_path / f"{index}.gram" for index in range(len(models))]
    for model, file in zip(models, files, strict=True):
        gramian.save(model, file)
    run(PREDICTIONS, *files)
