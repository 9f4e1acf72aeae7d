"""The two minimisers of a search: Adam for minibatches, and L-BFGS-B for a fixed objective.

Kingma and Ba, "Adam: a method for stochastic optimization" (2015). Byrd, Lu, Nocedal and Zhu, "A
limited memory algorithm for bound constrained optimization" (1995), as SciPy has it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gramian.runtime import Floats

_FIRST_LEARNING_RATE, _LAST_LEARNING_RATE = 0.14, 0.04
_MOMENTUM, _MEMORY = 0.8, 0.98
# A gradient is cut down to this many times the typical length of the earlier ones.
_LONGEST = 3.0


Cost = Callable[[Floats], tuple[float, Floats]]


class Optimum(NamedTuple):
    """`settled` is False if the steps ran out. `cost` is infinite if it was so at the start."""

    theta: Floats
    cost: float
    settled: bool


def minimise(
    cost: Cost, start: Floats, bounds: Floats, optimizer: Any = None, **settings: Any
) -> Optimum:
    """By L-BFGS-B with these settings, unless `optimizer` is a function as scikit-learn takes.

    `bounds` has a row for each entry of theta. The cost may be infinite.
    """
    import scipy.optimize

    seen = []

    def finite(theta: Floats, eval_gradient: bool = True) -> Any:
        value, slope = cost(theta)
        if not np.isfinite(slope).all():
            raise ValueError("The kernel's derivatives are not finite on these rows.")
        if np.isfinite(value):
            seen.append(value)
        else:  # A line search can step back from a high value, but not from an infinite one.
            value = 2 * max([0.0, *seen]) + 1
        return (value, slope) if eval_gradient else value

    if callable(optimizer):
        (theta, least), settled = optimizer(finite, start, bounds=bounds), True
    else:
        found = scipy.optimize.minimize(
            finite, start, jac=True, method="L-BFGS-B", bounds=bounds, **settings
        )
        theta, least, settled = found.x, found.fun, found.status != 1
    return Optimum(theta, least if seen else np.inf, settled)


def adam(
    gradient: Callable[[Floats], Floats], theta: Floats, schedule: Iterable[float]
) -> Iterator[Floats]:
    """Yield the best guess after each step of Adam, with clipped gradients and cosine decay.

    `schedule` has the share of the search that is done before each step. From half way, the guess
    is the mean of the points since (Polyak averaging), in which the noise of minibatches cancels.
    """
    mean, square, guess = np.zeros((3, len(theta)))
    averaged = 0
    for step, done in enumerate(schedule, 1):
        slope = gradient(theta)
        if step > 1 and (length := np.linalg.norm(slope)):
            typical = np.sqrt(square.sum() / (1 - _MEMORY ** (step - 1)))
            slope = slope * min(1, _LONGEST * (typical or length) / length)
        mean += (1 - _MOMENTUM) * (slope - mean)
        square += (1 - _MEMORY) * (slope**2 - square)
        direction = mean / (1 - _MOMENTUM**step) / (np.sqrt(square / (1 - _MEMORY**step)) + 1e-6)
        ahead = (1 + np.cos(np.pi * done)) / 2
        rate = _LAST_LEARNING_RATE + (_FIRST_LEARNING_RATE - _LAST_LEARNING_RATE) * ahead
        theta = theta - rate * direction
        averaged += done >= 0.5
        guess = guess + (theta - guess) / max(1, averaged)
        yield guess
