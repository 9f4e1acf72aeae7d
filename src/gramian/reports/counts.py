"""The verdict on a model of counts or costs: its deviance, and actual against expected."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gramian.auto.selection.counts import DEVIANCES
from gramian.data.words import share, size
from gramian.reports.answer import Listing, stated
from gramian.reports.segments import Measure
from gramian.reports.verdict import Verdict
from gramian.runtime import Floats

_PARTS = 10
# A gain of this many standard errors is seldom luck.
_CLEAR = 1.645


def verdict_on(model: Any, *arguments: Any) -> Verdict:
    """The other arguments are those of `Verdict`."""
    counts = getattr(model, "loss_", None) in DEVIANCES and model.certificate_
    return (CountVerdict if counts else Verdict)(model, *arguments)


class CountVerdict(Verdict):
    """Most errors are a prediction less 0, so their bound says little of how the model ranks."""

    @functools.cached_property
    def _rows(self) -> tuple[Floats, Floats, Floats]:
        """The rows' predicted rates, their exposures and their weights."""
        ones, weights = np.ones(len(self.X)), self.held.sample_weight
        exposure = self.model._exposure_in(self.X, None, len(self.X))
        weights = ones if weights is None else weights / np.mean(weights)
        return self.judged.predict(self.X) / exposure, ones * exposure, weights

    @functools.cached_property
    def _deviances(self) -> Floats:
        """Of each row, under the model and under the mean rate of the training rows."""
        (rates, exposure, weights), loss = self._rows, DEVIANCES[self.model.loss_]
        # A target outside the loss's domain, which a held-out row may be, counts as its edge.
        y = np.maximum(self.held.y / exposure, (loss.power >= 2) * rates.min() * 1e-9)
        scores = np.log([rates, 0 * rates + self.model._scale.rate])
        return np.asarray(2 * weights * exposure * loss.value(y, scores))

    @functools.cached_property
    def tenths(self) -> list[dict[str, float]]:
        """Totals over equal parts of the exposure, from the lowest predicted rate."""
        rates, exposure, weights = self._rows
        order = np.argsort(rates, kind="stable")
        before = np.cumsum(np.r_[0, (weights * exposure)[order]])
        parts = (_PARTS * before[:-1] / before[-1]).astype(np.intp)
        columns = {"exposure": exposure, "actual": self.held.y, "expected": rates * exposure}
        members = [order[parts == part] for part in np.unique(parts)]
        return [{k: float(weights[m] @ own[m]) for k, own in columns.items()} for m in members]

    def totals(self) -> str:
        own, flat = self._deviances.mean(axis=1)
        actual, expected = (sum(t[name] for t in self.tenths) for name in ("actual", "expected"))
        top = self.tenths[-1]["actual"] / actual if actual else 0
        return (
            f"The {self.model.loss_.title()} deviance on held-out rows is {own:#.4g}, against "
            f"{flat:#.4g} for a flat rate. Their total is {size(actual)}, where the model expects "
            f"{size(expected)}. The tenth that it rates highest has {share(top)} of the total."
        )

    def _claims(self) -> str:
        gain = self._leading() if self._beats_flat() else "It is not shown to beat a flat rate."
        return f"{self.totals()} {gain}"

    def _beats_flat(self) -> bool:
        gains = self._deviances[1] - self._deviances[0]
        if self.held.groups is not None:
            gains = np.bincount(np.unique(self.held.groups, return_inverse=True)[1], gains)
        return bool(gains.mean() * np.sqrt(len(gains) - 1) > _CLEAR * gains.std())

    @functools.cached_property
    def measure(self) -> Measure:
        rates, exposure, _ = self._rows
        return Measure("Actual over expected", self.held.y, rates * exposure, 0, "{:.2f}".format)

    def facts(self) -> dict[str, str]:
        return {"Errors": stated(self.final.certificate_)}

    def data(self) -> dict[str, Any]:
        own, flat = self._deviances.mean(axis=1).tolist()
        return {"deviance": own, "flat_deviance": flat, "tenths": self.tenths}

    def listings(self) -> list[Listing]:
        rows = [
            (str(place), *map(size, tenth.values()), f"{tenth['actual'] / tenth['expected']:.2f}")
            for place, tenth in enumerate(self.tenths, 1)
        ]
        legend = (
            "The held-out rows in ten parts of equal exposure, from the lowest predicted rate to "
            "the highest. A ratio near 1 is a fair price. Small totals vary much by chance."
        )
        header = (
            "Tenth",
            "Exposure" if self.model._exposure else "Rows",
            "Actual",
            "Expected",
            "Ratio",
        )
        return [Listing("Actual against expected", header, rows, legend, leads=True)]
