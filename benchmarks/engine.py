"""Timings of the engine itself: Gram products, a user's kernel, Ctrl-C and a first run.

Run `python -m benchmarks.engine DATA_FOLDER`, with the folder of `benchmarks.speed`.
"""

import _thread
import argparse
import dataclasses
import functools
import signal
import tempfile
import threading
import time
import timeit
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks import workloads
from benchmarks.markdown import heading, row
from benchmarks.measure import in_own_process


def _seconds(call, number=1):
    call()
    return float(np.median(timeit.repeat(call, number=number, repeat=9))) / number


def product_seconds(X, gamma):
    """Bare float32 BLAS products for the tiles, then K @ v on one thread and on two."""
    from gramian.gram import KernelGram
    from gramian.kernels import RBF
    from gramian.runtime import Runtime

    kernel, vector = RBF((2 * gamma) ** -0.5), np.random.default_rng(0).normal(size=len(X))
    grams = [KernelGram(kernel, X, None, Runtime(threads), single=True) for threads in (1, 2)]
    # The same tiles: those of the lower triangle, with two more columns for the squared norms.
    places = [(rows, cols) for rows, cols in grams[0].tiles() if cols.start <= rows.start]
    padded = np.column_stack([X, np.ones((len(X), 2))]).astype(np.float32)
    other = padded.copy()

    def bare():
        for rows, cols in places:
            padded[rows] @ other[cols].T

    with Runtime(1):
        bare_seconds = _seconds(bare)
    return bare_seconds, *(_seconds(functools.partial(gram.matmul, vector)) for gram in grams)


def small_fit_ratios(split, rows=200):
    """Gramian's time over scikit-learn's, for each estimator that both have."""
    from sklearn import decomposition, kernel_ridge, svm

    import gramian

    X, y = split.X[:rows], (split.y[:rows] == split.y[0]).astype(float)
    peers = [
        svm.SVC(),
        svm.NuSVC(),
        svm.SVR(),
        svm.NuSVR(),
        svm.OneClassSVM(),
        kernel_ridge.KernelRidge(kernel="rbf"),
        decomposition.KernelPCA(n_components=10, kernel="rbf"),
    ]
    ratios = {}
    for peer in peers:
        name = type(peer).__name__
        settings = {key: value for key, value in peer.get_params().items() if value != "deprecated"}
        ours = getattr(gramian, name)(**settings)
        ours, theirs = (_seconds(functools.partial(m.fit, X, y), 30) for m in (ours, peer))
        ratios[name] = ours / theirs
    return ratios


def _in_turns(calls, repeat=7):
    """Median seconds. They take turns, so that a change in the machine's load falls on all."""
    times = [[timeit.timeit(call, number=1) for call in calls] for _ in range(repeat + 1)]
    return np.median(times[1:], axis=0)


def _cloud(rows, columns=10):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X[:, 0] * X[:, 1] + X[:, 2] + 0.5 * rng.normal(size=rows)


def thread_seconds(X):
    """K @ v on one thread and on two, for an RBF and for a sum like an Auto model's."""
    from gramian.gram import KernelGram
    from gramian.kernels import RBF, Hamming, Laplacian
    from gramian.runtime import Runtime

    numeric, codes = list(range(X.shape[1] - 3)), [-3, -2, -1]
    parts = RBF(2), Laplacian(20), Laplacian(3)
    mixed = sum(0.3 * (part.on(numeric) * Hamming(4).on(codes)) for part in parts)
    vector, seconds = np.random.default_rng(0).normal(size=len(X)), {}
    coded = np.c_[X[:, numeric], X[:, codes].round()]
    for name, kernel, rows in (("RBF", RBF(5**0.5), X), ("sum of three products", mixed, coded)):
        grams = [KernelGram(kernel, rows, None, Runtime(count), single=True) for count in (1, 2)]
        seconds[name] = _in_turns([functools.partial(gram.matmul, vector) for gram in grams])
    return seconds


def own_kernel_seconds():
    """`SVC` with the RBF formula as a user's `Radial`, and with the built-in one."""
    import gramian as gm

    @dataclasses.dataclass(frozen=True)
    class Own(gm.kernels.Radial):
        rate: float = 0.5
        psd = "declared"

        def profile(self, r2, xp):
            return xp.exp(-self.rate * r2)

    X, y = _cloud(8000)
    models = [gm.SVC(kernel=kind(5**0.5)) for kind in (Own, gm.kernels.RBF)]
    return _in_turns([functools.partial(model.fit, X, y > 0) for model in models])


def kernel_ratios(size=8800):
    """A function of so many centres at as many rows: each kernel's time over that of an RBF."""
    from gramian import kernels as k
    from gramian.rkhs import Function

    @dataclasses.dataclass(frozen=True)
    class Wave(k.Radial):
        def profile(self, r2, xp):
            return xp.exp(-r2 / 2) * xp.cos(xp.sqrt(r2))

    X, coef = _cloud(size, 16)
    counts = np.random.default_rng(0).poisson(0.025, (size // 4, 2048)).astype(float)
    dense = [k.RBF(3) + k.Linear(), k.Polynomial(3), k.Polynomial(3).normalized(), Wave(3)]
    prints = [k.Tanimoto(), k.MinMax()]
    jobs = {
        "16 columns": (np.abs(X), dense + prints),
        "count fingerprints": (counts, prints),
        "sparse count fingerprints": (sp.csr_array(counts), prints),
    }
    for name, (rows, kernels) in jobs.items():
        functions = [Function(own, rows, coef[: rows.shape[0]]) for own in (k.RBF(3), *kernels)]
        usual, *others = _in_turns([functools.partial(own, rows) for own in functions], 3)
        for kernel, seconds in zip(kernels, others, strict=True):
            yield f"{kernel} on {name}", seconds / usual


def first_run_seconds():
    """Import, two fits and their predictions. The caller empties the cache of compiled loops."""
    start = time.perf_counter()
    import gramian as gm

    X, y = _cloud(3000)
    gm.SVC().fit(X, y > 0).predict(X)
    gm.KernelRidge().fit(X, y).predict(X)
    return time.perf_counter() - start


def interrupt_seconds(name, columns):
    """The longest wait for Ctrl-C, at three moments of a fit that would take far longer."""
    import gramian as gm

    # A shell's background job starts with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    X, y = _cloud(60_000, columns)
    model, waits = getattr(gm, name)(), []
    model.fit(X[:3000], y[:3000] > 0)
    for delay in (0.1, 0.4, 0.9):
        threading.Timer(delay, _thread.interrupt_main).start()
        start = time.perf_counter()
        try:
            model.fit(X, y > 0)
        except KeyboardInterrupt:
            waits.append(time.perf_counter() - start - delay)
    return max(waits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds magic.csv.gz")
    X = workloads.magic(parser.parse_args().folder).X
    heading("Measure", "Result", "Target")
    for name, (one, two) in thread_seconds(X).items():
        times = f"{one / two:.2f} ({one:.3f} s, {two:.3f} s)"
        row(f"Gram product on magic, {name}: two threads against one", times, "at least 1.8")
    own, built_in = own_kernel_seconds()
    times = f"{own / built_in:.2f} ({own:.3f} s, {built_in:.3f} s)"
    row("SVC on 8,000 x 10: a user's RBF over the built-in one", times, "at most 1.3")
    for name, ratio in kernel_ratios():
        row(f"{name}, over RBF's time", f"{ratio:.2f}", "at most 2")
    for name, columns in (("SVC", 300), ("KernelRidge", 10)):
        wait = f"{interrupt_seconds(name, columns):.2f} s"
        row(f"Ctrl-C in {name} on 60,000 x {columns}", wait, "at most 1 s")
    with tempfile.TemporaryDirectory() as empty:
        seconds = in_own_process(first_run_seconds, environment={"XDG_CACHE_HOME": empty})
    row("Import, SVC and KernelRidge on 3,000 x 10, nothing compiled", f"{seconds:.1f} s", "")


if __name__ == "__main__":
    main()
