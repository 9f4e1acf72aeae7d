"""Predictions for a few rows: prepared once, never compiled, and equal to those for many."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from kernel_cases import NUMERIC, matrix, numbers, spectrum, strings

from gramian.compiler.llvm import machine, tape
from gramian.gram import centres as route
from gramian.kernels import RBF, Chi2, Hamming, Laplacian, Linear, Mahalanobis, Spectrum
from gramian.rkhs import Function
from gramian.runtime import Runtime

RNG = np.random.default_rng(0)
Z, X = numbers(150).round(1), numbers(12, seed=1).round(1)
COEF = RNG.normal(size=(150, 2))


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10 * np.abs(expected).max())


@pytest.fixture
def no_compiling(monkeypatch):
    monkeypatch.setattr(machine, "address_of", None)
    monkeypatch.setattr(tape, "run", None)


@pytest.mark.usefixtures("no_compiling")
@pytest.mark.parametrize("kernel", NUMERIC, ids=str)
def test_every_kernel_follows_its_formula(kernel):
    function = Function(kernel, Z[:20], COEF[:20], single=True)
    expected = matrix(NUMERIC[kernel], X, Z[:20]) @ COEF[:20]
    close(function(X), expected)
    close(function(X[:3]), expected[:3])


@pytest.mark.usefixtures("no_compiling")
def test_terms_share_columns_and_other_kernels_are_added(monkeypatch):
    monkeypatch.setattr(route, "_CELLS", 1)
    centres = pd.DataFrame(Z, columns=list("abc")).assign(unread=np.nan, dna=strings(150))
    rows = pd.DataFrame(X, columns=list("abc")).assign(unread=np.nan, dna=strings(12, 1))
    kernel = (
        2 * (Mahalanobis([[1, -2]]).on(["b", "a"]) * RBF(3).on("c") * Hamming(2).on(["a", "c"]))
        + 3 * (Laplacian([1, 2]).on([-1, 0]).on(["a", "b", "c"]) * Laplacian(4).on("a"))
        + Spectrum(1).on("dna")
        + Hamming(0.5).on("c")
    )
    a, b, c = np.moveaxis(X[:, None] - Z, 2, 0)
    K = 2 * np.exp(-((b - 2 * a) ** 2) / 2 - c**2 / 18 - (a != 0) / 2 - (c != 0) / 2)
    K += 3 * np.exp(-abs(c) - abs(a) / 2 - abs(a) / 4) + np.exp(-2.0 * (c != 0))
    K += matrix(spectrum(1), rows["dna"], centres["dna"])
    function = Function(kernel, centres, sp.csr_array(COEF))
    close(function(rows.iloc[:5, ::-1]), K[:5] @ COEF)
    assert list(function._prepared._grams) == [("others", True)]


def test_far_rows_keep_their_digits():
    centres, rows = np.r_[np.zeros(5), 1.7e9 + np.arange(3)], np.array([1.7e9 + 0.5, 1e300])
    found = Function(RBF(1) + Laplacian(2), centres, np.ones(8))(rows)
    gaps = np.array([0.5, 0.5, 1.5])
    close(found, [np.sum(np.exp(-(gaps**2) / 2) + np.exp(-gaps / 2)), 0])


@pytest.mark.parametrize(
    ("kernel", "row", "message"),
    [
        (RBF(1).on([1, 2]), [0, 0, np.nan], "Column 2 contains NaN"),
        (Laplacian(1), [0, np.inf, 0], "Column 1 contains infinity"),
        (RBF(1) + Chi2(), [0, -1, 0], "negative"),
        (RBF(1) + Linear().exp(), [1e3, 0, 0], "overflow"),
        (RBF([1, 2]), [0, 0, 0], "2 values of lengthscale"),
    ],
)
def test_bad_rows_are_named(kernel, row, message):
    with pytest.raises(ValueError, match=message):
        Function(kernel, Z, COEF)([row])


def test_centres_are_prepared_once_and_never_copied_along():
    seen = []
    warped = Function(RBF(1).warp(lambda rows: seen.append(len(rows)) or rows), Z, COEF)
    many = numbers(2000)
    for rows in (X[:1], X[:2], X, many, many):
        warped(rows)
    assert seen.count(len(Z)) == 2

    function = Function(RBF(1), Z, COEF, single=True)
    size = len(pickle.dumps(function))
    expected = function(many, Runtime(1))
    function(X[:1])
    assert len(pickle.dumps(function)) < size + 200
    np.testing.assert_array_equal(copy.deepcopy(function)(many), expected)
    np.testing.assert_array_equal(function(many, Runtime(3)), expected)
