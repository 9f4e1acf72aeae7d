"""The estimators as members of scikit-learn's family, and as replacements for its classes."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from estimator_cases import (
    MACHINES,
    SEARCHES,
    SVMS,
    assert_same_outputs,
    cloud,
    fitted,
    outputs,
    targets,
    unfitted,
    up_to_signs,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition, kernel_approximation, kernel_ridge, svm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import kernels as process_kernels
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gramian as gm
from gramian.kernels import RBF, Linear, Spectrum

ORIGINALS = {
    **{name: getattr(svm, name) for name in SVMS},
    "KernelRidge": kernel_ridge.KernelRidge,
    "KernelPCA": decomposition.KernelPCA,
    "Nystroem": kernel_approximation.Nystroem,
}
OTHER_DEFAULTS = {("KernelRidge", "kernel"), ("KernelPCA", "kernel"), ("NuSVC", "nu")}
MEANINGLESS = {
    ("X_fit_", "precomputed"),
    *(("gamma_", k) for k in ("linear", "cosine", "precomputed")),
}
X, SIGNAL, X_NEW = cloud(60)
X = StandardScaler().fit_transform(X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*MACHINES, "GaussianProcessClassifier"])
def test_check_estimator(name):
    grid = {"Cs": [1, 10], "gammas": [0.3], "cv": 2} if name in SEARCHES else {}
    grid = {"optimizer": None} if name == "GaussianProcessClassifier" else grid
    results = check_estimator(getattr(gm, name)(**grid), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("name", ORIGINALS)
def test_the_original_arguments_keep_their_places_and_defaults(name):
    theirs, ours = (inspect.signature(c).parameters for c in (ORIGINALS[name], getattr(gm, name)))
    for position, (argument, original) in enumerate(theirs.items()):
        assert ours[argument].kind == original.kind
        assert original.kind == original.KEYWORD_ONLY or list(ours)[position] == argument
        if (name, argument) not in OTHER_DEFAULTS and original.default != "deprecated":
            assert ours[argument].default == original.default, argument


def compare_with_original(name, y, options, ours=None, weights=None, tolerance=1e-8):
    rows, new = (np.abs(X), np.abs(X_NEW)) if options["kernel"] == "chi2" else (X, X_NEW)
    if options["kernel"] == "precomputed":
        rows, new = RBF(2)(X), RBF(2)(X_NEW, X)
    extra = {} if weights is None else {"sample_weight": weights}
    original = ORIGINALS[name](**options).fit(rows, y, **extra)
    model = getattr(gm, name)(**options, **ours or {}).fit(rows, y, **extra)
    attributes = [a for a in dir(original) if a.endswith("_") and not a.startswith("_")]
    pairs = {
        a: (getattr(model, a), getattr(original, a))
        for a in attributes
        if hasattr(original, a) and (a, options["kernel"]) not in MEANINGLESS
    }
    found = outputs(model, new, ["residual"])
    pairs |= {method: (found[method], values) for method, values in outputs(original, new).items()}
    for what, (value, expected) in pairs.items():
        assert np.shape(value) == np.shape(expected), what
        if name == "KernelPCA" and what in ("transform", "eigenvectors_"):
            value = up_to_signs(value, expected)
        if np.asarray(expected).dtype.kind == "f":
            limit = tolerance * np.abs(expected).max(initial=1)
            assert_allclose(value, expected, rtol=0, atol=limit, err_msg=what)
        elif what != "n_iter_":
            assert_array_equal(value, expected, err_msg=what)


SETTINGS = [
    {"kernel": "rbf"},
    {"kernel": "rbf", "gamma": 0.7},
    {"kernel": "linear"},
    {"kernel": "poly"},
    {"kernel": "poly", "degree": 2, "gamma": 0.5, "coef0": 2},
    {"kernel": "precomputed"},
]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("settings", [*SETTINGS, {"kernel": "rbf", "gamma": "auto"}], ids=str)
@pytest.mark.parametrize(
    ("name", "options", "cuts"),
    [
        ("SVC", {"C": 3}, [0.5]),
        ("SVC", {"class_weight": "balanced", "break_ties": True}, [-0.5, 0.5, 1.5]),
        ("SVC", {"class_weight": {1: 2.5}, "decision_function_shape": "ovo"}, [0, 1]),
        ("NuSVC", {"nu": 0.71}, [0.5]),
        ("NuSVC", {"nu": 0.753, "break_ties": True}, [0, 1]),
        ("SVR", {"C": 2, "epsilon": 0.2}, None),
        ("NuSVR", {"C": 2, "nu": 0.4}, None),
        ("OneClassSVM", {"nu": 0.31}, None),
    ],
)
def test_support_vector_machines_match_the_originals(name, options, cuts, settings):
    if name == "OneClassSVM" and settings in ({"kernel": "linear"}, {"kernel": "poly"}):
        settings = {"kernel": "poly", "coef0": 1}  # Odd kernels enclose centred rows with f = 0.
    y = SIGNAL if cuts is None else np.digitize(SIGNAL, cuts)
    compare_with_original(name, y, options | settings | {"tol": 1e-7}, tolerance=1e-3)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR", "OneClassSVM"])
def test_weighted_machines_match_the_originals(name):
    y, options = (SIGNAL > 0.5) * 1, {"kernel": "rbf", "gamma": 0.4, "tol": 1e-7}
    compare_with_original(name, y, options, weights=np.linspace(0.2, 3, 60), tolerance=1e-3)


@pytest.mark.parametrize(
    "settings",
    [*SETTINGS, {"kernel": "laplacian"}, {"kernel": "cosine"}, {"kernel": "chi2", "gamma": 1}],
    ids=str,
)
def test_the_other_classes_match_the_originals(settings):
    no_intercept, two = {"fit_intercept": False}, np.c_[SIGNAL, SIGNAL**2]
    compare_with_original("KernelRidge", SIGNAL, settings, no_intercept, np.linspace(0.2, 3, 60))
    compare_with_original("KernelRidge", two, settings | {"alpha": [0.1, 2]}, no_intercept)
    compare_with_original("KernelRidge", two[:, :1], settings, no_intercept)
    if settings["kernel"] not in ("chi2", "laplacian"):  # The original takes no such kernel.
        compare_with_original("KernelPCA", None, settings | {"n_components": 3})
    if settings["kernel"] != "precomputed":
        compare_with_original("Nystroem", None, settings | {"n_components": 3, "random_state": 4})


def spread(model, X, y=None):
    return float(np.std([v for v in outputs(model, X).values() if v.dtype.kind == "f"][-1]))


@pytest.mark.parametrize("name", MACHINES)
def test_a_grid_over_a_kernels_parameter_in_a_pipeline(name):
    y, step = targets(name, SIGNAL), name.lower()
    pipeline = make_pipeline(StandardScaler(), unfitted(name, kernel=RBF(1) + 0.1 * Linear()))
    grid = {f"{step}__kernel__lengthscale": [0.5, 3]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring=spread, error_score="raise").fit(X, y)
    for lengthscale, score in zip([0.5, 3], search.cv_results_["mean_test_score"], strict=True):
        built = unfitted(name, kernel=RBF(lengthscale) + 0.1 * Linear())
        scores = cross_val_score(make_pipeline(StandardScaler(), built), X, y, cv=2, scoring=spread)
        assert score == pytest.approx(scores.mean())
    assert pipeline[-1].kernel == RBF(1) + 0.1 * Linear()


def test_nested_parameters_reach_text_the_default_and_the_second_view():
    assert gm.SVC().set_params(kernel__lengthscale=2).kernel == RBF(2)
    assert gm.SVC().set_params(kernel="Spectrum(3)", kernel__k=2).kernel == Spectrum(2)
    assert gm.KernelCCA().set_params(kernel_y__lengthscale=2).kernel_y == RBF(2)
    with pytest.raises(ValueError, match="no parameter 'width'"):
        gm.SVC().set_params(kernel__width=2)
    with pytest.raises(ValueError, match="gamma, degree"):
        gm.SVC(kernel="poly").set_params(kernel__degree=2)


def test_a_grid_over_a_gaussian_process_kernel():
    grid, kernel = {"kernel__length_scale": [0.5, 3]}, process_kernels.Matern()
    ours, theirs = (
        GridSearchCV(model, grid, cv=2).fit(X[:20], SIGNAL[:20]).cv_results_["mean_test_score"]
        for model in (
            gm.KernelRidge(kernel=kernel, fit_intercept=False),
            kernel_ridge.KernelRidge(kernel=kernel),
        )
    )
    assert_allclose(ours, theirs)


def test_the_rows_that_a_model_keeps_are_plain_arrays_or_lists():
    frame, words = pd.DataFrame(X, columns=list("abc")), ["ab", "abc", "cd", "bcd"]
    model = gm.SVC().fit(frame, SIGNAL > 0)
    assert_array_equal(model.support_vectors_[:, 1], X[model.support_, 1])
    assert_array_equal(gm.KernelPCA(2).fit(frame).X_fit_, X)
    assert gm.KernelRidge(kernel=Spectrum(1)).fit(words, range(4)).X_fit_ == words


def test_cross_validation_cuts_lists_of_strings_and_precomputed_matrices():
    words = ["".join(np.random.default_rng(i).choice(list("ACGT"), 12)) for i in range(40)]
    y, kernel = ["AC" in word for word in words], Spectrum(2)
    scores = cross_val_score(gm.SVC(kernel=kernel), words, y, cv=3)
    assert_allclose(scores, cross_val_score(svm.SVC(kernel="precomputed"), kernel(words), y, cv=3))
    assert_allclose(scores, cross_val_score(gm.SVC(kernel="precomputed"), kernel(words), y, cv=3))


@pytest.mark.parametrize("rank", [None, 15])
@pytest.mark.parametrize("name", MACHINES)
def test_pickle_keeps_the_fit_and_clone_drops_it(name, rank):
    model = fitted(name, X, SIGNAL, kernel=RBF() + 1, rank=rank)
    assert_same_outputs(outputs(pickle.loads(pickle.dumps(model)), X_NEW), outputs(model, X_NEW))
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        outputs(clone(model), X_NEW)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("name", ["KernelPCA", "KernelFDA", "KernelCCA", "Nystroem"])
def test_set_output_gives_named_columns(name, library):
    frame, y = pd.DataFrame(X, columns=list("abc"), index=range(100, 160)), targets(name, SIGNAL)
    model = unfitted(name).set_output(transform=library)
    found = model.fit_transform(frame, y)
    assert type(found).__module__.startswith(library)
    assert list(found.columns) == [f"{name.lower()}{k}" for k in range(found.shape[1])]
    assert_allclose(found.to_numpy(), unfitted(name).fit(X, y).transform(X), atol=1e-9)
    assert library == "polars" or found.index.equals(frame.index)
    assert list(model.feature_names_in_) == list("abc")
