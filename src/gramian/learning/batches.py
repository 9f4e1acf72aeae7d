"""The minibatches that make a few hundred rows stand for many.

To judge a row given its neighbours alone follows Vecchia, "Estimation and model identification for
continuous spatial processes" (1988). Chen and others, "Stochastic gradient descent in correlated
settings" (2020), draw minibatches from neighbours for Gaussian processes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gramian.compiler.spans import spans
from gramian.gram import Gram
from gramian.runtime import Floats, Indices

_NEIGHBOUR_SHARE, _INNER_SHARE = 0.75, 0.5
# With fewer rows than this many minibatches, to score only half of each costs more than it gains.
_MANY_BATCHES = 12
_CENTRES_AT_ONCE = 8
# Among more rows, few are met twice by chance, and each look at all of them is dear.
_MANY_ROWS = 2**14
# A centre may be in this many more minibatches than the least used row, which keeps centres apart.
_SLACK = 2.0
# The rows of the common class for each of the rare one. More add little to what those can tell.
_CONTROLS = 2


class Minibatch(NamedTuple):
    """The first `scored` rows are judged, and the others only help to predict them."""

    rows: Indices
    scored: int | None = None


class Neighbourhoods:
    """Minibatches of mostly the nearest rows to a centre, and some from anywhere.

    Near rows show the density that the final fit will have, so the short lengthscales that suit
    it can be learned. The others keep the long-range structure in view.

    Some rows are near to a great many, and would have too large a say. So the centres and the rows
    from anywhere are the least used.

    Args:
        classes: 0 or 1 for each row. If one is rare, each minibatch comes from all of its rows and
            a random share of the others (case-control sampling). That shifts the log odds by a
            constant, which the intercept takes up.

    Attributes:
        population: How many rows a minibatch is chosen from.
        uses: The number of minibatches that each row has been in.
    """

    def __init__(
        self, count: int, size: int, rng: np.random.Generator, classes: Indices | None = None
    ) -> None:
        self.count, self.size, self._rng = count, min(size, count), rng
        self.uses, self._chances = np.zeros(count, np.intp), np.ones(count)
        self._common, self.population = np.empty(0, np.intp), count
        if classes is not None:
            self._common = np.flatnonzero(classes == np.bincount(classes).argmax())
            rare = count - len(self._common)
            self.population = min(count, max(self.size, (1 + _CONTROLS) * rare))
            self._chances[self._common] = (self.population - rare) / len(self._common)

    @property
    def whole(self) -> bool:
        """Whether every minibatch has every row."""
        return self.size == self.count

    def first(self) -> Minibatch:
        """A minibatch for which no kernel is needed."""
        return self._around(np.zeros(self.count), self._pool())

    def draw(self, gram: Callable[[], Gram], count: int) -> list[Minibatch]:
        """`gram` gives that of all rows, if neighbours have to be found."""
        if self.size == self.population:
            return [self.first() for _ in range(count)]
        batches, matrix = [], gram()
        if self.count > _MANY_ROWS:
            return self._among_many(matrix, count)
        for part in spans(count, _CENTRES_AT_ONCE):
            turns = self.uses / self._chances + _SLACK * self._rng.random(self.count)
            pool = self._pool()
            centres = pool[_least(turns[pool], part.stop - part.start)]
            for distances in distances_from(matrix, centres):
                batches.append(self._around(distances, pool))
                self.uses[batches[-1].rows] += 1
                pool = self._pool()
        return batches

    def _among_many(self, gram: Gram, count: int) -> list[Minibatch]:
        """One pass over the rows serves all centres, and only a shortlist of each is sorted."""
        pool, most = self._pool(), _MANY_BATCHES * self.size
        diagonal, centres = gram.diag(), pool[:count]

        def nearest(rows: Indices) -> tuple[Indices, Floats]:
            distances = diagonal[rows].astype(np.float32) - 2 * gram.take(centres, rows).dense()
            places = np.argpartition(distances, min(self.size, len(rows) - 1))[:, : self.size]
            return rows[places], np.take_along_axis(distances, places, 1)

        found = gram.runtime.map(nearest, [pool[own] for own in spans(len(pool), _MANY_ROWS)])
        batches, distances = [], np.full(self.count, np.inf)
        for rows, own in zip(*map(np.hstack, zip(*found, strict=True)), strict=True):
            near = rows[_least(own, self.size)]
            others = np.setdiff1d(self._rng.choice(pool, most + self.size), near)
            distances[rows] = own
            batches.append(self._around(distances, self._rng.permutation(np.r_[near, others])))
            distances[rows] = np.inf
        return batches

    def _pool(self) -> Indices:
        """Shuffled, to break ties that would otherwise always go to the same rows."""
        dropped = self._rng.permutation(self._common)[: self.count - self.population]
        return self._rng.permutation(np.delete(np.arange(self.count), dropped))

    def _around(self, distances: Floats, pool: Indices) -> Minibatch:
        # The outer rows are predicted worse than they will be in the final fit, and scoring them
        # would favour a kernel that is too smooth.
        many = len(pool) >= _MANY_BATCHES * self.size
        scored = int(_INNER_SHARE * self.size) if many else self.size
        return Minibatch(self._chosen(distances, pool, self.size), scored)

    def _chosen(self, distances: Floats, pool: Indices, size: int) -> Indices:
        nearest = _least(distances[pool], int(_NEIGHBOUR_SHARE * size))
        others = np.delete(pool, nearest)
        turns = self.uses[others] / self._chances[others] + self._rng.random(len(others))
        return np.concatenate([pool[nearest], others[_least(turns, size - len(nearest))]])


def nearest_rows(
    gram: Gram, centres: Indices, count: int, rng: np.random.Generator
) -> Iterator[Indices]:
    """For each centre, the `count` nearest rows in order."""
    for part in spans(len(centres), _CENTRES_AT_ONCE):
        for distances in distances_from(gram, centres[part]):
            shuffled = rng.permutation(len(distances))
            yield shuffled[_least(distances[shuffled], count)]


def distances_from(gram: Gram, centres: Indices) -> Floats:
    """The squared distances in feature space, but for each centre's own norm."""
    return np.asarray(gram.diag() - 2 * gram.block(centres, slice(None)))


def _least(values: Floats, count: int) -> Indices:
    """The positions of the smallest values, in their order."""
    chosen = np.argpartition(values, min(count, len(values) - 1))[:count]
    return chosen[np.argsort(values[chosen], kind="stable")]
