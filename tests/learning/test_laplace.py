"""The likelihood of classes where a flat prior on the constant would have no optimum."""

from sklearn.datasets import load_iris
from sklearn.metrics import log_loss

import gramian as gm


def test_classes_that_can_be_parted_get_sure_probabilities():
    X, y = load_iris(return_X_y=True)
    model = gm.GaussianProcessClassifier().fit(X[::2], y[::2])
    assert model.scale_ < 100 and log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.2
