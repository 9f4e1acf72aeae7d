"""Kernels that are a profile of a distance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from gramian.compiler.distances import ABSOLUTE, MISMATCH, Metric
from gramian.kernels.declarations import PROVEN_FROM_0_TO_1, Guarantees, parameter
from gramian.kernels.distance import DistanceKernel, MappedDistanceKernel
from gramian.kernels.points import Points
from gramian.runtime import Array, Arrays, Floats
from gramian.runtime.arguments import positive

Lengthscale = float | Sequence[float] | Literal["auto"]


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

    def profile(self, r2: Any, xp: Any) -> Any:
        return xp.exp(-r2 / 2)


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
        if positive("nu", self.nu) not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5, not {self.nu}.")
        self._set(nu=float(self.nu))

    def profile(self, r2: Any, xp: Any) -> Any:
        t = xp.sqrt(2 * self.nu * r2)
        if self.nu == 0.5:
            return xp.exp(-t)
        return (1 + t if self.nu == 1.5 else 1 + t + t * t / 3) * xp.exp(-t)


@dataclass(frozen=True, repr=False)
class Laplacian(DistanceKernel):
    """exp(-sum |x - z| / lengthscale).

    Args:
        lengthscale: A number, one for each column, or "auto": the summed standard deviations.
    """

    lengthscale: Lengthscale = "auto"
    _guarantees = PROVEN_FROM_0_TO_1
    metric = ABSOLUTE

    def profile(self, distance: Any, xp: Any) -> Any:
        return xp.exp(-distance)


@dataclass(frozen=True, repr=False)
class Hamming(DistanceKernel):
    """exp(-sum [x != z] / lengthscale), for categories that are given as numeric codes.

    Each column in which two rows differ costs them a factor, whichever the two levels are.

    Args:
        lengthscale: A number, or one for each column.

    Examples:
        >>> Hamming([1, 2])([[3, 7], [3, 900], [4, 8]])[0].round(3)
        array([1.   , 0.607, 0.223])
    """

    lengthscale: float | Sequence[float] = 1.0
    _guarantees = PROVEN_FROM_0_TO_1
    metric = MISMATCH
    profile = Laplacian.profile

    def __post_init__(self) -> None:
        if isinstance(self.lengthscale, str):
            raise ValueError("The lengthscale of Hamming is a number, or one for each column.")
        super().__post_init__()


@dataclass(frozen=True, repr=False)
class InverseMultiquadric(DistanceKernel):
    """1 / sqrt(r^2 + c^2), with r as for `RBF`."""

    c: float = parameter(1.0, above=0)
    lengthscale: Lengthscale = 1.0
    _learnable = ("c", "lengthscale")
    _weight_fields = ("c",)

    @property
    def _guarantees(self) -> Guarantees:
        return Guarantees("proven", True, 1 / self.c)

    def profile(self, r2: Any, xp: Any) -> Any:
        return 1 / self.c / xp.sqrt(1 + r2 * (1 / self.c) * (1 / self.c))


@dataclass(frozen=True, repr=False)
class Periodic(MappedDistanceKernel):
    """exp(-2 sum sin^2(pi (x - z) / period) / lengthscale^2), summed over the columns.

    It is computed as an `RBF` kernel between points on circles.
    """

    period: float = parameter(1.0, above=0)
    lengthscale: Lengthscale = 1.0
    _learnable = ("period", "lengthscale")
    _guarantees = PROVEN_FROM_0_TO_1
    profile = RBF.profile

    def _coordinates(self, matrix: Any) -> Any:
        # The remainder is exact, so a large offset does not blur the phase.
        phases = np.fmod(matrix, self.period) * (2 * np.pi / self.period)
        return np.hstack([np.cos(phases), np.sin(phases)])

    def _inverse_lengthscales(self, width: int) -> Floats:
        return np.resize(super()._inverse_lengthscales(width // 2), width)

    def _centre(self, matrix: Floats) -> None:
        return None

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


@dataclass(frozen=True, repr=False)
class Chi2(DistanceKernel):
    """exp(-gamma sum (x - z)^2 / (x + z)), for histograms and other non-negative rows."""

    gamma: float = parameter(1.0, above=0)
    _learnable: ClassVar[tuple[str, ...]] = ("gamma",)
    _guarantees = PROVEN_FROM_0_TO_1
    metric = Metric(
        lambda x, z, xp: (x - z) ** 2 / xp.maximum(x + z, 1e-30), signed=False, homogeneous=True
    )
    profile = Laplacian.profile

    def _inverse_lengthscales(self, width: int) -> Floats:
        return np.asarray(self.gamma)

    def _by_lengthscale(self, stretch: Floats) -> Any:
        return stretch.sum() / self.gamma
