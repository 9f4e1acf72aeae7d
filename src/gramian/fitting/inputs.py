"""Checked rows, targets and weights, from whatever the caller passed."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from gramian.compiler.spans import spans
from gramian.data.cautions import warn
from gramian.data.frames import named_rows
from gramian.data.rows import MatrixRows, Rows, dense_numbers, object_array, require_local
from gramian.data.table import Table
from gramian.runtime import Floats

# Sums of the squares of larger targets would overflow.
_LARGEST_TARGET = 1e100


def like(known: Rows, X: Any) -> Any:
    """X as rows of the same sort as the known ones, where it could be read in two ways."""
    if isinstance(known, Table):
        return named_rows(X, known.names)
    # If the known rows are sequences of any length, so are these, even if theirs are equal.
    flat = isinstance(known, np.ndarray) and known.ndim == 1
    if flat and isinstance(known[0], list | tuple | np.ndarray) and isinstance(X, list | tuple):
        return object_array(X)
    return X


def matrix_rows(rows: Rows, fitting: bool) -> MatrixRows:
    """The rows of a precomputed matrix."""
    matrix = dense_numbers(rows)
    if fitting:
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(
                f"A precomputed matrix must be square, but this one is {matrix.shape[0]} x "
                f"{matrix.shape[1]}. Pass k(X, X) to fit, and k(X_new, X) afterwards."
            )
        require_symmetric(matrix, "The precomputed matrix")
    return MatrixRows(matrix, np.arange(len(matrix)))


def require_symmetric(matrix: Floats, name: str) -> None:
    # The allowance lets through a matrix that was computed in float32.
    allowed, blocks = 1e-5 * max(matrix.max(), -matrix.min()), spans(len(matrix), 256)
    for position, rows in enumerate(blocks):
        for cols in blocks[position:]:
            diffs = np.abs(matrix[rows, cols] - matrix[cols, rows].T)
            if diffs.max() > allowed:
                i, j = np.add(
                    np.unravel_index(diffs.argmax(), diffs.shape), (rows.start, cols.start)
                )
                raise ValueError(
                    f"{name} is not symmetric: one pair of rows gives {matrix[i, j]:.6g} in one "
                    f"order and {matrix[j, i]:.6g} in the other. A kernel has k(x, z) = k(z, x)."
                )


def read_values(y: Any) -> Floats:
    """Numeric targets, as a vector or with a column for each."""
    values = _array(y)
    if values.ndim > 2 or 0 in values.shape[1:]:
        raise ValueError(f"y has shape {values.shape}. Give a column for each target.")
    try:
        numbers = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y is not numeric ({error}). For labels, use a classifier.") from None
    _require_finite(numbers)
    if max(numbers.max(initial=0), -numbers.min(initial=0)) > _LARGEST_TARGET:
        raise ValueError(f"y has values beyond {_LARGEST_TARGET:g} in size. Rescale it.")
    return numbers


def read_column(y: Any) -> Floats:
    return _flat(read_values(y))


def read_labels(y: Any) -> NDArray[Any]:
    labels = _flat(_array(y))
    kinds = set(map(type, labels)) if labels.dtype == object else set()
    if not all(issubclass(kind, str) for kind in kinds):
        if not all(issubclass(kind, int | float | np.number | np.bool) for kind in kinds):
            names = " and ".join(sorted(kind.__name__ for kind in kinds))
            raise ValueError(
                f"Unknown label type: y holds {names}. Give all text or all whole numbers, and "
                "drop the rows that have no label."
            )
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f":
        _require_finite(labels)
        if (labels != np.round(labels)).any():
            raise ValueError(
                "Unknown label type: continuous. y holds fractions, so use a regressor."
            )
    return labels


def _array(y: Any) -> NDArray[Any]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    require_local(y)
    values = np.asarray(y.toarray() if sp.issparse(y) else y)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must be real.")
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        cells = np.array(y, dtype=object)
        # Beside text, NumPy spells numbers out, and would make a class of "nan".
        values = values if (cells == values).all() else cells
    if values.ndim == 0:
        raise ValueError("y is a single value. Give one for each row.")
    _refuse_missing(values, y.mask if np.ma.is_masked(y) else False)
    return values


def _refuse_missing(values: NDArray[Any], missing: Any) -> None:
    """Those that NumPy would take for values: NaT is a huge number, and a mask is dropped."""
    if values.dtype.kind in "mM":
        missing = missing | np.isnat(values)
    elif values.dtype == object and set(map(type, values.flat)) != {str}:
        found = [not isinstance(v, str) and str(v) in ("NaT", "<NA>") for v in values.flat]
        missing = missing | np.array(found, bool).reshape(values.shape)
    if np.any(missing):
        place = tuple(np.argwhere(missing)[0])
        cell = values[place] if values.dtype.kind in "mMO" else "a masked value"
        raise ValueError(
            f"Input y contains {cell}, a missing value, in row {place[0] + 1:,}. Drop the rows "
            "that have no label or target."
        )


def _flat(values: NDArray[Any]) -> NDArray[Any]:
    if values.shape[1:] == (1,):
        warn(
            "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
            DataConversionWarning,
        )
        return values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"y should be a 1d array, got an array of shape {values.shape} instead.")
    return values


def _require_finite(values: Floats) -> None:
    if not np.isfinite(values).all():
        problem = "NaN" if np.isnan(values).any() else "infinity"
        raise ValueError(f"Input y contains {problem}. Drop those rows.")
