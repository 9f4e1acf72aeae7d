"""Certificates for fitted models: their values, their refusals and their wording."""

import dataclasses
import json
import math
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gramian as gm
from gramian import Certificate, bounds, certify
from gramian.bounds import overlap
from gramian.kernels import RBF, Linear, Sigmoid

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TRAINING_METHODS = ["margin", "sharp_margin", "pac_bayes", "compression"]


def blobs(rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    return rng.normal(size=(rows, 2)) + 4 * y[:, None] - 2, y


def always(label, classes=("a", "b")):
    return DummyClassifier(strategy="constant", constant=label).fit(classes, classes)


def rows(count):
    return np.arange(count)[:, None]


ZERO = DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])


def test_error_certificate_and_its_sentence():
    found = certify(always("a"), rows(400), ["a"] * 390 + ["b"] * 10)
    assert (found.bound, found.observed, found.rows) == pytest.approx((0.04203655, 0.025, 400))
    assert str(found) == (
        "Error at most 4.3% on new rows, with 95% confidence (2.5% on 400 held-out rows)."
    )
    assert json.loads(json.dumps(dataclasses.asdict(found)))["details"] == {"errors": 10}


def test_labels_in_any_form():
    y = ["a"] * 30 + ["b"] * 10
    forms = [np.array(y)[:, None], pd.Series(y, dtype="category"), pd.DataFrame({"y": y})]
    assert {certify(always("a"), rows(40), form).observed for form in forms} == {0.25}


def test_per_class_shares_delta_among_the_models_classes():
    model = always("a", ["a", "b", "<c>"])
    found = certify(model, rows(110), ["a"] * 100 + ["b"] * 10, method="per_class")
    best = 1 - (0.05 / 3) ** (1 / 100)
    limits = {label: part.bound for label, part in found.per_class.items()}
    assert limits == pytest.approx({"a": best, "b": 1, "<c>": 1})
    assert found.bound == pytest.approx((best + 2) / 3)
    assert "<c>" not in found._repr_html_() and "no held-out rows" in str(found)


def test_each_group_counts_once():
    groups = np.repeat(np.arange(100), 500)
    wrong = np.tile(np.arange(500), 100) < groups
    found = certify(always("a"), rows(50_000), np.where(wrong, "b", "a"), groups=groups)
    assert found.bound == pytest.approx(0.1504001, abs=1e-6)
    assert "in 100 groups" in str(found)


def test_refit_adds_the_disagreement():
    class Threshold(DummyClassifier):
        def predict(self, X):
            return np.where(X[:, 0] < -1985, "b", "a")

    refit, y = Threshold().fit([0, 1], ["a", "b"]), ["a"] * 390 + ["b"] * 10
    options = {"method": "refit", "reference": always("a")}
    found = certify(refit, rows(400), y, unlabelled=-1 - rows(2000), **options)
    assert found.bound == pytest.approx(0.05783426, abs=1e-6)
    with pytest.warns(UserWarning, match="unlabelled rows are the held-out rows"):
        certify(refit, rows(400), y, unlabelled=rows(400), **options)


def test_regression_certificates():
    y = np.arange(1, 101) * np.resize([1, -1], 100)
    assert certify(ZERO, rows(100), y).bound == 96
    too_few = certify(ZERO, rows(28), y[:28])
    assert too_few.bound == math.inf and too_few.vacuous and "too few" in str(too_few)
    y = 3 * np.sqrt(np.arange(100) / 500)
    clipped = certify(ZERO, rows(100), y, method="clipped", clip=3)
    assert clipped.bound == pytest.approx(3 * math.sqrt(0.1504001), abs=1e-6)
    assert certify(ZERO, rows(100), y + 1e9, method="clipped", clip=3).vacuous


def test_copies_in_a_group_add_nothing_to_a_regression_certificate():
    groups = np.repeat(np.arange(100), 1 + 9 * (np.arange(100) < 50))
    found = certify(ZERO, groups[:, None], groups, groups=groups)
    limits = [bounds.betting_bound(np.arange(100) > found.bound - less) for less in (0, 1)]
    assert limits[0] <= 0.1 < limits[1]


def test_false_alarms():
    X, fresh = blobs(80)[0], blobs(100, 1)[0]
    detector = svm.OneClassSVM(nu=0.2).fit(X)
    alarms = (detector.predict(fresh) == -1).sum()
    assert certify(detector, fresh).bound == bounds.clopper_pearson(alarms, 100)


def test_kernel_pca_residual():
    X, fresh, kernel = blobs(80)[0], blobs(100, 1)[0], RBF(2)
    pca = gm.KernelPCA(4, kernel=kernel).fit(X)
    limit = 1 + kernel(X).mean()
    expected = limit * bounds.betting_bound(pca.residual(fresh) / limit)
    assert certify(pca, fresh).bound == pytest.approx(expected)
    landmarks = gm.KernelPCA(4, kernel=kernel, rank=20).fit(X)
    limit = (1 + math.sqrt(landmarks.kernel_mean_)) ** 2
    assert certify(landmarks, fresh).details["limit"] == pytest.approx(limit)
    linear = gm.KernelPCA(1, kernel=Linear()).fit(X)
    with pytest.raises(ValueError, match="no known upper limit"):
        certify(linear, fresh)
    expected = 2 * bounds.betting_bound(np.minimum(linear.residual(fresh) / 2, 1))
    assert certify(linear, fresh, method="clipped", clip=2).bound == pytest.approx(expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gm.SVC(),
        lambda: gm.KernelRidge(),
        lambda: make_pipeline(StandardScaler(), gm.SVC()),
        lambda: svm.SVC(C=0.01),
    ],
)
def test_training_rows_are_noticed(make):
    X, y = blobs(400)
    model = make().fit(X[:200], y[:200])
    assert certify(model, X[200:], y[200:]).notes == ()
    for part in (slice(200), slice(150, 400)):
        with pytest.warns(UserWarning, match="evidently trained") as caught:
            found = certify(model, X[part], y[part])
        assert found.status == "void" and found.vacuous and found.bound >= 1
        assert caught[0].filename == __file__


@pytest.mark.parametrize("columns", [3, 6, 8, 12])
@pytest.mark.parametrize("make", [lambda: gm.SVC(C=100), lambda: svm.SVC(C=100)])
def test_natural_repeats_raise_no_alarm(make, columns):
    X = 1.0 * (np.random.default_rng(0).random((800, columns)) < 0.4)
    y = X @ np.arange(1, columns + 1) > columns * (columns + 1) / 5
    found = certify(make().fit(X[:400], y[:400]), X[400:], y[400:])
    assert "recur by nature" in str(found) and "not valid" not in str(found)


def test_unknown_labels_count_as_errors():
    with pytest.warns(UserWarning, match="never seen the label of 1 "):
        assert certify(always("a"), rows(4), ["a", "a", "a", "z"]).observed == 0.25


def test_training_bounds_equal_the_formulas_on_an_independent_fit():
    X, y = blobs(1500)
    peer = svm.SVC(gamma=0.125, tol=1e-6).fit(X, y)
    a, margins = peer.dual_coef_[0], (2 * y - 1) * peer.decision_function(X)
    norm = math.sqrt(a @ RBF(2)(peer.support_vectors_) @ a + peer.intercept_[0] ** 2 / 0.25)
    kappa = math.sqrt(1.25)
    expected = {
        "margin": bounds.margin_bound(margins / norm, kappa=kappa),
        "sharp_margin": bounds.margin_bound(margins / norm, kappa=kappa, sharp=True),
        "pac_bayes": bounds.pac_bayes_bound(margins / norm / kappa),
        "compression": bounds.compression_bound(len(a), 1500),
    }
    model = gm.SVC(kernel=RBF(2), tol=1e-6).fit(X, y)
    found = {method: certify(model, X, y, method=method).bound for method in expected}
    assert found == pytest.approx(expected, rel=1e-3)
    assert max(found.values()) < 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: gm.SVC(kernel=Linear()),
        lambda: gm.SVC(kernel=RBF(2), rank=20),
        lambda: gm.NuSVC(kernel=RBF(2), nu=0.1),
        lambda: gm.KernelRidgeClassifier(kernel=RBF(2)),
        lambda: gm.KernelRidgeClassifier(kernel=Linear()),
        lambda: gm.KernelFDA(kernel=RBF(2)),
    ],
)
def test_margins_serve_any_sign_of_one_function(make):
    X, y = blobs(500)
    dense = certify(make().fit(X, y), X, y, method="pac_bayes")
    assert 0.02 < dense.bound < 0.5
    X = sp.csr_array(X)
    sparse = certify(make().fit(X, y), X, y, method="pac_bayes")
    assert sparse.bound == pytest.approx(dense.bound, rel=0.05)


def test_a_fit_that_moves_the_origin_is_judged_at_the_fixed_one():
    X, y = blobs(500)
    X = np.c_[X + np.array([3, 0]), np.full(500, 2.0)]
    model = gm.SVC(kernel="linear", tol=1e-6).fit(X, y)
    assert model.function_.kernel != model.kernel_
    norm = math.hypot(*model.coef_[0], 2 * model.intercept_[0])
    assert certify(model, X, y, method="margin").details["norm"] == pytest.approx(norm)
    with pytest.raises(ValueError, match="moved the linear kernel's origin"):
        certify(gm.SVC(kernel="linear", rank=2).fit(X, y), X, y, method="margin")


@pytest.mark.parametrize("method", TRAINING_METHODS)
def test_memorising_is_labelled_vacuous(method):
    X, y = blobs(60)[0], blobs(60, 1)[1]
    found = certify(gm.SVC(kernel=RBF(1e-3), C=1e3).fit(X, y), X, y, method=method)
    assert (found.observed, found.bound, found.vacuous) == (0, 1, True)
    assert "vacuous" in str(found)


def test_compression_keeps_the_rows_that_fix_the_bias():
    X, y = [[-9], [-6], [-1], [1], [5], [9]], [0, 0, 0, 1, 1, 1]
    model = gm.SVC(kernel=Linear(), C=0.15).fit(X, y)
    assert len(model.support_) == 2
    assert certify(model, X, y, method="compression").details == {"kept": 4}


@pytest.mark.parametrize(
    ("make", "method", "reason"),
    [
        (lambda X: gm.SVC(), "margin", "bandwidth came from"),
        (lambda X: gm.SVC(kernel="rbf", gamma="scale"), "compression", "bandwidth came from"),
        (lambda X: gm.SVC(kernel=(RBF() + RBF(3)).resolve(X)), "margin", "bandwidth came from"),
        (lambda X: gm.SVC(kernel=Sigmoid(0.01)), "pac_bayes", "positive semi-definite"),
        (lambda X: make_pipeline(StandardScaler(), gm.SVC(kernel=RBF(1))), "margin", "Steps"),
        (lambda X: gm.SVC(kernel=RBF(1), class_weight="balanced"), "compression", "balanced"),
        (lambda X: gm.SVC(kernel=RBF(1), rank=9), "compression", "landmarks"),
        (lambda X: gm.NuSVC(kernel=RBF(1)), "compression", "only SVC"),
    ],
)
def test_failed_conditions_are_refused(make, method, reason):
    X, y = blobs(60)
    with warnings.catch_warnings(action="ignore"):
        model = make(X).fit(X, y)
    with pytest.raises(ValueError, match=reason):
        certify(model, X, y, method=method)


def test_training_bounds_need_the_training_rows_as_drawn():
    X, y = blobs(60)
    model = gm.SVC(kernel=RBF().resolve(blobs(30, 1)[0])).fit(X, y)
    forwards = certify(model, X, y, method="compression").bound
    assert certify(model, X[::-1], y[::-1], method="compression").bound == forwards < 1
    with pytest.raises(ValueError, match="all and only them"):
        certify(model, X[:50], y[:50], method="margin")
    with pytest.raises(ValueError, match="two classes"):
        certify(model.fit(X, np.arange(60) % 3), X, np.arange(60) % 3, method="margin")
    X = StandardScaler().fit_transform(X)
    with pytest.raises(ValueError, match="standardised on these very rows"):
        certify(gm.SVC(kernel=RBF(1)).fit(X, y), X, y, method="margin")


def test_printed_bounds_are_rounded_up():
    assert "at most 12.4% " in str(Certificate(0.123001, 0.1, 100, 0.05))
    assert "at most 12.3% " in str(Certificate(0.123, 0.1, 100, 0.05))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: certify(always("a"), rows(3), ["a", "b"]), "3 rows, but y has 2"),
        (lambda: certify(always("a"), rows(2), [0, 1]), "spelling and type"),
        (lambda: certify(always("a"), rows(2), ["a", None]), "missing values"),
        (lambda: certify(always("a"), rows(2)), "need the true values"),
        (lambda: certify(always("a"), rows(1), ["a"], 95), "delta"),
        (lambda: certify(always("a"), rows(1), ["a"], method="best"), "must be one of"),
        (lambda: certify(ZERO, rows(2), [1, np.nan]), "NaN"),
        (lambda: certify(ZERO, rows(2), [1, 2], method="margin"), "for classifiers"),
        (lambda: certify(ZERO, rows(2), [1, 2], method="clipped"), "needs clip="),
        (lambda: certify(ZERO, rows(2), [1, 2], clip=1), "applies only"),
        (lambda: certify(gm.SVC(), rows(2), [0, 1], method="margin"), "not fitted"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_merged_hashes_keep_natural_repeats_and_count_the_same_rows_once():
    first, second = np.sort(np.random.default_rng(0).integers(500, size=(2, 300), dtype=np.uint64))
    both = overlap.merged(first, second)
    assert both.tolist() == sorted([*first, *second]) == overlap.merged(both, second).tolist()
