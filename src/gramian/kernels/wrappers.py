"""Kernels that change what another kernel sees: some columns, warped rows, unit norms."""

from __future__ import annotations

import contextlib
import math
import numbers
import re
import reprlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.compiler.spans import spans
from gramian.data.rows import Rows, as_rows, for_user, select
from gramian.kernels.algebra import OnePart, operand
from gramian.kernels.base import Kernel
from gramian.kernels.custom import function_name
from gramian.kernels.declarations import PROVEN_NON_NEGATIVE
from gramian.kernels.points import SINGLE_REACH, Points, squared_norms
from gramian.runtime import Array, Arrays, Floats

_DIAGONAL_BLOCK = 128


class View(OnePart):
    """The inner kernel, on `_view(rows)`. Its points are the inner kernel's own."""

    _guarantees = PROVEN_NON_NEGATIVE

    @property
    def largest_value(self) -> float:
        return self.kernel.largest_value

    def _view(self, rows: Rows) -> Rows:
        raise NotImplementedError

    @contextlib.contextmanager
    def _viewing(self, rows: Rows) -> Iterator[Rows]:
        yield self._view(rows)

    def _resolve(self, rows: Rows, weights: Floats | None) -> Kernel:
        if "auto" not in self.get_params().values():
            return self
        with self._viewing(rows) as view:
            return self._with_parts([self.kernel._resolve(view, weights)])

    def _recentred(self, rows: Rows) -> Kernel:
        with self._viewing(rows) as view:
            return self._with_parts([self.kernel._recentred(view)])

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        with self._viewing(rows) as view:
            return self.kernel._prepare(view, arrays, anchor)

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        return self.kernel._tile(a, b, arrays)

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        return self.kernel._diagonal(a, arrays)

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        return self.kernel._gradient(a, b, weights, arrays)

    def _feature_count(self, rows: Rows) -> int | None:
        return self.kernel._feature_count(self._view(rows[:2]))

    def _features(self, rows: Rows) -> Floats:
        with self._viewing(rows) as view:
            return self.kernel._features(view)


@dataclass(frozen=True, repr=False)
class On(View):
    kernel: Kernel
    columns: tuple[str | int, ...]
    _structural = ("kernel", "columns")

    def __post_init__(self) -> None:
        valid = all(isinstance(key, str) or _is_position(key) for key in self.columns)
        if not (valid and 0 < len(self.columns) == len(set(self.columns))):
            raise ValueError(
                ".on() takes one or more different column names or positions, not "
                f"{reprlib.repr(list(self.columns))}."
            )
        self._set(columns=tuple(str(k) if isinstance(k, str) else int(k) for k in self.columns))

    def __repr__(self) -> str:
        columns = list(self.columns) if len(self.columns) > 1 else self.columns[0]
        return f"{operand(self.kernel)}.on({columns!r})"

    def _view(self, rows: Rows) -> Rows:
        return select(rows, self.columns)

    @contextlib.contextmanager
    def _viewing(self, rows: Rows) -> Iterator[Rows]:
        view = self._view(rows)
        with numbered_as(self.columns):
            yield view


@contextlib.contextmanager
def numbered_as(columns: Sequence[str | int]) -> Iterator[None]:
    """An error about selected columns counts only those, but the user counts all of them."""
    try:
        yield
    except (TypeError, ValueError) as error:
        found = re.match(r"Column (\d+)", str(error))
        if found and int(found[1]) < len(columns):
            error.args = (f"Column {columns[int(found[1])]}{str(error)[found.end() :]}",)
        raise


@dataclass(frozen=True, repr=False)
class Warped(View):
    kernel: Kernel
    function: Callable[[Any], Any]
    _structural = ("kernel", "function")

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f".warp() takes a function, not {self.function!r}.")

    def __repr__(self) -> str:
        return f"{operand(self.kernel)}.warp({function_name(self.function)})"

    def _view(self, rows: Rows) -> Rows:
        warped = as_rows(self.function(for_user(rows).copy()))
        if warped.shape[0] != rows.shape[0]:
            raise ValueError(
                f"The warp {function_name(self.function)} turned {rows.shape[0]} rows into "
                f"{warped.shape[0]}. It must return one row for each row."
            )
        return warped


@dataclass(frozen=True, repr=False)
class Normalized(OnePart):
    kernel: Kernel
    _guarantees = PROVEN_NON_NEGATIVE

    @property
    def largest_value(self) -> float:
        # By the Cauchy-Schwarz inequality, which an indefinite kernel need not obey.
        return math.inf if self.psd == "unknown" else 1.0

    def __repr__(self) -> str:
        return f"{operand(self.kernel)}.normalized()"

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        inner = self.kernel._prepare(rows, arrays, anchor.parts[0] if anchor else None)
        squares = arrays.get(self.kernel._diagonal(inner, arrays))
        if (squares < 0).any():
            raise ValueError(f"{self.kernel} cannot be normalized: k(x, x) is negative for a row.")
        points = Points.of_parts((inner,))
        # A square of 0 may be one that float32 has lost.
        points.needs_double |= bool((squares < 1 / SINGLE_REACH).any())
        points.values = (arrays.put(inverse_roots(squares)),)
        return points

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        tile = self.kernel._tile(a.parts[0], b.parts[0], arrays)
        tile *= a.values[0][:, None]
        tile *= b.values[0]
        return tile

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        return arrays.put(a.values[0] > 0)

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        scaled = weights * a.values[0][:, None] * b.values[0]
        totals = self.kernel._gradient(a.parts[0], b.parts[0], scaled, arrays)
        contributions = weights * self._tile(a, b, arrays)
        for points, axis in ((a, 1), (b, 0)):
            # The norms depend on the parameters too, through the diagonal of their own tile.
            pull = arrays.get(-0.5 * contributions.sum(axis) * points.values[0] ** 2)
            for rows in spans(len(pull), _DIAGONAL_BLOCK):
                inner, diagonal = points.parts[0][rows], arrays.put(np.diag(pull[rows]))
                through_norms = self.kernel._gradient(inner, inner, diagonal, arrays)
                totals = [total + more for total, more in zip(totals, through_norms, strict=True)]
        return totals

    def _feature_count(self, rows: Rows) -> int | None:
        return self.kernel._feature_count(rows)

    def _features(self, rows: Rows) -> Floats:
        features = self.kernel._features(rows)
        return np.asarray(features * inverse_roots(np.square(features).sum(axis=1))[:, None])

    def _sparse_features(self, rows: Rows) -> Any:
        if (features := self.kernel._sparse_features(rows)) is None:
            return None
        return (features * inverse_roots(squared_norms(features))[:, None]).tocsr()


def _is_position(key: object) -> bool:
    # Larger integers can share a hash, and then take quadratic time to put in a set.
    return isinstance(key, numbers.Integral) and not isinstance(key, bool) and abs(int(key)) < 2**60


@np.errstate(divide="ignore", invalid="ignore")
def inverse_roots(squares: Any) -> Any:
    """0 for a row with no norm, or one so small that the product of two would overflow."""
    return np.where(squares > np.finfo(squares.dtype).tiny, 1 / np.sqrt(squares), 0)
