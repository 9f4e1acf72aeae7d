"""Writes the machine code of sequential minimal optimisation on a stored matrix.

A round copies the entries of a working set into a block that stays in the processor's cache, moves
pairs of its variables, and then brings the residual of all variables up to date in float64.

A pass over the block finds its best place as the maximum of numbers that hold a value's leading
bits above the place. The values are centred and in units of the gap, so that those bits suffice.
"""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

from gramian.compiler.llvm.code import Operand, Type, Variable
from gramian.compiler.llvm.machine import Machine
from gramian.solvers.svm.program import PADDING, STRETCH
from gramian.solvers.svm.selection import DOUBLE, ProgramCode, counting, largest

_PLACE = 4095
# The gain in a direction that a bound forbids. Infinity would have no bits to spare for a place.
_BLOCKED = -1e30
# Entries that one call may visit, so that it returns within a fraction of a second.
_VISITS = 2**27
# The violators that join in each round, and the share of the gap that a round leaves.
_FRESH, _SHARE_LEFT = 192, 0.2
# Up to so many variables, a round holds nearly all that matter, and may leave this share.
_FEW, _SHARE_LEFT_OF_FEW = 512, 0.02
# Going past the optimum of a pair damps the zigzag of long runs. Short ones end exactly without it.
_OVERSHOOT, _EXACT_STEPS = 1.15, 32
# The residual is updated from so many rows at once.
_ROWS = 8


def descend(machine: Machine, groups: int, real: str) -> str:
    """Rounds until the gap is within the tolerance, or for a while. It ends with a survey.

    The routine returns its steps, or -1 if they were lost in rounding. Its own arguments are the
    matrix, its side, each variable's row in it, the room, the largest working set, the `width`
    that the room was sized for, and the most steps.
    """
    code = _Descent(machine, groups, real)
    steps, visits, stuck = code.variable(0), code.variable(0), code.variable(0)
    going = code.variable(1)
    code.list_stretches()
    with code.repeat(lambda: going.value > 0):
        gap = code.survey()
        allowed = (steps.value < code.max_steps) & (visits.value < _VISITS) & (stuck.value < 1)
        going.value = ((gap > code.tol) & allowed).to("i64")
        with code.when(going.value > 0):
            code.mark_working_set(code.literal(_FRESH), code.most)
            block = _Block(code, gap)
            taken = block.move_pairs(code.max_steps - steps.value)
            moved = code.update_residual(block.width)
            steps.value += taken
            visits.value += taken * block.width + (moved + 64) * code.size
            stuck.value = (moved < 1).to("i64")
    return code.returning((stuck.value > 0).choose(-1, steps.value))


class _Descent(ProgramCode):
    """For each place in a block, the room has its variable, that variable's row of the matrix,
    where the row's copy is, its coefficient before the round, and the shift of its residual.
    """

    def __init__(self, machine: Machine, groups: int, real: str) -> None:
        super().__init__(machine, groups, 7)
        matrix, self.side, places, room, self.most, width, self.max_steps = self.given
        self.real, self.matrix, self.places = real, matrix.pointer(real), places.pointer("i64")
        width, side = (width + 3 * PADDING) & -PADDING, (self.side + STRETCH) & -STRETCH
        starts = list(itertools.accumulate([(room + 63) & -64, *[side * 8] * 2, *[width * 8] * 5]))
        self.totals, self.before, self.shifts = (starts[k].pointer("double") for k in (0, 2, 3))
        self.stretches, self.members, self.rows, self.copies = (
            starts[k].pointer("i64") for k in (1, 4, 5, 6)
        )
        self.work = [starts[7].pointer(real) + width * row for row in range(5)]
        self.stretch_count = self.variable(0)

    def list_stretches(self) -> None:
        """Those of a row of the matrix that hold a variable. The row's ragged end is left out."""
        with self.loop(0, self.side, STRETCH) as at:
            self.totals[at] = 0
        with self.loop(0, self.size) as k:
            self.totals[self.places[k] & -STRETCH] = 1
        with self.loop(0, self.side & -STRETCH, STRETCH) as at, self.when(self.totals[at] > 0):
            self.stretches[self.stretch_count.value] = at
            self.stretch_count.value += 1

    def update_residual(self, width: Operand) -> Operand:
        """For the coefficients that moved in a block, which are counted."""
        moved = self.variable(0)
        with self.loop(0, width) as place:
            change = self.coef[self.members[place]] - self.before[place]
            self.rows[moved.value], self.before[moved.value] = self.rows[place], change
            moved.value += ((change < 0) | (change > 0)).to("i64")
        for spare in range(_ROWS):
            self.rows[moved.value + spare], self.before[moved.value + spare] = self.rows[0], 0
        with self.loop(0, self.side, STRETCH) as at:
            self.totals[at] = self.literal(0, Type("double", STRETCH))
        with self.loop(0, moved.value, _ROWS) as first:
            rows = [self.matrix + self.rows[first + k] * self.side for k in range(_ROWS)]
            factors = [self.before[first + k] for k in range(_ROWS)]

            def add(at: Operand, lanes: int) -> None:
                entries = (row.vector(at, lanes).to("double") for row in rows)
                terms = map(operator.mul, entries, (f.spread(lanes) for f in factors))
                self.totals.increase(at, functools.reduce(operator.add, terms))

            with self.loop(0, self.stretch_count.value) as stretch:
                add(self.stretches[stretch], STRETCH)
            with self.loop(self.side & -STRETCH, self.side) as at:
                add(at, 1)
        with self.loop(0, self.size) as k:
            self.residual[k] -= self.totals[self.places[k]]
        return moved.value


class _Block:
    """The marked variables, side by side in the matrix's precision."""

    def __init__(self, code: _Descent, gap: Operand) -> None:
        self.code, self.unit, self.per_unit = code, gap, code.literal(1, gap.type) / gap
        self.residual, *self.changes, self.diagonal, self.entries = code.work
        self.lanes = min(PADDING, code.machine.vector_bytes // 2)
        flattest, edges = code.variable(1e-30, Type(code.real)), [code.literal(0)]
        for group in code.groups:
            centre = group.found[0].at_most(gap - group.found[1]) - gap * 0.5
            count = Variable(edges[-1])
            with code.where(group, code.marks, lambda mark: mark > 0) as k:
                code.members[count.value] = k
                count.value += 1
            edges.append((count.value + PADDING - 1) & -PADDING)
            with code.loop(edges[-2], edges[-1]) as place:
                self._lay_out(place, count.value, centre)
                flattest.value = flattest.value.at_least(self.diagonal[place] * 1e-12)
        self.spans, self.width = list(itertools.pairwise(edges)), edges[-1]
        self.flattest, self.filled = flattest.value, code.variable(0)
        with code.loop(0, self.width, self.lanes) as at:
            self.entries[at] = code.literal(0, Type(code.real, self.lanes))

    def _lay_out(self, place: Operand, count: Operand, centre: Operand) -> None:
        code = self.code
        k = code.members[place] = code.members[place.at_most(count - 1)]
        row = code.rows[place] = code.places[k]
        code.copies[place], code.before[place] = 0, code.coef[k]
        self.diagonal[place] = code.matrix[row * code.side + row]
        # An epsilon far above the gap would take all the digits of the residual.
        residual = code.residual[k] - centre
        shift = code.shifts[place] = (residual > 0).choose(code.epsilon, 0 - code.epsilon)
        self.residual[place] = (residual - shift) * self.per_unit
        self._note_bounds(place, k)
        with code.when(count <= place):
            self.changes[0][place] = self.changes[1][place] = _BLOCKED
            code.before[place] = float("nan")

    def _note_bounds(self, place: Operand, k: Operand) -> None:
        (rise, fall), shift = self.code.changes(k), self.code.shifts[place]
        for row, change in zip(self.changes, (rise + shift, fall - shift), strict=True):
            row[place] = (change * self.per_unit).at_least(_BLOCKED)

    def _copy_of_row(self, place: Operand) -> Operand:
        """Where it is among the entries. Only the rows that move are ever copied."""
        code = self.code
        with code.when(code.copies[place] < 1):
            self.filled.value += self.width
            code.copies[place] = self.filled.value
            source, copy = (
                code.matrix + code.rows[place] * code.side,
                self.entries + self.filled.value,
            )
            with code.loop(0, self.width, 8) as at:
                for step in range(8):
                    copy[at + step] = source[code.rows[at + step]]
        return code.copies[place]

    def move_pairs(self, max_steps: Operand) -> Operand:
        """Until no pair of one group gains more than the round may leave. They are counted."""
        code = self.code
        share = (code.size > _FEW).choose(code.literal(_SHARE_LEFT, DOUBLE), _SHARE_LEFT_OF_FEW)
        target = (code.tol * 0.95 * self.per_unit).at_least(share).to(code.real)
        steps, settled, row_i, row_j = (code.variable(0) for _ in range(4))
        move = code.variable(0, Type(code.real))

        def unfinished() -> Operand:
            in_time = (steps.value < max_steps) & (steps.value * self.width < _VISITS)
            return in_time & (settled.value < len(self.spans))

        with code.repeat(unfinished):
            for span in self.spans:
                with code.when(unfinished()):
                    settled.value += 1
                    with code.when(span[0] < span[1]):
                        i = self._update_and_find_riser(span, move.value, row_i.value, row_j.value)
                        move.value, row_i.value = move.value * 0, self._copy_of_row(i)
                        j, widest = self._find_partner(span, i, row_i.value)
                        with code.when(widest > target):
                            row_j.value = self._copy_of_row(j)
                            move.value = self._move(i, j, row_i.value, steps.value)
                            steps.value, settled.value = steps.value + 1, code.literal(0)
        return steps.value

    def _ranking(self, span: tuple[Operand, Operand], score: Any, element: str) -> Operand:
        """The place with about the best score, which is a vector of `element` for each stretch."""
        code, kind = self.code, Type("i32", self.lanes)
        places = Variable(counting(code, kind) + span[0].to("i32").spread(self.lanes))
        best = code.variable(-(2**31) if element == "i32" else -3e38, Type(element, self.lanes))
        with code.loop(*span, self.lanes) as at:
            ranked = (score(at).viewed("i32") & ~_PLACE) | places.value
            best.value = ranked.viewed(element).at_least(best.value)
            places.value += self.lanes
        place = (largest(best.value).viewed("i32") & _PLACE).to("i64")
        return place.at_most(span[1] - 1)  # Even a matrix with NaN leaves memory whole.

    def _update_and_find_riser(
        self, span: tuple[Operand, Operand], move: Operand, row_i: Operand, row_j: Operand
    ) -> Operand:
        lanes, moves = self.lanes, move.spread(self.lanes)

        def gain(at: Operand) -> Operand:
            first, second = (self.entries.vector(row + at, lanes) for row in (row_i, row_j))
            residual = self.residual[at] = self.residual.vector(at, lanes) - moves * (
                first - second
            )
            return (residual + self.changes[0].vector(at, lanes)).to("float")

        for other in self.spans:
            if other is not span:
                with self.code.loop(*other, lanes) as at:
                    gain(at)
        return self._ranking(span, gain, "float")

    def _find_partner(
        self, span: tuple[Operand, Operand], i: Operand, row: Operand
    ) -> tuple[Operand, Operand]:
        """The one whose fall lowers the objective most, and the largest gain of any."""
        lanes = self.lanes
        top = (self.residual[i] + self.changes[0][i]).spread(lanes)
        own, flattest = self.diagonal[i].spread(lanes), self.flattest.spread(lanes)
        widest = self.code.variable(0, top.type)

        def worth(at: Operand) -> Operand:
            gain = top - self.residual.vector(at, lanes) + self.changes[1].vector(at, lanes)
            curvature = own + self.diagonal.vector(at, lanes)
            curvature = (curvature + self.entries.vector(row + at, lanes) * -2).at_least(flattest)
            widest.value = gain.at_least(widest.value)
            # A float's bits are nearly its logarithm, so this ranks gain^2 / curvature.
            logs = [value.to("float").viewed("i32") for value in (gain.at_least(0), curvature)]
            return logs[0] - (logs[1] >> 1)

        return self._ranking(span, worth, "i32"), largest(widest.value)

    def _move(self, i: Operand, j: Operand, row: Operand, steps: Operand) -> Operand:
        """Raise i and lower j, and give the step in the block's units."""
        code = self.code
        a, b = code.members[i], code.members[j]
        gain = self.residual[i] + self.changes[0][i] - self.residual[j] + self.changes[1][j]
        curvature = self.diagonal[i] + self.diagonal[j] - self.entries[row + j] * 2
        unit = (steps < _EXACT_STEPS).choose(self.unit, self.unit * _OVERSHOOT)
        step = unit * gain.at_least(0).to("double") / curvature.at_least(self.flattest).to("double")
        # A coefficient stops at 0 on its way through, since its slope changes there.
        rising, falling, kinked = code.coef[a], code.coef[b], code.epsilon > 0
        ceiling = (kinked & (rising < 0)).choose(0, code.upper[a])
        floor = (kinked & (falling > 0)).choose(0, code.lower[b])
        step = step.at_most((ceiling - rising).at_most(falling - floor))
        # A coefficient that rounding left beside its bound would pass for free, and pin the bias.
        sizes = rising.at_least(0 - rising) + falling.at_least(0 - falling) + step
        reach = step + sizes * 1e-14
        code.coef[a] = (reach < ceiling - rising).choose(rising + step, ceiling)
        code.coef[b] = (reach < falling - floor).choose(falling - step, floor)
        self._note_bounds(i, a)
        self._note_bounds(j, b)
        return (step * self.per_unit).to(code.real)
