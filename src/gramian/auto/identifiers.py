"""Columns that say whose row it is: those that name each row, and those that rows share.

A model that has seen a patient knows that patient's other visits, so random held-out rows say
nothing about new patients. Whole patients are held out, and the certified estimator answers for
every patient that is new. A second one, solved on all rows, answers for those who are not.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.bounds.record import Grouping
from gramian.data.cells import Cells
from gramian.data.cleaning import Cleaner
from gramian.data.columns import IDENTIFIER_NAME, describe
from gramian.data.hashing import Hashes
from gramian.data.table import Table, declared_category
from gramian.runtime import Floats

_PERSON = re.compile(
    r"(?i)(patient|subject|participant|person|individual|respondent|customer|client|user|member"
    r"|student|employee|policyholder|borrower|account|household)"
    r"[\W_]?(id|key|no|nr|num|number|code|name)?|pid|mrn|ssn|e-?mail"
)
# A model is seldom for new stores or regions if it knows fewer. It is for new people, however few.
_FEWEST_PEOPLE, _FEWEST_OTHERS = 10, 40
# The share of rows that must repeat a value, and the most that one value may take of a column
# whose name does not give it away.
_SHARED, _COMMONEST = 0.02, 0.05
# A column of which this share of the cells differ only numbers the rows.
_DISTINCT = 0.95
# So many rows that agree with the first of their set show a measurement to be the set's own.
_COMPARED = 200
# Sets that are larger in the mean are places or kinds, of which later rows seldom bring new ones.
_LARGEST_SET = 30


def comparable(table: Table) -> Table:
    """The columns by which to tell copies, which often get numbers of their own."""
    columns = {}
    for name, values in table.columns.items():
        if _is_named(name) or isinstance(values[0], str):
            distinct = len(Cells.of(name, values).distinct) >= _DISTINCT * len(table)
            if distinct and (_is_named(name) or _kind(table, name) == "identifier"):
                continue
        elif isinstance(values[0], list | np.ndarray):
            # A matrix is hashed far sooner than lists are. Ragged ones stay lists.
            with contextlib.suppress(TypeError, ValueError):
                values = np.array(values.tolist(), np.float64)
        columns[name] = values
    return Table(columns or table.columns)


def named_identifier(table: Table) -> str | None:
    """A shared one. People come first, and then the coarsest, since it holds those within it."""
    found = []
    for name in filter(_is_named, table.columns):
        person = _PERSON.fullmatch(name.strip())
        cells = Cells.of(name, table.column(name))
        counts = cells.counts[cells.present]
        enough = len(counts) >= (_FEWEST_PEOPLE if person else _FEWEST_OTHERS)
        if enough and len(counts) <= (1 - _SHARED) * counts.sum():
            found.append((not person, len(counts), name))
    return min(found)[2] if found else None


def shared_identifier(table: Table) -> str | None:
    return named_identifier(table) or next(_fingerprinted(table), None)


def _fingerprinted(table: Table) -> Iterator[str]:
    """Codes of many small sets of rows, each of which has a measurement of its own."""
    cleaner, measured, coded = Cleaner(table), [], {}
    for name, values in table.columns.items():
        numbers = cleaner.plain(values)
        if numbers is not None and (numbers % 1 > 0).any():
            measured.append(numbers)
        elif numbers is not None or isinstance(values[0], str):
            coded[name] = numbers
    for name, numbers in coded.items() if measured else ():
        codes = Cells.of(name, table.column(name)).codes
        _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
        small = 2 <= counts.mean() <= _LARGEST_SET and counts.max() <= _COMMONEST * len(codes)
        if small and len(counts) >= _FEWEST_OTHERS:
            later = np.delete(np.arange(len(codes)), firsts)
            later = later[:: 1 + len(later) // _COMPARED]
            own = [v for v in measured if np.array_equal(v[later], v[firsts[codes[later]]], True)]
            order = None if numbers is None else numbers[firsts]
            if any(_tells_apart(v[firsts], order) for v in own) and _kind(table, name) != "date":
                yield name


def _tells_apart(values: Floats, numbers: Floats | None) -> bool:
    """Whether most sets have a value of their own, and not one that is computed from `numbers`."""
    if 2 * len(np.unique(values)) < len(values):
        return False
    steps = np.diff(values[np.argsort(numbers)]) if numbers is not None else None
    return steps is None or bool(np.nanmean(steps**2) > np.nanvar(values))


def _is_named(name: str) -> bool:
    return bool(IDENTIFIER_NAME.fullmatch(name.strip()) or _PERSON.fullmatch(name.strip()))


def _kind(table: Table, name: str) -> str:
    return describe(Cleaner(table), name, table.column(name))[0].kind


def with_labels(table: Table, grouping: Grouping) -> Table:
    """An identifier's numbers as levels. New ones lie beyond the old, and held-out ones between."""
    name = grouping.column
    if name not in table.columns or (grouping.given and not _is_named(name)):
        return table
    if Cleaner(table).plain(values := table.column(name)) is None:
        return table
    return Table(table.columns | {name: declared_category(values)}, table.origin)


@dataclass(frozen=True, eq=False)
class KnownGroups:
    """The estimator that was solved on all rows, the held-out ones too.

    Attributes:
        feature: The code of a row's group, which is 0 for a new one and `unnamed` for none.
        digests: The smallest hashes of the held-out rows.
        calibration: A classifier's, from rows whose group was in training.
        intervals: A regressor's interval model, with the variance that all rows leave.
        narrowing: The training rows' left-out errors, over those of new groups.
    """

    estimator: Any
    feature: str
    unnamed: float
    digests: Hashes
    calibration: Any = None
    intervals: Any = None
    narrowing: float = 1.0

    def has(self, codes: Any) -> Any:
        """It runs on the values of an ONNX graph too."""
        return np.abs(codes * (codes - self.unnamed)) >= 0.5
