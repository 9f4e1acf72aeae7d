"""Tapes for a sum of terms: its values, its products with vectors, and its derivatives."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from gramian.compiler.distances import Distance, Side, Term
from gramian.compiler.formulas import Formula, Traced, applied, derivative, fold
from gramian.compiler.llvm import block_steps, distance_steps, machine, tape, whole_steps
from gramian.compiler.llvm.block_steps import Outputs
from gramian.compiler.llvm.distance_steps import Method, Settings
from gramian.compiler.llvm.tape import HEIGHT, WIDTH, Job
from gramian.compiler.loops import address, compiled

# A load that straddles two cache lines costs double, so every place starts on one.
_LINE = 64


def element(dtype: np.dtype[Any]) -> str:
    return "float" if dtype.itemsize == 4 else "double"


class _Program:
    """Steps and their room. It keeps the terms, whose arrays the tapes point to."""

    def __init__(self, terms: Sequence[Term], dtype: np.dtype[Any]) -> None:
        self.machine, self.dtype, self._terms = machine.host(), dtype, terms
        self._panel_steps, self._block_steps = bytearray(), bytearray()
        self._size = 0
        most = max(len(term.distances) for term in terms)
        self._blocks = [self._reserve(HEIGHT * WIDTH) for _ in range(most + 1)]

    def _reserve(self, count: int) -> int:
        self._size += count
        return self._size - count

    def _step(self, write: Callable[..., str], *options: Any) -> int:
        return machine.address_of(write, self.machine, element(self.dtype), *options)

    def _measure(self, distance: Distance, block: int) -> Settings:
        """Add the steps that leave half the distances in this block."""
        _, a, b, reach, scales, unit = distance
        depth, (method, has_far_rows) = a.matrix.shape[1], _method(distance)
        arrays = *a, b.matrix, b.norms, b.starts, scales
        addresses = [0 if array is None else address(array) for array in arrays]
        most_entries = a.entries.shape[1] if method.skips_zeros else 0
        panel = self._reserve(distance_steps.panel_size(depth))
        settings = Settings._make((*addresses, depth, most_entries, panel, block, 0))
        if unit and "avx2" in self.machine.features:
            pack, measure = self._step(whole_steps.pack), self._step(whole_steps.half_distances)
            constant = unit
        else:
            pack, constant = self._step(distance_steps.pack, method), reach
            measure = self._step(distance_steps.half_distances, method, has_far_rows)
        self._panel_steps += tape.entry(pack, settings, [constant])
        self._block_steps += tape.entry(measure, settings, [constant])
        return settings

    def _run(self, job: Job, block_steps: bytes) -> Any:
        """Returns the room as the job has left it."""
        room = np.zeros(self._size + _LINE, self.dtype)
        start = address(room)
        skipped = -start % _LINE
        job = job._replace(work=start + skipped)
        if not tape.run(self.machine, bytes(self._panel_steps), block_steps, job):
            raise next(term.refusal for term in self._terms if term.refusal)()
        return room[skipped // room.itemsize :]


class Values(_Program):
    """The matrix of the terms' sum. `Job` and the last steps say what each method reads."""

    def __init__(self, terms: Sequence[Term], dtype: np.dtype[Any]) -> None:
        super().__init__(terms, dtype)
        for index, term in enumerate(terms):
            count, adds = len(term.distances), index > 0
            blocks = self._blocks[adds : count + adds]
            for distance, block in zip(term.distances, blocks, strict=True):
                self._measure(distance, block)
            outputs, constants = _value(term.formula, count, len(term.weights), adds)
            step = self._step(block_steps.entrywise, outputs._replace(checked=bool(term.refusal)))
            places = [*blocks, *[0] * adds, 0]
            self._block_steps += tape.entry(step, places, [*term.weights, *constants])

    def _finish(self, job: Job, write: Callable[..., str], *options: Any) -> None:
        self._run(job, bytes(self._block_steps) + tape.entry(self._step(write, *options), [0, 0]))

    def store(self, job: Job, dtype: np.dtype[Any], streams: bool = False) -> None:
        self._finish(job, block_steps.store, element(dtype), bool(job.half), streams)

    def times(self, job: Job) -> None:
        self._finish(job, block_steps.times, bool(job.half))

    def times_many(self, job: Job) -> None:
        self._finish(job, block_steps.times_many)


class Derivatives(_Program):
    """Sums over all entries of the terms' derivatives, each times an entry of a given matrix.

    Args:
        kept: Distances, counted through all terms, whose weighted slopes are stored whole in the
            job's target. Those of the others are contracted with each axis' term.
        idle: Distances with no parameters, for which neither is done.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        dtype: np.dtype[Any],
        kept: Collection[int] = (),
        idle: Collection[int] = (),
    ) -> None:
        super().__init__(terms, dtype)
        self._lanes = self.machine.vector_bytes // dtype.itemsize
        self._by_weight: list[int] = []
        self._by_axis: list[tuple[int, int]] = []
        stored = 0
        for term in terms:
            blocks = self._blocks[1 : len(term.distances) + 1]
            # Contracting reads the panel as real numbers.
            distances = [distance._replace(unit=0.0) for distance in term.distances]
            measured = [self._measure(*pair) for pair in zip(distances, blocks, strict=True)]
            sums = [self._reserve(self._lanes) for _ in term.weights]
            self._by_weight += sums
            outputs, constants = _slopes(term.formula, len(blocks), len(sums))
            step = self._step(block_steps.entrywise, outputs)
            places = [*blocks, 0, *blocks, *sums]
            self._block_steps += tape.entry(step, places, [*term.weights, *constants])
            for distance, settings in zip(term.distances, measured, strict=True):
                if len(self._by_axis) in idle:
                    self._by_axis.append((0, 0))
                elif len(self._by_axis) in kept:
                    step = self._step(block_steps.store, element(dtype), False)
                    self._block_steps += tape.entry(step, [settings.block, stored])
                    self._by_axis.append((0, 0))
                    stored += 1
                else:
                    self._contract(distance, settings)

    def _contract(self, distance: Distance, settings: Settings) -> None:
        step = self._step(distance_steps.contract, *_method(distance))
        start = self._reserve(settings.depth * self._lanes)
        self._block_steps += tape.entry(step, settings._replace(sums=start))
        self._by_axis.append((start, self._size))

    def sums(self, job: Job, dtype: np.dtype[Any]) -> tuple[list[float], list[Any]]:
        """Those for each weight, and for the axes of each distance. The source has this dtype."""
        load = self._step(block_steps.load, element(dtype), bool(job.half))
        room = self._run(job, tape.entry(load, [0]) + self._block_steps)

        def total(start: int, stop: int) -> Any:
            return room[start:stop].reshape(-1, self._lanes).sum(axis=1, dtype=np.float64)

        by_weight = [float(total(start, start + self._lanes)[0]) for start in self._by_weight]
        return by_weight, [total(*span) for span in self._by_axis]


def _method(distance: Distance) -> tuple[Method, bool]:
    """Also whether some rows may be too far away for the expansion."""
    expands = distance.reach > 0
    method = Method(distance.metric, expands, expands and distance.a.entries is not None)
    return method, expands and distance.reach < math.inf


def _of_halves(formula: Formula, count: int) -> Traced:
    return applied(formula, *(2 * Traced(("input", index)) for index in range(count)))


@functools.lru_cache(256)
def _value(formula: Formula, count: int, weights: int, adds: bool) -> tuple[Outputs, list[float]]:
    value = _of_halves(formula, count)
    (written,), constants = _lifted([value + Traced(("input", count)) if adds else value], weights)
    return Outputs(count + adds, (written,)), constants


@functools.lru_cache(256)
def _slopes(formula: Formula, count: int, weights: int) -> tuple[Outputs, list[float]]:
    leaves = [("input", i) for i in range(count)] + [("weight", i) for i in range(weights)]
    factor = Traced(("input", count))
    slopes = [_of_halves(derivative(formula, leaf), count) * factor for leaf in leaves]
    formulas, constants = _lifted(slopes, weights)
    return Outputs(count + 1, formulas[:count], formulas[count:]), constants


def _lifted(values: Sequence[Traced], weights: int) -> tuple[tuple[Formula, ...], list[float]]:
    """The formulas with further weights for their constants, so that others need no new code."""
    constants: list[float] = []

    def leaf(part: Formula) -> Formula:
        if part[0] != "constant":
            return part
        constants.append(part[1])
        return "weight", weights + len(constants) - 1

    return tuple(fold([value.formula for value in values], leaf, lambda *node: node)), constants


def whole_job(rows: Any, columns: Any, **places: int) -> Job:
    """The job for all of these rows and columns, which must outlive it."""
    return Job(address(rows), 0, len(rows), address(columns), 0, len(columns), 0, **places)


def with_nonzeros(side: Side) -> Side:
    """The side with lists of its entries that are not 0."""
    matrix = side.matrix
    counts = np.count_nonzero(matrix, axis=1).astype(np.int32)
    shape = len(matrix), int(counts.max(initial=0)) + 1
    entries, places = np.zeros(shape, matrix.dtype), np.zeros(shape, np.int32)
    _list_nonzeros(matrix, entries, places)
    return side._replace(entries=entries, places=places, counts=counts)


@compiled
def _list_nonzeros(matrix: Any, entries: Any, places: Any) -> None:
    for row in range(len(matrix)):
        count = 0
        for axis in range(matrix.shape[1]):
            entries[row, count], places[row, count] = matrix[row, axis], axis
            count += matrix[row, axis] != 0
