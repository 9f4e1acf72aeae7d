import gc
import signal
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_cases import numbers, smallest
from scipy.spatial.distance import cdist

from gramian.compiler.llvm import tape
from gramian.gram import DenseGram, KernelGram, LowRankGram, ProjectedGram, fused
from gramian.gram.columns import ColumnCache
from gramian.gram.dense import RememberingGram
from gramian.kernels import RBF, Custom, Laplacian, MinMax, Tanimoto
from gramian.runtime import Arrays, Runtime

RNG = np.random.default_rng(0)
X, Z = RNG.normal(size=(301, 4)), RNG.normal(size=(173, 4))
KERNEL = 2 * RBF(1.5) + Laplacian(3)


def truth(a, b):
    return 2 * np.exp(-cdist(a, b, "sqeuclidean") / 4.5) + np.exp(-cdist(a, b, "cityblock") / 3)


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(Arrays, "tile_side", 64)


def family():
    projection = RNG.normal(size=(len(Z), 5))
    features = truth(X, Z) @ projection
    cross = KernelGram(KERNEL, X, Z)
    return {
        "symmetric": (KernelGram(KERNEL, X), truth(X, X)),
        "cross": (cross, truth(X, Z)),
        "stored": (DenseGram.of(KernelGram(KERNEL, X)), truth(X, X)),
        "remembering": (RememberingGram(KernelGram(KERNEL, X), 1e5), truth(X, X)),
        "some columns kept": (ColumnCache(KernelGram(KERNEL, X), 10**5), truth(X, X)),
        "all columns kept": (ColumnCache(KernelGram(KERNEL, X), 10**7), truth(X, X)),
        "projected": (ProjectedGram(cross, projection), features),
        "low rank": (LowRankGram(ProjectedGram(cross, projection)), features @ features.T),
        "stored factor": (LowRankGram(DenseGram(features, Runtime())), features @ features.T),
    }


@pytest.mark.parametrize("name", list(family()))
@pytest.mark.parametrize("vectors", [(), (2,), (7,)])
def test_products_and_parts_equal_the_dense_matrix(name, vectors):
    gram, K = family()[name]
    V, U = RNG.normal(size=(K.shape[1], *vectors)), RNG.normal(size=(len(K), *vectors))
    weights = RNG.random(len(K))
    rows, cols = RNG.permutation(len(K))[:90], RNG.permutation(K.shape[1])[:4]
    pairs = [
        (gram.block(), K),
        (gram.matmul(V), K @ V),
        (gram.matmul(V), K @ V),
        (gram.rmatmul(U), K.T @ U),
        (gram.normal_matmul(V, weights), (K.T * weights) @ (K @ V)),
        (gram.block(rows, cols), K[np.ix_(rows, cols)]),
        (gram.take(rows, cols).matmul(V[:4]), K[np.ix_(rows, cols)] @ V[:4]),
    ]
    if gram.symmetric:
        pairs += [(gram.take(rows).block(), K[np.ix_(rows, rows)]), (gram.diag(), K.diagonal())]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, atol=1e-10 * np.abs(expected).max())


def test_sparse_coefficients():
    V = sp.random_array((len(X), 40), density=0.01, random_state=0, format="csr")
    np.testing.assert_allclose(KernelGram(KERNEL, X).matmul(V), truth(X, X) @ V, atol=1e-12)


def test_single_precision_is_close_and_has_an_exact_twin():
    rows, v = RNG.permutation(len(X))[:150], RNG.normal(size=150)
    expected = truth(X[rows], X[rows]) @ v
    lazy = KernelGram(KERNEL, X, single=True)
    for gram in (lazy.take(rows), DenseGram.of(lazy).take(rows)):
        assert 1e-9 < np.abs(gram.matmul(v) - expected).max() < 1e-4
        np.testing.assert_allclose(gram.in_double().matmul(v), expected, atol=1e-12)


def test_results_repeat_bit_for_bit_on_any_number_of_threads():
    v = RNG.normal(size=len(X))
    grams = [KernelGram(KERNEL, X, runtime=Runtime(threads)) for threads in (1, 2, 5)]
    assert len({gram.matmul(v).tobytes() + gram.normal_matmul(v).tobytes() for gram in grams}) == 1


@pytest.mark.parametrize("single", [False, True])
def test_fused_passes_repeat_bit_for_bit_however_they_are_cut_into_jobs(single, monkeypatch):
    monkeypatch.setattr(fused, "_SHORTEST_JOB", 1)
    rows, V = RNG.normal(size=(700, 4)), RNG.normal(size=(700, 700))

    def results(threads):
        gram = KernelGram(KERNEL, rows, None, Runtime(threads), single)
        part = gram.take(slice(None), slice(0, 500))
        found = [gram.dense(), gram.matmul(V[0]), gram.matmul(V[:, :7]), gram.gradient(V)]
        found += [part.dense(), part.matmul(V[:500, :2]), part.matmul(V[:500, :7])]
        return b"".join(np.asarray(own).tobytes() for own in [*found, part.rmatmul(V[0])])

    assert results(1) == results(2) == results(7)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("width", [2, 2000])
def test_ctrl_c_is_heeded_after_a_job_and_jobs_are_small(threads, width, monkeypatch):
    sizes, run = [], tape.run

    def interrupted(machine, panel_steps, block_steps, job):
        sizes.append((job.bottom - job.top) * (job.right - job.left))
        signal.raise_signal(signal.SIGINT) if len(sizes) == 1 else None
        return run(machine, panel_steps, block_steps, job)

    every = np.arange(200_000) % 50
    gram = KernelGram(KERNEL, RNG.normal(size=(50, width)), None, Runtime(threads)).take(every)
    monkeypatch.setattr(tape, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gram.take(slice(0, 4000), slice(None)).matmul(np.ones(len(every)))
    assert len(sizes) < 20
    # A core does some ten billion of these in a second.
    assert max(sizes) * (width + 20) < 5e8


def test_a_job_holds_the_arrays_that_it_points_to(monkeypatch):
    """After Ctrl-C the caller is gone, while other threads finish their jobs."""
    left, address = [], fused.address
    monkeypatch.setattr(fused.Fused, "_run", lambda _, work, places, *add: left.append(work))
    seen = []
    monkeypatch.setattr(fused, "address", lambda a: seen.append(weakref.ref(a)) or address(a))
    for use in (KernelGram.dense, lambda gram: gram.matmul(np.ones(len(Z)))):
        use(KernelGram(KERNEL, X, Z))
    assert len(left) == 2
    assert all(array() is not None for array in seen)


def test_a_batch_is_freed_without_a_collection():
    gram = KernelGram(KERNEL, Z)
    gc.disable()
    try:
        batch = gram.beside(X)
        batch.matmul(np.ones(len(Z)))
        scaled = weakref.ref(batch._rows.parts[1].values[0])
        del batch
        assert scaled() is None
    finally:
        gc.enable()


def test_gradient_matches_finite_differences():
    W = RNG.normal(size=(len(X), len(X)))
    found = KernelGram(KERNEL, X).gradient(W)
    for name, derivative in zip(KERNEL._learnable_names(), found, strict=True):
        value = KERNEL.get_params()[name]
        up, down = (KERNEL.replace(**{name: value + step})(X) for step in (1e-6, -1e-6))
        assert derivative == pytest.approx(np.sum(W * (up - down)) / 2e-6, rel=1e-5)


@pytest.mark.parametrize("size", [0, 1, 256, 257, 900])
def test_cholesky_matches_lapack_on_any_number_of_threads(size):
    matrix = RBF(1)(np.random.default_rng(0).normal(size=(900, 3)))[:size, :size]
    matrix += 1e-6 * np.eye(size)
    one, three = (Runtime(threads).cholesky(matrix) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)
    np.testing.assert_allclose(one, np.linalg.cholesky(matrix), atol=1e-7)
    np.testing.assert_allclose(one @ one.T, matrix, atol=1e-13)


def test_cholesky_refuses_a_matrix_that_only_its_last_block_shows_to_be_indefinite():
    matrix = np.eye(600)
    matrix[0, -1] = matrix[-1, 0] = 2
    with pytest.raises(np.linalg.LinAlgError):
        Runtime().cholesky(matrix)


def test_a_pass_over_strips_allocates_one(monkeypatch):
    X, Z, V = RNG.normal(size=(5000, 2)), RNG.normal(size=(700, 2)), RNG.normal(size=700)
    gram, K = KernelGram(RBF(1), X, Z, Runtime(1)), RBF(1)(X, Z)
    made, empty = [], type(gram.arrays).empty
    monkeypatch.setattr(type(gram.arrays), "empty", lambda *args: made.append(1) or empty(*args))
    np.testing.assert_allclose(gram.normal_matmul(V), K.T @ (K @ V), atol=1e-7)
    assert len(made) == 1


def test_a_term_that_is_not_compiled_leaves_the_others_compiled():
    rows, vector = numbers(70), np.arange(70.0)
    kernel = (RBF(1) + 2 * Custom(smallest, psd=True)).on([0, 2]) + MinMax()
    gram, expected = KernelGram(kernel, rows), kernel(rows)
    assert len(gram._compiled.programs.fusion.terms) == 2
    part = gram.beside(rows[::-1]).take(np.array([5, 3]), slice(9, None))
    np.testing.assert_allclose(part.block(), expected[[64, 66], 9:])
    np.testing.assert_allclose(gram.matmul(vector), expected @ vector)
    np.testing.assert_allclose(gram.take(slice(3, 9)).diag(), expected.diagonal()[3:9])


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_count_fingerprints(form, single):
    counts = np.random.default_rng(0).poisson(0.02, (40, 600)) * np.arange(1, 601) % 7
    counts[0] = 0
    pairs = counts[1:, None], counts
    found = KernelGram(MinMax(), form(counts[1:]), form(counts), single=single).block()
    np.testing.assert_allclose(found, np.minimum(*pairs).sum(2) / np.maximum(*pairs).sum(2), 1e-6)
    bits = form(1.0 * (counts > 0))
    np.testing.assert_allclose(MinMax()(bits), Tanimoto()(bits))
