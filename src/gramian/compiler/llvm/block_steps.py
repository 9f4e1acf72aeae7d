"""The steps that work on a block: formulas, products with vectors, and copies in and out."""

from __future__ import annotations

import functools
import operator
from typing import Any, NamedTuple

from gramian.compiler.formulas import Formula
from gramian.compiler.llvm.code import Pointer, Type, Variable, transposed
from gramian.compiler.llvm.machine import Machine
from gramian.compiler.llvm.tape import HEIGHT, WIDTH, Step

# Vectors that `times_many` works on together.
MANY = 6
# The side of a square that is transposed in registers.
_SQUARE = 8


class Outputs(NamedTuple):
    """Formulas of some blocks, whose values are written to blocks or added to vectors of sums.

    The step's settings are the places of the inputs, of the blocks to write, and of the sums. Its
    constants are the formulas' weights.
    """

    inputs: int
    written: tuple[Formula, ...]
    summed: tuple[Formula, ...] = ()
    checked: bool = False


def entrywise(machine: Machine, real: str, outputs: Outputs) -> str:
    step, formulas = Step(machine, real), (*outputs.written, *outputs.summed)
    count, lanes = outputs.inputs + len(formulas), step.lanes
    places = [step.work(step.settings.pointer("i64")[index]) for index in range(count)]
    inputs, targets = places[: outputs.inputs], places[outputs.inputs :]
    constants = step.settings.pointer("double") + count
    weights = [constants[index].to(real).spread(lanes) for index in range(_weights_in(formulas))]
    sums = [Variable(step.zeros) for _ in outputs.summed]
    faults = Variable(step.zeros)
    with step.loop(0, step.block.height * WIDTH, 2 * lanes) as first:
        for place in (first, first + lanes):
            values = step.lower(formulas, [block.vector(place, lanes) for block in inputs], weights)
            for target, value in zip(targets, values[: len(outputs.written)], strict=False):
                target[place] = value
            for total, value in zip(sums, values[len(outputs.written) :], strict=True):
                total.value += value
            if outputs.checked:  # Only infinity and NaN leave anything when multiplied by 0.
                faults.value += values[0] * 0
    for target, total in zip(targets[len(outputs.written) :], sums, strict=True):
        target.increase(0, total.value)
    return step.returning(faults.value.total().differs(0).to("i64"))


def _weights_in(parts: tuple[Any, ...]) -> int:
    if parts[0] == "weight":
        return int(parts[1]) + 1
    return max((_weights_in(part) for part in parts if isinstance(part, tuple)), default=0)


def times(machine: Machine, real: str, symmetric: bool) -> str:
    """target[t, column] += source[t, row] * block[row, column], all in float64.

    For a symmetric matrix, `across` gets the same for the mirror image of the block. Both are laid
    out like `source`, and all three have room for whole panels.
    """
    step = Step(machine, real)
    job, block, lanes = step.job, step.block, machine.vector_bytes // 8
    values = step.work(step.settings.pointer("i64")[0])
    offsets = range(0, machine.registers // 4 * lanes, lanes)
    # Lanes are added up once for each row, and not in every strip, since that is slow.
    along = step.room("double", HEIGHT * lanes)
    above = (block.column - block.row).at_most(block.height)
    with step.loop(0, job.count) as vector:
        source = job.source.pointer("double") + vector * job.source_stride
        if symmetric:
            with step.loop(0, block.height) as row:
                along[row * lanes] = step.literal(0, Type("double", lanes))
        with step.loop(0, block.width, offsets.stop) as strip:
            first = block.column + strip
            target = job.target.pointer("double") + vector * job.target_stride + first
            totals = [Variable(target.vector(offset, lanes)) for offset in offsets]
            mirrored = [source.vector(first + offset, lanes) for offset in offsets if symmetric]
            with step.loop(0, block.height) as row:
                factor, place = source[block.row + row].spread(lanes), values + row * WIDTH + strip
                entries = [place.vector(offset, lanes).to("double") for offset in offsets]
                for total, entry in zip(totals, entries, strict=True):
                    total.value += factor * entry
                if symmetric:
                    products = map(operator.mul, entries, mirrored)
                    start = along.vector(row * lanes, lanes)
                    along[row * lanes] = functools.reduce(operator.add, products, start)
            for offset, total in zip(offsets, totals, strict=True):
                target[offset] = total.value
        if symmetric:
            across = job.across.pointer("double") + vector * job.target_stride + block.row
            with step.loop(0, above) as row:
                across.increase(row, along.vector(row * lanes, lanes).total())
    return step.returning()


def times_many(machine: Machine, real: str) -> str:
    """The same from source[row, t] in the block's precision, in which one block is summed.

    `source` and `target` have room for a multiple of `MANY` vectors.
    """
    step = Step(machine, real)
    job, block, lanes = step.job, step.block, step.lanes
    values = step.work(step.settings.pointer("i64")[0])
    offsets = range(0, machine.registers // 8 * lanes, lanes)
    with step.loop(0, job.count, MANY) as first, step.loop(0, block.width, offsets.stop) as strip:
        totals = [[Variable(step.zeros) for _ in offsets] for _ in range(MANY)]
        with step.loop(0, block.height) as row:
            entries = [values.vector(row * WIDTH + strip + offset, lanes) for offset in offsets]
            source = job.source.pointer(real) + (block.row + row) * job.source_stride + first
            for vector, own in enumerate(totals):
                factor = source[vector].spread(lanes)
                for total, entry in zip(own, entries, strict=True):
                    total.value += factor * entry
        for vector, own in enumerate(totals):
            target = job.target.pointer("double") + (first + vector) * job.target_stride
            for offset, total in zip(offsets, own, strict=True):
                target.increase(block.column + strip + offset, total.value)
    return step.returning()


def store(machine: Machine, real: str, element: str, mirrors: bool, streams: bool = False) -> str:
    """Copy the block to its position in the matrix at `target`, and if asked to its mirror image.

    The second setting says which of several matrices, `count` numbers apart. If it `streams`, every
    row of the block and of its image must start on a cache line.
    """
    step = Step(machine, real)
    job, block, settings = step.job, step.block, step.settings.pointer("i64")
    values, stride = step.work(settings[0]), job.target_stride
    matrix = job.target.pointer(element) + settings[1] * job.count
    put = Pointer.stream if streams else Pointer.__setitem__
    _copy(step, (values, WIDTH), (matrix + block.row * stride + block.column, stride), put)
    if mirrors:
        above = (block.column - block.row).at_most(block.height).at_least(0)
        image = matrix + block.column * stride + block.row
        _transpose(step, (values, WIDTH), (image, stride), (above, block.width), put)
    return step.returning()


def load(machine: Machine, real: str, element: str, mirrors: bool) -> str:
    """Fill the block from the matrix at `source`, padded with zeros; add its mirror image too."""
    step = Step(machine, real)
    job, block = step.job, step.block
    values, stride = step.work(step.settings.pointer("i64")[0]), job.source_stride
    matrix = job.source.pointer(element)
    step.pad(values)
    _copy(
        step,
        (matrix + block.row * stride + block.column, stride),
        (values, WIDTH),
        Pointer.__setitem__,
    )
    if mirrors:
        above = (block.column - block.row).at_most(block.height).at_least(0)
        image = matrix + block.column * stride + block.row
        _transpose(step, (image, stride), (values, WIDTH), (block.width, above), Pointer.increase)
    return step.returning()


def _copy(step: Step, source: tuple[Pointer, Any], target: tuple[Pointer, Any], put: Any) -> None:
    width = step.block.width
    with step.loop(0, step.block.height) as row:
        given, out = source[0] + row * source[1], target[0] + row * target[1]
        with step.when(width.differs(WIDTH)), step.loop(0, width) as column:
            out[column] = given[column]
        with step.when(width > WIDTH - 1):
            for offset in range(0, WIDTH, step.lanes):
                put(out, offset, given.vector(offset, step.lanes))


def _transpose(
    step: Step, source: tuple[Pointer, Any], target: tuple[Pointer, Any], shape: Any, put: Any
) -> None:
    """put(target[j, i], source[i, j]) for a source of this shape. Each is a start and a stride."""
    (given, given_stride), (out, out_stride) = source, target
    rows, columns = (length & -_SQUARE for length in shape)
    with step.loop(0, columns, _SQUARE) as j, step.loop(0, rows, _SQUARE) as i:
        square = [given.vector((i + k) * given_stride + j, _SQUARE) for k in range(_SQUARE)]
        for k, vector in enumerate(transposed(square)):
            put(out, (j + k) * out_stride + i, vector)
    with step.loop(0, shape[0]) as i, step.loop((i < rows).choose(columns, 0), shape[1]) as j:
        put(out, j * out_stride + i, given[i * given_stride + j])
