"""The work of a `KernelGram` whose kernel compiles whole. Importing this module imports LLVM."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian.compiler.arrays import FEW_VECTORS
from gramian.compiler.llvm.block_steps import MANY
from gramian.compiler.llvm.programs import Derivatives, Values
from gramian.compiler.llvm.tape import HEIGHT, WIDTH, Job
from gramian.compiler.loops import address, aligned
from gramian.compiler.spans import spans
from gramian.gram.base import EVERY, Selection
from gramian.kernels.fusion import Fusion
from gramian.runtime import Arrays, Floats, Indices, Runtime

# Nanoseconds of work in one job: enough to hide the hand-over, little enough to heed Ctrl-C.
_SHORTEST_JOB, _LONGEST_JOB = 2e5, 3e6
# A job is at least one panel, which a kernel of thousands of terms makes slow.
_LONGEST_PANEL = 1e8
_FEWEST_JOBS = 8
# A job's rows pass each of its panels: they should repay its packing, yet stay in the cache.
_FEWEST_ROWS, _MOST_ROWS, _ROW_BYTES = 40 * HEIGHT, 160 * HEIGHT, 2**19
# Fewer rows at a time leave more columns of sparse coefficients empty.
_SPARSE_ROWS = 10 * HEIGHT
# The side of a job for derivatives, whose sums are in the precision of the tiles.
_GRADIENT_SIDE = 8 * WIDTH
_BLOCK_ROWS = 32 * WIDTH
# A matrix larger than this would not stay in the cache.
_STREAMED_BYTES = 2**22

Place = tuple[slice, slice]


class Programs:
    """The tapes for two sets of points, made when first needed and shared by all submatrices."""

    def __init__(self, fusion: Fusion, arrays: Arrays, runtime: Runtime, cost: float) -> None:
        self.fusion, self.arrays, self.runtime, self.cost = fusion, arrays, runtime, cost
        sides = [distance.a for term in fusion.terms for distance in term.distances]
        depth = sum(side.matrix.shape[1] for side in sides)
        rows = _ROW_BYTES // (max(1, depth) * arrays.dtype.itemsize)
        rows = min(_MOST_ROWS, max(_FEWEST_ROWS, rows), int(_LONGEST_PANEL / (WIDTH * cost)))
        self.job_rows = max(HEIGHT, rows - rows % HEIGHT)
        self.diagonal: Floats | None = None

    @functools.cached_property
    def values(self) -> Values:
        return Values(self.fusion.terms, self.arrays.dtype)

    @functools.cached_property
    def transposed(self) -> Values:
        terms = [
            term._replace(distances=[distance.transposed() for distance in term.distances])
            for term in self.fusion.terms
        ]
        return Values(terms, self.arrays.dtype)

    @functools.cached_property
    def derivatives(self) -> Derivatives:
        fusion = self.fusion
        return Derivatives(fusion.terms, self.arrays.dtype, fusion.needing_slopes, fusion.idle)


class Fused(NamedTuple):
    """Some rows and columns of the programs' matrix, as contiguous int64 that are in range."""

    programs: Programs
    rows: Indices
    columns: Indices

    def take(self, rows: Selection, columns: Selection) -> Fused:
        chosen = (np.ascontiguousarray(at) for at in (self.rows[rows], self.columns[columns]))
        return Fused(self.programs, *chosen)

    def _job(self, place: Place, half: bool, **more: int) -> Job:
        """After Ctrl-C a job may outlive its caller, so it takes addresses from what it holds."""
        (r, c), rows, columns = place, address(self.rows), address(self.columns)
        return Job(rows, r.start, r.stop, columns, c.start, c.stop, half, **more)

    def _places(self, half: bool, height: int, cost: float, time: float) -> list[Place]:
        """Those that cover the matrix, and take about so many nanoseconds each."""
        rows, columns = len(self.rows), len(self.columns)
        usual = min(height, rows // 2 if half else rows)
        runs = spans(columns, WIDTH * max(1, int(time / (WIDTH * max(1, usual) * cost))))
        return [(r, c) for r in spans(rows, height) for c in runs if not half or r.start < c.stop]

    def _shared_places(self, half: bool, height: int, cost: float) -> list[Place]:
        return self._places(half, height, cost, _LONGEST_JOB * self.programs.runtime.free_threads)

    def _run(
        self,
        work: Callable[[Place, Floats, int], None],
        places: list[Place],
        cost: float,
        shape: Callable[[Place], tuple[int, int]] = lambda place: (0, 0),
        add: Callable[[Place, Floats], None] = lambda place, sums: None,
    ) -> None:
        """The threads work on one place at a time, and claim its panels in compiled code.

        That balances even a millisecond's work with one call from each thread. `work` also gets
        the place's sums, of this `shape`, and the address of its count of claimed panels. With no
        `cost`, a place has one thread.
        """
        runtime, threads = self.programs.runtime, self.programs.runtime.free_threads
        turns: list[tuple[int, bool]] = []
        for index, (rows, columns) in enumerate(places):
            width = _padded(columns)
            time = (rows.stop - rows.start) * width * cost
            helpers = min(threads - 1, width // WIDTH - 1, int(time / _SHORTEST_JOB))
            turns += [(index, False)] * helpers + [(index, True)]
        if threads == 1 or len(turns) < 2:
            for place in places:
                work(place, own := _zeros(*shape(place)), 0)
                add(place, own)
            return
        claimed = np.zeros(len(places), np.int64)
        sums: dict[int, Floats] = {}

        def take(turn: tuple[int, bool]) -> None:
            index, place = turn[0], places[turn[0]]
            work(place, sums.setdefault(index, _zeros(*shape(place))), address(claimed) + 8 * index)

        def finish(turn: tuple[int, bool], _: None) -> None:
            if turn[1]:
                add(places[turn[0]], sums.pop(turn[0]))

        runtime.run(take, turns, finish)

    def fill(self, out: Floats, mirrored: bool, only: Place | None = None) -> Floats:
        """Write every entry, or those of one place. Each row of `out` must be contiguous."""
        programs, stride = self.programs, out.strides[0] // out.itemsize
        # A plain store first reads its cache line, and would wait for memory in every short row.
        lined = not (only or (address(out) | out.strides[0]) % 64)
        streams = lined and out.nbytes > _STREAMED_BYTES

        def work(place: Place, _: Floats, claimed: int) -> None:
            target = {"target": address(out), "target_stride": stride, "claimed": claimed}
            programs.values.store(self._job(place, mirrored, **target), out.dtype, streams)

        places = [only] if only else self._shared_places(mirrored, programs.job_rows, programs.cost)
        self._run(work, places, programs.cost)
        return out

    def matmul(self, V: Any, symmetric: bool) -> Floats:
        turned = Fused(self.programs, self.columns, self.rows)
        return turned._product(self.programs.transposed, V, symmetric)

    def blocks_matmul(self, blocks: list[Place], V: Floats) -> Floats:
        """For a few vectors. A block's rows are cut into jobs, so that each stays short."""
        out = np.zeros((V.shape[1], len(self.rows)))
        places = [
            (columns, slice(top, min(top + _BLOCK_ROWS, rows.stop)))
            for rows, columns in blocks
            for top in range(rows.start, rows.stop, _BLOCK_ROWS)
        ]
        turned = Fused(self.programs, self.columns, self.rows)
        turned._add_few(self.programs.transposed, V, False, out, places)
        return out.T

    def rmatmul(self, V: Any) -> Floats:
        return self._product(self.programs.values, V, False)

    def _product(self, values: Values, V: Any, symmetric: bool) -> Floats:
        """K.T @ V. Each lane of a panel sums its own column, so no result depends on the others."""
        matrix = V.reshape(-1, 1) if V.ndim == 1 else V
        if matrix.shape[0] != len(self.rows):
            raise ValueError(f"Expected {len(self.rows)} numbers in a vector, not {V.shape[0]}.")
        out = np.zeros((matrix.shape[1], len(self.columns)))
        if sp.issparse(matrix) or matrix.shape[1] > FEW_VECTORS:
            self._add_many(values, matrix, out)
        else:
            self._add_few(values, matrix, symmetric, out)
        return out[0] if V.ndim == 1 else np.ascontiguousarray(out.T)

    def _add_few(
        self, values: Values, matrix: Floats, half: bool, out: Floats, only: Sequence[Place] = ()
    ) -> None:
        programs, (length, count) = self.programs, matrix.shape
        vectors = np.zeros((count, length + WIDTH))
        vectors[:, :length] = matrix.T

        def shape(place: Place) -> tuple[int, int]:
            return count, _padded(place[1]) + _padded(place[0]) * half

        def work(place: Place, sums: Floats, claimed: int) -> None:
            (rows, columns), start = place, address(sums)
            target = {"target": start - 8 * columns.start, "target_stride": sums.shape[1]}
            source = {"source": address(vectors), "source_stride": length + WIDTH, "count": count}
            across = start + 8 * (_padded(columns) - rows.start)
            values.times(self._job(place, half, across=across, claimed=claimed, **source, **target))

        def add(place: Place, sums: Floats) -> None:
            rows, columns = place
            out[:, columns] += sums[:, : columns.stop - columns.start]
            if half:
                out[:, rows] += sums[:, _padded(columns) :][:, : rows.stop - rows.start]

        height, cost = programs.job_rows, programs.cost
        if half:  # Sums across depend on where places end, so those must not depend on the threads.
            time = min(_LONGEST_JOB, max(_SHORTEST_JOB, length**2 * cost / (2 * _FEWEST_JOBS)))
            self._run(work, self._places(True, height, cost, time), 0, shape, add)
        else:
            self._run(
                work, list(only) or self._shared_places(False, height, cost), cost, shape, add
            )

    def _add_many(self, values: Values, matrix: Any, out: Floats) -> None:
        programs, dtype = self.programs, self.programs.arrays.dtype
        height = _SPARSE_ROWS if sp.issparse(matrix) else programs.job_rows
        operands = {r.start: _operand(matrix[r], dtype) for r in spans(len(self.rows), height)}

        def shape(place: Place) -> tuple[int, int]:
            return operands[place[0].start][2].shape[1], _padded(place[1])

        def work(place: Place, sums: Floats, claimed: int) -> None:
            rows, columns = place
            _, count, vectors = operands[rows.start]
            first = address(vectors) - rows.start * len(sums) * dtype.itemsize
            source = {"source": first, "source_stride": len(sums), "count": count}
            target = {"target": address(sums) - 8 * columns.start, "target_stride": sums.shape[1]}
            values.times_many(self._job(place, False, claimed=claimed, **source, **target))

        def add(place: Place, sums: Floats) -> None:
            (live, count, _), columns = operands[place[0].start], place[1]
            out[live, columns] += sums[:count, : columns.stop - columns.start]

        most = max((count for _, count, _ in operands.values()), default=0)
        cost = programs.cost + 0.004 * dtype.itemsize * most
        self._run(work, self._shared_places(False, height, cost), cost, shape, add)

    def gradient(self, W: Floats, symmetric: bool) -> list[Any]:
        """sum(W * dK/dp) for each parameter p."""
        programs = self.programs
        fusion, derivatives, arrays = programs.fusion, programs.derivatives, programs.arrays
        kept = fusion.needing_slopes
        W = np.ascontiguousarray(W, dtype=np.float32 if W.dtype == np.float32 else np.float64)
        if W.shape != (len(self.rows), len(self.columns)):
            raise ValueError(f"Expected a weight for each entry, but got the shape {W.shape}.")

        def work(place: Place) -> list[Any]:
            rows, columns = self.rows[place[0]], self.columns[place[1]]
            slopes = np.zeros((len(kept), len(rows), len(columns)), arrays.dtype)
            corner = (place[0].start * len(columns) + place[1].start) * slopes.itemsize
            target = {"target": address(slopes) - corner, "target_stride": len(columns)}
            source = {"source": address(W), "source_stride": W.shape[1]}
            own = self._job(place, symmetric, count=len(rows) * len(columns), **source, **target)
            by_weight, by_distance = derivatives.sums(own, W.dtype)
            for index, matrix in zip(kept, slopes, strict=True):
                by_distance[index] = matrix
            return fusion.gradient(by_weight, by_distance, (rows, columns), arrays)

        row_spans, column_spans = (spans(length, _GRADIENT_SIDE) for length in W.shape)
        places = [
            (r, c) for r in row_spans for c in column_spans if not symmetric or r.start < c.stop
        ]
        return list(programs.runtime.total(work, places))


def _zeros(count: int, length: int) -> Floats:
    """Room for a place's sums. Two threads' panels must not share a cache line."""
    if not count:
        return np.empty((0, length))
    zeros: Floats = aligned(count * length, np.dtype(float)).reshape(count, length)
    zeros[:] = 0
    return zeros


def _padded(span: slice) -> int:
    """Its length, in whole panels."""
    return int(span.stop - span.start + WIDTH - 1) & -WIDTH


def _operand(part: Any, dtype: np.dtype[Any]) -> tuple[Any, int, Floats]:
    """The columns of `part` that matter, their number, and those columns padded for the step."""
    live: Any = EVERY
    if sp.issparse(part):
        live = np.unique(part.indices)
        part = part[:, live].toarray()
    count = part.shape[1]
    vectors = np.zeros((len(part), count + -count % MANY), dtype)
    vectors[:, :count] = part
    return live, count, vectors
