"""The column to predict: which rows have it, which task it sets, and its cleaned labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gramian.data.cells import SURE_GAPS, Cells, as_text, level
from gramian.data.columns import find_column
from gramian.data.numbers import mostly_numbers, read_numbers
from gramian.data.table import Table, notes_on

Task = Literal["classification", "regression"]

_MOST_NUMBERED_CLASSES = 10


@dataclass(frozen=True)
class Target:
    """``values`` has one entry for each row that ``present`` marks.

    They are float64 for regression. Labels are int64 if all are whole numbers, and else strings.
    """

    name: str
    task: Task
    present: NDArray[np.bool_]
    values: NDArray[Any]


def read_target(
    table: Table,
    name: str,
    task: Task | None = None,
    classes: Iterable[Any] = (),
    may_be_empty: bool = False,
) -> Target:
    """Read the target column. Labels take their spelling from a fitted model's ``classes``.

    Unless ``task`` says otherwise, words are classes, and so are two different numbers, and up to
    ten whole numbers that occur five times each on average.
    """
    name = find_column(name, table.columns)
    values = table.columns[name]
    if values.dtype.kind == "M" and task != "classification":
        raise ValueError(f"The target {name!r} holds dates: predict a duration instead.")
    cells = Cells.of(name, values)
    if not cells.present.any():
        if may_be_empty and task:
            return Target(name, task, np.zeros(len(values), bool), np.empty(0))
        raise ValueError(f"The target {name!r} is empty in every row.")
    if task == "regression" or (not notes_on(values).get("category") and mostly_numbers(cells)):
        numbers = read_numbers(cells)[0]
        present = ~np.isnan(numbers)
        if (task or _task_of(numbers[present])) == "regression":
            return Target(name, "regression", present, numbers[present])
        cells = Cells.of(name, numbers)
    else:
        cells = Cells.of(name, values, SURE_GAPS)
    present = cells.present[cells.codes]
    return Target(name, "classification", present, _labels(cells, list(classes), present))


def _task_of(numbers: NDArray[np.float64]) -> Task:
    distinct = np.unique(numbers)
    few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, len(numbers) / 5)
    numbered = few and (distinct == np.round(distinct)).all()
    return "classification" if len(distinct) <= 2 or numbered else "regression"


def _labels(cells: Cells, classes: list[Any], present: NDArray[np.bool_]) -> NDArray[Any]:
    counts: Counter[str] = Counter()
    for cell, count in zip(cells.distinct, cells.counts.tolist(), strict=True):
        if cell is not None:
            counts[as_text(cell)] += count
    # Later entries win: the commonest spelling, with ties broken so that row order cannot matter.
    by_rising_count = sorted(sorted(counts, reverse=True), key=counts.__getitem__)
    spellings = {level(text): text for text in [*by_rising_count, *map(as_text, classes)]}
    labels = cells.map(lambda cell: spellings[level(cell)], None, object)[present]
    whole = all(text == level(text) and _is_int64(text) for text in spellings.values())
    if whole and not any(isinstance(label, str) for label in classes):
        return labels.astype(np.int64)
    return labels


def _is_int64(text: str) -> bool:
    return text.removeprefix("-").isdecimal() and len(text) < 19
