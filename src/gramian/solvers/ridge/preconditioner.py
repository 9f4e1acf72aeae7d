"""A quick approximate inverse of S K S + alpha I, for a diagonal matrix S of root weights.

A thin factor F catches the smooth part of K. What it leaves is large only between rows that are
close. So the rows are put in clusters, and each cluster is regressed on its neighbours among the
earlier ones (Vecchia, 1988), which serves rough kernels too. The two parts together are a
full-scale approximation (Sang and Huang, 2012).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gramian.compiler.spans import spans
from gramian.gram import Gram
from gramian.runtime import Array, Floats, Indices
from gramian.solvers.pivoting import Indefinite, pivoted_cholesky
from gramian.solvers.ridge.inverses import Inverse, inverse_factor
from gramian.solvers.ridge.system import norms

LARGEST_WIDTH = 512
SMALLEST_WIDTH = 32
# Clusters are found from the leading columns of the factor.
_CLUSTER_COLUMNS = 32
# Clusters that one job applies.
_CLUSTERS_PER_JOB = 16
# Float32 is close enough while the trace, and each entry, are at most so many times alpha.
_SINGLE_TRACE, _SINGLE_ENTRY = 3e6, 1e4
# Added to float32 entries, since products of smaller ones would be subnormal, and slow.
_NEGLIGIBLE = 1e-9


def bytes_needed(size: int, width: int) -> int:
    """The factor while it is whitened, which holds it twice, and the clusters' blocks."""
    return 3 * 8 * size * width


def width_for(bytes_per_row: int, rough: bool) -> int:
    """Making it takes time in the square of the width, which a `rough` solve does not repay."""
    most = LARGEST_WIDTH // 2 if rough else LARGEST_WIDTH
    return max(SMALLEST_WIDTH, min(most, bytes_per_row // bytes_needed(1, 1)))


class Layout:
    """The factor and the clusters, which serve any weights and any penalty.

    Attributes:
        groups: For each cluster, its neighbours and its members.
    """

    def __init__(self, gram: Gram, roots: Floats, width: int) -> None:
        rng, self.gram, self.diagonal = np.random.default_rng(0), gram.in_double(), gram.diag()
        self.single = gram.arrays.single
        self.features = features = pivoted_cholesky(self.gram, width, rng).features
        members = _clusters(features[:, :_CLUSTER_COLUMNS], width // 4, rng)
        order, ends = np.concatenate(members), np.cumsum([len(rows) for rows in members])
        # A good neighbour is much like some member, and has variance that the factor leaves.
        left = (self.diagonal - np.einsum("ij,ij->i", features, features)).clip(0) * roots**2
        scale = np.where(self.diagonal > 0, self.diagonal, 1.0)
        relevance = ((left / scale) ** (1 / 8) / np.sqrt(scale))[order]
        ordered = gram.take(order)

        def group(index: int) -> tuple[Indices, Indices]:
            own = slice(ends[index] - len(members[index]), ends[index])
            return order[_neighbours(ordered, own, relevance, width // 2)], members[index]

        self.groups = gram.runtime.map(group, range(len(members)))


class _Cluster(NamedTuple):
    """`whitener` takes the values at `rows`, neighbours first, to one for each member."""

    rows: Indices
    whitener: Floats
    factor: Floats


class Preconditioner(Inverse):
    """The inverse of F F' + R by Woodbury's identity, with a sparse G such that G'G R is near I."""

    def __init__(self, layout: Layout, roots: Floats, alpha: float, unit: Floats) -> None:
        super().__init__(unit)
        self._runtime = runtime = layout.gram.runtime
        diagonal = layout.diagonal * roots**2
        # Keeps the blocks definite when the penalty is smaller than their rounding.
        self._alpha = max(alpha, 1e-12 * float(diagonal.max())) or 1.0
        size = max(diagonal.sum() / _SINGLE_TRACE, diagonal.max() / _SINGLE_ENTRY)
        single = layout.single and size < self._alpha
        self._dtype = dtype = np.float32 if single else np.float64
        least = _NEGLIGIBLE * single
        # In units of alpha, every entry is within the range of float32.
        roots = roots / np.sqrt(self._alpha)

        def whiten(group: tuple[Indices, Indices]) -> _Cluster:
            rows = np.concatenate(group)
            scales = roots[rows, None]
            factor = (layout.features[rows] * scales + least).astype(dtype, copy=False)
            block = layout.gram.take(rows).tile(*[slice(0, len(rows))] * 2) * scales
            block = (block * scales.T + least).astype(dtype, copy=False)
            block -= factor @ factor.T
            block.flat[:: len(rows) + 1] += 1
            try:
                whitener = inverse_factor(block)[len(group[0]) :].copy()
            except np.linalg.LinAlgError:
                raise Indefinite from None
            return _Cluster(rows, whitener, whitener @ factor)

        def products(job: list[_Cluster]) -> list[Floats]:
            stacked = np.vstack([part.factor for part in job], dtype=np.float64)
            return [stacked.T @ stacked]

        self._clusters = clusters = runtime.map(whiten, layout.groups)
        self._jobs = [clusters[span] for span in spans(len(clusters), _CLUSTERS_PER_JOB)]
        (inner,) = runtime.total(products, [clusters[span] for span in spans(len(clusters), 4)])
        self._core = inverse_factor(inner + np.eye(len(inner)))

    def _diagonal(self) -> Floats:
        out, smooth = np.zeros(len(self.unit)), np.zeros((len(self.unit), len(self._core)))

        def add(part: _Cluster, term: Floats) -> None:
            out[part.rows] += np.einsum("ij,ij->j", part.whitener, part.whitener)
            smooth[part.rows] += term

        self._runtime.run(lambda p: p.whitener.T @ (p.factor @ self._core.T), self._clusters, add)
        return np.asarray((out - np.einsum("ij,ij->i", smooth, smooth)) / self._alpha)

    def _times(self, vectors: Floats) -> Floats:
        sizes = norms(vectors)
        vectors, out = (vectors / sizes).astype(self._dtype), np.zeros(vectors.shape)

        def forward(job: list[_Cluster]) -> tuple[list[Floats], Floats]:
            whitened: list[Floats] = [part.whitener @ vectors[part.rows] for part in job]
            return whitened, np.sum([p.factor.T @ w for p, w in zip(job, whitened, strict=True)], 0)

        whitened, projected = zip(*self._runtime.map(forward, self._jobs), strict=True)
        total = np.sum(projected, 0, np.float64)
        smooth: Floats = (self._core.T @ (self._core @ total)).astype(self._dtype)

        def backward(index: int) -> list[Floats]:
            pairs = zip(self._jobs[index], whitened[index], strict=True)
            return [part.whitener.T @ (values - part.factor @ smooth) for part, values in pairs]

        def add(index: int, terms: list[Floats]) -> None:
            for part, term in zip(self._jobs[index], terms, strict=True):
                out[part.rows] += term

        self._runtime.run(backward, range(len(self._jobs)), add)
        return out * (sizes / self._alpha)


def _neighbours(gram: Gram, own: slice, relevance: Floats, count: int) -> Indices:
    """The earlier rows with the most relevance times their largest kernel value with `own`."""
    if own.start <= count:
        return np.arange(own.start)
    runs = spans(own.start, 4 * gram.arrays.tile_side)
    strips = (gram.take(own, run).strip(slice(0, own.stop - own.start)) for run in runs)
    similarity = np.concatenate([_column_maxima(strip, gram) for strip in strips])
    return np.argpartition(similarity * relevance[: own.start], -count)[-count:]


def _column_maxima(strip: Array, gram: Gram) -> Floats:
    """Taken on the back end, so that only they cross to the host."""
    return gram.arrays.get(strip.max(0) if gram.arrays.on_host else strip.amax(0))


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
