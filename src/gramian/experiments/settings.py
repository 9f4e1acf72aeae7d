"""The settings of an experiment: which values each may take, and how a model reads them."""

from __future__ import annotations

import math
import numbers
import reprlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.cautions import warn
from gramian.data.cells import as_text, fold
from gramian.data.frames import as_column
from gramian.data.rows import object_array
from gramian.data.table import Table, find_column, is_declared
from gramian.data.words import listed
from gramian.runtime import Floats

Cells = NDArray[Any]

# Positive bounds that are this many times apart are searched by their logarithm.
_WIDE = 1000
# A number is rounded to no more than this share of its range.
_FINEST = 3e-4
MOST_LEVELS = 500
# With fewer rows, words that all differ are no sign that they only name the rows.
_FEWEST_NAMES = 10
# The chance that a step of the search changes a choice.
_SWITCH = 0.25


@dataclass(frozen=True)
class Range:
    """Any number between the two ends, or any whole one."""

    name: str
    low: float
    high: float
    whole: bool = False

    def __str__(self) -> str:
        kind = "whole numbers " * self.whole + "on a log scale " * self.logarithmic
        return f"{kind}from {self.low:g} to {self.high:g}"

    @property
    def logarithmic(self) -> bool:
        return 0 < _WIDE * self.low <= self.high

    def features(self, cells: Cells) -> Floats:
        """0 at the low end and 1 at the high one."""
        values = np.r_[self.low, self.high, cells].astype(np.float64)
        low, high, *_ = values = np.log(values.clip(self.low / 100)) if self.logarithmic else values
        return np.asarray((values[2:, None] - low) / (high - low or 1.0))

    def at(self, shares: Floats) -> Cells:
        # Half a step at each end gives the ends the chance of every other whole number.
        low, high = self.low - self.whole / 2, self.high + self.whole / 2
        if self.logarithmic:
            values = low * (high / low) ** shares
            steps = 10 ** np.floor(np.log10(values * 10 * _FINEST))
        else:
            values = low + shares * (high - low)
            steps = np.full(
                len(shares), 10.0 ** math.floor(math.log10(_FINEST * (high - low) or 1))
            )
        if self.whole:
            return np.round(values).clip(self.low, self.high).astype(np.int64)
        # Dividing by a whole power of ten gives the float that prints shortest.
        rounded = np.round(values / steps) * steps.clip(1) / np.round(1 / steps).clip(1)
        return np.asarray(rounded.clip(self.low, self.high))

    def near(self, cells: Cells, radius: float, rng: np.random.Generator) -> Cells:
        return self.at((self.features(cells)[:, 0] + rng.normal(0, radius, len(cells))).clip(0, 1))

    def allows(self, cells: Cells) -> Any:
        return (self.low <= cells) & (cells <= self.high)

    def grid(self) -> Cells:
        return np.unique(self.at(np.linspace(0, 1, 61)))


@dataclass(frozen=True, eq=False)
class Choice:
    """One of some values.

    Attributes:
        reading: The range of these values if they are numbers, and else all the words that occur.
    """

    name: str
    values: Cells
    reading: Range | Cells

    def __str__(self) -> str:
        return listed(map(as_text, self.values), 8).replace(" and ", " or ")

    def features(self, cells: Cells) -> Floats:
        if isinstance(self.reading, Range):
            return self.reading.features(cells)
        return np.asarray(_texts(cells)[:, None] == self.reading, np.float64)

    def at(self, shares: Floats) -> Cells:
        return self.values.take((shares * len(self.values)).astype(np.intp), mode="clip")

    def near(self, cells: Cells, radius: float, rng: np.random.Generator) -> Cells:
        kept, others = (
            self.allows(cells) & (rng.random(len(cells)) > _SWITCH),
            rng.random(len(cells)),
        )
        found = self.at(others)
        found[kept] = cells[kept]
        return found

    def allows(self, cells: Cells) -> Any:
        return np.isin(_texts(cells), _texts(self.values))

    def grid(self) -> Cells:
        return self.values


Setting = Range | Choice


def features(settings: list[Setting], rows: Table) -> Floats:
    return np.hstack([setting.features(rows.columns[setting.name]) for setting in settings])


def read_settings(done: Table, bounds: Any, candidates: Table | None) -> list[Setting]:
    """Without a bound, a column keeps to the candidates or else to the values that were tried."""
    if not isinstance(bounds, Mapping):  # One for each column, in their order.
        names = done.names or [f"x{place}" for place in range(len(bounds))]
        if len(bounds) != len(names):
            raise ValueError(f"There are {len(names)} columns, but {len(bounds)} bounds.")
        bounds = dict(zip(names, bounds, strict=True))
    names = done.names or (candidates.names if candidates else [str(name) for name in bounds])
    given = {find_column(str(name), names): bound for name, bound in bounds.items()}
    if not names:
        raise ValueError("With no experiments yet, give bounds or candidates.")
    tables = [table for table in (done, candidates) if table is not None and len(table)]
    unused = [n for n in names if n not in given and tables and _names_rows(tables[-1].column(n))]
    if 0 < len(unused) < len(names):
        warn(
            f"Left out {listed(unused)}, which only seems to name, count or date the rows. Give a "
            "bound to make it a setting."
        )
        names = [name for name in names if name not in unused]
    settings = [_setting(n, [t.column(n) for t in tables], given.get(n)) for n in names]
    for own in settings:
        if isinstance(own, Choice) and not isinstance(own.reading, Range):
            declared = [own.values] * (own.name in given)
            declared += [candidates.column(own.name)] if candidates else []
            _require_one_spelling(own.name, own.reading, {t for c in declared for t in _texts(c)})
    return settings


def _require_one_spelling(name: str, words: Cells, declared: set[str]) -> None:
    """Letter case may be a slip or, as in CO and Co, a difference. Only the user can tell."""
    spellings = defaultdict(list)
    for level in map(str, words):
        spellings[fold(level)].append(level)
    for twins in spellings.values():
        if len(twins) > 1 and not declared.issuperset(twins):
            raise ValueError(
                f"{name!r} has {listed(twins)}. If they are the same, spell them alike. If "
                "they differ, list each in its bound."
            )


def _names_rows(cells: Cells) -> bool:
    if _are_numbers(cells):
        return len(cells) > 3 and cells[0] in (0, 1) and bool((np.diff(cells * 1) == 1).all())
    distinct = len(np.unique(_texts(cells)))
    return (
        cells.dtype.kind == "M" or distinct > MOST_LEVELS or _FEWEST_NAMES <= distinct == len(cells)
    )


def _setting(name: str, columns: list[Cells], bound: Any) -> Setting:
    for cells, where in zip(columns[::-1], ("", " of the experiments"), strict=False):
        absent = ~np.isfinite(cells) if _are_numbers(cells) else _texts(cells) == ""
        if absent.any():
            problem = "is empty" if absent.all() else f"has no value in row {absent.argmax() + 1:,}"
            raise ValueError(f"Column {name!r}{where} {problem}. Fill it in, or drop the column.")
    numeric = all(map(_are_numbers, columns))
    whole = bool(columns) and all(cells.dtype.kind in "iu" for cells in columns)
    if bound is None:
        if not columns:
            raise ValueError(f"{name!r} has no values yet, so it needs a bound.")
        last = columns[-1]
        if numeric:
            return Range(name, float(last.min()), float(last.max()), whole)
        bound = list(last[np.unique(_texts(last), return_index=True)[1]])
    elif isinstance(bound, tuple) and len(bound) == 2 and all(map(_is_number, bound)):
        low, high = map(float, bound)
        if not (low < high and math.isfinite(high - low)):
            raise ValueError(
                f"The bound on {name!r} is empty or endless: it goes from {low:g} to {high:g}. "
                "Give the lower number first, or a list of one value to hold the setting fixed."
            )
        if not numeric:
            raise ValueError(f"{name!r} does not hold numbers, so its bound must list its values.")
        return Range(name, low, high, whole and all(isinstance(e, numbers.Integral) for e in bound))
    return _choice(name, columns, bound, numeric)


def _choice(name: str, columns: list[Cells], bound: Any, numeric: bool) -> Setting:
    if isinstance(bound, str | bytes | Mapping) or not hasattr(bound, "__len__"):
        raise ValueError(
            f"The bound on {name!r} must be a pair (low, high), a range or a list of values, not "
            f"{reprlib.repr(bound)}."
        )
    if not len(bound):
        raise ValueError(f"The bound on {name!r} is empty. List at least one value.")
    if isinstance(bound, range) and bound.step == 1 and numeric:
        return Range(name, bound[0], bound[-1], whole=True)
    if len(bound) > 1000 * MOST_LEVELS:
        raise ValueError(f"The bound on {name!r} lists {len(bound):,} values. Give its two ends.")
    cells = sorted(bound, key=str) if isinstance(bound, set | frozenset) else list(bound)
    if numeric and all(map(_is_number, cells)):
        values = np.unique(as_column(name, cells).tolist())
        if not np.isfinite(values).all():
            raise ValueError(f"The bound on {name!r} must have finite numbers.")
        return Choice(name, values, Range(name, values[0], values[-1]))
    if numeric and columns:
        raise ValueError(f"{name!r} holds numbers, but its bound is {reprlib.repr(bound)}.")
    values = object_array(cells)
    seen = {text for own in columns for text in _texts(own)}
    levels = np.array(sorted({*seen, *_texts(values)}))
    if len(levels) > MOST_LEVELS:
        raise ValueError(
            f"{name!r} has {len(levels):,} different words, and the limit is {MOST_LEVELS}. "
            "Describe them by columns of numbers, in a table of candidates."
        )
    return Choice(name, values, levels)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _are_numbers(cells: Cells) -> bool:
    return cells.dtype.kind in "fiu" and not is_declared(cells)


def _texts(cells: Cells) -> Cells:
    return np.array([as_text(cell).strip() for cell in cells.tolist()], str)
