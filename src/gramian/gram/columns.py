"""A symmetric matrix that keeps its used columns, for solvers that return to them."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.compiler.spans import spans
from gramian.gram.base import EVERY, Gram
from gramian.gram.dense import DenseGram, IndexedGram
from gramian.runtime import Array, Floats, Indices

_ROWS_AT_ONCE = 128


class ColumnCache(IndexedGram):
    """The first columns to be used are kept whole, up to `budget` bytes. Submatrices share them.

    A submatrix must not repeat a column, and one thread at a time may multiply.
    """

    def __init__(self, source: Gram, budget: int) -> None:
        super().__init__(source.shape)
        self.symmetric, self.cost = True, source.cost
        self.runtime, self.arrays = source.runtime, source.arrays
        size = self.shape[0]
        capacity = min(size, max(0, budget) // (size * self.arrays.dtype.itemsize))
        self._source = source
        self._store = self.arrays.empty(capacity, size)
        self._slots = np.full(size, -1)

    def _tile(self, rows: slice, cols: slice) -> Array:
        return self._source.take(self._rows[rows], self._cols[cols]).strip(EVERY)

    def diag(self) -> Floats:
        return self._of(self._source).diag()

    def in_double(self) -> Gram:
        return self._of(self._source.in_double())

    def _fill(self, out: Floats) -> None:
        slots = self._slots[self._cols]
        (kept,), (others,) = np.nonzero(slots >= 0), np.nonzero(slots < 0)
        if not (self.symmetric and 4 * len(kept) > len(others)):
            return self._of(self._source)._fill(out)
        for span in spans(len(kept), _ROWS_AT_ONCE):
            out[kept[span]] = self.arrays.gather(self._store, slots[kept[span]], self._cols)
        rest = self._source.take(self._cols[others]).dense(out.dtype)
        places = np.argsort(np.r_[kept, others])
        for span in spans(len(others), _ROWS_AT_ONCE):
            mirrored = self.arrays.gather(self._store, slots[kept], self._cols[others[span]]).T
            out[others[span]] = np.hstack([mirrored, rest[span]]).take(places, axis=1)
        return None

    def matmul(self, V: Any) -> Floats:
        self._keep(self._cols[self._slots[self._cols] < 0])
        slots = self._slots[self._cols]
        kept = slots >= 0
        product = np.zeros((self.shape[0], *V.shape[1:]))
        if kept.any():
            stored = DenseGram(self._store, self.runtime, self._source)
            product += stored.take(slots[kept], self._rows).rmatmul(V[kept])
        if not kept.all():
            product += self._source.take(self._rows, self._cols[~kept]).matmul(V[~kept])
        return product

    def _keep(self, columns: Indices) -> None:
        used = self._slots.max() + 1
        columns = columns[: len(self._store) - used]
        if len(columns):
            self._source.take(columns, EVERY).dense(out=self._store[used : used + len(columns)])
            self._slots[columns] = np.arange(used, used + len(columns))
