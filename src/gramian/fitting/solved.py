"""What else a fit's `RidgeSystem` can tell, before it is thrown away."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.fitting.training import Training
from gramian.fitting.variance import RANK, Variance, low_rank_variance
from gramian.rkhs import Function
from gramian.runtime import Floats, Indices
from gramian.solvers.ridge.system import RidgeSystem, Solution, left_out


@dataclass
class Solved:
    """It holds a factor or a preconditioner, and so is not for keeping.

    Positions count the rows whose weight is not 0, and by default are all of them. With landmarks,
    each costs the square of their number.
    """

    training: Training
    system: RidgeSystem

    def left_out(self, positions: Indices | None = None) -> Floats:
        """The scores that these rows would get if each in turn had not been fitted."""
        with self.system.runtime:
            return self._left_out(self._chosen(positions))

    def leverage(self, positions: Indices | None = None) -> Floats:
        """How far each row's fitted value follows its own target, from 0 to 1."""
        with self.system.runtime:
            return 1 - self.system.unexplained(self._chosen(positions))

    def variance(self, rank: int = RANK) -> Variance:
        system = self.system
        kernel = self.training.kernel
        return low_rank_variance(kernel, system.shards, system.alpha, system.intercept, rank)

    def _chosen(self, positions: Indices | None) -> Indices:
        return np.arange(self.system.shards.size) if positions is None else positions

    def _left_out(self, positions: Indices) -> Floats:
        raise NotImplementedError


@dataclass
class SolvedRidge(Solved):
    """The system's targets are the model's, divided by `units`. A `flat` model has only one."""

    solution: Solution
    units: Floats
    flat: bool

    def _left_out(self, positions: Indices) -> Floats:
        system = self.system
        errors = left_out(system.residuals(self.solution, positions), system.unexplained(positions))
        scores: Floats = (system.shards.take(positions).targets - errors) * self.units
        return scores[:, 0] if self.flat else scores


def fit_solved(
    model: Any, X: Any, y: Any, sample_weight: Any = None, start: Function | None = None
) -> Solved | None:
    """Fit an estimator that solves a `RidgeSystem`, as its `fit` does.

    `start` is the `function_` of an earlier fit with the same kernel and targets of the same kind,
    on any rows. It only saves iterations. A fit in cells, with several alphas or with a robust
    loss leaves no one system.
    """
    solved: Solved | None = model._fit(X, y, sample_weight, start)
    return solved
