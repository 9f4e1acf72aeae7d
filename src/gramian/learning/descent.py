"""Stochastic descent, and the batches that make a few hundred rows stand for many."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from gramian.gram import Gram
from gramian.runtime import Floats, Indices

_NEIGHBOUR_SHARE = 0.75
_FIRST_RATE = 0.15
_MOMENTUM, _MEMORY = 0.8, 0.98
# A gradient is cut down to this many times the typical length of the earlier ones.
_LONGEST = 3.0


def adam(
    gradient: Callable[[Floats], Floats], theta: Floats, steps: int, rates: Floats | float = 1.0
) -> Iterator[Floats]:
    """Yield theta after each step of Adam, with a cosine schedule and clipped gradients."""
    mean, square = np.zeros((2, len(theta)))
    for step in range(1, steps + 1):
        slope = gradient(theta)
        if step > 1 and (length := np.linalg.norm(slope)):
            typical = np.sqrt(square.sum() / (1 - _MEMORY ** (step - 1)))
            slope = slope * min(1, _LONGEST * (typical or length) / length)
        mean += (1 - _MOMENTUM) * (slope - mean)
        square += (1 - _MEMORY) * (slope**2 - square)
        direction = mean / (1 - _MOMENTUM**step) / (np.sqrt(square / (1 - _MEMORY**step)) + 1e-6)
        rate = _FIRST_RATE * (1 + np.cos(np.pi * (step - 1) / steps)) / 2
        theta = theta - rate * rates * direction
        yield theta


def neighbourhoods(gram: Gram, size: int, count: int, rng: np.random.Generator) -> list[Indices]:
    """Batches of mostly the nearest rows to a random one, and some from anywhere.

    Near rows show the density that the final fit will have, so the short lengthscales that suit
    it can be learned. The others keep the long-range structure in view.
    """
    rows, near = gram.shape[0], int(_NEIGHBOUR_SHARE * size)
    if rows <= size:
        return [np.arange(rows)] * count
    distances = gram.diag() - 2 * gram.block(rng.integers(rows, size=count), slice(None))
    batches = []
    for distance in distances:
        # The shuffle breaks ties, which would otherwise always go to the same rows.
        shuffled = rng.permutation(rows)
        nearest = np.argpartition(distance[shuffled], near)[:near]
        batches.append(np.concatenate([shuffled[nearest], np.delete(shuffled, nearest)])[:size])
    return batches
