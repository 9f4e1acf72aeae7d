"""Stochastic descent, and the batches that make a few hundred rows stand for many."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from gramian.gram import Gram
from gramian.kernels.tiles import spans
from gramian.runtime import Floats, Indices

_NEIGHBOUR_SHARE, _INNER_SHARE = 0.75, 0.5
# With fewer rows than this many batches, to judge only half of each costs more than it gains.
_MANY_BATCHES = 12
_CENTRES_AT_ONCE = 16
_FIRST_RATE = 0.15
_MOMENTUM, _MEMORY = 0.8, 0.98
# A gradient is cut down to this many times the typical length of the earlier ones.
_LONGEST = 3.0


def adam(gradient: Callable[[Floats], Floats], theta: Floats, steps: int) -> Iterator[Floats]:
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
        theta = theta - rate * direction
        yield theta


def neighbourhoods(gram: Gram, size: int, count: int, rng: np.random.Generator) -> list[Indices]:
    """Batches of mostly the nearest rows to a random one, and some from anywhere.

    Near rows show the density that the final fit will have, so the short lengthscales that suit
    it can be learned. The others keep the long-range structure in view.
    """
    centres = rng.integers(gram.shape[0], size=count)
    near = int(_NEIGHBOUR_SHARE * size)
    return [order[:size].copy() for order in nearest_rows(gram, centres, near, rng)]


def inner_rows(size: int, count: int) -> int:
    """How many of the first rows to judge, in a batch of `size` out of `count` rows.

    The rest lie at its edge or far from it. They are predicted worse than they will be in the
    final fit, and judging them would favour a kernel that is too smooth.
    """
    return size if count < _MANY_BATCHES * size else int(_INNER_SHARE * size)


def nearest_rows(
    gram: Gram, centres: Indices, count: int, rng: np.random.Generator
) -> Iterator[Indices]:
    """For each centre, the `count` nearest rows in order, and then all others at random."""
    rows, norms = gram.shape[0], gram.diag()
    for part in spans(len(centres), _CENTRES_AT_ONCE):
        for distances in norms - 2 * gram.block(centres[part], slice(None)):
            # The shuffle breaks ties, which would otherwise always go to the same rows.
            shuffled = rng.permutation(rows)
            nearest = np.argpartition(distances[shuffled], min(count, rows - 1))[:count]
            nearest = nearest[np.argsort(distances[shuffled[nearest]], kind="stable")]
            yield np.concatenate([shuffled[nearest], np.delete(shuffled, nearest)])
