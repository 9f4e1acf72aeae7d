"""What time does to a forecast: a trend that it continues, and errors that grow."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from gramian.auto.sample import Sample
from gramian.data.table import Table
from gramian.kernels import Kernel, Linear
from gramian.runtime import Floats
from gramian.solvers.shards import Batch, Shards

# A column tells the time if its correlation with the rows' times is at least this.
_ALIKE = 0.99


def clock_of(sample: Sample) -> str | None:
    """The feature that tells the rows' times, if they have times and a column shows them."""
    if sample.times is None or not np.ptp(sample.times):
        return None
    for name in sample.encoder.names(["raw"]):
        values = sample.rows.column(name)
        if np.ptp(values) and np.corrcoef(values, sample.times)[0, 1] >= _ALIKE:
            return name
    return None


def trend_terms(sample: Sample) -> list[Kernel]:
    """A straight line in time. Every other term levels off after the last row."""
    if (clock := clock_of(sample)) is None:
        return []
    times = sample.rows.column(clock)
    return [Linear(float(times.mean())).on([clock]) / float(times.var())]


@dataclass(frozen=True)
class Drift:
    """A backtest shows one slope at which the truth leaves the forecast.

    The next may be steeper or go the other way, so that slope is taken as its standard deviation.

    Attributes:
        clock: The feature that tells a row's time.
        start: The time of the latest training row.
        rate: The size of the error that each unit of time since then brings.
    """

    clock: str
    start: float = 0.0
    rate: float = 0.0

    def after(self, training: Shards) -> Drift:
        return dataclasses.replace(self, start=max(training.each(_latest, self.clock)))

    def measured(self, rows: Table, errors: Floats, sizes: Floats) -> Drift:
        """From a backtest's signed errors, which are in units of `sizes`."""
        known = np.isfinite(errors)
        ahead, errors = self._ahead(rows)[known], errors[known]
        if not (ahead @ ahead and errors.any()):
            return self
        # One wild target is no drift.
        errors = errors.clip(*np.quantile(errors, [0.02, 0.98]))
        slope = ahead @ (errors * sizes[known]) / (ahead @ ahead)
        deviation = np.sqrt(np.mean(errors**2)) or np.inf
        return dataclasses.replace(self, rate=float(abs(slope) / deviation))

    def foreseen(self, rows: Table, errors: Floats, sizes: Floats) -> Drift:
        """The same from the latest training rows, as a model of the earlier ones predicted them."""
        earlier = dataclasses.replace(self, start=float(rows.column(self.clock).min()))
        return dataclasses.replace(earlier.measured(rows, errors, sizes), start=self.start)

    def __call__(self, rows: Table) -> Floats:
        return self.rate * self._ahead(rows)

    def _ahead(self, rows: Table) -> Floats:
        return np.asarray(rows.column(self.clock) - self.start).clip(0)


def _latest(batch: Batch, clock: str) -> float:
    return float(batch.rows.column(clock).max())
