"""The Gaussian kernel along directions that mix the columns."""

from __future__ import annotations

import dataclasses
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from gramian.kernels.base import for_columns
from gramian.kernels.declarations import PROVEN_FROM_0_TO_1
from gramian.kernels.distance import MappedDistanceKernel
from gramian.kernels.points import Points
from gramian.kernels.stationary import RBF
from gramian.runtime import Array, Arrays, Floats


@dataclasses.dataclass(frozen=True, repr=False)
class Mahalanobis(MappedDistanceKernel):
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
    profile = RBF.profile

    def __post_init__(self) -> None:
        if isinstance(self.lengthscale, str):
            raise ValueError("The lengthscale of Mahalanobis is a number, or one for each column.")
        super().__post_init__()
        matrix = _checked(self.matrix)
        self._set(matrix=tuple(map(tuple, matrix.tolist())), _matrix=matrix)

    def _coordinates(self, rows: Any) -> Any:
        matrix, width = self.__dict__["_matrix"], rows.shape[1]
        if matrix.shape[1] != width:
            raise ValueError(
                f"Mahalanobis has {matrix.shape[1]} weights in each row of its matrix, but the "
                f"data has {width} columns."
            )
        return rows @ (matrix / for_columns(self, "lengthscale", width)).T

    def _inverse_lengthscales(self, width: int) -> Floats:
        return np.ones(())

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
