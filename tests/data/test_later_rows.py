"""Later rows with a column that is dead, in another unit or respelled, or that only looks so."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from command_line import gramian, saved
from numpy.testing import assert_allclose
from scipy.stats import chi2_contingency

import gramian as gm
from gramian.data.encoder import TableEncoder
from gramian.data.frames import as_table


def policies(rows, seed):
    """`cost` follows every column but `noise`."""
    rng = np.random.default_rng(seed)
    charges, rate = rng.uniform(20, 120, rows).round(2), rng.uniform(5, 25, rows).round(1)
    smokes = rng.random(rows) < 0.25
    return pd.DataFrame(
        {
            "charges": charges,
            "rate": [f"{value}%" for value in rate],
            "smoker": np.where(smokes, "smoker", "non-smoker"),
            "noise": rng.normal(size=rows).round(2),
            "cost": (charges + 5 * rate + 60 * smokes + rng.normal(size=rows)).round(2),
        }
    )


NEW = policies(200, 1)
BARE = NEW["rate"].str.rstrip("%").astype(float)


@pytest.fixture(scope="module")
def model():
    frame = policies(300, 0)
    return gm.AutoRegressor("Linear()").fit(frame.drop(columns="cost"), frame["cost"])


@pytest.fixture(scope="module")
def model_file(model, tmp_path_factory):
    gm.save(model, path := tmp_path_factory.mktemp("later") / "model.gram")
    return path


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("charges", None, "is empty in 100% of the rows, against 0%"),
        ("charges", "#REF!", "is empty"),
        ("charges", NEW["charges"].where(NEW.index < 60), "is empty in 70%"),
        ("charges", 0, "is 0, which it never was"),
        ("charges", -999, "is -999"),
        ("charges", 100 * NEW["charges"], "another unit"),
        ("charges", NEW["charges"] / 1000, "another unit"),
        ("charges", NEW["charges"].astype(str) + "%", "has a %"),
        ("rate", BARE, "without the %"),
        ("smoker", None, "is empty"),
        ("smoker", NEW["smoker"].str.replace("-", ""), "'nonsmoker', where .* 'non-smoker'"),
        ("smoker", NEW["smoker"].replace("non-smoker", "never"), "'never', where .* 'non-smoker'"),
        ("smoker", (NEW["smoker"] == "smoker").astype(int), "'0' and '1', where"),
    ],
)
def test_a_changed_column_is_refused_by_name_unless_the_model_is_not_strict(
    model, column, cells, message
):
    rows = NEW.assign(**{column: cells})
    for method in (model.predict, model.predict_interval):
        with pytest.raises(ValueError, match=f"'{column}' .*{message}"):
            method(rows)
    lenient = copy.copy(model).set_params(strict=False)
    with pytest.warns(UserWarning, match=f"'{column}' .*{message}"):
        whole = lenient.predict(rows)
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(lenient.predict(rows[-1:]), whole[-1:], rtol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "rows",
    [
        NEW,
        NEW[:1].assign(charges=None),
        NEW[:3].assign(charges=None),
        NEW.assign(charges=NEW["charges"].where(NEW.index % 4 > 0)),
        NEW.assign(charges=4 * NEW["charges"]),
        NEW.assign(charges=1500),
        NEW.assign(rate="150%"),
        NEW.assign(smoker="smoker"),
        NEW.assign(charges="$" + NEW["charges"].astype(str)),
    ],
)
def test_ordinary_unusual_and_extreme_rows_pass_in_silence(model, rows):
    assert np.isfinite(model.predict(rows)).all()


def test_a_share_may_come_as_a_fraction_but_not_even_one_without_its_sign(model):
    assert_allclose(model.predict(NEW.assign(rate=BARE / 100)), model.predict(NEW))
    with pytest.raises(ValueError, match=r"'rate' has numbers such as 12\.5 without the %"):
        model.predict(NEW.iloc[0].to_dict() | {"rate": 12.5})


def test_what_the_model_ignores_or_one_row_cannot_show_is_only_warned_of(model):
    with pytest.warns(UserWarning, match="'noise' is empty"):
        assert_allclose(model.predict(NEW.assign(noise=None)), model.predict(NEW), atol=1)
    with pytest.warns(UserWarning, match="'charges' is about 7000.*Check its unit"):
        model.predict(NEW[:1].assign(charges=7000))


def test_an_unseen_level_is_neither_of_two(model):
    with pytest.warns(UserWarning, match="no training row had"):
        found = model.predict(NEW.iloc[[0] * 3].assign(smoker=["smoker", "non-smoker", "vapes"]))
    assert found[2] == pytest.approx(found[:2].mean()) and found[0] - found[1] > 50


def test_a_dict_that_lacks_a_key_is_refused_among_others_as_it_is_alone(model):
    records = NEW[:3].to_dict("records")
    del records[1]["charges"]
    for rows in (records, records[1]):
        with pytest.raises(ValueError, match="no column 'charges'"):
            model.predict(rows)


def changes(before, after):
    encoder = TableEncoder.fit(as_table({"x": before}))
    cleaned = encoder.read({"x": after}, warn=False)
    return encoder.expectations.changes(cleaned, encoder.expectations.unseen(cleaned))[0]


def test_selections_and_new_entities_are_no_faults():
    incomes = np.sort(np.random.default_rng(0).lognormal(10, 2, 4000))
    assert changes(incomes[::2], 100 * incomes[1::2])
    assert not changes(incomes[::2], incomes[-200:]) and not changes(incomes[::2], incomes[:200])
    assert not changes(np.arange(200.0), np.arange(200.0, 2000))
    patients = np.array([f"p{number}" for number in range(80)], object).repeat(8)
    assert not changes(patients[:320], patients[320:])
    assert not changes(["north", "south", "east", "west"] * 50, ["centre"] * 50)
    assert not changes(["A+", "B+", "O+"] * 50, ["A+", "B+", "O+", "A-"] * 9)
    assert not changes([1.0, None, None, None, 2.0] * 40, [None] * 20)
    assert changes([1.0, None, None, None, 2.0] * 40, [None] * 200)


def test_other_currencies_and_words_for_truth_are_faults():
    assert changes([f"${k}" for k in range(50)], ["€7"]) == {"x": "is in €, and was in $"}
    with pytest.warns(UserWarning, match="neither true nor false"):
        assert "no true or false" in changes(["yes", "no"] * 50, ["ja", "nein"] * 9)["x"]


def test_the_command_names_every_column_and_writes_nothing(model, model_file, tmp_path):
    frame = NEW.assign(charges=None, rate=BARE)
    data, out = saved(frame, tmp_path / "feed.csv"), tmp_path / "out.csv"
    for flags in ([], ["--out", out]):
        result = gramian("predict", model_file, data, *flags)
        assert (result.status, result.out, list(tmp_path.iterdir())) == (1, "", [data])
        assert "'charges' is empty" in result.err and "'rate' has numbers" in result.err
        assert result.err.endswith(" --force\n")
    forced = gramian("predict", model_file, data, "--force")
    assert len(forced.rows) == 200 and "Warning: 'charges' is empty" in forced.err


def test_a_row_of_units_gets_no_prediction_in_silence(model_file, tmp_path):
    (data := tmp_path / "a.csv").write_text("charges,rate,smoker,noise\n-,-,,\n50,9%,smoker,1\n")
    assert "Warning: Line 2 has no value" in gramian("predict", model_file, data).err


def test_a_feed_that_dies_late_leaves_no_rows_on_standard_output(model_file, tmp_path, monkeypatch):
    from gramian.cli.commands import predict

    whole = predict.read_batches
    monkeypatch.setattr(predict, "read_batches", lambda *a, **k: whole(*a, **k, cells=300))
    data = saved(NEW.assign(charges=NEW["charges"].where(NEW.index < 120)), tmp_path / "feed.csv")
    result = gramian("predict", model_file, data)
    assert (result.status, result.out) == (1, "")


def test_compare_tells_drift_from_the_model_alone(model, model_file, tmp_path):
    same = gramian("compare", model_file, saved(NEW, tmp_path / "a.csv"), "--json").json
    assert not same["changed"] and same["rows"] == [240, 200]
    frame = NEW.assign(smoker=np.where(NEW.index < 120, "smoker", "non-smoker"))
    answer = gramian("compare", model_file, saved(frame, tmp_path / "b.csv"), "--json").json
    (shift,) = [shift for shift in answer["shifts"] if shift["pvalue"] < 0.05]
    trained = policies(300, 0).drop(model.holdout_rows_)["smoker"].value_counts()
    counts = [[trained["smoker"], trained["non-smoker"]], [120, 80]]
    assert shift["column"] == "smoker" and "most of all in 'smoker'" in answer["conclusion"]
    assert shift["moved"] == pytest.approx(0.6 - trained["smoker"] / 240)
    assert shift["pvalue"] == pytest.approx(4 * chi2_contingency(counts).pvalue)


def test_small_batches_of_a_long_tail_are_never_taken_for_another_unit():
    rng = np.random.default_rng(0)
    days = np.where(rng.random(9000) < 0.7, -1, rng.lognormal(4, 2, 9000))
    encoder = TableEncoder.fit(as_table({"x": days[:1000]}))
    for batch in days[1000:].reshape(-1, 10):
        assert not encoder.expectations.changes(encoder.read({"x": batch}, warn=False), {})[0]
