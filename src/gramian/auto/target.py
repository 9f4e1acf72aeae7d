"""A regression target: the scale on which it is fitted, and which values are outliers."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import boxcox, inv_boxcox

from gramian.auto.sample import Sample
from gramian.auto.selection.validation import left_out_predictions
from gramian.learning.search import Found
from gramian.runtime import Floats, Runtime

POWERS = {1.0: "the target", 0.5: "the target's square root", 0.0: "the target's logarithm"}
# Undoing a power magnifies a stray prediction, which may pass the training range by this share.
OVERSHOOT, TREND_OVERSHOOT = 0.25, 1.0
# A value is far out beyond this many central 80% ranges from that range: 5.1 deviations, if normal.
_FENCE = 1.5
_FEWEST_TO_JUDGE, _MOST_JUDGED = 20, 400
# A bulk that leans this much has a long tail on that side, as has one that is largely zeros.
_LEANING, _MANY_ZEROS = 0.2, 0.1
# A long tail ends where a value is this many times as far from the median as the one before it.
_BREAK = 10.0
# Slips are a handful: one row in so many, up to so many. More are part of the mean, but for a code.
_ROWS_FOR_SLIP, _MOST_SLIPS, _ROWS_FOR_SMALL = 50, 5, 200
# A code is one value that is all nines, or that is so many times as far out as the fence.
_CODE, _ABSURD = re.compile(r"9{2,}(\.9+)?"), 1000


@dataclass(frozen=True)
class Scale:
    """z = (y ** power - centre) / spread, where the power 0 is the logarithm.

    Attributes:
        reach: The range of z that a power is undone over.
        correction: The factor that makes predictions right in total.
        floor: The least prediction: 0 for a target that is never negative.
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
        """The predictions for these scores, which may be an ONNX value."""
        targets = self.inverse(scores if self.power == 1 else np.clip(scores, *self.reach))
        return self.correction * np.maximum(targets, self.floor)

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
        return np.square(np.maximum(powers, 0)) if power else np.exp(powers)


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


def fences(values: Floats, power: float) -> tuple[float, float]:
    """The range outside which a value may be a slip. A long tail, as claims have, is inside it."""
    bulk = bulk_of(values)
    if len(values) < _FEWEST_TO_JUDGE or bulk[0] == bulk[2]:
        return -np.inf, np.inf
    low, _, high = bulk if power == 1 else boxcox(bulk, power)
    ends = np.array([low, high]) + _FENCE * (high - low) * np.array([-1, 1])
    if power != 1:
        ends = np.nan_to_num(inv_boxcox(ends, power), posinf=np.inf)
    zero_inflated = np.mean(values == 0) >= _MANY_ZEROS
    slips = np.full(2, np.clip(len(values) // _ROWS_FOR_SLIP, 1, _MOST_SLIPS))
    if power != 1 and bulk[0] < _FENCE * (bulk[2] - bulk[0]):
        # Values near 0 are then far out only as logarithms, and a few more move no mean.
        slips[0] = max(slips[0], len(values) // _ROWS_FOR_SMALL)
    for side, sign in enumerate((-1, 1)):
        long = zero_inflated or sign * skew(bulk) >= _LEANING
        end = _end_of_tail(sign * values, sign * bulk[1], sign * ends[side], long, slips[side])
        ends[side] = sign * end
    return float(ends[0]), float(ends[1])


def _end_of_tail(values: Floats, median: float, fence: float, long: bool, slips: int) -> float:
    """The first break beyond which there are at most so many slips, and one code such as 9999."""
    if not len(far := np.sort(values[values > fence])):
        return fence
    tail = np.r_[fence, far]
    breaks = far - median > _BREAK * (tail[:-1] - median)
    breaks[0] |= not long
    distinct, counts = np.unique(far, return_counts=True)
    commonest = distinct[counts.argmax()]
    absurd = commonest - median > _ABSURD * (fence - median)
    coded = (far == commonest) & bool(absurd or _CODE.fullmatch(f"{abs(commonest):.15g}"))
    breaks &= np.cumsum(~coded[::-1])[::-1] <= slips
    return float(tail[np.r_[breaks, True].argmax()])


def inlier_range(
    sample: Sample, found: Found, targets: Floats, fenced: tuple[float, float], runtime: Runtime
) -> tuple[float, float]:
    """The fences, widened for far values that other rows predict. `targets` stop at the fences."""
    far = (sample.y < fenced[0]) | (sample.y > fenced[1])
    if not far.any():
        return fenced
    rows = np.flatnonzero(far)
    rows = np.union1d(
        sample.rng.permutation(rows)[:_MOST_JUDGED],
        rows[[sample.y[rows].argmin(), sample.y[rows].argmax()]],
    )
    predicted = left_out_predictions(found, sample.rows, targets, rows, runtime, sample.rng)
    # Targets are 0 at the median, so this is the share of the way to the fence.
    explained = predicted / targets[rows] > 0.5
    values = sample.y[rows]
    low, high = (
        _farthest_inlier(values[side], explained[side], fence)
        for fence, side in zip(fenced, (values < fenced[0], values > fenced[1]), strict=True)
    )
    return low, high


def _farthest_inlier(far: Floats, explained: NDArray[np.bool_], fence: float) -> float:
    """The fence, moved outwards as far as most of the values that it passes are explained."""
    order = np.argsort(np.abs(far - fence))
    balance = np.cumsum(np.r_[0, np.where(explained[order], 1, -1)])
    return float(np.r_[fence, far[order]][balance.argmax()])
