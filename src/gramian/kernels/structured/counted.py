"""Rows as counts of patterns, in the form that their inner products are quickest from."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian.data.hashing import Hashes
from gramian.kernels.points import squared_norms, used_columns
from gramian.runtime import Array, Arrays, Floats, Indices

# The sorted hashes of the patterns in some rows, and a CSR array with a column for each.
Piece = tuple[Hashes, Any]

# A sparse product spends about a hundred times as long on a pair of entries as a dense one, so the
# dense one wins for a pattern that more than a tenth of the rows have.
_COMMON_SHARE = 0.1
_MOST_COMMON = 1024
_FEW_ROWS = 16


@dataclass(frozen=True, eq=False)
class PatternColumns:
    """The sorted hashes of an anchor's patterns, and the column of each. The common come first."""

    patterns: Hashes
    columns: Indices
    common: int

    @classmethod
    def of(cls, pieces: list[Piece]) -> PatternColumns:
        patterns, having = tally((own, counts.indices, None) for own, counts in pieces)
        rows = sum(counts.shape[0] for _, counts in pieces)
        frequent = np.flatnonzero(having > max(1, _COMMON_SHARE * rows))
        is_common = np.zeros(len(patterns), bool)
        is_common[frequent[np.argsort(-having[frequent], kind="stable")[:_MOST_COMMON]]] = True
        common = int(is_common.sum())
        columns = np.where(is_common, np.cumsum(is_common), common + np.cumsum(~is_common)) - 1
        return cls(patterns, columns, common)


@dataclass(eq=False)
class Counted:
    """Prepared rows. Their `Points` hold only positions in these, so selecting rows is free.

    Attributes:
        common: The counts of the layout's common patterns; dense, unless most are zero.
        rare: Those of its other patterns, in CSR form.
        norms: k(x, x), which includes the patterns that the layout lacks.
        products: The whole Gram matrix, while a search that meets each entry many times runs.
    """

    layout: PatternColumns
    common: Any
    rare: Any
    norms: Floats
    products: Array = None

    @classmethod
    def of(cls, pieces: Iterable[Piece], layout: PatternColumns, arrays: Arrays) -> Counted:
        common, rare, norms = [], [], []
        for patterns, counts in pieces:
            places, known = find(patterns, layout.patterns)
            columns = np.full(len(patterns), -1)
            columns[known] = layout.columns[places[known]]
            norms.append(squared_norms(counts))
            common.append(moved(counts, columns, layout.common))
            rare.append(moved(counts, columns - layout.common, len(layout.columns) - layout.common))
        first = _stacked(common).astype(arrays.dtype)
        if first.nnz >= _COMMON_SHARE / 2 * first.shape[0] * first.shape[1]:
            first = first.toarray()
        return cls(layout, first, _stacked(rare), np.concatenate(norms))

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds for one entry of a tile."""
        return 0.2 + 0.02 * self.layout.common + 20.0 * bool(self.rare.nnz)

    def tile(self, rows: Indices, other: Counted, columns: Indices, arrays: Arrays) -> Array:
        stored = self.products
        if other is self and stored is not None and stored.itemsize >= arrays.dtype.itemsize:
            return arrays.put(Arrays(arrays.single).gather(stored, rows, columns))
        left, right = _as_span(rows), _as_span(columns)
        tile = _dense(self.common[left], arrays) @ _dense(other.common[right], arrays).T
        if not (self.rare.nnz and other.rare.nnz):
            return tile
        if len(self.norms) <= _FEW_ROWS < len(other.norms):
            tile += arrays.put((self.rare @ other._by_pattern).toarray()[left][:, right])
        else:
            tile += arrays.put(_sparse_products(self.rare[left], other.rare[right]))
        return tile

    @functools.cached_property
    def _by_pattern(self) -> Any:
        """With this, a few new rows meet only the rows that share a rare pattern with them."""
        return self.rare.T.tocsr()


def tally(groups: Iterable[tuple[Hashes, Indices, Floats | None]]) -> tuple[Hashes, Floats]:
    """Every pattern, and its summed weight, from groups of patterns, mentions and their weights."""
    hashes, totals = [], []
    for patterns, mentions, weights in groups:
        hashes.append(patterns)
        totals.append(np.bincount(mentions, weights, len(patterns)))
    patterns, places = np.unique(np.concatenate(hashes), return_inverse=True)
    return patterns, np.bincount(places, np.concatenate(totals), len(patterns)).astype(np.float64)


def find(patterns: Hashes, among: Hashes) -> tuple[Indices, Any]:
    """Where each pattern is among sorted ones, and whether it is there at all."""
    places = np.searchsorted(among, patterns)
    known = places < len(among)
    known[known] = among[places[known]] == patterns[known]
    return places, known


def moved(counts: Any, columns: Indices, width: int) -> Any:
    """The CSR array with each column moved to `columns`, or dropped if that is out of range."""
    new = columns[counts.indices]
    kept = np.flatnonzero((new >= 0) & (new < width))
    indices, starts = new[kept].astype(np.int32), kept.searchsorted(counts.indptr).astype(np.int32)
    return sp.csr_array((counts.data[kept], indices, starts), shape=(counts.shape[0], width))


def _stacked(blocks: list[Any]) -> Any:
    return blocks[0] if len(blocks) == 1 else sp.vstack(blocks, format="csr")


def _as_span(positions: Indices) -> slice | Indices:
    """A slice copies no dense rows."""
    if len(positions) and (np.diff(positions) == 1).all():
        return slice(int(positions[0]), int(positions[-1]) + 1)
    return positions


def _dense(block: Any, arrays: Arrays) -> Array:
    return arrays.put(block.toarray() if sp.issparse(block) else block)


def _sparse_products(a: Any, b: Any) -> Any:
    if a.shape[1] > 16 * (a.nnz + b.nnz):
        a, b = used_columns(a, b)[1:]
    # The right factor is transposed, which is the dearer part.
    return (a @ b.T).toarray() if b.nnz <= 2 * a.nnz else (b @ a.T).toarray().T
