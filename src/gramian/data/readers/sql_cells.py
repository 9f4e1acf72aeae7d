"""Parquet cells as SQL spells them, for the models that were trained on those.

They know durations and periods as the whole numbers that the file stores, and lists, records,
bytes and clock times as text.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NEEDS_QUOTES = re.compile(r"""(?i)[][(){},:='"]|^\s|\s$|^(null)?$""")


def sql_cells(column: Any) -> NDArray[Any] | None:
    """Those of an Arrow column, or None if SQL reads them as Arrow does."""
    import pyarrow as pa

    kind = getattr(column.type, "storage_type", column.type)
    if pa.types.is_duration(kind) or (kind != column.type and kind == pa.int64()):
        return np.array(column.cast(kind).cast(pa.int64()).to_pylist(), np.float64)
    if pa.types.is_nested(kind) or pa.types.is_time(kind) or "binary" in str(kind):
        return np.array([_text(cell) if cell.is_valid else None for cell in column], object)
    return None


def _text(cell: Any) -> str:
    import pyarrow as pa

    if pa.types.is_map(cell.type):
        return "{" + ", ".join(f"{_part(pair[0])}={_part(pair[1])}" for pair in cell.values) + "}"
    if pa.types.is_struct(cell.type):
        return "{" + ", ".join(f"'{name}': {_part(part)}" for name, part in cell.items()) + "}"
    if pa.types.is_nested(cell.type):
        return "[" + ", ".join(map(_part, cell.values)) + "]"
    value = cell.as_py()
    if isinstance(value, bytes):
        shown = (32 <= byte < 127 and byte not in b"\\'\"" for byte in value)
        return "".join(chr(b) if s else f"\\x{b:02X}" for b, s in zip(value, shown, strict=True))
    if cell.type == pa.float32():
        return str(float(str(np.float32(value))))
    if pa.types.is_time(cell.type) and value.microsecond:
        return str(value).rstrip("0")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _part(cell: Any) -> str:
    text = _text(cell) if cell.is_valid else "NULL"
    if cell.is_valid and not cell.type.num_fields and _NEEDS_QUOTES.search(text):
        return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"
    return text
