"""Kernels that count the patterns two objects share, as sparse inner products."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian.data.hashing import Hashes
from gramian.data.rows import Rows, objects, select
from gramian.kernels.base import Kernel
from gramian.kernels.declarations import PROVEN_NON_NEGATIVE
from gramian.kernels.points import Points
from gramian.kernels.structured.counted import Counted, PatternColumns, Piece
from gramian.kernels.tiles import fill
from gramian.kernels.wrappers import On, Warped
from gramian.runtime import Array, Arrays, Floats, Indices, Runtime

# Which row each occurrence is in, the hash of its pattern, and its value as a feature.
Occurrences = tuple[Indices, Hashes, Floats]

# Rows are counted in pieces of about this many occurrences, whose temporaries then stay in cache.
_PIECE = 2**16
# At the peak: for an occurrence in the piece at hand, for a pattern that a row has, and for one
# that a piece has.
_OCCURRENCE_BYTES, _COUNT_BYTES, _PATTERN_BYTES = 120, 48, 80
# The batches of a search hold about as many entries as the whole matrix of this many rows.
_MOST_STORED_ROWS = 8000


@dataclasses.dataclass(frozen=True, repr=False)
class CountKernel(Kernel):
    """The inner product of pattern counts. Patterns are told apart by 64-bit hashes."""

    _guarantees = PROVEN_NON_NEGATIVE

    def _items(self, rows: Rows) -> tuple[list[Any], Indices]:
        """The checked objects, and about how many occurrences each has."""
        raise NotImplementedError

    def _occurrences(self, items: list[Any]) -> Occurrences:
        raise NotImplementedError

    def _weighted(self, piece: Piece) -> Piece:
        """The features, from the counts."""
        return piece

    def _pieces(self, rows: Rows) -> Iterator[Piece]:
        """The counts of a few rows at a time; at least one piece. The caller may keep them all."""
        items, sizes = self._items(rows)
        cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // _PIECE)) + 1
        runtime, held = Runtime.current(), 0
        for start, stop in itertools.pairwise([0, *cuts.tolist(), len(items)]):
            if (needed := held + _OCCURRENCE_BYTES * int(sizes[start:stop].sum())) > runtime.spare:
                # The rows to come are taken to need as much as those so far.
                total = needed + held * sizes[stop:].sum() / max(1, sizes[:start].sum())
                job = f"Counting the patterns of {len(items):,} rows for {type(self).__name__}"
                runtime.require(total, job, ", or shorten the rows")
            owners, hashes, values = self._occurrences(items[start:stop])
            patterns, columns = np.unique(hashes, return_inverse=True)
            # By way of CSC form, both sorts are counting sorts.
            places = owners.astype(np.int32), columns.astype(np.int32)
            counts = sp.csc_array((values, places), shape=(stop - start, len(patterns))).tocsr()
            held += _COUNT_BYTES * counts.nnz + _PATTERN_BYTES * len(patterns)
            yield patterns, counts

    def _counted(self, rows: Rows, arrays: Arrays, layout: PatternColumns | None) -> Counted:
        pieces = map(self._weighted, self._pieces(rows))
        if layout is not None:
            return Counted.of(pieces, layout, arrays)
        kept = list(pieces)
        return Counted.of(kept, PatternColumns.of(kept), arrays)

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        layout = anchor.shared.layout if anchor else None
        counted, positions = _recalled(self, rows, arrays, layout) or (
            self._counted(rows, arrays, layout),
            np.arange(rows.shape[0]),
        )
        return Points((positions,), (), counted, counted.cost)

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        tile = a.shared.tile(a.values[0], b.shared, b.values[0], arrays)
        if a is b:  # New rows against themselves also share the patterns that the anchor lacks.
            diagonal = np.arange(len(tile))
            tile[diagonal, diagonal] = self._diagonal(a, arrays)
        return tile

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        return arrays.put(a.shared.norms[a.values[0]])

    def _sparse_features(self, rows: Rows) -> Any:
        counted = self._counted(rows, Arrays(), None)
        return sp.hstack([sp.csr_array(counted.common), counted.rare], "csr", np.float64)


class _Remembered(NamedTuple):
    """Objects are known by their identity, which holds for as long as `items` keeps them alive."""

    kernel: CountKernel
    items: list[Any]
    positions: dict[int, int]
    counted: Counted


_remembered: ContextVar[tuple[_Remembered, ...]] = ContextVar("remembered", default=())


def _recalled(
    kernel: CountKernel, rows: Rows, arrays: Arrays, layout: PatternColumns | None
) -> tuple[Counted, Indices] | None:
    for known, _, positions, counted in _remembered.get():
        precise = arrays.single or counted.common.dtype == arrays.dtype
        if known == kernel and precise and layout in (None, counted.layout):
            with contextlib.suppress(KeyError):
                found = [positions[id(item)] for item in objects(rows, type(kernel).__name__)]
                return counted, np.array(found, np.intp)
    return None


@contextlib.contextmanager
def prepared_once(kernel: Kernel, rows: Rows, runtime: Runtime, single: bool) -> Iterator[None]:
    """Within this, the strings and graphs of any selection of these rows are not counted again.

    It serves every kernel that has the same counting parts as this resolved one, whatever its other
    parameters. Where the parts' whole matrices fit a quarter of the memory, tiles are read from
    those. `single` says whether the tiles will be float32.
    """
    host, new = Arrays(), []
    for part, view in _counting_parts(kernel, rows):
        if _recalled(part, view, host, None) is None:
            items = objects(view, type(part).__name__)
            positions = {id(item): place for place, item in enumerate(items)}
            with runtime:
                counted = part._counted(view, host, None)
            new.append(_Remembered(part, items, positions, counted))
    count, arrays = rows.shape[0], Arrays(single)
    size = len(new) * count**2 * arrays.dtype.itemsize
    token = _remembered.set((*_remembered.get(), *new))
    try:
        for known in new if count <= _MOST_STORED_ROWS and size <= runtime.spare / 4 else ():
            _store_products(known.counted, arrays, runtime)
        yield
    finally:
        _remembered.reset(token)
        for known in new:
            known.counted.products = None


def _store_products(counted: Counted, arrays: Arrays, runtime: Runtime) -> None:
    every = np.arange(len(counted.norms))
    counted.products = fill(
        arrays.empty(len(every), len(every)),
        lambda rows, columns: counted.tile(every[rows], counted, every[columns], arrays),
        True,
        arrays.tile_side,
        runtime,
    )


def _counting_parts(kernel: Kernel, rows: Rows) -> Iterator[tuple[CountKernel, Rows]]:
    """Each with the rows that it reads. A warp makes new objects, so nothing under it is found."""
    if isinstance(kernel, CountKernel):
        yield kernel, rows
    elif not isinstance(kernel, Warped):
        for part in kernel._parts:
            if any(isinstance(node, CountKernel) for node in part._walk()):
                view = select(rows, kernel.columns) if isinstance(kernel, On) else rows
                yield from _counting_parts(part, view)
