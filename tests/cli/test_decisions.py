"""fit, certify and export, for rare classes, weights, time and refitting."""

import shlex
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from command_line import gramian, plants, saved
from sklearn.metrics import roc_auc_score

import gramian as gm

# A linear kernel has nothing to learn, which keeps these fits quick.
QUICK = ["--kernel", "Linear()"]


def loans(rows, seed=0):
    """About 7% are bad, and next to none is likelier bad than good."""
    rng = np.random.default_rng(seed)
    debt, noise = rng.normal(size=(2, rows)).round(3)
    bad = rng.random(rows) < 0.2 / (1 + np.exp(2 - 3 * debt)) + 0.01
    return pd.DataFrame({"debt": debt, "noise": noise, "loan": np.where(bad, "bad", "good")})


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rare")
    frame = loans(3000)
    data = saved(frame, folder / "loans.csv")

    def fit(*flags):
        return gramian("fit", data, "--target", "loan", *QUICK, "--json", *flags)

    return SimpleNamespace(frame=frame, fit=fit, folder=folder)


def test_a_rare_class_is_judged_by_its_ranking(rare):
    path, report = rare.folder / "plain.gram", rare.folder / "plain.html"
    answer = rare.fit("--out", path, "--report", report).json
    model = gm.load(path)
    held = rare.frame.iloc[model.holdout_rows_]
    bad, scores = (held["loan"] == "bad").to_numpy(), model.predict_proba(held)[:, 0]
    assert f"(AUC {roc_auc_score(bad, scores):.2f})" in answer["conclusion"][:70]
    assert "AUC at least" in answer["conclusion"][:130]
    assert "relies most on 'debt'" in answer["conclusion"]
    assert answer["certificate"]["loss"] == "error"
    assert answer["certificate"]["bound"] > answer["baseline"]
    assert answer["top_tenth_recall"] == pytest.approx(
        bad[np.argsort(-scores)[:60]].sum() / bad.sum()
    )
    for row in answer["thresholds"]:
        flagged = scores >= row["threshold"]
        expected = flagged.mean(), flagged[bad].mean(), bad[flagged].mean()
        assert (row["flagged"], row["recall"], row["precision"]) == pytest.approx(expected)
    (warning,) = answer["warnings"]
    flags_any = (model.predict(held) == "bad").any()
    assert ("predict catches" if flags_any else "flags nobody") in warning and "--recall" in warning
    written = pd.DataFrame(gramian("predict", path, saved(held, rare.folder / "held.csv")).rows)
    assert list(written) == ["prediction", "probability_bad"]
    assert written["probability_bad"].astype(float).tolist() == pytest.approx(scores, abs=1e-5)
    page = report.read_text("utf-8")
    assert page.index("Where to draw the line") < page.index("Before you rely on this")
    assert "precision-recall" in page and "gain curve" in page and "partial dependence" in page


def test_a_threshold_is_saved_used_and_renewed(rare):
    path, renewed = rare.folder / "rule.gram", rare.folder / "renewed.gram"
    answer = rare.fit("--recall", 0.8, "--positive", "BAD", "--out", path).json
    assert "catches at least" in answer["conclusion"].split(". ")[0] and not answer["warnings"]
    frame = loans(6000, 1)
    new = saved(frame, rare.folder / "new.csv")
    rows = pd.DataFrame(gramian("predict", path, new, "--probabilities").rows)
    flagged = rows["prediction"] == "bad"
    assert (flagged == (rows["probability_bad"].astype(float) >= answer["threshold"])).all()
    caught = flagged[frame["loan"] == "bad"].mean()
    assert caught >= 0.8 and flagged.mean() < 0.7
    fresh = gramian("certify", path, new, "--out", renewed, "--json").json
    assert fresh["threshold_certificate"]["observed"] == pytest.approx(1 - caught)
    assert gm.load(renewed).certificate_.bound == fresh["threshold_certificate"]["bound"]
    assert gm.load(renewed).threshold_ == answer["threshold"]
    few = saved(frame[:3].assign(debt=[2, -2, 1]), rare.folder / "few.csv")
    first, second, _ = gramian("predict", path, few, "--explain").rows
    assert first["reason_1"].startswith("debt = 2 raises the probability of 'bad' by")
    assert "debt = -2 lowers" in second["reason_1"] and not second["reason_3"]
    assert "'bad' from a probability of" in gramian("show", renewed).out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target loan --positive worse", "not a class of 'loan'"),
        ("--target loan --recall 0.8 --cost 5", "one of --recall"),
        ("--target debt --recall 0.8", "is a regression target"),
        ("--target grade --cost 5", "has 3 classes"),
        ("--target loan --recall 0.8", "14"),
        ("--target loan --weight debt", "0 or more"),
        ("--target loan --time grade", "date or a number"),
        ("--target loan --time loan", "is the target"),
    ],
)
def test_a_wish_that_cannot_be_met_leaves_no_model(flags, message, tmp_path):
    data = saved(loans(150).assign(grade=list("abc") * 50), tmp_path / "loans.csv")
    result = gramian("fit", data, *flags.split(), *QUICK, "--out", tmp_path / "model.gram")
    assert result.status == 1 and message in result.err
    assert list(tmp_path.iterdir()) == [data]


def test_more_classes_are_judged_by_their_balanced_error(tmp_path):
    frame = plants(400)
    frame["kind"] = np.array(list("abc"))[np.digitize(frame["width"], [0.5, 1.2])]
    result = gramian("fit", saved(frame, tmp_path / "a.csv"), "--target", "kind", "--drop", "mass")
    assert "\nBalanced error at most" in result.out and "Error at most" in result.out


def test_guessing_is_weighed_by_group_as_the_bound_is(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "ward": np.r_[np.arange(300), 300 + np.arange(240) // 12],
            "noise": rng.normal(size=540),
            "kind": ["a"] * 300 + rng.choice(["a", "b"], 240).tolist(),
        }
    )
    flags = "--target", "kind", "--group", "ward", "--json", *QUICK
    answer = gramian("fit", saved(frame, tmp_path / "a.csv"), *flags).json
    assert "relies" not in answer["conclusion"] and answer["baseline"] < 0.1


def test_weights_time_and_refit_are_the_library_s(tmp_path):
    frame = plants(500).drop(columns="kind")
    frame = frame.assign(area=frame.index % 3 + 1, day=pd.date_range("2024", periods=500))
    frame = frame.sample(frac=1, random_state=0)
    data, path = saved(frame, tmp_path / "a.csv"), tmp_path / "model.gram"
    flags = "fit", data, "--target", "mass", "--weight", "area", "--time", "day", "--drop", "day"
    X, y = frame.drop(columns=["area", "day", "mass"]), frame["mass"]
    model = gm.AutoRegressor("Linear()").fit(X, y, sample_weight=frame["area"], time=frame["day"])
    answer = gramian(*flags, *QUICK, "--json").json
    assert answer["certificate"]["bound"] == pytest.approx(model.certificate_.bound)
    assert answer["conclusion"].startswith("A backtest") and "by weight" in answer["conclusion"]
    result = gramian(*flags[:6], "--drop", "day", *QUICK, "--refit", "--out", path)
    model.fit(X, y, sample_weight=frame["area"])
    assert "An estimate" in result.out and "confidence" not in result.out
    expected = model.refit(X, y, frame["area"]).predict(X)
    np.testing.assert_allclose(gm.load(path).predict(X), expected, rtol=1e-6)


def test_several_bad_columns_get_one_message_with_a_command_that_works(tmp_path):
    frame = plants(100).drop(columns="kind").astype(object)
    frame.loc[3, "width"], frame.loc[5, "length"] = "about 1.5", "see note"
    result = gramian("fit", saved(frame, tmp_path / "a b.csv"), "--target", "mass", *QUICK)
    assert result.status == 1 and "'width'" in result.err and "'length'" in result.err
    assert gramian(*shlex.split(result.err.split("run: gramian ")[1])).status == 0


def test_numbered_classes_keep_their_positive_and_meet_unknown_words(tmp_path):
    x = np.random.default_rng(0).normal(size=160)
    frame = pd.DataFrame({"x": x, "y": 1 * (x > 0.5)})
    frame["tall"] = np.where(x > 0.5, "Yes", "No")
    path = tmp_path / "model.gram"
    data = saved(frame[:80], tmp_path / "old.csv")
    gramian("fit", data, "--target", "y", "--positive", 0, "--out", path)
    assert gm.load(path).positive_ == 0
    frame = frame[80:].astype({"y": object})
    frame.iloc[:4, 1] = "maybe"
    new = saved(frame, tmp_path / "new.csv")
    answer = gramian("certify", path, new, "--out", tmp_path / "new.gram", "--json").json
    assert (answer["rows"], answer["unknown_labels"]) == (80, {"maybe": 4})
    assert gm.load(tmp_path / "new.gram").certificate_.observed >= 4 / 80
    (row,) = gramian("predict", path, saved(frame[:1].assign(tall="YES"), new), "--explain").rows
    assert "tall = YES lowers" in " ".join(row.values()) and "tall" not in row


def test_a_fit_does_not_warn_of_levels_that_only_its_held_out_rows_have(tmp_path):
    rng = np.random.default_rng(0)
    shops = [f"shop {number}" for number in (*rng.integers(3, size=80), *range(3, 23))]
    frame = pd.DataFrame({"shop": rng.permutation(shops), "y": rng.random(100) < 0.3})
    answer = gramian("fit", saved(frame, tmp_path / "rows.csv"), "--target", "y", "--json").json
    assert answer["columns"] == {"shop": "category"}
    assert not [warning for warning in answer["warnings"] if "no training row" in warning]


def test_more_held_out_rows_can_back_a_promise_that_a_fifth_cannot(rare):
    assert "raise holdout" in " ".join(rare.fit("--recall", 0.95).err.split())
    assert rare.fit("--recall", 0.95, "--holdout", 0.5).json["certificate"]["rows"] == 1500
