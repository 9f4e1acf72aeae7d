"""Cutting a matrix into tiles, and filling one from them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gramian.compiler import loops
from gramian.compiler.plain_arrays import host_arrays
from gramian.compiler.spans import spans
from gramian.data.rows import Rows, with_names
from gramian.data.table import Table
from gramian.kernels.points import Points
from gramian.runtime import Array, Arrays, Floats, Runtime

if TYPE_CHECKING:
    from gramian.kernels.base import Kernel


def tiling(shape: tuple[int, int], side: int, symmetric: bool) -> tuple[list[slice], list[slice]]:
    """Row and column spans. They depend on the shape alone, never on the thread count."""
    rows, columns = shape
    stretch = 1 if symmetric else min(8, max(1, side // max(columns, 1)))
    return spans(rows, side * stretch), spans(columns, side)


def fill(
    out: Array, tile: Callable[[slice, slice], Array], symmetric: bool, side: int, runtime: Runtime
) -> Array:
    """Write every tile into `out`, computing only the lower triangle of a symmetric matrix."""
    row_spans, column_spans = tiling(out.shape, side, symmetric)

    def write(place: tuple[slice, slice]) -> None:
        rows, columns = place
        out[rows, columns] = values = tile(rows, columns)
        if symmetric and rows != columns:
            if isinstance(out, np.ndarray) and loops.code_can_run():
                loops.transpose(values, out[columns, rows])
            else:
                out[columns, rows] = values.T

    runtime.run(
        write,
        [(r, c) for r in row_spans for c in column_spans if not symmetric or c.start <= r.start],
    )
    return out


def prepare_beside(kernel: Kernel, X: Rows, Z: Rows, anchor: Points, arrays: Arrays) -> Points:
    """The points of X, for tiles against those of Z. Columns of two tables are matched by name."""
    if isinstance(Z, Table) and (isinstance(X, Table) or (*X.shape, 1)[1] == Z.shape[1]):
        X = with_names(X, Z.names)
    if len(X.shape) == len(Z.shape) == 2 and X.shape[1] != Z.shape[1]:
        raise ValueError(f"X has {X.shape[1]} columns, but the other rows have {Z.shape[1]}.")
    return kernel._prepare(X, arrays, anchor)


def evaluate(kernel: Kernel, X: Rows, Z: Rows | None, runtime: Runtime) -> Floats:
    """The whole matrix, in float64."""
    arrays = host_arrays()
    reference = X if Z is None else Z
    kernel = kernel._resolve(reference, None)
    b = kernel._prepare(reference, arrays, None)
    a = b if Z is None else prepare_beside(kernel, X, Z, b, arrays)
    shape = X.shape[0], reference.shape[0]
    runtime.require(8 * shape[0] * shape[1], f"A {shape[0]:,} x {shape[1]:,} kernel matrix")
    # Only a proven kernel is mirrored: a faulty function must show its asymmetry.
    symmetric = Z is None and kernel.psd == "proven"
    matrix: Floats = fill(
        np.empty(shape),
        lambda rows, columns: kernel._tile(a[rows], b[columns], arrays),
        symmetric,
        arrays.tile_side,
        runtime,
    )
    if not np.isfinite([matrix.min(initial=0), matrix.max(initial=0)]).all():
        raise overflow(kernel)
    return matrix


def overflow(kernel: Kernel) -> ValueError:
    return ValueError(
        f"The values of {kernel} overflow on these rows. Standardise the columns, or scale the "
        "kernel down."
    )
