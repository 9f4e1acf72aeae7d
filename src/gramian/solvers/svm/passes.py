"""The three passes over a block that SMO spends its time in, and how two threads share them.

A wide pass waits for memory, which two cores read twice as fast. It lasts microseconds, far too
short for the thread pool, so a helper watches a post and takes the second half of what appears
there. The leader does that half itself unless the helper has begun it. A pass only takes maxima and
works entry by entry, so its result is the same whoever does it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.compiler.loops import aligned, compiled, exchange, peek, simd
from gramian.solvers.svm.block import PADDING, Stored

STEEPEST, PARTNER, UPDATE = range(3)
# A narrower pass would not repay the hand-over.
SHARED_WIDTH = 1200
# The negative gradient is updated from so many rows at once.
ROWS = 8
_REGISTERS = 4
# A pass finds its best place as the maximum of scores that hold the place in these last bits.
_PLACE = 4095
_CLOSED, _IDLE, _POSTED, _TAKEN, _DONE = range(5)
# A thread that has looked so often in vain takes the other to have lost its core, and works alone.
_PATIENCE = 30_000
# A pass and its result fill one cache line.
_POST = np.dtype(
    (
        np.record,
        [
            ("status", np.int64, 1),
            ("at_i", np.int64),
            ("at_j", np.int64),
            ("step", np.float64),
            ("violation", np.float64),
            ("score", np.int32),
            *[(name, np.int32) for name in ("kind", "start", "stop", "i", "moved")],
        ],
    )
)


def new_post(is_open: bool) -> Any:
    """Where the leader says what a pass is. Only one that `is_open` may have a helper."""
    posts = aligned(1, _POST)
    posts["status"] = _IDLE if is_open else _CLOSED
    return posts


def run(post: Any, stored: Stored, kind: int, start: int, stop: int) -> tuple[Any, Any]:
    """A pass over these places. It gives the best of them, and the largest gain of any."""
    middle = stop
    if stop - start >= SHARED_WIDTH and post.status[0] != _CLOSED:
        middle = start + ((stop - start) >> 1 & -PADDING)
        post.kind, post.start, post.stop = kind, middle, stop
        exchange(post.status, _IDLE, _POSTED)
    best, violation, first, last = np.int32(-1 << 31), 0.0, start, middle
    while first < stop:
        score, gain = _part(post, stored, kind, first, last)
        best, violation, first, last = max(best, score), max(violation, gain), last, stop
        if _is_helped(post, first < stop):
            best, violation, first = max(best, post.score), max(violation, post.violation), stop
    if kind == STEEPEST:
        best = _in_order(best)
    return min(best & _PLACE, stop - 1), violation  # Even a matrix with NaN leaves memory whole.


def _is_helped(post: Any, posted: bool) -> Any:
    """Take back what was posted, or wait for the helper to finish it."""
    status, looks = _IDLE, 0
    if posted:
        status = exchange(post.status, _POSTED, _IDLE)
        while status == _TAKEN:
            status, looks = peek(post.status), looks + 1
        if status == _DONE:
            post.status[0] = _IDLE if looks < _PATIENCE else _CLOSED
    return status == _DONE


@compiled
def assist(posts: Any, stored: Stored) -> None:
    post, looks = posts[0], 0
    while looks < _PATIENCE:
        status, looks = peek(post.status), looks + 1
        if status == _CLOSED:
            break
        if status == _POSTED:  # noqa: SIM102  # Compiled code would evaluate both.
            if exchange(post.status, _POSTED, _TAKEN) == _POSTED:
                post.score, post.violation = _part(post, stored, post.kind, post.start, post.stop)
                looks = 0
                exchange(post.status, _TAKEN, _DONE)


def close(post: Any) -> None:
    post.status[0] = _CLOSED


def _part(post: Any, stored: Stored, kind: int, start: int, stop: int) -> tuple[Any, Any]:
    block, row_i, score, gain = stored.blocks[0], stored.entries[post.at_i :], np.int32(0), 0.0
    if kind == STEEPEST:
        step = block.squares.dtype.type(post.step)
        score = _steepest(block, start, stop, step, row_i, stored.entries[post.at_j :])
    elif kind == PARTNER:
        score, gain = _best_partner(block, start, stop, post.i, row_i)
    else:
        _add_rows(block, stored, start, stop, post.moved)
    return score, gain


def _steepest(block: Any, start: int, stop: int, step: Any, row_i: Any, row_j: Any) -> Any:
    """Apply the last step to the negative gradient, and score the place that should rise."""
    slopes, best = block.negative_gradient, np.float32(-3e38)
    for k in simd(start, stop, _REGISTERS):
        slope = slopes[k] = slopes[k] - step * (row_i[k] - row_j[k])
        best = max(best, _with_place(_bits(slope + block.extra_rise[k]), k).view(np.float32))
    return _in_order(best.view(np.int32))


def _in_order(bits: Any) -> Any:
    """As whole numbers, negative floats are in the reverse order. This turns them, and back."""
    return bits if bits >= 0 else bits ^ 0x7FFFFFFF


def _best_partner(block: Any, start: int, stop: int, i: int, row_i: Any) -> tuple[Any, Any]:
    """Score the place whose fall lowers the objective most as i rises. Also the largest gain."""
    top, own = block.negative_gradient[i] + block.extra_rise[i], block.squares[i]
    least, violation, best = block.least_curvature, block.squares.dtype.type(0), np.int32(-1 << 31)
    for k in simd(start, stop, _REGISTERS):
        gain = top - block.negative_gradient[k] + block.extra_fall[k]
        curvature = max(own + block.squares[k] - 2 * row_i[k], least)
        violation = max(violation, gain)
        # A float's bits are nearly its logarithm, so this ranks gain^2 / curvature.
        best = max(best, _with_place(_bits(max(gain, 0)) - (_bits(curvature) >> 1), k))
    return best, violation


def _add_rows(block: Any, stored: Stored, start: int, stop: int, moved: int) -> None:
    """These columns of `totals` become the sum of the first `rows`, each times its `before`."""
    rows, changes, totals, runs = block.rows, block.before, stored.totals, stored.runs
    for k in simd(start, stop):
        totals[k] = 0
    for first in range(0, moved, ROWS):
        for at in range(block.run_count):
            for k in simd(max(start, runs[at, 0]), min(stop, runs[at, 1]), 2):
                total = totals[k]
                for r in range(ROWS):
                    total += changes[first + r] * stored.matrix[rows[first + r], k]
                totals[k] = total


def _bits(value: Any) -> Any:
    return np.float32(value).view(np.int32)


def _with_place(score: Any, place: Any) -> Any:
    return score & (-1 - _PLACE) | np.int32(place)
