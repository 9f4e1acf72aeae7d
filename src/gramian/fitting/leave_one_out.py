"""Choosing ridge regression's penalty and lengthscale by the error of rows that are left out."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gramian.fitting.least_squares import as_fit
from gramian.fitting.training import Training
from gramian.kernels.base import Kernel
from gramian.rkhs import Function
from gramian.runtime import Floats
from gramian.solvers.plan import Plan
from gramian.solvers.ridge.system import left_out

ALPHAS = np.logspace(-5, 3, 17)
# A grid grows past its edge while that lowers the error by this share.
_GAIN = 1e-3
# Below this share of the matrix's trace, a penalty is lost in the rounding of its eigenvalues.
_LEAST_ALPHA = 1e-13
# Lengthscales are tried at these powers of 2 times their own, and at most at those.
_FIRST_POWERS, _POWERS = (0, 2, -2, -4), range(-10, 13)


class Choice(NamedTuple):
    """The fit at the best of some penalties. `errors` has the mean squared error of each."""

    alphas: Floats
    errors: Floats
    residuals: Floats
    function: Function
    plan: Plan

    @property
    def error(self) -> float:
        return float(np.nanmin(self.errors))


def best_penalty(training: Training, intercept: bool, alphas: Floats, grows: bool) -> Choice:
    """If the grid `grows`, it gains four powers of 10 at a time."""
    rows, system = training.shards.whole, training.system(1.0, intercept, single=False)
    copies, shares = np.maximum(rows.weights, 1), rows.weights / rows.weights.sum()

    def choice(alphas: Floats) -> Choice:
        results = 32 * rows.targets.size * len(alphas)
        if training.basis() is None:
            training.require(40 * len(rows) ** 2 + results, "Exact leave-one-out")
        training.runtime.require(results, f"Trying {len(alphas)} alphas", ", or try fewer")
        path = system.path(alphas)

        def residuals(k: int) -> Floats:
            return left_out(path.residuals[..., k], path.unexplained[:, k], copies)

        errors = np.array([np.mean(shares @ residuals(k) ** 2) for k in range(len(alphas))])
        best = int(np.nanargmin(errors))
        fit = as_fit(training, system.over(system.shards, alphas[best]), path.solutions[best])
        return Choice(alphas, errors, residuals(best), fit.function, fit.plan)

    found, factors = choice(alphas), 10 ** np.arange(0.5, 4.5, 0.5)
    while grows:
        alphas, errors = found.alphas, found.errors
        more = alphas[:0]
        if errors[0] == found.error < (1 - _GAIN) * errors[1]:
            trace = rows.weights @ training.kernel.diag(rows.rows)
            more = alphas[0] / factors[alphas[0] / factors > _LEAST_ALPHA * trace]
        elif errors[-1] == found.error < (1 - _GAIN) * errors[-2]:
            more = alphas[-1] * factors
        if grows := len(more) > 0:
            found = choice(np.sort(np.r_[alphas, more]))
    return found


def best_stretch(first: Choice, fit: Callable[[float, Floats], Choice]) -> tuple[float, Choice]:
    """The best factor for the first's lengthscales. `fit` gets one, and the penalties to try."""
    best, found, tried = 0, first, {0}
    while True:
        steps = (1, -1) if best % 2 else (2, -2, 1, -1)
        wanted = (*_FIRST_POWERS, *(best + step for step in steps))
        power = next((own for own in wanted if own in _POWERS and own not in tried), None)
        if power is None:
            return 2.0**best, found
        tried.add(power)
        if (trial := fit(2.0**power, found.alphas)).error < (1 - _GAIN) * found.error:
            best, found = power, trial


def stretched(given: Kernel, resolved: Kernel, factor: float) -> Kernel:
    """The resolved kernel, with a factor on each lengthscale that was given as "auto"."""
    if vars(given).get("lengthscale") == "auto":
        lengthscale = np.multiply(vars(resolved)["lengthscale"], factor)
        return resolved.replace(lengthscale=lengthscale.tolist())
    if not given._parts or len(given._parts) != len(resolved._parts):
        return resolved
    pairs = zip(given._parts, resolved._parts, strict=True)
    return resolved._with_parts([stretched(*pair, factor) for pair in pairs])
