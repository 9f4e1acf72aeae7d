"""Sums over all rows, in a basis: all that ridge, PCA and CCA need to know of the data."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gramian.compiler.spans import spans
from gramian.gram import Gram
from gramian.gram.dense import remembering
from gramian.runtime import Floats, Runtime
from gramian.solvers.basis import Basis
from gramian.solvers.shards import Batch, Shards


class Moments(NamedTuple):
    """Weighted means, and sums of products about them, of orthonormal features x and targets y."""

    weight: float
    x: Floats
    y: Floats
    xx: Floats
    xy: Floats
    yy: Floats


def moments(
    shards: Shards, basis: Basis, other: Basis | None = None, centred: bool = True
) -> Moments:
    """With `other`, the targets are a second view, and y is their features in that basis."""
    origin = target_mean(shards) * centred if other is None else np.zeros(1)
    weight, x, y, xx, xy, yy = shards.total(_raw_moments, basis, other, origin)
    x, y = x * (centred / weight), y * (centred / weight)
    xx -= np.outer(weight * x, x)
    xy -= np.outer(weight * x, y)
    yy -= np.outer(weight * y, y)
    return Moments(weight, x, y + origin, xx, xy, yy)


def target_mean(shards: Shards) -> Floats:
    """Taken off before products are summed, since a large mean would swamp their digits."""
    weight, sums = shards.total(_target_sums)
    return np.asarray(sums / weight)


def total_weight(shards: Shards) -> float:
    return float(sum(shards.each(_weight)))


def _weight(batch: Batch) -> float:
    return float(batch.weights.sum())


def _target_sums(batch: Batch) -> list[Any]:
    return [batch.weights.sum(), batch.weights @ _targets(batch)]


def _targets(batch: Batch) -> Floats:
    return np.empty((len(batch), 0)) if batch.targets is None else batch.targets


def _raw_moments(batch: Batch, basis: Basis, other: Basis | None, origin: Floats) -> list[Any]:
    arrays, sums = batch.runtime.arrays(), [0] * 5
    for span in spans(len(batch), arrays.tile_side):
        part = batch[span]
        roots, every = arrays.put(np.sqrt(part.weights)), slice(0, len(part))
        x = basis.features(part.rows, part.runtime).strip(every) * roots[:, None]
        if other is not None:
            y = other.features(part.targets, part.runtime).strip(every)
        else:
            y = arrays.put(_targets(part) - origin)
        y = y * roots[:, None]
        for k, (left, right) in enumerate([(roots, x), (roots, y), (x.T, x), (x.T, y), (y.T, y)]):
            sums[k] += left @ right
    return [batch.weights.sum(), *map(arrays.get, sums)]


def whitener(products: Floats, alpha: float, runtime: Runtime) -> Floats:
    """M with M M' the inverse of products + alpha I, or its pseudo-inverse if that is singular."""
    matrix = products + alpha * np.eye(len(products))
    try:
        lower = runtime.cholesky(matrix)
        if (np.diagonal(lower) ** 2 > 1e-12 * np.diagonal(matrix)).all():
            return runtime.arrays().invert_lower(lower).T
    except np.linalg.LinAlgError:
        pass
    values, vectors = runtime.eigh(matrix)
    kept = values > 1e-13 * max(values[0], 0)
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]))


class Scatter:
    """Products with C'WC, for the basis's values C, centred or not. Each is one pass over the rows.

    Attributes:
        mean: Of each function over the rows; 0 unless centred.
        target_mean: Likewise of the targets.
        projected: C'W (targets - target_mean).
    """

    def __init__(self, shards: Shards, basis: Basis, centred: bool, single: bool) -> None:
        self._shards, self._basis, self.single = shards, basis.unwhitened(), single
        self.target_mean = target_mean(shards) * centred
        self._weight, projected = shards.total(
            _project_targets, self._basis, single, self.target_mean
        )
        self.mean = projected[:, 0] * (centred / self._weight)
        self.projected = projected[:, 1:]

    def __call__(self, vectors: Floats) -> Floats:
        product: Floats = self._shards.total(_normal, self._basis, self.single, vectors)[0]
        product -= np.outer(self._weight * self.mean, self.mean @ vectors)
        return product


def _project_targets(batch: Batch, basis: Basis, single: bool, origin: Floats) -> list[Any]:
    weighted = np.column_stack([batch.weights, batch.weights[:, None] * (_targets(batch) - origin)])
    return [batch.weights.sum(), kept_values(batch, basis, single).rmatmul(weighted)]


def _normal(batch: Batch, basis: Basis, single: bool, vectors: Floats) -> list[Floats]:
    return [kept_values(batch, basis, single).normal_matmul(vectors, batch.weights)]


def kept_values(batch: Batch, basis: Basis, single: bool = False) -> Gram:
    """The basis at a piece's rows. As many of its strips as there is room for are computed once."""
    room = batch.room - 16 * (*batch.rows.shape, 1)[1]
    if room <= 0 or basis.landmarks is None:
        return basis.values(batch.rows, batch.runtime, single)
    columns, kept = basis.columns(batch.runtime, single), batch.kept
    if kept.values is None or kept.values[0] is not columns:
        kept.values = columns, remembering(columns.beside(batch.rows), room * len(batch))
    return kept.values[1]
