"""Losses of a residual."""

from __future__ import annotations

import numpy as np

from gramian.runtime import Floats
from gramian.solvers.losses.base import Loss, RobustLoss


class Squared(Loss):
    """Least squares. One solve of a `RidgeSystem` minimises it, so a fit needs no Newton steps."""

    max_step = np.inf

    def value(self, y: Floats, scores: Floats) -> Floats:
        return (scores - y) ** 2 / 2

    def gradient(self, y: Floats, scores: Floats) -> Floats:
        return scores - y

    def curvature(self, y: Floats, scores: Floats) -> Floats:
        return np.ones_like(scores)


class Huber(RobustLoss):
    """Squared up to the threshold, and linear beyond (Huber, 1964)."""

    def value(self, y: Floats, scores: Floats) -> Floats:
        slopes = self.gradient(y, scores)
        return slopes * (scores - y - slopes / 2)

    def gradient(self, y: Floats, scores: Floats) -> Floats:
        return np.clip(scores - y, -self.threshold, self.threshold)

    def curvature(self, y: Floats, scores: Floats) -> Floats:
        """That of the tightest parabola above the loss, since its own is 0 beyond the threshold."""
        return self.threshold / np.maximum(np.abs(scores - y), self.threshold)
