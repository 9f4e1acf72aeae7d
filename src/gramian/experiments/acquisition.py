"""The choice of one experiment after another, by expected improvement.

Jones, Schonlau and Welch, "Efficient global optimization of expensive black-box functions" (1998),
in logarithms as Ament and others advise (2023). A running experiment is taken to give the result
that is expected of it (the "kriging believer" of Ginsbourger, Le Riche and Carraro, 2010).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import erfcx

from gramian.data.rows import concatenate
from gramian.data.table import Table
from gramian.experiments.settings import Setting, features
from gramian.runtime import Floats

_RANDOM_ROWS = 1024
# The best random rows and the best experiments each climb, by the best of some steps of each size.
_FROM_RANDOM, _FROM_DONE, _STEPS = 8, 4, 40
_RADII = 0.2, 0.1, 0.1, 0.05, 0.025, 0.01, 0.004, 0.002
# Experiments that run together differ by this share of some setting's range.
_APART = 0.02
# To fill the space, a row is the farthest from all others of so many random ones. The farthest of
# many would always lie in a corner.
_TRIED_TO_FILL = 24

Score = Callable[[Table], Floats]


def log_expected_improvement(lead: Floats, deviation: Floats) -> Floats:
    """Of a normal variable with this mean, over 0. It keeps its order where it would round to 0."""
    z = (lead / deviation).clip(-1e4, 30)
    log_gain = np.log1p(z * np.sqrt(np.pi / 2) * erfcx(-z / np.sqrt(2))) - z**2 / 2
    return np.asarray(
        np.where(
            z < 30, log_gain + np.log(deviation / np.sqrt(2 * np.pi)), np.log(abs(lead) + 1e-300)
        )
    )


@dataclass
class Chooser:
    """It looks for the largest result.

    Attributes:
        model: A process on the features of the finished experiments, or None to fill the space.
        candidates: The rows to choose from, or None for any that the settings allow.
    """

    settings: list[Setting]
    finished: Table
    model: Any
    candidates: Table | None
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._known = self._features(self.finished)
        self._running = self._known[:0]

    def _features(self, rows: Table) -> Floats:
        return features(self.settings, rows)

    def start(self, rows: Table) -> None:
        """Count these as running."""
        new = self._features(rows)
        self._running = np.vstack([self._running, new])
        if self.model is not None and len(new):
            self.model = self.model.update(new, self.model.predict(new))

    def choose(self) -> tuple[Table, int] | None:
        """Some rows and the position of the best. None if all have been taken."""
        rows = self.candidates
        if rows is None:
            rows = Table({s.name: s.at(self.rng.random(_RANDOM_ROWS)) for s in self.settings})
        if self.model is None:
            scores = self._emptiness(rows)
        else:
            score = self._improvement()
            rows = rows if self.candidates is not None else self._climbed(rows, score)
            scores = score(rows)
        return None if scores.max() == -np.inf else (rows, int(scores.argmax()))

    def _distances(self, points: Floats, others: Floats, metric: str = "chebyshev") -> Floats:
        return np.asarray(cdist(points, others, metric).min(axis=1, initial=np.finfo(float).max))

    def _emptiness(self, rows: Table) -> Floats:
        taken = np.vstack([self._known, self._running])
        distances = self._distances(self._features(rows), taken, "euclidean")
        tried = self.rng.permutation(np.flatnonzero(distances))[:_TRIED_TO_FILL]
        return np.where(np.isin(np.arange(len(rows)), tried), distances, -np.inf)

    def _improvement(self) -> Score:
        best = self.model.predict(np.vstack([self._known, self._running])).max()
        apart = _APART * (self.candidates is None)

        def score(rows: Table) -> Floats:
            points = self._features(rows)
            mean, deviation = self.model.predict(points, return_std=True, noise=False)
            gains = log_expected_improvement(mean - best, deviation + 1e-9 * self.model.scale_)
            beside = self._distances(points, self._running)
            taken = (self._distances(points, self._known) == 0) | (beside == 0)
            # A row that is too near is a last resort, and only one that is taken is none.
            return np.where(taken, -np.inf, gains - 1e9 * (beside < apart))

        return score

    def _climbed(self, rows: Table, score: Score) -> Table:
        """The best of these rows, and where random steps lead from them and from the best runs."""
        best = rows[np.argsort(-score(rows))[:_FROM_RANDOM]]
        leading = self.finished[np.argsort(-self.model.predict(self._known))[:_FROM_DONE]]
        climbers = concatenate([best, leading.select(best.names)])
        count = len(climbers)
        heights = np.full(count, -np.inf)
        for turn, radius in enumerate(_RADII):
            steps = Table(
                {
                    s.name: s.near(climbers.columns[s.name].repeat(_STEPS), radius, self.rng)
                    for s in self.settings
                }
            )
            scores = score(steps).reshape(count, _STEPS)
            chosen = steps[np.arange(count) * _STEPS + scores.argmax(axis=1)]
            # An experiment may lie out of bounds, so every climber takes its first step.
            higher = scores.max(axis=1) >= heights
            both = concatenate([climbers, chosen]) if turn else concatenate([chosen, chosen])
            climbers, heights = (
                both[np.arange(count) + count * higher],
                np.maximum(heights, scores.max(1)),
            )
        found: Table = concatenate([best, climbers])
        return found
