"""Tables from what a user passes in Python: frames, arrays, dicts, records and single rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.cells import fold
from gramian.data.columns import Column
from gramian.data.rows import (
    as_rows,
    column_labels,
    object_array,
    read_rows,
    require_filled,
    require_local,
    with_names,
)
from gramian.data.table import (
    Table,
    as_frame,
    column_values,
    find_column,
    holds_plain_numbers,
    no_such_column,
    require_distinct,
)

# Up to this many rows, a frame's cells are taken all at once, and not a column at a time.
_FEW_ROWS = 16

# The number of rows, and a function that gives some of them.
Source = tuple[int, Callable[[slice], Table]]


def as_table(data: Any) -> Table:
    """All the columns of anything that has rows. Unnamed columns become x0, x1, ..."""
    if are_records(data):
        data = {keys[0]: _field(data, keys) for keys in _spellings(data)}
    if isinstance(data, Mapping):
        columns = {str(name): as_column(name, values) for name, values in data.items()}
        if len(lengths := set(map(len, columns.values()))) > 1:
            raise ValueError(f"The columns must be equally long, but have {sorted(lengths)} rows.")
        return Table(columns)
    rows = as_rows(data)
    if isinstance(rows, Table):
        return rows
    return with_names(rows, [f"x{index}" for index in range((*rows.shape, 1)[1])])


def has_words_for_names(X: Any) -> bool:
    """Whether words name the columns, so that later rows must have the same."""
    X = X[0] if are_records(X) else X
    names = list(X) if isinstance(X, Mapping) else column_labels(X)
    return bool(names) and all(isinstance(name, str) for name in names)


def as_column(name: object, values: Any) -> NDArray[Any]:
    """A series, an array or a list as a column of a `Table`. Its cells may be vectors."""
    require_local(values)
    if isinstance(values, list | tuple):
        plain = set(map(type, values)) in ({float}, {int}, {int, float}, {bool})
        return np.array(values) if plain else object_array(values)
    import narwhals as nw

    if isinstance(series := nw.from_native(values, series_only=True, pass_through=True), nw.Series):
        return column_values(series)
    if isinstance(values, str) or np.ndim(values) == 0:
        raise ValueError(f"The column {name!r} must be a list, with one value a row.")
    cells = as_rows(values)
    return cells.ravel() if cells.size == len(cells) else object_array(cells)


def source_of(
    X: Any, columns: Sequence[Column], needed: Sequence[str], named: bool, who: str
) -> Source:
    """The `needed` ones of a model's `columns` in X, under the model's names. No other is read.

    Args:
        named: Whether the model was fitted on columns that had words for names.
        who: The model, for messages.
    """
    require_local(X)

    def places(labels: Sequence[Any]) -> dict[str, int]:
        return _places([str(label) for label in labels], columns, needed, named, who)

    if isinstance(X, Table):
        require_filled(X.shape)
        if named or X.typed:
            return len(X), X.__getitem__
        X = dict(X.columns)
    X = _with_dicts(X, needed)
    if _is_one_row(X, columns):
        labels, row = (list(X), list(X.values())) if isinstance(X, Mapping) else _row_of(X)
        return _of_cells(object_array(row)[None], places(labels))
    if are_records(X):
        spellings = _spellings(X)
        found = places([keys[0] for keys in spellings])
        for name, place in found.items():
            _require_key(X, name, spellings[place])
        table = Table({name: _field(X, spellings[place]) for name, place in found.items()})
        return len(X), table.__getitem__
    if isinstance(X, Mapping):
        given = list(X.values())
        table = as_table({name: given[place] for name, place in places(list(X)).items()})
        require_filled(table.shape)
        return len(table), table.__getitem__
    if hasattr(X, "columns"):
        return _of_frame(with_index(X, needed), places)
    rows = read_rows(X)
    if isinstance(rows, np.ndarray) and rows.shape == (len(columns),) != (1,):
        rows = rows[None]  # The cells of one row, of which some are text.
    _require_width((*rows.shape, 1)[1], columns, who)
    names = [column.name for column in columns]
    return rows.shape[0], lambda part: with_names(rows[part], names).select(needed)


def index_name(X: Any) -> str | None:
    """That of a pandas frame's index. One of dates that has none is called "index"."""
    if not (hasattr(X, "iloc") and X.ndim == 2):
        return None
    name = X.index.name
    return name if isinstance(name, str) else "index" if hasattr(X.index, "year") else None


def with_index(X: Any, names: Sequence[str]) -> Any:
    """X, with its index as a column if that has one of these names and no column does."""
    name = index_name(X)
    return X.assign(**{name: X.index}) if name and name in names and name not in X else X


def named_rows(X: Any, names: Sequence[str]) -> Any:
    """Only these columns of a frame, of one row with labels or of a list of such. Else X."""
    if len(getattr(X, "shape", ())) == 2:
        if X.shape[1] <= len(names) or isinstance(X, Table):
            return X
        labels = {str(label): label for label in column_labels(X)}
        if len(labels) < X.shape[1] or not labels.keys() >= set(names):
            return X
        wanted = [labels[name] for name in names]
        return X[wanted] if hasattr(X, "iloc") else X.select(wanted)
    columns, rows = [Column(name, "number") for name in names], _with_dicts(X, names)
    labelled = isinstance(rows, Mapping) or (
        hasattr(rows, "iloc") and rows.ndim == 1 and names[0] in map(str, rows.index)
    )
    if not (are_records(rows) or (labelled and _is_one_row(rows, columns))):
        return X
    return source_of(rows, columns, names, True, "the model")[1](slice(None))


def _with_dicts(X: Any, needed: Sequence[str]) -> Any:
    """Dicts for one named tuple or several, or for a list of Series, if they have these names."""

    def labels(row: Any) -> Sequence[Any]:
        names = row.dtype.names if isinstance(row, np.void) else getattr(row, "_fields", None)
        names = row.index if hasattr(row, "iloc") and row.ndim == 1 else names
        return names if names is not None and set(map(str, names)).issuperset(needed) else ()

    if isinstance(X, tuple | np.void) and len(labels(X)):
        return {name: X[place] for place, name in enumerate(labels(X))}
    if isinstance(X, list) and X and len(labels(X[0])):
        return [dict(zip(labels(row), row, strict=True)) for row in X]
    return X


def _of_frame(X: Any, places: Callable[[Sequence[Any]], dict[str, int]]) -> Source:
    is_pandas = hasattr(X, "iloc")
    labels = X.columns.tolist() if is_pandas else column_labels(X)
    require_filled((len(X), len(labels)))
    found = places(labels)
    # The quickest way to a row, but among numbers alone it would turn long integers into floats.
    if is_pandas and len(X) == 1 and (row := X.iloc[0]).dtype == object:
        return _of_cells(row.to_numpy()[None], found)
    if is_pandas and len(X) <= _FEW_ROWS:
        return _of_cells(X.to_numpy(dtype=object), found)
    frame = as_frame(X)
    # Arrow cannot give a time with nanoseconds as a cell.
    if len(frame) <= _FEW_ROWS and "time64[ns]" not in str(getattr(X, "schema", "")):
        return _of_cells(np.array([object_array(row) for row in frame.rows()]), found)

    # pandas takes longer to hand over a column than to copy its numbers, so those come in blocks.
    dtypes, blocks = X.dtypes.tolist() if is_pandas else None, defaultdict[Any, list[int]](list)
    for place in found.values():
        if dtypes and holds_plain_numbers(dtypes[place]):
            blocks[dtypes[place]].append(place)

    def take(part: slice) -> Table:
        piece = frame if len(range(len(frame))[part]) == len(frame) else frame[part]
        plain: dict[int, NDArray[Any]] = {}
        for own in blocks.values():
            plain.update(zip(own, piece.to_native().take(own, axis=1).to_numpy().T, strict=True))
        return Table(
            {
                name: plain[j] if j in plain else column_values(piece.get_column(labels[j]))
                for name, j in found.items()
            }
        )

    return len(frame), take


def _of_cells(cells: NDArray[Any], places: dict[str, int]) -> Source:
    return len(cells), lambda part: Table({name: cells[part, j] for name, j in places.items()})


def _places(
    names: list[str], columns: Sequence[Column], needed: Sequence[str], named: bool, who: str
) -> dict[str, int]:
    """Where the needed columns are among these names.

    A model that was fitted on an array takes them by position, and so does one whose columns
    were named by integers, if none of those is here.
    """
    found = dict(zip(names, range(len(names)), strict=True))
    if len(found) < len(names):
        require_distinct(names)
    if not named:
        own = {column.name: place for place, column in enumerate(columns)}
        made_up = all(name == f"x{place}" for name, place in own.items())
        if not found.keys() >= set(needed) and (made_up or found.keys().isdisjoint(own)):
            _require_width(len(names), columns, who)
            return {name: own[name] for name in needed}
    return {name: found[find_column(name, found)] for name in needed}


def _require_width(width: int, columns: Sequence[Column], who: str) -> None:
    if width != len(columns):
        raise ValueError(
            f"X has {width} features, but {who} is expecting {len(columns)} features as input."
        )


def _is_one_row(X: Any, columns: Sequence[Column]) -> bool:
    """Whether X is a dict of single values, or a pandas Series that is a row and not a column."""
    if isinstance(X, Mapping):
        vectors = {column.name for column in columns if column.kind == "vector"}
        return any(
            not _has_rows(value)
            or (key in vectors and len(value) and _is_number(next(iter(value))))
            for key, value in X.items()
        )
    if not hasattr(X, "iloc") or X.ndim != 1:
        return False
    return len(columns) > 1 or (columns[0].name in X.index and not X.index.has_duplicates)


def _has_rows(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number)


def _row_of(series: Any) -> tuple[list[Any], list[Any]]:
    return series.index.tolist(), series.tolist()


def are_records(data: Any) -> bool:
    return isinstance(data, list | tuple) and bool(data) and isinstance(data[0], Mapping)


def _spellings(records: Sequence[Any]) -> list[list[Any]]:
    """Each column's keys. Those that differ only in case or spaces, and never meet, are one."""
    if not all(isinstance(record, Mapping) for record in records):
        raise ValueError("Some rows are dicts and some are not. Give every row in one form.")
    alike: dict[str, list[Any]] = {}
    for key in dict.fromkeys(key for record in records for key in record):
        alike.setdefault(fold(str(key)), []).append(key)
    columns = []
    for keys in alike.values():
        meet = len(keys) > 1 and any(len(record.keys() & keys) > 1 for record in records)
        columns += [[key] for key in keys] if meet else [keys]
    return columns


def _require_key(records: Sequence[Mapping[Any, Any]], name: str, keys: Sequence[Any]) -> None:
    """Such a record would be refused alone, and its answer must not depend on the others."""
    for place, record in enumerate(records):
        if record.keys().isdisjoint(keys):
            problem = no_such_column(name, map(str, record))
            raise ValueError(
                f"In the row at position {place}: {problem} Give None if it is missing."
            )


def _field(records: Sequence[Mapping[Any, Any]], keys: Sequence[Any]) -> NDArray[Any]:
    """A record that has none of the keys has a missing value there."""
    cells = [record.get(keys[0]) for record in records]
    for key in keys[1:]:
        cells = [record.get(key, cell) for record, cell in zip(records, cells, strict=True)]
    return object_array(cells)
