"""What a column's training rows looked like, in a few numbers that a model keeps."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gramian.data.columns import Column
from gramian.runtime import Floats, Indices


class Magnitudes(NamedTuple):
    """Of the absolute values but for 0. A change of unit multiplies all but the `spread`.

    Attributes:
        spread: The mean distance of their logarithms from the median's.
    """

    least: float
    median: float
    largest: float
    spread: float


@dataclass(frozen=True, eq=False)
class Summary:
    """A category has `levels`. Any other column has the rest, of the numbers that `measured` gives.

    Attributes:
        levels: How many rows had each.
        percentiles: 101 of the values, from the least to the largest.
        counts: How many rows fell into each bin of `binned`.
        magnitudes: The fields of `Magnitudes`, unless every value is 0.
    """

    rows: int
    missing: int
    levels: dict[str, int] | None = None
    percentiles: Floats | None = None
    counts: Indices | None = None
    magnitudes: tuple[float, ...] = ()

    @classmethod
    def of(cls, values: NDArray[Any]) -> Summary:
        if values.dtype.kind == "O":
            levels = Counter(values.tolist())
            missing = levels.pop(None, 0)
            return cls(len(values), missing, dict(sorted(levels.items())))
        present = np.sort(values[~np.isnan(values)])
        if not len(present):
            return cls(len(values), len(values))
        percentiles = present[np.linspace(0, len(present) - 1, 101).round().astype(np.intp)]
        counts = binned(present, percentiles)
        missing = len(values) - len(present)
        return cls(
            len(values), missing, None, percentiles, counts, tuple(magnitudes(present) or ())
        )

    @property
    def sizes(self) -> Magnitudes | None:
        return Magnitudes(*self.magnitudes) if self.magnitudes else None


def measured(column: Column, cleaned: NDArray[Any]) -> NDArray[Any]:
    """A category's levels, or a number for each row. Strings and vectors count by their length."""
    if column.kind in ("text", "sequence"):
        return np.array([len(text) or np.nan for text in cleaned.tolist()], np.float64)
    if column.kind == "vector":
        return np.asarray(np.hypot.reduce(cleaned, axis=1, initial=0.0))
    return cleaned


def is_missing(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(values == None if values.dtype.kind == "O" else np.isnan(values))  # noqa: E711


def binned(present: Floats, percentiles: Floats) -> Indices:
    """The counts of numbers below, at, between and above every fifth percentile."""
    edges = np.unique(percentiles[::5])
    bins = np.searchsorted(edges, present) + np.searchsorted(edges, present, "right")
    return np.bincount(bins, minlength=2 * len(edges) + 1)


def magnitudes(values: Floats) -> Magnitudes | None:
    if not len(sizes := np.sort(np.abs(values[np.abs(values) > 0]))):
        return None
    logs, middle = np.log(sizes), len(sizes) // 2
    least, median, largest = sizes[[0, middle, -1]].tolist()
    return Magnitudes(least, median, largest, float(np.abs(logs - logs[middle]).mean()))
