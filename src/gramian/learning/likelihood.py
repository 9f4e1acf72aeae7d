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
from gramian.learning.batches import distances_from
from gramian.learning.parameters import Parameters
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.pivoting import Indefinite
from gramian.solvers.ridge.inverses import ExplicitInverse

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
_FIRST_ROWS = 250
# With more rows than this, the search ends once so many steps have together gained so little in
# log likelihood; one standard error of a parameter is worth 0.5. Float32 is then close enough, up
# to this condition number.
_EXACT_ROWS, _PATIENCE, _ENOUGH, _SINGLE_CONDITION = 300, 3, 0.2, 3e5
_LEAST_ENTRY = 1e-9
# A few dozen rows would be overfitted by the likelihood alone, and get intervals far too narrow.
# So the logarithms of the parameters have Student's priors, whose tails give way to evidence.
_FREEDOM, _KERNEL_WIDTH, _NOISE_WIDTH, _USUAL_NOISE = 4.0, 1.25, 1.5, 0.1

# From the derivative by a covariance matrix, which it may overwrite, to that by theta.
PullBack = Callable[[Floats], Floats]
Cost = Callable[[Floats], tuple[float, Floats]]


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


class Observed(NamedTuple):
    """`noise` is each row's known variance."""

    rows: Rows
    targets: Floats
    noise: Floats

    def part(self, chosen: Indices) -> Observed:
        return Observed(self.rows[chosen], self.targets[chosen], self.noise[chosen])


class Summit(NamedTuple):
    theta: Floats
    cost: float
    settled: bool


class Covariances:
    """Covariances as a function of theta.

    Attributes:
        bounds: A row with the least and the most of each entry of theta.
    """

    start: Floats
    bounds: Floats

    def at(self, theta: Floats, rows: Rows) -> Covariance:
        raise NotImplementedError

    def matrix(self, theta: Floats, block: Observed, runtime: Runtime) -> tuple[Floats, PullBack]:
        raise NotImplementedError

    def restart(self, rng: np.random.RandomState) -> Floats:
        raise NotImplementedError

    def log_prior(self, theta: Floats) -> tuple[float, Floats]:
        """Up to a constant, and its gradient."""
        return 0.0, np.zeros(len(theta))

    def descend(self, cost: Cost, start: Floats) -> Summit:
        """Step for step as scikit-learn does, so as to end in the same one of several optima."""
        return _descend(cost, start, self.bounds)


class OwnCovariances(Covariances):
    """Theta moves a kernel's parameters, the log of the signal and, if `noisy`, of the noise."""

    def __init__(
        self, kernel: Kernel, fixed: Iterable[str], noisy: bool, block: Observed, runtime: Runtime
    ) -> None:
        self._parameters, self._noisy = Parameters(kernel, fixed), noisy
        first = block.part(np.arange(0, len(block.noise), -(-len(block.noise) // _FIRST_ROWS)))
        self.start = np.r_[np.zeros(self._parameters.size), self._first(first, runtime)]
        self.bounds = self.start[:, None] + [-_FARTHEST, _FARTHEST]
        self.bounds[self._parameters.size :] += [-_FARTHEST / 2, 0]
        self._rough = len(block.noise) > _EXACT_ROWS

    def _first(self, block: Observed, runtime: Runtime) -> Floats:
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

    def matrix(self, theta: Floats, block: Observed, runtime: Runtime) -> tuple[Floats, PullBack]:
        moves, signal, noise = self._split(theta)
        kernel, many = self._parameters.at(moves), len(block.noise) > _EXACT_ROWS
        gram = KernelGram(kernel, block.rows, None, runtime, many)
        size = np.abs(gram.diag()).mean()
        total, least = signal * size * len(block.noise), noise + block.noise.min()
        if total > _SINGLE_CONDITION * least or not 1e-15 < size < 1e15:
            gram = gram.in_double()
        plain, step = gram.dense(), gram.shape[0] + 1
        matrix = signal * plain
        if gram.arrays.single:  # Products of smaller entries would be subnormal, and slow.
            matrix += float(_LEAST_ENTRY * signal * size)
        matrix.flat[::step] += noise + _JITTER * signal * size

        def pull_back(weights: Floats) -> Floats:
            trace = weights.trace(dtype=np.float64)
            weights.flat[::step] += _JITTER * trace / len(weights)
            slopes = self._parameters.chain(moves, gram.gradient(weights)) if len(moves) else moves
            by_signal = np.einsum("ij,ij->i", weights, plain).sum(dtype=np.float64)
            return np.hstack([signal * slopes, signal * by_signal, [noise * trace] * self._noisy])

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

    def descend(self, cost: Cost, start: Floats) -> Summit:
        costs, bounds = [np.inf] * _PATIENCE, self.bounds.copy()
        # If every entry had both bounds, the first step would be the whole gradient, however long.
        bounds[self._parameters.size, 0] = -np.inf

        def watch(intermediate_result: Any) -> None:
            costs.append(intermediate_result.fun)
            if self._rough and costs[-1 - _PATIENCE] - costs[-1] < _ENOUGH:
                raise StopIteration

        options = {"ftol": 1e-7, "maxcor": 30, "maxiter": 500, "maxls": 10}
        return _descend(cost, start, bounds, callback=watch, options=options)


def _descend(cost: Cost, start: Floats, bounds: Floats, **settings: Any) -> Summit:
    import scipy.optimize

    found = scipy.optimize.minimize(
        cost, start, jac=True, method="L-BFGS-B", bounds=bounds, **settings
    )
    return Summit(found.x, found.fun, found.status != 1)


def log_density(matrix: Floats, block: Observed, intercept: bool) -> tuple[float, Floats]:
    """Of the targets, summed over them, and its derivative by their covariance `matrix`.

    With an intercept it is the density of their contrasts. The matrix is overwritten.
    """
    size, count = block.targets.shape
    matrix.flat[:: size + 1] += block.noise
    targets = block.targets.astype(matrix.dtype)
    scratch = np.zeros(matrix.shape, matrix.dtype)
    inverse = ExplicitInverse(matrix, np.full(size, intercept / np.sqrt(size)), scratch)
    coef, weights = inverse(targets), inverse.matrix
    constant = inverse.log_determinant + (size - intercept) * np.log(2 * np.pi)
    weights *= -count / 2
    weights += np.dot(coef, coef.T / 2, out=scratch)
    return -float(np.vdot(block.targets, coef) + count * constant) / 2, weights


@dataclass
class Likelihood:
    """Of blocks of rows that are taken to be independent."""

    family: Covariances
    blocks: list[Observed]
    intercept: bool
    runtime: Runtime

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        """Its logarithm and gradient. It is -inf where a covariance is not positive definite."""

        def of(block: Observed) -> tuple[float, Floats]:
            matrix, pull_back = self.family.matrix(theta, block, self.runtime)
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
    ) -> tuple[Floats, bool]:
        """The most probable theta, and whether the search came to rest there.

        `optimizer` is a name for the family's own, or a function as scikit-learn takes.
        """
        family, seen = self.family, [0.0]

        def cost(theta: Floats, eval_gradient: bool = True) -> Any:
            (value, gradient), prior = self(theta), family.log_prior(theta)
            value, gradient = value + prior[0], gradient + prior[1]
            if not np.isfinite(gradient).all():
                raise ValueError("The kernel's derivatives are not finite on these rows.")
            # A line search can step back from a high value, but not from an infinite one.
            seen.append(-value if np.isfinite(value) else max(seen) + abs(max(seen)) + 1)
            report(len(seen) / (len(seen) + 20 * (1 + restarts)))
            return (seen[-1], -gradient) if eval_gradient else seen[-1]

        def search(start: Floats) -> Summit:
            if callable(optimizer):
                theta, least = optimizer(cost, start, bounds=family.bounds)
                found = Summit(theta, least, True)
            else:
                found = family.descend(cost, start)
            # Without one step, the cost may be the stand-in for an infinite one.
            stuck = np.array_equal(found.theta, start) and np.isinf(self(start)[0])
            return found._replace(cost=np.inf) if stuck else found

        with self.runtime.progress("Learning the kernel") as report:
            starts = [family.start, *(family.restart(rng) for _ in range(restarts))]
            best = min(map(search, starts), key=lambda found: found.cost)
        if np.isinf(best.cost):
            raise ValueError(
                "The covariance of these rows is not positive definite. Raise alpha, the variance "
                "of the noise, or see check_psd(kernel, X)."
            )
        return best.theta, best.settled


def blocks_of(
    whole: Observed, kernel: Kernel, runtime: Runtime, rng: np.random.RandomState
) -> list[Observed]:
    """Each has the rows nearest to one, which show the short range, and others from anywhere."""
    # Half of the memory is left for the sample that the blocks are drawn from.
    affordable = math.isqrt(runtime.spare // (2 * min(_BLOCKS, runtime.threads) * bytes_needed(1)))
    size = max(_FEWEST_BLOCK_ROWS, min(affordable, _BLOCK_ROWS))
    gram, near = KernelGram(kernel, whole.rows, None, runtime), int(_NEIGHBOUR_SHARE * size)
    centres, blocks = rng.choice(gram.shape[0], _BLOCKS, replace=False), []
    for distances in distances_from(gram, centres):
        # The shuffle breaks ties, which would otherwise always go to the same rows.
        order = rng.permutation(len(distances))
        nearest = np.argpartition(distances[order], near)[:near]
        others = np.delete(order, nearest)[: size - near]
        blocks.append(whole.part(np.r_[order[nearest], others]))
    return blocks
