"""Split conformal prediction: a threshold that new scores stay under."""

from __future__ import annotations

import bisect
import math
from typing import Any

import numpy as np

from gramian.bounds.checks import vector
from gramian.bounds.counting import Counting
from gramian.runtime import Floats
from gramian.runtime.arguments import probability

# So that 20 * 0.95 asks for the 19th score, whichever way the product rounds.
_ROUNDING = 1e-9


def conformal_radius(
    scores: Any, coverage: float = 0.9, delta: float | None = None, *, groups: Any = None
) -> float:
    """The r-th smallest of m held-out scores, chosen so that new scores are at most this large.

    Args:
        scores: One number for each held-out row, such as an absolute residual.
        coverage: The share of new rows to cover. It is an average over rows, and is not promised
            for any particular row.
        delta: With None, r = ceil((m + 1) coverage), which covers enough on average over held-out
            sets. With a number, this very radius covers enough with probability 1 - delta: r is
            the smallest with BinomialCDF(r - 1; m, coverage) >= 1 - delta.
        groups: A name for each row, if rows belong together. The promise is then about a random
            row of a new group.

    Returns:
        The radius. It is infinite if there are too few scores.

    Examples:
        >>> scores = range(1, 101)
        >>> conformal_radius(scores, 0.9), conformal_radius(scores, 0.9, delta=0.05)
        (91.0, 96.0)
    """
    values, coverage = vector("scores", scores), probability("coverage", coverage)
    delta = None if delta is None else probability("delta", delta)
    return quantile_bound(values, coverage, delta, Counting.of(len(values), groups))


def quantile_bound(
    values: Floats, coverage: float, delta: float | None, counting: Counting
) -> float:
    """`conformal_radius`, for checked arguments. Weights need a `delta`."""
    ordered, size = np.sort(values), 0 if counting.empty else len(values)

    # Each test is monotone in the radius, so searching through the radii costs no confidence.
    def covers(index: int) -> bool:
        if delta is not None:
            return counting.shows(values > ordered[index], 1 - coverage, delta)
        missed = counting.units(values > ordered[index])[0]
        return bool(missed.sum() + 1 <= (len(missed) + 1) * (1 - coverage) + _ROUNDING)

    index = bisect.bisect_left(range(size), True, key=covers)
    return float(ordered[index]) if index < size else math.inf
