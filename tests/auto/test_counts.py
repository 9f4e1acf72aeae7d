"""Counts with an exposure, quantiles and monotone columns, against the laws that made the rows."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gramian as gm
from gramian.auto.dispersion import Dispersion
from gramian.auto.sample import Labelled
from gramian.auto.selection.counts import loss_for

pytestmark = pytest.mark.filterwarnings("error")


def policies(count, seed, level=0.0):
    """Rows, their claims, and their true rates."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(18, 80, count), "zone": rng.choice(list("abc"), count)})
    X["years"] = rng.uniform(0.1, 2, count)
    rates = np.exp(level + (45 - X.age) / 25 + (X.zone == "a")).to_numpy()
    return X, rng.poisson(rates * X.years), rates


X, CLAIMS, _ = policies(500, 0)
NEW, NEW_CLAIMS, NEW_RATES = policies(600, 1)


@pytest.fixture(scope="module")
def model():
    return gm.AutoRegressor(monotone={"age": -1}).fit(X, CLAIMS, exposure="years")


def exported(model, rows, path):
    gm.export_onnx(model, path)
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {i.name: rows[[i.name]].to_numpy() for i in session.get_inputs()})


def test_predictions_are_near_the_rate_times_the_exposure(model):
    rates = model.predict(NEW.drop(columns="years"), exposure=1)
    assert model.loss_ == "poisson" and "years" not in model.columns_
    assert np.abs(np.log(rates / NEW_RATES)).mean() < 0.15
    assert_allclose(model.predict(NEW), rates * NEW.years)
    trained = X.drop(model.holdout_rows_)
    assert model.predict(trained).sum() == pytest.approx(CLAIMS[trained.index].sum())


def test_intervals_quantiles_and_deviations_follow_the_exposure(model):
    low, high = model.predict_interval(NEW, 0.8).T
    assert np.mean((low <= NEW_CLAIMS) & (high >= NEW_CLAIMS)) > 0.8
    truth = stats.poisson((NEW_RATES * NEW.years).to_numpy()[:, None])
    assert np.abs(model.predict_quantiles(NEW, [0.1, 0.9]) - truth.ppf([0.1, 0.9])).mean() < 0.5
    ratios = model.predict(NEW, return_std=True)[1] / truth.std()[:, 0]
    assert np.abs(np.log(ratios)).mean() < 0.3


def test_it_saves_exports_explains_and_refits(model, tmp_path):
    gm.save(model, tmp_path / "m.gram")
    loaded, rows = gm.load(tmp_path / "m.gram"), NEW[:20]
    assert_array_equal(loaded.predict_quantiles(rows, 0.7), model.predict_quantiles(rows, 0.7))
    assert_allclose(exported(model, rows, tmp_path / "m.onnx")[0], model.predict(rows), 1e-6)
    why = gm.explain(model, rows[:2])
    assert_allclose(why.base + why.values.sum(1), model.predict(rows[:2], exposure=1))
    assert loaded.refit(X, CLAIMS).predict(X).sum() == pytest.approx(CLAIMS.sum())
    renewed, errors = model.recalibrate(NEW, NEW_CLAIMS), np.abs(model.predict(NEW) - NEW_CLAIMS)
    assert renewed.certificate_.observed == pytest.approx(np.quantile(errors, 0.9), rel=0.02)


def test_rare_costs_with_an_exposure_for_each_row():
    rows, claims, _ = policies(4500, 2, level=-3.3)
    costs, years = np.random.default_rng(0).gamma(3 * claims, 500), rows.pop("years")
    model = gm.AutoRegressor(holdout=0).fit(rows, costs, exposure=years)
    assert model.loss_ == "tweedie" and model.plan_.rank <= 256
    assert model.predict(rows, exposure=years).sum() == pytest.approx(costs.sum())
    assert np.abs(np.log(model.predict(NEW) / (1500 * np.exp(-3.3) * NEW_RATES))).mean() < 0.3
    assert not model.predict_quantiles(NEW, 0.5).any()
    with pytest.raises(ValueError, match="fitted with an exposure"):
        model.refit(rows, costs)
    with pytest.raises(ValueError, match="fitted with an exposure"):
        model.score(rows, costs)
    with pytest.raises(ValueError, match="predicts rates and not totals"):
        gm.certify(model, NEW, NEW_RATES)
    explained = 1 - np.mean((model.predict(rows) * years - costs) ** 2) / costs.var()
    assert model.score(rows, costs, exposure=years) == pytest.approx(explained)
    assert model.recalibrate(NEW, NEW_RATES, exposure=1).certificate_.status == "certificate"


@pytest.mark.parametrize(
    ("y", "exposed", "expected"),
    [
        (CLAIMS, False, "poisson"),
        (CLAIMS + 100, False, "squared"),
        (CLAIMS + 100, True, "poisson"),
        (CLAIMS - 1, False, "squared"),
        (CLAIMS.max() - CLAIMS, False, "squared"),
        (700 * (CLAIMS > 2) * CLAIMS, False, "tweedie"),
        (CLAIMS + 0.5, True, "gamma"),
    ],
)
def test_which_loss_is_taken(y, exposed, expected):
    rows = Labelled(X, y, exposure=X.years if exposed else None)
    assert loss_for("auto", "auto", rows, rows) == expected


@pytest.mark.parametrize(
    "law", [(1, 0.3, True), (1, 2.0, False), (1.5, 3.0, False), (2, 0.5, False)]
)
def test_a_dispersion_has_its_moments_and_covers_each_target_at_its_score(law):
    law, means = Dispersion(*law), np.full(4000, 2.5)
    y = law.at(means, stats.norm.ppf((np.arange(4000) + 0.5) / 4000))
    assert (y.mean(), y.var()) == pytest.approx((2.5, law.variance(means)[0]), rel=0.02)
    y[-1] = 1e6
    scores = law.normal_scores(y, means)
    assert (law.at(means, scores - 1e-6) <= y).all() and (y <= law.at(means, scores + 1e-6)).all()
    assert stats.kstest(scores, "norm").pvalue > 0.01


def test_quantiles_are_calibrated_and_never_cross():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, (3600, 1))
    y, levels = np.sin(x[:, 0]) + (0.1 + x[:, 0] / 3) * rng.exponential(size=3600), [0.9, 0.1, 0.5]
    model = gm.AutoRegressor(holdout=0.6).fit(x[:600], y[:600])
    found = model.predict_quantiles(x[600:], levels)
    assert_allclose((y[600:, None] <= found).mean(0), levels, atol=0.06)
    many = model.predict_quantiles(np.r_[x[:50], [[-9]], [[9]]], np.linspace(1e-4, 0.9999, 99))
    assert (np.diff(many) >= 0).all()
    with pytest.raises(ValueError, match="Each of quantiles"):
        model.predict_quantiles(x, [0.5, 1])


@pytest.mark.parametrize(
    ("family", "options"),
    [
        (gm.AutoClassifier, {}),
        (gm.AutoClassifier, {"model": "svm"}),
        (gm.AutoRegressor, {"rank": 30, "kernel": "RBF()"}),
    ],
)
def test_no_row_ever_moves_the_wrong_way(family, options, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(200, 3)), columns=["up", "down", "free"])
    # The truth is monotone in neither column.
    y = 2 * rows.up + 2 * np.sin(4 * rows.up) + rows.down * (rows.free - 1) + rng.normal(size=200)
    rows.loc[::15, "up"] = np.nan
    y, signs = y > 0 if family is gm.AutoClassifier else y, {"up": 1, "down": -1}
    model = family(monotone=signs, strict=False, **options).fit(rows, y)
    for fitted in (model, model.refit(rows, y)):
        predict = getattr(fitted, "predict_proba", fitted.predict)
        for name, sign in signs.items():
            grid = np.sort(np.r_[-1e6, 1e6, rng.normal(0, 1.5, 38)])
            probes = rows.iloc[np.repeat(np.arange(20), 40)].assign(**{name: np.tile(grid, 20)})
            curves = sign * predict(probes).reshape(20, 40, -1)[..., -1]
            assert np.diff(curves).min() > -1e-12 and (curves[:, -1] > curves[:, 0]).all()
    found = exported(fitted, rows, tmp_path / "m.onnx")[int(family is gm.AutoClassifier)]
    assert_allclose(found, predict(rows), atol=1e-7)


def test_the_clock_of_a_forecast_can_be_monotone():
    rows = pd.DataFrame({"day": np.arange(100.0), "age": X.age[:100]})
    y = np.random.default_rng(0).normal(rows.day / 20 + rows.age / 10, 0.3)
    with pytest.warns(UserWarning, match="ignores 'day'"):
        model = gm.AutoRegressor(monotone={"day": -1}).fit(rows, y, time="day")
    assert np.ptp(model.predict(rows.assign(age=30))) < 1e-9


def test_a_direction_that_the_rows_oppose_is_warned_of():
    with pytest.warns(UserWarning, match="ignores 'age'"):
        model = gm.AutoRegressor(monotone={"age": 1}).fit(X[["age"]][:60], -X.age[:60])
    assert np.ptp(model.predict(NEW)) < 1e-9


@pytest.mark.parametrize(
    ("model", "y", "exposure", "message"),
    [
        (gm.AutoRegressor(loss="poisson"), np.r_[-1, CLAIMS[1:]], None, "negative values"),
        (gm.AutoRegressor(), np.r_[-1, CLAIMS[1:]], "years", "negative values"),
        (gm.AutoRegressor(loss="gamma"), CLAIMS, None, "zeros, but the Gamma"),
        (gm.AutoRegressor(loss="huber"), CLAIMS, None, "loss must be one of"),
        (gm.AutoRegressor(loss="squared"), CLAIMS, "years", "need a log link"),
        (gm.AutoRegressor(), CLAIMS, np.r_[1, 1, 0, X.years[3:]], "it is 0 in row 3"),
        (gm.AutoRegressor(), CLAIMS, "yeras", "'years'"),
        (gm.AutoClassifier(), CLAIMS > 0, "years", "Use AutoRegressor"),
        (gm.AutoRegressor(monotone={"zone": 1}), CLAIMS, None, "'zone' cannot be monotone"),
        (gm.AutoRegressor(monotone={"age": 2}), CLAIMS, None, "must be 1"),
        (gm.AutoRegressor(monotone=["age"]), CLAIMS, None, "must be a dict"),
        (gm.AutoClassifier(monotone={"age": 1}), CLAIMS % 3, None, "two classes"),
    ],
)
def test_bad_input_is_refused(model, y, exposure, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, exposure=exposure)
