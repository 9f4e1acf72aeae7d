"""The search for a kernel's parameters and the ridge penalty that goes with them.

It serves the Auto models, `learn_kernel` and the Gaussian processes, for which the penalty is the
variance of the noise over that of the signal.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from gramian.gram import KernelGram
from gramian.kernels import Kernel
from gramian.learning.batches import Minibatch, Neighbourhoods
from gramian.learning.buffers import Buffers
from gramian.learning.descent import Optimum, adam, minimise
from gramian.learning.families import KernelFamily
from gramian.learning.objectives import Objective
from gramian.learning.prior import Prior, student
from gramian.runtime import Floats

# A step averages this many minibatches whatever the number of threads, so that results repeat.
_BATCHES_IN_STEP = 2
_BATCHES_AT_ONCE = 32
_FARTHEST = 20.0
# The logarithms of the other factors that the lengthscales are tried at, on about so many rows.
_STRETCHES, _TRIAL_ROWS = (-4.8, -3.6, -2.4, -1.2, 1.6), 256
# Relative to the mean of k(x, x): the bounds of the penalty, and the jitter that the rounding of
# float64 and of float32 calls for.
_PENALTY_BOUNDS = 1e-12, 1e4
_JITTER = 1e-11, 1e-5
_USUAL_PENALTY = 0.1
# Products of smaller entries would be subnormal in float32, and slow.
_LEAST_ENTRY = 1e-9
# With more rows than this, L-BFGS ends once so many steps have together gained so little in log
# likelihood; one standard error of a parameter is worth 0.5. Float32 is then close enough, up to
# this condition number.
_EXACT_ROWS, _PATIENCE, _ENOUGH, _SINGLE_CONDITION = 300, 2, 0.5, 3e5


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

    If the objective knows the noise, that last entry is in units of it.

    Args:
        alpha: The penalty, if it is not to be learned.
        single: Whether every matrix is in float32, at the price of a larger jitter.
        penalty_width: Of the prior on the logarithm of the penalty.
        may_vanish: Whether a kernel that is 0 on these rows is fine, as there is noise to learn.
    """

    family: KernelFamily
    prior: Prior
    objective: Objective
    alpha: float | None = None
    single: bool = False
    penalty_width: float = math.inf
    may_vanish: bool = False

    def __post_init__(self) -> None:
        self._runtime, self._unit = self.family.runtime, float(self.objective.noise or 1)
        # The objective is a mean over so many numbers, and the prior counts once.
        self._observations = len(self.objective.targets)
        self._rough = False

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
        self._observations, first, buffers = batches.population, batches.first(), Buffers()
        settled, taken = True, steps
        if self.prior.stretch.any():
            near = Neighbourhoods(batches.count, min(batches.size, _TRIAL_ROWS), rng)
            starts = self.starts(near.draw(lambda: self._gram(np.zeros(self.prior.size + 1)), 1)[0])
        else:
            starts = self.starts(first)
        theta = starts[-1]
        if batches.whole and not self.prior.pooled and allowance is None:
            theta, _, settled = self.minimise(starts, [first], steps)
        else:
            with self._runtime.progress("Learning the kernel") as report:
                schedule, taken = _schedule(steps, allowance, report), 0
                for guess in adam(self._gradients(batches, rng, buffers), theta, schedule):
                    theta, taken = guess, taken + 1
        matrix = self.family.gram(self.moves(theta), first.rows, self.single, buffers).matrix
        alpha = self.alpha or sum(self.penalties(theta, matrix))
        return Found(self.family.kernel(self.moves(theta)), alpha, settled, taken)

    def moves(self, theta: Floats, draw: Floats | float = 0.0) -> Floats:
        return self.prior.moves(theta[:-1], draw).clip(-_FARTHEST, _FARTHEST)

    def penalties(self, theta: Floats, matrix: Floats) -> tuple[float, float]:
        """The jitter, and alpha. Both are tied to the diagonal, as rounding is."""
        size = float(matrix.diagonal().mean(dtype=float)) or 1.0
        learned = self._unit * math.exp(theta[-1]) * size
        return _JITTER[self.single] * size, learned if self.alpha is None else self.alpha

    def variances(self, theta: Floats, batch: Minibatch) -> tuple[float, float, float]:
        """The `penalties`, and the variance of the signal that the likelihood gives them."""
        matrix = self.family.gram(self.moves(theta), batch.rows).matrix
        jitter, alpha = self.penalties(theta, matrix)
        matrix.flat[:: len(matrix) + 1] += jitter
        (squares,) = self.objective(matrix, alpha, batch, Buffers()).usual
        entries = (len(matrix) - self.objective.intercept) * self.objective.targets.shape[1]
        return jitter, alpha, squares / entries

    def evaluate(
        self,
        theta: Floats,
        batch: Minibatch,
        draw: Floats | float = 0.0,
        buffers: Buffers | None = None,
        usual: Floats | float = 0.0,
    ) -> tuple[float, Floats, Floats | float]:
        """The objective and the prior on these rows, the gradient, and the next `usual`.

        It is infinite where A is indefinite.
        """
        buffers, single = buffers or Buffers(), self._in_single(theta, batch)
        matrix, gradient = self.family.gram(self.moves(theta, draw), batch.rows, single, buffers)
        (jitter, alpha), trace = self.penalties(theta, matrix), float(matrix.trace())
        step = len(matrix) + 1
        matrix.flat[::step] += jitter
        if single:
            matrix += _LEAST_ENTRY * trace / len(matrix)
        try:
            value, weights, usual, by_penalty = self.objective(matrix, alpha, batch, buffers, usual)
        except np.linalg.LinAlgError:
            return np.inf, np.append(np.zeros(len(theta) - 1), -1.0), usual
        by_penalty *= self.alpha is None
        weights.flat[::step] += (by_penalty + jitter * weights.trace(dtype=float)) / (
            trace or np.inf
        )
        slope = np.append(self.prior.chain(theta[:-1], draw, gradient(weights)), by_penalty)
        cost, pull = self.prior.cost(theta[:-1])
        more, last = student(theta[-1:] - math.log(_USUAL_PENALTY), self.penalty_width)
        share = 1 / self._observations
        return value + share * (cost + more), slope + share * np.append(pull, last), usual

    def _in_single(self, theta: Floats, batch: Minibatch) -> bool:
        if not self._rough or self.alpha is not None:
            return self.single
        heaviest = 1.0 if self.objective.weights is None else float(self.objective.weights.max())
        return len(batch.rows) * heaviest < _SINGLE_CONDITION * self._unit * math.exp(theta[-1])

    def starts(self, batch: Minibatch) -> list[Floats]:
        """The family's own kernel and, if it is better, that with longer or shorter lengthscales.

        A kernel that is much too wide takes all for noise, and no small step from there gains
        anything. Each start has the penalty that suits it.
        """
        states, buffers = [self.prior.start()], Buffers()
        usable = self.objective.penalties[_JITTER[self.single] < self.objective.penalties]
        if self.prior.stretch.any():

            def cost(stretch: float) -> float:
                state = stretch * self.prior.stretch
                values = self._values(state, usable[1:6:2], batch, buffers).values()
                return min(values, default=np.inf) + self.prior.cost(state)[0] / len(batch.rows)

            if best := min((0.0, *_STRETCHES), key=cost):
                states.append(best * self.prior.stretch)
        starts = []
        for state in states:
            if values := self._values(state, usable, batch, buffers):
                # Where a small penalty is no better than a larger one, the objective is flat in
                # it, and a search from there would never move it.
                enough = min(values.values()) + 0.02
                starts.append(np.append(state, max(k for k, v in values.items() if v < enough)))
        if not starts:
            raise ValueError(
                f"K + alpha I is not positive definite for {self.family.parameters.kernel}. Raise "
                "alpha, or see check_psd(kernel, X)."
            )
        return starts

    def _values(
        self, state: Floats, penalties: Floats, batch: Minibatch, buffers: Buffers
    ) -> dict[float, float]:
        """The objective by the logarithm of falling penalties, until A is indefinite."""
        theta, values = np.append(state, 0), {}
        matrix = self.family.gram(self.moves(theta), batch.rows, self.single).matrix
        if not ((size := matrix.diagonal().mean()) > 0 or (self.may_vanish and size == 0)):
            kernel = self.family.parameters.kernel
            raise ValueError(f"k(x, x) is not positive for {kernel}, so it cannot be learned.")
        for theta[-1] in np.log(penalties if self.alpha is None else [_USUAL_PENALTY]):
            (jitter, alpha), copy = self.penalties(theta, matrix), matrix.copy()
            copy.flat[:: len(copy) + 1] += jitter
            try:
                values[theta[-1]] = self.objective(copy, alpha, batch, buffers).value
            except np.linalg.LinAlgError:
                break
        return values

    def _gram(self, theta: Floats) -> KernelGram:
        kernel = self.family.kernel(self.moves(theta))
        return KernelGram(kernel, self.family.rows, None, self._runtime, self.single)

    def _gradients(
        self, batches: Neighbourhoods, rng: np.random.Generator, buffers: Buffers
    ) -> Callable[[Floats], Floats]:
        """A function that gives the gradient on the next minibatches."""
        waiting: list[Minibatch] = []
        usual, runtime = np.zeros(len(self.objective.names)), self._runtime
        more = [Buffers() if runtime.threads > 1 else buffers for _ in range(1, _BATCHES_IN_STEP)]

        def gradient(theta: Floats) -> Floats:
            if not waiting:
                waiting.extend(batches.draw(lambda: self._gram(theta), _BATCHES_AT_ONCE))
            if batches.whole:
                usual[:] = 0
            # Opposite draws cancel most of each other's noise.
            draw = rng.standard_normal(self.prior.pooled)
            jobs = [
                (waiting.pop(), (-1) ** i * draw, own) for i, own in enumerate([buffers, *more])
            ]
            results = runtime.map(lambda job: self.evaluate(theta, *job, usual), jobs)
            _, slopes, totals = zip(*results, strict=True)
            usual[:] = np.mean(totals, axis=0)
            return np.asarray(np.mean(slopes, axis=0))

        return gradient

    def minimise(
        self,
        starts: Sequence[Floats],
        blocks: Sequence[Minibatch],
        steps: int,
        optimizer: Any = None,
    ) -> Optimum:
        """The best optimum from these starts, of blocks that stay the same. Its cost is a total."""
        self._observations = sum(self.objective.targets[block.rows].size for block in blocks)
        size = self.family.parameters.kernel.diag(self.family.rows[blocks[0].rows]).mean()
        self._rough = sum(len(block.rows) for block in blocks) > _EXACT_ROWS and 1e-15 < size < 1e15
        bounds = np.array([(-_FARTHEST, _FARTHEST)] * self.prior.size + [np.log(_PENALTY_BOUNDS)])
        lone, costs, done = Buffers() if len(blocks) == 1 else None, [], itertools.count(1)

        def cost(theta: Floats) -> tuple[float, Floats]:
            report((count := next(done)) / (count + 20 * len(starts)))
            if lone:
                return self.evaluate(theta, blocks[0], buffers=lone)[:2]
            value, slope = self._runtime.total(lambda own: self.evaluate(theta, own)[:2], blocks)
            return value / len(blocks), slope / len(blocks)

        def watch(intermediate_result: Any) -> None:
            costs.append(intermediate_result.fun * self._observations)
            if self._rough and costs[-1 - _PATIENCE] - costs[-1] < _ENOUGH:
                raise StopIteration

        def descend(start: Floats) -> Optimum:
            costs[:] = [np.inf] * _PATIENCE
            options = {"maxiter": steps, "ftol": 1e-6, "maxcor": 30, "maxls": 10}
            return minimise(cost, start, bounds, optimizer, callback=watch, options=options)

        with self._runtime.progress("Learning the kernel") as report:
            best = min(map(descend, starts), key=lambda optimum: optimum.cost)
        return best._replace(cost=best.cost * self._observations)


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
