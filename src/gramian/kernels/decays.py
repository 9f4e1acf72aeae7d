"""One new row against fixed rows, for a sum of products of exponentials of distances.

Such a product is the exponential of a weighted sum over columns. So each column is compared once,
however many terms read it, and a row takes a few dozen calls of NumPy whatever the kernel's size.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gramian.compiler.distances import ABSOLUTE, MISMATCH, SQUARED, Metric
from gramian.compiler.formulas import UNCHANGED
from gramian.compiler.spans import spans
from gramian.data.rows import Rows, dense_numbers, select
from gramian.data.table import PackedTable, Table
from gramian.kernels.algebra import Product, Scaled
from gramian.kernels.base import Kernel
from gramian.kernels.distance import DistanceKernel, sample_median
from gramian.kernels.profiles import EXPANSION_LIMIT
from gramian.kernels.wrappers import On
from gramian.runtime import Floats, Indices

# So many comparisons at a time stay in the second-level cache.
_CELLS = 2**15


class Falloff(NamedTuple):
    """exp(-distance), where the columns have these factors, or are multiplied by this matrix."""

    metric: Metric
    columns: Indices
    factors: Floats


class DecayProduct(NamedTuple):
    weight: float
    factors: list[Falloff]


def as_decays(kernel: Kernel, rows: Rows) -> DecayProduct | None:
    """The kernel in that form, if it has it, for rows with these columns."""
    positions: Rows = np.arange(rows.shape[1], dtype=np.float64)[None]
    if isinstance(rows, Table):
        positions = PackedTable(rows.names, positions)
    return _read(kernel, positions)


def _read(kernel: Kernel, positions: Rows) -> DecayProduct | None:
    """`positions` is a row of the columns' positions, from which `.on` selects."""
    if isinstance(kernel, On):
        return _read(kernel.kernel, select(positions, kernel.columns))
    if isinstance(kernel, Scaled | Product):
        whole = DecayProduct(kernel.weight if isinstance(kernel, Scaled) else 1.0, [])
        for part in kernel._parts:
            if not (own := _read(part, positions)):
                return None
            whole = DecayProduct(whole.weight * own.weight, whole.factors + own.factors)
        return whole
    if not isinstance(kernel, DistanceKernel):
        return None
    match kernel._formula:
        case ("exp2", ("multiply", distance, ("constant", rate))) if distance == UNCHANGED:
            columns = dense_numbers(positions)[0].astype(np.intp)
            if rate < 0 and (factors := kernel._column_factors(len(columns))) is not None:
                factors = factors * (-rate * math.log(2)) ** (1 / kernel._metric.degree)
                return DecayProduct(1.0, [Falloff(kernel._metric, columns, factors)])
    return None


class _Gaussian:
    """Squared distances, by their expansion around a central row."""

    def __init__(self, columns: Indices, factors: Floats, matrix: Floats) -> None:
        self._columns, self._factors, own = columns, factors, matrix[:, columns]
        self._centre = sample_median(own)
        scaled = self._scaled(own)
        self._twice, self._norms = np.ascontiguousarray(2 * scaled.T), np.square(scaled).sum(1)

    def _scaled(self, rows: Floats) -> Any:
        shifted = rows - self._centre
        return shifted @ self._factors.T if self._factors.ndim == 2 else shifted * self._factors

    def subtract(self, row: Floats, exponents: Floats) -> None:
        scaled = self._scaled(row[self._columns])
        norm = scaled @ scaled
        exponents += scaled @ self._twice
        exponents -= self._norms
        exponents -= norm if norm < EXPANSION_LIMIT[0] else math.nan


class _Comparison:
    """The distances of one other metric, for all terms at once. `rates` has a row for each."""

    def __init__(self, metric: Metric, rates: Floats, matrix: Floats) -> None:
        self._counts, self._columns = metric == MISMATCH, np.flatnonzero(rates.any(axis=0))
        self._rates = rates[:, self._columns]
        places = spans(len(matrix), max(64, _CELLS // len(self._columns)))
        self._blocks = [(at, np.ascontiguousarray(matrix[at, self._columns].T)) for at in places]

    def subtract(self, row: Floats, exponents: Floats) -> None:
        own = row[self._columns, None]
        for place, block in self._blocks:
            if self._counts:
                terms = (block != own).astype(np.float64)
            else:
                terms = block - own
                np.abs(terms, out=terms)
            exponents[:, place] -= self._rates @ terms


class DecaySum:
    """The sum of these terms, against these rows."""

    @np.errstate(all="ignore")
    def __init__(self, terms: Sequence[DecayProduct], rows: Rows) -> None:
        used = np.unique(np.concatenate([own.columns for term in terms for own in term.factors]))
        self._used = None if len(used) == rows.shape[1] else tuple(used.tolist())
        matrix = self._numbers(rows)
        self._weights = np.array([term.weight for term in terms])
        self._shape, self._gaussians = (len(terms), len(matrix)), []
        rates = {metric: np.zeros((len(terms), len(used))) for metric in (ABSOLUTE, MISMATCH)}
        for index, term in enumerate(terms):
            for metric, columns, factors in term.factors:
                columns = np.searchsorted(used, columns)
                if metric == SQUARED:
                    self._gaussians.append((index, _Gaussian(columns, factors, matrix)))
                else:
                    np.add.at(rates[metric][index], columns, factors)
        self._comparisons = [_Comparison(*own, matrix) for own in rates.items() if own[1].any()]

    def _numbers(self, rows: Rows) -> Floats:
        return dense_numbers(rows if self._used is None else select(rows, self._used))

    @np.errstate(all="ignore")
    def values(self, rows: Rows) -> Floats:
        """A row of kernel values for each; not finite where this form would lose digits."""
        out = np.empty((rows.shape[0], self._shape[1]))
        for row, values in zip(self._numbers(rows), out, strict=True):
            exponents = np.zeros(self._shape)
            for index, gaussian in self._gaussians:
                gaussian.subtract(row, exponents[index])
            for comparison in self._comparisons:
                comparison.subtract(row, exponents)
            np.dot(self._weights, np.exp(exponents, out=exponents), out=values)
        return out
