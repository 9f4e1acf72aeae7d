"""The scale on which a numeric target is fitted, and which of its values are believed."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import boxcox, inv_boxcox

from gramian.runtime import Floats

POWERS = {1.0: "the target", 0.5: "the target's square root", 0.0: "the target's logarithm"}
# A value is far out beyond this many central 80% ranges from that range: 5.1 deviations, if normal.
_FENCE = 1.5
_FEWEST_TO_JUDGE = 20
# Undoing a power magnifies a stray prediction, which may pass the training range by this share.
_OVERSHOOT = 0.25


@dataclass(frozen=True)
class Scale:
    """z = (y ** power - centre) / spread, where the power 0 is the logarithm.

    Attributes:
        reach: The range of z that a power is undone over.
        correction: The factor that makes such predictions right on average.
    """

    power: float
    centre: float
    spread: float
    reach: tuple[float, float]
    correction: float = 1.0

    @classmethod
    def fit(cls, values: Floats, power: float) -> Scale:
        raised = _raised(values, power)
        centre = float(np.median(raised))
        largest = float(np.abs(raised - centre).max())
        spread = largest * float(((raised - centre) / largest).std()) if largest else 1.0
        low, high = (float(end - centre) / spread for end in (raised.min(), raised.max()))
        margin = _OVERSHOOT * (high - low)
        return cls(power, centre, spread, (low - margin, high + margin))

    def forward(self, values: Floats) -> Floats:
        return (_raised(values, self.power) - self.centre) / self.spread

    def backward(self, scores: Floats) -> Floats:
        if self.power == 1:
            return scores * self.spread + self.centre
        raised = scores.clip(*self.reach) * self.spread + self.centre
        undone: Floats = np.exp(raised) if self.power == 0 else raised.clip(0) ** 2
        return self.correction * undone

    def corrected(self, scores: Floats, values: Floats) -> Scale:
        """From the scores of unseen rows: a mean logarithm is less than the mean's logarithm."""
        if self.power == 1 or not (total := self.backward(scores).sum()):
            return self
        return dataclasses.replace(self, correction=self.correction * float(values.sum() / total))


def _raised(values: Floats, power: float) -> Floats:
    return np.asarray(values**power if power else np.log(values))


def usable_powers(values: Floats) -> list[float]:
    return [
        power for power in POWERS if power == 1 or values.min() > 0 or values.min() == 0 < power
    ]


def _bulk(values: Floats) -> Floats:
    """The 10%, 50% and 90% points. No one value, such as 0, counts for over half of the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    weights = np.minimum(counts, max(1, (len(values) - counts.max()) // 2))
    return np.asarray(
        np.quantile(distinct, [0.1, 0.5, 0.9], weights=weights, method="inverted_cdf")
    )


def evenest_power(values: Floats) -> float:
    """The power under which the bulk of the values is most nearly symmetric."""
    bulk = _bulk(values)

    def skew(power: float) -> float:
        low, middle, high = _raised(bulk, power)
        return float(abs(high + low - 2 * middle) / ((high - low) or 1.0))

    return min(usable_powers(values), key=skew)


def fences(values: Floats, power: float) -> tuple[float, float]:
    """The range outside which a value is far out."""
    bulk = _bulk(values)
    if len(values) < _FEWEST_TO_JUDGE or bulk[0] == bulk[2]:
        return -np.inf, np.inf
    low, _, high = bulk if power == 1 else boxcox(bulk, power)
    ends = np.array([low, high]) + _FENCE * (high - low) * np.array([-1, 1])
    if power != 1:
        ends = np.nan_to_num(inv_boxcox(ends, power), posinf=np.inf)
    return float(ends[0]), float(ends[1])


def farthest_believed(far: Floats, explained: NDArray[np.bool_], fence: float) -> float:
    """The fence, moved outwards as far as most of the values that it passes are explained."""
    order = np.argsort(np.abs(far - fence))
    balance = np.cumsum(np.r_[0, np.where(explained[order], 1, -1)])
    return float(np.r_[fence, far[order]][balance.argmax()])
