"""The scale on which a numeric target is fitted."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from gramian.runtime import Floats

POWERS = {1.0: "the target", 0.5: "the target's square root", 0.0: "the target's logarithm"}
# Undoing a power magnifies a stray prediction, which may pass the training range by this share.
OVERSHOOT, TREND_OVERSHOOT = 0.25, 1.0


@dataclass(frozen=True)
class Scale:
    """z = (y ** power - centre) / spread, where the power 0 is the logarithm.

    Attributes:
        reach: The range of z that a power is undone over.
        correction: The factor that makes predictions right in total.
        floor: The least prediction: 0 for an amount that is never negative.
    """

    power: float
    centre: float
    spread: float
    reach: tuple[float, float]
    correction: float = 1.0
    floor: float = -np.inf

    @classmethod
    def fit(cls, values: Floats, power: float) -> Scale:
        powers = raised(values, power)
        centre = float(np.median(powers))
        largest = float(np.abs(powers - centre).max())
        spread = largest * float(((powers - centre) / largest).std()) if largest else 1.0
        return cls(power, centre, spread, (np.inf, -np.inf), floor=0.0).reaching(values)

    def reaching(self, values: Floats, overshoot: float = OVERSHOOT) -> Scale:
        """The same scale, with the reach and the floor moved to allow for these values too."""
        low, high = self.forward(np.array([values.min(), values.max()])).tolist()
        margin = overshoot * (high - low)
        reach = min(low - margin, self.reach[0]), max(high + margin, self.reach[1])
        floor = self.floor if values.min() >= 0 else -np.inf
        return dataclasses.replace(self, reach=reach, floor=floor)

    def forward(self, values: Floats) -> Floats:
        return (raised(values, self.power) - self.centre) / self.spread

    def inverse(self, scores: Floats) -> Floats:
        return lowered(scores * self.spread + self.centre, self.power)

    def backward(self, scores: Floats) -> Floats:
        """The predictions for these scores."""
        amounts = self.inverse(scores if self.power == 1 else scores.clip(*self.reach))
        return np.asarray(self.correction * np.maximum(amounts, self.floor))

    def corrected(
        self, scores: Floats, values: Floats, weights: Floats | None, mean: float | None = None
    ) -> Scale:
        """From the scores of unseen rows, since undoing a power or cutting at 0 shifts the total.

        `mean` is that of all values, if these are only some. One large value in or out of a sample
        would otherwise decide the factor.
        """
        if self.power == 1 and self.inverse(scores).min() >= self.floor:
            return self
        unit = float(values.max()) or 1.0
        predicted, values = self.backward(scores) / unit, values / unit
        found, wanted = np.average([predicted, values], axis=1, weights=weights)
        if mean is not None and np.ptp(values):
            moments = np.cov(predicted, values, aweights=weights, ddof=0)
            found += (mean / unit - wanted) * np.clip(moments[0, 1] / moments[1, 1], 0, 1)
            wanted = mean / unit
        if min(found, wanted) <= 0:
            return self
        return dataclasses.replace(self, correction=self.correction * float(wanted / found))


def raised(values: Floats, power: float) -> Floats:
    return np.asarray(values**power if power else np.log(values))


def lowered(powers: Floats, power: float) -> Floats:
    """The inverse of `raised`."""
    if power == 1:
        return powers
    with np.errstate(over="ignore"):
        return np.asarray(powers.clip(0) ** 2 if power else np.exp(powers))


def usable_powers(values: Floats) -> list[float]:
    return [
        power for power in POWERS if power == 1 or values.min() > 0 or values.min() == 0 < power
    ]


def bulk_of(values: Floats) -> Floats:
    """The 10%, 50% and 90% points. No one value, such as 0, counts for over half of the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    weights = np.minimum(counts, max(1, (len(values) - counts.max()) // 2))
    return np.asarray(
        np.quantile(distinct, [0.1, 0.5, 0.9], weights=weights, method="inverted_cdf")
    )


def skew(bulk: Floats) -> float:
    """From -1 to 1, and positive if the upper half of the bulk is the longer."""
    low, middle, high = bulk
    return float((high + low - 2 * middle) / ((high - low) or 1.0))


def evenest_power(values: Floats) -> float:
    """The power under which the bulk of the values is most nearly symmetric."""
    bulk = bulk_of(values)
    return min(usable_powers(values), key=lambda power: abs(skew(raised(bulk, power))))
