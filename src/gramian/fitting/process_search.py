"""From a Gaussian process's arguments and rows to the covariance that it fits with."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from gramian.data.cautions import warn
from gramian.data.rows import Rows, numbers
from gramian.kernels import RBF, Kernel
from gramian.kernels.distance import column_variances
from gramian.learning import likelihood
from gramian.learning.likelihood import Covariances, Likelihood, Observed
from gramian.runtime import Floats, Runtime

# The variance that stands for none, as in scikit-learn.
NO_NOISE = 1e-10
# With more columns, the default kernel has one lengthscale for all.
_MOST_LENGTHSCALES = 100
_FEWEST_ROWS = 3


def is_foreign(spec: Any) -> bool:
    """Whether it is a kernel of scikit-learn's Gaussian processes."""
    return hasattr(spec, "clone_with_theta")


def default_kernel(rows: Rows) -> Kernel | None:
    """RBF with a lengthscale for each column, which starts at that column's own spread."""
    if len(rows.shape) < 2 or not 1 < rows.shape[1] <= _MOST_LENGTHSCALES or sp.issparse(rows):
        return None
    variances = column_variances(numbers(rows), None)
    return RBF(np.sqrt(np.where(variances > 0, variances, 1) * len(variances) / 2).tolist())


def spreads(targets: Floats) -> Floats:
    """Each column's standard deviation, at any scale; 1 for a column that is constant."""
    ranges = np.ptp(targets, axis=0)
    units = np.where(ranges > 0, ranges, 1.0)
    return np.where(ranges > 0, (targets / units).std(0) * units, 1.0)


class Process(NamedTuple):
    """Target j has the mean `means[j]`, and the covariance scales[j]^2 (kernel + noise).

    Attributes:
        shown: The kernel as the user gave it: scikit-learn's stays scikit-learn's.
        white: The noise that new rows have too.
        known: What the mean of the known variances adds to it at the training rows.
        settled: Whether learning came to rest.
    """

    kernel: Kernel
    shown: Any
    means: Floats
    scales: Floats
    white: float
    known: float
    settled: bool


@dataclass
class Search:
    """`block` has a row's known variance as a multiple of `alpha`, which is None if none is known.

    Attributes:
        complete: Whether the block has all the training rows, and the fit is exact.
    """

    block: Observed
    alpha: float | None
    intercept: bool
    normalize: bool
    optimizer: Any
    restarts: int
    rng: np.random.RandomState
    runtime: Runtime
    complete: bool

    def own(self, kernel: Kernel, fixed: Iterable[str]) -> Process:
        """For Gramian's kernels, whose signal variance is learned, and the noise unless known."""
        rows, targets, _ = self.block
        learning = self.optimizer is not None
        if learning and (len(targets) < _FEWEST_ROWS or not np.ptp(targets, axis=0).any()):
            warn(
                f"Learning takes {_FEWEST_ROWS} rows and a y that varies. The kernel is used as it "
                "is, with a signal variance of 1, so the standard deviations say little."
            )
            learning = False
        means = targets.mean(0) * (self.normalize or self.intercept)
        scales = spreads(targets) if learning or self.normalize else np.ones(targets.shape[1])
        if self.alpha is not None:  # One system serves all targets only if they share a scale.
            scales[:] = scales.max()
        known = (
            NO_NOISE * (not learning) if self.alpha is None else self.alpha / scales[0] / scales[0]
        )
        block, settled = self._standardised(means, scales, known), True
        kernel = kernel._recentred(rows) if self.intercept and learning else kernel
        if learning:
            family = likelihood.OwnCovariances(
                kernel, fixed, self.alpha is None, block, self.runtime
            )
            theta, settled = self._maximise(family, block, whole=False)
            kernel, signal, white = family.at(theta, rows)
        else:
            signal, white = 1.0, 0.0
        scales = scales * np.sqrt(signal)
        return Process(kernel, kernel, means, scales, white / signal, known / signal, settled)

    def foreign(self, spec: Any) -> Process:
        """For scikit-learn's kernels, which say themselves what is learned."""
        from gramian.learning.foreign import family_of

        rows, targets, _ = self.block
        means = targets.mean(0) * self.normalize
        scales = spreads(targets) if self.normalize else np.ones(targets.shape[1])
        known = NO_NOISE if self.alpha is None else self.alpha
        family, block = family_of(spec), self._standardised(means, scales, known)
        if self.optimizer is None or not len(family.start):
            theta, settled = family.start, True
        else:
            theta, settled = self._maximise(family, block, whole=self.complete)
            if np.isclose(family.bounds, theta[:, None]).any():
                warn(
                    f"A parameter of {spec.clone_with_theta(theta)} ended at one of its bounds. "
                    "Wider bounds, or normalize_y=True, may give a better fit.",
                    ConvergenceWarning,
                )
        kernel, _, white = family.at(theta, rows)
        shown = spec.clone_with_theta(theta)
        return Process(kernel, shown, means, scales, white, known, settled)

    def _standardised(self, means: Floats, scales: Floats, known: float) -> Observed:
        rows, targets, noise = self.block
        return Observed(rows, (targets - means) / scales, known * noise)

    def _maximise(self, family: Covariances, block: Observed, whole: bool) -> tuple[Floats, bool]:
        """On all the rows at once if they are few or `whole` asks for it, else on blocks."""
        size, blocks = len(block.noise), [block]
        if not whole and size > likelihood.rows_at_once(self.runtime):
            start = family.at(family.start, block.rows).kernel
            blocks = likelihood.blocks_of(block, start, self.runtime, self.rng)
        at_once = min(len(blocks), self.runtime.threads)
        needed = at_once * likelihood.bytes_needed(len(blocks[0].noise))
        job = f"Learning the kernel from {len(blocks[0].noise):,} rows at a time"
        self.runtime.require(needed, job, ", or pass optimizer=None")
        objective = Likelihood(family, blocks, self.intercept, self.runtime)
        return objective.maximise(self.optimizer, self.restarts, self.rng)
