"""The Gaussian process classifier against scikit-learn, quadrature and finite differences."""

import numpy as np
import pytest
from estimator_cases import cloud
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.optimize import approx_fprime
from scipy.special import expit
from scipy.stats import norm
from sklearn import gaussian_process
from sklearn.gaussian_process import kernels as theirs

import gramian as gm
from gramian import GaussianProcessClassifier as Classifier
from gramian.estimators.process_classifier import mean_logistic
from gramian.kernels import RBF
from gramian.learning.batches import Minibatch
from gramian.learning.families import KernelFamily
from gramian.learning.laplace import Laplace
from gramian.learning.prior import Prior
from gramian.learning.search import KernelSearch
from gramian.runtime import Runtime

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.full_search]
X, SIGNAL, X_NEW = cloud(60)
NOISY = SIGNAL + np.random.default_rng(1).normal(size=60) / 2
TWO, THREE = NOISY > 0.5, np.digitize(NOISY, [0, 1])


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        (1.0 * theirs.RBF(1), {}),
        (3.0 * theirs.Matern([1, 2, 3]) + theirs.WhiteKernel(0.5), {"optimizer": None}),
        (theirs.DotProduct(), {"optimizer": None}),
    ],
)
def test_scikit_learns_kernels_give_its_probabilities(kernel, options):
    model = Classifier(kernel, **options).fit(X, TWO)
    expected = gaussian_process.GaussianProcessClassifier(kernel, **options).fit(X, TWO)
    # Its own integral is a rough one.
    assert_allclose(model.predict_proba(X_NEW), expected.predict_proba(X_NEW), atol=1e-3)
    assert model.log_marginal_likelihood() == pytest.approx(expected.log_marginal_likelihood())
    at = kernel.theta + 0.3
    found, values = (np.hstack(m.log_marginal_likelihood(at, True)) for m in (model, expected))
    assert_allclose(found, values, rtol=1e-4, atol=1e-5)


def test_the_quick_search_for_many_rows_ends_where_the_exact_one_does(monkeypatch):
    exact = Classifier(1.0 * theirs.RBF(1)).fit(X, TWO)
    monkeypatch.setattr("gramian.estimators.process_classifier._EXACT_ROWS", 10)
    monkeypatch.setattr("gramian.learning.laplace._FACTORISED_ROWS", 10)
    quick = Classifier(1.0 * theirs.RBF(1)).fit(X, TWO)
    assert_allclose(quick.predict_proba(X_NEW), exact.predict_proba(X_NEW), atol=2e-3)


@pytest.mark.parametrize(("mean", "deviation"), [(0.3, 0.01), (-4, 1), (2, 5), (-30, 40)])
def test_a_probability_is_the_mean_over_the_log_odds(mean, deviation):
    exact = quad(lambda z: expit(mean + deviation * z) * norm.pdf(z), -9, 9, limit=200)[0]
    assert mean_logistic(mean, deviation**2) == pytest.approx(exact, abs=1e-6)


def test_the_gradient_of_the_likelihood_is_its_slope():
    family, batch = KernelFamily(RBF([1, 2, 3]), X, Runtime()), Minibatch(np.arange(30))
    search = KernelSearch(family, Prior.independent(3), Laplace(np.eye(3)[THREE], tol=1e-10))
    theta = np.array([0.2, -0.3, 0.1, -1.5])
    expected = approx_fprime(theta, lambda at: search.evaluate(at, batch)[0], 1e-6)
    assert search.evaluate(theta, batch)[1] == pytest.approx(expected, abs=1e-6)


def test_the_default_learns_which_columns_matter_and_true_probabilities(tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(900, 3))
    truth = expit(4 * np.sin(2 * rows[:, 0]) - 1)
    model = Classifier().fit(rows[:320] * [1, 1e4, 1], rng.random(320) < truth[:320])
    gm.save(model, tmp_path / "model.gram")
    found = gm.load(tmp_path / "model.gram").predict_proba(rows[320:] * [1, 1e4, 1])[:, 1]
    assert np.abs(found - truth[320:]).mean() < 0.06
    assert model.kernel_.lengthscale[2] > 3 * model.kernel_.lengthscale[0]


def test_classes_stand_against_the_rest_and_updates_and_landmarks_agree():
    def fitted(rows, y, **options):
        return Classifier(4 * RBF(2), optimizer=None, **options).fit(rows, y)

    each = np.column_stack([fitted(X, k == THREE).predict_proba(X_NEW)[:, 1] for k in range(3)])
    updated = fitted(X[:40], THREE[:40]).update(X[40:], THREE[40:])
    for model in (fitted(X, THREE), fitted(X, THREE, rank=60), updated):
        assert_allclose(model.predict_proba(X_NEW), each / each.sum(1)[:, None], atol=1e-4)
    with pytest.raises(ValueError, match="7 is not among the classes"):
        updated.update(X[:1], [7])


def test_export_is_refused_for_a_model_with_the_same_log_odds(tmp_path):
    model = Classifier(RBF(2), fixed="lengthscale").fit(X, TWO)
    with pytest.raises(ValueError, match="KernelLogisticRegression"):
        gm.export_onnx(model, tmp_path / "model.onnx")
    other = gm.KernelLogisticRegression(model.scale_**2, kernel=model.kernel_).fit(X, TWO)
    assert_allclose(
        model.latent_mean_and_variance(X_NEW)[0], other.decision_function(X_NEW), atol=1e-3
    )
