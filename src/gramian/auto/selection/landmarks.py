"""Whether a fit is exact, or else the fewest landmarks that lose nothing and that time allows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gramian.auto.budget import COPIED_ROWS, EXACT_COPIES, Budget
from gramian.auto.sample import Sample
from gramian.auto.selection.validation import Folds, Trial
from gramian.estimators.base import MOST_LANDMARKS
from gramian.runtime import Floats, Runtime
from gramian.runtime.arguments import whole
from gramian.solvers import basis
from gramian.solvers.ridge import dual

MOST_EXACT_ROWS = 50_000
_LANDMARKS = 4000
# Landmarks cannot follow the detail that a sample much larger than this many for each would show.
_ROWS_FOR_LANDMARK, _SMALLEST_SAMPLE = 4, 2000
# A smaller table is quick to fit and to predict from as it is.
_FEWEST_ROWS = 3000
_FEWEST = 128
# With fewer, a fit's time goes into preparing its rows, so they would save next to none.
_FEWEST_HURRIED = 256
# With fewer rows than this for each landmark, an exact fit is as quick.
_ROWS_EACH = 6
# More rows show finer detail. The landmarks that it takes grow as this power of the rows.
_GROWTH = 0.75
# The mean squared difference from the full fit that counts as no loss: as a share of that fit's
# squared error, and of the variance of its predictions.
_OF_ERROR, _OF_SIGNAL = 0.005, 0.02
# Of all rows, in a trial that is only timed.
_TIMED_SHARE = 0.08


_REASONS = {
    "asked": ", as asked",
    "affordable": "",
    "cluster": ", on a cluster",
    "memory": ", since an exact one would go beyond memory_limit",
    "rows": f", since an exact one would go beyond {MOST_EXACT_ROWS:,} rows",
    "validation": ", since more gained nothing in validation",
    "events": ", since few rows are above 0",
    "no cells": ", since local cells gained nothing in validation",
    "cells": ", and exact solves in local cells",
    "time": ", all that time_limit allows",
}


class Form(NamedTuple):
    """How an estimator is solved: on so many landmarks, or with None exactly, and why.

    With `cells`, they are the landmarks of each term.
    """

    rank: int | None
    reason: str
    cells: int | None = None

    @property
    def arguments(self) -> dict[str, int | None]:
        return {"rank": self.rank} | ({"cells": self.cells} if self.cells else {})

    def sentence(self, rows: int) -> str:
        fit = f"An exact fit on {rows:,} rows"
        if self.cells:
            fit = f"A fit on {rows:,} rows with up to {self.rank:,} landmarks for each term"
        elif self.rank is not None:
            fit = f"A low-rank fit on {rows:,} rows with up to {self.rank:,} landmarks"
        return f"{fit}{_REASONS[self.reason]}."


def fullest(
    rank: Any, shape: tuple[int, int], outputs: int, runtime: Runtime, on_cluster: bool = False
) -> Form:
    """The most exact form that the argument `rank` allows, for encoded rows of this shape."""
    count, width = shape
    if rank is None:
        return Form(None, "asked")
    if not (isinstance(rank, str) and rank == "auto"):
        rank = whole('rank, unless it is "auto" or None,', rank, 1, MOST_LANDMARKS)
        return Form(min(rank, count), "asked")
    room, reason = runtime.spare, "cluster"
    if not on_cluster:
        copies = 8 * width * EXACT_COPIES * max(0, count - COPIED_ROWS)
        if count <= MOST_EXACT_ROWS and dual.bytes_needed(count, outputs) + copies <= room:
            return Form(None, "affordable")
        room -= 8 * count * (outputs + 4)
        reason = "memory" if count <= MOST_EXACT_ROWS else "rows"
    return Form(int(max(1, min(_LANDMARKS, count, basis.affordable_rank(room, runtime)))), reason)


def sample_size(rank: int | None) -> int:
    """The most rows to learn the kernel from."""
    wanted = MOST_EXACT_ROWS if rank is None else _ROWS_FOR_LANDMARK * rank
    return min(MOST_EXACT_ROWS, max(wanted, _SMALLEST_SAMPLE))


def for_trials(ceiling: Form, sample: Sample, folds: Folds) -> Form:
    """A trial is exact if that is quicker than one with all the landmarks that `ceiling` allows."""
    seen = len(folds.pairs[0][0])
    free = ceiling.reason != "asked"
    spared = free and ceiling.rank and seen < min(sample.total, _ROWS_EACH * ceiling.rank)
    return Form(None, "affordable") if spared else ceiling


def cheapest(ceiling: Form, full: Trial, truth: Floats | None, budget: Budget) -> Form:
    """The form of the last fit.

    `truth` is what the trial would ideally have predicted for its new rows. Without it, only
    the time can lower the rank.
    """
    if ceiling.reason == "asked":
        return ceiling
    most = ceiling.rank
    if not in_time(ceiling, full, budget):
        most = _affordable(full, ceiling.rank, budget)
    worthwhile = len(full.new) and full.sample.total > _FEWEST_ROWS and not budget.late
    if truth is not None and worthwhile and (rank := _enough(full, truth, most)):
        return Form(rank, "validation")
    return ceiling if most == ceiling.rank else Form(most, "time")


def _enough(full: Trial, truth: Floats, ceiling: int | None) -> int | None:
    """If the full fit is the best guess, then the distance from it is the expected loss.

    Unlike the difference of two validation errors, that distance has none of the targets' noise.
    """
    sample = full.sample
    weights = sample.weights_of(full.new)

    def distance(other: Floats) -> float:
        return float(np.average(np.square(full.predicted - other), 0, weights).sum())

    signal = distance(np.average(full.predicted, 0, weights))
    allowed = min(_OF_ERROR * distance(truth), _OF_SIGNAL * signal)
    growth = (sample.total / len(full.seen)) ** _GROWTH
    most = min((ceiling or np.inf) / 2, sample.total / _ROWS_EACH) / growth
    rank = _FEWEST
    while rank <= most:
        if (lost := distance(full.with_rank(rank).predicted)) <= allowed:
            return int(round(rank * growth, -1))
        # The loss seldom falls faster than the landmarks grow, so some doublings can be skipped.
        rank *= 2 ** max(1, int(np.log2(lost / max(allowed, 1e-12 * lost))))
    return None


def in_time(ceiling: Form, full: Trial, budget: Budget) -> bool:
    """Whether the trial's own time shows that there is enough left for the fit with `ceiling`."""
    more = full.sample.total / len(full.seen)
    # An exact fit takes the square of the rows. With landmarks it is linear in them, but each row
    # takes longer than in a small exact fit.
    each = more if ceiling.rank is None else 1 if full.estimator.rank else _ROWS_EACH
    return bool(full.seconds * more * each <= budget.solve_seconds)


def _affordable(full: Trial, ceiling: int | None, budget: Budget) -> int | None:
    """From the times of low-rank trials. It is `ceiling` if fewer landmarks would save nothing."""
    sample = full.sample
    # Scaled up from few rows, what a fit costs whatever its rows would count many times.
    others = np.delete(np.arange(len(sample)), full.seen)
    extra = others[: max(0, int(_TIMED_SHARE * sample.total) - len(full.seen))]
    full = replace(full, seen=np.r_[full.seen, extra])
    more = sample.total / len(full.seen)
    rank, most = _FEWEST, min(ceiling or sample.total, sample.total // 3)
    while True:
        tried = min(rank, len(full.seen) // 2)
        seconds = full.with_rank(tried).seconds * more * (rank / tried) ** 1.5
        room = budget.solve_seconds / seconds
        if room < 4 or 2 * rank > most:
            rank = int(min(most, max(_FEWEST_HURRIED, rank * min(room, room ** (1 / 1.5)))))
            return rank if rank >= _FEWEST_HURRIED else ceiling
        rank *= 2
