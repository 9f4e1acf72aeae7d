"""The machinery of kernels that are a profile of a distance between scaled rows."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian.compiler.distances import ABSOLUTE, MISMATCH, SQUARED, Distance, Metric, Side, Term
from gramian.compiler.formulas import UNCHANGED, Formula, derivative, trace
from gramian.compiler.spans import spans
from gramian.data.rows import Rows, numbers
from gramian.kernels.base import Kernel, for_columns, per_column
from gramian.kernels.declarations import Range, ranges
from gramian.kernels.lattices import likely_unit, on_lattice
from gramian.kernels.points import (
    Points,
    in_form,
    inner_products,
    product_cost,
    squared_norms,
    stays_sparse,
    used_columns,
)
from gramian.kernels.profiles import Tolerance, tolerance
from gramian.runtime import Array, Arrays, Floats, Indices
from gramian.runtime.arguments import positive

# Coordinates are clipped here, so that no square overflows.
_FARTHEST = (1e150, 1e15)
_CENTRE_SAMPLE = 63


class _Frame(NamedTuple):
    """How the anchor laid out its rows. `Distance` explains the last three."""

    centre: Floats | None
    sparse: bool
    mostly_zeros: bool
    reach: float
    scales: Any
    unit: float = 0.0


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
    sample = matrix[:: max(1, len(matrix) // _CENTRE_SAMPLE)]
    median: Floats = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    return median


def _chunks(matrix: Any) -> list[slice]:
    return spans(len(matrix), max(1, 2**16 // max(1, matrix.shape[1])))


@dataclasses.dataclass(frozen=True, repr=False)
class DistanceKernel(Kernel):
    """k = profile(s), where s sums a term over the columns, divided by their lengthscales.

    A subclass writes `profile`, declares its `_guarantees`, and names its `_metric` unless s is the
    squared Euclidean distance. Compiled code, the slope, threads, devices, sparse input and safety
    from large offsets follow from those.
    """

    _learnable: ClassVar[tuple[str, ...]] = ("lengthscale",)
    _metric: ClassVar[Metric] = SQUARED
    # Whether `_chain` needs the slopes themselves, and not just their sums with each axis' term.
    _reads_slopes: ClassVar[bool] = False
    # Whether the profile has parameters to learn, for which `_gradient` is extended.
    _profile_is_learned: ClassVar[bool] = False

    def profile(self, s: Any, xp: Any, /) -> Any:
        """The kernel's value for each entry of an array of the module `xp`."""
        raise NotImplementedError(f"{type(self).__name__} must define profile(self, r2, xp).")

    def __post_init__(self) -> None:
        super().__post_init__()
        lengthscale = self.__dict__["lengthscale"]
        if not isinstance(lengthscale, str):
            self._set(lengthscale=per_column("lengthscale", lengthscale, positive))
            if allowed := ranges(type(self)).get("lengthscale"):
                per_column("lengthscale", lengthscale, allowed.check)
        elif lengthscale != "auto":
            raise ValueError(
                f'lengthscale must be a number, one for each column or "auto", not '
                f"{lengthscale[:40]!r}."
            )

    @functools.cached_property
    def _formula(self) -> Formula | None:
        """The profile as data; None if it can only be called."""
        return trace(lambda s: self.profile(s, np))

    @property
    def _refusal(self) -> Callable[[], Exception] | None:
        return None

    def _resolve(self, rows: Rows, weights: Floats | None) -> Kernel:
        if self.__dict__.get("lengthscale") != "auto":
            return self
        matrix = self._coordinates(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            variances = column_variances(matrix, weights) if rows.shape[0] else np.zeros(0)
            # Euclidean: gamma = 1 / (2 lengthscale^2) is one over the summed variances.
            spread = (
                np.sqrt(variances.sum() / 2)
                if self._metric == SQUARED
                else np.sqrt(variances).sum()
            )
        if not np.isfinite(spread):
            raise ValueError(
                f"The variance of the rows overflows, so {self} finds no lengthscale. Rescale "
                "the columns, or give a number."
            )
        ends = ranges(type(self)).get("lengthscale", Range()).ends
        return self.replace(lengthscale=float(np.clip(spread or 1.0, *ends)))

    def _coordinates(self, rows: Rows) -> Any:
        """The matrix that distances are taken in."""
        return numbers(rows)

    def _factors(self, width: int) -> Floats:
        """What each of its columns is multiplied by."""
        return 1 / for_columns(self, "lengthscale", width)

    def _scales(self, width: int) -> Floats | None:
        """A number for each column, if the metric reads one."""
        return None

    def _centre(self, matrix: Floats) -> Floats | None:
        return sample_median(matrix) if len(matrix) else None

    def _column_factors(self, width: int) -> Floats | None:
        """If nothing else is done to the rows: each column's factor, or a matrix of them."""
        plain = type(self)._coordinates is DistanceKernel._coordinates
        if not plain or self._metric not in (SQUARED, ABSOLUTE, MISMATCH):
            return None
        return self._scales(width) if self._metric == MISMATCH else self._factors(width)

    @np.errstate(over="ignore")
    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        matrix = self._coordinates(rows)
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
        largest, limits = norms.max(initial=0), tolerance(self._formula, self._metric.degree)
        frame = anchor.shared if anchor else self._frame(scaled, centre, largest, limits, arrays)
        if frame.unit and not on_lattice(scaled, frame.unit, largest):
            frame = frame._replace(unit=0.0)
        side = Side(scaled, arrays.put(norms))
        if not sparse:
            starts = -scaled.sum(axis=1) if self._metric == ABSOLUTE else norms
            side = arrays.laid_out(side._replace(starts=arrays.put(starts / 2)), frame.mostly_zeros)
        cost = product_cost(scaled) * (0.4 if frame.mostly_zeros else 0.6 if frame.unit else 1)
        cost *= 1 if self._metric == SQUARED and frame.reach else 2
        # Codes that are rounded at all may merge.
        too_far = self._metric == MISMATCH or bool(largest > (limits.single or 0))
        values = tuple(value for value in side if value is not None)
        return Points(values, (), frame, cost + 0.3, limits.single is None or (rounded and too_far))

    def _frame(
        self, scaled: Any, centre: Floats | None, largest: float, limits: Tolerance, arrays: Arrays
    ) -> _Frame:
        reach = limits.expansion[arrays.single] if self._metric.cross else 0.0
        reach = math.inf if largest < reach else reach
        scales = self._scales(scaled.shape[1])
        if sp.issparse(scaled):
            return _Frame(None, True, False, reach, scales)
        sample = scaled[:: max(1, len(scaled) // _CENTRE_SAMPLE)]
        mostly_zeros = np.count_nonzero(sample) + 8 * len(sample) < 0.35 * sample.size
        scales = None if scales is None else arrays.put(scales)
        if reach and mostly_zeros:
            return _Frame(centre, False, True, reach, scales)
        whole = arrays.compiles and self._metric == SQUARED and reach == math.inf
        return _Frame(centre, False, False, reach, scales, likely_unit(sample) if whole else 0.0)

    def _distance(self, a: Points, b: Points) -> Distance:
        frame, sides = b.shared, (Side(*a.values), Side(*b.values))
        return Distance(self._metric, *sides, frame.reach, frame.scales, a.shared.unit)

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        assert self._formula
        return self._apply(self._formula, a, b, arrays)

    def _apply(self, formula: Formula, a: Points, b: Points, arrays: Arrays) -> Array:
        term = Term(formula, [self._distance(a, b)], (), self._refusal)
        if b.shared.sparse:
            return arrays.profile(term, _sparse_distances(term.distances[0], arrays))
        return arrays.tile(term)

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        return arrays.put(np.full(len(a.values[1]), self._peak))

    @functools.cached_property
    def _peak(self) -> float:
        return float(self.profile(np.zeros(1), np)[0])

    def _weighted_slopes(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> Array:
        slopes = self._apply(derivative(self._formula, UNCHANGED), a, b, arrays)
        slopes *= weights
        return slopes

    def _stretch_gradient(self, a: Points, b: Points, slopes: Array, arrays: Arrays) -> Floats:
        """The derivative by the logarithm of each column's factor."""
        distance = self._distance(a, b)
        if not b.shared.sparse:
            return self._metric.degree * arrays.contract(distance, slopes)
        sums = np.zeros(distance.a.matrix.shape[1])
        for columns, strip in _dense_strips(distance, arrays):
            sums[columns] = arrays.contract(strip, slopes)
        return self._metric.degree * sums

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        return self._chain(a, b, self._weighted_slopes(a, b, weights, arrays), arrays)

    def _chain(self, a: Points, b: Points, slopes: Array, arrays: Arrays) -> list[Any]:
        """sum(slopes * ds / dp) for each parameter p."""
        return [self._by_lengthscale(self._stretch_gradient(a, b, slopes, arrays))]

    def _by_lengthscale(self, stretch: Floats) -> Any:
        lengthscale = np.asarray(self.__dict__["lengthscale"])
        return -(stretch if lengthscale.ndim else stretch.sum()) / lengthscale


def _sparse_distances(distance: Distance, arrays: Arrays) -> Array:
    metric, a, b, reach, *_ = distance
    if metric != SQUARED or not reach:
        total = arrays.put(np.zeros((a.matrix.shape[0], b.matrix.shape[0])))
        for _, strip in _dense_strips(distance, arrays):
            total += arrays.tile(Term(UNCHANGED, [strip]))
        return total
    total = arrays.squared_distances(inner_products(a.matrix, b.matrix, arrays), a.norms, b.norms)
    if reach < math.inf and len(far := np.flatnonzero(arrays.get(b.norms) > reach)):
        total[:, far] = _sparse_distances(Distance(metric, a, Side(b.matrix[far])), arrays)
    return total


def _dense_strips(distance: Distance, arrays: Arrays) -> Iterator[tuple[Indices, Distance]]:
    """The columns that two sparse blocks use, a tile's worth at a time: where, and their share."""
    used, x, z = used_columns(distance.a.matrix, distance.b.matrix)
    blocks = x.tocsc(), z.tocsc()
    for strip in spans(len(used), arrays.tile_side):
        a, b = (arrays.laid_out(Side(block[:, strip].toarray()), False) for block in blocks)
        scales = None if distance.scales is None else arrays.put(distance.scales[used[strip]])
        yield used[strip], Distance(distance.metric, a, b, 0.0, scales)
