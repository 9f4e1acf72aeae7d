"""Whether the rows of a `refit` go with those of the fit, and what to do if they do not."""

from __future__ import annotations

import copy
import warnings
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from sklearn.base import clone

from gramian.auto.sample import Labelled
from gramian.auto.split import Split, on_cluster
from gramian.data.cells import Cells
from gramian.data.frames import as_table
from gramian.data.summary import Summary, measured
from gramian.data.table import Table
from gramian.kernels.structured.tables import Encoder

if TYPE_CHECKING:
    from gramian.auto.base import AutoModel

Model = TypeVar("Model", bound="AutoModel")

# A level of so many rows is seldom held out whole, and may need a kernel that heeds its column.
# So may many small levels that together have this share of the rows.
_ROWS_OF_LEVEL, _MUCH_NEW = 8, 1 / 3
# A bound is far off if the rows' own loss is so many times as large, plus so much of its unit.
_FAR_OFF, _MARGIN = 1.5, 0.03
_MOST_CHECKED = 10_000


def are_weighted(rows: Labelled) -> bool:
    return rows.weights is not None and bool(np.ptp(rows.weights))


def to_start_from(model: Model, X: Any, y: Any, sample_weight: Any, exposure: Any) -> Model:
    """The model itself, or a new fit if its kernel cannot tell much of these rows apart."""
    if on_cluster(X) or not (column := _with_new_levels(model, X)):
        return model
    grouping = model._grouping
    groups = grouping.cells(X) if grouping and grouping.given else None
    time = model._latest[0] if model._timed and model._latest else None
    grouped = grouping.given if grouping else model._holdout_groups is not None
    if (grouped and groups is None) or (model._timed and not time):
        raise ValueError(
            f"Many rows have a {column!r} that no training row had. To learn that takes a new fit, "
            "with the groups or times of these rows."
        )
    fresh: Model = clone(model).fit(X, y, groups, sample_weight, time, exposure=exposure)
    if grouping and grouping.given and fresh._grouping is None:
        fresh._grouping = grouping
    fresh.choices_ += (f"Learned anew, for the new values of {column!r}.",)
    return fresh


def _with_new_levels(model: AutoModel, X: Any) -> str | None:
    cleaned = model.encoder_.read(X, *model._reading(), warn=False)
    for name, cells in model.encoder_.unseen_levels(cleaned).items():
        large = max(Counter(cells).values()) >= _ROWS_OF_LEVEL
        expected = model._grouping and model._grouping.column == name
        if not expected and (large or len(cells) > _MUCH_NEW * len(cleaned)):
            return name
    constants = [column.name for column in model.encoder_.columns if column.kind == "constant"]
    columns = as_table(X).columns if constants else {}
    for name in filter(columns.__contains__, constants):
        if len(cleaned) - Cells.of(name, columns[name]).counts.max() >= _ROWS_OF_LEVEL:
            return name
    return None


def encoder_for(model: AutoModel, cleaned: Table) -> Encoder:
    """One that knows the levels of these rows too, and expects later rows to be like them."""
    encoder = model.encoder_.with_levels_of(cleaned)
    columns = (column for column in encoder.columns if column.name in encoder.summaries)
    summaries = {c.name: Summary.of(measured(c, cleaned.column(c.name))) for c in columns}
    return replace(encoder, summaries=summaries)


def require_like_the_fit(model: AutoModel, split: Split) -> None:
    if model._weighted is not None and model._weighted != are_weighted(split.local):
        had, has = ("had", "none") if model._weighted else ("had no", "some")
        raise ValueError(
            f"The fit {had} weights, and this refit has {has}. That would move the predictions "
            "away from their probabilities, threshold, intervals and bound. Weight the rows as in "
            "the fit, or fit anew."
        )
    if model.certificate_ and 3 * split.training.size < len(model.training_digests_):
        raise ValueError(
            f"A model of only {split.training.size:,} rows would not keep the bound of the fit, "
            "which had over three times as many. Pass the old rows too, or fit anew."
        )


def require_claims_to_carry(model: AutoModel, local: Labelled) -> None:
    """The rows that a model was solved on flatter it. If even they break its bound, it is void."""
    if (carried := model.certificate_) is None:
        return
    probe = copy.copy(model)
    with warnings.catch_warnings(action="ignore"):
        probe._certify(local[np.random.default_rng(0).permutation(len(local))[:_MOST_CHECKED]])
    found = probe.certificate_
    margin = _MARGIN * (float(local.y.std()) if carried.loss == "absolute_error" else 1)
    if found and found.observed > _FAR_OFF * carried.bound + margin:
        raise ValueError(
            f"These rows are unlike those of the fit, whose claims would not carry over: on them, "
            f"its {carried.loss!r} loss is {carried.figure(found.observed)} against a bound of "
            f"{carried.figure(carried.bound, up=True)}. Check their mix of classes, units and "
            "weights, or fit anew."
        )
