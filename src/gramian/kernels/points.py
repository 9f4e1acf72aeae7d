"""Rows in the form that one kernel's tiles read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian.runtime import Array, Arrays, Indices

# Products of a few values between this and its reciprocal still fit in float32.
SINGLE_REACH = 1e9


@dataclass(slots=True)
class Points:
    """What a kernel computes once for each row, so that no tile has to.

    Attributes:
        values: Arrays with one entry for each row: scaled columns, norms, counts.
        parts: The points of a composite kernel's parts.
        shared: What both sides of a tile must agree on, such as a centre or a vocabulary.
        cost: Roughly the nanoseconds that one entry takes, which decides what is worth storing.
        needs_double: Whether float32 is too coarse for these rows.
    """

    values: tuple[Any, ...] = ()
    parts: tuple[Points, ...] = ()
    shared: Any = None
    cost: float = 0.0
    needs_double: bool = False

    @classmethod
    def of_parts(cls, parts: tuple[Points, ...]) -> Points:
        cost = sum(part.cost + 0.1 for part in parts)
        return cls((), parts, None, cost, any(part.needs_double for part in parts))

    def __getitem__(self, rows: slice | Indices) -> Points:
        if isinstance(rows, np.ndarray):
            rows = rows.copy()  # PyTorch cannot index by a reversed view.
        values = tuple([value[rows] for value in self.values])
        parts = tuple([part[rows] for part in self.parts])
        return Points(values, parts, self.shared, self.cost, self.needs_double)


def stays_sparse(matrix: Any) -> bool:
    """Whether sparse products beat dense ones for this matrix."""
    rows, columns = matrix.shape
    return bool(sp.issparse(matrix) and columns > 512 and matrix.nnz < 0.05 * rows * columns)


def in_form(matrix: Any, sparse: bool) -> Any:
    if sparse:
        return sp.csr_array(matrix, dtype=np.float64)
    return matrix.toarray() if sp.issparse(matrix) else matrix


def product_cost(matrix: Any) -> float:
    """Nanoseconds for the inner product of two of these rows."""
    return 30.0 if sp.issparse(matrix) else 0.2 + 0.02 * float(matrix.shape[1])


def inner_products(a: Any, b: Any, arrays: Arrays) -> Array:
    """a @ b.T as a dense tile, for dense or sparse rows."""
    if sp.issparse(a):
        a, b = used_columns(a, b)[1:] if a.shape[1] > a.nnz + b.nnz else (a, b)
        return arrays.put((a @ b.T).toarray())
    return a @ b.T


def used_columns(a: Any, b: Any) -> tuple[Indices, Any, Any]:
    """The columns that two CSR arrays use, and both cut down to them: width then costs nothing."""
    used, columns = np.unique(np.concatenate([a.indices, b.indices]), return_inverse=True)
    return (
        used,
        sp.csr_array((a.data, columns[: a.nnz], a.indptr), shape=(a.shape[0], len(used))),
        sp.csr_array((b.data, columns[a.nnz :], b.indptr), shape=(b.shape[0], len(used))),
    )


def squared_norms(matrix: Any) -> Any:
    if sp.issparse(matrix):
        return matrix.multiply(matrix).sum(axis=1)
    return np.einsum("ij,ij->i", matrix, matrix)
