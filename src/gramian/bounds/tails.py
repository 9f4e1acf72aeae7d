"""Upper confidence limits for the mean of independent, identically distributed values."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import bdtr, betainccinv, rel_entr

from gramian.bounds.checks import count, unit_losses, vector
from gramian.runtime import Floats
from gramian.runtime.arguments import positive, probability, real

_STAKES = 2.0 ** (-np.arange(20) / 2)
_ALMOST_ONE = 1 - 1e-15


def upper_root(excess: Callable[[float], float], low: float) -> float:
    """The root in [low, 1] of an increasing function, or 1. It errs upwards, as a bound must."""
    if low >= _ALMOST_ONE or excess(_ALMOST_ONE) < 0:
        return 1.0
    step = 1e-14
    root = low if excess(low) >= 0 else float(brentq(excess, low, _ALMOST_ONE, xtol=step))
    while root < _ALMOST_ONE and excess(root) < 0:
        root, step = root + step, 2 * step
    return min(root, 1.0)


def clopper_pearson(errors: int, rows: int, delta: float = 0.05) -> float:
    """The exact upper limit for an error rate: the 1 - delta quantile of Beta(e + 1, m - e).

    Args:
        errors: The number of errors, e.
        rows: The number of independent trials, m.
        delta: The chance that the true rate is above the result.

    Examples:
        >>> round(clopper_pearson(10, 400), 4)
        0.042
    """
    rows, delta = count("rows", rows), probability("delta", delta)
    errors = count("errors", errors, 0, rows)
    return 1.0 if errors == rows else float(betainccinv(errors + 1, rows - errors, delta))


def log_wealth(losses: Floats, weights: Floats | None, mean: float) -> float:
    """The log of what a unit stake becomes by betting that the losses' mean is below `mean`.

    It rises with `mean` and falls with each loss. At the true mean its expectation is at most 1.

    `weights` are shares of the largest weight of a held-out row, W. The mean is then E[w l] / E[w]
    over what has no weight above W, and each bet is fair given that no weight exceeds W. Given that
    one also reaches W, the expected wealth is at most the most that one bet can win, which is
    divided out.
    """
    if weights is not None and weights @ (1 - losses) < 1:
        # The bets cannot win back what is divided out, and the wealth might not rise with `mean`.
        return -math.inf
    gains = (mean - losses) / (1 - mean) * (1 if weights is None else weights)
    gains, counts = np.unique(np.maximum(gains, -1), return_counts=True)
    with np.errstate(divide="ignore"):
        logs = np.array([(np.log1p(stake * gains) * counts).sum() for stake in _STAKES])
    if weights is not None:
        logs -= np.log1p(_STAKES * mean / (1 - mean))
    return float(np.logaddexp.reduce(logs)) - math.log(len(_STAKES))


def mean_bound(losses: Floats, weights: Floats | None, delta: float) -> float:
    """The smallest mean that the bets of `log_wealth` rule out."""
    seen = float(np.average(losses, weights=weights))
    return upper_root(lambda mean: log_wealth(losses, weights, mean) + math.log(delta), seen)


def flawless_units(weights: Floats | None, mean: float, delta: float) -> int:
    """How many losses of 0, with weights like these, let the boldest bet alone rule out `mean`."""
    odds = mean / (1 - mean)
    goal = math.log(len(_STAKES) / delta) + math.log1p(odds) * (weights is not None)
    return math.ceil(goal / float(np.mean(np.log1p(odds * (1 if weights is None else weights)))))


def pairs_bound(rate: float, pairs: int, delta: float) -> float:
    """An upper limit for the mean p of a loss in [0, 1], from its mean over all pairs of rows.

    If the two samples allow k disjoint pairs, `rate` is an average of means of k independent
    losses (Hoeffding). So no convex function of it has a larger expectation than the same function
    of B / k, with B ~ Binomial(k, p). Markov's inequality on the best hinge max(t - x, 0) then puts
    `rate` under the mean of the lowest share `delta` of B / k with probability at most `delta`. An
    exponential is a mixture of hinges, so this is never looser than Hoeffding's own bound.
    """

    def excess(p: float) -> float:
        t = bisect.bisect_left(range(pairs), delta, key=lambda j: bdtr(j, pairs, p))
        if t == 0:
            # The tail's mean is 0, and the root is where that ends.
            return delta - (1 - p) ** pairs - rate
        below = t * bdtr(t - 1, pairs, p) - (pairs * p * bdtr(t - 2, pairs - 1, p) if t > 1 else 0)
        return float(t - below / delta) / pairs - rate

    return upper_root(excess, rate)


def betting_bound(losses: Any, delta: float = 0.05) -> float:
    """An upper limit for the mean of losses in [0, 1], which tightens when they vary little.

    It is the smallest u at which the mean over b = 2^(-j/2), j = 0..19, of
    prod_i (1 - b + b (1 - l_i) / (1 - u)) reaches 1 / delta. That quantity has expectation 1 at
    the true mean, so Markov's inequality proves the bound.

    Examples:
        >>> round(betting_bound([0.1] * 100), 3)
        0.15
    """
    return mean_bound(unit_losses(losses), None, probability("delta", delta))


def kl_inverse(rate: float, budget: float) -> float:
    """The largest p with q ln(q / p) + (1 - q) ln((1 - q) / (1 - p)) <= budget, where q = rate.

    Examples:
        >>> round(kl_inverse(0.1, 0.05), 4)
        0.2201
    """
    rate, budget = real("rate", rate, 0), real("budget", budget, 0)
    if rate > 1:
        raise ValueError(f"rate must be from 0 to 1, not {rate}.")
    return upper_root(lambda p: float(rel_entr(rate, p) + rel_entr(1 - rate, 1 - p)) - budget, rate)


def refit_bound(
    errors: int, rows: int, disagreements: int, unlabelled: int, delta: float = 0.05
) -> float:
    """An error bound for a model refitted on all rows, through a model that held some out.

    The refit errs only where the first model errs or the two disagree, so two Clopper-Pearson
    limits at delta / 2 add up.

    Args:
        errors: The first model's errors on its held-out rows.
        rows: The number of held-out rows.
        disagreements: On how many unlabelled rows the two models differ.
        unlabelled: The number of unlabelled rows, which neither model may have seen.
        delta: The chance that the bound fails.

    Examples:
        >>> round(refit_bound(10, 400, 15, 2000), 4)
        0.0578
    """
    half = probability("delta", delta) / 2
    changed = clopper_pearson(disagreements, unlabelled, half)
    return min(1.0, clopper_pearson(errors, rows, half) + changed)


def clipped_rmse_bound(residuals: Any, clip: float, delta: float = 0.05) -> float:
    """An upper limit for sqrt(E min(|residual|, clip)^2). Fix `clip` without these residuals.

    Without clipping there is no bound: one rare, huge target defeats any sample.

    Examples:
        >>> round(clipped_rmse_bound([1, -1] * 200, clip=3), 2)
        1.05
    """
    clip = positive("clip", clip)
    losses = np.minimum(np.abs(vector("residuals", residuals)) / clip, 1) ** 2
    return clip * math.sqrt(betting_bound(losses, delta))


def mean_deviation_bound(
    radius: float, rows: int, delta: float = 0.05, *, sharp: bool = False
) -> float:
    """How far the mean of n vectors can be from its expectation, in any number of dimensions.

    The bound is (R / sqrt(n)) (2 + sqrt(2 ln(1 / delta))). For a kernel mean embedding,
    R = sqrt(sup k(x, x)).

    Args:
        radius: R, a limit on the norm of every possible vector. The sample's largest will not do.
        rows: The number of vectors, n.
        delta: The chance that the bound fails.
        sharp: Put 1 for the leading 2, which holds under the same conditions.

    Examples:
        >>> round(mean_deviation_bound(1, 100), 3)
        0.445
    """
    tail = math.sqrt(-2 * math.log(probability("delta", delta)))
    return real("radius", radius, 0) / math.sqrt(count("rows", rows)) * (2 - sharp + tail)
