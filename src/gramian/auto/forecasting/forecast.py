"""What time does to a model: which column tells it, how it limits a claim, and errors that grow."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gramian.auto.forecasting.ranges import ALIKE, ranges_of
from gramian.auto.sample import Sample
from gramian.data.cautions import warn
from gramian.data.columns import Column
from gramian.data.frames import index_name, with_index
from gramian.data.table import Table
from gramian.kernels import Kernel, Linear
from gramian.kernels.structured.tables import Encoder
from gramian.runtime import Floats

COVERAGE = 0.9
_TIME_NAME = re.compile(
    r"(?i)(.*[\W_])?(date|time|timestamp|year|month|week|day|period|t)([\W_].*)?"
)
# A number that stays within this is a place in the calendar, such as a week, and comes round again.
_CALENDAR = 53
# A model relies on a date that has this share in its predictions.
_RELIED_ON = 0.01
# Rows that are drawn from the training period are hardly ever so often later than all of it.
_MANY_LATER = 0.25
# A horizon is judged by at least so many forecasts, and by this share of them.
_FEWEST_FORECASTS, _LEAST_SHARE = 40, 1 / 32
# A slope that drifts makes errors grow with the square of the horizon.
_STEEPEST = 2.0


def with_time(X: Any, time: Any) -> tuple[Any, Any]:
    """X and `time`. If that is a frame's index, it becomes a column and its name."""
    if time is not None and (name := index_name(X)) and np.array_equal(X.index, time):
        time = time if name in X else name
    return with_index(X, [time]) if isinstance(time, str) else X, time


def dates_among(cleaned: Table, columns: Sequence[Column]) -> list[str]:
    """The columns of dates, and those of numbers that name and order show to count the time."""

    def counts_time(name: str) -> bool:
        named, values = _TIME_NAME.fullmatch(name), cleaned.column(name)
        if not named or np.nanmax(values) <= _CALENDAR:
            return False
        return named[2].lower() in ("date", "timestamp") or is_sorted(values)

    return [
        c.name for c in columns if c.kind == "date" or (c.kind == "number" and counts_time(c.name))
    ]


def is_sorted(values: Floats) -> bool:
    """Whether nearly every step goes one way. Several series may follow one another."""
    steps = np.sign(np.diff(values[~np.isnan(values)]))
    return bool(abs(steps.sum()) >= max(4, 0.9 * np.count_nonzero(steps)))


def relied_on(cleaned: Table, columns: Sequence[Column], importances: Floats) -> str | None:
    """The date that matters most to a model, if any matters."""
    shares = {column.name: share for column, share in zip(columns, importances, strict=True)}
    dates = [name for name in dates_among(cleaned, columns) if shares[name] >= _RELIED_ON]
    return max(dates, key=shares.__getitem__, default=None)


def clock_of(sample: Sample) -> str | None:
    """The feature that tells the rows' times, if they have times and a column shows them."""
    if sample.times is None or not np.ptp(sample.times):
        return None
    alike = {
        name: np.corrcoef(values, sample.times)[0, 1]
        for name in sample.encoder.names(["raw"])
        if np.ptp(values := sample.rows.column(name))
    }
    return max((n for n in alike if alike[n] >= ALIKE), key=alike.__getitem__, default=None)


def trend(clock: str, times: Floats) -> Kernel:
    """A straight line in time. Every other term levels off after the last row."""
    return Linear(float(np.nanmean(times))).on([clock]) / float(np.nanvar(times))


def is_date(encoder: Encoder, clock: str) -> bool:
    return any(column.name == clock and column.kind == "date" for column in encoder.columns)


def period(encoder: Encoder, clock: str) -> str:
    """That of the training rows, in words."""
    ends = ranges_of(encoder)[clock]
    first, last = (f"{end:.10g}" for end in ends)
    if is_date(encoder, clock):
        first, last = np.datetime_as_string(np.array(ends).astype("datetime64[s]"), "auto")
    return f"{clock!r} from {first} to {last}"


def status_of(rows: Table, timed: bool, latest: tuple[str, float] | None) -> str:
    """What a bound from these cleaned rows amounts to, given the last time that was trained on."""
    if latest is None:
        return "backtest" if timed else "certificate"
    clock, last = latest
    if not timed:
        return "backtest" if np.mean(rows.column(clock) > last) > _MANY_LATER else "certificate"
    if count := int((rows.column(clock) < last).sum()):
        warn(
            f"By {clock!r}, {count:,} of these {len(rows):,} rows are earlier than the last "
            "training row, and so easier than a forecast. What they show is an estimate. For a "
            "backtest, use only later rows."
        )
    return "estimate" if count else "backtest"


@dataclass(frozen=True)
class Widening:
    """What a backtest showed of later rows: a size that never falls as the horizon grows.

    Attributes:
        clock: The feature that tells a row's time.
        start: The time of the latest training row. Up to it, the size is 0.
        horizons: Times since then. Past the last, the size grows in proportion.
    """

    clock: str
    start: float
    horizons: tuple[float, ...]
    sizes: tuple[float, ...]

    @classmethod
    def fit(cls, clock: str, start: float, ahead: Floats, needed: Floats) -> Self:
        """The sizes that would have been enough for most forecasts, from what each `needed`."""
        order = np.argsort(ahead, kind="stable")
        # Each range of horizons has half the forecasts of the next, since the first matter most.
        fewest = max(_FEWEST_FORECASTS, _LEAST_SHARE * len(order))
        halvings = np.arange(int(np.log2(max(len(order) / fewest, 1))), -1, -1)
        ends = np.r_[0, len(order) // 2**halvings]
        ranges = list(itertools.pairwise(ends))
        # Isotonic regression: a range that needed more than later ones did is pooled with them.
        sizes = np.maximum.accumulate(
            [
                min(np.quantile(needed[order[first:end]], COVERAGE) for end in ends[ends > first])
                for first, _ in ranges
            ]
        )
        middles = [np.median(ahead[order[first:end]]) for first, end in ranges]
        knots = {0.0: 0.0} | dict(zip(map(float, middles), sizes.tolist(), strict=True))
        if len(knots) > 2 and sizes[-2] > 0:
            # Up to the longest horizon, the size goes on as the same power of it.
            growth = np.log(sizes[-1] / sizes[-2]) / np.log(middles[-1] / [*knots][-2])
            knots[float(ahead.max())] = float(
                sizes[-1] * (ahead.max() / middles[-1]) ** min(growth, _STEEPEST)
            )
        return cls(clock, start, tuple(knots), tuple(knots.values()))

    def at(self, ahead: Floats) -> Floats:
        farther = (ahead / self.horizons[-1]).clip(1)
        return np.asarray(np.interp(ahead, self.horizons, self.sizes) * farther)

    def __call__(self, rows: Table) -> Floats:
        return self.at(rows.column(self.clock) - self.start)
