"""SVCCV and SVRCV against GridSearchCV, which fits every setting to every fold afresh."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from estimator_cases import assert_same_outputs, cloud, outputs, skip_if_the_peer_ignores_weights
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.cross_decomposition import PLSRegression
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer, hinge_loss, make_scorer, median_absolute_error
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    TimeSeriesSplit,
)

import gramian as gm
from gramian import SVCCV, SVRCV
from gramian.kernels import RBF, Custom, Matern, Spectrum

pytestmark = pytest.mark.filterwarnings("error", "ignore::FutureWarning")
X, SIGNAL, X_NEW = cloud(90)
TWO, FOUR = SIGNAL > 0.5, np.array(list("dcba"))[np.digitize(SIGNAL, [-0.4, 0.4, 1.2])]
WEIGHTS = np.random.default_rng(0).integers(0, 4, 90)
CS, GAMMAS = [10, 0.3], [0.1, 0.8]


def assert_same_search(found, expected, tolerance=1e-5):
    assert found.cv_results_["params"] == expected.cv_results_["params"]
    keys = [key for key in expected.cv_results_ if "_test_" in key and "rank" not in key]
    assert keys
    for key in keys:
        assert_allclose(found.cv_results_[key], expected.cv_results_[key], atol=tolerance)
    assert (found.best_params_, found.n_splits_) == (expected.best_params_, expected.n_splits_)
    assert found.best_score_ == pytest.approx(expected.best_score_, abs=tolerance)


def margin(model, X, y, sample_weight=None):
    """A score that every digit of the function has a say in, and that asks about other rows too."""
    values = np.abs(model.decision_function(X)).reshape(len(y), -1).mean(1)
    return np.average(values, weights=sample_weight) + model.decision_function(X[:2]).mean()


@pytest.mark.parametrize(
    ("y", "options", "search", "weights"),
    [
        (TWO, {}, {}, None),
        (
            TWO,
            {},
            {"scoring": "roc_auc", "cv": ShuffleSplit(2, train_size=40, random_state=0)},
            None,
        ),
        (TWO, {"class_weight": {True: 3}}, {"scoring": margin}, WEIGHTS + 1),
        (FOUR, {}, {"scoring": "f1_macro"}, WEIGHTS + 1),
        (FOUR, {}, {"scoring": margin, "cv": KFold(2)}, WEIGHTS + np.abs(X[:, 1])),
        (SIGNAL, {"epsilon": 0.2}, {}, None),
        (SIGNAL, {}, {"scoring": "neg_mean_absolute_error", "cv": TimeSeriesSplit(2)}, WEIGHTS),
    ],
)
def test_the_scores_are_those_of_the_original_grid_search(y, options, search, weights):
    if weights is not None:
        skip_if_the_peer_ignores_weights()
    search, options = {"cv": 3} | search, options | {"tol": 1e-8}
    tuned, original = (SVRCV, svm.SVR()) if y is SIGNAL else (SVCCV, svm.SVC(break_ties=True))
    expected = GridSearchCV(original.set_params(**options), {"C": CS, "gamma": GAMMAS}, **search)
    expected.fit(X, y, **{} if weights is None else {"sample_weight": weights})
    options = ({"epsilon": 0.1} if y is SIGNAL else {}) | options
    found = tuned(Cs=CS, gammas=GAMMAS, **options, **search).fit(X, y, weights)
    assert_same_search(found, expected)
    assert_array_equal(
        found.cv_results_["rank_test_score"], expected.cv_results_["rank_test_score"]
    )
    assert_same_outputs(outputs(found, X_NEW), outputs(expected, X_NEW), 1e-4)


def test_classes_are_balanced_within_each_fold():
    # A small C would put every coefficient on its bound, and leave the bias free to differ.
    options, grid = {"class_weight": "balanced", "tol": 1e-8}, {"C": [10, 30], "gamma": [0.8]}
    expected = GridSearchCV(svm.SVC(**options), grid, cv=KFold(2), scoring=margin).fit(X, FOUR)
    found = SVCCV(Cs=[10, 30], gammas=[0.8], cv=KFold(2), scoring=margin, **options)
    assert_same_search(found.fit(X, FOUR), expected)


@pytest.mark.parametrize("limit", [None, "10MB"])
def test_float32_and_working_sets_score_alike_on_any_number_of_threads(limit):
    rows, y, _ = cloud(1300)
    options = {"Cs": [0.3, 3], "gammas": [0.2, 1], "cv": 3, "memory_limit": limit}
    one, many = (SVRCV(n_jobs=jobs, epsilon=0.1, **options).fit(rows, y) for jobs in (1, 4))
    assert_same_search(one, many, 0)
    grid = {"C": [0.3, 3], "gamma": [0.2, 1]}
    assert_same_search(one, GridSearchCV(gm.SVR(), grid, cv=3).fit(rows, y), 1e-4)


def test_the_search_keeps_to_its_memory():
    rows, y, _ = cloud(2500)
    model = SVCCV(Cs=[0.1, 1], gammas=[0.1, 1], cv=3, memory_limit="20MB")
    model.fit(rows[:600], y[:600] > 0)
    tracemalloc.start()
    model.fit(rows, y > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize("form", [np.array, sp.coo_matrix, pd.DataFrame])
def test_kernels_that_depend_on_the_rows_are_resolved_in_each_fold(form):
    skip_if_the_peer_ignores_weights()
    kernels, options = [Matern(), "rbf", "linear"], {"cv": 2, "scoring": margin}
    grid = {"C": CS, "gamma": ["scale"], "kernel": kernels}
    expected = GridSearchCV(gm.SVC(tol=1e-8), grid, **options).fit(X, TWO, sample_weight=WEIGHTS)
    found = SVCCV(Cs=CS, gammas=["scale"], kernels=kernels, tol=1e-8, **options)
    found.fit(form(X), TWO, WEIGHTS)
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (found, expected)), atol=1e-6)


def test_every_kernel_value_is_computed_once_for_the_whole_search():
    entries = []

    def counted(A, B):
        entries.append(len(A) * len(B))
        return RBF(2)(A, B)

    SVCCV(kernel=Custom(counted, psd=True), Cs=np.logspace(-1, 2, 7)).fit(X, FOUR)
    # Besides the search, a kernel is screened twice, and the best setting is fitted.
    assert sum(entries) < 6 * len(X) ** 2


def test_a_hard_margin_ends_the_path_and_is_saved(tmp_path):
    options, grid = {"cv": 2, "scoring": margin}, {"C": [np.inf, 1], "gamma": [0.8]}
    expected = GridSearchCV(svm.SVC(tol=1e-8), grid, **options).fit(X, TWO)
    found = SVCCV(Cs=grid["C"], gamma=0.8, tol=1e-8, **options).fit(X, TWO)
    gm.save(found, tmp_path / "model.gram")
    assert_same_search(gm.load(tmp_path / "model.gram"), expected, 1e-3)


def test_strings_and_their_precomputed_matrix():
    words = ["".join(np.random.default_rng(i).choice(list("ACGT"), 12)) for i in range(40)]
    y, matrix = ["AC" in word for word in words], Spectrum(2)(words)
    expected = GridSearchCV(svm.SVC(kernel="precomputed"), {"C": CS}, cv=3).fit(matrix, y)
    assert_same_search(SVCCV(Cs=CS, kernel=Spectrum(2), cv=3).fit(words, y), expected)
    assert_same_search(SVCCV(Cs=CS, kernel="precomputed", cv=3).fit(matrix, y), expected)


def test_groups_probabilities_and_several_metrics():
    groups, metrics = np.arange(90) // 6, ["neg_log_loss", "accuracy"]
    options = {"probability": True, "random_state": 0, "tol": 1e-8}
    expected = GridSearchCV(
        gm.SVC(**options),
        {"C": CS, "gamma": [0.3]},
        cv=StratifiedGroupKFold(2),
        scoring=metrics,
        refit=metrics[0],
    ).fit(X, FOUR, groups=groups)
    found = SVCCV(Cs=CS, gammas=[0.3], cv=2, scoring=metrics, **options).fit(X, FOUR, groups=groups)
    assert_same_search(found, expected)


def test_folds_that_lack_a_class_or_repeat_rows():
    order = np.argsort(FOUR, kind="stable")
    cv = [(order[30:], order[:40]), (np.r_[order[::2], order[::4]], order[1::2])]
    expected = GridSearchCV(svm.SVC(break_ties=True), {"C": CS, "gamma": GAMMAS}, cv=cv)
    assert_same_search(SVCCV(Cs=CS, gammas=GAMMAS, cv=cv).fit(X, FOUR), expected.fit(X, FOUR))
    with pytest.raises(ValueError, match="fold leaves only 1 class"):
        SVCCV(cv=[(order[:5], order[5:])]).fit(X, FOUR)


def test_the_default_grids_follow_the_units_of_the_data():
    plain = SVRCV(cv=2, tol=1e-7).fit(X, SIGNAL)
    scaled = SVRCV(cv=2, tol=1e-7).fit(1e3 * X + 5, 100 * SIGNAL)
    assert plain.best_score_ > 0.7 and scaled.best_index_ == plain.best_index_
    assert_allclose(scaled.predict(1e3 * X_NEW + 5), 100 * plain.predict(X_NEW), atol=1e-3)


def test_fits_that_stop_early_and_scores_without_weights_are_reported():
    with pytest.warns(ConvergenceWarning) as caught:
        SVCCV(Cs=CS, gammas=GAMMAS, max_iter=2).fit(X, TWO)
    assert "20 of the 20 fits" in str(caught[0].message) and len(caught) == 2
    with pytest.warns(UserWarning, match="not weighted"):
        SVRCV(Cs=CS, gammas=GAMMAS, scoring="neg_max_error").fit(X, SIGNAL, WEIGHTS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": 10}, "Cs must be a list"),
        ({"Cs": [1, -1]}, "Each of Cs"),
        ({"gammas": [1], "gamma": 2}, "gamma would have no effect"),
        ({"gammas": []}, "gammas must be a list"),
        ({"gammas": [1], "kernel": RBF()}, "gammas would have no effect"),
        ({"kernels": ["rbf"], "kernel": "poly"}, "kernel would have no effect"),
        ({"kernels": ["rbf", "precomputed"]}, "precomputed"),
        ({"scoring": lambda model, X, y: np.nan, "Cs": [1]}, "NaN"),
        ({"cv": []}, "no folds"),
        ({"cv": [([0, 1, 10**6], [3])]}, "not of these rows"),
    ],
)
def test_a_bad_search_is_refused_and_leaves_the_model_as_it_was(options, message):
    model = SVCCV(Cs=[1], cv=2, kernel="linear").fit(X, TWO)
    before = outputs(model, X_NEW)
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"kernel": "rbf"} | options).fit(X, TWO)
    assert_same_outputs(outputs(model, X_NEW), before)


@pytest.mark.parametrize("scoring", [make_scorer(median_absolute_error), {"a": get_scorer("r2")}])
def test_a_search_is_saved_without_its_splitter_and_scorer(scoring, tmp_path):
    model = SVRCV(Cs=CS, kernels=[RBF(1), "rbf"], cv=KFold(2), scoring=scoring).fit(X, SIGNAL)
    gm.save(model, tmp_path / "model.gram")
    loaded = gm.load(tmp_path / "model.gram")
    assert_same_search(loaded, model, 0)
    assert_array_equal(loaded.predict(X_NEW), model.predict(X_NEW))
    with pytest.raises(ValueError, match="which was not saved"):
        loaded.fit(X, SIGNAL)


@pytest.mark.parametrize("scale", [0.11, 1e-4, 3e4])
def test_epsilon_follows_the_scale_of_y(scale):
    x = np.random.default_rng(0).uniform(0, 6, (80, 1))
    y = scale * np.sin(x[:, 0])
    model = gm.SVRCV(cv=3).fit(x, y)
    assert model.score(x, y) > 0.99 and model.epsilon_ == pytest.approx(y.std() / 10)


def hinge(model, X, y):
    return -hinge_loss(y, model.decision_function(X))


def test_a_default_grid_grows_past_its_edges():
    rng = np.random.default_rng(0)
    x, new = rng.uniform(0, 1, (2, 200, 1))
    quick = gm.SVRCV(cv=3).fit(x, np.sin(60 * x[:, 0]))
    assert quick.gamma_ > 20 / x.var() and quick.score(new, np.sin(60 * new[:, 0])) > 0.95
    small = rng.normal(size=(100, 2)) / 100
    signs = small[:, 0] > 0.005
    assert gm.SVCCV(kernel="linear", cv=3, scoring=hinge).fit(small, signs).C_ > 1000
    given = gm.SVCCV(kernel="linear", Cs=[1, 100], cv=3).fit(small, signs)
    assert len(given.cv_results_["params"]) == 2


@pytest.mark.parametrize("scoring", ["neg_log_loss", lambda m, X, y: m.predict_proba(X).max()])
def test_a_score_that_needs_probabilities_gets_them(scoring):
    rows = np.random.default_rng(0).normal(size=(60, 2))
    options = {"Cs": [1, 10], "gammas": [0.5], "cv": 2, "scoring": scoring, "random_state": 0}
    asked, told = (gm.SVCCV(probability=p, **options).fit(rows, rows[:, 0] > 0) for p in (0, 1))
    assert asked.best_score_ == told.best_score_ and not asked.probability
    np.testing.assert_array_equal(asked.predict_proba(rows), told.predict_proba(rows))


@pytest.mark.full_search
def test_ridge_searches_its_lengthscale_and_beyond_its_penalties():
    rng = np.random.default_rng(0)
    peaks = np.exp(-((np.linspace(0, 1, 60) - rng.uniform(size=(8, 1))) ** 2) / 0.02)
    amounts = rng.uniform(size=(160, 8))
    spectra, y = amounts @ peaks + 1e-3 * rng.normal(size=(160, 60)), amounts[:, 0]
    ours, linear = (m.fit(spectra[:100], y[:100]) for m in (gm.KernelRidgeCV(), PLSRegression(8)))
    errors = [np.std(model.predict(spectra[100:]) - y[100:]) for model in (ours, linear)]
    assert errors[0] < 1.3 * errors[1] and ours.alpha_ < 1e-5
    again = gm.KernelRidge(ours.alpha_, gamma=ours.gamma_).fit(spectra[:100], y[:100])
    np.testing.assert_allclose(again.predict(spectra), ours.predict(spectra), atol=1e-2)


@pytest.mark.parametrize("options", [{}, {"kernel": "Matern() + Linear()"}, {"rank": 60}], ids=str)
@pytest.mark.full_search
def test_ridge_finds_a_short_lengthscale(options):
    x, new = np.random.default_rng(0).uniform(0, 1, (2, 150, 1))
    model = gm.KernelRidgeCV(**options).fit(x, np.sin(60 * x[:, 0]))
    assert model.score(new, np.sin(60 * new[:, 0])) > 0.95 and model.kernel_from_data_
    assert gm.KernelRidgeCV(gamma=3.0).fit(x, np.sin(60 * x[:, 0])).gamma_ == 3
