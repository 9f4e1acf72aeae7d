"""Support vector machines on the small inputs that bring out faults."""

import itertools
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from estimator_cases import (
    SVMS,
    cloud,
    column,
    targets,
    unfitted,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

import gramian as gm
from gramian.kernels import RBF

pytestmark = pytest.mark.filterwarnings("error")
X, SIGNAL, X_NEW = cloud(40)


def test_a_badly_scaled_fit_ends():
    rows = 2**17 * column(0, 1, 2, 3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = gm.SVC(kernel="linear").fit(rows, [0, 1, 0, 1])
    if model.plan_.converged:
        assert_allclose(model.decision_function(rows), [-1, -1 / 3, 1 / 3, 1], atol=1e-3)
    else:
        assert caught[0].category is ConvergenceWarning and "scale" in str(caught[0].message)


@pytest.mark.parametrize("name", SVMS)
def test_every_machine_that_stops_early_says_so(name):
    with pytest.warns(ConvergenceWarning, match="scale"):
        model = unfitted(name, kernel=1e12 * RBF(9), max_iter=3).fit(X, targets(name, SIGNAL))
    assert not model.plan_.converged and model.fit_status_ == 1


@pytest.mark.parametrize("kernel", ["linear", lambda A, B: A @ B.T, "precomputed"])
def test_rows_without_weight_keep_their_places(kernel):
    rows = column(9, 8, -2, -1, 1, 2)
    rows = rows @ rows.T if kernel == "precomputed" else rows
    model = gm.SVC(kernel=kernel, C=10).fit(rows, [0, 1, 0, 0, 1, 1], [0, 0, 1, 1, 1, 1])
    assert_allclose(model.decision_function(rows[2:]), [-2, -1, 1, 2], atol=1e-6)
    assert model.support_.tolist() == [3, 4]


def test_weights_count_in_the_default_bandwidth():
    rows = column(0, 1, 2, 3, 8)
    model = gm.SVC().fit(rows, [0, 0, 1, 1, 0], [6, 6, 6, 6, 1])
    assert_allclose(model.decision_function(rows), [-1.7441, -1, 1, 1.3347, -1], atol=1e-4)


def test_a_constant_column_changes_no_classifier():
    rows, y = column(*range(8)), [0, 0, 1, 1, 1, 1, 0, 0]
    wider = np.c_[rows, np.full(8, 2024)]
    found = gm.SVC().fit(wider, y).decision_function(wider)
    assert_allclose(found, gm.SVC().fit(rows, y).decision_function(rows), atol=1e-9)


def test_probabilities_agree_with_a_timid_classifier():
    rows, y = column(0, 1, 2, 10, 11, 12), [0, 0, 0, 1, 1, 1]
    model = gm.SVC(C=0.01, probability=True).fit(rows, y)
    assert model.predict_proba(rows).argmax(1).tolist() == model.predict(rows).tolist() == y


@pytest.mark.parametrize("names", list(itertools.permutations("abc")))
def test_a_tied_vote_does_not_go_by_name(names):
    rows = [(0, 0), (4, 0), (6, 1), (6, 5), (1, 7), (-1, 3)]
    model = gm.SVC(kernel="linear", C=100).fit(rows, np.repeat(names, 2))
    assert model.predict([(3.25, 3.25)]) == names[2]


def test_a_tube_that_covers_all_targets_gives_a_constant_and_a_warning():
    with pytest.warns(UserWarning, match="covers all of y"):
        model = gm.SVR().fit(column(0, 1, 2, 3, 4), [0.01, 0.02, 0.03, 0.04, 0.09])
    assert_allclose(model.predict(column(0, 2, 9)), 0.05)


@pytest.mark.parametrize("nu", [0.5, 0.05, 0.01, 1e-5])
@pytest.mark.parametrize(("count", "rank"), [(50, None), (50, 10), (700, None)])
def test_one_class_flags_at_most_nu(nu, count, rank):
    rows = cloud(count, width=2)[0]
    model = gm.OneClassSVM(nu=nu, rank=rank, random_state=0).fit(rows)
    assert np.mean(model.predict(rows) == -1) <= nu


def wide_indices(rows):
    matrix = sp.csr_matrix(rows)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def test_sparse_rows_with_wide_indices():
    rows = wide_indices(column(1, 2, 4, 5))
    model = gm.SVC(kernel="linear").fit(rows, [0, 0, 1, 1])
    assert_allclose(model.decision_function(rows), [-2, -1, 1, 2], atol=1e-6)


@pytest.mark.parametrize("size", [1e-4, 1, 1e4])
def test_an_infinite_price_gives_the_hard_margin(size):
    rows = size * column(0, 1, 1.001, 4)
    model = gm.SVC(kernel="linear", C=float("inf")).fit(rows, [0, 0, 1, 1], [1, 1e-9, 5, 1])
    assert_allclose(model.decision_function(rows), [-2001, -1, 1, 5999], rtol=1e-5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("name", "y"), [("SVC", SIGNAL > 0.5), ("SVC", np.digitize(SIGNAL, [0, 1])), ("SVR", SIGNAL)]
)
def test_an_infinite_price_gives_the_original_function(name, y):
    options = {"C": np.inf, "gamma": 1.0, "tol": 1e-6}
    found, expected = (getattr(home, name)(**options).fit(X, y) for home in (gm, svm))
    assert_array_equal(found.support_, expected.support_)
    assert_allclose(found.dual_coef_, expected.dual_coef_, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("name", "fault"), [("SVC", "cannot separate"), ("SVR", "within epsilon")])
@pytest.mark.parametrize(
    ("kernel", "rows"), [("linear", X), ("rbf", np.r_[X[:-1], X[:1]]), ("rbf", 0 * X)]
)
def test_an_infinite_price_is_refused_where_rows_need_slack(name, fault, kernel, rows):
    with pytest.raises(ValueError, match=f"C=inf.*{fault}.*finite C"):
        getattr(gm, name)(C=np.inf, kernel=kernel).fit(rows, np.arange(len(X)) % 2)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_pairs_that_share_their_classes_own_matrices_give_the_original_scores(kernel):
    rows, signal, new = cloud(2100)
    y, options = np.digitize(signal, [-1, 0, 0.7, 1.5]), {"gamma": 0.3, "coef0": 1, "tol": 1e-4}
    found, expected = (
        home.SVC(kernel=kernel, decision_function_shape="ovo", **options).fit(rows, y)
        for home in (gm, svm)
    )
    assert_allclose(found.decision_function(new), expected.decision_function(new), atol=0.02)
