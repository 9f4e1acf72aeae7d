"""What a kernel says about itself: guarantees on its values, and the ranges of its parameters."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Literal, NamedTuple

from gramian.runtime.arguments import positive, real

Psd = Literal["proven", "declared", "unknown"]


class Guarantees(NamedTuple):
    """What holds on all possible rows. Certificates rest on it, so the default claims nothing.

    A kernel that is built from others claims `psd` and `never_negative` where all its parts do.
    """

    psd: Psd = "unknown"
    never_negative: bool = False
    largest_value: float = math.inf


PROVEN = Guarantees("proven")
PROVEN_NON_NEGATIVE = Guarantees("proven", never_negative=True)
PROVEN_FROM_0_TO_1 = Guarantees("proven", never_negative=True, largest_value=1.0)


class Range(NamedTuple):
    """The values that a parameter may take. An open end is itself left out."""

    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False
    open_high: bool = False

    def check(self, name: str, value: Any) -> float:
        if self.open_low and self.low == 0:
            number = positive(name, value)
        else:
            number = real(name, value, self.low, exclusive=self.open_low)
        if number > self.ends[1]:
            limit = "below" if self.open_high else "at most"
            raise ValueError(f"{name} must be {limit} {self.high:g}, not {value}.")
        return number

    @property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest value that is allowed."""
        return (
            math.nextafter(self.low, math.inf) if self.open_low else self.low,
            math.nextafter(self.high, -math.inf) if self.open_high else self.high,
        )


def parameter(
    default: Any = dataclasses.MISSING,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
) -> Any:
    """A field of your kernel with a range. Other values are refused, and learning keeps to it.

    Args:
        default: The field's default, if it has one.
        above: A lower limit that is itself left out. `at_least` is one that is allowed.
        below: An upper limit that is itself left out. `at_most` is one that is allowed.

    Examples:
        >>> from dataclasses import dataclass
        >>> from gramian.kernels import Radial
        >>> @dataclass(frozen=True)
        ... class Stretched(Radial):
        ...     power: float = parameter(0.5, above=0, at_most=1)
        ...
        ...     def profile(self, r2, xp):
        ...         return xp.exp(-(r2**self.power))
        >>> Stretched(power=2)
        Traceback (most recent call last):
        ValueError: power must be at most 1, not 2.
    """
    lows = [real("A lower limit", end) for end in (above, at_least) if end is not None]
    highs = [real("An upper limit", end) for end in (below, at_most) if end is not None]
    low, high = max(lows, default=-math.inf), min(highs, default=math.inf)
    if len(lows) > 1 or len(highs) > 1 or low >= high:
        raise ValueError(
            "A parameter takes one of above= and at_least=, and a greater one of below= and "
            "at_most=. Either may be left out."
        )
    allowed = Range(low, high, above is not None, below is not None)
    return dataclasses.field(default=default, metadata={Range: allowed})


def ranges(kind: type[Any]) -> dict[str, Range]:
    """The declared range of each field of a kernel class that has one."""
    return {f.name: f.metadata[Range] for f in dataclasses.fields(kind) if Range in f.metadata}
