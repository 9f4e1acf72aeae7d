"""The rows that `gramian fit` learns from, in this process or on a Dask cluster."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.auto.holdout import drawn_units
from gramian.cli import inputs
from gramian.cli.run import Run
from gramian.cli.words import file_name
from gramian.data.table import Table
from gramian.data.target import Target, read_target
from gramian.files.shards import read_folder, with_target
from gramian.runtime import Indices, Runtime
from gramian.solvers.cluster import ClusterShards

_SAMPLE = 50_000
_SECONDS_TO_CONNECT = 10


@dataclasses.dataclass(frozen=True)
class Examples:
    """The rows that have a target. With `shards`, `X` and `target` are only a sample of them."""

    X: Table
    target: Target
    rows: int
    without_target: int
    group: str | None = None
    groups: NDArray[Any] | None = None
    shards: ClusterShards | None = None

    @classmethod
    def of(cls, table: Table, target: Target, group: str | None) -> Examples:
        kept = inputs.rows_with(target, table)
        X, groups = inputs.without(kept, target.name, group), inputs.groups_in(kept, group)
        return cls(X, target, len(kept), len(table) - len(kept), group, groups)

    def take(self, positions: Indices) -> tuple[Table, NDArray[Any]]:
        if self.shards is None or not len(positions):
            return self.X[positions], self.target.values[positions]
        batch = self.shards.take(positions)
        return batch.rows, batch.targets


@contextlib.contextmanager
def on_cluster(
    run: Run, address: str, folder: Path, name: str, drop: Sequence[str], task: Any
) -> Iterator[Examples]:
    if not folder.is_dir():
        raise ValueError(f"--scheduler needs a folder of Parquet files, and {folder} is not one.")
    with _connected(address) as client:
        with run.status(f"Reading {file_name(folder)}"), inputs.about(folder):
            options, runtime = inputs.read_options(run), Runtime.from_options(**run.resources)
            shards = read_folder(client, folder, options, drop, runtime)
            rng, total = np.random.default_rng(run.seed), shards.size
            table = shards.take(drawn_units(total, min(total, _SAMPLE), rng)).rows
            target = inputs.learnable(read_target(table, name, task))
            shards = with_target(shards, target)
        inputs.warn_of_left_out(total - shards.size, target)
        X = inputs.without(table[target.present], target.name)
        yield Examples(X, target, shards.size, total - shards.size, shards=shards)


def _connected(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError(
            "--scheduler needs Dask. Install Gramian with its extra: [dask]."
        ) from None
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise ValueError(f"No Dask scheduler answers at {address}: {error}") from None
    if not client.nthreads():
        client.close()
        raise ValueError(f"The scheduler at {address} has no workers. Start some: dask worker.")
    return client
