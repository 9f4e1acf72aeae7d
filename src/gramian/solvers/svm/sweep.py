"""One pass of a `Program` through some of its variables, a batch at a time.

A batch is spread evenly over the rows. The worst violators alone would lie close together, where
few can move without a partner. It is solved together with the variables so far that are free or
nearly so. A gradient is brought up to date only at its turn and at the end, so a pass computes one
kernel value for each row and each variable that moves, however often that moves.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from gramian.gram import Gram
from gramian.gram.base import Selection
from gramian.runtime import Floats, Indices
from gramian.solvers.svm.program import Program

# The share of the gap that a pass leaves: in general, and if one batch holds all that may move.
_SHARE, _SHARE_AT_ONCE = 0.1, 0.04
# A smaller batch would not repay its overhead.
_FEWEST = 512
# The variables that make the gap join the first batch, so that every pass moves some.
_WORST = 4


def next_pass(
    program: Program, most: int, storable: int, recent: Indices
) -> tuple[Indices, int, float]:
    """Straight after a survey: the variables to visit, in how many batches, and the gap's share.

    A batch has up to `most` variables, or `storable` if it is alone. The `recent` ones just moved.
    """
    violations, least = program.violations(program.offsets()), min(most // 4, _FEWEST)
    if program.free_count() > most and len(recent):
        # Too many are free to be carried along, and batches would keep their neighbours apart.
        moving = int(np.count_nonzero(program.is_free() | (violations >= 0)))
        count = min(max(most, storable) - _WORST, moving + least)
        violations[recent[_highest(violations[recent], count // 2)]] = np.inf
        return _highest(violations, count), 1, _SHARE
    rows = _likeliest(violations, 1.5, least)
    if len(rows) < min(storable - _WORST, program.size - least):
        return rows, 1, _SHARE_AT_ONCE
    return rows, -(-len(rows) // min(most, max(least, program.size // 8))), _SHARE


def _likeliest(violations: Floats, factor: float, more: int) -> Indices:
    """The variables that are nearest to moving: `factor` for each violator, and some `more`."""
    return _highest(violations, int(factor * np.count_nonzero(violations >= 0)) + more)


def _highest(values: Floats, count: int) -> Indices:
    if count >= len(values):
        return np.arange(len(values))
    return np.sort(np.argpartition(-values, count)[:count])


def _union(first: Indices, second: Indices, size: int) -> Indices:
    return np.flatnonzero(np.bincount(np.r_[first, second], minlength=size))


def sweep(
    gram: Gram,
    program: Program,
    rows: Indices,
    batches: int,
    most_carried: int,
    solve: Callable[[Indices], Program],
) -> Iterator[float]:
    """Straight after a survey. It yields the share done, and must be run to its end.

    `solve` returns the solved part of the program in some variables.
    """
    offsets, slopes = program.offsets(), program.negative_gradient
    carried = np.flatnonzero(program.is_free())[: (most_carried - _WORST) * (batches > 1)]
    carried = np.r_[carried, program.worst()]
    # For each variable, how many of the `changes` its gradient has seen.
    seen, changes, total = np.zeros(program.size, np.intp), [], np.zeros(program.size)
    for turn in range(batches):
        batch = rows[turn::batches]
        if turn:
            # Those that were carried have seen later changes than the first.
            batch = batch[seen[batch] == 0]
            _update(gram, slopes, batch, total)
            seen[batch] = turn
            newcomers = program.take(batch)
            newcomers.survey()
            batch = batch[_likeliest(newcomers.violations(offsets), 1.3, 32)]
        chosen = _union(batch, carried, program.size)
        part = solve(chosen)
        change = part.coef - program.coef[chosen]
        program.coef[chosen], slopes[chosen], seen[chosen] = (
            part.coef,
            part.negative_gradient,
            turn + 1,
        )
        changes.append((chosen, change))
        total[chosen] += change
        offsets, count = part.offsets(), int(1.3 * part.free_count()) + 256
        carried = chosen[_highest(part.violations(offsets), min(most_carried, count))]
        yield (turn + 1) / batches / 2
    total[:] = 0
    for turn, (chosen, change) in reversed(list(enumerate(changes))):
        total[chosen] += change
        _update(gram, slopes, np.flatnonzero(seen == turn), total)
        yield 1 - turn / batches / 2


def _update(gram: Gram, slopes: Floats, rows: Indices, change: Floats) -> None:
    if len(rows):
        slopes[rows] -= times(gram, rows, change)


def times(gram: Gram, rows: Selection, vector: Floats) -> Floats:
    """These rows of gram @ vector, from the columns where the vector is not 0."""
    (used,) = vector.nonzero()
    if not len(used):
        return np.zeros(gram.shape[0])[rows]
    return gram.take(rows, used).matmul(vector[used])
