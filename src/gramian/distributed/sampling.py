"""An Auto model's rows on a Dask cluster: what it can do there, and the few that it brings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.distributed.shards import ClusterShards
from gramian.runtime import Indices
from gramian.solvers.shards import Batch

_MOST_HELD_OUT = 1_000_000

# The positions of the targets that a sample must not lack.
Telling = Callable[[NDArray[Any]], Indices]


def require_distributable(model: str, exact: bool, groups: Any = None, time: Any = None) -> None:
    refused = {
        "groups": groups is not None,
        "time": time is not None,
        'model="svm"': model == "svm",
        "rank=None": exact,
    }
    for what, asked in refused.items():
        if asked:
            raise ValueError(
                f"A fit with {what} cannot be distributed over Dask data. Do without it, or "
                "pass X.compute() to fit in this process."
            )


def require_few(held: int) -> None:
    if held > _MOST_HELD_OUT:
        raise ValueError(
            f"Held-out rows are brought from the cluster, and the limit is {_MOST_HELD_OUT:,}. "
            f"Lower holdout, which asks for {held:,}."
        )


def sample_of(
    shards: ClusterShards, most: int, telling: Telling, rng: np.random.Generator
) -> Batch:
    """At most so many random rows and the telling ones, in their order on the cluster."""
    places, targets, sizes = zip(*shards.each(_telling_rows, telling), strict=True)
    starts = np.cumsum([0, *sizes[:-1]])
    positions = np.concatenate([own + start for own, start in zip(places, starts, strict=True)])
    drawn = rng.choice(shards.size, min(shards.size, most), replace=False)
    return shards.take(np.union1d(drawn, positions[telling(np.concatenate(targets))]))


def _telling_rows(batch: Batch, telling: Telling) -> tuple[Indices, NDArray[Any], int]:
    places = telling(batch.targets)
    return places, batch.targets[places], len(batch)
