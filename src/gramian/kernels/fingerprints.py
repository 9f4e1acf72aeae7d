"""Kernels for fingerprints: what two rows share, as a part of what either has."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from gramian.compiler.distances import TOTAL, Distance, Metric, Side
from gramian.compiler.formulas import evaluate, trace
from gramian.data.rows import Rows
from gramian.kernels.declarations import PROVEN_FROM_0_TO_1, Guarantees
from gramian.kernels.distance import DistanceKernel
from gramian.kernels.points import SINGLE_REACH, Points
from gramian.kernels.profiles import Tolerance
from gramian.kernels.tiles import overflow
from gramian.runtime import Array, Arrays, Floats

# No coordinate of a smaller row is clipped.
_LARGEST_SIZE = 1e150


@dataclass(frozen=True, repr=False)
class Overlap(DistanceKernel):
    """(n - d) / (n + d), for the distance d of two rows and the sum n of their sizes.

    A row's size is its distance from the row of zeros. The only part of the points holds it.
    """

    _learnable: ClassVar[tuple[str, ...]] = ()
    _formula = trace(lambda d, n: np.where(n != 0, (n - d) / (n + d), 1), 2)
    _peak = 1.0
    # Rounding is in proportion to n, by which the formula divides.
    _tolerance = Tolerance((math.inf, math.inf), math.inf)

    def _inverse_lengthscales(self, width: int) -> Floats:
        return np.ones(())

    def _centre(self, matrix: Floats) -> None:
        return None

    def _sizes(self, matrix: Any) -> Any:
        """As a column."""
        if sp.issparse(matrix):
            terms = sp.csr_array(matrix, dtype=np.float64, copy=True)
            terms.data = evaluate(self.metric.term, np, terms.data, 0.0)
        else:
            terms = evaluate(self.metric.term, np, matrix.astype(np.float64), 0.0)
        return terms @ np.ones((matrix.shape[1], 1))

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        matrix = self._numbers(rows)
        sizes = self._sizes(matrix)
        if not sizes.max(initial=0) < _LARGEST_SIZE:
            raise overflow(self)
        points = self._points(matrix, arrays, anchor)
        points.needs_double = bool((abs(np.log(sizes[sizes > 0])) > math.log(SINGLE_REACH)).any())
        with np.errstate(over="ignore"):
            points.parts = (Points((arrays.put(sizes),)),)
        return points

    def _distances(self, a: Points, b: Points) -> list[Distance]:
        sizes = Distance(TOTAL, Side(*a.parts[0].values), Side(*b.parts[0].values))
        return [*super()._distances(a, b), sizes]

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        return []


@dataclass(frozen=True, repr=False)
class Tanimoto(Overlap):
    """x.z / (x.x + z.z - x.z), for fingerprints. Two rows of zeros have similarity 1."""

    _guarantees = Guarantees("proven", largest_value=1.0)


@dataclass(frozen=True, repr=False)
class MinMax(Overlap):
    """sum min(x, z) / sum max(x, z), for count fingerprints and other non-negative rows.

    On zeros and ones it equals `Tanimoto`. Two rows of zeros have similarity 1.

    Examples:
        >>> MinMax()([[2, 1, 0]], [[1, 1, 2]])
        array([[0.4]])
    """

    metric = Metric(lambda x, z, xp: abs(x - z), signed=False, homogeneous=True, stationary=True)
    # Rounding must not take the value of disjoint rows below 0.
    _formula = trace(lambda d, n: np.where(n != 0, np.maximum(n - d, 0) / (n + d), 1), 2)
    _guarantees = PROVEN_FROM_0_TO_1
