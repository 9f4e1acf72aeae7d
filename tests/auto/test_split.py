"""The split follows the table: copies count once, and shared identifiers are held out whole."""

import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from command_line import gramian, saved
from search_length import search_steps
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import gramian as gm
from gramian.auto.identifiers import shared_identifier
from gramian.auto.split import held_out_positions
from gramian.bounds.copies import Repeats
from gramian.data.frames import as_table


def measured(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"dose": rng.normal(size=rows).round(3), "age": rng.integers(18, 90, rows)})
    return X.assign(bmi=rng.normal(25, 4, rows).round(1), y=X["dose"] + rng.normal(size=rows) > 1)


def coarse(rows, seed=0):
    rng = np.random.default_rng(seed)
    level = rng.choice(6, rows, p=[0.4, 0.3, 0.1, 0.1, 0.05, 0.05])
    X = pd.DataFrame({"school": level, "years": 8 + 2 * level, "area": rng.integers(5, size=rows)})
    return X.assign(man=rng.random(rows) < 0.5, y=rng.random(rows) < 0.2 + 0.1 * level)


def patients(count, visits=8, first=0):
    """The label belongs to the patient, and the measurements tell little more than who it is."""
    rng = np.random.default_rng(first)
    height, weight, chance = rng.normal(size=(3, count))
    each = {"patient_id": first + np.arange(count), "height": height, "weight": weight}
    return pd.DataFrame(each | {"y": height + chance > 0}).loc[np.arange(count).repeat(visits)]


def parted(frame):
    return frame.drop(columns="y"), frame["y"].to_numpy()


def originals(frame):
    X, y = parted(frame)
    return len(np.unique(Repeats(as_table(X), y).originals()))


@pytest.mark.parametrize("make", [measured, coarse])
def test_copies_count_once_and_natural_repeats_stay(make):
    frame = make(600)
    assert originals(frame) == 600
    assert originals(pd.concat([frame] * 3)) == 600
    assert originals(pd.concat([frame, *[frame[frame["y"]]] * 4])) == 600
    assert originals(pd.get_dummies(frame, columns=frame.columns[1:3])) == 600


def test_rows_drawn_again_at_random_and_texts_are_copies_but_an_experiment_is_not():
    frame = measured(400)
    again = frame[frame["y"]].sample(200, replace=True, random_state=0)
    assert originals(pd.concat([frame, again])) == 400
    texts = pd.DataFrame({"note": [f"the note of day {k}" for k in range(50)], "y": [0, 1] * 25})
    assert originals(pd.concat([texts, texts[:20]])) == 50
    shops = np.arange(400) % 40
    assert originals(pd.DataFrame({"shop": shops.astype(str), "y": shops % 2})) == 400


def test_an_oversampled_table_gives_the_model_of_the_plain_one(tmp_path):
    frame = measured(200)
    more = pd.concat([frame, *[frame[frame["y"]]] * 4], ignore_index=True)
    X, y = parted(more.reset_index(names="id"))
    plain = gm.AutoClassifier(recall=0.5).fit(*parted(frame))
    with pytest.warns(UserWarning, match="'id' only identifies"):
        model = gm.AutoClassifier(recall=0.5).fit(X, y)
    assert model.certificate_.sentence == plain.certificate_.sentence
    assert (model.predict_proba(X) == plain.predict_proba(X)).all()
    held = model.holdout_rows_
    assert more.iloc[held].merge(more.drop(held)).empty
    assert (held_out_positions(X, y=y) == held).all()
    said = gramian("fit", saved(more, tmp_path / "rows.csv"), "--target", "y", "--recall", "0.5")
    assert f"Left out {len(more) - 200} rows that copied" in " ".join(said.err.split())
    assert "on 40 held-out rows" in " ".join(said.out.split())


def test_certify_counts_copies_once_and_sees_those_of_training_rows():
    frame, new = measured(300), measured(100, seed=1)
    model = KNeighborsClassifier(1).fit(*parted(frame))
    once = gm.certify(model, *parted(new))
    assert gm.certify(model, *parted(pd.concat([new, new[new["y"]]]))).bound == once.bound
    more = pd.concat([frame, *[frame[frame["y"]]] * 4]).sample(frac=1, random_state=0)
    model = KNeighborsClassifier(1).fit(*parted(more[:400]))
    with pytest.warns(UserWarning, match="Split the rows before you copy any"):
        leaked = gm.certify(model, *parted(more[400:]))
    assert (leaked.status, leaked.bound) == ("void", 1)
    assert str(leaked.with_status("backtest")).startswith("No certificate")


def test_bounds_from_training_rows_refuse_copies():
    X, y = parted(pd.concat([measured(50)] * 3))
    with pytest.raises(ValueError, match="copies of others"):
        gm.certify(gm.SVC(kernel="RBF(9)").fit(X, y), X, y, method="compression")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (lambda k, r: {"customerID": k % 12}, "customerID"),
        (lambda k, r: {"order_id": k // 2, "shop_id": k // 10}, "shop_id"),
        (lambda k, r: {"ward_id": k % 50, "Patient": k // 4}, "Patient"),
        (lambda k, r: {"code": [f"p{n}" for n in k // 6], "height": r[k // 6]}, "code"),
        (lambda k, r: {"region_id": k % 12}, None),
        (lambda k, r: {"town": [f"t{n}" for n in k % 60]}, None),
        (lambda k, r: {"age": k % 60, "log_age": np.log1p(k % 60)}, None),
        (lambda k, r: {"patient_id": k}, None),
    ],
)
def test_what_is_a_shared_identifier(columns, expected):
    noise = np.random.default_rng(0).normal(size=600)
    assert shared_identifier(as_table(columns(np.arange(600), noise) | {"x": noise})) == expected


@pytest.fixture(scope="module")
def clinic():
    return gm.AutoClassifier().fit(*parted(patients(80)))


def test_the_bound_is_for_new_patients_and_known_ones_are_all_remembered(clinic, tmp_path):
    gm.save(clinic, tmp_path / "model.gram")
    model, (X, y) = gm.load(tmp_path / "model.gram"), parted(patients(2000, 1, first=1000))
    assert "holds for a new 'patient_id'" in str(model.certificate_)
    assert 0.2 < 1 - model.score(X, y) < model.certificate_.bound
    assert (model.predict_proba(X) == model._as_certified().predict_proba(X)).all()
    assert log_loss(y, model.predict_proba(X)) < 0.75
    known, labels = parted(patients(80))
    assert log_loss(labels, model.predict_proba(known)) < 0.1
    held = model.holdout_rows_
    assert not set(known.iloc[held]["patient_id"]) & set(np.delete(known["patient_id"], held))
    assert model.score(known.iloc[held], labels[held]) > 0.95
    with pytest.warns(UserWarning, match="not valid"):
        assert gm.certify(model, known.iloc[held], labels[held]).status == "void"


def test_a_new_patient_is_no_misspelling(clinic):
    with warnings.catch_warnings(action="error"):
        assert len(clinic.predict(parted(patients(3, first=500))[0])) == 24


def test_the_exported_model_tells_known_patients_from_new_ones(clinic, tmp_path):
    gm.export_onnx(clinic, path := tmp_path / "model.onnx")
    X = pd.concat([patients(80, 1), patients(20, 1, first=100)]).drop(columns="y")
    feed = {name: X[[name]].to_numpy(float) for name in X}
    feed["patient_id"] = X[["patient_id"]].to_numpy().astype(str).astype(object)
    (found,) = onnxruntime.InferenceSession(path).run(["probabilities"], feed)
    assert found == pytest.approx(clinic.predict_proba(X), abs=1e-4)


def test_intervals_cover_new_patients_and_stay_narrow_for_known_ones():
    def visits(count, first, seed):
        frame, noise = (
            patients(count, 4, first),
            np.random.default_rng(seed).normal(size=(2, 4 * count)),
        )
        level = np.random.default_rng(first + 1).normal(size=count).repeat(4)
        return parted(frame.assign(day=noise[0], y=frame["height"] + level + 0.1 * noise[1]))

    with search_steps(30):
        model = gm.AutoRegressor().fit(*visits(80, 0, 0))
    for (X, y), widest in ((visits(200, 1000, 1), 8), (visits(80, 0, 2), 1.5)):
        low, high = model.predict_interval(X).T
        assert np.mean((low <= y) & (y <= high)) > 0.8 and np.mean(high - low) < widest


def test_later_rows_are_grouped_by_the_column_of_the_fit(clinic):
    X, y = parted(patients(40, first=500))
    expected = gm.certify(clinic, X, y, groups=X["patient_id"]).bound
    assert gm.certify(clinic, X, y).bound == clinic.recalibrate(X, y).certificate_.bound == expected
    again = patients(80, 1).assign(weight=lambda frame: frame["weight"] + 0.01)
    assert "not for a new 'patient_id'" in str(gm.certify(clinic, *parted(again)))
    mixed = pd.concat([again[:10], patients(40, first=500)])
    assert gm.certify(clinic, *parted(mixed)).bound == expected


def test_a_model_of_groups_that_it_cannot_find_refuses_to_go_without():
    X, y = parted(measured(90))
    model = gm.AutoClassifier("Linear()").fit(X, y, groups=pd.Series(X.index // 2, name="ward"))
    X, y = parted(measured(40, seed=1))
    for renew in (model.recalibrate, lambda *rows: gm.certify(make_pipeline(model), *rows)):
        with pytest.raises(ValueError, match="Give their groups=, or their column 'ward'"):
            renew(X, y)
    assert (
        model.recalibrate(X.assign(ward=X.index // 4 + 99), y).certificate_.details["groups"] == 10
    )


def test_the_command_certifies_by_the_identifier_too(clinic, tmp_path):
    gm.save(clinic, path := tmp_path / "model.gram")
    said = gramian(
        "certify", path, saved(patients(40, first=500), tmp_path / "a.csv"), "--target", "y"
    )
    assert "320 held-out rows in 40 groups" in " ".join(said.out.split())
