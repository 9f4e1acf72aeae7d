"""Time, weights, `recalibrate` and `refit`, for both Auto models."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest

import gramian as gm
from gramian.auto.split import held_out_positions

KINDS = [gm.AutoRegressor, gm.AutoClassifier]


def drawn(kind, rows, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["dose", "age"])
    y = 2 * np.sin(X["dose"].to_numpy()) + noise * rng.normal(size=rows)
    return X, y if kind is gm.AutoRegressor else np.where(y > 0, "high", "low")


def answers(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def covered(model, X, y):
    if hasattr(model, "classes_"):
        return model.predict_set(X)[np.arange(len(y)), model.classes_.searchsorted(y)].mean()
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


@pytest.fixture(scope="module", params=KINDS)
def model(request):
    return request.param(holdout=150).fit(*drawn(request.param, 250))


def test_time_order_is_warned_of_unless_a_column_tells_the_time():
    rng = np.random.default_rng(0)
    X, walk = pd.DataFrame({"dose": rng.normal(size=60)}), rng.normal(size=60).cumsum()
    dated = X.assign(sold=pd.date_range("2024-01-01", periods=60))
    with pytest.warns(UserWarning, match="Neighbouring rows have like targets") as caught:
        gm.AutoRegressor().fit(X, walk)
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert gm.AutoRegressor().fit(dated, walk).backtest_


def test_recalibrating_follows_a_change_in_the_noise_and_keeps_the_predictions(model):
    kind, before = type(model), model.certificate_
    recent, later = (drawn(kind, 1000, seed, noise=2) for seed in (1, 2))
    renewed = model.recalibrate(*recent)
    assert (answers(renewed, later[0]) == answers(model, later[0])).all()
    assert covered(model, *later) < 0.8
    assert covered(renewed, *later) == pytest.approx(0.9, abs=0.035)
    assert renewed.certificate_ == gm.certify(model, *recent)
    assert model.certificate_ is before


def test_rows_that_were_trained_on_cannot_recalibrate(model):
    X, y = drawn(type(model), 250)
    with pytest.raises(ValueError, match="trained on"):
        model.recalibrate(X, y)
    held = model.holdout_rows_
    with pytest.raises(ValueError, match="trained on"):
        model.refit(X, y).recalibrate(X.iloc[held], y[held])


def test_a_refit_is_the_same_machine_solved_on_all_rows(model):
    X, y = drawn(type(model), 250)
    before, refitted = answers(model, X), model.refit(X[["age", "dose"]], y)
    assert (answers(model, X) == before).all()
    assert refitted.kernel_ == model.kernel_
    targets = model._scale.forward(y) if type(model) is gm.AutoRegressor else y
    rows = refitted.encoder_.transform(X)
    cold = type(model.estimator_)(**model.estimator_.get_params(deep=False)).fit(rows, targets)
    assert refitted.estimator_.function_(rows) == pytest.approx(cold.function_(rows), abs=0.05)
    assert np.abs(answers(refitted, X) - before).max() > 0.05


def test_after_a_refit_the_bound_is_an_estimate_until_new_rows_renew_it(model, tmp_path):
    kind = type(model)
    gm.save(model.refit(*drawn(kind, 250)), tmp_path / "refitted.gram")
    refitted = gm.load(tmp_path / "refitted.gram")
    bounds = [value for value in vars(refitted).values() if isinstance(value, gm.Certificate)]
    assert {bound.status for bound in bounds} == {refitted.holdout_status_} == {"estimate"}
    assert refitted.certificate_.bound == model.certificate_.bound
    assert covered(refitted, *drawn(kind, 1000, seed=2)) > 0.85
    assert refitted.recalibrate(*drawn(kind, 100, seed=1)).certificate_.status == "certificate"


@pytest.mark.full_search
def test_a_refit_believes_larger_targets_and_refuses_those_off_its_scale():
    X, y = drawn(gm.AutoRegressor, 200, noise=0.1)
    y, small = np.exp(y), X["dose"] < 0.3
    model = gm.AutoRegressor(holdout=0).fit(X[small], y[small])
    assert model._scale.power < 1
    assert model.refit(X, y).score(X, y) > 0.9
    with pytest.raises(ValueError, match="goes down to -"):
        model.refit(X, y - 1)


@pytest.mark.parametrize("kind", KINDS)
def test_heavier_rows_decide_the_model_and_the_certificate(kind):
    X, y = drawn(kind, 450)
    heavy = np.arange(450) % 3 == 0
    X[~heavy] *= -1
    model = kind(holdout=300).fit(X, y, sample_weight=np.where(heavy, 1500, 100))
    assert model.score(*drawn(kind, 500, seed=1)) > 0.6
    assert "counted by weight" in str(model.certificate_)


def test_rows_of_no_weight_and_the_unit_of_weights_change_nothing():
    X, y = drawn(gm.AutoRegressor, 80)
    weights = np.arange(80) % 4
    kept = np.flatnonzero(weights)
    y[weights == 0] = 1e9
    whole = gm.AutoRegressor().fit(X, y, sample_weight=weights * 1024)
    part = gm.AutoRegressor().fit(X.iloc[kept], y[kept], sample_weight=weights[kept])
    assert (whole.predict(X) == part.predict(X)).all()
    assert (whole.holdout_rows_ == kept[part.holdout_rows_]).all()
    assert (held_out_positions(X, sample_weight=weights) == whole.holdout_rows_).all()


def test_a_refit_keeps_far_targets_that_the_columns_explain_and_leaves_out_slips():
    X, y = drawn(gm.AutoRegressor, 300)
    corporate = np.arange(300) % 16 == 0
    X["kind"], y = np.where(corporate, "corporate", "private"), y + np.where(corporate, 1000, 10)
    model = gm.AutoRegressor().fit(X, y)
    assert model.refit(X, 1.05 * y).predict(X[corporate]).mean() == pytest.approx(1050, rel=0.02)
    y[1] = 1e7
    assert model.refit(X, y).predict(X[1:2]) < 20


def test_rows_that_made_the_kernel_cannot_recalibrate_a_refit(model):
    X, y = drawn(type(model), 250)
    refitted, first = model.refit(*drawn(type(model), 100, seed=1)), model.holdout_rows_
    with pytest.raises(ValueError, match="trained on"):
        refitted.recalibrate(X.drop(first), np.delete(y, first))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weight", [1e308, 5e-324])
def test_extreme_weights_are_as_good_as_any(kind, weight):
    X, y = drawn(kind, 40)
    plain, extreme = (kind().fit(X, y, sample_weight=np.full(40, w)) for w in (1, weight))
    assert answers(extreme, X) == pytest.approx(answers(plain, X))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weighted", [True, False])
def test_a_refit_that_drops_or_adds_weights_is_refused(kind, weighted, tmp_path):
    X, y = drawn(kind, 60)
    weights = [np.linspace(1, 9, 60), None][:: 1 if weighted else -1]
    gm.save(kind(holdout=0).fit(X, y, sample_weight=weights[0]), path := tmp_path / "model.gram")
    with pytest.raises(ValueError, match="Weight the rows as in the fit"):
        gm.load(path).refit(X, y, weights[1])
    with warnings.catch_warnings(action="error"):
        gm.load(path).refit(X, y, weights[0])


@pytest.mark.parametrize("old", [["Oslo"], ["Oslo", "Bern"], ["Oslo", "Bern", "Riga"]])
@pytest.mark.filterwarnings("ignore:.*went unused")
def test_a_refit_learns_new_levels(old):
    X, y = drawn(gm.AutoRegressor, 90)
    model = gm.AutoRegressor().fit(X[:60].assign(town=np.resize(old, 60)), y[:60])
    X["town"] = np.r_[np.resize(old, 60), ["Rome", "Kyiv"] * 15]
    shift = 50 * (X["town"] == "Rome") - 20 * (X["town"] == "Kyiv")
    refitted = model.refit(X, y + shift)
    assert np.abs(refitted.predict(X) - y - shift).mean() < 2
    assert refitted.certificate_.status == "estimate"


def test_a_refit_gives_a_rare_new_level_a_code_and_keeps_the_kernel():
    X, y = drawn(gm.AutoRegressor, 60)
    X["town"] = ["Oslo", "Bern", "Riga"] * 20
    model = gm.AutoRegressor().fit(X, y)
    X.loc[:1, "town"] = "Rome", "Kyiv"
    refitted = model.refit(X, y)
    assert refitted.kernel_ == model.kernel_
    assert len(set(refitted.encoder_.transform(X).column("town:code"))) == 5


def test_a_refit_refuses_added_rows_whose_column_has_changed(model):
    (old, y), (new, later) = drawn(type(model), 250), drawn(type(model), 20, seed=1)
    y = np.r_[y, later]
    for dose, finding in [(100 * new["dose"], "another unit"), (np.nan, "is empty")]:
        X = pd.concat([old, new.assign(dose=dose)])
        with pytest.raises(ValueError, match=f"'dose' .*{finding}"):
            model.refit(X, y)
    with pytest.warns(UserWarning, match="'dose' is empty"):
        copy.copy(model).set_params(strict=False).refit(X, y)


def test_a_refit_refuses_rows_on_which_its_claims_would_not_hold(model):
    X, y = drawn(type(model), 250)
    with pytest.raises(ValueError, match="only 30 rows"):
        model.refit(X[:30], y[:30])
    if type(model) is gm.AutoRegressor:
        y = 100 * y
    else:
        model, kept = model.with_threshold(recall=0.8, positive="high"), y == "low"
        kept[:12] = True
        X, y = X[kept], y[kept]
    with pytest.raises(ValueError, match="unlike those of the fit"):
        model.refit(X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_rows_from_the_training_period_are_no_backtest(kind, tmp_path):
    def dated(days, seed):
        X, y = drawn(kind, len(days), seed)
        return X.assign(day=days), y

    gm.save(kind().fit(*dated(np.arange(100), 0), time="day"), path := tmp_path / "model.gram")
    model, later = gm.load(path), dated(np.arange(100, 140), 1)
    assert model.recalibrate(*later).certificate_.status == "backtest"
    with pytest.warns(UserWarning, match="By 'day', 9 of these 40 rows are earlier"):
        assert model.recalibrate(*dated(np.arange(90, 130), 1)).certificate_.status == "estimate"
    with pytest.warns(UserWarning, match="19 of these 40 rows are earlier"):
        model.refit(*dated(np.arange(120), 0)).recalibrate(*later)


def test_recalibrating_on_known_groups_keeps_the_intervals_of_new_ones():
    rng = np.random.default_rng(0)
    levels = 3 * rng.normal(size=1000)

    def visits(patients):
        X = pd.DataFrame({"dose": rng.normal(size=len(patients)), "patient": patients})
        return X, 3 * X["dose"] + levels[patients] + 0.3 * rng.normal(size=len(patients))

    model = gm.AutoRegressor().fit(*visits(np.arange(400) % 80))
    known, new = visits(np.arange(400) % 80), visits(np.arange(100, 1000))
    assert 0.8 < covered(model, *known) < 0.98
    assert covered(model.recalibrate(*known), *new) > 0.8
