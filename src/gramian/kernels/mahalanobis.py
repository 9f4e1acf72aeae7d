"""The Gaussian kernel along directions that mix the columns."""

from __future__ import annotations

import dataclasses
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from gramian.data.rows import Rows, dense_numbers
from gramian.kernels.base import for_columns
from gramian.kernels.declarations import PROVEN_FROM_0_TO_1
from gramian.kernels.distance import DistanceKernel
from gramian.kernels.points import Points
from gramian.kernels.stationary import RBF
from gramian.kernels.tiles import overflow
from gramian.runtime import Array, Arrays, Floats


@dataclasses.dataclass(frozen=True, repr=False)
class Mahalanobis(DistanceKernel):
    """exp(-|matrix @ ((x - z) / lengthscale)|^2 / 2): an `RBF` on weighted sums of the columns.

    `learn_kernel` learns every entry of the matrix, and so finds directions that matter, such as
    the difference of two columns.

    Args:
        matrix: A row for each direction, with a weight for each column.
        lengthscale: A number, or one for each column.

    Examples:
        >>> Mahalanobis([[1, -1]])([[0, 0], [5, 5], [1, 0]])[0].round(3)
        array([1.   , 1.   , 0.607])
    """

    matrix: Sequence[Sequence[float]]
    lengthscale: float | Sequence[float] = 1.0
    _learnable = ("matrix", "lengthscale")
    _guarantees = PROVEN_FROM_0_TO_1
    _reads_slopes = True
    profile = RBF.profile

    def __post_init__(self) -> None:
        if isinstance(self.lengthscale, str):
            raise ValueError("The lengthscale of Mahalanobis is a number, or one for each column.")
        super().__post_init__()
        matrix = _checked(self.matrix)
        self._set(matrix=tuple(map(tuple, matrix.tolist())), _matrix=matrix)

    def _weights(self, width: int) -> Floats:
        """The matrix with the lengthscales taken into it."""
        matrix: Floats = self.__dict__["_matrix"]
        if matrix.shape[1] != width:
            raise ValueError(
                f"Mahalanobis has {matrix.shape[1]} weights in each row of its matrix, but the "
                f"data has {width} columns."
            )
        return matrix / for_columns(self, "lengthscale", width)

    def _column_factors(self, width: int) -> Floats:
        return self._weights(width)

    def _factors(self, width: int) -> Floats:
        return np.ones(())

    @np.errstate(over="ignore", invalid="ignore")
    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        given = dense_numbers(rows)
        weights = self._weights(given.shape[1])
        # Centring comes first, since a large offset would cost the sums their digits.
        centre = anchor.parts[0].shared if anchor else self._centre(given)
        shifted = np.subtract(given, 0.0 if centre is None else centre, dtype=float)
        if not np.isfinite(sums := shifted @ weights.T).all():
            raise overflow(self)
        points = super()._prepare(sums, arrays, anchor)
        points.parts = (Points((shifted,), shared=centre),)
        return points

    def _chain(self, a: Points, b: Points, slopes: Array, arrays: Arrays) -> list[Any]:
        u, v, (x,), (z,) = a.values[0], b.values[0], a.parts[0].values, b.parts[0].values
        # With u = W x and v = W z, the derivative of |u - v|^2 by W is 2 (u - v) (x - z)'.
        by_u = arrays.get(u * slopes.sum(1)[:, None] - slopes @ v)
        by_v = arrays.get(v * slopes.sum(0)[:, None] - slopes.T @ u)
        by_matrix = 2 * (by_u.T @ x + by_v.T @ z) / np.asarray(self.lengthscale)
        return [by_matrix, self._by_lengthscale((by_matrix * self.__dict__["_matrix"]).sum(0))]


def _checked(value: Any) -> Floats:
    try:
        matrix = np.asarray(value)
    except ValueError:
        matrix = np.empty(0)
    numeric = matrix.ndim == 2 and matrix.size and matrix.dtype.kind in "fiu"
    if not (numeric and np.isfinite(matrix).all()):
        raise ValueError(
            "matrix must be rows of finite numbers, all of one length, such as [[1, 0], [0, 1]], "
            f"not {reprlib.repr(value)}."
        )
    return matrix.astype(np.float64)
