import dataclasses
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from kernel_cases import (
    GRAPH,
    NUMERIC,
    STRING,
    TEXT,
    RationalQuadratic,
    graphs,
    matrix,
    numbers,
    spectrum,
    strings,
    texts,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics.pairwise import pairwise_kernels

from gramian import kernels
from gramian.gram import KernelGram
from gramian.kernels import (
    RBF,
    Chi2,
    Custom,
    InverseMultiquadric,
    Kernel,
    Laplacian,
    Linear,
    Mahalanobis,
    Matern,
    Periodic,
    Polynomial,
    Radial,
    Sigmoid,
    Spectrum,
    Subsequence,
    Tanimoto,
    WeightedDegree,
    WeisfeilerLehman,
    check_kernel,
)
from gramian.kernels.notation.spec import as_kernel
from gramian.runtime import Arrays

CASES = {
    kernel: (formula, rows)
    for family, rows in ((NUMERIC, numbers), (STRING, strings), (TEXT, texts), (GRAPH, graphs))
    for kernel, formula in family.items()
}
X = numbers(20)


def close(found, expected, tolerance=1e-11):
    assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def test_the_cases_cover_every_exported_kernel():
    exported = {getattr(kernels, name) for name in kernels.__all__ if name[0].isupper()}
    covered = {kind for kernel in CASES for kind in type(kernel).__mro__}
    assert exported - {kernels.Metric} <= covered


@pytest.mark.parametrize("kernel", CASES, ids=str)
def test_values_follow_the_formula_across_tiles(kernel, monkeypatch):
    monkeypatch.setattr(Arrays, "tile_side", 5)
    formula, rows = CASES[kernel]
    A, B = rows(12), rows(7, seed=1)
    close(kernel(A), matrix(formula, A, A))
    close(kernel(A, B), matrix(formula, A, B))
    assert kernel(A[:0], B).shape == (0, 7)
    assert kernel(A, B[:0]).shape == (12, 0)


@pytest.mark.parametrize("kernel", CASES, ids=str)
def test_the_contract_holds(kernel):
    check_kernel(kernel, CASES[kernel][1](70))
    assert pickle.loads(pickle.dumps(kernel)) == kernel


@pytest.mark.parametrize("kernel", [k for k in NUMERIC if "Custom" not in str(k)], ids=str)
def test_every_form_of_the_same_numbers_gives_the_same_values(kernel):
    whole = X.round()
    wide = sp.csr_array(whole)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    forms = [
        whole.tolist(),
        whole.astype(np.uint8),
        np.asfortranarray(whole, np.float32),
        whole.astype(">f8"),
        whole.astype(object),
        wide,
        sp.coo_matrix(whole),
        pd.DataFrame(whole),
        pd.DataFrame(whole, columns=list("abc")).astype({"b": "Int64"}),
        pl.DataFrame(whole, schema=list("abc")),
    ]
    expected = kernel(whole)
    for form in forms:
        close(kernel(form), expected)
        close(kernel(form, whole), expected)
        close(kernel(whole, form), expected)


WIDE = [
    *(RBF(), RBF(np.linspace(1, 3, 700)), Matern(), Matern(nu=0.5), Laplacian(), Chi2(0.1)),
    *(Polynomial(2), Tanimoto(), InverseMultiquadric(), RationalQuadratic(), Linear().normalized()),
]


@pytest.mark.parametrize("kernel", WIDE, ids=lambda kernel: str(kernel)[:30])
def test_wide_sparse_rows_equal_dense_ones(kernel):
    sparse = sp.csr_array(sp.random(30, 700, density=0.02, random_state=0))
    dense = sparse.toarray()
    close(kernel(sparse), kernel(dense))
    close(kernel(dense[:5], sparse), kernel(sparse[:5], dense))
    check_kernel(kernel, sparse)
    check_kernel(kernel, dense)


def test_sparse_rows_are_never_made_dense():
    rows = sp.csr_array(([1.0, 2.0], [5, 2**40 - 1], [0, 1, 2]), shape=(2, 2**40))
    close(Linear()(rows), [[1, 0], [0, 4]])
    close(RBF(1)(rows)[0, 1], np.exp(-2.5))
    close(Laplacian(1)(rows)[0, 1], np.exp(-3))


@pytest.mark.parametrize("width", [1, 24, 25, 130])
@pytest.mark.parametrize("single", [False, True])
def test_distances_in_either_precision_with_outliers(width, single):
    rows = np.random.default_rng(width).normal(size=(131, width))
    rows[-3:] += 150 / width**0.5  # Three neighbours far from the rest.
    lengthscale = width**0.5
    for kernel, truth in [
        (RBF(lengthscale), gp.RBF(lengthscale)),
        *((Matern(lengthscale, nu), gp.Matern(lengthscale, nu=nu)) for nu in (0.5, 1.5, 2.5)),
    ]:
        gram = KernelGram(kernel, rows, single=single)
        assert gram.arrays.single == single
        close(gram.block(), truth(rows), 3e-5 if single else 1e-11)


@pytest.mark.parametrize("far", [0, 300])
@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("kind", [Laplacian, RBF])
def test_skipping_zeros_changes_neither_values_nor_gradients(kind, single, far):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(150, 60)) * (rng.random((150, 60)) < 0.08)
    rows[-3:, 0] += far
    lengthscales, weights = rng.uniform(1, 3, 60), rng.normal(size=(150, 150))
    gaps = np.abs(rows[:, None] - rows) / lengthscales
    power = 1 if kind is Laplacian else 2
    truth = np.exp(-(gaps**power).sum(axis=2) / power)
    gram = KernelGram(kind(lengthscales), rows, single=single)
    close(gram.block(), truth, 3e-5 if single else 1e-11)
    slopes = np.einsum("ij,ijk->k", weights * truth, gaps**power) / lengthscales
    close(gram.gradient(weights)[0], slopes, 1e-3 if single else 1e-9)


def test_far_rows_stay_in_float32_only_if_it_holds_them_exactly():
    codes = np.arange(1000.0)[:, None]
    assert KernelGram(Laplacian(0.05), codes, single=True).arrays.single
    assert not KernelGram(Laplacian(0.07), codes, single=True).arrays.single


@pytest.mark.parametrize(
    "name", ["rbf", "laplacian", "poly", "sigmoid", "chi2", "linear", "cosine"]
)
def test_scikit_learns_names_give_its_values(name):
    options = {"gamma": 0.3, "degree": 2, "coef0": 0.5}
    expected = pairwise_kernels(X, metric=name, filter_params=True, **options)
    close(as_kernel(name, **options)(X), expected)


def test_gaussian_process_kernels_agree():
    close(Periodic(1.3, 0.8)(X[:, :1]), gp.ExpSineSquared(0.8, 1.3)(X[:, :1]))
    close(RationalQuadratic(2, 0.7)(X), gp.RationalQuadratic(2, 0.7)(X))


@pytest.mark.parametrize(
    "kernel",
    [
        RBF(1),
        RBF(),
        Matern(1),
        Laplacian(),
        InverseMultiquadric(),
        Periodic(7),
        Mahalanobis([[0.7]]),
    ],
    ids=str,
)
def test_large_offsets_cost_no_digits(kernel):
    points = np.array([0.0, 1, 3])
    close(kernel(1.7e9 + points), kernel(points))
    close(KernelGram(kernel, 1.7e9 + points, single=True).block(), kernel(points), 1e-5)
    close(kernel(np.r_[points, 1.7e9 + points], 1.7e9 + points)[3:], kernel(points))


def test_known_values():
    assert_allclose(RBF(1)(1.7e9 + np.array([0, 1, 3]))[0], [1, 0.606531, 0.011109], atol=1e-6)
    square = Polynomial(2, 0)
    assert_allclose(square.features([[1, 2]]), [[1, 2 * 2**0.5, 4]])
    assert square([[1, 2]], [[3, 4]]) == 121
    for kernel, points, lowest in [
        (Polynomial(2, -1), [0, 1], -0.6180340),
        (Sigmoid(), [1, 2], -0.09086658),
    ]:
        assert kernel.psd == "unknown"
        assert np.linalg.eigvalsh(kernel(points))[0] == pytest.approx(lowest, abs=1e-6)
    assert InverseMultiquadric(4).diag([5]) == 0.25
    assert Spectrum(3)(["ACGTAC"]) == 4
    assert Spectrum(3)(["AAAAA"], ["AAAA"]) == 6
    assert Spectrum(3)(["AC"], ["ACGT"]) == Spectrum(3).normalized()(["AC"], ["ACGT"]) == 0


def test_extreme_lengthscales_reach_their_limits():
    distinct = X[2:]
    for family in (RBF, Matern, Laplacian):
        close(family(1e-140)(distinct), np.eye(18))
        close(family(1e200)(distinct), np.ones((18, 18)))


def test_auto_is_resolved_after_selection_and_counts_weights_as_repeats():
    assert RBF().on(1).resolve(X).get_params() == pytest.approx(
        {"lengthscale": X[:, 1].std() / 2**0.5}
    )
    assert Laplacian().resolve(X).lengthscale == pytest.approx(X.std(axis=0).sum())
    weights = np.arange(20) % 3
    for rows in (X, sp.csr_array(X), np.c_[X, np.full(20, 2024e9)]):
        weighted = RBF().resolve(rows, weights).lengthscale
        assert weighted == pytest.approx(RBF().resolve(X.repeat(weights, axis=0)).lengthscale)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_one_kernel_mixes_numeric_and_string_columns(frame):
    columns = {"age": X[:, 0], "dna": strings(20), "dose": X[:, 1]}
    kernel = 0.5 * RBF(2).on(["age", "dose"]) + Spectrum(2).on("dna")
    expected = 0.5 * np.exp(-cdist(X[:, :2], X[:, :2], "sqeuclidean") / 8)
    expected += matrix(spectrum(2), columns["dna"], columns["dna"])
    close(kernel(frame(columns)), expected)
    close(kernel(frame(dict(reversed(columns.items()))), frame(columns)), expected)
    check_kernel(kernel, frame(columns))
    close(Spectrum(2)(frame(columns)["dna"]), Spectrum(2)(columns["dna"]))


def test_large_vocabularies_stay_sparse_and_exact():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("abcdefghijkl"), 25)) for _ in range(90)]
    close(Spectrum(3)(texts[:9], texts[5:]), matrix(spectrum(3), texts[:9], texts[5:]))
    check_kernel(2 * Spectrum(3).normalized(), texts)


def test_graph_values_ignore_the_names_and_order_of_nodes():
    graph = graphs(7)[6]
    renamed = nx.Graph()
    renamed.add_nodes_from((f"n{node}", graph.nodes[node]) for node in reversed(list(graph)))
    renamed.add_edges_from((f"n{u}", f"n{v}") for u, v in graph.edges)
    assert np.ptp(WeisfeilerLehman()([graph, renamed])) == 0


def test_parameters_have_flat_names():
    kernel = 2 * RBF(1) + 3 * Periodic(5)
    assert kernel.replace(weight_2=4, period=7) == 2 * RBF(1) + 4 * Periodic(7)
    assert sum([RBF(1), Linear()]) == RBF(1) + Linear()
    with pytest.raises(dataclasses.FrozenInstanceError):
        RBF().lengthscale = 2


def test_definiteness_is_that_of_the_weakest_part():
    assert (RBF() * Linear() ** 2).exp().psd == "proven"
    assert (RBF() + RationalQuadratic()).psd == "declared"
    assert (RationalQuadratic() * Sigmoid()).normalized().psd == "unknown"


def test_rows_are_left_unchanged():
    def vandal(A, B):
        values = A @ B.T
        A[:] = 0
        return values

    rows = X.copy()
    for kernel in (*NUMERIC, Custom(vandal)):
        kernel(rows)
    assert_array_equal(rows, X)


def test_the_notebook_view_escapes_names():
    assert "<b>" not in RBF().on("<b>")._repr_html_()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: -1 * RBF(), "at least 0"),
        (lambda: RBF() + -1, "at least 0"),
        (lambda: RBF() - Linear(), "subtracted"),
        (lambda: RBF() ** 1.5, "whole number"),
        (lambda: Polynomial(1.5), "whole number"),
        (lambda: RBF(0), "above 0"),
        (lambda: RBF(float("nan")), "finite"),
        (lambda: RBF("scale"), "auto"),
        (lambda: RBF(np.array([1, np.nan])), "finite"),
        (lambda: RBF(np.array([1, -1.0])), "above 0"),
        (lambda: Mahalanobis([1, 2]), "rows of finite numbers"),
        (lambda: Mahalanobis([[1], [1, 2]]), "all of one length"),
        (lambda: Mahalanobis([[1]], "auto"), "is a number"),
        (lambda: Mahalanobis([[1, 2]])(X), "2 weights in each row"),
        (lambda: Mahalanobis([[1e200]])([0, 1e200]), "overflow"),
        (lambda: Matern(nu=2), "0.5, 1.5 or 2.5"),
        (lambda: Subsequence(decay=2), "at most 1"),
        (lambda: RBF().replace(gamma=1), "no parameter 'gamma'"),
        (lambda: RBF([1, 2])(X), "2 values of lengthscale"),
        (lambda: RBF()(X, X[:, :2]), "3 columns"),
        (lambda: RBF().on([2])([[0, 0, np.nan]]), "Column 2 contains NaN"),
        (lambda: RBF().on([2, -1])(pd.DataFrame(X)), "same column twice"),
        (lambda: RBF()(pd.DataFrame({"a": [np.inf]})), "'a' contains infinity"),
        (lambda: RBF()(pd.DataFrame({"a": ["x"]})), "'a' is not numeric"),
        (lambda: RBF().on("agee")(pd.DataFrame({"age": [1]})), "Did you mean 'age'"),
        (lambda: RBF().on("age")(X), "no column names"),
        (lambda: Chi2()(-X), "negative"),
        (lambda: Spectrum()("ACGT"), "single item"),
        (lambda: WeightedDegree()(["ACGT", None]), "row 1 is None"),
        (lambda: Subsequence()(["a" * 10_001]), "up to 10,000"),
        (lambda: WeisfeilerLehman()(["ACGT"]), "networkx"),
        (lambda: WeisfeilerLehman(label="atom")(graphs(4)), "no attribute 'atom'"),
        (lambda: Linear().exp()(100 * X), "overflow"),
        (lambda: (1e200 * (1e200 * RBF()))(X), "overflow"),
        (lambda: Polynomial(100)(1e4 * X), "overflow"),
        (lambda: Polynomial(100, -1e4)([100, -100]), "overflow"),
        (lambda: RBF().features(X), "no finite feature map"),
        (lambda: Custom(lambda A, B: A @ B[0])(X), "returned shape"),
        (lambda: RBF().warp(lambda A: A[:1])(X), "one row for each"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_a_huge_feature_map_is_refused_before_it_is_built():
    with pytest.raises(MemoryError, match="features"):
        Polynomial(50).features(np.ones((2, 50)))


def per_block(A, B):
    return (A - A.mean()) @ (B - B.mean()).T


@dataclasses.dataclass(frozen=True)
class Box(Radial):
    psd = "declared"

    def profile(self, r2, xp):
        return r2 < 1


@dataclasses.dataclass(frozen=True, repr=False)
class WrongSlope(RBF):
    def _by_lengthscale(self, stretch):
        return 2 * super()._by_lengthscale(stretch)


@dataclasses.dataclass(frozen=True, repr=False)
class WrongDiagonal(Linear):
    def _diagonal(self, a, arrays):
        return a.values[1] + 1


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Custom(lambda A, B: A @ (B + 1).T), r"k\(x, z\) and k\(z, x\)"),
        (Custom(per_block), "among other rows"),
        (Custom(cdist, psd=True), "eigenvalue"),
        (Box(2), "eigenvalue"),
        (WrongSlope(), "gradient by lengthscale"),
        (WrongDiagonal(), "diag"),
        (WrongDiagonal(), "another kernel"),
    ],
    ids=lambda value: "" if isinstance(value, Kernel) else value,
)
def test_the_contract_catches_faulty_kernels(kernel, message):
    with pytest.raises(AssertionError, match=message):
        check_kernel(kernel, X)


def test_a_dict_must_hold_columns_of_one_length():
    with pytest.raises(ValueError, match=r"equally long, but have \[1, 2\] rows"):
        RBF()({"a": [1, 2], "b": [1]})
    with pytest.raises(ValueError, match="'a' must be a flat list"):
        RBF()({"a": [[1, 2], [3, 4]]})
