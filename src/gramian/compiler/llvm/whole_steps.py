"""Squared distances between rows of small whole multiples of one unit, such as pixels.

An x86 core multiplies twice as many 16-bit integers at once as float32 numbers, and their sums are
exact. Rows are converted as they are read, so no second copy is kept. A word holds two axes.
"""

from __future__ import annotations

from gramian.compiler.llvm.code import Operand, Pointer, Type, Variable, transposed
from gramian.compiler.llvm.distance_steps import Settings
from gramian.compiler.llvm.machine import Machine
from gramian.compiler.llvm.tape import WIDTH, Step, read

_GROUP = 6
# Adding this to a float32 rounds it, and leaves the whole number in the low bits.
_SHIFTER = 1.5 * 2**23


class _WholeStep(Step):
    """Its constant is the unit. Converted rows follow the panel, which is half as large."""

    def __init__(self, machine: Machine, real: str) -> None:
        super().__init__(machine, real)
        self.given = given = read(Settings, self.settings)
        self.unit = self.settings.pointer("double")[len(given)]
        self.words = ((given.depth + 7) >> 3) * 4
        self.panel = self.work(given.panel).address().pointer("i32")
        self.starts = self.work(given.panel) + given.depth * WIDTH
        self.converted = [self.panel + self.words * (WIDTH + row) for row in range(_GROUP)]
        lanes = machine.vector_bytes // 4
        self.vectors = range(0, machine.registers // 8 * lanes, lanes)

    def convert(self, matrix: Operand, rows: Pointer, count: int) -> None:
        """The room's zeros pad each row to whole words."""
        depth, factor = self.given.depth, self.literal(1, self.unit.type) / self.unit
        with self.loop(0, count) as row:
            source = matrix.pointer(self.real) + rows[row] * depth
            target = (self.converted[0] + row * self.words).address().pointer("i16")

            def whole(values: Operand, factors: Operand) -> Operand:
                shifted = (values * factors.to(self.real)).to("float") + _SHIFTER
                return shifted.viewed("i32").to("i16")

            with self.loop(0, depth & -16, 16) as axis:
                target[axis] = whole(source.vector(axis, 16), factor.spread(16))
            with self.loop(depth & -16, depth) as axis:
                target[axis] = whole(source[axis], factor)


def pack(machine: Machine, real: str) -> str:
    step = _WholeStep(machine, real)
    given, columns, width = step.given, step.block.columns.pointer("i64"), step.vectors.stop
    with step.loop(0, step.block.width, width) as strip, step.loop(0, width, 4) as first:
        step.convert(given.other_matrix, columns + strip + first, 4)
        target = step.panel + strip * step.words + first
        with step.loop(0, step.words, 4) as word:
            square = transposed([row.vector(word, 4) for row in step.converted[:4]])
            for offset, vector in enumerate(square):
                target[(word + offset) * width] = vector
    with step.loop(0, WIDTH) as column:
        step.starts[column] = given.other_starts.pointer(real)[columns[column]]
    return step.returning()


def half_distances(machine: Machine, real: str) -> str:
    step = _WholeStep(machine, real)
    given, rows, vectors = step.given, step.block.rows.pointer("i64"), step.vectors
    lanes = vectors.step
    area = (step.unit * step.unit).to(real).spread(lanes)
    step.pad(step.work(given.block))
    with step.loop(0, step.block.height, _GROUP) as first:
        step.convert(given.matrix, rows + first, _GROUP)
        with step.loop(0, step.block.width, vectors.stop) as strip:
            zeros = step.literal(0, Type("i32", lanes))
            totals = [[Variable(zeros) for _ in vectors] for _ in range(_GROUP)]
            with step.loop(0, step.words) as word:
                place = step.panel + strip * step.words + word * vectors.stop
                columns = [place.vector(offset, lanes) for offset in vectors]
                for source, own in zip(step.converted, totals, strict=True):
                    x = source[word].spread(lanes)
                    for total, z in zip(own, columns, strict=True):
                        total.value += _products(x, z)
            for row, own in enumerate(totals):
                start = given.starts.pointer(real)[rows[first + row]].spread(lanes)
                out = step.work(given.block) + (first + row) * WIDTH + strip
                for offset, total in zip(vectors, own, strict=True):
                    both = start + step.starts.vector(strip + offset, lanes)
                    out[offset] = (both - total.value.to(real) * area).at_least(0)
    return step.returning()


def _products(x: Operand, z: Operand) -> Operand:
    """For each word, the sum of its two products. LLVM makes one instruction of this."""
    lanes = 2 * x.type.lanes
    halves = Type("i16", lanes)
    a, b = (x.code.emit(halves, f"bitcast {own} to {halves}").to("i32") for own in (x, z))
    both = a * b
    return both.shuffled(both, range(0, lanes, 2)) + both.shuffled(both, range(1, lanes, 2))
