"""How a column differs from the summary of earlier rows, by a chi-squared test on bins."""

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
from gramian.data.summary import Summary, binned
from gramian.data.words import size
from gramian.runtime import Floats

# The chi-squared test wants this many rows of the smaller table in each bin.
_FEWEST_IN_BIN, _MOST_BINS = 5, 10
_MOST_DRAWN = 5000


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


def shift_of(column: Column, before: Summary, values: NDArray[Any], tests: int) -> Shift:
    """`values` are later rows, as `measured` gives them. `tests` columns are compared in all."""
    after, rows = Summary.of(values), before.rows + len(values)
    rows_in_bin = _FEWEST_IN_BIN * rows / min(before.rows, after.rows)
    if before.levels is not None and after.levels is not None:
        levels = before.levels | after.levels
        own = before.levels, after.levels
        counts = np.array([[side.get(level, 0) for level in levels] for side in own], int)
    elif before.percentiles is not None:
        fine = np.array([before.counts, binned(values[~np.isnan(values)], before.percentiles)])
        counts = _merged(fine, int(np.clip(rows / rows_in_bin / 2, 2, _MOST_BINS)))
    else:
        counts = np.array([[0], [after.rows - after.missing]])
    counts = np.column_stack([counts, [before.missing, after.missing]])
    rare = counts.sum(axis=0) < rows_in_bin
    counts = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
    counts = counts[:, counts.any(axis=0)]
    moved = np.abs(counts[0] / before.rows - counts[1] / after.rows).sum() / 2
    pvalue = min(1.0, tests * float(chi2_contingency(counts).pvalue))
    return Shift(column.name, float(moved), pvalue, *_in_words(column, before, after))


def _merged(counts: NDArray[Any], bins: int) -> NDArray[Any]:
    """Neighbouring bins joined into about equally full ones. A value such as 0 may fill its own."""
    pooled = counts.sum(axis=0)
    places = ((pooled.cumsum() - pooled / 2) * bins // pooled.sum()).astype(int).clip(0, bins - 1)
    heavy = pooled * bins > pooled.sum()
    places += np.cumsum(heavy | np.r_[False, heavy[:-1]])
    return np.array([np.bincount(places, side) for side in counts])


def shown(column: Column, values: NDArray[Any]) -> NDArray[Any]:
    """Measured values as a picture shows them: numbers, dates or the names of levels."""
    if column.kind == "category":
        return np.array([level and column.spelt(level) for level in values.tolist()], object)
    if column.kind == "boolean":
        return np.array([{1: "true", 0: "false"}.get(value) for value in values], object)
    return moments_of(values) if column.kind == "date" else values


def stand_ins(summary: Summary) -> NDArray[Any]:
    """Values that are spread as the summarised rows were."""
    if summary.levels is None:
        if summary.percentiles is None:
            return np.empty(0)
        places = np.linspace(0, 100, _MOST_DRAWN)
        if len(np.unique(summary.percentiles)) < 50:  # Counts and codes have nothing in between.
            places = places.round()
        return np.asarray(np.interp(places, np.arange(101), summary.percentiles))
    counts = np.array([*summary.levels.values(), summary.missing])
    repeats = (counts * min(1, _MOST_DRAWN / summary.rows)).round().astype(int)
    return np.array([*summary.levels, None], object).repeat(repeats)


def _in_words(column: Column, *sides: Summary) -> list[str]:
    """Both sides' medians and missing shares, or their shares of the level that moved most."""
    x, y = (_levels(column, side) for side in sides)
    if not (x and y and (column.kind == "category" or len(x | y) <= 3)):
        return [_middle(column, side.percentiles, side.missing / side.rows) for side in sides]
    top = max(x | y, key=lambda level: abs(x[level] / x.total() - y[level] / y.total()))
    return [f"{column.spelt(top)[:30]}: {counts[top] / counts.total():.1%}" for counts in (x, y)]


def _levels(column: Column, summary: Summary) -> Counter[str] | None:
    """The rows of each level, if the column is a category or has only two values."""
    levels = summary.levels
    if summary.percentiles is not None and summary.counts is not None:
        edges = np.unique(summary.percentiles[::5])
        if (
            column.kind in ("number", "boolean")
            and len(edges) <= 2
            and not summary.counts[::2].any()
        ):
            names = map(as_text, shown(column, edges))
            levels = dict(zip(names, summary.counts[1::2].tolist(), strict=True))
    return None if levels is None else +Counter({**levels, "(missing)": summary.missing})


def _middle(column: Column, percentiles: Floats | None, missing: float) -> str:
    if percentiles is None:
        return "all missing"
    low, median, high = percentiles[[25, 50, 75]]
    unit = " characters" * (column.kind in ("text", "sequence"))
    text = f"{size(median)}{unit} ({size(low)} to {size(high)})"
    if column.kind == "date":
        text = str(moments_of(median).astype("datetime64[D]"))
    return text + f", {missing:.1%} missing" * bool(missing)
