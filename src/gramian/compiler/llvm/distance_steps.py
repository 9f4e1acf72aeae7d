"""The steps that read the data: packing a panel, a block of distances, and their derivatives.

A packed panel is cut into strips that are a few vectors wide, and a strip holds one axis after the
other. The columns' starts follow the strips, and then the largest of their squared norms.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from gramian.compiler.distances import CROSS_TERMS, PRODUCT, SQUARED, Metric
from gramian.compiler.formulas import Formula
from gramian.compiler.llvm.code import Operand, Pointer, Type, Variable, transposed
from gramian.compiler.llvm.machine import Machine
from gramian.compiler.llvm.tape import WIDTH, Step, read

_MANY_AXES = 128


class Settings(NamedTuple):
    """The addresses of both `Side`s' arrays, and places in the job's room. The reach follows."""

    matrix: Any
    norms: Any
    starts: Any
    entries: Any
    places: Any
    counts: Any
    other_matrix: Any
    other_norms: Any
    other_starts: Any
    scales: Any
    depth: Any
    most_entries: Any
    panel: Any
    block: Any
    sums: Any


class Method(NamedTuple):
    """How a distance is found. Zeros are skipped only within the expansion."""

    metric: Metric
    expands: bool
    skips_zeros: bool


def panel_size(depth: int) -> int:
    return (depth + 2) * WIDTH


class _DistanceStep(Step):
    def __init__(self, machine: Machine, real: str, method: Method) -> None:
        super().__init__(machine, real)
        self.scaled = not method.metric.homogeneous
        if method.metric in CROSS_TERMS:
            self.licence += " nnan"  # Coordinates are finite. Arm then has one step for a maximum.
        self.given = read(Settings, self.settings)
        self.panel, self.rows = self.work(self.given.panel), self.block.rows.pointer("i64")
        self.starts = self.panel + self.given.depth * WIDTH
        # A strip's vectors, and the rows whose totals for them fill most of the registers. Rows
        # that skip their zeros share no loads, and would wait for the one that has fewest.
        if method.skips_zeros:
            count = min(8, WIDTH // self.lanes)
            self.group = machine.registers // 2 // count
        else:
            count, self.group = (
                machine.registers // 8,
                6 if method.metric in (SQUARED, PRODUCT) else 4,
            )
        self.strip_width = count * self.lanes
        self.vectors = range(0, self.strip_width, self.lanes)

    def strips(self) -> Any:
        return self.loop(0, self.block.width, self.strip_width)

    def across(self, strip: Operand, axis: Operand) -> list[Operand]:
        """A strip's coordinates on one axis."""
        place = self.panel + strip * self.given.depth + axis * self.strip_width
        return [place.vector(offset, self.lanes) for offset in self.vectors]

    def row_of(self, array: Operand, row: Operand, length: Operand, element: str = "") -> Pointer:
        return array.pointer(element or self.real) + row * length

    def term(self, formula: Formula, x: Operand, z: Operand, axis: Operand) -> Operand:
        inputs = [x, z]
        if self.scaled:
            inputs.append(Operand.pointer(self.given.scales, self.real)[axis].spread(self.lanes))
        return self.lower([formula], inputs)[0]

    def beyond_zero(self, formula: Formula, x: Operand, z: Operand, axis: Operand) -> Operand:
        """What a term gains when x is not 0."""
        if formula == CROSS_TERMS[SQUARED]:
            return self.term(formula, x, z, axis)
        return self.term(formula, x, z, axis) - self.term(formula, self.zeros, z, axis)


def pack(machine: Machine, real: str, method: Method) -> str:
    step = _DistanceStep(machine, real, method)
    given, columns = step.given, step.block.columns.pointer("i64")
    largest = Variable(step.literal(0, Type(real)))
    with step.strips() as strip:
        with step.loop(0, step.strip_width, 4) as first:
            own = [columns[strip + first + offset] for offset in range(4)]
            sources = [step.row_of(given.other_matrix, column, given.depth) for column in own]
            target = step.panel + strip * given.depth + first
            with step.loop(0, given.depth & -4, 4) as axis:
                square = transposed([source.vector(axis, 4) for source in sources])
                for offset, vector in enumerate(square):
                    target[(axis + offset) * step.strip_width] = vector
            with step.loop(given.depth & -4, given.depth) as axis:
                for offset, source in enumerate(sources):
                    target[axis * step.strip_width + offset] = source[axis]
            for offset, column in enumerate(own if method.expands else ()):
                step.starts[strip + first + offset] = given.other_starts.pointer(real)[column]
                largest.value = largest.value.at_least(given.other_norms.pointer(real)[column])
        if method.skips_zeros and method.metric != SQUARED:
            with step.loop(0, given.depth) as axis:
                for offset, z in zip(step.vectors, step.across(strip, axis), strict=True):
                    from_zero = step.term(CROSS_TERMS[method.metric], step.zeros, z, axis)
                    step.starts.increase(strip + offset, from_zero)
    step.starts[WIDTH] = largest.value
    return step.returning()


def half_distances(machine: Machine, real: str, method: Method, has_far_rows: bool) -> str:
    """Halves, because that is what the expansion yields: formulas fold the 2 into a constant."""
    step = _DistanceStep(machine, real, method)
    given, group = step.given, step.group
    reach = step.settings.pointer("double")[len(given)].to(real)
    step.pad(step.work(given.block))
    with step.strips() as strip, step.loop(0, step.block.height, group) as first:
        rows = [step.rows[first + offset] for offset in range(group)]
        out = step.work(given.block) + first * WIDTH + strip
        if not method.expands:
            _from_differences(step, method.metric, rows, strip, out)
        elif not has_far_rows:
            _expanded(step, method, rows, strip, out)
        else:
            norms = [given.norms.pointer(real)[row] for row in rows]
            nearer = functools.reduce(Operand.at_least, norms).at_most(step.starts[WIDTH])
            with step.when(nearer <= reach):
                _expanded(step, method, rows, strip, out)
            together = min(2, group)
            with step.when(nearer > reach), step.loop(0, group, together) as place:
                some = [step.rows[first + place + offset] for offset in range(together)]
                _from_differences(step, method.metric, some, strip, out + place * WIDTH)
    return step.returning()


def _sum_over_axes(
    step: _DistanceStep, formula: Formula, rows: list[Operand], strip: Operand, totals: Any
) -> None:
    sources = [step.row_of(step.given.matrix, row, step.given.depth) for row in rows]
    with step.loop(0, step.given.depth) as axis:
        columns = step.across(strip, axis)
        for source, own in zip(sources, totals, strict=True):
            x = source[axis].spread(step.lanes)
            for total, z in zip(own, columns, strict=True):
                total.value += step.term(formula, x, z, axis)


def _store(
    step: _DistanceStep, totals: Any, out: Pointer, last: Callable[[Operand], Operand]
) -> None:
    for row, own in enumerate(totals):
        for offset, total in zip(step.vectors, own, strict=True):
            out[row * WIDTH + offset] = last(total.value)


def _from_differences(
    step: _DistanceStep, metric: Metric, rows: list[Operand], strip: Operand, out: Pointer
) -> None:
    totals = [[Variable(step.zeros) for _ in step.vectors] for _ in rows]
    _sum_over_axes(step, metric.scaled_term, rows, strip, totals)
    _store(step, totals, out, lambda total: total * 0.5)


def _expanded(
    step: _DistanceStep, method: Method, rows: list[Operand], strip: Operand, out: Pointer
) -> None:
    given, cross = step.given, CROSS_TERMS[method.metric]
    starts = [given.starts.pointer(step.real)[row].spread(step.lanes) for row in rows]
    others = [step.starts.vector(strip + offset, step.lanes) for offset in step.vectors]
    totals = [[Variable(start + other) for other in others] for start in starts]
    if method.skips_zeros:
        counts = [given.counts.pointer("i32")[row].to("i64") for row in rows]
        lists = [_nonzeros(step, row) for row in rows]
        with step.loop(0, functools.reduce(Operand.at_least, counts)) as turn:
            for (entries, places), own in zip(lists, totals, strict=True):
                x, axis = entries[turn].spread(step.lanes), places[turn].to("i64")
                for total, z in zip(own, step.across(strip, axis), strict=True):
                    total.value += step.beyond_zero(cross, x, z, axis)
    else:
        # On top of the starts, each of many small terms would lose more digits: those come last.
        many = given.depth > _MANY_AXES
        with step.when(many):
            _store(step, totals, out, lambda total: total)
            for total in itertools.chain(*totals):
                total.value = step.zeros
        _sum_over_axes(step, cross, rows, strip, totals)
        with step.when(many):
            for row, own in enumerate(totals):
                for offset, total in zip(step.vectors, own, strict=True):
                    total.value += out.vector(row * WIDTH + offset, step.lanes)
    _store(step, totals, out, lambda total: total.at_least(0))


def _nonzeros(step: _DistanceStep, row: Operand) -> tuple[Pointer, Pointer]:
    given = step.given
    return (
        step.row_of(given.entries, row, given.most_entries),
        step.row_of(given.places, row, given.most_entries, "i32"),
    )


def contract(machine: Machine, real: str, method: Method, has_far_rows: bool) -> str:
    """Add block * term(x, z), over all pairs, to a vector of sums for each axis."""
    step = _DistanceStep(machine, real, method)
    given, lanes, term = step.given, step.lanes, method.metric.scaled_term
    sums = step.work(given.sums)

    def weights(strip: Operand, row: Operand) -> list[Operand]:
        place = step.work(given.block) + row * WIDTH + strip
        return [place.vector(offset, lanes) for offset in step.vectors]

    def add(axis: Operand, left: list[Operand], right: list[Operand]) -> None:
        sums.increase(axis * lanes, functools.reduce(operator.add, map(operator.mul, left, right)))

    with step.strips() as strip:
        if method.skips_zeros and not has_far_rows:
            totals = [Variable(step.zeros) for _ in step.vectors]
            with step.loop(0, step.block.height) as row:
                own, (entries, places) = weights(strip, row), _nonzeros(step, step.rows[row])
                for total, weight in zip(totals, own, strict=True):
                    total.value += weight
                with step.loop(0, given.counts.pointer("i32")[step.rows[row]].to("i64")) as turn:
                    x, axis = entries[turn].spread(lanes), places[turn].to("i64")
                    columns = step.across(strip, axis)
                    add(axis, own, [step.beyond_zero(term, x, z, axis) for z in columns])
            with step.loop(0, given.depth) as axis:
                terms = [step.term(term, step.zeros, z, axis) for z in step.across(strip, axis)]
                add(axis, [total.value for total in totals], terms)
        else:
            with step.loop(0, given.depth) as axis:
                columns, totals = (
                    step.across(strip, axis),
                    [Variable(step.zeros) for _ in step.vectors],
                )
                with step.loop(0, step.block.height) as row:
                    x = step.row_of(given.matrix, step.rows[row], given.depth)[axis].spread(lanes)
                    for total, weight, z in zip(totals, weights(strip, row), columns, strict=True):
                        total.value += weight * step.term(term, x, z, axis)
                sums.increase(
                    axis * lanes, functools.reduce(operator.add, (t.value for t in totals))
                )
    return step.returning()
