"""A folder of Parquet files, read by the workers of a Dask cluster: one file to a shard."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gramian.data.origin import Reading, ReadOptions
from gramian.data.readers.parquet import parquet_files, parquet_rows, require_same_columns
from gramian.data.readers.tables import flagged
from gramian.data.table import Table
from gramian.data.target import Target, read_target
from gramian.distributed.shards import ClusterShards, Shard, run_each
from gramian.runtime import Runtime
from gramian.solvers.shards import Batch


def read_folder(
    client: Any, folder: Path, options: ReadOptions, drop: Sequence[str], runtime: Runtime
) -> ClusterShards:
    """Every row, as by `read_table`. The workers must see the folder at the same path."""
    folder = folder.absolute()
    files = parquet_files(folder)
    on_worker = dataclasses.replace(runtime, threads=1, verbose=False)
    read = functools.partial(_read_file, folder, options, drop, on_worker)
    futures = run_each(client, read, files, name="read")
    names = client.gather(run_each(client, _names, futures))
    for file, own in zip(files, names, strict=True):
        require_same_columns(files[0], names[0], file, own)
    shards = ClusterShards(client, futures, runtime)
    if not shards.size:
        raise ValueError("The files have no rows.")
    return shards


def _read_file(
    folder: Path, options: ReadOptions, drop: Sequence[str], runtime: Runtime, file: Path
) -> Shard:
    if not file.exists():
        raise ValueError(f"A worker cannot see {file}. Put the files on storage that all share.")
    (raw,) = parquet_rows(folder, Reading(options), None, [file])
    assert raw.origin
    origin = dataclasses.replace(raw.origin, file=str(file.relative_to(folder)))
    table = flagged(Table(raw.columns, origin), drop)
    return Shard(table, None, np.ones(len(table)), runtime)


def _names(shard: Batch) -> set[str]:
    return set(shard.rows.names)


def with_target(shards: ClusterShards, sampled: Target) -> ClusterShards:
    """The rows that have a target, which is read as it was in a sample and leaves the table."""
    classes = np.unique(sampled.values).tolist() if sampled.task == "classification" else []
    return shards.mapped(_split, sampled.name, sampled.task, classes)


def _split(batch: Batch, name: str, task: Any, classes: list[Any]) -> Batch:
    target = read_target(batch.rows, name, task, classes, may_be_empty=True)
    if (
        len(target.values)
        and classes
        and isinstance(classes[0], int) != (target.values.dtype != "O")
    ):
        raise ValueError(f"{name!r} has a few labels that are not whole numbers like the rest.")
    others = batch.rows.without([name])
    return dataclasses.replace(
        batch[np.flatnonzero(target.present)], rows=others[target.present], targets=target.values
    )
