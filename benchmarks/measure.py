"""Times one model on one workload, in a process of its own so that its peak memory is its own."""

import concurrent.futures
import multiprocessing
import os
import statistics
import time
import warnings
from pathlib import Path
from typing import NamedTuple

_WARM_UP_ROWS = 4000
# A call is repeated up to so many times, until it has taken so many seconds in all.
_REPEATS, _PATIENCE = 15, 3.0


class Result(NamedTuple):
    fit: float
    predict: float
    score: float
    gigabytes: float
    outputs: object
    objective: float | None


def median_seconds(call):
    times = []
    while len(times) < _REPEATS and sum(times) < _PATIENCE:
        start = time.perf_counter()
        value = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), value


def in_own_process(function, *args, environment=()):
    """The function's value. A crash raises `concurrent.futures.BrokenExecutor`."""
    before = dict(os.environ)
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    os.environ.update(environment)
    try:
        context = multiprocessing.get_context("spawn")
        with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
            return pool.submit(function, *args).result()
    finally:
        os.environ.clear()
        os.environ.update(before)


def peak_gigabytes():
    """Of this process alone: `getrusage` would include the parent's peak. Needs Linux."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def measure(make, file, dtype="float64"):
    """Fit `make()` to the arrays in an .npz file, after a warm-up on a part of them."""
    import numpy as np
    from sklearn.base import is_classifier, is_regressor

    warnings.simplefilter("ignore", FutureWarning)
    arrays = np.load(file)
    X, X_test = (arrays[name].astype(dtype, copy=False) for name in ("X", "X_test"))
    y, y_test = arrays["y"], arrays["y_test"]
    method = "predict" if hasattr(make(), "predict") else "transform"
    getattr(make().fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS]), method)(X_test[:100])
    model = make()
    fit, _ = median_seconds(lambda: model.fit(X, y))
    predict, outputs = median_seconds(lambda: getattr(model, method)(X_test))
    gigabytes = peak_gigabytes()
    if is_classifier(model):
        score = np.mean(outputs == y_test)
        return Result(fit, predict, score, gigabytes, outputs, _dual_objective(model))
    score = np.mean((outputs - y_test) ** 2) if is_regressor(model) else model.eigenvalues_[-1]
    return Result(fit, predict, score, gigabytes, outputs, None)


def _dual_objective(model):
    """Summed over the pairs of classes, from the public attributes and scikit-learn's kernel."""
    import itertools

    import numpy as np
    from sklearn.metrics.pairwise import rbf_kernel

    vectors = np.asarray(model.support_vectors_, dtype=float)
    if vectors.shape[1] > 200 or "sklearnex" in type(model).__module__:
        return None
    members = np.split(np.arange(len(vectors)), np.cumsum(model.n_support_)[:-1])
    total = 0.0
    for i, j in itertools.combinations(range(len(members)), 2):
        coef = np.r_[model.dual_coef_[j - 1, members[i]], model.dual_coef_[i, members[j]]]
        rows = vectors[np.r_[members[i], members[j]]]
        total += np.abs(coef).sum() - coef @ rbf_kernel(rows, gamma=model.gamma) @ coef / 2
    return float(total)
