"""The Auto models, on tables whose truth is known."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from scipy.stats import beta
from search_length import search_steps

import gramian as gm
from gramian.auto.selection import landmarks
from gramian.kernels import RBF, Periodic

WORDS = [
    "quick",
    "slow",
    "parcel",
    "letter",
    "lost",
    "found",
    "early",
    "heavy",
    "light",
    "door",
    "desk",
    "van",
]


def column_of(kind, rows, rng):
    """A raw column, and the standardised signal that it carries."""
    z = rng.normal(size=rows)
    flag = z > 0
    match kind:
        case "skewed":
            return np.exp(4 * z), z
        case "gaps":
            return np.where(flag, np.nan, rng.normal(size=rows)), 2.0 * flag
        case "boolean":
            return flag, 2.0 * flag
        case "category":
            return np.where(flag, "red", rng.choice(["green", "blue"], rows)), 2.0 * flag
        case "levels":
            codes = rng.integers(60, size=rows)
            return [f"shop{code}" for code in codes], rng.normal(size=60)[codes]
        case "date":
            days = np.datetime64("2020-01-01") + rng.integers(1500, size=rows)
            return days.astype(str), 2.0 * np.is_busday(days)
        case "text":
            notes = [" ".join(rng.choice(WORDS, 5)) for _ in z]
            return np.char.add(notes, np.where(flag, " broken", "")), 2.0 * flag
        case _:
            halves = np.array(["".join(s) for s in rng.choice(list("ACGT"), (rows, 10))])
            return np.char.add(halves, np.where(flag, "TATA", "GGCG")), 2.0 * flag


def numbers(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["dose", "age", "noise"])
    signal = (2 * np.sin(X["dose"]) + X["age"] / 2).to_numpy()
    return X, signal + 0.2 * rng.normal(size=rows), rng.random(rows) < expit(2 * signal)


@pytest.fixture(scope="module")
def regressor():
    with search_steps(None):
        return gm.AutoRegressor(holdout=400).fit(*numbers(700)[:2])


@pytest.fixture(scope="module")
def classifier():
    X, _, labels = numbers(1300)
    with search_steps(None):
        return gm.AutoClassifier(holdout=500).fit(X, labels)


@pytest.mark.parametrize(
    "kind", ["skewed", "gaps", "boolean", "category", "levels", "date", "text", "sequence"]
)
def test_every_kind_of_column_is_learned_from(kind):
    rng = np.random.default_rng(0)
    values, signal = column_of(kind, 400, rng)
    X = pd.DataFrame({"id": range(400), "it": values, "noise": rng.normal(size=400), "year": 2024})
    model = gm.AutoRegressor(holdout=0).fit(X[:300], signal[:300] + 0.1 * rng.normal(size=300))
    assert model.score(X[300:], signal[300:]) > 0.9
    assert (model.columns_["id"], model.columns_["year"]) == ("identifier", "constant")
    assert dict(zip(model.columns_, model.feature_importances_, strict=True))["it"] > 0.9


def test_thousands_of_levels_and_unseen_ones():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=1200), np.tile(np.arange(1200), 2)
    X = pd.DataFrame({"shop": [f"s{code}" for code in codes]})
    model = gm.AutoRegressor(holdout=0).fit(X, effects[codes] + 0.2 * rng.normal(size=2400))
    assert model.score(X, effects[codes]) > 0.9
    assert abs(model.predict(pd.DataFrame({"shop": ["new"]}))[0]) < 0.5


def test_importances_follow_the_variance_that_each_column_explains(regressor):
    variances = np.array([2 * (1 - np.exp(-2)), 0.25, 0])
    assert regressor.feature_importances_ == pytest.approx(variances / variances.sum(), abs=0.06)
    assert regressor.feature_names_in_.tolist() == ["dose", "age", "noise"]


def test_probabilities_are_near_the_true_ones(classifier):
    X = numbers(2000, seed=1)[0]
    truth = expit(4 * np.sin(X["dose"]) + X["age"])
    shares = classifier.predict_proba(X)
    assert np.abs(shares[:, 1] - truth).mean() < 0.05
    assert (classifier.classes_[shares.argmax(axis=1)] == classifier.predict(X)).all()


def test_the_certificate_is_the_binomial_bound_on_the_held_out_rows(classifier):
    X, _, labels = numbers(1300)
    held = classifier.holdout_rows_
    wrong = np.sum(classifier.predict(X.iloc[held]) != labels[held])
    assert classifier.certificate_.bound == pytest.approx(beta.ppf(0.95, wrong + 1, 500 - wrong))


def test_intervals_and_sets_cover_new_rows(regressor, classifier):
    X, y, labels = numbers(4000, seed=1)
    low, high = regressor.predict_interval(X, 0.8).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.8, abs=0.05)
    sets = classifier.predict_set(X, 0.95)
    assert sets[np.arange(4000), labels * 1].mean() == pytest.approx(0.95, abs=0.03)
    assert sets.any(axis=1).all()


def test_one_row_may_be_a_series_a_dict_or_a_record(regressor):
    X = numbers(3, seed=1)[0]
    for row in (X.iloc[0], X.iloc[0].to_dict(), X[:1].to_dict("records"), X.iloc[:1, ::-1]):
        assert regressor.predict(row) == pytest.approx(regressor.predict(X)[:1], abs=1e-5)


def test_columns_are_found_by_integer_names_and_losses_are_warned_of():
    X, y, _ = numbers(40)
    X = X.set_axis([2021, 2022, 2023], axis=1)
    X[2024], X[2025] = ["a", "b"] * 20, 1
    filters = list(warnings.filters)
    with pytest.warns(UserWarning, match="'2025'.*unused"):
        model = gm.AutoRegressor().fit(X, y)
    assert (model.predict(X.iloc[:, ::-1]) == model.predict(X)).all()
    with pytest.warns(UserWarning, match="'2024' has 'c', where the training rows had 'b'"):
        model.set_params(strict=False).predict(X.replace("b", "c"))
    assert warnings.filters == filters


@pytest.mark.full_search
def test_a_fit_repeats_for_any_frame_library_and_thread_count(classifier):
    X, _, labels = numbers(1300)
    again = gm.AutoClassifier(holdout=500, n_jobs=1).fit(pl.DataFrame(X.to_dict("list")), labels)
    assert (again.predict_proba(X) == classifier.predict_proba(X)).all()


def test_groups_are_held_out_whole():
    X, y, _ = numbers(300)
    groups = np.arange(300) // 2
    held = gm.AutoRegressor().fit(X, y, groups).holdout_rows_
    assert np.isin(groups, groups[held]).sum() == len(held) == 60


@pytest.mark.parametrize("where", ["X", "y"])
def test_outliers_cost_little(where):
    X, y, _ = numbers(300)
    if where == "X":
        X.loc[::40, "dose"] = 1e9
    else:
        y[::20] = 1e6
    assert gm.AutoRegressor(holdout=0).fit(X, y).score(*numbers(500, seed=1)[:2]) > 0.93


@pytest.mark.full_search
def test_a_heavy_tail_that_the_columns_explain_is_kept():
    X, y, _ = numbers(300)
    y = np.exp(2 * X["age"].to_numpy() + y / 20)
    model = gm.AutoRegressor(holdout=0).fit(X, y)
    assert np.median(np.abs(model.predict(X) / y - 1)) < 0.05
    assert model.predict(X).max() > 0.7 * y.max()


@pytest.mark.full_search
def test_a_direction_between_the_columns_is_learned():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1250, 6))
    y = np.sin(1.5 * X.sum(axis=1))
    model = gm.AutoRegressor(holdout=0).fit(X[:250], y[:250] + 0.05 * rng.normal(size=250))
    # Lengthscales alone explain about three quarters.
    assert model.score(X[250:], y[250:]) > 0.97


@pytest.mark.full_search
def test_a_faint_interaction_among_idle_columns_is_found():
    rng = np.random.default_rng(1)
    X = rng.uniform(-1, 1, (1250, 40))
    y = np.sin(3 * X[:, 0]) * X[:, 1]
    model = gm.AutoRegressor(holdout=0).fit(X[:250], y[:250] + 0.05 * rng.normal(size=250))
    assert model.score(X[250:], y[250:]) > 0.95


@pytest.mark.full_search
def test_a_given_kernel_is_the_start():
    t = np.arange(150.0) + np.random.default_rng(0).random(150)
    X, y = pd.DataFrame({"t": t}), np.sin(2 * np.pi * t / 7)
    model = gm.AutoRegressor(Periodic(7.02).on("t"), holdout=0).fit(X[:100], y[:100])
    assert model.kernel_.get_params()["period"] == pytest.approx(7, abs=0.005)
    assert model.score(X[100:], y[100:]) > 0.99


@pytest.mark.parametrize("model", ["ridge", "svm", "fda"])
def test_each_machine_separates_three_rings(model):
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.array(["in", "middle", "out"])[np.digitize(np.hypot(*X.T), [0.9, 1.5])]
    assert gm.AutoClassifier(model=model, holdout=0).fit(X[:300], y[:300]).score(X, y) > 0.93


def test_many_rows_get_landmarks_and_the_model_says_so(monkeypatch, regressor):
    assert regressor.plan_.rank is None
    assert "An exact fit on 300 rows." in regressor.choices_
    monkeypatch.setattr(landmarks, "MOST_EXACT_ROWS", 200)
    model = gm.AutoRegressor(holdout=0).fit(*numbers(300)[:2])
    assert model.plan_.rank
    assert "low-rank" in model.choices_[-1]
    assert model.score(*numbers(500, seed=1)[:2]) > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": 1.5}, "holdout must be"),
        ({"holdout": 40}, "nothing to train on"),
        ({"model": "forest"}, "model must be one of"),
        ({"rank": "full"}, "rank"),
        ({"kernel": "precomputed"}, "reads columns"),
        ({"kernel": RBF().on("dosis")}, "Did you mean 'dose'"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gm.AutoRegressor(**options).fit(*numbers(40)[:2])
