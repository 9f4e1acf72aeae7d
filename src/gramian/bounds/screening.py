"""Which of the rows that are offered for a certificate are independent draws, new to the model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.bounds.checks import group_codes
from gramian.bounds.copies import NEGLIGIBLE, Repeats, counted_once
from gramian.bounds.overlap import recognised, trained_on
from gramian.bounds.record import FitRecord, group_names, record_of
from gramian.data.frames import as_table
from gramian.data.rows import as_rows
from gramian.data.table import find_column
from gramian.data.words import counted
from gramian.runtime import Indices

# If more of a class than this are copies of training rows, the rest are no fair sample of it.
MOST_COPIED, _FEWEST_COPIED = 1 / 3, 5


@dataclass(frozen=True)
class Offered:
    """The arguments of `certify` that have a value for each row.

    Attributes:
        places: The positions of these rows among those that the user gave, or None for all.
        notes: What was made of those.
        alarms: Why they can back no certificate, if they cannot.
    """

    X: Any
    y: Any
    groups: Any
    sample_weight: Any
    places: Indices | None = None
    notes: tuple[str, ...] = ()
    alarms: tuple[str, ...] = ()

    def only(self, kept: NDArray[np.bool_]) -> Offered:
        from sklearn.utils import _safe_indexing

        if kept.all():
            return self
        X, places = self.X, np.flatnonzero(kept)
        if hasattr(X, "__arrow_c_stream__") or hasattr(X, "iloc") or isinstance(X, list | tuple):
            X = _safe_indexing(X, places)
        else:
            X = (as_table(X) if isinstance(X, Mapping) else as_rows(X))[places]
        columns = self.y, self.groups, self.sample_weight
        y, groups, weights = (values if values is None else values[places] for values in columns)
        return Offered(X, y, groups, weights, places, self.notes, self.alarms)


def screened(model: Any, X: Any, y: Any, groups: Any, sample_weight: Any) -> Offered:
    """The rows in the model's own groups, without copies of each other or of training rows."""
    if isinstance(groups, str):
        table = as_table(X)
        groups = group_names(table.column(find_column(groups, table.columns)))
    # The last step of a pipeline, or of a search's best, is the one that may know of groups.
    last = getattr(model, "best_estimator_", model)
    record = record_of(last[-1] if hasattr(last, "named_steps") else last)
    given = Offered(X, y, groups, sample_weight)
    found = record.grouping and record.grouping.find(X)
    if record.grouped and groups is None and not found:
        column = f", or their column {record.grouping.column!r}" if record.grouping else ""
        raise ValueError(
            "The model was certified on groups, and rows that belong together would give too small "
            f"a bound. Give their groups={column}. If each stands alone, number them."
        )
    rows = record_of(model).read(X)
    try:
        rows = as_rows(rows)
    except (TypeError, ValueError):  # Only the model itself can read them.
        return given
    y, weights = (v if v is None else np.asarray(v) for v in (y, sample_weight))
    count = rows.shape[0]
    # Rows that are ill-formed, or evidently trained on, are for the caller to refuse.
    if not count or any(v is not None and v.shape[:1] != (count,) for v in (y, weights)):
        return given
    kept, notes = np.ones(count, bool), list[str]()
    if groups is not None:
        groups = group_codes(groups, count)
    if found:
        kept, groups, notes = _by_groups(record, groups, *found)
    if trained_on(model, X):
        return replace(given, groups=groups)

    repeats = Repeats(rows, y, groups, weights)
    own = repeats.originals(groups is not None) == np.arange(count)
    notes += counted_once(int((~own).sum()))
    equal, comparable, among, partial = recognised(model, X)
    if equal.sum() >= NEGLIGIBLE * count and (copied := repeats.copied(equal, among)).any():
        lost, sizes = (np.bincount(repeats.labels, rows) for rows in (copied, comparable))
        lost, sizes = np.r_[lost, lost.sum()], np.r_[sizes, sizes.sum()]
        copies = f"{copied.sum():,} of the {count:,} rows are copies of training rows"
        if ((lost > MOST_COPIED * sizes) & (lost >= _FEWEST_COPIED)).any():
            alarm = f"This certificate is not valid: {copies}. Split the rows before you copy any."
            return replace(given, groups=groups, alarms=(alarm,))
        if not partial:  # Without its support vectors, a model would seem to err less.
            kept &= ~copied
            notes.append(f"{copies}, and were left out.")
    chosen = Offered(X, y, groups, weights, notes=tuple(notes)).only(kept & own)
    return replace(chosen, X=X, y=given.y) if chosen.places is None else chosen


def new_groups(column: str) -> str:
    return f"Rows that share a {column!r} are one group, so this holds for a new {column!r}."


def _by_groups(
    record: FitRecord, groups: Indices | None, names: NDArray[Any], seen: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], Indices | None, list[str]]:
    """The rows to keep, their groups, and notes. The claim is for new groups if most are new."""
    assert record.grouping is not None
    column = record.grouping.column
    if len(np.unique(names[seen])) > len(np.unique(names[~seen])):
        note = (
            f"The model was trained on the {column!r} of most of these rows, so this is for rows "
            f"like them, and not for a new {column!r}."
        )
        return np.ones(len(seen), bool), groups, [note]
    notes = [new_groups(column)] if groups is None else []
    if seen.any():
        notes.append(f"Left out {counted(seen.sum(), 'row')} of a {column!r} seen in training.")
    return ~seen, np.unique(names, return_inverse=True)[1] if groups is None else groups, notes
