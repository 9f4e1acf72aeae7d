"""How rows count in a bound: each once, by group, by weight, or both."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from gramian.bounds.checks import group_codes, group_means
from gramian.bounds.tails import log_wealth
from gramian.data.weights import read_weights
from gramian.runtime import Floats, Indices


@dataclass(frozen=True, eq=False)
class Counting:
    """The independent units are the groups if there are any, and else the rows.

    A group counts as one row, whose weight is the mean of its own rows' weights.

    Attributes:
        heaviest: The largest weight of a row, and so the largest that a bound covers.
    """

    rows: int
    codes: Indices | None = None
    weights: Floats | None = None
    heaviest: float = 1.0

    @classmethod
    def of(cls, rows: int, groups: Any = None, sample_weight: Any = None) -> Counting:
        codes = None if groups is None else group_codes(groups, rows)
        if sample_weight is None or not rows:
            return cls(rows, codes)
        return cls(rows, codes, read_weights(sample_weight, rows))._rescaled()

    def _rescaled(self) -> Counting:
        if self.weights is None or self.empty:
            return self
        uneven = self.weights if np.ptp(self.weights) else None
        return Counting(self.rows, self.codes, uneven, float(self.weights.max()))

    def __getitem__(self, chosen: NDArray[np.bool_]) -> Counting:
        return self.within(chosen)._rescaled()

    def within(self, chosen: NDArray[np.bool_]) -> Counting:
        """Some of the rows, for a bound that still covers every weight up to this `heaviest`."""
        codes = None if self.codes is None else self.codes[chosen]
        weights = None if self.weights is None else self.weights[chosen]
        return Counting(int(chosen.sum()), codes, weights, self.heaviest)

    @property
    def plain(self) -> bool:
        return self.codes is None and self.weights is None

    @property
    def empty(self) -> bool:
        return not (self.rows if self.weights is None else self.weights.any())

    @property
    def size(self) -> int:
        """The number of units."""
        return self.rows if self.codes is None else int(np.count_nonzero(np.bincount(self.codes)))

    def shares(self) -> Floats:
        """What each row counts for. The largest is at most 1."""
        weights = np.ones(self.rows) if self.weights is None else self.weights / self.heaviest
        return weights if self.codes is None else weights / np.bincount(self.codes)[self.codes]

    def mean(self, values: NDArray[Any]) -> float:
        return 0.0 if self.empty else float(np.average(values, weights=self.shares()))

    def quantile(self, values: Floats, share: float) -> float:
        weights = None if self.plain else self.shares()
        return float(np.quantile(values, share, method="inverted_cdf", weights=weights))

    def units(self, losses: NDArray[Any]) -> tuple[Floats, Floats | None]:
        """Each unit's loss and its weight, as a share of `heaviest`."""
        if self.weights is None:
            return self._by_unit(losses), None
        scaled = self.weights / self.heaviest
        weights, sums = self._by_unit(scaled), self._by_unit(scaled * losses)
        return sums / np.where(weights > 0, weights, 1), weights

    def shows(self, wrong: NDArray[np.bool_], limit: float, delta: float) -> bool:
        """Whether these rows rule out that they are wrong more often than `limit`."""
        if self.empty:
            return False
        if self.plain:
            return bool(bdtr(wrong.sum(), self.rows, limit) <= delta)
        return log_wealth(*self.units(wrong), limit) >= -math.log(delta)

    def details(self) -> dict[str, float]:
        """What a certificate records of the counting. Its sentence follows these keys."""
        found: dict[str, float] = {} if self.codes is None else {"groups": self.size}
        if self.weights is not None:
            found["heaviest"] = self.heaviest
        return found

    def _by_unit(self, values: NDArray[Any]) -> Floats:
        return np.asarray(values, float) if self.codes is None else group_means(values, self.codes)
