"""Whether a fit is exact, or else the fewest landmarks that lose nothing and that time allows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gramian.auto import budget
from gramian.auto.budget import COPIED_ROWS, EXACT_COPIES
from gramian.auto.sample import Sample
from gramian.auto.validation import Splits, Trial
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


def choose_rank(
    rank: Any, shape: tuple[int, int], outputs: int, runtime: Runtime, on_cluster: bool = False
) -> tuple[int | None, str]:
    """The number of landmarks or None, for encoded rows of this shape, and a sentence about it."""
    count, width = shape
    if not (isinstance(rank, str) and rank == "auto"):
        if rank is None:
            return None, f"An exact fit on {count:,} rows, as asked."
        rank = min(whole('rank, unless it is "auto" or None,', rank, 1, MOST_LANDMARKS), count)
        return rank, f"A low-rank fit on {count:,} rows with up to {rank:,} landmarks, as asked."
    if on_cluster:
        rank = int(max(1, min(_LANDMARKS, count, basis.affordable_rank(runtime.spare, runtime))))
        return rank, f"A low-rank fit on {count:,} rows of a cluster with up to {rank:,} landmarks."
    copies = 8 * width * EXACT_COPIES * max(0, count - COPIED_ROWS)
    fits = dual.bytes_needed(count, outputs) + copies <= runtime.spare
    if fits and count <= MOST_EXACT_ROWS:
        return None, f"An exact fit on {count:,} rows."
    room = runtime.spare - 8 * count * (outputs + 4)
    rank = int(max(1, min(_LANDMARKS, count, basis.affordable_rank(room, runtime))))
    reason = "memory_limit" if count <= MOST_EXACT_ROWS else f"{MOST_EXACT_ROWS:,} rows"
    return rank, (
        f"A low-rank fit on {count:,} rows with up to {rank:,} landmarks, since an exact one "
        f"would go beyond {reason}."
    )


def sample_size(rank: int | None) -> int:
    """The most rows to learn the kernel from."""
    wanted = MOST_EXACT_ROWS if rank is None else _ROWS_FOR_LANDMARK * rank
    return min(MOST_EXACT_ROWS, max(wanted, _SMALLEST_SAMPLE))


def trial_rank(sample: Sample, splits: Splits, ceiling: int | None) -> int | None:
    """A trial is exact if that is quicker than one with all the landmarks that `ceiling` allows."""
    seen = len(splits.folds[0][0])
    spared = ceiling and sample.any_rank and seen < min(sample.total, _ROWS_EACH * ceiling)
    return None if spared else ceiling


def choose_landmarks(
    sample: Sample, full: Trial, truth: Floats | None, ceiling: int | None
) -> tuple[int | None, tuple[str, ...]]:
    """The rank for the last fit, and a sentence if it is less than `ceiling`, where None is exact.

    `truth` is what the trial would ideally have predicted for its new rows. Without it, only
    the time can lower the rank.
    """
    if not sample.any_rank:
        return ceiling, ()
    fitted = f"A low-rank fit on {sample.total:,} rows with up to"
    most = ceiling if in_time(sample, full, ceiling) else _affordable(sample, full, ceiling)
    worthwhile = len(full.new) and sample.total > _FEWEST_ROWS and not sample.late
    if truth is not None and worthwhile and (rank := _enough(sample, full, truth, most)):
        return rank, (f"{fitted} {rank:,} landmarks, since more gained nothing in validation.",)
    if most != ceiling:
        return most, (f"{fitted} {most:,} landmarks, all that time_limit allows.",)
    return ceiling, ()


def _enough(sample: Sample, full: Trial, truth: Floats, ceiling: int | None) -> int | None:
    """If the full fit is the best guess, then the distance from it is the expected loss.

    Unlike the difference of two validation errors, that distance has none of the targets' noise.
    """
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


def in_time(sample: Sample, full: Trial, ceiling: int | None) -> bool:
    """Whether the trial's own time shows that there is enough left for the fit with `ceiling`."""
    more = sample.total / len(full.seen)
    # An exact fit takes the square of the rows. With landmarks it is linear in them, but each row
    # takes longer than in a small exact fit.
    each = more if ceiling is None else 1 if full.machine.rank else _ROWS_EACH
    return bool(full.seconds * more * each <= budget.solve_seconds(sample))


def _affordable(sample: Sample, full: Trial, ceiling: int | None) -> int | None:
    """From the times of low-rank trials. It is `ceiling` if fewer landmarks would save nothing."""
    # Scaled up from few rows, what a fit costs whatever its rows would count many times.
    others = np.delete(np.arange(len(sample)), full.seen)
    extra = others[: max(0, int(_TIMED_SHARE * sample.total) - len(full.seen))]
    full = replace(full, seen=np.r_[full.seen, extra])
    more = sample.total / len(full.seen)
    rank, most = _FEWEST, min(ceiling or sample.total, sample.total // 3)
    while True:
        tried = min(rank, len(full.seen) // 2)
        seconds = full.with_rank(tried).seconds * more * (rank / tried) ** 1.5
        room = budget.solve_seconds(sample) / seconds
        if room < 4 or 2 * rank > most:
            rank = int(min(most, max(_FEWEST_HURRIED, rank * min(room, room ** (1 / 1.5)))))
            return rank if rank >= _FEWEST_HURRIED else ceiling
        rank *= 2
