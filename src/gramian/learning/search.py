"""The search for a kernel's parameters and the ridge penalty that goes with them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.optimize

from gramian.data.rows import Rows
from gramian.gram import KernelGram
from gramian.kernels import Kernel
from gramian.learning.descent import adam, inner_rows, neighbourhoods
from gramian.learning.objectives import BatchRidge
from gramian.learning.parameters import Parameters
from gramian.learning.prior import Prior
from gramian.runtime import Floats, Indices, Runtime

# A step averages this many batches whatever the number of threads, so that results repeat.
_BATCHES_IN_STEP = 2
_BATCHES_AT_ONCE = 32
_FARTHEST = 20.0
# Relative to the mean of k(x, x): the penalties to start from, and the least that the rounding of
# float64 and of float32 leaves meaningful.
_FIRST_PENALTIES = 10.0 ** np.arange(1, -8, -1)
_LEAST_PENALTY = (1e-11, 1e-5)
_MOST_PENALTY = 1e4


def bytes_needed(size: int) -> int:
    """For batches of this size."""
    return _BATCHES_IN_STEP * 48 * size**2


class Found(NamedTuple):
    """`settled` is false if a full-batch search ran out of steps."""

    kernel: Kernel
    alpha: float
    settled: bool


@dataclass
class KernelSearch:
    """Theta holds a state of the prior, and last the log of the penalty over k(x, x).

    Args:
        objectives: Names of methods of `BatchRidge`, whose mean is minimised.
        alpha: The penalty, if it is not to be learned.
        groups: Rows with one number are left out together.
        single: Whether float32 is welcome.
    """

    parameters: Parameters
    prior: Prior
    rows: Rows
    targets: Floats
    objectives: Sequence[str]
    runtime: Runtime
    alpha: float | None = None
    groups: Indices | None = None
    single: bool = False

    def run(self, size: int, steps: int, rng: np.random.Generator) -> Found:
        """By L-BFGS if a batch of this size holds every row and nothing is drawn, else by Adam."""
        count = len(self.targets)
        first = np.sort(rng.choice(count, size, replace=False))
        theta, settled = self._start(first), True
        with self.runtime.progress("Learning the kernel") as report:
            if size == count and not self.prior.pooled:
                theta, settled = self._minimise(theta, first, steps, report)
            else:
                theta = self._descend(theta, size, steps, rng, report)
        gram = self._gram(self._moves(theta), first)
        return Found(gram.kernel, self._penalty(theta, gram), settled)

    def evaluate(
        self,
        theta: Floats,
        batch: Indices,
        draw: Floats | float = 0.0,
        usual: Floats | float = 0.0,
    ) -> tuple[float, Floats, Floats | float]:
        """The objective on these rows, its gradient, and each objective's next `usual`.

        It is infinite where A is indefinite.
        """
        moves = self._moves(theta, draw)
        gram = self._gram(moves, batch)
        alpha = self._penalty(theta, gram)
        try:
            value, weights, usual = self._objective(gram.dense(), alpha, batch, usual)
        except np.linalg.LinAlgError:
            return np.inf, np.append(np.zeros(len(theta) - 1), -1.0), usual
        by_penalty = 0.0 if self.alpha else alpha * float(weights.trace())
        # The penalty is tied to the diagonal, so that it cannot sink below what rounding allows.
        weights.flat[:: len(batch) + 1] += by_penalty / gram.diag().sum()
        slope = self.parameters.chain(moves, gram.gradient(weights))
        slope = self.prior.chain(theta[:-1], draw, slope)
        cost, pull = self.prior.cost(theta[:-1])
        count = len(self.targets)
        slope = np.append(slope + pull / count, by_penalty * self._above_floor(theta))
        return value + cost / count, slope, usual

    def _objective(
        self, matrix: Floats, alpha: float, batch: Indices, usual: Floats | float = 0.0
    ) -> tuple[float, Floats, Floats]:
        groups = None if self.groups is None else self.groups[batch]
        scored = inner_rows(len(batch), len(self.targets))
        ridge = BatchRidge(matrix, alpha, self.targets[batch], groups, scored)
        count = len(self.objectives)
        pairs = zip(self.objectives, np.broadcast_to(usual, count).tolist(), strict=True)
        scores = [getattr(ridge, name)(own) for name, own in pairs]
        values, weights, totals = zip(*scores, strict=True)
        return sum(values) / count, sum(weights[1:], weights[0]) / count, np.array(totals)

    def _moves(self, theta: Floats, draw: Floats | float = 0.0) -> Floats:
        return self.prior.moves(theta[:-1], draw).clip(-_FARTHEST, _FARTHEST)

    def _gram(self, moves: Floats, batch: Indices | slice) -> KernelGram:
        kernel = self.parameters.at(moves)
        return KernelGram(kernel, self.rows[batch], None, self.runtime, self.single)

    def _penalty(self, theta: Floats, gram: KernelGram) -> float:
        share = _LEAST_PENALTY[self.single] + np.exp(theta[-1])
        return self.alpha or float(share * gram.diag().mean())

    def _above_floor(self, theta: Floats) -> float:
        return float(1 / (1 + _LEAST_PENALTY[self.single] * np.exp(-theta[-1])))

    def _start(self, batch: Indices) -> Floats:
        theta = np.append(self.prior.start(), 0)
        gram = self._gram(self._moves(theta), batch)
        matrix, scale = gram.dense(), gram.diag().mean()
        if not scale > 0:
            raise ValueError(f"k(x, x) is not positive for {gram.kernel}, so it cannot be learned.")
        usable = _FIRST_PENALTIES[_LEAST_PENALTY[self.single] < _FIRST_PENALTIES]
        values = {}
        for penalty in [self.alpha / scale] if self.alpha else usable:
            try:
                values[penalty] = self._objective(matrix.copy(), penalty * scale, batch)[0]
            except np.linalg.LinAlgError:
                break
        if not values:
            raise ValueError(
                f"K + alpha I is not positive definite for {gram.kernel}. Raise alpha, or see "
                "check_psd."
            )
        # Where a small penalty is no better than a larger one, the objective is flat in it, and
        # a search from there would never move it.
        best = min(values.values())
        theta[-1] = np.log(max(key for key, value in values.items() if value < best + 0.02))
        return theta

    def _descend(
        self,
        theta: Floats,
        size: int,
        steps: int,
        rng: np.random.Generator,
        report: Callable[[float], None],
    ) -> Floats:
        waiting: list[Indices] = []
        uses, usual = np.zeros(len(self.targets), np.intp), np.zeros(len(self.objectives))

        def gradient(theta: Floats) -> Floats:
            if size == len(self.targets):
                waiting.extend([np.arange(size)] * _BATCHES_IN_STEP)
                usual[:] = 0
            elif not waiting:
                gram = self._gram(self._moves(theta), slice(None))
                waiting.extend(neighbourhoods(gram, size, _BATCHES_AT_ONCE, uses, rng))
            # Opposite draws cancel most of each other's noise.
            draw = rng.standard_normal(self.prior.pooled)
            jobs = [(waiting.pop(), (-1) ** turn * draw) for turn in range(_BATCHES_IN_STEP)]
            results = self.runtime.map(lambda job: self.evaluate(theta, *job, usual), jobs)
            _, slopes, totals = zip(*results, strict=True)
            usual[:] = np.mean(totals, axis=0)
            return np.asarray(np.mean(slopes, axis=0))

        for step, reached in enumerate(adam(gradient, theta, steps)):
            theta = reached
            report(step / steps)
        return theta

    def _minimise(
        self, theta: Floats, batch: Indices, steps: int, report: Callable[[float], None]
    ) -> tuple[Floats, bool]:
        seen: list[float] = []

        def evaluate(theta: Floats) -> tuple[float, Floats]:
            value, slope, _ = self.evaluate(theta, batch)
            seen.append(value if np.isfinite(value) else seen[0] + 1)
            report(len(seen) / steps)
            return seen[-1], slope

        penalties = np.log([_LEAST_PENALTY[self.single], _MOST_PENALTY])
        bounds = [(-_FARTHEST, _FARTHEST)] * (len(theta) - 1) + [tuple(penalties)]
        options = {"maxiter": steps, "ftol": 1e-6, "maxcor": 30}
        result = scipy.optimize.minimize(
            evaluate, theta, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return np.asarray(result.x), result.status != 1
