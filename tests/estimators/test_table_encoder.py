"""Any estimator on a raw table: in a pipeline, in a file and in ONNX."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import gramian as gm

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "weight (g)": np.where(RNG.random(120) < 0.1, np.nan, RNG.normal(4000, 500, 120)),
        "length": RNG.normal(0.04, 0.005, 120),
        "island": RNG.choice(["Dream", "Biscoe", "Torgersen"], 120),
    }
)
Y = 1 * ((FRAME["length"] > 0.04) ^ (FRAME["island"] == "Dream")).to_numpy()
INPUTS = {name: column.to_numpy()[:, None] for name, column in FRAME.items()}
REVIEWS = pd.DataFrame(
    {"review": [f"the tea was {['bad', 'good'][y]} on day {i} of ours" for i, y in enumerate(Y)]}
)


def test_columns_become_numbers_of_like_size():
    encoder = gm.TableEncoder().set_output(transform="pandas").fit(FRAME)
    found = encoder.transform(FRAME.iloc[:, ::-1].assign(extra=1))
    assert encoder.columns_ == {"weight (g)": "number", "length": "number", "island": "category"}
    assert_array_equal(found["island=dream"], FRAME["island"] == "Dream")
    assert_array_equal(found["weight (g):missing"], FRAME["weight (g)"].isna())
    assert_allclose(found[["weight (g):scaled", "length:scaled"]].std(), 1, atol=0.15)
    assert_array_equal(found["length:scaled"].rank(), FRAME["length"].rank())
    with pytest.warns(UserWarning, match="no training row had"):
        assert (
            not encoder.transform(FRAME.assign(island="Atlantis")).filter(like="=").any(axis=None)
        )
    with pytest.raises(ValueError, match="no column 'length'"):
        encoder.transform(FRAME.drop(columns="length"))


@pytest.mark.parametrize("table", [FRAME, REVIEWS], ids=["mixed", "text"])
def test_a_pipeline_learns_and_is_saved(table, tmp_path):
    pipeline = make_pipeline(gm.TableEncoder(), gm.SVC(C=30), memory=str(tmp_path))
    assert cross_val_score(pipeline, table, Y, cv=3).mean() > 0.85
    gm.save(pipeline.fit(table, Y), tmp_path / "model.gram")
    loaded = gm.load(tmp_path / "model.gram")
    assert_array_equal(loaded.decision_function(table), pipeline.decision_function(table))
    assert len(loaded[0].get_feature_names_out()) == loaded[1].n_features_in_
    assert loaded.memory is None  # A fit would unpickle whatever is in that folder.


@pytest.mark.parametrize(
    "steps", [[], [gm.OneClassSVM(nu=0.2)], [gm.KernelPCA(3), gm.KernelLogisticRegression()]]
)
def test_a_pipeline_is_exported(steps, tmp_path):
    pipeline = make_pipeline(gm.TableEncoder(), *steps).fit(FRAME[:80], Y[:80])
    gm.export_onnx(pipeline, path := tmp_path / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    found, *_ = onnxruntime.InferenceSession(path).run(None, {n: x[80:] for n, x in INPUTS.items()})
    assert_allclose(found, (pipeline.predict if steps else pipeline.transform)(FRAME[80:]), 0, 1e-9)


def test_what_onnx_cannot_hold_is_refused(tmp_path):
    with pytest.raises(ValueError, match="text in 'review'"):
        gm.export_onnx(gm.TableEncoder().fit(REVIEWS), tmp_path / "model.onnx")
    foreign = make_pipeline(gm.TableEncoder(), LogisticRegression()).fit(FRAME, Y)
    with pytest.raises(ValueError, match="not a LogisticRegression"):
        gm.export_onnx(foreign, tmp_path / "model.onnx")


def test_skl2onnx_converts_it_before_another_librarys_estimator():
    pipeline = make_pipeline(gm.TableEncoder(), LogisticRegression()).fit(FRAME, Y)
    converted = to_onnx(pipeline, FRAME[:1].astype({"island": object}), options={"zipmap": False})
    session = onnxruntime.InferenceSession(converted.SerializeToString())
    inputs = dict(zip((own.name for own in session.get_inputs()), INPUTS.values(), strict=True))
    assert_allclose(session.run(None, inputs)[1], pipeline.predict_proba(FRAME), atol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_it_passes_scikit_learns_checks():
    check_estimator(gm.TableEncoder(), expected_failed_checks={"check_fit1d": "It is one column."})
