"""What every classifier's outputs owe to each other."""

import numpy as np
import pytest
from estimator_cases import (
    CLASSIFIERS,
    cloud,
    outputs,
    unfitted,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

pytestmark = pytest.mark.filterwarnings("error")
X, SIGNAL, X_NEW = cloud(40)


@pytest.mark.parametrize("classes", [2, 3, 6])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_all_outputs_name_the_same_class(name, classes):
    y = np.random.default_rng(0).permutation(len(X)) % classes
    model = unfitted(name, **({"n_components": 1} if name == "KernelFDA" else {})).fit(X, y)
    # Far from every training row, the scores are at their least decided.
    found = outputs(model, np.r_[cloud(500, seed=1)[0], 100 * X])
    scores = found["decision_function"]
    assert_array_equal(scores.argmax(1) if classes > 2 else scores > 0, found["predict"])
    if "predict_proba" in found:
        assert_array_equal(found["predict_proba"].argmax(1), found["predict"])
        assert_allclose(found["predict_proba"].sum(1), 1)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "KernelFDA"])
def test_probabilities_are_calibrated(name):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 900, p=[0.5, 0.3, 0.2])
    centres = np.array([[0, 0], [2, 0], [0, 2.5]])
    rows = centres[y] + rng.normal(size=(900, 2))
    truth = np.exp(-cdist(rows[600:], centres, "sqeuclidean") / 2) * [0.5, 0.3, 0.2]
    model = unfitted(name, kernel="linear", **({"nu": 0.5} if name == "NuSVC" else {}))
    found = model.fit(rows[:600], y[:600]).predict_proba(rows[600:])
    assert np.abs(found - truth / truth.sum(1, keepdims=True)).mean() < 0.04


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_renaming_the_classes_changes_nothing_else(name):
    y, renamed = np.arange(len(X)) % 4, np.array([2, 0, 3, 1])
    first, second = (outputs(unfitted(name).fit(X, labels), X_NEW) for labels in (y, renamed[y]))
    assert_array_equal(renamed[first["predict"]], second["predict"])
    for method in first.keys() - {"predict"}:
        order = slice(None) if method == "transform" else renamed
        assert_allclose(first[method], second[method][:, order], atol=1e-6, err_msg=method)
