"""Kernels that count the patterns two objects share, as sparse inner products."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from gramian.data.hashing import Hashes
from gramian.data.rows import Rows
from gramian.kernels.base import Kernel
from gramian.kernels.declarations import PROVEN_NON_NEGATIVE
from gramian.kernels.points import Points, inner_products, product_cost, squared_norms, stays_sparse
from gramian.runtime import Array, Arrays, Floats, Indices

# Which row each occurrence is in, the hash of its pattern, and its value as a feature.
Occurrences = tuple[Indices, Hashes, Floats]


@dataclass(frozen=True, repr=False)
class CountKernel(Kernel):
    """The inner product of pattern counts. Patterns are told apart by 64-bit hashes."""

    _guarantees = PROVEN_NON_NEGATIVE

    def _occurrences(self, rows: Rows) -> Occurrences:
        raise NotImplementedError

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        owners, hashes, values = self._occurrences(rows)
        patterns, columns = np.unique(hashes, return_inverse=True)
        counts = sp.csr_array((values, (owners, columns)), shape=(rows.shape[0], len(patterns)))
        # Norms come first: a pattern that the anchor lacks still counts in k(x, x).
        norms = squared_norms(counts)
        if anchor is None:
            shared = patterns, stays_sparse(counts)
        else:
            shared = anchor.shared
            _, own, known = np.intersect1d(patterns, shared[0], True, return_indices=True)
            shape = len(patterns), len(shared[0])
            counts = counts @ sp.csr_array((np.ones(len(own)), (own, known)), shape=shape)
        vectors = counts if shared[1] else arrays.put(counts.toarray())
        return Points((vectors, arrays.put(norms)), (), shared, product_cost(vectors))

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        tile = inner_products(a.values[0], b.values[0], arrays)
        if a is b:  # New rows against themselves also share the patterns that the anchor lacks.
            diagonal = np.arange(len(tile))
            tile[diagonal, diagonal] = a.values[1]
        return tile

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        return a.values[1]
