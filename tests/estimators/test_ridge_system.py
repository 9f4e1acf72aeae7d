"""The ridge system in each of its forms, against brute force."""

import numpy as np
import pytest
from estimator_cases import cloud
from numpy.testing import assert_allclose
from sklearn.base import clone

import gramian as gm
from gramian.fitting.solved import fit_solved
from gramian.gram import KernelGram
from gramian.kernels import RBF, Laplacian, Polynomial
from gramian.solvers.ridge import preconditioner, primal

pytestmark = pytest.mark.filterwarnings("error")
X, Y, X_NEW = cloud(1200)
WEIGHTS = np.random.default_rng(1).uniform(0.3, 3, len(X))
# Too little for the matrix of these rows and its factors, so that the system iterates.
TIGHT = {"memory_limit": "24MB", "n_jobs": 1}
FORMS = {
    "exact": {"kernel": RBF(1.5)},
    "features": {"kernel": Polynomial(2)},
    "landmarks": {"kernel": RBF(1.5), "rank": 12, "random_state": 0},
}


def effective(model, A, B):
    """The kernel that the model is an exact fit with."""
    kernel, centers = model.kernel_, model.function_.centers
    if model.rank is None:
        return kernel(A, B)
    return kernel(A, centers) @ np.linalg.solve(kernel(centers), kernel(centers, B))


def bordered(model, rows, weights):
    matrix = effective(model, rows, rows) + np.diag(model.alpha / weights)
    matrix = np.pad(matrix, (0, 1), constant_values=model.fit_intercept)
    matrix[-1, -1] = not model.fit_intercept
    return matrix


def posterior_variance(model, rows, weights, new):
    cross = np.pad(
        effective(model, rows, new), [(0, 1), (0, 0)], constant_values=model.fit_intercept
    )
    solved = np.linalg.solve(bordered(model, rows, weights), cross)
    return model.kernel_.diag(new) - (cross * solved).sum(0)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_left_out_scores_and_variances_are_those_of_brute_force(form, fit_intercept):
    rows, y, weights = X[:40], Y[:40], WEIGHTS[:40]
    model = gm.KernelRidge(0.3, fit_intercept=fit_intercept, **FORMS[form])
    solved, matrix = fit_solved(model, rows, y, weights), bordered(model, rows, weights)
    expected = []
    for row in range(40):
        others = np.delete(np.arange(41), row)
        coef = np.linalg.solve(matrix[np.ix_(others, others)], np.append(y, 0)[others])
        expected.append(matrix[row, others] @ coef)
    assert_allclose(solved.left_out(), expected, atol=1e-8)
    assert_allclose(solved.leverage(), 1 - 0.3 / weights * np.linalg.inv(matrix).diagonal()[:-1])
    new = np.r_[X_NEW, 10 * X_NEW[:3]]
    variances = posterior_variance(model, rows, weights, new)
    assert_allclose(solved.system.variance(new), variances, rtol=1e-7)
    if form != "landmarks":
        assert_allclose(solved.variance()(new), variances, rtol=1e-6)


@pytest.mark.parametrize(
    ("fit_intercept", "expected"), [(False, [0.6061314, 1.0]), (True, [0.6130588, 1.2302700])]
)
def test_the_variance_in_closed_form(fit_intercept, expected):
    model = gm.KernelRidge(0.1, kernel=RBF(1), fit_intercept=fit_intercept)
    solved, new = fit_solved(model, [[0], [1], [3]], [1, 2, 0]), np.array([[2.0], [10.0]])
    for variance in (solved.system.variance, solved.variance()):
        assert_allclose(np.sqrt(variance(new)), expected, atol=1e-6)


def test_few_landmarks_keep_the_variance_far_from_the_rows():
    model = gm.KernelRidge(0.1, kernel=RBF(1.5), fit_intercept=False)
    variance = fit_solved(model, X[:500], Y[:500]).variance(rank=20)
    assert variance.function.coef.shape == (20, 21)
    assert_allclose(variance(X_NEW + 50), 1)
    assert np.median(variance(X_NEW)) < 0.2


@pytest.mark.parametrize("kernel", [RBF(1.5), Laplacian(3)], ids=str)
def test_a_system_that_iterates_estimates_left_out_scores_closely(kernel):
    direct, iterative = (
        fit_solved(gm.KernelRidge(0.1, kernel=kernel, **limit), X, Y, WEIGHTS)
        for limit in ({}, TIGHT)
    )
    assert iterative.solution.plan.iterations
    assert np.std(iterative.left_out() - direct.left_out()) < 0.1 * np.std(direct.left_out() - Y)
    assert_allclose(iterative.system.variance(X_NEW[:3]), direct.system.variance(X_NEW[:3]), 1e-3)


def test_so_does_one_with_landmarks(monkeypatch):
    model = gm.KernelRidge(0.1, kernel=Laplacian(3), rank=60, random_state=0)
    direct = fit_solved(model, X, Y, WEIGHTS)
    monkeypatch.setattr(primal, "forms_products", lambda shards, basis: False)
    iterative = fit_solved(model, X, Y, WEIGHTS)
    assert model.plan_.iterations
    assert np.median(iterative.leverage() / direct.leverage()) == pytest.approx(1, abs=0.15)
    assert np.std(iterative.left_out() - direct.left_out()) < 0.05 * np.std(direct.left_out() - Y)


@pytest.mark.parametrize(
    "options", [TIGHT, {"rank": 100, "random_state": 0}], ids=["exact", "rank"]
)
def test_a_warm_start_saves_iterations_and_a_bad_one_does_no_harm(options, monkeypatch):
    monkeypatch.setattr(primal, "forms_products", lambda shards, basis: False)
    cold = gm.KernelRidge(0.1, kernel=Laplacian(3), tol=1e-5, **options).fit(X, Y)
    earlier = clone(cold).fit(X[:1190][::-1], Y[:1190][::-1]).function_
    for start, most in ((earlier, cold.n_iter_ - 1), (1e9 * earlier, cold.n_iter_)):
        warm = clone(cold)
        fit_solved(warm, X, Y, start=start)
        assert warm.n_iter_ <= most
        assert_allclose(warm.predict(X_NEW), cold.predict(X_NEW), atol=1e-3)


@pytest.mark.parametrize("size", [1e-170, 1e90])
@pytest.mark.parametrize(
    "model",
    [
        gm.KernelRidge(**TIGHT),
        gm.KernelRidge(rank=50, random_state=0),
        gm.KernelRidge(loss="huber", kernel="linear"),
        gm.KernelRidgeCV(rank=50, random_state=0),
    ],
    ids=["iterating", "landmarks", "huber", "leave-one-out"],
)
def test_targets_of_any_size_give_the_same_model(model, size, monkeypatch):
    monkeypatch.setattr(primal, "forms_products", lambda shards, basis: basis.landmarks is None)
    targets = np.c_[Y, np.cos(Y)]
    expected = clone(model).fit(X, targets).predict(X_NEW)
    assert_allclose(clone(model).fit(X, size * targets).predict(X_NEW) / size, expected, atol=2e-3)


def test_tiny_targets_on_rows_that_are_iterated_in_float32():
    rows, y, _ = cloud(3100)
    expected, model = (gm.KernelRidge().fit(rows, size * y) for size in (1, 1e-170))
    assert model.plan_.precision == "float32"
    assert_allclose(model.predict(X_NEW) * 1e170, expected.predict(X_NEW), atol=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"loss": "huber"}, {"alpha": [1, 2]}, {"kernel": "linear"}], ids=str
)
def test_each_target_has_its_own_scale(options):
    sizes, targets = np.array([1e-170, 1e60]), np.c_[Y, np.cos(Y)][:100]
    expected, model = (gm.KernelRidge(**options).fit(X[:100], s * targets) for s in (1, sizes))
    assert_allclose(model.predict(X_NEW) / sizes, expected.predict(X_NEW), atol=1e-6)


@pytest.mark.parametrize("size", [1e-60, 1, 1e60])
def test_a_float32_preconditioner_is_as_good_at_any_scale(size):
    gram, roots = KernelGram(size * Laplacian(3), X[:500], single=True), np.sqrt(WEIGHTS[:500])
    layout, vectors, found = preconditioner.Layout(gram, roots, 64), size * X[:500], []
    for layout.single in (True, False):
        inverse = preconditioner.Preconditioner(layout, roots, 0.1 * size, 0 * roots)
        found.append(np.c_[inverse(vectors), size * inverse.diagonal()])
    assert 0 < np.abs(found[0] - found[1]).max() < 1e-3 * np.abs(found[1]).max()
