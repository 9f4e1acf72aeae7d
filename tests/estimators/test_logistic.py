"""Kernel logistic regression against scikit-learn, its optimality conditions and brute force."""

import numpy as np
import pytest
from estimator_cases import cloud, skip_if_the_peer_ignores_weights
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import gramian as gm
from gramian.estimators.logistic import penalty_path
from gramian.fitting.solved import fit_solved
from gramian.kernels import RBF, Laplacian, Linear
from gramian.solvers.ridge import primal

pytestmark = pytest.mark.filterwarnings("error")
X, SIGNAL, X_NEW = cloud(1000)
CLASSES = pytest.mark.parametrize("cuts", [[1.5], [-0.5, 0.4, 1.5]], ids=["two", "four"])


@CLASSES
@pytest.mark.parametrize(("count", "width"), [(80, 4), (25, 30)])
@pytest.mark.parametrize(
    "options",
    [{"C": 20, "class_weight": "balanced"}, {"fit_intercept": False, "class_weight": {1: 3}}],
)
def test_the_linear_case_is_logistic_regression(options, count, width, cuts):
    if options["class_weight"] == "balanced":
        skip_if_the_peer_ignores_weights()
    rows, signal, new = cloud(count, width=width)
    y, weights = np.digitize(signal, cuts), np.linspace(0.2, 3, count)
    model = gm.KernelLogisticRegression(kernel=Linear(), tol=1e-8, **options)
    model.fit(rows + 2, y, weights)
    expected = LogisticRegression(solver="newton-cg", tol=1e-11, **options).fit(
        rows + 2, y, weights
    )
    for name in ("predict_proba", "predict_log_proba", "decision_function", "predict"):
        assert_allclose(getattr(model, name)(new), getattr(expected, name)(new), atol=1e-5)
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-5)


@CLASSES
@pytest.mark.parametrize(("kernel", "C"), [(Laplacian(3), 1), (RBF(1.5), 1000)], ids=str)
def test_an_iterative_fit_meets_the_optimality_conditions(kernel, C, cuts):
    y = np.digitize(SIGNAL, cuts)
    model = gm.KernelLogisticRegression(C, kernel=kernel, memory_limit="24MB", n_jobs=1).fit(X, y)
    assert "conjugate gradients" in model.plan_.solver
    errors = (y[:, None] == model.classes_) - model.predict_proba(X)
    assert_allclose(model.dual_coef_ / C, errors if len(cuts) > 1 else errors[:, 1], atol=3e-3)
    assert_allclose(errors.sum(0), 0, atol=1e-2)


@CLASSES
def test_streaming_over_landmarks_gives_the_same_model(cuts, monkeypatch):
    y = np.digitize(SIGNAL, cuts)
    model = gm.KernelLogisticRegression(10, rank=40, random_state=0)
    expected = model.fit(X, y).predict_proba(X_NEW)
    monkeypatch.setattr(primal, "forms_products", lambda shards, basis: False)
    assert_allclose(model.fit(X, y).predict_proba(X_NEW), expected, atol=2e-3)
    assert "conjugate gradients" in model.plan_.solver


def test_steps_are_damped_where_newton_would_diverge():
    # One heavy row of a rare class, far out: full steps overshoot further each time.
    rows = np.r_[X[:200], [[30, 0, 0]]]
    y, weights = np.r_[X[:200, 0] > 2, False], np.r_[np.ones(200), 0.01]
    model = gm.KernelLogisticRegression(1e4, kernel=Linear(), tol=1e-8).fit(rows, y, weights)
    expected = LogisticRegression(C=1e4, solver="newton-cg", tol=1e-11).fit(rows, y, weights)
    assert_allclose(model.coef_, expected.coef_, atol=1e-4)


@CLASSES
def test_left_out_scores_are_near_those_of_refitting(cuts):
    rows, y = X[:120], np.digitize(SIGNAL[:120], cuts)
    model, chosen = gm.KernelLogisticRegression(5, kernel=RBF(1)), np.arange(0, 120, 10)
    estimated = fit_solved(model, rows, y).left_out(chosen)
    refitted = np.concatenate(
        [
            clone(model).fit(np.delete(rows, i, 0), np.delete(y, i)).decision_function(rows[[i]])
            for i in chosen
        ]
    )
    flattery = np.linalg.norm(model.decision_function(rows[chosen]) - refitted)
    assert np.linalg.norm(estimated - refitted) < 0.2 * flattery


@CLASSES
@pytest.mark.parametrize("rank", [None, 30])
def test_warm_starts_reach_the_same_model_sooner(rank, cuts):
    rows, y = X[:200], np.digitize(SIGNAL[:200], cuts)
    cold = gm.KernelLogisticRegression(30, kernel=RBF(2), rank=rank, random_state=0).fit(rows, y)
    (first, _), (on_path, _) = penalty_path(cold, rows, y, [20, 30])
    warm = clone(cold)
    fit_solved(warm, rows, y, start=clone(cold).fit(rows[5:], y[5:]).function_)
    assert (first.C, on_path.C) == (20, 30)
    for model in (on_path, warm):
        assert model.n_iter_ < cold.n_iter_
        assert_allclose(model.predict_proba(X_NEW), cold.predict_proba(X_NEW), atol=1e-3)


def test_a_fit_that_stops_early_says_so():
    with pytest.warns(ConvergenceWarning, match="NOT converged after 1 iter.*max_iter"):
        model = gm.KernelLogisticRegression(max_iter=1).fit(X[:50], SIGNAL[:50] > 0)
    assert not model.plan_.converged


@pytest.mark.parametrize("C", [0, -1, np.nan, "1"])
def test_a_bad_C_is_refused(C):
    with pytest.raises(ValueError, match="C must"):
        gm.KernelLogisticRegression(C).fit(X[:50], SIGNAL[:50] > 0)
