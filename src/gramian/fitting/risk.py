"""A penalised fit with any `Loss`, in the form that suits the training rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gramian.fitting.least_squares import Problem, combined
from gramian.fitting.solved import Solved
from gramian.fitting.training import Training
from gramian.rkhs import Function
from gramian.runtime import Floats, Indices
from gramian.solvers.losses import Loss, RobustLoss
from gramian.solvers.newton import Newton, Offset
from gramian.solvers.plan import Plan
from gramian.solvers.ridge.system import RidgeSystem
from gramian.solvers.robust import RobustNewton
from gramian.solvers.shards import Batch

_DEFAULT_TOL, _DEFAULT_STEPS = 1e-4, 1000
# Of the threshold, which is itself an estimate.
_ROBUST_TOL = 1e-2
# Below this tolerance, the rounding of float32 tiles would show.
_SINGLE_TOL = 1e-5


@dataclass
class Minimum(Solved):
    """`function` gives the scores, without the offset. Left-out scores are approximate."""

    newton: Newton
    function: Function
    plan: Plan

    def _left_out(self, positions: Indices) -> Floats:
        return self.newton.left_out(positions) @ self.newton.loss.mixing


def minimise(
    training: Training,
    loss: Loss,
    problem: Problem,
    *,
    offset: Offset = 0.0,
    start: Function | Minimum | None = None,
    epsilon: float = 1.35,
) -> Minimum:
    """Of sum w_i loss(y_i, f(x_i) + b + offset_i) + alpha ||f||^2 / 2, for targets in columns.

    Args:
        start: An earlier fit with the same kernel, on any rows. A `Minimum` on these very rows
            also lends its kernel values.
        epsilon: The threshold of a `RobustLoss`, in robust standard deviations of the residuals.
    """
    training = training.iterating(problem.alpha > 0)
    shards, robust = training.shards, isinstance(loss, RobustLoss)
    shards.each(_check, loss)
    tol = problem.limits.tol or (_ROBUST_TOL if robust else _DEFAULT_TOL)
    system: RidgeSystem
    if isinstance(start, Minimum):
        system = start.system.over(shards, problem.alpha)
    else:
        single = tol >= _SINGLE_TOL
        system = training.system(problem.alpha, problem.intercept, steps=True, single=single)
    if isinstance(loss, RobustLoss):
        sampled = training.sampled if training.landmarks else np.arange(shards.size)
        newton: Newton = RobustNewton(system, loss, offset, epsilon, sampled)
    else:
        newton = Newton(system, loss, offset)
    if isinstance(start, Minimum):
        newton.approach(*start.newton.point[:2])
    elif start is not None:
        back = loss.mixing.reshape(len(loss.mixing), -1).T
        coef = training.coefficients(start, problem.intercept)
        newton.approach(coef @ back, np.ravel(start.intercept) @ back)
    plan = newton.minimise(tol, problem.limits.max_iterations or _DEFAULT_STEPS)
    balanced = problem.alpha and plan.converged and not training.landmarks
    of_rows = newton.negative_gradient / problem.alpha if balanced else None
    function = combined(training.function(*newton.point[:2], of_rows), loss.mixing)
    return Minimum(training, newton.system, newton, function, training.plan(plan))


def _check(batch: Batch, loss: Loss) -> None:
    loss.check(batch.targets)
