"""The deviances of counts, costs and other targets that are never negative, with a log link."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import exprel

from gramian.runtime import Floats
from gramian.solvers.losses.base import Loss


@dataclass(frozen=True)
class Tweedie(Loss):
    """The variance grows as the mean to this `power`: 1 is Poisson and 2 is Gamma.

    Between them, a target is the sum of a Poisson number of Gamma costs, and so is often 0.
    """

    power: float

    def value(self, y: Floats, scores: Floats) -> Floats:
        # In the logarithm of mean / y, one formula serves every power, and keeps its digits.
        p, positive = self.power, np.where(y > 0, y, 1.0)
        logs = scores - np.log(positive)
        values = positive ** (2 - p) * logs * (exprel((2 - p) * logs) - exprel((1 - p) * logs))
        if p < 2:
            values = np.where(y > 0, values, np.exp((2 - p) * scores) / (2 - p))
        return np.asarray(values)

    def gradient(self, y: Floats, scores: Floats) -> Floats:
        p = self.power
        return np.asarray(np.exp((2 - p) * scores) - y * np.exp((1 - p) * scores))

    def curvature(self, y: Floats, scores: Floats) -> Floats:
        """Above a power of 2, without the term that is negative."""
        p = self.power
        of_target: Floats = (p - 1) * y * np.exp((1 - p) * scores)
        return np.asarray(max(2 - p, 0) * np.exp((2 - p) * scores) + of_target)

    def link(self, mean: Floats) -> Floats:
        if not mean.all():
            raise ValueError("y is 0 in every training row, and a log link needs some above 0.")
        return np.log(mean)

    def inverse_link(self, scores: Any) -> Any:
        return np.exp(scores)

    def check(self, y: Floats) -> None:
        name = {1.0: "Poisson", 2.0: "Gamma"}.get(self.power, "Tweedie")
        if y.min() < 0:
            raise ValueError(
                f"y has negative values, but the {name} loss is for counts and costs, which are "
                "never negative. Correct those rows, or use the squared loss."
            )
        if self.power >= 2 and not y.all():
            raise ValueError(
                f"y has zeros, but the {name} loss needs targets above 0. For costs that are often "
                "0, use the Tweedie loss with a power between 1 and 2."
            )
