"""M-estimation whose scale follows the median absolute residual (Holland and Welsch, 1977)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gramian.runtime import Floats, Indices
from gramian.solvers.losses import RobustLoss
from gramian.solvers.newton import Newton, Offset
from gramian.solvers.ridge.system import RidgeSystem
from gramian.solvers.shards import Batch

# The median absolute value of a standard normal variable.
_NORMAL_MEDIAN = 0.6745


class RobustNewton(Newton):
    """Before each step, the threshold becomes `epsilon` robust deviations of the `sampled` rows."""

    loss: RobustLoss

    def __init__(
        self,
        system: RidgeSystem,
        loss: RobustLoss,
        offset: Offset,
        epsilon: float,
        sampled: Indices,
    ) -> None:
        sample = system.shards.take(sampled)
        self._epsilon, self._sampled = epsilon, sampled
        self._centre = _median(sample.targets[:, 0], sample.weights)
        # Where most targets are equal, their median deviation is 0 and says nothing.
        deviations = np.abs(sample.targets[:, 0] - self._centre)
        apart = deviations > 0
        self._least = 1e-3 * _median(deviations[apart], sample.weights[apart]) if apart.any() else 1
        super().__init__(system, loss, offset)

    def _constant(self) -> Floats:
        return np.array([self._centre])

    def _differentiate(self) -> tuple[float, bool]:
        """Steps are held against the threshold, since outliers would swamp the objective."""
        sample = self.shards.mapped(_absolute_residuals).take(self._sampled)
        deviation = max(_median(sample.targets, sample.weights) / _NORMAL_MEDIAN, self._least)
        self.loss = replace(self.loss, threshold=self._epsilon * deviation)
        weight = sample.weights.mean() * self.shards.size
        return weight * self.loss.threshold**2, super()._differentiate()[1]


def _absolute_residuals(batch: Batch) -> Batch:
    return replace(batch, targets=np.abs(batch.targets.y - batch.targets.scores)[:, 0])


def _median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
