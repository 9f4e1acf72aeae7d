"""The search for a kernel's parameters and the ridge penalty that goes with them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

import numpy as np
import scipy.optimize

from gramian.gram import KernelGram
from gramian.kernels import Kernel
from gramian.learning.batches import Minibatch, Neighbourhoods
from gramian.learning.buffers import Buffers
from gramian.learning.descent import adam
from gramian.learning.families import KernelFamily
from gramian.learning.objectives import BatchRidge
from gramian.learning.prior import Prior
from gramian.runtime import Floats, Indices, Runtime

# A step averages this many minibatches whatever the number of threads, so that results repeat.
_BATCHES_IN_STEP = 2
_BATCHES_AT_ONCE = 32
_FARTHEST = 20.0
# Relative to the mean of k(x, x): the penalties to start from, and the least that the rounding of
# float64 and of float32 leaves meaningful.
_FIRST_PENALTIES = 10.0 ** np.arange(1, -8, -1)
_LEAST_PENALTY = (1e-11, 1e-5)
_MOST_PENALTY = 1e4


def bytes_needed(size: int, features: int = 0) -> int:
    """For minibatches of this many rows and features."""
    return _BATCHES_IN_STEP * size * (64 * size + 16 * features)


class Found(NamedTuple):
    """A learned kernel and penalty.

    Attributes:
        settled: False if a full-batch search ran out of steps.
        steps: How many were taken before the deadline, or all that were allowed.
    """

    kernel: Kernel
    alpha: float
    settled: bool
    steps: int = 0


@dataclass
class KernelSearch:
    """Theta holds a state of the prior, and last the log of the penalty over k(x, x).

    Args:
        objectives: Names of methods of `BatchRidge`, whose mean is minimised.
        alpha: The penalty, if it is not to be learned.
        groups: Rows with one number are left out together.
        weights: As for `BatchRidge`.
    """

    family: KernelFamily
    prior: Prior
    targets: Floats
    objectives: Sequence[str]
    runtime: Runtime
    alpha: float | None = None
    groups: Indices | None = None
    weights: Floats | None = None

    def __post_init__(self) -> None:
        self._least_penalty = _LEAST_PENALTY[self.family.single]
        self._population = len(self.targets)

    def run(
        self,
        batches: Neighbourhoods,
        steps: int,
        rng: np.random.Generator,
        allowance: Callable[[], float] | None = None,
    ) -> Found:
        """By L-BFGS if a minibatch holds every row and nothing is drawn, else by Adam.

        Adam takes fewer steps if it has to, so as to end within the seconds that `allowance` gives.
        That is asked after the first step, which may have had to load and compile code.
        """
        self._population, first, buffers = batches.population, batches.first(), Buffers()
        theta, settled, taken = self._start(first, buffers), True, steps
        with self.runtime.progress("Learning the kernel") as report:
            if batches.whole and not self.prior.pooled and allowance is None:
                theta, settled = self._minimise(theta, first, steps, report, buffers)
            else:
                schedule, taken = _schedule(steps, allowance, report), 0
                for guess in adam(self._gradients(batches, rng, buffers), theta, schedule):
                    theta, taken = guess, taken + 1
        moves = self._moves(theta)
        matrix = self.family.gram(moves, first.rows, buffers).matrix
        return Found(self.family.kernel(moves), self._penalty(theta, matrix), settled, taken)

    def evaluate(
        self,
        theta: Floats,
        batch: Minibatch,
        draw: Floats | float = 0.0,
        buffers: Buffers | None = None,
        usual: Floats | float = 0.0,
    ) -> tuple[float, Floats, Floats | float]:
        """The objective on these rows, its gradient, and each objective's next `usual`.

        It is infinite where A is indefinite.
        """
        buffers = buffers or Buffers()
        matrix, gradient = self.family.gram(self._moves(theta, draw), batch.rows, buffers)
        alpha, trace = self._penalty(theta, matrix), float(matrix.trace())
        try:
            value, weights, by_penalty, usual = self._score(matrix, alpha, batch, buffers, usual)
        except np.linalg.LinAlgError:
            return np.inf, np.append(np.zeros(len(theta) - 1), -1.0), usual
        # The penalty is tied to the diagonal, so that it cannot sink below what rounding allows.
        weights.flat[:: len(weights) + 1] += by_penalty / trace
        slope = self.prior.chain(theta[:-1], draw, gradient(weights))
        cost, pull = self.prior.cost(theta[:-1])
        above_floor = 1 / (1 + self._least_penalty * np.exp(-theta[-1]))
        slope = np.append(slope + pull / self._population, by_penalty * above_floor)
        return value + cost / self._population, slope, usual

    def _score(
        self,
        matrix: Floats,
        alpha: float,
        batch: Minibatch,
        buffers: Buffers,
        usual: Floats | float = 0.0,
    ) -> tuple[float, Floats, float, Floats]:
        """The objective, its derivatives by the matrix and by log alpha, and the next `usual`."""
        rows, scored, ahead = batch
        groups = None if self.groups is None else self.groups[rows]
        if ahead and scored:
            groups = (np.arange(len(rows)) < scored).astype(np.intp)
        shares = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        ridge = BatchRidge(matrix, alpha, self.targets[rows], groups, scored, shares, buffers)
        count = len(self.objectives)
        pairs = zip(self.objectives, np.broadcast_to(usual, count).tolist(), strict=True)
        scores = [getattr(ridge, name)(own) for name, own in pairs]
        values, (weights, *others), totals = zip(*scores, strict=True)
        for other in others:
            weights += other
        weights /= count
        by_penalty = 0.0 if self.alpha else alpha * float(weights.diagonal() @ (1 / shares))
        return sum(values) / count, weights, by_penalty, np.array(totals)

    def _moves(self, theta: Floats, draw: Floats | float = 0.0) -> Floats:
        return self.prior.moves(theta[:-1], draw).clip(-_FARTHEST, _FARTHEST)

    def _penalty(self, theta: Floats, matrix: Floats) -> float:
        share = self._least_penalty + np.exp(theta[-1])
        return self.alpha or float(share * matrix.diagonal().mean(dtype=float))

    def _start(self, batch: Minibatch, buffers: Buffers) -> Floats:
        theta = np.append(self.prior.start(), 0)
        moves = self._moves(theta)
        matrix = self.family.gram(moves, batch.rows, buffers).matrix
        if not (scale := float(matrix.diagonal().mean())) > 0:
            kernel = self.family.kernel(moves)
            raise ValueError(f"k(x, x) is not positive for {kernel}, so it cannot be learned.")
        usable = _FIRST_PENALTIES[self._least_penalty < _FIRST_PENALTIES]
        values = {}
        for penalty in [self.alpha / scale] if self.alpha else usable:
            try:
                values[penalty] = self._score(matrix.copy(), penalty * scale, batch, buffers)[0]
            except np.linalg.LinAlgError:
                break
        if not values:
            raise ValueError(
                f"K + alpha I is not positive definite for {self.family.kernel(moves)}. Raise "
                "alpha, or see check_psd."
            )
        # Where a small penalty is no better than a larger one, the objective is flat in it, and
        # a search from there would never move it.
        best = min(values.values())
        theta[-1] = np.log(max(key for key, value in values.items() if value < best + 0.02))
        return theta

    def _gradients(
        self, batches: Neighbourhoods, rng: np.random.Generator, buffers: Buffers
    ) -> Callable[[Floats], Floats]:
        """A function that gives the gradient on the next minibatches."""
        waiting: list[Minibatch] = []
        usual, family = np.zeros(len(self.objectives)), self.family
        more = [
            Buffers() if self.runtime.threads > 1 else buffers for _ in range(1, _BATCHES_IN_STEP)
        ]

        def gram(theta: Floats) -> KernelGram:
            kernel = family.kernel(self._moves(theta))
            return KernelGram(kernel, family.rows, None, self.runtime, family.single)

        def gradient(theta: Floats) -> Floats:
            if not waiting:
                waiting.extend(batches.draw(lambda: gram(theta), _BATCHES_AT_ONCE))
            if batches.whole:
                usual[:] = 0
            # Opposite draws cancel most of each other's noise.
            draw = rng.standard_normal(self.prior.pooled)
            jobs = [
                (waiting.pop(), (-1) ** i * draw, own) for i, own in enumerate([buffers, *more])
            ]
            results = self.runtime.map(lambda job: self.evaluate(theta, *job, usual), jobs)
            _, slopes, totals = zip(*results, strict=True)
            usual[:] = np.mean(totals, axis=0)
            return np.asarray(np.mean(slopes, axis=0))

        return gradient

    def _minimise(
        self,
        theta: Floats,
        batch: Minibatch,
        steps: int,
        report: Callable[[float], None],
        buffers: Buffers,
    ) -> tuple[Floats, bool]:
        seen: list[float] = []

        def evaluate(theta: Floats) -> tuple[float, Floats]:
            value, slope, _ = self.evaluate(theta, batch, buffers=buffers)
            seen.append(value if np.isfinite(value) else seen[0] + 1)
            report(len(seen) / steps)
            return seen[-1], slope

        penalties = np.log([self._least_penalty, _MOST_PENALTY])
        bounds = [(-_FARTHEST, _FARTHEST)] * (len(theta) - 1) + [tuple(penalties)]
        options = {"maxiter": steps, "ftol": 1e-6, "maxcor": 30}
        result = scipy.optimize.minimize(
            evaluate, theta, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return np.asarray(result.x), result.status != 1


def _schedule(
    steps: int, allowance: Callable[[], float] | None, report: Callable[[float], None]
) -> Iterator[float]:
    """The share of the search that is done: of its steps, or of its time if that is more."""
    if allowance and not allowance():
        return
    yield 0.0
    start, seconds = monotonic(), allowance() if allowance else np.inf
    for step in range(1, steps):
        if (spent := monotonic() - start) >= seconds:
            return
        report(done := max(step / steps, spent / seconds))
        yield done
