"""The columns that are not features: the target and the task that it sets, times and weights."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gramian.data.cells import (
    EMPTY,
    MISSING,
    SURELY_MISSING,
    Cells,
    as_text,
    level,
    literal_spellings,
)
from gramian.data.cleaning import Cleaner
from gramian.data.columns import Column, describe, type_columns
from gramian.data.faults import shorten
from gramian.data.frames import as_column
from gramian.data.parsing.bands import are_levels
from gramian.data.parsing.clocks import clock_unit
from gramian.data.parsing.months import date_spelling
from gramian.data.parsing.numbers import mostly_numbers, unit_of
from gramian.data.table import Table, find_column, is_declared
from gramian.data.words import counted
from gramian.runtime import Floats, Indices

Task = Literal["classification", "regression"]

_MOST_NUMBERED_CLASSES = 10
# The largest count has less than this share of the rows. So few rows rise and fall by chance.
_END_OF_COUNT, _FEW_ROWS = 0.02, 10
_MARKED = re.compile(r"[^\d.,eE+-]")
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+")
_PADDED = re.compile(r"0\d+")


@dataclass(frozen=True)
class Target:
    """``values`` has one entry for each row that ``present`` marks.

    They are float64 for regression. Labels are int64 if all are whole numbers, and else strings.
    ``missing_words`` are the words that were taken for missing values among labels.
    """

    name: str
    task: Task
    present: NDArray[np.bool_]
    values: NDArray[Any]
    missing_words: tuple[str, ...] = ()


def guess_task(values: NDArray[Any]) -> Task:
    """The task for targets of which none is missing.

    Words and booleans are classes, and so are two different numbers, and up to ten whole numbers
    that occur five times each on average, unless they die away from 0 as counts do.
    """
    if values.dtype.kind not in "fiu":
        return "classification"
    distinct, rows = np.unique(values, return_counts=True)
    few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, len(values) / 5)
    numbered = few and (distinct == np.round(distinct)).all() and not _is_count(distinct, rows)
    return "classification" if len(distinct) <= 2 or numbered else "regression"


def _is_count(distinct: Floats, rows: Indices) -> bool:
    """Past the commonest value each is rarer than the last, down to next to none."""
    tail = rows[rows.argmax() :].clip(_FEW_ROWS)
    dying = len(tail) > 2 and (np.diff(tail) <= 0).all() and rows[-1] < _END_OF_COUNT * rows.sum()
    return bool(dying and distinct[:3].tolist() == [0, 1, 2])


def too_many_classes(name: str, classes: int, rows: int) -> str | None:
    if 2 * classes <= rows:
        return None
    return f"{name} has {classes:,} classes in {rows:,} rows. Learning takes several rows of each."


def read_target(
    table: Table,
    name: str,
    task: Task | None = None,
    classes: Iterable[Any] = (),
    may_be_empty: bool = False,
    held_out: Callable[[NDArray[np.bool_]], Indices] | None = None,
) -> Target:
    """Read the target column. Labels take their spelling from a fitted model's ``classes``.

    Args:
        held_out: Given which rows have a target, the positions among those of the rows that must
            have no say in the task.
    """
    name = find_column(name, table.columns)
    values, classes = table.columns[name], list(classes)
    cells = Cells.of(
        name, values, MISSING - _literal_labels(values, classes) if classes else MISSING
    )
    if not cells.present.any():
        if may_be_empty and task:
            return Target(name, task, np.zeros(len(values), bool), np.empty(0))
        raise ValueError(f"The target {name!r} is empty in every row.")

    def training(present: NDArray[np.bool_]) -> Indices:
        return np.delete(np.flatnonzero(present), held_out(present) if held_out else [])

    present = cells.present[cells.codes]
    rows = training(present)
    shown, literal = Cells.of(name, values[rows]), set[str]()
    if task != "classification" and (values.dtype.kind == "M" or date_spelling(shown)):
        raise ValueError(
            f"The target {name!r} holds dates: predict a duration instead, or use --task "
            "classification if they are classes."
        )
    unit = clock_unit(shown)
    worded = is_declared(values) or any(isinstance(label, str) for label in classes)
    if task == "regression" or not (worded or _are_labels(shown, unit)):
        cleaner = Cleaner(table, rows)
        numbers = _numbers(cleaner, shown, values, unit or unit_of(shown))
        if (task or guess_task(numbers[rows])) == "regression":
            return Target(name, "regression", present, numbers[present])
        cells = _numbered(cells, numbers, rows, cleaner)
    else:
        literal = _literal_labels(values, classes)
        cells = Cells.of(name, values, SURELY_MISSING - literal)
        present = cells.present[cells.codes]
        rows = training(present)
    words = {as_text(cell) for cell in Cells.of(name, values[~present], EMPTY).distinct} - {""}
    labels = _labels(cells, classes, literal, rows)
    return Target(name, "classification", present, labels, tuple(sorted(words)))


def _numbers(cleaner: Cleaner, shown: Cells, values: NDArray[Any], unit: str | None) -> Floats:
    """All rows' numbers, under the decimal mark of the training rows, whose cells are `shown`."""
    decimal = None
    if not cleaner.later:
        decimal = cleaner.read_numbers(shown, cleaner.decimal, unit)[1]
        cleaner.note(shown, cleaner.training)
    numbers = cleaner.read(Column(shown.name, "number", decimal, unit=unit), values)
    if cleaner.faults and not cleaner.later:
        # The one message must also have what a fit would find in the other columns.
        type_columns(cleaner.table.without([shown.name]), cleaner.training, cleaner)
    cleaner.finish()
    return numbers


def _numbered(cells: Cells, numbers: Floats, training: Indices, cleaner: Cleaner) -> Cells:
    """Classes that are numbers, each in one spelling. "5%", "50K" and "1.10" stay as written."""
    if whole := not (numbers[training] % 1).any():
        # A held-out fraction would turn every label into text, and so reach the model.
        fractions = np.zeros(len(cells.distinct), bool)
        fractions[cells.codes[numbers % 1 > 0]] = True
        problem = "is a fraction among whole classes (--task regression takes them as numbers)"
        cells.refuse(fractions, problem, "stray")
        cleaner.note(cells)
        cleaner.finish()
    plain = whole and np.nanmax(np.abs(numbers)) < 2**53 and not cells.where(_MARKED.search).any()
    return Cells.of(cells.name, numbers) if plain else cells


def _are_labels(cells: Cells, unit: str | None) -> bool:
    """Whether the cells are words, bands or recurring codes such as "007", and not measurements."""
    if unit:
        return False
    few = len(cells.distinct) <= max(_MOST_NUMBERED_CLASSES, len(cells.codes) / 5)
    return (few and _is_padded(cells)) or not mostly_numbers(cells) or are_levels(cells)


def _literal_labels(values: NDArray[Any], classes: list[Any]) -> set[str]:
    """The spellings that are classes of their own: see `literal_spellings`."""
    cells = Cells.of("", np.array(classes, object) if classes else values, EMPTY)
    every = set(literal_spellings(cells, declared=True))
    if classes or is_declared(values):
        return every
    return {
        *literal_spellings(cells, False),
        *(every - SURELY_MISSING if _is_padded(cells) else ()),
    }


def _is_padded(cells: Cells) -> bool:
    return bool(cells.where(_PADDED.fullmatch).any())


def _labels(
    cells: Cells, classes: list[Any], literal: Iterable[str], rows: Indices
) -> NDArray[Any]:
    """Those of the rows that have one, each in the spelling that is commonest in `rows`."""
    kept, counts = frozenset(literal), Counter[str]()
    tallies = np.bincount(cells.codes[rows], minlength=len(cells.distinct)).tolist()
    for cell, count in zip(cells.distinct, tallies, strict=True):
        if cell is not None:
            counts[as_text(cell)] += count
    # Later entries win: the commonest spelling, with ties broken so that row order cannot matter.
    by_rising_count = sorted(sorted(counts, reverse=True), key=counts.__getitem__)
    spellings = {level(text, kept): text for text in [*by_rising_count, *map(as_text, classes)]}
    spellings |= _respelt_fractions(spellings, classes)
    labels = cells.map(lambda cell: spellings[level(cell, kept)], None, object)
    labels = labels[cells.present[cells.codes]]
    whole = all(text == level(text) and _is_int64(text) for text in spellings.values())
    if whole and not any(isinstance(label, str) for label in classes):
        return labels.astype(np.int64)
    return labels


def _respelt_fractions(spellings: dict[str, str], classes: list[Any]) -> dict[str, str]:
    """A later file may write the model's class "0.50" as "0.5" or "0,5"."""
    known = {_value(text): text for text in map(as_text, classes) if _FRACTION.fullmatch(text)}
    new = set(filter(_FRACTION.fullmatch, spellings.values())) - set(map(as_text, classes))
    return {key: known.get(_value(text), text) for key, text in spellings.items() if text in new}


def _value(fraction: str) -> float:
    return float(fraction.replace(",", "."))


def _is_int64(text: str) -> bool:
    return text.removeprefix("-").isdecimal() and len(text) < 21 and abs(int(text)) < 2**63


def read_times(table: Table, time: Any) -> Floats:
    """Numbers in the order of the rows' times, from a column's name or a value for each row."""
    if isinstance(time, str | int):
        name = find_column(str(time), table.columns)
    else:
        name, rows, table = "time", len(table), Table({"time": as_column("time", time)})
        if len(table) != rows:
            raise ValueError(f"time has {len(table):,} values, but X has {rows:,} rows.")
    cleaner, values = Cleaner(table), table.columns[name]
    values = np.fromiter(values, object) if is_declared(values) else values
    column = describe(cleaner, name, values)[0]
    if column.kind == "constant":
        raise ValueError(
            f"Every row has the same {name!r}, so it cannot put them in order of time."
        )
    if column.kind not in ("number", "date", "time"):
        example = shorten(as_text(next(cell for cell in values if cell is not None)))
        raise ValueError(f"A time is a date or a number, but {name!r} has {example!r}.")
    return _in_every_row(cleaner, column, values)


def read_required(table: Table, name: str) -> Floats:
    """A column that must have a number in every row, such as weights."""
    name = find_column(name, table.columns)
    return _in_every_row(Cleaner(table), Column(name, "number"), table.columns[name])


def _in_every_row(cleaner: Cleaner, column: Column, values: NDArray[Any]) -> Floats:
    numbers = cleaner.read(column, values)
    cleaner.finish()
    if len(missing := np.flatnonzero(np.isnan(numbers))):
        origin = cleaner.table.origin
        first = (
            f"{origin.unit.lower()} {origin.lines[missing[0]]}"
            if origin
            else f"position {missing[0]}"
        )
        raise ValueError(
            f"{column.name!r} is empty in {counted(len(missing), 'row')}, first at "
            f"{first}. Fill it in, or leave those rows out."
        )
    return numbers
