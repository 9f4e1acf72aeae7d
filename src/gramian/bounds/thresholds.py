"""Thresholds on a score that come with a promised recall or precision, and their certificates."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from gramian.bounds import claims
from gramian.bounds.certificate import Certificate
from gramian.bounds.conformal import quantile_bound
from gramian.bounds.counting import Counting
from gramian.bounds.segments import needed
from gramian.data.words import counted
from gramian.runtime import Floats

# Each threshold that is tried for a precision flags this many times as much as the one before.
_STEP = 1.03
# The same row's probability differs a little between batches and machines. A threshold stays this
# far under a held-out row's, in log odds, so that rows which tie with that one are flagged too.
_SLACK = 1e-3
# Testing starts where this many positive rows are expected at least. Fewer would pass only by luck.
_FEWEST_HITS = 3
_FLAGGED_IN_GROUP = "Precision is for a random flagged row, in a new group that has one."
_SPENT = (
    "The held-out rows chose the threshold, so they back this one claim. Other figures at this "
    "threshold are estimates, and trying several targets multiplies the chance that one is missed."
)


def outcome(
    flagged: NDArray[np.bool_], positive: NDArray[np.bool_], counting: Counting
) -> dict[str, float]:
    """The share of rows flagged, the recall and the precision. A share of no rows is 0."""
    return {
        "flagged": counting.mean(flagged),
        "recall": counting[positive].mean(flagged[positive]),
        "precision": counting[flagged].mean(positive[flagged]),
    }


@dataclass(frozen=True, eq=False)
class Flagging:
    """Rows that a model has not seen, with its probability that each has the label `label`.

    A row is flagged if its probability is at least the threshold.
    """

    scores: Floats
    positive: NDArray[np.bool_]
    counting: Counting
    label: Any = True

    def __getitem__(self, rows: NDArray[np.bool_]) -> Flagging:
        return Flagging(self.scores[rows], self.positive[rows], self.counting[rows], self.label)

    def for_recall(self, recall: float, delta: float) -> tuple[float, Certificate]:
        """The highest threshold that is shown to catch the share `recall` of new positive rows."""
        counting = self.counting[self.positive]
        lowest = -quantile_bound(-self.scores[self.positive], recall, delta, counting)
        if math.isinf(lowest):
            raise ValueError(
                f"Too few rows were held out to promise recall={recall:g}: it takes "
                f"{needed(counting, recall, delta)} labelled {self.label!r}, and there "
                f"{'is' if counting.size == 1 else 'are'} {counting.size:,}. Ask for less, raise "
                "holdout, or recalibrate on more rows."
            )
        threshold = lowest * (1 - _SLACK * max(1 - lowest, _SLACK))
        return threshold, _promising(self.recall(threshold, delta), recall)

    def for_precision(
        self, precision: float, delta: float, pilot: Flagging
    ) -> tuple[float, Certificate]:
        """The lowest threshold that is shown to have this precision, by Learn-then-Test.

        `pilot` has other rows, which put the thresholds in order. Testing stops at the first
        failure, so a false claim gets through only if the first false one in that order does.
        """
        passed, fewest = None, max(math.log(delta) / math.log(precision), _FEWEST_HITS / precision)
        for threshold in pilot._surest_first(precision, fewest / len(self.scores)):
            flagged = self.scores >= threshold
            if not self.counting.within(flagged).shows(
                ~self.positive[flagged], 1 - precision, delta
            ):
                break
            passed = threshold
        if passed is None:
            raise ValueError(self._why_not(threshold, self.precision(threshold, delta), precision))
        return passed, _promising(self.precision(passed, delta), precision)

    def recall(self, threshold: float, delta: float) -> Certificate:
        """For a threshold that was fixed without these rows, like `precision` and `cost`."""
        missed = self.scores[self.positive] < threshold
        found = claims.rate(missed, delta, self.counting[self.positive])
        assumptions = claims.assumptions(self.counting, within_class=True)
        return self._described(replace(found, assumptions=assumptions), "missed", threshold)

    def precision(self, threshold: float, delta: float) -> Certificate:
        flagged = self.scores >= threshold
        found = claims.rate(~self.positive[flagged], delta, self.counting.within(flagged))
        grouped = (_FLAGGED_IN_GROUP,) * (self.counting.codes is not None)
        assumptions = (*claims.assumptions(self.counting), *grouped)
        return self._described(replace(found, assumptions=assumptions), "false_flags", threshold)

    def cost(self, threshold: float, cost: float, delta: float) -> Certificate:
        """A bound on the mean cost of a row, if a miss costs `cost` and a false alarm 1."""
        wrong, most = (self.scores >= threshold) != self.positive, max(cost, 1)
        unit = claims.mean(wrong * np.where(self.positive, cost, 1) / most, delta, self.counting)
        found = replace(
            unit,
            bound=most * unit.bound,
            observed=most * unit.observed,
            details=unit.details | {"cost": cost},
        )
        return self._described(found, "cost", threshold)

    def _described(self, found: Certificate, loss: str, threshold: float) -> Certificate:
        seen = outcome(self.scores >= threshold, self.positive, self.counting)
        # The heaviest weight is that among the rows which the bound is about.
        details = self.counting.details() | found.details | seen | {"threshold": threshold}
        if "groups" in details:
            details["groups"] = self.counting.size
        return replace(
            found,
            rows=len(self.scores),
            method="threshold",
            loss=loss,
            details=details,
            positive=self.label,
        )

    def _surest_first(self, precision: float, share: float) -> list[float]:
        """Falling thresholds, from the one whose precision is most standard errors above this.

        None flags less than `share` of the rows. Labels are averaged with probabilities, since
        the first are noisy at the top and the second may be miscalibrated there.
        """
        values, ranks = np.unique(-self.scores, return_inverse=True)
        shares, hits = self.counting.shares(), (self.positive + self.scores) / 2
        rows, right = (np.bincount(ranks, v).cumsum() for v in (shares, shares * hits))
        lead = (right - precision * rows) / np.sqrt(np.maximum(rows, 1e-300))
        first = int(np.where(rows >= min(share, 1) * rows[-1], lead, -np.inf).argmax())
        steps = np.arange(math.ceil(math.log(rows[-1] / rows[first], _STEP)) + 1)
        ends = np.unique(rows.searchsorted(np.minimum(rows[first] * _STEP**steps, rows[-1])))
        # Halfway to the next score, so that no threshold splits rows that tie.
        return [float(cut) for cut in -(values[ends] + np.r_[values[1:], 0][ends]) / 2]

    def _why_not(self, threshold: float, found: Certificate, precision: float) -> str:
        counting, seen = self.counting.within(self.scores >= threshold), found.details["precision"]
        flagged = counted(counting.rows, "held-out row")
        if counting.rows:
            flagged += f", of which {found.figure(seen)} are labelled {self.label!r}"
        if found.bound < 1:
            flagged += f". That shows a precision of {found.at_least()}"
        takes = f"{needed(counting, precision, found.delta)} flagged without a mistake, and more"
        takes += " with some"
        if counting.plain and precision < seen < 1:
            takes = f"about {_needed_at(seen, precision, found.delta):,} flagged rows at that rate"
        return (
            f"The held-out rows cannot promise precision={precision:g}. The most promising "
            f"threshold flags {flagged}. It takes {takes}. Ask for less, raise holdout, or "
            "recalibrate on more rows."
        )


def _promising(found: Certificate, target: float) -> Certificate:
    """For a threshold that these rows chose. It is known to meet the target, and no more."""
    assumptions = (*found.assumptions, _SPENT)
    return replace(found, bound=1 - target, vacuous=False, assumptions=assumptions)


def _needed_at(seen: float, share: float, delta: float) -> int:
    """The rows that show a rate to be at least `share`, if the share `seen` of them are right."""
    rows = 1
    while betainc(seen * rows, (1 - seen) * rows + 1, share) > delta:
        rows = math.ceil(1.05 * rows)
    return rows
