"""Solving on more rows than a model was certified on, and whether its claims then carry over."""

from __future__ import annotations

import copy
import warnings
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from sklearn.base import clone, is_classifier

from gramian.auto.budget import Budget
from gramian.auto.identifiers import KnownGroups
from gramian.auto.sample import Labelled, exposure_in
from gramian.auto.split import Split, Splitter, generator, on_cluster
from gramian.bounds import Certificate
from gramian.bounds.overlap import DIGESTS_KEPT, merged, recognised, row_digests
from gramian.data.cells import Cells
from gramian.data.changes import Expectations, Inspection
from gramian.data.frames import as_table
from gramian.data.summary import Summary, measured
from gramian.data.table import Table
from gramian.distributed.sampling import require_distributable
from gramian.kernels.structured.tables import Encoder
from gramian.runtime import Runtime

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


def learn_known(model: AutoModel, split: Split, runtime: Runtime, calibration: Any) -> None:
    """Solve on all rows, for rows of their groups. Those of new ones keep what is certified."""
    assert split.grouping is not None
    column, local, held = split.grouping.column, split.local, replace(split.held, groups=None)
    encoder = model.encoder_.with_levels_of(held.rows)
    code = next((f for f in encoder.features if (f.source, f.view) == (column, "code")), None)
    if code is None:  # Next to no rows share it, and so it goes unused.
        return
    # The scale and the classes are those of the training rows.
    if is_classifier(model):
        held = held[np.isin(held.y, local.y)]
    else:
        held = replace(held, y=held.y.clip(local.y.min(), local.y.max()))
    model.encoder_, rows = encoder, local.joined(held)
    twin = copy.copy(model)
    twin._solve_again(rows.shards(runtime))
    unnamed = code.levels.index(None) + 1.0 if None in code.levels else 0.0
    digests = row_digests(split.held.rows)[:DIGESTS_KEPT].copy()
    known = KnownGroups(twin.estimator_, code.name, unnamed, digests, calibration)
    model._known = model._knowing(known, twin)
    model.choices_ += (f"Rows of a known {column!r} are answered from all {len(rows):,} rows.",)


def refitted(fitted: Model, X: Any, y: Any, sample_weight: Any, exposure: Any) -> Model:
    if on_cluster(X):
        require_distributable(fitted.model, exact=fitted.estimator_.rank is None)
    first = _to_start_from(fitted, X, y, sample_weight, exposure)
    rows = X if on_cluster(X) else first.encoder_.read(X, *first._reading(), warn=False)
    if not on_cluster(X):
        _require_unchanged(first, rows)
        exposure = exposure_in(X, exposure, len(rows)) if isinstance(exposure, str) else exposure
    with fitted._runtime() as runtime, Budget(runtime) as budget:
        splitter = Splitter(
            0, is_classifier(fitted), runtime, generator(0), first.encoder_, exposure
        )
        split = splitter(rows, y, None, sample_weight, None)
        if on_cluster(X):
            _require_unchanged(first, split.local.rows)
        _require_like_the_fit(fitted, split)
        model, local = first._as_certified(), split.local
        model.encoder_ = _encoder_for(first, local.rows)
        model.choices_ += (f"Refitted on {split.training.size:,} rows.",)
        budget.reserve(model.encoder_, local, 0)
        model._adapt(local, runtime)
        model._solve_again(split.training)
        _require_claims_to_carry(model, local)
    if known := first._known:  # One estimator now answers for all, but the known are still surer.
        intervals = getattr(model, "_intervals", None)
        model._known = replace(known, estimator=model.estimator_, intervals=intervals)
    # The first rows still made the encoding and the kernel.
    model.training_digests_ = merged(model.training_digests_, first.__gramian_record__().digests)
    if first._grouping and not on_cluster(X) and (seen := first._grouping.cells(X)) is not None:
        model._grouping = first._grouping.having_seen(seen)
    model.holdout_status_ = "estimate"
    for name, value in vars(first).items():
        if isinstance(value, Certificate) and name != "backtest_":
            setattr(model, name, model._with_status(value))
    return model


def _to_start_from(model: Model, X: Any, y: Any, sample_weight: Any, exposure: Any) -> Model:
    """The model itself, or a new fit if its kernel cannot tell much of these rows apart."""
    if on_cluster(X) or not (column := _with_new_levels(model, X)):
        return model
    grouping = model._grouping
    groups = grouping.cells(X) if grouping and grouping.given else None
    time = model._latest[0] if model._timed and model._latest else None
    grouped = grouping.given if grouping else model._holdout_groups is not None
    if grouped and groups is None:
        # Among the fit's own rows, such a level is merely one of a held-out group.
        equal, _, trained, _ = recognised(model, X)
        if len(equal) <= 1.05 * trained + len(model.holdout_rows_):
            return model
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


def _encoder_for(model: AutoModel, cleaned: Table) -> Encoder:
    """One that knows the levels of these rows too, and expects later rows to be like them."""
    encoder = model.encoder_.with_levels_of(cleaned)
    columns = (column for column in encoder.columns if column.name in encoder.summaries)
    summaries = {c.name: Summary.of(measured(c, cleaned.column(c.name))) for c in columns}
    return replace(encoder, summaries=summaries)


def _require_unchanged(model: AutoModel, cleaned: Table) -> None:
    """The check of later rows, but for levels, which a refit learns.

    The fit's own rows would hide a change in the added ones, so those are also checked alone.
    """
    encoder, relied = model.encoder_, model.feature_importances_ if model.strict else None
    inspection = Inspection(Expectations(encoder.columns, encoder.summaries, {}), relied)
    inspection.add(cleaned)
    equal, comparable, _, _ = recognised(model, cleaned)
    added = np.setdiff1d(np.flatnonzero(comparable & ~equal), model.holdout_rows_)
    if len(added):
        inspection.add(cleaned[added])
    inspection.finish()


def _require_like_the_fit(model: AutoModel, split: Split) -> None:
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


def _require_claims_to_carry(model: AutoModel, local: Labelled) -> None:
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
