"""A matrix that is known tile by tile, and the threaded products that follow from that."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian.compiler.spans import spans
from gramian.kernels.tiles import fill, tiling
from gramian.runtime import Array, Arrays, Floats, Indices, Runtime

Selection = slice | Indices
EVERY = slice(None)
# Nanoseconds of work in one job: enough to hide the hand-over, little enough to heed Ctrl-C.
_JOB_TIME = 4e6


class Gram:
    """A matrix of kernel values. Vectors go in and come out as NumPy float64 arrays.

    Attributes:
        symmetric: Whether rows and columns are the same points, so that half the tiles suffice.
        arrays: The back end and the precision of the tiles.
        cost: Roughly the nanoseconds that one entry takes.
    """

    shape: tuple[int, int]
    symmetric: bool
    runtime: Runtime
    arrays: Arrays
    cost: float

    def _tile(self, rows: slice, cols: slice) -> Array:
        """One tile on the back end; the caller must not overwrite it."""
        raise NotImplementedError

    def diag(self) -> Floats:
        """The squared norm of each row's point: the diagonal, if the matrix is symmetric."""
        raise NotImplementedError

    def take(self, rows: Selection, cols: Selection | None = None) -> Gram:
        """The submatrix, still lazy. Without `cols`, it has the same columns as rows."""
        raise NotImplementedError

    def in_double(self) -> Gram:
        """The same matrix with float64 tiles."""
        return self

    def tile(self, rows: slice, cols: slice) -> Floats:
        return np.array(self.arrays.get(self._tile(rows, cols)), dtype=np.float64)

    def strip(self, rows: slice, spent: Array | None = None) -> Array:
        """Every column of these rows, on the back end; the caller must not overwrite it.

        `spent` is an earlier strip that is no longer needed, whose memory may be used again.
        """
        return self._tile(rows, slice(0, self.shape[1]))

    def tiles(self) -> list[tuple[slice, slice]]:
        """The rows and columns of tiles that cover the whole matrix."""
        row_spans, column_spans = self._tiling()
        return [(rows, cols) for rows in row_spans for cols in column_spans]

    def _tiling(self) -> tuple[list[slice], list[slice]]:
        return tiling(self.shape, self.arrays.tile_side, self.symmetric)

    def block(self, rows: Selection | None = None, cols: Selection | None = None) -> Floats:
        """The entries in these rows and columns (all by default), as a new float64 array."""
        if rows is cols:
            part = self if rows is None else self.take(rows)
        else:
            part = self.take(EVERY if rows is None else rows, EVERY if cols is None else cols)
        return part.dense(np.dtype(np.float64))

    def dense(self, dtype: np.dtype[Any] | None = None, out: Floats | None = None) -> Floats:
        """Every entry on the host: in a new array, by default in the precision of the tiles, or in
        `out`, which is float32 or float64 and whose rows are each contiguous.
        """
        out = np.empty(self.shape, dtype or self.arrays.dtype) if out is None else out
        usable = out.shape == self.shape and out.dtype in (np.float32, np.float64)
        in_rows = out.strides[1] == out.itemsize or out.shape[1] < 2 or not out.size
        if not (usable and in_rows and out.flags.writeable and out.flags.aligned):
            raise ValueError(f"Expected room for {self.shape} floats, in contiguous rows.")
        self._fill(out)
        return out

    def _fill(self, out: Floats) -> None:
        side, get = self.arrays.tile_side, self.arrays.get
        fill(out, lambda r, c: get(self._tile(r, c)), self.symmetric, side, self.runtime)

    def _fill_corners(self, out: Floats, split: int) -> None:
        """Of a small symmetric matrix, the entries between the first `split` rows and the rest."""
        corner = self.take(slice(0, split), slice(split, len(out))).dense(out=out[:split, split:])
        out[split:, :split] = corner.T

    def matmul(self, V: Any) -> Floats:
        """K @ V. If V is a CSR array, its columns that are zero beside a tile cost nothing."""
        arrays, (row_spans, column_spans) = self.arrays, self._tiling()
        matrix = V.reshape(self.shape[1], -1) if V.ndim == 1 else V
        operands = [_operand(matrix[cols], arrays) for cols in column_spans]
        out = np.zeros((matrix.shape[1], self.shape[0]))

        def work(job: tuple[int, slice]) -> list[tuple[Any, slice, Array]]:
            i, run = job
            rows = row_spans[i]
            terms: list[tuple[Any, slice, Array]] = []
            for j in range(run.start, run.stop):
                tile = self._tile(rows, column_spans[j])
                live, vectors = operands[j]
                terms.append((live, rows, arrays.times(tile, vectors)))
                if self.symmetric and i != j:
                    live, vectors = operands[i]
                    terms.append((live, column_spans[j], arrays.times(tile, vectors, True)))
            return terms

        def add(_: object, terms: list[tuple[Any, slice, Array]]) -> None:
            for live, place, product in terms:
                out[live, place] += arrays.get(product)

        run_length = self._tiles_per_job(matrix.shape[1])
        jobs = [
            (i, run)
            for i in range(len(row_spans))
            for run in spans(i + 1 if self.symmetric else len(column_spans), run_length)
        ]
        self.runtime.run(work, jobs, add)
        return out[0] if V.ndim == 1 else np.ascontiguousarray(out.T)

    def blocks_matmul(self, blocks: list[tuple[slice, slice]], V: Floats) -> Floats:
        """K @ V for a matrix V, as if K were 0 outside these blocks of rows and columns."""
        out = np.zeros((self.shape[0], V.shape[1]))
        products = self.runtime.map(lambda block: self.take(*block).matmul(V[block[1]]), blocks)
        for (rows, _), product in zip(blocks, products, strict=True):
            out[rows] += product
        return out

    def rmatmul(self, V: Floats) -> Floats:
        """K.T @ V."""
        vectors = self.arrays.vectors(np.atleast_2d(V.T))
        total = self._pull_back(lambda rows, tile: vectors[:, rows], len(vectors))
        return total[0] if V.ndim == 1 else total.T

    def normal_matmul(self, V: Floats, weights: Floats | None = None) -> Floats:
        """K.T @ diag(weights) @ K @ V, computing each tile once."""
        vectors = self.arrays.vectors(np.atleast_2d(V.T))
        factors = None if weights is None else self.arrays.vectors(weights)

        def forward(rows: slice, tile: Array) -> Array:
            product = self.arrays.times(tile, vectors)
            return product if factors is None else product * factors[rows]

        total = self._pull_back(forward, len(vectors))
        return total[0] if V.ndim == 1 else total.T

    def _strips(self) -> list[slice]:
        return spans(self.shape[0], max(128, self.arrays.tile_side**2 // max(1, self.shape[1])))

    def _pull_back(self, vectors_for: Any, count: int) -> Floats:
        """The sum of vectors_for(rows, tile) @ tile, over strips that span every column."""
        strips = self._strips()
        # A Dask worker's allocator returns each freed strip, and new pages cost more than values.
        last = threading.local()

        def work(run: slice) -> list[Floats]:
            total = 0
            for rows in strips[run]:
                tile = last.tile = self.strip(rows, getattr(last, "tile", None))
                total += self.arrays.times(tile, vectors_for(rows, tile), True)
            return [self.arrays.get(total)]

        sums = self.runtime.total(work, spans(len(strips), self._tiles_per_job(count)))
        return sums[0] if sums else np.zeros((count, self.shape[1]))

    def _tiles_per_job(self, vectors: int) -> int:
        tile_time = self.arrays.tile_side**2 * (self.cost + 0.05 * vectors)
        return int(min(16, max(1, _JOB_TIME / max(tile_time, 1))))


def _operand(part: Any, arrays: Arrays) -> tuple[Any, Array]:
    """The columns of `part` that matter, and those columns as vectors of the back end."""
    live: Any = EVERY
    if sp.issparse(part):
        live = np.unique(part.indices)
        part = part[:, live].toarray()
    return live, arrays.vectors(part.T)
