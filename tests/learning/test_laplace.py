"""The likelihood of classes where a flat prior on the constant would have no optimum."""

import numpy as np
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss

import gramian as gm
from gramian.learning.laplace import Laplace


def test_the_likelihood_does_not_grow_without_end_with_the_covariance():
    x = np.r_[np.linspace(-3, -2, 10), np.linspace(2, 3, 10)][:, None]
    large, huge = (
        Laplace(1.0 * (x > 0)).log_density(np.arange(20), size * gm.kernels.RBF(2)(x))[0]
        for size in (1e3, 1e6)
    )
    assert huge < large


def test_classes_that_can_be_parted_get_sure_probabilities():
    X, y = load_iris(return_X_y=True)
    model = gm.GaussianProcessClassifier().fit(X[::2], y[::2])
    assert model.scale_ < 100 and log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.2
