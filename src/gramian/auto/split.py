"""From the arguments of `fit` to training rows and held-out rows, here or on a cluster."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from gramian.auto import budget
from gramian.auto.identifiers import comparable, named_identifier, shared_identifier, with_labels
from gramian.auto.sample import Labelled, cleaned, exposure_in, first_times
from gramian.auto.selection.landmarks import MOST_EXACT_ROWS
from gramian.bounds.checks import group_codes
from gramian.bounds.copies import Repeats, counted_once
from gramian.bounds.record import Grouping, group_names
from gramian.bounds.screening import new_groups
from gramian.data.frames import are_records, as_column, as_table, has_words_for_names
from gramian.data.rows import is_lazy, read_rows, require_filled
from gramian.data.table import Table, find_column
from gramian.data.target import read_times
from gramian.data.weights import read_weights, require_length
from gramian.distributed.inputs import read_shards
from gramian.distributed.sampling import require_few, sample_of
from gramian.distributed.shards import ClusterShards
from gramian.fitting import inputs
from gramian.fitting.labels import MOST_CLASSES
from gramian.kernels.structured.tables import Encoder
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.shards import Batch, Shards

MOST_COLUMNS = 10_000
_FEWEST_ROWS = 3
# Sums of larger weights could overflow. Only their ratios matter.
_HEAVIEST = 1e100
_SHARE = 0.2
# It takes 29 rows to bound 90% of the errors with 95% confidence. Past the most, rows add little.
_ENOUGH, _MOST = 30, 10_000
_FEWEST_TO_SPLIT = 30
# Groups take about twice as many as rows do.
_ENOUGH_GROUPS = 60


class Split(NamedTuple):
    """Cleaned rows, on either side of the split.

    Attributes:
        encoder: Made from the training rows alone.
        local: The training rows that are in this process: all, or a sample of a cluster's.
        places: Their positions in X, unless they are a sample.
        positions: Those of the held-out rows, with their copies. With times, there are none.
        copies: Those of all rows in X that copy an earlier one, and are on neither side.
        notes: What a certificate from the held-out rows has to add.
    """

    encoder: Encoder
    training: Shards
    local: Labelled
    places: Indices
    held: Labelled
    positions: Indices
    copies: Indices
    grouping: Grouping | None
    notes: list[str]


def on_cluster(X: Any) -> bool:
    return is_lazy(X) or isinstance(X, ClusterShards)


def has_names(X: Any) -> bool:
    """Whether words name the columns, so that later rows must have the same."""
    if isinstance(X, ClusterShards):
        X = X.take(np.zeros(1, np.intp)).rows
    return has_words_for_names(X)


def generator(random_state: Any) -> np.random.Generator:
    """The source of all of a fit's draws. The held-out rows are the first."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31))


def held_out_positions(
    X: Any,
    groups: Any = None,
    sample_weight: Any = None,
    time: Any = None,
    *,
    y: Any = None,
    holdout: Any = "auto",
    random_state: Any = 0,
) -> Indices:
    """The `holdout_rows_` that a fit will have, so that a caller can keep from looking at them.

    Only which targets are equal matters, so `y` may be cells that have not been read.
    """
    rng = generator(random_state)
    if isinstance(X, ClusterShards):
        return held_out_rows(X.size, holdout, None, rng)
    table = as_table(X)
    y = np.zeros(len(table)) if y is None else np.asarray(y)
    rows, places = labelled(table, y, groups, sample_weight, time)
    sides = _divided(rows, holdout, rng)
    return places[np.isin(sides.originals, sides.held)]


class _Sides(NamedTuple):
    """Positions of rows. Only originals are on a side.

    Attributes:
        originals: For each row, the one that it copies, or itself.
        identifier: The column that rows were found to share, if there is one.
        groups: Those that the held-out rows count by.
    """

    training: Indices
    held: Indices
    originals: Indices
    identifier: str | None
    groups: Indices | None


def _divided(rows: Labelled, holdout: Any, rng: np.random.Generator) -> _Sides:
    """The split follows the table: it is drawn among the units that are independent."""
    free = rows.groups is None and rows.times is None
    grouped = rows.groups is not None or (free and named_identifier(rows.rows) is not None)
    originals = _repeats(rows).originals(grouped)
    kept = np.flatnonzero(originals == np.arange(len(rows)))
    rows = rows if len(kept) == len(rows) else rows[kept]
    groups = rows.groups
    if identifier := shared_identifier(rows.rows) if free else None:
        groups = group_codes(group_names(rows.rows.column(identifier)), len(rows))
        holdout = _in_groups(holdout, len(rows), int(groups.max()) + 1)
    held = held_out_rows(len(rows), holdout, groups, rng) if rows.times is None else kept[:0]
    training = np.delete(np.arange(len(rows)), held)
    groups = None if groups is None else groups[held]
    return _Sides(kept[training], kept[held], originals, identifier, groups)


def _repeats(rows: Labelled) -> Repeats:
    others = (getattr(rows, field.name) for field in fields(Labelled)[2:])
    return Repeats(comparable(rows.rows), rows.y, *others)


def _in_groups(holdout: Any, count: int, groups: int) -> int:
    """How many groups to hold out, for a `holdout` that was meant for rows."""
    if not (rows := held_out_size(holdout, count, count)):
        return 0
    if holdout != "auto":
        return max(1, round(groups * rows / count))
    # They are not lost to the predictions for known groups, so they can be as many as it takes.
    return max(held_out_size(holdout, count, groups), min(_ENOUGH_GROUPS, groups // 2))


def _given_grouping(table: Table, groups: Any, training: Indices) -> Grouping | None:
    """If the groups have a name, or are a column, later rows can bring them along."""
    column: Any
    if isinstance(groups, str):
        column = find_column(groups, table.columns)
        cells = table.column(column)
    else:
        cells = as_column("groups", groups)
        alike = (name for name, own in table.columns.items() if np.array_equal(own, cells))
        column = next(alike, getattr(groups, "name", None))
    named = isinstance(column, str) and column
    return Grouping(column, True).having_seen(cells[training]) if named else None


def target_reader(classes: bool) -> Callable[[Any], NDArray[Any]]:
    return inputs.read_labels if classes else inputs.read_column


def _one_of_each(y: NDArray[Any]) -> Indices:
    return np.unique(y, return_index=True)[1][: MOST_CLASSES + 1]


def _extremes(y: NDArray[Any]) -> Indices:
    return np.array([y.argmin(), y.argmax()])


def labelled(
    table: Table, y: NDArray[Any], groups: Any, sample_weight: Any, time: Any
) -> tuple[Labelled, Indices]:
    """The rows whose weight is not 0, checked, and their positions."""
    require_length("y", len(y), len(table))
    if isinstance(groups, str):
        groups = group_names(table.column(find_column(groups, table.columns)))
    rows = Labelled(
        table,
        y,
        None if groups is None else group_codes(groups, len(y)),
        None if sample_weight is None else read_weights(sample_weight, len(y)),
        None if time is None else read_times(table, time),
    )
    if rows.weights is not None and rows.weights.max() > _HEAVIEST:
        rows.weights = rows.weights / rows.weights.max()
    if rows.weights is None or rows.weights.all():
        return rows, np.arange(len(y))
    places = np.flatnonzero(rows.weights)
    rows = rows[places]
    rows.groups = None if rows.groups is None else group_codes(rows.groups, len(rows))
    return rows, places


@dataclass
class Splitter:
    """`encoder` is that of a fitted model, if the rows are for it. `exposure` is as for `fit`."""

    holdout: Any
    classes: bool
    runtime: Runtime
    rng: np.random.Generator
    encoder: Encoder | None = None
    exposure: Any = None

    def __call__(self, X: Any, y: Any, groups: Any, sample_weight: Any, time: Any) -> Split:
        if is_lazy(X):
            X = read_shards(X, y, sample_weight, target_reader(self.classes), self.runtime)
        if isinstance(X, ClusterShards):
            return self._on_cluster(X)
        table = self._table(X)
        y = target_reader(self.classes)(y)
        rows, places = labelled(table, y, groups, sample_weight, time)
        if not isinstance(self.exposure, str | None):
            rows.exposure = exposure_in(table, self.exposure, len(table))[places]
        sides = _divided(rows, self.holdout, self.rng)
        rows = self._without_exposure(rows)
        _require_enough(len(sides.training))
        if rows.times is not None:
            _require_later_groups(rows.times, rows.groups)
        grouping = Grouping(sides.identifier, False) if sides.identifier else None
        if grouping:
            grouping = grouping.having_seen(table.column(grouping.column)[places])
        elif groups is not None:
            grouping = _given_grouping(table, groups, places[sides.training])
        if grouping and self.encoder is None:
            rows.rows = with_labels(rows.rows, grouping)
        whole = len(sides.training) == len(rows)
        encoder, rows.rows = self._read(rows.rows, None if whole else sides.training)
        local = rows if whole else rows[sides.training]

        copies = places[sides.originals != np.arange(len(rows))]
        notes = counted_once(len(copies)) + [
            new_groups(name) for name in [sides.identifier] if name
        ]
        held = replace(rows[sides.held], groups=sides.groups)
        positions = places[np.isin(sides.originals, sides.held)]
        training, own = local.shards(self.runtime), places[sides.training]
        return Split(encoder, training, local, own, held, positions, copies, grouping, notes)

    def _on_cluster(self, shards: ClusterShards) -> Split:
        if not isinstance(self.exposure, str | None):
            raise ValueError("With Dask data, exposure must be the name of a column.")
        require_few(held_out_size(self.holdout, shards.size, shards.size))
        places = held_out_rows(shards.size, self.holdout, None, self.rng)
        _require_enough(shards.size - len(places))
        training = shards.without(places)
        telling = _one_of_each if self.classes else _extremes
        local = self._brought(sample_of(training, MOST_EXACT_ROWS, telling, self.rng))
        notes = _limits_on_cluster(local) if len(places) else []
        encoder, local.rows = self._read(local.rows, None)
        held = local[:0]
        if len(places):
            held = self._brought(shards.take(places))
            held.rows = encoder.read(held.rows, warn=False)
        training = training.mapped(cleaned, encoder.columns, self.exposure)
        return Split(encoder, training, local, places[:0], held, places, places[:0], None, notes)

    def _read(self, table: Table, training: Indices | None) -> tuple[Encoder, Table]:
        if self.encoder is None:
            return Encoder.fit_read(table, training)
        return self.encoder, self.encoder.read(table)

    def _brought(self, batch: Batch) -> Labelled:
        weights = None if (batch.weights == 1).all() else batch.weights
        rows = Labelled(self._table(batch.rows), batch.targets, weights=weights)
        return self._without_exposure(rows)

    def _without_exposure(self, rows: Labelled) -> Labelled:
        """If that is a column, it leaves the features, so that predictions are in proportion."""
        if not isinstance(self.exposure, str):
            return rows
        others = rows.rows.without([find_column(self.exposure, rows.rows.columns)])
        return replace(rows, rows=others, exposure=exposure_in(rows.rows, self.exposure, len(rows)))

    def _table(self, X: Any) -> Table:
        rows = as_table(X) if are_records(X) or isinstance(X, Mapping) else read_rows(X)
        require_filled(rows.shape)
        if (width := (*rows.shape, 1)[1]) > MOST_COLUMNS:
            raise ValueError(
                f"X has {width:,} columns, and an Auto model learns a lengthscale for at most "
                f"{MOST_COLUMNS:,}. Use SVC or KernelRidge, which take any number."
            )
        budget.require_readable(rows.shape[0], width, self.runtime)
        return as_table(rows)


def _limits_on_cluster(sample: Labelled) -> list[str]:
    """There, rows are held out one by one, whatever they share."""
    if column := shared_identifier(sample.rows):
        return [f"This is for rows like these, of the same {column!r}, and not for a new one."]
    if (_repeats(sample).originals() != np.arange(len(sample))).any():
        raise ValueError(
            "Some rows are copies of others, which a cluster cannot keep on one side of the split. "
            "Remove them with drop_duplicates(), or pass holdout=0 to do without a certificate."
        )
    return []


def _require_later_groups(times: Floats, groups: Indices | None) -> None:
    if groups is not None and not np.ptp(first_times(times, groups)):
        raise ValueError(
            "Every group starts at the same time, so none is later than the others. Leave out "
            "groups to forecast for these groups, or time to predict for new ones."
        )


def _require_enough(rows: int) -> None:
    if rows < _FEWEST_ROWS:
        raise ValueError(
            f"There {'is 1 sample' if rows == 1 else 'are 2 samples'} to train on, and "
            f"learning a kernel takes at least {_FEWEST_ROWS}."
        )


def held_out_rows(
    count: int, holdout: Any, groups: Indices | None, rng: np.random.Generator
) -> Indices:
    """Sorted positions, in whole groups. Stratifying the draw would void the certificate."""
    units = count if groups is None else int(groups.max()) + 1
    size = held_out_size(holdout, count, units)
    if size and not size < units:
        raise ValueError(
            f"holdout={holdout!r} leaves nothing to train on: there "
            f"{'is' if units == 1 else 'are'} {units:,} {'row' if groups is None else 'group'}"
            f"{'s' * (units != 1)}."
        )
    drawn = drawn_units(units, size, rng)
    return drawn if groups is None else np.flatnonzero(np.isin(groups, drawn))


def drawn_units(count: int, size: int, rng: np.random.Generator) -> Indices:
    """Sorted. The memory that a draw takes follows `size`, so `count` may be billions."""
    return np.sort(rng.choice(count, size, replace=False))


def held_out_size(holdout: Any, count: int, units: int) -> int:
    if isinstance(holdout, str) and holdout == "auto":
        share = max(round(_SHARE * units), _ENOUGH * (units >= 3 * _ENOUGH), 1)
        return min(share, _MOST) if count >= _FEWEST_TO_SPLIT else 0
    if isinstance(holdout, numbers.Real) and not isinstance(holdout, bool):
        if 0 < float(holdout) < 1:
            return max(1, round(float(holdout) * units))
        if holdout == 0 or (isinstance(holdout, numbers.Integral) and int(holdout) > 0):
            return int(float(holdout))
    raise ValueError(
        f'holdout must be "auto", a share below 1, a whole number or 0, not {holdout!r}.'
    )
