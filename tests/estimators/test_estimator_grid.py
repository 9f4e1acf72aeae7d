"""Any kernel with any algorithm, and the classical methods as the linear case."""

import functools

import kernel_cases as cases
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.linalg
import scipy.sparse as sp
from estimator_cases import (
    MACHINES,
    assert_same_outputs,
    cloud,
    outputs,
    repeatable,
    targets,
    up_to_signs,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge, RidgeClassifier, RidgeCV

import gramian as gm
from gramian.kernels import RBF, Constant, Linear, Polynomial, Sigmoid, Spectrum, WeisfeilerLehman

ROWS = 36
SIGNAL = np.random.default_rng(1).normal(size=ROWS)
FAMILIES = {
    **{kernel: (cases.numbers, formula) for kernel, formula in cases.NUMERIC.items()},
    **{kernel: (cases.strings, formula) for kernel, formula in cases.STRING.items()},
    **{kernel: (cases.graphs, formula) for kernel, formula in cases.GRAPH.items()},
}
# Its values are all equal in float64, so rounding alone would decide the fit.
del FAMILIES[1e50 + RBF(1)]
# With one or two features at most, these leave NuSVC no margin between some two classes.
NO_MARGIN = [Constant(2.5), Polynomial(0), Spectrum(20), WeisfeilerLehman(0)]


def compare_with_matrix(name, kernel, X, X_new, K, K_new, rank=None):
    y = targets(name, SIGNAL)
    # Some of these kernels are huge, and some have too few features to give a small nu a margin.
    options = {"NuSVC": {"nu": 0.97, "max_iter": 10**5}, "NuSVR": {"C": 1 / K.max(initial=1)}}
    if name == "KernelTweedieRegressor" and isinstance(kernel, Sigmoid):
        # An indefinite kernel has no minimum, and a light penalty leaves Newton's method adrift.
        with pytest.warns(ConvergenceWarning):
            assert not repeatable(name, kernel=kernel, max_iter=20).fit(X, y).plan_.converged
        options[name] = {"alpha": 0.1}
    on_rows, on_matrix = (
        repeatable(name, kernel=k, rank=rank, **options.get(name, {}))
        for k in (kernel, "precomputed")
    )
    if name == "NuSVC" and kernel in NO_MARGIN:
        for model, rows in ((on_matrix, K), (on_rows, X)):
            with pytest.warns(ConvergenceWarning, match="NuSVC did not converge"):
                assert not model.fit(rows, y).plan_.converged
        return
    assert on_matrix.fit(K, y).plan_.converged and on_rows.fit(X, y).plan_.converged
    if "SVC" in name:  # Votes jump where a score is 0.
        for model in (on_rows, on_matrix):
            model.set_params(decision_function_shape="ovo")
    left_out = ("residual", "predict") if hasattr(on_rows, "decision_function") else ("residual",)
    found, expected = outputs(on_rows, X_new, left_out), outputs(on_matrix, K_new, left_out)
    for method, values in expected.items():
        if name in ("KernelPCA", "KernelCCA"):
            found[method] = up_to_signs(found[method], values)
        assert_allclose(found[method], values, atol=1e-4 * max(1, np.abs(values).max()))


@functools.cache
def rows_and_matrices(kernel):
    make, formula = FAMILIES[kernel]
    X, X_new = make(ROWS), make(6, seed=1)
    return X, X_new, cases.matrix(formula, X, X), cases.matrix(formula, X_new, X)


@pytest.mark.filterwarnings("ignore:.*indefinite")
@pytest.mark.parametrize("kernel", FAMILIES, ids=str)
@pytest.mark.parametrize("name", MACHINES)
def test_every_kernel_gives_what_its_matrix_gives(name, kernel):
    X, X_new, K, K_new = rows_and_matrices(kernel)
    spectrum = np.linalg.eigvalsh(K)
    if name == "KernelCCA" and spectrum[0] < -1e-6 * spectrum[-1]:
        with pytest.raises(ValueError, match="not positive semi-definite"):
            compare_with_matrix(name, kernel, X, X_new, K, K_new)
    else:
        compare_with_matrix(name, kernel, X, X_new, K, K_new)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("name", MACHINES)
def test_one_kernel_mixes_the_numbers_and_strings_of_a_frame(name, frame):
    numbers, words = cases.numbers(ROWS + 6), cases.strings(ROWS + 6)
    table = frame({"age": numbers[:, 0], "dna": words, "dose": numbers[:, 1]})
    kernel = 0.5 * RBF(2).on(["age", "dose"]) + Spectrum(2).normalized().on("dna")
    K = cases.matrix(functools.partial(cases.rbf, lengthscale=2), *[numbers[:, :2]] * 2) / 2
    K += cases.matrix(cases.normalized(cases.spectrum(2)), words, words)
    reordered = table[ROWS:][["dose", "dna", "age"]]
    compare_with_matrix(name, kernel, table[:ROWS], reordered, K[:ROWS, :ROWS], K[ROWS:, :ROWS])


@pytest.mark.parametrize("name", MACHINES)
def test_a_function_of_ones_own_reads_sequences_of_any_length(name):
    def shared_items(A, B):
        return np.array([[len({*a} & {*b}) for b in B] for a in A])

    rng = np.random.default_rng(0)
    X = [rng.choice(60, rng.integers(3, 12)).tolist() for _ in range(ROWS)]
    X_new = rng.choice(60, (2, 9)).tolist()  # On their own, these would pass for a matrix.
    compare_with_matrix(name, shared_items, X, X_new, shared_items(X, X), shared_items(X_new, X))


@pytest.mark.parametrize("kind", ["strings", "graphs", "sparse", "frame"])
@pytest.mark.parametrize("name", MACHINES)
def test_landmarks_serve_every_kind_of_row(name, kind):
    numbers, words = cases.numbers(ROWS), cases.strings(ROWS)
    kernel, X = {
        "strings": (Spectrum(2).normalized(), words),
        "graphs": (WeisfeilerLehman(2), cases.graphs(ROWS)),
        "sparse": (RBF(2), sp.csr_array(numbers)),
        "frame": (RBF(2).on("a") + Spectrum(1).on("w"), pl.DataFrame({"a": SIGNAL, "w": words})),
    }[kind]
    compare_with_matrix(name, kernel, X, X[:9], kernel(X), kernel(X[:9], X), rank=10)


def test_the_second_view_takes_strings_or_a_matrix():
    X, words = cases.numbers(ROWS), cases.strings(ROWS)
    K = cases.matrix(cases.spectrum(2), words, words)
    found = gm.KernelCCA(kernel_y=Spectrum(2)).fit(X, words).transform(X[:9], words[:9])
    expected = gm.KernelCCA(kernel_y="precomputed").fit(X, K).transform(X[:9], K[:9])
    assert_allclose(found, expected, atol=1e-6)


# Tall data is solved over its columns, and wide data over its rows.
SHAPES = pytest.mark.parametrize(("count", "width"), [(60, 4), (20, 30)])


@SHAPES
def test_linear_pca_is_pca(count, width):
    X, _, X_new = cloud(count, width=width)
    model, classical = gm.KernelPCA(3, kernel=Linear()).fit(X), PCA(3).fit(X)
    scores, expected = model.transform(X_new), classical.transform(X_new)
    assert_allclose(up_to_signs(scores, expected), expected, atol=1e-9)
    assert_allclose(model.explained_variance_ratio_, classical.explained_variance_ratio_)
    back = classical.inverse_transform(expected)
    assert_allclose(model.inverse_transform(scores), back, atol=1e-9)
    assert_allclose(model.residual(X_new), ((X_new - back) ** 2).sum(1), atol=1e-9)


@SHAPES
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "classical", "options"),
    [
        ("KernelRidge", Ridge, {"alpha": 0.7}),
        ("KernelRidgeClassifier", RidgeClassifier, {"alpha": 0.7, "class_weight": {"low": 3}}),
        ("KernelRidgeCV", RidgeCV, {"alphas": [0.01, 1, 10, 100]}),
    ],
)
def test_linear_ridge_is_ridge(name, classical, options, fit_intercept, count, width):
    X, signal, X_new = cloud(count, width=width)
    y, options = targets(name, signal), options | {"fit_intercept": fit_intercept}
    weights = None if name == "KernelRidgeCV" else np.linspace(0.2, 3, count)
    model = getattr(gm, name)(kernel=Linear(), **options).fit(X, y, weights)
    expected = classical(**options).fit(X, y, weights)
    assert_same_outputs(outputs(model, X_new), outputs(expected, X_new), 1e-9)
    for attribute in ("coef_", "intercept_", "alpha_", "best_score_"):
        if hasattr(expected, attribute):
            assert_allclose(getattr(model, attribute), getattr(expected, attribute), atol=1e-9)


@pytest.mark.parametrize("cuts", [[0.0], [-0.5, 0.4, 1.5]])
def test_linear_fda_is_fishers_discriminant(cuts):
    X, signal, X_new = cloud(120, width=5)
    y = np.digitize(signal, cuts)
    model = gm.KernelFDA(kernel=Linear(), alpha=0).fit(X, y)
    classical = LinearDiscriminantAnalysis(solver="eigen").fit(X, y)
    assert_allclose(model.predict_proba(X_new), classical.predict_proba(X_new), atol=1e-9)
    assert_array_equal(model.predict(X_new), classical.predict(X_new))
    expected = classical.transform(X_new) - classical.transform(X).mean(0)
    assert_allclose(up_to_signs(model.transform(X_new), expected), expected, atol=1e-8)
    assert_allclose(model.explained_variance_ratio_, classical.explained_variance_ratio_)


def test_linear_cca_is_cca():
    X, signal, _ = cloud(80, width=4)
    Y = X[:, :3] + signal[:, None] + cloud(80, seed=1)[0]
    model = gm.KernelCCA(3, kernel=Linear(), kernel_y=Linear(), alpha=0).fit(X, Y)
    cosines = np.cos(scipy.linalg.subspace_angles(X - X.mean(0), Y - Y.mean(0)))[::-1]
    assert_allclose(model.correlations_, cosines)
    covariance = np.cov(np.hstack(model.transform(X, Y)).T, bias=True)
    pairs = np.kron([[0, 1], [1, 0]], np.diag(cosines))
    assert_allclose(covariance, np.eye(6) + pairs, atol=1e-9)
    assert model.score(X, Y) == pytest.approx(cosines.mean())


@pytest.mark.parametrize("name", sorted(set(MACHINES) - {"Nystroem"}))
def test_explicit_features_give_the_answer_of_the_dual(name):
    X, signal, X_new = cloud(80)
    kernel, y = Polynomial(3, 1, 0.3), targets(name, signal)
    primal = repeatable(name, kernel=kernel).fit(X, y)
    dual = repeatable(name, kernel=lambda A, B: (0.3 * A @ B.T + 1) ** 3).fit(X, y)
    assert_same_outputs(outputs(primal, X_new), outputs(dual, X_new), 1e-4)
    if hasattr(dual, "dual_coef_") and "Ridge" in name:
        assert_allclose(primal.dual_coef_, dual.dual_coef_, atol=1e-6)
