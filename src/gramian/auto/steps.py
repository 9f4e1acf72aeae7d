"""What is done to every training row, wherever the rows are kept: see `solvers.shards`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.auto.encoding import Encoder
from gramian.bounds.overlap import DIGESTS_KEPT, row_digests
from gramian.data.columns import Column, read_columns
from gramian.data.frames import as_table
from gramian.data.hashing import Hashes
from gramian.runtime import Floats
from gramian.solvers.shards import Batch, Shards


def cleaned(batch: Batch, columns: Sequence[Column]) -> Batch:
    return dataclasses.replace(batch, rows=read_columns(as_table(batch.rows), columns))


def smallest_digests(shards: Shards) -> Hashes:
    return np.sort(np.concatenate(shards.each(_digests)))[:DIGESTS_KEPT].copy()


def _digests(batch: Batch) -> Hashes:
    return row_digests(batch.rows)[:DIGESTS_KEPT].copy()


def mean_weight(shards: Shards) -> float:
    return float(sum(shards.each(_total_weight)) / shards.size)


def _total_weight(batch: Batch) -> float:
    return float(batch.weights.sum())


def encoded(
    batch: Batch,
    encoder: Encoder,
    targets: Callable[[NDArray[Any]], NDArray[Any]],
    weigh: Callable[[NDArray[Any], Floats], Floats],
    unit: float,
) -> Batch:
    """Cleaned rows as the last machine reads them. Those that `weigh` gives 0 are left out."""
    batch = dataclasses.replace(batch, weights=weigh(batch.targets, batch.weights / unit))
    if not batch.weights.all():
        batch = batch[np.flatnonzero(batch.weights)]
    return dataclasses.replace(
        batch, rows=encoder.encode(batch.rows), targets=targets(batch.targets)
    )
