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
import gramian
assert abs(gramian.kernels.Subsequence(2, 0.5)(["cat"], ["car"]) - 0.5**4) < 1e-12
print(gramian.__file__)
"""
FULL_DISK = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
"""
PREDICTIONS = """
import sys
import gramian as gm
for file in sys.argv[1:]:
    assert list(gm.load(file).predict([[2.0, 0, 0], [-2.0, 0, 0]]) > 0) == [True, False]
assert "llvmlite" not in sys.modules
"""


def run(code, *arguments, package=Path(gramian.__file__).parent, **variables):
    environment = os.environ | {"PYTHONPATH": package.parent} | variables
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.check_output(command, env=environment, text=True)


def test_machine_code_is_made_once_unless_its_file_is_damaged_or_cannot_be_written(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert store.kept("recipe", lambda: b"first") == b"first"
    assert store.kept("recipe", lambda: b"second") == b"first"
    (file,) = (tmp_path / "gramian").iterdir()
    assert store.kept("another recipe", lambda: b"other") == b"other"
    for damaged in (b"", file.read_bytes()[:-1], file.read_bytes()[:-1] + b"!"):
        file.write_bytes(damaged)
        assert store.kept("recipe", lambda: b"anew") == b"anew"
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))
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
        found = float(run(before + product, XDG_CACHE_HOME=tmp_path))
        assert found == pytest.approx(np.sqrt(2 * np.pi), rel=1e-6)
    assert list((tmp_path / "gramian").iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Files cannot be limited in size.")
def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    run(FULL_DISK + ONE_LOOP, XDG_CACHE_HOME=tmp_path)
    assert [file.stat().st_size for file in (tmp_path / "gramian").iterdir()] == [0]


@pytest.mark.skipif(sys.platform == "win32", reason="The user's cache folder cannot be redirected.")
def test_a_read_only_install_without_a_home_folder_runs(tmp_path):
    package = tmp_path / "gramian"
    source = Path(gramian.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the place of a folder stops even root, who ignores permissions.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    home = package / "__pycache__"
    assert Path(run(ONE_LOOP, package=package, HOME=home, XDG_CACHE_HOME=home)).parent == package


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
