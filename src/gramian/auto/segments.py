"""The segments that an Auto model's own columns make, from cleaned rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gramian.bounds.segments import MISSING_SEGMENT, MOST_SEGMENTS, Segments
from gramian.data.cells import as_text
from gramian.data.columns import Column
from gramian.data.table import Table, find_column

if TYPE_CHECKING:
    from gramian.auto.table_model import TableModel

_KINDS = ("category", "boolean", "number")
# Of the columns that matter most, so many are kept for each held-out row.
_MOST_COLUMNS, _MOST_NUMBERS = 50, 20


def column_of(model: TableModel, by: Any) -> Column:
    columns = {column.name: column for column in model.encoder_.columns}
    if not isinstance(by, str):
        raise ValueError("by= is the name of a column, since later rows must show their segments.")
    if (column := columns[find_column(by, columns)]).kind not in _KINDS:
        raise ValueError(f"Segments are the levels of a category, and {by!r} is a {column.kind}.")
    return column


def name_of(column: Column, value: Any) -> str:
    """The segment of a cleaned value."""
    if value is None or value != value:
        return MISSING_SEGMENT
    if column.kind == "category":
        return column.spelt(value)
    return str(bool(value)).lower() if column.kind == "boolean" else as_text(value)


def segments_of(column: Column, cleaned: NDArray[Any]) -> Segments:
    names = np.array([name_of(column, value) for value in cleaned.tolist()], object)
    found, codes = np.unique(names, return_inverse=True)
    return Segments(column.name, tuple(found), codes.astype(np.int8))


def candidates(model: TableModel) -> list[Column]:
    """The columns that might make segments, the most important first."""
    order = np.argsort(-model.feature_importances_, kind="stable")
    columns = (model.encoder_.columns[place] for place in order)
    return [column for column in columns if column.kind in _KINDS][:_MOST_COLUMNS]


def has_few_values(column: Column, cleaned: NDArray[Any]) -> bool:
    if column.kind == "category":
        return len(set(cleaned.tolist())) <= MOST_SEGMENTS
    return len(np.unique(cleaned)) <= _MOST_NUMBERS


def kept(model: TableModel, rows: Table, by: Any) -> dict[str, Segments]:
    """Those that `with_threshold` may be asked for, and those of the column `by`."""
    columns = [c for c in candidates(model) if has_few_values(c, rows.column(c.name))]
    columns += [] if by is None else [column_of(model, by)]
    return {column.name: segments_of(column, rows.column(column.name)) for column in columns}
