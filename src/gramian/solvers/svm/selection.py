"""Writes the machine code that passes over all variables of a `Program`, to find a working set."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gramian.compiler.llvm.code import INDEX, Code, Operand, Pointer, Type, Variable
from gramian.compiler.llvm.machine import Machine

DOUBLE = Type("double")
# The marks of a working set. Other variables have 0.
_KEPT, _NEW = 1, 2
_BISECTIONS = 16


class Group(NamedTuple):
    """Variables whose sum is fixed. `found` is the group's row of `Program.found`."""

    start: Operand
    stop: Operand
    found: Pointer


def largest(vector: Operand) -> Operand:
    while vector.type.lanes > 1:
        vector = Operand.at_least(*vector.halves())
    return vector.total()


def counting(code: Code, kind: Type) -> Operand:
    """The vector 0, 1, 2..."""
    lanes = ", ".join(f"{kind.element} {lane}" for lane in range(kind.lanes))
    return Operand(code, kind, f"<{lanes}>")


class ProgramCode(Code):
    """A routine whose first arguments say where a `Program` is, and the others are in `given`."""

    def __init__(self, machine: Machine, groups: int, others: int) -> None:
        super().__init__(machine, 4 + others)
        address, stride, split, size, *self.given = self.arguments
        rows = [address.pointer("double") + stride * row for row in range(8)]
        self.residual, self.coef, self.lower, self.upper, *self.gains, self.marks, notes = rows
        self.epsilon, self.tol, self.size, self._notes = notes[0], notes[1], size, notes
        edges = itertools.pairwise([self.literal(0), *[split][: groups - 1], size])
        self.groups = [Group(*ends, notes + 4 * (g + 1)) for g, ends in enumerate(edges)]
        self.lanes = machine.vector_bytes // 8

    def variable(self, first: float, kind: Type = INDEX) -> Variable:
        return Variable(self.literal(first, kind))

    def changes(self, at: Operand, lanes: int = 0) -> list[Operand]:
        """Added to the residual and to its negative, they give the gains of rising and falling."""
        coef, lower, upper = (row.vector(at, lanes) for row in (self.coef, self.lower, self.upper))
        epsilon = self.epsilon.spread(lanes) if lanes else self.epsilon
        return [
            has_room.choose(towards_zero.choose(epsilon, 0 - epsilon), -math.inf)
            for has_room, towards_zero in ((coef < upper, coef < 0), (coef > lower, coef > 0))
        ]

    @contextlib.contextmanager
    def vectors(self, start: Any, stop: Operand) -> Iterator[tuple[Operand, Operand]]:
        """The place of each vector, and which of its lanes lie before `stop`."""
        order = counting(self, Type("i64", self.lanes))
        with self.loop(start, stop, self.lanes) as at:
            yield at, order < (stop - at).spread(self.lanes)

    @contextlib.contextmanager
    def where(
        self, group: Group, row: Pointer, test: Callable[[Operand], Operand]
    ) -> Iterator[Operand]:
        """The group's variables whose entries in `row` pass the test."""
        with self.vectors(group.start, group.stop) as (at, inside):
            passed, packed = test(row.vector(at, self.lanes)) & inside, Type(f"i{self.lanes}")
            bits = self.emit(packed, f"bitcast {passed} to {packed}")
            left = Variable(self.emit(INDEX, f"zext {bits} to i64"))
            with self.repeat(lambda: left.value > 0):
                yield at + self.intrinsic(
                    "cttz.i64", INDEX, left.value, self.literal(0, Type("i1"))
                )
                left.value &= left.value - 1

    def survey(self) -> Operand:
        """Fill in the gains and what is `found` for each group, and give the gap."""
        gap, wide = self.literal(-math.inf, DOUBLE), Type("double", self.lanes)
        for group in self.groups:
            tops = [self.variable(-math.inf, wide) for _ in self.gains]
            total, count = self.variable(0, wide), self.variable(0, wide)
            with self.vectors(group.start, group.stop) as (at, inside):
                residual = self.residual.vector(at, self.lanes)
                rise, fall = self.changes(at, self.lanes)
                gains = [inside.choose(g, -math.inf) for g in (rise + residual, fall - residual)]
                for row, top, gain in zip(self.gains, tops, gains, strict=True):
                    row[at], top.value = gain, top.value.at_least(gain)
                held = (gains[0] + gains[1]).differs(0)
                total.value += held.choose(0, gains[0])
                count.value += 1 - held.to("double")
            found = [
                *(largest(top.value) for top in tops),
                total.value.total(),
                count.value.total(),
            ]
            for place, value in enumerate(found):
                group.found[place] = value
            gap = gap.at_least(found[0] + found[1])
        self._notes[2] = gap
        return gap

    def mark_working_set(self, fresh: Operand, most: Operand) -> None:
        """Up to `most` variables: the free ones, and `fresh` or more of the worst violators.

        Of too many free ones, the newest stay. It needs a survey, and spoils the gains.
        """
        free = sum(group.found[3] for group in self.groups)
        crowded = most.to("double") * 0.75 < free
        oldest = crowded.choose(self.literal(_KEPT, DOUBLE), -1).spread(self.lanes)
        counts = self.variable(0, Type("i64", self.lanes))
        with self.vectors(0, self.size) as (at, inside):
            rise, fall = (row.vector(at, self.lanes) for row in self.gains)
            is_free = (rise + fall).differs(0).to("i64") < 1
            stays = inside & is_free & (self.marks.vector(at, self.lanes) > oldest)
            self.marks[at] = stays.to("double") * _KEPT
            for row, gain in zip(self.gains, (rise, fall), strict=True):
                row[at] = stays.choose(-math.inf, gain)
            counts.value += stays.to("i64")
        kept = counts.value.total()
        wanted = crowded.choose(most, fresh.at_least(kept >> 1)).at_most(most >> 1)
        quota = wanted.at_most(most - kept) >> len(self.groups)
        for group in self.groups:
            for side, gains in enumerate(self.gains):
                # Variables within one gap of violating fill a quota that the violators leave.
                top, other = group.found[side], group.found[1 - side]
                self._mark_best(group, gains, quota, 0 - other - (top + other), top)

    def _mark_best(
        self, group: Group, gains: Pointer, quota: Operand, floor: Operand, top: Operand
    ) -> None:
        """Bisect for the level that the quota of gains exceeds. Ties go to the first rows."""
        low, high, level = Variable(floor), Variable(top), Variable(floor)
        marked, turns = self.variable(0), self.variable(_BISECTIONS)
        with self.repeat(lambda: turns.value > 0):
            counts, levels = (
                self.variable(0, Type("i64", self.lanes)),
                level.value.spread(self.lanes),
            )
            with self.vectors(group.start, group.stop) as (at, inside):
                counts.value += (inside & (gains.vector(at, self.lanes) > levels)).to("i64")
            count = counts.value.total()
            turns.value -= 1
            with self.when(count > quota):
                low.value = level.value
            with self.when(count <= quota):
                with self.when((level.value <= floor) | (count * 8 > quota * 7)):
                    turns.value, low.value = self.literal(0), level.value
                high.value, marked.value = level.value, count
            level.value = (low.value + high.value) * 0.5
        with self.where(group, gains, lambda gain: gain > low.value.spread(self.lanes)) as k:
            tied = gains[k] <= high.value
            with self.when((gains[k] > high.value) | (marked.value < quota)):
                self.marks[k] = _NEW
                marked.value += tied.to("i64")


def survey(machine: Machine, groups: int) -> str:
    code = ProgramCode(machine, groups, 0)
    code.survey()
    return code.returning()
