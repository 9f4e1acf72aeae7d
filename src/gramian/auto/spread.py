"""How far a row's target may lie from its prediction: the shape of the conformal intervals.

The shape comes from the training rows alone, so held-out rows can size it with a valid guarantee.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gramian.auto.amounts import lowered, raised
from gramian.auto.drift import Drift
from gramian.data.table import Table
from gramian.rkhs import Function
from gramian.runtime import Floats, Runtime

if TYPE_CHECKING:
    from gramian.fitting.variance import Variance


@dataclass(frozen=True, eq=False)
class Spread:
    """By default, one width for all rows.

    An interval is an equation on the scale y ** power: it reaches radius * size / steepness to
    either side of the prediction.

    Attributes:
        floor: No interval reaches below this.
        variance: The Gaussian process's, which grows away from the training rows.
        alpha: What a new observation adds to that.
        noise: The logarithm of the factor by which the errors near a row exceed the process's.
        noise_range: What that is kept to. An unbounded kernel would carry it anywhere.
        knots: Predictions, between which the steepness is interpolated.
        below: The steepness of the score below the prediction. With 0, the floor is reached.
        above: That above it.
        drift: For a forecast, what time adds to the size. A backtest's scores leave it out.
    """

    power: float = 1.0
    floor: float = -np.inf
    variance: Variance | None = None
    alpha: float = 0.0
    noise: Function | None = None
    noise_range: tuple[float, float] = (0.0, 0.0)
    knots: tuple[float, ...] = (0.0,)
    below: tuple[float, ...] = (1.0,)
    above: tuple[float, ...] = (1.0,)
    drift: Drift | None = None

    def sizes(self, rows: Table, runtime: Runtime) -> Floats:
        """Of the errors to be expected at these encoded rows, but for a common factor."""
        if self.variance is None:
            return np.ones(len(rows))
        sizes: Floats = np.sqrt(self.variance(rows, runtime) + self.alpha)
        if self.noise is not None:
            sizes *= np.exp(self.noise(rows, runtime).clip(*self.noise_range))
        return sizes if self.drift is None else np.hypot(sizes, self.drift(rows))

    def errors(self, y: Floats, predicted: Floats, sizes: Floats) -> Floats:
        """Signed, and in units of `sizes`. A target that no interval can reach gives -inf."""
        with np.errstate(divide="ignore"):
            gaps = raised(y.clip(self.floor), self.power) - raised(predicted, self.power)
        return np.where(y < self.floor, -np.inf, gaps / sizes)

    def scores(self, y: Floats, predicted: Floats, sizes: Floats) -> Floats:
        """The least radius at which each row's interval holds its target."""
        errors = self.errors(y, predicted, sizes)
        steepness = np.where(errors < 0, *self._steepness(predicted))
        return np.asarray(np.abs(errors) * np.where(np.isinf(errors), 1, steepness))

    def ends(self, predicted: Floats, sizes: Floats, radius: float) -> Floats:
        """The lower and the upper, as two columns."""
        if np.isinf(radius):
            return np.tile([-np.inf, np.inf], (len(predicted), 1))
        steepness = self._steepness(predicted)
        reach = np.full(steepness.shape, np.inf)
        np.divide(radius * sizes, steepness, out=reach, where=steepness > 0)
        low, high = lowered(raised(predicted, self.power) + reach * [[-1], [1]], self.power)
        # Rounding on the way to the power and back must not move an end past the prediction.
        return np.column_stack([low.clip(self.floor, predicted), high.clip(predicted)])

    def widths(self, predicted: Floats, sizes: Floats) -> Floats:
        """In the target's units, of intervals that hold about nine rows in ten."""
        return np.asarray(np.diff(self.ends(predicted, sizes, 1.0))[:, 0])

    def std_factor(self, y: Floats, predicted: Floats, sizes: Floats) -> float:
        """What turns `widths` into standard deviations, from rows that the model has not seen."""
        widths = self.widths(predicted, sizes)
        usable = np.isfinite(widths) & (widths > 0)
        if not usable.any():
            return 0.0
        # Weighed by the width, so that neither the narrowest rows nor the widest decide it.
        ratios = (y - predicted)[usable] / widths[usable]
        return float(np.sqrt(np.average(ratios**2, weights=widths[usable])))

    def _steepness(self, predicted: Floats) -> Floats:
        return np.array([np.interp(predicted, self.knots, own) for own in (self.below, self.above)])
