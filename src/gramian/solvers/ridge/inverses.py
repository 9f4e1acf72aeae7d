"""Ways to hold P, the inverse of a matrix A on the vectors that are orthogonal to a `unit` vector.

For ridge regression A is K + alpha I, and `unit` is the direction of the intercept, or 0 without
one. P = inv(A) - inv(A) unit unit' inv(A) / (unit' inv(A) unit), and the coefficients are P y.
That is the projection of restricted maximum likelihood (Patterson and Thompson, 1971).
"""

from __future__ import annotations

import copy
import functools
from typing import Self

import numpy as np
import scipy.linalg

from gramian.compiler.spans import spans
from gramian.runtime import Arrays, Floats, Runtime

# Below this size a triangular factor is inverted in one call.
_LEAF = 64
_STRIP = 128


class Inverse:
    """A subclass gives products with inv(A) and its diagonal, and P follows."""

    def __init__(self, unit: Floats) -> None:
        self.unit = unit

    def _times(self, vectors: Floats) -> Floats:
        raise NotImplementedError

    def _diagonal(self) -> Floats:
        raise NotImplementedError

    @functools.cached_property
    def _along(self) -> tuple[Floats, float]:
        along = self._times(self.unit[:, None])[:, 0] if self.unit.any() else self.unit
        return along, float(self.unit @ along) or 1.0

    def __call__(self, vectors: Floats) -> Floats:
        solved, (along, total) = self._times(vectors), self._along
        return solved - np.outer(along, self.unit @ solved / total)

    def diagonal(self) -> Floats:
        along, total = self._along
        return self._diagonal() - along**2 / total

    def halves(self, vectors: Floats) -> tuple[Floats, Floats]:
        """L and R for which L'R = V'PV."""
        return vectors, self(vectors)

    def shift(self, vectors: Floats) -> Floats:
        """The c for which A P v + c unit = v."""
        along, total = self._along
        return along @ vectors / total


class CholeskyInverse(Inverse):
    """Raises `numpy.linalg.LinAlgError` unless the matrix is positive definite beyond rounding."""

    def __init__(self, matrix: Floats, unit: Floats, runtime: Runtime) -> None:
        super().__init__(unit)
        self._runtime, self._lower = runtime, runtime.cholesky(matrix)
        if self._lower.diagonal().min() ** 2 < 1e-14 * np.abs(matrix.diagonal()).max():
            raise np.linalg.LinAlgError

    def _times(self, vectors: Floats) -> Floats:
        return np.asarray(
            scipy.linalg.cho_solve((self._lower.T, False), vectors, check_finite=False)
        )

    def halves(self, vectors: Floats) -> tuple[Floats, Floats]:
        vectors = vectors - np.outer(self.unit, self.shift(vectors))
        half = scipy.linalg.solve_triangular(self._lower, vectors, lower=True, check_finite=False)
        return half, half

    def _diagonal(self) -> Floats:
        root = self._runtime.arrays().invert_lower(self._lower)
        return np.asarray(np.einsum("ij,ij->j", root, root))


class SpectralInverse(Inverse):
    """For any symmetric matrix, which it overwrites. A singular one gets its pseudo-inverse."""

    def __init__(self, matrix: Floats, unit: Floats, runtime: Runtime) -> None:
        super().__init__(unit)
        self._image, noise = matrix @ unit, 1e-14 * np.abs(matrix).sum(1).max()
        half = self._image - unit * (unit @ self._image) / 2
        matrix -= np.outer(half, unit)
        matrix -= np.outer(unit, half)
        self._values, vectors = runtime.eigh(matrix)
        self._vectors = vectors - np.outer(unit, unit @ vectors)
        self._gains = 1 / np.where(np.abs(self._values) > noise, self._values, np.inf)

    def plus(self, alpha: float) -> Self:
        """That of the matrix plus alpha I."""
        shifted = copy.copy(self)
        shifted._gains = 1 / (self._values + alpha)
        return shifted

    def __call__(self, vectors: Floats) -> Floats:
        return self._vectors @ (self._gains[:, None] * (self._vectors.T @ vectors))

    def diagonal(self) -> Floats:
        return np.asarray(np.einsum("ij,ij,j->i", self._vectors, self._vectors, self._gains))

    def shift(self, vectors: Floats) -> Floats:
        return self.unit @ vectors - self._image @ self(vectors)


class ExplicitInverse(Inverse):
    """P as a `matrix`, in the precision of A: derivatives by A need all of it, as dP = -P dA P.

    It is made on one thread, for the sizes that a search for a kernel works with. Only the lower
    triangle of A is read.

    Args:
        scratch: If given, P overwrites A, and the work is done in this array of the same shape and
            type, whose upper triangle is zero and stays so.

    Attributes:
        log_determinant: Of A on the vectors that are orthogonal to `unit`.

    Raises:
        numpy.linalg.LinAlgError: If A is not positive definite.
    """

    def __init__(self, matrix: Floats, unit: Floats, scratch: Floats | None = None) -> None:
        super().__init__(unit)
        root = np.zeros(matrix.shape, matrix.dtype) if scratch is None else scratch
        _invert_factor(matrix, root)
        self.log_determinant = -2 * float(np.log(root.diagonal()).sum())
        along = root @ unit.astype(root.dtype)
        if norm := np.linalg.norm(along):
            self.log_determinant += 2 * float(np.log(norm))
            along = along / norm @ root
        self.matrix = np.empty_like(root) if scratch is None else matrix
        # By strips, which skip the zeros of the factor and one half of the result.
        for rows in spans(len(root), _STRIP):
            below, left = slice(rows.start, None), slice(rows.stop)
            strip = np.matmul(root[below, rows].T, root[below, left], out=self.matrix[rows, left])
            strip -= np.dot(along[rows, None], along[None, left])
            self.matrix[: rows.start, rows] = strip[:, : rows.start].T
        if not self.matrix.diagonal().min() > 0:
            raise np.linalg.LinAlgError("Rounding has left the inverse indefinite.")

    def __call__(self, vectors: Floats) -> Floats:
        return self.matrix @ vectors

    def diagonal(self) -> Floats:
        return self.matrix.diagonal()


def inverse_factor(matrix: Floats) -> Floats:
    """The inverse of the lower Cholesky factor, in the matrix's own precision."""
    root = np.zeros(matrix.shape, matrix.dtype)
    _invert_factor(matrix, root)
    return root


def _invert_factor(matrix: Floats, out: Floats) -> None:
    """The upper triangle of `out` stays zero.

    Halving turns the work into matrix products. For some hundreds of rows they are quicker than
    LAPACK's own routines, and they release the GIL.
    """
    if len(matrix) <= _LEAF:
        out[:] = Arrays().invert_lower(np.linalg.cholesky(matrix))
        return
    top, bottom = slice(len(matrix) // 2), slice(len(matrix) // 2, None)
    _invert_factor(matrix[top, top], out[top, top])
    below = matrix[bottom, top] @ out[top, top].T
    _invert_factor(matrix[bottom, bottom] - below @ below.T, out[bottom, bottom])
    out[bottom, top] = -out[bottom, bottom] @ (below @ out[top, top])
