"""Generated code is right at every vector width, and can be written for other processors."""

import dataclasses
import functools
import platform

import llvmlite.binding as llvm
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn import svm

import gramian as gm
from gramian.compiler import loops
from gramian.compiler.distances import ABSOLUTE, Distance, Side, Term
from gramian.compiler.formulas import trace
from gramian.compiler.llvm import machine
from gramian.compiler.llvm.machine import Machine
from gramian.gram import KernelGram
from gramian.gram.dense import lined
from gramian.kernels import RBF, Hamming, Laplacian, Radial
from gramian.runtime import Arrays

HOST = machine.host()
X86 = platform.machine().lower() in ("x86_64", "amd64")


def shaped(vector_bytes, registers):
    """This processor with another's layout. LLVM splits vectors that are too wide for it."""
    kind = type("Shaped", (Machine,), {"vector_bytes": vector_bytes, "registers": registers})
    # Code is kept by machine, and tuples are equal whatever their class.
    kind.__hash__, kind.__eq__ = object.__hash__, lambda self, other: self is other
    return kind(HOST.name, HOST.features - {"avx512dq"})


MACHINES = {
    "host": HOST,
    "like AVX-512": shaped(64, 32),
    "like AVX2": shaped(32, 16),
    "like Arm": shaped(16, 32),
    "oldest": Machine("x86-64", frozenset({"sse2"})) if X86 else shaped(16, 16),
}


@dataclasses.dataclass(frozen=True)
class Cauchy(Radial):
    def profile(self, r2, xp):
        return (1 + r2) ** -0.7


def check_every_step(single):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(131, 47))
    X[:, 7:] *= rng.random((131, 40)) < 0.05
    X[:, 6] = rng.integers(3, size=131)
    X[-2:, [0, 7]] += 40 if single else 900  # Too far out for the expansion.
    few, many = rng.uniform(1, 3, 6), rng.uniform(1, 3, 40)
    sparse, dense = list(range(7, 47)), list(range(6))
    kernel = 2 * (Laplacian(many).on(sparse) * Hamming(2).on(6)) + Cauchy(few).on(dense)

    gaps, W = np.abs(X[:, None] - X), rng.normal(size=(131, 131))
    squares, lengths = (gaps[..., dense] / few) ** 2, gaps[..., sparse] / many
    first, base = np.exp(-lengths.sum(2) - (gaps[..., 6] > 0) / 2), 1 + squares.sum(2)
    K = 2 * first + base**-0.7
    slopes = [
        np.sum(W * first),
        np.einsum("ij,ijk->k", 2 * W * first, lengths) / many,
        np.sum(W * first * (gaps[..., 6] > 0)) / 2,
        np.einsum("ij,ijk->k", 1.4 * W * base**-1.7, squares) / few,
    ]
    gram, rows = KernelGram(kernel, X, single=single), rng.permutation(131)[:70]
    assert gram._fused
    assert gram.arrays.single == single
    part, coef = gram.take(rows, slice(3, None)), sp.csr_array(W[3:, :9] * (W[3:, :9] > 1))
    pairs = [
        (gram.dense(), K),
        (part.block(), K[rows, 3:]),
        (gram.matmul(W[:, :2]), K @ W[:, :2]),
        (part.rmatmul(W[0, :70]), W[0, :70] @ K[rows, 3:]),
        (part.matmul(coef), K[rows, 3:] @ coef),
        *zip(gram.gradient(W), slopes, strict=True),
    ]
    for found, expected in pairs:
        limit = (1e-4 if single else 1e-10) * np.abs(expected).max()
        np.testing.assert_allclose(found, expected, rtol=0, atol=limit)


def unit_of(gram):
    return gram._fused.programs.fusion.terms[0].distances[0].unit


def check_pixels(single):
    rng = np.random.default_rng(0)
    X, W = rng.integers(256, size=(75, 83)) / 255, rng.normal(size=(75, 75))
    squares = cdist(X, X, "sqeuclidean")
    gram, limit = KernelGram(RBF(2), X, single=single), 1e-5 if single else 1e-13
    assert unit_of(gram) == pytest.approx(1 / 510)
    np.testing.assert_allclose(gram.block(), np.exp(-squares / 8), rtol=limit)
    assert gram.gradient(W) == pytest.approx([np.sum(W * squares * np.exp(-squares / 8)) / 8], 1e-3)


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("name", MACHINES)
def test_every_step_is_right_in_every_layout(name, single, monkeypatch):
    monkeypatch.setattr(machine, "host", lambda: MACHINES[name])
    check_every_step(single)
    check_pixels(single)


@pytest.mark.parametrize("single", [False, True])
def test_rows_that_are_not_small_whole_numbers_keep_their_values(single):
    whole = np.random.default_rng(0).integers(4, size=(200, 64)).astype(float)
    nudged, large = whole.copy(), whole.copy()
    nudged[-1, -1] += 1e-3 if single else 1e-9
    large[-2:] *= 8000
    for X, Z, lengthscale in ((nudged, whole, 3), (whole, nudged, 3), (large, large, 4e4)):
        gram = KernelGram(RBF(lengthscale), X, Z, single=single)
        expected = np.exp(-cdist(X, Z, "sqeuclidean") / (2 * lengthscale**2))
        assert not unit_of(gram)
        np.testing.assert_allclose(gram.block(), expected, rtol=1e-4 if single else 1e-12)


@dataclasses.dataclass(frozen=True)
class Dipping(Radial):
    def profile(self, r2, xp):
        return (1 - xp.sqrt(r2)) * xp.exp(-r2 / 50)


@pytest.mark.parametrize("count", [70, 129, 400])
def test_what_an_earlier_block_left_behind_reaches_no_result(count):
    x, W = np.arange(count) / 12, 1e3 * np.random.default_rng(0).normal(size=(count, count))
    squares = np.subtract.outer(x, x) ** 2
    by_weight, _ = KernelGram(2 * RBF(50), x).gradient(W)
    assert by_weight == pytest.approx(np.sum(W * np.exp(-squares / 5000)))
    expected = Dipping().profile(squares, np) @ W[0]
    np.testing.assert_allclose(KernelGram(Dipping(1), x).matmul(W[0]), expected)


def test_every_step_compiles_for_other_processors(monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    others = {
        "x86_64-pc-windows-msvc": Machine(
            "skylake-avx512", frozenset({"sse2", "avx", "avx2", "fma", "avx512f", "avx512dq"})
        ),
        "aarch64-unknown-linux-gnu": Machine("neoverse-n1", frozenset({"neon"})),
    }
    steps, address_of = set(), machine.address_of

    def noting(write, host, *options):
        steps.add((write, options))
        return address_of(write, host, *options)

    monkeypatch.setattr(machine, "address_of", noting)
    check_every_step(True)
    check_pixels(True)
    assert len(steps) > 10
    built = {target for target in others if has_back_end(target)}
    for triple in built:
        target = machine.target_of(others[triple], triple)
        for write, options in steps:
            module = llvm.parse_assembly(write(others[triple], *options), llvm.create_context())
            module.verify()
            assert target.emit_object(module)
    assert built


def has_back_end(triple):
    """Some builds of LLVM know only the processors of their own family."""
    try:
        return bool(llvm.Target.from_triple(triple))
    except RuntimeError:
        return False


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(
    ("function", "values"),
    [
        (lambda x: np.exp2(-x), np.linspace(0, 60, 999)),
        (np.exp2, np.r_[np.linspace(0, 120, 999), 2000]),
        (np.log2, np.r_[0, np.geomspace(1e-30, 1e30, 999)]),
    ],
)
def test_exponentials_and_logarithms_lose_only_their_last_bits(function, values, single):
    arrays = Arrays(single)
    values = arrays.put(values)
    distance = Distance(ABSOLUTE, Side(arrays.put([[0]])), Side(values[:, None]))
    (found,) = arrays.tile(Term(trace(function), [distance]))
    with np.errstate(all="ignore"):
        expected = function(values.astype(float))
    np.testing.assert_allclose(found, expected, rtol=4 * np.finfo(arrays.dtype).eps)


@pytest.mark.parametrize("single", [False, True])
def test_rows_that_differ_by_less_than_rounding_have_the_value_of_equal_rows(single):
    assert (KernelGram(Laplacian(1), 1e-20 * np.arange(9), single=single).block() == 1).all()


def test_a_pass_leaves_subnormal_numbers_switched_on():
    tiny = np.float64(5e-324)
    KernelGram(RBF(1), np.eye(3)).matmul(np.ones(3))
    assert (tiny * 2).view(np.int64) == 2


@pytest.mark.parametrize("name", ["like AVX-512", "like Arm"])
def test_the_svm_solver_at_other_widths(name, monkeypatch):
    monkeypatch.setattr(machine, "host", lambda: MACHINES[name])
    monkeypatch.setattr(loops, "_routine", functools.cache(loops._routine.__wrapped__))
    X = np.random.default_rng(0).normal(size=(2501, 3))
    y = X[:, 0] * X[:, 1] > 0.3 * X[:, 2]
    own, peer = (kind(gamma=0.5, tol=1e-5).fit(X, y) for kind in (gm.SVC, svm.SVC))
    np.testing.assert_allclose(own.decision_function(X), peer.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("name", ["host", "like Arm"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_large_matrix_that_is_streamed_has_the_same_entries(name, dtype, monkeypatch):
    monkeypatch.setattr(machine, "host", lambda: MACHINES[name])
    gram = KernelGram(RBF(1), np.random.default_rng(0).normal(size=(1101, 3)), single=True)
    streamed = gram.dense(out=lined(gram.shape, np.dtype(dtype)))
    np.testing.assert_array_equal(streamed, gram.dense(np.dtype(dtype)))
