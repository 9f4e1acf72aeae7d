"""How each column of a table differs between two samples, by a chi-squared test on bins."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2_contingency

from gramian.data.cells import as_text
from gramian.data.columns import Column
from gramian.data.parsing.dates import moments_of
from gramian.data.words import size

# The chi-squared test wants this many rows of the smaller table in each bin.
_FEWEST_IN_BIN, _MOST_BINS = 5, 10


@dataclass(frozen=True)
class Shift:
    """How one column moved.

    Attributes:
        moved: The share of rows that must change bin to make the two tables alike.
        pvalue: Of a chi-squared test on those bins, times the number of columns.
    """

    column: str
    moved: float
    pvalue: float
    before: str
    after: str


def comparable(column: Column, values: NDArray[Any]) -> NDArray[Any]:
    """A cleaned column as numbers, dates or categories. Strings and vectors count by length."""
    if column.kind in ("text", "sequence"):
        return np.array([len(text) for text in values])
    if column.kind == "vector":
        return np.asarray(np.linalg.norm(values, axis=1))
    if column.kind == "boolean":
        return np.array([{1: "true", 0: "false"}.get(value) for value in values], object)
    if column.kind == "number" and len(np.unique(values)) <= 2:
        return np.array([as_text(value) or None for value in values], object)
    return moments_of(values) if column.kind == "date" else values


def shift_of(name: str, values: NDArray[Any], first: int, tests: int) -> Shift:
    """The first `first` values against the others."""
    rows_in_bin = _FEWEST_IN_BIN * len(values) / min(first, len(values) - first)
    if values.dtype.kind == "O":
        codes = np.unique(values.astype(str), return_inverse=True)[1]
    else:
        missing, bins = np.isnan(values), int(np.clip(len(values) / rows_in_bin / 2, 2, _MOST_BINS))
        ordered = np.sort(values[~missing])
        edges = np.unique(ordered[np.arange(1, bins) * len(ordered) // bins])
        # A value that fills a bin by itself, as zero often does, gets a bin of its own.
        codes = np.searchsorted(edges, values) + np.searchsorted(edges, values, "right")
        codes[missing] = 2 * bins
    codes[np.bincount(codes)[codes] < rows_in_bin] = -1
    codes = np.unique(codes, return_inverse=True)[1]
    counts = np.array(
        [np.bincount(part, None, codes.max() + 1) for part in np.split(codes, [first])]
    )
    moved = np.abs(np.diff(counts / counts.sum(axis=1, keepdims=True), axis=0)).sum() / 2
    pvalue = min(1.0, tests * float(chi2_contingency(counts).pvalue))
    return Shift(name, float(moved), pvalue, *_summaries(values[:first], values[first:]))


def _summaries(a: NDArray[Any], b: NDArray[Any]) -> list[str]:
    """Both sides' medians and missing shares, or their shares of the category that moved most."""
    if a.dtype.kind == "O":
        x, y = Counter(a.tolist()), Counter(b.tolist())
        top = max(x | y, key=lambda level: abs(x[level] / len(a) - y[level] / len(b)))
        return [f"{(top or '(missing)')[:30]}: {n[top] / n.total():.1%}" for n in (x, y)]
    return [_middle(a), _middle(b)]


def _middle(values: NDArray[Any]) -> str:
    present = np.sort(values[~np.isnan(values)])
    if not len(present):
        return "all missing"
    low, median, high = present[np.arange(1, 4) * len(present) // 4]
    if values.dtype.kind == "M":
        text = str(median.astype("datetime64[D]"))
    else:
        unit = " characters" * (values.dtype.kind == "i")
        text = f"{size(median)}{unit} ({size(low)} to {size(high)})"
    return text + f", {1 - len(present) / len(values):.1%} missing" * (len(present) < len(values))
