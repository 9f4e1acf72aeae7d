"""From a raw table to features: what the training rows showed, applied to any later rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gramian.compiler.spans import spans
from gramian.data.cautions import warn
from gramian.data.changes import Expectations, Inspection
from gramian.data.columns import Column, read_columns, type_columns
from gramian.data.features import STRINGS, Feature, View, features_of, in_blocks
from gramian.data.formulas import Formulas
from gramian.data.frames import Source, source_of
from gramian.data.origin import ReadOptions
from gramian.data.summary import Summary, measured
from gramian.data.table import Table, find_column
from gramian.runtime import Floats, Indices

# While a batch is cleaned and encoded: the bytes for each cell, and for each character of text.
_CELL_BYTES, _CHARACTER_BYTES = 80, 32
_ROWS_MEASURED_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """What the training rows showed about each column. No target is involved.

    A number `age` becomes `age` (its own units, with the median where it is missing), `age:scaled`,
    `age:rank` and, if it was ever missing, `age:missing`. A date also gets its phases in the year,
    week and day. A category becomes `job=clerk`, `job=cook`, ... Text and sequences stay strings.

    Attributes:
        aligned: The sequence columns whose strings all have one length.
        blocks: The names of each set of features that are the parts of one vector.
        reading: How the training file was read, if there was one.
        summaries: What each used column looked like. A model of formats 1 and 2 has none.
    """

    columns: tuple[Column, ...] = ()
    features: tuple[Feature, ...] = ()
    aligned: tuple[str, ...] = ()
    blocks: tuple[tuple[str, ...], ...] = ()
    reading: ReadOptions | None = None
    summaries: dict[str, Summary] = field(default_factory=dict)

    @classmethod
    def fit(cls, table: Table) -> Self:
        """A new encoder for tables like this one."""
        return cls.fit_read(table)[0]

    @classmethod
    def fit_read(cls, table: Table, training: Indices | None = None) -> tuple[Self, Table]:
        """A new encoder from the `training` rows alone, and all rows as `read` gives them."""
        columns, cleaned = type_columns(table, training)
        rows = slice(None) if training is None else training
        named: dict[str, Feature] = {}
        aligned, summaries = [], {}
        for column in (column for column in columns if column.used):
            values = cleaned.columns[column.name][rows]
            summaries[column.name] = Summary.of(measured(column, values))
            for feature in features_of(column, values):
                name = feature.name
                while name in named or (name != column.name and name in cleaned.columns):
                    name += "'"
                named[name] = replace(feature, name=name)
                if feature.view == "sequence" and len(set(map(len, values)) - {0}) == 1:
                    aligned.append(name)
        if not named:
            raise ValueError(
                "No column can be used: each is constant or only identifies its row. Add columns "
                "that describe the rows."
            )
        _warn_of_unused(columns, from_file=table.origin is not None)
        features, blocks = in_blocks(list(named.values()))
        reading = table.origin.remembered if table.origin else None
        return cls(columns, tuple(features), tuple(aligned), blocks, reading, summaries), cleaned

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    @cached_property
    def _formulas(self) -> Formulas:
        return Formulas(self.features)

    @cached_property
    def needed(self) -> list[str]:
        """The user's columns that are read."""
        return [column.name for column in self.columns if column.used]

    def names(self, views: Iterable[View]) -> list[str]:
        """The features with one of these views."""
        return [feature.name for feature in self.features if feature.view in views]

    def only(self, names: Iterable[str]) -> Self:
        """An encoder that reads the same columns, and makes only these features."""
        wanted = set(names)
        return replace(self, features=tuple(f for f in self.features if f.name in wanted))

    def transform(self, table: Any) -> Table:
        """The features of these rows. Columns are found by name, and extra ones are ignored."""
        return self.encode(self.read(table, warn=False))

    def encode(self, cleaned: Table) -> Table:
        """The features of rows that `read` has cleaned."""
        return self._formulas(cleaned)

    def read(self, X: Any, named: bool = True, who: str = "the model", warn: bool = True) -> Table:
        """The cleaned columns of X: a frame, an array, a dict, a list of dicts or a single row.

        Args:
            named: Whether the training columns had words for names. If not, those of X may be
                taken by position.
            who: The model, for messages.
            warn: Whether to warn of changed columns, and of levels that no training row had.
        """
        (cleaned,) = self.batches(X, None, named, who, warn)
        return cleaned

    def batches(
        self,
        X: Any,
        most_bytes: int | None,
        named: bool = True,
        who: str = "the model",
        warn: bool = True,
        importances: Floats | None = None,
    ) -> Iterator[Table]:
        """As `read`, in pieces that take about `most_bytes` to clean and encode.

        Given the columns' `importances`, it refuses a change in those that matter.
        """
        source = _, take = source_of(X, self.columns, self.needed, named, who)
        inspection = Inspection(self.expectations, importances)
        for part in self._parts(source, most_bytes):
            raw = take(part)
            cleaned = read_columns(raw, self.columns)
            # Whoever cleaned the rows earlier has had the chance to warn.
            if warn and not raw.typed:
                inspection.add(cleaned)
            yield cleaned
        inspection.finish()

    def _parts(self, source: Source, most_bytes: int | None) -> list[slice]:
        count, take = source
        if most_bytes is None or count == 1:
            return [slice(0, count)]
        row_bytes = 8 * len(self.features) + _CELL_BYTES * len(self.needed)
        if not (texts := [column.name for column in self.columns if column.kind in STRINGS]):
            return spans(count, max(1, most_bytes // row_bytes))
        sizes = np.full(count, row_bytes)
        for part in spans(count, _ROWS_MEASURED_AT_ONCE):
            columns = take(part).columns
            for cells in (columns[find_column(name, columns)].tolist() for name in texts):
                lengths = np.array([len(cell) if isinstance(cell, str) else 0 for cell in cells])
                sizes[part] += _CHARACTER_BYTES * lengths
        starts = np.unique((np.cumsum(sizes) - sizes) // most_bytes, return_index=True)[1].tolist()
        return list(map(slice, starts, [*starts[1:], count]))

    def unseen_levels(self, table: Table) -> dict[str, list[str]]:
        """For each category, the cells of these rows that no training row had."""
        return self.expectations.unseen(table if table.typed else read_columns(table, self.columns))

    @cached_property
    def expectations(self) -> Expectations:
        levels = {name: {None, *known} for name, known in self._formulas.levels.items()}
        return Expectations(self.columns, self.summaries, levels)


def _warn_of_unused(columns: Iterable[Column], from_file: bool) -> None:
    identifiers = [repr(column.name) for column in columns if column.kind == "identifier"]
    constants = [repr(column.name) for column in columns if column.kind == "constant"]
    silence = "--drop silences this" if from_file else "Dropping it silences this"
    if identifiers:
        verb = "identifies" if len(identifiers) == 1 else "identify"
        warn(
            f"{', '.join(identifiers)} only {verb} the rows and went unused, since an identifier "
            f"can give away the answer. {silence}. To use one anyway, make it a category, or "
            "rename it if it is a number."
        )
    if constants:
        verb = "is" if len(constants) == 1 else "are each"
        warn(f"{', '.join(constants)} {verb} the same in every training row, and went unused.")
