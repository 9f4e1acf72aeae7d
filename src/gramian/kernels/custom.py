"""Kernels whose values come from the user: a function, or a matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian.data.rows import Rows, for_user, object_array
from gramian.kernels.base import Kernel, Psd
from gramian.kernels.points import Points
from gramian.runtime import Array, Arrays, Floats
from gramian.runtime.spans import spans

# A diagonal is read from square blocks: small ones waste few entries, yet save most calls.
_DIAGONAL_BLOCK = 16


def function_name(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", f"<{type(function).__name__}>"))


@dataclass(frozen=True, repr=False, init=False)
class Custom(Kernel):
    """A kernel of your own, for any kind of object.

    Args:
        function: `function(X, Z)` returns the `len(X)` by `len(Z)` block of values. It receives
            float64 matrices for numbers and lists for other objects, and may be called from
            several threads at once.
        psd: Whether you vouch that it is positive semi-definite.

    Examples:
        >>> def same_start(X, Z):
        ...     return [[x[0] == z[0] for z in Z] for x in X]
        >>> Custom(same_start, psd=True)(["ant", "bee"], ["ape"])
        array([[1.],
               [0.]])
    """

    function: Callable[[Any, Any], Any]
    declared: bool

    def __init__(self, function: Callable[[Any, Any], Any], psd: bool = False) -> None:
        if not callable(function) or not isinstance(psd, bool):
            raise ValueError(
                "Custom takes a function of two blocks of rows, and psd=True or False."
            )
        self._set(function=function, declared=psd)

    _structural = ("function", "declared")

    def __repr__(self) -> str:
        return f"Custom({function_name(self.function)}{', psd=True' * self.declared})"

    @property
    def psd(self) -> Psd:
        return "declared" if self.declared else "unknown"

    def _with_values(self, values: Any) -> Kernel:
        return self

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        items = for_user(rows)
        if isinstance(items, list):
            items = object_array(items)
        return Points((items,), cost=100.0, needs_double=True)

    def _block(self, X: Any, Z: Any) -> Floats:
        shape = X.shape[0], Z.shape[0]
        # The function gets copies, so that it cannot spoil the rows for the next tile.
        values = self.function(*(list(rows) if rows.ndim == 1 else rows.copy() for rows in (X, Z)))
        block = np.array(values.toarray() if sp.issparse(values) else values, float, order="C")
        if block.shape != shape:
            raise ValueError(
                f"{self} returned shape {block.shape} for {shape[0]} and {shape[1]} rows. The "
                f"function takes two blocks of rows and must return a {shape} matrix."
            )
        if not np.isfinite(block).all():
            raise ValueError(f"{self} returned NaN or infinity. Its values must be finite.")
        return block

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        return arrays.put(self._block(a.values[0], b.values[0]))

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        (items,) = a.values
        diagonal = np.empty(items.shape[0])
        for rows in spans(len(diagonal), _DIAGONAL_BLOCK):
            diagonal[rows] = self._block(items[rows], items[rows]).diagonal()
        return arrays.put(diagonal)


@dataclass(frozen=True, repr=False)
class Precomputed(Kernel):
    """What `kernel="precomputed"` resolves to: it looks values up in `MatrixRows`."""

    def __repr__(self) -> str:
        return "precomputed"

    @property
    def psd(self) -> Psd:
        return "unknown"

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        if not hasattr(rows, "positions"):
            raise ValueError("A precomputed kernel has no formula to evaluate on rows of data.")
        return Points((rows.positions,), (), (rows.matrix, anchor is None), 1.0, needs_double=True)

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        matrix, _ = a.shared
        if matrix is None:
            raise ValueError("A model keeps no precomputed matrix, so this needs the real kernel.")
        return arrays.put(matrix[np.ix_(a.values[0], b.values[0])])

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        matrix, is_training = a.shared
        if matrix is None or not is_training:
            raise ValueError("This needs k(x, x) for new rows, which a precomputed matrix lacks.")
        return arrays.put(matrix[a.values[0], a.values[0]])
