"""From a file or a frame to a model's answers, through the command and through Python."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from command_line import gramian, saved
from numpy.testing import assert_allclose

import gramian as gm
from gramian.cli.inputs import groups_in
from gramian.data.frames import as_table

# The command of release 0.1.0 fitted this model on these rows, and gave these predictions. They
# have levels such as "None", "01" and "1.0", and durations, clock times, lists and a running day.
OLD = Path(__file__).parent / "format_1"


def predictions(result):
    return np.array([float(row["prediction"]) for row in result.rows])


def test_a_model_of_format_1_reads_its_columns_by_its_old_rules():
    found = predictions(gramian("predict", OLD / "model.gram", OLD / "rows.parquet"))
    assert_allclose(found, pd.read_csv(OLD / "predictions.csv")["prediction"], rtol=1e-5)


def test_a_model_remembers_its_flags_and_warns_once_of_unseen_levels(tmp_path):
    rng, model = np.random.default_rng(0), tmp_path / "model.gram"
    x = np.where(rng.random(60) < 0.3, -999, rng.normal(size=60).round(2))
    frame = pd.DataFrame({"x": x, "soil": ["clay", "sand"] * 30, "y": np.where(x == -999, 9, x)})
    source = saved(frame, tmp_path / "a.csv", sep=":")
    flags = ["--na=-999", "--separator", ":", "--out", model]
    assert gramian("fit", source, "--target", "y", *flags).status == 0
    new = pd.DataFrame({"x": [-999, None, 0.5], "soil": ["clay", "clay", "peat"]})
    later = saved(new, tmp_path / "b.csv", sep=":")
    result = gramian("predict", model, later, "--intervals")
    found = predictions(result)
    assert found[0] == found[1] == pytest.approx(9, abs=0.5)
    assert result.err.count("no training row had") == 1
    assert predictions(gramian("predict", model, later, "--na=0.5"))[2] > 7
    with pytest.warns(UserWarning, match="In 1 of 3 rows, 'soil'") as caught:
        assert_allclose(gm.load(model).predict(new), found, rtol=1e-5)
    assert len(caught) == 1


def test_a_fit_names_every_bad_column_at_once_wherever_its_cell_is(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 21)).round(2)).add_prefix("c")
    frame = frame.astype(object)
    for place in range(20):
        frame.iloc[2 * place, place] = f"about {place}"
    result = gramian("fit", saved(frame, tmp_path / "a.csv"), "--target", "c20")
    assert result.status == 1 and "20 columns cannot be read" in result.err


def test_a_day_beside_a_promotion_is_used_and_one_row_can_be_predicted():
    rng, day = np.random.default_rng(0), np.random.default_rng(1).permutation(200) + 1
    X = pd.DataFrame({"day": day, "promo": rng.choice(["on", "off"], 200)})
    model = gm.AutoRegressor().fit(X, 0.5 * day + rng.normal(size=200))
    found = model.predict(X)
    assert np.sqrt(np.mean((found - 0.5 * day) ** 2)) < 1
    for row in (X.iloc[7], X.iloc[7].to_dict(), X[7:8].to_dict("records")):
        assert_allclose(model.predict(row), found[7:8], rtol=1e-4)


def test_columns_named_by_years_are_matched_by_name():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=[2021, 2022, 2023])
    model = gm.AutoRegressor().fit(X, X[2021])
    assert_allclose(model.predict(X.iloc[:, ::-1]), model.predict(X))


def test_flags_tell_apart_names_that_differ_in_case_alone(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["Y", "y", "x"])
    frame.to_parquet(source := tmp_path / "a.parquet")
    answer = gramian("fit", source, "--target", "y", "--drop", "Y", "--json").json
    assert (answer["target"], answer["columns"]) == ("y", {"x": "number"})
    assert "is the target" in gramian("fit", source, "--target", "x", "--drop", "X").err


def test_na_among_codes_is_a_group():
    table = as_table({"land": ["NA", "ZA", "BW", "NA"]})
    assert groups_in(table, "land").tolist() == ["na", "za", "bw", "na"]
    with pytest.raises(ValueError, match="empty in 1 row"):
        groups_in(as_table({"land": ["NA", "Chad", "Mali"]}), "land")


def test_vectors_from_a_parquet_file_are_numbers(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(200, 4))
    frame = pd.DataFrame({"embedding": list(vectors), "y": vectors.sum(axis=1) > 0})
    frame.to_parquet(source := tmp_path / "a.parquet")
    answer = gramian("fit", source, "--target", "y", "--json").json
    assert answer["columns"] == {"embedding": "vector"}
    assert answer["certificate"]["observed"] < 0.1


def test_an_estimator_with_named_columns_predicts_one_row_in_any_form():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["a", "b", "c"])
    model, other = gm.KernelRidge().fit(X, X["a"]), X.iloc[:1, ::-1]
    records = other.to_dict("records")
    for row in (
        other.iloc[0],
        records[0],
        records,
        next(other.itertuples()),
        other.to_records()[0],
    ):
        assert_allclose(model.predict(row), model.predict(X)[:1])


def test_an_estimator_does_not_read_the_columns_that_it_was_not_fitted_on():
    X = pd.DataFrame({"a": np.arange(100.0)})
    model, wide = gm.KernelRidge().fit(X, X["a"]), pl.from_pandas(X.assign(blob="x" * 100_000))
    expected = model.predict(X)
    tracemalloc.start()
    found, peak = model.predict(wide), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found, expected)
    assert peak < 5e6


@pytest.mark.parametrize(
    "y",
    [
        pd.to_timedelta([1, 2, None, 1], "D"),
        pd.Series([1, 2, pd.NA, 1]),
        np.ma.masked_equal([1, 2, 3, 1], 3),
    ],
)
def test_a_gap_in_the_target_is_named_wherever_targets_are_read(y):
    X = np.arange(4.0)[:, None]
    for step in (gm.SVC().fit, gm.KernelRidge().fit, gm.KernelRidge().fit(X, X[:, 0]).score):
        with pytest.raises(ValueError, match="a missing value, in row 3"):
            step(X, y)
