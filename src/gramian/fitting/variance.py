"""A Gaussian process's posterior variance, in a form that is small enough to store."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from gramian.compiler.spans import spans
from gramian.data.rows import Rows
from gramian.kernels.base import Kernel
from gramian.rkhs import Function
from gramian.runtime import Floats, Runtime
from gramian.solvers.basis import candidate_count, landmark_basis
from gramian.solvers.ridge.primal import PrimalSystem
from gramian.solvers.shards import Batch, Shards

RANK = 256
# The most outputs of the function that are held at once.
_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Variance:
    """var(f(x) + b) = k(x, x) - sum_j g_j(x)^2 + g_last(x)^2, for the outputs g of `function`.

    The sum is what the training rows explain through a few landmarks. All that those miss of
    k(x, x) stays in, so far from the data the variance is the prior's, and not 0. The last term is
    the uncertainty of the intercept.
    """

    function: Function

    def __call__(self, rows: Rows, runtime: Runtime | None = None) -> Floats:
        runtime, signs = runtime or Runtime(), self._signs()
        variances = self.function.kernel.diag(rows)
        for span in spans(len(variances), max(1, min(_CELLS, runtime.spare // 64) // len(signs))):
            outputs = self.function(rows[span], runtime)
            variances[span] += np.einsum("ij,ij,j->i", outputs, outputs, signs)
        return variances.clip(0)

    def covariance(self, rows: Rows, runtime: Runtime) -> Floats:
        outputs = self.function(rows, runtime)
        return np.asarray(self.function.kernel(rows) + (outputs * self._signs()) @ outputs.T)

    def _signs(self) -> Floats:
        return np.append(-np.ones(self.function.coef.shape[1] - 1), 1.0)

    @classmethod
    def of(cls, system: PrimalSystem) -> Variance:
        """The system's basis must be of landmarks."""
        basis, alpha, posterior = system.basis, system.alpha, system.posterior()
        assert basis.lower is not None
        # In orthonormal features z, the variance is k - z'z + (z - m)' S (z - m) + alpha / weight.
        root, mean = basis.lower.T @ posterior.root, posterior.mean @ basis.whitening
        covariance = alpha * (root @ root.T)
        cross = covariance @ mean
        # Completing the square in the intercept's terms leaves a form that is a sum of squares.
        constant = np.sqrt(mean @ cross + alpha / posterior.weight)
        cross /= constant or 1.0
        values, axes = system.runtime.eigh(np.eye(len(mean)) - covariance + np.outer(cross, cross))
        coef = basis.whitening @ np.column_stack([axes * np.sqrt(values.clip(0)), -cross])
        intercept = np.r_[np.zeros(len(mean)), constant]
        return cls(Function(basis.kernel, basis.landmarks, coef, intercept))


def low_rank_variance(
    kernel: Kernel,
    shards: Shards,
    alpha: float,
    intercept: bool,
    rank: int = RANK,
    most: float = np.inf,
) -> Variance:
    """From one pass over the rows, whose noise is alpha / weight. It is exact up to `rank` rows.

    If there are more than `most`, so many stand for them all.
    """
    if shards.size > most:
        some = np.random.default_rng(0).choice(shards.size, int(most), replace=False)
        shards, alpha = Shards(shards.take(some)), alpha * most / shards.size
    count = min(shards.size, candidate_count(rank, pivoted=True))
    sampled = np.random.default_rng(0).choice(shards.size, count, replace=False)
    with shards.runtime as runtime:
        basis = landmark_basis(kernel, shards.take(sampled).rows, rank, runtime)
        shards = shards.mapped(_without_targets)
        return Variance.of(PrimalSystem(shards, basis, sampled, alpha, intercept))


def _without_targets(batch: Batch) -> Batch:
    return dataclasses.replace(batch, targets=None)
