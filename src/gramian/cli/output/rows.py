"""Writing rows as they come, as CSV or as JSON."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

from numpy.typing import NDArray

from gramian.cli.output.terminal import plain, printable
from gramian.cli.run import Run
from gramian.data.cells import as_text
from gramian.data.parsing.numbers import is_number
from gramian.files.atomic import ROWS

Columns = Mapping[str, NDArray[Any]]


def rows_file(run: Run, path: Path) -> Path:
    """Where to write the rows that become `path`, whose name must not promise another format."""
    if path.suffix.lower() in (".gz", ".parquet", ".tsv", ".xls", ".xlsx"):
        raise ValueError(f"Rows are written as CSV, not {path.suffix}. Give a name ending in .csv.")
    return run.output(path, ROWS)


def beside(kept: Columns, made: Columns) -> Columns:
    """The user's columns, then ours."""
    if clashes := kept.keys() & made.keys():
        raise ValueError(f"The output has its own column {min(clashes)!r}, so it cannot be kept.")
    return {**kept, **made}


def write_csv(batches: Iterable[Columns], file: TextIO) -> None:
    # The writer quotes only the line breaks that it ends its own records with, so it is given both.
    shown = printable if file.isatty() else str
    records = SimpleNamespace(write=lambda record: file.write(shown(record[:-2]) + "\n"))
    writer = csv.writer(records, lineterminator="\r\n")
    for index, columns in enumerate(batches):
        if not index:
            writer.writerow(map(_inert, columns))
        writer.writerows(zip(*map(_cells, columns.values()), strict=True))


def write_json(batches: Iterable[Columns], file: TextIO) -> None:
    opening, between = '{"predictions": [', "\n"
    for columns in batches:
        file.write(opening)
        opening = ""
        for row in zip(*(values.tolist() for values in columns.values()), strict=True):
            file.write(between + json.dumps(plain(dict(zip(columns, row, strict=True)))))
            between = ",\n"
    file.write("\n]}\n")


def _cells(values: NDArray[Any]) -> list[str]:
    if values.dtype.kind == "f":
        return [repr(value).removesuffix(".0") for value in values.tolist()]
    return [_inert(as_text(value)) for value in values]


def _inert(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks text."""
    is_formula = len(text) > 1 and text.lstrip().startswith(("=", "+", "-", "@"))
    return "'" + text if is_formula and not is_number(text) else text
