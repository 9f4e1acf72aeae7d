"""From a classifier's scores to probabilities, and from those to conformal sets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.optimize
from scipy.special import log_softmax, softmax

from gramian.bounds import conformal_radius
from gramian.bounds.counting import Counting
from gramian.bounds.scoring import some
from gramian.bounds.segments import Segments
from gramian.data.cautions import warn
from gramian.data.hashing import Hashes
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

    def logits(self, scores: Any) -> Any:
        """Of an array, or of an ONNX value."""
        logits = scores * self.slopes[0]
        for knot, bend in zip(self.knots, np.diff(self.slopes), strict=True):
            logits = logits + bend * np.maximum(scores - knot, 0)
        return logits

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(softmax(self.logits(scores), axis=1))


def _ramps(scores: Floats, knots: Floats) -> Floats:
    """Each score, clipped to each stretch between the knots."""
    return np.clip(scores[..., None], np.r_[-np.inf, knots], np.r_[knots, np.inf])


@dataclass(frozen=True, eq=False)
class CalibrationSet:
    """Labelled rows, without their columns.

    Attributes:
        codes: Each label's position in `classes_`, or -1 if the model was not trained on it.
        probabilities: A column for each class that it was trained on, if there are two.
        notes: What `certify` noticed about the rows.
        digests: Their hashes, by which a threshold that they chose knows them again.
        segments: Theirs by each column of few levels, if there are two classes.
    """

    codes: Indices
    probabilities: Floats | None
    groups: Indices | None
    weights: Floats | None
    notes: tuple[str, ...] = ()
    digests: Hashes | None = None
    segments: dict[str, Segments] | None = None

    def counting(self) -> Counting:
        return Counting.of(len(self.codes), self.groups, self.weights)


def least_probability(misfits: Floats, groups: Indices | None, coverage: float) -> float:
    """What a class's probability must reach, for the sets to cover enough rows.

    A misfit is minus the true class's probability, and infinite if no set can hold that class.
    """
    radius = conformal_radius(misfits, coverage, groups=groups)
    if np.isinf(radius):
        enough = np.isfinite(conformal_radius(np.zeros(len(misfits)), coverage, groups=groups))
        lost = Counting.of(len(misfits), groups).mean(np.isinf(misfits))
        warn(
            f"coverage={coverage} is out of reach: {lost:.1%} of the held-out rows have a label "
            "that the model was never trained on, and no set holds those. The sets rule out no "
            f"other class, and cover about {1 - lost:.0%}. Lower coverage, or merge rare classes."
            if lost and (enough or lost > 1 - coverage)
            else f"Too few rows were held out for coverage={coverage}, so nothing is ruled out. "
            "Lower coverage, or raise holdout."
        )
    return -radius


def least_probabilities(
    misfits: Floats, held: CalibrationSet, labels: dict[int, Any], coverage: float
) -> Floats:
    """The same for each class, from its own rows. `labels` has the classes by their codes."""
    radii = []
    for code in labels:
        own = held.codes == code
        groups = None if held.groups is None else held.groups[own]
        radii.append(conformal_radius(misfits[own], coverage, groups=groups))
    if short := [label for label, r in zip(labels.values(), radii, strict=True) if np.isinf(r)]:
        needed = int(np.ceil(coverage / (1 - coverage) - 1e-9))
        warn(
            f"Too few rows of {some(short)} were held out for coverage={coverage}, so every set "
            f"has {'it' if len(short) == 1 else 'them'}. It takes {needed:,} "
            f"{'rows' if held.groups is None else 'groups'} for each class. Lower coverage, or "
            "raise holdout."
        )
    if lost := int((held.codes < 0).sum()):
        warn(
            f"Coverage is out of reach for labels that the model was never trained on, as in "
            f"{lost:,} of the {len(held.codes):,} held-out rows: no set holds those."
        )
    return -np.array(radii)
