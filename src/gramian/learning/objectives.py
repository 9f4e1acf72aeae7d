"""How well ridge regression does with a Gram matrix, and the derivative by that matrix.

Everything follows from P, the `ExplicitInverse` of A = K + alpha I with an unpenalised intercept.
The coefficients are P y, and dP = -P dA P. Rasmussen and Williams, "Gaussian Processes for Machine
Learning" (2006), derive the marginal likelihood and leave-one-out in section 5.4.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gramian.learning.batches import Minibatch
from gramian.learning.buffers import Buffers
from gramian.runtime import Floats, Indices
from gramian.solvers.ridge.inverses import ExplicitInverse, inverse_factor
from gramian.solvers.ridge.system import left_out

# The part that one minibatch has in the running mean of the squared errors.
_BATCH_SHARE = 0.125
# What the scores of classes may be multiplied by. Beyond the last, too few rows would have a say.
_SHARPNESSES = np.geomspace(2, 8, 7)

# From a covariance matrix, which it may overwrite, to a log density and its derivative by that.
Density = Callable[[Floats], tuple[float, Floats]]


class Score(NamedTuple):
    """An objective's `value`, its derivative by A, and the `usual` to give the next minibatch.

    Attributes:
        by_penalty: The derivative by the logarithm of alpha, in so far as that does not act
            through A. `Objective` adds the rest.
    """

    value: float
    weights: Floats
    usual: Any
    by_penalty: float = 0.0


@dataclass
class Objective:
    """What a search minimises, for each row and target.

    Args:
        names: Methods of `BatchRidge`, whose mean is taken.
        groups: Rows with one number are left out together.
        weights: As for `BatchRidge`, like `intercept`.
        noise: For the likelihood alone: the variance of the noise at a weight of 1, if it is known.
            The signal's variance is then this over the penalty.
    """

    targets: Floats
    names: Sequence[str] = ("marginal_likelihood",)
    groups: Indices | None = None
    weights: Floats | None = None
    intercept: bool = True
    noise: float | None = None
    # Those that a search may start from, over the mean of k(x, x).
    penalties: ClassVar[Floats] = 10.0 ** np.arange(1, -8, -1)

    def __call__(
        self, matrix: Floats, alpha: float, batch: Minibatch, buffers: Buffers, usual: Any = 0.0
    ) -> Score:
        """The minibatch's Gram matrix is overwritten."""
        rows, scored = batch
        groups = None if self.groups is None else self.groups[rows]
        shares = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        ridge = BatchRidge(
            matrix, alpha, self.targets[rows], groups, scored, shares, buffers, self.intercept
        )
        if self.noise:
            scores = [ridge.marginal_likelihood(scale=self.noise / alpha)]
        else:
            pairs = zip(self.names, np.broadcast_to(usual, len(self.names)).tolist(), strict=True)
            scores = [getattr(ridge, name)(own) for name, own in pairs]
        values, (weights, *others), totals, by_scale = zip(*scores, strict=True)
        for other in others:
            weights += other
        weights /= len(scores)
        by_penalty = alpha * float(weights.diagonal() @ (1 / shares)) + sum(by_scale)
        return Score(sum(values) / len(scores), weights, np.array(totals), by_penalty)


class BatchRidge:
    """Ridge regression on one minibatch, in the precision of `matrix`, which it overwrites.

    Only the lower triangle of `matrix` is read.

    Args:
        scored: How many of the first rows are judged. The others only help to predict them.
        weights: Each row's penalty is alpha over its weight, and its error counts that many times.
        intercept: Whether there is one.

    Attributes:
        coef: One row for each point and one column for each target.
        residuals: Each target minus its prediction from the other rows, or the other `groups`.

    Raises:
        numpy.linalg.LinAlgError: If K + alpha I is not positive definite.
    """

    def __init__(
        self,
        matrix: Floats,
        alpha: float | Floats,
        targets: Floats,
        groups: Indices | None = None,
        scored: int | None = None,
        weights: Floats | None = None,
        buffers: Buffers | None = None,
        intercept: bool = True,
    ) -> None:
        self._scored, self._given, self._intercept = slice(scored), targets, intercept
        self._weights = np.ones(len(matrix)) if weights is None else weights
        self._buffers = buffers or Buffers()
        matrix.flat[:: len(matrix) + 1] += alpha / self._weights
        root = self._buffers("root", matrix.shape, matrix.dtype)
        inverse = ExplicitInverse(
            matrix, np.full(len(matrix), intercept / len(matrix) ** 0.5), root
        )
        self._inverse, self._log_determinant = inverse.matrix, inverse.log_determinant
        self._targets = (targets - intercept * targets.mean(axis=0)).astype(matrix.dtype)
        self.coef = self._inverse @ self._targets
        # A lone group has no others to be predicted from, so its rows are left out singly.
        self._together = (
            groups[:, None] == groups
            if groups is not None and (groups != groups[0]).any()
            else None
        )
        self.residuals = self._left_out(self.coef)

    def _left_out(self, vectors: Floats) -> Floats:
        """inv(D) @ vectors, where D is P without the entries between different groups."""
        if self._together is None:
            return left_out(vectors, self._inverse.diagonal())
        return np.linalg.solve(self._inverse * self._together, vectors)

    def leave_one_out(self, usual: float = 0.0) -> Score:
        """Half the logarithm of the summed squared residuals. `usual` is as for `_pooled`."""
        judged = self.residuals[self._scored]
        halves = self._weights[self._scored, None] * judged
        value, total = _pooled((halves * judged).sum(), usual)
        return Score(value, self._through_residuals(halves / total), total)

    def brier(self, usual: float = 0.0) -> Score:
        """The same for indicators of classes, once the left-out scores are made probabilities.

        A score that overshoots its indicator, or is safely on the right side, then costs nothing.
        The probabilities are the softmax of the scores, at the sharpness that suits them best.
        """
        truth = self._given[self._scored].astype(np.float64)
        scores, weights = truth - self.residuals[self._scored], self._weights[self._scored]
        if lone := truth.shape[1] == 1:
            truth, scores = (np.hstack([column, 1 - column]) for column in (truth, scores))
        # Classes come first, since sums over a short last axis are slow.
        truth, scores = truth.T, np.ascontiguousarray(scores.T)
        shares = np.exp(_SHARPNESSES[:, None, None] * (scores - scores.max(axis=0)))
        shares /= shares.sum(axis=1, keepdims=True)
        squares = np.square(truth - shares).sum(axis=1) @ weights
        best = squares.argmin()
        shares, errors = shares[best], truth - shares[best]
        value, total = _pooled(squares[best], usual)
        slopes = shares * (errors - (shares * errors).sum(axis=0))
        slopes = (_SHARPNESSES[best] / total * weights * slopes).T
        return Score(value, self._through_residuals(2 * slopes[:, :1] if lone else slopes), total)

    def _through_residuals(self, by_scored: Floats) -> Floats:
        """The derivative by A, from that by the scored residuals."""
        inverse, slopes = self._inverse, np.zeros_like(self.residuals)
        # What is lost in rounding anyway would be subnormal in float32, and slow.
        lost = np.abs(by_scored) < np.finfo(slopes.dtype).eps * np.abs(by_scored).max()
        slopes[self._scored] = np.where(lost, 0, by_scored)
        slopes = self._left_out(slopes)
        rows = self._scored if self._together is None else slice(None)
        inner = self._buffers("inner", inverse.shape, inverse.dtype)[rows]
        if self._together is None:
            factors = (slopes * self.residuals)[rows].sum(axis=1)
            np.multiply(factors[:, None], inverse[rows], out=inner)
        else:
            np.matmul(slopes @ self.residuals.T * self._together, inverse, out=inner)
        out = self._buffers("weights", inverse.shape, inverse.dtype)
        # With one target this is an outer product, for which `dot` calls BLAS and `@` does not.
        inner -= np.dot(slopes[rows], self.coef.T, out=out[rows])
        return np.matmul(inverse[rows].T, inner, out=out)

    def marginal_likelihood(self, usual: float = 0.0, scale: float | None = None) -> Score:
        """Minus the log density for each scored entry of y ~ N(b, s A), given the other rows.

        The intercept b is integrated out. Unless the `scale` s is given, it takes its best value,
        which is the score's `usual` over the number of entries, and a constant is left out.
        """
        rows = self._inverse[self._scored]
        if len(rows) == len(self.coef):
            freedom, log_determinant = len(rows) - self._intercept, self._log_determinant
            precision = rows
            squares, own = (self._targets * self.coef).sum(), self.coef
        else:
            # The scored rows' block of P is their precision given the others.
            root = inverse_factor(rows[:, self._scored])
            freedom, log_determinant = len(rows), 2 * np.log(root.diagonal()).sum()
            whitening, whitened = root @ rows, root @ self.coef[self._scored]
            precision = self._buffers("density", self._inverse.shape, rows.dtype)
            np.matmul(whitening.T, whitening, out=precision)
            own = whitening.T @ whitened
            squares = np.square(whitened).sum()
        if scale is None:
            (value, total), by_penalty = _pooled(squares, usual), 0.0
        else:  # A larger penalty then means a smaller scale.
            total = scale * freedom * self.coef.shape[1]
            misfit = float(squares) / total
            value, by_penalty = (misfit + np.log(2 * np.pi * scale)) / 2, (misfit - 1) / 2
        shape, dtype = precision.shape, precision.dtype
        weights = np.divide(precision, 2 * freedom, out=self._buffers("density", shape, dtype))
        pull = (own / 2 - self.coef).T / total
        weights += np.dot(own, pull, out=self._buffers("inner", shape, dtype))
        return Score(value + float(log_determinant) / (2 * freedom), weights, total, by_penalty)

    def log_density(self) -> tuple[float, Floats]:
        """Of all the targets, if their covariance is A, and its derivative by A."""
        value, weights, entries, _ = self.marginal_likelihood(scale=1.0)
        weights *= -entries
        return -value * entries, weights


def _pooled(squares: np.floating[Any], usual: float) -> tuple[float, float]:
    """Half the logarithm of a sum of squares, and the sum that its derivative is divided by.

    Given the `usual` sum of earlier minibatches, that is a running mean. If each were divided by
    its own, those that are easy already would count the most.
    """
    share = _BATCH_SHARE if usual else 1.0
    total = share * float(squares) + (1 - share) * usual + float(np.finfo(squares.dtype).tiny)
    return float(np.log(total)) / (2 * share), total
