"""Rows of data whose images lie close to given points of the feature space.

For the point sum_i g_i k(c_i, .), the squared distance is k(x, x) - 2 sum_i g_i k(c_i, x), up to a
constant.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.compiler.spans import spans
from gramian.data.rows import dense_numbers, for_user
from gramian.gram import KernelGram
from gramian.kernels.inner import Linear
from gramian.kernels.stationary import RBF
from gramian.rkhs import Function
from gramian.runtime import Floats, Runtime

_STEPS = 100
# A row is settled once its step is below this share of the columns' spread.
_SETTLED = 1e-5
_NUDGE = 1e-6
_BATCH_BYTES = 2**24


def preimages(components: Function, mean_coef: Floats, scores: Floats, runtime: Runtime) -> Any:
    """The pre-images of the points mean + scores @ components."""
    kernel, centers = components.kernel, components.centers
    if isinstance(kernel, Linear):
        vectors = kernel._vectors(centers)
        axes = vectors.T @ components.coef if components.weights is None else components.weights
        return scores @ axes.T + vectors.T @ mean_coef + np.asarray(kernel.origin)
    gram = KernelGram(kernel, centers, None, runtime)
    overlaps = gram.matmul(np.column_stack([mean_coef, components.coef]))
    own = gram.diag() - 2 * overlaps[:, 0]
    batches = spans(len(scores), max(1, min(_BATCH_BYTES, runtime.spare // 8) // (8 * len(own))))
    nearest = np.concatenate(
        [(own - 2 * scores[span] @ overlaps[:, 1:].T).argmin(1) for span in batches]
    )
    try:
        points = dense_numbers(centers)
    except (TypeError, ValueError):
        return for_user(centers[nearest])
    search = _Search(gram, points)
    with runtime:
        found = [
            search.descend(points[nearest[span]], mean_coef + scores[span] @ components.coef.T)
            for span in batches
        ]
    return np.concatenate(found)


class _Search:
    """Descent with a step length for each row, which is halved whenever the distance grows."""

    def __init__(self, gram: KernelGram, points: Floats) -> None:
        self._gram, self._points = gram, points
        self._spread = np.where(points.std(0) > 0, points.std(0), 1.0)
        # Kernels on counts and histograms refuse negative values.
        self._floor = np.where(points.min(0) >= 0, 0, -np.inf)

    def descend(self, x: Floats, coef: Floats) -> Floats:
        lengths, moving = np.ones(len(x)), np.arange(len(x))
        distances, terms = self._distances(x, coef)
        for _ in range(_STEPS):
            direction = self._direction(x[moving], coef[moving], distances[moving], terms[moving])
            steps = lengths[moving, None] * direction
            tried = np.maximum(x[moving] + steps, self._floor)
            reached, new_terms = self._distances(tried, coef[moving])
            better = reached < distances[moving] - 1e-13 * np.abs(distances[moving])
            for values, new in ((x, tried), (distances, reached), (terms, new_terms)):
                values[moving[better]] = new[better]
            lengths[moving] = np.minimum(1, lengths[moving] * np.where(better, 1.5, 0.4))
            moving = moving[np.abs(steps / self._spread).max(1) > _SETTLED]
            if not len(moving):
                break
        return x

    def _distances(self, x: Floats, coef: Floats) -> tuple[Floats, Floats]:
        beside = self._gram.beside(x)
        terms = beside.block() * coef
        return beside.diag() - 2 * terms.sum(1), terms

    def _direction(self, x: Floats, coef: Floats, distances: Floats, terms: Floats) -> Floats:
        if isinstance(self._gram.kernel, RBF):  # The fixed-point step of Mika et al. (1998).
            totals = terms.sum(1, keepdims=True)
            shift: Floats = (terms @ self._points - totals * x) / (np.abs(totals) + 1e-300)
            return shift
        nudged = [self._distances(x + nudge, coef)[0] for nudge in np.diag(_NUDGE * self._spread)]
        slopes = np.column_stack(nudged) - distances[:, None]
        unit: Floats = slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300)
        return -unit * self._spread
