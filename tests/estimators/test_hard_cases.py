"""Kinds of fault that small inputs bring out in kernel libraries, in every estimator they reach."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from estimator_cases import (
    CLASSIFIERS,
    MACHINES,
    REGRESSORS,
    SVMS,
    assert_same_outputs,
    cloud,
    outputs,
    repeatable,
    targets,
    unfitted,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

import gramian as gm
from gramian.kernels import RBF, Laplacian, Matern, Sigmoid, Spectrum

pytestmark = pytest.mark.filterwarnings("error")
X, SIGNAL, X_NEW = cloud(40)


def column(*values):
    return np.array(values, dtype=float)[:, None]


def test_large_offsets_cost_no_digits():
    assert_allclose(RBF(1)(1.7e9 + column(0, 1, 3))[0], [1, 0.606531, 0.011109], atol=1e-6)
    single = (20000 + column(0, 1, 2, 3, 4)).astype(np.float32)
    assert_allclose(gm.KernelPCA(1, kernel="linear").fit(single).eigenvalues_, [10])
    rows = 50000 + column(0, 1, 3, 4)
    model = gm.SVC(kernel="linear", C=10).fit(rows, [0, 0, 1, 1])
    assert_allclose(model.decision_function(rows), [-2, -1, 1, 2], atol=1e-6)
    assert_allclose(rows @ model.coef_[0] + model.intercept_, [-2, -1, 1, 2], atol=1e-4)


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


@pytest.mark.parametrize("kernel", [None, Matern(), Laplacian()], ids=str)
@pytest.mark.parametrize("name", MACHINES)
def test_a_constant_column_changes_no_estimator(name, kernel):
    y, options = targets(name, SIGNAL), {"kernel": kernel}
    wider, wider_new = (np.c_[rows, np.full(len(rows), 2024)] for rows in (X, X_NEW))
    found = outputs(repeatable(name, **options).fit(wider, y), wider_new)
    assert_same_outputs(found, outputs(repeatable(name, **options).fit(X, y), X_NEW), 1e-6)


def test_probabilities_agree_with_a_timid_classifier():
    rows, y = column(0, 1, 2, 10, 11, 12), [0, 0, 0, 1, 1, 1]
    model = gm.SVC(C=0.01, probability=True).fit(rows, y)
    assert model.predict_proba(rows).argmax(1).tolist() == model.predict(rows).tolist() == y


@pytest.mark.parametrize("classes", [2, 3, 6])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_all_outputs_name_the_same_class(name, classes):
    y = np.random.default_rng(0).permutation(len(X)) % classes
    model = unfitted(name, **({"n_components": 1} if name == "KernelFDA" else {})).fit(X, y)
    # Far from every training row, the scores are at their least decided.
    found = outputs(model, np.r_[cloud(500, seed=1)[0], 100 * X])
    scores = found["decision_function"]
    assert_array_equal(scores.argmax(1) if classes > 2 else scores > 0, found["predict"])
    if "predict_proba" in found:
        assert_array_equal(found["predict_proba"].argmax(1), found["predict"])
        assert_allclose(found["predict_proba"].sum(1), 1)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "KernelFDA"])
def test_probabilities_are_calibrated(name):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 900, p=[0.5, 0.3, 0.2])
    centres = np.array([[0, 0], [2, 0], [0, 2.5]])
    rows = centres[y] + rng.normal(size=(900, 2))
    truth = np.exp(-cdist(rows[600:], centres, "sqeuclidean") / 2) * [0.5, 0.3, 0.2]
    model = unfitted(name, kernel="linear", **({"nu": 0.5} if name == "NuSVC" else {}))
    found = model.fit(rows[:600], y[:600]).predict_proba(rows[600:])
    assert np.abs(found - truth / truth.sum(1, keepdims=True)).mean() < 0.04


@pytest.mark.parametrize("names", list(itertools.permutations("abc")))
def test_a_tied_vote_does_not_go_by_name(names):
    rows = [(0, 0), (4, 0), (6, 1), (6, 5), (1, 7), (-1, 3)]
    model = gm.SVC(kernel="linear", C=100).fit(rows, np.repeat(names, 2))
    assert model.predict([(3.25, 3.25)]) == names[2]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_renaming_the_classes_changes_nothing_else(name):
    y, renamed = np.arange(len(X)) % 4, np.array([2, 0, 3, 1])
    first, second = (outputs(unfitted(name).fit(X, labels), X_NEW) for labels in (y, renamed[y]))
    assert_array_equal(renamed[first["predict"]], second["predict"])
    for method in first.keys() - {"predict"}:
        order = slice(None) if method == "transform" else renamed
        assert_allclose(first[method], second[method][:, order], atol=1e-6, err_msg=method)


def test_a_components_sign_does_not_go_by_order():
    rows = column(-2, -1, 0, 1, 2)
    for kernel in ("linear", "rbf"):
        for model in (gm.KernelPCA(1, kernel=kernel), gm.KernelCCA(1, kernel=kernel)):
            scores = [model.fit(r, r).transform([[2]]) for r in (rows, rows[::-1])]
            assert_allclose(*scores)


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


@pytest.mark.parametrize("rank", [None, 5])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("value", [0.0, 7.0])
@pytest.mark.parametrize("name", MACHINES)
def test_rows_that_are_all_the_same_give_a_constant(name, value, kernel, rank):
    rows, model = np.full((12, 2), value), unfitted(name, kernel=kernel, rank=rank)
    with warnings.catch_warnings():
        # Classes that coincide have no margin, which NuSVC reports.
        warnings.filterwarnings("ignore", "NuSVC did not converge")
        model.fit(rows, targets(name, SIGNAL[:12]))
    for method, values in outputs(model, rows).items():
        if values.dtype.kind == "f":
            assert np.abs(values).max() < 1e3 and np.ptp(values, axis=0).max() < 1e-9, method


@pytest.mark.parametrize("rank", [None, 3])
@pytest.mark.parametrize("kernel", [None, "linear"])
@pytest.mark.parametrize("name", [*REGRESSORS, "huber"])
def test_a_constant_target_is_predicted_everywhere(name, kernel, rank):
    model = gm.KernelRidge(loss=name) if name == "huber" else unfitted(name)
    model.set_params(kernel=kernel, rank=rank).fit(column(0, 1, 2, 3, 4), [500] * 5)
    assert_allclose(model.predict(column(2, 9)), 500)


@pytest.mark.parametrize("name", MACHINES)
def test_a_setting_takes_effect_or_is_refused(name):
    y = targets(name, SIGNAL)
    assert unfitted(name, kernel="rbf", gamma=2).fit(X, y).kernel_ == RBF(0.5)
    for setting in ({"gamma": 2}, {"degree": 2}, {"coef0": 2}):
        with pytest.raises(ValueError, match="would have no effect"):
            unfitted(name, kernel=RBF(), **setting).fit(X, y)
    if "kernel_params" in unfitted(name).get_params():
        model = unfitted(name, kernel="rbf", kernel_params={"gamma": 2})
        assert model.fit(X, y).kernel_ == RBF(0.5)
        for wrong in ({"gamma": 3}, {"kernel_params": {"gama": 2}}, {"kernel": "linear"}):
            with pytest.raises(ValueError, match="no effect"):
                unfitted(name, **model.get_params() | wrong).fit(X, y)


def wide_indices(rows):
    matrix = sp.csr_matrix(rows)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def test_sparse_rows_with_wide_indices():
    rows = wide_indices(column(1, 2, 4, 5))
    model = gm.SVC(kernel="linear").fit(rows, [0, 0, 1, 1])
    assert_allclose(model.decision_function(rows), [-2, -1, 1, 2], atol=1e-6)


@pytest.mark.parametrize("landmarks", ["uniform", "pivoted"])
def test_landmarks_of_a_precomputed_matrix(landmarks):
    K = np.outer([1, 2, 3, 4], [1, 2, 3, 4])
    Z = gm.Nystroem("precomputed", n_components=2, landmarks=landmarks).fit_transform(K)
    assert_allclose(Z @ Z.T, K)


@pytest.mark.parametrize("name", MACHINES)
def test_a_matrix_that_is_no_gram_matrix_is_named_for_what_it_is(name):
    lopsided, y = RBF()(X), targets(name, SIGNAL)
    lopsided[3, 30] += 0.1
    faults = {"not symmetric": lopsided, "distances": cdist(X, X), "square": RBF()(X, X[:9])}
    for message, matrix in faults.items():
        with pytest.raises(ValueError, match=message):
            unfitted(name, kernel="precomputed").fit(matrix, y)
    with pytest.raises(ValueError, match="distances"):
        unfitted(name, kernel=cdist).fit(X, y)
    with pytest.raises(ValueError, match="one for each training row"):
        outputs(unfitted(name, kernel="precomputed").fit(RBF()(X), y), RBF()(X_NEW))


@pytest.mark.parametrize("count", [None, 1, 2, 3, 5, 9])
def test_negative_eigenvalues_are_left_out_with_a_warning(count):
    rows = column(-2, -0.5, 1, 3, 4)
    with pytest.warns(UserWarning, match="indefinite") as caught:
        model = gm.KernelPCA(count, kernel=Sigmoid(1, 1)).fit(rows)
    # With one text and one place, the user's own line, Python shows it once.
    assert len({str(w) for w in caught}) == 1 and caught[0].filename == __file__
    assert_allclose(model.eigenvalues_[:2], [3.896, 0.474][:count], atol=1e-3)
    assert (model.eigenvalues_ >= 0).all() and np.isfinite(model.transform(rows)).all()


@pytest.mark.parametrize("name", MACHINES)
def test_every_estimator_reports_an_indefinite_kernel(name):
    with pytest.raises((UserWarning, ValueError), match=r"not positive semi-definite.*RBF"):
        unfitted(name, kernel=Sigmoid(1, 1)).fit(X, targets(name, SIGNAL))


@pytest.mark.parametrize("rank", [None, 4])
@pytest.mark.parametrize("kernel", ["linear", None, "rbf", "poly", Matern()], ids=str)
def test_all_components_map_back_to_the_rows(kernel, rank):
    rows = np.array([(100, 50), (102, 51), (101, 54), (97, 49)])
    model = gm.KernelPCA(kernel=kernel, rank=rank).fit(rows)
    assert_allclose(model.inverse_transform(model.transform(rows)), rows, atol=1e-4)


@pytest.mark.parametrize("kernel", [RBF(0.6), Matern(0.8, 2.5)], ids=str)
def test_preimages_denoise_and_residuals_find_novelty(kernel):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 150)
    ring = np.c_[np.cos(angles), np.sin(angles)]
    model, noisy = gm.KernelPCA(8, kernel=kernel).fit(ring), ring + rng.normal(0, 0.15, ring.shape)
    radii = np.linalg.norm(model.inverse_transform(model.transform(noisy[:30])), axis=1)
    assert np.abs(radii - 1).mean() < 0.04
    assert model.residual([[0, 0], [2, 2]]).min() > model.residual(ring).max()


def test_the_preimage_of_a_string_is_a_training_string():
    words = ["ACGTAC", "AAAAA", "GGGTT", "ACGGT"]
    model = gm.KernelPCA(kernel=Spectrum(2)).fit(words)
    assert model.inverse_transform(model.transform(words)) == words


def test_independent_views_get_no_flattering_score():
    A, B, A_new, B_new = (cloud(n, seed, 5)[0] for seed, n in enumerate([60, 60, 500, 500]))
    assert abs(gm.KernelCCA().fit(A, B).score(A_new, B_new)) < 0.1
    with pytest.warns(UserWarning, match="alpha=0"):
        gm.KernelCCA(alpha=0).fit(A, B)


def test_strings_shorter_than_the_pattern():
    pairs = [("ACGTAC", "ACGTAC"), ("AAAAA", "AAAA"), ("AC", "ACGT")]
    assert [Spectrum(3)([s], [t]).item() for s, t in pairs] == [4, 6, 0]
    assert Spectrum(3).normalized()(["AC"], ["ACGT"]).item() == 0


@pytest.mark.parametrize("options", [{}, {"rank": 60}, {"kernel": "poly"}], ids=str)
def test_the_huber_loss_shrugs_off_outliers(options):
    rows, y, _ = cloud(700)
    spoiled = y[:300].copy()
    spoiled[::20] = 1e9 * np.random.default_rng(0).choice([-1, 1, 1], 15)
    model = gm.KernelRidge(0.3, random_state=0, **options)
    clean = model.fit(rows[:300], y[:300]).score(rows[300:], y[300:])
    model.set_params(loss="huber").fit(rows[:300], spoiled)
    assert model.score(rows[300:], y[300:]) > clean - 0.05


@pytest.mark.parametrize("form", [np.array, sp.csr_array, pd.DataFrame, RBF(2)])
@pytest.mark.parametrize("name", MACHINES)
def test_the_model_and_the_caller_own_their_arrays(name, form):
    rows, y = form(X), targets(name, SIGNAL)
    new, kernel = (form(X_NEW, X), "precomputed") if form == RBF(2) else (X_NEW, None)
    model = unfitted(name, kernel=kernel).fit(rows, y)
    assert abs(rows - form(X)).max().max() == 0 and (y == targets(name, SIGNAL)).all()
    before = outputs(model, new, ["residual"])
    rows *= 0
    y[:] = y[0]
    assert_same_outputs(outputs(model, new, ["residual"]), before)
