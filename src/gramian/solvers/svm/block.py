"""The working set of a round of SMO, and the stored matrix that it is drawn from.

A narrow working set copies the entries that it needs, which then stay in the processor's cache. A
wide one would only copy most of the matrix in every round, so it takes in all variables instead and
reads the matrix where it is.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gramian.compiler.loops import aligned, pick
from gramian.solvers.svm.selection import State, extra_gains

# The most variables in a working set that is copied. One that is not may have twice as many.
LARGEST_BLOCK = 2048
# Each group of a copied block is padded to whole turns of a pass, which are up to 32 places wide.
PADDING = 32
ROOM = 2 * LARGEST_BLOCK + 3 * PADDING
RISE, FALL = range(2)
# The gain in a direction that a bound forbids. Infinity would have no bits to spare for a place.
_BLOCKED = -1e30
# The matrix's columns are read in stretches of so many.
_STRETCH = 16


@functools.cache
def _block_type(real: np.dtype[Any]) -> np.dtype[Any]:
    """Its slopes are centred and in units of the gap, so that float32 suffices."""
    fields = [
        ("negative_gradient", real, ROOM),
        ("extra", real, 2 * ROOM),  # As of `extra_gains`: for rising, and then for falling.
        ("squares", real, ROOM),  # The diagonal of the matrix.
        ("members", np.int64, ROOM),  # Each place's variable,
        ("rows", np.int64, ROOM),  # its row of the matrix,
        ("row_at", np.int64, ROOM),  # where that row starts among the entries, or -1,
        ("before", np.float64, ROOM),  # its coefficient before the round,
        ("shift", np.float64, ROOM),  # and the part of its slope that is kept with the extras.
        ("edges", np.int64, 3),  # Where each group starts, and where the last ends.
        ("anchors", np.int64, 2),  # For each group, the place that seeks a partner,
        ("ways", np.int64, 2),  # and whether it would rise or fall.
        ("width", np.int64),
        ("moved", np.int64),
        ("copied", np.int64),
        ("run_count", np.int64),
        ("unit", np.float64),
        ("per_unit", np.float64),
        ("least_curvature", real),
    ]
    return np.dtype((np.record, fields))


class Stored(NamedTuple):
    """Variable k has the row and the column places[k] of the matrix. The rest is room to work in.

    Attributes:
        entries: The block's columns of each row that has moved.
        stride: If `entries` is the matrix itself, how far apart its rows are; otherwise 0.
        runs: The start and the stop of each run of columns that hold variables.
    """

    matrix: Any
    places: Any
    blocks: Any
    entries: Any
    stride: int
    totals: Any
    runs: Any

    @classmethod
    def of(cls, matrix: Any, places: Any, width: int | None) -> Stored:
        """For working sets of up to this width, or for one of the whole matrix, in its order."""
        side, blocks = len(matrix), aligned(1, _block_type(matrix.dtype))
        if width is None:
            stride = matrix.strides[0] // matrix.itemsize
            entries = as_strided(matrix, [(side - 1) * stride + side], [matrix.itemsize])
        else:
            stride, entries = 0, aligned((width + 2 * PADDING) ** 2, matrix.dtype)
        runs = np.empty((side // _STRETCH + 1, 2), np.int64)
        return cls(matrix, places, blocks, entries, stride, aligned(side, np.dtype(float)), runs)


def load(block: Any, state: State, stored: Stored, gap: float) -> None:
    """Lay the marked variables side by side."""
    block.unit, block.per_unit, block.least_curvature = gap, 1 / gap, 1e-30
    whole, padding = stored.stride > 0, 1 if stored.stride > 0 else PADDING
    width = block.edges[0] = 0
    for g in range(len(state.groups)):
        group, count = state.groups[g], width
        for k in range(group.start, group.stop):
            block.members[count] = k
            count += whole or state.marks[k] > 0
        centre = min(group.top_rise, gap - group.top_fall) - gap * 0.5
        width = block.edges[g + 1] = (count + padding - 1) & -padding
        for place in range(block.edges[g], width):
            member = block.members[place] = block.members[min(place, count - 1)]
            row = block.rows[place] = stored.places[member]
            block.row_at[place] = row * stored.stride if whole else -1
            block.before[place], block.squares[place] = state.coef[member], stored.matrix[row, row]
            block.least_curvature = max(block.least_curvature, 1e-12 * block.squares[place])
            # An epsilon far above the gap would take all the digits of the slope.
            slope = state.negative_gradient[member] - centre
            block.shift[place] = state.epsilon if slope > 0 else -state.epsilon
            block.negative_gradient[place] = (slope - block.shift[place]) * block.per_unit
            note_bounds(block, state, place)
        for place in range(count, width):
            block.extra[place] = block.extra[ROOM + place] = _BLOCKED
            block.before[place] = math.nan
    block.width, block.copied = width, 0


def note_bounds(block: Any, state: State, place: int) -> None:
    rise, fall = extra_gains(state, block.members[place])
    block.extra[place] = max((rise + block.shift[place]) * block.per_unit, _BLOCKED)
    block.extra[ROOM + place] = max((fall - block.shift[place]) * block.per_unit, _BLOCKED)


def gain(block: Any, place: int, way: int, slope: Any) -> Any:
    """How fast the objective falls as the place moves this way."""
    return (1 - 2 * way) * slope + block.extra[way * ROOM + place]


def row_at(block: Any, stored: Stored, place: int) -> Any:
    """Where its row starts among the entries. Only the rows that move are ever copied."""
    if block.row_at[place] < 0:
        at = block.row_at[place] = block.copied
        block.copied += block.width
        pick(stored.matrix[block.rows[place]], block.rows[: block.width], stored.entries[at:])
    return block.row_at[place]


def find_runs(block: Any, stored: Stored) -> None:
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
    block.run_count = count
