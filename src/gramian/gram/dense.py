"""Matrices whose entries are held in memory, because they are dear to remake."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from gramian.compiler.loops import aligned
from gramian.gram.base import Gram, Selection
from gramian.kernels.tiles import fill
from gramian.runtime import Array, Floats, Indices, Runtime

# Nanoseconds to read one stored entry.
_READ_COST = 0.4
# For so few, the compiled loop is not worth importing LLVM for.
_FEW_ENTRIES = 4096


def lined(shape: tuple[int, int], dtype: np.dtype[Any], room: Any = None) -> Floats:
    """An empty matrix whose rows start on cache lines; in `room`, if that is `aligned`."""
    count = lined_size(shape, dtype)
    room = aligned(count, np.dtype(np.uint8)) if room is None else room[:count]
    matrix: Floats = room.view(dtype).reshape(shape[0], -1)[:, : shape[1]]
    return matrix


def lined_size(shape: tuple[int, int], dtype: np.dtype[Any]) -> int:
    """Its bytes. A row has an odd number of lines, so that a column's do not evict each other."""
    return shape[0] * 64 * (-(-shape[1] * dtype.itemsize // 64) | 1)


class IndexedGram(Gram):
    """A matrix whose submatrices share its storage, and note only their rows and columns."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape, self._whole = shape, True
        self._rows, self._cols = np.arange(shape[0]), np.arange(shape[1])

    def take(self, rows: Selection, cols: Selection | None = None) -> Self:
        gram = object.__new__(type(self))
        gram.__dict__.update(self.__dict__)
        gram._rows, gram._cols = self._rows[rows], self._cols[rows if cols is None else cols]
        gram.shape = len(gram._rows), len(gram._cols)
        gram.symmetric = self.symmetric and cols is None
        gram._whole = False
        return gram

    def _of(self, gram: Gram) -> Gram:
        """The same rows and columns of another form of the whole matrix."""
        columns = None if self.symmetric else self._cols
        return gram if self._whole else gram.take(self._rows, columns)


class DenseGram(IndexedGram):
    """A stored matrix, or some of its rows and columns."""

    def __init__(self, matrix: Array, runtime: Runtime, source: Gram | None = None) -> None:
        self.runtime = runtime
        self.arrays = source.arrays if source else runtime.arrays()
        self.symmetric = bool(source and source.symmetric)
        self.cost = _READ_COST
        super().__init__((matrix.shape[0], matrix.shape[1]))
        self._matrix = matrix if source else self.arrays.put(matrix)
        self._source = source

    @classmethod
    def of(cls, gram: Gram, closely: bool = False) -> DenseGram:
        """Compute and keep every entry, on the back end and in the precision of the tiles.

        `closely` rounds float32 entries from float64, which leaves a tenth of the error or less.
        """
        arrays = gram.arrays
        if arrays.on_host:
            matrix = (gram.in_double() if closely else gram).dense(
                out=lined(gram.shape, arrays.dtype)
            )
            return cls(matrix, gram.runtime, gram)
        matrix = arrays.empty(*gram.shape)
        fill(matrix, gram._tile, gram.symmetric, arrays.tile_side, gram.runtime)
        return cls(matrix, gram.runtime, gram)

    @classmethod
    def joined(cls, gram: Gram, first: Floats, second: Floats) -> DenseGram:
        """A small symmetric matrix on the host, of which the two diagonal blocks are known."""
        matrix, split = lined(gram.shape, gram.arrays.dtype), len(first)
        matrix[:split, :split], matrix[split:, split:] = first, second
        gram._fill_corners(matrix, split)
        return cls(matrix, gram.runtime, gram)

    def stored(self) -> tuple[Array, Indices]:
        """The whole matrix, and which of its rows these are."""
        return self._matrix, np.ascontiguousarray(self._rows)

    def _tile(self, rows: slice, cols: slice) -> Array:
        if self._whole:
            return self._matrix[rows, cols]
        rows_at, cols_at = self._rows[rows], self._cols[cols]
        if self.arrays.on_host and len(rows_at) * len(cols_at) <= _FEW_ENTRIES:
            return self._matrix[np.ix_(rows_at, cols_at)]
        return self.arrays.gather(self._matrix, rows_at, cols_at)

    def diag(self) -> Floats:
        return np.array(self.arrays.get(self._matrix.diagonal())[self._rows], dtype=np.float64)

    def in_double(self) -> Gram:
        if self._source is None or not self.arrays.single:
            return self
        return self._of(self._source.in_double())


class RememberingGram(Gram):
    """For repeated products: the first tiles are kept once computed, up to `budget` bytes."""

    def __init__(self, source: Gram, budget: float) -> None:
        self.shape, self.symmetric, self.cost = source.shape, source.symmetric, source.cost
        self.runtime, self.arrays = source.runtime, source.arrays
        self._source = source
        self._kept: dict[tuple[int, int, int, int], Array] = {}
        entries = budget / self.arrays.dtype.itemsize
        self._last_row = (2 * entries) ** 0.5 if self.symmetric else entries / self.shape[1]

    def _tile(self, rows: slice, cols: slice) -> Array:
        place = rows.start, rows.stop, cols.start, cols.stop
        tile = self._kept.get(place)
        if tile is None:
            tile = self._source._tile(rows, cols)
            if rows.stop <= self._last_row:
                self._kept[place] = tile
        return tile

    def matmul(self, V: Any) -> Floats:
        if self.symmetric:
            return super().matmul(V)
        # By the same strips as the products with the transpose, which are the ones that are kept.
        arrays, vectors = self.arrays, self.arrays.vectors(np.atleast_2d(V.T))
        parts = [arrays.get(arrays.times(self.strip(rows), vectors)) for rows in self._strips()]
        product = np.hstack(parts)
        return product[0] if V.ndim == 1 else product.T

    def diag(self) -> Floats:
        return self._source.diag()

    def take(self, rows: Selection, cols: Selection | None = None) -> Gram:
        return self._source.take(rows, cols)

    def in_double(self) -> Gram:
        return self._source.in_double() if self.arrays.single else self


def remembering(gram: Gram, budget: float) -> Gram:
    """The Gram for an iterative solver: it keeps tiles if they are much dearer than reading."""
    dear = gram.cost > 3 * _READ_COST * gram.arrays.dtype.itemsize / 4
    return RememberingGram(gram, budget) if dear else gram
