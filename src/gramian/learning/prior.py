"""A hierarchical prior on a kernel's parameters, and its variational posterior.

The posterior is fitted through draws that are reparameterised, as in Blundell and others, "Weight
uncertainty in neural networks" (2015).
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian.learning.parameters import Parameters
from gramian.runtime import Floats

# So wide that it only settles what the data leave open.
_VAGUE = 10.0
# Student's degrees of freedom. The heavy tail lets clear evidence go far.
_FREEDOM = 4.0
# How far the logarithm of a pool's width is expected to move.
_POOL_WIDTH = 1.0
# A pooled mean is kept in this many widths, so that a step moves it about as far as the others.
_STRIDE = 2.0
# The posterior starts narrow: wide draws would drown a faint signal before the search has found it.
_FIRST_LOG_DEVIATION = -1.5


class Cause(NamedTuple):
    """One reason for change in the parameters that have it.

    Attributes:
        width: How large it is expected to be.
        pool: Causes of one pool are Gaussian, and their width is learned with them.
    """

    name: Hashable
    width: float
    pool: Hashable = None


class _Length(NamedTuple):
    """Names the cause that all entries of this parameter, a lengthscale, share."""

    parameter: str


def student(offsets: Floats, widths: Floats | float) -> tuple[float, Floats]:
    """Minus the log density of Student's distribution, up to a constant, and its gradient."""
    reach = _FREEDOM * np.square(widths)
    value = (_FREEDOM + 1) / 2 * np.log1p(offsets**2 / reach).sum()
    return float(value), (_FREEDOM + 1) * offsets / (reach + offsets**2)


class Prior:
    """Each parameter moves by the sum of its causes, so those that share one move together.

    The best value of each of thousands of causes would fit noise. So a pooled cause has a
    Gaussian variational posterior, and the objective is averaged over draws from it. A pool whose
    draws do more harm than its means do good then shrinks to nothing.

    A state holds each plain cause, the logarithm of each pool's widening, and the mean and the
    logarithm of the standard deviation of each pooled cause's posterior, in widths.

    Attributes:
        size: The length of a state.
        pooled: The length of a draw, which is standard normal noise.
        widths: Of the plain causes and the pools' widenings.
        stretch: The change of state that lengthens all lengthscales alike. Only `over` gives one.
    """

    def __init__(self, causes: Sequence[Sequence[Cause]]) -> None:
        every = [cause for own in causes for cause in own]
        distinct = sorted(dict.fromkeys(every), key=lambda cause: cause.pool is not None)
        places = {cause: place for place, cause in enumerate(distinct)}
        columns = np.array([places[cause] for cause in every], np.intp)
        layout = np.ones(len(every)), columns, np.cumsum([0, *map(len, causes)])
        self._mixing = sp.csr_array(layout, shape=(len(causes), len(distinct)))
        self._unmixing = self._mixing.T

        pools: dict[Hashable, int] = {}
        members = [cause for cause in distinct if cause.pool is not None]
        self._pools = np.array([pools.setdefault(f.pool, len(pools)) for f in members], np.intp)
        self._pooled_widths = np.array([cause.width for cause in members])
        plain = [cause.width for cause in distinct if cause.pool is None]
        self.widths = np.array(plain + [_POOL_WIDTH] * len(pools))
        self.pooled = len(members)
        self._cuts = np.cumsum([len(plain), len(pools), self.pooled])
        self.size = int(self._cuts[-1]) + self.pooled
        self.stretch = np.zeros(self.size)
        self.stretch[[places[cause] for cause in distinct if isinstance(cause.name, _Length)]] = 1

    @classmethod
    def independent(cls, size: int, width: float = _VAGUE) -> Prior:
        return cls([[Cause(place, width)] for place in range(size)])

    @classmethod
    def over(cls, parameters: Parameters, width: float = _VAGUE, own: float = _VAGUE) -> Prior:
        """A list of lengthscales moves as a whole, and each of them by about `own` besides."""
        sizes = Counter(parameters.owners)

        def causes(place: int, name: str) -> list[Cause]:
            if not name.startswith("lengthscale"):
                return [Cause(place, width)]
            return [Cause(_Length(name), width)] + [Cause(place, own)] * (sizes[name] > 1)

        return cls([causes(*entry) for entry in enumerate(parameters.owners)])

    def start(self) -> Floats:
        """The state in which nothing has moved."""
        return np.append(np.zeros(self._cuts[-1]), np.full(self.pooled, _FIRST_LOG_DEVIATION))

    def moves(self, state: Floats, draw: Floats | float) -> Floats:
        """How far each parameter is from its start. A draw of 0 gives the mean."""
        plain, widenings, means, log_deviations = np.split(state, self._cuts)
        pooled = self._widths(widenings) * (_STRIDE * means + np.exp(log_deviations) * draw)
        return np.asarray(self._mixing @ np.concatenate([plain, pooled]))

    def chain(self, state: Floats, draw: Floats | float, slope: Floats) -> Floats:
        """The gradient by the state, from that by `moves`."""
        _, widenings, means, log_deviations = np.split(state, self._cuts)
        by_plain, by_pooled = np.split(self._unmixing @ slope, self._cuts[:1])
        by_pooled *= self._widths(widenings)
        by_means, by_logs = _STRIDE * by_pooled, by_pooled * np.exp(log_deviations) * draw
        by_widenings = np.bincount(self._pools, by_means * means + by_logs)
        return np.concatenate([by_plain, by_widenings, by_means, by_logs])

    def cost(self, state: Floats) -> tuple[float, Floats]:
        """Minus the log density plus the pools' divergence from the prior, and its gradient."""
        single, means, log_deviations = np.split(state, self._cuts[1:])
        variances = np.exp(2 * log_deviations)
        value, by_single = student(single, self.widths)
        value += (((_STRIDE * means) ** 2 + variances - 1) / 2 - log_deviations).sum()
        return float(value), np.concatenate([by_single, _STRIDE**2 * means, variances - 1])

    def _widths(self, widenings: Floats) -> Floats:
        return np.asarray(self._pooled_widths * np.exp(widenings)[self._pools])
