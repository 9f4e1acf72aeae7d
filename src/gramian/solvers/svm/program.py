"""The quadratic program behind every support vector machine.

Minimise c'Kc / 2 - target'c + epsilon |c|_1 with lower <= c <= upper, while the sum of c over each
group stays as it starts. The negative gradient is target - Kc. A point is optimal when no
coefficient gains more by rising than another of its group loses by falling. The largest such
difference is the gap of Keerthi and others, "Improvements to Platt's SMO algorithm" (2001).
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gramian.compiler.loops import code_can_run, compiled
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.svm import passes, smo
from gramian.solvers.svm.block import Stored
from gramian.solvers.svm.momentum import History
from gramian.solvers.svm.selection import GROUP, State, survey

# With this share of the variables free, a working set would hold most of them.
_WIDE_SHARE = 0.15


@compiled
def _survey(state: State) -> None:
    survey(state)


class Program:
    """The data of the program, and a feasible point that solving moves.

    Attributes:
        split: The first variable of the second group, if there are two.
        groups: A record of `GROUP` for each.
        gap: As of the last `survey` or `descend`.
    """

    def __init__(self, size: int, epsilon: float = 0.0, split: int | None = None) -> None:
        self.size, self.epsilon, self.split, self.gap = size, float(epsilon), split, math.inf
        self._spans = list(itertools.pairwise([0, size] if split is None else [0, split, size]))
        self.groups = np.array([(*span, 0, 0, 0, 0) for span in self._spans], GROUP)
        self.state = state = State._make([*np.zeros((7, size)), self.groups, self.epsilon])
        self.negative_gradient, self.coef = state.negative_gradient, state.coef
        self.lower, self.upper = state.lower, state.upper

    def take(self, chosen: Indices) -> Program:
        """The program in these variables alone, which must be in ascending order."""
        split = None if self.split is None else int(chosen.searchsorted(self.split))
        part = Program(len(chosen), self.epsilon, split)
        part.negative_gradient[:], part.coef[:] = self.negative_gradient[chosen], self.coef[chosen]
        part.lower[:], part.upper[:] = self.lower[chosen], self.upper[chosen]
        return part

    def survey(self) -> float:
        """Bring `gap` and `groups` up to date, and give the former."""
        _survey(self.state)
        return self._note_gap()

    def _note_gap(self) -> float:
        self.gap = float(max([rise + fall for _, _, rise, fall, _, _ in self.groups.tolist()]))
        return self.gap

    def offsets(self) -> list[float]:
        """Each group's Lagrange multiplier: the slope that its free variables share."""
        offsets = []
        for _, _, top_rise, top_fall, slope_sum, free in self.groups.tolist():
            ends = [end for end in (top_rise, -top_fall) if math.isfinite(end)]
            offsets.append(slope_sum / free if free else sum(ends) / max(1, len(ends)))
        return offsets

    def spread(self, values: Any) -> Floats:
        """For each variable, its group's value."""
        return np.repeat(values, [stop - start for start, stop in self._spans], axis=0)

    def sums(self) -> Floats:
        return np.array([self.coef[start:stop].sum() for start, stop in self._spans])

    def restore_sums(self, totals: Floats) -> None:
        """Share out what each group's sum lacks, among its free variables if they have room."""
        for (start, stop), lack in zip(self._spans, totals - self.sums(), strict=True):
            coef, lower, upper = (row[start:stop] for row in (self.coef, self.lower, self.upper))
            room = (upper if lack > 0 else lower) - coef
            of_free = room * self.is_free()[start:stop]
            room = of_free if abs(of_free.sum()) >= abs(lack) else room
            if abs(lack) > 1e-15 * np.abs(coef).sum():
                coef += room * min(1, lack / room.sum())

    def is_free(self) -> Any:
        return (self.coef > self.lower) & (self.coef < self.upper) & (self.coef != 0)

    def free_count(self) -> int:
        return int(self.groups["free"].sum())

    def violations(self, offsets: list[float]) -> Floats:
        """What each variable gains by moving against these multipliers, as of the last survey.

        It is negative for one that a bound holds, and the more so the firmer the hold.
        """
        levels = self.spread(offsets)
        violations: Floats = np.maximum(self.state.rise - levels, self.state.fall + levels)
        return violations

    def worst(self) -> Indices:
        """The variables that make the gap."""
        gains = self.state.rise, self.state.fall
        return np.array([a + g[a:b].argmax() for a, b in self._spans if a < b for g in gains])

    def descend(
        self,
        matrix: Floats,
        places: Indices,
        tol: float,
        most: int,
        max_steps: int,
        runtime: Runtime | None = None,
        report: Callable[[float], None] = lambda gap: None,
    ) -> int:
        """SMO until the gap is within `tol`. It gives its steps: all, if they are lost in rounding.

        Variable k has the row and column places[k] of the square matrix. Working sets have up to
        `most` variables, or else all.
        """
        history, steps = History.empty(self.size), 0
        in_order = self.size <= 2 * most and np.array_equal(places, np.arange(len(matrix)))
        while True:
            whole = in_order and self.free_count() > _WIDE_SHARE * self.size
            stored = Stored.of(matrix, places, None if whole else min(most, self.size))
            shared = whole and self.size >= passes.SHARED_WIDTH and code_can_run()
            helpers = runtime if shared and runtime and runtime.threads > 1 else None
            posts = passes.new_post(helpers is not None)
            limits = float(tol), most if most < self.size else 2**20, max_steps - steps
            lead = partial(smo.descend, self.state, stored, history, posts, *limits)
            jobs: list[Callable[[], Any]] = [lead, partial(passes.assist, posts, stored)]
            taken = helpers.map(operator.call, jobs)[0] if helpers else lead()
            steps = steps + taken if taken >= 0 else max_steps
            if not self._note_gap() > tol or steps >= max_steps:
                return steps
            report(self.gap)
