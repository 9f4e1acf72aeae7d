"""How a test reads its rows. The tests stay exact, since none of this sees a split or a pairing."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from gramian.data.frames import as_table
from gramian.data.rows import Rows, dense_numbers
from gramian.data.table import Table, is_declared
from gramian.kernels import RBF, Kernel
from gramian.kernels.distance import column_variances
from gramian.kernels.notation.spec import as_kernel
from gramian.kernels.row_form import columns_read
from gramian.kernels.structured.tables import Encoder
from gramian.kernels.tracing import summands
from gramian.kernels.wrappers import Warped


def readable(given: Any, rows: Rows) -> tuple[Kernel, Rows]:
    """The kernel, and rows that it can read. Under the default, no column's unit matters."""
    kernel, default = as_kernel(given), isinstance(given, str) and given == "rbf"
    if isinstance(rows, Table) or (isinstance(rows, np.ndarray) and rows.dtype == object):
        table = as_table(rows)
        if any(_is_raw(own) or (default and is_declared(own)) for own in _read_by(kernel, table)):
            encoder, cleaned = Encoder.fit_read(table)
            return encoder.kernel_for(None if default else kernel), encoder.encode(cleaned)
    if default and not sp.issparse(rows) and (*rows.shape, 1)[1] > 1:
        matrix = dense_numbers(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            spreads = np.sqrt(column_variances(matrix, None))
        varying = spreads > 1e-14 * np.abs(matrix[0])  # Less than that is rounding.
        if varying.any() and np.isfinite(spreads).all():
            kernel = RBF(
                np.where(varying, spreads, 1 + abs(matrix[0])) * (varying.sum() / 2) ** 0.5
            )
    return kernel, rows


def _read_by(kernel: Kernel, table: Table) -> list[NDArray[Any]]:
    """The columns that kernels on numbers read as they are."""
    leaves = (leaf for summand in summands(kernel) for leaf in summand.leaves)
    direct = (leaf for leaf in leaves if not any(isinstance(view, Warped) for view in leaf.views))
    columns = list(table.columns.values())
    return [columns[at] for at in {at for leaf in direct for at in columns_read(leaf, table)}]


def _is_raw(values: NDArray[Any]) -> bool:
    """Whether it has words, dates or missing values."""
    if values.dtype == object:
        return any(cell is None or isinstance(cell, str) for cell in values)
    return values.dtype.kind in "mM" or bool(np.isnan(values).any())


def is_sorted(rows: Rows) -> bool:
    """Whether it is one column, by which the rows were evidently sorted or grouped."""
    if sp.issparse(rows) or (*rows.shape, 1)[1] > 1 or not isinstance(rows, Table | np.ndarray):
        return False
    (values,) = as_table(rows).columns.values()
    if values.dtype != object:
        ordered = np.sort(values)
        if (values == ordered).all() or (values == ordered[::-1]).all():
            return True
    runs = [label for label, _ in itertools.groupby(map(repr, values.tolist()))]
    return len(set(runs)) == len(runs) <= len(values) / 2
