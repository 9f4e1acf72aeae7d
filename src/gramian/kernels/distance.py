"""The machinery of kernels that are a profile of a distance between scaled rows."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from gramian.compiler.distances import ABSOLUTE, CROSS_TERMS, MISMATCH, SQUARED, Metric, Side
from gramian.compiler.formulas import UNCHANGED, derivative, evaluate
from gramian.compiler.spans import spans
from gramian.data.rows import Rows, dense_numbers
from gramian.kernels.base import Kernel, for_columns, per_column
from gramian.kernels.declarations import Range, ranges
from gramian.kernels.lattices import likely_unit, on_lattice
from gramian.kernels.metric import Frame, MetricKernel, dense_strips
from gramian.kernels.points import Points, in_form, product_cost, squared_norms, stays_sparse
from gramian.kernels.profiles import Tolerance, tolerance
from gramian.kernels.tiles import overflow
from gramian.runtime import Array, Arrays, Floats
from gramian.runtime.arguments import positive

# Coordinates are clipped here, so that no square overflows.
_FARTHEST = (1e150, 1e15)
_SAMPLE = 63


def column_variances(matrix: Any, weights: Floats | None) -> Floats:
    """Weighted variances; exactly 0 for a constant column, however large its value."""
    count = matrix.shape[0]
    shares = np.ones(count) if weights is None else np.asarray(weights, dtype=np.float64)
    shares = shares / shares.sum()
    if sp.issparse(matrix):
        mean = matrix.T @ shares
        stored = sp.csr_array(matrix, copy=True)
        stored.data = (stored.data - mean[stored.indices]) ** 2
        spread = stored.T @ shares
        stored.data[:] = 1
        absent = 1 - stored.T @ shares
        return np.asarray(spread + np.where(absent > 1e-12, absent, 0) * mean**2)
    origin = matrix[np.argmax(shares)].astype(np.float64)
    mean, square = np.zeros((2, matrix.shape[1]))
    for rows in _chunks(matrix):
        shifted = matrix[rows] - origin
        mean += shares[rows] @ shifted
        square += shares[rows] @ np.square(shifted, out=shifted)
    return np.asarray(np.maximum(square - mean**2, 0))


def sample_median(matrix: Floats) -> Floats:
    """A median resists outliers, and turns the commonest value of a column into zeros."""
    sample = matrix[:: max(1, len(matrix) // _SAMPLE)]
    median: Floats = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    return median


def _chunks(matrix: Any) -> list[slice]:
    return spans(len(matrix), max(1, 2**16 // max(1, matrix.shape[1])))


@dataclasses.dataclass(frozen=True, repr=False)
class DistanceKernel(MetricKernel):
    """k = profile(s), where s is a distance with a lengthscale for each column.

    A subclass writes `profile`, declares its `_guarantees`, and names its `metric` unless s is the
    squared Euclidean distance. Every back end, the slope, sparse input and safety from large
    offsets follow from those.
    """

    _learnable: ClassVar[tuple[str, ...]] = ("lengthscale",)
    metric = SQUARED

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "metric" in vars(cls):
            if not isinstance(cls.metric, Metric):
                raise ValueError(f"The metric of {cls.__name__} must be a Metric.")
            cls.metric.check()

    def __post_init__(self) -> None:
        super().__post_init__()
        lengthscale = self.__dict__.get("lengthscale", "auto")
        if not isinstance(lengthscale, str):
            self._set(lengthscale=per_column("lengthscale", lengthscale, positive))
            if allowed := ranges(type(self)).get("lengthscale"):
                per_column("lengthscale", lengthscale, allowed.check)
        elif lengthscale != "auto":
            raise ValueError(
                f'lengthscale must be a number, one for each column or "auto", not '
                f"{lengthscale[:40]!r}."
            )

    def _resolve(self, rows: Rows, weights: Floats | None) -> Kernel:
        if self.__dict__.get("lengthscale") != "auto":
            return self
        matrix = self._coordinates(self._numbers(rows))
        with np.errstate(over="ignore", invalid="ignore"):
            spread = self._spread(matrix, weights) if rows.shape[0] else 0.0
        if not np.isfinite(spread):
            raise ValueError(
                f"The variance of the rows overflows, so {self} finds no lengthscale. Rescale "
                "the columns, or give a number."
            )
        ends = ranges(type(self)).get("lengthscale", Range()).ends
        return self.replace(lengthscale=float(np.clip(spread or 1.0, *ends)))

    def _spread(self, matrix: Any, weights: Floats | None) -> float:
        """The lengthscale at which two typical rows are about 1 apart."""
        if self.metric == SQUARED:  # gamma = 1 / (2 lengthscale^2) is 1 / the summed variances.
            return float(np.sqrt(column_variances(matrix, weights).sum() / 2))
        if self.metric == ABSOLUTE:
            return float(np.sqrt(column_variances(matrix, weights)).sum())
        totals = np.cumsum(np.ones(matrix.shape[0]) if weights is None else weights)
        sample = matrix[totals.searchsorted((np.arange(_SAMPLE) + 0.5) / _SAMPLE * totals[-1])]
        sample = sample[:, np.unique(sample.indices)].toarray() if sp.issparse(sample) else sample
        sums = [evaluate(self.metric.term, np, row, sample).sum(axis=1) for row in sample]
        return float(np.mean(sums) ** (1 / self.metric.degree))

    def _inverse_lengthscales(self, width: int) -> Floats:
        return 1 / for_columns(self, "lengthscale", width)

    @np.errstate(over="ignore")
    def _rates(self, width: int) -> Floats:
        """What the term of each axis is multiplied by."""
        return np.broadcast_to(self._inverse_lengthscales(width) ** self.metric.degree, width)

    def _factors(self, width: int) -> Floats:
        return self._inverse_lengthscales(width) if self.metric.homogeneous else np.ones(())

    def _scales(self, width: int) -> Floats | None:
        # Beyond this a mismatch leaves nothing, and the sum stays finite in float32.
        most = 1e30 if self.metric == MISMATCH else 1e300
        return None if self.metric.homogeneous else self._rates(width).clip(max=most)

    def _centre(self, matrix: Floats) -> Floats | None:
        return sample_median(matrix) if self.metric.stationary and len(matrix) else None

    @property
    def _tolerance(self) -> Tolerance:
        if not (self.metric.homogeneous or self.metric == MISMATCH):
            return Tolerance()  # Nothing is known of what rounding a cell does to its term.
        return tolerance(self._formula, self._weights, self.metric.degree)

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        return self._points(self._numbers(rows), arrays, anchor)

    @np.errstate(over="ignore")
    def _points(self, matrix: Any, arrays: Arrays, anchor: Points | None) -> Points:
        factors, farthest = self._factors(matrix.shape[1]), _FARTHEST[arrays.single]
        sparse = anchor.shared.sparse if anchor else stays_sparse(matrix)
        matrix, rounded = in_form(matrix, sparse), sparse or not arrays.single
        if sparse:
            centre = None
            data = matrix.data * (factors[matrix.indices] if np.ndim(factors) else factors)
            layout = data.clip(-farthest, farthest), matrix.indices, matrix.indptr
            scaled = sp.csr_array(layout, shape=matrix.shape)
        else:
            centre = anchor.shared.centre if anchor else self._centre(matrix)
            scaled = np.empty(matrix.shape, arrays.dtype)
            for chunk in _chunks(matrix):
                shifted = np.subtract(matrix[chunk], 0.0 if centre is None else centre, dtype=float)
                shifted *= factors
                shifted.clip(-farthest, farthest, out=scaled[chunk])
                rounded = rounded or not np.array_equal(shifted, scaled[chunk])
        norms = squared_norms(scaled)
        largest, limits = norms.max(initial=0), self._tolerance
        frame = anchor.shared if anchor else self._frame(scaled, centre, largest, limits, arrays)
        if frame.unit and not on_lattice(scaled, frame.unit, largest):
            frame = frame._replace(unit=0.0)
        side = Side(scaled, arrays.put(norms))
        if not sparse:
            starts = -scaled.sum(axis=1) if self.metric == ABSOLUTE else norms
            side = arrays.laid_out(side._replace(starts=arrays.put(starts / 2)), frame.mostly_zeros)
        cost = product_cost(scaled) * (0.4 if frame.mostly_zeros else 0.6 if frame.unit else 1)
        cost *= 1 if self.metric == SQUARED and frame.reach else 2
        # Codes that are rounded at all may merge.
        too_far = self.metric == MISMATCH or bool(largest > (limits.single or 0))
        values = tuple(value for value in side if value is not None)
        return Points(values, (), frame, cost + 0.3, limits.single is None or (rounded and too_far))

    def _frame(
        self, scaled: Any, centre: Floats | None, largest: float, limits: Tolerance, arrays: Arrays
    ) -> Frame:
        reach = limits.expansion[arrays.single] if self.metric in CROSS_TERMS else 0.0
        reach = math.inf if largest < reach else reach
        scales = self._scales(scaled.shape[1])
        if sp.issparse(scaled):
            return Frame(None, True, False, reach, scales)
        sample = scaled[:: max(1, len(scaled) // _SAMPLE)]
        mostly_zeros = np.count_nonzero(sample) + 8 * len(sample) < 0.35 * sample.size
        scales = None if scales is None else arrays.put(scales)
        if reach and mostly_zeros:
            return Frame(centre, False, True, reach, scales)
        whole = arrays.compiles and self.metric == SQUARED and reach == math.inf
        return Frame(centre, False, False, reach, scales, likely_unit(sample) if whole else 0.0)

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        return arrays.put(np.full(len(a.values[1]), self._peak))

    @functools.cached_property
    def _peak(self) -> float:
        return float(self._at(np, np.zeros(1))[0])

    def _weighted_slopes(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> Array:
        slopes = self._apply(derivative(self._formula, UNCHANGED), a, b, arrays)
        slopes *= weights
        return slopes

    def _stretch_gradient(self, a: Points, b: Points, slopes: Array, arrays: Arrays) -> Floats:
        """The derivative by the logarithm of each column's factor."""
        (distance,) = self._distances(a, b)
        if not b.shared.sparse:
            return self.metric.degree * arrays.contract(distance, slopes)
        sums = np.zeros(distance.a.matrix.shape[1])
        for columns, strip in dense_strips(distance, arrays):
            sums[columns] = arrays.contract(strip, slopes)
        return self.metric.degree * sums

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        slopes = self._weighted_slopes(a, b, weights, arrays)
        return super()._gradient(a, b, weights, arrays) + self._chain(a, b, slopes, arrays)

    def _chain(self, a: Points, b: Points, slopes: Array, arrays: Arrays) -> list[Any]:
        """sum(slopes * ds / dp) for each parameter p."""
        return [self._by_lengthscale(self._stretch_gradient(a, b, slopes, arrays))]

    def _by_lengthscale(self, stretch: Floats) -> Any:
        lengthscale = np.asarray(self.__dict__["lengthscale"])
        return -(stretch if lengthscale.ndim else stretch.sum()) / lengthscale


class MappedDistanceKernel(DistanceKernel):
    """A distance between `_coordinates` that have parameters. Its `_chain` reads the slopes.

    The only part of its points holds the centred rows.
    """

    def _numbers(self, rows: Rows) -> Any:
        return dense_numbers(rows)

    @np.errstate(over="ignore", invalid="ignore")
    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        given = self._numbers(rows)
        # Centring comes first, since a large offset would cost the coordinates their digits.
        centre = anchor.parts[0].shared if anchor else self._centre(given)
        shifted = given if centre is None else given - centre
        if not np.isfinite(coordinates := self._coordinates(shifted)).all():
            raise overflow(self)
        points = self._points(coordinates, arrays, anchor)
        points.parts = (Points((shifted,), shared=centre),)
        return points
