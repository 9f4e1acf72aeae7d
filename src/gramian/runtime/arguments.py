"""Checked arguments: each returns the value, or raises an error that names the argument."""

from __future__ import annotations

import math
import numbers
import reprlib
from typing import Any


def real(name: str, value: Any, low: float = -math.inf, *, exclusive: bool = False) -> float:
    """A checked argument: a finite number that is at least, or above, `low`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not abs(value) < 1e300:  # type: ignore[operator]
        raise ValueError(f"{name} must be a finite number, not {reprlib.repr(value)}.")
    if float(value) < low or (exclusive and value == low):
        raise ValueError(
            f"{name} must be {'above' if exclusive else 'at least'} {low:g}, not {value}."
        )
    return float(value)


def positive(name: str, value: Any) -> float:
    # The second check keeps the reciprocal finite.
    return real(name, real(name, value, 0, exclusive=True), 1e-300)


def whole(name: str, value: Any, low: int, high: int) -> int:
    """A checked argument: a whole number from `low` to `high`."""
    number = real(name, value)
    if number != int(number) or not low <= number <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}, not {value}.")
    return int(number)


def probability(name: str, value: Any) -> float:
    number = real(name, value)
    if not 0 < number < 1:
        raise ValueError(f"{name} must be a fraction strictly between 0 and 1, not {value}.")
    return number
