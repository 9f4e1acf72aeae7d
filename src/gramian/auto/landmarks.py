"""The fewest landmarks that lose nothing, and the most that `time_limit` leaves time for."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.auto import budget
from gramian.auto.sample import Sample
from gramian.auto.validation import Trial
from gramian.runtime import Floats

# A smaller table is quick to fit and to predict from as it is.
_FEWEST_ROWS = 3000
_FEWEST, _FEWEST_HURRIED = 128, 32
# With fewer rows than this for each landmark, an exact fit is as quick.
_ROWS_EACH = 6
# More rows show finer detail. The landmarks that it takes grow as this power of the rows.
_GROWTH = 0.75
# The mean squared difference from the full fit that counts as no loss: as a share of that fit's
# squared error, and of the variance of its predictions.
_OF_ERROR, _OF_SIGNAL = 0.005, 0.02


def choose_landmarks(
    sample: Sample, full: Trial, truth: Floats | None
) -> tuple[Any, tuple[str, ...]]:
    """The rank for the last fit, and a sentence if it is less than that of the `full` trial.

    `truth` is what the trial would ideally have predicted for its new rows. Without it, only
    the time can lower the rank.
    """
    if not sample.any_rank:
        return full.machine.rank, ()
    fitted = f"A low-rank fit on {sample.total:,} rows with up to"
    affordable = _affordable(sample, full)
    if affordable is not None:
        return affordable, (f"{fitted} {affordable:,} landmarks, all that time_limit allows.",)
    if truth is None or not len(truth) or sample.total <= _FEWEST_ROWS or sample.late:
        return full.machine.rank, ()
    if rank := _enough(sample, full, truth):
        return rank, (f"{fitted} {rank:,} landmarks, since more gained nothing in validation.",)
    return full.machine.rank, ()


def _enough(sample: Sample, full: Trial, truth: Floats) -> int | None:
    """If the full fit is the best guess, then the distance from it is the expected loss.

    Unlike the difference of two validation errors, that distance has none of the targets' noise.
    """
    weights = None if sample.weights is None else sample.weights[full.new]

    def distance(other: Floats) -> float:
        return float(np.average(np.square(full.predicted - other), 0, weights).sum())

    signal = distance(np.average(full.predicted, 0, weights))
    allowed = min(_OF_ERROR * distance(truth), _OF_SIGNAL * signal)
    growth = (sample.total / len(full.seen)) ** _GROWTH
    most = min((full.machine.rank or np.inf) / 2, sample.total / _ROWS_EACH) / growth
    rank = _FEWEST
    while rank <= most:
        if (lost := distance(full.with_rank(rank).predicted)) <= allowed:
            return int(round(rank * growth, -1))
        # The loss seldom falls faster than the landmarks grow, so some doublings can be skipped.
        rank *= 2 ** max(1, int(np.log2(lost / max(allowed, 1e-12 * lost))))
    return None


def in_time(sample: Sample, full: Trial) -> bool:
    """Whether the trial's own time shows that there is enough left for the full fit."""
    ceiling, seen = full.machine.rank, len(full.seen)
    more = sample.total / seen
    # An exact fit takes the square of the rows, and one with landmarks their product with those.
    wider = more if ceiling is None else min(more, ceiling / min(ceiling, seen))
    return bool(full.seconds * more * wider <= budget.solve_seconds(sample))


def _affordable(sample: Sample, full: Trial) -> int | None:
    """None if there is time for the full fit, or if landmarks would save none."""
    if in_time(sample, full):
        return None
    more = sample.total / len(full.seen)
    rank, most = _FEWEST, min(full.machine.rank or sample.total, sample.total // 3)
    while True:
        tried = min(rank, len(full.seen) // 2)
        seconds = full.with_rank(tried).seconds * more * (rank / tried) ** 1.5
        room = budget.solve_seconds(sample) / seconds
        if room < 4 or 2 * rank > most:
            rank = int(min(most, max(_FEWEST_HURRIED, rank * min(room, room ** (1 / 1.5)))))
            return rank if rank >= _FEWEST_HURRIED else None
        rank *= 2
