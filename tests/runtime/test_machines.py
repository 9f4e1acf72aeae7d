"""Hosts that are out of the ordinary: hidden features, no executable memory, a fork, a card."""

import functools
import mmap
import os
import signal
import threading

import llvmlite.binding as llvm
import numpy as np
import pytest
from kernel_cases import strings
from numpy.testing import assert_allclose

import gramian as gm
from gramian.compiler import loops
from gramian.compiler.llvm import machine
from gramian.compiler.llvm.code import Code
from gramian.gram.centres import Centres
from gramian.kernels import RBF, Hamming, Subsequence
from gramian.runtime import Runtime

X = np.random.default_rng(0).normal(size=(600, 3)).round(1)


def test_code_uses_no_feature_that_the_host_hides(monkeypatch):
    def assembly(**more):
        features = dict.fromkeys(["sse2", "avx", "avx2", "fma"], True) | more
        monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: features)
        monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: "alderlake")
        host = machine.host.__wrapped__()
        code = Code(host, 2)
        module = llvm.parse_assembly(code.returning(code.arguments[0] << code.arguments[1]))
        return machine.target_of(host, "x86_64-unknown-linux-gnu").emit_assembly(module)

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    assert "shlx" in assembly(bmi2=True)
    assert "shlx" not in assembly(bmi2=False)
    assert "-sve" in machine._switches(machine.Machine("neoverse-v2", frozenset({"neon"})))


def test_without_executable_memory_numpy_predicts(monkeypatch):
    words = strings(12)
    models = [
        (gm.SVC(kernel=RBF(1) * Hamming(9)).fit(X, X[:, 0] > 0).decision_function, X),
        (gm.KernelRidge(kernel=Subsequence(2)).fit(words, X[:12, 0]).predict, words),
        (RBF(1), X),
    ]
    expected = [predict(rows) for predict, rows in models]

    def forbidden(*_):
        raise PermissionError

    vars(models[0][0].__self__.function_).pop("_prepared")
    monkeypatch.setattr(machine, "address_of", None)
    monkeypatch.setattr(loops, "_routine", None)
    with monkeypatch.context() as linux:
        linux.setattr(mmap, "mmap", forbidden)
        linux.setattr("sys.platform", "linux")
        loops.code_can_run.cache_clear()
        assert not loops.code_can_run()
    try:
        for (predict, rows), values in zip(models, expected, strict=True):
            assert_allclose(predict(rows), values, atol=1e-4)
    finally:
        loops.code_can_run.cache_clear()


def test_without_executable_memory_a_search_says_what_to_do(monkeypatch):
    def forbidden():
        raise PermissionError(13, "cannot allocate executable memory")

    monkeypatch.setattr(llvm, "check_jit_execution", forbidden)
    with pytest.raises(PermissionError, match=r"forbids executable memory.*fit elsewhere"):
        machine._compile("", machine.host())


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")
@pytest.mark.parametrize("where", ["factor", "centres"])
def test_a_child_predicts_though_a_thread_was_predicting_at_the_fork(where, monkeypatch):
    inside, leave, parent = threading.Event(), threading.Event(), os.getpid()
    process = gm.GaussianProcessRegressor(RBF(1), optimizer=None).fit(X[:30], X[:30, 0])
    vars(process.function_).pop("_prepared", None)
    owner, name = (Runtime, "cholesky") if where == "factor" else (Centres, "__init__")
    original = getattr(owner, name)

    @functools.wraps(original)
    def waiting(*arguments):
        if os.getpid() == parent:
            inside.set()
            leave.wait()
        return original(*arguments)

    monkeypatch.setattr(owner, name, waiting)
    thread = threading.Thread(target=process.predict, args=(X[:2], True))
    thread.start()
    assert inside.wait(60)
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        try:
            os._exit(int(not (process.predict(X[:2], True)[1] > 0).all()))
        finally:
            os._exit(2)
    leave.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
