"""Kernels that are a profile of a distance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import scipy.sparse as sp

from gramian.data.rows import Rows, column_name, dense_numbers, numbers
from gramian.kernels.base import Kernel
from gramian.kernels.declarations import PROVEN_FROM_0_TO_1, Guarantees, parameter
from gramian.kernels.distance import DistanceKernel
from gramian.kernels.points import Points
from gramian.runtime import Array, Arrays, Floats
from gramian.runtime.arguments import positive
from gramian.runtime.arrays import absolute_difference
from gramian.runtime.loops import Formula, formula
from gramian.runtime.scalars import at_least, exp, like, sqrt

Lengthscale = float | Sequence[float] | Literal["auto"]


@formula
def gaussian(s: Any) -> Any:
    return exp(like(s, -0.5) * s)


@formula
def gaussian_slope(s: Any) -> Any:
    return like(s, -0.5) * gaussian(s)


@dataclass(frozen=True, repr=False)
class RBF(DistanceKernel):
    """exp(-r^2 / 2), where r is the Euclidean norm of (x - z) / lengthscale.

    scikit-learn's `gamma` is 1 / (2 lengthscale^2).

    Args:
        lengthscale: A number, one for each column, or "auto": sqrt(summed column variances / 2).

    Examples:
        >>> RBF(1)([0, 1, 3])[0].round(6)
        array([1.      , 0.606531, 0.011109])
    """

    lengthscale: Lengthscale = "auto"
    _guarantees = PROVEN_FROM_0_TO_1
    _profile = staticmethod(gaussian)
    _slope = staticmethod(gaussian_slope)
    _log_slope = -0.5


@formula
def matern_half(s: Any) -> Any:
    return exp(-sqrt(s))


@formula
def matern_half_slope(s: Any) -> Any:
    # The slope is infinite at 0, where every term that it multiplies is 0.
    return like(s, -0.5) * matern_half(s) / at_least(sqrt(s), 1e-15)


@formula
def _within_reach(s: Any) -> Any:
    # The compiled exp levels off just above 0, where a growing factor would lift it again.
    return -at_least(-s, -1e5)


@formula
def matern_three_halves(s: Any) -> Any:
    r = sqrt(like(s, 3) * _within_reach(s))
    return (like(s, 1) + r) * exp(-r)


@formula
def matern_three_halves_slope(s: Any) -> Any:
    return like(s, -1.5) * exp(-sqrt(like(s, 3) * s))


@formula
def matern_five_halves(s: Any) -> Any:
    square = like(s, 5) * _within_reach(s)
    r = sqrt(square)
    return (like(s, 1) + r + like(s, 1 / 3) * square) * exp(-r)


@formula
def matern_five_halves_slope(s: Any) -> Any:
    r = sqrt(like(s, 5) * _within_reach(s))
    return like(s, -5 / 6) * (like(s, 1) + r) * exp(-r)


_MATERN: dict[float, tuple[Formula, Formula]] = {
    0.5: (matern_half, matern_half_slope),
    1.5: (matern_three_halves, matern_three_halves_slope),
    2.5: (matern_five_halves, matern_five_halves_slope),
}


@dataclass(frozen=True, repr=False)
class Matern(DistanceKernel):
    """exp(-t), (1 + t) exp(-t) or (1 + t + t^2 / 3) exp(-t), with t = sqrt(2 nu) r.

    Args:
        lengthscale: As for `RBF`, which also defines r.
        nu: The smoothness: 0.5, 1.5 or 2.5.
    """

    lengthscale: Lengthscale = "auto"
    nu: float = 1.5
    _guarantees = PROVEN_FROM_0_TO_1

    def __post_init__(self) -> None:
        super().__post_init__()
        if positive("nu", self.nu) not in _MATERN:
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5, not {self.nu}.")
        profile, slope = _MATERN[self.nu]
        self._set(nu=float(self.nu), _profile=profile, _slope=slope)

    @property
    def _smooth(self) -> bool:
        return self.nu > 1


@formula
def decay(s: Any) -> Any:
    return exp(-s)


@formula
def decay_slope(s: Any) -> Any:
    return -exp(-s)


@dataclass(frozen=True, repr=False)
class Laplacian(DistanceKernel):
    """exp(-sum |x - z| / lengthscale).

    Args:
        lengthscale: A number, one for each column, or "auto": the summed standard deviations.
    """

    lengthscale: Lengthscale = "auto"
    _guarantees = PROVEN_FROM_0_TO_1
    _term = staticmethod(absolute_difference)
    _profile = staticmethod(decay)
    _slope = staticmethod(decay_slope)
    _log_slope = -1.0


@formula
def inverse_root(s: Any) -> Any:
    return like(s, 1) / sqrt(like(s, 1) + s)


@formula
def inverse_root_slope(s: Any) -> Any:
    return like(s, -0.5) * inverse_root(s) / (like(s, 1) + s)


@dataclass(frozen=True, repr=False)
class InverseMultiquadric(DistanceKernel):
    """1 / sqrt(r^2 + c^2), with r as for `RBF`."""

    c: float = parameter(1.0, above=0)
    lengthscale: Lengthscale = 1.0
    _learnable = ("c", "lengthscale")
    _profile = staticmethod(inverse_root)
    _slope = staticmethod(inverse_root_slope)

    @property
    def _guarantees(self) -> Guarantees:
        return Guarantees("proven", True, 1 / self.c)

    def _factors(self, width: int) -> Floats:
        # In units of c, the limits on rounding hold however sharp the peak is.
        return super()._factors(width) / self.c

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        tile = super()._tile(a, b, arrays)
        tile /= self.c
        return tile

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        return super()._diagonal(a, arrays) / self.c

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        slopes = self._weighted_slopes(a, b, weights, arrays)
        stretch = self._stretch_gradient(a, b, slopes, arrays) / self.c
        height = float((self._tile(a, b, arrays) * weights).sum())
        return [-(height + stretch.sum()) / self.c, self._by_lengthscale(stretch)]


@dataclass(frozen=True, repr=False)
class Periodic(DistanceKernel):
    """exp(-2 sum sin^2(pi (x - z) / period) / lengthscale^2), summed over the columns.

    It is computed as an `RBF` kernel between points on circles.
    """

    period: float = parameter(1.0, above=0)
    lengthscale: Lengthscale = 1.0
    _learnable = ("period", "lengthscale")
    _guarantees = PROVEN_FROM_0_TO_1
    _profile = staticmethod(gaussian)
    _slope = staticmethod(gaussian_slope)
    _log_slope = -0.5

    def _coordinates(self, rows: Rows) -> Any:
        # The remainder is exact, so a large offset does not blur the phase.
        phases = np.fmod(dense_numbers(rows), self.period) * (2 * np.pi / self.period)
        return np.hstack([np.cos(phases), np.sin(phases)])

    def _factors(self, width: int) -> Floats:
        return np.resize(super()._factors(width // 2), width)

    def _centre(self, matrix: Floats) -> None:
        return None

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        points = super()._prepare(rows, arrays, anchor)
        points.parts = (Points((dense_numbers(rows),)),)
        return points

    def _chain(self, a: Points, b: Points, slopes: Array, arrays: Arrays) -> list[Any]:
        stretch = self._stretch_gradient(a, b, slopes, arrays).reshape(2, -1).sum(axis=0)
        # s = sum (2 - 2 cos(u - v)) / lengthscale^2 in the phases u and v, so that
        # ds/dperiod = -(4 pi / period^2) sum (x - z) sin(u - v) / lengthscale^2.
        (x,), (z,) = a.parts[0].values, b.parts[0].values
        x, z = arrays.put(x - z[0]), arrays.put(z - z[0])
        width = x.shape[1]
        cos_u, sin_u = a.values[0][:, :width], a.values[0][:, width:]
        cos_v, sin_v = b.values[0][:, :width], b.values[0][:, width:]
        turn = sin_u * (x * (slopes @ cos_v) - slopes @ (z * cos_v)) - cos_u * (
            x * (slopes @ sin_v) - slopes @ (z * sin_v)
        )
        return [-4 * np.pi / self.period**2 * float(turn.sum()), self._by_lengthscale(stretch)]


@formula
def chi_square(x: Any, z: Any) -> Any:
    return (x - z) * (x - z) / at_least(x + z, 1e-30)


@dataclass(frozen=True, repr=False)
class Chi2(DistanceKernel):
    """exp(-gamma sum (x - z)^2 / (x + z)), for histograms and other non-negative rows."""

    gamma: float = parameter(1.0, above=0)
    _learnable: ClassVar[tuple[str, ...]] = ("gamma",)
    _guarantees = PROVEN_FROM_0_TO_1
    _term = staticmethod(chi_square)
    _profile = staticmethod(decay)
    _slope = staticmethod(decay_slope)

    def __post_init__(self) -> None:
        Kernel.__post_init__(self)  # It has no lengthscale.

    def _coordinates(self, rows: Rows) -> Any:
        matrix = numbers(rows)
        if (matrix.data if sp.issparse(matrix) else matrix).min(initial=0) < 0:
            column = column_name(rows, (matrix < 0).nonzero()[1][0])
            raise ValueError(
                f"Column {column!r} has negative values, but Chi2 is for counts and histograms. "
                "Use RBF or Laplacian for signed numbers."
            )
        return matrix

    def _factors(self, width: int) -> Floats:
        return np.asarray(self.gamma)

    def _centre(self, matrix: Floats) -> None:
        return None

    def _by_lengthscale(self, stretch: Floats) -> Any:
        return stretch.sum() / self.gamma
