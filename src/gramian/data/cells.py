"""What all kinds of column share: gaps, distinct cells, canonical levels and the error."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

Cell = str | int | float | None
Fault = Literal["stray", "infinite", "decimal", "date_order"]

_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
SURE_GAPS = frozenset(
    {"", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", *_SPREADSHEET_ERRORS}
)
# These others can be answers too ("none", or "-" against "+"), so class labels keep them.
GAPS = SURE_GAPS | {"none", "nil", "missing", ".", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"}

_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,30})(?:[.,]0{1,2}|\.0*)?")
_FRAME_REMEDIES: dict[Fault, str] = {
    "stray": "Correct it or make it a gap, or give the column the category dtype before fitting.",
    "infinite": "Replace it by a number or a gap.",
    "decimal": "Convert the column to numbers first.",
    "date_order": "Convert the column to dates first.",
}


class CellError(ValueError):
    """A cell that cannot be read. Its parts let a file reader name the line and a flag instead."""

    def __init__(self, column: str, row: int, cell: str, problem: str, fault: Fault) -> None:
        super().__init__(column, row, cell, problem, fault)
        self.column, self.row, self.cell, self.fault = column, row, cell, fault
        self.problem = f"{shorten(cell)!r} {problem}."

    def __str__(self) -> str:
        # No row is named: the table may be a shuffled part of the user's frame.
        return f"Column {self.column!r}: {self.problem} {_FRAME_REMEDIES[self.fault]}"


@dataclass(frozen=True)
class Cells:
    """A column as its distinct cells, so that each is parsed once.

    Row i holds ``distinct[codes[i]]``: trimmed text, a Python number, or None for a gap.
    """

    name: str
    distinct: list[Cell]
    codes: NDArray[np.intp]

    @classmethod
    def of(cls, name: str, values: NDArray[Any], gaps: frozenset[str] = GAPS) -> Cells:
        if values.dtype.kind in "biufmM":
            unique, codes = np.unique(values, return_inverse=True)
            return cls(name, [_clean(cell, gaps) for cell in unique], codes)
        index: dict[object, int] = {}
        try:
            found = [index.setdefault(cell, len(index)) for cell in values.tolist()]
        except TypeError:
            raise ValueError(
                f"Column {name!r} holds lists or other collections: give each cell one value."
            ) from None
        return cls(name, [_clean(cell, gaps) for cell in index], np.array(found, dtype=np.intp))

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.distinct))

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        return np.array([cell is not None for cell in self.distinct], dtype=bool)

    def sample(self, rows: int = 2000) -> Cells:
        """At most this many rows that are not gaps, the same on every call."""
        codes = self.codes[self.present[self.codes]]
        if len(codes) > rows:
            codes = np.random.default_rng(0).choice(codes, rows)
        kept, codes = np.unique(codes, return_inverse=True)
        return Cells(self.name, [self.distinct[code] for code in kept], codes)

    def where(self, test: Callable[[str], object]) -> NDArray[np.bool_]:
        """Which distinct cells are text that passes the test."""
        passed = [isinstance(cell, str) and bool(test(cell)) for cell in self.distinct]
        return np.array(passed, dtype=bool)

    def map(self, read: Callable[[Any], object], gap: object, dtype: DTypeLike) -> NDArray[Any]:
        """One value for each row."""
        values = [gap if cell is None else read(cell) for cell in self.distinct]
        return np.array(values, dtype=dtype)[self.codes]

    def refuse(self, faulty: NDArray[np.bool_], problem: str, fault: Fault) -> None:
        """Raise for the first row whose distinct cell is marked, if there is one."""
        if faulty.any():
            row = int(np.argmax(faulty[self.codes]))
            raise CellError(self.name, row, as_text(self.distinct[self.codes[row]]), problem, fault)


def _clean(cell: object, gaps: frozenset[str]) -> Cell:
    if not isinstance(cell, str):
        if isinstance(cell, timedelta | np.timedelta64):
            cell = np.timedelta64(cell) / np.timedelta64(1, "s")
        if isinstance(cell, np.float32):
            cell = float(str(cell))
        if isinstance(cell, float | np.floating | Decimal):
            return None if cell != cell else float(cell)
        if isinstance(cell, int | np.integer) and not isinstance(cell, bool):
            return int(cell)
    text = as_text(cell).strip()
    return None if text.casefold() in gaps else text


def as_text(cell: object) -> str:
    """A cell as a person would type it."""
    if isinstance(cell, str):
        return cell
    if cell is None or (isinstance(cell, float | np.floating) and cell != cell):
        return ""
    if isinstance(cell, float | np.floating) and cell.is_integer() and -1e16 < cell < 1e16:
        return str(int(cell))
    if isinstance(cell, np.datetime64):
        return "" if np.isnat(cell) else str(np.datetime_as_string(cell, unit="auto"))
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def level(cell: Cell) -> str:
    """The form in which spellings of one category agree: 1, 1.0 and "1"; " Red" and "red"."""
    text = fold(as_text(cell))
    whole = _WHOLE_NUMBER.fullmatch(text)
    return str(int(whole[1])) if whole else text


def fold(text: str) -> str:
    """Text without its differences of letter case, spacing, apostrophes and Unicode form."""
    plain = unicodedata.normalize("NFKC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return " ".join(plain.casefold().split())


def joined(cells: Iterable[object]) -> str:
    """The text cells, one on each line, for a single search by a regular expression."""
    return "\n".join(cell for cell in cells if isinstance(cell, str) and "\n" not in cell)


def shorten(text: str) -> str:
    return text if len(text) <= 40 else text[:37] + "..."
