"""Matrices that are products of thin factors, and are multiplied one factor at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.compiler.spans import spans
from gramian.gram.base import EVERY, Gram, Selection
from gramian.runtime import Array, Floats


class ProjectedGram(Gram):
    """K @ projection: features of the rows, from their kernel values against landmarks."""

    def __init__(self, cross: Gram, projection: Floats) -> None:
        self.runtime, self.arrays, self.symmetric = cross.runtime, cross.arrays, False
        self.shape = cross.shape[0], projection.shape[1]
        self.cost = cross.cost + 0.04 * cross.shape[1]
        self._cross, self._projection = cross, projection
        self._on_back_end = self.arrays.put(projection)

    def _tile(self, rows: slice, cols: slice) -> Array:
        return self._cross.strip(rows) @ self._on_back_end[:, cols]

    def _tiling(self) -> tuple[list[slice], list[slice]]:
        return spans(self.shape[0], self.arrays.tile_side), [slice(0, self.shape[1])]

    def take(self, rows: Selection, cols: Selection | None = None) -> ProjectedGram:
        projection = self._projection[:, rows if cols is None else cols]
        return ProjectedGram(self._cross.take(rows, EVERY), projection)

    def matmul(self, V: Any) -> Floats:
        return self._cross.matmul(self._projection @ V)

    def rmatmul(self, V: Floats) -> Floats:
        return self._projection.T @ self._cross.rmatmul(V)


class LowRankGram(Gram):
    """F @ F.T for a factor F with one row of features for each point, or a part of it."""

    def __init__(self, left: Gram, right: Gram | None = None) -> None:
        self.runtime, self.arrays, self.symmetric = left.runtime, left.arrays, right is None
        self._left, self._right = left, right or left
        self.shape = left.shape[0], self._right.shape[0]
        self.cost = 0.04 * left.shape[1]

    def _tile(self, rows: slice, cols: slice) -> Array:
        left = self._left.strip(rows)
        same = self.symmetric and rows == cols
        return left @ (left if same else self._right.strip(cols)).T

    def diag(self) -> Floats:
        def norms(rows: slice) -> Floats:
            return self.arrays.get((self._left.strip(rows) ** 2).sum(1))

        parts = self.runtime.map(norms, spans(self.shape[0], self.arrays.tile_side))
        return np.concatenate(parts, dtype=np.float64)

    def take(self, rows: Selection, cols: Selection | None = None) -> LowRankGram:
        left = self._left.take(rows, EVERY)
        if cols is None and self.symmetric:
            return LowRankGram(left)
        return LowRankGram(left, self._right.take(rows if cols is None else cols, EVERY))

    def matmul(self, V: Any) -> Floats:
        return self._left.matmul(self._right.rmatmul(V))

    def rmatmul(self, V: Floats) -> Floats:
        return self._right.matmul(self._left.rmatmul(V))
