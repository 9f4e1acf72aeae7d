"""From a classifier's scores to probabilities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.optimize
from scipy.special import log_softmax, softmax

from gramian.runtime import Floats, Indices

# The scores that the curve bends at, as quantiles. Between them it is straight.
_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
# The weight of a prior that the curve is straight, in rows.
_STIFFNESS = 1.0


@dataclass(frozen=True, eq=False)
class Calibration:
    """The softmax of one rising curve of every score, so the likeliest class stays the same."""

    knots: Floats
    slopes: Floats

    @classmethod
    def fit(cls, scores: Floats, codes: Indices, weights: Floats | None = None) -> Calibration:
        """From the scores of rows that the classifier had not seen, one column for each class."""
        count, classes = scores.shape
        if not count:
            return cls(np.empty(0), np.ones(1))
        contenders = np.sort(scores, axis=1)[:, -2:]
        knots = np.unique(np.quantile(contenders, _KNOTS))
        unit = 1 / (float(scores.std()) or 1.0)
        ramps = _ramps(scores, knots) * unit
        # One imagined mistake keeps the curve finite when there are no real ones.
        truth = (np.eye(classes)[codes] * count + 1 / classes) / (count + 1)
        shares = np.ones((count, 1)) if weights is None else weights[:, None] / weights.mean()

        def loss(theta: Floats) -> tuple[float, Floats]:
            logs, bends = log_softmax(ramps @ np.exp(theta), axis=1), np.diff(theta)
            slope = np.einsum("ic,ick->k", shares * (np.exp(logs) - truth), ramps) * np.exp(theta)
            slope -= 2 * _STIFFNESS * np.diff(bends, prepend=0, append=0)
            return float(_STIFFNESS * bends @ bends - (shares * truth * logs).sum()), slope

        start = np.zeros(len(knots) + 1)
        found = scipy.optimize.minimize(loss, start, jac=True, bounds=[(-7, 7)] * len(start))
        return cls(knots, np.exp(found.x) * unit)

    def __call__(self, scores: Floats) -> Floats:
        logits = scores * self.slopes[0]
        for knot, bend in zip(self.knots, np.diff(self.slopes), strict=True):
            logits += bend * np.maximum(scores - knot, 0)
        return np.asarray(softmax(logits, axis=1))


def _ramps(scores: Floats, knots: Floats) -> Floats:
    """Each score, clipped to each stretch between the knots."""
    return np.clip(scores[..., None], np.r_[-np.inf, knots], np.r_[knots, np.inf])
