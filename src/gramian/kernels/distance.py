"""The machinery of kernels that are a profile of a distance between scaled rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian.data.rows import Rows, numbers
from gramian.kernels.base import Kernel, for_columns, per_column
from gramian.kernels.declarations import Range, ranges
from gramian.kernels.points import (
    Points,
    in_form,
    inner_products,
    product_cost,
    squared_norms,
    stays_sparse,
    used_columns,
)
from gramian.runtime import Array, Arrays, Floats, Indices
from gramian.runtime.arguments import positive
from gramian.runtime.arrays import FEW_COLUMNS, absolute_difference
from gramian.runtime.loops import Formula, formula
from gramian.runtime.spans import spans

# |x|^2 + |z|^2 - 2 x.z is off by about eps |z|^2. Past these squared norms (float64, float32) that
# is more than 1e-11 or 1e-5, and the distance is summed from differences instead.
_EXPANSION_LIMIT = (5e4, 100.0)
# Past this squared norm, rounding to float32 can move a row by 1e-5 of a lengthscale.
_SINGLE_LIMIT = 1e5
# Coordinates are clipped here, so that no square overflows.
_FARTHEST = (1e150, 1e15)
_CENTRE_SAMPLE = 63


@formula
def squared_difference(x: Any, z: Any) -> Any:
    return (x - z) * (x - z)


class _Frame(NamedTuple):
    """How the anchor laid out its rows."""

    centre: Floats | None
    sparse: bool
    mostly_zeros: bool = False
    has_far_rows: bool = False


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


def _chunks(matrix: Any) -> list[slice]:
    return spans(len(matrix), max(1, 2**16 // max(1, matrix.shape[1])))


def _dense_strips(x: Any, z: Any, arrays: Arrays) -> Iterator[tuple[Indices, Array, Array]]:
    """The columns that two sparse blocks use, a tile's worth at a time: positions and values."""
    used, x, z = used_columns(x, z)
    x, z = x.tocsc(), z.tocsc()
    for strip in spans(len(used), arrays.tile_side):
        yield used[strip], arrays.put(x[:, strip].toarray()), arrays.put(z[:, strip].toarray())


@dataclasses.dataclass(frozen=True, repr=False)
class DistanceKernel(Kernel):
    """k = profile(s), where s sums term(x_c, z_c) over the columns, divided by their lengthscales.

    A subclass names its `_term`, gives the `_profile` and its derivative `_slope`, and declares its
    `_guarantees`. It gets threads, devices, sparse input, safety from large offsets and gradients.
    """

    _learnable: ClassVar[tuple[str, ...]] = ("lengthscale",)
    _term: ClassVar[Formula] = staticmethod(squared_difference)
    _profile: ClassVar[Formula]
    _slope: ClassVar[Formula]
    # The slope of the profile's logarithm, if that is constant.
    _log_slope: ClassVar[float | None] = None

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

    @property
    def _euclidean(self) -> bool:
        return self._term is squared_difference

    @property
    def _smooth(self) -> bool:
        """Whether the profile has a finite slope at 0, and so forgives rounding near it."""
        return True

    def _resolve(self, rows: Rows, weights: Floats | None) -> Kernel:
        if self.__dict__.get("lengthscale") != "auto":
            return self
        matrix = self._coordinates(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            variances = column_variances(matrix, weights) if rows.shape[0] else np.zeros(0)
            # Euclidean: gamma = 1 / (2 lengthscale^2) is one over the summed variances.
            spread = np.sqrt(variances.sum() / 2) if self._euclidean else np.sqrt(variances).sum()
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

    def _centre(self, matrix: Floats) -> Floats | None:
        # A median resists outliers, and turns the commonest value of a column into zeros.
        sample = matrix[:: max(1, len(matrix) // _CENTRE_SAMPLE)]
        return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64) if len(sample) else None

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
        largest = norms.max(initial=0)
        frame = anchor.shared if anchor else self._frame(scaled, centre, largest, arrays)
        cost = product_cost(scaled) * (0.4 if frame.mostly_zeros else 1)
        cost *= 1 if self._euclidean else 2
        values = scaled if sparse else arrays.put(scaled), arrays.put(norms)
        return Points(values, (), frame, cost + 0.3, rounded and bool(largest > _SINGLE_LIMIT))

    def _frame(self, scaled: Any, centre: Floats | None, largest: float, arrays: Arrays) -> _Frame:
        # Absolute differences cancel to eps |z|, not to its square.
        limit = _EXPANSION_LIMIT[arrays.single]
        has_far_rows = bool(largest > (limit if self._euclidean else limit**2))
        if sp.issparse(scaled):
            return _Frame(None, True, False, has_far_rows)
        sample = scaled[:: max(1, len(scaled) // _CENTRE_SAMPLE)]
        mostly_zeros = np.count_nonzero(sample) + 8 * len(sample) < 0.35 * sample.size
        skips = self._euclidean or (self._term is absolute_difference and not has_far_rows)
        return _Frame(centre, False, skips and self._smooth and bool(mostly_zeros), has_far_rows)

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        return self._apply(self._profile, a, b, arrays)

    def _apply(self, profile: Formula, a: Points, b: Points, arrays: Arrays) -> Array:
        (x, x_norms), (z, z_norms) = a.values, b.values
        if b.shared.mostly_zeros and not self._euclidean:
            return arrays.manhattan(profile, x, z)
        far = np.empty(0, np.intp)
        expands = self._euclidean and self._smooth
        if expands and b.shared.has_far_rows:
            far = np.flatnonzero(arrays.get(z_norms) > _EXPANSION_LIMIT[arrays.single])
            # With few columns, one tile from differences is quicker than mending some entries.
            expands = len(far) <= len(z_norms) // 8 * (z.shape[1] > FEW_COLUMNS)
        if not expands:
            return self._from_differences(profile, x, z, arrays)
        if b.shared.sparse:
            tile = arrays.radial(profile, inner_products(x, z, arrays), x_norms, z_norms)
        else:
            tile = arrays.euclidean(profile, (x, x_norms), (z, z_norms), b.shared.mostly_zeros)
        if len(far):
            tile[:, far] = self._from_differences(profile, z[far], x, arrays).T
        return tile

    def _from_differences(self, profile: Formula, x: Any, z: Any, arrays: Arrays) -> Array:
        if not sp.issparse(x):
            return arrays.pairwise(self._term, x, z, profile)
        total = arrays.put(np.zeros((x.shape[0], z.shape[0])))
        for _, left, right in _dense_strips(x, z, arrays):
            total += arrays.pairwise(self._term, left, right)
        return arrays.profile(profile, total)

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        return arrays.put(np.ones(len(a.values[1])))

    def _weighted_slopes(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> Array:
        slopes = self._apply(self._slope, a, b, arrays)
        slopes *= weights
        return slopes

    def _stretch_gradient(self, a: Points, b: Points, slopes: Array, arrays: Arrays) -> Floats:
        """The derivative by the logarithm of each column's factor."""
        x, z = a.values[0], b.values[0]
        if sp.issparse(x):
            sums = np.zeros(x.shape[1])
            for columns, left, right in _dense_strips(x, z, arrays):
                sums[columns] = arrays.contract(self._term, left, right, slopes)
        else:
            skips = b.shared.mostly_zeros and not b.shared.has_far_rows
            sums = np.asarray(arrays.contract(self._term, x, z, slopes, skips))
        return 2 * sums if self._euclidean else sums

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        return self._chain(a, b, self._weighted_slopes(a, b, weights, arrays), arrays)

    def _log_gradient(
        self, a: Points, b: Points, weights: Array, arrays: Arrays
    ) -> list[Any] | None:
        if self._log_slope is None:
            return None
        return [self._log_slope * derivative for derivative in self._chain(a, b, weights, arrays)]

    def _chain(self, a: Points, b: Points, slopes: Array, arrays: Arrays) -> list[Any]:
        """sum(slopes * ds / dp) for each parameter p."""
        return [self._by_lengthscale(self._stretch_gradient(a, b, slopes, arrays))]

    def _by_lengthscale(self, stretch: Floats) -> Any:
        lengthscale = np.asarray(self.__dict__["lengthscale"])
        return -(stretch if lengthscale.ndim else stretch.sum()) / lengthscale
