"""Exported Auto models, run by ONNX Runtime on raw columns, against the models themselves."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from command_line import gramian, plants, saved
from numpy.testing import assert_allclose

import gramian as gm
from benchmarks.export import feed

pytestmark = pytest.mark.filterwarnings("ignore")
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1"


def table(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.lognormal(size=rows),
            "dose in mg/l": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "member": rng.random(rows) < 0.4,
            "day": np.datetime64("2020-01-01") + rng.integers(900, size=rows),
            "colour": rng.choice(["Red", "Émeraude", " dark  blue", None], rows),
            "shop": [f"S{number}" for number in rng.integers(40 + 10 * seed, size=rows)],
            "code": pd.Categorical(rng.choice(["007", "020", "100"], rows)),
            "band": rng.choice(["0%", "1 - 10%", "11 - 23%"], rows),
            "place": list(rng.normal(size=(rows, 3))),
        }
    )
    signal = np.log(frame["size"]) + frame["member"] + (frame["colour"] == "Red")
    return frame, signal + 0.5 * rng.normal(size=rows)


X, SIGNAL = table(240, 0)
NEW = table(60, 1)[0]
NEW.loc[:5, "colour"] = ["RED", "purple", "NA", "", "ÉMERAUDE", "red "]
NEW.loc[6:8, "size"] = [np.nan, 1e9, -3]


def assert_agree(model, rows, folder):
    gm.export_onnx(model, path := folder / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    found = session.run(None, feed(session, rows))
    if hasattr(model, "classes_"):
        names = [output.name for output in session.get_outputs()]
        assert names == ["prediction", "probabilities", "unknown_level"]
        assert found[0].tolist() == model.predict(rows).tolist()
        assert_allclose(found[1], model.predict_proba(rows), atol=1e-5)
    else:
        assert_allclose(found[0], model.predict(rows), rtol=1e-5, atol=1e-5, strict=True)
    return session


@pytest.mark.parametrize(
    ("y", "kernel"), [(SIGNAL, None), (np.exp(SIGNAL), "RBF()"), (SIGNAL, "Linear()")]
)
def test_amounts_from_gaps_and_unseen_levels(y, kernel, tmp_path):
    session = assert_agree(gm.AutoRegressor(kernel).fit(X, y), NEW, tmp_path)
    kinds = {own.name: (own.type, own.shape[1]) for own in session.get_inputs()}
    assert kinds["colour"] == ("tensor(string)", 1) and kinds["day"] == ("tensor(double)", 1)


@pytest.mark.parametrize("model", ["auto", "ridge", "svm", "fda"])
def test_each_machine_with_its_calibration(model, tmp_path):
    y = np.array(["low", "middle", "high"])[np.digitize(SIGNAL, [0, 1.5])]
    fitted = gm.AutoClassifier("RBF()", model=model, class_weight={"low": 3}).fit(X, y)
    assert_agree(fitted, NEW, tmp_path)


def test_a_threshold_decides(tmp_path):
    model = gm.AutoClassifier().fit(X, SIGNAL > 1.5)
    rule = model.with_threshold(cost=9)
    assert (rule.predict(NEW) != model.predict(NEW)).any()
    for own in (model, rule, model.with_threshold(cost=9, positive=False)):
        assert_agree(own, NEW, tmp_path)


def test_text_is_refused_by_its_column(tmp_path):
    with pytest.raises(ValueError, match="text in 'note'"):
        gm.export_onnx(gm.load(FORMAT_1 / "AutoRegressor.gram"), tmp_path / "model.onnx")


def test_the_command_exports_a_model_with_its_gaps(tmp_path):
    frame, model, out = plants(), tmp_path / "model.gram", tmp_path / "model.onnx"
    frame.loc[::7, "width"] = -999
    flags = "--target", "kind", "--drop", "mass", "--na=-999", "--kernel", "RBF()"
    assert gramian("fit", saved(frame, tmp_path / "a.csv"), *flags, "--out", model).status == 0
    answer = gramian("export", model, "--out", out, "--json").json
    assert answer["inputs"] == dict.fromkeys(["width", "length", "noise"], "double") | {
        "soil": "string"
    }
    session = onnxruntime.InferenceSession(out)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["fern", "moss"]
    expected = gm.load(model).predict_proba(frame.replace(-999, np.nan))
    assert_allclose(session.run(["probabilities"], feed(session, frame))[0], expected, atol=1e-5)


def test_a_linear_model_is_exported_by_its_weights(tmp_path):
    columns = ["size", "dose in mg/l", "member"]
    model = gm.AutoRegressor(gm.kernels.Linear().on(columns[::-1])).fit(X[columns], SIGNAL)
    assert_agree(model, NEW[columns], tmp_path)
    assert "Scan" not in {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}


@pytest.mark.parametrize(
    "levels",
    [[10115.0, 20095.0, None], pd.date_range("2020-01-01", periods=3)],
    ids=["code", "day"],
)
def test_levels_are_found_as_a_data_frame_prints_them(levels, tmp_path):
    rows = pd.DataFrame({"level": pd.Categorical(list(levels) * 20)})
    assert_agree(gm.AutoRegressor().fit(rows, np.arange(60) % 3 * 10.0), rows, tmp_path)
