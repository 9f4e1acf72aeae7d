"""The backtest of an Auto model, from rolling origins.

At each origin the model is solved again on the rows up to that time, and forecasts the later ones.
Its encoding and kernel are those of all rows, which flatters the backtest a little.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit
from sklearn.base import is_classifier

from gramian.auto.budget import Budget
from gramian.auto.forecasting.forecast import COVERAGE, is_date, relied_on, trend
from gramian.auto.sample import Labelled, first_times
from gramian.auto.split import Split
from gramian.bounds import Certificate
from gramian.bounds.counting import Counting
from gramian.bounds.record import ordered_digests
from gramian.data.hashing import Hashes
from gramian.estimators.base import unwarned
from gramian.runtime import Floats, Indices

if TYPE_CHECKING:
    from gramian.auto.base import AutoModel

# The origins lie evenly between these shares of the rows. Three solve about twice the rows in all.
_FIRST, _LAST = 0.5, 0.95
_ROWS, _ORIGINS, _HURRIED_ORIGINS = (2000, 12_000), (8, 3), 2
_FEWEST_ROWS = 30
# A trend is tried on up to so many rows, and must leave at most this share of the error.
_MOST_FOR_TREND, _CLEARLY, _TREND_WEIGHT = 4000, 0.4, 10.0
# Without `time` the backtest is an aside, and its models see no more rows than this.
_MOST_SEEN = 30_000
# The most rows that are forecast, over all origins: up to the next origin, and beyond it.
_MOST_NEAREST, _MOST_FARTHER = 8000, 4000
# The units of a season, and how many of each there are in a day, a week and a year.
_SEASONS = {"h": 24, "D": 7, "M": 12}


class Forecasts(NamedTuple):
    """Rows with the `answers` of models that had seen only earlier ones. A row may recur.

    Attributes:
        places: Their positions among the training rows, in order.
        origins: The time up to which each answer's model had seen them.
        nearest: Whether that was the last origin before the row.
    """

    rows: Labelled
    places: Indices
    origins: Floats
    nearest: NDArray[np.bool_]

    @property
    def ahead(self) -> Floats:
        assert self.rows.times is not None
        return self.rows.times - self.origins

    @property
    def margin(self) -> float:
        """For what time adds to the errors. Each origin shows one draw of that, so Student's t."""
        freedom, level = max(len(np.unique(self.origins)) - 1, 2), (1 + COVERAGE) / 2
        return float(stdtrit(freedom, level) / ndtri(level))


@dataclass(frozen=True, eq=False)
class Replay:
    """The rows of a backtest, for a report: their positions in X, their hashes and the answers."""

    places: Indices
    digests: Hashes
    answers: Floats


@dataclass(frozen=True)
class Replayed:
    """Stands in for a model that has since been trained on the rows that it is asked about."""

    model: Any
    answers: Floats

    def predict(self, X: Any) -> NDArray[Any]:
        return np.asarray(self.model._predicted(self.answers, X))

    def predict_proba(self, X: Any) -> Floats:
        return self.answers

    def predict_interval(self, X: Any) -> Floats:
        return np.asarray(self.model._ends(self.answers))


def certify(model: AutoModel, split: Split, clock: str | None, budget: Budget) -> None:
    """Make a solved model ready for later rows, and certify it: with `time`, from its backtest."""
    local, model.backtest_, model._replay = split.local, None, None
    if not model._timed:
        clock = relied_on(local.rows, model.encoder_.columns, model.feature_importances_)
    if clock:
        model._follow(clock, split.training)
        local = replace(local, times=local.rows.column(clock))
    if found := None if local.times is None else rolling_origins(model, local, budget):
        found = _try_trend(model, clock, local, found, budget) if clock else found
        model.backtest_ = _summary(model, local, found)
    if not (found and model._timed):
        model._certify(split.held)
    if found and clock:
        model._widen(found)
    if found and model._timed:
        rows, places = found.rows[found.nearest], split.places[found.places[found.nearest]]
        assert rows.answers is not None
        model._replay = Replay(places, ordered_digests(rows.rows), rows.answers)
        model._certify(rows)


def _try_trend(
    model: AutoModel, clock: str, local: Labelled, found: Forecasts, budget: Budget
) -> Forecasts:
    """Add a straight line in time to the model if that clearly forecasts better.

    Rows that are left out at random cannot tell a steady trend from a level that wanders.
    """
    fixed = model.kernel is not None or model.monotone or is_classifier(model)
    if fixed or len(local) > _MOST_FOR_TREND or budget.skips("the trial of a trend"):
        return found
    rival, line = copy.copy(model), trend(clock, local.rows.column(clock))
    # So heavy a term is hardly penalised.
    weight = _TREND_WEIGHT * float(model.kernel_.diag(model._background).mean())
    rival.kernel_ = model.kernel_ + weight * line
    other = rolling_origins(rival, local, budget) or found
    before, after = (np.abs(model._predicted(f.rows.answers) - f.rows.y) for f in (found, other))
    if after.mean() >= _CLEARLY * before.mean():
        return found
    model.kernel_ = rival.kernel_
    model._solve_again(local.shards(budget.runtime), warm=False)
    model.choices_ += (f"A straight trend in {clock!r}, which forecast better in the backtest.",)
    return other


def rolling_origins(model: AutoModel, local: Labelled, budget: Budget) -> Forecasts | None:
    """None if the rows or their times are too few. A row's group is new to its forecast."""
    assert local.times is not None
    starts = times = local.times
    if model._timed and local.groups is not None:
        starts = first_times(times, local.groups)[local.groups]
    moments, rng = np.unique(starts[~np.isnan(starts)]), np.random.default_rng(0)
    if len(local) < _FEWEST_ROWS or len(moments) < 2:
        return None
    count = round(np.interp(len(local), _ROWS, _ORIGINS))
    count = _HURRIED_ORIGINS if budget.skips("most of the backtest") else count
    shares = np.linspace(_FIRST, _LAST, count)
    cuts = np.unique(np.nanquantile(starts, shares, method="lower").clip(max=moments[-2]))

    def some(chosen: NDArray[np.bool_], most: float) -> Indices:
        return np.sort(rng.permutation(np.flatnonzero(chosen))[: int(min(most, len(chosen)))])

    parts, most_seen = [], np.inf if model._timed else _MOST_SEEN
    for cut, following in itertools.pairwise([*cuts, np.inf]):
        seen = local[some(times <= cut, min(budget.trial_rows, most_seen))]
        if len(np.unique(seen.y)) < 2:
            continue
        near = some((cut < starts) & (starts <= following), _MOST_NEAREST / count)
        new = np.r_[near, some(starts > following, _MOST_FARTHER / count)]
        earlier = copy.copy(model)
        with unwarned():
            earlier._solve_again(seen.shards(budget.runtime), warm=False)
        answers = earlier._answers(local[new])
        parts.append((new, answers, np.full(len(new), cut), np.arange(len(new)) < len(near)))
    if not parts:
        return None
    joined = list(map(np.concatenate, zip(*parts, strict=True)))
    places, answers, origins, nearest = (own[np.argsort(joined[0])] for own in joined)
    return Forecasts(replace(local[places], answers=answers), places, origins, nearest)


def _summary(model: AutoModel, local: Labelled, forecasts: Forecasts) -> Certificate:
    """The bound from the nearest forecasts, with their mean error and that of a naive forecast."""
    rows = forecasts.rows[forecasts.nearest]
    counting = Counting.of(len(rows), rows.groups, rows.weights)

    def error(predicted: NDArray[Any]) -> float:
        losses = predicted != rows.y if is_classifier(model) else np.abs(predicted - rows.y)
        return counting.mean(losses)

    found = model._certificate(rows).with_status("backtest")
    details = {
        "origins": len(np.unique(forecasts.origins)),
        "mean_error": error(model._predicted(rows.answers)),
        "naive_error": min(map(error, _naive(model, local, forecasts))),
    }
    return replace(found, details=found.details | details)


def _naive(model: AutoModel, local: Labelled, forecasts: Forecasts) -> Iterator[NDArray[Any]]:
    """The last target before each origin, or the last of the same hour, weekday or month.

    Each is given for the whole table, and within the levels of the category that matters most.
    """
    assert local.times is not None
    order, places = np.argsort(local.times, kind="stable"), forecasts.places[forecasts.nearest]
    known = local.times[order].searchsorted(forecasts.origins[forecasts.nearest], "right")
    seasons = [np.zeros(len(local), np.int64)]
    series = seasons.copy()
    if model._latest and is_date(model.encoder_, model._latest[0]):
        moments = np.nan_to_num(local.times).astype("datetime64[s]")
        seasons += [moments.astype(f"M8[{u}]").astype(np.int64) % n for u, n in _SEASONS.items()]
    ranked = sorted(zip(-model.feature_importances_, model.columns_.items(), strict=True))
    if name := next((name for _, (name, kind) in ranked if kind == "category"), None):
        series.append(np.unique(local.rows.column(name).astype(str), return_inverse=True)[1])
    for season, level in itertools.product(seasons, series):
        kinds = max(_SEASONS.values()) * level + season
        # These run by kind and then by time, so the one before an origin is the last of its kind.
        keys = np.sort(kinds[order] * len(order) + np.arange(len(order)))
        found = keys[keys.searchsorted(kinds[places] * len(order) + known) - 1]
        kind, last = np.divmod(found, len(order))
        past = order[np.where((kind == kinds[places]) & (last < known), last, known - 1)]
        rates = local.per_unit().y[past]
        yield rates if local.exposure is None else rates * local.exposure[places]
