"""Passes over all variables of a `Program`: how far it is from its optimum, and which to move.

The working set is that of Joachims, "Making large-scale SVM learning practical" (1999): the
steepest variables from either side. The free ones stay in it, since they must move together.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gramian.compiler.loops import simd

# Variables whose sum is fixed. The last four fields are as of the last survey: the largest gains,
# and the sum and the count of the free variables' slopes.
GROUP = np.dtype(
    (
        np.record,
        [
            ("start", np.int64),
            ("stop", np.int64),
            ("top_rise", np.float64),
            ("top_fall", np.float64),
            ("slope_sum", np.float64),
            ("free", np.int64),
        ],
    )
)
# The marks of a working set. Other variables have 0.
_KEPT, _NEW = 1.0, 2.0
# At least so many violators join a working set.
_FRESH = 192
_BISECTIONS = 16


class State(NamedTuple):
    """A program, as compiled code sees it.

    Attributes:
        rise: How fast the objective falls as each coefficient rises, or -inf at its bound.
        fall: The same as it falls.
    """

    negative_gradient: Any
    coef: Any
    lower: Any
    upper: Any
    rise: Any
    fall: Any
    marks: Any
    groups: Any
    epsilon: Any


def extra_gains(state: State, k: Any) -> tuple[Any, Any]:
    """What the bounds and epsilon |c| add to the gains of rising and of falling."""
    coef, epsilon = state.coef[k], state.epsilon
    rise = (epsilon if coef < 0 else -epsilon) if coef < state.upper[k] else -math.inf
    fall = (epsilon if coef > 0 else -epsilon) if coef > state.lower[k] else -math.inf
    return rise, fall


def survey(state: State) -> float:
    """Bring the gains and the groups up to date, and give the gap."""
    gap = -math.inf
    for g in range(len(state.groups)):
        group = state.groups[g]
        top_rise, top_fall, slope_sum, free = -math.inf, -math.inf, 0.0, 0
        for k in simd(group.start, group.stop):
            extra_rise, extra_fall = extra_gains(state, k)
            rise = state.rise[k] = extra_rise + state.negative_gradient[k]
            fall = state.fall[k] = extra_fall - state.negative_gradient[k]
            top_rise = max(top_rise, rise)
            top_fall = max(top_fall, fall)
            slope_sum += rise if rise + fall == 0 else 0
            free += rise + fall == 0
        group.top_rise, group.top_fall = top_rise, top_fall
        group.slope_sum, group.free = slope_sum, free
        gap = max(gap, top_rise + top_fall)
    return gap


def mark_working_set(state: State, most: int) -> None:
    """Up to `most` variables: the free ones, and some of the worst violators.

    Of too many free ones, the newest stay. It needs a survey, and spoils the gains.
    """
    free, kept = 0, 0
    for g in range(len(state.groups)):
        free += state.groups[g].free
    crowded = free > 0.75 * most
    oldest = _KEPT if crowded else -1.0
    for k in simd(0, len(state.coef)):
        stays = state.rise[k] + state.fall[k] == 0 and state.marks[k] > oldest
        state.marks[k] = _KEPT if stays else 0.0
        state.rise[k] = -math.inf if stays else state.rise[k]
        state.fall[k] = -math.inf if stays else state.fall[k]
        kept += stays
    wanted = most if crowded else max(_FRESH, kept >> 1)
    quota = min(wanted, most >> 1, most - kept) >> len(state.groups)
    for g in range(len(state.groups)):
        group = state.groups[g]
        # Variables within one gap of violating fill a quota that the violators leave.
        gap = group.top_rise + group.top_fall
        _mark_best(state.marks, state.rise, group, quota, -group.top_fall - gap, group.top_rise)
        _mark_best(state.marks, state.fall, group, quota, -group.top_rise - gap, group.top_fall)


def _mark_best(marks: Any, gains: Any, group: Any, quota: int, floor: float, top: float) -> None:
    """Bisect for the level that the quota of gains exceeds. Ties go to the first rows."""
    low, high, level, marked, turns = floor, top, floor, 0, 0
    while turns < _BISECTIONS:
        count = 0
        for k in simd(group.start, group.stop):
            count += gains[k] > level
        if count > quota:
            low = level
        else:
            high, marked = level, count
            if level <= floor or count * 8 > quota * 7:
                low = level
                break
        level, turns = (low + high) * 0.5, turns + 1
    for k in range(group.start, group.stop):
        if gains[k] > low:
            tied = gains[k] <= high
            marks[k] = _NEW if marked < quota or not tied else marks[k]
            marked += tied
