"""Signs that the rows of a `refit` or a `recalibrate` do not go with those of the fit."""

from __future__ import annotations

import math

import numpy as np

from gramian.auto.sample import Labelled
from gramian.data.cautions import warn
from gramian.data.faults import shorten
from gramian.data.table import Table
from gramian.kernels.structured.tables import Encoder


def are_weighted(rows: Labelled) -> bool:
    return rows.weights is not None and bool(np.ptp(rows.weights))


def warn_of_other_weights(weighted: bool | None, rows: Labelled) -> None:
    if weighted is not None and weighted != are_weighted(rows):
        had, has = ("had", "none") if weighted else ("had no", "some")
        warn(
            f"The fit {had} weights, and this refit has {has}. That moves the predictions, so the "
            "probabilities, threshold, intervals and bound that carry over may be far off. Weight "
            "the rows as in the fit, or fit anew."
        )


def warn_of_new_levels(encoder: Encoder, rows: Table) -> None:
    for name, cells in encoder.unseen_levels(rows).items():
        warn(
            f"In {len(cells):,} of {len(rows):,} rows, {name!r} has a value that no training row "
            f"had, such as {shorten(cells[0])!r}. A refit keeps the encoding, and cannot tell such "
            "values apart. That takes a new fit."
        )


def warn_of_lost_groups(grouped: bool, rows: Labelled) -> None:
    if grouped and rows.groups is None:
        warn(
            "The model was certified on groups, and these rows have none, so each counts as "
            "independent. If some belong together, the bounds are too small: give their groups."
        )


def latest(rows: Table, clock: str, known: float = -math.inf) -> tuple[str, float]:
    return clock, float(np.fmax.reduce(rows.column(clock), initial=known))


def go_back(rows: Table, clock: str, last: float) -> bool:
    """Whether some of these rows are earlier than the last training row, which is warned of."""
    if count := int((rows.column(clock) < last).sum()):
        warn(
            f"By {clock!r}, {count:,} of these {len(rows):,} rows are earlier than the last "
            "training row, and so easier than a forecast. What they show is an estimate. For a "
            "backtest, use only later rows."
        )
    return bool(count)
