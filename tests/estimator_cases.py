"""Every estimator on small data, and everything that a fitted one can be asked."""

import numpy as np
from sklearn.base import is_classifier

import gramian as gm

AUTO = ["AutoClassifier", "AutoRegressor"]
MACHINES = [n for n in gm.__all__ if hasattr(getattr(gm, n), "fit") and n not in AUTO]
_METHODS = (
    *("predict", "decision_function", "predict_proba", "predict_set", "predict_interval"),
    *("score_samples", "transform", "residual"),
)


def fitted(name, X, signal, **options):
    """The estimator, fitted to three classes or a curve that the numbers `signal` decide."""
    model = getattr(gm, name)()
    defaults = {"random_state": 0, "n_components": 2, "probability": True, "nu": 0.3}
    if name == "Nystroem":
        defaults["n_components"], _ = 12, options.pop("rank", None)
    model.set_params(**{k: v for k, v in defaults.items() if k in model.get_params()} | options)
    if is_classifier(model):
        thirds = 3 * signal.argsort().argsort() // len(signal)
        return model.fit(X, np.array(["low", "middle", "high"])[thirds])
    return model.fit(X, np.c_[signal, np.cos(signal)] if name == "KernelCCA" else np.sin(signal))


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
