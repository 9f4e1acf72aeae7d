"""The work of a `KernelGram` whose kernel compiles whole. Importing this module imports LLVM."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian.compiler.arrays import FEW_VECTORS
from gramian.compiler.llvm.block_steps import MANY
from gramian.compiler.llvm.programs import Derivatives, Values, address
from gramian.compiler.llvm.tape import HEIGHT, WIDTH, Job
from gramian.compiler.spans import spans
from gramian.gram.base import EVERY, Selection
from gramian.kernels.fusion import Fusion
from gramian.runtime import Arrays, Floats, Indices, Runtime

# Nanoseconds of work in one job: enough to hide the hand-over, little enough to heed Ctrl-C.
_SHORTEST_JOB, _LONGEST_JOB = 2e5, 3e6
# A job is at least one panel, which a kernel of thousands of terms makes slow.
_LONGEST_PANEL = 1e8
_JOBS_FOR_THREAD = 4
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

    def _places(self, half: bool, height: int, cost: float, threads: int) -> list[Place]:
        rows, columns = len(self.rows), len(self.columns)
        share = rows * columns * cost / (1 + half) / (_JOBS_FOR_THREAD * threads)
        time = min(_LONGEST_JOB, max(_SHORTEST_JOB, share)) if threads > 1 else _LONGEST_JOB
        usual = min(height, rows // 2 if half else rows)
        panels = max(1, int(time / (WIDTH * max(1, usual) * cost)))
        # In half a matrix the last columns are the longest, and are best begun first.
        runs = spans(columns, panels * WIDTH)[:: -1 if half else 1]
        return [(r, c) for r in spans(rows, height) for c in runs if not half or r.start < c.stop]

    def _run(self, work: Any, places: list[Place], consume: Any = lambda *_: None) -> None:
        if len(places) == 1:
            consume(places[0], work(places[0]))
        else:
            self.programs.runtime.run(work, places, consume)

    def fill(self, out: Floats, mirrored: bool, threads: int, only: Place | None = None) -> Floats:
        """Write every entry, or those of one place. Each row of `out` must be contiguous."""
        programs, stride = self.programs, out.strides[0] // out.itemsize
        # A plain store first reads its cache line, and would wait for memory in every short row.
        lined = not (only or (address(out) | out.strides[0]) % 64)
        streams = lined and out.nbytes > _STREAMED_BYTES

        def work(place: Place) -> None:
            job = self._job(place, mirrored, target=address(out), target_stride=stride)
            programs.values.store(job, out.dtype, streams)

        places = (
            [only] if only else self._places(mirrored, programs.job_rows, programs.cost, threads)
        )
        self._run(work, places)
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

        def work(place: Place) -> tuple[Floats, Floats]:
            rows, columns = place
            height, width = (rows.stop - rows.start) * half, columns.stop - columns.start
            sums = np.zeros((count, height + width + WIDTH))
            start, stride = address(sums), sums.shape[1]
            across, target = start - 8 * rows.start, start + 8 * (height - columns.start)
            source = {"source": address(vectors), "source_stride": length + WIDTH, "count": count}
            values.times(
                self._job(place, half, target=target, target_stride=stride, across=across, **source)
            )
            return sums[:, :height], sums[:, height : height + width]

        def add(place: Place, sums: tuple[Floats, Floats]) -> None:
            out[:, place[1]] += sums[1]
            if half:
                out[:, place[0]] += sums[0]

        # Sums across depend on where jobs end, so those must not depend on the threads.
        threads = 2 if half else programs.runtime.threads
        places = list(only) or self._places(half, programs.job_rows, programs.cost, threads)
        self._run(work, places, add)

    def _add_many(self, values: Values, matrix: Any, out: Floats) -> None:
        programs, dtype = self.programs, self.programs.arrays.dtype
        height = _SPARSE_ROWS if sp.issparse(matrix) else programs.job_rows
        operands = {r.start: _operand(matrix[r], dtype) for r in spans(len(self.rows), height)}

        def work(place: Place) -> Floats:
            rows, columns = place
            _, count, vectors = operands[rows.start]
            width, stride = columns.stop - columns.start, vectors.shape[1]
            sums = np.zeros((stride, width + WIDTH))
            source = address(vectors) - rows.start * stride * dtype.itemsize
            target = {"target": address(sums) - 8 * columns.start, "target_stride": width + WIDTH}
            values.times_many(
                self._job(place, False, source=source, source_stride=stride, count=count, **target)
            )
            return sums[:count, :width]

        def add(place: Place, sums: Floats) -> None:
            out[operands[place[0].start][0], place[1]] += sums

        most = max((count for _, count, _ in operands.values()), default=0)
        cost = programs.cost + 0.004 * dtype.itemsize * most
        self._run(work, self._places(False, height, cost, programs.runtime.threads), add)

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
