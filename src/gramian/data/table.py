"""A minimal frame of named NumPy columns, so that no data frame library is needed inside."""

from __future__ import annotations

import difflib
import functools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Table:
    """Named columns of equal length. Indexing selects rows.

    A column is a one-dimensional array: numbers (NaN for a gap), booleans, ``datetime64`` (NaT
    for a gap) or objects such as strings (None for a gap).
    """

    def __init__(self, columns: Mapping[str, NDArray[Any]]) -> None:
        self.columns = dict(columns)

    @classmethod
    def from_frame(cls, native: Any) -> Table:
        """Read a pandas, Polars or Arrow frame."""
        import narwhals as nw

        repeated = [
            name
            for name, count in Counter(
                map(str, getattr(native, "column_names", native.columns))
            ).items()
            if count > 1
        ]
        if repeated:
            raise ValueError(f"The column name {repeated[0]!r} occurs more than once: rename one.")
        frame = nw.from_native(native, eager_only=True)
        return cls({str(series.name): column_values(series) for series in frame.iter_columns()})

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.columns)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, rows: slice | NDArray[Any]) -> Table:
        return Table({name: values[rows] for name, values in self.columns.items()})

    def column(self, name: str) -> NDArray[Any]:
        if name not in self.columns:
            raise ValueError(no_such_column(name, self.columns))
        return self.columns[name]

    def select(self, names: Iterable[str]) -> Table:
        return Table({name: self.column(name) for name in names})

    def packed(self) -> Table:
        """The same table, as a `PackedTable` if it holds nothing but float64."""
        if {values.dtype for values in self.columns.values()} != {np.dtype(np.float64)}:
            return self
        return PackedTable(self.columns, np.stack(list(self.columns.values()), axis=1))


class PackedTable(Table):
    """A table of numbers that is kept as one matrix, so that no step is taken for each column.

    Each such step gives up the GIL and waits for it again, which slows a small batch of many
    columns when other threads are at work.
    """

    def __init__(self, names: Iterable[str], matrix: NDArray[np.float64]) -> None:
        self._places, self.matrix = {name: place for place, name in enumerate(names)}, matrix

    @functools.cached_property
    def columns(self) -> dict[str, NDArray[Any]]:  # type: ignore[override]
        return dict(zip(self._places, self.matrix.T, strict=True))

    @property
    def names(self) -> list[str]:
        return list(self._places)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.matrix), len(self._places)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Table:
        return PackedTable(self._places, self.matrix[rows])

    def select(self, names: Iterable[str]) -> Table:
        chosen = dict.fromkeys(names)
        if not chosen.keys() <= self._places.keys():
            return super().select(chosen)
        places = [self._places[name] for name in chosen]
        return PackedTable(chosen, self.matrix.take(places, axis=1))


def column_values(series: Any) -> NDArray[Any]:
    """A narwhals series as a `Table` column."""
    import narwhals as nw

    gaps = series.is_null().to_numpy().astype(bool)
    if series.dtype == nw.Datetime and series.dtype.time_zone is not None:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if series.dtype.is_numeric() and (gaps.any() or series.dtype == nw.Decimal):
        series = series.cast(nw.Float64)
    # Strings of one fixed width would each take the room of the longest.
    values: NDArray[Any] = (
        np.array(series.to_list(), object) if series.dtype == nw.String else series.to_numpy()
    )
    if values.dtype.kind in "OUT":
        values = values.astype(object)
        values[gaps] = None
    if series.dtype in (nw.Categorical, nw.Enum):
        # Levels that are numbers, such as postcodes, must not be taken for measurements.
        return with_notes(np.where(gaps, np.array(None), values.astype(object)), category=True)
    return values


def with_notes(values: NDArray[Any], **notes: Any) -> NDArray[Any]:
    """The column with facts that its cells do not show. They survive the selection of rows."""
    return values.astype(np.dtype(values.dtype, metadata=notes))


def notes_on(values: NDArray[Any]) -> Mapping[str, Any]:
    return values.dtype.metadata or {}


def stacked(pieces: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """One column from its pieces. If their types differ, what it is must be decided anew."""
    kinds = {piece.dtype.kind for piece in pieces}
    if len(kinds) > 1 and not kinds <= set("iuf"):
        return np.concatenate([np.fromiter(piece, object) for piece in pieces])
    notes = notes_on(pieces[0])
    return with_notes(np.concatenate(pieces), **notes) if notes else np.concatenate(pieces)


def no_such_column(name: str, known: Iterable[str]) -> str:
    """The message for a column that is not there, with the nearest names."""
    names = list(known)
    folded = {other.casefold(): other for other in names}
    near = [folded[match] for match in difflib.get_close_matches(name.casefold(), folded)]
    if near:
        return f"There is no column {name!r}. Did you mean {' or '.join(map(repr, near))}?"
    listed = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
    return f"There is no column {name!r}. The columns are {listed}."
