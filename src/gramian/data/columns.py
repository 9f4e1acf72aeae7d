"""Decide what each column of a raw table is, and read later tables the same way."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gramian.data.cells import (
    EMPTY,
    Cells,
    as_text,
    joined,
    level,
    levels_of,
    literal_spellings,
    with_missing,
)
from gramian.data.cleaning import BOOLEANS, Cleaner
from gramian.data.parsing.bands import are_levels
from gramian.data.parsing.clocks import CLOCK, DAY, are_durations, clock_unit
from gramian.data.parsing.dates import Dates, are_compact_dates, dates_of, moments_of, read_dates
from gramian.data.parsing.months import date_spelling, respelled
from gramian.data.parsing.numbers import mostly_numbers, sign_of, unit_of
from gramian.data.parsing.text import count_words
from gramian.data.parsing.vectors import MAX_WIDTH, width_of
from gramian.data.parsing.zones import zone_of
from gramian.data.table import Table, find_column, is_declared
from gramian.runtime import Floats, Indices

Kind = Literal[
    "number",
    "boolean",
    "category",
    "date",
    "time",
    "text",
    "sequence",
    "vector",
    "identifier",
    "constant",
]

IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|uid)|id[\W_].*|index|row([\W_]?(id|no|number))?|unnamed.*)|.*[a-z]I[dD]"
)
# Under these names only a running number is an identifier. The last is a column with no name.
_COUNTER_NAME = re.compile(r"(?i)#|(s\.?l?\.? ?|serial[\W_]?)?(no|nr)\.?|idx|row.?names?|column_1")
_SEQUENCE = re.compile(r"[acgtun-]{8,}|[ac-ik-np-tvwy]{8,}|[a-z*-]{30,}")
# With fewer rows than this, distinct values are no sign of an identifier.
_FEWEST_IDENTIFIERS = 10
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
# The start of a long cell shows its kind.
_ENOUGH_CHARACTERS = 500
_MOST_SHOWN = 200


@dataclass(frozen=True)
class Column:
    """What one column is, and every rule by which its cells are read. Model files store it.

    Attributes:
        decimal: "." or ",", if the training rows showed it: a later batch may be too small to.
        date_order: Likewise "dmy", "mdy" or "ymd".
        na: The words that --na made missing values.
        literal: Spellings that are levels of their own, though they look missing or like
            another level.
        unit: What stands beside each number, such as "kg".
        width: How many numbers a vector has.
        spellings: A category's training cells that take more than lower-casing A to Z to become
            their level, for an exported model, which can do no more than that and look them up.
        shown: The commonest spelling of each common level, where that is not the level itself.
        sign: That of a currency or of per cent, if the numbers had one.
        language: That of the names of months, if it is not English.
        short_years: Whether "Jan-12" is a month of 2012.
        zone: The name of the dates' time zone. They are read on its clock.
        offsets: Else those from UTC that they had, in seconds.
        normalised: Whether a text is brought into one Unicode form.
    """

    name: str
    kind: Kind
    decimal: str | None = None
    date_order: str | None = None
    na: tuple[str, ...] = ()
    literal: tuple[str, ...] = ()
    unit: str | None = None
    width: int | None = None
    spellings: tuple[str, ...] = ()
    sign: str | None = None
    language: str | None = None
    short_years: bool = False
    zone: str | None = None
    offsets: tuple[float, ...] = ()
    normalised: bool = False
    shown: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if (self.width or 0) > MAX_WIDTH:
            raise ValueError(
                f"Column {self.name!r} holds vectors of {self.width:,} numbers, and the limit is "
                f"{MAX_WIDTH:,}."
            )

    @property
    def used(self) -> bool:
        """Whether a model reads this column."""
        return self.kind not in ("identifier", "constant")

    @cached_property
    def literal_set(self) -> frozenset[str]:
        return frozenset(self.literal)

    def spelt(self, level: str) -> str:
        """A level as the training rows wrote it."""
        return self._spelt.get(level, level)

    @cached_property
    def _spelt(self) -> dict[str, str]:
        return {level(text, self.literal_set): text for text in self.shown}


def type_columns(
    table: Table, training: Indices | None = None, cleaner: Cleaner | None = None
) -> tuple[tuple[Column, ...], Table]:
    """What the `training` rows show each column to be, and all rows as `read_columns` gives them.

    The other rows decide nothing. A cell of theirs that does not fit its column is refused.
    """
    cleaner, described, cleaned = cleaner or Cleaner(table, training), [], {}
    for name, values in table.columns.items():
        column, numbers = describe(cleaner, name, values)
        column = replace(column, na=tuple(cleaner.reading.na))
        if column.used:
            cleaned[name] = cleaner.read(column, values) if numbers is None else numbers
        described.append(column)
    cleaner.finish()
    rows = slice(None) if training is None else training
    columns = [
        Column(c.name, "identifier") if _names_rows(c, cleaned, rows) else c for c in described
    ]
    # A running number with nothing beside it is the axis of a series.
    columns = columns if any(column.used for column in columns) else described
    used = {column.name: column for column in columns if column.used}
    return tuple(columns), Table({name: cleaned[name] for name in used}, table.origin, used)


def describe_columns(table: Table) -> tuple[Column, ...]:
    return type_columns(table)[0]


def read_columns(table: Table, columns: Sequence[Column]) -> Table:
    """The used columns, found by name and cleaned.

    Numbers, booleans, dates (seconds since 1970 on the local clock), times (seconds since midnight)
    and vectors are float64, with NaN where missing. Categories are canonical strings or None. Text
    and sequences are strings, and "" where missing.
    """
    cleaner, cleaned = Cleaner(table), {}
    used = {column.name: column for column in columns if column.used}
    for name, column in used.items():
        values = table.columns[find_column(name, table.columns)]
        if table.typed.get(name) != column:
            # A file's reader has marked them, by flags that may have overridden the model's.
            marked = column.na and table.origin is None
            values = cleaner.read(column, with_missing(values, column.na) if marked else values)
        cleaned[name] = values
    cleaner.finish()
    read = Table(cleaned, table.origin, used)
    read.forms = {**table.forms, **cleaner.forms}
    return read


def parsed(table: Table) -> Table:
    """The table with numbers and dates in place of their text, to be pooled with other files."""
    columns, cleaned = type_columns(table)
    numbers = {c.name: cleaned.columns[c.name] for c in columns if c.kind == "number"}
    dates = {c.name: moments_of(cleaned.columns[c.name]) for c in columns if c.kind == "date"}
    return Table(table.columns | numbers | dates, table.origin)


def describe(cleaner: Cleaner, name: str, values: NDArray[Any]) -> tuple[Column, Floats | None]:
    """The column as the training rows show it, and the numbers of all rows if they were plain."""
    rows = slice(None) if cleaner.training is None else cleaner.training
    if values.dtype.kind == "M":
        return _of_dates(Column(name, "date"), values[rows], dates_of(values[rows])), None
    if is_declared(values):
        return _of_words(name, values[rows]), None
    numbers = None if values.ndim > 1 else cleaner.plain(values)
    is_object = values.dtype.kind == "O"
    if numbers is not None and are_compact_dates(np.asarray(numbers[rows], float)):
        return Column(name, "date"), None
    if numbers is not None and not (is_object and bool in set(map(type, values[rows]))):
        pointed = is_object and (numbers[rows] % 1 > 0).any()
        column = Column(name, "boolean" if values.dtype.kind == "b" else "number")
        column = replace(column, decimal="." if pointed else cleaner.decimal)
        column = replace(column, unit=CLOCK if values.dtype.kind == "m" else None)
        return _unless_constant(column, numbers[rows]), numbers
    if width := width_of(values[rows]):
        matrix = cleaner.read(column := Column(name, "vector", width=width), values)
        return _unless_constant(column, matrix[rows]), matrix
    values = values[rows]
    cells = Cells.of(name, values)
    clock = clock_unit(cells)
    numeric = clock or (mostly_numbers(cells) and not are_levels(cells))
    # "21 mai 2022" would pass for a number with a unit.
    spelling = None if numeric and not _has_words(cells) else date_spelling(cells)
    if clock or (numeric and not (spelling and any(spelling))):
        unit = clock or unit_of(cells)
        numbers, decimal = cleaner.read_numbers(cells, cleaner.decimal, unit)
        in_one_day = clock == CLOCK and np.nanmax(numbers) <= DAY and not are_durations(cells)
        column = Column(name, "time" if in_one_day else "number", decimal, unit=unit)
        column = replace(column, sign=sign_of(cells))
    elif spelling:
        dates = read_dates(respelled(cells, *spelling), cleaner.reading.flags.date_order)
        column = Column(
            name, "date", None, dates.order, language=spelling[0], short_years=spelling[1]
        )
        column, numbers = _of_dates(column, values, dates), dates.clock
    else:
        return _of_words(name, values, cells), None
    cleaner.note(cells, cleaner.training)
    return _unless_constant(column, numbers), None


def _has_words(cells: Cells) -> bool:
    return bool(re.search(r"[^\W\d]{2}", joined(cells.distinct[:100])))


def _of_dates(column: Column, values: NDArray[Any], dates: Dates) -> Column:
    offsets = tuple(np.unique(dates.offsets[~np.isnan(dates.offsets)]).tolist())
    zone = zone_of(values) or ("UTC" if offsets == (0,) else None)
    return _unless_constant(
        replace(column, zone=zone, offsets=() if zone else offsets), dates.clock
    )


def _unless_constant(column: Column, values: Floats) -> Column:
    # One value beside missing ones is not constant: whether it is there can be the information.
    constant = np.isnan(values).all() or (values == values[0]).all()
    return Column(column.name, "constant") if constant else column


def _names_rows(column: Column, cleaned: dict[str, Any], rows: slice | Indices) -> bool:
    """Whether these are whole numbers that only tell the rows apart, under a name that says so."""
    name = column.name.strip()
    named = bool(IDENTIFIER_NAME.fullmatch(name))
    if column.kind != "number" or not (named or _COUNTER_NAME.fullmatch(name)):
        return False
    numbers = cleaned[column.name][rows]
    count = len(numbers)
    if count < _FEWEST_IDENTIFIERS or not (numbers == np.round(numbers)).all():
        return False
    # Training rows are a shuffled part of the table, so a running number has holes and no order.
    running = numbers.min() >= 0 and numbers.max() <= 2 * count
    return bool((named or running) and len(np.unique(numbers)) >= (0.95 if named else 1) * count)


def _of_words(name: str, values: NDArray[Any], cells: Cells | None = None) -> Column:
    """A column that is neither numbers nor dates. With no `cells`, it is a declared category."""
    if cells is not None and cells.present.any() and (kind := _kind_of_words(cells)) != "category":
        return Column(name, kind, normalised=kind == "text")
    written = Cells.of(name, values, EMPTY)
    literal = literal_spellings(written, declared=cells is None)
    examples = values[np.unique(written.codes, return_index=True)[1]]
    levels = levels_of(examples, frozenset(literal))
    if len(set(levels)) < 2:
        return Column(name, "constant")
    pairs = zip(map(as_text, examples), levels, strict=True)
    spellings = {text for text, found in pairs if found and text.translate(_LOWER) != found}
    # Later entries win: the commonest, with ties broken so that the order of rows cannot matter.
    counted = zip(written.counts.tolist(), map(as_text, examples), levels, strict=True)
    usual = {
        found: text.strip()
        for _, text, found in sorted(counted, key=lambda own: own[:2])[-_MOST_SHOWN:]
        if found
    }
    shown = tuple(sorted(text for found, text in usual.items() if text != found))
    return Column(
        name, "category", literal=literal, spellings=tuple(sorted(spellings)), shown=shown
    )


def _kind_of_words(cells: Cells) -> Kind:
    texts = [as_text(cell) for cell in cells.distinct if cell is not None]
    short = sorted({level(text) for text in texts if len(text) <= _ENOUGH_CHARACTERS})
    long = [text for text in texts if len(text) > _ENOUGH_CHARACTERS]
    count, rows = len(short) + len(long), int(cells.counts[cells.present].sum())
    if count == 1 and cells.present.all():
        return "constant"
    if not long and set(short) <= BOOLEANS.keys():
        return "boolean"
    sample = [level(text[:_ENOUGH_CHARACTERS]) for text in (short + long)[:: 1 + count // 1000]]
    words = sum(map(count_words, sample)) / len(sample)
    sequences = sum(bool(_SEQUENCE.fullmatch(text)) for text in sample) / len(sample)
    varied = 2 * count > rows
    if sequences >= 0.9 and (varied or count > 100):
        return "sequence"
    if (varied and words >= 2.5) or (count > 100 and words >= 6):
        return "text"
    if rows >= _FEWEST_IDENTIFIERS and count >= 0.9 * rows:
        return "identifier"
    return "category"
