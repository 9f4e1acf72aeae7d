"""A quick approximate inverse of S K S + alpha I, for a diagonal matrix S of root weights.

A thin factor F catches the smooth part of K. What it leaves is large only between rows that are
close. So the rows are put in clusters, and each cluster is regressed on its neighbours among the
earlier ones (Vecchia's approximation), which serves rough kernels too.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gramian.gram import Gram
from gramian.runtime import Floats, Indices
from gramian.runtime.spans import spans
from gramian.solvers.pivoting import Indefinite, pivoted_cholesky

LARGEST_WIDTH = 512
SMALLEST_WIDTH = 32
# Clusters are found from the leading columns of the factor.
_CLUSTER_COLUMNS = 32
# Clusters that one job applies.
_CLUSTERS_PER_JOB = 16


def bytes_needed(size: int, width: int) -> int:
    """The factor while it is whitened, which holds it twice, and the clusters' blocks."""
    return 3 * 8 * size * width


class _Cluster(NamedTuple):
    """`whitener` takes the values at `rows`, neighbours first, to one for each member."""

    rows: Indices
    whitener: Floats
    factor: Floats


class Preconditioner:
    """The inverse of F F' + R by Woodbury's identity, with a sparse G such that G'G R is near I."""

    def __init__(self, gram: Gram, roots: Floats, alpha: float, width: int) -> None:
        self._runtime = runtime = gram.runtime
        rng, double, diagonal = np.random.default_rng(0), gram.in_double(), gram.diag()
        features = pivoted_cholesky(double, width, rng).features
        members = _clusters(features[:, :_CLUSTER_COLUMNS], width // 4, rng)
        order, ends = np.concatenate(members), np.cumsum([len(rows) for rows in members])
        # A good neighbour is much like some member, and has variance that the factor leaves.
        left = (diagonal - np.einsum("ij,ij->i", features, features)).clip(0) * roots**2
        scale = np.where(diagonal > 0, diagonal, 1.0)
        appeal = ((left / scale) ** (1 / 8) / np.sqrt(scale))[order]
        ordered, invert = gram.take(order), runtime.arrays().invert_lower
        features *= roots[:, None]
        # Keeps the blocks definite when the penalty is smaller than their rounding.
        alpha = max(alpha, 1e-12 * float((diagonal * roots**2).max()))

        def whiten(index: int) -> _Cluster:
            own = slice(ends[index] - len(members[index]), ends[index])
            neighbours = _neighbours(ordered, own, appeal, width // 2)
            rows = np.r_[order[neighbours], order[own]]
            factor, part = features[rows], double.take(rows)
            block = part.tile(*[slice(0, len(rows))] * 2) * np.outer(roots[rows], roots[rows])
            block -= factor @ factor.T
            block.flat[:: len(rows) + 1] += alpha
            try:
                whitener = invert(np.linalg.cholesky(block))[len(neighbours) :].copy()
            except np.linalg.LinAlgError:
                raise Indefinite from None
            return _Cluster(rows, whitener, whitener @ factor)

        clusters = runtime.map(whiten, range(len(members)))
        self._jobs = [clusters[span] for span in spans(len(clusters), _CLUSTERS_PER_JOB)]
        (inner,) = runtime.total(lambda part: [part.factor.T @ part.factor], clusters)
        self._core = invert(np.linalg.cholesky(inner + np.eye(len(inner))))

    def __call__(self, vectors: Floats) -> Floats:
        def forward(job: list[_Cluster]) -> tuple[list[Floats], Floats]:
            whitened: list[Floats] = [part.whitener @ vectors[part.rows] for part in job]
            return whitened, np.sum([p.factor.T @ w for p, w in zip(job, whitened, strict=True)], 0)

        whitened, pulled = zip(*self._runtime.map(forward, self._jobs), strict=True)
        smooth, out = self._core.T @ (self._core @ sum(pulled)), np.zeros_like(vectors)

        def backward(index: int) -> list[Floats]:
            pairs = zip(self._jobs[index], whitened[index], strict=True)
            return [part.whitener.T @ (values - part.factor @ smooth) for part, values in pairs]

        def add(index: int, terms: list[Floats]) -> None:
            for part, term in zip(self._jobs[index], terms, strict=True):
                out[part.rows] += term

        self._runtime.run(backward, range(len(self._jobs)), add)
        return out


def _neighbours(gram: Gram, own: slice, appeal: Floats, count: int) -> Indices:
    """The earlier rows whose appeal, times their largest kernel value with `own`, is greatest."""
    if own.start <= count:
        return np.arange(own.start)
    runs = spans(own.start, 4 * gram.arrays.tile_side)
    strips = (gram.take(own, run).strip(slice(0, own.stop - own.start)) for run in runs)
    likeness = np.concatenate([gram.arrays.get(strip).max(0) for strip in strips])
    return np.argpartition(likeness * appeal[: own.start], -count)[-count:]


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
