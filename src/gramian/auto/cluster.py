"""An Auto model's rows on a Dask cluster: the few that come here, and the steps for the rest."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.auto.encoding import Encoder, as_table
from gramian.auto.holdout import drawn_units
from gramian.auto.sizing import MOST_EXACT_ROWS
from gramian.bounds.overlap import DIGESTS_KEPT, row_digests
from gramian.data.columns import Column, read_columns
from gramian.data.hashing import Hashes
from gramian.data.table import Table
from gramian.runtime import Indices
from gramian.solvers.cluster import ClusterShards
from gramian.solvers.shards import Batch

_MOST_HELD_OUT = 1_000_000

# The positions of the targets that a sample must not lack.
Telling = Callable[[NDArray[Any]], Indices]


def require_few(held: int) -> None:
    if held > _MOST_HELD_OUT:
        raise ValueError(
            f"Held-out rows are brought from the cluster, and the limit is {_MOST_HELD_OUT:,}. "
            f"Lower holdout, which asks for {held:,}."
        )


def sample_of(shards: ClusterShards, telling: Telling, rng: np.random.Generator) -> Batch:
    """Random rows and the telling ones, in their order on the cluster."""
    places, targets, sizes = zip(*shards.each(_telling_rows, telling), strict=True)
    starts = np.cumsum([0, *sizes[:-1]])
    positions = np.concatenate([own + start for own, start in zip(places, starts, strict=True)])
    drawn = drawn_units(shards.size, min(shards.size, MOST_EXACT_ROWS), rng)
    return shards.take(np.union1d(drawn, positions[telling(np.concatenate(targets))]))


def _telling_rows(batch: Batch, telling: Telling) -> tuple[Indices, NDArray[Any], int]:
    places = telling(batch.targets)
    return places, batch.targets[places], len(batch)


def cleaned(batch: Batch, columns: Sequence[Column]) -> Batch:
    return dataclasses.replace(batch, rows=read_columns(as_table(batch.rows), columns))


def smallest_digests(shards: ClusterShards) -> Hashes:
    return np.sort(np.concatenate(shards.each(_digests)))[:DIGESTS_KEPT].copy()


def _digests(batch: Batch) -> Hashes:
    return row_digests(batch.rows)[:DIGESTS_KEPT].copy()


def encoded(
    batch: Batch, encoder: Encoder, prepare: Callable[[Table, Any], tuple[Table, Any]]
) -> Batch:
    rows, targets = prepare(encoder.encode(batch.rows), batch.targets)
    return dataclasses.replace(batch, rows=rows, targets=targets, weights=np.ones(len(rows)))
