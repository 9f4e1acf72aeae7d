"""The rows that `gramian fit` learns from, in this process or on a Dask cluster."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.auto.split import drawn_units, held_out_positions
from gramian.bounds.baseline import Targets
from gramian.cli import inputs
from gramian.cli.run import Run
from gramian.data.cells import Cells
from gramian.data.table import Table, find_column
from gramian.data.target import Target, guess_task, read_required, read_target, read_times
from gramian.data.words import file_name
from gramian.distributed.parquet import read_folder, with_target
from gramian.distributed.shards import ClusterShards, connected
from gramian.runtime import Indices, Runtime

_SAMPLE = 50_000


@dataclasses.dataclass(frozen=True)
class Roles:
    """The columns that the flags name."""

    target: str
    group: str | None = None
    weight: str | None = None
    time: str | None = None
    drop: Sequence[str] = ()
    exposure: str | None = None

    def __post_init__(self) -> None:
        others = {
            "drop": self.drop,
            "group": [self.group],
            "weight": [self.weight],
            "time": [self.time],
            "exposure": [self.exposure],
        }
        for flag, names in others.items():
            if self.target in names:
                raise ValueError(
                    f"{self.target!r} is the target, so it cannot also be in --{flag}."
                )

    def spelt_as(self, names: Sequence[str]) -> Roles:
        """The same columns, under a table's own names: `Y` is `y` only if it has no `Y`."""
        others = self.group, self.weight, self.time, self.exposure
        group, weight, time, exposure = (name and find_column(name, names) for name in others)
        drop = [find_column(name, names) for name in self.drop]
        return Roles(find_column(self.target, names), group, weight, time, drop, exposure)

    def of_rows(self, table: Table) -> dict[str, Any]:
        """The arguments of `fit` that have a value for each row."""
        weights = None if self.weight is None else read_required(table, self.weight)
        if weights is not None and (weights.min(initial=0) < 0 or not weights.any()):
            raise ValueError(
                f"--weight {self.weight!r} must be 0 or more, and above 0 in some row."
            )
        return {
            "groups": inputs.groups_in(table, self.group),
            "sample_weight": weights,
            "time": None if self.time is None else read_times(table, self.time),
        }


@dataclasses.dataclass(frozen=True)
class Examples:
    """The rows that have a target. With `shards`, `X` and `target` are only a sample of them.

    Attributes:
        of_rows: As `Roles.of_rows` gives it.
    """

    X: Table
    target: Target
    rows: int
    without_target: int
    roles: Roles
    of_rows: dict[str, Any] = dataclasses.field(default_factory=dict)
    shards: ClusterShards | None = None

    @classmethod
    def of(cls, table: Table, roles: Roles, task: Any, split: dict[str, Any]) -> Examples:
        """`split` has the arguments by which the model will hold rows out."""
        roles = roles.spelt_as(table.names)

        def held_out(present: NDArray[np.bool_]) -> Indices:
            rows = table[present]
            X = inputs.without(rows, roles.target, roles.group, roles.weight, *roles.drop)
            y = Cells.of(roles.target, rows.column(roles.target)).codes
            return held_out_positions(X, y=y, **roles.of_rows(rows), **split)

        target = inputs.learnable(read_target(table, roles.target, task, held_out=held_out))
        kept = inputs.rows_with(target, table)
        X = inputs.without(kept, target.name, roles.group, roles.weight, *roles.drop)
        of_rows = roles.of_rows(kept)
        if roles.time in X.names:
            of_rows["time"] = roles.time
        return cls(X, target, len(kept), len(table) - len(kept), roles, of_rows)

    def targets(self, positions: Indices | slice = slice(None)) -> Targets:
        columns = self.target.values, self.of_rows.get("groups"), self.of_rows.get("sample_weight")
        return Targets(*(None if values is None else values[positions] for values in columns))

    def take(self, positions: Indices) -> tuple[Table, Targets]:
        if self.shards is None or not len(positions):
            return self.X[positions], self.targets(positions)
        batch = self.shards.take(positions)
        return batch.rows, Targets(batch.targets)


@contextlib.contextmanager
def on_cluster(
    run: Run, address: str, folder: Path, roles: Roles, task: Any, split: dict[str, Any]
) -> Iterator[Examples]:
    if not folder.is_dir():
        raise ValueError(f"--scheduler needs a folder of Parquet files, and {folder} is not one.")
    with connected(address) as client:
        with run.status(f"Reading {file_name(folder)}"), inputs.about(folder):
            options, runtime = inputs.read_options(run), Runtime.from_options(**run.resources)
            shards = read_folder(client, folder, options, roles.drop, runtime)
            rng, total = np.random.default_rng(run.seed), shards.size
            table = shards.take(drawn_units(total, min(total, _SAMPLE), rng)).rows
            target = inputs.learnable(read_target(table, roles.target, task))
            shards = with_target(shards, target)
            if not task:
                _require_task_of_training_rows(shards, target, split, rng)
        inputs.warn_of_left_out(total - shards.size, target)
        X = inputs.without(table[target.present], target.name)
        yield Examples(X, target, shards.size, total - shards.size, roles, shards=shards)


def _require_task_of_training_rows(
    shards: ClusterShards, target: Target, split: dict[str, Any], rng: np.random.Generator
) -> None:
    """The task was guessed before the held-out rows could be known, and must not rest on them."""
    if target.task == "regression":
        training = shards.without(held_out_positions(shards, **split))
        drawn = drawn_units(training.size, min(training.size, _SAMPLE), rng)
        if guess_task(training.take(drawn).targets) != target.task:
            raise ValueError(f"{target.name!r} could be classes or numbers. Say which with --task.")
