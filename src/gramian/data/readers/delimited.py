"""Text files: their lines, the separator, and quoted cells.

The `csv` module reads them, because messages must name the line of any cell, and prediction must
stream from a pipe.
"""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import re
import sys
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import Any

from gramian.data.origin import Reading
from gramian.data.readers.grid import HEAD_ROWS, Record, grid_rows
from gramian.data.readers.limits import MAX_LINE_CHARACTERS
from gramian.data.table import Table

Line = tuple[int, str]

# On a tie the earlier wins: commas also occur inside numbers and sentences.
_SEPARATORS = "\t;|,"
# A table that was copied from Markdown keeps these lines around it.
_FENCE = re.compile(r"```\w*\s*")
_ENCODINGS = ("cp1252", "utf-16", "utf-8", "cp1250", "shift_jis")


def text_lines(source: str | Path, reading: Reading) -> Iterator[Line]:
    """The numbered lines of a file, or of standard input for "-", gzipped or not."""
    encoding = reading.encoding
    raw: Any
    with nullcontext(sys.stdin.buffer) if str(source) == "-" else Path(source).open("rb") as raw:
        buffered = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
        stream = gzip.open(buffered) if buffered.peek(1)[:1] == b"\x1f" else buffered  # noqa: SIM115
        text = io.TextIOWrapper(stream, encoding)
        number = 0
        try:
            while line := text.readline(MAX_LINE_CHARACTERS + 1):
                number += 1
                if "\0" in line:
                    raise ValueError(
                        f"Line {number} has a NUL byte, so it is damaged or not {encoding} text. "
                        + _encoding_remedy(reading)
                    )
                if len(line) > MAX_LINE_CHARACTERS:
                    raise ValueError(
                        f"Line {number} is over the limit of {MAX_LINE_CHARACTERS:,} characters."
                    )
                yield number, line.removeprefix("\ufeff") if number == 1 else line
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                number += error.object[: error.start].count(b"\n")
            raise ValueError(
                f"Line {number + 1} is not {encoding} text. {_encoding_remedy(reading)}"
            ) from None
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise ValueError(
                f"The gzip file is damaged or cut short after line {number}."
            ) from None
        finally:
            # Left attached, the wrappers would close standard input when they are collected.
            text.detach()
            if buffered is not raw:
                buffered.detach()


def _encoding_remedy(reading: Reading) -> str:
    failed = codecs.lookup(reading.encoding).name
    others = " or ".join([f"--encoding {name}" for name in _ENCODINGS if name != failed][:2])
    remembered = reading.trained.encoding and not reading.flags.encoding
    return "The training file was. " * bool(remembered) + (
        f"Name the file's encoding, as in {others}, or save it as UTF-8."
    )


def delimited_rows(
    head: list[Line], rest: Iterator[Line], reading: Reading, cells: int | None
) -> Iterator[Table]:
    separator = reading.flags.separator or _separator(head, reading)
    return grid_rows(_records(chain(head, rest), separator), reading, cells, separator=separator)


def _separator(head: list[Line], reading: Reading) -> str:
    usual = reading.trained.separator or ","
    # A space would also cut a later file of another separator, inside its cells.
    marks = _SEPARATORS + usual if usual == " " else usual.strip(",") + _SEPARATORS
    separator = max(marks, key=lambda mark: _regularity(head, mark))
    if not _regularity(head, separator):
        return usual
    if (reading.flags.decimal or reading.trained.decimal) == separator and "," not in head[0][1]:
        return ";"  # one column of numbers with decimal commas
    return separator


def _regularity(head: list[Line], separator: str) -> float:
    """How many of the first lines this separator cuts into rows of one and the same width."""
    rows = [row for _, row in islice(_records(head, separator), HEAD_ROWS) if row]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    # A title can outnumber a few rows, but a separator must be more than an occasional character.
    count = max(widths.values(), default=0)
    return count if 4 * count > len(rows) else 0


def _records(lines: Iterable[Line], separator: str) -> Iterator[Record]:
    """Rows by RFC 4180. Quotation marks that break its rules are ordinary characters."""
    source = iter(lines)
    waiting: deque[Line] = deque()
    taken: list[Line] = []

    def supply() -> Iterator[str]:
        while line := waiting.popleft() if waiting else next(source, None):
            taken.append(line)
            yield line[1]

    between = re.escape(separator)
    loose_cell = re.compile(f' *"((?:[^"]|"")*+)" *{between}|([^{between}]*){between}')
    while line := waiting.popleft() if waiting else next(source, None):
        number, text = line
        if '"' not in text:
            blank = not text.strip() or (text[0] == "`" and _FENCE.fullmatch(text))
            yield number, [] if blank else text.rstrip("\n").split(separator)
            continue
        waiting.appendleft(line)
        taken.clear()
        # The limit belongs to the whole process, so it is raised only while a row is read.
        limit = csv.field_size_limit(MAX_LINE_CHARACTERS)
        try:
            row = next(
                csv.reader(supply(), delimiter=separator, strict=True, skipinitialspace=True)
            )
        except csv.Error:
            row = None
        finally:
            csv.field_size_limit(limit)
        # Tab-separated files often do no quoting, and two stray marks would swallow whole rows.
        tabs = {text.count("\t") for _, text in taken}
        if row is None or (
            separator == "\t" and len(taken) > 1 and len(tabs) == 1 and 0 not in tabs
        ):
            waiting.extendleft(reversed(taken[1:]))
            found = loose_cell.findall(text.rstrip("\n") + separator)
            row = [quoted.replace('""', '"') or bare for quoted, bare in found]
        yield number, row
