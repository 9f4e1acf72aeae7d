"""The array operations with nothing compiled: for a few rows, and as the base for a device."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gramian.compiler.arrays import Array, Arrays, Floats, Indices
from gramian.compiler.distances import PRODUCT, SQUARED, Distance, Side, Term
from gramian.compiler.formulas import evaluate
from gramian.compiler.loops import code_can_run
from gramian.compiler.spans import spans


def host_arrays(single: bool = False) -> Arrays:
    """Compiled, unless this process may not run new code. NumPy alone sums only in float64."""
    return Arrays(single) if code_can_run() else PlainArrays()


class PlainArrays(Arrays):
    """Whole-array operations of the module `xp`."""

    compiles = False

    def laid_out(self, side: Side, mostly_zeros: bool) -> Side:
        # Broadcasting is quick along the many rows, and slow along the few axes.
        return side._replace(matrix=self.put(side.matrix.T).T)

    def tile(self, term: Term) -> Array:
        return self.profile(term, *map(self._distances, term.distances))

    def _distances(self, distance: Distance) -> Array:
        metric, a, b, reach, *_ = distance
        if metric == PRODUCT:
            return a.matrix @ b.matrix.T
        if metric == SQUARED and reach > 0:
            out = self.squared_distances(a.matrix @ b.matrix.T, a.norms, b.norms)
            far = np.flatnonzero(self.get(a.norms) > reach) if reach < math.inf else ()
            if len(far):
                out[far] = self._distances(Distance(metric, Side(a.matrix[far]), b))
            return out
        out, ones = self.empty(len(a.matrix), len(b.matrix)), self.xp.ones_like(b.matrix[:1]).T
        for rows, columns, terms in self._terms(distance):
            out[rows, columns] = (ones.T @ terms)[:, 0]
        return out

    def contract(self, distance: Distance, weights: Array) -> Floats:
        total: Any = self.vectors(np.zeros(distance.a.matrix.shape[1]))
        for rows, columns, terms in self._terms(distance):
            total += (terms @ weights[rows, columns, None]).sum(0)[:, 0]
        return self.get(total)

    def _terms(self, distance: Distance) -> Iterator[tuple[slice, slice, Array]]:
        """Rows, columns, and their terms by row, axis and column: a tile's worth at a time."""
        term, x, z = distance.metric.scaled_term, distance.a.matrix[:, :, None], distance.b.matrix.T
        scales = None if distance.scales is None else distance.scales[:, None]
        pairs = max(1, self.tile_side**2 // max(1, len(z)))
        for columns in spans(z.shape[1], pairs):
            for rows in spans(len(x), pairs // (columns.stop - columns.start)):
                yield rows, columns, evaluate(term, self.xp, x[rows], z[:, columns], scales)

    def gather(self, matrix: Array, rows: Indices, columns: Indices) -> Array:
        return matrix[np.ix_(rows, columns)]

    def times(self, tile: Array, vectors: Array, transposed: bool = False) -> Array:
        return vectors @ self.vectors(tile if transposed else tile.T)
