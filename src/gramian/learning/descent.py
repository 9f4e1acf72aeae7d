"""Stochastic descent, and the batches that make a few hundred rows stand for many."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from gramian.gram import Gram
from gramian.runtime import Floats, Indices
from gramian.runtime.spans import spans

_NEIGHBOUR_SHARE, _INNER_SHARE = 0.75, 0.5
# With fewer rows than this many batches, to judge only half of each costs more than it gains.
_MANY_BATCHES = 12
_CENTRES_AT_ONCE = 8
# A centre may be in this many more batches than the least used row, which keeps the centres apart.
_SLACK = 2.0
_FIRST_RATE, _LAST_RATE = 0.15, 0.06
_MOMENTUM, _MEMORY = 0.8, 0.98
# A gradient is cut down to this many times the typical length of the earlier ones.
_LONGEST = 3.0


def adam(gradient: Callable[[Floats], Floats], theta: Floats, steps: int) -> Iterator[Floats]:
    """Yield the best guess after each step of Adam, with a cosine schedule and clipped gradients.

    From half way, that is the mean of the points since, in which the noise of batches cancels.
    """
    mean, square, guess = np.zeros((3, len(theta)))
    for step in range(1, steps + 1):
        slope = gradient(theta)
        if step > 1 and (length := np.linalg.norm(slope)):
            typical = np.sqrt(square.sum() / (1 - _MEMORY ** (step - 1)))
            slope = slope * min(1, _LONGEST * (typical or length) / length)
        mean += (1 - _MOMENTUM) * (slope - mean)
        square += (1 - _MEMORY) * (slope**2 - square)
        direction = mean / (1 - _MOMENTUM**step) / (np.sqrt(square / (1 - _MEMORY**step)) + 1e-6)
        ahead = (1 + np.cos(np.pi * (step - 1) / steps)) / 2
        theta = theta - (_LAST_RATE + (_FIRST_RATE - _LAST_RATE) * ahead) * direction
        guess = guess + (theta - guess) / max(1, step - steps // 2)
        yield guess


def neighbourhoods(
    gram: Gram, size: int, count: int, uses: Indices, rng: np.random.Generator
) -> Iterator[Indices]:
    """Batches of mostly the nearest rows to a centre, and some from anywhere.

    Near rows show the density that the final fit will have, so the short lengthscales that suit
    it can be learned. The others keep the long-range structure in view.

    Some rows are near to a great many, and would have too large a say. So the centres and the rows
    from anywhere are the least used. `uses` counts each row's batches, and is kept up to date.
    """
    near = int(_NEIGHBOUR_SHARE * size)
    for part in spans(count, _CENTRES_AT_ONCE):
        centres = _least(uses + _SLACK * rng.random(len(uses)), part.stop - part.start)
        for order in nearest_rows(gram, centres, near, rng):
            others = order[near:]
            others = others[_least(uses[others] + rng.random(len(others)), size - near)]
            batch = np.concatenate([order[:near], others])
            uses[batch] += 1
            yield batch


def _least(values: Floats, count: int) -> Indices:
    """The positions of the smallest values, in their order."""
    chosen = np.argpartition(values, min(count, len(values) - 1))[:count]
    return chosen[np.argsort(values[chosen], kind="stable")]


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
            nearest = _least(distances[shuffled], count)
            yield np.concatenate([shuffled[nearest], np.delete(shuffled, nearest)])
