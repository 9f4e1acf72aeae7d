"""Sequential minimal optimisation (SMO) on a stored matrix.

The method is Platt's, "Fast training of support vector machines using sequential minimal
optimization" (1999). Pairs are chosen as in Fan, Chen and Lin, "Working set selection using second
order information for training support vector machines" (2005): the steepest variable rises, and
the one falls with which it gains most.

A round copies a working set into a block that stays in the processor's cache, moves pairs of its
variables, and then brings the negative gradient of all variables up to date in float64.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from gramian.compiler.loops import compiled, pick, simd
from gramian.solvers.svm.selection import State, extra_gains, mark_working_set, survey

# The most variables in a working set.
LARGEST_BLOCK = 2048
# Each group of a block is padded to whole turns of a pass, which are up to 32 places wide.
_PADDING, _REGISTERS = 32, 4
# A pass finds its best place as the maximum of scores that hold the place in these last bits.
_PLACE = 4095
# The gain in a direction that a bound forbids. Infinity would have no bits to spare for a place.
_BLOCKED = -1e30
# Entries that one call may visit, so that it returns within a fraction of a second.
_VISITS = 2**27
# The share of the gap that a round leaves. Up to `_FEW` variables, it holds nearly all that matter.
_SHARE_LEFT, _FEW, _SHARE_LEFT_OF_FEW = 0.2, 512, 0.02
# Going past the optimum of a pair damps the zigzag of long runs. Short ones end exactly without it.
_OVERSHOOT, _EXACT_STEPS = 1.15, 32
# The negative gradient is updated from so many rows at once, in stretches of so many entries.
_ROWS, _STRETCH = 8, 16


@functools.cache
def _block_type(real: np.dtype[Any]) -> np.dtype[Any]:
    """A working set. Its slopes are centred and in units of the gap, so that float32 suffices."""
    room = LARGEST_BLOCK + 3 * _PADDING
    fields = [
        ("negative_gradient", real, room),
        ("extra_rise", real, room),
        ("extra_fall", real, room),
        ("squares", real, room),  # The diagonal of the matrix.
        ("members", np.int64, room),  # Each place's variable,
        ("rows", np.int64, room),  # its row of the matrix,
        ("copy_at", np.int64, room),  # where that row's copy starts, or 0,
        ("before", np.float64, room),  # its coefficient before the round,
        ("shift", np.float64, room),  # and the part of its slope that is kept with the extras.
        ("edges", np.int64, 3),  # Where each group starts, and where the last ends.
        ("width", np.int64),
        ("last_copy", np.int64),
        ("unit", np.float64),
        ("per_unit", np.float64),
        ("least_curvature", real),
    ]
    return np.dtype((np.record, fields))


class Stored(NamedTuple):
    """Variable k has the row and the column places[k] of the matrix. The rest is room to work in.

    Attributes:
        copies: The block's columns of each row that has moved, after a row of zeros.
        runs: The start and the stop of each run of columns that hold variables.
    """

    matrix: Any
    places: Any
    blocks: Any
    copies: Any
    totals: Any
    runs: Any

    @classmethod
    def of(cls, matrix: Any, places: Any, width: int) -> Stored:
        """With room for working sets of up to this width."""
        side, blocks = len(matrix) + 2 * _STRETCH, _aligned(1, _block_type(matrix.dtype))
        copies = _aligned((width + 3 * _PADDING) ** 2, matrix.dtype)
        totals, runs = _aligned(side, np.dtype(float)), np.empty((side // _STRETCH, 2), np.int64)
        return cls(matrix, places, blocks, copies, totals, runs)


def _aligned(count: int, dtype: np.dtype[Any]) -> Any:
    """A vector that straddles two cache lines takes twice as long to read."""
    room = np.empty(count * dtype.itemsize + 64, np.uint8)
    return np.frombuffer(room.data, dtype, count, -room.ctypes.data % 64)


@compiled
def descend(state: State, stored: Stored, tol: float, most: int, max_steps: int) -> int:
    """Rounds of up to `most` variables, until the gap is within `tol`, or for a while.

    It ends with a survey, and returns its steps, or -1 if they were lost in rounding.
    """
    block, runs, size = stored.blocks[0], _find_runs(stored), len(state.coef)
    share = _SHARE_LEFT if size > _FEW else _SHARE_LEFT_OF_FEW
    steps, visits, moved = 0, 0, 1
    while True:
        gap = survey(state)
        if gap <= tol or steps >= max_steps or visits >= _VISITS or moved == 0:
            break
        mark_working_set(state, most)
        _load(block, state, stored, gap)
        taken = _move_pairs(block, state, stored, max(0.95 * tol / gap, share), max_steps - steps)
        moved = _update_gradient(block, state, stored, runs)
        steps += taken
        visits += taken * block.width + (moved + 64) * size
    return steps if moved > 0 else -1


def _move_pairs(block: Any, state: State, stored: Stored, aim: float, max_steps: int) -> int:
    """Until no pair of one group gains more than `aim`. The groups take turns."""
    real = block.squares.dtype.type
    steps, settled, g = 0, 0, 0
    # The last step, whose effect on the gradient the next pass applies on its way.
    step, at_i, at_j = real(0), 0, 0
    while settled < len(state.groups) and steps < max_steps and steps * block.width < _VISITS:
        start, stop = block.edges[g], block.edges[g + 1]
        settled, g = settled + 1, g + 1 if g + 1 < len(state.groups) else 0
        if start < stop:
            i = _steepest(block, start, stop, step, stored.copies[at_i:], stored.copies[at_j:])
            step, at_i = 0, _copy_row(block, stored, i)
            j, violation = _best_partner(block, start, stop, i, stored.copies[at_i:])
            if violation > aim:
                at_j = _copy_row(block, stored, j)
                stretch = 1.0 if steps < _EXACT_STEPS else _OVERSHOOT
                step = real(_move(block, state, i, j, stored.copies[at_i + j], stretch))
                steps, settled = steps + 1, 0
    return steps


def _steepest(block: Any, start: int, stop: int, step: Any, row_i: Any, row_j: Any) -> Any:
    """Apply a step to the negative gradient, and find the place in a group that should rise."""
    slopes, best = block.negative_gradient, np.float32(-3e38)
    for k in simd(0 if start > 0 else stop, start if start > 0 else block.width, _REGISTERS):
        slopes[k] -= step * (row_i[k] - row_j[k])
    for k in simd(start, stop, _REGISTERS):
        slope = slopes[k] = slopes[k] - step * (row_i[k] - row_j[k])
        best = max(best, _with_place(_bits(slope + block.extra_rise[k]), k).view(np.float32))
    return _place_in(best.view(np.int32), stop)


def _best_partner(block: Any, start: int, stop: int, i: int, row_i: Any) -> tuple[Any, Any]:
    """The place whose fall lowers the objective most as i rises, and the largest gain of any."""
    top, own = block.negative_gradient[i] + block.extra_rise[i], block.squares[i]
    least, violation, best = block.least_curvature, block.squares.dtype.type(0), np.int32(-1 << 31)
    for k in simd(start, stop, _REGISTERS):
        gain = top - block.negative_gradient[k] + block.extra_fall[k]
        curvature = max(own + block.squares[k] - 2 * row_i[k], least)
        violation = max(violation, gain)
        # A float's bits are nearly its logarithm, so this ranks gain^2 / curvature.
        best = max(best, _with_place(_bits(max(gain, 0)) - (_bits(curvature) >> 1), k))
    return _place_in(best, stop), violation


def _move(block: Any, state: State, i: int, j: int, entry: Any, stretch: float) -> Any:
    """Raise i and lower j, and give the step in the block's units."""
    a, b, slopes = block.members[i], block.members[j], block.negative_gradient
    gain = max(slopes[i] + block.extra_rise[i] - slopes[j] + block.extra_fall[j], 0)
    curvature = max(block.squares[i] + block.squares[j] - 2 * entry, block.least_curvature)
    # A coefficient stops at 0 on its way through, since its slope changes there.
    rising, falling = state.coef[a], state.coef[b]
    ceiling = 0 if state.epsilon > 0 and rising < 0 else state.upper[a]
    floor = 0 if state.epsilon > 0 and falling > 0 else state.lower[b]
    step = min(block.unit * stretch * gain / curvature, ceiling - rising, falling - floor)
    # A coefficient that rounding left beside its bound would pass for free, and pin the bias.
    reach = step + 1e-14 * (abs(rising) + abs(falling) + step)
    state.coef[a] = rising + step if reach < ceiling - rising else ceiling
    state.coef[b] = falling - step if reach < falling - floor else floor
    _note_bounds(block, state, i)
    _note_bounds(block, state, j)
    return step * block.per_unit


def _bits(value: Any) -> Any:
    return np.float32(value).view(np.int32)


def _with_place(score: Any, place: Any) -> Any:
    return score & (-1 - _PLACE) | np.int32(place)


def _place_in(score: Any, stop: int) -> Any:
    return min(score & _PLACE, stop - 1)  # Even a matrix with NaN leaves memory whole.


def _load(block: Any, state: State, stored: Stored, gap: float) -> None:
    """Lay the marked variables side by side."""
    block.unit, block.per_unit, block.least_curvature = gap, 1 / gap, 1e-30
    width = block.edges[0] = 0
    for g in range(len(state.groups)):
        group, count = state.groups[g], width
        for k in range(group.start, group.stop):
            block.members[count] = k
            count += state.marks[k] > 0
        centre = min(group.top_rise, gap - group.top_fall) - gap * 0.5
        width = block.edges[g + 1] = (count + _PADDING - 1) & -_PADDING
        for place in range(block.edges[g], width):
            member = block.members[place] = block.members[min(place, count - 1)]
            row = block.rows[place] = stored.places[member]
            block.copy_at[place], block.before[place] = 0, state.coef[member]
            block.squares[place] = stored.matrix[row, row]
            block.least_curvature = max(block.least_curvature, 1e-12 * block.squares[place])
            # An epsilon far above the gap would take all the digits of the slope.
            slope = state.negative_gradient[member] - centre
            block.shift[place] = state.epsilon if slope > 0 else -state.epsilon
            block.negative_gradient[place] = (slope - block.shift[place]) * block.per_unit
            _note_bounds(block, state, place)
            stored.copies[place] = 0
        for place in range(count, width):
            block.extra_rise[place] = block.extra_fall[place] = _BLOCKED
            block.before[place] = math.nan
    block.width, block.last_copy = width, 0


def _note_bounds(block: Any, state: State, place: int) -> None:
    rise, fall = extra_gains(state, block.members[place])
    block.extra_rise[place] = max((rise + block.shift[place]) * block.per_unit, _BLOCKED)
    block.extra_fall[place] = max((fall - block.shift[place]) * block.per_unit, _BLOCKED)


def _copy_row(block: Any, stored: Stored, place: int) -> Any:
    """Where its copy starts. Only the rows that move are ever copied."""
    if block.copy_at[place] == 0:
        at = block.copy_at[place] = block.last_copy = block.last_copy + block.width
        pick(stored.matrix[block.rows[place]], block.rows[: block.width], stored.copies[at:])
    return block.copy_at[place]


def _update_gradient(block: Any, state: State, stored: Stored, runs: Any) -> int:
    """For the coefficients that moved in a block, which are counted. It spoils the block."""
    rows, changes, totals, moved = block.rows, block.before, stored.totals, 0
    for place in range(block.width):
        change = state.coef[block.members[place]] - block.before[place]
        rows[moved], changes[moved] = rows[place], change
        moved += abs(change) > 0
    for spare in range(moved, moved + _ROWS):
        rows[spare], changes[spare] = rows[0], 0
    for k in simd(0, len(stored.matrix)):
        totals[k] = 0
    for first in range(0, moved, _ROWS):
        for run in range(len(runs)):
            for k in simd(runs[run, 0], runs[run, 1], 2):
                total = totals[k]
                for r in range(_ROWS):
                    total += changes[first + r] * stored.matrix[rows[first + r], k]
                totals[k] = total
    for k in range(len(stored.places)):
        state.negative_gradient[k] -= totals[stored.places[k]]
    return moved


def _find_runs(stored: Stored) -> Any:
    """A pair of classes in a stored matrix of many reads only two runs of each row."""
    places, side, used, runs = stored.places, len(stored.matrix), stored.totals, stored.runs
    for at in range(0, side, _STRETCH):
        used[at] = 0
    for k in range(len(places)):
        used[places[k] & -_STRETCH] = 1
    count, last = 0, -1
    for at in range(0, side, _STRETCH):
        if used[at] > 0:
            if at != last:
                runs[count, 0], count = at, count + 1
            last = runs[count - 1, 1] = min(at + _STRETCH, side)
    return runs[:count]
