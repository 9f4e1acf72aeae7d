"""Signs in a table that its certificate would flatter the model."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from gramian.bounds import Certificate
from gramian.cli.words import flag, listed
from gramian.data.columns import IDENTIFIER_NAME, Column, read_columns
from gramian.data.table import Table
from gramian.data.target import Target

_MANY_REPEATS = 0.05
# Neighbours' targets differ by less than this share of what two random rows' do.
_GIVES_AWAY = 0.02
_FEWEST_ROWS, _MOST_ROWS = 30, 50_000


def cautions(
    table: Table, columns: Sequence[Column], target: Target, grouped: bool
) -> Iterator[str]:
    """Each sign, with its remedy. `table` has the rows that have a target, in the file's order."""
    cleaned = read_columns(table, columns).columns
    ranks = {name: _ranks(values) for name, values in cleaned.items() if values.ndim == 1}
    answers = _ranks(target.values)
    if not grouped:
        yield from _repeats([*ranks.values(), answers])
        yield from _repeated_identifiers(ranks, columns)
    if len(answers) >= _FEWEST_ROWS and len(ranks) > 1:
        yield from _giveaways(ranks, answers, target)


def stated(certificate: Certificate) -> str:
    """The certificate's sentence alone. Its notes become warnings."""
    for note in certificate.notes:
        warnings.warn(note, stacklevel=2)
    return certificate.sentence


def _ranks(values: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers in the order of the values. Gaps come together, at one end."""
    if values.dtype.kind != "O":
        return np.unique(values, return_inverse=True)[1]
    texts = [str(value or "") for value in values]
    place = {text: index for index, text in enumerate(sorted(set(texts)))}
    return np.array([place[text] for text in texts])


def _repeats(ranks: Sequence[NDArray[Any]]) -> Iterator[str]:
    row = np.zeros(len(ranks[0]), np.int64)
    for column in ranks:
        row = _ranks(row * len(row) + column)
    repeats = len(row) - int(row.max()) - 1
    if repeats > _MANY_REPEATS * len(row):
        yield (
            f"{repeats:,} rows ({repeats / len(row):.0%}) repeat an earlier row. That is harmless "
            "if such rows recur by nature. If they are copies, the certificate is too good: remove "
            "them, or name their source with --group."
        )


def _repeated_identifiers(
    ranks: dict[str, NDArray[Any]], columns: Sequence[Column]
) -> Iterator[str]:
    for column in columns:
        if column.kind in ("number", "category"):
            rows, distinct = len(ranks[column.name]), ranks[column.name].max() + 1
            named = distinct >= 10 and IDENTIFIER_NAME.fullmatch(column.name)
            if named or (column.kind == "category" and distinct > max(30, rows / 20)):
                yield (
                    f"{column.name!r} looks like an identifier that several rows share. If new "
                    f"rows will have new values there, use {flag('group', column.name)}."
                )


def _roughness(answers: NDArray[Any], target: Target) -> float:
    """How much the targets of neighbouring rows differ, as a share of what random rows' do."""
    if target.task == "regression":
        spread = rankdata(answers)
        return float(np.mean(np.diff(spread) ** 2) / (2 * spread.var())) if spread.var() else 1.0
    counts = np.unique(answers, return_counts=True)[1]
    # Even in perfect order, the class changes this many times.
    fewest = len(counts) - 1
    by_chance = len(answers) - (counts**2).sum() / len(answers) - fewest
    return (
        float((np.count_nonzero(np.diff(answers)) - fewest) / by_chance) if by_chance > 10 else 1.0
    )


def _neighbours_error(answers: NDArray[Any], target: Target, order: NDArray[Any]) -> float:
    """The roughness in this order, unless the neighbours still leave more unexplained.

    Ranks hide the errors in a long tail, and a class of one row makes no needless change.
    """
    if target.task == "regression":
        values = target.values[order] / (np.abs(target.values).max() or 1.0)
        unexplained = np.mean(np.diff(values) ** 2) / (2 * values.var() or 1.0)
    else:
        changes = np.r_[True, np.diff(answers[order]) != 0, True]
        unexplained = np.mean(changes[1:] & changes[:-1])
    return max(_roughness(answers[order], target), float(unexplained))


def _giveaways(
    ranks: dict[str, NDArray[Any]], answers: NDArray[Any], target: Target
) -> Iterator[str]:
    # Shuffled first, so that ties do not keep the order of a file that is sorted by its target.
    rows = np.random.default_rng(0).permutation(len(answers))[:_MOST_ROWS]
    errors = {
        name: _neighbours_error(answers, target, rows[np.argsort(column[rows], kind="stable")])
        for name, column in ranks.items()
    }
    names = sorted((name for name in ranks if errors[name] < _GIVES_AWAY), key=errors.__getitem__)
    if names:
        subject = listed(names) if len(names) == 1 else f"Each of {listed(names)}"
        yield (
            f"{subject} alone all but gives away {target.name!r}. If it will not be known at the "
            f"time of predicting, leave it out, as with {flag('drop', names[0])}."
        )
