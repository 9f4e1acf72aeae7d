"""The estimators on five points, against values worked out from their closed forms."""

import numpy as np
import pytest

import gramian as gm
from gramian.kernels import RBF, Linear

x, y = np.array([[0.0], [1], [2], [4], [5]]), np.array([0.0, 1, 1, 3, 2])


def about(values):
    return pytest.approx(values, abs=1e-6)


def test_ridge_is_the_same_over_features_and_over_rows():
    X = np.c_[x, x**2]
    model = gm.KernelRidge(0.1, kernel=Linear(), fit_intercept=False).fit(X, y)
    assert model.coef_ == about(np.linalg.solve(X.T @ X + 0.1 * np.eye(2), X.T @ y))
    assert model.dual_coef_ == about(np.linalg.solve(X @ X.T + 0.1 * np.eye(5), y))


def test_leave_one_out():
    model = gm.KernelRidgeCV([0.1], kernel=RBF(1)).fit(x, y)
    assert model.intercept_ == about(1.301415)
    assert model.loo_residuals_ == about([-1.449206, 0.583279, -0.738968, 1.471651, -0.327366])


def test_leave_one_out_with_landmarks():
    model = gm.KernelRidgeCV([0.1], kernel=RBF(1), rank=3, landmarks="uniform")
    fits = (model.set_params(random_state=seed).fit(x, y) for seed in range(100))
    model = next(fit for fit in fits if set(fit.X_fit_.ravel()) == {0, 2, 5})
    assert model.loo_residuals_ == about([-1.339409, 0.429191, -1.226410, 1.395794, -1.397557])


def test_principal_components():
    variances = gm.KernelPCA(kernel=RBF(1)).fit(x).explained_variance_
    assert variances == about([0.3368441, 0.1738777, 0.0782035, 0.0420223])
    assert gm.KernelPCA(2, kernel=RBF(1)).fit(x).residual([[3]]) == about([0.5327400])


def test_the_fisher_discriminant():
    (ratio,) = gm.KernelFDA(kernel=RBF(1), alpha=0.1).fit(x, [0, 0, 1, 1, 0]).fisher_ratios_
    assert (ratio, ratio / (1 + ratio)) == about((1.213344, 0.5481950))


def test_canonical_correlations():
    model = gm.KernelCCA(3, kernel=RBF(1), kernel_y=RBF(1), alpha=0.1)
    assert model.fit(x, y).correlations_ == about([0.7368369, 0.5411642, 0.3468460])
    assert model.set_params(n_components=1).fit(x, y).score(x, y) == about(0.9899271)


def alignment(kernel):
    centring = np.eye(5) - 1 / 5
    K, L = (centring @ matrix @ centring for matrix in (kernel(x), np.outer(y, y)))
    return (K * L).sum() / np.linalg.norm(K) / np.linalg.norm(L)


def test_alignment():
    parts = [RBF((2 * gamma) ** -0.5) for gamma in (0.1, 0.5, 2)]
    assert [alignment(part) for part in parts] == about([0.7808652, 0.7107910, 0.5613810])
    learned = gm.learn_kernel(sum(parts), x, y, "alignment", task="regression")
    weights = np.array([learned.get_params()[f"weight_{n}"] for n in (1, 2, 3)])
    assert weights / np.linalg.norm(weights) == about([0.9989821, 0, 0.0451088])
    assert alignment(learned) == about(0.7814706)
