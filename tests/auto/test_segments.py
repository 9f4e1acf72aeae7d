"""Bounds and thresholds for each level of a column, and the report's worst segments."""

import datetime
import re

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from command_line import gramian, saved
from numpy.testing import assert_array_equal
from scipy.stats import beta
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

import gramian as gm
from gramian.auto.forecasting.backtest import Replayed
from gramian.data.words import apart

COLUMNS = ["use", "Contract", "paper"]


def customers(rows, seed):
    """Those on yearly contracts seldom leave, so one threshold misses nearly all who do."""
    rng = np.random.default_rng(seed)
    use, paper = rng.normal(size=rows), rng.random(rows) < 0.5
    contract = rng.choice(["Monthly", "One year", "Trial"], rows, p=[0.5, 0.49, 0.01])
    left = rng.random(rows) < 1 / (1 + np.exp(use + np.where(contract == "One year", 3, 0.3)))
    return pd.DataFrame({"use": use, "Contract": contract, "paper": paper, "left": 1 * left})


OLD, NEW = customers(3300, 0), customers(20_000, 1)


@pytest.fixture(scope="module")
def model():
    return gm.AutoClassifier("Linear()", holdout=3000).fit(OLD[COLUMNS], OLD["left"])


@pytest.fixture(scope="module")
def rule(model):
    with pytest.warns(UserWarning, match=r"'Contract' is 'Trial'.* it takes 39 rows"):
        return model.with_threshold(recall=0.9, by="contract")


def recalls(rule):
    left = NEW[NEW["left"] == 1]
    return pd.Series(rule.predict(left), left.index).groupby(left["Contract"]).mean()


def test_each_segment_has_clopper_pearson_s_bound_at_its_part_of_delta():
    X = pd.DataFrame(
        {"x": range(303), "region": ["North", " north"] * 100 + ["South"] * 100 + [None] * 3}
    )
    y = np.r_[np.arange(200) < 10, np.arange(100) < 30, [0] * 3]
    found = gm.certify(DummyClassifier().fit([[0]] * 3, [0, 0, 1]), X, y, 0.06, by="region")
    north, south = beta.ppf(0.98, 11, 190), beta.ppf(0.98, 31, 70)
    bounds = {name: part.bound for name, part in found.per_segment.items()}
    assert bounds == pytest.approx({"North": north, "South": south, "(missing)": 1})
    assert found.bound == bounds["South"] and found.observed == pytest.approx(40 / 303)
    assert str(found).startswith("For each 'region' but '(missing)', error at most 40.")
    assert "It takes 6 rows, and has 3." in str(found)


def test_a_regressor_s_segments_may_be_given_for_each_row():
    y, by = (
        np.r_[np.arange(100.0), 10 * np.arange(100), 1, 2],
        ["a"] * 100 + ["b"] * 100 + ["c"] * 2,
    )
    zero, X = DummyRegressor().fit([[0]], [0]), np.arange(202)[:, None]
    parts = gm.certify(zero, X, y, by=by).per_segment
    radius = gm.bounds.conformal_radius(y[:100], 0.9, 0.05 / 3)
    assert [part.bound for part in parts.values()] == [radius, 10 * radius, np.inf]
    assert parts["c"].notes == ("It takes 39 rows, and has 2.",)
    for options, message in [
        ({"by": by[1:]}, "by has 201"),
        ({"by": y + X[:, 0]}, "at most 100 segments"),
        ({"by": by, "method": "clipped", "clip": 1}, "by= applies"),
    ]:
        with pytest.raises(ValueError, match=message):
            gm.certify(zero, X, y, **options)


def test_a_recall_that_one_threshold_hides_is_promised_in_each_segment(model, rule):
    assert recalls(model.with_threshold(recall=0.8))["One year"] < 0.3
    assert recalls(rule)[["Monthly", "One year"]].between(0.9, 0.99).all()
    assert rule.certificate_.sentence.count("for each 'Contract' but 'Trial' catches at least 90%")
    assert rule.segment_thresholds_.keys() == {"Monthly", "One year"} and not model.by
    assert clone(rule).by == "contract"
    assert_array_equal(rule.predict(NEW.iloc[7].to_dict()), rule.predict(NEW[:20])[7])


def test_fresh_rows_measure_each_segment_at_its_own_threshold(rule):
    parts = rule.recalibrate(NEW[COLUMNS], NEW["left"]).certificate_.per_segment
    assert {n: 1 - part.observed for n, part in parts.items()} == pytest.approx(dict(recalls(rule)))
    covered = gm.certify(rule, NEW[:900], NEW["left"][:900], method="coverage", by="paper")
    assert [part.loss for part in covered.per_segment.values()] == ["uncovered"] * 2


@pytest.mark.filterwarnings("ignore:No promise", "ignore:In .* rows")
@pytest.mark.parametrize("by", ["Contract", "paper"])
def test_the_thresholds_are_saved_and_exported(model, by, tmp_path):
    rule, rows = model.with_threshold(recall=0.8, by=by), NEW[:400].copy()
    rows.loc[:1, "Contract"] = ["ONE YEAR", "Weekly"]
    gm.save(rule, tmp_path / "rule.gram")
    gm.export_onnx(loaded := gm.load(tmp_path / "rule.gram"), tmp_path / "rule.onnx")
    feed = {n: rows[[n]].to_numpy(object if n == "Contract" else float) for n in COLUMNS}
    found = onnxruntime.InferenceSession(tmp_path / "rule.onnx").run(["prediction"], feed)[0]
    assert_array_equal(found, rule.predict(rows))
    assert loaded.certificate_ == rule.certificate_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recall": 0.9999, "by": "paper"}, "No promise where 'paper' is 'false'.* it takes"),
        ({"recall": 0.8, "by": "use"}, "few levels"),
        ({"recall": 0.8, "by": "plan"}, "no column 'plan'"),
        ({"by": "paper"}, "is for a threshold"),
    ],
)
def test_segments_that_cannot_be_had_are_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        model.with_threshold(**options)


def test_the_report_shows_the_hidden_segment_and_the_commands_take_by(tmp_path, monkeypatch):
    monkeypatch.setattr("gramian.reports.page._drawn", lambda picture: "")
    data, page = saved(OLD.assign(id=range(3300)), tmp_path / "churn.csv"), tmp_path / "page.html"
    fit = "fit", data, "--target", "left", "--kernel", "Linear()", "--holdout", 0.9, "--json"
    answer = gramian(*fit, "--recall", 0.8, "--report", page).json
    worst, text = answer["worst_segments"][0], page.read_text("utf-8")
    assert (worst["segment"], worst["beyond_chance"]) == ("One year", True) and worst["value"] < 0.3
    assert "<td>One year</td>" in text and not re.search(r"\s--[a-z]", text)
    assert re.search(f"churn.csv, .* {datetime.date.today().year}</p>", text)
    assert "only identifies the rows" in text

    out = tmp_path / "model.gram"
    answer = gramian(*fit, "--recall", 0.8, "--by", "paper", "--out", out).json
    assert answer["segment_thresholds"].keys() == {"false", "true"}
    bounded = gramian(*fit, "--by", "contract").json["segment_certificate"]
    fresh = gramian("certify", out, saved(NEW[:900], data), "--by", "contract", "--json").json
    for found in (bounded, fresh["certificate"]):
        assert list(found["per_segment"]) == ["Monthly", "One year", "Trial"]


def test_thresholds_are_rounded_so_that_they_differ():
    assert apart([0.99991, 0.99994, 0.5]) == ["0.99991", "0.99994", "0.5"]


def test_a_backtest_s_report_flags_by_each_segment_s_threshold(rule):
    rows = NEW[COLUMNS][:500]
    assert_array_equal(Replayed(rule, rule.predict_proba(rows)).predict(rows), rule.predict(rows))
