"""From a Gaussian process's arguments and rows to the covariance that it fits with."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian.data.cautions import warn
from gramian.data.rows import Rows, numbers
from gramian.gram import KernelGram
from gramian.kernels import RBF, Kernel
from gramian.kernels.distance import column_variances
from gramian.learning.batches import Minibatch, Neighbourhoods
from gramian.learning.families import KernelFamily
from gramian.learning.objectives import BatchRidge, Density, Objective
from gramian.learning.prior import Prior
from gramian.learning.search import KernelSearch
from gramian.runtime import Floats, Runtime

# The variance that stands for none, as in scikit-learn.
NO_NOISE = 1e-10
# With more columns, the default kernel has one lengthscale for all.
_MOST_LENGTHSCALES = 100
_FEWEST_ROWS = 3
# Above this many rows the likelihood is that of so many blocks of so many rows. A tight memory
# limit makes the blocks smaller, down to the last number.
_WHOLE_ROWS, _BLOCKS, _BLOCK_ROWS, _FEWEST_BLOCK_ROWS = 2000, 8, 500, 100
BYTES_FOR_ENTRY = 48
# So many rows choose the noise to start from.
_FIRST_ROWS = 250
_STEPS = 500
# A few dozen rows would be overfitted by the likelihood alone. So the logarithms of the parameters
# have priors of these widths.
_KERNEL_WIDTH, _NOISE_WIDTH = 1.25, 1.5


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
    """A row's known variance is `alpha` over its weight. `alpha` is None if none is known.

    Attributes:
        complete: Whether these are all the training rows, and the fit is exact.
    """

    rows: Rows
    targets: Floats
    weights: Floats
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
        targets, learning = self.targets, self.optimizer is not None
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
        noise = None if self.alpha is None else self.alpha / scales[0] / scales[0]
        if not learning:
            known = NO_NOISE if noise is None else noise
            return Process(kernel, kernel, means, scales, 0.0, known, True)

        kernel = kernel._recentred(self.rows) if self.intercept else kernel
        family = KernelFamily(kernel, self.rows, self.runtime, fixed)
        standardised = (targets - means) / scales
        objective = Objective(
            standardised, weights=self.weights, intercept=self.intercept, noise=noise
        )
        search = KernelSearch(
            family,
            Prior.independent(family.size, _KERNEL_WIDTH),
            objective,
            alpha=0.0 if noise == 0 else None,
            penalty_width=_NOISE_WIDTH if noise is None else math.inf,
        )
        blocks = self._blocks(kernel, whole=False)
        start = search.start(Minibatch(blocks[0].rows[:: -(-len(blocks[0].rows) // _FIRST_ROWS)]))
        starts = [start + 1.5 * self.rng.standard_normal(len(start)) for _ in range(self.restarts)]
        theta, _, settled = search.minimise([start, *starts], blocks, _STEPS, self.optimizer)
        jitter, penalty, signal = np.mean([search.variances(theta, own) for own in blocks], axis=0)
        white, known = (jitter + penalty, 0.0) if noise is None else (jitter, noise / signal)
        kernel = family.kernel(search.moves(theta))
        return Process(kernel, kernel, means, scales * np.sqrt(signal), white, known, settled)

    def foreign(self, spec: Any) -> Process:
        """For scikit-learn's kernels, which say themselves what is learned."""
        from gramian.learning.foreign import family_of

        means = self.targets.mean(0) * self.normalize
        scales = spreads(self.targets) if self.normalize else np.ones(self.targets.shape[1])
        known, family = NO_NOISE if self.alpha is None else self.alpha, family_of(spec)
        theta, settled = family.start, True
        if self.optimizer is not None and len(theta):
            targets, noise = (self.targets - means) / scales, known / self.weights
            blocks = [
                (self.rows[at], density(targets[at], noise[at], self.intercept))
                for at, *_ in self._blocks(family.at(theta, self.rows)[0], self.complete)
            ]
            theta, _, settled = family.maximise(
                blocks, self.runtime, self.optimizer, self.restarts, self.rng
            )
        kernel, white = family.at(theta, self.rows)
        return Process(kernel, spec.clone_with_theta(theta), means, scales, white, known, settled)

    def _blocks(self, kernel: Kernel, whole: bool) -> list[Minibatch]:
        """All the rows at once if they are few or `whole` asks for it, else some neighbourhoods."""
        count, runtime = len(self.targets), self.runtime
        blocks, at_once = [Minibatch(np.arange(count))], 1
        if not whole and count > _affordable(_WHOLE_ROWS, runtime.spare):
            # Half of the memory is left for the sample that the blocks are drawn from.
            at_once = min(_BLOCKS, runtime.threads)
            size = _affordable(_BLOCK_ROWS, runtime.spare // (2 * at_once))
            source = Neighbourhoods(count, size, np.random.default_rng(self.rng.randint(2**31)))
            drawn = source.draw(lambda: KernelGram(kernel, self.rows, None, runtime), _BLOCKS)
            blocks = [Minibatch(batch.rows) for batch in drawn]
        size = len(blocks[0].rows)
        job = f"Learning the kernel from {size:,} rows at a time"
        runtime.require(at_once * BYTES_FOR_ENTRY * size**2, job, ", or pass optimizer=None")
        return blocks


def _affordable(rows: int, memory: int) -> int:
    return min(rows, max(_FEWEST_BLOCK_ROWS, math.isqrt(memory // BYTES_FOR_ENTRY)))


def density(targets: Floats, noise: Floats, intercept: bool) -> Density:
    """Of the targets, or with an intercept of their contrasts, given a covariance without noise."""
    return lambda matrix: BatchRidge(matrix, noise, targets, intercept=intercept).log_density()
