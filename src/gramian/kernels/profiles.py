"""A kernel's profile: its trace, and how much rounding it forgives."""

from __future__ import annotations

import copy
import functools
import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gramian.compiler.formulas import Formula, Traced, evaluate, trace
from gramian.kernels.base import Kernel
from gramian.kernels.points import SINGLE_REACH

# Distances in lengthscales, each 3% above the last.
RADII = np.append(0, np.geomspace(1e-6, 1e6, 1000))
# An expansion is off by about eps |z|^2. Past these squared norms (float64, float32) that moves a
# profile of slope 1 by more than 1e-11 or 1e-5, and the distance is summed from differences.
EXPANSION_LIMIT = (5e4, 100.0)
# A steeper profile may have a root at 0, which magnifies rounding without limit.
_STEEPEST = 1e4
# Past this squared norm, rounding to float32 can move a row by 1e-5 of a lengthscale.
_SINGLE_LIMIT = 1e5
# As shares of the peak: the error that float32 may add, and a change that is taken for a jump.
_SINGLE_ERROR, _JUMP = 2e-6, 0.05


class Profiled(Kernel):
    """A kernel that is `profile` of something simpler. Every back end works from its trace."""

    # The fields that the profile reads and that are learned. They come first in `_learnable`.
    _weight_fields: ClassVar[tuple[str, ...]] = ()

    def profile(self, s: Any, xp: Any, /) -> Any:
        """The kernel's value for each entry of an array of the module `xp`."""
        raise NotImplementedError(f"{type(self).__name__} must define profile(self, r2, xp).")

    @functools.cached_property
    def _formula(self) -> Formula | None:
        """The profile as data, with a weight for each such field; None if it can only be called."""
        weights = {name: Traced(("weight", i)) for i, name in enumerate(self._weight_fields)}
        symbolic = self._unchecked(**weights) if weights else self
        return trace(lambda s: symbolic.profile(s, np))

    @property
    def _weights(self) -> tuple[float, ...]:
        return tuple(getattr(self, name) for name in self._weight_fields)

    def _at(self, xp: Any, *inputs: Any) -> Any:
        """The formula's values. It may return an input itself."""
        assert self._formula
        return evaluate(self._formula, xp, *inputs, weights=self._weights)

    def _unchecked(self, **fields: Any) -> Self:
        """A copy with these fields, which the constructor might refuse."""
        changed = copy.copy(self)
        changed._set(**fields)
        return changed


class Tolerance(NamedTuple):
    """Limits on the squared norms of rows. The defaults allow no shortcut.

    Attributes:
        expansion: For expanding distances, in float64 and in float32.
        single: For rounding rows to float32; None if the profile itself needs float64.
    """

    expansion: tuple[float, ...] = (0.0, 0.0)
    single: float | None = None


@functools.lru_cache(256)
@np.errstate(all="ignore")
def tolerance(profile: Formula | None, weights: tuple[float, ...], degree: float) -> Tolerance:
    """For a profile of the distance to this power, found by trying it over all distances."""
    if profile is None:
        return Tolerance()
    powers = RADII**degree
    values = evaluate(profile, np, powers, weights=weights)
    peak = np.abs(values[RADII < 10]).max()
    changes = np.abs(np.diff(values)) / peak
    if not math.isfinite(changes.max()):
        return Tolerance()
    steepness, sensitivity = (max(1, (changes / np.diff(x)).max()) for x in (powers, RADII))
    expansion = tuple(limit / steepness * (steepness < _STEEPEST) for limit in EXPANSION_LIMIT)
    rounded = evaluate(profile, np, powers.astype(np.float32), weights=weights)
    error = np.abs(rounded - values).max() / peak
    fits = (
        error < _SINGLE_ERROR and changes.max() < _JUMP and 1 / SINGLE_REACH < peak < SINGLE_REACH
    )
    return Tolerance(tuple(map(float, expansion)), _SINGLE_LIMIT / sensitivity**2 if fits else None)
