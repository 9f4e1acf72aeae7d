"""What an Auto model does beyond the range of its training rows.

Far from every row, a kernel of distance falls back to the mean, so a rising prediction would turn
and fall. Each number is therefore held at the edge of its range. A date first goes on for as long
as the trend does.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from gramian.data.features import UNLIMITED, Feature
from gramian.data.rows import dense_numbers
from gramian.data.table import Table
from gramian.kernels import Kernel, Periodic
from gramian.kernels.inner import InnerProductKernel
from gramian.kernels.structured.tables import Encoder
from gramian.kernels.wrappers import On
from gramian.runtime import Floats
from gramian.solvers.shards import Batch, Shards

# Two columns tell the same time if their correlation is at least this.
ALIKE = 0.99
# A slope at the edge is measured over this share of the range. The truth may be steeper.
_BACK, _STEEPER = 0.5, 1.5
# The dates at which a trend is looked at, in lengths of the training period after its end.
_AHEAD = np.r_[-_BACK, 0, np.geomspace(0.01, 10, 30)]
_SAMPLED, _PROBES = 256, 16
# A fall by less than this share of the predictions' spread is a passing swing, and no turn.
_SWING = 0.05
_FARTHEST = 1e100

Predict = Callable[[Table], Floats]


def ranges_of(encoder: Encoder) -> dict[str, tuple[float, float]]:
    """Those of the columns of numbers and dates, among the training rows."""
    return {f.source: f.limits for f in encoder.features if f.view == "raw"}


def held(encoder: Encoder, kernel: Kernel, cleaned: Shards) -> Encoder:
    """One that holds each number within its range among these rows, and so encodes those as before.

    A number that enters through an inner product goes on, unless its rank pulls the other way.
    """
    names = list(ranges_of(encoder))
    parts = np.array(cleaned.each(_extremes, names))
    lows, highs = parts[:, 0].min(axis=0).tolist(), parts[:, 1].max(axis=0).tolist()
    ranges = dict(zip(names, zip(lows, highs, strict=True), strict=True))
    ranked = {feature.source for feature in encoder.read_by(kernel) if feature.view == "rank"}
    going_on = {
        name
        for node in kernel._walk()
        if isinstance(node, On) and isinstance(node.kernel, InnerProductKernel | Periodic)
        for name in node.columns
    }

    def limits(feature: Feature) -> tuple[float, float]:
        if feature.view not in ("raw", "scaled", "rank"):
            return UNLIMITED
        low, high = ranges[feature.source]
        free = feature.view == "scaled" and feature.name in going_on
        return UNLIMITED if low > high or (free and feature.source not in ranked) else (low, high)

    return _limited(encoder, limits)


def _extremes(batch: Batch, names: list[str]) -> list[list[float]]:
    columns = [batch.rows.column(name) for name in names]
    return [
        [np.fmin.reduce(values, initial=np.inf) for values in columns],
        [np.fmax.reduce(values, initial=-np.inf) for values in columns],
    ]


def _limited(encoder: Encoder, limits: Callable[[Feature], tuple[float, float]]) -> Encoder:
    return replace(encoder, features=tuple(replace(f, limits=limits(f)) for f in encoder.features))


def _moved(encoder: Encoder, rows: Table, values: Mapping[str, Floats]) -> Table:
    """Encoded rows with other values in some columns. A date keeps its season."""
    own = (f for f in encoder.features if f.source in values and f.view not in ("cycle", "missing"))
    return Table(
        {**rows.columns, **encoder.only(f.name for f in own).encode(Table(values)).columns}
    )


def following_trend(encoder: Encoder, clock: str, cleaned: Shards, scores: Predict) -> Encoder:
    """One that lets the time go on past the last row, until the mean score would turn back."""
    rng = np.random.default_rng(0)
    places = np.sort(rng.choice(cleaned.size, min(_SAMPLED, cleaned.size), replace=False))
    rows = encoder.encode(cleaned.take(places).rows)
    with np.errstate(invalid="ignore", divide="ignore"):
        times = {
            name: (low, high)
            for name, (low, high) in ranges_of(encoder).items()
            if name == clock or np.corrcoef(rows.column(name), rows.column(clock))[0, 1] >= ALIKE
        }

    def until(ahead: float) -> Encoder:
        ends = {name: (low, high + ahead * (high - low)) for name, (low, high) in times.items()}
        return _limited(
            encoder,
            lambda f: (
                ends.get(f.source, f.limits)
                if f.view == "scaled" and f.limits != UNLIMITED
                else f.limits
            ),
        )

    probes = rows[np.tile(rng.integers(len(rows), size=_PROBES), len(_AHEAD))]
    steps = _AHEAD.repeat(_PROBES)
    dates = {name: high + steps * (high - low) for name, (low, high) in times.items()}
    means = scores(_moved(until(_AHEAD[-1]), probes, dates)).reshape(len(_AHEAD), _PROBES, -1)
    means = means.mean(axis=1)
    trend = means[1] - means[0]
    course = means[1:] @ trend / (np.linalg.norm(trend) or 1.0)
    fallen = np.maximum.accumulate(course) - course > _SWING * scores(rows).std(axis=0).max()
    return until(float(_AHEAD[1 + course[: fallen.argmax()].argmax() if fallen.any() else -1]))


def widened(
    encoder: Encoder, rows: Table, predict: Predict, sizes: Predict, clock: str | None
) -> Floats:
    """Columns of predictions, the sizes of their errors, and how far down and up the ends move.

    Beyond the range, the ends allow for a target that holds and for one that goes on, and the size
    grows with the true distance from the training rows. For later dates a backtest speaks.
    """
    predicted = predict(rows)
    found = np.column_stack([predicted, sizes(rows), np.zeros((len(rows), 2))])
    if not (ranges := {name: own for name, own in ranges_of(encoder).items() if own[0] < own[1]}):
        return found
    (low, high), values = np.array([*ranges.values()]).T, dense_numbers(rows.select(ranges))
    edge = values.clip(low, np.where([name == clock for name in ranges], np.inf, high))
    if not (beyond := (values != edge).any(axis=1)).any():
        return found
    with np.errstate(over="ignore"):
        edge, excess = edge[beyond], (values - edge)[beyond].clip(-_FARTHEST, _FARTHEST)
        steps = np.abs(excess / (_BACK * (high - low))).max(axis=1).clip(1 / _FARTHEST, _FARTHEST)

    def at(points: Floats, encoder: Encoder = encoder) -> Table:
        changed = {n: points[:, place] for place, n in enumerate(ranges) if excess[:, place].any()}
        return _moved(encoder, rows[np.flatnonzero(beyond)], changed)

    holding = predict(at(edge))
    going_on = holding + _STEEPER * steps * (holding - predict(at(edge - excess / steps[:, None])))
    courses = np.array([holding, going_on, predicted[beyond]]) - predicted[beyond]
    free = _limited(encoder, lambda f: f.limits if f.source == clock else UNLIMITED)
    far = np.maximum(found[beyond, 1], sizes(at(edge + excess, free)))
    found[beyond, 1:] = np.column_stack([far, courses.min(axis=0), courses.max(axis=0)])
    return found
