"""The log loss of two classes, and of more."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg
from scipy.special import expit, logit

from gramian.runtime import Floats
from gramian.solvers.losses.base import Loss

# Where classes are separable, curvatures would otherwise vanish.
_LEAST_CURVATURE = 1e-8


class Logistic(Loss):
    """y is 0 or 1, and the score is the log odds of 1."""

    def value(self, y: Floats, scores: Floats) -> Floats:
        return np.maximum(scores, 0) - y * scores + np.log1p(np.exp(-np.abs(scores)))

    def gradient(self, y: Floats, scores: Floats) -> Floats:
        return np.asarray(expit(scores) - y)

    def curvature(self, y: Floats, scores: Floats) -> Floats:
        p: Floats = expit(scores)
        return p * (1 - p) + _LEAST_CURVATURE

    def link(self, mean: Floats) -> Floats:
        return np.asarray(logit(mean))

    def inverse_link(self, scores: Any) -> Any:
        return (1 + np.tanh(scores / 2)) / 2


class Softmax(Loss):
    """y has an indicator for each class. The scores are orthonormal contrasts, so one fewer.

    All of a row's scores share one curvature, so that they share one `RidgeSystem`.
    """

    max_step = 50.0

    def __init__(self, classes: int) -> None:
        self._contrasts: Floats = scipy.linalg.helmert(classes)

    @property
    def mixing(self) -> Floats:
        return self._contrasts

    def value(self, y: Floats, scores: Floats) -> Floats:
        return self._softmax(y, scores)[0][:, None]

    def gradient(self, y: Floats, scores: Floats) -> Floats:
        return (self._contrasts @ (self._softmax(y, scores)[1] - y.T)).T

    def curvature(self, y: Floats, scores: Floats) -> Floats:
        # The Hessian is H = diag(p) - pp'. tr(H^2) / tr(H) is its one eigenvalue if two classes
        # share the row, and also if all share it equally.
        p = self._softmax(y, scores)[1]
        squares = p * p
        total, variances = squares.sum(0), p - squares
        trace_of_square = (variances**2).sum(0) + (squares * (total - squares)).sum(0)
        typical: Floats = trace_of_square / (variances.sum(0) + _LEAST_CURVATURE)
        return typical[:, None] + _LEAST_CURVATURE

    def link(self, mean: Floats) -> Floats:
        return self._contrasts @ np.log(mean)

    def along(
        self, y: Floats, scores: Floats, weights: Floats, moves: Floats
    ) -> tuple[float, Floats, Floats]:
        """With the whole Hessian, so that the line search mends what one curvature misses."""
        values, p = self._softmax(y, scores)
        moves = self._contrasts.T @ moves.transpose(0, 2, 1)
        moves -= np.einsum("kci,ci->ki", moves, p)[:, None]
        moves = moves.reshape(len(moves), -1)
        gradient = -moves @ (y.T * weights).ravel()
        return float(weights @ values), gradient, moves * (p * weights).ravel() @ moves.T

    def _softmax(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Each row's loss, and the probabilities with a row for each class."""
        shares = self._contrasts.T @ scores.T
        shares -= shares.max(0)
        own = np.einsum("ci,ic->i", shares, y)
        totals = np.exp(shares, out=shares).sum(0)
        return np.log(totals) - own, shares / totals
