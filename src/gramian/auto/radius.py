"""The size of intervals that no held-out rows back: an estimate from the training rows."""

from __future__ import annotations

import numpy as np
from scipy.special import stdtrit

from gramian.bounds import conformal_radius
from gramian.runtime import Floats

# Beyond the largest score, errors are taken to fall off as Student's t with so many degrees does.
_TAIL_FREEDOM = 4
# A rule of thumb, from the coverage on eight tables of 25 to 300 rows and 4 to 110 features.
_FOR_KERNEL, _FOR_SHAPE = 0.25, 4.0


def estimated_radius(scores: Floats, coverage: float) -> float:
    """The conformal radius, extrapolated if the scores are too few for it."""
    if np.isfinite(radius := conformal_radius(scores, coverage)):
        return radius
    reached = len(scores) / (len(scores) + 1)
    wanted, known = stdtrit(_TAIL_FREEDOM, (1 + np.array([coverage, reached])) / 2)
    return float(scores.max() * wanted / known)


def optimism(rows: int, features: int) -> float:
    """How much larger new errors are than left-out ones, which the kernel and shape have seen."""
    return float(1 + _FOR_KERNEL * np.sqrt(min(features / rows, 1)) + _FOR_SHAPE / rows)
