"""Read the cells of a column whose kind is known."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.cautions import warn
from gramian.data.cells import Cells, as_text, level, levels_of
from gramian.data.faults import CellErrors, Fault, shorten
from gramian.data.origin import Reading
from gramian.data.parsing.dates import dates_of, read_dates
from gramian.data.parsing.months import respelled
from gramian.data.parsing.numbers import decimal_marks, plain_numbers, read_numbers, sign_of
from gramian.data.parsing.text import normalised
from gramian.data.parsing.vectors import read_vectors
from gramian.data.parsing.zones import local_clock
from gramian.data.table import Table
from gramian.runtime import Floats, Indices

if TYPE_CHECKING:
    from gramian.data.columns import Column

BOOLEANS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_TRUTH_VALUES = BOOLEANS | {"t": 1.0, "f": 0.0, "y": 1.0, "n": 0.0, "1": 1.0, "0": 0.0}
_ROWS_FOR_MARKS = 200
_NO_FLAGS = Reading()


class Cleaner:
    """Cleans columns of one table, and gathers their faults so that `finish` can raise them all.

    Attributes:
        training: The rows that may show how the table writes its numbers. By default all may.
        later: Whether this is a file for a fitted model. It may show another decimal mark or order
            of dates than the training file did.
        forms: As a `Table` has them.
    """

    def __init__(self, table: Table, training: Indices | None = None) -> None:
        self.table, self.training = table, training
        self.reading = table.origin.reading if table.origin else _NO_FLAGS
        self.faults: dict[tuple[str, str], Fault] = {}
        self.forms: dict[str, str] = {}
        self.later = table.origin is not None and bool(self.reading.columns)
        self._settled = table.origin.settled if table.origin and self.later else {}

    def finish(self) -> None:
        if self.faults:
            raise CellErrors.of(list(self.faults.values()), self.table.origin)

    def note(self, cells: Cells, rows: Indices | None = None) -> None:
        """Keep the faults of cells that were taken from these rows."""
        for fault in cells.faults:
            placed = fault if rows is None else replace(fault, row=int(rows[fault.row]))
            self.faults[fault.column, fault.problem] = placed

    def read(self, column: Column, values: NDArray[Any]) -> NDArray[Any]:
        match column.kind:
            case "number" | "time":
                return self._numbers(column, values)
            case "date":
                return self._dates(column, values)
            case "vector":
                matrix, cells = read_vectors(column.name, values, column.width or 0)
                self.note(cells)
                return matrix
            case "category":
                return levels_of(values, column.literal_set)
            case "boolean":
                return _booleans(Cells.of(column.name, values))
            case "sequence":
                return Cells.of(column.name, values).map(lambda c: as_text(c).upper(), "", object)
            case "text" if column.normalised:
                cells = Cells.of(column.name, values)
                return cells.map(lambda cell: normalised(as_text(cell)), "", object)
            case _:
                return Cells.of(column.name, values).map(as_text, "", object)

    def plain(self, values: NDArray[Any], decimal: str | None = None) -> Floats | None:
        """The column's numbers, if they are finite and take no more than `float` to read."""
        if values.dtype.kind == "O" and (decimal or self.decimal or self.likely_decimal) != ".":
            return None
        numbers = None if values.dtype.kind == "M" else plain_numbers(values)
        return None if numbers is None or np.isinf(numbers).any() else numbers

    def read_numbers(
        self, cells: Cells, decimal: str | None, unit: str | None
    ) -> tuple[Floats, str | None]:
        # A proof counts for the whole file unless the separator speaks against it: it may come
        # from a code such as "1,2" or a version such as "1.2".
        separator = self.table.origin and self.table.origin.separator
        sure = len(self._proven) == 1 and separator != {".": ";", ",": ","}[min(self._proven)]
        return read_numbers(cells, decimal, self.likely_decimal, unit, sure)

    @property
    def decimal(self) -> str | None:
        return self.reading.flags.decimal

    @cached_property
    def likely_decimal(self) -> str | None:
        """The mark that the file's other cells suggest for one such as "1.500"."""
        if self._proven:
            return min(self._proven) if len(self._proven) == 1 else None
        # Semicolons often go with decimal commas.
        return None if self.table.origin and self.table.origin.separator == ";" else "."

    @cached_property
    def _proven(self) -> set[str]:
        if self.table.origin is None:
            return set()
        rows = slice(_ROWS_FOR_MARKS) if self.training is None else self.training[:_ROWS_FOR_MARKS]
        heads = (values[rows] for values in self.table.columns.values() if values.dtype.kind == "O")
        texts = {c for head in heads for c in head.tolist() if isinstance(c, str) and len(c) < 64}
        return set(decimal_marks(map(str.strip, texts)))

    def _decimal_for(self, column: Column) -> str | None:
        if not (self.later and self.table.origin):
            return column.decimal or self.decimal
        if given := self.decimal or self._settled.get(column.name):
            return given
        trained = self.reading.trained
        usual = column.decimal or trained.decimal
        alike = self._proven == {usual} or (
            not self._proven and trained.separator == self.table.origin.separator
        )
        return usual if alike else None

    def _numbers(self, column: Column, values: NDArray[Any]) -> Floats:
        decimal = self._decimal_for(column)
        if column.unit == "day":  # As pandas writes durations of whole days.
            day = np.timedelta64(1, "D")
            days = (v / day if isinstance(v, timedelta | np.timedelta64) else v for v in values)
            values = np.fromiter(days, object)
        if (numbers := self.plain(values, decimal)) is not None:
            if self.later and values.dtype.kind == "O" and (numbers % 1 > 0).any():
                self._settled[column.name] = "."
            if column.sign:
                self.forms[column.name] = ""
            return numbers
        cells = Cells.of(column.name, values)
        if (sign := sign_of(cells)) != column.sign:
            self.forms[column.name] = sign or ""
        numbers, self._settled[column.name] = self.read_numbers(cells, decimal, column.unit)
        self.note(cells)
        return numbers

    def _dates(self, column: Column, values: NDArray[Any]) -> Floats:
        if values.dtype.kind == "M":
            dates = dates_of(values)
        else:
            order = self.reading.flags.date_order or self._settled.get(column.name)
            usual = column.date_order or self.reading.trained.date_order
            cells = respelled(Cells.of(column.name, values), column.language, column.short_years)
            dates = read_dates(cells, order or (None if self.later else usual), usual)
            self._settled[column.name] = dates.order
            self.note(cells)
        seconds, foreign = local_clock(dates.clock, dates.offsets, column.zone, column.offsets)
        if foreign:
            self.forms[column.name] = foreign
        return seconds


def _booleans(cells: Cells) -> Floats:
    # A third answer is an unseen level, and may first turn up in the held-out rows.
    if others := {level(cell) for cell in cells.distinct} - {"", *_TRUTH_VALUES}:
        warn(
            f"Column {cells.name!r} has {shorten(min(others))!r}, which is neither true nor false "
            "and counts as a missing value."
        )
    return cells.map(lambda cell: _TRUTH_VALUES.get(level(cell), np.nan), np.nan, float)
