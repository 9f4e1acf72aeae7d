"""Rows with what is known of each, and what is done to every one of them on the way to a solver."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gramian.bounds.overlap import DIGESTS_KEPT, row_digests
from gramian.data.columns import Column, read_columns
from gramian.data.frames import as_table, source_of
from gramian.data.hashing import Hashes
from gramian.data.table import Table
from gramian.data.target import read_required
from gramian.data.weights import read_exposure
from gramian.kernels.structured.tables import Encoder
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.shards import Batch, Shards


@dataclass
class Labelled:
    """Rows and their targets. Indexing selects rows.

    Attributes:
        weights: Positive.
        times: If given, the model is for later rows.
        exposure: If given, each target is a total over this much, and a model is of their rates.
        answers: Those of a backtest, for rows that the model itself was trained on.
    """

    rows: Table
    y: NDArray[Any]
    groups: Indices | None = None
    weights: Floats | None = None
    times: Floats | None = None
    exposure: Floats | None = None
    answers: Floats | None = None

    @classmethod
    def of_batch(cls, batch: Batch) -> Labelled:
        return Labelled(
            batch.rows, batch.targets, weights=batch.weights if np.ptp(batch.weights) else None
        )

    def __len__(self) -> int:
        return len(self.y)

    def weights_of(self, rows: Indices) -> Floats | None:
        return None if self.weights is None else self.weights[rows]

    def counts_of(self, rows: Indices) -> Floats:
        """Their weights, or ones."""
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def joined(self, other: Labelled) -> Labelled:
        columns = self.rows.columns.items()
        rows = {name: np.concatenate([own, other.rows.column(name)]) for name, own in columns}
        pairs = (
            (getattr(self, f.name), getattr(other, f.name))
            for f in dataclasses.fields(Labelled)[1:]
        )
        rest: list[Any] = [None if pair[0] is None else np.concatenate(pair) for pair in pairs]
        return Labelled(Table(rows, None, self.rows.typed), *rest)

    def shards(self, runtime: Runtime) -> Shards:
        rates = self.per_unit()
        return Shards(Batch(self.rows, rates.y, rates.counts_of(np.arange(len(self))), runtime))

    def per_unit(self) -> Self:
        """With rates for targets, each of which weighs as much as its exposure."""
        if self.exposure is None:
            return self
        weights = self.counts_of(np.arange(len(self))) * self.exposure
        return dataclasses.replace(self, y=self.y / self.exposure, weights=weights, exposure=None)

    def __getitem__(self, chosen: slice | NDArray[Any]) -> Self:
        part = copy.copy(self)
        for field in dataclasses.fields(Labelled):
            if (values := getattr(self, field.name)) is not None:
                setattr(part, field.name, values[chosen])
        return part


@dataclass(kw_only=True)
class Sample(Labelled):
    """The encoded training rows that choices are made from. They stand for `total` rows.

    Their weights, if they have any, have a mean of 1.

    Attributes:
        dense: Whether trials see nearly all of them, as a fit in cells has to.
        unseen: If so, some of them with the scores of the chosen trial, which had not seen them.
    """

    encoder: Encoder
    total: int
    rng: np.random.Generator
    dense: bool = False
    unseen: Labelled | None = None

    @classmethod
    def of(cls, cleaned: Labelled, encoder: Encoder, total: int, rng: np.random.Generator) -> Self:
        parts: dict[str, Any] = vars(cleaned) | {"rows": encoder.encode(cleaned.rows)}
        if cleaned.weights is not None:
            parts["weights"] = cleaned.weights / cleaned.weights.mean()
        return cls(**parts, encoder=encoder, total=total, rng=rng)


def first_times(times: Floats, groups: Indices) -> Floats:
    starts = np.full(groups.max() + 1, np.inf)
    np.minimum.at(starts, groups, times)
    return starts


def cleaned(batch: Batch, columns: Sequence[Column], exposure: str | None) -> Batch:
    """As `Labelled.shards` gives them, from raw rows with their exposure in this column."""
    table = as_table(batch.rows)
    units = 1.0 if exposure is None else exposure_in(table, exposure, len(table))
    targets = batch.targets if exposure is None else batch.targets / units
    rows = read_columns(table, columns)
    return dataclasses.replace(batch, rows=rows, targets=targets, weights=batch.weights * units)


def exposure_in(X: Any, exposure: Any, count: int) -> Floats:
    """For so many rows: from a column's name, one number, or a number for each."""
    if isinstance(exposure, str):
        take = source_of(X, [Column(exposure, "number")], [exposure], True, "the model")[1]
        exposure = read_required(take(slice(None)), exposure)
    return read_exposure(exposure, count)


def smallest_digests(shards: Shards) -> Hashes:
    return np.sort(np.concatenate(shards.each(_digests)))[:DIGESTS_KEPT].copy()


def _digests(batch: Batch) -> Hashes:
    return row_digests(batch.rows)[:DIGESTS_KEPT].copy()


def encoded(
    batch: Batch, encoder: Encoder, for_solver: Callable[[Batch], Batch], unit: float
) -> Batch:
    """Cleaned rows as the last estimator reads them. Their weights are divided by `unit`."""
    batch = for_solver(dataclasses.replace(batch, weights=batch.weights / unit))
    return dataclasses.replace(batch, rows=encoder.encode(batch.rows))
