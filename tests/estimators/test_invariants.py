"""What must not change a fit, and the conditions that an optimum meets, on seeded random data."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from estimator_cases import (
    MACHINES,
    REGRESSORS,
    SVMS,
    WEIGHTED,
    assert_same_outputs,
    cloud,
    fitted,
    outputs,
    repeatable,
    targets,
)
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info

import gramian as gm
from gramian.kernels import RBF, Linear, Matern
from gramian.runtime import Arrays
from gramian.runtime.threads import allowed_threads

pytestmark = pytest.mark.filterwarnings("error")
KERNELS = pytest.mark.parametrize(
    ("seed", "kernel"), list(enumerate([None, Matern() + 0.5 * Linear(), "linear"])), ids=str
)


def answers(name, kernel, X, y, X_new, *weights, **options):
    if kernel == "linear" and name == "NuSVC":  # A smaller nu leaves these classes no margin.
        options["nu"] = 0.8
    model = repeatable(name, kernel=kernel, **options)
    return outputs(model.fit(X, y, sample_weight=weights[0]) if weights else model.fit(X, y), X_new)


@KERNELS
@pytest.mark.parametrize("name", sorted(set(MACHINES) - {"Nystroem"}))
def test_the_order_of_rows(name, seed, kernel):
    X, signal, X_new = cloud(61, seed)
    X, y, order = X + 2, targets(name, signal), np.random.default_rng(seed).permutation(61)
    found = answers(name, kernel, X[order], y[order], X_new)
    assert_same_outputs(found, answers(name, kernel, X, y, X_new), 1e-5)


@KERNELS
@pytest.mark.parametrize("rank", [None, 20])
@pytest.mark.parametrize("name", MACHINES)
def test_a_shift_of_the_rows(name, rank, seed, kernel):
    X, signal, X_new = cloud(61, seed)
    if name in ("OneClassSVM", "Nystroem") or (rank and seed == 1):
        kernel = Matern()  # These depend on the origin of a linear kernel.
    y, shift = targets(name, signal), np.array([1.7e9, -5e4, 0])
    X, X_new = (X + shift) - shift, (X_new + shift) - shift
    found = answers(name, kernel, X + shift, y, X_new + shift, rank=rank)
    assert_same_outputs(found, answers(name, kernel, X, y, X_new, rank=rank), 1e-5)


@pytest.mark.parametrize("options", [{}, {"rank": 20}, {"kernel": "linear"}], ids=str)
@pytest.mark.parametrize("name", REGRESSORS)
def test_a_shift_of_the_targets(name, options):
    X, y, X_new = cloud(61)
    found, expected = (repeatable(name, **options).fit(X, y + s).predict(X_new) for s in (1e9, 0))
    assert_allclose(found - 1e9, expected, atol=2e-6)


@KERNELS
@pytest.mark.parametrize("name", [*WEIGHTED, "huber", "balanced"])
def test_weights_as_repeats(name, seed, kernel):
    name, options = {
        "huber": ("KernelRidge", {"loss": "huber"}),
        "balanced": ("SVC", {"class_weight": "balanced"}),
    }.get(name, (name, {}))
    X, signal, X_new = cloud(61, seed)
    X, y, weights = X + 2, targets(name, signal), np.random.default_rng(seed).integers(0, 4, 61)
    expected = answers(name, kernel, X.repeat(weights, 0), y.repeat(weights), X_new, **options)
    assert_same_outputs(answers(name, kernel, X, y, X_new, weights, **options), expected, 1e-5)


@KERNELS
@pytest.mark.parametrize(("width", "density"), [(4, 0.7), (600, 0.02)])
@pytest.mark.parametrize("name", MACHINES)
def test_sparse_against_dense(name, width, density, seed, kernel):
    rows = sp.random_array((60, width), density=density, random_state=seed, format="csr")
    y, dense = targets(name, cloud(50, seed)[1] + 9 * rows[:50].sum(1)), rows.toarray()
    expected = answers(name, kernel, dense[:50], y, dense[50:])
    for X, X_new in [(rows[:50].tocsc(), dense[50:]), (dense[:50], sp.coo_matrix(rows[50:]))]:
        assert_same_outputs(answers(name, kernel, X, y, X_new), expected, 1e-5)


@pytest.mark.parametrize("rank", [None, 20])
@pytest.mark.parametrize("name", MACHINES)
def test_tile_size_and_thread_count(name, rank, monkeypatch):
    X, signal, X_new = cloud(140)
    problem = name, Matern() + 0.5 * Linear(), X, targets(name, signal), X_new
    expected = answers(*problem, rank=rank)
    monkeypatch.setattr(Arrays, "tile_side", 32)
    serial, threaded = (answers(*problem, rank=rank, n_jobs=jobs) for jobs in (1, 3))
    assert_same_outputs(threaded, serial)
    assert_same_outputs(serial, expected, 1e-5)


# One block in float64, one in float32, and working sets.
@pytest.mark.parametrize(("count", "limit"), [(90, None), (900, None), (1500, "12MB")])
@pytest.mark.parametrize("name", SVMS)
def test_machines_meet_the_optimality_conditions(name, count, limit):
    X, signal, _ = cloud(count, seed=count)
    weights = np.random.default_rng(0).uniform(0.2, 2, count)
    y = np.sign(signal - 0.5) if "SVC" in name else signal
    model = getattr(gm, name)(kernel=RBF(1), memory_limit=limit).fit(X, y, weights)
    coef = np.zeros(count)
    coef[model.support_] = model.dual_coef_[0]
    f, size = RBF(1)(X) @ coef + model.intercept_, np.abs(coef) / weights
    free = (size > 0) & (size < size.max() * (1 - 1e-9))
    if name == "OneClassSVM":
        slack = -f
        assert coef.sum() == pytest.approx(0.5 * weights.sum()) and coef.min() >= 0
    else:
        slack = 1 - y * f if "SVC" in name else np.abs(y - f)
        slack -= {"SVR": 0.1, "NuSVR": np.median(slack[free])}.get(name, 0)
        assert abs(coef.sum()) < 1e-8 and (coef * (y if "SVC" in name else y - f) >= 0).all()
    if name in ("NuSVC", "NuSVR"):
        assert np.average(size / size.max(), weights=weights) == pytest.approx(0.5)
    assert name == "NuSVC" or size.max() == pytest.approx(1)
    # Rows on the wrong side have the largest coefficient, and rows on the right side have none.
    assert slack[(size == 0) | free].max() < 2.5e-3 and slack[size > 0].min() > -2.5e-3


def fit_and_ask(name):
    X, signal, X_new = cloud(600)
    return outputs(
        fitted(name, X, signal, n_jobs=2, rank=30 * (name == "KernelCCA") or None), X_new
    )


@pytest.fixture(scope="module")
def serial():
    return {name: fit_and_ask(name) for name in MACHINES}


def test_fits_from_several_threads_repeat_and_restore_blas(serial):
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for name, found in zip(MACHINES, pool.map(fit_and_ask, MACHINES, timeout=300), strict=True):
            assert_same_outputs(found, serial[name])
    assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_fits_after_a_fork(serial):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for name in ("SVC", "KernelRidge", "KernelPCA"):
            assert_same_outputs(pool.apply_async(fit_and_ask, [name]).get(300), serial[name])


def test_a_parallel_grid_search_shares_the_cores():
    X, y, _ = cloud(300)
    scoring = {"r2": "r2", "threads": lambda model, X, y: allowed_threads()}
    grid = {"kernel__lengthscale": [0.5, 2]}
    serial, parallel = (
        GridSearchCV(gm.SVR(), grid, cv=2, scoring=scoring, refit=False, n_jobs=jobs).fit(X, y)
        for jobs in (1, 2)
    )
    assert_allclose(parallel.cv_results_["mean_test_r2"], serial.cv_results_["mean_test_r2"])
    assert parallel.cv_results_["mean_test_threads"].max() <= max(1, os.cpu_count() // 2)
