"""Rows with what is known of each, and what is done to every one of them on the way to a solver."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gramian.auto.encoding import Encoder
from gramian.bounds.overlap import DIGESTS_KEPT, row_digests
from gramian.data.columns import Column, read_columns
from gramian.data.frames import as_table
from gramian.data.hashing import Hashes
from gramian.data.table import Table
from gramian.kernels import Kernel
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.shards import Batch, Shards

_LAST_SECONDS = 1.0


@dataclass
class Labelled:
    """Rows and their targets. Indexing selects rows.

    Attributes:
        weights: Positive.
        times: If given, a model is judged on rows that are later than those it is made from.
    """

    rows: Table
    y: NDArray[Any]
    groups: Indices | None = None
    weights: Floats | None = None
    times: Floats | None = None

    def __len__(self) -> int:
        return len(self.y)

    def weights_of(self, rows: Indices) -> Floats | None:
        return None if self.weights is None else self.weights[rows]

    def __getitem__(self, chosen: slice | NDArray[Any]) -> Self:
        part = copy.copy(self)
        for name in ("rows", "y", "groups", "weights", "times"):
            if (values := getattr(self, name)) is not None:
                setattr(part, name, values[chosen])
        return part


@dataclass(kw_only=True)
class Sample(Labelled):
    """Encoded training rows, with what it takes to learn from them. They stand for `total` rows.

    Their weights, if they have any, have a mean of 1.

    Attributes:
        given: The user's kernel, on the features.
        any_rank: Whether the user left the number of landmarks open.
        remote: Whether the last fit is on a cluster.
        deadline: The `time.monotonic()` by which the whole fit should be over.
        given_up: What has been cut short for that, in words.
        scope: What is entered here stays open until the fit ends.
    """

    encoder: Encoder
    given: Kernel | None
    runtime: Runtime
    rng: np.random.Generator
    total: int
    any_rank: bool = False
    remote: bool = False
    deadline: float | None = None
    given_up: list[str] = field(default_factory=list)
    scope: ExitStack = field(default_factory=ExitStack)

    @property
    def late(self) -> bool:
        """Whether time is so short that the remaining steps should do the least that serves."""
        return self.deadline is not None and monotonic() > self.deadline - _LAST_SECONDS


def first_times(times: Floats, groups: Indices) -> Floats:
    starts = np.full(groups.max() + 1, np.inf)
    np.minimum.at(starts, groups, times)
    return starts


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
