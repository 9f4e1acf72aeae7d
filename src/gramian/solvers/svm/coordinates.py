"""Dual coordinate descent, for a `Program` whose matrix is a product of sparse features.

It follows Hsieh and others, "A dual coordinate descent method for large-scale linear SVM" (2008):
with the weight of each feature at hand, a step costs one row's nonzeros. They penalise the bias.
Here each group's sum is held by the method of multipliers, so the program is the one SMO solves.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gramian.compiler.loops import compiled
from gramian.gram.sparse import SparseGram
from gramian.runtime import Floats
from gramian.solvers.svm.program import Program
from gramian.solvers.svm.selection import State, extra_gains

# The penalty on a group's sum, as a share of a typical k(x, x). More would shorten every step.
_STIFFNESS = 0.03
# Nonzeros that one call may visit, so that it returns within a fraction of a second.
_VISITS = 2**25
_PROGRESS = np.dtype((np.record, [("active", int), ("seed", int), ("worst", float)]))


class _Work(NamedTuple):
    """The features as CSR arrays, and how far the descent is.

    Attributes:
        order: The variables, those that are `active` first.
        excess: For each group, how far its sum is from what it must be.
    """

    starts: Any
    columns: Any
    values: Any
    squares: Any
    target: Any
    weights: Any
    order: Any
    offsets: Any
    excess: Any
    stiffness: float
    progress: Any


def descend_coordinates(
    gram: SparseGram, program: Program, target: Floats, tol: float, max_steps: int
) -> int:
    """Towards a gap of `tol`; it gives its steps. The negative gradient is left out of date."""
    features, squares, totals = gram.left, gram.diag(), program.sums()
    program.survey()
    work = _Work(
        *(features.indptr, features.indices, features.data, squares, target),
        weights=features.T @ program.coef,
        order=np.arange(program.size),
        offsets=np.array(program.offsets()),
        excess=np.zeros(len(totals)),
        stiffness=_STIFFNESS * float(np.median(squares) or squares.mean() or 1.0),
        progress=np.array([(program.size, 1, math.inf)], _PROGRESS),
    )
    steps = 0
    while steps < max_steps and work.progress[0].worst >= 0:
        steps += _epochs(program.state, work, 0.4 * tol, max_steps - steps)
    program.restore_sums(totals)
    return steps


@compiled
def _epochs(state: State, work: _Work, aim: float, max_steps: int) -> int:
    """Passes in random order, for a while. `worst` ends negative if all are within the aim."""
    progress, order, steps, visits = work.progress[0], work.order, 0, 0
    while steps < max_steps and visits < _VISITS and progress.worst >= 0:
        worst, place, whole = 0.0, 0, progress.active == len(order)
        while place < progress.active and steps < max_steps:
            progress.seed = (progress.seed * 1664525 + 1013904223) & 0xFFFFFFFF
            drawn = place + (progress.seed * (progress.active - place) >> 32)
            k = order[drawn]
            order[drawn], order[place] = order[place], k
            violation = _step(state, work, k)
            worst, steps = max(worst, violation), steps + 1
            visits += work.starts[k + 1] - work.starts[k] + 8
            if violation < -progress.worst:  # A bound holds it firmly, so it rests for now.
                progress.active -= 1
                order[place], order[progress.active] = order[progress.active], k
            else:
                place += 1
        for g in range(len(work.offsets)):
            work.offsets[g] += work.stiffness * work.excess[g]
            worst = max(worst, work.stiffness * abs(work.excess[g]) / _STIFFNESS)
        progress.worst = worst
        if worst <= aim:
            progress.active, progress.worst = len(order), -1.0 if whole else math.inf
    return steps


def _step(state: State, work: _Work, k: int) -> Any:
    """Move one coefficient to its best value, and give what it gained by starting to."""
    g = 0 if k < state.groups[0].stop else 1
    slope = work.target[k] - work.offsets[g] - work.stiffness * work.excess[g]
    for at in range(work.starts[k], work.starts[k + 1]):
        slope -= work.weights[work.columns[at]] * work.values[at]
    extra_rise, extra_fall = extra_gains(state, k)
    violation = max(extra_rise + slope, extra_fall - slope)
    if violation > 0:
        old, curvature = state.coef[k], work.squares[k] + work.stiffness
        unbounded, threshold = old + slope / curvature, state.epsilon / curvature
        shrunk = unbounded - min(max(unbounded, -threshold), threshold)
        new = state.coef[k] = min(max(shrunk, state.lower[k]), state.upper[k])
        work.excess[g] += new - old
        for at in range(work.starts[k], work.starts[k + 1]):
            work.weights[work.columns[at]] += (new - old) * work.values[at]
    return violation
