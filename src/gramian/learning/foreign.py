"""The kernels of scikit-learn's Gaussian processes, searched in their own theta and bounds."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import (
    RBF,
    ConstantKernel,
    Matern,
    Product,
    Sum,
    WhiteKernel,
)

from gramian import kernels
from gramian.data.cautions import warn
from gramian.data.rows import Rows, for_user
from gramian.gram import KernelGram
from gramian.learning.descent import Optimum, minimise
from gramian.learning.families import BatchGram
from gramian.learning.objectives import Density
from gramian.runtime import Floats, Runtime

_ROWS_CHECKED = 16


def family_of(kernel: Any) -> Foreign:
    known = all(type(term) is WhiteKernel or _is_known(term) for term in _operands(kernel, (Sum,)))
    return Translated(kernel) if known else Foreign(kernel)


class Foreign:
    """Any such kernel, computed by its own code and so at scikit-learn's speed."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self.start, self.bounds = kernel.theta, kernel.bounds.reshape(-1, 2)

    def at(self, theta: Floats, rows: Rows) -> tuple[kernels.Kernel, float]:
        """The kernel for Gramian, and apart from it the variance of the white noise."""
        kernel, few = self._kernel.clone_with_theta(theta), for_user(rows[:_ROWS_CHECKED])
        # White noise is what such a kernel adds when it is given only one set of rows.
        own = kernel.diag(few)
        white = own - kernel(few, few).diagonal()
        if np.ptp(white) > 1e-9 * np.abs(own).max():
            raise ValueError(
                f"The white noise of {kernel} differs between rows. Add WhiteKernel as a term of "
                "its own, or give each row's variance as alpha."
            )
        return kernels.Custom(kernel, psd=True), max(0.0, float(white.mean()))

    def gram(self, theta: Floats, rows: Rows, runtime: Runtime) -> BatchGram:
        """With the white noise."""
        size = rows.shape[0]
        job = f"The derivatives of {self._kernel} on {size:,} rows"
        runtime.require(24 * size**2 * (2 + len(theta)), job, ", or use Gramian's own kernels")
        matrix, slopes = self._kernel.clone_with_theta(theta)(for_user(rows), eval_gradient=True)
        return BatchGram(np.array(matrix, np.float64), lambda W: np.tensordot(W, slopes))

    def log_likelihood(
        self, theta: Floats, blocks: Sequence[tuple[Rows, Density]], runtime: Runtime
    ) -> tuple[float, Floats]:
        """Summed over blocks, and its gradient. It is -inf where a covariance is indefinite."""

        def of(block: tuple[Rows, Density]) -> tuple[float, Floats]:
            matrix, gradient = self.gram(theta, block[0], runtime)
            try:
                value, weights = block[1](matrix)
            except np.linalg.LinAlgError:
                return -np.inf, np.zeros(len(theta))
            return value, gradient(weights)

        value, slope = of(blocks[0]) if len(blocks) == 1 else runtime.total(of, blocks)
        return value, slope

    def maximise(
        self,
        blocks: Sequence[tuple[Rows, Density]],
        runtime: Runtime,
        optimizer: Any,
        restarts: int,
        rng: np.random.RandomState,
        **options: Any,
    ) -> Optimum:
        """Step for step as scikit-learn does, so as to end in the same one of several optima."""
        if restarts and not np.isfinite(self.bounds).all():
            raise ValueError("n_restarts_optimizer needs finite bounds for every parameter.")

        def cost(theta: Floats) -> tuple[float, Floats]:
            value, slope = self.log_likelihood(theta, blocks, runtime)
            return -value, -slope

        starts = [self.start, *(rng.uniform(*self.bounds.T) for _ in range(restarts))]
        optima = [
            minimise(cost, start, self.bounds, optimizer, options=options) for start in starts
        ]
        best = min(optima, key=lambda optimum: optimum.cost)
        if np.isinf(best.cost):
            raise ValueError(
                "The covariance of these rows is not positive definite. Raise alpha, the variance "
                "of the noise, or see check_psd(kernel, X)."
            )
        if np.isclose(self.bounds, best.theta[:, None]).any():
            warn(
                f"A parameter of {self._kernel.clone_with_theta(best.theta)} ended at one of its "
                "bounds. Wider bounds, or normalize_y=True, may give a better fit.",
                ConvergenceWarning,
            )
        return best


class Translated(Foreign):
    """Sums and products of constants, RBF and Matern, plus white noise, as Gramian's own kernels.

    Each leaf has one parameter, and both libraries list them from the left.
    """

    def __init__(self, kernel: Any) -> None:
        super().__init__(kernel)
        self._terms = _operands(kernel, (Sum,))
        leaves = _operands(kernel, (Sum, Product))
        values = [np.ravel(getattr(leaf, leaf.hyperparameters[0].name)) for leaf in leaves]
        sizes = [len(own) for own in values]
        self._values, self._cuts = np.concatenate(values).astype(np.float64), np.cumsum(sizes)[:-1]
        self._free = np.repeat([not leaf.hyperparameters[0].fixed for leaf in leaves], sizes)
        self._white = np.repeat([type(leaf) is WhiteKernel for leaf in leaves], sizes)

    def _values_at(self, theta: Floats) -> Floats:
        values = self._values.copy()
        values[self._free] = np.exp(theta)
        return values

    def at(self, theta: Floats, rows: Rows) -> tuple[kernels.Kernel, float]:
        values = self._values_at(theta)
        waiting = iter(np.split(values, self._cuts))
        terms = [own for term in self._terms if (own := _translated(term, waiting)) is not None]
        kernel = functools.reduce(lambda a, b: a + b, terms or [kernels.Constant(0.0)])
        return kernel, float(values[self._white].sum())

    def gram(self, theta: Floats, rows: Rows, runtime: Runtime) -> BatchGram:
        kernel, white = self.at(theta, rows)
        gram = KernelGram(kernel, rows, None, runtime)
        matrix = gram.block()
        matrix.flat[:: len(matrix) + 1] += white

        def pull_back(weights: Floats) -> Floats:
            slopes = np.full(len(self._values), weights.trace())
            if not self._white.all():
                slopes[~self._white] = np.hstack(gram.gradient(weights))
            return np.asarray((slopes * self._values_at(theta))[self._free])

        return BatchGram(matrix, pull_back)


def _operands(kernel: Any, operators: tuple[type, ...]) -> list[Any]:
    if type(kernel) not in operators:
        return [kernel]
    return [*_operands(kernel.k1, operators), *_operands(kernel.k2, operators)]


def _is_known(kernel: Any) -> bool:
    return all(
        type(leaf) in (ConstantKernel, RBF)
        or (type(leaf) is Matern and leaf.nu in (0.5, 1.5, 2.5, np.inf))
        for leaf in _operands(kernel, (Sum, Product))
    )


def _translated(kernel: Any, values: Iterator[Floats]) -> Any:
    """None for white noise."""
    if type(kernel) in (Sum, Product):
        left, right = _translated(kernel.k1, values), _translated(kernel.k2, values)
        if type(kernel) is Sum:
            return left + right
        return left.value * right if isinstance(left, kernels.Constant) else left * right
    own = next(values)
    value = float(own[0]) if len(own) == 1 else own
    if type(kernel) is WhiteKernel:
        return None
    if type(kernel) is ConstantKernel:
        return kernels.Constant(float(own[0]))
    smooth = type(kernel) is RBF or kernel.nu == np.inf
    return kernels.RBF(value) if smooth else kernels.Matern(value, kernel.nu)  # type: ignore[arg-type]
