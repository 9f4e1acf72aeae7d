"""Sheets of xlsx workbooks."""

from __future__ import annotations

import fnmatch
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

from gramian.data.cells import as_text
from gramian.data.origin import Reading
from gramian.data.readers.grid import Record, grid_rows, is_wanted
from gramian.data.readers.limits import MAX_SHEET_BYTES, MAX_SHEET_CELLS
from gramian.data.table import Table

_CORNER = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')
# A cell that is only formatted has no content: it closes itself, or at once.
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]+)(\d+)"[^<>]*(?<!/)>\s*<[^/]')


def sheet_rows(path: Path, reading: Reading, cells: int | None) -> Iterator[Table]:
    """The named sheet of a workbook, or the only visible one that has a table."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        _check_expansion(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        wanted = reading.flags.sheet or reading.trained.sheet or ""
        shown = [name for name in book.sheet_names if name.lower() == wanted.lower()]
        if reading.flags.sheet and not shown:
            known = ", ".join(map(repr, book.sheet_names))
            raise ValueError(f"There is no sheet {wanted!r}. Give --sheet one of {known}.")
        visible = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
        sheets = [sheet for sheet in map(book.get_sheet_by_name, shown or visible) if sheet.height]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{path.name!r} cannot be read as an xlsx workbook: {error}. If it is a zip archive, "
            "unpack it."
        ) from None
    # A cover sheet has one row or one column of notes.
    sheets = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1] or sheets
    if len(sheets) > 1:
        known = ", ".join(repr(sheet.name) for sheet in sheets)
        raise ValueError(f"The workbook has several tables. Give --sheet one of {known}.")
    if not sheets:
        raise ValueError("The file is empty.")
    rows = enumerate(sheets[0].iter_rows(), 1)
    records = ((line, row) for line, row in rows if row != [""] and is_wanted(line, reading))
    merged = _Merged(sheets[0])
    return grid_rows(merged.with_one_header(records), reading, cells, "Row", complete=merged.filled)


class _Merged:
    """Gives each merged cell the value of its first."""

    def __init__(self, sheet: Any) -> None:
        self._left = sheet.start[1]
        self._starting: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            # A cell across the whole table is a title or a note.
            if right - left + 1 < sheet.width or left == right:
                self._starting[top + 1].append((bottom + 1, left - self._left, right - self._left))
        self._open: list[tuple[int, int, int, Any]] = []

    def with_one_header(self, records: Iterator[Record]) -> Iterator[Record]:
        """In a header of two rows, "size" merged above "width" makes the name "size width"."""
        for line, row in records:
            spans = self._starting.get(line, ())
            named = sum(cell != "" for cell in row) > 1
            across = any(left < right for _, left, right in spans)
            if named and across and any(bottom == line + 1 for bottom, _, _ in spans):
                rows = [self.filled(each)[1] for each in ((line, row), *islice(records, 1))]
                row = [" ".join(dict.fromkeys(map(as_text, c))) for c in zip(*rows, strict=True)]
            yield line, row
            if named:
                yield from records

    def filled(self, record: Record) -> Record:
        line, row = record
        starting = (span for span in self._starting.get(line, ()) if 0 <= span[1] < len(row))
        self._open = [span for span in self._open if span[0] >= line]
        self._open += [(*span, row[span[1]]) for span in starting]
        for _, left, right, value in self._open:
            row[left : right + 1] = [value] * len(row[left : right + 1])
        return line, row


def _check_expansion(path: Path) -> None:
    """A sheet is loaded whole, as a dense rectangle, however small its file is."""
    with zipfile.ZipFile(path) as archive:
        too_large = sum(part.file_size for part in archive.infolist()) > MAX_SHEET_BYTES
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as part:
                too_large = too_large or _has_too_many_cells(part)
    if too_large:
        raise ValueError(
            f"The workbook is over the limit of {MAX_SHEET_CELLS:,} cells in a sheet or "
            f"{MAX_SHEET_BYTES / 1e9:g} GB unpacked. Save the table alone, as CSV."
        )


def _has_too_many_cells(part: IO[bytes]) -> bool:
    """The sheet's stated size counts cells that are only formatted, so it may be far too large."""
    text = part.read(2**20)
    corner = _CORNER.search(text)
    if not corner or _column_number(corner[1]) * int(corner[2]) <= MAX_SHEET_CELLS:
        return False
    width = height = 0
    while True:
        for letters, row in _FILLED_CELL.findall(text):
            width, height = max(width, _column_number(letters)), max(height, int(row))
        if width * height > MAX_SHEET_CELLS or not (more := part.read(2**20)):
            return width * height > MAX_SHEET_CELLS
        text = text[-512:] + more


def _column_number(letters: bytes) -> int:
    return int(sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1])))
