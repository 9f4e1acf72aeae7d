"""The Gram matrix of a kernel on rows of data, computed tile by tile when it is needed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gramian.compiler.arrays import FEW_VECTORS
from gramian.data.rows import as_rows
from gramian.gram.base import Gram, Selection
from gramian.kernels.base import Kernel
from gramian.kernels.fusion import Fusion, compiles, part_at
from gramian.kernels.points import Points
from gramian.kernels.tiles import prepare_beside
from gramian.kernels.tracing import summands
from gramian.runtime import Array, Arrays, Floats, Indices, Runtime

if TYPE_CHECKING:
    from gramian.gram.fused import Fused

# Up to this many nanoseconds, computing an entry again is quicker than using its mirror image.
_CHEAP = 0.8


class KernelGram(Gram):
    """k(X, Z), or the symmetric k(X, X) without Z.

    Args:
        kernel: Any "auto" in it is resolved on Z, or on X without Z.
        single: Whether float32 tiles are welcome. They are used only where the kernel's
            coordinates fit them; sums are accumulated in float64 either way.
        back_end: Gives the arrays for a precision, if they are not the runtime's.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Any,
        Z: Any = None,
        runtime: Runtime | None = None,
        single: bool = False,
        back_end: Callable[[bool], Arrays] | None = None,
    ) -> None:
        self.runtime = runtime or Runtime()
        self._anchor_rows = as_rows(X if Z is None else Z)
        self.kernel = kernel._resolve(self._anchor_rows, None)
        back_end = back_end or self.runtime.arrays
        self.arrays = back_end(single)
        self._anchor = self.kernel._prepare(self._anchor_rows, self.arrays, None)
        if self.arrays.single and self._anchor.needs_double:
            self.arrays = back_end(False)
            self._anchor = self.kernel._prepare(self._anchor_rows, self.arrays, None)
        self.cost = self._anchor.cost * (1 if self.arrays.single else 2)
        self._rows = self._cols = self._anchor
        self.shape = (self._anchor_rows.shape[0],) * 2
        self.symmetric = True
        self._summands = summands(self.kernel) if self.arrays.compiles else []
        # Beside compiled summands, the others are added tile by tile, and slow only themselves.
        self._rest = dict.fromkeys(own for own in self._summands if not compiles(own, self._anchor))
        # If there is one, it holds the positions of a submatrix, and the points stay whole.
        self._compiled = self._fuse(self._anchor, self.shape[0], np.arange(self.shape[1]))
        self._remake: Callable[[], KernelGram] = functools.partial(
            KernelGram, self.kernel, self._anchor_rows, None, self.runtime
        )
        if Z is not None:
            self.__dict__ = self.beside(X).__dict__

    def _fuse(self, rows: Points, count: int, columns: Indices) -> Fused | None:
        if not (compiled := [own for own in self._summands if own not in self._rest]):
            return None
        from gramian.gram.fused import Fused, Programs

        fusion = Fusion(compiled, rows, self._cols)
        programs = Programs(fusion, self.arrays, self.runtime, max(self.cost, 0.1))
        return Fused(programs, np.arange(count), columns)

    def beside(self, X: Any) -> KernelGram:
        """New rows against the same columns, which are not prepared again."""
        rows = as_rows(X)
        points = prepare_beside(self.kernel, rows, self._anchor_rows, self._anchor, self.arrays)
        gram = self._with(points, self._cols, (rows.shape[0], self.shape[1]), False)
        gram._compiled = self._compiled and self._fuse(
            points, rows.shape[0], self._compiled.columns
        )
        remake = self._remake
        gram._remake = lambda: remake().beside(rows)
        return gram

    def take(self, rows: Selection, cols: Selection | None = None) -> KernelGram:
        symmetric = self.symmetric and cols is None
        columns = rows if cols is None else cols
        if self._compiled:
            fused = self._compiled.take(rows, columns)
            shape = len(fused.rows), len(fused.columns)
            gram = self._with(self._rows, self._cols, shape, symmetric)
            gram._compiled = fused
        else:
            shape = selected(rows, self.shape[0]), selected(columns, self.shape[1])
            points = self._rows[rows]
            gram = self._with(
                points, points if symmetric else self._cols[columns], shape, symmetric
            )
        gram._remake = lambda: self.in_double().take(rows, cols)
        return gram

    def _with(
        self, rows: Points, cols: Points, shape: tuple[int, int], symmetric: bool
    ) -> KernelGram:
        gram = object.__new__(type(self))
        gram.__dict__.update(self.__dict__)
        gram.__dict__.pop("_double", None)
        gram._rows, gram._cols, gram.shape, gram.symmetric = rows, cols, shape, symmetric
        return gram

    def in_double(self) -> KernelGram:
        if self.arrays.single and "_double" not in self.__dict__:
            self._double = self._remake()
        return self._double if self.arrays.single else self

    @property
    def _fused(self) -> Fused | None:
        """The compiled form, if it is all of the kernel."""
        return None if self._rest else self._compiled

    def _points(self, rows: slice, cols: slice) -> tuple[Points, Points]:
        if self._compiled:
            return self._rows[self._compiled.rows[rows]], self._cols[self._compiled.columns[cols]]
        return self._rows[rows], self._cols[cols]

    def _tile(self, rows: slice, cols: slice) -> Array:
        if not self._compiled:
            return self.kernel._tile(*self._points(rows, cols), self.arrays)
        part = self._compiled.take(rows, cols)
        tile = part.fill(self.arrays.empty(len(part.rows), len(part.columns)), False)
        for summand in self._rest:
            a, b = part_at(self._rows, summand.path), part_at(self._cols, summand.path)
            tile += summand.kernel._tile(a[part.rows], b[part.columns], self.arrays)
        return tile

    def strip(self, rows: slice, spent: Array | None = None) -> Array:
        if not self._fused or spent is None:
            return super().strip(rows)
        part = self._fused.take(rows, slice(0, self.shape[1]))
        if len(spent) < len(part.rows):
            return super().strip(rows)
        return part.fill(spent[: len(part.rows)], False)

    def _fill(self, out: Floats) -> None:
        if not self._fused:
            return super()._fill(out)
        self._fused.fill(out, self.symmetric)
        return None

    def _fill_corners(self, out: Floats, split: int) -> None:
        if not self._fused:
            return super()._fill_corners(out, split)
        self._fused.fill(out, True, (slice(0, split), slice(split, len(out))))
        return None

    def matmul(self, V: Any) -> Floats:
        # A pass uses an entry's mirror image only for a few vectors. BLAS does so for any number.
        many = V.ndim == 2 and V.shape[1] > FEW_VECTORS
        if not self._fused or (many and self.symmetric and self.cost > _CHEAP):
            return super().matmul(V)
        return self._fused.matmul(V, self.symmetric)

    def blocks_matmul(self, blocks: list[tuple[slice, slice]], V: Floats) -> Floats:
        if self._fused and V.shape[1] <= FEW_VECTORS:
            return self._fused.blocks_matmul(blocks, V)
        return super().blocks_matmul(blocks, V)

    def rmatmul(self, V: Floats) -> Floats:
        return self._fused.rmatmul(V) if self._fused else super().rmatmul(V)

    def diag(self) -> Floats:
        if not self._compiled:
            return np.array(self.arrays.get(self.kernel._diagonal(self._rows, self.arrays)), float)
        # Submatrices share the points, so the diagonal of them all is worked out once.
        programs = self._compiled.programs
        if programs.diagonal is None:
            programs.diagonal = np.asarray(self.kernel._diagonal(self._rows, self.arrays), float)
        return programs.diagonal[self._compiled.rows]

    def gradient(self, W: Floats) -> list[Any]:
        """sum(W * dK/dp) for each learnable parameter p, in the order of `Kernel._slots`."""
        if self._fused and self._fused.programs.fusion.differentiable:
            return self._fused.gradient(W, self.symmetric)

        def contract(place: tuple[slice, slice]) -> list[Any]:
            rows, cols = place
            weights = W[rows, cols]
            if self.symmetric and rows != cols:
                weights = weights + W[cols, rows].T
            a, b = self._points(rows, cols)
            return self.kernel._gradient(a, b, self.arrays.put(weights), self.arrays)

        places = [(r, c) for r, c in self.tiles() if not self.symmetric or c.start <= r.start]
        return list(self.runtime.total(contract, places))


def selected(selection: Selection, length: int) -> int:
    """How many of `length` items a selection picks."""
    return len(range(length)[selection] if isinstance(selection, slice) else selection)
