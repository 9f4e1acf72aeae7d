"""The views of one cleaned column that a kernel can read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gramian.data.columns import Column
from gramian.runtime import Floats

View = Literal[
    "raw", "scaled", "rank", "missing", "cycle", "level", "share", "code", "text", "sequence"
]

# The commonest levels of a category get a column each. The others have a share and a code.
MOST_LEVELS = 32
_KNOTS = 128
# Past this many spreads from the centre, a scaled number grows like a logarithm.
_BEND = 3.0
_DAY = 86_400.0
_CYCLES = {"year": 365.2425 * _DAY, "week": 7 * _DAY, "day": _DAY}


@dataclass(frozen=True, eq=False)
class Feature:
    """One column of an encoded table, as a function of the user's column `source`.

    Attributes:
        numbers: What the view needs: a centre and spread, knots above their ranks, a period and
            phase, or the share or code of each of `levels`.
        levels: The view "level" marks the first. If the category has only one other, that follows.
    """

    name: str
    source: str
    view: View
    numbers: Floats | None = None
    levels: tuple[str | None, ...] = ()

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.view == "level":
            return np.asarray(np.equal(values, np.array(self.levels[:1], object)), np.float64)
        if self.view == "missing":
            return np.asarray(np.isnan(values), np.float64)
        if self.numbers is None:
            return values
        if self.view in ("share", "code"):
            known = dict(zip(self.levels, self.numbers.tolist(), strict=True))
            return np.array([known.get(level, 0.0) for level in values])
        first, second = self.numbers
        match self.view:
            case "raw":
                return np.where(np.isnan(values), first, values)
            case "scaled":
                with np.errstate(over="ignore"):
                    scores = np.nan_to_num((values - first) / second)
                return np.asarray(_BEND * np.arcsinh(scores / _BEND))
            case "rank":
                return np.asarray(np.nan_to_num(np.interp(values, first, second)))
            case _:
                return np.asarray(np.nan_to_num(np.cos(2 * np.pi * (values / first - second))))


def features_of(column: Column, values: NDArray[Any]) -> Iterator[Feature]:
    """The views of a column that tell some of these training rows apart."""
    name = column.name
    if column.kind in ("text", "sequence"):
        yield Feature(name, name, column.kind)
    elif column.kind == "category":
        yield from _of_category(name, values)
    else:
        yield from _of_numbers(name, values)
        if column.kind == "date":
            yield from _of_dates(name, values[~np.isnan(values)])


def _of_category(name: str, values: NDArray[Any]) -> Iterator[Feature]:
    # Ties go by name, so that the order of the rows cannot matter.
    counts = sorted(Counter(values.tolist()).items(), key=lambda item: (-item[1], item[0] or ""))
    levels, totals = zip(*counts, strict=True)
    for level in levels[: 1 if len(levels) == 2 else MOST_LEVELS]:
        label = f"{name}:missing" if level is None else f"{name}={level}"
        yield Feature(label, name, "level", levels=levels if len(levels) == 2 else (level,))
    if len(levels) > MOST_LEVELS:
        logs = np.log(totals)
        yield Feature(f"{name}:share", name, "share", logs / max(logs[0], 1), levels)
        yield Feature(f"{name}:code", name, "code", np.arange(1.0, len(levels) + 1), levels)


def _of_numbers(name: str, values: Floats) -> Iterator[Feature]:
    present = np.sort(values[~np.isnan(values)])
    distinct = np.unique(present)
    centre_and_spread = np.array([present[len(present) // 2], robust_spread(present)])
    yield Feature(name, name, "raw", centre_and_spread)
    if len(distinct) > 1:
        yield Feature(f"{name}:scaled", name, "scaled", centre_and_spread)
    if len(distinct) > 2:
        yield Feature(f"{name}:rank", name, "rank", _ranks(present, distinct))
    if len(present) < len(values):
        yield Feature(f"{name}:missing", name, "missing")


def robust_spread(values: Floats) -> float:
    """The standard deviation, once values far outside the central 90% are pulled in to it."""
    middle = np.quantile(values, 0.5, method="nearest")
    gaps = np.abs(values / 2 - middle / 2)
    if not gaps.any():
        return 1.0
    reach = np.quantile(gaps[gaps > 0], 0.9, method="lower")
    with np.errstate(over="ignore"):
        return float(2 * reach * np.clip((values / 2 - middle / 2) / reach, -2, 2).std())


def _ranks(ordered: Floats, distinct: Floats) -> Floats:
    """Knots above their ranks, which have about unit variance and are 0 at the median.

    A rank is the mean of a value's place among the rows and among the distinct values. The second
    keeps the other values apart when one, such as zero, fills most of the column.
    """
    knots = np.union1d(*(spaced(values, _KNOTS) for values in (ordered, distinct)))
    ranks = sum(
        (np.searchsorted(values, knots) + np.searchsorted(values, knots, "right")) / len(values)
        for values in (ordered, distinct)
    )
    ranks = ranks - np.interp(ordered[len(ordered) // 2], knots, ranks)
    return np.array([knots, ranks * np.sqrt(12) / 4])


def spaced(ordered: Floats, count: int) -> Floats:
    """At most `count` of the sorted values, evenly spaced by position, with both ends."""
    return np.unique(ordered[np.linspace(0, len(ordered) - 1, count).round().astype(np.intp)])


def _of_dates(name: str, seconds: Floats) -> Iterator[Feature]:
    for cycle, period in _CYCLES.items():
        if np.ptp(seconds) > period and np.ptp(seconds % period) > 0:
            for wave, phase in (("cos", 0.0), ("sin", 0.25)):
                yield Feature(f"{name}:{cycle}_{wave}", name, "cycle", np.array([period, phase]))
