"""Exported models, run by ONNX Runtime, against the models themselves."""

import importlib

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from estimator_cases import MACHINES, fitted
from kernel_cases import NUMERIC, numbers, smallest, strings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import j0
from skl2onnx import to_onnx
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gramian as gm
from gramian.kernels import RBF, Custom, Linear, Radial, Spectrum

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, NEW = numbers(60), numbers(25, seed=1)
SIGNAL = X @ [1, 0.5, 0.2] / 2


class Bessel(Radial):
    def profile(self, r2, xp):
        return j0(xp.sqrt(r2))


def run(model, inputs):
    session = onnxruntime.InferenceSession(model)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


@pytest.fixture
def exported(tmp_path):
    def outputs(model, inputs):
        gm.export_onnx(model, path := tmp_path / "model.onnx")
        onnx.checker.check_model(path, full_check=True)
        return run(path, inputs)

    return outputs


def assert_agree(found, model, rows, tolerance=1e-7):
    expected = (model.predict if hasattr(model, "predict") else model.transform)(rows)
    if expected.dtype.kind == "f":
        assert_allclose(
            found["prediction"], expected, atol=tolerance * np.abs(expected).max(), strict=True
        )
    else:
        assert found["prediction"].tolist() == expected.tolist()
    if hasattr(model, "predict_proba"):
        assert_allclose(found["probabilities"], model.predict_proba(rows), atol=10 * tolerance)


# Beside a constant of 1e50 a fit is all rounding, which two orders of summing do not share.
TRACED = [k for k in NUMERIC if not isinstance(k, Custom) and k != 1e50 + RBF(1)]


@pytest.mark.parametrize("kernel", TRACED, ids=str)
def test_every_kernel_on_numbers(kernel, exported):
    for own in (kernel, kernel.normalized()) if kernel.psd != "unknown" else [kernel]:
        model = gm.SVR(kernel=own, epsilon=0.01, max_iter=200).fit(X, SIGNAL)
        assert_agree(exported(model, {"X": NEW}), model, NEW)


@pytest.mark.parametrize(
    "options", [{}, {"rank": 12}, {"kernel": "linear"}, {"kernel": "poly"}], ids=str
)
@pytest.mark.parametrize("name", MACHINES)
def test_every_estimator(name, options, exported):
    model = fitted(name, X, SIGNAL, **options)
    # Coefficients of a tiny penalty cancel, and each runtime sums them in its own order.
    assert_agree(exported(model, {"X": NEW}), model, NEW, 1e-6)


@pytest.mark.parametrize("labels", [SIGNAL > 0.8, np.arange(60) % 5 * 10, np.sign(SIGNAL - 0.8)])
@pytest.mark.parametrize("model", [gm.SVC(probability=True), gm.SVC(), gm.KernelFDA()], ids=str)
def test_two_classes_and_many(model, labels, exported):
    assert_agree(exported(model.fit(X, labels), {"X": NEW}), model, NEW)


def test_frames_sparse_rows_offsets_and_several_targets(exported):
    frame, new = (pd.DataFrame(rows + 1e9, columns=list("abc")) for rows in (X, NEW))
    kernel = (RBF().on("c") * Linear(1e9).on(0)).normalized().on(["b", "c"]) + RBF(1e-3)
    model = gm.KernelRidge(kernel=kernel).fit(frame, X[:, :2])
    assert_agree(exported(model, {"X": new.to_numpy()}), model, new)
    model = gm.SVR().fit(sp.csr_array(X), SIGNAL)
    assert_agree(exported(model, {"X": NEW}), model, NEW)


@pytest.mark.parametrize(
    ("kernel", "rows", "reason"),
    [
        (Spectrum(2), strings(60), "Spectrum, which reads strings"),
        (RBF() + Custom(smallest), X, "your own Python code"),
        (Bessel(1), X, "your own Python code"),
        (RBF().warp(lambda rows: rows / 2), X, "a Python function"),
        ("precomputed", X @ X.T, "precomputed"),
    ],
)
def test_what_has_no_formula_is_refused(kernel, rows, reason, tmp_path):
    with pytest.raises(ValueError, match=reason):
        gm.export_onnx(gm.SVR(kernel=kernel).fit(rows, SIGNAL), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("opset", [None, 12])
@pytest.mark.parametrize(
    ("name", "arguments", "y", "options"),
    [
        ("SVC", {"probability": False}, 1 * (SIGNAL > 0.8), None),
        ("SVC", {"probability": True}, np.array(list("abc"))[np.arange(60) % 3], None),
        ("SVC", {"probability": True}, 1 * (SIGNAL > 0.8), {"zipmap": False}),
        ("SVR", {}, SIGNAL, None),
        ("OneClassSVM", {}, None, None),
    ],
)
def test_a_pipeline_converts_as_with_scikit_learn(name, arguments, y, options, opset):
    new = NEW.astype(np.float32)
    pipelines = [
        make_pipeline(StandardScaler(), getattr(home, name)(**arguments)).fit(X, y)
        for home in (gm, svm)
    ]
    ours, theirs = (
        run(
            to_onnx(p, new[:1], options=options, target_opset=opset).SerializeToString(), {"X": new}
        )
        for p in pipelines
    )
    assert list(ours) == list(theirs)
    for found, expected in zip(ours.values(), theirs.values(), strict=True):
        assert (type(found), np.shape(found), np.asarray(found).dtype) == (
            type(expected),
            np.shape(expected),
            np.asarray(expected).dtype,
        )
    first, *others = ours.values()
    check = assert_array_equal if others else lambda a, b: assert_allclose(a, b, atol=1e-5)
    check(first.ravel(), pipelines[0].predict(new))
    if arguments.get("probability"):
        assert_allclose(pd.DataFrame(others[0]), pipelines[0].predict_proba(new), atol=1e-5)


@pytest.mark.parametrize(
    "wrapped",
    [
        GridSearchCV(gm.KernelLogisticRegression(), {"C": [1, 3]}, cv=2),
        CalibratedClassifierCV(gm.SVC(), cv=2),
        VotingClassifier(
            [("svm", gm.SVC(probability=True))], voting="soft", flatten_transform=False
        ),
    ],
    ids=["search", "calibrated", "voting"],
)
def test_a_wrapped_classifier_converts(wrapped):
    importlib.import_module("gramian.files.onnx.pipelines")
    new, y = NEW.astype(np.float32), np.array(list("abc"))[np.digitize(SIGNAL, [-0.3, 0.3])]
    labels, shares = run(
        to_onnx(wrapped.fit(X, y), new[:1]).SerializeToString(), {"X": new}
    ).values()
    assert_array_equal(labels, wrapped.predict(new))
    assert_allclose(pd.DataFrame(shares), wrapped.predict_proba(new), atol=1e-5)


def test_a_class_that_skl2onnx_has_not_met_converts():
    model = type("Own", (gm.KernelLogisticRegression,), {})().fit(X, 1 * (SIGNAL > 0))
    new = NEW.astype(np.float32)
    found = run(to_onnx(model, new[:1]).SerializeToString(), {"X": new})
    assert_allclose(pd.DataFrame(found["output_probability"]), model.predict_proba(new), atol=1e-5)
