"""The base class for a user's own kernel on numbers."""

from __future__ import annotations

import copy
import dataclasses
import math
import sys
from typing import Any

import numpy as np

from gramian.kernels.base import Kernel
from gramian.kernels.declarations import Range, ranges
from gramian.kernels.distance import DistanceKernel
from gramian.kernels.points import Points
from gramian.kernels.stationary import Lengthscale
from gramian.runtime import Array, Arrays
from gramian.runtime.arguments import real
from gramian.runtime.arrays import unchanged

# Central differences with this relative step are good to about ten digits in float64.
_STEP = 1e-5


@dataclasses.dataclass(frozen=True, repr=False)
class Radial(DistanceKernel):
    """A kernel of your own that is a function of r^2, with r as for `RBF`.

    Subclass it as a frozen dataclass and write `profile`. Tiles, threads, devices, sparse input,
    the text form and gradients come from here. `learn_kernel` learns the lengthscale and every
    field of type `float`, within the range that `parameter` gives it. Set `psd = "declared"` to
    vouch that it is positive semi-definite, and `never_negative = True` if no value is below 0.

    Examples:
        >>> from dataclasses import dataclass
        >>> from gramian.kernels import parameter
        >>> @dataclass(frozen=True)
        ... class RationalQuadratic(Radial):
        ...     alpha: float = parameter(1.0, above=0)
        ...     psd = "declared"
        ...
        ...     def profile(self, r2, xp):
        ...         return (1 + r2 / (2 * self.alpha)) ** -self.alpha
        >>> RationalQuadratic(lengthscale=1)([0, 2])[0].round(3)
        array([1.   , 0.333])
    """

    lengthscale: Lengthscale = "auto"

    def profile(self, r2: Any, xp: Any) -> Any:
        """The kernel's value for each entry of an array of squared distances.

        Args:
            r2: A NumPy array, or a PyTorch tensor when a model has a `device`.
            xp: The module `numpy` or `torch`, for functions such as `xp.exp`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define profile(self, r2, xp).")

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Keeps `dataclass` from putting its own text in place of the one that `parse` reads.
        cls.__repr__ = Kernel.__repr__  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        super().__post_init__()
        own = [field.name for field in dataclasses.fields(self) if field.type in (float, "float")]
        own = [name for name in own if name != "lengthscale"]
        self._set(**{name: real(name, getattr(self, name)) for name in own})
        self._set(_learnable=("lengthscale", *own))

    @property
    def largest_value(self) -> float:
        # Only a positive semi-definite profile must peak at 0.
        return math.inf if self.psd == "unknown" else float(self.profile(np.zeros(1), np)[0])

    @property
    def _smooth(self) -> bool:
        return False  # The profile may take a root, which would magnify rounding near 0.

    def _prepare(self, rows: Any, arrays: Arrays, anchor: Points | None) -> Points:
        points = super()._prepare(rows, arrays, anchor)
        return dataclasses.replace(points, cost=points.cost + 2, needs_double=True)

    def _values(self, r2: Array, arrays: Arrays) -> Array:
        """The profile, which may overwrite `r2`."""
        values = self.profile(r2, np if arrays.on_host else sys.modules["torch"])
        if getattr(values, "shape", None) != r2.shape or not math.isfinite(values.sum()):
            raise ValueError(f"The profile of {self} must give a finite value for each distance.")
        return arrays.put(values)

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        return self._values(self._apply(unchanged, a, b, arrays), arrays)

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        return self._values(arrays.put(np.zeros(len(a.values[1]))), arrays)

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        r2 = self._apply(unchanged, a, b, arrays)
        rise = self._values(r2 * (1 + _STEP), arrays) - self._values(r2 * (1 - _STEP), arrays)
        slopes = weights * rise / (2 * _STEP * r2 + (r2 == 0))
        derivatives = [self._by_lengthscale(self._stretch_gradient(a, b, slopes, arrays))]
        for name in self._learnable[1:]:
            value = getattr(self, name)
            step = _STEP * (abs(value) or 1.0)
            ends = ranges(type(self)).get(name, Range()).ends
            high, low = np.clip([value + step, value - step], *ends).tolist()
            up, down = self._moved(name, high), self._moved(name, low)
            rise = up._values(r2 * 1, arrays) - down._values(r2 * 1, arrays)
            derivatives.append(float((weights * rise).sum()) / (high - low))
        return derivatives

    def _moved(self, name: str, value: float) -> Radial:
        # Not through the constructor, whose checks may refuse a step across a boundary.
        moved = copy.copy(self)
        moved._set(**{name: value})
        return moved
