"""`AutoRegressor`'s bound, intervals and deviations, beside a noise that is known exactly."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, norm

import gramian as gm
from gramian.auto import target
from gramian.auto.target import evenest_power

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1" / "AutoRegressor.gram"


def mean_and_noise(X):
    return 2 * np.sin(X["dose"].to_numpy()), 0.1 + 0.25 * (X["age"].to_numpy() + 2)


def drawn(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-2, 2, (rows, 2)), columns=["dose", "age"])
    return X, rng.normal(*mean_and_noise(X))


def chances(X, ends):
    """That each row's target falls between its ends."""
    mean, noise = mean_and_noise(X)
    return np.diff(norm.cdf(ends, mean[:, None], noise[:, None]))[:, 0]


def inside(y, ends):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


@pytest.fixture(scope="module")
def model():
    return gm.AutoRegressor(holdout=1500).fit(*drawn(1900))


@pytest.fixture(scope="module")
def new():
    return drawn(2000, seed=1)[0]


def test_the_bound_is_the_order_statistic_that_the_binomial_asks_for(model, new):
    X, y = drawn(1900)
    errors = np.sort(np.abs(model.predict(X) - y)[model.holdout_rows_])
    rank = int(binom.ppf(0.95, 1500, 0.9)) + 1
    bound = model.certificate_.bound
    assert bound == pytest.approx(errors[rank - 1], rel=1e-5)
    assert 0.89 < chances(new, model.predict(new)[:, None] + [-bound, bound]).mean() < 0.94


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.98])
def test_intervals_hold_just_the_conformal_count_and_so_cover_new_rows(model, new, coverage):
    X, y = drawn(1900)
    held = inside(y, model.predict_interval(X, coverage))[model.holdout_rows_]
    assert held.sum() == math.ceil(1501 * coverage)
    error = 3 * math.sqrt(coverage * (1 - coverage) / 1500)
    covered = chances(new, model.predict_interval(new, coverage)).mean()
    assert covered == pytest.approx(coverage, abs=error)
    assert model.interval_status(coverage) == "certificate"


def test_quiet_rows_and_noisy_rows_are_both_covered(model, new):
    ends = model.predict_interval(new)
    quiet, noisy = new["age"] < -1, new["age"] > 1
    assert np.diff(ends[noisy]).mean() > 2.5 * np.diff(ends[quiet]).mean()
    for part in (quiet, noisy):
        assert 0.85 < chances(new, ends)[part].mean() < 0.96


def test_the_deviation_is_that_of_the_noise(model, new):
    predicted, deviations = model.predict(new, return_std=True)
    assert (predicted == model.predict(new)).all()
    ratios = deviations / mean_and_noise(new)[1]
    assert np.median(ratios) == pytest.approx(1.03, abs=0.1)
    assert np.quantile(ratios, 0.9) < 1.5


def test_error_bars_widen_away_from_the_rows_and_narrow_once_rows_are_there():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 5, 150), rng.uniform(9, 10, 30)][:, None]
    y = np.sin(3 * x[:, 0]) + 0.05 * rng.normal(size=180)
    model = gm.AutoRegressor().fit(x[:150], y[:150])
    near, far = np.diff(model.predict_interval([[2.5], [9.5]]))[:, 0]
    assert far > 5 * near
    assert np.diff(model.refit(x, y).predict_interval([[9.5]])) < far / 3


def test_an_unbounded_kernel_does_not_carry_the_noise_to_nothing_or_to_infinity():
    model = gm.AutoRegressor(gm.kernels.Linear()).fit(*drawn(300))
    rows = pd.DataFrame({"dose": 0.0, "age": [-2, -1e30, 2, 1e30]})
    quiet, far_below, noisy, far_above = model._in_batches(rows, model._expected_with_sizes)[:, 1]
    assert 5 * quiet < far_below < far_above < 100 * noisy


def test_without_held_out_rows_intervals_are_estimates_that_cover(new):
    model = gm.AutoRegressor(holdout=0).fit(*drawn(250))
    with pytest.warns(UserWarning, match="No rows were held out.*estimates") as caught:
        ends = model.predict_interval(new)
    assert caught[0].filename == __file__
    assert 0.87 < chances(new, ends).mean() < 0.96
    assert (model.interval_status(), model.certificate_) == ("estimate", None)
    ratios = model.predict(new, return_std=True)[1] / mean_and_noise(new)[1]
    assert np.median(ratios) == pytest.approx(1.1, abs=0.2)


@pytest.mark.filterwarnings("ignore:No rows were held out")
@pytest.mark.full_search
def test_estimates_allow_for_a_kernel_that_was_learned_from_the_same_few_rows():
    rng, shares = np.random.default_rng(0), []
    for _ in range(6):
        X = rng.normal(size=(340, 12))
        y = X[:, 0] + rng.normal(size=340)
        model = gm.AutoRegressor(holdout=0).fit(X[:40], y[:40])
        shares.append(inside(y[40:], model.predict_interval(X[40:])).mean())
    assert 0.9 < np.mean(shares) < 0.98


def test_too_few_held_out_rows_give_finite_estimates(new):
    model = gm.AutoRegressor().fit(*drawn(40))
    assert [model.interval_status(level) for level in (0.8, 0.9)] == ["certificate", "estimate"]
    with pytest.warns(UserWarning, match="Too few rows were held out.*estimates"):
        usual, less, wide = (model.predict_interval(new, level) for level in (0.9, 0.99, 0.999))
    assert (np.diff(wide) > 1.3 * np.diff(less)).all()
    assert np.isfinite(wide).all()
    assert chances(new, usual).mean() > 0.8
    assert chances(new, wide).mean() > 0.99


def test_estimates_for_groups_leave_whole_groups_out():
    rng = np.random.default_rng(0)
    sites, effects = rng.normal(size=(240, 2)), rng.normal(size=240)
    groups = np.repeat(np.arange(40), 4)
    y = effects[groups] + 0.01 * rng.normal(size=160)
    model = gm.AutoRegressor(holdout=0).fit(sites[groups], y, groups)
    with pytest.warns(UserWarning, match="estimates"):
        assert inside(effects[40:], model.predict_interval(sites[40:])).mean() > 0.8


def claims(rows, seed):
    """Most are 0, and the largest hundredth of the rows has over a quarter of the total."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    return X, (rng.random(rows) < norm.cdf(X[:, 0] - 1.5)) * rng.lognormal(7, 1.5, rows)


def test_claims_add_up_and_are_never_negative():
    X, y = claims(1000, 0)
    model = gm.AutoRegressor(holdout=400).fit(X, y)
    trained = np.delete(np.arange(1000), model.holdout_rows_)
    assert not any("Left out" in choice for choice in model.choices_)
    assert model.predict(X[trained]).sum() == pytest.approx(y[trained].sum(), rel=0.05)
    X, y = claims(2000, 1)
    predicted, ends = model.predict(2 * X), model.predict_interval(2 * X)
    assert (ends[:, 0] >= 0).all()
    assert inside(predicted, ends).all()
    assert inside(y, model.predict_interval(X, 0.95)).mean() > 0.91


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("zeros", [0, 0.9])
def test_a_long_tail_is_believed_and_a_slip_beyond_it_is_not(sign, zeros):
    rng = np.random.default_rng(0)
    y = sign * (rng.random(5000) >= zeros) * (1 + rng.pareto(1.5, 5000))
    low, high = target.fences(np.r_[y, sign * 1e7], evenest_power(y))
    assert -1e7 < low <= y.min() < y.max() <= high < 1e7


@pytest.mark.parametrize(
    ("far", "kept"),
    [([2000, 1900] * 20, True), ([2000] * 40, True), ([9999] * 40, False), ([2000, 1900], False)],
)
def test_only_a_handful_of_targets_or_a_code_can_be_slips(far, kept):
    y = np.r_[np.random.default_rng(0).normal(100, 5, 960), far]
    assert (target.fences(y, 1.0)[1] >= y.max()) == kept
    assert 110 < target.fences(np.r_[y, 1e9], 1.0)[1] < 1e9


def test_a_few_more_may_be_far_out_as_logarithms_alone():
    y = np.random.default_rng(0).lognormal(0, 1, 8000)
    assert target.fences(np.r_[y, np.full(13, 1e-4)], 0.0)[0] > 1e-4
    assert target.fences(np.r_[y, np.full(130, 1e-4)], 0.0)[0] <= 1e-4


def test_a_few_per_cent_of_large_targets_are_part_of_the_mean_and_the_deviation():
    X, y = drawn(500)
    y = np.where(np.arange(500) % 25, 100 + y, 2000 + 100 * y)
    expected, deviations = gm.AutoRegressor(holdout=0).fit(X, y).predict(drawn(500, 1)[0], True)
    assert expected.mean() == pytest.approx(y.mean(), rel=0.1)
    assert np.percentile(deviations, [10, 90]) == pytest.approx(y.std(), rel=0.3)


def test_targets_that_no_interval_can_hold_count_as_misses():
    X, y = drawn(200)
    model = gm.AutoRegressor(holdout=0).fit(X[:100], y[:100].clip(0))
    signed = model.recalibrate(X[100:], y[100:])
    assert signed.interval_status(0.9) == "estimate"
    with pytest.warns(UserWarning, match="No interval can hold"):
        signed.predict_interval(X)


def test_a_model_of_the_first_format_keeps_its_one_width():
    model = gm.load(FORMAT_1)
    rows = dict.fromkeys(model.columns_, (None, None))
    radius = gm.bounds.conformal_radius(model._holdout_scores, 0.8)
    predicted, deviations = model.predict(rows, return_std=True)
    assert (model.predict_interval(rows, 0.8) == predicted[:, None] + [-radius, radius]).all()
    assert deviations == pytest.approx(np.sqrt(np.mean(model._holdout_scores**2)))


def test_error_bars_are_saved(model, new, tmp_path):
    gm.save(model, tmp_path / "model.gram")
    loaded = gm.load(tmp_path / "model.gram")
    assert (loaded.predict_interval(new) == model.predict_interval(new)).all()
    assert np.array_equal(loaded.predict(new, return_std=True), model.predict(new, return_std=True))


def test_copies_in_a_group_add_nothing_to_the_bound_or_the_intervals(model, new):
    X, y = drawn(300, seed=2)
    copies = np.repeat(np.arange(300), 1 + 9 * (np.abs(model.predict(X) - y) < 0.2))
    grouped, once = (model.recalibrate(X.iloc[g], y[g], g) for g in (copies, np.arange(300)))
    assert grouped.certificate_.bound == pytest.approx(once.certificate_.bound, rel=1e-4)
    assert grouped.predict_interval(new) == pytest.approx(once.predict_interval(new), abs=1e-3)
