"""A model's centres, prepared once for all its predictions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian.compiler.plain_arrays import PlainArrays
from gramian.data.rows import Rows
from gramian.gram.lazy import KernelGram
from gramian.kernels.algebra import Sum
from gramian.kernels.base import Kernel
from gramian.kernels.decays import DecaySum, as_decays
from gramian.runtime import Floats, Runtime

# So many rows, or so many pairs of cells, take NumPy about as long as it takes to start a pass.
_FEW_ROWS, _FEW_CELLS = 8, 300_000

Product = Callable[[Rows, Any], Floats]


class Centres:
    """The columns of k(X, centres) for any X. Small jobs run in float64, and compile nothing.

    The way depends on the job's size alone, so that a call gives the same numbers every time.
    """

    def __init__(self, kernel: Kernel, rows: Rows, single: bool) -> None:
        self._kernel, self._rows, self._single = kernel, rows, single
        self._grams: dict[tuple[str, bool], KernelGram] = {}

    def product(self, count: int, runtime: Runtime) -> Product:
        """What gives k(X, centres) @ V, for a job of `count` rows in one batch or several."""
        length, width = (*self._rows.shape, 1)[:2]
        small = count <= _FEW_ROWS or count * length * (width + 10) <= _FEW_CELLS
        plain = small and runtime.device is None
        if plain and count <= _FEW_ROWS and self._split:
            return functools.partial(self._row_by_row, runtime)
        return self._by_tiles("all", self._kernel, plain, runtime)

    def _by_tiles(self, name: str, kernel: Kernel, plain: bool, runtime: Runtime) -> Product:
        gram = self._grams.get((name, plain))
        if gram is None or gram.runtime != runtime:
            single, back_end = (False, PlainArrays) if plain else (self._single, None)
            gram = KernelGram(kernel, self._rows, None, runtime, single, back_end)
            self._grams[name, plain] = gram
        return lambda rows, V: gram.beside(rows).matmul(V)

    @functools.cached_property
    def _split(self) -> tuple[DecaySum, Kernel | None] | None:
        """The summands that are exponentials, and the sum of the others."""
        kernel, rows = self._kernel, self._rows
        if len(rows.shape) < 2 or sp.issparse(rows) or 0 in rows.shape:
            return None
        summands = kernel.kernels if type(kernel) is Sum else (kernel,)
        with contextlib.suppress(ValueError, TypeError):
            terms = [as_decays(summand, rows) for summand in summands]
            others = [summand for summand, term in zip(summands, terms, strict=True) if not term]
            if exponentials := [term for term in terms if term]:
                return DecaySum(exponentials, rows), Sum.of(*others) if others else None
        return None

    def _row_by_row(self, runtime: Runtime, rows: Rows, V: Any) -> Floats:
        assert self._split
        exponentials, others = self._split
        # The kernel itself names a bad cell, and keeps the digits of rows that are far away.
        with contextlib.suppress(ValueError, TypeError), np.errstate(all="ignore"):
            product: Floats = exponentials.values(rows) @ V
            if others:
                product += self._by_tiles("others", others, True, runtime)(rows, V)
            if np.isfinite(product).all():
                return product
        return self._by_tiles("all", self._kernel, True, runtime)(rows, V)
