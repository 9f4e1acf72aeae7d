"""How to read a file, what every format's reader yields, and the limits of size."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

from gramian.data.dates import DATE_ORDERS
from gramian.data.table import Table

MAX_COLUMNS = 100_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_SHEET_BYTES = 2_000_000_000
MAX_SHEET_CELLS = 100_000_000
# svmlight files are sparse and tables are not, so a small file can ask for a great deal.
MAX_DENSE_CELLS = 500_000_000


@dataclass(frozen=True)
class ReadOptions:
    """The reading flags. Messages name each field as a flag: ``date_order`` is --date-order."""

    encoding: str = "utf-8"
    separator: str | None = None
    """One character, or "tab"."""
    decimal: str | None = None
    date_order: str | None = None
    na: Sequence[str] = ()
    """More spellings of a gap."""
    header_line: int | None = None
    """The line that has the column names, counted from 1; 0 if there is none."""
    skip_line: Sequence[int] = ()
    sheet: str | None = None
    category: Sequence[str] = ()
    """Columns that are categories whatever they look like."""

    def __post_init__(self) -> None:
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is unknown: try cp1252.") from None
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError("--separator is one character, such as ';', or the word tab.")
        if self.decimal not in (None, ".", ","):
            raise ValueError("--decimal is '.' or ','.")
        if self.date_order not in (None, *DATE_ORDERS):
            raise ValueError("--date-order is dmy, mdy or ymd.")
        if (self.header_line or 0) < 0:
            raise ValueError("--header-line counts from 1, and 0 means that there is no header.")


@dataclass(frozen=True)
class RawRows:
    """Cells as the file has them, with the line (or row) on which each row begins."""

    table: Table
    lines: Sequence[int]
    unit: str = "Line"
    separator: str | None = None


def batch_rows(cells: int | None, width: int) -> int | None:
    """How many rows fill a batch of this many cells. None is the whole file."""
    return None if cells is None else max(1, cells // max(1, width))


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(f"The file has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
