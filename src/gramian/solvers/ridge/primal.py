"""Ridge regression with one coefficient for each function of a basis, streaming the rows.

Large fits use conjugate gradients with a preconditioner from a sample of the rows, as FALKON does
(Rudi, Carratino and Rosasco, 2017).
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from gramian.compiler.spans import spans
from gramian.data.rows import Rows
from gramian.runtime import Floats, Indices
from gramian.solvers.basis import Basis
from gramian.solvers.conjugate import conjugate_gradients, share_done
from gramian.solvers.moments import Moments, Scatter, kept_values, moments, whitener
from gramian.solvers.pivoting import Indefinite
from gramian.solvers.plan import Plan, precision
from gramian.solvers.ridge.system import DEFAULTS, Limits, Path, RidgeSystem, Solution, norms
from gramian.solvers.shards import Batch, Shards

# The preconditioner is made from this many rows for each landmark.
ROWS_EACH = 10
# The error in the fitted values, relative to their size.
_DEFAULT_TOL = 1e-3
_DEFAULT_ITERATIONS = 200
# Forming the normal equations takes a fraction of a second up to this many products.
_QUICK_PRODUCTS = 1e10
# Beyond this many targets, products with float32 tiles would be summed in float32 too.
_SINGLE_TARGETS = 3
_ROWS_CHECKED = 1024
_ROWS_AT_ONCE = 512


def forms_products(shards: Shards, basis: Basis) -> bool:
    """Whether one pass for all `moments` is quicker than iterating."""
    return basis.landmarks is None or shards.size * basis.size**2 <= _QUICK_PRODUCTS


class Posterior(NamedTuple):
    """Where the basis is v, f + b has the variance alpha (|(v - mean) root|^2 + 1 / weight).

    Without an intercept, mean is 0 and weight is infinite.
    """

    root: Floats
    mean: Floats
    weight: float


class PrimalSystem(RidgeSystem):
    """It forms the normal equations if that is quick, and otherwise iterates.

    Args:
        sampled: The positions of shuffled rows, among which the landmarks were chosen.
        single: Whether float32 tiles are welcome.
    """

    def __init__(
        self,
        shards: Shards,
        basis: Basis,
        sampled: Indices,
        alpha: float,
        intercept: bool,
        single: bool = True,
    ) -> None:
        super().__init__(shards, alpha, intercept)
        self.basis, self._sampled = basis, sampled[: ROWS_EACH * basis.size]
        self._iterating, self._single = not forms_products(shards, basis), single
        self.size = basis.size
        self._known_penalty: Floats | None = None

    def over(self, shards: Shards, alpha: float | None = None) -> Self:
        alpha = self.alpha if alpha is None else alpha
        system = type(self)(shards, self.basis, self._sampled, alpha, self.intercept, self._single)
        system._known_penalty = self._known_penalty
        return system

    def solve(self, start: Floats | None = None, limits: Limits = DEFAULTS) -> Solution:
        if not self._iterating:
            sums, root = self._formed
            return self._solution(sums, root @ (root.T @ sums.xy), Plan("normal equations"))
        shards = self.shards
        if self._single:
            checked = shards.take(self._sampled[:_ROWS_CHECKED])
            single = self.basis.columns(self.runtime, True).arrays.single
            if single and checked.targets.shape[1] <= _SINGLE_TARGETS:
                fit = self._solve(Scatter(shards, self.basis, self.intercept, True), start, limits)
                if _rounding(checked, self.basis, fit.coef) <= 10 * (limits.tol or _DEFAULT_TOL):
                    return fit
        return self._solve(Scatter(shards, self.basis, self.intercept, False), start, limits)

    def step(self, residuals: Shards, coef: Floats, tol: float) -> Solution:
        scatter = Scatter(residuals, self.basis, self.intercept, False)
        scatter.projected -= self.alpha * (self._penalty() @ coef)
        return self._solve(scatter, None, Limits(tol))

    def path(self, alphas: Floats) -> Path:
        sums = moments(self.shards, self.basis, centred=self.intercept)
        values, axes = self.runtime.eigh(sums.xx)
        gains = 1 / (np.maximum(values, 0)[:, None] + alphas)
        rotated = (axes.T @ sums.xy)[:, :, None] * gains[:, None, :]
        plan, posterior = Plan("eigendecomposition"), self._posterior_of(sums, axes)
        fits = [self._solution(sums, axes @ rotated[..., k], plan) for k in range(len(alphas))]

        size = self.shards.size
        residuals, leverages = np.empty((size, *rotated.shape[1:])), np.empty((size, len(alphas)))

        def fill(span: slice) -> None:
            batch = self.shards.whole[span]
            x = self._coordinates(batch.rows, posterior)
            residuals[span] = (batch.targets - sums.y)[..., None] - np.tensordot(x, rotated, 1)
            leverages[span] = batch.weights[:, None] * (1 / posterior.weight + x**2 @ gains)

        self.runtime.run(fill, spans(size, _ROWS_AT_ONCE))
        return Path(fits, residuals, np.subtract(1, leverages, out=leverages))

    def values(self, coef: Floats) -> tuple[Callable[[Batch], Floats], Floats]:
        return functools.partial(
            values_in, self.basis.unwhitened(), coef=coef
        ), self._penalty() @ coef

    def residuals(self, solution: Solution, positions: Indices) -> Floats:
        batch = self.shards.take(positions)
        fitted = values_in(self.basis, batch, solution.coef) + solution.intercept
        return np.asarray(batch.targets - fitted)

    def unexplained(self, positions: Indices) -> Floats:
        posterior = self._estimated_posterior if self._iterating else self.posterior()

        def leverages(batch: Batch) -> Floats:
            return batch.weights * self._spread(batch.rows, posterior)

        own = np.concatenate(self.runtime.map(leverages, _cut(self.shards.take(positions))))
        if not self._iterating:
            return 1 - own
        # The estimate counts a sampled row several times, and any other row not at all.
        counted = np.isin(positions, self._sampled) * (self.shards.size / len(self._sampled))
        others = np.maximum(1 - counted * own, 1e-12)
        return np.asarray(others / (others + own))

    def variance(self, rows: Rows) -> Floats:
        """It includes all that the basis misses of k(x, x), which the rows say nothing about."""
        posterior, missed = self.posterior(), self.basis.kernel.diag(rows)
        for span in spans(len(missed), _ROWS_AT_ONCE):
            missed[span] -= np.square(self.basis.features(rows[span], self.runtime).block()).sum(1)
            missed[span] = missed[span].clip(0) + self.alpha * self._spread(rows[span], posterior)
        return missed

    def covariance(self, rows: Rows) -> Floats:
        posterior, known = self.posterior(), self.basis.features(rows, self.runtime).block()
        x, missed = self._coordinates(rows, posterior), self.basis.kernel(rows) - known @ known.T
        return np.asarray(missed + self.alpha * (x @ x.T + 1 / posterior.weight))

    def posterior(self) -> Posterior:
        """It forms the normal equations of all rows, after which there is no need to iterate."""
        self._iterating = False
        return self._posterior_of(*self._formed)

    @functools.cached_property
    def _formed(self) -> tuple[Moments, Floats]:
        sums = moments(self.shards, self.basis, centred=self.intercept)
        return sums, whitener(sums.xx, self.alpha, self.runtime)

    @functools.cached_property
    def _estimated_posterior(self) -> Posterior:
        sample, size = self.shards.take(self._sampled), self.shards.size
        return _estimate(sample, size, self.basis, self._penalty(), self.alpha, self.intercept)

    def _posterior_of(self, sums: Moments, root: Floats) -> Posterior:
        mean = sums.x if self.basis.lower is None else self.basis.lower @ sums.x
        return Posterior(
            self.basis.whitening @ root, mean, sums.weight if self.intercept else np.inf
        )

    def _penalty(self) -> Floats:
        """The inner products of the basis's functions."""
        if self._known_penalty is None:
            explicit = self.basis.landmarks is None
            self._known_penalty = (
                self.basis.whitening if explicit else self.basis.columns(self.runtime).block()
            )
        return self._known_penalty

    def _coordinates(self, rows: Rows, posterior: Posterior) -> Floats:
        return (self.basis.values(rows, self.runtime).block() - posterior.mean) @ posterior.root

    def _spread(self, rows: Rows, posterior: Posterior) -> Floats:
        return np.asarray(
            np.square(self._coordinates(rows, posterior)).sum(1) + 1 / posterior.weight
        )

    def _solution(self, sums: Moments, whitened: Floats, plan: Plan) -> Solution:
        intercept = sums.y - sums.x @ whitened
        return Solution(self.basis.whitening @ whitened, intercept, sums.xy.T @ whitened, plan)

    def _solve(self, scatter: Scatter, start: Floats | None, limits: Limits) -> Solution:
        if self._iterating:
            coef, plan = self._iterate(scatter, start, limits)
        else:
            root, whitening = self._formed[1], self.basis.whitening
            coef = whitening @ (root @ (root.T @ (whitening.T @ scatter.projected)))
            plan = Plan("normal equations")
        intercept = scatter.target_mean - scatter.mean @ coef
        return Solution(coef, intercept, scatter.projected.T @ coef, plan)

    def _iterate(
        self, scatter: Scatter, start: Floats | None, limits: Limits
    ) -> tuple[Floats, Plan]:
        """In coordinates where the normal matrix is near I, so residuals measure fitted values."""
        root, tol = self._estimated_posterior.root, limits.tol or _DEFAULT_TOL
        right = root.T @ scatter.projected
        coef, residual, scale = np.zeros_like(right), right, norms(right)

        def image(coef: Floats) -> Floats:
            return root.T @ (scatter(coef) + self.alpha * (self._penalty() @ coef))

        def relative(residual: Floats) -> float:
            return float((np.linalg.norm(residual, axis=0) / scale).max())

        if start is not None and relative(left := right - image(start)) < 1:
            coef, residual = start, left
        with self.runtime.progress("Solving") as report:
            found = conjugate_gradients(
                lambda vectors: image(root @ vectors),
                lambda vectors: vectors,
                residual,
                lambda _, residual: relative(residual),
                tol,
                limits.max_iterations or _DEFAULT_ITERATIONS,
                lambda error: report(share_done(error, tol)),
            )
        used, converged = precision(scatter.single), found.error <= tol
        plan = Plan("conjugate gradients", used, converged, found.iterations)
        return coef + root @ found.solution, plan


def values_in(basis: Basis, batch: Batch, coef: Floats) -> Floats:
    def values(piece: Batch) -> Floats:
        return kept_values(piece, basis).matmul(coef)

    return np.concatenate(batch.runtime.map(values, batch.pieces))


def _cut(batch: Batch) -> list[Batch]:
    return [batch[span] for span in spans(len(batch), _ROWS_AT_ONCE)]


def _estimate(
    sample: Batch, size: int, basis: Basis, penalty: Floats, alpha: float, centred: bool
) -> Posterior:
    """The posterior as a sample of the `size` rows estimates it, to precondition with."""
    runtime, weight = sample.runtime, sample.weights.sum()
    matrix, sums = sample.total(_value_products, basis.unwhitened())
    noise = 1e-15 * np.trace(matrix) * size / len(sample)
    mean = sums * (centred / weight)
    matrix -= np.outer(mean, sums)
    matrix *= size / len(sample)
    # A landmark far from the sampled rows still has its own row.
    if size > len(sample):
        matrix.flat[:: basis.size + 1] += sample.weights.mean() * _isolation(basis) ** 2
    matrix += alpha * penalty
    while True:
        matrix.flat[:: basis.size + 1] += noise
        try:
            root = runtime.arrays().invert_lower(runtime.cholesky(matrix)).T
            return Posterior(root, mean, weight * size / len(sample) if centred else np.inf)
        except np.linalg.LinAlgError:
            if not 0 < noise < 1e300:
                raise Indefinite from None
            noise *= 10


def _isolation(basis: Basis) -> Floats:
    """Each landmark's squared distance from the span of the others."""
    distances: Floats = 1 / np.einsum("ij,ij->i", basis.whitening, basis.whitening)
    return distances


def _value_products(batch: Batch, basis: Basis) -> list[Floats]:
    values = basis.values(batch.rows, batch.runtime)
    arrays, products, sums = values.arrays, 0, 0
    for span in spans(len(batch), 2 * arrays.tile_side):
        roots = arrays.put(np.sqrt(batch.weights[span]))
        scaled = values.strip(span) * roots[:, None]
        products += scaled.T @ scaled
        sums += roots @ scaled
    return [arrays.get(products), arrays.get(sums)]


def _rounding(sample: Batch, basis: Basis, coef: Floats) -> float:
    """The error that float32 tiles cause in the fitted values, relative to their spread."""
    double, single = (
        basis.values(sample.rows, sample.runtime, single).matmul(coef) for single in (False, True)
    )
    return float(((double - single).std(0) / (double.std(0) + 1e-300)).max())
