"""The two passes over a block that SMO spends its time in, and how two threads share them.

A wide pass waits for memory, which two cores read twice as fast. It lasts microseconds, far too
short for the thread pool, so a helper watches a post and takes the second half of what appears
there. The leader does that half itself unless the helper has begun it. A pass only takes maxima and
works entry by entry, so its result is the same whoever does it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.compiler.loops import aligned, compiled, exchange, peek, simd
from gramian.solvers.svm.block import PADDING, ROOM, Stored

SELECT, UPDATE = range(2)
# A narrower pass would not repay the hand-over.
SHARED_WIDTH = 1600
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
            ("step", np.float64),
            ("top", np.float64),
            *[(name, np.int32) for name in ("kind", "start", "stop", "partner", "steepest")],
            *[(name, np.int32) for name in ("at_i", "at_j", "at_anchor", "anchor", "way")],
        ],
    )
)


def new_post(is_open: bool) -> Any:
    """Where the leader says what a pass is. Only one that `is_open` may have a helper."""
    posts = aligned(1, _POST)
    posts["status"] = _IDLE if is_open else _CLOSED
    return posts


def run(post: Any, stored: Stored, kind: int, start: int, stop: int) -> tuple[Any, Any]:
    """A pass over these places. It gives the anchor's best partner, and the steepest like it."""
    middle = stop
    if stop - start >= SHARED_WIDTH and post.status[0] != _CLOSED:
        middle = start + ((stop - start) >> 1 & -PADDING)
        post.kind, post.start, post.stop = kind, middle, stop
        exchange(post.status, _IDLE, _POSTED)
    partner, steepest, first, last = np.int32(-1 << 31), np.int32(-1 << 31), start, middle
    while first < stop:
        own = _part(post, stored, kind, first, last)
        partner, steepest, first, last = max(partner, own[0]), max(steepest, own[1]), last, stop
        if _is_helped(post, first < stop):
            partner, steepest = max(partner, post.partner), max(steepest, post.steepest)
            first = stop
    # Even a matrix with NaN leaves memory whole.
    return min(partner & _PLACE, stop - 1), min(_in_order(steepest) & _PLACE, stop - 1)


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
                post.partner, post.steepest = _part(post, stored, post.kind, post.start, post.stop)
                looks = 0
                exchange(post.status, _TAKEN, _DONE)


def close(post: Any) -> None:
    post.status[0] = _CLOSED


def _part(post: Any, stored: Stored, kind: int, start: int, stop: int) -> tuple[Any, Any]:
    block, partner, steepest = stored.blocks[0], np.int32(0), np.int32(0)
    if kind == SELECT:
        partner, steepest = _select(block, post, stored.entries, start, stop)
    else:
        _add_rows(block, stored, start, stop)
    return partner, steepest


def _select(block: Any, post: Any, entries: Any, start: int, stop: int) -> tuple[Any, Any]:
    """Apply the last step to the negative gradient, and score the places that may move this `way`.

    One score is for what a place gains together with the anchor, the other for its own slope.
    """
    real, slopes = block.squares.dtype.type, block.negative_gradient
    row_i, row_j = entries[np.int64(post.at_i) :], entries[np.int64(post.at_j) :]
    row, extra = entries[np.int64(post.at_anchor) :], block.extra[np.int64(post.way) * ROOM :]
    step, top, sign = real(post.step), real(post.top), real(1 - 2 * post.way)
    own, least = block.squares[post.anchor], block.least_curvature
    partner, steepest = np.int32(-1 << 31), np.float32(-3e38)
    for k in simd(start, stop, _REGISTERS):
        slope = slopes[k] = slopes[k] - step * (row_i[k] - row_j[k])
        gain = sign * slope + extra[k]
        steepest = max(steepest, _with_place(_bits(gain), k).view(np.float32))
        curvature = max(own + block.squares[k] - 2 * row[k], least)
        # A float's bits are nearly its logarithm, so this ranks (top + gain)^2 / curvature.
        partner = max(partner, _with_place(_bits(max(top + gain, 0)) - (_bits(curvature) >> 1), k))
    return partner, _in_order(steepest.view(np.int32))


def _in_order(bits: Any) -> Any:
    """As whole numbers, negative floats are in the reverse order. This turns them, and back."""
    return bits if bits >= 0 else bits ^ 0x7FFFFFFF


def _add_rows(block: Any, stored: Stored, start: int, stop: int) -> None:
    """These columns of `totals` become the sum of the first `rows`, each times its `before`."""
    rows, changes, totals, runs = block.rows, block.before, stored.totals, stored.runs
    for k in simd(start, stop):
        totals[k] = 0
    for first in range(0, block.moved, ROWS):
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
