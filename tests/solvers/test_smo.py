"""The compiled SMO beside the textbook's, in NumPy."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gramian.runtime import Runtime
from gramian.solvers.svm import momentum, passes, smo
from gramian.solvers.svm.program import _WIDE_SHARE, Program


def reference(K, target, lower, upper, epsilon, groups, tol):
    """SMO with second-order choice of pairs. It gives the coefficients and the steps."""
    coef, steps = np.zeros(len(K)), 0
    while True:
        slope = target - K @ coef
        rise = np.where(coef < upper, slope + np.where(coef < 0, epsilon, -epsilon), -np.inf)
        fall = np.where(coef > lower, np.where(coef > 0, epsilon, -epsilon) - slope, -np.inf)
        group = max(groups, key=lambda group: rise[group].max() + fall[group].max())
        i = group[rise[group].argmax()]
        gain = (rise[i] + fall[group]).clip(0)
        if gain.max() <= tol:
            return coef, steps
        curvature = (K[i, i] + K[group, group] - 2 * K[i, group]).clip(1e-12)
        best = (gain**2 / curvature).argmax()
        j = group[best]
        ceiling = 0 if epsilon and coef[i] < 0 else upper[i]
        floor = 0 if epsilon and coef[j] > 0 else lower[j]
        step = min(gain[best] / curvature[best], ceiling - coef[i], coef[j] - floor)
        coef[i], coef[j], steps = coef[i] + step, coef[j] - step, steps + 1


def problem(size, kind):
    rng = np.random.default_rng(size)
    X = rng.normal(size=(size, 3))
    K, y = np.exp(-cdist(X, X, "sqeuclidean") / 2), X[:, 0] * X[:, 1] + rng.normal(size=size) / 2
    program = Program(size, 0.2 * (kind == "regression"), size // 3 if kind == "groups" else None)
    box = rng.uniform(1, 4, size)
    target = np.sign(y) if kind == "classes" else y
    program.lower[:] = -box * (target < 0 if kind == "classes" else 1)
    program.upper[:] = box * (target > 0 if kind == "classes" else 1)
    program.negative_gradient[:] = target
    return K, target, program


@pytest.mark.parametrize("kind", ["classes", "regression", "groups"])
@pytest.mark.parametrize(("size", "dtype"), [(37, np.float64), (301, np.float32)])
def test_it_reaches_the_references_optimum_in_about_as_many_steps(size, dtype, kind):
    K, target, program = problem(size, kind)
    groups = np.split(np.arange(size), [program.split] if program.split else [])
    coef, most = reference(K, target, program.lower, program.upper, program.epsilon, groups, 1e-4)
    # The variables are some rows of a larger matrix, in another order.
    places = np.random.default_rng(0).permutation(size + 40)[:size]
    matrix = np.full((size + 40, size + 40), np.nan, dtype)
    matrix[np.ix_(places, places)] = K
    steps = program.descend(matrix, places, 1e-4, 2048, 10**6)
    assert program.gap <= 1e-4 and steps < 1.5 * most
    assert_allclose(K @ program.coef, K @ coef, atol=1e-3)
    assert_allclose(program.negative_gradient, target - K @ program.coef, atol=2e-5)


@pytest.mark.parametrize("kind", ["regression", "groups"])
def test_python_takes_the_same_steps_as_the_machine_code(kind, monkeypatch):
    (K, _, compiled), (_, _, plain) = problem(21, kind), problem(21, kind)
    assert compiled.descend(K, np.arange(21), 1e-9, 2048, 40) == 40
    monkeypatch.setattr(smo, "descend", smo.descend.__wrapped__)
    assert plain.descend(K, np.arange(21), 1e-9, 2048, 40) == 40
    assert_allclose(plain.coef, compiled.coef, atol=1e-9)


def hard(size, kind):
    """A wide kernel and a large C leave many variables free, in a flat valley."""
    K, target, program = problem(size, kind)
    program.lower *= 100
    program.upper *= 100
    program.descend(K := K.astype(np.float32), np.arange(size), 1e-3, 2048, 500)
    return K, target, program


@pytest.mark.parametrize("kind", ["classes", "regression", "groups"])
def test_momentum_keeps_the_constraints_and_saves_steps(kind, monkeypatch):
    K, target, program = hard(400, kind)
    steps = program.descend(K, np.arange(400), 1e-3, 2048, 10**7)
    assert program.gap <= 1e-3
    assert_allclose(program.negative_gradient, target - K @ program.coef, atol=1e-8)
    assert_allclose(program.sums(), 0, atol=1e-8)
    assert (program.lower <= program.coef).all() and (program.coef <= program.upper).all()
    never = momentum.History.empty(400)
    never.counts["steps"] = -(10**9)
    monkeypatch.setattr(momentum.History, "empty", lambda size: never)
    K, _, plain = hard(400, kind)
    assert plain.descend(K, np.arange(400), 1e-3, 2048, 10**7) > 1.3 * steps


@pytest.mark.parametrize("kind", ["regression", "groups"])
def test_a_helper_changes_no_bit(kind, monkeypatch):
    (K, _, alone), (_, _, helped) = hard(1900, kind), hard(1900, kind)
    # The leader starts once the helper is compiled and about to watch.
    ready, assist, descend = threading.Event(), passes.assist, smo.descend

    def keep_assisting(posts, stored):
        while posts["status"] != passes._CLOSED:
            assist(posts, stored)
            ready.set()

    for program, threads in ((alone, 1), (helped, 2)):
        program.descend(K, np.arange(1900), 1e-3, 2048, 3000)
        assert program.free_count() > _WIDE_SHARE * program.size
        if threads > 1:
            monkeypatch.setattr(passes, "assist", keep_assisting)
            monkeypatch.setattr(smo, "descend", lambda *given: ready.wait(60) and descend(*given))
        assert program.descend(K, np.arange(1900), 1e-3, 2048, 8000, Runtime(threads)) == 8000
    assert_array_equal(helped.coef, alone.coef)
    assert_array_equal(helped.negative_gradient, alone.negative_gradient)
