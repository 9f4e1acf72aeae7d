"""Which values of a numeric target are believed, and which are taken for slips."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.special import boxcox, inv_boxcox

from gramian.auto.amounts import bulk_of, skew
from gramian.auto.sample import Sample
from gramian.auto.validation import left_out_predictions
from gramian.learning.search import Found
from gramian.runtime import Floats

# A value is far out beyond this many central 80% ranges from that range: 5.1 deviations, if normal.
_FENCE = 1.5
_FEWEST_TO_JUDGE, _MOST_JUDGED = 20, 400
# A bulk that leans this much has a long tail on that side, as has one that is largely zeros.
_LEANING, _MANY_ZEROS = 0.2, 0.1
# A long tail ends where a value is this many times as far from the median as the one before it.
_BREAK = 10.0


def fences(values: Floats, power: float) -> tuple[float, float]:
    """The range outside which a value is far out. A long tail, as claims have, is inside it."""
    bulk = bulk_of(values)
    if len(values) < _FEWEST_TO_JUDGE or bulk[0] == bulk[2]:
        return -np.inf, np.inf
    low, _, high = bulk if power == 1 else boxcox(bulk, power)
    ends = np.array([low, high]) + _FENCE * (high - low) * np.array([-1, 1])
    if power != 1:
        ends = np.nan_to_num(inv_boxcox(ends, power), posinf=np.inf)
    zero_inflated = np.mean(values == 0) >= _MANY_ZEROS
    for side, sign in enumerate((-1, 1)):
        if zero_inflated or sign * skew(bulk) >= _LEANING:
            ends[side] = sign * _end_of_tail(sign * values, sign * bulk[1], sign * ends[side])
    return float(ends[0]), float(ends[1])


def _end_of_tail(values: Floats, median: float, fence: float) -> float:
    tail = np.r_[fence, np.sort(values[values > fence])]
    breaks = tail[1:] - median > _BREAK * (tail[:-1] - median)
    return float(tail[np.r_[breaks, True].argmax()])


def believed_range(
    sample: Sample, found: Found, targets: Floats, fenced: tuple[float, float]
) -> tuple[float, float]:
    """The fences, widened for far values that other rows predict. `targets` stop at the fences."""
    far = (sample.y < fenced[0]) | (sample.y > fenced[1])
    if not far.any():
        return fenced
    rows = np.flatnonzero(far)
    rows = np.union1d(
        sample.rng.permutation(rows)[:_MOST_JUDGED],
        rows[[sample.y[rows].argmin(), sample.y[rows].argmax()]],
    )
    predicted = left_out_predictions(found, sample.rows, targets, rows, sample.runtime, sample.rng)
    # Targets are 0 at the median, so this is the share of the way to the fence.
    explained = predicted / targets[rows] > 0.5
    values = sample.y[rows]
    low, high = (
        _farthest_believed(values[side], explained[side], fence)
        for fence, side in zip(fenced, (values < fenced[0], values > fenced[1]), strict=True)
    )
    return low, high


def _farthest_believed(far: Floats, explained: NDArray[np.bool_], fence: float) -> float:
    """The fence, moved outwards as far as most of the values that it passes are explained."""
    order = np.argsort(np.abs(far - fence))
    balance = np.cumsum(np.r_[0, np.where(explained[order], 1, -1)])
    return float(np.r_[fence, far[order]][balance.argmax()])
