"""The linear system of ridge regression, as an object that keeps what is dear to make.

With weights W, it minimises sum w_i (y_i - f(x_i) - b)^2 + alpha ||f||^2, with b unpenalised. The
same system gives a Gaussian process its variance, and any other loss each Newton step.
`DualSystem` has a coefficient for each row, and `PrimalSystem` one for each function of a basis.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from gramian.data.rows import Rows
from gramian.runtime import Floats, Indices
from gramian.runtime.arguments import positive, whole
from gramian.solvers.plan import Plan
from gramian.solvers.shards import Batch, Shards


class Solution(NamedTuple):
    """It has a column for each target.

    Attributes:
        explained: The weighted products of the centred targets with the fitted values.
        singular: Whether alpha was too small to decide it, so that it is the smallest of many.
    """

    coef: Floats
    intercept: Floats
    explained: Floats
    plan: Plan
    singular: bool = False


class Limits(NamedTuple):
    """When iterating stops: `tol` is a share of the error of f = 0. None is the default."""

    tol: float | None = None
    max_iterations: int | None = None

    @classmethod
    def checked(cls, tol: Any, max_iter: Any) -> Limits:
        """From an estimator's arguments."""
        return cls(
            None if tol is None else positive("tol", tol),
            None if max_iter is None else whole("max_iter", max_iter, 1, 2**62),
        )


DEFAULTS = Limits()


class Path(NamedTuple):
    """Fits for several penalties. The last axis of the arrays goes with the penalties."""

    solutions: list[Solution]
    residuals: Floats
    unexplained: Floats


class RidgeSystem:
    """K + alpha / W on the rows of `shards`. Its factor or preconditioner is made once.

    Attributes:
        size: The number of coefficients.
    """

    size: int

    def __init__(self, shards: Shards, alpha: float, intercept: bool) -> None:
        self.shards, self.alpha, self.intercept = shards, alpha, intercept
        self.runtime = shards.runtime

    def solve(self, start: Floats | None = None, limits: Limits = DEFAULTS) -> Solution:
        """The fit to the rows' targets. Iterating begins at the coefficients `start`."""
        raise NotImplementedError

    def step(self, residuals: Shards, coef: Floats, tol: float) -> Solution:
        """The change from `coef` to the solution. The shards' targets are what its fit leaves.

        It is for an outer iteration that mends what it leaves, so `tol` is a share of the error
        at `coef`, and may be missed.
        """
        raise NotImplementedError

    def path(self, alphas: Floats) -> Path:
        """The fits to the rows' targets for other penalties, from one eigendecomposition."""
        raise NotImplementedError

    def over(self, shards: Shards, alpha: float | None = None) -> Self:
        """For the same rows with other targets and weights. It shares all that needs no change."""
        raise NotImplementedError

    def values(self, coef: Floats) -> tuple[Callable[[Batch], Floats], Floats]:
        """A step that gives f at a shard's rows, without b; and the G with ||f||^2 = coef' G."""
        raise NotImplementedError

    def residuals(self, solution: Solution, positions: Indices) -> Floats:
        """Target less fitted value at these rows, for a fit to the rows' own targets."""
        raise NotImplementedError

    def unexplained(self, positions: Indices) -> Floats:
        """1 - leverage, with all its digits. A system that iterates gives a close estimate."""
        raise NotImplementedError

    def variance(self, rows: Rows) -> Floats:
        """The posterior variance of f + b, if f has covariance k and rows have noise alpha / w."""
        raise NotImplementedError

    def covariance(self, rows: Rows) -> Floats:
        """The matrix whose diagonal that is."""
        raise NotImplementedError


def left_out(residuals: Floats, unexplained: Floats, copies: Floats | float = 1.0) -> Floats:
    """The residuals that the rows would have if one of their `copies` had not been fitted."""
    errors: Floats = residuals / np.expand_dims((copies - 1 + unexplained) / copies, 1)
    return errors


def norms(vectors: Floats) -> Floats:
    """Of the columns, with 1 in place of 0 so that they can be divided by."""
    lengths: Floats = np.linalg.norm(vectors, axis=0)
    return np.where(lengths > 0, lengths, 1.0)
