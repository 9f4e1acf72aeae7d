"""Kernel values of many rows against a few, with the many read only as they are needed."""

from __future__ import annotations

from gramian.compiler.spans import spans
from gramian.data.rows import Rows
from gramian.gram.base import EVERY, Gram, Selection
from gramian.gram.lazy import KernelGram
from gramian.runtime import Array, Indices


class StreamedGram(Gram):
    """`columns.beside(rows[positions])`, without a prepared copy of those rows."""

    def __init__(self, columns: KernelGram, rows: Rows, positions: Indices) -> None:
        self.runtime, self.arrays, self.cost = columns.runtime, columns.arrays, columns.cost
        self.shape, self.symmetric = (len(positions), columns.shape[1]), False
        self._columns, self._rows, self._positions = columns, rows, positions

    def _tile(self, rows: slice, cols: slice) -> Array:
        return self._columns.beside(self._rows[self._positions[rows]])._tile(EVERY, cols)

    def _tiling(self) -> tuple[list[slice], list[slice]]:
        # Tiles span every column, so that a product prepares each row once.
        return spans(self.shape[0], self.arrays.tile_side), [slice(0, self.shape[1])]

    def take(self, rows: Selection, cols: Selection | None = None) -> StreamedGram:
        columns = self._columns.take(EVERY, rows if cols is None else cols)
        return StreamedGram(columns, self._rows, self._positions[rows])
