"""When each row happened."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.data.columns import Column, describe_columns, find_column, read_columns
from gramian.data.rows import require_local
from gramian.data.table import Table
from gramian.estimators import inputs
from gramian.runtime import Floats


def read_times(time: Any, table: Table) -> Floats:
    """Numbers in the order of time, from a column's name or from a value for each row."""
    require_local(time)
    if np.ndim(time) == 0:
        name = find_column(str(time), table.columns)
        values = table.columns[name]
    else:
        name, values = "time", np.asarray(time)
        values = values.astype(object) if values.dtype.kind in "UST" else values
        if values.ndim > 1:
            raise ValueError(f"time has shape {values.shape}. Give one value for each row.")
        inputs.require_length("time", len(values), len(table))
    alone = Table({name: values})
    (column,) = describe_columns(alone)
    if column.kind == "constant":
        return np.zeros(len(table))
    if values.dtype.kind in "iuf":
        column = Column(name, "number")
    times: Floats = read_columns(alone, [column]).columns.get(name, values)
    if times.dtype.kind != "f":
        raise ValueError(
            f"A time is a date or a number, but {name!r} has values such as {values[0]!r}."
        )
    if gaps := int(np.isnan(times).sum()):
        raise ValueError(
            f"{name!r} is empty in {gaps:,} row{'s' * (gaps > 1)}, which cannot be put in time "
            "order. Drop the rows that have no time, or fill them in."
        )
    return times
