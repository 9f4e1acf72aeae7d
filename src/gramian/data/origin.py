"""Which file a table came from, and the flags that say how to read it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class ReadOptions:
    """The reading flags. Messages name each field as a flag: ``date_order`` is --date-order."""

    encoding: str | None = None
    separator: str | None = None
    """One character, or "tab"."""
    decimal: str | None = None
    date_order: str | None = None
    na: Sequence[str] = ()
    """More spellings of a missing value."""
    header_line: int | None = None
    """The line that has the column names, counted from 1; 0 if there is none."""
    skip_line: Sequence[int] = ()
    sheet: str | None = None
    category: Sequence[str] = ()
    """Columns that are categories whatever they look like."""
    sql_cells: bool = False
    """No flag, but a rule of old models: Parquet cells are read as SQL spells them."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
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
class Reading:
    """How to read a file: by the flags, then by what it shows, then as the training file was read.

    Attributes:
        columns: The names that a fitted model looks for.
    """

    flags: ReadOptions = field(default_factory=ReadOptions)
    trained: ReadOptions = field(default_factory=ReadOptions)
    columns: Sequence[str] = ()

    @property
    def encoding(self) -> str:
        return self.flags.encoding or self.trained.encoding or "utf-8"

    @property
    def na(self) -> Sequence[str]:
        return self.flags.na or self.trained.na


@dataclass(frozen=True)
class Origin:
    """Where a table's rows stand in their file, so that a message can name a line and a flag.

    Attributes:
        settled: The decimal mark or order of dates that a column's earlier rows have shown. The
            batches of one file share it, so that neither can change in mid-file.
        files: Each row's file, in place of `file`, if rows of several were put together.
        skippable: Whether --skip-line applies to the format.
    """

    reading: Reading
    lines: NDArray[np.int64]
    unit: str = "Line"
    separator: str | None = None
    file: str | None = None
    settled: dict[str, str | None] = field(default_factory=dict)
    files: NDArray[Any] | None = None
    skippable: bool = True

    @classmethod
    def joined(cls, parts: Sequence[Origin]) -> Origin:
        whole = replace(parts[0], lines=np.concatenate([part.lines for part in parts]))
        if all(part.file == whole.file and part.files is None for part in parts):
            return whole
        files = [
            np.full(len(p.lines), p.file, object) if p.files is None else p.files for p in parts
        ]
        return replace(whole, file=None, files=np.concatenate(files))

    def place(self, row: int) -> str:
        file = "" if self.files is None else f"{self.files[row]}: "
        return f"{file}{self.unit} {self.lines[row]}"

    def __getitem__(self, rows: slice | NDArray[Any]) -> Origin:
        files = None if self.files is None else self.files[rows]
        return replace(self, lines=self.lines[rows], files=files)

    @property
    def remembered(self) -> ReadOptions:
        """What a model keeps for later files. Lines to skip belong to this file alone."""
        flags = self.reading.flags
        return replace(
            flags, separator=self.separator, na=tuple(flags.na), skip_line=(), category=()
        )
