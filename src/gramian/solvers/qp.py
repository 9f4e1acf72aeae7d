"""Solving a `Program` on any Gram, by working sets that are small enough to store."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gramian.gram import DenseGram, Gram, KernelGram, LowRankGram
from gramian.gram.base import EVERY, Selection
from gramian.gram.columns import ColumnCache
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.program import Program

LARGEST_BLOCK = 2048
# The violators that join a working set.
_FRESH = 768
# Each working set is solved until its gap is this share of the whole program's.
_INNER_SHARE = 0.1
# Variables that cannot move now are set aside once no more than this share is left.
_SHRINK_BELOW = 0.8
# Above this many nanoseconds, an entry is worth keeping.
DEAR = 5.0
# Rounding in float32 is measured on so many rows, and accepted up to this share of the tolerance.
ROWS_CHECKED = 128
ROUNDING_SHARE = 0.25
# Programs up to this size get so many further steps towards their exact optimum: it costs nothing.
_TINY, _POLISHING_STEPS, _POLISHED = 128, 10_000, 1e-9


@dataclass(frozen=True)
class Stopping:
    """When a solver stops, and whom it tells how far it is.

    Attributes:
        entry_error: The error in the Gram's entries, if it was measured once for many programs.
    """

    tol: float
    max_steps: int | None = None
    report: Callable[[float], None] = lambda fraction: None
    entry_error: float = math.inf


def largest_block(runtime: Runtime) -> int:
    """The side of a stored working set. It shapes the result, so the threads have no say in it."""
    return min(LARGEST_BLOCK, max(_TINY, math.isqrt(runtime.memory // 64)))


def stored_if_small(gram: Gram) -> Gram:
    """For a solver that returns to it, or for several."""
    small = gram.shape[0] <= largest_block(gram.runtime) and gram.arrays.on_host
    return DenseGram.of(gram) if small and not isinstance(gram, DenseGram) else gram


def side_by_side(gram: Gram, size: int) -> Runtime:
    """The Gram's runtime, with no more threads than can each solve a program of this size."""
    runtime, block = gram.runtime, largest_block(gram.runtime)
    each = 16 * min(size, block) ** 2 + 8 * gram.shape[0]
    if size > block and gram.cost > DEAR:
        each += min(_columns_budget(runtime), 8 * size**2)
    return replace(runtime, threads=max(1, min(runtime.threads, runtime.spare // (2 * each))))


def _columns_budget(runtime: Runtime) -> int:
    return runtime.memory // 8


class WorkingSetSolver:
    """Moves a program's point to its optimum, and remembers how far it got.

    Attributes:
        steps: Pairs of variables moved so far.
        gram: The matrix in the precision that was last needed.
        rounding: The largest error seen in the residual, if float32 tiles were used.
    """

    def __init__(self, gram: Gram, program: Program, target: Floats, stop: Stopping) -> None:
        self._block, runtime = largest_block(gram.runtime), gram.runtime
        gram = stored_if_small(gram)
        if isinstance(gram, KernelGram) and gram.arrays.on_host and gram.cost > DEAR:
            gram = ColumnCache(gram, _columns_budget(runtime))
        self.gram, self.program, self.steps, self.rounding = gram, program, 0, math.inf
        # Well-scaled problems take a few steps for each variable.
        self._max_steps = stop.max_steps or max(5_000_000, 1000 * program.size)
        self._stop, self._target, self._first_gap = stop, target, 0.0
        program.residual[:] = self._residual(gram, EVERY)

    def scale(self, factor: float) -> None:
        """Multiply the bounds, and the point too: most of the same variables will end on them."""
        program = self.program
        for values in (program.coef, program.lower, program.upper):
            values *= factor
        program.residual[:] = self._target - factor * (self._target - program.residual)
        self.steps = 0

    def run(self, tol: float) -> bool:
        """Move the program's point until its gap is at most `tol`; say whether it got there."""
        program = self.program
        self._descend(self.gram, program, tol, True)
        if self.gram.arrays.single:
            self.rounding = self._rounding(tol)
            if self.rounding > ROUNDING_SHARE * tol:
                self.gram = self.gram.in_double()
                program.residual[:] = self._residual(self.gram, EVERY)
                return self.run(tol)
        if program.last_gap() <= tol and program.size <= _TINY:
            steps, limit = self.steps, self._max_steps
            self._max_steps = min(limit, steps + _POLISHING_STEPS)
            # A gap within the residual's own rounding would cost a whole round for each step.
            noise = 1e-14 * np.abs(program.residual).max()
            self._descend(self.gram, program, max(_POLISHED * tol, noise), False)
            self.steps, self._max_steps = steps, limit
            if program.last_gap() > tol:  # The gap does not fall steadily.
                self._descend(self.gram, program, tol, False)
        return program.last_gap() <= tol

    def _rounding(self, tol: float) -> float:
        limit = self._stop.entry_error * float(np.abs(self.program.coef).sum())
        if limit <= ROUNDING_SHARE * tol:
            return limit
        rows = np.arange(0, self.program.size, max(1, self.program.size // ROWS_CHECKED))
        error = self._residual(self.gram.in_double(), rows) - self.program.residual[rows]
        return float(np.abs(error).max())

    def _residual(self, gram: Gram, rows: Selection) -> Floats:
        (used,) = self.program.coef.nonzero()
        if not len(used):
            return self._target[rows]
        return self._target[rows] - gram.take(rows, used).matmul(self.program.coef[used])

    def _note(self, gap: float, tol: float) -> None:
        self._first_gap = max(self._first_gap, gap)
        self._stop.report(1 - math.log(gap / tol) / math.log(self._first_gap / tol + 1e-9))

    def _descend(self, gram: Gram, program: Program, tol: float, reporting: bool) -> None:
        """It leaves `program.found` up to date."""
        if isinstance(gram, DenseGram) and gram.arrays.on_host:
            return self._descend_stored(*gram.stored(), program, tol, reporting)
        size = program.size
        if size <= self._block:
            return self._descend_stored(gram.dense(), np.arange(size), program, tol, reporting)
        # A product with a factored matrix costs the same however many variables moved, so there
        # the working sets are large, and are solved by working sets in their turn.
        most = max(self._block, size // 4 * isinstance(gram, LowRankGram))
        fresh, steps_before = _FRESH if most == self._block else most, -1
        while (gap := program.gap()) > tol and steps_before < self.steps < self._max_steps:
            if reporting:
                self._note(gap, tol)
            active, steps_before = program.active(), self.steps
            if np.count_nonzero(active) < _SHRINK_BELOW * size:
                chosen, stale = np.flatnonzero(active), np.flatnonzero(~active)
                part = program.take(chosen)
                self._descend(gram.take(chosen), part, tol, reporting)
                program.residual[chosen] = part.residual
                _adopt(program, part, chosen, gram, stale)
            else:
                chosen = program.working_set(fresh, most)
                part = program.take(chosen)
                self._descend(gram.take(chosen), part, max(tol, _INNER_SHARE * gap), False)
                _adopt(program, part, chosen, gram, EVERY)
        return None

    def _descend_stored(
        self, matrix: Floats, places: Indices, program: Program, tol: float, reporting: bool
    ) -> None:
        while True:
            steps = program.descend(matrix, places, tol, self._block, self._max_steps - self.steps)
            self.steps = self.steps + steps if steps is not None else self._max_steps
            if self.steps >= self._max_steps or not (gap := program.last_gap()) > tol:
                return
            if reporting:
                self._note(gap, tol)


def _adopt(program: Program, part: Program, chosen: Indices, gram: Gram, stale: Selection) -> None:
    """Take over the coefficients of a solved part, and bring stale residuals up to date."""
    change = part.coef - program.coef[chosen]
    program.coef[chosen] = part.coef
    if len(moved := np.flatnonzero(change)):
        program.residual[stale] -= gram.take(stale, chosen[moved]).matmul(change[moved])
