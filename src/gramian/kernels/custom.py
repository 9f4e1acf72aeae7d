"""Kernels whose values come from the user: a function, or a matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian.compiler.spans import spans
from gramian.data.rows import Rows, for_user, object_array
from gramian.kernels.base import Kernel
from gramian.kernels.declarations import Psd
from gramian.kernels.points import Points
from gramian.runtime import Array, Arrays, Floats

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
        pairs: Whether the function takes one pair of rows and returns one number instead. That is
            far slower.

    Examples:
        >>> def same_start(X, Z):
        ...     return [[x[0] == z[0] for z in Z] for x in X]
        >>> Custom(same_start, psd=True)(["ant", "bee"], ["ape"])
        array([[1.],
               [0.]])
    """

    function: Callable[[Any, Any], Any]
    declared: bool
    pairs: bool = False

    def __init__(
        self, function: Callable[[Any, Any], Any], psd: bool = False, pairs: bool = False
    ) -> None:
        if not callable(function) or not isinstance(psd, bool) or not isinstance(pairs, bool):
            raise ValueError(
                "Custom takes a function of two blocks of rows. psd and pairs are True or False."
            )
        self._set(function=function, declared=psd, pairs=pairs)

    _structural = ("function", "declared", "pairs")

    def __repr__(self) -> str:
        options = ", psd=True" * self.declared + ", pairs=True" * self.pairs
        return f"Custom({function_name(self.function)}{options})"

    @property
    def psd(self) -> Psd:
        return "declared" if self.declared else "unknown"

    def _with_values(self, values: Any) -> Kernel:
        return self

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        items = for_user(rows)
        if isinstance(items, list):
            items = object_array(items)
        return Points((items,), cost=5000.0 if self.pairs else 100.0, needs_double=True)

    def _block(self, X: Any, Z: Any) -> Floats:
        shape = X.shape[0], Z.shape[0]
        # The function gets copies, so that it cannot spoil the rows for the next tile.
        X, Z = (list(rows) if rows.ndim == 1 else rows.copy() for rows in (X, Z))
        if self.pairs:
            others = _one_by_one(Z)
            values: Any = [[_number(self.function(x, z)) for z in others] for x in _one_by_one(X)]
        else:
            values = self.function(X, Z)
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


def _one_by_one(rows: Any) -> list[Any]:
    return [rows[[k]] for k in range(rows.shape[0])] if sp.issparse(rows) else list(rows)


def _number(value: Any) -> float:
    return float(np.asarray(value.toarray() if sp.issparse(value) else value).item())


def of_blocks_or_pairs(function: Callable[[Any, Any], Any], rows: Rows) -> Custom:
    """The kernel of a function that takes either, as a trial on a few of these rows shows.

    Given blocks, a function of one pair may return a matrix of the right shape with wrong numbers,
    as x @ z.T / (norm(x) * norm(z)) does. Its entries then depend on the rest of the block.
    """
    by_blocks, by_pairs = Custom(function), Custom(function, pairs=True)
    picks = np.linspace(0, rows.shape[0] - 1, 5).astype(np.intp)
    X, Z = rows[picks[:2]], rows[picks[2:]]
    whole = failure = None
    # Whatever a function makes of the wrong kind of argument is no fault of it.
    with np.errstate(all="ignore"):
        try:
            whole = by_blocks(X, Z)
            entries = [
                [by_blocks(X[i : i + 1], Z[j : j + 1]).item() for j in range(3)] for i in (0, 1)
            ]
            if np.allclose(whole, entries, rtol=0, atol=1e-4 * np.abs(whole).max()):
                return by_blocks
        except Exception as error:
            failure = error
        try:
            by_pairs(X, Z)
        except Exception as error:
            if failure is None or whole is not None:
                return by_blocks
            failure.add_note(f"That was for two blocks of rows. For one pair of rows: {error!r}")
            raise failure from None
    return by_pairs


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
