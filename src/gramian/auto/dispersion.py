"""The distribution of a count or a cost about its prediction, which shapes intervals and quantiles.

It need not be right: held-out rows decide which of its quantiles are used.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

from gramian.runtime import Floats

_TINY = 1e-9
# Beyond this normal score, a probability is too near 1 for its digits.
_FARTHEST = 7.5


@dataclass(frozen=True)
class Dispersion:
    """A negative binomial for `whole` counts, and else a Gamma with Tweedie's chance of a 0.

    The variance is mean + size * mean^2 for the first, and size * mean^power for the second.
    """

    power: float
    size: float
    whole: bool

    @classmethod
    def fit(cls, power: float, y: Floats, means: Floats) -> Dispersion:
        """By the method of moments."""
        whole, squares = power == 1 and not (y % 1).any(), np.square(y - means)
        if whole:
            return cls(power, max(_TINY, float((squares - y).sum() / (means @ means))), True)
        least = _TINY * float(means.mean()) ** (2 - power)
        return cls(power, max(least, float(squares.sum() / (means**power).sum())), False)

    def variance(self, means: Floats) -> Floats:
        return means + self.size * means**2 if self.whole else self.size * means**self.power

    def normal_scores(self, y: Floats, means: Floats) -> Floats:
        """Randomised quantile residuals (Dunn and Smyth, 1996). `at` one is at least its target."""
        zero, law = self._law(means)
        high = zero + (1 - zero) * law.cdf(y)
        low = law.cdf(np.ceil(y) - 1) if self.whole else np.where(y > 0, high, 0.0)
        scores = ndtri(low + (high - low) * np.random.default_rng(0).random(len(y)))
        # The tails go on as a multiple of the deviation, so that every target has a score.
        ends = self.at(means, np.array([[-_FARTHEST], [_FARTHEST]]))
        beyond = (y - y.clip(*ends)) / np.sqrt(self.variance(means))
        return np.asarray(scores.clip(-_FARTHEST, _FARTHEST) + beyond)

    def at(self, means: Floats, scores: Floats) -> Floats:
        """The quantiles with these normal scores."""
        (zero, law), within = self._law(means), scores.clip(-_FARTHEST, _FARTHEST)
        shares = (ndtr(within) - zero) / np.maximum(1 - zero, _TINY**2)
        found = np.where(shares > 0, law.ppf(shares.clip(_TINY**2, 1 - 1e-15)), 0.0)
        return np.asarray(found + (scores - within) * np.sqrt(self.variance(means))).clip(0)

    def _law(self, means: Floats) -> tuple[Floats, Any]:
        """The chance of a 0 beyond what the distribution gives, and that distribution."""
        if self.whole:
            failures = (self.size * means).clip(_TINY)
            return 0 * means, stats.nbinom(means / failures, 1 / (1 + failures))
        power, squared = self.power, self.variance(means) / means**2
        above = -np.expm1(-1 / (squared * (2 - power))) if power < 2 else 0 * means + 1
        # The squared coefficient of variation of the part above 0.
        spread = ((1 + squared) * above - 1).clip(_TINY)
        return 1 - above, stats.gamma(1 / spread, scale=spread * means / above)
