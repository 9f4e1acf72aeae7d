"""Every estimator on small data, and everything that a fitted one can be asked."""

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

import gramian as gm

AUTO = ["AutoClassifier", "AutoRegressor"]
RAW = [*AUTO, "TableEncoder"]
# These take no kernel, or no precomputed one, which the tests of all machines compare with.
APART = ["LinearSVC", "LinearSVR", "GaussianProcessClassifier"]
MACHINES = [n for n in gm.__all__ if hasattr(getattr(gm, n), "fit") and n not in RAW + APART]
SVMS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
SEARCHES = ["SVCCV", "SVRCV"]
CLASSIFIERS = [name for name in MACHINES if is_classifier(getattr(gm, name)())]
REGRESSORS = ["SVR", "NuSVR", "KernelRidge", "KernelRidgeCV", "GaussianProcessRegressor"]
WEIGHTED = [name for name in MACHINES if has_fit_parameter(getattr(gm, name), "sample_weight")]
_METHODS = (
    *("predict", "decision_function", "predict_proba", "predict_set", "predict_interval"),
    *("score_samples", "transform", "residual"),
)


def unfitted(name, **options):
    model = getattr(gm, name)()
    defaults = {"random_state": 0, "n_components": 2, "probability": True, "nu": 0.3}
    if name in SEARCHES:
        defaults |= {"Cs": [10.0], "cv": 2, "probability": False}
    if name == "GaussianProcessClassifier":  # Its search is dear, and has tests of its own.
        defaults["optimizer"] = None
    if name == "Nystroem":
        defaults["n_components"], _ = 12, options.pop("rank", None)
    known = model.get_params()
    return model.set_params(**{k: v for k, v in defaults.items() if k in known} | options)


def targets(name, signal):
    """Three classes, or a curve, that the numbers `signal` decide."""
    if is_classifier(getattr(gm, name)()):
        return np.array(["low", "middle", "high"])[3 * signal.argsort().argsort() // len(signal)]
    if name == "KernelTweedieRegressor":
        return 1 + np.sin(signal)
    return np.c_[signal, np.cos(signal)] if name == "KernelCCA" else np.sin(signal)


def fitted(name, X, signal, **options):
    return unfitted(name, **options).fit(X, targets(name, signal))


def indifferent(model, X, y, sample_weight=None):
    """A score by which the first setting of a search wins, whatever the folds are."""
    return 0.0


def repeatable(name, **options):
    """The estimator, set so that its answer depends on neither chance nor its solver's path."""
    if name in SVMS + SEARCHES:
        options = {"tol": 1e-7} | ({"probability": False} if "SVC" in name else {}) | options
    paths = {
        **{search: {"scoring": indifferent} for search in SEARCHES},
        "GaussianProcessRegressor": {"optimizer": None, "alpha": 0.1},
        "KernelLogisticRegression": {"tol": 1e-7},
        "KernelTweedieRegressor": {"tol": 1e-7, "alpha": 0.01},
    }
    return unfitted(name, **paths.get(name, {}) | options)


def skip_if_the_peer_ignores_weights():
    """Before 1.7, scikit-learn left them out of a search's scores and of balanced classes."""
    pytest.importorskip("sklearn", "1.7")


def column(*values):
    return np.array(values, dtype=float)[:, None]


def cloud(count, seed=0, width=3):
    """Rows, a noisy signal for them, and new rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, width))
    signal = X[:, 0] + X[:, -1] ** 2 / 2 + 0.3 * rng.normal(size=count)
    return X, signal, rng.normal(size=(25, width))


def outputs(model, X, leave_out=()):
    names = [name for name in _METHODS if hasattr(model, name) and name not in leave_out]
    return {name: np.asarray(getattr(model, name)(X)) for name in names}


def assert_same_outputs(found, expected, tolerance=0):
    assert expected and found.keys() >= expected.keys()
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            limit = tolerance * np.abs(values).max()
            np.testing.assert_allclose(found[name], values, rtol=0, atol=limit, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], values, err_msg=name)


def up_to_signs(found, expected):
    """`found`, with each column turned to face the same way as that of `expected`."""
    return found * np.where((found * expected).sum(0) < 0, -1, 1)
