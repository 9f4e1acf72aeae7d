"""The quadratic program behind every support vector machine.

Minimise c'Kc / 2 - target'c + epsilon |c|_1 with lower <= c <= upper, while the sum of c over each
group stays as it starts. With residual = target - Kc, c is optimal when no coefficient gains more
by rising than another of its group loses by falling. The largest such difference is the gap.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gramian.gram import Gram, KernelGram
from gramian.gram.base import EVERY, Selection
from gramian.gram.columns import ColumnCache
from gramian.gram.factored import LowRankGram
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers import smo

_WORKING_SET = 1024
# Each working set is solved until its gap is this share of the whole program's.
_INNER_SHARE = 0.1
# Variables that cannot move now are set aside once no more than this share is left.
_SHRINK_BELOW = 0.8
# Up to this many nanoseconds, computing an entry is quicker than mirroring and copying it.
_CHEAP = 1.0
# Above this many, an entry is worth keeping.
DEAR = 5.0
# Entries that one compiled call may visit, so that it returns within a fraction of a second.
_VISITS_PER_CALL = 2**27
# Rounding in float32 is measured on so many rows, and accepted up to this share of the tolerance.
_ROWS_CHECKED = 128
ROUNDING_SHARE = 0.25
# Programs up to this size get so many further steps towards their exact optimum: it costs nothing.
_TINY, _POLISHING_STEPS, _POLISHED = 128, 10_000, 1e-9


@dataclass
class Program:
    """The data of the program, and a feasible point that solving moves.

    Attributes:
        edges: Group g is the variables from edges[g] up to edges[g + 1].
    """

    residual: Floats
    coef: Floats
    lower: Floats
    upper: Floats
    edges: Indices
    epsilon: float = 0.0

    def take(self, chosen: Indices) -> Program:
        """The program in these variables alone, which must be in ascending order."""
        parts = self.residual[chosen], self.coef[chosen], self.lower[chosen], self.upper[chosen]
        return Program(*parts, chosen.searchsorted(self.edges), self.epsilon)

    def groups(self) -> list[slice]:
        return [slice(*pair) for pair in itertools.pairwise(self.edges.tolist())]

    def slopes(self) -> tuple[Floats, list[tuple[float, float]], float]:
        """The slopes of rising and of falling, each group's steepest of either, and the gap."""
        out = np.empty((2, len(self.coef)))
        smo.slopes(self.residual, self.coef, self.lower, self.upper, self.epsilon, out)
        extremes = [
            (out[0, group].max(initial=-smo.BLOCKED), out[1, group].min(initial=smo.BLOCKED))
            for group in self.groups()
        ]
        return out, extremes, float(max(top - bottom for top, bottom in extremes))

    def free(self) -> np.ndarray:
        inside: np.ndarray = (self.coef > self.lower) & (self.coef < self.upper)
        inside &= self.coef != 0
        return inside

    def offsets(self) -> list[float]:
        """Each group's Lagrange multiplier: the slope that its free variables share."""
        slopes, extremes, _ = self.slopes()
        free, offsets = self.free(), []
        for group, ends in zip(self.groups(), extremes, strict=True):
            values = slopes[0, group][free[group]]
            if not len(values):
                values = np.array([end for end in ends if abs(end) < smo.BLOCKED / 2])
            offsets.append(float(values.mean()))
        return offsets


def largest_block(runtime: Runtime) -> int:
    """The side of the stored block, of which each thread may hold one, in half the budget."""
    return min(smo.LARGEST_BLOCK, max(_TINY, math.isqrt(runtime.spare // (16 * runtime.threads))))


class Search:
    """Solves a program by working sets, and remembers how far it got.

    Attributes:
        steps: Pairs of variables moved so far.
        gram: The matrix in the precision that the search last needed.
        rounding: The largest error seen in the residual, if float32 tiles were used.
    """

    def __init__(
        self,
        gram: Gram,
        program: Program,
        max_steps: int | None = None,
        report: Callable[[float], None] = lambda fraction: None,
    ) -> None:
        """`program.residual` holds the target at first."""
        self._block, runtime = largest_block(gram.runtime), gram.runtime
        computed_here = isinstance(gram, KernelGram) and gram.arrays.on_host
        if computed_here and gram.cost > DEAR and len(program.coef) > self._block:
            gram = ColumnCache(gram, runtime.spare // (4 * runtime.threads))
        self.gram, self.program, self.steps, self.rounding = gram, program, 0, math.inf
        # Well-scaled problems take a few steps for each variable.
        self._max_steps = max_steps or max(5_000_000, 1000 * len(program.coef))
        self._report, self._first_gap = report, 0.0
        self._target = program.residual
        program.residual = self._residual(gram, EVERY)

    def run(self, tol: float) -> bool:
        """Move the program's point until its gap is at most `tol`; say whether it got there."""
        self._descend(self.gram, self.program, tol, True)
        if self.gram.arrays.single:
            double, size = self.gram.in_double(), len(self._target)
            rows = np.arange(0, size, max(1, size // _ROWS_CHECKED))
            error = self._residual(double, rows) - self.program.residual[rows]
            self.rounding = float(np.abs(error).max())
            if self.rounding > ROUNDING_SHARE * tol:
                self.gram, self.program.residual = double, self._residual(double, EVERY)
                return self.run(tol)
        converged = self.program.slopes()[2] <= tol
        if converged and len(self._target) <= _TINY:
            steps, limit = self.steps, self._max_steps
            self._max_steps = min(limit, steps + _POLISHING_STEPS)
            # A gap within the residual's own rounding would cost a whole round for each step.
            noise = 1e-14 * np.abs(self.program.residual).max()
            self._solve_block(self.gram, self.program, max(_POLISHED * tol, noise))
            self.steps, self._max_steps = steps, limit
            # The gap does not fall steadily, so an unfinished polish may have widened it.
            self._solve_block(self.gram, self.program, tol)
            converged = self.program.slopes()[2] <= tol
        return converged

    def _residual(self, gram: Gram, rows: Selection) -> Floats:
        used = np.flatnonzero(self.program.coef)
        if not len(used):
            return self._target[rows].copy()
        return self._target[rows] - gram.take(rows, used).matmul(self.program.coef[used])

    def _descend(self, gram: Gram, program: Program, tol: float, reporting: bool) -> None:
        size = len(program.coef)
        if size <= self._block:
            return self._solve_block(gram, program, tol)
        # A product with a factored matrix costs the same however many variables moved, so there
        # the working sets are large, and are solved by working sets in their turn.
        least = max(min(_WORKING_SET, self._block), size // 8 * isinstance(gram, LowRankGram))
        recent, count = np.empty(0, np.intp), least
        while self.steps < self._max_steps:
            slopes, extremes, gap = program.slopes()
            if not gap > tol:
                return None
            if reporting:
                self._first_gap = max(self._first_gap, gap)
                self._report(1 - math.log(gap / tol) / math.log(self._first_gap / tol + 1e-9))
            active = np.concatenate(
                [
                    (slopes[0, group] > bottom) | (slopes[1, group] < top)
                    for group, (top, bottom) in zip(program.groups(), extremes, strict=True)
                ]
            )
            steps_before = self.steps
            if np.count_nonzero(active) < _SHRINK_BELOW * size:
                chosen, stale = np.flatnonzero(active), np.flatnonzero(~active)
                part = program.take(chosen)
                self._descend(gram.take(chosen), part, tol, reporting)
                program.residual[chosen] = part.residual
                _adopt(program, part, chosen, gram, stale)
            else:
                chosen = _working_set(program, slopes, recent, count)
                part = program.take(chosen)
                self._descend(gram.take(chosen), part, max(tol, _INNER_SHARE * gap), False)
                _adopt(program, part, chosen, gram, EVERY)
                # Free variables are the likeliest to move again, and then the newcomers.
                free, old = part.free(), np.isin(chosen, recent, assume_unique=True)
                if np.count_nonzero(free) > 0.6 * count:
                    count = max(least, self._block)
                recent = chosen[np.argsort(old - 2 * free, kind="stable")[: count // 2]]
            if self.steps == steps_before:
                return None
        return None

    def _solve_block(self, gram: Gram, program: Program, tol: float) -> None:
        """SMO in rounds. Each ends with an exact residual, and rescales it to the gap left."""
        K, size = None, len(program.coef)
        while self.steps < self._max_steps:
            _, extremes, gap = program.slopes()
            if not gap > tol:
                return
            K = _entries(gram) if K is None else K
            work = np.empty((5, size), K.dtype)
            for group, (top, bottom) in zip(program.groups(), extremes, strict=True):
                work[0, group] = (program.residual[group] - min(top, bottom + gap)) / gap + 0.5
            before = program.coef.copy()
            self.steps += smo.smo(
                K,
                work,
                program.coef,
                program.lower,
                program.upper,
                program.edges.astype(np.uint64),
                program.epsilon / gap,
                gap,
                max(0.95 * tol / gap, 0.003),
                min(self._max_steps - self.steps, _VISITS_PER_CALL // size),
            )
            moved = program.coef - before
            if not moved.any():
                self.steps = self._max_steps  # The steps left to take are lost in rounding.
            program.residual -= smo.combine_rows(K, moved)


def _entries(gram: Gram) -> Floats:
    if gram.cost > _CHEAP:
        return gram.dense()
    return np.ascontiguousarray(gram.arrays.get(gram.strip(slice(0, gram.shape[0]))))


def _adopt(program: Program, part: Program, chosen: Indices, gram: Gram, stale: Selection) -> None:
    """Take over the coefficients of a solved part, and bring stale residuals up to date."""
    change = part.coef - program.coef[chosen]
    program.coef[chosen] = part.coef
    if len(moved := np.flatnonzero(change)):
        program.residual[stale] -= gram.take(stale, chosen[moved]).matmul(change[moved])


def _working_set(program: Program, slopes: Floats, recent: Indices, count: int) -> Indices:
    """The recent variables, and the worst violators at both ends of each group."""
    chosen = np.zeros(len(program.coef), bool)
    chosen[recent] = True
    slopes[0] *= -1
    slopes[:, recent] = smo.BLOCKED
    groups = program.groups()
    share = (count - len(recent)) // (2 * len(groups))
    for group in groups:
        for side in slopes[:, group] if group.stop > group.start else ():
            chosen[group][np.argpartition(side, min(share, len(side) - 1))[:share]] = True
    return np.flatnonzero(chosen)
