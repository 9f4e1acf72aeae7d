"""How a Gaussian process learns its kernel: where it starts, and from which rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian.data.rows import Rows, numbers
from gramian.gram import KernelGram
from gramian.kernels import RBF, Kernel, Matern
from gramian.kernels.distance import column_variances
from gramian.learning.batches import Minibatch, Neighbourhoods
from gramian.learning.descent import Optimum
from gramian.learning.families import KernelFamily
from gramian.learning.objectives import Density, Objective
from gramian.learning.prior import Prior
from gramian.learning.search import KernelSearch
from gramian.runtime import Floats, Indices, Runtime

BYTES_FOR_ENTRY = 48
# Above this many rows the likelihood is that of so many blocks of so many rows. A tight memory
# limit makes the blocks smaller, down to the last number.
_WHOLE_ROWS, _BLOCKS, _BLOCK_ROWS, _FEWEST_BLOCK_ROWS = 2000, 8, 500, 100
# So many blocks of so many rows choose the start and the smoothness, unless that is all of them.
_PILOTS, _PILOT_ROWS = 2, 256
_STEPS = 500
# How far logarithms are expected to move: a parameter or the penalty, and one lengthscale of a list
# apart from the others. A few dozen rows would be overfitted by the likelihood alone.
_WIDTH, _OWN_WIDTH = 1.25, 0.6
# The default's smoothness, and those to try in turn on either side of it. Another has to lead by
# this much in log likelihood.
_USUAL, _OTHERS, _LEAD = 2.5, ((math.inf,), (1.5, 0.5)), 1.0


def is_foreign(spec: Any) -> bool:
    """Whether it is a kernel of scikit-learn's Gaussian processes."""
    return hasattr(spec, "clone_with_theta")


def varies(values: Floats) -> Any:
    """For each column, whether it differs by more than rounding, as 0.1 + 0.2 does not from 0.3."""
    high, low = values.max(axis=0), values.min(axis=0)
    return high - low > 8 * np.finfo(values.dtype).eps * np.maximum(high, -low)


def default_kernel(rows: Rows) -> Matern:
    """With a lengthscale for each column that follows its spread, unless the rows are sparse."""
    if sp.issparse(rows):
        return Matern(nu=_USUAL).resolve(rows)  # type: ignore[return-value]
    matrix = numbers(rows)
    high, low = matrix.max(axis=0), matrix.min(axis=0)
    deviations, used = np.sqrt(column_variances(matrix, None)), varies(matrix)
    # By its standard deviation, a rare flag would put its rows far from all others.
    spreads = np.where(
        ((matrix == high) | (matrix == low)).all(axis=0), high / 2 - low / 2, deviations
    )
    spreads = np.where(used, spreads, np.maximum(np.abs(high), 0.5))
    lengthscales = spreads * (np.linalg.norm(used * deviations / spreads) or 1.0)
    if not (np.isfinite(lengthscales) & (lengthscales > 0)).all():
        raise ValueError("The variance of a column is beyond floating point. Rescale the columns.")
    return Matern(lengthscales.tolist() if len(spreads) > 1 else float(lengthscales[0]), _USUAL)


class Learned(NamedTuple):
    search: KernelSearch
    optimum: Optimum
    blocks: list[Minibatch]

    @property
    def kernel(self) -> Kernel:
        return self.search.family.kernel(self.search.moves(self.optimum.theta))


@dataclass
class Search:
    """The arguments of a Gaussian process that bear on learning, and the rows.

    Attributes:
        complete: Whether these are all the training rows, and the fit is exact.
    """

    rows: Rows
    fixed: Iterable[str]
    optimizer: Any
    restarts: int
    rng: np.random.RandomState
    runtime: Runtime
    complete: bool

    def learn(self, kernel: Kernel, objective: Objective, any_smoothness: bool = False) -> Learned:
        """For Gramian's kernels. `any_smoothness` is for `default_kernel`."""
        kernel = kernel._recentred(self.rows) if objective.intercept else kernel
        pilots = blocks = self._blocks(kernel, whole=False)
        if sum(len(block.rows) for block in blocks) > _PILOTS * _PILOT_ROWS:
            size = min(_PILOT_ROWS, len(blocks[0].rows))
            pilots = self._neighbourhoods(kernel, _PILOTS, size, seed=0)
        search = self._search(kernel, objective)
        starts, optimum = search.starts(pilots[0]), None
        if any_smoothness:
            search, optimum = self._smoothness(search, starts[-1], pilots)
            starts = [optimum.theta]
        if optimum is None or pilots is not blocks or self.restarts:
            noises = self.rng.standard_normal((self.restarts, len(starts[0])))
            starts += list(starts[0] + 1.5 * noises)
            optimum = search.minimise(starts, blocks, _STEPS, self.optimizer)
        return Learned(search, optimum, blocks)

    def _search(self, kernel: Kernel, objective: Objective) -> KernelSearch:
        family = KernelFamily(kernel, self.rows, self.runtime, self.fixed)
        return KernelSearch(
            family,
            Prior.over(family.parameters, _WIDTH, _OWN_WIDTH),
            objective,
            alpha=0.0 if objective.noise == 0 else None,
            penalty_width=_WIDTH if objective.noise is None else math.inf,
            may_vanish=True,
        )

    def _smoothness(
        self, usual: KernelSearch, start: Floats, blocks: list[Minibatch]
    ) -> tuple[KernelSearch, Optimum]:
        """Go smoother, or else rougher, for as long as the likelihood rises."""
        lengthscale = usual.family.parameters.kernel.get_params()["lengthscale"]
        search, best = usual, usual.minimise([start], blocks, _STEPS, self.optimizer)
        for side in _OTHERS:
            for nu in side:
                kernel = RBF(lengthscale) if nu == math.inf else Matern(lengthscale, nu)
                other = self._search(kernel, usual.objective)
                # Lengthscales that suit one smoothness can be far too long for another.
                nearer = min(best.theta, start, key=lambda at: other.evaluate(at, blocks[0])[0])
                optimum = other.minimise([nearer], blocks, _STEPS, self.optimizer)
                if optimum.cost > best.cost - _LEAD:
                    break
                search, best = other, optimum
            if search is not usual:
                break
        return search, best

    def foreign(self, spec: Any, density: Callable[[Indices], Density], **options: Any) -> Process:
        """For scikit-learn's kernels, which say what is learned. `options` go to L-BFGS-B."""
        from gramian.learning.foreign import family_of

        family = family_of(spec)
        theta, settled = family.start, True
        if self.optimizer is not None and len(theta):
            chosen = self._blocks(family.at(theta, self.rows)[0], self.complete)
            blocks = [(self.rows[at], density(at)) for at, *_ in chosen]
            theta, _, settled = family.maximise(
                blocks, self.runtime, self.optimizer, self.restarts, self.rng, **options
            )
        return Process(spec.clone_with_theta(theta), *family.at(theta, self.rows), settled)

    def _blocks(self, kernel: Kernel, whole: bool) -> list[Minibatch]:
        """All the rows at once if they are few or `whole` asks for it, else some neighbourhoods."""
        count, runtime = self.rows.shape[0], self.runtime
        blocks, at_once = [Minibatch(np.arange(count))], 1
        if not whole and count > _affordable(_WHOLE_ROWS, runtime.spare):
            # Half of the memory is left for the sample that the blocks are drawn from.
            at_once = min(_BLOCKS, runtime.threads)
            size = _affordable(_BLOCK_ROWS, runtime.spare // (2 * at_once))
            blocks = self._neighbourhoods(kernel, _BLOCKS, size, self.rng.randint(2**31))
        size = len(blocks[0].rows)
        job = f"Learning the kernel from {size:,} rows at a time"
        runtime.require(at_once * BYTES_FOR_ENTRY * size**2, job, ", or pass optimizer=None")
        return blocks

    def _neighbourhoods(self, kernel: Kernel, count: int, size: int, seed: int) -> list[Minibatch]:
        source = Neighbourhoods(self.rows.shape[0], size, np.random.default_rng(seed))
        drawn = source.draw(lambda: KernelGram(kernel, self.rows, None, self.runtime), count)
        return [Minibatch(batch.rows) for batch in drawn]


class Process(NamedTuple):
    """A prior, up to the mean and the scale of the targets.

    Attributes:
        shown: The kernel as the user gave it: scikit-learn's stays scikit-learn's.
        white: The variance of the noise that new rows have too.
        settled: Whether learning came to rest.
    """

    shown: Any
    kernel: Kernel
    white: float = 0.0
    settled: bool = True


def _affordable(rows: int, memory: int) -> int:
    return min(rows, max(_FEWEST_BLOCK_ROWS, math.isqrt(memory // BYTES_FOR_ENTRY)))
