"""Kernels that are a profile of a sum over the columns, such as a distance or an inner product."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian.compiler.distances import ABSOLUTE, PRODUCT, SQUARED, Distance, Metric, Side, Term
from gramian.compiler.formulas import UNCHANGED, Formula, derivative
from gramian.compiler.loops import compiled
from gramian.compiler.spans import spans
from gramian.data.rows import Rows, column_name, numbers
from gramian.kernels.points import Points, inner_products, used_columns
from gramian.kernels.profiles import Profiled
from gramian.runtime import Array, Arrays, Floats, Indices


class Frame(NamedTuple):
    """How the anchor laid out its rows. `Distance` explains the last three."""

    centre: Floats | None = None
    sparse: bool = False
    mostly_zeros: bool = False
    reach: float = 0.0
    scales: Any = None
    unit: float = 0.0


class MetricKernel(Profiled):
    """k = profile(s), where s sums the metric's term over some axes.

    A row's axes are `_coordinates(row - _centre) * _factors`. Its points hold the fields of a
    `Side`, and share a `Frame`.
    """

    metric: ClassVar[Metric]

    def _numbers(self, rows: Rows) -> Any:
        """The rows as a checked matrix, dense or sparse."""
        matrix = numbers(rows)
        cells = matrix.data if sp.issparse(matrix) else matrix
        if not self.metric.signed and cells.min(initial=0) < 0:
            column = column_name(rows, (matrix < 0).nonzero()[1][0])
            raise ValueError(
                f"Column {column!r} has negative values, but {type(self).__name__} is for counts "
                "and histograms. Use RBF or Laplacian for signed numbers."
            )
        return matrix

    def _centre(self, matrix: Floats) -> Floats | None:
        return None

    def _coordinates(self, matrix: Any, /) -> Any:
        """Written in NumPy's functions, which also work on the tensors of an ONNX graph."""
        return matrix

    def _factors(self, width: int) -> Floats:
        return np.ones(())

    @property
    def _refusal(self) -> Callable[[], Exception] | None:
        return None

    def _distances(self, a: Points, b: Points) -> list[Distance]:
        """The inputs of the formula."""
        frame, sides = b.shared, (Side(*a.values), Side(*b.values))
        return [Distance(self.metric, *sides, frame.reach, frame.scales, a.shared.unit)]

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        assert self._formula
        return self._apply(self._formula, a, b, arrays)

    def _apply(self, formula: Formula, a: Points, b: Points, arrays: Arrays) -> Array:
        term = Term(formula, self._distances(a, b), self._weights, self._refusal)
        if b.shared.sparse:
            return arrays.profile(term, *(_measured(own, arrays) for own in term.distances))
        return arrays.tile(term)

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        slopes = (derivative(self._formula, ("weight", i)) for i in range(len(self._weights)))
        return [float((self._apply(slope, a, b, arrays) * weights).sum()) for slope in slopes]


def _measured(distance: Distance, arrays: Arrays) -> Array:
    """The distances of rows that may be sparse."""
    metric, a, b, reach, *_ = distance
    if not sp.issparse(a.matrix):
        return arrays.tile(Term(UNCHANGED, [distance]))
    if metric == PRODUCT:
        return inner_products(a.matrix, b.matrix, arrays)
    if metric == ABSOLUTE and reach == np.inf and arrays.compiles:
        _, x, z = used_columns(a.matrix, b.matrix)
        total = abs(x).sum(axis=1)[:, None] + abs(z).sum(axis=1)
        rows, columns = (_Lists(own.indptr, own.indices, own.data) for own in (x, z.tocsc()))
        _less_overlaps(rows, columns, total)
        return arrays.put(total.clip(0, out=total))
    if metric != SQUARED or not reach:
        total = arrays.put(np.zeros((a.matrix.shape[0], b.matrix.shape[0])))
        for _, strip in dense_strips(distance, arrays):
            total += _measured(strip, arrays)
        return total
    total = arrays.squared_distances(inner_products(a.matrix, b.matrix, arrays), a.norms, b.norms)
    if reach < np.inf and len(far := np.flatnonzero(arrays.get(b.norms) > reach)):
        total[:, far] = _measured(Distance(metric, a, Side(b.matrix[far])), arrays)
    return total


class _Lists(NamedTuple):
    """A sparse matrix's entries, by row or by column."""

    starts: Any
    places: Any
    values: Any


@compiled
def _less_overlaps(rows: _Lists, columns: _Lists, out: Any) -> None:
    """From the sum of two rows' sizes to their absolute distance, by the entries that both have."""
    for i in range(len(out)):
        for entry in range(rows.starts[i], rows.starts[i + 1]):
            x, axis = rows.values[entry], rows.places[entry]
            for k in range(columns.starts[axis], columns.starts[axis + 1]):
                z = columns.values[k]
                out[i, columns.places[k]] += abs(x - z) - abs(x) - abs(z)


def dense_strips(distance: Distance, arrays: Arrays) -> Iterator[tuple[Indices, Distance]]:
    """The columns that two sparse blocks use, a tile's worth at a time: where, and their share."""
    used, x, z = used_columns(distance.a.matrix, distance.b.matrix)
    blocks = x.tocsc(), z.tocsc()
    for strip in spans(len(used), arrays.tile_side):
        a, b = (arrays.laid_out(Side(block[:, strip].toarray()), False) for block in blocks)
        scales = None if distance.scales is None else arrays.put(distance.scales[used[strip]])
        yield used[strip], Distance(distance.metric, a, b, 0.0, scales)
