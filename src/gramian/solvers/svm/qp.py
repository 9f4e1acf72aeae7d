"""Solving a `Program` on any Gram, by working sets that are small enough to store.

This is the decomposition of Osuna, Freund and Girosi, "An improved training algorithm for support
vector machines" (1997), with SMO for each part.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gramian.compiler.loops import aligned
from gramian.gram import DenseGram, Gram, KernelGram, LowRankGram
from gramian.gram.base import EVERY, Selection
from gramian.gram.columns import ColumnCache
from gramian.gram.dense import lined, lined_size
from gramian.gram.sparse import SparseGram
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.svm.block import LARGEST_BLOCK
from gramian.solvers.svm.coordinates import descend_coordinates
from gramian.solvers.svm.program import Program
from gramian.solvers.svm.proximal import ProximalNewton
from gramian.solvers.svm.sweep import next_pass, sweep, times

# About this share of the time goes to the first pass.
_FIRST_PASS = 0.6
# Above this many nanoseconds, an entry is worth keeping.
COSTLY = 5.0
# Rounding in float32 is measured on so many rows, and accepted up to this share of the tolerance.
_ROWS_CHECKED = 64
ROUNDING_SHARE = 0.25
# The gradient's rounding is first measured within so many tolerances of the optimum.
_NEAR = 30
# The entries' errors add up like a random walk. It is taken to stay within so many times the length
# that it would have if each were the largest seen.
_COHERENCE = 3
# Coordinate descent gets so many steps for each variable. SMO gets so many, and some more, before
# the program counts as ill-conditioned.
_COORDINATE_STEPS, _USUAL_STEPS, _MORE_STEPS = 500, 100, 100_000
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
    """The most variables in a working set. A matrix of twice this side may be stored around it.

    It shapes the result, so the threads have no say in it.
    """
    return min(LARGEST_BLOCK, max(_TINY, math.isqrt(runtime.memory // 160)))


def stored_if_small(gram: Gram) -> Gram:
    """For a solver that returns to it, or for several."""
    if isinstance(gram, DenseGram | SparseGram) or not gram.arrays.on_host:
        return gram
    return DenseGram.of(gram) if gram.shape[0] <= largest_block(gram.runtime) else gram


def side_by_side(gram: Gram, size: int) -> Runtime:
    """The Gram's runtime, with no more threads than can each solve a program of this size."""
    runtime, block = gram.runtime, largest_block(gram.runtime)
    each = 8 * (min(size, block) ** 2 + min(size, 2 * block) ** 2) + 8 * gram.shape[0]
    if size > block and gram.cost > COSTLY:
        each += min(_columns_budget(runtime), 8 * size**2)
    return replace(runtime, threads=max(1, min(runtime.threads, runtime.spare // (2 * each))))


def checked_rows(size: int) -> Indices:
    return np.arange(0, size, -(-size // _ROWS_CHECKED))


def _columns_budget(runtime: Runtime) -> int:
    return runtime.memory // 8


class WorkingSetSolver:
    """Moves a program's point to its optimum, and remembers how far it got.

    Attributes:
        steps: Pairs of variables moved so far.
        gram: The matrix in the precision that was last needed.
        rounding: The largest error seen in the gradient, if float32 tiles were used.
    """

    def __init__(self, gram: Gram, program: Program, target: Floats, stop: Stopping) -> None:
        self._block, runtime = largest_block(gram.runtime), gram.runtime
        gram = stored_if_small(gram)
        if isinstance(gram, LowRankGram):  # Its entries are float64, and take twice the room.
            self._block //= 2
        if isinstance(gram, KernelGram) and gram.cost > COSTLY and gram.arrays.on_host:
            gram = ColumnCache(gram, _columns_budget(runtime))
        self.gram, self.program, self.steps, self.rounding = gram, program, 0, math.inf
        # Well-scaled problems take a few steps for each variable.
        self._max_steps = stop.max_steps or max(5_000_000, 1000 * program.size)
        self._stop, self._target, self._first_gap = stop, target, 0.0
        self._pages: Any = ()
        self._refined = False
        program.negative_gradient[:] = self._negative_gradient(gram, EVERY)

    def scale(self, factor: float) -> None:
        """Multiply the bounds, and the point too: most of the same variables will end on them."""
        program = self.program
        for values in (program.coef, program.lower, program.upper):
            values *= factor
        program.negative_gradient[:] = self._target - factor * (
            self._target - program.negative_gradient
        )
        self.steps = 0

    def run(self, tol: float) -> bool:
        """Move the program's point until its gap is at most `tol`; say whether it got there."""
        program = self.program
        if isinstance(self.gram, SparseGram):
            most = min(_COORDINATE_STEPS * program.size, self._max_steps - self.steps)
            self.steps += descend_coordinates(self.gram, program, self._target, tol, most)
            program.negative_gradient[:] = self._negative_gradient(self.gram, EVERY)
        self._descend_for(_USUAL_STEPS * program.size + _MORE_STEPS, tol, True)
        if program.gap > tol and self.steps < self._max_steps:
            if program.free_count() <= self._block:
                self._use_double()
                newton = ProximalNewton(self.gram, program, self._target)
                self.steps += newton.run(tol, self._block, self._max_steps - self.steps)
            self._descend(self.gram, program, tol, True)
        if self.gram.arrays.single:
            self.rounding = self._rounding(tol)
            if self.rounding > ROUNDING_SHARE * tol:
                self._use_double()
                return self.run(tol)
            if self._refined:
                self.rounding = math.inf
        if program.gap <= tol and program.size <= _TINY:
            steps = self.steps
            # A gap within the gradient's own rounding would cost a whole round for each step.
            noise = 1e-14 * np.abs(program.negative_gradient).max()
            self._descend_for(_POLISHING_STEPS, max(_POLISHED * tol, noise), False)
            self.steps = steps
            if program.gap > tol:  # The gap does not fall steadily.
                self._descend(self.gram, program, tol, False)
        return program.gap <= tol

    def _descend_for(self, steps: int, tol: float, reporting: bool) -> None:
        limit, self._max_steps = self._max_steps, min(self._max_steps, self.steps + steps)
        self._descend(self.gram, self.program, tol, reporting)
        self._max_steps = limit

    def _use_double(self) -> None:
        self.gram = stored_if_small(self.gram.in_double())
        self.program.negative_gradient[:] = self._negative_gradient(self.gram, EVERY)

    def _refine(self, tol: float) -> None:
        """Clear the gradient of rounding. The changes still to come are small, and add little."""
        if self._rounding(tol) > ROUNDING_SHARE * tol:
            self.program.negative_gradient[:] = self._negative_gradient(
                self.gram.in_double(), EVERY
            )
            self._refined = True

    def _rounding(self, tol: float) -> float:
        coef = self.program.coef
        limit = _COHERENCE * self._stop.entry_error * math.sqrt(coef @ coef)
        if limit <= ROUNDING_SHARE * tol:
            return limit
        rows = checked_rows(self.program.size)
        error = (
            self._negative_gradient(self.gram.in_double(), rows)
            - self.program.negative_gradient[rows]
        )
        return float(np.abs(error).max())

    def _negative_gradient(self, gram: Gram, rows: Selection) -> Floats:
        return self._target[rows] - times(gram, rows, self.program.coef)

    def _note(self, gap: float, tol: float) -> None:
        self._first_gap = max(self._first_gap, gap)
        left = math.log(gap / tol) / math.log(self._first_gap / tol + 1e-9)
        self._stop.report(1 - (1 - _FIRST_PASS) * left)

    def _descend(self, gram: Gram, program: Program, tol: float, reporting: bool) -> None:
        """It leaves `program.gap` and `program.groups` up to date."""
        if isinstance(gram, DenseGram) and gram.arrays.on_host:
            return self._descend_stored(*gram.stored(), program, tol, reporting)
        size, steps_before = program.size, -1
        if size <= self._block and program.survey() > tol:
            return self._descend_stored(
                self._stored(gram), np.arange(size), program, tol, reporting
            )
        most, storable = self._block, 2 * self._block
        if isinstance(gram, LowRankGram) and size > 16 * storable:
            # Each product costs as much as if all variables had moved, so the batches are few and
            # large, and are swept in their turn.
            most = size // 8

        def solve(chosen: Indices, aim: float) -> Program:
            part, entries = program.take(chosen), gram.take(chosen)
            if part.size > storable:
                self._descend(entries, part, aim, False)
            elif part.survey() > aim and self.steps < self._max_steps:
                self._descend_stored(self._stored(entries), np.arange(part.size), part, aim, False)
            return part

        recent = np.flatnonzero(program.is_free()) if self.steps else np.empty(0, np.intp)
        checked = not gram.arrays.single
        while (gap := program.survey()) > tol and steps_before < self.steps < self._max_steps:
            first = not self.steps
            if program is self.program and not (first or checked) and gap < _NEAR * tol:
                checked = True
                self._refine(tol)
                continue
            if reporting and not first:
                self._note(gap, tol)
            steps_before = self.steps
            rows, batches, share = next_pass(program, most, storable, recent)
            aim, before = max(tol, share * gap), program.coef[rows]
            for done in sweep(gram, program, rows, batches, most, partial(solve, aim=aim)):
                if reporting and first:
                    self._stop.report(_FIRST_PASS * done)
            recent = rows[program.coef[rows] != before]
        return None

    def _stored(self, gram: Gram) -> Floats:
        """Its entries, over those of the last call: fresh pages cost as much as the values."""
        dtype = gram.arrays.dtype
        if len(self._pages) < (length := lined_size(gram.shape, dtype)):
            most = lined_size((2 * self._block,) * 2, dtype)
            self._pages = aligned(min(4 * length, most), np.dtype(np.uint8))
        return gram.dense(out=lined(gram.shape, dtype, self._pages))

    def _descend_stored(
        self, matrix: Floats, places: Indices, program: Program, tol: float, reporting: bool
    ) -> None:
        limits = tol, self._block, self._max_steps - self.steps
        report = partial(self._note, tol=tol) if reporting else lambda gap: None
        self.steps += program.descend(matrix, places, *limits, self.gram.runtime, report)
