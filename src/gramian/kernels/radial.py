"""The base class for a user's own kernel on numbers."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gramian.compiler.formulas import UNCHANGED, Formula, evaluate, trace
from gramian.kernels.base import Kernel
from gramian.kernels.declarations import Range, ranges
from gramian.kernels.distance import DistanceKernel
from gramian.kernels.points import Points
from gramian.kernels.profiles import RADII
from gramian.kernels.stationary import Lengthscale
from gramian.runtime import Array, Arrays
from gramian.runtime.arguments import real

# Central differences with this relative step are good to about ten digits in float64.
_STEP = 1e-5


@dataclasses.dataclass(frozen=True, repr=False)
class Radial(DistanceKernel):
    """A kernel of your own that is a function of r^2, with r as for `RBF`, or of another distance.

    Subclass it as a frozen dataclass and write `profile`. For another distance, set `metric` to a
    `Metric`. Tiles, threads, devices, sparse input, the text form and gradients come from here.
    `learn_kernel` learns the lengthscale and every field of type `float`, within the range that
    `parameter` gives it. Set `psd = "declared"` to vouch that it is positive semi-definite, and
    `never_negative = True` if no value is below 0.

    A profile made of arithmetic, powers, comparisons and `xp`'s `exp`, `log`, `log1p`, `sqrt`,
    `sin`, `cos`, `sinc`, `tanh`, `cosh`, `abs`, `minimum`, `maximum`, `clip` and `where` is
    compiled like a built-in one, once for all values of its fields, and exports to ONNX. Any other
    is called on arrays, which is slower.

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
        """The kernel's value for each entry of an array of squared distances, or of the metric's.

        Args:
            r2: A NumPy array, or a PyTorch tensor when a model has a `device`.
            xp: The module `numpy` or `torch`, for functions such as `xp.exp`.
        """
        return super().profile(r2, xp)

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
        return math.inf if self.psd == "unknown" else self._peak

    @functools.cached_property
    @np.errstate(all="ignore")
    def _formula(self) -> Formula | None:
        try:
            formula = trace(lambda r2: self.profile(r2, np))
            expected = np.asarray(self.profile(RADII**2, np), dtype=np.float64)
        except Exception:  # Whatever is wrong with the profile itself shows when it is called.
            return None
        # Tracing follows neither two names for one array nor the arithmetic of truth values.
        slack = 1e-12 * np.abs(expected[np.isfinite(expected)][:1]).sum()
        found = evaluate(formula, np, RADII**2)
        same = found.shape == expected.shape and np.allclose(found, expected, 1e-11, slack, True)
        return formula if same else None

    @property
    def _refusal(self) -> Callable[[], Exception]:
        return lambda: ValueError(
            f"The profile of {self} must give a finite value for each distance."
        )

    @functools.cached_property
    def _peak(self) -> float:
        return float(self._values(np.zeros(1), Arrays())[0])

    def _prepare(self, rows: Any, arrays: Arrays, anchor: Points | None) -> Points:
        points = super()._prepare(rows, arrays, anchor)
        points.cost += 0 if self._formula else 2
        return points

    def _values(self, r2: Array, arrays: Arrays) -> Array:
        """The profile, called on an array that it may overwrite."""
        values = self.profile(r2, arrays.xp)
        if getattr(values, "shape", None) != r2.shape or not math.isfinite(values.sum()):
            raise self._refusal()
        return arrays.xp.asarray(values, dtype=r2.dtype)

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        if self._formula:
            return super()._tile(a, b, arrays)
        return self._values(self._apply(UNCHANGED, a, b, arrays), arrays)

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        r2 = arrays.xp.asarray(self._apply(UNCHANGED, a, b, arrays), dtype=arrays.xp.float64)
        if self._formula:
            slopes = self._weighted_slopes(a, b, weights, arrays)
        else:
            rise = self._values(r2 * (1 + _STEP), arrays) - self._values(r2 * (1 - _STEP), arrays)
            slopes = weights * rise / (2 * _STEP * r2 + (r2 == 0))
        derivatives = self._chain(a, b, slopes, arrays)
        for name in self._learnable[1:]:
            value = getattr(self, name)
            step = _STEP * (abs(value) or 1.0)
            ends = ranges(type(self)).get(name, Range()).ends
            high, low = np.clip([value + step, value - step], *ends).tolist()
            up, down = self._unchecked(**{name: high}), self._unchecked(**{name: low})
            rise = up._values(r2 * 1, arrays) - down._values(r2 * 1, arrays)
            derivatives.append(float((weights * rise).sum()) / (high - low))
        return derivatives
