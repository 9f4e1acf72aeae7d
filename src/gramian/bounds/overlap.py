"""Whether rows offered as new were trained on, as far as a model's own records show."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.bounds.record import ordered_digests, record_of
from gramian.bounds.record import row_digests as row_digests
from gramian.data.hashing import Hashes

# A model keeps the smallest hashes of its training rows, repeats included, up to this many.
DIGESTS_KEPT = 10_000
# Repeats come in clumps, which the test below ignores, so its level is set well down.
_EVIDENT = 1e-5
_MOSTLY = 0.95


def merged(first: Hashes, second: Hashes) -> Hashes:
    """The hashes to keep of two sets of rows, which may have rows in common."""
    common = np.isin(second, first)
    comparable = (second <= first[-1]).sum() if len(first) == DIGESTS_KEPT else len(second)
    # Unless they are the same rows again, repeats must stay: they show how often rows recur.
    again = common.sum() >= _MOSTLY * comparable
    return np.sort(np.r_[first, second[~common] if again else second])[:DIGESTS_KEPT]


def are_training_rows(offered: Hashes, known: Hashes) -> bool:
    """Whether the smallest hashes, which are all that a model keeps, are the same."""
    return len(known) > 0 and np.array_equal(offered[: len(known)], known)


def trained_on(model: Any, X: Any) -> int:
    """How many of these rows the model was evidently trained on, at least. 0 without evidence."""
    _, matches, evident = _compared(model, X)
    return matches * evident


def inspect_rows(model: Any, X: Any, name: str) -> tuple[list[str], list[str]]:
    """Alarms, which void a certificate, and remarks about repeats, which need not."""
    offered, matches, evident = _compared(model, X)
    if evident:
        alarm = (
            f"This certificate is not valid: the model was evidently trained on the {name} rows "
            f"(at least {matches:,} of {max(matches, len(offered)):,}). Use rows that it has never "
            "seen."
        )
        return [alarm], []
    copies = _copies(offered)
    found = [f"{copies:,} repeat{'s' * (copies == 1)} another one"] * bool(copies)
    found += [f"at least {matches:,} equal{'s' * (matches == 1)} a training row"] * bool(matches)
    remark = f"Of the {name} rows, {' and '.join(found)}. Such rows are taken to recur by nature."
    return [], [remark] * bool(found)


def recognised(model: Any, X: Any) -> tuple[NDArray[np.bool_], NDArray[np.bool_], int, bool]:
    """Which rows equal a training row, which could be told to, how many were trained on, and
    whether only support vectors are known.
    """
    seen, known, partial = _hashed(model, X)
    if not len(known):
        return np.zeros(0, bool), np.zeros(0, bool), 0, False
    last = known[-1] if len(known) >= DIGESTS_KEPT else np.iinfo(np.uint64).max
    return np.isin(seen, known), seen <= last, round(len(known) * 2.0**64 / last), partial


def _hashed(model: Any, X: Any) -> tuple[Hashes, Hashes, bool]:
    """These rows' hashes, the training rows' sorted ones, and whether those are only some.

    The rows are taken as they reach the first step of the model that has a record of any.
    """
    model = getattr(model, "best_estimator_", model)
    # Importing `Pipeline` would import rich, which draws from the caller's `random`.
    steps = [step for _, step in model.steps] if hasattr(model, "named_steps") else [model]
    for position, record in enumerate(map(record_of, steps)):
        if len(record.digests):
            rows = record.read(model[:position].transform(X) if position else X)
            return ordered_digests(rows), np.sort(record.digests), record.partial
    return ordered_digests(X), np.empty(0, np.uint64), False


def _compared(model: Any, X: Any) -> tuple[Hashes, int, bool]:
    """The rows' hashes, how many equal a training row, and whether chance cannot explain that."""
    seen, known, partial = _hashed(model, X)
    seen, matches = np.sort(seen), int(np.isin(seen, known).sum())
    # An SVM tends to keep one copy of a row, so its support vectors hide how often rows recur by
    # nature. They are evidence only where the offered rows hardly recur.
    if partial and 10 * _copies(seen) > matches:
        return seen, 0, False
    return seen, matches, matches > 0 and _beyond_chance(matches, seen, known)


def _copies(hashes: Hashes) -> int:
    return int((hashes[1:] == hashes[:-1]).sum())


def _beyond_chance(matches: int, offered: Hashes, known: Hashes) -> bool:
    """A new row equals a training row about as often as a training row equals another one."""
    from scipy.stats import hypergeom

    sizes = np.unique(known, return_counts=True)[1]
    if are_training_rows(offered, known) and len(sizes) > 2:
        return True
    repeats = int(sizes[sizes > 1].sum())
    comparable = int((offered <= known[-1]).sum())
    chance = hypergeom.sf(matches - 1, comparable + len(known), matches + repeats, comparable)
    return bool(chance < _EVIDENT)
