"""Exact ridge regression, with one coefficient for each row.

With weights W, the coefficients a and the unpenalised intercept b solve (K + alpha / W) a + b = y
and sum(a) = 0. Scaled by the root weights s, that is (sKs + alpha I) u = s (y - b) with a = s u.
It is solved by a Cholesky factor (Rasmussen and Williams, 2006, algorithm 2.1), or by
preconditioned conjugate gradients with iterative refinement of float32 products.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np

from gramian.compiler.spans import spans
from gramian.data.rows import Rows
from gramian.gram import Gram, KernelGram
from gramian.gram.dense import remembering
from gramian.runtime import Floats, Indices
from gramian.solvers.conjugate import conjugate_gradients, share_done
from gramian.solvers.pivoting import Indefinite
from gramian.solvers.plan import Plan, precision
from gramian.solvers.ridge import preconditioner
from gramian.solvers.ridge.inverses import CholeskyInverse, Inverse, SpectralInverse
from gramian.solvers.ridge.system import DEFAULTS, Limits, Path, RidgeSystem, Solution, norms
from gramian.solvers.shards import Batch, Shards

Result = TypeVar("Result")

# Up to this many rows, a factorisation is about as quick as iterating, and it is exact.
FACTORISED_ROWS = 3000
# The same for a system that is solved roughly, again and again with other weights.
FACTORISED_STEP_ROWS = 800
_DEFAULT_TOL = 1e-6
_DEFAULT_ITERATIONS = 1000
# Iterating on float32 tiles stops at these reductions, to recompute the residual in float64. The
# first comes while rounding is a small part of the residual, so that the directions still hold.
_FIRST_REDUCTION, _SINGLE_REDUCTION = 2e-3, 1e-4
# A step counts as at least this share of its right-hand side, or it might never be found.
_LEAST_STEP = 1e-3
# The vectors of conjugate gradients, for each row and target.
_BYTES_PER_TARGET = 80
# With more targets than the rows over this, factorising is quicker than iterating.
_ROWS_EACH_TARGET = 100
# Variances are found for so many new rows at a time.
_ROWS_AT_ONCE = 256


def bytes_needed(size: int, targets: int) -> int:
    """The least memory with which the system is solved."""
    iterating = preconditioner.bytes_needed(size, preconditioner.SMALLEST_WIDTH)
    return min(_matrix_bytes(size), iterating) + _BYTES_PER_TARGET * size * targets


def _matrix_bytes(size: int) -> int:
    return 3 * 8 * size**2


class DualSystem(RidgeSystem):
    """It factorises up to `factorised_rows` rows. Above, it iterates and stores no Gram matrix.

    With the same matrix in a `sparse` form, products are so cheap that it first iterates without a
    preconditioner. That is the same as conjugate gradients on the weights of the features.
    """

    def __init__(
        self,
        shards: Shards,
        gram: KernelGram,
        alpha: float,
        intercept: bool,
        factorised_rows: int = FACTORISED_ROWS,
        sparse: Gram | None = None,
    ) -> None:
        super().__init__(shards, alpha, intercept)
        self.size = size = shards.size
        targets = shards.whole.targets
        room = self.runtime.spare - _BYTES_PER_TARGET * (size if targets is None else targets.size)
        self._gram, self._fits = gram, _matrix_bytes(size) <= room
        self._iterating = not self._fits or size > factorised_rows
        room = room * 3 // 4  # The system is kept while its model predicts, which takes the rest.
        self._width = preconditioner.width_for(room // size, factorised_rows < FACTORISED_ROWS)
        self._tile_room = max(0, room - preconditioner.bytes_needed(size, self._width))
        self._tiles = sparse or remembering(gram, self._tile_room)
        self._sparse, self._plain = sparse, sparse is not None
        self._layout: preconditioner.Layout | None = None
        self._weigh()

    def _weigh(self) -> None:
        self._roots = np.sqrt(self.shards.whole.weights)
        self._length = np.linalg.norm(self._roots)
        self._unit = self._roots / self._length * self.intercept
        self._inverse: Inverse | None = None
        self._with_mean: Floats | None = None

    def over(self, shards: Shards, alpha: float | None = None) -> Self:
        system = copy.copy(self)
        system.shards, system.alpha = shards, self.alpha if alpha is None else alpha
        system._weigh()
        return system

    def solve(self, start: Floats | None = None, limits: Limits = DEFAULTS) -> Solution:
        return self._solve(self.shards.whole.targets, start, limits, checked=True)

    def step(self, residuals: Shards, coef: Floats, tol: float) -> Solution:
        shrinkage = self.alpha * coef / self.shards.whole.weights[:, None]
        return self._solve(residuals.whole.targets - shrinkage, None, Limits(tol), checked=False)

    def _solve(
        self, targets: Floats, start: Floats | None, limits: Limits, checked: bool
    ) -> Solution:
        means, right = self._centred(targets)
        if self._plain:
            tol, most = limits.tol or _DEFAULT_TOL, limits.max_iterations or _DEFAULT_ITERATIONS
            solved, shift, plan = self._iterate(right, start, tol, most, checked)
            if plan.converged or limits.max_iterations:
                return self._solution(means, right, solved, shift, plan)
            self._plain = False
        if self._iterating:
            # After this many iterations, the factorisation would have been the quicker way.
            patience = len(right) // 40 if self._fits else _DEFAULT_ITERATIONS
            tol, most = limits.tol or _DEFAULT_TOL, limits.max_iterations or patience
            try:
                solved, shift, plan = self._iterate(right, start, tol, most, checked)
                if plan.converged or limits.max_iterations or not self._fits:
                    return self._solution(means, right, solved, shift, plan)
            except Indefinite:
                if not self._fits:
                    raise
            self._stop_iterating()
        return self._directly(self._kept_inverse(), means, right)

    def path(self, alphas: Floats) -> Path:
        spectrum = SpectralInverse(self._matrix(0.0), self._unit, self.runtime)
        means, right = self._centred(self.shards.whole.targets)
        every = np.arange(self.size)
        fits = []
        for alpha in alphas:
            system = self.over(self.shards, alpha)
            system._inverse = spectrum.plus(alpha)
            fit = system._directly(system._inverse, means, right)._replace(singular=False)
            fits.append((fit, system.residuals(fit, every), system.unexplained(every)))
        solutions, residuals, unexplained = zip(*fits, strict=True)
        return Path(list(solutions), np.stack(residuals, -1), np.stack(unexplained, -1))

    def values(self, coef: Floats) -> tuple[Callable[[Batch], Floats], Floats]:
        values = self._tiles.matmul(coef)
        return lambda _: values, values

    def residuals(self, solution: Solution, positions: Indices) -> Floats:
        weights = self.shards.whole.weights[positions, None]
        residuals: Floats = self.alpha * solution.coef[positions] / weights
        return residuals

    def unexplained(self, positions: Indices) -> Floats:
        return self.alpha * self._kept_inverse().diagonal()[positions]

    def variance(self, rows: Rows) -> Floats:
        explained = self._by_batch(rows, lambda left, right: np.einsum("ij,ij->j", left, right))
        return np.asarray(self._gram.kernel.diag(rows) - np.concatenate(explained)).clip(0)

    def covariance(self, rows: Rows) -> Floats:
        left, right = map(np.hstack, zip(*self._by_batch(rows, lambda *pair: pair), strict=True))
        return np.asarray(self._gram.kernel(rows) - left.T @ right)

    def _by_batch(self, rows: Rows, use: Callable[[Floats, Floats], Result]) -> list[Result]:
        """`use` gets L and R, for which a batch's posterior covariance is k(batch) - L'R."""
        size, count, gram = self.shards.size, rows.shape[0], self._gram.in_double()
        if self._iterating and self._fits and count > size // _ROWS_EACH_TARGET:
            self._stop_iterating()
        # The intercept is learned from the rows' weighted mean, which has these covariances with
        # the rows and, less half its own variance, with the new ones. The fit to what is left of
        # each new row's covariances gives the rest.
        mixture = self._unit**2
        if self._with_mean is None:
            self._with_mean = gram.matmul(mixture) if self.intercept else mixture
        with_mean = self._with_mean
        own = mixture @ with_mean + self.alpha * self.intercept / self._length**2

        def explain(span: slice) -> Result:
            cross = gram.beside(rows[span]).block().T
            offsets, ones = mixture @ cross - own / 2, np.ones(cross.shape[1])
            cross -= with_mean[:, None]
            if self._iterating:
                left, right = cross, self._solve(cross, None, DEFAULTS, checked=True).coef
            else:
                left, right = self._kept_inverse().halves(self._centred(cross)[1])
            return use(np.vstack([left, offsets, ones]), np.vstack([right, ones, offsets]))

        def batches(room: int) -> list[slice]:
            return spans(count, min(_ROWS_AT_ONCE, max(1, room // (2 * _BYTES_PER_TARGET * size))))

        if self._iterating:  # The vectors take the place of the kept tiles.
            self._tiles = self._sparse or self._gram
            return list(map(explain, batches(self._tile_room)))
        self._kept_inverse()
        room = self.runtime.spare - _matrix_bytes(size) // 3
        return self.runtime.map(explain, batches(room // self.runtime.threads))

    def _centred(self, targets: Floats) -> tuple[Floats, Floats]:
        means = self._unit**2 @ targets
        return means, self._roots[:, None] * (targets - means)

    def _solution(
        self, means: Floats, right: Floats, solved: Floats, shift: Floats, plan: Plan
    ) -> Solution:
        explained = right.T @ (right - self.alpha * solved)
        return Solution(
            self._roots[:, None] * solved, means + shift / self._length, explained, plan
        )

    def _directly(self, inverse: Inverse, means: Floats, right: Floats) -> Solution:
        singular = isinstance(inverse, SpectralInverse)
        plan = Plan("eigendecomposition" if singular else "Cholesky")
        solution = self._solution(means, right, inverse(right), inverse.shift(right), plan)
        return solution._replace(singular=singular)

    def _stop_iterating(self) -> None:
        self._iterating, self._inverse, self._layout = False, None, None
        self._tiles = self._sparse or self._gram.in_double()

    def _kept_inverse(self) -> Inverse:
        """Exact, or the preconditioner."""
        if self._inverse is None and self._iterating:
            self._layout = self._layout or preconditioner.Layout(
                self._gram, self._roots, self._width
            )
            self._inverse = preconditioner.Preconditioner(
                self._layout, self._roots, self.alpha, self._unit
            )
        if self._inverse is None:
            matrix = self._matrix(self.alpha)
            try:
                self._inverse = CholeskyInverse(matrix, self._unit, self.runtime)
            except np.linalg.LinAlgError:
                self._inverse = SpectralInverse(matrix, self._unit, self.runtime)
        return self._inverse

    def _matrix(self, alpha: float) -> Floats:
        matrix = self._gram.in_double().block()
        if (self._roots != 1).any():
            matrix *= self._roots
            matrix *= self._roots[:, None]
        matrix.flat[:: len(matrix) + 1] += alpha
        return matrix

    def _product(self, gram: Gram, vectors: Floats) -> Floats:
        column = self._roots[:, None]
        return column * gram.matmul(column * vectors) + self.alpha * vectors

    def _contrasts(self, vectors: Floats) -> Floats:
        """Less their part along the root weights, which the intercept takes up."""
        return np.asarray(vectors - np.outer(self._unit, self._unit @ vectors))

    def _iterate(
        self, right: Floats, start: Floats | None, tol: float, most: int, checked: bool
    ) -> tuple[Floats, Floats, Plan]:
        """If it is `checked`, only a residual from float64 tiles counts. If not, it is a step."""
        solved, residual, scale = np.zeros_like(right), right, norms(right)
        double, iterations, error, last = self._sparse or self._gram.in_double(), 0, 1.0, None

        def precondition(vectors: Floats) -> Floats:
            vectors = self._contrasts(vectors)
            return vectors if self._plain else self._kept_inverse()(vectors)

        def relative(solved: Floats, residual: Floats) -> float:
            left = self._contrasts(residual)
            if checked:
                return float((np.linalg.norm(left, axis=0) / scale).max())
            # Much of `right` may lie where K is nearly 0, and not move f. So the residual, which
            # bounds the error in the objective's own norm, is held against the step in that norm.
            # Below 1, the step is sure to go downhill.
            energy = abs(np.vdot(right - left - self.alpha * solved, right - left))
            return float(np.linalg.norm(left) / max(np.sqrt(energy), _LEAST_STEP * scale.max()))

        if start is not None:
            begun = self._contrasts(start / self._roots[:, None])
            if relative(begun, left := right - self._product(self._tiles, begun)) < 1:
                solved, residual = begun, left
        with self.runtime.progress("Solving") as report:
            while error > tol and iterations < most:
                single, before = self._tiles.arrays.single, error
                reduction = single * (_SINGLE_REDUCTION if iterations else _FIRST_REDUCTION)
                try:
                    found = conjugate_gradients(
                        lambda vectors: self._product(self._tiles, vectors),
                        precondition,
                        residual,
                        lambda more, residual: relative(solved + more, residual),  # noqa: B023
                        max(0.7 * tol, reduction * error) if checked else tol,
                        most - iterations,
                        lambda error: report(share_done(error, tol)),
                        last,
                    )
                except Indefinite:
                    if not single:
                        raise
                else:
                    solved += found.solution
                    iterations += max(1, found.iterations)
                    residual = right - self._product(double, solved) if checked else found.residual
                    error = relative(solved, residual)
                    last = found.last if error < 2 * found.error else None
                if error > max(tol, 0.1 * before) and iterations < most:
                    if not single:
                        break
                    self._tiles, last = remembering(double, self._tile_room), None
        used = precision(self._tiles.arrays.single)
        plan = Plan("conjugate gradients", used, error <= tol, iterations)
        return solved, self._unit @ residual, plan
