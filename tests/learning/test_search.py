"""The Auto models' search: its family of kernels, its minibatches, its weights and its deadline."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import approx_fprime

import gramian as gm
from gramian.data.table import Table
from gramian.gram import KernelGram
from gramian.kernels import RBF, Hamming, Laplacian, Linear, Mahalanobis, Matern, Periodic
from gramian.learning import search
from gramian.learning.batches import Neighbourhoods
from gramian.learning.buffers import Buffers
from gramian.learning.families import KernelFamily
from gramian.learning.objectives import BatchRidge, Objective
from gramian.learning.prior import Prior
from gramian.runtime import Runtime

START = (
    Mahalanobis(np.eye(2), [2, 2]).on(["a", "b"])
    * RBF([1.5, 1.5]).on(["c", "flag"])
    * Hamming([3, 3]).on(["shop", "ward"])
    + 0.1 * Linear().on(["b"])
    + Laplacian([4] * 4).on(["a", "flag", "c", "sign"]) * Hamming([2]).on(["ward"])
    + (Matern(1) + 0.5).on(["a", "b", "c"])
    + Periodic(3).on("a")
    + Hamming(0.5).on("shop")
)


def table(rows=150, seed=0):
    rng = np.random.default_rng(seed)
    columns = dict(zip("abc", rng.normal(size=(3, rows)), strict=True))
    columns["flag"], columns["sign"] = 1.0 * (rng.random(rows) < 0.8), rng.choice([-1.0, 2], rows)
    columns["shop"], columns["ward"] = 1.0 * rng.integers([[40], [3]], size=(2, rows))
    return Table(columns)


@pytest.mark.parametrize(("single", "error"), [(False, 1e-10), (True, 2e-5)])
@pytest.mark.parametrize("stretch", [0, -3])
def test_one_pass_gives_the_matrix_and_the_gradient_of_the_kernel(single, error, stretch):
    rows, rng, buffers = table(), np.random.default_rng(1), Buffers()
    family = KernelFamily(START, rows, Runtime())
    moves = rng.normal(size=family.size) / 3
    moves[5:7] += stretch
    # The second minibatch finds the buffers as the first left them.
    for batch in (rng.permutation(150)[:70] for _ in range(2)):
        W = rng.normal(size=(70, 70))
        matrix, gradient = family.gram(moves, batch, single, buffers)
        assert matrix == pytest.approx(family.kernel(moves)(rows[batch]), abs=error)
        found = gradient(W)
    expected = approx_fprime(moves, lambda at: np.vdot(W, family.kernel(at)(rows[batch])), 1e-7)
    assert found == pytest.approx(expected, abs=2e-3 if single else 5e-5)


@pytest.mark.parametrize("kernel", [RBF, Laplacian])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_rows_that_are_mostly_zeros_are_rescaled_too(kernel, form):
    rng = np.random.default_rng(0)
    X, W = 1.0 * (rng.random((60, 600)) < 0.02), rng.normal(size=(40, 40))
    family = KernelFamily(kernel([4.0] * 600), form(X), Runtime())
    moves, direction = rng.normal(size=(2, 600)) / 3
    matrix, gradient = family.gram(moves, np.arange(10, 50))
    assert matrix == pytest.approx(family.kernel(moves)(X[10:50]))
    change = family.kernel(moves + 1e-7 * direction)(X[10:50]) - matrix
    assert gradient(W) @ direction == pytest.approx(np.vdot(W, change) / 1e-7, rel=1e-4)


@pytest.mark.parametrize("single", [False, True])
def test_rounding_never_brings_copies_closer_than_a_row_is_to_itself(single):
    rows = table(50)[np.arange(150) % 50]
    family = KernelFamily(RBF([0.5] * 3).on(["a", "b", "c"]), rows, Runtime())
    matrix = family.gram(np.full(3, -20.0), np.arange(150), single).matrix
    assert matrix.max() == 1


def test_weighted_residuals_equal_those_of_refitting():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(25, 2)), rng.normal(size=25), rng.uniform(0.1, 5, 25)
    ridge = gm.KernelRidge(0.3, kernel=RBF(1))
    errors = np.array(
        [
            y[out][0] - ridge.fit(X[~out], y[~out], weights[~out]).predict(X[out])[0]
            for out in np.eye(25, dtype=bool)
        ]
    )
    value = BatchRidge(RBF(1)(X), 0.3, y[:, None], weights=weights).leave_one_out().value
    assert value == pytest.approx(np.log(weights @ errors**2) / 2)


def test_minibatches_have_enough_of_a_rare_class():
    rng = np.random.default_rng(0)
    X, classes = rng.normal(size=(5000, 2)), (np.arange(5000) % 50 == 0).astype(np.intp)
    source = Neighbourhoods(5000, 100, rng, classes)
    batches = source.draw(lambda: KernelGram(RBF(3), X), 32)
    assert min(classes[batch.rows].sum() for batch in batches) >= 20
    # The common rows take turns, and are not one fixed sample.
    assert np.count_nonzero(source.uses[classes == 0]) > 1200


def a_search(rows):
    family = KernelFamily(START, rows, Runtime())
    targets = np.sin(rows.column("a"))[:, None]
    prior = Prior.independent(family.size)
    return search.KernelSearch(family, prior, Objective(targets, ["leave_one_out"]))


def test_a_search_ends_within_its_allowance(monkeypatch):
    monkeypatch.setattr(search, "monotonic", itertools.count().__next__)
    rng = np.random.default_rng(0)
    found = a_search(table()).run(Neighbourhoods(150, 64, rng), 100, rng, allowance=lambda: 10)
    assert found.steps == 10
