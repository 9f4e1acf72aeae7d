"""Programs of many working sets, judged by the optimality conditions on a matrix made directly."""

import numpy as np
import pytest
from estimator_cases import cloud
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gramian.gram import DenseGram, KernelGram, LowRankGram
from gramian.kernels import RBF, Custom
from gramian.runtime import Runtime
from gramian.solvers.svm import qp
from gramian.solvers.svm.program import Program

TOL = 1e-3


@pytest.fixture(autouse=True)
def small_working_sets(monkeypatch):
    monkeypatch.setattr(qp, "LARGEST_BLOCK", 128)


def solved(gram, target, C, epsilon=0.0, split=None):
    program = Program(len(target), epsilon, split)
    program.lower[:], program.upper[:] = -C, C
    assert qp.WorkingSetSolver(gram, program, target, qp.Stopping(TOL)).run(TOL)
    return program


def assert_optimal(program, target, images):
    coef, residual, epsilon = program.coef, target - images, program.epsilon
    assert_allclose(program.negative_gradient, residual, atol=TOL / 4)
    assert (np.abs(coef) <= program.upper).all()
    rising = np.where(coef < program.upper, residual - np.where(coef < 0, -1, 1) * epsilon, -np.inf)
    falling = np.where(coef > program.lower, residual - np.where(coef > 0, 1, -1) * epsilon, np.inf)
    for group in np.split(np.arange(len(coef)), [program.split] if program.split else []):
        assert rising[group].max() - falling[group].min() <= 1.5 * TOL
        assert abs(coef[group].sum()) < 1e-9


# With the narrow kernel, more variables are free than a working set holds.
@pytest.mark.parametrize("lengthscale", [2, 0.3])
@pytest.mark.parametrize(("epsilon", "split"), [(0.0, None), (0.3, None), (0.0, 3), (0.0, 700)])
def test_sweeps_reach_the_optimum_alike_on_any_number_of_threads(lengthscale, epsilon, split):
    X, y, _ = cloud(1200)
    grams = (KernelGram(RBF(lengthscale), X, None, Runtime(count), True) for count in (1, 3))
    one, many = (solved(gram, y, 1.0, epsilon, split) for gram in grams)
    assert_optimal(one, y, np.exp(-cdist(X, X, "sqeuclidean") / 2 / lengthscale**2) @ one.coef)
    assert_array_equal(one.coef, many.coef)


def test_the_large_batches_of_a_factored_matrix_are_swept_in_their_turn():
    X, y, _ = cloud(3000)
    program = solved(LowRankGram(DenseGram(X, Runtime(1))), y, 0.1, 0.1)
    assert_optimal(program, y, X @ (X.T @ program.coef))


def test_a_costly_kernel_is_asked_for_little_more_than_the_columns_that_move():
    X, y, _ = cloud(1500)
    entries = []

    def bell(A, B):
        entries.append(len(A) * len(B))
        return np.exp(-cdist(A, B, "sqeuclidean") / 4)

    program = solved(KernelGram(Custom(bell, psd=True), X, None, Runtime(1)), y, 1.0, 0.4)
    asked = sum(entries)
    assert_optimal(program, y, bell(X, X) @ program.coef)
    assert asked < 2.5 * len(X) * np.count_nonzero(program.coef)
