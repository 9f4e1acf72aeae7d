"""From the arguments of `fit` to training rows and held-out rows, here or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from gramian.auto import cluster, memory, steps
from gramian.auto.encoding import Encoder
from gramian.auto.holdout import held_out_rows, held_out_size
from gramian.auto.sample import Labelled
from gramian.bounds.checks import group_codes
from gramian.data.cautions import warn
from gramian.data.frames import are_records, as_table
from gramian.data.rows import column_labels, is_lazy, read_rows, require_filled
from gramian.data.table import Table
from gramian.data.target import read_times
from gramian.distributed.inputs import read_shards
from gramian.distributed.shards import ClusterShards
from gramian.fitting import inputs
from gramian.runtime import Indices, Runtime
from gramian.solvers.shards import Batch, Shards

MOST_COLUMNS = 10_000
_FEWEST_ROWS = 3
# Sums of larger weights could overflow. Only their ratios matter.
_HEAVIEST = 1e100


class Division(NamedTuple):
    """Cleaned rows, divided.

    Attributes:
        encoder: Made from the training rows alone.
        near: The training rows that are in this process: all, or a sample of a cluster's.
        positions: Those of the held-out rows in X.
    """

    encoder: Encoder
    training: Shards
    near: Labelled
    held: Labelled
    positions: Indices


def on_cluster(X: Any) -> bool:
    return is_lazy(X) or isinstance(X, ClusterShards)


def has_names(X: Any) -> bool:
    """Whether words name the columns, so that later rows must have the same."""
    if isinstance(X, ClusterShards):
        X = X.take(np.zeros(1, np.intp)).rows
    X = X[0] if are_records(X) else X
    names = list(X) if isinstance(X, Mapping) else column_labels(X)
    return bool(names) and all(isinstance(name, str) for name in names)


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
        None if time is None else read_times(table, time),
    )
    if rows.weights is not None and rows.weights.max() > _HEAVIEST:
        rows.weights = rows.weights / rows.weights.max()
    if rows.weights is None or rows.weights.all():
        return rows, np.arange(len(y))
    if not len(places := np.flatnonzero(rows.weights)):
        raise ValueError("sample_weight is zero for every row: give at least one some weight.")
    rows = rows[places]
    rows.groups = None if rows.groups is None else group_codes(rows.groups, len(rows))
    return rows, places


@dataclass
class Divider:
    """`encoder` is that of a fitted model, if the rows are for it."""

    holdout: Any
    read_target: Callable[[Any], NDArray[Any]]
    telling: cluster.Telling
    runtime: Runtime
    rng: np.random.Generator
    encoder: Encoder | None = None

    def __call__(self, X: Any, y: Any, groups: Any, sample_weight: Any, time: Any) -> Division:
        if is_lazy(X):
            X = read_shards(X, y, sample_weight, self.read_target, self.runtime)
        if isinstance(X, ClusterShards):
            return self._on_cluster(X)
        table = self._table(X)
        return self._here(*labelled(table, self.read_target(y), groups, sample_weight, time))

    def _here(self, rows: Labelled, places: Indices) -> Division:
        held = held_out_rows(len(rows), self.holdout, rows.groups, self.rng, rows.times)
        kept = _trained_on(rows, held) if len(held) else None
        _require_enough(len(rows if kept is None else kept))
        encoder, rows.rows = self._read(rows.rows, kept)
        near = rows if kept is None else rows[kept]
        weights = np.ones(len(near)) if near.weights is None else near.weights
        training = Shards(Batch(near.rows, near.y, weights, self.runtime))
        return Division(encoder, training, near, rows[held], places[held])

    def _on_cluster(self, shards: ClusterShards) -> Division:
        cluster.require_few(held_out_size(self.holdout, shards.size, shards.size))
        places = held_out_rows(shards.size, self.holdout, None, self.rng)
        _require_enough(shards.size - len(places))
        training = shards.without(places)
        near = self._brought(cluster.sample_of(training, self.telling, self.rng))
        encoder, near.rows = self._read(near.rows, None)
        held = near[:0]
        if len(places):
            held = self._brought(shards.take(places))
            held.rows = encoder.read(held.rows, warn=False)
        training = training.mapped(steps.cleaned, encoder.columns)
        return Division(encoder, training, near, held, places)

    def _read(self, table: Table, training: Indices | None) -> tuple[Encoder, Table]:
        if self.encoder is None:
            return Encoder.fit_read(table, training)
        return self.encoder, self.encoder.read(table)

    def _brought(self, batch: Batch) -> Labelled:
        weights = None if (batch.weights == 1).all() else batch.weights
        return Labelled(self._table(batch.rows), batch.targets, weights=weights)

    def _table(self, X: Any) -> Table:
        rows = as_table(X) if are_records(X) or isinstance(X, Mapping) else read_rows(X)
        require_filled(rows.shape)
        if (width := (*rows.shape, 1)[1]) > MOST_COLUMNS:
            raise ValueError(
                f"X has {width:,} columns, and an Auto model learns a lengthscale for at most "
                f"{MOST_COLUMNS:,}. Use SVC or KernelRidge, which take any number."
            )
        memory.require_readable(rows.shape[0], width, self.runtime)
        return as_table(rows)


def _trained_on(rows: Labelled, held: Indices) -> Indices:
    """All other rows, but for those of earlier groups that go on into the backtest's time."""
    others = np.delete(np.arange(len(rows)), held)
    if rows.times is None:
        return others
    earlier = rows.times[others] < rows.times[held].min()
    if count := int((~earlier).sum()):
        warn(
            f"{count:,} rows of the training groups went unused, since they are no earlier than "
            "the first held-out group and would show the backtest its future. refit uses them. To "
            "forecast for the same groups, leave out groups."
        )
    return np.asarray(others[earlier])


def _require_enough(rows: int) -> None:
    if rows < _FEWEST_ROWS:
        raise ValueError(
            f"There {'is 1 sample' if rows == 1 else 'are 2 samples'} to train on, and "
            f"learning a kernel takes at least {_FEWEST_ROWS}."
        )
