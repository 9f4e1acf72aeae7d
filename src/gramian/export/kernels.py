"""A kernel's function as an ONNX graph, which is written by running its `RowForm`."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian.data.rows import Rows
from gramian.export.graph import Value, can_apply
from gramian.kernels import Constant, Kernel, Linear
from gramian.kernels.custom import Custom, Precomputed, function_name
from gramian.kernels.metric import MetricKernel
from gramian.kernels.row_form import RowForm, columns_read
from gramian.kernels.tracing import summands
from gramian.kernels.wrappers import On, Warped
from gramian.rkhs import Function
from gramian.rkhs.cells import CellFunction, Partition
from gramian.runtime import Floats

# An ONNX file is one protocol buffer, of at most 2 GB.
_MOST_NUMBERS = 2 * 10**8


def require_exportable(kernel: Kernel) -> None:
    reason = next(filter(None, map(_obstacle, kernel._walk())), None)
    if reason or not all(summand.formula for summand in summands(kernel)):
        raise ValueError(
            f"This model cannot be exported: its kernel {reason or 'has too long a formula'}. ONNX "
            "takes the built-in kernels on numbers, a Radial that compiles, and their combinations."
        )


def _obstacle(node: Kernel) -> str | None:
    if isinstance(node, Warped) and not can_apply(node.function):
        return f"warps the rows with {function_name(node.function)}, a Python function"
    if isinstance(node, Custom) or (isinstance(node, MetricKernel) and not node._formula):
        return f"has {node}, whose formula is your own Python code"
    if isinstance(node, Precomputed):
        return "is precomputed, so it has no formula"
    if not (node._parts or isinstance(node, MetricKernel | Constant)):
        return f"has {type(node).__name__}, which reads strings or graphs"
    return None


def function_values(function: Function, X: Value) -> Any:
    """A row of outputs for each row of X, whose columns are those of the centres."""
    kernel, centres = function.kernel, function.centers
    terms, linear = summands(kernel), kernel.kernel if isinstance(kernel, On) else kernel
    if function.weights is not None and type(linear) is Linear:
        X = linear._coordinates(X.take(columns_read(terms[0].leaves[0], centres), 1))
        return X @ function.weights.reshape(X.shape[1], -1) + function.intercept
    count, outputs = function.coef.shape[0], (*function.coef.shape, 1)[1]
    if count * (X.shape[1] + outputs) > _MOST_NUMBERS:
        raise ValueError(
            f"This model cannot be exported: its {count:,} centres pass ONNX's limit of 2 GB. "
            "Fit it with a lower rank."
        )
    coef = function.coef.toarray() if sp.issparse(function.coef) else function.coef
    if not count:
        return X @ np.zeros((X.shape[1], outputs)) + function.intercept
    coef = coef.reshape(-1, outputs)

    def of_row(x: Value) -> Any:
        if isinstance(function, CellFunction):
            return sum(_in_cells(x, centres, *part) for part in function.by_partition(coef))
        form = RowForm(terms, centres)
        return x.graph.tensor(form(x.take(form.columns, 1))) @ coef

    return X.graph.row_by_row(X, of_row) + function.intercept


def _in_cells(x: Value, centres: Rows, partition: Partition, coef: Floats) -> Any:
    """One term at one row. Only the members of the cells that it has a share in are compared."""
    # Each cell is padded to one length, with entries whose coefficient is 0.
    bounds, constant = partition.bounds[:, None], x.graph.constant
    entries = bounds[:-1] + np.arange(np.diff(partition.bounds).max())
    entries = np.where(entries < bounds[1:], entries, len(coef))
    used, members = np.unique(partition.members, return_inverse=True)
    form = RowForm(summands(partition.kernel), centres[used])
    x = x.take(form.columns, 1)
    if len(partition.tree) == 1:
        return x.graph.tensor(form(x, lambda matrix: matrix[:, members])) @ coef
    shares = partition.shares(x).reshape(-1)
    met = (shares > 0).nonzero()
    chosen = constant(np.r_[members, 0][entries].astype(np.int32)).take(met, 0).reshape(-1)
    weights = constant(np.vstack([coef, 0 * coef[:1]])[entries]).take(met, 0)
    weights = (weights * shares.take(met, 0).reshape(-1, 1, 1)).reshape(-1, coef.shape[1])
    return form(x, lambda matrix: constant(matrix).take(chosen, 1)) @ weights
