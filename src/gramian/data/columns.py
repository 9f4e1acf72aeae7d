"""Decide what each column of a raw table is, and read later tables the same way."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gramian.data.cells import Cells, as_text, fold, level, shorten
from gramian.data.dates import mostly_dates, read_dates, seconds_of
from gramian.data.numbers import finite, mostly_numbers, plain_numbers, read_numbers
from gramian.data.table import Table, no_such_column, notes_on

Kind = Literal[
    "number", "boolean", "category", "date", "text", "sequence", "identifier", "constant"
]

_BOOLEANS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_TRUTH_VALUES = _BOOLEANS | {"t": 1.0, "f": 0.0, "y": 1.0, "n": 0.0, "1": 1.0, "0": 0.0}
IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|uid)|id[\W_].*|index|row([\W_]?(id|no|number))?|unnamed.*)|.*[a-z]I[dD]"
)
_SEQUENCE = re.compile(r"[acgtun-]{8,}|[ac-ik-np-tvwy]{8,}|[a-z*-]{30,}")
# Chinese and Japanese have no spaces: two characters count as a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")
# With fewer rows than this, distinct values are no sign of an identifier.
_FEWEST_IDENTIFIERS = 10


@dataclass(frozen=True)
class Column:
    """What one column is. Model files store it as JSON.

    ``decimal`` ("." or ",") and ``date_order`` ("dmy", "mdy" or "ymd") are set where the training
    rows showed them: a later batch may be too small to show them again.
    """

    name: str
    kind: Kind
    decimal: str | None = None
    date_order: str | None = None

    @property
    def used(self) -> bool:
        """Whether a model reads this column."""
        return self.kind not in ("identifier", "constant")


def describe_columns(table: Table) -> tuple[Column, ...]:
    """Decide what each column is, from the training rows."""
    described = [_describe(name, values) for name, values in table.columns.items()]
    columns = [
        replace(column, kind="identifier") if counts_rows else column
        for column, counts_rows in described
    ]
    if any(column.used for column in columns):
        return tuple(columns)
    # A running number with nothing beside it is the axis of a series.
    return tuple(column for column, _ in described)


def read_columns(table: Table, columns: Sequence[Column]) -> Table:
    """The used columns, found by name and cleaned.

    Numbers, booleans and dates (seconds since 1970) are float64 with NaN for a gap. Categories
    are canonical strings with None for a gap. Text and sequences are strings with "" for a gap.
    """
    return Table(
        {
            column.name: _read(column, table.columns[find_column(column.name, table.columns)])
            for column in columns
            if column.used
        }
    )


def find_column(name: str, names: Iterable[str]) -> str:
    """The name as ``names`` spell it: exactly, or else but for letter case and spaces."""
    if name in names:
        return name
    matches = [other for other in names if fold(other) == fold(name)]
    if len(matches) > 1:
        raise ValueError(f"Both {matches[0]!r} and {matches[1]!r} could be {name!r}: rename one.")
    if not matches:
        raise ValueError(no_such_column(name, names))
    return matches[0]


def _describe(name: str, values: NDArray[Any]) -> tuple[Column, bool]:
    """The column, and whether it is numbers that only count or name the rows."""
    notes = notes_on(values)
    if values.dtype.kind == "M":
        column = Column(name, "date", date_order=notes.get("date_order"))
        return _unless_constant(column, seconds_of(values)), False
    decimal = None
    if values.dtype.kind in "biufm":
        numbers = _read(Column(name, "number"), values)
    else:
        cells = Cells.of(name, values)
        if notes.get("category") or notes.get("words"):
            return Column(name, _kind_of_words(cells, declared="category" in notes)), False
        if not mostly_numbers(cells):
            if not mostly_dates(cells):
                return Column(name, _kind_of_words(cells, declared=False)), False
            seconds, order = read_dates(cells)
            return _unless_constant(Column(name, "date", date_order=order), seconds), False
        numbers, decimal = read_numbers(cells)
    kind: Kind = "boolean" if values.dtype.kind == "b" else "number"
    column = _unless_constant(Column(name, kind, decimal), numbers)
    return column, _counts_rows(name, numbers)


def _unless_constant(column: Column, values: NDArray[np.float64]) -> Column:
    # One value beside gaps is not constant: whether it is there can be the information.
    constant = np.isnan(values).all() or (values == values[0]).all()
    return Column(column.name, "constant") if constant else column


def _counts_rows(name: str, numbers: NDArray[np.float64]) -> bool:
    rows = len(numbers)
    if rows < _FEWEST_IDENTIFIERS or not (numbers == np.round(numbers)).all():
        return False
    named = bool(IDENTIFIER_NAME.fullmatch(name.strip()))
    # Training rows are a shuffled part of the table, so a running number has holes and no order.
    running = rows >= 3 * _FEWEST_IDENTIFIERS and numbers.min() >= 0 and numbers.max() <= 2 * rows
    return bool((named or running) and len(np.unique(numbers)) >= (0.95 if named else 1) * rows)


def _kind_of_words(cells: Cells, *, declared: bool) -> Kind:
    present = cells.present
    levels = list(dict.fromkeys(level(cell) for cell in cells.distinct if cell is not None))
    if not levels or (len(levels) == 1 and present.all()):
        return "constant"
    if declared:
        return "category"
    if set(levels) <= _BOOLEANS.keys():
        return "boolean"
    rows = int(cells.counts[present].sum())
    sample = levels[:: 1 + len(levels) // 1000]
    words = sum(len(_WORD.findall(text)) for text in sample) / len(sample)
    sequences = sum(bool(_SEQUENCE.fullmatch(text)) for text in sample) / len(sample)
    varied = 2 * len(levels) > rows
    if sequences >= 0.9 and (varied or len(levels) > 100):
        return "sequence"
    if (varied and words >= 2.5) or (len(levels) > 100 and words >= 6):
        return "text"
    if rows >= _FEWEST_IDENTIFIERS and len(levels) >= 0.9 * rows:
        return "identifier"
    return "category"


def _read(column: Column, values: NDArray[Any]) -> NDArray[Any]:
    if column.kind == "date" and values.dtype.kind == "M":
        return seconds_of(values)
    if column.kind == "number" and (values.dtype.kind != "O" or column.decimal != ","):
        numbers = plain_numbers(values)
        if numbers is not None:
            return finite(column.name, numbers)
    cells = Cells.of(column.name, values)
    match column.kind:
        case "number":
            return read_numbers(cells, column.decimal)[0]
        case "date":
            return read_dates(cells, column.date_order)[0]
        case "boolean":
            # A third answer is an unseen level, and may first turn up in the held-out rows.
            others = {level(cell) for cell in cells.distinct} - {"", *_TRUTH_VALUES}
            if others:
                warnings.warn(
                    f"Column {column.name!r} has {shorten(min(others))!r}, which is neither true "
                    "nor false and counts as a gap.",
                    stacklevel=2,
                )
            return cells.map(lambda cell: _TRUTH_VALUES.get(level(cell), np.nan), np.nan, float)
        case "category":
            return cells.map(level, None, object)
        case "sequence":
            return cells.map(lambda cell: as_text(cell).upper(), "", object)
        case _:
            return cells.map(as_text, "", object)
