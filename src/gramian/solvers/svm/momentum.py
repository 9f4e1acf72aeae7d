"""Momentum for long runs of SMO, in which the free variables creep along a flat valley.

Every so often they move on by a share of what they moved since the last time, as in Nesterov's
method. Bounds cut that push short and so spoil the gradient, but in steep directions, which SMO
mends in a few steps. If the objective has risen all the same, the momentum is dropped, as in
O'Donoghue and Candes, "Adaptive restart for accelerated gradient schemes" (2015).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gramian.compiler.loops import simd
from gramian.solvers.svm.selection import State

# Between two pushes there is a step for each free variable, and at least so many.
_FEWEST_STEPS = 400
_MOST_MOMENTUM = 0.85
_COUNTS = np.dtype((np.record, [("steps", int), ("streak", int)]))


class History(NamedTuple):
    """The point before the last push, the steps since, and how many pushes in a row have helped."""

    coef: Any
    negative_gradient: Any
    counts: Any

    @classmethod
    def empty(cls, size: int) -> History:
        return cls(np.zeros(size), np.zeros(size), np.array([(0, -1)], _COUNTS))


def steps_to_push(state: State, history: History) -> Any:
    """As of the last survey."""
    free = 0
    for g in range(len(state.groups)):
        free += state.groups[g].free
    return max(free, _FEWEST_STEPS) - history.counts[0].steps


def push(state: State, history: History, block: Any) -> None:
    """Move the free variables on, and list them in the block."""
    counts, change = history.counts[0], 0.0
    for k in simd(0, len(state.coef)):
        slope = (state.negative_gradient[k] + history.negative_gradient[k]) * 0.5
        penalty = state.epsilon * (abs(state.coef[k]) - abs(history.coef[k]))
        change += penalty - slope * (state.coef[k] - history.coef[k])
    counts.steps, counts.streak = 0, 0 if change > 0 and counts.streak > 0 else counts.streak + 1
    momentum, block.width = min(_MOST_MOMENTUM, 1 - 1 / np.float64(counts.streak + 1)), 0
    for g in range(len(state.groups)):
        first, excess = block.width, 0.0
        for k in range(state.groups[g].start, state.groups[g].stop):
            coef = state.coef[k]
            floor, ceiling = _interval(state, k, coef)
            if floor < coef and coef < ceiling and momentum > 0:
                block.members[block.width], block.before[block.width] = k, coef
                block.width += 1
                state.coef[k] = min(max(coef + momentum * (coef - history.coef[k]), floor), ceiling)
                excess += state.coef[k] - coef
            history.coef[k], history.negative_gradient[k] = coef, state.negative_gradient[k]
        _take_back(state, block, first, excess)


def _take_back(state: State, block: Any, first: int, excess: float) -> None:
    """A group keeps its sum. Those that are still free give up the excess, by their room for it."""
    total = 0.0
    for place in range(first, block.width):
        total += _room(state, block, place, excess)
    for place in range(first, block.width):
        k = block.members[place]
        if abs(total) > abs(excess):
            state.coef[k] -= _room(state, block, place, excess) * excess / total
        elif excess != 0:
            state.coef[k] = block.before[place]


def _room(state: State, block: Any, place: int, excess: float) -> Any:
    coef = state.coef[block.members[place]]
    floor, ceiling = _interval(state, block.members[place], block.before[place])
    return coef - (floor if excess > 0 else ceiling) if floor < coef and coef < ceiling else 0


def _interval(state: State, k: int, coef: float) -> tuple[Any, Any]:
    """Where the objective is smooth around this value. Epsilon puts a kink at 0."""
    floor = 0 if state.epsilon > 0 and coef >= 0 else state.lower[k]
    return floor, 0 if state.epsilon > 0 and coef <= 0 else state.upper[k]
