"""The views of cleaned columns that a kernel can read, and how the training rows set them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gramian.data.columns import Column
from gramian.data.parsing.bands import order_of
from gramian.data.parsing.clocks import DAY
from gramian.runtime import Floats

View = Literal[
    "raw",
    "scaled",
    "rank",
    "ramp",
    "missing",
    "cycle",
    "vector",
    "level",
    "share",
    "code",
    "order",
    "text",
    "sequence",
]
STANDARD: tuple[View, ...] = ("scaled", "missing", "cycle", "vector", "level", "share", "order")
STRINGS: tuple[View, ...] = ("text", "sequence")
UNLIMITED = -np.inf, np.inf

# The commonest levels of a category get a column each. The others have a share and a code.
MOST_LEVELS = 32
_KNOTS = 128
_CYCLES = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}
# Rows that span this share of a cycle show the season that the next ones will be in.
_NEARLY = 0.9
# So many numbered columns, most of whose spreads lie within this factor, are parts of one vector.
_FEWEST_IN_BLOCK, _LIKE_SPREADS = 100, 4.0
# With more distinct values than this, a column is measured and not counted.
_FEWEST_MEASURED = 20


@dataclass(frozen=True, eq=False)
class Feature:
    """One column of an encoded table, as a function of the value x in the user's column `source`.

    | View | `numbers` | Value | If x is missing |
    |---|---|---|---|
    | raw | centre, spread | x | the centre |
    | scaled | centre, spread | 3 asinh((x - centre) / spread / 3) | 0 |
    | vector | centre, spread | (x - centre) / spread | 0 |
    | rank | knots, their ranks | linear between knots, and constant beyond them | 0 |
    | ramp | two knots, their values | as for a rank | 0 |
    | cycle | period, phase | cos(2 pi (x / period - phase)) | 0 |
    | missing | | 0 | 1 |
    | level | | 1 if x is `levels[0]`, else 0 | as for a level, None |
    | share, code, order | one for each of `levels` | that of x, or 0 | as for a level, None |
    | text, sequence | | x | "" |

    Attributes:
        levels: For the view "level", the only other level of its category may follow the first.
            Then `numbers` may hold the value for any third level, which is neither of the two.
        position: Which number is x, if the source holds vectors.
        limits: A scaled number or a rank holds its value beyond these values of x. The raw view
            only keeps them, as the range of the training rows.
    """

    name: str
    source: str
    view: View
    numbers: Floats | None = None
    levels: tuple[str | None, ...] = ()
    position: int = 0
    limits: tuple[float, float] = UNLIMITED


def features_of(column: Column, values: NDArray[Any]) -> Iterator[Feature]:
    """The views of a column that tell some of these training rows apart."""
    name = column.name
    if column.kind in ("text", "sequence"):
        yield Feature(name, name, column.kind)
    elif column.kind == "category":
        yield from _of_category(name, values)
    elif column.kind == "vector":
        yield from _of_vectors(name, values)
    else:
        yield from _of_numbers(name, values)
        if column.kind == "date":
            seconds = values[~np.isnan(values)]
            for cycle, period in _CYCLES.items():
                if np.ptp(seconds) > _NEARLY * period and np.ptp(seconds % period) > 0:
                    yield from _waves(name, cycle)
        elif column.kind == "time":
            yield from _waves(name, "day")


def in_blocks(features: Sequence[Feature]) -> tuple[list[Feature], tuple[tuple[str, ...], ...]]:
    """The features, and the names of each set of them that is one vector.

    An embedding often comes as hundreds of numbered columns. They get one spread, since scaling
    each alone would magnify the idle ones, and no ranks.
    """
    vectors: dict[str, list[str]] = defaultdict(list)
    runs: dict[str, list[Any]] = defaultdict(list)
    ranks: list[Any] = [feature for feature in features if feature.view == "rank"]
    continuous = {f.source for f in ranks if f.numbers.shape[1] > _FEWEST_MEASURED}
    for feature in features:
        if feature.view == "vector":
            vectors[feature.source].append(feature.name)
        elif feature.view == "scaled" and feature.source in continuous:
            runs[re.sub(r"\d+", "", feature.source)].append(feature)
    blocks = list(vectors.values())
    changed: dict[str, Feature] = {}
    for run in (run for run in runs.values() if len(run) >= _FEWEST_IN_BLOCK):
        low, usual, high = np.quantile([f.numbers[1] for f in run], [0.1, 0.5, 0.9])
        if high <= _LIKE_SPREADS * low:
            blocks.append([f.name for f in run])
            changed |= {f.name: replace(f, numbers=np.array([f.numbers[0], usual])) for f in run}
    parts = {feature.source for feature in changed.values()}
    shared = [changed.get(f.name, f) for f in features if f.view != "rank" or f.source not in parts]
    return shared, tuple(map(tuple, blocks))


def _of_category(name: str, values: NDArray[Any]) -> Iterator[Feature]:
    # Ties go by name, so that the order of the rows cannot matter.
    counts = sorted(Counter(values.tolist()).items(), key=lambda item: (-item[1], item[0] or ""))
    levels, totals = zip(*counts, strict=True)
    for level in levels[: 1 if len(levels) == 2 else MOST_LEVELS]:
        label = f"{name}:missing" if level is None else f"{name}={level}"
        if len(levels) == 2:
            yield Feature(label, name, "level", np.array([0.5]), levels)
        else:
            yield Feature(label, name, "level", levels=(level,))
    if len(levels) > MOST_LEVELS:
        logs = np.log(totals)
        yield Feature(f"{name}:share", name, "share", logs / max(logs[0], 1), levels)
    if len(levels) > 2:
        yield Feature(f"{name}:code", name, "code", np.arange(1.0, len(levels) + 1), levels)
    if order := order_of(levels):
        yield Feature(f"{name}:order", name, "order", np.array([*order.values()]), tuple(order))


def _of_vectors(name: str, matrix: Floats) -> Iterator[Feature]:
    missing = np.isnan(matrix)
    centres = np.nansum(matrix, axis=0) / np.maximum((~missing).sum(axis=0), 1)
    size = max(np.nanmax(matrix), -np.nanmin(matrix)) or 1.0
    spread = size * np.sqrt(np.nanmean(np.square((matrix - centres) / size))) or 1.0
    for place, centre in enumerate(centres):
        yield Feature(f"{name}[{place}]", name, "vector", np.array([centre, spread]), (), place)
    if missing[:, 0].any():
        yield Feature(f"{name}:missing", name, "missing")


def _of_numbers(name: str, values: Floats) -> Iterator[Feature]:
    present = np.sort(values[~np.isnan(values)])
    distinct = present[np.append(True, present[1:] != present[:-1])]
    centre_and_spread = np.array([present[len(present) // 2], _robust_spread(present)])
    yield Feature(name, name, "raw", centre_and_spread)
    if len(distinct) > 1:
        yield Feature(f"{name}:scaled", name, "scaled", centre_and_spread)
    if len(distinct) > 2:
        yield Feature(f"{name}:rank", name, "rank", _ranks(present, distinct))
    if len(present) < len(values):
        yield Feature(f"{name}:missing", name, "missing")


def _robust_spread(ordered: Floats) -> float:
    """The standard deviation, once values far outside the central 90% are pulled in to it."""
    halves = ordered / 2 - ordered[round((len(ordered) - 1) / 2)] / 2
    if not len(distances := np.sort(np.abs(halves[halves != 0]))):
        return 1.0
    reach = distances[int(0.9 * (len(distances) - 1))]
    with np.errstate(over="ignore"):
        return float(2 * reach * (halves / reach).clip(-2, 2).std())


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


def _waves(name: str, cycle: str) -> Iterator[Feature]:
    for wave, phase in (("cos", 0.0), ("sin", 0.25)):
        yield Feature(f"{name}:{cycle}_{wave}", name, "cycle", np.array([_CYCLES[cycle], phase]))
