"""Stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from gramian.runtime import Floats

_FIRST_LEARNING_RATE, _LAST_LEARNING_RATE = 0.14, 0.04
_MOMENTUM, _MEMORY = 0.8, 0.98
# A gradient is cut down to this many times the typical length of the earlier ones.
_LONGEST = 3.0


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
