"""A model's centres, prepared once for all its predictions."""

from __future__ import annotations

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
from gramian.kernels.distance import DistanceKernel
from gramian.kernels.row_form import RowForm
from gramian.kernels.tracing import Summand, summands
from gramian.kernels.wrappers import On
from gramian.runtime import Floats, Runtime

# So many rows, or so many pairs of cells, take NumPy about as long as it takes to start a pass.
_FEW_ROWS, _FEW_CELLS = 8, 300_000
# So many comparisons at a time stay in the second-level cache.
_CELLS = 2**16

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
        if are_few_rows(count, runtime) and self._split:
            return functools.partial(self._row_by_row, runtime)
        small = count <= _FEW_ROWS or count * length * (width + 10) <= _FEW_CELLS
        plain = small and runtime.device is None
        return self._by_tiles("all", self._kernel, plain, runtime)

    def _by_tiles(self, name: str, kernel: Kernel, plain: bool, runtime: Runtime) -> Product:
        gram = self._grams.get((name, plain))
        if gram is None or gram.runtime != runtime:
            single, back_end = (False, PlainArrays) if plain else (self._single, None)
            gram = KernelGram(kernel, self._rows, None, runtime, single, back_end)
            self._grams[name, plain] = gram
        return lambda rows, V: gram.beside(rows).matmul(V)

    @functools.cached_property
    def _split(self) -> tuple[RowForm, Kernel | None] | None:
        """The summands that go row by row, and the sum of the others."""
        rows = self._rows
        if len(rows.shape) < 2 or sp.issparse(rows) or 0 in rows.shape:
            return None
        parts = summands(self._kernel)
        if not (chosen := [part for part in parts if takes_any_finite_row(part)]):
            return None
        others = [part.kernel for part in parts if not takes_any_finite_row(part)]
        return RowForm(chosen, rows, _CELLS), Sum.of(*others) if others else None

    @np.errstate(all="ignore")
    def _row_by_row(self, runtime: Runtime, rows: Rows, V: Any) -> Floats:
        assert self._split
        form, others = self._split
        product: Floats = np.vstack([form(row) for row in form.numbers(rows)[:, None]]) @ V
        if not np.isfinite(product).all():
            # Tiles clip a row that is so far away that its squares overflow.
            return self._by_tiles("all", self._kernel, True, runtime)(rows, V)
        if others:
            product += self._by_tiles("others", others, True, runtime)(rows, V)
        return product


def are_few_rows(count: int, runtime: Runtime) -> bool:
    """Whether so many rows are best predicted one at a time, by a `RowForm`."""
    return 0 < count <= _FEW_ROWS and runtime.device is None


def takes_any_finite_row(summand: Summand) -> bool:
    """A `RowForm` checks nothing else: neither signs, nor norms, nor what a warp returns."""
    return bool(summand.formula and summand.leaves) and all(
        isinstance(leaf.kernel, DistanceKernel)
        and leaf.kernel.metric.signed
        and all(isinstance(view, On) for view in leaf.views)
        for leaf in summand.leaves
    )
