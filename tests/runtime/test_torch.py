"""The PyTorch back end against the default one: on the CPU, and on a card where there is one."""

import contextlib
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_cases import GRAPH, NUMERIC, STRING, graphs, numbers, strings

from gramian.gram import DenseGram, KernelGram, LowRankGram, ProjectedGram
from gramian.kernels import RBF, Laplacian, Matern, Polynomial
from gramian.rkhs import Function
from gramian.runtime import Arrays, Runtime
from gramian.solvers.ridge import preconditioner

torch = pytest.importorskip("torch")

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
X, Z = numbers(45), numbers(23, seed=1)


@pytest.fixture(params=DEVICES)
def runtime(request, monkeypatch):
    def refuse(*args, **kwargs):
        raise TypeError("A tensor was used as a NumPy array, which fails on a card.")

    monkeypatch.setattr(torch.Tensor, "__array__", refuse)
    monkeypatch.setattr(Arrays, "tile_side", 32)
    return Runtime.from_options(device=torch.device(request.param))


def close(found, expected, tolerance=1e-10):
    assert isinstance(found, np.ndarray | np.floating | float)
    np.testing.assert_allclose(found, expected, atol=tolerance * (np.abs(expected).max() + 1e-3))


def assert_same_kernel(kernel, A, B, runtime):
    rng = np.random.default_rng(0)
    for columns in (None, B):
        host = KernelGram(kernel, A, columns)
        W, K = rng.normal(size=host.shape), host.block()
        for single, tolerance in ((False, 1e-9), (True, 1e-4)):
            gram = KernelGram(kernel, A, columns, runtime, single)
            assert isinstance(gram._tile(slice(0, 2), slice(0, 2)), torch.Tensor)
            close(gram.block(), K, tolerance)
            close(gram.diag(), host.diag(), tolerance)
        gram = KernelGram(kernel, A, columns, runtime)
        names, values = kernel._learnable_names(), kernel.get_params()
        for name, found, expected in zip(names, gram.gradient(W), host.gradient(W), strict=True):
            unit = np.abs(K).max() / (np.max(np.abs(values[name])) or 1)
            np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8 * unit)


@pytest.mark.parametrize("kernel", NUMERIC, ids=str)
def test_numeric_kernels_and_their_gradients(kernel, runtime):
    assert_same_kernel(kernel, X, Z, runtime)


def test_strings_and_graphs(runtime):
    for family, rows in ((STRING, strings), (GRAPH, graphs)):
        for kernel in family:
            assert_same_kernel(kernel, rows(12), rows(9, seed=1), runtime)


@pytest.mark.parametrize("kernel", [RBF(2), Matern(2), Laplacian(5), Polynomial(2)], ids=str)
def test_sparse_rows_and_outliers(kernel, runtime):
    sparse = sp.csr_array(sp.random(40, 600, density=0.005, random_state=0))
    assert_same_kernel(kernel, sparse, sparse[:9], runtime)
    far = np.r_[X, X[:2] + 1e4] + 1.7e9 * (not isinstance(kernel, Polynomial))
    assert_same_kernel(kernel, far, far[20:], runtime)


@pytest.mark.parametrize("vectors", [(), (1,), (6,)])
def test_products_of_every_gram(vectors, runtime):
    rng, kernel = np.random.default_rng(0), RBF(2) + Laplacian(3)
    projection = rng.normal(size=(len(Z), 4))
    cross, features = KernelGram(kernel, X, Z, runtime), kernel(X, Z) @ projection
    for gram, K in [
        (KernelGram(kernel, X, None, runtime), kernel(X)),
        (cross, kernel(X, Z)),
        (DenseGram.of(KernelGram(kernel, X, None, runtime)), kernel(X)),
        (ProjectedGram(cross, projection), features),
        (LowRankGram(ProjectedGram(cross, projection)), features @ features.T),
    ]:
        V, U = rng.normal(size=(K.shape[1], *vectors)), rng.normal(size=(len(K), *vectors))
        weights, rows, cols = rng.random(len(K)), rng.permutation(len(K))[:40], np.array([3, 0])
        close(gram.matmul(V[::-1]), K @ V[::-1])
        close(gram.rmatmul(U), K.T @ U)
        close(gram.normal_matmul(V, weights), (K.T * weights) @ (K @ V))
        close(gram.block(rows[::-1], cols), K[np.ix_(rows[::-1], cols)])


@pytest.mark.parametrize("size", [1, 30])
def test_factorisations(size, runtime):
    K = RBF(1)(X[:size]) + np.eye(size)
    factor = runtime.cholesky(K)
    close(factor, np.linalg.cholesky(K))
    close(runtime.arrays().invert_lower(factor), np.linalg.inv(factor))
    values, vectors = runtime.eigh(K)
    close(values, np.linalg.eigvalsh(K)[::-1])
    close(runtime.cholesky(vectors * values @ vectors.T), factor)
    close(runtime.arrays().get(runtime.arrays().put(vectors)), vectors)
    with pytest.raises(np.linalg.LinAlgError):
        runtime.cholesky(-K)


def test_only_vectors_cross_between_products(runtime, monkeypatch):
    gram = KernelGram(RBF(2) + Laplacian(3), X, None, runtime)
    sent, original = [], torch.from_numpy
    monkeypatch.setattr(torch, "from_numpy", lambda host: sent.append(host.size) or original(host))
    gram.matmul(np.ones(len(X)))
    assert sum(sent) == len(X)


def test_the_search_for_neighbours_brings_back_only_maxima(runtime, monkeypatch):
    gram = KernelGram(Laplacian(3), numbers(200), None, runtime)
    fetched, original = [], torch.Tensor.cpu
    monkeypatch.setattr(
        torch.Tensor, "cpu", lambda own: fetched.append(own.numel()) or original(own)
    )
    found = preconditioner._neighbours(gram, slice(180, 200), np.ones(200), 10)
    assert sum(fetched) == 180
    assert set(found) == set(np.argsort(gram.block()[180:, :180].max(axis=0))[-10:])


def test_calls_of_pytorch_do_not_grow_with_the_columns(runtime, monkeypatch):
    class Counting(torch.overrides.TorchFunctionMode):
        calls = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.calls += 1
            return function(*args, **(kwargs or {}))

    def calls(width):
        gram = KernelGram(Laplacian(np.ones(width)), np.eye(10, width), None, runtime)
        with Counting() as mode:
            gram.block(), gram.gradient(np.ones((10, 10)))
        return mode.calls

    monkeypatch.setattr(Arrays, "tile_side", 512)
    assert 0 < calls(200) == calls(3)


@contextlib.contextmanager
def precision(level):
    torch.set_float32_matmul_precision(level)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


def test_coarse_float32_products_are_avoided(runtime):
    assert runtime.arrays(single=True).single
    with torch.autocast(runtime.device.type):
        close(KernelGram(RBF(2), X, None, runtime, single=True).block(), RBF(2)(X))
    with precision("medium"):
        assert not runtime.arrays(single=True).single


@pytest.mark.parametrize("free", [10**8, 2 * 10**9, 80 * 10**9])
def test_tiles_fit_the_free_memory_of_a_simulated_card(free, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    # As in PyTorch 2.4, a device without a number is refused.
    cards = [(free // 4, 80 * 10**9)]
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: cards[device.index])
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: free)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: free // 4)
    card, alone = (Runtime.from_options(threads, "1TB", "cuda") for threads in (16, 1))
    assert card.memory == free // 2
    assert card.threads > 1
    assert card.arrays().tile_side == alone.arrays().tile_side
    assert card.threads * 16 * 8 * card.arrays().tile_side ** 2 <= free / 4
    assert card.arrays(single=True).single
    with precision("high"):
        assert not card.arrays(single=True).single
    cards[0] = (free // 4 - 2**21, 80 * 10**9)
    assert Runtime.from_options(1, "1TB", "cuda") == alone != Runtime.from_options(1, "1GB", "cuda")
    with pytest.raises(MemoryError, match="card's free memory"):
        card.require(free, "A factor")


def test_a_later_prediction_under_autocast_keeps_its_digits():
    function, rows = Function(RBF(2), X, np.ones(len(X)), single=True), X[:20]
    before = function(rows, Runtime.from_options(1, None, torch.device("cpu")))
    with torch.autocast("cpu"):
        after = function(rows, Runtime.from_options(1, None, torch.device("cpu")))
    np.testing.assert_allclose(after, before, rtol=1e-5)


@pytest.mark.parametrize(
    ("device", "message"),
    [("cuda:99", "CUDA cards"), ("gpu", "not a device"), ("meta", "not supported")],
)
def test_a_missing_card_is_named(device, message):
    with pytest.raises(ValueError, match=message):
        Runtime.from_options(device=device)


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "gramian.compiler.torch_arrays", raising=False)
    with pytest.raises(ImportError, match="'gpu' extra"):
        Runtime.from_options(device="cuda")
