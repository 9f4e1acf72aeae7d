"""Later rows, and rows beyond the training range, for both Auto models."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from command_line import gramian
from search_length import search_steps

import gramian as gm
from gramian.auto.forecasting.forecast import Widening

MONTHS = pd.date_range("1990-01-01", periods=360, freq="MS")
PAST = 240


def covered(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


@pytest.fixture(scope="module")
def series():
    """A trend that wanders, with a season."""
    rng, t = np.random.default_rng(1), np.arange(len(MONTHS))
    y = 300 + 0.1 * t + 3 * np.sin(2 * np.pi * t / 12)
    return pd.DataFrame({"date": MONTHS}), y + rng.normal(0, 0.15, len(t)).cumsum()


@pytest.fixture(scope="module")
def timed(series):
    with search_steps(None):
        return gm.AutoRegressor().fit(series[0][:PAST], series[1][:PAST], time="date")


@pytest.fixture(scope="module")
def shuffled(series):
    order = np.random.default_rng(0).permutation(PAST)
    with search_steps(None):
        return gm.AutoRegressor().fit(series[0].iloc[order], series[1][order])


def test_a_forecaster_learns_from_every_row_and_beats_the_naive_forecast(series, timed):
    X, y = series
    assert not len(timed.holdout_rows_) and len(timed.estimator_.function_.centers) == PAST
    assert np.abs(timed.predict(X) - y)[PAST : PAST + 12].mean() < 0.6
    found = timed.certificate_
    assert found == timed.backtest_ and timed.interval_status() == found.status == "backtest"
    # Each of the last 120 months, against the best of the last month and the same month before.
    later = np.arange(120, PAST)
    cuts = (np.linspace(0.5, 0.95, 8) * (PAST - 1)).astype(int)
    origin = cuts[cuts.searchsorted(later) - 1]
    naive = [y[origin], y[origin - (origin - later) % 12]]
    assert found.details["naive_error"] == pytest.approx(np.abs(naive - y[later]).mean(1).min())
    in_sample = np.abs(timed.predict(X) - y)[later].mean()
    assert 2 * in_sample < found.details["mean_error"] < found.details["naive_error"] / 2
    assert "from 8 origins" in str(found) and "naive forecast" in str(found)


def test_a_model_that_relies_on_a_date_limits_its_certificate(series, shuffled):
    found = shuffled.certificate_
    assert found.status == "certificate" and found.backtest == shuffled.backtest_
    claim, backtest = str(found).splitlines()
    assert "with 'date' from 1990-0" in claim and backtest.startswith("A backtest")
    X, y = series[0][:60], np.random.default_rng(0).normal(size=(2, 60))
    idle = gm.AutoRegressor("Linear().on('dose')").fit(X.assign(dose=y[0]), y[0] + 0.1 * y[1])
    assert idle.backtest_ is None and idle.certificate_.period is None


@pytest.mark.parametrize("name", ["timed", "shuffled"])
def test_later_rows_are_covered_and_give_a_backtest(series, name, request, tmp_path):
    gm.save(request.getfixturevalue(name), tmp_path / "model.gram")
    model, X, y = gm.load(tmp_path / "model.gram"), series[0][PAST:], series[1][PAST:]
    ends = model.predict_interval(X)
    assert (ends == request.getfixturevalue(name).predict_interval(X)).all()
    assert covered(model, X, y) >= 0.85
    widths = np.diff(ends)[:, 0]
    assert widths[:3].mean() < 2 and widths[-12:].mean() > 4 * widths[:3].mean()
    assert gm.certify(model, X, y).status == model.recalibrate(X, y).holdout_status_ == "backtest"
    # A refit moves the end of the training dates, and the horizons with it.
    assert np.diff(model.refit(*series).predict_interval(X[-1:])) < widths[-1] / 4


@pytest.mark.parametrize("name", ["timed", "shuffled"])
def test_a_trend_goes_on_and_never_turns_back(name, request):
    years = pd.DataFrame({"date": pd.date_range("2009-01-01", "2250-01-01", freq="YS")})
    predicted = request.getfixturevalue(name).predict(years)
    assert predicted[5] > predicted[0] + 2
    assert (np.maximum.accumulate(predicted) - predicted).max() < 0.5


def test_a_steady_trend_is_continued_as_a_straight_line(series, timed):
    assert "straight trend in 'date'" in timed.choices_[-1]
    assert np.abs(timed.predict(series[0]) - series[1])[-12:].mean() < 3


def test_sizes_follow_the_horizon_and_never_fall():
    ahead = np.arange(1.0, 4001)
    widening = Widening.fit("t", 0, ahead, np.minimum(ahead, 1000) - 10 * (ahead > 2000))
    sizes = widening.at(np.array([-5, 0, 10, 300, 1500, 3000, 8000]))
    assert not sizes[:2].any() and (np.diff(sizes) >= 0).all()
    assert 10 <= sizes[2] < 30 and 300 <= sizes[3] < 500
    assert sizes[4:] == pytest.approx([1000, 1000, 2000], rel=0.02)


@pytest.mark.parametrize("form", ["index", "named", "periods", "%Y%m", "%Y%m%d"])
def test_a_date_index_and_compact_numbers_are_dates(series, form):
    def written(rows):
        frame = pd.DataFrame({"dose": np.cos(np.arange(len(MONTHS)) ** 2.0)}, index=MONTHS)[rows]
        if "%" in form:
            return frame.assign(at=frame.index.strftime(form).astype(int)).reset_index(drop=True)
        return {"named": frame.rename_axis("at"), "periods": frame.to_period()}.get(form, frame)

    X, y = written(slice(29)), series[1][:29]
    time = "at" if "at" in (*X, X.index.name) else X.index
    model = gm.AutoRegressor("Linear()").fit(X, y, time=time)
    dated = pd.DataFrame({"dose": X["dose"].to_numpy(), "at": MONTHS[:29]})
    later = written(slice(29, 41))
    expected = gm.AutoRegressor("Linear()").fit(dated, y, time="at")
    assert list(model.columns_.values()) == ["number", "date"]
    assert model.predict(later) == pytest.approx(
        expected.predict(later.reset_index(drop=True).assign(at=MONTHS[29:41]))
    )


@pytest.fixture(scope="module")
def drifting():
    """The boundary between the classes swings with time."""
    rng, day = np.random.default_rng(0), np.arange(360)
    X = pd.DataFrame(
        {"dose": rng.normal(size=360), "date": pd.Timestamp("2024") + day.astype("m8[D]")}
    )
    return X, np.where(X["dose"] > 1.2 * np.sin(day / 17), "high", "low")


@pytest.mark.full_search
@pytest.mark.parametrize("time", ["date", None])
def test_the_sets_of_later_rows_grow(drifting, time, tmp_path):
    X, y = drifting
    model = gm.AutoClassifier(model="ridge").fit(X[:PAST], y[:PAST], time=time)
    later = X[PAST:], y[PAST:]
    assert gm.certify(model, *later, method="coverage").observed < 0.15
    assert model.backtest_.observed > 2 * (1 - model.score(X[:PAST], y[:PAST]))
    if time:
        assert model.auc_certificate_.status == "backtest"
        assert model.with_threshold(recall=0.8).certificate_.status == "backtest"
    else:
        assert model.certificate_.observed < 0.12 and model.auc_certificate_.period


def test_a_backtest_with_groups_is_of_those_that_start_later():
    X = np.random.default_rng(0).normal(size=(120, 1))
    arguments = {"groups": np.arange(120) % 60, "time": np.arange(120)}
    model = gm.AutoRegressor("Linear()").fit(X, X[:, 0] ** 3, **arguments)
    assert (model.certificate_.rows, model.certificate_.details["groups"]) == (60, 30)
    with pytest.raises(ValueError, match="Every group starts at the same time"):
        model.fit(X, X[:, 0], groups=np.arange(120) % 60, time=np.arange(120) // 60)


def test_the_command_gives_the_same_claims(series, timed, tmp_path):
    frame = series[0].assign(ppm=series[1])
    frame[:PAST].to_csv(past := tmp_path / "past.csv", index=False)
    frame[PAST:].to_csv(later := tmp_path / "later.csv", index=False)
    flags = "fit", past, "--target", "ppm", "--kernel", "Linear()", "--out", tmp_path / "m.gram"
    said = " ".join(gramian(*flags).out.split())
    assert "with 'date' from 1990-0" in said and "naive forecast" in said
    assert "A backtest" in gramian("certify", tmp_path / "m.gram", later).out
    said = " ".join(gramian(*flags, "--time", "date").out.split())
    assert said.count("A backtest") == 1 and "naive forecast" in said and "confidence" not in said


def test_the_report_of_a_forecaster_shows_its_backtest(series, timed):
    from gramian.reports.model import _held_out

    rows = timed.encoder_.read(series[0][:PAST])
    assert _held_out(timed, rows).tolist() == list(range(120, PAST))
    with pytest.raises(ValueError, match="in the same order"):
        _held_out(timed, rows[::-1])


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.uniform(1, 10, 200), "quantity": rng.integers(1, 21, 200) * 1.0})
    return X, X["price"] * X["quantity"] + rng.normal(0, 1, 200)


@pytest.mark.parametrize("kind", [gm.AutoRegressor, gm.AutoClassifier])
def test_beyond_the_range_an_answer_never_turns_back_and_onnx_agrees(orders, kind, tmp_path):
    X, y = orders
    classes = kind is gm.AutoClassifier
    model = kind("RBF()" if classes else None, strict=False).fit(X, y > 100 if classes else y)
    far = pd.DataFrame({"price": 8.0, "quantity": [20.0, 22, 30, 60, 1e4, 1e300]})
    answers = model.predict_proba(far)[:, 1] if classes else model.predict(far)
    assert answers[0] > (0.8 if classes else 145) and (np.diff(answers) > -1e-9).all()
    gm.export_onnx(model, tmp_path / "model.onnx")
    feed = {name: far[[name]].to_numpy() for name in far}
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed)[-1]
    assert (exported[:, 1] if classes else exported) == pytest.approx(answers)
    if not classes:
        low, high = model.predict_interval(far).T
        assert (low < 160).all() and (high > 8 * far["quantity"])[:5].all() and high[3] < 800
        assert model.predict(far, return_std=True)[1][3] > 100
        # A refit's rows set the range anew.
        wider = pd.concat([X, X.assign(quantity=X["quantity"] + 10)[:60]])
        assert model.refit(wider, wider["price"] * wider["quantity"]).predict(far)[2] > 200


@pytest.mark.filterwarnings("ignore:.*gives away")
def test_a_linear_model_goes_on_and_its_interval_allows_for_holding(orders):
    X = orders[0]
    model = gm.AutoRegressor("Linear()").fit(X, 8 * X["quantity"] + X["price"] % 1)
    far = pd.DataFrame({"price": [5.0], "quantity": 30.0})
    assert model.predict(far) > 200 and covered(model, far, 160) and covered(model, far, 240)
