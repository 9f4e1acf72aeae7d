"""The Gram matrix of a kernel on rows of data, computed tile by tile when it is needed."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gramian.data.rows import as_rows
from gramian.gram.base import Gram, Selection
from gramian.kernels.base import Kernel
from gramian.kernels.points import Points
from gramian.kernels.tiles import prepare_beside
from gramian.runtime import Array, Floats, Runtime


class KernelGram(Gram):
    """k(X, Z), or the symmetric k(X, X) without Z.

    Args:
        kernel: Any "auto" in it is resolved on Z, or on X without Z.
        single: Whether float32 tiles are welcome. They are used only where the kernel's
            coordinates fit them; sums are accumulated in float64 either way.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Any,
        Z: Any = None,
        runtime: Runtime | None = None,
        single: bool = False,
    ) -> None:
        self.runtime = runtime or Runtime()
        self._anchor_rows = as_rows(X if Z is None else Z)
        self.kernel = kernel._resolve(self._anchor_rows, None)
        self.arrays = self.runtime.arrays(single)
        self._anchor = self.kernel._prepare(self._anchor_rows, self.arrays, None)
        if self.arrays.single and self._anchor.needs_double:
            self.arrays = self.runtime.arrays()
            self._anchor = self.kernel._prepare(self._anchor_rows, self.arrays, None)
        self.cost = self._anchor.cost * (1 if self.arrays.single else 2)
        self._rows = self._cols = self._anchor
        self.shape = (self._anchor_rows.shape[0],) * 2
        self.symmetric = True
        self._remake: Callable[[], KernelGram] = functools.partial(
            KernelGram, self.kernel, self._anchor_rows, None, self.runtime
        )
        if Z is not None:
            self.__dict__ = self.beside(X).__dict__

    def beside(self, X: Any) -> KernelGram:
        """New rows against the same columns, which are not prepared again."""
        rows = as_rows(X)
        points = prepare_beside(self.kernel, rows, self._anchor_rows, self._anchor, self.arrays)
        gram = self._with(points, self._cols, (rows.shape[0], self.shape[1]), False)
        remake = self._remake
        gram._remake = lambda: remake().beside(rows)
        return gram

    def take(self, rows: Selection, cols: Selection | None = None) -> KernelGram:
        row_points = self._rows[rows]
        symmetric = self.symmetric and cols is None
        columns = rows if cols is None else cols
        shape = selected(rows, self.shape[0]), selected(columns, self.shape[1])
        gram = self._with(
            row_points, row_points if symmetric else self._cols[columns], shape, symmetric
        )
        gram._remake = lambda: self.in_double().take(rows, cols)
        return gram

    def _with(
        self, rows: Points, cols: Points, shape: tuple[int, int], symmetric: bool
    ) -> KernelGram:
        gram = copy.copy(self)
        gram.__dict__.pop("_double", None)
        gram._rows, gram._cols, gram.shape, gram.symmetric = rows, cols, shape, symmetric
        return gram

    def in_double(self) -> KernelGram:
        if self.arrays.single and "_double" not in self.__dict__:
            self._double = self._remake()
        return self._double if self.arrays.single else self

    def _tile(self, rows: slice, cols: slice) -> Array:
        return self.kernel._tile(self._rows[rows], self._cols[cols], self.arrays)

    def diag(self) -> Floats:
        diagonal = self.kernel._diagonal(self._rows, self.arrays)
        return np.array(self.arrays.get(diagonal), dtype=np.float64)

    def gradient(self, W: Floats) -> list[Any]:
        """sum(W * dK/dp) for each parameter p in `kernel._learnable_names()`."""

        def contract(place: tuple[slice, slice]) -> list[Any]:
            rows, cols = place
            weights = W[rows, cols]
            if self.symmetric and rows != cols:
                weights = weights + W[cols, rows].T
            a, b = self._rows[rows], self._cols[cols]
            return self.kernel._gradient(a, b, self.arrays.put(weights), self.arrays)

        places = [(r, c) for r, c in self.tiles() if not self.symmetric or c.start <= r.start]
        return list(self.runtime.total(contract, places))


def selected(selection: Selection, length: int) -> int:
    """How many of `length` items a selection picks."""
    return len(range(length)[selection] if isinstance(selection, slice) else selection)
