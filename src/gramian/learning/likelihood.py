"""A Gaussian process's covariance by maximum marginal likelihood."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gramian.data.rows import Rows
from gramian.gram import KernelGram
from gramian.kernels import Kernel
from gramian.learning.parameters import Parameters
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.inverses import ExplicitInverse
from gramian.solvers.pivoting import Indefinite

# Above this many rows the likelihood is that of so many blocks of so many rows.
WHOLE_ROWS, _BLOCKS, _BLOCK_ROWS = 2000, 8, 500
# A tight memory limit makes the blocks smaller, down to this.
_FEWEST_BLOCK_ROWS = 100
_NEIGHBOUR_SHARE = 0.75
# The logarithm of the most that a parameter may be multiplied or divided by.
_FARTHEST = 16.0
# Noise is at least this share of the signal, which rounding could not tell from less.
_JITTER = 1e-10
_FIRST_NOISES = 10.0 ** np.arange(1, -7, -1)
_FIRST_ROWS = 400
# A few dozen rows would be overfitted by the likelihood alone, and get intervals far too narrow.
# So the logarithms of the parameters have Student's priors, whose tails give way to evidence.
_FREEDOM, _KERNEL_WIDTH, _NOISE_WIDTH, _USUAL_NOISE = 4.0, 1.25, 1.5, 0.1

# From the derivative by a covariance matrix, which it may overwrite, to that by theta.
PullBack = Callable[[Floats], Floats]


def bytes_needed(size: int) -> int:
    return 48 * size**2


def rows_at_once(runtime: Runtime) -> int:
    """The most whose likelihood is both quick and within the memory limit."""
    return min(WHOLE_ROWS, max(_FEWEST_BLOCK_ROWS, math.isqrt(runtime.spare // bytes_needed(1))))


class Covariance(NamedTuple):
    """signal * kernel, plus `white` noise on the diagonal."""

    kernel: Kernel
    signal: float
    white: float


class Family:
    """Covariances as a function of theta.

    Attributes:
        bounds: A row with the least and the most of each entry of theta.
        options: For SciPy's L-BFGS-B.
    """

    start: Floats
    bounds: Floats
    options: dict[str, Any]

    def at(self, theta: Floats, rows: Rows) -> Covariance:
        raise NotImplementedError

    def matrix(self, theta: Floats, rows: Rows, runtime: Runtime) -> tuple[Floats, PullBack]:
        raise NotImplementedError

    def restart(self, rng: np.random.RandomState) -> Floats:
        raise NotImplementedError

    def log_prior(self, theta: Floats) -> tuple[float, Floats]:
        """Up to a constant, and its gradient."""
        return 0.0, np.zeros(len(theta))


class Block(NamedTuple):
    """`noise` is each row's known variance."""

    rows: Rows
    targets: Floats
    noise: Floats

    def part(self, chosen: Indices) -> Block:
        return Block(self.rows[chosen], self.targets[chosen], self.noise[chosen])


class Scaled(Family):
    """Theta moves a kernel's parameters, the log of the signal and, if `noisy`, of the noise."""

    def __init__(
        self, kernel: Kernel, fixed: Iterable[str], noisy: bool, block: Block, runtime: Runtime
    ) -> None:
        self._parameters, self._noisy = Parameters(kernel, fixed), noisy
        first = block.part(np.arange(0, len(block.noise), -(-len(block.noise) // _FIRST_ROWS)))
        self.start = np.r_[np.zeros(self._parameters.size), self._first(first, runtime)]
        self.bounds = self.start[:, None] + [-_FARTHEST, _FARTHEST]
        self.bounds[self._parameters.size :] += [-_FARTHEST / 2, 0]
        self.options = {"ftol": 1e-7, "maxcor": 30, "maxiter": 500}

    def _first(self, block: Block, runtime: Runtime) -> Floats:
        """The signal and the noise that suit the kernel as it is given."""
        matrix = KernelGram(self._parameters.kernel, block.rows, None, runtime).block()
        size = np.abs(matrix.diagonal()).mean() or 1.0
        values, vectors = runtime.eigh(matrix)
        squares = np.square(vectors.T @ (block.targets - block.targets.mean(0))).mean(1)
        tried = []
        for noise in size * _FIRST_NOISES[size * _FIRST_NOISES > -2 * values[-1]]:
            signal = np.mean(squares / (values + noise)) + 1e-12 / size
            tried.append((np.log(signal * (values + noise)).mean(), signal, signal * noise))
        if not tried:
            raise Indefinite
        # Where less noise is no better, the likelihood is flat in it, and would never move it.
        best = next(own for own in tried if own[0] < min(tried)[0] + 0.04)
        return np.log(best[1 : 2 + self._noisy])

    def _split(self, theta: Floats) -> tuple[Floats, float, float]:
        moves, scales = np.split(theta, [self._parameters.size])
        return moves, float(np.exp(scales[0])), float(np.exp(scales[1:]).sum())

    def at(self, theta: Floats, rows: Rows) -> Covariance:
        moves, signal, noise = self._split(theta)
        kernel = self._parameters.at(moves)
        return Covariance(kernel, signal, noise + _JITTER * signal * kernel.diag(rows).mean())

    def matrix(self, theta: Floats, rows: Rows, runtime: Runtime) -> tuple[Floats, PullBack]:
        moves, signal, noise = self._split(theta)
        gram = KernelGram(self._parameters.at(moves), rows, None, runtime)
        plain, step = gram.block(), gram.shape[0] + 1
        matrix = signal * plain
        matrix.flat[::step] += noise + _JITTER * matrix.diagonal().mean()

        def pull_back(weights: Floats) -> Floats:
            trace = weights.trace()
            weights.flat[::step] += _JITTER * trace / len(weights)
            slopes = signal * self._parameters.chain(moves, gram.gradient(weights))
            return np.r_[slopes, signal * np.vdot(weights, plain), [noise * trace] * self._noisy]

        return matrix, pull_back

    def restart(self, rng: np.random.RandomState) -> Floats:
        return self.start + 1.5 * rng.standard_normal(len(self.start))

    def log_prior(self, theta: Floats) -> tuple[float, Floats]:
        """For standardised targets. The signal has none."""
        size, noisy = self._parameters.size, self._noisy
        offsets = theta - np.r_[np.zeros(size + 1), [np.log(_USUAL_NOISE)] * noisy]
        reach = _FREEDOM * np.square([_KERNEL_WIDTH] * size + [np.inf] + [_NOISE_WIDTH] * noisy)
        value = -(_FREEDOM + 1) / 2 * np.log1p(offsets**2 / reach).sum()
        return float(value), -(_FREEDOM + 1) * offsets / (reach + offsets**2)


def log_density(matrix: Floats, block: Block, intercept: bool) -> tuple[float, Floats]:
    """Of the targets, summed over them, and its derivative by their covariance `matrix`.

    With an intercept it is the density of their contrasts. The matrix is overwritten.
    """
    size, count = block.targets.shape
    matrix.flat[:: size + 1] += block.noise
    inverse = ExplicitInverse(matrix, np.full(size, intercept / np.sqrt(size)))
    coef, weights = inverse(block.targets), inverse.matrix
    constant = inverse.log_determinant + (size - intercept) * np.log(2 * np.pi)
    weights *= -count / 2
    weights += np.dot(coef, coef.T / 2, out=matrix)
    return -float(np.vdot(block.targets, coef) + count * constant) / 2, weights


@dataclass
class Likelihood:
    """Of blocks of rows that are taken to be independent."""

    family: Family
    blocks: list[Block]
    intercept: bool
    runtime: Runtime

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        """Its logarithm and gradient. It is -inf where a covariance is not positive definite."""

        def of(block: Block) -> tuple[float, Floats]:
            matrix, pull_back = self.family.matrix(theta, block.rows, self.runtime)
            try:
                value, weights = log_density(matrix, block, self.intercept)
            except np.linalg.LinAlgError:
                return -np.inf, np.zeros(len(theta))
            return value, pull_back(weights)

        lone = len(self.blocks) == 1
        value, gradient = of(self.blocks[0]) if lone else self.runtime.total(of, self.blocks)
        return value, gradient

    def maximise(
        self, optimizer: Any, restarts: int, rng: np.random.RandomState
    ) -> tuple[Floats, float, bool]:
        """The most probable theta, its log likelihood, and whether the search came to rest there.

        `optimizer` is a name for L-BFGS-B, or a function as scikit-learn's Gaussian process takes.
        """
        import scipy.optimize

        family, seen = self.family, [0.0]

        def cost(theta: Floats, eval_gradient: bool = True) -> Any:
            value, gradient = map(np.add, self(theta), family.log_prior(theta))
            # A line search can step back from a high value, but not from an infinite one.
            seen.append(-value if np.isfinite(value) else max(seen) + abs(max(seen)) + 1)
            report(len(seen) / (len(seen) + 20 * (1 + restarts)))
            return (seen[-1], -gradient) if eval_gradient else seen[-1]

        def search(start: Floats) -> tuple[Floats, float, bool]:
            if callable(optimizer):
                theta, settled = optimizer(cost, start, bounds=family.bounds)[0], True
                return theta, self(theta)[0] + family.log_prior(theta)[0], settled
            found = scipy.optimize.minimize(
                cost,
                start,
                jac=True,
                method="L-BFGS-B",
                bounds=family.bounds,
                options=family.options,
            )
            # Without one step, the value may be the stand-in for an infinite one.
            possible = found.nit or np.isfinite(self(found.x)[0])
            return found.x, -found.fun if possible else -np.inf, found.status != 1

        with self.runtime.progress("Learning the kernel") as report:
            starts = [family.start, *(family.restart(rng) for _ in range(restarts))]
            theta, value, settled = max(map(search, starts), key=lambda found: found[1])
        return theta, value - family.log_prior(theta)[0], settled


def blocks_of(
    whole: Block, kernel: Kernel, runtime: Runtime, rng: np.random.RandomState
) -> list[Block]:
    """Each has the rows nearest to one, which show the short range, and others from anywhere."""
    # Half of the memory is left for the sample that the blocks are drawn from.
    affordable = math.isqrt(runtime.spare // (2 * min(_BLOCKS, runtime.threads) * bytes_needed(1)))
    size = max(_FEWEST_BLOCK_ROWS, min(affordable, _BLOCK_ROWS))
    gram, near = KernelGram(kernel, whole.rows, None, runtime), int(_NEIGHBOUR_SHARE * size)
    centres, blocks = rng.choice(gram.shape[0], _BLOCKS, replace=False), []
    for distances in gram.diag() - 2 * gram.block(centres, slice(None)):
        # The shuffle breaks ties, which would otherwise always go to the same rows.
        order = rng.permutation(len(distances))
        nearest = np.argpartition(distances[order], near)[:near]
        others = np.delete(order, nearest)[: size - near]
        blocks.append(whole.part(np.r_[order[nearest], others]))
    return blocks
