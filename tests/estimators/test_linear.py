"""Linear models: on sparse rows, on unscaled columns, and scikit-learn's two linear SVMs."""

import inspect
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import gramian as gm
from gramian.gram import KernelGram
from gramian.gram.sparse import SparseGram
from gramian.kernels import Linear, Tfidf
from gramian.solvers.svm import qp

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
X = sp.random_array((480, 700), density=0.03, random_state=0, format="csr")
SIGNAL = X @ np.random.default_rng(0).normal(size=700) + 3
LABELS, WEIGHTS = np.digitize(SIGNAL, [1, 3.5]), np.linspace(0.2, 3, 480)


@pytest.fixture
def no_tiles(monkeypatch):
    for kind in (KernelGram, SparseGram):
        monkeypatch.setattr(kind, "_tile", None)


def values(model, rows=X):
    return getattr(model, "decision_function", model.predict)(rows)


@pytest.mark.usefixtures("no_tiles")
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_an_svm_on_sparse_rows_finds_libsvms_optimum_without_a_kernel_value(name):
    y, nu = LABELS if "SVC" in name else SIGNAL, {"nu": 0.3} if name[0] != "S" else {}
    ours = getattr(gm, name)(kernel="linear", tol=1e-4, **nu).fit(X, y, WEIGHTS)
    peer = getattr(svm, name)(kernel="precomputed", tol=1e-7, **nu)
    K = (X @ X.T).toarray()
    assert_allclose(values(ours), values(peer.fit(K, y, WEIGHTS), K), atol=1e-3)


@pytest.mark.usefixtures("no_tiles")
@pytest.mark.parametrize(
    ("ours", "peer", "y"),
    [
        (gm.KernelRidge(0.1), linear_model.Ridge(0.1), SIGNAL),
        (gm.KernelRidgeClassifier(), linear_model.RidgeClassifier(), LABELS),
        (
            gm.KernelLogisticRegression(10, tol=1e-6),
            linear_model.LogisticRegression(C=10, tol=1e-9, solver="newton-cg"),
            LABELS,
        ),
    ],
)
def test_ridge_and_logistic_regression_do_too(ours, peer, y):
    ours.set_params(kernel="linear").fit(X, y, WEIGHTS)
    assert_allclose(ours.coef_, peer.fit(X.toarray(), y, WEIGHTS).coef_, atol=1e-4)
    assert_allclose(values(ours), values(peer), atol=1e-4)


@pytest.mark.parametrize("kernel", [3 * Linear().normalized(), Tfidf()], ids=["cosine", "words"])
def test_other_kernels_with_sparse_features(kernel):
    texts = [" ".join(f"w{word}" for word in row) for row in np.split(X.indices, X.indptr[1:-1])]
    rows = texts if isinstance(kernel, Tfidf) else X
    ours = gm.SVC(kernel=kernel, tol=1e-5).fit(rows, LABELS > 1)
    K = ours.kernel_(rows)
    peer = svm.SVC(kernel="precomputed", tol=1e-7).fit(K, LABELS > 1)
    assert "coordinate descent" in ours.plan_.solver
    assert_allclose(values(ours, rows), values(peer, K), atol=1e-3)


@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR"])
def test_unscaled_columns_reach_the_optimum(name, monkeypatch):
    monkeypatch.setattr(qp, "_MORE_STEPS", 0)
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(300, 6))
    rows, y = plain * [5000, 30, 1, 1, 1, 1], plain.sum(1) + rng.normal(size=300)
    y = np.sign(y) if name == "SVC" else y
    model = getattr(gm, name)(kernel="linear").fit(rows, y)
    w, coef, errors = model.coef_[0], model.dual_coef_[0], y - values(model, rows)
    # The primal objective meets the dual one, and only the optimum does that.
    dual = coef @ y[model.support_] - w @ w / 2
    if name == "SVC":
        losses = (y * errors).clip(0).sum()
    elif name == "SVR":
        losses, dual = (abs(errors) - 0.1).clip(0).sum(), dual - 0.1 * abs(coef).sum()
    else:
        losses = np.sort(abs(errors))[150:].sum()
    assert abs(coef.sum()) < 1e-9 and abs(coef).max() <= 1
    assert w @ w / 2 + losses == pytest.approx(dual, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "y"),
    [
        ("LinearSVC", {"class_weight": {"b": 2}}, np.array(list("abc"))[LABELS]),
        ("LinearSVC", {"penalty": "l1", "fit_intercept": False}, LABELS > 1),
        ("LinearSVR", {"epsilon": 0.1, "C": 0.1, "intercept_scaling": 3}, SIGNAL),
    ],
)
def test_the_linear_svms_are_scikit_learns_and_save_and_export(name, options, y, tmp_path):
    ours, peer = (getattr(m, name)(random_state=0, **options).fit(X, y, WEIGHTS) for m in (gm, svm))
    assert_array_equal(ours.coef_, peer.coef_, strict=True)
    assert_array_equal(ours.intercept_, peer.intercept_)
    gm.save(ours, tmp_path / "model.gram")
    loaded = gm.load(tmp_path / "model.gram")
    assert loaded.get_params() == ours.get_params()
    for rows in (X, X.toarray(), pd.DataFrame(X[:2].toarray())):
        assert_allclose(values(loaded, rows), values(peer, rows), atol=1e-12)
    gm.export_onnx(loaded, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (found,) = session.run(["prediction"], {session.get_inputs()[0].name: X.toarray()})
    assert found.tolist() == pytest.approx(peer.predict(X).tolist())


@pytest.mark.parametrize("name", ["LinearSVC", "LinearSVR"])
def test_the_linear_svms_arguments_and_checks(name):
    theirs, ours = (inspect.signature(getattr(m, name)).parameters for m in (svm, gm))
    assert ours.keys() - theirs.keys() == {"n_jobs", "memory_limit"}
    assert all((ours[n].kind, ours[n].default) == (p.kind, p.default) for n, p in theirs.items())
    with pytest.warns(ConvergenceWarning):
        assert not getattr(gm, name)(max_iter=1).fit(X, LABELS).plan_.converged


@pytest.mark.parametrize("name", ["LinearSVC", "LinearSVR"])
def test_check_estimator(name):
    warnings.simplefilter("ignore")
    results = check_estimator(getattr(gm, name)(), on_fail=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    # scikit-learn's own fail these too: LIBLINEAR stops short of the optimum.
    assert all("sample_weight_equivalence" in check for check in failed), failed
