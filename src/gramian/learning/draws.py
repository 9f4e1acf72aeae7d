"""Draws from the posterior of a Gaussian process's parameters, around their optimum.

It is Laplace's approximation with the Fisher information for the Hessian. That is the covariance
of the gradient over targets that the process itself would give, so it takes only first derivatives,
and no longer for thousands of parameters than for two.
"""

from __future__ import annotations

import copy
import dataclasses

import numpy as np

from gramian.learning.batches import Minibatch
from gramian.learning.search import KernelSearch
from gramian.runtime import Floats

_DRAWS, _GRADIENTS = 16, 32
# Stands in for the width of a penalty that has no prior.
_WIDEST = 2.0


def draws(search: KernelSearch, theta: Floats) -> Floats:
    """A row for each. The search's own rows must be few, since they form one batch."""
    objective, rng = search.objective, np.random.default_rng(0)
    batch = Minibatch(np.arange(len(objective.targets)))
    jitter, alpha, signal = search.variances(theta, batch)
    matrix = search.family.gram(search.moves(theta), batch.rows).matrix
    noise = jitter + alpha / (1.0 if objective.weights is None else objective.weights)
    matrix.flat[:: len(matrix) + 1] += noise
    root, trial = np.linalg.cholesky(signal * matrix), copy.copy(search)

    def gradient() -> Floats:
        targets = root @ rng.standard_normal(objective.targets.shape)
        trial.objective = dataclasses.replace(objective, targets=targets)
        return trial.evaluate(theta, batch)[1] * targets.size

    # In units of the prior's widths, the precision is the identity plus the information.
    widths = np.append(search.prior.widths, min(search.penalty_width, _WIDEST))
    slopes = np.array([gradient() for _ in range(_GRADIENTS)]) * widths
    _, sizes, axes = np.linalg.svd(slopes - slopes.mean(axis=0), full_matrices=False)
    steps = rng.standard_normal((_DRAWS // 2, len(theta)))
    steps -= (steps @ axes.T * (1 - (1 + sizes**2 / _GRADIENTS) ** -0.5)) @ axes
    return np.asarray(theta + np.vstack([steps, -steps]) * widths)
