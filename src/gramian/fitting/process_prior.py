"""The prior of Gaussian process regression: the targets' means and scales, the noise, the doubt."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from gramian.data.cautions import warn
from gramian.fitting.process_search import Learned, Process, Search, varies
from gramian.kernels import Kernel
from gramian.learning.draws import draws
from gramian.learning.objectives import BatchRidge, Density, Objective
from gramian.runtime import Floats

# The variance that stands for none, as in scikit-learn.
NO_NOISE = 1e-10
# With more rows, the doubt about the parameters adds little to the deviations.
FEW_ROWS = 200

# Another likely process: its kernel, its signal's variance over that of the best, its white noise.
Draw = tuple[Kernel, float, float]


class RegressionPrior(NamedTuple):
    """Target j has the mean `means[j]`, and the covariance scales[j]^2 (kernel + noise).

    Attributes:
        known: What the mean of the known variances adds to the white noise at the training rows.
    """

    process: Process
    means: Floats
    scales: Floats
    known: float
    draws: tuple[Draw, ...] = ()


def density(targets: Floats, noise: Floats, intercept: bool) -> Density:
    """Of the targets, or with an intercept of their contrasts, given a covariance without noise."""
    return lambda matrix: BatchRidge(matrix, noise, targets, intercept=intercept).log_density()


def _spreads(targets: Floats) -> Floats:
    """Each column's standard deviation, at any scale; 1 for a column that is constant."""
    units = np.where(used := varies(targets), np.ptp(targets, axis=0), 1.0)
    return np.where(used, (targets / units).std(0) * units, 1.0)


@dataclass
class Regression:
    """A row's known variance is `alpha` over its weight. `alpha` is None if none is known."""

    search: Search
    targets: Floats
    weights: Floats
    alpha: float | None
    intercept: bool
    normalize: bool

    def foreign(self, spec: Any) -> RegressionPrior:
        """As scikit-learn has it."""
        means = self.targets.mean(0) * self.normalize
        scales = _spreads(self.targets) if self.normalize else np.ones(len(means))
        known = NO_NOISE if self.alpha is None else self.alpha
        targets, noise = (self.targets - means) / scales, known / self.weights
        process = self.search.foreign(
            spec, lambda at: density(targets[at], noise[at], self.intercept)
        )
        return RegressionPrior(process, means, scales, known)

    def own(self, kernel: Kernel, any_smoothness: bool, drawn: bool) -> RegressionPrior:
        """For Gramian's kernels, whose signal variance is learned, and the noise unless known."""
        targets, used = self.targets, varies(self.targets)
        learning = self.search.optimizer is not None
        if learning and not used.any():
            warn(
                "Learning takes a y that varies. The kernel is used as it is, with a signal "
                "variance of 1, so the standard deviations say little."
            )
            learning = False
        means = targets.mean(0) * (self.normalize or self.intercept)
        scales = _spreads(targets) if learning or self.normalize else np.ones(len(means))
        if learning:  # A constant target is as sure as its digits.
            scales[~used] = np.finfo(float).eps * np.maximum(np.abs(targets[0, ~used]), 1)
        if self.alpha is not None:  # One system serves all targets only if they share a scale.
            scales[:] = scales.max()
        noise = None if self.alpha is None else self.alpha / scales[0] / scales[0]
        if not learning:
            known = NO_NOISE if noise is None else noise
            return RegressionPrior(Process(kernel, kernel), means, scales, known)

        standardised = ((targets - means) / scales)[:, used]
        objective = Objective(
            standardised, weights=self.weights, intercept=self.intercept, noise=noise
        )
        learned = self.search.learn(kernel, objective, any_smoothness)
        kernel, signal, white = _at(learned, learned.optimum.theta)
        few = drawn and self.search.complete and len(targets) <= FEW_ROWS
        return RegressionPrior(
            Process(kernel, kernel, white, learned.optimum.settled),
            means,
            scales * np.sqrt(signal),
            (noise or 0.0) / signal,
            tuple(_others(learned, signal)) if few else (),
        )


def _at(learned: Learned, theta: Floats) -> Draw:
    search = learned.search
    jitter, alpha, signal = np.mean([search.variances(theta, own) for own in learned.blocks], 0)
    white = jitter + alpha * (search.objective.noise is None)
    return search.family.kernel(search.moves(theta)), float(signal), float(white)


def _others(learned: Learned, best_signal: float) -> Iterator[Draw]:
    # A variance that is estimated makes the errors follow Student's distribution. This gives
    # Gaussian intervals of 90% the width of those.
    objective = learned.search.objective
    freedom = (len(objective.targets) - objective.intercept) * objective.targets.shape[1]
    widening = 1.0 if objective.noise else float(stdtrit(freedom, 0.95) / ndtri(0.95)) ** 2
    for theta in draws(learned.search, learned.optimum.theta):
        with contextlib.suppress(np.linalg.LinAlgError):  # Not every kernel is always definite.
            kernel, signal, white = _at(learned, theta)
            yield kernel, widening * signal / best_signal, white
