"""Sequential minimal optimisation (SMO) on a stored matrix.

The method is Platt's, "Fast training of support vector machines using sequential minimal
optimization" (1999). Pairs are chosen as in Fan, Chen and Lin, "Working set selection using second
order information for training support vector machines" (2005): the steepest variable, the
anchor, moves against the partner with which it gains most. Here the anchors rise and fall in turn,
and each is the steepest before the last step, so that one pass finds a partner and the next anchor.

A round lays out a working set as a block, moves pairs of its variables in the matrix's precision,
and then brings the negative gradient of all variables up to date in float64.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.compiler.loops import compiled, simd
from gramian.solvers.svm.block import FALL, RISE, Stored, find_runs, gain, load, note_bounds, row_at
from gramian.solvers.svm.momentum import History, push, steps_to_push
from gramian.solvers.svm.passes import ROWS, SELECT, UPDATE, close, run
from gramian.solvers.svm.selection import State, mark_working_set, survey

# Entries that one call may visit, so that it returns within a fraction of a second.
_VISITS = 2**27
# The share of the gap that a round leaves, and that which it leaves if it holds nearly all the
# variables that matter, as it does of `_FEW`.
_SHARE_LEFT, _SHARE_LEFT_OF_ALL, _FEW = 0.2, 0.02, 512
# Fewer steps would not repay a round.
_FEWEST_STEPS = 200
# Going past the optimum of a pair damps the zigzag of long runs. Short ones end exactly without it.
_OVERSHOOT, _EXACT_STEPS = 1.15, 32


@compiled
def descend(
    state: State,
    stored: Stored,
    history: History,
    posts: Any,
    tol: float,
    most: int,
    max_steps: int,
) -> int:
    """Rounds of up to `most` variables, until the gap is within `tol`, or for a while.

    It ends with a survey, and returns its steps, or -1 if they were lost in rounding.
    """
    block, post, size = stored.blocks[0], posts[0], len(state.coef)
    whole = stored.stride > 0
    share = _SHARE_LEFT_OF_ALL if size <= _FEW or whole else _SHARE_LEFT
    steps, visits, moved = 0, 0, 1
    find_runs(block, stored)
    while True:
        gap = survey(state)
        if gap <= tol or steps >= max_steps or visits >= _VISITS or moved == 0:
            break
        if not whole:
            mark_working_set(state, most)
        pushed = 0
        # The point is worse straight after a push, so there must be steps left to mend it.
        if whole and steps_to_push(state, history) <= 0 and max_steps - steps > 2 * size:
            push(state, history, block)
            pushed = _update_gradient(state, stored, post)
        load(block, state, stored, gap)
        allowed = max_steps - steps
        # A narrow block's steps cost little beside its round, so no push cuts that short.
        if whole:
            allowed = min(allowed, max(steps_to_push(state, history), _FEWEST_STEPS))
        taken = _move_pairs(state, stored, post, max(0.95 * tol / gap, share), allowed)
        moved = pushed + _update_gradient(state, stored, post)
        steps += taken
        history.counts[0].steps += taken
        visits += taken * block.width + (moved + 64) * size
    close(post)
    return steps if moved > 0 else -1


def _move_pairs(state: State, stored: Stored, post: Any, aim: float, max_steps: int) -> int:
    """Until no pair of one group gains more than `aim`. The groups take turns."""
    block, steps, idle, g = stored.blocks[0], 0, 0, 0
    slopes, entries, groups = block.negative_gradient, stored.entries, len(state.groups)
    for own in range(groups):
        block.anchors[own], block.ways[own] = block.edges[own], RISE
    # The post holds the last step, which the next pass applies to the gradient on its way.
    post.step = 0
    post.at_i = post.at_j = row_at(block, stored, 0)
    # After one idle turn a group's anchor is its steepest place, so a second shows that it is done.
    while idle < 2 * groups and steps < max_steps and steps * block.width < _VISITS:
        start, stop = block.edges[g], block.edges[g + 1]
        idle += 1
        if start < stop:
            _apply_to_other_group(block, stored, post, start, stop)
            anchor, way = block.anchors[g], block.ways[g]
            pending = post.step * (entries[post.at_i + anchor] - entries[post.at_j + anchor])
            post.top = gain(block, anchor, way, slopes[anchor] - pending)
            post.anchor, post.at_anchor, post.way = anchor, row_at(block, stored, anchor), 1 - way
            partner, steepest = run(post, stored, SELECT, start, stop)
            block.anchors[g], block.ways[g], post.step = steepest, 1 - way, 0
            if post.top + gain(block, steepest, 1 - way, slopes[steepest]) > aim:
                i, j = anchor if way == RISE else partner, partner if way == RISE else anchor
                post.at_i, post.at_j = row_at(block, stored, i), row_at(block, stored, j)
                stretch = 1.0 if steps < _EXACT_STEPS else _OVERSHOOT
                post.step = _move(block, state, i, j, entries[post.at_anchor + partner], stretch)
                steps, idle = steps + 1, 0
        g = g + 1 if g + 1 < groups else 0
    return steps


def _move(block: Any, state: State, i: int, j: int, entry: Any, stretch: float) -> Any:
    """Raise i and lower j, and give the step in the block's units."""
    a, b, slopes = block.members[i], block.members[j], block.negative_gradient
    both = max(gain(block, i, RISE, slopes[i]) + gain(block, j, FALL, slopes[j]), 0)
    curvature = max(block.squares[i] + block.squares[j] - 2 * entry, block.least_curvature)
    # A coefficient stops at 0 on its way through, since its slope changes there.
    rising, falling = state.coef[a], state.coef[b]
    ceiling = 0 if state.epsilon > 0 and rising < 0 else state.upper[a]
    floor = 0 if state.epsilon > 0 and falling > 0 else state.lower[b]
    step = min(block.unit * stretch * both / curvature, ceiling - rising, falling - floor)
    # A coefficient that rounding left beside its bound would pass for free, and pin the bias.
    reach = step + 1e-14 * (abs(rising) + abs(falling) + step)
    state.coef[a] = rising + step if reach < ceiling - rising else ceiling
    state.coef[b] = falling - step if reach < falling - floor else floor
    note_bounds(block, state, i)
    note_bounds(block, state, j)
    return step * block.per_unit


def _apply_to_other_group(block: Any, stored: Stored, post: Any, start: int, stop: int) -> None:
    row_i, row_j = stored.entries[np.int64(post.at_i) :], stored.entries[np.int64(post.at_j) :]
    step = block.squares.dtype.type(post.step)
    for k in simd(0 if start > 0 else stop, start if start > 0 else block.width, 2):
        block.negative_gradient[k] -= step * (row_i[k] - row_j[k])


def _update_gradient(state: State, stored: Stored, post: Any) -> int:
    """For the coefficients that moved in the block, which are counted. It spoils the block."""
    block, moved = stored.blocks[0], 0
    for place in range(block.width):
        k = block.members[place]
        change = state.coef[k] - block.before[place]
        block.rows[moved], block.before[moved] = stored.places[k], change
        moved += abs(change) > 0
    for spare in range(moved, moved + ROWS):
        block.rows[spare], block.before[spare] = block.rows[0], 0
    block.moved = moved
    run(post, stored, UPDATE, 0, len(stored.matrix))
    for k in range(len(stored.places)):
        state.negative_gradient[k] -= stored.totals[stored.places[k]]
    return moved
