"""How well ridge regression does with a Gram matrix, and the derivative by that matrix.

With A = K + alpha I and an unpenalised intercept, everything follows from
P = inv(A) - inv(A) 1 1' inv(A) / (1' inv(A) 1). The coefficients are P y, and dP = -P dA P.
"""

from __future__ import annotations

import numpy as np

from gramian.runtime import Floats, Indices

# Below this size a triangular factor is inverted in one call.
_LEAF = 64


class Ridge:
    """Ridge regression on one batch, in the precision of `matrix`, which it overwrites.

    Attributes:
        coef: One row for each point and one column for each target.
        residuals: Each target minus its prediction from the other rows, or the other `groups`.

    Raises:
        numpy.linalg.LinAlgError: If K + alpha I is not positive definite.
    """

    def __init__(
        self, matrix: Floats, alpha: float, targets: Floats, groups: Indices | None = None
    ) -> None:
        matrix.flat[:: len(matrix) + 1] += alpha
        root = np.zeros_like(matrix)
        _invert_factor(matrix, root)
        ones = root.sum(axis=1)
        norm = np.linalg.norm(ones)
        self._log_determinant = 2 * (np.log(norm) - np.log(root.diagonal()).sum())
        # Projecting the root, not P itself, keeps P positive semi-definite in spite of rounding.
        root -= np.outer(ones / norm, ones / norm @ root)
        self._inverse = root.T @ root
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
            return vectors / self._inverse.diagonal()[:, None]
        return np.linalg.solve(self._inverse * self._together, vectors)

    def leave_one_out(self) -> tuple[float, Floats]:
        """Half the logarithm of the summed squared residuals, and its derivative by A."""
        total = float(np.square(self.residuals).sum() + np.finfo(self.coef.dtype).tiny)
        slopes = self._left_out(self.residuals / total)
        if self._together is None:
            through_blocks = self._inverse * (slopes * self.residuals).sum(axis=1)
        else:
            through_blocks = self._inverse @ (slopes @ self.residuals.T * self._together)
        weights = through_blocks @ self._inverse
        weights -= (self._inverse @ slopes) @ self.coef.T
        return float(np.log(total)) / 2, weights

    def marginal_likelihood(self) -> tuple[float, Floats]:
        """Minus the log density for each row of y ~ N(b, s A), and its derivative by A.

        The intercept b is integrated out, and the scale s takes its best value.
        """
        freedom = len(self.coef) - 1
        fit = float((self._targets * self.coef).sum() + np.finfo(self.coef.dtype).tiny)
        value = (np.log(fit) + self._log_determinant / freedom) / 2
        return float(value), (self._inverse / freedom - self.coef @ (self.coef.T / fit)) / 2


def _invert_factor(matrix: Floats, out: Floats) -> None:
    """Write the inverse of the Cholesky factor into `out`, whose upper triangle stays zero.

    Halving turns the work into matrix products. At the size of a batch they are quicker than
    LAPACK's own routines, and they release the GIL.
    """
    if len(matrix) <= _LEAF:
        out[:] = np.tril(np.linalg.inv(np.linalg.cholesky(matrix)))
        return
    top, bottom = slice(len(matrix) // 2), slice(len(matrix) // 2, None)
    _invert_factor(matrix[top, top], out[top, top])
    below = matrix[bottom, top] @ out[top, top].T
    _invert_factor(matrix[bottom, bottom] - below @ below.T, out[bottom, bottom])
    out[bottom, top] = -out[bottom, bottom] @ (below @ out[top, top])
