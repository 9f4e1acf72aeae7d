"""From the arguments of `fit` to training rows and held-out rows, here or on a cluster."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from gramian.auto import cluster
from gramian.auto.encoding import as_table
from gramian.auto.holdout import held_out_rows, held_out_size
from gramian.auto.sample import Labelled
from gramian.auto.times import read_times
from gramian.bounds.checks import group_codes
from gramian.data.rows import is_lazy
from gramian.data.table import Table
from gramian.estimators import inputs
from gramian.estimators.cluster import read_shards
from gramian.runtime import Indices, Runtime
from gramian.solvers.cluster import ClusterShards
from gramian.solvers.shards import Batch, Shards

MOST_COLUMNS = 10_000
_FEWEST_ROWS = 3

Reader = Callable[[Any], NDArray[Any]]


class Division(NamedTuple):
    """Raw rows, divided.

    Attributes:
        near: The training rows that are in this process: all, or a sample of a cluster's.
        positions: Those of the held-out rows in X.
    """

    training: Shards
    near: Labelled
    held: Labelled
    positions: Indices


def on_cluster(X: Any) -> bool:
    return is_lazy(X) or isinstance(X, ClusterShards)


def generator(random_state: Any) -> np.random.Generator:
    """The source of all of a fit's draws. The held-out rows are the first."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31))


def held_out_positions(
    X: Any,
    groups: Any = None,
    sample_weight: Any = None,
    time: Any = None,
    *,
    holdout: Any = "auto",
    random_state: Any = 0,
) -> Indices:
    """The `holdout_rows_` that a fit will have, so that a caller can keep from looking at them."""
    rng = generator(random_state)
    if isinstance(X, ClusterShards):
        return held_out_rows(X.size, holdout, None, rng)
    table = as_table(X)
    rows, places = labelled(table, np.zeros(len(table)), groups, sample_weight, time)
    return places[held_out_rows(len(rows), holdout, rows.groups, rng, rows.times)]


def read_table(X: Any, runtime: Runtime) -> Table:
    rows = inputs.read_rows(X)
    if (width := (*rows.shape, 1)[1]) > MOST_COLUMNS:
        raise ValueError(
            f"X has {width:,} columns, and an Auto model learns a lengthscale for at most "
            f"{MOST_COLUMNS:,}. Use SVC or KernelRidge, which take any number."
        )
    if sp.issparse(rows):
        runtime.require(8 * rows.shape[0] * width, "Reading the sparse matrix as a table")
    return as_table(rows)


def labelled(
    table: Table, y: NDArray[Any], groups: Any, sample_weight: Any, time: Any
) -> tuple[Labelled, Indices]:
    """The rows whose weight is not 0, checked, and their positions."""
    inputs.require_length("y", len(y), len(table))
    rows = Labelled(
        table,
        y,
        None if groups is None else group_codes(groups, len(y)),
        None if sample_weight is None else inputs.read_weights(sample_weight, len(y)),
        None if time is None else read_times(time, table),
    )
    if rows.weights is None or rows.weights.all():
        return rows, np.arange(len(y))
    if not len(places := np.flatnonzero(rows.weights)):
        raise ValueError("sample_weight is zero for every row: give at least one some weight.")
    rows = rows[places]
    rows.groups = None if rows.groups is None else group_codes(rows.groups, len(rows))
    return rows, places


def as_shards(rows: Labelled, runtime: Runtime) -> Shards:
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    return Shards(Batch(rows.rows, rows.y, weights, runtime))


def cluster_shards(X: Any, y: Any, sample_weight: Any, read: Reader, runtime: Runtime) -> Any:
    return read_shards(X, y, sample_weight, read, runtime) if is_lazy(X) else X


def divide_here(
    rows: Labelled, places: Indices, holdout: Any, runtime: Runtime, rng: np.random.Generator
) -> Division:
    held = held_out_rows(len(rows), holdout, rows.groups, rng, rows.times)
    _require_enough(len(rows) - len(held))
    training = rows[np.delete(np.arange(len(rows)), held)] if len(held) else rows
    return Division(as_shards(training, runtime), training, rows[held], places[held])


def divide_on_cluster(
    shards: ClusterShards, holdout: Any, telling: cluster.Telling, rng: np.random.Generator
) -> Division:
    cluster.require_few(held_out_size(holdout, shards.size, shards.size))
    held = held_out_rows(shards.size, holdout, None, rng)
    _require_enough(shards.size - len(held))
    training = shards.without(held)
    near = _brought(cluster.sample_of(training, telling, rng))
    return Division(training, near, _brought(shards.take(np.r_[0, held]))[1:], held)


def _brought(batch: Batch) -> Labelled:
    weights = None if (batch.weights == 1).all() else batch.weights
    return Labelled(read_table(batch.rows, batch.runtime), batch.targets, weights=weights)


def _require_enough(rows: int) -> None:
    if rows < _FEWEST_ROWS:
        raise ValueError(
            f"There {'is 1 sample' if rows == 1 else 'are 2 samples'} to train on, and "
            f"learning a kernel takes at least {_FEWEST_ROWS}."
        )
