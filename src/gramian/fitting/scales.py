"""Rows so small or so large that their squares leave the range of floating-point numbers."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from gramian.data.rows import Rows
from gramian.data.table import PackedTable, Table
from gramian.kernels.base import Kernel

_SMALLEST, _LARGEST = 1e-150, 1e150
# Kernel values that are closer than this have lost their digits to underflow.
_FAINTEST = 1e-305


def extreme_spread(rows: Rows) -> float | None:
    """The widest range of a column of floats, if its square is out of reach."""
    if sp.issparse(rows):
        spread = float(np.abs(rows.data).max(initial=0))
    else:
        rows = rows.matrix if isinstance(rows, PackedTable) else rows
        columns = rows.columns.values() if isinstance(rows, Table) else [rows]
        floats = [values for values in columns if getattr(values, "dtype", None) == np.float64]
        with np.errstate(over="ignore", invalid="ignore"):
            # Missing values and infinities have messages of their own.
            spreads = [
                np.ptp(values, axis=0).max() for values in floats if np.isfinite(values).all()
            ]
        spread = float(max(spreads, default=0))
    return spread if spread and not _SMALLEST < spread < _LARGEST else None


def refusal(spread: float, fault: str) -> ValueError:
    return ValueError(
        f"The scale of X is extreme: its widest column spans about {spread:.0e}, and {fault}. "
        "Rescale the columns, as by dividing them by that number."
    )


def require_telling(kernel: Kernel, rows: Rows, spread: float) -> None:
    """Refuse a kernel that, at this extreme scale, finds all rows alike or all unrelated."""
    with np.errstate(all="ignore"):
        matrix = kernel(rows)
    apart = matrix[np.triu_indices(len(matrix), 1)]
    unrelated = spread > 1 and np.all((np.abs(apart) < 1e-100) | (apart == matrix.max()))
    if np.ptp(matrix) < _FAINTEST or unrelated:
        raise refusal(spread, f"at that scale {kernel} cannot tell which rows are near each other")
