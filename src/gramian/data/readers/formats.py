"""The formats that a library reads: Parquet, xlsx and svmlight."""

from __future__ import annotations

import fnmatch
import glob
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from gramian.data.readers.delimited import Line
from gramian.data.readers.grid import grid_rows, is_wanted
from gramian.data.readers.options import (
    MAX_DENSE_CELLS,
    MAX_SHEET_BYTES,
    MAX_SHEET_CELLS,
    RawRows,
    ReadOptions,
    batch_rows,
    check_width,
)
from gramian.data.table import Table

_NATIVE_TYPES = re.compile(
    r"BOOLEAN|U?(TINY|SMALL|BIG)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL[\d(,)]*|DATE|TIMESTAMP[\w ]*"
)
_SVMLIGHT_LINE = re.compile(r"[+-]?[\d.][\w.+-]*(\s+qid:\d+)?(\s+\d+:[\w.+-]+)*+\s*(#.*)?\s*")
_SVMLIGHT_ASSUMED_WIDTH = 2000


def parquet_files(path: Path) -> list[Path]:
    """The file, or the files below a folder in order of name."""
    files = sorted(path.rglob("[!._]*.parquet")) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"The folder {str(path)!r} has no .parquet files.")
    return files


def require_same_columns(first: Path, known: set[str], file: Path, names: set[str]) -> None:
    if differing := known ^ names:
        raise ValueError(
            f"Only one of {first.name!r} and {file.name!r} has the column {min(differing)!r}."
        )


def parquet_rows(path: Path, cells: int | None, only: Sequence[Path] = ()) -> Iterator[RawRows]:
    """The rows of all `parquet_files`, or `only` of these, with key=value folders as columns."""
    import duckdb

    files = only or parquet_files(path)
    no_extensions = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    # Single files are read by the tasks of a cluster, each of which keeps to one thread.
    one_thread = {"threads": 1} if only else {}
    first_names, done = None, 0
    with duckdb.connect(config={**no_extensions, **one_thread}) as database:
        for file in files:
            folders = file.parent.relative_to(path).parts if path.is_dir() else ()
            partition = dict(unquote(part).split("=", 1) for part in folders if "=" in part)
            try:
                for columns in _parquet_file(database, file, cells):
                    rows = len(Table(columns))
                    for name, value in partition.items():
                        cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
                        columns.setdefault(name, np.full(rows, cell, dtype=object))
                    first_names = first_names or set(columns)
                    require_same_columns(files[0], first_names, file, set(columns))
                    yield RawRows(Table(columns), range(done + 1, done + rows + 1), "Row")
                    done += rows
            except duckdb.Error as error:
                reason = str(error).splitlines()[0]
                raise ValueError(f"{file.name!r} cannot be read as Parquet: {reason}") from None


def _parquet_file(database: Any, file: Path, cells: int | None) -> Iterator[dict[str, Any]]:
    # An absolute path cannot be mistaken for an address or a home folder.
    source = database.read_parquet(
        glob.escape(str(file.absolute())), hive_partitioning=False, file_row_number=True
    )
    check_width(len(source.columns) - 1)
    selected = []
    for name, kind in zip(source.columns[:-1], map(str, source.types), strict=False):
        quoted = '"' + name.replace('"', '""') + '"'
        if not name.startswith("__index_level_"):
            native = _NATIVE_TYPES.fullmatch(kind)
            selected.append(quoted if native else f"CAST({quoted} AS VARCHAR) AS {quoted}")
    total = max(1, source.count("*").fetchall()[0][0])
    step = batch_rows(cells, len(selected)) or total
    for start in range(0, total, step):
        rows = source.filter(f"file_row_number BETWEEN {start} AND {start + step - 1}")
        fetched = rows.project(", ".join(selected)).fetchnumpy()
        yield {name: _unmasked(values) for name, values in fetched.items()}


def _unmasked(values: NDArray[Any]) -> NDArray[Any]:
    if not np.ma.is_masked(values):
        return np.asarray(values)
    gaps: dict[str, Any] = {"f": np.nan, "M": np.datetime64("NaT", "D")}
    # Whole numbers become objects and not floats, which would round a long identifier.
    filled = np.array(values, dtype=values.dtype if values.dtype.kind in gaps else object)
    filled[np.ma.getmaskarray(values)] = gaps.get(values.dtype.kind)
    return filled


def sheet_rows(path: Path, options: ReadOptions, cells: int | None) -> Iterator[RawRows]:
    """The named sheet of a workbook, or the only visible one that has a table."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        _check_expansion(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if options.sheet is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        elif not (shown := [n for n in book.sheet_names if n.lower() == options.sheet.lower()]):
            known = ", ".join(map(repr, book.sheet_names))
            raise ValueError(f"There is no sheet {options.sheet!r}. Give --sheet one of {known}.")
        sheets = [sheet for sheet in map(book.get_sheet_by_name, shown) if sheet.height]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path.name!r} cannot be read as an xlsx workbook: {error}") from None
    # A cover sheet has one row or one column of notes.
    sheets = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1] or sheets
    if len(sheets) > 1:
        known = ", ".join(repr(sheet.name) for sheet in sheets)
        raise ValueError(f"The workbook has several tables. Give --sheet one of {known}.")
    rows = enumerate(sheets[0].iter_rows() if sheets else (), 1)
    records = ((line, row) for line, row in rows if row != [""] and is_wanted(line, options))
    return grid_rows(records, options, cells, unit="Row")


def _check_expansion(path: Path) -> None:
    """A sheet is loaded whole, as a dense rectangle, however small its file is."""
    with zipfile.ZipFile(path) as archive:
        too_large = sum(part.file_size for part in archive.infolist()) > MAX_SHEET_BYTES
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as part:
                corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
            if corner:
                width = sum((c - 64) * 26**place for place, c in enumerate(corner[1][::-1]))
                too_large |= width * int(corner[2]) > MAX_SHEET_CELLS
    if too_large:
        raise ValueError(
            f"The workbook is over the limit of {MAX_SHEET_CELLS:,} cells in a sheet or "
            f"{MAX_SHEET_BYTES / 1e9:g} GB unpacked. Save the table alone, as CSV."
        )


def is_svmlight(head: Sequence[Line]) -> bool:
    data = [text for _, text in head if _has_data(text)][:20]
    labelled = bool(data) and bool(_SVMLIGHT_LINE.fullmatch(data[0]))
    return labelled and any(":" in text and _SVMLIGHT_LINE.fullmatch(text) for text in data)


def _has_data(text: str) -> bool:
    return bool(text.partition("#")[0].strip())


def svmlight_rows(
    lines: Iterable[Line], cells: int | None, expected: Iterable[str]
) -> Iterator[RawRows]:
    """The columns ``label`` and ``f1``, ``f2``, ... by the file's own indices.

    Zeros are left out of the file, so ``expected`` columns beyond its last are zero.
    """
    wanted = {int(name[1:]) for name in expected if re.fullmatch(r"f\d{1,9}", name)}
    data = (line for line in lines if _has_data(line[1]))
    step = batch_rows(cells, len(wanted) or _SVMLIGHT_ASSUMED_WIDTH)
    while batch := list(islice(data, step)):
        features, labels = _load_svmlight(batch)
        first = 0 if (features.indices == 0).any() else 1
        indices = sorted(wanted) or range(first, features.shape[1])
        check_width(len(indices))
        if len(batch) * len(indices) > MAX_DENSE_CELLS:
            raise ValueError(
                f"{len(batch):,} rows of {len(indices):,} columns are over the limit of "
                f"{MAX_DENSE_CELLS:,} cells."
            )
        features.resize(len(batch), max(features.shape[1], max(indices, default=0) + 1))
        dense = features[:, list(indices)].toarray(order="F")
        columns = {f"f{index}": values for index, values in zip(indices, dense.T, strict=True)}
        yield RawRows(Table({"label": labels} | columns), [number for number, _ in batch])


def _load_svmlight(batch: Sequence[Line]) -> tuple[Any, NDArray[np.float64]]:
    from sklearn.datasets import load_svmlight_file

    try:
        text = "".join(text for _, text in batch)
        features, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        if len(batch) > 1:
            # The loader names no line, so find it by halves.
            _load_svmlight(batch[: len(batch) // 2])
            _load_svmlight(batch[len(batch) // 2 :])
        raise ValueError(
            f"Line {batch[0][0]} is not svmlight ({error}). Correct it, or use "
            f"--skip-line {batch[0][0]}."
        ) from None
    return features, labels
