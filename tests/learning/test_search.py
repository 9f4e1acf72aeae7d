"""The Auto models' search: its one-pass family, its minibatches, its weights and its deadline."""

import itertools

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import gramian as gm
from gramian.data.table import Table
from gramian.gram import KernelGram
from gramian.kernels import RBF, Hamming, Laplacian, Linear, Mahalanobis
from gramian.learning import search
from gramian.learning.batches import Minibatch, Neighbourhoods, latest
from gramian.learning.buffers import Buffers
from gramian.learning.exponentials import Decay, ExponentialSum, Summand
from gramian.learning.objectives import BatchRidge
from gramian.learning.prior import Prior
from gramian.runtime import Runtime

TERMS = [
    Summand(
        [
            Decay(Mahalanobis, ["a", "b"], 2),
            Decay(RBF, ["c", "flag"], 1.5),
            Decay(Hamming, ["shop", "ward"], 3),
        ]
    ),
    Summand([Decay(Laplacian, ["a", "flag", "c", "sign"], 4), Decay(Hamming, ["ward"], 2)]),
    Summand([Decay(RBF, ["a", "b", "c"], 1, tied=True)], weight=0.5),
    Summand(fixed=Linear().on(["b"]), weight=0.1),
    Summand([Decay(Hamming, ["shop"], 0.5, tied=True)]),
]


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
    family = ExponentialSum(TERMS, rows, Runtime(), single)
    moves = rng.normal(size=family.size) / 3
    moves[5:7] += stretch
    # The second minibatch finds the buffers as the first left them.
    for batch in (rng.permutation(150)[:70] for _ in range(2)):
        W = rng.normal(size=(70, 70))
        matrix, gradient = family.gram(moves, batch, buffers)
        assert np.tril(matrix) == pytest.approx(
            np.tril(family.kernel(moves)(rows[batch])), abs=error
        )
        found = gradient(W)
    expected = approx_fprime(moves, lambda at: np.vdot(W, family.kernel(at)(rows[batch])), 1e-7)
    assert found == pytest.approx(expected, abs=2e-3 if single else 5e-5)


@pytest.mark.parametrize("move", [-4, -9, -20])
def test_a_label_that_parts_rows_entirely_costs_the_others_no_digits(move):
    rows, W = table(), np.random.default_rng(1).normal(size=(150, 150))
    factors = [Decay(RBF, ["flag", "a"], 1.5), Decay(Hamming, ["ward"], 3)]
    family = ExponentialSum([Summand(factors)], rows, Runtime(), single=True)
    moves = np.array([0.0, move, 0, 2 * move])
    matrix, gradient = family.gram(moves, np.arange(150), Buffers())
    flag, a, ward = (np.subtract.outer(*[rows.column(name)] * 2) for name in ("flag", "a", "ward"))
    expected = (flag == 0) * (ward == 0) * np.exp(-((a / 1.5) ** 2) / 2)
    assert np.tril(matrix) == pytest.approx(np.tril(expected), abs=2e-5)
    slopes = [np.vdot(W, expected), 0, np.vdot(W, expected * (a / 1.5) ** 2), 0]
    assert gradient(W) == pytest.approx(slopes, abs=1e-2)


@pytest.mark.parametrize("single", [False, True])
def test_rounding_never_brings_copies_closer_than_a_row_is_to_itself(single):
    rows = table(50)[np.arange(150) % 50]
    family = ExponentialSum([Summand([Decay(RBF, ["a", "b", "c"], 0.5)])], rows, Runtime(), single)
    matrix = family.gram(np.array([0.0, -20, -20, -20]), np.arange(150), Buffers()).matrix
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


def test_with_times_the_scored_rows_are_later_than_those_that_predict_them():
    rng = np.random.default_rng(0)
    X, times = rng.normal(size=(600, 2)), 1.0 * rng.integers(30, size=600)
    for rows, scored, ahead in Neighbourhoods(600, 80, rng, None, times).draw(
        lambda: KernelGram(RBF(3), X), 8
    ):
        assert ahead
        assert times[rows[:scored]].min() > times[rows[scored:]].max()
    assert latest(np.zeros(50), 0.25, 2) is None


def a_search(rows):
    family = ExponentialSum(TERMS, rows, Runtime(), False)
    targets = np.sin(rows.column("a"))[:, None]
    prior = Prior.vague(family.size)
    return search.KernelSearch(family, prior, targets, ["leave_one_out"], Runtime())


def test_a_forecast_is_scored_by_a_fit_to_the_earlier_rows_alone():
    rows = table(60)
    own = a_search(rows)
    own.alpha, y = 0.2, own.targets[:, 0]
    ridge = gm.KernelRidge(0.2, kernel=own.family.kernel(np.zeros(own.family.size)))
    errors = y[:15] - ridge.fit(rows[15:], y[15:]).predict(rows[:15])
    value = own.evaluate(np.zeros(own.prior.size + 1), Minibatch(np.arange(60), 15, True))[0]
    assert value == pytest.approx(np.log(errors @ errors) / 2)


def test_a_search_ends_within_its_allowance(monkeypatch):
    monkeypatch.setattr(search, "monotonic", itertools.count().__next__)
    rng = np.random.default_rng(0)
    found = a_search(table()).run(Neighbourhoods(150, 64, rng), 100, rng, allowance=lambda: 10)
    assert found.steps == 10
