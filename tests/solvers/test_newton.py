"""The losses against finite differences, and the Newton solver against a general optimiser."""

import numpy as np
import pytest
from estimator_cases import cloud
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

import gramian as gm
from gramian.gram import KernelGram
from gramian.kernels import RBF
from gramian.runtime import Runtime
from gramian.solvers.basis import landmark_basis
from gramian.solvers.losses import LOSSES, Huber, Logistic, Loss, Softmax
from gramian.solvers.newton import Newton
from gramian.solvers.ridge.dual import DualSystem
from gramian.solvers.ridge.primal import PrimalSystem
from gramian.solvers.shards import Batch, Shards

pytestmark = pytest.mark.filterwarnings("error")
X, SIGNAL, X_NEW = cloud(40)
RNG = np.random.default_rng(0)
WEIGHTS, OFFSET, LABELS = RNG.uniform(0.5, 2, 40), RNG.normal(2, 1, 40), 1.0 * (SIGNAL[:, None] > 0)
KERNEL = RBF(0.7)


def system_of(y, form="exact"):
    shards = Shards(Batch(X, y, WEIGHTS, Runtime()))
    if form == "exact":
        return DualSystem(shards, KernelGram(KERNEL, X), 0.3, True)
    return PrimalSystem(shards, landmark_basis(KERNEL, X, 40, Runtime()), np.arange(40), 0.3, True)


@pytest.mark.parametrize("loss", [*LOSSES.values(), Logistic(), Softmax(4)], ids=type)
def test_derivatives_match_the_value(loss):
    rng, outputs = np.random.default_rng(1), len(loss.mixing)
    y = np.eye(4)[rng.integers(4, size=40)] if outputs > 1 else rng.uniform(0.1, 0.9, (40, 1))
    scores, move = rng.normal(size=(2, 40, outputs))

    def slope(of):
        return (of(y, scores + 1e-6 * move) - of(y, scores - 1e-6 * move)) / 2e-6

    gradient = (loss.gradient(y, scores) * move).sum(1)
    assert_allclose(gradient, slope(loss.value)[:, 0], atol=1e-7)
    _, first, second = loss.along(y, scores, WEIGHTS, move[None])
    assert first == pytest.approx(WEIGHTS @ gradient)
    # A stand-in for the curvature may be larger.
    assert second >= WEIGHTS @ (slope(loss.gradient) * move).sum(1) - 1e-6
    assert (loss.value(y, scores) >= 0).all()
    if outputs == 1:
        assert_allclose(loss.link(loss.inverse_link(scores)), scores)


@pytest.mark.parametrize("form", ["exact", "landmarks"])
@pytest.mark.parametrize(("loss", "y"), [(Logistic(), LABELS), (Huber(0.2), SIGNAL[:, None])])
def test_the_minimum_with_an_offset_and_weights(loss, y, form):
    root = np.linalg.cholesky(KERNEL(X))

    def scores(z):
        return (root @ z[1:] + z[0] + OFFSET)[:, None]

    def objective(z):
        slopes = WEIGHTS * loss.gradient(y, scores(z))[:, 0]
        value = WEIGHTS @ loss.value(y, scores(z))[:, 0] + 0.15 * z[1:] @ z[1:]
        return value, np.r_[slopes.sum(), slopes @ root + 0.3 * z[1:]]

    expected = minimize(objective, np.zeros(41), jac=True, tol=1e-9).x
    newton = Newton(system_of(y, form), loss, OFFSET)
    assert newton.minimise(1e-8, 200).converged
    assert_allclose(newton.scores, scores(expected), atol=1e-5)
    assert newton.point.intercept == pytest.approx(expected[0], abs=1e-5)


def test_the_laplace_approximation():
    system = system_of(LABELS)
    newton = Newton(DualSystem(system.shards, KernelGram(KERNEL, X), 1.0, False), Logistic())
    newton.minimise(1e-8, 100)
    p, cross = expit(newton.scores[:, 0]), KERNEL(X, X_NEW)
    matrix = KERNEL(X) + np.diag(1 / (WEIGHTS * p * (1 - p)))
    expected = 1 - (cross * np.linalg.solve(matrix, cross)).sum(0)
    assert_allclose(newton.laplace().variance(X_NEW), expected, atol=1e-6)


class Exponential(Loss):
    """The Gamma deviance, written as the manual says to."""

    def value(self, y, scores):
        return y * np.exp(-scores) - np.log(y) + scores - 1

    def gradient(self, y, scores):
        return 1 - y * np.exp(-scores)

    def curvature(self, y, scores):
        return y * np.exp(-scores)

    def link(self, mean):
        return np.log(mean)

    def inverse_link(self, scores):
        return np.exp(scores)


def test_a_registered_loss_is_fitted_saved_and_exported(monkeypatch, tmp_path):
    import onnxruntime
    from sklearn.linear_model import GammaRegressor

    monkeypatch.setitem(LOSSES, "exponential", Exponential())
    y = 1e9 * np.exp(SIGNAL)
    model = gm.KernelRidge(2.0, kernel="linear", loss="exponential", tol=1e-8).fit(X, y)
    expected = GammaRegressor(alpha=2 / 40, solver="newton-cholesky", tol=1e-10).fit(X, y)
    gm.save(model, tmp_path / "m.gram")
    assert_allclose(gm.load(tmp_path / "m.gram").predict(X_NEW), expected.predict(X_NEW), 1e-6)
    gm.export_onnx(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    exported = session.run(["prediction"], {session.get_inputs()[0].name: X_NEW})[0]
    assert_allclose(exported, expected.predict(X_NEW), 1e-6)
