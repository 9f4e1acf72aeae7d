"""A minimal frame of named NumPy columns, so that no data frame library is needed inside."""

from __future__ import annotations

import difflib
import functools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.cells import fold
from gramian.data.origin import Origin
from gramian.data.parsing.zones import in_zone, is_zone, zone_of


class Table:
    """Named columns of equal length. Indexing selects rows.

    A column is a one-dimensional array: numbers, booleans, ``datetime64`` or objects such as
    strings. A missing value is NaN, NaT or None. Cleaned vectors have two dimensions.

    Attributes:
        origin: The file that the rows came from, if any.
        typed: The `Column` by which each was cleaned, if it was, so that none is cleaned twice.
        forms: After `read_columns`, the sign or the time zone of each column whose cells had
            another than the training rows'. A selection of the rows has none.
    """

    forms: Mapping[str, str] = MappingProxyType({})

    def __init__(
        self,
        columns: Mapping[str, NDArray[Any]],
        origin: Origin | None = None,
        typed: Mapping[str, Any] | None = None,
    ) -> None:
        self.columns, self.origin, self.typed = dict(columns), origin, typed or {}

    @classmethod
    def from_frame(cls, native: Any) -> Table:
        """Read a pandas, Polars or Arrow frame."""
        require_distinct(map(str, getattr(native, "column_names", native.columns)))
        frame = as_frame(native)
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
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Table(columns, self.origin and self.origin[rows], self.typed)

    def column(self, name: str) -> NDArray[Any]:
        if name not in self.columns:
            raise ValueError(no_such_column(name, self.columns))
        return self.columns[name]

    def select(self, names: Iterable[str]) -> Table:
        return Table({name: self.column(name) for name in names}, self.origin, self.typed)

    def without(self, names: Iterable[str]) -> Table:
        """The other columns. Letter case and spaces in these names do not matter."""
        left_out = {find_column(name, self.columns) for name in names}
        return self.select(name for name in self.columns if name not in left_out)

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
        self._places, self.matrix = dict(zip(names, range(matrix.shape[1]), strict=True)), matrix
        self.origin, self.typed = None, {}

    def __len__(self) -> int:
        return len(self.matrix)

    def __reduce__(self) -> tuple[Any, ...]:
        # The cached columns are views, which a copy or a pickle would hold a second time.
        return PackedTable, (self.names, self.matrix)

    def packed(self) -> Table:
        return self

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
        part = object.__new__(PackedTable)
        vars(part).update(_places=self._places, matrix=self.matrix[rows], origin=None, typed={})
        return part

    def select(self, names: Iterable[str]) -> Table:
        chosen = dict.fromkeys(names)
        if not chosen.keys() <= self._places.keys():
            return super().select(chosen)
        places = np.fromiter(map(self._places.get, chosen), np.intp, len(chosen))
        return PackedTable(chosen, self.matrix.take(places, axis=1))


def as_frame(native: Any) -> Any:
    """A narwhals frame, which an Arrow `RecordBatch` can be only as a table."""
    import narwhals as nw

    if type(native).__name__ == "RecordBatch":
        import pyarrow as pa

        native = pa.table(native)
    return nw.from_native(native, eager_only=True)


def holds_plain_numbers(dtype: Any) -> bool:
    """Whether a pandas column of this type is a `Table` column as it is."""
    return isinstance(dtype, np.dtype) and (dtype.kind in "biu" or dtype == np.float64)


def column_values(series: Any) -> NDArray[Any]:
    """A narwhals series as a `Table` column."""
    import narwhals as nw

    # The commonest columns of pandas need none of the questions below, which take far longer.
    native = series.to_native()
    own = native.dtype if hasattr(native, "iloc") else None
    if holds_plain_numbers(own):
        return np.asarray(native.to_numpy())
    if type(own).__name__ == "StringDtype":
        return np.asarray(native.to_numpy(object, copy=True, na_value=None))
    if "time64[ns]" in str(getattr(native, "type", own)):
        import pyarrow as pa

        # Python's times end at microseconds, and Arrow does not round unasked.
        clock = pa.chunked_array(series.to_arrow()).cast(pa.time64("us"), safe=False)
        series = nw.from_native(clock, series_only=True)
    missing = series.is_null().to_numpy().astype(bool)
    if series.dtype == nw.Datetime and (zone := series.dtype.time_zone) is not None:
        if not is_zone(zone):  # A fixed offset, which each cell can carry.
            moments = np.fromiter(series.to_list(), object)
            moments[missing] = None
            return moments
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return in_zone(utc.to_numpy(), zone)
    # As floats, long identifiers would be rounded.
    exact = series.dtype.is_integer() and missing.any() and not missing.all()
    exact = exact and max(int(series.max()), -int(series.min())) > 2**53
    if series.dtype.is_numeric() and not exact and (missing.any() or series.dtype == nw.Decimal):
        series = series.cast(nw.Float64)
    # Strings of one fixed width would each take the room of the longest.
    listed = exact or series.dtype in (nw.String, nw.Struct, nw.Categorical, nw.Enum)
    values: NDArray[Any] = np.fromiter(series.to_list(), object) if listed else series.to_numpy()
    if values.ndim > 1:
        values = np.fromiter(values, object)
    if values.dtype.kind in "OUT":
        values = values.astype(object)
        values[missing] = None
    if series.dtype in (nw.Categorical, nw.Enum):
        # Levels that are numbers, such as postcodes, must not be taken for measurements.
        return declared_category(values)
    return values


def declared_category(values: NDArray[Any]) -> NDArray[Any]:
    """The column, marked as a category. The mark survives the selection of rows."""
    if values.dtype.kind != "O":
        values = np.fromiter(values, object)
    return values.astype(np.dtype(object, metadata={"category": True}))


def is_declared(values: NDArray[Any]) -> bool:
    return "category" in (values.dtype.metadata or ())


def stacked(pieces: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """One column from its pieces. If their types differ, what it is must be decided anew."""
    kinds = {piece.dtype.kind for piece in pieces}
    if len(kinds) > 1 and not kinds <= set("iuf"):
        return np.concatenate([np.fromiter(piece, object) for piece in pieces])
    whole = np.concatenate(pieces)
    if kinds == {"M"} and (zone := next(filter(None, map(zone_of, pieces)), None)):
        return in_zone(whole, zone)
    return declared_category(whole) if any(map(is_declared, pieces)) else whole


def require_distinct(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"The column name {repeated[0]!r} occurs more than once: rename one.")


def find_column(name: str, names: Iterable[str]) -> str:
    """The name as ``names`` spell it: exactly, or else but for letter case and spaces."""
    if name in names:
        return name
    folded = _folded(name)
    matches = [other for other in names if _folded(other) == folded]
    if len(matches) > 1:
        raise ValueError(f"Both {matches[0]!r} and {matches[1]!r} could be {name!r}: rename one.")
    if not matches:
        raise ValueError(no_such_column(name, names))
    return matches[0]


_folded = functools.lru_cache(2**15)(fold)


def no_such_column(name: str, known: Iterable[str]) -> str:
    """The message for a column that is not there, with the nearest names."""
    names = list(known)
    folded = {other.casefold(): other for other in names}
    near = [folded[match] for match in difflib.get_close_matches(name.casefold(), folded)]
    if near:
        return f"There is no column {name!r}. Did you mean {' or '.join(map(repr, near))}?"
    # A target is usually at one end of a table.
    quoted = list(map(repr, names))
    quoted[9:-3] = ["..."] * bool(quoted[9:-3])
    return f"There is no column {name!r}. The columns are {', '.join(quoted)}."
