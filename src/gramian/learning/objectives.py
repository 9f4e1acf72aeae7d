"""How well ridge regression does with a Gram matrix, and the derivative by that matrix.

Everything follows from P, the `ExplicitInverse` of A = K + alpha I with an unpenalised intercept.
The coefficients are P y, and dP = -P dA P.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from gramian.runtime import Floats, Indices
from gramian.solvers.inverses import ExplicitInverse, inverse_factor
from gramian.solvers.system import left_out

# The part that one batch has in the running mean of the squared errors.
_BATCH_SHARE = 0.125
# What the scores of classes may be multiplied by. Beyond the last, too few rows would have a say.
_SHARPNESSES = np.geomspace(2, 8, 7)


class Score(NamedTuple):
    """An objective's `value`, its derivative by A, and the `usual` to give the next batch."""

    value: float
    weights: Floats
    usual: float


class BatchRidge:
    """Ridge regression on one batch, in the precision of `matrix`, which it overwrites.

    Args:
        scored: How many of the first rows are judged. The others only help to predict them.

    Attributes:
        coef: One row for each point and one column for each target.
        residuals: Each target minus its prediction from the other rows, or the other `groups`.

    Raises:
        numpy.linalg.LinAlgError: If K + alpha I is not positive definite.
    """

    def __init__(
        self,
        matrix: Floats,
        alpha: float,
        targets: Floats,
        groups: Indices | None = None,
        scored: int | None = None,
    ) -> None:
        self._scored, self._given = slice(scored), targets
        matrix.flat[:: len(matrix) + 1] += alpha
        inverse = ExplicitInverse(matrix, np.full(len(matrix), len(matrix) ** -0.5))
        self._inverse, self._log_determinant = inverse.matrix, inverse.log_determinant
        self._targets = (targets - targets.mean(axis=0)).astype(matrix.dtype)
        self.coef = self._inverse @ self._targets
        # A lone group has no others to be predicted from, so its rows are left out singly.
        self._together = (
            groups[:, None] == groups if groups is not None and np.ptp(groups) else None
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
        return self._of_residuals(np.square(judged).sum(), judged, usual)

    def brier(self, usual: float = 0.0) -> Score:
        """The same for indicators of classes, once the left-out scores are made probabilities.

        A score that overshoots its indicator, or is safely on the right side, then costs nothing.
        The probabilities are the softmax of the scores, at the sharpness that suits them best.
        """
        truth = self._given[self._scored].astype(np.float64)
        scores = truth - self.residuals[self._scored]
        if lone := truth.shape[1] == 1:
            truth, scores = (np.hstack([column, 1 - column]) for column in (truth, scores))
        squares, sharpness = min(
            (np.square(truth - softmax(tried * scores, axis=1)).sum(), tried)
            for tried in _SHARPNESSES
        )
        shares = softmax(sharpness * scores, axis=1)
        errors = truth - shares
        slopes = sharpness * shares * (errors - (shares * errors).sum(axis=1, keepdims=True))
        # What is lost in rounding anyway would be subnormal in float32, and slow.
        slopes[np.abs(slopes) < np.finfo(self.coef.dtype).eps * np.abs(slopes).max()] = 0
        return self._of_residuals(squares, 2 * slopes[:, :1] if lone else slopes, usual)

    def _of_residuals(self, squares: np.floating[Any], halves: Floats, usual: float) -> Score:
        """The score of a sum of squares, given half its derivative by the scored residuals."""
        value, total = _pooled(squares, usual)
        slopes = np.zeros_like(self.residuals)
        slopes[self._scored] = halves / total
        slopes = self._left_out(slopes)
        if self._together is None:
            rows = self._scored
            inner = (slopes * self.residuals)[rows].sum(axis=1, keepdims=True) * self._inverse[rows]
        else:
            rows = slice(None)
            inner = (slopes @ self.residuals.T * self._together) @ self._inverse
        # With one target these are outer products, for which `dot` calls BLAS and `@` does not.
        inner -= np.dot(slopes[rows], self.coef.T)
        return Score(value, self._inverse[rows].T @ inner, total)

    def marginal_likelihood(self, usual: float = 0.0) -> Score:
        """Minus the log density for each scored row of y ~ N(b, s A), given the other rows.

        The intercept b is integrated out, and the scale s takes its best value.
        """
        rows = self._inverse[self._scored]
        if len(rows) == len(self.coef):
            freedom, log_determinant, precision = len(rows) - 1, self._log_determinant, rows
            squares, own = (self._targets * self.coef).sum(), self.coef
        else:
            # The scored rows' block of P is their precision given the others.
            root = inverse_factor(rows[:, self._scored])
            freedom, log_determinant = len(rows), 2 * np.log(root.diagonal()).sum()
            whitening, whitened = root @ rows, root @ self.coef[self._scored]
            precision, own = whitening.T @ whitening, whitening.T @ whitened
            squares = np.square(whitened).sum()
        value, total = _pooled(squares, usual)
        weights = precision / (2 * freedom)
        weights += np.dot(own, (own / 2 - self.coef).T / total)
        return Score(value + float(log_determinant) / (2 * freedom), weights, total)


def _pooled(squares: np.floating[Any], usual: float) -> tuple[float, float]:
    """Half the logarithm of a sum of squares, and the sum that its derivative is divided by.

    Given the `usual` sum of earlier batches, that is a running mean. If each batch were divided by
    its own, those that are easy already would count the most.
    """
    share = _BATCH_SHARE if usual else 1.0
    total = share * float(squares) + (1 - share) * usual + float(np.finfo(squares.dtype).tiny)
    return float(np.log(total)) / (2 * share), total
