"""The marginal likelihood of classes, by Laplace's approximation.

Rasmussen and Williams, "Gaussian Processes for Machine Learning" (2006), algorithms 3.1 and 5.1.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from gramian.gram.dense import DenseGram
from gramian.learning.batches import Minibatch
from gramian.learning.buffers import Buffers
from gramian.learning.objectives import Objective, Score
from gramian.runtime import Arrays, Floats, Indices, Runtime
from gramian.solvers.losses import Logistic
from gramian.solvers.newton import Newton
from gramian.solvers.ridge.dual import DualSystem
from gramian.solvers.ridge.inverses import ExplicitInverse
from gramian.solvers.shards import Batch, Shards

# A row that is this sure of its class says nothing about the function's variance.
LEAST_CURVATURE = 1e-12
# Above this many rows, iterating is the quicker way to take a Newton step.
_FACTORISED_ROWS = 500
_MOST_STEPS = 100
_CONSTANT_VARIANCE = 10.0
# No curvature passes a quarter, so this keeps the condition number under 3e5.
_SINGLE_TRACE = 1.2e6


class _Covariance(DenseGram):
    """A symmetric matrix on the host. If `single`, products read a copy in float32."""

    def __init__(self, matrix: Floats, runtime: Runtime, single: bool = False) -> None:
        super().__init__(matrix, runtime)
        self.symmetric = True
        if single:
            self._source, self.arrays = copy.copy(self), Arrays(True)
            # Products of smaller entries would be subnormal, and slow.
            self._matrix = np.add(matrix, 1e-9, dtype=np.float32)


def mode(
    matrix: Floats, y: Floats, intercept: bool, runtime: Runtime, single: bool = False
) -> Newton:
    """What finds the likeliest log odds for a column of indicators, given their covariance."""
    gram: Any = _Covariance(matrix, runtime, single)
    shards = Shards(Batch(y, y, np.ones(len(y)), runtime))
    return Newton(DualSystem(shards, gram, 1.0, intercept, _FACTORISED_ROWS), Logistic())


@dataclass
class Laplace(Objective):
    """Each column of `targets` indicates a class, whose log odds have the covariance K / alpha.

    Args:
        rough: Whether float32 is close enough, where the covariance is small enough for it.
    """

    runtime: Runtime = field(default_factory=Runtime)
    tol: float = 1e-4
    rough: bool = False
    penalties: ClassVar[Floats] = np.array([1, 0.1, 0.01])

    def __post_init__(self) -> None:
        self._host = Runtime(self.runtime.threads, self.runtime.memory)
        self._last: dict[tuple[bytes, int], Any] = {}

    def __call__(
        self, matrix: Floats, alpha: float, batch: Minibatch, buffers: Buffers, usual: Any = 0.0
    ) -> Score:
        matrix /= alpha
        value, weights = self.log_density(batch.rows, matrix)
        entries = self.targets[batch.rows].size
        by_penalty = np.einsum("ij,ij->i", weights, matrix).sum(dtype=float) / entries
        weights /= -entries * alpha
        return Score(-value / entries, weights, usual, by_penalty)

    def log_density(self, rows: Indices, matrix: Floats) -> tuple[float, Floats]:
        """Of these rows' classes, and its derivative by their covariance, which stays as it is."""
        value, weights = self._of_class(rows, 0, matrix)
        for column in range(1, self.targets.shape[1]):
            more, by_class = self._of_class(rows, column, matrix)
            value += more
            weights += by_class
        return value, weights

    def _of_class(self, rows: Indices, column: int, matrix: Floats) -> tuple[float, Floats]:
        y, key, size = self.targets[rows, column, None], (rows.tobytes(), column), len(rows)
        # A block may lack a class, and an unknown constant would then have no mode.
        intercept = self.intercept and bool(np.ptp(y))
        single = self.rough and 1e-15 < matrix.trace() < _SINGLE_TRACE
        newton = mode(matrix, y, intercept, self._host, single)
        if (last := self._last.get(key)) is not None:
            newton.approach(last.coef, last.intercept)
        newton.minimise(self.tol, _MOST_STEPS)
        point, scores = newton.point, newton.scores
        del newton  # Its factor would stand beside the inverse.
        self._last[key], chances = point, expit(scores)
        curvature = (chances * (1 - chances)).clip(LEAST_CURVATURE)
        noisy = np.add(matrix, 1e-9, dtype=np.float32) if single else matrix.copy()
        noisy.flat[:: size + 1] += 1 / curvature[:, 0]
        unit, scratch = np.full(size, intercept / size**0.5), np.zeros_like(noisy)
        inverse = ExplicitInverse(noisy, unit, scratch)
        misfit = Logistic().value(y, scores).sum() + np.vdot(point.coef, point.dual) / 2
        value = -misfit - (inverse.log_determinant + np.log(curvature).sum()) / 2
        # The mode moves with the covariance, and the curvatures with the mode.
        variances = (1 - inverse.diagonal()[:, None] / curvature) / curvature
        coef, pull = (y - chances).astype(noisy.dtype), variances * (chances - 0.5)
        left = coef / 2 + inverse(pull.astype(noisy.dtype))
        weights = inverse.matrix
        weights *= -0.5
        weights += np.dot(left, coef.T, out=scratch)
        if intercept:
            # Under a flat prior, classes that can be parted would gain without end from a larger
            # covariance. So the constant's prior is wide, and widens with that of the function.
            width = _CONSTANT_VARIANCE + matrix.trace(dtype=float) / size
            value -= np.log(width) / 2
            weights.flat[:: size + 1] -= 1 / (2 * size * width)
        return float(value), weights
