"""Read a table from a file, whole or in batches.

Cells stay as the file has them, since only the training rows may decide what a column is. The
table carries its lines and flags, so that a later message can name them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gramian.data.cells import Cells, as_text, fold, with_missing
from gramian.data.columns import Column, read_columns
from gramian.data.origin import Reading, ReadOptions
from gramian.data.parsing.numbers import read_numbers
from gramian.data.readers.delimited import delimited_rows, text_lines
from gramian.data.readers.grid import HEAD_ROWS, is_wanted
from gramian.data.readers.parquet import parquet_rows
from gramian.data.readers.sheets import sheet_rows
from gramian.data.readers.svmlight import is_svmlight, svmlight_rows
from gramian.data.rows import concatenate
from gramian.data.table import Table, declared_category, find_column
from gramian.data.words import file_name

_DEFAULTS = ReadOptions()
_TOTALS = {"total", "totals", "grand total", "sum"}
# No --encoding could read these.
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an xls or a password-protected workbook: save it as xlsx",
    **dict.fromkeys([b"BZh9", b"\xfd7zX", b"(\xb5/\xfd"], "compressed, but not by gzip: unpack it"),
}


@dataclass(frozen=True)
class FileBatch:
    """Consecutive rows: the model's columns, cleaned, and the kept ones as trimmed text."""

    table: Table
    kept: Table


def read_table(
    source: str | Path,
    options: ReadOptions | Reading = _DEFAULTS,
    *,
    drop: Sequence[str] = (),
    columns: Sequence[Column] | None = None,
    extra: Sequence[str] = (),
) -> Table:
    """A whole file, or standard input for "-".

    Given a fitted model's ``columns``, it cleans those as the model did, and of the others keeps
    only the ``extra`` ones, such as the target.
    """
    reading = _reading(options, columns, extra)
    raw = read_cells(source, reading)
    if columns is None:
        return flagged(raw, drop)
    extra = [find_column(name, raw.columns) for name in extra]
    table = flagged(raw)
    cleaned = read_columns(table, columns)
    cleaned.columns = table.select(extra).columns | cleaned.columns
    return cleaned


def read_cells(source: str | Path, reading: Reading) -> Table:
    """The first step of `read_table`, after which the names are known."""
    parts = list(_raw_rows(source, reading, None))
    names = parts[0].names
    table: Table = concatenate([part.select(names) for part in parts]) if parts[1:] else parts[0]
    if not len(table):
        raise ValueError("The file has a header but no rows.")
    _refuse_totals(table)
    return table


def flagged(raw: Table, drop: Sequence[str] = (), category: Sequence[str] | None = None) -> Table:
    """The cells after --drop, --na and --category. The last may be given in place of the flag."""
    assert raw.origin
    reading = raw.origin.reading
    codes = reading.flags.category if category is None else category
    declared = {find_column(name, raw.columns) for name in codes}
    columns = {name: with_missing(v, reading.na) for name, v in raw.without(drop).columns.items()}
    return Table(
        {name: declared_category(v) if name in declared else v for name, v in columns.items()},
        raw.origin,
    )


def read_batches(
    source: str | Path,
    options: ReadOptions | Reading = _DEFAULTS,
    *,
    columns: Sequence[Column],
    keep: Sequence[str] = (),
    cells: int = 500_000,
) -> Iterator[FileBatch]:
    """Every row in order, for a model with these ``columns``, about ``cells`` cells at a time.

    A file with a header and no rows gives one empty batch.
    """
    for raw in _raw_rows(source, _reading(options, columns, keep), cells):
        kept = {
            name: np.array([as_text(cell).strip() for cell in raw.columns[name]], object)
            for name in (find_column(name, raw.columns) for name in keep)
        }
        used = raw.select(find_column(c.name, raw.columns) for c in columns if c.used)
        yield FileBatch(read_columns(flagged(used, category=()), columns), Table(kept))


def _reading(
    options: ReadOptions | Reading, columns: Sequence[Column] | None, extra: Sequence[str]
) -> Reading:
    reading = options if isinstance(options, Reading) else Reading(options)
    if columns is None:
        return reading
    wanted = [*(column.name for column in columns if column.used), *extra]
    return replace(reading, columns=[*wanted, *reading.flags.category])


def _raw_rows(source: str | Path, reading: Reading, cells: int | None) -> Iterator[Table]:
    file = file_name(Path(source))
    settled: dict[str, str | None] = {}
    try:
        for table in _by_format(source, reading, cells):
            assert table.origin
            yield Table(table.columns, replace(table.origin, file=file, settled=settled))
    except OSError as error:
        raise ValueError(f"The file cannot be read: {error.strerror or error}.") from None


def _by_format(source: str | Path, reading: Reading, cells: int | None) -> Iterator[Table]:
    path, signature = Path(source), b""
    # Only a regular file can be opened twice: a pipe would lose its first bytes.
    if str(source) != "-" and path.is_file():
        with path.open("rb") as file:
            signature = file.read(4)
    if signature == b"PAR1" or (str(source) != "-" and path.is_dir()):
        return parquet_rows(path, reading, cells)
    if signature == b"PK\3\4":
        return sheet_rows(path, reading, cells)
    if signature in _OTHER_FORMATS:
        raise ValueError(f"This is {_OTHER_FORMATS[signature]}.")
    lines = text_lines(source, reading)
    if reading.flags.header_line or reading.flags.skip_line:
        lines = (line for line in lines if is_wanted(line[0], reading))
    head = list(islice(lines, HEAD_ROWS))
    if is_svmlight(head):
        return svmlight_rows(chain(head, lines), reading, cells)
    return delimited_rows(head, lines, reading, cells)


def _refuse_totals(table: Table) -> None:
    """A last row of sums would otherwise be learned as one enormous case."""
    last = (fold(as_text(values[-1])).rstrip(":") for values in table.columns.values())
    if not (table.origin and _TOTALS.intersection(last)):
        return
    for name, values in table.columns.items():
        numbers = read_numbers(Cells.of(name, values), table.origin.reading.flags.decimal)[0]
        if numbers[-1] and np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=1e-3):
            origin = table.origin
            remedy = f"Use --skip-line {origin.lines[-1]}" if origin.skippable else "Remove it"
            raise ValueError(f"{origin.place(-1)} holds totals, not a case. {remedy}.")
