"""Parquet files and folders of them, read through Arrow as the frames that wrote them."""

from __future__ import annotations

import base64
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from gramian.data.cells import fold
from gramian.data.origin import Origin, Reading
from gramian.data.readers.limits import BYTES_IN_CELL, batch_rows, check_width
from gramian.data.readers.sql_cells import sql_cells
from gramian.data.table import Table, declared_category

# pandas stores a period as a count of such units since 1970.
_PERIODS = {"period[D]": "D", "period[M]": "M", "period[Q-DEC]": "3M", "period[h]": "h"}
_LOGS = {"a Delta": "_delta_log", "an Iceberg": "metadata/*.metadata.json", "a Hudi": ".hoodie"}


def parquet_files(path: Path) -> list[Path]:
    """The file, or the files below a folder in order of name.

    Writers keep unfinished work under names that start with "_" or ".".
    """
    if not path.is_dir():
        return [path]
    # A link to another of the files would give its rows twice.
    files = {
        file.resolve(): file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in (".parquet", ".parq", ".pq")
        and not file.is_dir()
        and not any(part[0] in "._" and "=" not in part for part in file.relative_to(path).parts)
    }
    if not files:
        raise ValueError(f"The folder {str(path)!r} has no .parquet files.")
    _refuse_versioned({folder for file in files for folder in file.parents})
    return list(files.values())


def _refuse_versioned(folders: set[Path]) -> None:
    """Only its log says which files of such a table are live, also in one of its partitions."""
    for folder, (name, log) in itertools.product(folders, _LOGS.items()):
        if any(folder.glob(log)):
            raise ValueError(
                f"{folder.name!r} is {name} table, whose files also hold rows that were changed or "
                "deleted. Export its live rows as Parquet or CSV, or read them in Python."
            )


def require_same_columns(first: Path, known: set[str], file: Path, names: set[str]) -> None:
    if differing := known ^ names:
        raise ValueError(
            f"Only one of {first.name!r} and {file.name!r} has the column {min(differing)!r}."
        )


def parquet_rows(
    path: Path, reading: Reading, cells: int | None, only: Sequence[Path] = ()
) -> Iterator[Table]:
    """The rows of all `parquet_files`, or `only` of these, with key=value folders as columns."""
    import pyarrow as pa

    files = only or parquet_files(path)
    first_names, done = None, 0
    for file in files:
        folders = file.parent.relative_to(path).parts if path.is_dir() else ()
        partition = dict(unquote(part).split("=", 1) for part in folders if "=" in part)
        try:
            for rows, columns in _batches(file, partition, reading, cells):
                first_names = first_names or set(columns)
                require_same_columns(files[0], first_names, file, set(columns))
                lines = np.arange(rows) + done + 1
                yield Table(columns, Origin(reading, lines, "Row", skippable=False))
                done += rows
        except (pa.ArrowException, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(f"{file.name!r} cannot be read as Parquet: {reason}") from None


def _batches(
    file: Path, partition: dict[str, str], reading: Reading, cells: int | None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """At least one. They are read on this thread, which may be a cluster's task."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    # Given a name, Arrow would take one such as s3://... for an address.
    # In nanoseconds, Spark's timestamps would wrap round beyond the year 2262.
    with (
        file.open("rb") as stream,
        pq.ParquetFile(stream, buffer_size=2**20, coerce_int96_timestamp_unit="us") as source,
    ):
        schema, facts = source.schema_arrow, source.metadata
        check_width(len(schema))
        names = [name for name in schema.names if not name.startswith("__index_level_")]
        wanted = set(map(fold, reading.columns))
        if wanted <= set(map(fold, [*names, *partition])):
            names = [name for name in names if fold(name) in wanted] or names
        # Parquet itself keeps only categories of text, but the writer's own schema has the rest.
        if written := (facts.metadata or {}).get(b"ARROW:schema"):
            schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
        declared = {field.name for field in schema if pa.types.is_dictionary(field.type)}
        described = (schema.pandas_metadata or {}).get("columns", ())
        declared |= {c["name"] for c in described if c.get("pandas_type") == "categorical"}
        periods = {c["name"]: _PERIODS.get(c.get("numpy_type")) for c in described}
        size = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
        width = max(len(names), size // BYTES_IN_CELL // max(1, facts.num_rows))
        if (step := batch_rows(cells, width)) and facts.num_rows:
            batches = source.iter_batches(step, columns=names, use_threads=False)
            parts = (pa.Table.from_batches([batch]) for batch in batches)
        else:
            parts = (source.read(names, use_threads=False) for _ in range(1))
        for part in parts:
            columns = Table.from_frame(part.select(names)).columns
            for name, value in partition.items():
                cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
                columns.setdefault(name, np.full(len(part), cell, dtype=object))
            for name, values in columns.items():
                if reading.trained.sql_cells and name in names:
                    old = sql_cells(part[name])
                    columns[name] = values if old is None else old
                elif name in declared:
                    listed = values.dtype.kind in "mM"
                    values = np.fromiter(part[name].to_pylist(), object) if listed else values
                    columns[name] = declared_category(values)
                elif (unit := periods.get(name)) and name in names:
                    counts = part[name].cast(pa.int64()).to_pylist()
                    columns[name] = np.array(counts, f"datetime64[{unit}]").astype("datetime64[s]")
            yield len(part), columns
