"""Kernels that are a function of inner products."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian.compiler.distances import PRODUCT
from gramian.data.rows import Rows, dense_numbers, numbers
from gramian.kernels.base import MAX_POWER, Kernel, for_columns, per_column
from gramian.kernels.declarations import PROVEN, Guarantees, parameter
from gramian.kernels.distance import column_variances
from gramian.kernels.metric import Frame, MetricKernel
from gramian.kernels.points import (
    SINGLE_REACH,
    Points,
    in_form,
    product_cost,
    squared_norms,
    stays_sparse,
)
from gramian.runtime import Array, Arrays, Floats
from gramian.runtime.arguments import real, whole


@dataclass(frozen=True, repr=False)
class InnerProductKernel(MetricKernel):
    """k = profile(x.z), for dense or sparse rows."""

    metric = PRODUCT

    def _vectors(self, rows: Rows) -> Any:
        return self._coordinates(self._numbers(rows))

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        matrix = self._vectors(rows)
        frame = anchor.shared if anchor else Frame(sparse=stays_sparse(matrix))
        matrix = in_form(matrix, frame.sparse).astype(np.float64, copy=False)
        with np.errstate(over="ignore"):
            norms = arrays.put(squared_norms(matrix))
            values = matrix if frame.sparse else arrays.put(matrix), norms
        return self._refusing_overflow(Points(values, (), frame, 2 * product_cost(matrix)), arrays)

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        return self._at(arrays.xp, a.values[1])


@dataclass(frozen=True, repr=False)
class Linear(InnerProductKernel):
    """(x - origin).(z - origin).

    Args:
        origin: A number, or one for each column.
    """

    origin: float | Sequence[float] = 0.0
    _guarantees = PROVEN

    def __post_init__(self) -> None:
        self._set(origin=per_column("origin", self.origin, real))

    def __repr__(self) -> str:
        return super().__repr__() if self.origin else "Linear()"

    def profile(self, product: Any, xp: Any) -> Any:
        return product

    def _numbers(self, rows: Rows) -> Any:
        return dense_numbers(rows) if self.origin else numbers(rows)

    def _coordinates(self, matrix: Any) -> Any:
        return matrix - for_columns(self, "origin", matrix.shape[1]) if self.origin else matrix

    def _recentred(self, rows: Rows) -> Kernel:
        matrix = numbers(rows)
        if stays_sparse(matrix):
            return self
        mean = np.asarray(matrix.mean(axis=0, dtype=np.float64))
        distant = (mean - self.origin) ** 2 > 1e4 * column_variances(matrix, None)
        return Linear(mean.tolist()) if distant.any() else self

    def _feature_count(self, rows: Rows) -> int | None:
        return int((*rows.shape, 1)[1])

    def _features(self, rows: Rows) -> Floats:
        return np.array(in_form(self._vectors(rows), False), dtype=np.float64)

    def _sparse_features(self, rows: Rows) -> Any:
        return in_form(rows, True) if sp.issparse(rows) and not self.origin else None


@dataclass(frozen=True, repr=False)
class Polynomial(InnerProductKernel):
    """(scale x.z + offset)^degree. It is positive semi-definite unless offset is negative.

    Examples:
        >>> Polynomial(degree=2, offset=0)([[1, 2]], [[3, 4]])
        array([[121.]])
    """

    degree: int = 3
    offset: float = 1.0
    scale: float = parameter(1.0, at_least=0)
    _learnable = _weight_fields = ("offset", "scale")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            degree=whole("degree", self.degree, 0, MAX_POWER),
            offset=real("offset", self.offset),
        )

    @property
    def _guarantees(self) -> Guarantees:
        return Guarantees("proven" if self.offset >= 0 else "unknown", self.degree % 2 == 0)

    def profile(self, product: Any, xp: Any) -> Any:
        return (self.scale * product + self.offset) ** self.degree

    def _feature_count(self, rows: Rows) -> int | None:
        width = (*rows.shape, 1)[1] + (self.offset > 0)
        return math.comb(width + self.degree - 1, self.degree) if self.offset >= 0 else None

    def _features(self, rows: Rows) -> Floats:
        base = math.sqrt(self.scale) * dense_numbers(rows)
        if self.offset:
            base = np.column_stack([base, np.full(len(base), math.sqrt(self.offset))])
        return monomials(base, self.degree)


def monomials(base: Floats, degree: int) -> Floats:
    """Features whose inner products are those of `base` to the power `degree`."""
    terms = list(itertools.combinations_with_replacement(range(base.shape[1]), degree))
    multinomials = [
        math.factorial(degree) / math.prod(map(math.factorial, Counter(term).values()))
        for term in terms
    ]
    features = np.tile(np.sqrt(multinomials), (len(base), 1))
    for factor in np.array(terms, dtype=np.intp).T:
        features *= base[:, factor]
    return features


@dataclass(frozen=True, repr=False)
class Sigmoid(InnerProductKernel):
    """tanh(scale x.z + offset). It is not positive semi-definite."""

    scale: float = 1.0
    offset: float = 0.0
    _learnable = _weight_fields = ("scale", "offset")
    _guarantees = Guarantees(largest_value=1.0)

    def __post_init__(self) -> None:
        self._set(scale=real("scale", self.scale), offset=real("offset", self.offset))

    def profile(self, product: Any, xp: Any) -> Any:
        return xp.tanh(self.scale * product + self.offset)


@dataclass(frozen=True, repr=False)
class Constant(Kernel):
    """The same non-negative value for every pair of rows, of any kind."""

    value: float = 1.0
    _learnable = ("value",)

    def __post_init__(self) -> None:
        self._set(value=real("A constant added to a kernel", self.value, 0))

    @property
    def _guarantees(self) -> Guarantees:
        return Guarantees("proven", True, self.value)

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        return Points((arrays.put(np.ones(rows.shape[0])),), needs_double=self.value > SINGLE_REACH)

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        return self._diagonal(a, arrays)[:, None] * b.values[0]

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        return self.value * a.values[0]

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        return [float(weights.sum())]

    def _feature_count(self, rows: Rows) -> int | None:
        return 1

    def _features(self, rows: Rows) -> Floats:
        return np.full((rows.shape[0], 1), math.sqrt(self.value))
