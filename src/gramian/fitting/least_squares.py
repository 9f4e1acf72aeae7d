"""Ridge regression by the route that suits the training rows."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from gramian.data.cautions import warn
from gramian.fitting.training import Training
from gramian.rkhs import Function
from gramian.runtime import Floats
from gramian.runtime.arguments import real
from gramian.solvers.plan import Plan
from gramian.solvers.ridge.system import Limits, RidgeSystem, Solution
from gramian.solvers.shards import Batch

# Targets within 2 to this power of 1 are solved for as they are.
_ORDINARY_EXPONENT = 20


class Fit(NamedTuple):
    """A function with a column for each target, and how it was found."""

    function: Function
    plan: Plan
    system: RidgeSystem
    solution: Solution


@dataclasses.dataclass(frozen=True)
class Problem:
    alpha: float
    intercept: bool
    limits: Limits

    def solve(
        self, training: Training, start: Function | None = None, units: Floats | float = 1.0
    ) -> Fit:
        """`start` is an earlier fit with the same kernel, to `units` times these targets."""
        training = training.iterating(self.alpha > 0)
        system = training.system(self.alpha, self.intercept)
        coef = None if start is None else training.coefficients(start, self.intercept) / units
        solution = system.solve(coef, self.limits)
        if solution.singular and training.kernel.psd == "proven":
            warn(
                f"The Gram matrix is singular and alpha is too small to mend that, so the fit is "
                f"the smallest least-squares solution. Raise alpha, or rescale {training.kernel}."
            )
        return as_fit(training, system, solution)


def problem(alpha: Any, intercept: bool, tol: Any, max_iter: Any) -> Problem:
    return Problem(real("alpha", alpha, 0), bool(intercept), Limits.checked(tol, max_iter))


def as_fit(training: Training, system: RidgeSystem, solution: Solution) -> Fit:
    of_rows = None
    if (basis := training.basis()) and basis.landmarks is None and system.alpha > 0:
        weights = training.shards.whole.weights
        of_rows = system.residuals(solution, np.arange(len(weights)))
        of_rows *= weights[:, None] / system.alpha
    function = training.function(solution.coef, solution.intercept, of_rows)
    return Fit(function, training.plan(solution.plan), system, solution)


def in_units(training: Training, shared: bool = False) -> tuple[Training, Floats]:
    """Targets of extreme size divided by a unit for each, so that their squares stay in range.

    The units are powers of 2, so no digit is lost. `shared` gives all targets the same one.
    """
    sizes = np.max(training.shards.each(_largest_targets), axis=0)
    exponents = np.frexp(np.full_like(sizes, sizes.max()) if shared else sizes)[1]
    units = np.ldexp(1.0, np.where(np.abs(exponents) > _ORDINARY_EXPONENT, exponents, 0))
    return training if (units == 1).all() else training.mapped(_divided, units), units


def _largest_targets(batch: Batch) -> Floats:
    return np.asarray(np.maximum(batch.targets.max(0), -batch.targets.min(0)))


def _divided(batch: Batch, units: Floats) -> Batch:
    return dataclasses.replace(batch, targets=batch.targets / units)


def combined(function: Function, mixing: Floats, shift: Floats | float = 0.0) -> Function:
    """function @ mixing + shift. A vector for `mixing` gives one output."""
    weights = None if function.weights is None else function.weights @ mixing
    intercept = function.intercept @ mixing + shift
    return dataclasses.replace(
        function, coef=function.coef @ mixing, intercept=intercept, weights=weights
    )
