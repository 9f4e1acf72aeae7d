"""Exact ridge regression, with one coefficient for each row.

With weights W, the coefficients a and the unpenalised intercept b solve (K + alpha / W) a + b = y
and sum(a) = 0. Scaled by the root weights s, that is (sKs + alpha I) u = s (y - b) with a = s u.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.linalg

from gramian.gram import Gram
from gramian.gram.dense import remembering
from gramian.runtime import Floats
from gramian.solvers import preconditioner
from gramian.solvers.conjugate import conjugate_gradients, share_done
from gramian.solvers.pivoting import Indefinite
from gramian.solvers.plan import Plan, precision

# Up to this many rows, a factorisation is about as quick as iterating, and it is exact.
FACTORISED_ROWS = 3000
_DEFAULT_TOL = 1e-6
_DEFAULT_ITERATIONS = 1000
# Iterating on float32 tiles stops at this reduction, to recompute the residual in float64.
_SINGLE_REDUCTION = 1e-4


class Ridge(NamedTuple):
    """A solution, with a column for each target.

    Attributes:
        explained: The weighted products of the centred targets with the fitted values.
    """

    coef: Floats
    intercept: Floats
    explained: Floats
    plan: Plan


def bytes_needed(size: int, targets: int) -> int:
    """The least memory with which `solve` runs."""
    iterating = preconditioner.bytes_needed(size, preconditioner.SMALLEST_WIDTH)
    return min(_matrix_bytes(size), iterating) + 80 * size * targets


def _matrix_bytes(size: int) -> int:
    return 3 * 8 * size**2


def solve(
    gram: Gram,
    targets: Floats,
    weights: Floats,
    alpha: float,
    intercept: bool,
    tol: float | None = None,
    max_iterations: int | None = None,
) -> Ridge:
    size, roots = len(targets), np.sqrt(weights)
    means = weights @ targets / weights.sum() * intercept
    right = roots[:, None] * (targets - means)
    room = gram.runtime.spare - 80 * targets.size
    fits = _matrix_bytes(size) <= room
    found = None
    if not fits or size > FACTORISED_ROWS:
        # After this many iterations, the factorisation would have been the quicker way.
        patience = size // 40 if fits else _DEFAULT_ITERATIONS
        limits = tol or _DEFAULT_TOL, max_iterations or patience
        try:
            found = _iterate(gram, right, roots, alpha, intercept, room, *limits)
        except Indefinite:
            if not fits:
                raise
    if found is None or (fits and not found[2].converged and max_iterations is None):
        found = _factorise(gram.in_double(), right, roots, alpha, intercept)
    scaled, shift, plan = found
    explained = right.T @ (right - alpha * scaled)
    return Ridge(roots[:, None] * scaled, means + shift, explained, plan)


def _scaled_matrix(gram: Gram, roots: Floats) -> Floats:
    matrix = gram.block()
    if (roots != 1).any():
        matrix *= roots
        matrix *= roots[:, None]
    return matrix


def _factorise(
    gram: Gram, right: Floats, roots: Floats, alpha: float, intercept: bool
) -> tuple[Floats, Floats, Plan]:
    matrix = _scaled_matrix(gram, roots)
    largest = np.abs(np.diagonal(matrix)).max()
    matrix.flat[:: len(matrix) + 1] += alpha
    both = np.column_stack([right, roots])
    try:
        factor = gram.runtime.cholesky(matrix)
        if np.diagonal(factor).min() ** 2 < 1e-14 * largest:
            raise np.linalg.LinAlgError
        solved = scipy.linalg.cho_solve((factor.T, False), both, check_finite=False)
    except np.linalg.LinAlgError:
        return _least_squares(gram, matrix, right, roots, intercept)
    shift = roots @ solved[:, :-1] / (roots @ solved[:, -1]) * intercept
    return solved[:, :-1] - np.outer(solved[:, -1], shift), shift, Plan("Cholesky")


def _least_squares(
    gram: Gram, matrix: Floats, right: Floats, roots: Floats, intercept: bool
) -> tuple[Floats, Floats, Plan]:
    """The smallest solution, for a matrix that is singular or indefinite."""
    unit = roots / np.linalg.norm(roots) * intercept
    along, noise = matrix @ unit, 1e-15 * np.abs(matrix).sum(1).max()
    half = along - unit * (unit @ along) / 2
    matrix -= np.outer(half, unit)
    matrix -= np.outer(unit, half)
    values, vectors = gram.runtime.eigh(matrix)
    inverses = 1 / np.where(np.abs(values) > 10 * noise, values, np.inf)
    solved = vectors @ (inverses[:, None] * (vectors.T @ right))
    solved -= np.outer(unit, unit @ solved)
    return solved, -along @ solved / np.linalg.norm(roots), Plan("eigendecomposition")


def _iterate(
    gram: Gram,
    right: Floats,
    roots: Floats,
    alpha: float,
    intercept: bool,
    room: int,
    tol: float,
    max_iterations: int,
) -> tuple[Floats, Floats, Plan]:
    size, double, column = len(right), gram.in_double(), roots[:, None]
    width = room // preconditioner.bytes_needed(size, 1)
    width = max(preconditioner.SMALLEST_WIDTH, min(preconditioner.LARGEST_WIDTH, width))
    room -= preconditioner.bytes_needed(size, width)
    unit = roots / np.linalg.norm(roots) * intercept

    def centred(vectors: Floats) -> Floats:
        return np.asarray(vectors - np.outer(unit, unit @ vectors))

    def product(matrix: Gram, vectors: Floats) -> Floats:
        return column * matrix.matmul(column * vectors) + alpha * vectors

    with gram.runtime.progress("Solving") as report:
        inverse = preconditioner.Preconditioner(gram, roots, alpha, width)
        along = inverse(unit[:, None])[:, 0]

        def precondition(vectors: Floats) -> Floats:
            """The result stays orthogonal to the root weights, so that sum(a) stays 0."""
            solved = inverse(vectors)
            return solved - np.outer(along, unit @ solved / (unit @ along or 1.0))

        scale = np.linalg.norm(right, axis=0)
        scale[scale == 0] = 1.0
        solved, residual, error, iterations = np.zeros_like(right), right, 1.0, 0
        tiles = remembering(gram, max(0, room))
        while error > tol and iterations < max_iterations:
            single = tiles.arrays.single
            try:
                step = conjugate_gradients(
                    lambda vectors: centred(product(tiles, vectors)),  # noqa: B023
                    precondition,
                    centred(residual),
                    scale,
                    max(0.7 * tol, _SINGLE_REDUCTION * error * single),
                    max_iterations - iterations,
                    lambda error: report(share_done(error, tol)),
                )
            except Indefinite:
                if not single:
                    raise
            else:
                solved += step.solution
                iterations += max(1, step.iterations)
                residual = right - product(double, solved)
            before, error = error, float((np.linalg.norm(centred(residual), axis=0) / scale).max())
            if error > max(tol, 0.1 * before) and iterations < max_iterations:
                if not single:
                    break
                tiles = remembering(double, max(0, room))
    plan = Plan("conjugate gradients", precision(tiles.arrays.single), error <= tol, iterations)
    return solved, unit @ residual / np.linalg.norm(roots), plan


def leave_one_out(
    gram: Gram, targets: Floats, weights: Floats, alphas: Floats, intercept: bool
) -> tuple[Floats, list[Ridge]]:
    """Each row's error when one unit of its weight is left out, and the fit, for every alpha.

    The errors have the shape (rows, targets, alphas). One eigendecomposition serves them all.
    """
    roots = np.sqrt(weights)
    means = weights @ targets / weights.sum() * intercept
    right = roots[:, None] * (targets - means)
    values, vectors = gram.runtime.eigh(_scaled_matrix(gram, roots))
    rotated = vectors.T @ np.column_stack([right, roots])
    inverses = 1 / (values[:, None] + alphas)
    diagonals = vectors**2 @ inverses
    errors, fits = np.empty((*targets.shape, len(alphas))), []
    for k, alpha in enumerate(alphas):
        both = vectors @ (inverses[:, k, None] * rotated)
        along = both[:, -1] * intercept / (roots @ both[:, -1])
        shift = along @ right
        solved = both[:, :-1] - np.outer(both[:, -1], shift)
        unexplained = alpha * (diagonals[:, k] - along * both[:, -1])
        residuals = alpha * solved / roots[:, None]
        errors[..., k] = residuals / share_left(unexplained, weights)[:, None]
        explained = right.T @ (right - alpha * solved)
        coef = roots[:, None] * solved
        fits.append(Ridge(coef, means + shift, explained, Plan("eigendecomposition")))
    return errors, fits


def share_left(unexplained: Floats, weights: Floats) -> Floats:
    """1 - leverage for one copy of a row, from that of all its copies: weights mean repeats."""
    copies = np.maximum(weights, 1)
    shares: Floats = (copies - 1 + unexplained) / copies
    return shares
