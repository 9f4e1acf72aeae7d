"""The Gram matrix of a kernel that is an inner product of sparse features, as on text."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian.data.rows import Rows
from gramian.gram.base import Gram, Selection
from gramian.kernels.base import Kernel
from gramian.kernels.points import (
    inner_products,
    product_cost,
    squared_norms,
    stays_sparse,
    used_columns,
)
from gramian.runtime import Array, Floats, Runtime

# Up to this many rows, the whole matrix is quick to store and to solve exactly.
_FEW_ROWS = 200


class SparseGram(Gram):
    """left @ right.T for CSR arrays. A product takes time in their nonzeros, not in its entries."""

    def __init__(self, left: Any, right: Any, runtime: Runtime) -> None:
        self.left, self.right, self.symmetric = left, right, left is right
        self.runtime, self.arrays, self.cost = runtime, runtime.arrays(), product_cost(left)
        self.shape = left.shape[0], right.shape[0]

    @classmethod
    def of(cls, kernel: Kernel, rows: Rows, runtime: Runtime) -> SparseGram | None:
        """If the kernel has sparse features on these rows, and they are the better form."""
        if rows.shape[0] <= _FEW_ROWS or runtime.device is not None:
            return None
        features = kernel._sparse_features(rows)
        if features is None or not stays_sparse(features):
            return None
        if not np.isfinite(squared_norms(features)).all():  # Tiles say what overflows.
            return None
        if features.shape[1] > features.nnz:  # Hashed columns may number billions.
            features = used_columns(features, features[:0])[1]
        return cls(features, features, runtime)

    def _tile(self, rows: slice, cols: slice) -> Array:
        return inner_products(self.left[rows], self.right[cols], self.arrays)

    def diag(self) -> Floats:
        return np.asarray(squared_norms(self.left))

    def take(self, rows: Selection, cols: Selection | None = None) -> SparseGram:
        left = self.left[rows]
        if cols is None and self.symmetric:
            return SparseGram(left, left, self.runtime)
        return SparseGram(left, self.right[rows if cols is None else cols], self.runtime)

    def matmul(self, V: Any) -> Floats:
        product = self.left @ (self.right.T @ V)
        return np.asarray(product.toarray() if sp.issparse(product) else product)


def sparse_weights(kernel: Kernel, rows: Rows, coef: Any) -> Floats | None:
    """The weight of each sparse feature in sum coef[i] k(rows[i], .), unless they are too many."""
    count = kernel._feature_count(rows)
    if not (sp.issparse(rows) and count and count * (*coef.shape, 1)[1] <= 2**22):
        return None
    if (features := kernel._sparse_features(rows)) is None:
        return None
    weights = features.T @ coef
    return np.asarray(weights.toarray() if sp.issparse(weights) else weights)
