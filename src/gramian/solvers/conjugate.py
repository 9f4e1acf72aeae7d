"""Block conjugate gradients (O'Leary, 1980): several right-hand sides share their directions.

Directions that become dependent are dropped, as in the breakdown-free form of Ji and Li (2017).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gramian.runtime import Floats
from gramian.solvers.pivoting import Indefinite

Operator = Callable[[Floats], Floats]


class Iterate(NamedTuple):
    """`last` has the latest search directions, and the operator's products with them."""

    solution: Floats
    residual: Floats
    error: float
    iterations: int
    last: tuple[Floats, Floats]


def conjugate_gradients(
    apply: Operator,
    precondition: Operator,
    right: Floats,
    error_of: Callable[[Floats, Floats], float],
    tol: float,
    max_iterations: int,
    report: Callable[[float], None],
    last: tuple[Floats, Floats] | None = None,
) -> Iterate:
    """Solve apply(X) = right for a positive definite operator.

    `error_of` measures a solution by its residual, and `report` gets each error. With the `last`
    of an earlier run, whose residual `right` corrects, it goes on at the pace that it had.
    """
    solution, residual = np.zeros_like(right), right.copy()
    # The directions are kept orthonormal under the operator, and `images` is apply(directions).
    directions, images = last or (right[:, :0], right[:, :0])
    iterations = 0
    while True:
        report(error := error_of(solution, residual))
        if not error > tol or iterations >= max_iterations:
            return Iterate(solution, residual, error, iterations, (directions, images))
        fresh = precondition(residual)
        fresh = orthonormal(fresh - directions @ (images.T @ fresh))
        if not fresh.shape[1]:
            return Iterate(solution, residual, error, iterations, (directions, images))
        applied = apply(fresh)
        curvatures, axes = np.linalg.eigh((fresh.T @ applied + applied.T @ fresh) / 2)
        if curvatures[0] <= 0:
            raise Indefinite
        axes /= np.sqrt(curvatures)
        directions, images = fresh @ axes, applied @ axes
        steps = directions.T @ residual
        solution += directions @ steps
        residual -= images @ steps
        iterations += 1


def orthonormal(vectors: Floats) -> Floats:
    """Orthonormal columns with the same span, less the directions that only rounding supplies."""
    products = vectors.T @ vectors
    norms = np.sqrt(np.diagonal(products))
    norms = np.where(norms > 0, norms, 1.0)
    values, axes = np.linalg.eigh(products / np.outer(norms, norms))
    kept = values > 1e-12
    result: Floats = vectors @ (axes[:, kept] / np.sqrt(values[kept]) / norms[:, None])
    return result


def share_done(error: float, tol: float) -> float:
    """Progress on the way from an error of 1 to `tol`, at a steady rate of convergence."""
    return math.log(max(error, tol)) / math.log(min(tol, 0.5))
