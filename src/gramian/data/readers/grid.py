"""From the rows of a text file or a sheet to named columns: titles, the header, ragged rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np

from gramian.data.cells import as_text, fold
from gramian.data.faults import shorten
from gramian.data.origin import Origin, Reading
from gramian.data.parsing.numbers import is_number
from gramian.data.readers.limits import BYTES_IN_CELL, check_width
from gramian.data.table import Table
from gramian.data.words import counted

Record = tuple[int, list[Any]]
"""The line on which a row begins, and its cells."""

HEAD_ROWS = 200
_MOST_SHARED, _MOST_RAGGED = 2**17, 20


def grid_rows(
    records: Iterable[Record],
    reading: Reading,
    cells: int | None,
    unit: str = "Line",
    separator: str | None = None,
    complete: Callable[[Record], Record] | None = None,
) -> Iterator[Table]:
    """Batches of about this many cells. There is always one, so that the names are known.

    `complete` is applied to each row below the header.
    """
    # A lone "" is how a file of one column has an empty cell. Empty lines arrive with no cells.
    rows: Iterator[Record] = (
        (line, row) for line, row in records if row == [""] or not _is_blank(row)
    )
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise ValueError("The file is empty.")
    if separator and (full := _width_of_trimmed(head)):
        first_line = next(line for line, row in head if len(row) == full)

        def padded(record: Record) -> Record:
            line, row = record
            return line, row + [""] * (full - len(row)) * (line > first_line)

        head, rows = list(map(padded, head)), map(padded, rows)
    usual = Counter(len(row) for _, row in reversed(head)).most_common(1)[0][0]
    check_width(usual)
    names, body = _split_header(head, usual, reading, unit)
    width = len(names)

    def is_ragged(row: list[Any]) -> bool:
        # Empty cells at the end are padding only if most rows have them. In one row they mean
        # that an unquoted separator has shifted its cells.
        return len(row) != width and not (width < len(row) <= usual and _is_blank(row[width:]))

    remaining = map(complete, chain(body, rows)) if complete else chain(body, rows)
    first = True
    while True:
        lines: list[int] = []
        flat: list[Any] = []
        seen: dict[str, str] = {}
        characters = 0
        for line, row in remaining:
            if len(row) != width and is_ragged(row):
                # A whole file is searched for more, but a pipe that is read in batches may not end.
                others = () if cells else (at for at, row in remaining if is_ragged(row))
                raise _ragged(unit, [line, *islice(others, _MOST_RAGGED)], len(row), width)
            lines.append(line)
            # Most cells of a text file repeat an earlier one, and need no memory of their own.
            flat += map(seen.setdefault, row[:width], row) if separator else row[:width]
            if len(seen) > _MOST_SHARED:
                seen.clear()
            if cells:
                characters += sum(map(len, row)) if separator else 0
                if len(flat) + width + characters // BYTES_IN_CELL > cells:
                    break
        if not lines and not first:
            return
        grid = np.array(flat, dtype=object).reshape(-1, width)
        origin = Origin(reading, np.array(lines, np.int64), unit, separator)
        yield Table(dict(zip(names, grid.T, strict=True)), origin)
        first = False


def _width_of_trimmed(head: list[Record]) -> int | None:
    """That of the header, if the file's writer leaves out the empty cells at the end of a row.

    Such a file has several short rows, and none that ends in a separator. One short row among full
    ones has more likely lost a cell in its middle, or been cut off.
    """
    full = max(len(row) for _, row in head)
    start = next(index for index, (_, row) in enumerate(head) if len(row) == full)
    (line, header), body = head[start], head[start + 1 :]
    short = sum(len(row) < full for _, row in body)
    if short < min(2, len(body)) or not short or any(row[-1] == "" for _, row in body):
        return None
    numbers = [any(map(is_number, map(str.strip, row))) for _, row in head[start : start + 20]]
    if (
        numbers[0]
        or len(_filled(header)) < full
        or any(2 * len(r) > full + 1 for _, r in head[:start])
    ):
        return None
    if short == len(body):
        # No row is as wide as a title, or as a header with a comma inside a name.
        titled = body[0][0] > line + 1 or (any(numbers) and not numbers[1])
        spaced = {name.startswith(" ") for name in header[1:]}
        return None if titled or len(spaced) > 1 else full
    return full


def _ragged(unit: str, lines: list[int], cells: int, width: int) -> ValueError:
    remedy = f"{len(lines)} rows are ragged. Correct them" if lines[1:] else "Correct it"
    remedy += ", or use " + " ".join(f"--skip-line {line}" for line in lines)
    if len(lines) > _MOST_RAGGED:
        remedy = "Many rows are ragged. Correct them"
    return ValueError(
        f"{unit} {lines[0]} has {counted(cells, 'cell')} where the header has {width}. "
        f"{remedy}; if the layout was misread, use --header-line or --separator."
    )


def is_wanted(line: int, reading: Reading) -> bool:
    return line >= (reading.flags.header_line or 0) and line not in reading.flags.skip_line


def _is_blank(row: Sequence[Any]) -> bool:
    try:
        return not "".join(row).strip()
    except TypeError:  # A sheet's cell that is not text holds something.
        return False


def _filled(row: Sequence[Any]) -> set[int]:
    return {index for index, cell in enumerate(row) if as_text(cell).strip()}


def _split_header(
    head: list[Record], usual: int, reading: Reading, unit: str
) -> tuple[list[str], list[Record]]:
    used = set().union(*(_filled(row) for _, row in head if len(row) == usual))
    # A model knows its header when it sees it, wherever the training file had its own.
    wanted = set(map(fold, reading.columns))
    named = (i for i, (_, row) in enumerate(head) if _names_all(row, wanted, usual))
    start = 0 if reading.flags.header_line else next(named, None) if wanted else None
    if reading.flags.header_line == 0 or (start is None and reading.trained.header_line == 0):
        return [f"column_{index + 1}" for index in range(usual)], head
    guessed = start is None
    start = _count_title_rows(head, len(used), usual) if start is None else start
    (line, header), body = head[start], head[start + 1 :]
    check_width(len(header))
    # Separators at the end of the header name nothing, unless there are data beneath them.
    width = 1 + max(_filled(header) | {index for index in used if index < len(header)}, default=0)
    names = [" ".join(as_text(cell).split()) for cell in header[:width]]
    if guessed and _looks_like_data(names, [row for _, row in body]):
        raise ValueError(
            f"{unit} {line} looks like data, not column names. Use --header-line {line} if it is "
            "the header, or --header-line 0 if there is none."
        )
    names = [name or f"column_{index + 1}" for index, name in enumerate(names)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"{unit} {line} has the column name {shorten(name)!r} more than once. Rename one, or "
            "use --header-line if the names are on another line."
        )
    return names, body


def _names_all(row: list[Any], wanted: set[str], usual: int) -> bool:
    return len(row) == usual and wanted <= {fold(as_text(cell)) for cell in row}


def _count_title_rows(head: list[Record], used: int, usual: int) -> int:
    """Titles and notes fill at most half of the columns, or stand apart and have another width."""
    for index, ((line, row), (next_line, next_row)) in enumerate(pairwise(head)):
        filled = _filled(row)
        # pandas leaves its index column without a name.
        sparse = 2 * len(filled) <= used and not (len(row) == usual == 2 and filled == {1})
        apart = next_line > line + 1 and len(filled) < len(_filled(next_row)) - (len(row) == usual)
        comment = as_text(row[0]).startswith("#") and len(row) != usual
        if not (sparse or apart or comment):
            return index
    return len(head) - 1 if 2 * len(_filled(head[-1][1])) > used else 0


def _looks_like_data(names: list[str], body: list[list[Any]]) -> bool:
    """Whether the numeric columns have numbers for names, other than years or 0, 1, 2, ..."""
    rows = [row for row in body[:20] if len(row) >= len(names)]
    above_numbers = [
        name
        for index, name in enumerate(names)
        if name and 2 * sum(is_number(as_text(row[index]).strip()) for row in rows) > len(rows)
    ]
    numbers = [name for name in above_numbers if is_number(name)]
    if 2 * len(numbers) <= len(above_numbers):
        return False
    counting = all(a.isdecimal() and b == str(int(a) + 1) for a, b in pairwise(numbers))
    return not (counting and len(numbers) > 2)
