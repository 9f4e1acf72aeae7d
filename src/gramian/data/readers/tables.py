"""Read a table from a file, whole or in batches.

Numbers and dates are parsed here, where a message can name the line and the flag. Other columns
stay text, and `gramian.data.columns` decides what they are.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.cells import SURE_GAPS, CellError, Cells, as_text, fold, shorten
from gramian.data.columns import Column, find_column, read_columns
from gramian.data.dates import moments_of, mostly_dates, read_dates
from gramian.data.numbers import decimal_marks, finite, mostly_numbers, plain_numbers, read_numbers
from gramian.data.readers.delimited import delimited_rows, text_lines
from gramian.data.readers.formats import is_svmlight, parquet_rows, sheet_rows, svmlight_rows
from gramian.data.readers.grid import HEAD_ROWS, is_wanted
from gramian.data.readers.options import RawRows, ReadOptions
from gramian.data.table import Table, stacked, with_notes

_DEFAULTS = ReadOptions()
_TOTALS = {"total", "totals", "grand total", "sum"}


@dataclass(frozen=True)
class FileBatch:
    """Consecutive rows: the model's columns, and the kept ones as the file's trimmed text."""

    table: Table
    kept: Table


def read_table(
    source: str | Path,
    options: ReadOptions = _DEFAULTS,
    *,
    drop: Sequence[str] = (),
    columns: Sequence[Column] | None = None,
    extra: Sequence[str] = (),
) -> Table:
    """A whole file, or standard input for "-". Columns that are left out are not checked.

    Given a fitted model's ``columns``, it reads those as the model did, and of the others only
    the ``extra`` ones, such as the target.
    """
    raw = read_cells(source, options, [*_names(columns or ()), *extra])
    return typed_table(raw, options, drop, columns, extra)


def read_cells(source: str | Path, options: ReadOptions, expected: Sequence[str] = ()) -> RawRows:
    """The first step of `read_table`, after which the names are known."""
    raw = _concatenate(list(_raw_rows(source, options, None, expected)))
    if not raw.lines:
        raise ValueError("The file has a header but no rows.")
    return raw


def typed_table(
    raw: RawRows,
    options: ReadOptions,
    drop: Sequence[str] = (),
    columns: Sequence[Column] | None = None,
    extra: Sequence[str] = (),
) -> Table:
    """The second step of `read_table`."""
    names = raw.table.names
    if columns is None:
        known: dict[str, Column | None] = dict.fromkeys(names)
    else:
        known = dict.fromkeys(find_column(name, names) for name in extra)
        known |= {column.name: column for column in columns if column.used}
    dropped = {find_column(name, names) for name in drop}
    parser = _Parser(raw, options)
    table = Table({n: parser.read(raw, n, kind) for n, kind in known.items() if n not in dropped})
    _refuse_totals(raw, table)
    return table


def read_batches(
    source: str | Path,
    options: ReadOptions = _DEFAULTS,
    *,
    columns: Sequence[Column],
    keep: Sequence[str] = (),
    cells: int = 500_000,
) -> Iterator[FileBatch]:
    """Every row in order, for a model with these ``columns``, about ``cells`` cells at a time.

    A file with a header and no rows gives one empty batch.
    """
    parser = None
    for raw in _raw_rows(source, options, cells, [*_names(columns), *keep]):
        parser = parser or _Parser(raw, options)
        used = {c.name: parser.read(raw, c.name, c) for c in columns if c.used}
        kept = {
            name: np.array([as_text(cell).strip() for cell in raw.table.columns[name]], object)
            for name in (find_column(name, raw.table.columns) for name in keep)
        }
        yield FileBatch(Table(used), Table(kept))


def _names(columns: Sequence[Column]) -> list[str]:
    return [column.name for column in columns]


def _raw_rows(
    source: str | Path, options: ReadOptions, cells: int | None, expected: Sequence[str]
) -> Iterator[RawRows]:
    path = Path(source)
    try:
        # Only a regular file can be opened twice: a pipe would lose its first bytes.
        signature = b""
        if str(source) != "-" and path.is_file():
            with path.open("rb") as file:
                signature = file.read(4)
        if signature == b"PAR1" or (str(source) != "-" and path.is_dir()):
            yield from parquet_rows(path, cells)
        elif signature == b"PK\3\4":
            yield from sheet_rows(path, options, cells)
        elif signature == b"\xd0\xcf\x11\xe0":
            raise ValueError("This is an xls or a password-protected workbook: save it as xlsx.")
        else:
            lines = text_lines(source, options.encoding)
            if options.header_line or options.skip_line:
                lines = (line for line in lines if is_wanted(line[0], options))
            head = list(islice(lines, HEAD_ROWS))
            if is_svmlight(head):
                yield from svmlight_rows(chain(head, lines), cells, expected)
            else:
                yield from delimited_rows(head, lines, options, cells)
    except OSError as error:
        raise ValueError(f"The file cannot be read: {error.strerror or error}.") from None


def _concatenate(parts: list[RawRows]) -> RawRows:
    if len(parts) == 1:
        return parts[0]
    names = parts[0].table.names
    columns = {name: stacked([part.table.columns[name] for part in parts]) for name in names}
    return RawRows(Table(columns), [line for part in parts for line in part.lines], parts[0].unit)


class _Parser:
    """Types the columns of one file. What one batch settles holds for those after it."""

    def __init__(self, first: RawRows, options: ReadOptions) -> None:
        self.options = options
        self.categories = {find_column(name, first.table.columns) for name in options.category}
        self.gaps = frozenset(word.strip().casefold() for word in options.na)
        self.decimals: dict[str, str | None] = {}
        self.date_orders: dict[str, str | None] = {}
        head = (values[:HEAD_ROWS] for values in first.table.columns.values())
        texts = (cell for values in head if values.dtype.kind == "O" for cell in values)
        proven = decimal_marks(cell.strip() for cell in texts if isinstance(cell, str))
        # Semicolons often go with decimal commas, so there "1.500" needs other cells to explain it.
        if not proven and first.separator != ";":
            proven = {"."}
        self.likely_decimal = proven.pop() if len(proven) == 1 else None

    def read(self, raw: RawRows, name: str, known: Column | None) -> NDArray[Any]:
        found = find_column(name, raw.table.columns)
        try:
            return self._typed(found, self._without_gaps(raw.table.columns[found]), known)
        except CellError as error:
            line = raw.lines[error.row]
            cell = shlex.quote(shorten(error.cell)) if error.cell.isprintable() else "TEXT"
            remedies = {
                "stray": f"Use --na={cell} if it marks a gap, or --skip-line {line} if the row is "
                "not data" + ("." if known else f", or --category {shlex.quote(found)}."),
                "infinite": "Correct it, or use --na with its spelling to make it a gap.",
                "decimal": "Give the decimal mark with --decimal . or --decimal , (or correct it).",
                "date_order": "Give the order with --date-order dmy, mdy or ymd (or correct it).",
            }
            raise ValueError(
                f"{raw.unit} {line}, column {found!r}: {error.problem} {remedies[error.fault]}"
            ) from None

    def _without_gaps(self, values: NDArray[Any]) -> NDArray[Any]:
        if not self.gaps or values.dtype.kind not in "Oiuf":
            return values
        gaps = np.array([as_text(cell).strip().casefold() in self.gaps for cell in values], bool)
        return np.where(gaps, np.array(None), values) if gaps.any() else values

    def _typed(self, name: str, values: NDArray[Any], known: Column | None) -> NDArray[Any]:
        if known and known.kind not in ("number", "date"):
            return read_columns(Table({known.name: values}), [known]).columns[known.name]
        if not known and name in self.categories:
            return with_notes(_words(name, values), category=True)
        if values.dtype.kind in "bM":
            return values
        if not known or known.kind == "number":
            numbers = self._plain_numbers(name, values)
            if numbers is not None:
                return finite(name, numbers)
        cells = Cells.of(name, values)
        if known.kind == "number" if known else mostly_numbers(cells):
            decimal = self.options.decimal or self.decimals.get(name)
            numbers, self.decimals[name] = read_numbers(cells, decimal, self.likely_decimal)
            return numbers
        if known or mostly_dates(cells):
            order = self.options.date_order or self.date_orders.get(name)
            seconds, order = read_dates(cells, order, known.date_order if known else None)
            self.date_orders[name] = order
            return with_notes(moments_of(seconds), date_order=order)
        # Training rows alone must not reopen the question whether these are numbers.
        return with_notes(_words(name, values), words=True)

    def _plain_numbers(self, name: str, values: NDArray[Any]) -> NDArray[np.float64] | None:
        decimal = self.options.decimal or self.decimals.get(name)
        numbers = plain_numbers(values)
        if numbers is not None and values.dtype.kind == "O" and "." in "".join(values.tolist()):
            if (decimal or self.likely_decimal) != ".":
                return None
            self.decimals[name] = "."
        return numbers


def _words(name: str, values: NDArray[Any]) -> NDArray[Any]:
    return Cells.of(name, values, SURE_GAPS).map(as_text, None, object)


def _refuse_totals(raw: RawRows, table: Table) -> None:
    """A last row of sums would otherwise be learned as one enormous case."""
    if not raw.lines:
        return
    last = (fold(as_text(values[-1])).rstrip(":") for values in raw.table.columns.values())
    numeric = (values for values in table.columns.values() if values.dtype.kind == "f")
    if _TOTALS.intersection(last) and any(
        values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3)
        for values in numeric
    ):
        line = raw.lines[-1]
        raise ValueError(f"{raw.unit} {line} holds totals, not a case. Use --skip-line {line}.")
