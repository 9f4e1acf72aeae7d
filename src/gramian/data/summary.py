"""What a column's training rows looked like, in a few numbers that a model keeps."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.columns import Column
from gramian.runtime import Floats, Indices


@dataclass(frozen=True, eq=False)
class Magnitudes:
    """The `percentiles` of the absolute values of the `rows` that are neither 0 nor missing."""

    rows: int
    percentiles: Floats

    @classmethod
    def of(cls, values: Floats) -> Magnitudes | None:
        sizes = np.sort(np.abs(values[np.abs(values) > 0]))
        return cls(len(sizes), _percentiles(sizes)) if len(sizes) else None

    @property
    def median(self) -> float:
        return float(self.percentiles[50])

    @property
    def largest(self) -> float:
        return float(self.percentiles[-1])


@dataclass(frozen=True, eq=False)
class Summary:
    """A category has `levels`. Any other column has the rest, of the numbers that `measured` gives.

    Attributes:
        levels: How many rows had each.
        percentiles: 101 of the values, from the least to the largest.
        counts: How many rows fell into each bin of `binned`.
        magnitudes: What a change of unit would multiply.
    """

    rows: int
    missing: int
    levels: dict[str, int] | None = None
    percentiles: Floats | None = None
    counts: Indices | None = None
    magnitudes: Magnitudes | None = None

    @classmethod
    def of(cls, values: NDArray[Any]) -> Summary:
        if values.dtype.kind == "O":
            levels = Counter(values.tolist())
            missing = levels.pop(None, 0)
            return cls(len(values), missing, dict(sorted(levels.items())))
        present = np.sort(values[~np.isnan(values)])
        if not len(present):
            return cls(len(values), len(values))
        percentiles = _percentiles(present)
        counts = binned(present, percentiles)
        missing = len(values) - len(present)
        return cls(len(values), missing, None, percentiles, counts, Magnitudes.of(present))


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


def _percentiles(ordered: Floats) -> Floats:
    return ordered[np.linspace(0, len(ordered) - 1, 101).round().astype(np.intp)]
