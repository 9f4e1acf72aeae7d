"""The bounds as plain functions: known values, and exact coverage where it can be summed."""

import itertools
import math

import numpy as np
import pytest
from scipy.stats import binom

from gramian import bounds
from gramian.kernels import RBF, Linear, Sigmoid

MARGINS = [0.5] * 9000 + [0.1] * 800 + [-0.2] * 200


@pytest.mark.parametrize(
    ("name", "arguments", "options", "value"),
    [
        ("mean_deviation_bound", (1, 100), {}, 0.4447747),
        ("mean_deviation_bound", (1, 100), {"sharp": True}, 0.3447747),
        ("rademacher_bound", (0.1, 0.2, 1000), {"empirical": False}, 0.3429469),
        ("rademacher_bound", (0.1, 0.2, 1000), {}, 0.4288408),
        ("kernel_complexity", (RBF(1), [0, 1, 2]), {}, 1.101654),
        ("trace_bound", (RBF(1), [0, 1, 2]), {}, 1.154701),
        ("clopper_pearson", (0, 100), {}, 0.02951305),
        ("clopper_pearson", (10, 400), {}, 0.04203655),
        ("clopper_pearson", (40, 400), {}, 0.1281812),
        ("clopper_pearson", (7, 7), {}, 1),
        ("betting_bound", (np.arange(100) / 500,), {}, 0.1504001),
        ("betting_bound", ([0] * 100,), {}, 0.05521569),
        ("betting_bound", ([1] * 100,), {}, 1),
        ("clipped_rmse_bound", ([0] * 100, 2), {}, 2 * math.sqrt(0.05521569)),
        ("refit_bound", (10, 400, 15, 2000), {}, 0.05783426),
        ("margin_bound", (MARGINS,), {"margin": 0.25}, 0.2847430),
        ("margin_bound", (MARGINS,), {"margin": 0.25, "sharp": True}, 0.1602387),
        ("kl_inverse", (0.1, 0.05), {}, 0.2200786),
        ("kl_inverse", (0, 0.05), {}, 0.04877058),
        ("kl_inverse", (0.03223768, (50 + math.log(4000)) / 10000), {}, 0.05503742),
        ("pac_bayes_bound", (MARGINS,), {"scale": 10, "randomised": True}, 0.05503742),
        ("pac_bayes_bound", (MARGINS,), {"scale": 10}, 2 * 0.05503742),
        ("compression_bound", (100, 1000), {"classical": True}, 0.3083570),
        ("compression_bound", (100, 1000), {}, 0.1315953),
        ("compression_bound", (0, 100), {}, 0.04386478),
        ("compression_bound", (100, 100), {}, 1),
    ],
)
def test_known_values(name, arguments, options, value):
    assert getattr(bounds, name)(*arguments, **options) == pytest.approx(value, abs=1e-6)


def test_width_is_set_by_the_held_out_rows():
    widths = [round(100 * bounds.clopper_pearson(m // 20, m), 1) for m in (40, 100, 400, 2000)]
    assert widths == [14.9, 10.2, 7.2, 5.9]


@pytest.mark.parametrize(
    ("rows", "coverage", "delta", "rank"),
    [
        (100, 0.9, None, 91),
        (19, 0.95, None, 19),
        (8, 0.9, None, math.inf),
        (0, 0.9, None, math.inf),
        (100, 0.9, 0.05, 96),
        (29, 0.9, 0.05, 29),
        (28, 0.9, 0.05, math.inf),
    ],
)
def test_conformal_ranks(rows, coverage, delta, rank):
    scores = np.random.default_rng(0).permutation(rows) + 1
    assert bounds.conformal_radius(scores, coverage, delta) == rank


def test_copies_within_a_group_count_once():
    scores, names = np.arange(1, 101), np.arange(100)
    copies, groups = np.repeat(scores, 5), np.repeat(names, 5)
    assert bounds.conformal_radius(copies, groups=groups) == 91
    once = bounds.conformal_radius(scores, delta=0.05, groups=names)
    assert bounds.conformal_radius(copies, delta=0.05, groups=groups) == once >= 96


@pytest.mark.parametrize("rows", [1, 12, 60])
def test_no_error_rate_is_missed_more_often_than_delta(rows):
    errors = np.arange(rows + 1)
    exact = np.array([bounds.clopper_pearson(e, rows) for e in errors])
    bets = np.array([bounds.betting_bound(np.arange(rows) < e) for e in errors])
    for limits in (exact, bets):
        # The worst rates lie just above a limit.
        for rate in limits[limits < 1] + 1e-9:
            assert binom.pmf(errors, rows, rate)[limits < rate].sum() <= 0.05


def test_the_margin_grid_is_paid_for():
    grid = [2 ** (-j / 2) for j in range(20)]
    each = [bounds.margin_bound(MARGINS, 0.05 / 20, margin=c) for c in grid]
    assert bounds.margin_bound(MARGINS) == min(each)
    for choices, term in [(1, 0.091), (20, 0.123), (1000, 0.154)]:
        alone = bounds.margin_bound([1] * 2000, 0.05 / choices, margin=1, trace=0)
        assert round(alone, 3) == term


def test_memorised_coin_flips_get_no_margin_bound():
    with pytest.raises(ValueError, match="Divide the margins by the function's norm"):
        bounds.margin_bound([100] * 1000, margin=100)
    margins = [1 / math.sqrt(1000)] * 1000
    assert bounds.margin_bound(margins, sharp=True) == 1
    assert bounds.pac_bayes_bound(margins) == 1


def test_pac_bayes_finds_the_best_scale():
    scan = min(bounds.pac_bayes_bound(MARGINS, scale=mu) for mu in np.linspace(2, 40, 80))
    assert scan - 1e-3 < bounds.pac_bayes_bound(MARGINS) <= scan + 1e-9


def test_rademacher_complexity_of_finite_classes():
    every_labelling = list(itertools.product([-1, 1], repeat=6))
    assert bounds.rademacher_complexity(every_labelling) == 2
    heads = np.arange(51)
    walk = binom.pmf(heads, 50, 0.5) @ np.abs(2 * heads - 50)
    estimate = bounds.rademacher_complexity(np.ones((1, 50)), draws=20_000)
    assert estimate == pytest.approx(2 * walk / 50, rel=0.02)


def test_kernel_complexity_is_that_of_the_ball():
    X, angles = np.random.default_rng(0).normal(size=(9, 2)), np.linspace(0, np.pi, 2000)
    circle = 3 * np.column_stack([np.cos(angles), np.sin(angles)]) @ X.T
    assert bounds.kernel_complexity(Linear(), X, 3) == pytest.approx(
        bounds.rademacher_complexity(circle), rel=1e-6
    )


@pytest.mark.parametrize("lengthscale", [0.1, 1, 100])
def test_trace_bound_is_within_root_two(lengthscale):
    X, kernel = np.random.default_rng(0).normal(size=(200, 3)), RBF(lengthscale)
    ratio = bounds.trace_bound(kernel, X, 2) / bounds.kernel_complexity(kernel, X, 2)
    assert 0.99 < ratio < math.sqrt(2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.clopper_pearson(5, 4), "errors must be"),
        (lambda: bounds.clopper_pearson(1, 4, 5), "delta must be"),
        (lambda: bounds.betting_bound([0.5, 1.5]), "from 0 to 1"),
        (lambda: bounds.betting_bound([np.nan]), "NaN"),
        (lambda: bounds.conformal_radius([1, 2], groups=[1]), "one name for each"),
        (lambda: bounds.pac_bayes_bound([0.5] * 7), "at least 8"),
        (lambda: bounds.rademacher_bound(2, 0.1, 10), "mean must be"),
        (lambda: bounds.rademacher_complexity([1, 2]), "a row for each function"),
        (lambda: bounds.trace_bound(Sigmoid(), [1, 2]), "positive semi-definite"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
