"""The protocol of a loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.runtime import Floats


class Loss:
    """A subclass gives `value`, `gradient` and `curvature`, and a link unless it is the identity.

    They take targets `y` and `scores` as columns of one length, and return such a column. A score
    is f(x) + b + offset. The solver applies the weights.
    """

    def value(self, y: Floats, scores: Floats) -> Floats:
        """It is not negative, and convex in the score: half of a deviance."""
        raise NotImplementedError

    def gradient(self, y: Floats, scores: Floats) -> Floats:
        """The derivative by the score."""
        raise NotImplementedError

    def curvature(self, y: Floats, scores: Floats) -> Floats:
        """The second derivative, or a stand-in for it: it sets the pace, and not the optimum."""
        raise NotImplementedError

    def link(self, mean: Floats) -> Floats:
        """The score that predicts this mean."""
        return mean

    def inverse_link(self, scores: Any) -> Any:
        """The prediction. ONNX export traces it, so it may use operators and NumPy's ufuncs."""
        return scores

    def check(self, y: Floats) -> None:
        """Raise a ValueError for targets outside the loss's domain."""

    @property
    def max_step(self) -> float:
        """The most that one row may ask its score to move by. It puts a floor under curvatures."""
        return 100.0

    @property
    def mixing(self) -> Floats:
        """From the solver's columns of scores to a model's. A vector gives one score a row."""
        return np.ones(1)

    def weighted_derivatives(
        self, y: Floats, scores: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The gradient, and one positive curvature for each row, as a Newton step takes them."""
        gradient = self.gradient(y, scores)
        least = np.abs(gradient).max(1) / self.max_step
        curvature = np.maximum(self.curvature(y, scores)[:, 0], least)
        curvature = np.maximum(curvature, 1e-12 * curvature.mean() + 1e-100)
        return gradient * weights[:, None], curvature * weights

    def along(
        self, y: Floats, scores: Floats, weights: Floats, moves: Floats
    ) -> tuple[float, Floats, Floats]:
        """The weighted loss at scores + t @ moves, with its gradient and Hessian by t, at t = 0."""
        moves = moves[..., 0]
        return (
            float(weights @ self.value(y, scores)[:, 0]),
            moves @ (weights * self.gradient(y, scores)[:, 0]),
            moves * (weights * self.curvature(y, scores)[:, 0]) @ moves.T,
        )


@dataclass(frozen=True)
class RobustLoss(Loss):
    """A loss of the residual, which is about half its square up to `threshold` and less beyond.

    A fit sets the threshold to some robust standard deviations of its own residuals.
    """

    threshold: float = 1.0

    @property
    def max_step(self) -> float:
        return 100 * self.threshold
