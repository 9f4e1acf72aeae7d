"""Ridge regression by the route that suits the training rows, with squared or Huber loss."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from gramian.estimators.cautions import warn
from gramian.estimators.training import Training, function_in, values_in
from gramian.gram import KernelGram
from gramian.rkhs import Function
from gramian.runtime import Floats
from gramian.runtime.arguments import positive, real, whole
from gramian.solvers import dual, primal
from gramian.solvers.plan import Plan
from gramian.solvers.shards import Batch

# The median absolute value of a standard normal variable.
_NORMAL_MEDIAN = 0.6745
_HUBER_ROUNDS = 100
# Reweighting ends when the fitted values move by this share of the threshold.
_HUBER_TOL = 1e-2
# A residual pulls equally hard at any distance, so it is cut to so many thresholds. The solver's
# relative tolerance then refers to the ordinary targets, not to the outliers.
_HUBER_REACH = 100.0


class Fit(NamedTuple):
    """A function with a column for each target. `explained` is as in `dual.Ridge`."""

    function: Function
    explained: Floats
    plan: Plan


@dataclasses.dataclass(frozen=True)
class Problem:
    alpha: float
    intercept: bool
    tol: float | None = None
    max_iterations: int | None = None

    def solve(self, training: Training) -> Fit:
        settings = self.alpha, self.intercept, self.tol, self.max_iterations
        if (basis := training.basis()) is not None:
            ridge = primal.solve(training.shards, basis, training.sampled, *settings)
            return as_fit(training, ridge, self.alpha)
        batch = training.shards.whole
        training.require(dual.bytes_needed(*batch.targets.shape), "An exact fit")
        single = len(batch) > dual.FACTORISED_ROWS
        gram = KernelGram(training.kernel, batch.rows, None, batch.runtime, single)
        ridge = dual.solve(gram, batch.targets, batch.weights, *settings)
        if ridge.plan.solver == "eigendecomposition" and training.kernel.psd == "proven":
            warn(
                f"The Gram matrix is singular and alpha is too small to mend that, so the fit is "
                f"the smallest least-squares solution. Raise alpha, or rescale {training.kernel}."
            )
        return as_fit(training, ridge, self.alpha)

    def solve_huber(self, training: Training, epsilon: float) -> Fit:
        """By reweighting. The loss turns linear at `epsilon` robust standard deviations."""
        shards = training.shards
        sample = shards.take(training.sampled) if training.landmarks else shards.whole
        centre = _median(sample.targets[:, 0], sample.weights)
        function = Function(training.kernel, sample.rows[:1], [[0.0]], [centre])
        fitted = np.full(len(sample), centre)
        # Where most targets are equal, their median deviation is 0 and says nothing.
        deviations = np.abs(sample.targets[:, 0] - centre)
        apart = deviations > 0
        floor = 1e-3 * _median(deviations[apart], sample.weights[apart]) if apart.any() else 1.0
        with shards.runtime.progress("Reweighting") as report:
            for rounds in range(1, _HUBER_ROUNDS + 1):  # noqa: B007
                spread = _median(np.abs(sample.targets[:, 0] - fitted), sample.weights)
                threshold = epsilon * max(spread / _NORMAL_MEDIAN, floor)
                fit = self.solve(training.mapped(_reweighted, function, threshold))
                function, before = fit.function, fitted
                fitted = function(sample.rows, sample.runtime)[:, 0]
                moved = np.sqrt(np.average((fitted - before) ** 2, weights=sample.weights))
                report(_HUBER_TOL * threshold / (moved or 1e-300))
                if settled := bool(moved <= _HUBER_TOL * threshold):
                    break
        solver = f"{fit.plan.solver}, reweighted"
        plan = Plan(solver, fit.plan.precision, settled and fit.plan.converged, rounds)
        return fit._replace(plan=training.plan(plan))


def problem(alpha: Any, intercept: bool, tol: Any, max_iter: Any) -> Problem:
    return Problem(
        real("alpha", alpha, 0),
        bool(intercept),
        None if tol is None else positive("tol", tol),
        None if max_iter is None else whole("max_iter", max_iter, 1, 2**62),
    )


def as_fit(training: Training, ridge: dual.Ridge, alpha: float) -> Fit:
    basis, shards = training.basis(), training.shards
    if basis is None:
        function = Function(training.kernel, shards.whole.rows, ridge.coef, ridge.intercept)
    else:
        coef = None
        if basis.landmarks is None and alpha > 0:
            batch = shards.whole
            residuals = batch.targets - values_in(basis, batch, ridge.coef) - ridge.intercept
            coef = batch.weights[:, None] * residuals / alpha
        function = function_in(basis, shards, ridge.coef, ridge.intercept, coef)
    return Fit(function, ridge.explained, training.plan(ridge.plan))


def combined(function: Function, mixing: Floats, shift: Floats | float = 0.0) -> Function:
    """function @ mixing + shift. A vector for `mixing` gives one output."""
    weights = None if function.weights is None else function.weights @ mixing
    intercept = function.intercept @ mixing + shift
    return dataclasses.replace(
        function, coef=function.coef @ mixing, intercept=intercept, weights=weights
    )


def _reweighted(batch: Batch, function: Function, threshold: float) -> Batch:
    fitted = function(batch.rows, batch.runtime)
    reach = _HUBER_REACH * threshold
    residuals = np.clip(batch.targets - fitted, -reach, reach)
    weights = batch.weights * threshold / np.maximum(np.abs(residuals[:, 0]), threshold)
    return dataclasses.replace(batch, targets=fitted + residuals, weights=weights)


def _median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
