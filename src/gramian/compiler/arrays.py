"""The array operations that tiles are made of, on the host."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from gramian.compiler import loops
from gramian.compiler.distances import Distance, Side, Term
from gramian.compiler.formulas import UNCHANGED, evaluate

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
# An array of a back end: NumPy's on the host, a PyTorch tensor on a device.
Array = Any

# Up to this many vectors, a compiled loop beats BLAS, which first has to repack the tile.
FEW_VECTORS = 3


class Arrays:
    """NumPy, BLAS and compiled loops, in one precision. Other back ends override each method."""

    # Rows and columns of a tile: it stays in cache, yet dwarfs the cost of calling from Python.
    tile_side = 512
    on_host = True
    # Whether kernels are turned into machine code, by `gramian.compiler.llvm`.
    compiles = True

    @property
    def xp(self) -> Any:
        """The module whose functions work on these arrays."""
        return np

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

    def laid_out(self, side: Side, mostly_zeros: bool) -> Side:
        """Rows on the host, in the form that `tile` and `contract` read."""
        from gramian.compiler.llvm.programs import with_nonzeros

        side = side._replace(matrix=self.put(side.matrix))
        return with_nonzeros(side) if mostly_zeros else side

    def tile(self, term: Term) -> Array:
        """The values of a term."""
        from gramian.compiler.llvm.programs import Values, whole_job

        distances, (rows, *_), (columns, *_) = zip(*map(_whole, term.distances), strict=True)
        out = self.empty(len(rows), len(columns))
        job = whole_job(rows, columns, target=loops.address(out), target_stride=len(columns))
        Values([term._replace(distances=distances)], self.dtype).store(job, self.dtype)
        return out

    def contract(self, distance: Distance, weights: Array) -> Floats:
        """For each axis, the weighted sum of its term over all pairs of rows."""
        from gramian.compiler.llvm.programs import Derivatives, whole_job

        (distance, rows, columns), weights = _whole(distance), self.put(weights)
        job = whole_job(rows, columns, source=loops.address(weights), source_stride=len(columns))
        _, (sums,) = Derivatives([Term(UNCHANGED, [distance])], self.dtype).sums(job, self.dtype)
        return np.asarray(sums)

    def profile(self, term: Term, *distances: Array) -> Array:
        """The values of a term at these distances, one of which may be returned itself."""
        values = evaluate(term.formula, self.xp, *distances, weights=term.weights)
        if term.refusal and not math.isfinite(values.sum()):
            raise term.refusal()
        return values

    def squared_distances(self, products: Array, rows: Array, columns: Array) -> Array:
        """From inner products, which are overwritten, and squared norms."""
        products *= -2
        products += rows[:, None]
        products += columns
        return self.xp.clip(products, 0, None, out=products)

    def gather(self, matrix: Array, rows: Indices, columns: Indices) -> Array:
        out = self.empty(len(rows), len(columns))
        loops.gather(matrix, rows, columns, out)
        return out

    def vectors(self, values: Floats) -> Array:
        """Host vectors, one to a row, in the form that `times` reads."""
        return np.ascontiguousarray(values, dtype=np.float64)

    def times(self, tile: Array, vectors: Array, transposed: bool = False) -> Array:
        """tile @ v (or tile.T @ v) for each row v of `vectors`, as float64 rows."""
        if len(vectors) > FEW_VECTORS:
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


def _whole(distance: Distance) -> tuple[Distance, Indices, Indices]:
    """The distance with contiguous arrays, and the positions of all its rows and columns."""
    a, b = (
        Side(*(None if array is None else np.ascontiguousarray(array) for array in side))
        for side in (distance.a, distance.b)
    )
    return distance._replace(a=a, b=b), np.arange(len(a.matrix)), np.arange(len(b.matrix))
