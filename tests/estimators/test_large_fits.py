"""The solvers for many rows against direct answers, and what a long fit promises."""

import re
import signal
import threading
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.linalg
from estimator_cases import (
    MACHINES,
    SEARCHES,
    SVMS,
    assert_same_outputs,
    cloud,
    fitted,
    outputs,
    repeatable,
    targets,
    unfitted,
    up_to_signs,
)
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

import gramian as gm
from gramian.estimators import base
from gramian.estimators.svm import space
from gramian.gram import dense, fused
from gramian.kernels import RBF, Laplacian
from gramian.solvers.ridge import primal
from gramian.solvers.svm import qp

pytestmark = pytest.mark.filterwarnings("error")
X, SIGNAL, X_NEW = cloud(1200)
# Too little for the matrix of these rows and its factors, so that the solvers iterate.
TIGHT = {"memory_limit": "24MB", "n_jobs": 1}
KERNELS = pytest.mark.parametrize("kernel", [RBF(1.5), Laplacian(3)], ids=str)


@KERNELS
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_iterative_ridge_solves_the_bordered_system(kernel, fit_intercept):
    Y, weights = np.c_[SIGNAL + 100, np.cos(SIGNAL)], np.linspace(0.2, 3, len(X))
    model = gm.KernelRidge(0.05, kernel=kernel, fit_intercept=fit_intercept, tol=1e-8, **TIGHT)
    model.fit(X, Y, weights)
    system = np.pad(kernel(X) + np.diag(0.05 / weights), (0, 1), constant_values=fit_intercept)
    system[-1, -1] = not fit_intercept
    solved = np.linalg.solve(system, np.pad(Y, [(0, 1), (0, 0)]))
    assert model.plan_.solver == "conjugate gradients" and model.plan_.rank is None
    assert_allclose(model.predict(X_NEW), kernel(X_NEW, X) @ solved[:-1] + solved[-1], atol=1e-5)


@KERNELS
def test_iterative_pca_finds_the_leading_eigenpairs(kernel):
    model, K = gm.KernelPCA(5, kernel=kernel, **TIGHT).fit(X), kernel(X)
    centred = K - K.mean(0) - K.mean(1)[:, None] + K.mean()
    values, vectors = scipy.linalg.eigh(centred, subset_by_index=[len(X) - 5, len(X) - 1])
    scores = (vectors * np.sqrt(values))[:, ::-1]
    assert model.plan_.solver == "block Lanczos"
    assert_allclose(model.eigenvalues_, values[::-1], rtol=1e-9)
    assert_allclose(up_to_signs(model.transform(X), scores), scores, atol=1e-6)


@KERNELS
@pytest.mark.parametrize("name", ["KernelFDA", "KernelRidgeClassifier"])
def test_iterative_classifiers_give_the_factorised_answer(name, kernel):
    direct, iterative = (fitted(name, X, SIGNAL, kernel=kernel, **limit) for limit in ({}, TIGHT))
    assert (direct.plan_.solver, iterative.plan_.solver) == ("Cholesky", "conjugate gradients")
    assert_same_outputs(outputs(iterative, X_NEW), outputs(direct, X_NEW), 1e-4)


@pytest.mark.parametrize("name", ["SVC", "NuSVR"])
@pytest.mark.parametrize("memory_limit", [None, "24MB"])
def test_an_svm_that_keeps_costly_columns_finds_the_same_function(name, memory_limit, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(2200, 300))
    signal = rows[:, :5].sum(axis=1)
    y = signal > 0 if name == "SVC" else signal
    monkeypatch.setattr(space, "_STORED_ROWS", 0)
    model = getattr(gm, name)(memory_limit=memory_limit)
    kept = model.fit(rows, y).function_(rows[:50] / 2)
    monkeypatch.setattr(qp, "COSTLY", np.inf)
    assert_allclose(kept, model.fit(rows, y).function_(rows[:50] / 2), atol=3e-3)


def test_float32_tiles_keep_the_default_tolerance():
    rows, y, _ = cloud(3200)
    ridge = gm.KernelRidge(0.1, kernel=RBF(1), fit_intercept=False).fit(rows, y)
    pca = gm.KernelPCA(3, kernel=RBF(1)).fit(rows)
    assert ridge.plan_.precision == pca.plan_.precision == "float32"
    K = np.exp(-cdist(rows, rows, "sqeuclidean") / 2)
    residual = K @ ridge.dual_coef_ + 0.1 * ridge.dual_coef_ - y
    assert np.linalg.norm(residual) <= 1e-6 * np.linalg.norm(y)
    images = K @ pca.eigenvectors_
    assert_allclose((images - images.mean(0)) / pca.eigenvalues_, pca.eigenvectors_, atol=1e-5)


@pytest.mark.parametrize("landmarks", ["pivoted", "uniform"])
@pytest.mark.parametrize("name", sorted(set(MACHINES) - {"Nystroem"}))
def test_landmarks_approach_the_exact_fit(name, landmarks):
    rows, y = X[:120], targets(name, SIGNAL[:120])
    exact = outputs(repeatable(name).fit(rows, y), X_NEW)
    errors = []
    for rank in (10, 60, 500):
        model = repeatable(name, rank=rank, landmarks=landmarks).fit(rows, y)
        assert len(model.function_.centers) == model.plan_.rank <= rank
        errors.append(model.plan_.trace_error)
    assert errors[0] > errors[1] > 1e-9 > errors[2]
    assert_same_outputs(outputs(model, X_NEW), exact, 1e-4)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", ["KernelRidge", "KernelPCA", "SVR"])
def test_a_fit_with_landmarks_is_the_fit_to_their_gram_matrix(name, streamed, monkeypatch):
    if streamed:  # As with very many rows: nothing is formed or stored.
        monkeypatch.setattr(primal, "forms_products", lambda shards, basis: False)
        monkeypatch.setattr(space, "BYTES_PER_ROW", 10**12)
    kernel, rows, y = Laplacian(3), X[:800], SIGNAL[:800]
    rank = 650 if name == "KernelPCA" else 50
    model = repeatable(name, kernel=kernel, rank=rank, tol=1e-7).fit(rows, y)
    monkeypatch.undo()
    centers = model.function_.centers
    lifted = np.linalg.solve(kernel(centers), kernel(centers, rows))
    expected = repeatable(name, kernel="precomputed").fit(kernel(rows, centers) @ lifted, y)
    found = outputs(model, X_NEW, ["residual"])
    for method, values in outputs(expected, kernel(X_NEW, centers) @ lifted, ["residual"]).items():
        assert_allclose(up_to_signs(found[method], values), values, atol=1e-4)


@pytest.mark.parametrize(("count", "tolerance"), [(400, 1e-9), (1200, 0.25)])
def test_the_trace_error_is_the_share_that_the_features_miss(count, tolerance):
    errors = {}
    for landmarks in ("uniform", "pivoted"):
        model = gm.Nystroem(RBF(2), n_components=40, landmarks=landmarks, random_state=0)
        errors[landmarks] = 1 - np.square(model.fit_transform(X[:count])).sum() / count
        assert model.plan_.trace_error == pytest.approx(errors[landmarks], rel=tolerance)
    assert errors["pivoted"] < errors["uniform"]


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def warm(name, **options):
    """The estimator, after a small fit has loaded the compiled code, which is no part of a job."""
    options |= {"probability": False} if "SVC" in name else {}
    options |= {"gamma": 0.3} if name in SEARCHES else {}
    return fitted(name, X[:600], SIGNAL[:600], **{"rank": 20} | options)


# KernelRidgeCV holds the most once it has tried several lengthscales.
@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.full_search] * (n == "KernelRidgeCV")) for n in MACHINES],
)
def test_a_memory_limit_is_kept_or_the_refusal_names_a_rank_that_keeps_it(name):
    rows, signal, _ = cloud(3100)  # Even in float32, their matrix is twice the limit.
    limit, y, model = 20e6, targets(name, signal), warm(name)
    model.set_params(**{"tol": 0.1} if name in SVMS + SEARCHES else {})
    argument, wishes = ("n_components", [3100]) if name == "Nystroem" else ("rank", [3100, None])
    for value in wishes:
        model.set_params(memory_limit=limit, **{argument: value})
        try:
            assert peak_bytes(lambda: model.fit(rows, y)) < limit
            assert value is None and model.plan_.rank is None
        except MemoryError as refusal:
            words = r"needs [\d.]+ [MG]B, but memory_limit is 20 MB.*rank=(\d+), which fits"
            model.set_params(**{argument: int(re.search(words, str(refusal))[1])})
            assert peak_bytes(lambda: model.fit(rows, y)) < limit


@pytest.mark.parametrize("limit", ["1MB", "9MB", "12MB", "18MB", "30MB", "60MB"])
@pytest.mark.parametrize("name", ["KernelRidgeCV", "KernelCCA", "OneClassSVM"])
def test_a_refusal_comes_before_any_work_and_offers_no_rank_in_vain(name, limit):
    def refuse(A, B):
        raise NotImplementedError

    rows, y, _ = cloud(50_000)
    model = unfitted(name, kernel=refuse, rank=5000, memory_limit=limit)
    with pytest.raises(MemoryError) as refusal:
        model.fit(rows, y)
    offer = re.search(r"rank=(\d+), which fits", str(refusal.value))
    with pytest.raises(NotImplementedError if offer else MemoryError):
        model.set_params(rank=int(offer[1]) if offer else 1).fit(rows, y)
    assert offer or limit != "60MB"


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "rows.npy"
    np.save(path, np.random.default_rng(0).random((60_000, 250)))
    return np.load(path, mmap_mode="r")


# A search copies each fold's test rows for its scorer.
@pytest.mark.parametrize("name", [name for name in MACHINES if name not in SEARCHES])
def test_memory_mapped_rows_are_not_copied(name, mapped):
    warnings.simplefilter("ignore", ConvergenceWarning)
    if "Process" in name:  # It copies a sample of a fixed number of rows, so it needs more of them.
        mapped = mapped.reshape(-1, 100)
    y, model = targets(name, np.array(mapped[:, 0])), warm(name, rank=5, n_jobs=1)
    model.set_params(**{"max_iter": 1} if name in SVMS else {})
    model.set_params(**{"max_iter": 2} if "Logistic" in name else {})
    model.set_params(**{"kernel": RBF(3), "fixed": ["lengthscale"]} if "Process" in name else {})
    assert peak_bytes(lambda: model.fit(mapped, y)) < 0.7 * mapped.nbytes
    new = mapped[: len(mapped) // 2]  # A prediction's batches are smaller, so fewer rows tell.
    assert peak_bytes(lambda: outputs(model, new, ["residual"])) < 0.7 * new.nbytes


@pytest.mark.parametrize("name", ["SVC", "KernelRidge", "KernelPCA"])
def test_predicting_many_rows_keeps_the_limit(name):
    rows, signal, _ = cloud(600)
    model = unfitted(name, memory_limit="40MB").fit(rows, targets(name, signal))
    ask = getattr(model, "predict" if name != "KernelPCA" else "transform")
    new = cloud(300_000)[0]
    ask(new[:1000])
    assert peak_bytes(lambda: ask(new)) < 40e6


@pytest.mark.parametrize("rank", [None, 300])
@pytest.mark.parametrize("name", MACHINES)
def test_ctrl_c_stops_a_threaded_fit_and_leaves_the_model_as_it_was(name, rank):
    calls, pressed = [], threading.Lock()

    def kernel(A, B):
        calls.append(len(A) * len(B))
        if sum(calls) > 50_000 and pressed.acquire(blocking=False):
            calls.clear()
            signal.raise_signal(signal.SIGINT)
        return np.exp(-cdist(A, B, "sqeuclidean"))

    rows, values, _ = cloud(4000)
    model = fitted(name, X[:30], SIGNAL[:30])
    before = outputs(model, X_NEW)
    model.set_params(kernel=kernel, n_jobs=2, rank=rank if name != "Nystroem" else None)
    model.set_params(**{"n_components": rank or 900} if name == "Nystroem" else {})
    with pytest.raises(KeyboardInterrupt):
        model.fit(rows, targets(name, values))
    assert sum(calls) < len(rows) ** 2 / 2
    assert_same_outputs(outputs(model, X_NEW), before)


@pytest.mark.parametrize("rank", [None, 650])
@pytest.mark.parametrize("name", ["KernelRidge", "KernelRidgeClassifier", "KernelFDA", "KernelPCA"])
def test_a_solver_that_stops_early_says_so(name, rank, monkeypatch):
    monkeypatch.setattr(primal, "forms_products", lambda shards, basis: False)
    options = {"rank": rank, "tol": 1e-12} if rank else TIGHT
    with pytest.warns(ConvergenceWarning, match="NOT converged after 1 iter.*max_iter") as caught:
        model = unfitted(name, kernel=Laplacian(3), max_iter=1, **options)
        model.fit(X, targets(name, SIGNAL))
    assert not model.plan_.converged and caught[0].filename == __file__


@pytest.mark.parametrize("name", ["SVC", "KernelRidge", "KernelPCA"])
def test_progress_is_shown_only_on_request(name, capsys):
    for verbose in (False, True):
        fitted(name, X, SIGNAL, verbose=verbose, **TIGHT)
        printed = capsys.readouterr()
        assert not printed.out and ("100%" in printed.err) == verbose


@pytest.mark.parametrize(
    ("name", "rows", "classes", "rank"),
    [
        ("KernelRidgeClassifier", 12_000, 300, None),
        ("KernelLogisticRegression", 600, 300, 600),
        ("SVC", 900, 40, 900),
    ],
)
def test_the_rank_that_is_offered_for_many_classes_fits(name, rows, classes, rank):
    warnings.simplefilter("ignore", ConvergenceWarning)
    model = warm(name).set_params(rank=rank, max_iter=3, memory_limit="60MB", n_jobs=2)
    model.set_params(**{"probability": False} if name == "SVC" else {})
    data = 3 * cloud(rows, width=5)[0], np.arange(rows) % classes
    with pytest.raises(MemoryError, match="which fits") as refusal:
        model.fit(*data)
    model.set_params(rank=int(str(refusal.value).split("rank=")[-1].split(",")[0]))
    assert peak_bytes(lambda: model.fit(*data)) < 60e6


def test_no_rank_is_offered_where_the_classes_alone_pass_the_limit():
    model = gm.KernelLogisticRegression(rank=2000, memory_limit="60MB")
    with pytest.raises(MemoryError, match=r"Raise memory_limit\.$"):
        model.fit(cloud(3000)[0], np.arange(3000) % 300)


def test_a_hard_svr_clears_its_rounding_and_keeps_float32_tiles(monkeypatch):
    monkeypatch.setattr(qp, "LARGEST_BLOCK", 512)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    y = np.sin(X.sum(axis=1)) + 0.15 * rng.normal(size=len(X))
    model = gm.SVR(C=300, gamma=0.3).fit(X, y)
    assert model.plan_.precision == "float32" and not model.function_.single
    # The optimality conditions, from a matrix in float64: a free row lies on the tube.
    coef, rows = model.dual_coef_[0], model.support_
    values = rbf_kernel(X[rows], gamma=0.3) @ coef + model.intercept_
    off_tube = (y[rows] - values - 0.1 * np.sign(coef))[np.abs(coef) < 300]
    assert len(off_tube) > 100 and np.ptp(off_tube) < 1.5e-3


def test_newton_steps_on_landmarks_compute_kept_values_once(monkeypatch):
    monkeypatch.setattr(primal, "_QUICK_PRODUCTS", 0)
    monkeypatch.setattr(dense, "_READ_COST", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    y, entries, run = rng.poisson(np.exp(np.sin(X[:, 0]))), [], fused.Fused._run

    def counted(self, *given):
        entries.append(len(self.rows) * len(self.columns))
        return run(self, *given)

    def fit():
        entries.clear()
        model = gm.KernelTweedieRegressor(power=1, alpha=1e-3, rank=30, random_state=0).fit(X, y)
        return model.predict(X), sum(entries) / (30 * len(X))

    monkeypatch.setattr(fused.Fused, "_run", counted)
    kept, few_passes = fit()
    monkeypatch.setattr(base, "_MOST_KEPT", 0)
    recomputed, passes = fit()
    assert_allclose(kept, recomputed, rtol=1e-7)
    assert few_passes < 3 < 6 < passes
