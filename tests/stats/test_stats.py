"""The positivity check and the permutation tests, against direct formulas."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from gramian.kernels import (
    RBF,
    Constant,
    InverseMultiquadric,
    Linear,
    Polynomial,
    Sigmoid,
    Spectrum,
)
from gramian.stats import check_psd, hsic_test, mmd_test

x, y = [0, 1, 2, 4, 5], [0, 1, 1, 3, 2]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def hollow(K):
    return K - np.diag(np.diag(K))


def direct_mmd(K, first):
    K, n, m = hollow(K), first.sum(), (~first).sum()
    within = K[first][:, first].sum() / (n * (n - 1)) + K[~first][:, ~first].sum() / (m * (m - 1))
    return within - 2 * K[first][:, ~first].mean()


def direct_hsic(K, L):
    K, L, n = hollow(K), hollow(L), len(K)
    rest = K.sum() * L.sum() / ((n - 1) * (n - 2)) - 2 * K.sum(0) @ L.sum(0) / (n - 2)
    return ((K * L).sum() + rest) / (n * (n - 3))


@pytest.mark.parametrize(
    ("kernel", "points", "eigenvalue"),
    [
        (Polynomial(2, -1), [0, 1], -0.6180340),
        (lambda X, Z: (X @ Z.T + 1) ** 1.5, [0, 1, 2, 3], -0.001975734),
        (Sigmoid(), [1, 2], -0.09086658),
    ],
)
def test_false_kernels_have_witnesses(kernel, points, eigenvalue):
    points = np.array(points, float)[:, None]
    check = check_psd(kernel, points)
    assert not check and not check.is_psd
    assert check.min_eigenvalue == pytest.approx(eigenvalue, rel=1e-6)
    assert check.witness @ kernel(points, points) @ check.witness == pytest.approx(eigenvalue)
    assert str(check).startswith("Not a kernel")


def single_precision_gaussian(X, Z):
    X, Z = X.astype(np.float32), Z.astype(np.float32)
    return np.exp(-((X[:, None] - Z) ** 2).sum(-1) / 50)


@pytest.mark.parametrize(
    "kernel",
    [
        RBF(1e-3),
        RBF(1e3),
        Linear(),
        Polynomial(8),
        InverseMultiquadric(0.5),
        Constant(0),
        (RBF() * Linear() + 2).normalized().exp(),
        single_precision_gaussian,
    ],
)
def test_rounding_does_not_condemn_a_kernel(kernel):
    check = check_psd(kernel, np.repeat(normal(100, 2) * [1, 5], 2, axis=0))
    assert check.is_psd and check.witness is None
    assert "evidence, not proof" in str(check)


def test_large_data_is_sampled_and_a_rare_fault_is_found():
    X, entries = np.abs(normal(9_000, 1)), []
    X[4321] = -1

    def minimum(A, B):  # A kernel on positive numbers only.
        entries.append(len(A) * len(B))
        return np.minimum(A, B.T)

    check = check_psd(minimum, X, max_rows=100)
    assert check.rows == 100 and sum(entries) < 30 * len(X)
    used = np.flatnonzero(check.witness)
    assert check.witness[used] @ minimum(X[used], X[used]) @ check.witness[used] < -0.5


def test_a_huge_row_does_not_hide_a_fault():
    K = np.array([[1e14, 0, 0], [0, 1, 1.1], [0, 1.1, 1]])
    assert check_psd("precomputed", K).min_eigenvalue == pytest.approx(-0.1)
    assert not check_psd("precomputed", K).is_psd


def test_asymmetry_is_seen_in_every_tile():
    K = np.eye(600)
    K[0, 599] = 0.5
    check = check_psd("precomputed", K)
    assert not check.is_psd and check.asymmetry == 0.5 and "differ" in str(check)


def test_known_statistics():
    assert mmd_test(x, [1, 3, 6], RBF(1)).statistic == pytest.approx(-0.3347421, abs=1e-6)
    assert hsic_test(x, y, RBF(1)).statistic == pytest.approx(0.08046028, abs=1e-7)


@pytest.mark.parametrize("n", [4, 7, 600, 1031])
def test_statistics_equal_the_direct_formulas(n):
    X, Y = normal(n, 3), normal(n, 2, seed=1)
    Y[:, 0] += X[:, 0] ** 2
    first = np.arange(n) < max(2, 2 * n // 3)
    k, other = RBF(1.5) + Linear(), Polynomial(2)
    mmd, hsic = mmd_test(X[first], X[~first], k, permutations=9), hsic_test(X, Y, k, other)
    assert mmd.statistic == pytest.approx(direct_mmd(k(X), first), abs=1e-11)
    assert hsic.statistic == pytest.approx(direct_hsic(k(X), other(Y)), rel=1e-9)


def test_pvalues_approach_those_of_listing_every_permutation():
    a, b = np.array([0, 1, 1, 2, 4, 5.0]), np.array([0, 1, 2, 1, 3, 1.0])
    K, L = RBF(1)(a), RBF(1)(b)
    orders = [np.array(order) for order in itertools.permutations(range(6))]
    mmds = np.array([direct_mmd(K, order < 3) for order in orders])
    hsics = np.array([direct_hsic(K, L[order][:, order]) for order in orders])
    found = mmd_test(a[:3], a[3:], RBF(1), permutations=9999).pvalue
    assert found == pytest.approx(np.mean(mmds >= mmds[0] - 1e-12), abs=0.02)
    found = hsic_test(a, b, RBF(1), permutations=4999).pvalue
    assert found == pytest.approx(np.mean(hsics >= hsics[0] - 1e-12), abs=0.03)


def test_real_effects_get_the_smallest_pvalue_even_in_sorted_rows():
    t = np.sort(normal(300))
    assert mmd_test(t, 2 * normal(200, seed=1)).pvalue == 0.001
    result = hsic_test(t, t**2 + 0.3 * normal(300, seed=1), permutations=199)
    assert result.pvalue == 0.005 and "the smallest possible" in str(result)


def test_constant_data_shows_nothing():
    assert mmd_test([0.1] * 7, [0.1] * 30, Polynomial()).pvalue == 1
    assert hsic_test([0.1] * 30, normal(30), Polynomial()).pvalue == 1


def test_large_offsets_change_nothing():
    X, Z = normal(2, 40, 2)
    for test in (mmd_test, hsic_test):
        near, far = test(X, Z, Linear()), test(X + 1e8, Z + 1e8, Linear())
        assert far.statistic == pytest.approx(near.statistic, abs=1e-6)
        assert far.pvalue == near.pvalue


def test_strings_and_frames():
    rng = np.random.default_rng(0)
    plain = ["".join(rng.choice(list("ACGT"), 20)) for _ in range(60)]
    marked = [text[:14] + "TATATA" for text in plain[30:]]
    assert mmd_test(plain[:30], marked, Spectrum(3)).pvalue == 0.001
    assert hsic_test(plain[:30] + marked, [0] * 30 + [1] * 30, Spectrum(3), "rbf").pvalue == 0.001
    A, B = (pd.DataFrame(part * [1, 9], columns=["a", "b"]) for part in normal(2, 30, 2))
    assert mmd_test(A, B[["b", "a"]]) == mmd_test(A, B)


@pytest.mark.parametrize("test", [mmd_test, hsic_test])
def test_threads_change_nothing(test):
    X, Z = normal(2, 600, 2)
    assert test(X, Z, permutations=99, n_jobs=1) == test(X, Z, permutations=99, n_jobs=3)


@pytest.mark.parametrize(("test", "rows"), [(mmd_test, 1500), (hsic_test, 3000)])
def test_memory_stays_far_below_the_matrix(test, rows):
    X, Z = normal(2, rows, 2)
    test(X[:9], Z[:9])
    tracemalloc.start()
    test(X, Z, permutations=199, memory_limit="16MB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6


def test_permutations_share_the_passes():
    entries = []

    def counted(A, B):
        entries.append(len(A) * len(B))
        return A @ B.T

    X, Z = normal(2, 1000, 2)
    mmd_test(X[:500], Z[:500], counted)
    assert sum(entries) <= 2 * 1000**2
    entries.clear()
    hsic_test(X, Z, counted, ordered=False)
    assert sum(entries) <= 2 * 2 * 1000**2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mmd_test([1], x), "at least 2 rows"),
        (lambda: mmd_test(normal(5, 2), normal(5, 3)), "different numbers of columns"),
        (lambda: mmd_test(x, [1, np.nan]), "NaN"),
        (lambda: mmd_test(x, y, permutations=0), "permutations must be"),
        (lambda: mmd_test(x, y, lambda A, B: A + 2 * B.T), "not symmetric"),
        (lambda: hsic_test(x, y[:4]), "must be paired"),
        (lambda: hsic_test(x[:3], y[:3]), "at least 4 rows"),
        (lambda: check_psd(RBF(), []), "no rows"),
        (lambda: check_psd("precomputed", normal(3, 2)), "square"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_no_columns_unit_decides():
    a, b = normal(2, 60, 3)
    b[:, 0] += 1.5
    plain, stretched = (mmd_test(a * units, b * units) for units in (1, [1, 1e4, 1]))
    assert plain.pvalue == stretched.pvalue == 0.001
    assert stretched.statistic == pytest.approx(plain.statistic)
    assert mmd_test(a * [1, 1e4, 1], b * [1, 1e4, 1], RBF()).pvalue > 0.05


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_tables_may_have_words_and_missing_values(kernel):
    rng = np.random.default_rng(0)
    mass = np.where(rng.random(120) < 0.1, np.nan, rng.normal(4000, 500, 120))
    table = pd.DataFrame({"mass": mass, "island": rng.choice(["dream", "biscoe", "anvers"], 120)})
    dream = (table["island"] == "dream").to_numpy()
    assert mmd_test(table[dream], table[~dream].iloc[:, ::-1], kernel).pvalue == 0.001
    assert mmd_test(table, table[::-1], kernel).pvalue > 0.05
    assert hsic_test(table, np.where(dream, "left", "right"), kernel).pvalue == 0.001
    assert hsic_test(table, rng.permutation(dream), kernel).pvalue > 0.05


def test_two_series_are_compared_by_shifts():
    series = lfilter([1], [1, -0.9], normal(60, 2, 200))
    found, shuffled = (
        np.mean([hsic_test(*pair, permutations=99, ordered=how).pvalue <= 0.05 for pair in series])
        for how in (None, False)
    )
    assert found <= 0.1 and shuffled > 0.6
    a, b = series[0]
    linked = hsic_test(a, a + b / 2, RBF(2))
    K, L = RBF(2)(a), RBF(2)(a + b / 2)
    shifted = np.array([direct_hsic(K, np.roll(L, turn, (0, 1))) for turn in range(200)])
    assert linked.pvalue == np.mean(shifted >= shifted[0]) < 0.02
    assert "199 shifts" in str(linked)


def test_sorted_rows_are_no_series():
    grouped = np.repeat([0, 2, 1], 50) + normal(40, 2, 150)
    assert np.mean([hsic_test(*pair, permutations=9).ordered for pair in grouped]) <= 0.15
    x, labels = np.linspace(0, 20, 150), np.repeat(["b", "c", "a"], 50)
    for first, second in ((x, np.sin(x / 3)), (labels, x // 7)):
        found = hsic_test(first, second + normal(150) / 5)
        assert found.pvalue == 0.001 and not found.ordered
