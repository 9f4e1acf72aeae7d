"""Timings of the engine itself: one Gram product, and the fixed cost of a fit."""

import functools
import timeit

import numpy as np


def _seconds(call, number=1):
    call()
    return float(np.median(timeit.repeat(call, number=number, repeat=9))) / number


def product_seconds(X, gamma):
    """Bare float32 BLAS products for the tiles, then K @ v on one thread and on two."""
    from gramian.gram import KernelGram
    from gramian.kernels import RBF
    from gramian.runtime import Runtime

    kernel, vector = RBF((2 * gamma) ** -0.5), np.random.default_rng(0).normal(size=len(X))
    grams = [KernelGram(kernel, X, None, Runtime(threads), single=True) for threads in (1, 2)]
    # The same tiles: those of the lower triangle, with two more columns for the squared norms.
    places = [(rows, cols) for rows, cols in grams[0].tiles() if cols.start <= rows.start]
    padded = np.column_stack([X, np.ones((len(X), 2))]).astype(np.float32)
    other = padded.copy()

    def bare():
        for rows, cols in places:
            padded[rows] @ other[cols].T

    with Runtime(1):
        bare_seconds = _seconds(bare)
    return bare_seconds, *(_seconds(functools.partial(gram.matmul, vector)) for gram in grams)


def small_fit_ratios(split, rows=200):
    """Gramian's time over scikit-learn's, for each estimator that both have."""
    from sklearn import decomposition, kernel_ridge, svm

    import gramian

    X, y = split.X[:rows], (split.y[:rows] == split.y[0]).astype(float)
    peers = [
        svm.SVC(),
        svm.NuSVC(),
        svm.SVR(),
        svm.NuSVR(),
        svm.OneClassSVM(),
        kernel_ridge.KernelRidge(kernel="rbf"),
        decomposition.KernelPCA(n_components=10, kernel="rbf"),
    ]
    ratios = {}
    for peer in peers:
        name = type(peer).__name__
        settings = {key: value for key, value in peer.get_params().items() if value != "deprecated"}
        ours = getattr(gramian, name)(**settings)
        ours, theirs = (_seconds(functools.partial(m.fit, X, y), 30) for m in (ours, peer))
        ratios[name] = ours / theirs
    return ratios
