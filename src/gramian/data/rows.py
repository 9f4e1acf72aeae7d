"""The forms that data takes inside the library, and views of them for each family of kernels.

`Rows` is a two-dimensional array, a CSR array, a `Table`, a one-dimensional array of objects
(strings, graphs, anything) or `MatrixRows`. Each has `shape[0]` rows, and indexing selects rows.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from gramian.data.hashing import Hashes, NoStableText, cell_hashes, mixed
from gramian.data.origin import Origin
from gramian.data.plain_graph import is_graph
from gramian.data.table import PackedTable, Table, stacked
from gramian.runtime import Floats, Indices

Rows = Any
_CELLS_AT_ONCE = 2**15


@dataclass(frozen=True, eq=False)
class MatrixRows:
    """Some rows of a precomputed matrix, whose columns stand for the training rows.

    A model's centres keep only their positions, and have no matrix.
    """

    matrix: Floats | None
    positions: Indices

    @property
    def shape(self) -> tuple[int]:
        return (len(self.positions),)

    def __getitem__(self, rows: slice | Indices) -> MatrixRows:
        return MatrixRows(self.matrix, self.positions[rows])


def is_lazy(data: Any) -> bool:
    """Whether this is a Dask collection, found without importing Dask."""
    return type(data).__module__.partition(".")[0] == "dask"


def require_local(data: Any) -> None:
    """NumPy would gather a Dask collection without a word."""
    if is_lazy(data):
        raise ValueError(
            "This step cannot be distributed, but it was given a Dask collection. Call .compute() "
            "on it, or on a sample of it, to bring the rows into this process."
        )
    if type(data).__name__ == "LazyFrame":
        raise ValueError("This is a lazy frame. Call .collect() on it first.")


def as_rows(data: Any) -> Rows:
    """Whatever the user passed, as `Rows`. A flat list of numbers is one column."""
    if isinstance(data, Table | MatrixRows):
        return data
    require_local(data)
    if sp.issparse(data):
        return _as_csr(data)
    if hasattr(data, "columns"):
        return Table.from_frame(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        return _from_columns(data)
    if hasattr(data, "to_list") and str(getattr(data, "dtype", "")) == "String":
        data = data.to_list()  # NumPy would pad a Polars series to its longest string.
    if isinstance(data, str | bytes) or is_graph(data):
        raise ValueError("Expected a list of rows, but got a single item: wrap it as [item].")
    if isinstance(data, Sequence) and len(data) and not _is_row_or_number(data[0]):
        return object_array(data)
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    try:
        array = np.asarray(data)
    except ValueError:  # Rows of unequal length are objects, for a kernel of the user's own.
        return object_array(data)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: use the real and imaginary parts as columns.")
    if array.dtype.kind in "UST":
        array = np.asarray(data, dtype=object)
    if array.ndim == 1 and array.dtype != object:
        return array[:, None]
    if array.ndim == 0:
        raise ValueError(
            f"Expected rows (an array, a data frame or a list), but got {type(data).__name__}."
        )
    if array.ndim > 2:
        raise ValueError(f"Expected rows and columns, but got an array with shape {array.shape}.")
    return array


def read_rows(X: Any, name: str = "X") -> Rows:
    """At least one row. A flat list of numbers is refused, since it may be a row or a column."""
    rows = as_rows(X)
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.shape[1] == 1 and np.ndim(X) == 1:
        raise ValueError(
            f"Expected a 2D array for {name}, got a 1D array instead. Reshape your data with "
            f"{name}.reshape(-1, 1) if it is one column, or {name}.reshape(1, -1) if it is one row."
        )
    require_filled(rows.shape, name)
    return rows


def require_filled(shape: tuple[int, ...], name: str = "X") -> None:
    for count, what in zip(shape, ("sample", "feature"), strict=False):
        if count == 0:
            raise ValueError(
                f"Found {name} with 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
            )


def _from_columns(columns: Mapping[Any, Any]) -> Table:
    found = {}
    for name, values in columns.items():
        cells = as_rows(values)
        if not isinstance(cells, np.ndarray) or cells.size != len(cells):
            raise ValueError(f"The column {name!r} must be a flat list, with one value a row.")
        found[str(name)] = cells.ravel()
    if len(lengths := {len(cells) for cells in found.values()}) > 1:
        raise ValueError(f"The columns must be equally long, but have {sorted(lengths)} rows.")
    return Table(found)


def column_labels(data: Any) -> list[Any]:
    """The names of a frame's or a dict's columns, as the user typed them. Other data has none."""
    unframed = data if isinstance(data, Mapping) else ()
    return list(getattr(data, "column_names", getattr(data, "columns", unframed)))


def _as_csr(data: Any) -> Any:
    if data.dtype.kind == "c":
        raise ValueError("Complex data not supported: use the real and imaginary parts as columns.")
    matrix = sp.csr_array(data.reshape(-1, 1) if data.ndim == 1 else data, dtype=np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _is_row_or_number(item: Any) -> bool:
    return isinstance(item, list | tuple | np.ndarray | int | float | complex | np.number | np.bool)


def object_array(items: Sequence[Any]) -> NDArray[np.object_]:
    """One element for each item, even if the items are themselves sequences."""
    return np.fromiter(items, dtype=object, count=len(items))


def select(rows: Rows, columns: tuple[str | int, ...]) -> Rows:
    """The columns with these names or positions."""
    if len(rows.shape) < 2:
        raise ValueError(f".on({list(columns)}) needs data with columns, but got a flat list.")
    width = rows.shape[1]
    if isinstance(rows, Table) and set(map(type, columns)) == {str}:
        return rows.select(columns)  # type: ignore[arg-type]
    for column in columns:
        if isinstance(column, int) and not -width <= column < width:
            raise ValueError(f".on() asks for column {column}, but the data has {width} columns.")
        if isinstance(column, str) and not isinstance(rows, Table):
            raise ValueError(
                f".on() asks for the column {column!r}, but the data has no column names. Pass a "
                "data frame, or select by position."
            )
    if isinstance(rows, Table):
        names = rows.names
        chosen = rows.select(names[key] if isinstance(key, int) else key for key in columns)
        if chosen.shape[1] < len(columns):
            raise ValueError(f".on({list(columns)}) asks for the same column twice.")
        return chosen
    return rows[:, list(columns)]


def numbers(rows: Rows) -> Any:
    """The rows as a finite floating-point matrix, dense or CSR; not always a copy."""
    if sp.issparse(rows):
        matrix, values = rows, rows.data
    else:
        matrix = values = _dense_numbers(rows)
    with np.errstate(over="ignore", invalid="ignore"):
        suspect = not np.isfinite(values.sum())
    if suspect and not np.isfinite(values).all():
        first = int(np.argmin(np.isfinite(values)))
        column = rows.indices[first] if sp.issparse(rows) else first % matrix.shape[1]
        problem = "NaN" if np.isnan(values.flat[first]) else "infinity"
        raise ValueError(
            f"Column {column_name(rows, column)!r} contains {problem}. "
            "Fill or drop those rows; AutoClassifier and AutoRegressor accept missing values."
        )
    return matrix


def column_name(rows: Rows, position: int) -> str | int:
    return rows.names[position] if isinstance(rows, Table) else int(position)


def dense_numbers(rows: Rows) -> Floats:
    """The rows as a finite, dense float64 matrix."""
    matrix = numbers(rows)
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, dtype=np.float64)


def _dense_numbers(rows: Rows) -> Floats:
    if isinstance(rows, PackedTable):
        return rows.matrix
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "fiub":
        return rows if rows.dtype in (np.float32, np.float64) else rows.astype(np.float64)
    named = rows.columns.items() if isinstance(rows, Table) else enumerate(np.atleast_2d(rows.T))
    columns = [_column_of_numbers(name, values) for name, values in named]
    return np.stack(columns, axis=1) if columns else np.empty((rows.shape[0], 0))


def _column_of_numbers(name: str | int, values: NDArray[Any]) -> Floats:
    remedy = (
        "Select the numeric columns with kernel.on([...]), use a string or graph kernel, or let "
        "AutoClassifier or AutoRegressor encode it."
    )
    if values.dtype.kind in "mM":
        raise ValueError(f"Column {name!r} holds dates or durations, not numbers. {remedy}")
    if values.dtype.kind == "c":
        raise ValueError(f"Column {name!r} is complex: use its real and imaginary parts.")
    try:
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        if any(isinstance(cell, list | tuple | np.ndarray) for cell in values):
            raise ValueError(
                "The rows have unequal lengths, or cells that hold lists. Pad them, or use a "
                "kernel of your own."
            ) from None
        raise type(error)(f"Column {name!r} is not numeric ({error}). {remedy}") from None


def objects(rows: Rows, kernel: str) -> list[Any]:
    """The rows of a single column, as a list."""
    if len(rows.shape) == 2 and rows.shape[1] == 1 and not sp.issparse(rows):
        rows = rows.column(rows.names[0]) if isinstance(rows, Table) else rows[:, 0]
    if len(rows.shape) != 1:
        raise ValueError(
            f"{kernel} reads one column, but got {rows.shape[1]}. Choose it with .on(column)."
        )
    return list(rows)


def for_user(rows: Rows) -> Any:
    """The rows as a user's function receives them: a matrix, or a list of objects."""
    if isinstance(rows, Table):
        columns = list(rows.columns.values())
        numeric = all(values.dtype.kind in "fiub" for values in columns)
        if not numeric:
            rows = np.stack([values.astype(object) for values in columns], axis=1)
    if isinstance(rows, np.ndarray) and rows.dtype == object and not _all_numbers(rows):
        return objects(rows, "") if rows.ndim == 1 or rows.shape[1] == 1 else rows
    return numbers(rows).astype(np.float64, copy=False)


def _all_numbers(cells: NDArray[Any]) -> bool:
    return cells.ndim == 2 and all(isinstance(cell, int | float | np.number) for cell in cells.flat)


def owned(rows: Rows) -> Rows:
    """A copy that later changes to the caller's data cannot reach."""
    if isinstance(rows, MatrixRows):
        return MatrixRows(None, rows.positions.copy())
    return copy.deepcopy(np.asarray(rows) if isinstance(rows, np.memmap) else rows)


def concatenate(parts: Sequence[Rows]) -> Rows:
    """Rows of one form, one part after another."""
    first = parts[0]
    if len({part.shape[1:] for part in parts}) > 1:
        widths = " and ".join(str((*part.shape, 1)[1]) for part in parts)
        raise ValueError(f"The sets of rows have different numbers of columns: {widths}.")
    if isinstance(first, MatrixRows):
        return MatrixRows(first.matrix, np.concatenate([part.positions for part in parts]))
    if any(isinstance(part, Table) for part in parts):
        names = next(part.names for part in parts if isinstance(part, Table))
        tables = [with_names(part, names) for part in parts]
        columns = {name: stacked([table.column(name) for table in tables]) for name in names}
        origins = [table.origin for table in tables if table.origin]
        origin = Origin.joined(origins) if len(origins) == len(tables) else None
        alike = all(table.typed == tables[0].typed for table in tables)
        return Table(columns, origin, tables[0].typed if alike else None)
    if any(sp.issparse(part) for part in parts):
        return sp.csr_array(sp.vstack([sp.csr_array(part) for part in parts]))
    return np.concatenate(parts)


def with_names(rows: Rows, names: Sequence[str]) -> Table:
    """The rows as a table with these columns: found by name in a table, by position otherwise."""
    if isinstance(rows, Table):
        return rows.select(names)
    matrix = rows.toarray() if sp.issparse(rows) else rows
    return Table(dict(zip(names, np.atleast_2d(matrix.T), strict=True)))


def digests(rows: Rows) -> Hashes:
    """One hash for each row, the same in every process and for every form of the same values.

    The array is empty for `MatrixRows`, and for objects that have no stable text.
    """
    if isinstance(rows, MatrixRows):
        return np.empty(0, np.uint64)
    rows = rows.matrix if isinstance(rows, PackedTable) else rows
    count, width = (*rows.shape, 1)[:2]
    if sp.issparse(rows):
        totals = np.zeros(rows.nnz + 1, np.uint64)
        np.cumsum(cell_hashes(rows.data, _column_keys(rows.indices)), out=totals[1:])
        return mixed(np.diff(totals[rows.indptr]))
    keys = _column_keys(np.arange(width))
    totals = np.zeros(count, np.uint64)
    try:
        if isinstance(rows, Table):
            for values, key in zip(rows.columns.values(), keys[:, None], strict=True):
                totals += cell_hashes(values if values.ndim == 1 else digests(values), key)
        else:
            step = max(1, _CELLS_AT_ONCE // max(1, width))
            for start in range(0, count, step):
                cells = np.asarray(rows[start : start + step])
                hashes = cell_hashes(cells.reshape(len(cells), width), keys)
                totals[start : start + step] = np.einsum("ij->i", hashes)
    except NoStableText:
        return np.empty(0, np.uint64)
    return mixed(totals)


def _column_keys(columns: Indices) -> Hashes:
    return mixed(columns) | np.uint64(1)
