"""Ridge regression with one coefficient for each function of a basis, streaming the rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.runtime import Floats, Indices
from gramian.runtime.spans import spans
from gramian.solvers.basis import Basis
from gramian.solvers.conjugate import conjugate_gradients, share_done
from gramian.solvers.dual import Ridge, share_left
from gramian.solvers.moments import Moments, Scatter, moments, whitener
from gramian.solvers.pivoting import Indefinite
from gramian.solvers.plan import Plan, precision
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


def forms_products(shards: Shards, basis: Basis) -> bool:
    """Whether one pass for all `moments` is quicker than iterating."""
    return basis.landmarks is None or shards.size * basis.size**2 <= _QUICK_PRODUCTS


def solve(
    shards: Shards,
    basis: Basis,
    sampled: Indices,
    alpha: float,
    intercept: bool,
    tol: float | None = None,
    max_iterations: int | None = None,
) -> Ridge:
    """`sampled` are the positions of shuffled rows, among which the landmarks were chosen."""
    if forms_products(shards, basis):
        sums = moments(shards, basis, centred=intercept)
        root = whitener(sums.xx, alpha, shards.runtime)
        return _ridge(sums, basis, root @ (root.T @ sums.xy), Plan("normal equations"))
    sample = shards.take(sampled[: ROWS_EACH * basis.size])
    limits = tol or _DEFAULT_TOL, max_iterations or _DEFAULT_ITERATIONS
    with shards.runtime.progress("Solving") as report:
        penalty = basis.columns(shards.runtime).block()
        root = _preconditioner(sample, shards.size, basis, penalty, alpha, intercept)
        single = basis.columns(shards.runtime, True).arrays.single
        if single and sample.targets.shape[1] <= _SINGLE_TARGETS:
            scatter = Scatter(shards, basis, intercept, True)
            fit = _iterate(scatter, penalty, alpha, root, *limits, report, True)
            if _rounding(sample[:_ROWS_CHECKED], basis, fit.coef) <= 10 * limits[0]:
                return fit
        scatter = Scatter(shards, basis, intercept, False)
        return _iterate(scatter, penalty, alpha, root, *limits, report, False)


def _ridge(sums: Moments, basis: Basis, whitened: Floats, plan: Plan) -> Ridge:
    intercept = sums.y - sums.x @ whitened
    return Ridge(basis.whitening @ whitened, intercept, sums.xy.T @ whitened, plan)


def _preconditioner(
    sample: Batch, size: int, basis: Basis, penalty: Floats, alpha: float, centred: bool
) -> Floats:
    """The inverse Cholesky factor of the normal matrix, as the sample estimates it."""
    runtime = sample.runtime
    matrix, sums = sample.total(_value_products, basis.unwhitened())
    noise = 1e-15 * np.trace(matrix) * size / len(sample)
    matrix -= np.outer(sums * (centred / sample.weights.sum()), sums)
    matrix *= size / len(sample)
    # A landmark far from the sampled rows still has its own row.
    if size > len(sample):
        matrix.flat[:: basis.size + 1] += sample.weights.mean() * _isolation(basis) ** 2
    matrix += alpha * penalty
    while True:
        matrix.flat[:: basis.size + 1] += noise
        try:
            return runtime.arrays().invert_lower(runtime.cholesky(matrix))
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


def _iterate(
    scatter: Scatter,
    penalty: Floats,
    alpha: float,
    root: Floats,
    tol: float,
    max_iterations: int,
    report: Any,
    single: bool,
) -> Ridge:
    """In coordinates where the normal matrix is near I, so residuals measure the fitted values."""

    def apply(vectors: Floats) -> Floats:
        coef = root.T @ vectors
        return root @ (scatter(coef) + alpha * (penalty @ coef))

    right = root @ scatter.pulled
    scale = np.linalg.norm(right, axis=0)
    scale[scale == 0] = 1.0
    solved, error, iterations = conjugate_gradients(
        apply,
        lambda vectors: vectors,
        right,
        scale,
        tol,
        max_iterations,
        lambda error: report(share_done(error, tol)),
    )
    coef = root.T @ solved
    plan = Plan("conjugate gradients", precision(single), error <= tol, iterations)
    return Ridge(coef, scatter.target_mean - scatter.mean @ coef, right.T @ solved, plan)


def _rounding(sample: Batch, basis: Basis, coef: Floats) -> float:
    """The error that float32 tiles cause in the fitted values, relative to their spread."""
    double, single = (
        basis.values(sample.rows, sample.runtime, single).matmul(coef) for single in (False, True)
    )
    return float(((double - single).std(0) / (double.std(0) + 1e-300)).max())


def leave_one_out(
    shards: Shards, basis: Basis, alphas: Floats, intercept: bool
) -> tuple[Floats, list[Ridge]]:
    """As `dual.leave_one_out`, with the basis held fixed."""
    sums, runtime = moments(shards, basis, centred=intercept), shards.runtime
    values, axes = runtime.eigh(sums.xx)
    inverses = 1 / (np.maximum(values, 0)[:, None] + alphas)
    solutions = (axes.T @ sums.xy)[:, :, None] * inverses[:, None, :]

    def errors(span: slice) -> Floats:
        batch = shards.whole[span]
        rotated = (basis.features(batch.rows, runtime).block() - sums.x) @ axes
        residuals = (batch.targets - sums.y)[..., None] - np.tensordot(rotated, solutions, 1)
        weights = batch.weights[:, None]
        leverages = weights * (intercept / sums.weight + rotated**2 @ inverses)
        result: Floats = residuals / share_left(1 - leverages, weights)[:, None, :]
        return result

    plan = Plan("eigendecomposition")
    fits = [_ridge(sums, basis, axes @ solutions[..., k], plan) for k in range(len(alphas))]
    return np.concatenate(runtime.map(errors, spans(shards.size, 512))), fits
