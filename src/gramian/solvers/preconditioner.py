"""A quick approximate inverse of S K S + alpha I, for a diagonal matrix S of root weights.

A thin factor catches the smooth part of K. What it leaves is large only between rows that are
close, so that is kept within clusters of such rows, which serves rough kernels too.
"""

from __future__ import annotations

import numpy as np

from gramian.gram import Gram
from gramian.runtime import Floats, Indices
from gramian.solvers.pivoting import Indefinite, pivoted_cholesky

LARGEST_WIDTH = 512
SMALLEST_WIDTH = 32
# Clusters are found from the leading columns of the factor.
_CLUSTER_COLUMNS = 64


def bytes_needed(size: int, width: int) -> int:
    """The factor while it is whitened, which holds it twice, and the clusters' blocks."""
    return 3 * 8 * size * width


class Preconditioner:
    """The inverse of F F' + blockdiag(S K S - F F' + alpha I), by Woodbury's identity."""

    def __init__(self, gram: Gram, roots: Floats, alpha: float, width: int) -> None:
        self._runtime = runtime = gram.runtime
        rng = np.random.default_rng(0)
        features = pivoted_cholesky(gram, width, rng).features
        self._clusters = _clusters(features[:, :_CLUSTER_COLUMNS], width, rng)
        invert = runtime.arrays().invert_lower
        # Keeps the blocks definite when the penalty is smaller than their rounding.
        alpha = max(alpha, 1e-12 * float((gram.diag() * roots**2).max()))

        def whiten(rows: Indices) -> tuple[Floats, Floats]:
            factor = features[rows] * roots[rows, None]
            block = gram.block(rows, rows) * np.outer(roots[rows], roots[rows]) - factor @ factor.T
            block.flat[:: len(rows) + 1] += alpha
            try:
                inverse = invert(np.linalg.cholesky(block))
            except np.linalg.LinAlgError:
                raise Indefinite from None
            return inverse, inverse @ factor

        self._parts = runtime.map(whiten, self._clusters)
        (inner,) = runtime.total(lambda part: [part[1].T @ part[1]], self._parts)
        self._core = invert(np.linalg.cholesky(inner + np.eye(len(inner))))

    def __call__(self, vectors: Floats) -> Floats:
        out, jobs = np.empty_like(vectors), range(len(self._parts))

        def forward(job: int) -> list[Floats]:
            rows, (inverse, factor) = self._clusters[job], self._parts[job]
            out[rows] = whitened = inverse @ vectors[rows]
            return [factor.T @ whitened]

        smooth = self._core.T @ (self._core @ self._runtime.total(forward, jobs)[0])

        def backward(job: int) -> None:
            rows, (inverse, factor) = self._clusters[job], self._parts[job]
            out[rows] = inverse.T @ (out[rows] - factor @ smooth)

        self._runtime.run(backward, jobs)
        return out


def _clusters(points: Floats, largest: int, rng: np.random.Generator) -> list[Indices]:
    """Halve the rows along their direction of most spread, until each part is small enough."""
    waiting, clusters = [np.arange(len(points))], []
    while waiting:
        rows = waiting.pop()
        if len(rows) <= largest:
            clusters.append(np.sort(rows))
            continue
        centred = points[rows] - points[rows].mean(0)
        along = rng.standard_normal(len(rows))
        for _ in range(4):
            along = centred @ (along @ centred)
            along /= np.abs(along).max() or 1.0
        parts = -(-len(rows) // largest)
        waiting += np.split(rows[np.argsort(along)], [len(rows) * (parts // 2) // parts])
    return clusters
