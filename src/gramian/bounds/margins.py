"""Error bounds from a binary classifier's own training rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln, logsumexp, ndtr

from gramian.bounds.checks import count, vector
from gramian.bounds.tails import kl_inverse, upper_root
from gramian.runtime import Floats
from gramian.runtime.arguments import positive, probability, real

_GRID = 2.0 ** (-np.arange(20) / 2)
_FEWEST_FOR_PAC_BAYES = 8


def margin_bound(
    margins: Any,
    delta: float = 0.05,
    *,
    margin: float | None = None,
    kappa: float = 1.0,
    trace: float | None = None,
    sharp: bool = False,
) -> float:
    """A bound on the error of sign f, from margins y f(x) / ||f|| on the training rows.

    With slacks xi = max(0, c - margins), it is
    mean(xi) / c + 4 sqrt(tr K) / (n c) + 3 sqrt(ln(2 / delta) / (2 n)), and at most 1.
    The kernel must be fixed without these rows, and f has no separate bias. Dividing by the norm
    is essential: without it the formula would certify a model of coin flips.

    Args:
        margins: y f(x) / ||f|| for each training row, with y = +1 or -1.
        delta: The chance that the bound fails.
        margin: The c above, fixed before seeing the rows. By default the best of
            kappa 2^(-j/2), j = 0..19, which is paid for with delta / 20.
        kappa: sqrt(sup k(x, x)), over all possible rows.
        trace: tr K. By default its upper limit, n kappa^2.
        sharp: Use mean(min(1, xi / c)) + 2 kappa / (c sqrt(n)) + sqrt(ln(1 / delta) / (2 n)),
            which holds under the same conditions.

    Examples:
        >>> margins = [0.5] * 9000 + [0.1] * 800 + [-0.2] * 200
        >>> round(margin_bound(margins, margin=0.25), 3)
        0.285
        >>> round(margin_bound(margins, sharp=True), 3)
        0.141
    """
    kappa, delta = positive("kappa", kappa), probability("delta", delta)
    values = _normalised(margins, kappa)
    n = len(values)
    trace = n * kappa**2 if trace is None else real("trace", trace, 0)
    choices = kappa * _GRID if margin is None else [positive("margin", margin)]
    delta /= len(choices)

    def at(c: float) -> float:
        slack = np.maximum(0, 1 - values / c)
        if sharp:
            complexity = 2 * kappa / (c * math.sqrt(n))
            return float(np.minimum(slack, 1).mean()) + complexity + _deviation(1 / delta, n)
        complexity = 4 * math.sqrt(trace) / (n * c)
        return float(slack.mean()) + complexity + 3 * _deviation(2 / delta, n)

    return float(min(1.0, *map(at, choices)))


def pac_bayes_bound(
    margins: Any, delta: float = 0.05, *, scale: float | None = None, randomised: bool = False
) -> float:
    """The PAC-Bayes margin bound of Langford and Shawe-Taylor, with Maurer's constant.

    A classifier drawn from a unit Gaussian around scale f / ||f|| errs at most
    U = kl_inverse(mean Phi(-scale margins), (scale^2 / 2 + ln(2 sqrt(n) / delta)) / n),
    and sign f errs at most 2 U. The kernel must be fixed without these rows.

    Args:
        margins: y f(x) / (||f|| sqrt(k(x, x))) for each of 8 or more training rows.
        delta: The chance that the bound fails.
        scale: By default the best, which costs nothing: the bound holds for all scales at once.
        randomised: Return U, which does not bound the model that predicts sign f.

    Examples:
        >>> margins = [0.5] * 9000 + [0.1] * 800 + [-0.2] * 200
        >>> round(pac_bayes_bound(margins, scale=10), 3)
        0.11
    """
    values, delta = _normalised(margins, 1.0), probability("delta", delta)
    n = len(values)
    if n < _FEWEST_FOR_PAC_BAYES:
        raise ValueError(f"The PAC-Bayes bound needs at least 8 rows, but there are {n}.")
    confidence = math.log(2 * math.sqrt(n) / delta)

    def at(mu: float) -> float:
        return kl_inverse(float(ndtr(-mu * values).mean()), (mu**2 / 2 + confidence) / n)

    if scale is None:
        # The curve can have several dips, so a coarse search picks the one to refine.
        grid = np.geomspace(0.1, 3 * math.sqrt(n), 24)
        coarse = [at(mu) for mu in grid]
        best = int(np.argmin(coarse))
        around = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        fine = minimize_scalar(at, bounds=around, method="bounded", options={"xatol": 1e-3})
        bound = min(coarse[best], float(fine.fun))
    else:
        bound = at(positive("scale", scale))
    return bound if randomised else min(1.0, 2 * bound)


def compression_bound(
    kept: int, rows: int, delta: float = 0.05, *, classical: bool = False
) -> float:
    """A bound on the error of a model that v of its n training rows determine.

    For an SVM they are the rows on or inside the margin. The bound of Campi and Garatti is the U
    that solves (delta / n) sum_{j=v..n-1} (C(j, v) / C(n, v)) (1 - U)^(j - n) = 1.

    Args:
        kept: v.
        rows: n.
        delta: The chance that the bound fails.
        classical: Use the older and looser 1 - (delta / (n C(n, v)))^(1 / (n - v)).

    Examples:
        >>> round(compression_bound(100, 1000), 3)
        0.132
    """
    n, delta = count("rows", rows), probability("delta", delta)
    v = count("kept", kept, 0, n)
    if v == n:
        return 1.0
    log_share = math.log(delta / n) - float(_log_choose(n, v))
    if classical:
        return -math.expm1(log_share / (n - v))
    sizes = np.arange(v, n)
    terms = log_share + _log_choose(sizes, v)
    return upper_root(lambda u: float(logsumexp(terms + (sizes - n) * math.log1p(-u))), v / n)


def _normalised(margins: Any, kappa: float) -> Floats:
    values = vector("margins", margins)
    if not len(values):
        raise ValueError("margins is empty: give one for each training row.")
    if np.abs(values).max() > kappa * (1 + 1e-6):
        raise ValueError(
            f"A margin of {np.abs(values).max():.4g} is impossible for a function of norm 1 where "
            f"k(x, x) is at most {kappa**2:.4g}. Divide the margins by the function's norm."
        )
    return values


def _deviation(odds: float, rows: int) -> float:
    return math.sqrt(math.log(odds) / (2 * rows))


def _log_choose(n: Any, v: int) -> Any:
    return gammaln(n + 1) - gammaln(v + 1) - gammaln(n - v + 1)
