"""Traced summands as a function of one new row, against fixed centres.

It is written in NumPy's functions and never looks at the row's values. So given an array it
predicts with nothing compiled, and given the tensor of an ONNX graph it writes that graph.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gramian.compiler.distances import PRODUCT, SQUARED, TOTAL, Metric
from gramian.compiler.formulas import Formula, evaluate
from gramian.compiler.spans import spans
from gramian.data.rows import Rows, dense_numbers, select
from gramian.data.table import PackedTable, Table
from gramian.kernels.distance import DistanceKernel
from gramian.kernels.fingerprints import Overlap
from gramian.kernels.metric import MetricKernel
from gramian.kernels.tracing import Leaf, Summand
from gramian.kernels.wrappers import On, Warped, inverse_roots, numbered_as
from gramian.runtime import Floats, Indices

# The distances that share one comparison. Their rates are a dense matrix.
_MOST_SHARING = 64

Choice = Callable[[Floats], Any]


class _Input(NamedTuple):
    """The sum over `axes(rows)` of the metric's term times these rates.

    Attributes:
        columns: If the axes are just these columns, other inputs may share their comparison.
        reach: Squared distances are expanded if every centre's squared norm is below this.
    """

    metric: Metric
    axes: Callable[[Any], Any]
    rates: Any = 1.0
    columns: Indices | None = None
    reach: float = 0.0


class RowForm:
    """The sum of these summands, whose warps work cell by cell.

    Args:
        cells: The most to compare at once.

    Attributes:
        columns: The positions of the columns that it reads.
    """

    @np.errstate(all="ignore")
    def __init__(self, summands: Sequence[Summand], centres: Rows, cells: int = 2**62) -> None:
        self._summands, self._cells, self._count = summands, cells, centres.shape[0]
        read = [[columns_read(leaf, centres) for leaf in summand.leaves] for summand in summands]
        self.columns = tuple(sorted({int(at) for own in read for leaf in own for at in leaf}))
        matrix, inputs = self.numbers(centres), list[_Input]()
        self._ends = [0]
        for summand, own in zip(summands, read, strict=True):
            for leaf, columns in zip(summand.leaves, own, strict=True):
                if isinstance(leaf.kernel, MetricKernel):
                    inputs += _inputs_of(leaf, np.searchsorted(self.columns, columns), matrix)
                else:
                    parts = leaf.inner, summand.weights, inputs[self._ends[-1] :]
                    inputs.append(_Input(PRODUCT, functools.partial(_inverse_norms, *parts)))
            self._ends.append(len(inputs))
        self._steps = list(self._comparisons(inputs, matrix))

    def numbers(self, rows: Rows) -> Floats:
        """The cells that it reads."""
        chosen = rows if len(self.columns) == rows.shape[1] else select(rows, self.columns)
        with numbered_as(self.columns):
            return dense_numbers(chosen)

    def __call__(self, row: Any, chosen: Choice = np.asarray) -> Any:
        """From one row of `numbers`, as a matrix, to a matrix of one row of kernel values.

        `chosen` picks some centres from a matrix that has a column for each.
        """
        found = {}
        for places, axes, compare in self._steps:
            distances = compare(axes(row), chosen)
            for index, place in enumerate(places):
                found[place] = distances.take([index], 0) if len(places) > 1 else distances
        total = chosen(np.zeros((1, self._count)))
        for summand, first, last in zip(self._summands, self._ends, self._ends[1:], strict=False):
            inputs = (found[place] for place in range(first, last))
            assert summand.formula
            total = total + evaluate(summand.formula, np, *inputs, weights=summand.weights)
        return total

    def _comparisons(self, inputs: list[_Input], matrix: Floats) -> Iterator[Any]:
        """The places of some inputs, their axes, and what gives a row of values for each."""
        sharing = defaultdict(list)
        for place, own in enumerate(inputs):
            if own.columns is None:
                centres = own.axes(matrix)
                rates = np.ones((1, centres.shape[1])) * own.rates
                yield [place], own.axes, self._against(centres, own.metric, rates, own.reach)
            else:
                sharing[own.metric, place // _MOST_SHARING].append((place, own.columns, own.rates))
        for (metric, _), members in sharing.items():
            used = np.unique(np.concatenate([columns for _, columns, _ in members]))
            rates = np.zeros((len(members), len(used)))
            for row, (_, columns, own_rates) in zip(rates, members, strict=True):
                np.add.at(row, used.searchsorted(columns), own_rates)
            compare = self._against(matrix[:, used], metric, rates)
            yield [place for place, *_ in members], lambda x, used=used: x.take(used, 1), compare

    def _against(
        self, centres: Floats, metric: Metric, rates: Floats, reach: float = 0.0
    ) -> Callable[[Any, Choice], Any]:
        norms = np.square(centres).sum(axis=1)[None]
        if metric == PRODUCT or (metric == SQUARED and norms.max() < reach):
            columns = np.ascontiguousarray(centres.T)
            if metric == PRODUCT:
                return lambda x, of: x @ of(columns)
            return lambda x, of: np.maximum(
                (-2 * x) @ of(columns) + of(norms) + (x * x) @ rates.T, 0
            )
        places = spans(len(centres), max(64, self._cells // centres.shape[1]))
        blocks = [np.ascontiguousarray(centres[place].T) for place in places]
        return lambda x, of: np.hstack(
            [rates @ evaluate(metric.term, np, x.reshape(-1, 1), of(block)) for block in blocks]
        )


def columns_read(leaf: Leaf, centres: Rows) -> Indices:
    """The positions of those that a leaf reads: what its views leave of a row of positions."""
    if not isinstance(leaf.kernel, MetricKernel):
        return np.empty(0, np.intp)
    positions: Rows = np.arange(centres.shape[1], dtype=np.float64)[None]
    if isinstance(centres, Table):
        positions = PackedTable(centres.names, positions)
    for view in leaf.views:
        positions = view._view(positions) if isinstance(view, On) else positions
    return np.asarray(dense_numbers(positions)[0], np.intp)


def _inputs_of(leaf: Leaf, columns: Indices, matrix: Floats) -> Iterator[_Input]:
    kernel: Any = leaf.kernel
    metric, warps = kernel.metric, [v.function for v in leaf.views if isinstance(v, Warped)]

    def viewed(rows: Any) -> Any:
        return functools.reduce(lambda x, warp: warp(x), warps, rows.take(columns, 1))

    own = viewed(matrix)
    centre, width = kernel._centre(own), kernel._coordinates(own[:1]).shape[1]
    factors = kernel._factors(width)

    def axes(rows: Any) -> Any:
        return kernel._coordinates(viewed(rows) - (0.0 if centre is None else centre)) * factors

    if not isinstance(kernel, DistanceKernel):
        yield _Input(metric, axes)
    elif metric == SQUARED or warps or type(kernel)._coordinates is not MetricKernel._coordinates:
        rates = 1.0 if metric.homogeneous else kernel._rates(width)
        yield _Input(metric, axes, rates, None, kernel._tolerance.expansion[0])
    else:
        yield _Input(metric, viewed, kernel._rates(width), columns)
    if isinstance(kernel, Overlap):
        yield _Input(TOTAL, lambda rows: kernel._sizes(viewed(rows)))


def _inverse_norms(kernel: Formula, weights: list[float], inputs: list[_Input], rows: Any) -> Any:
    """1 / sqrt(k(x, x)), as a column."""
    pairs = ((own.metric.term, own.axes(rows)) for own in inputs)
    sums = (evaluate(term, np, x, x) @ np.ones((x.shape[1], 1)) for term, x in pairs)
    return inverse_roots(
        evaluate(kernel, np, *sums, weights=weights) + np.zeros((rows.shape[0], 1))
    )
