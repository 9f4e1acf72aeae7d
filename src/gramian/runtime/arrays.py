"""The array operations that tiles are made of, on the host."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from gramian.runtime import loops
from gramian.runtime.loops import Formula, formula

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
# An array of a back end: NumPy's on the host, a PyTorch tensor on a device.
Array = Any

# Up to this many vectors, a compiled loop beats BLAS, which first has to repack the tile.
_FEW_VECTORS = 3
# Up to this many columns, one loop that keeps entries in registers beats BLAS and a second pass.
FEW_COLUMNS = 24


@formula
def _cross_term(x: Any, z: Any) -> Any:
    return -((x + x) * z)


@formula
def absolute_difference(x: Any, z: Any) -> Any:
    return abs(x - z)


@formula
def _absolute_from_zero(x: Any, z: Any) -> Any:
    return abs(x - z) - abs(z)


@formula
def unchanged(x: Any) -> Any:
    return x


class Arrays:
    """NumPy, BLAS and compiled loops, in one precision. Other back ends override each method."""

    # Rows and columns of a tile: it stays in cache, yet dwarfs the cost of calling from Python.
    tile_side = 512
    on_host = True

    def __init__(self, single: bool = False) -> None:
        self.single = single
        self.dtype = np.dtype(np.float32 if single else np.float64)

    def put(self, values: Any) -> Array:
        """Host values as an array of this back end and precision; not always a copy."""
        return np.ascontiguousarray(values, dtype=self.dtype)

    def get(self, array: Array) -> Floats:
        """The array on the host."""
        return np.asarray(array)

    def empty(self, rows: int, columns: int) -> Array:
        return np.empty((rows, columns), self.dtype)

    def pairwise(self, term: Formula, a: Array, b: Array, profile: Formula = unchanged) -> Array:
        """The profile of the sum over axes of term(x, z) >= 0, for each row x of a and z of b."""
        out, zeros = self.empty(len(a), len(b)), np.zeros(max(len(a), len(b)), self.dtype)
        loops.pairwise_loop(term, profile, False)(a, b, zeros, zeros, out)
        return out

    def euclidean(
        self, profile: Formula, a: tuple[Array, Array], b: tuple[Array, Array], mostly_zeros: bool
    ) -> Array:
        """The profile of squared distances, from two sets of rows with their squared norms."""
        (x, x_norms), (z, z_norms) = a, b
        if x.shape[1] > FEW_COLUMNS and not mostly_zeros:
            return self.radial(profile, x @ z.T, x_norms, z_norms)
        out = self.empty(len(x), len(z))
        loops.pairwise_loop(_cross_term, profile, mostly_zeros)(x, z, x_norms, z_norms, out)
        return out

    def manhattan(self, profile: Formula, a: Array, b: Array) -> Array:
        """The profile of summed absolute differences, for rows that are mostly zeros."""
        out, zeros = self.empty(len(a), len(b)), np.zeros(len(a), self.dtype)
        loops.pairwise_loop(_absolute_from_zero, profile, True)(a, b, zeros, abs(b).sum(1), out)
        return out

    def contract(
        self, term: Formula, a: Array, b: Array, weights: Array, mostly_zeros: bool = False
    ) -> Floats:
        """For each axis, the weighted sum of term(x, z) over all pairs of rows."""
        out = np.zeros(a.shape[1])
        if mostly_zeros:
            out += weights.sum(axis=0, dtype=np.float64) @ term(0, b)
        loops.contraction_loop(term, mostly_zeros)(a, self.put(b.T), self.put(weights), out)
        return out

    def profile(self, profile: Formula, tile: Array) -> Array:
        """profile(tile), which may overwrite the tile."""
        loops.profile_loop(profile)(tile)
        return tile

    def radial(self, profile: Formula, products: Array, rows: Array, columns: Array) -> Array:
        """The profile of squared distances, from inner products and squared norms."""
        loops.radial_loop(profile)(products, rows, columns)
        return products

    def gather(self, matrix: Array, rows: Indices, columns: Indices) -> Array:
        out = self.empty(len(rows), len(columns))
        loops.gather(matrix, rows, columns, out)
        return out

    def vectors(self, values: Floats) -> Array:
        """Host vectors, one to a row, in the form that `times` reads."""
        return np.ascontiguousarray(values, dtype=np.float64)

    def times(self, tile: Array, vectors: Array, transposed: bool = False) -> Array:
        """tile @ v (or tile.T @ v) for each row v of `vectors`, as float64 rows."""
        if len(vectors) > _FEW_VECTORS:
            product = vectors.astype(tile.dtype, copy=False) @ (tile if transposed else tile.T)
            return product.astype(np.float64, copy=False)
        out = np.zeros((len(vectors), tile.shape[transposed]))
        loop = loops.vectors_times if transposed else loops.times_vectors
        loop(np.ascontiguousarray(tile), np.ascontiguousarray(vectors), out)
        return out

    def cholesky(self, matrix: Floats) -> Floats:
        """The lower factor. Raises `numpy.linalg.LinAlgError` unless positive definite."""
        return np.linalg.cholesky(matrix)

    def eigh(self, matrix: Floats) -> tuple[Floats, Floats]:
        """Eigenvalues in descending order, and their eigenvectors as columns."""
        values, vectors = np.linalg.eigh(matrix)
        return values[::-1], vectors[:, ::-1]

    def invert_lower(self, factor: Floats) -> Floats:
        """The inverse of a lower triangular matrix."""
        if not len(factor):
            return factor
        invert = scipy.linalg.get_lapack_funcs("trtri", (factor,))
        inverse: Floats = invert(factor.T, lower=False)[0].T
        return inverse
