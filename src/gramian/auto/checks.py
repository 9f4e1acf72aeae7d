"""Signs in a table that its certificate would flatter the model, or that its labels disappoint."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from gramian.auto.forecasting.forecast import dates_among, is_sorted
from gramian.bounds.record import group_names
from gramian.data.cautions import warn
from gramian.data.columns import Column
from gramian.data.table import Table
from gramian.data.words import flag, listed, share
from gramian.runtime import Floats

# Neighbours' targets differ by less than these shares of what two random rows' do.
_GIVES_AWAY, _RUNS_ON = 0.02, 0.5
_FEWEST_ROWS, _MOST_ROWS = 24, 50_000
_FEWEST_GROUPS = 10
_FEW_CAUGHT = 0.25


def few_caught(flagged: NDArray[np.bool_], members: NDArray[np.bool_], label: Any) -> str | None:
    """What predictions do that miss most of the `members` of a class, or else None."""
    if not flagged.any():
        return f"flags nobody as {listed([label])}"
    if not members.any() or (caught := flagged[members].mean()) >= _FEW_CAUGHT:
        return None
    return f"catches {f'only {share(caught)}' if caught else 'none'} of the {listed([label])} rows"


def warn_of_rows(
    cleaned: Table,
    columns: Sequence[Column],
    y: NDArray[Any],
    *,
    classes: bool,
    timed: bool = False,
    groups: NDArray[Any] | None = None,
) -> None:
    """Warn of each sign, with its remedy, unless times mend it."""
    if len(y) < _FEWEST_ROWS:
        return
    ranks = {name: _ranks(values) for name, values in cleaned.columns.items() if values.ndim == 1}
    y = _ranks(y) if classes else y
    found = [] if timed or classes or dates_among(cleaned, columns) else _time_order(y, groups)
    for message in [*found, *_giveaways(ranks, y, classes)]:
        warn(message)


def _ranks(values: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers in the order of the values. Missing ones come together, at one end."""
    if values.dtype.kind != "O":
        return np.unique(values, return_inverse=True)[1]
    texts = [str(value or "") for value in values]
    place = {text: index for index, text in enumerate(sorted(set(texts)))}
    return np.array([place[text] for text in texts])


def _time_order(y: Floats, groups: NDArray[Any] | None) -> list[str]:
    """Rows that are held out at random would flatter a forecast, and no column tells the time."""
    if groups is not None:  # The rows of one group are alike for another reason.
        firsts = np.sort(np.unique(group_names(groups), return_index=True)[1])
        y = y[firsts] if len(firsts) >= _FEWEST_GROUPS else y
    if is_sorted(y) or _roughness(rankdata(y)) >= _RUNS_ON:
        return []
    return [
        "Neighbouring rows have like targets, as rows in time order do. The certificate is for "
        "rows drawn at random from the same period, and does not cover forecasts. For those, pass "
        "each row's time as time= (--time on the command line)."
    ]


def _roughness(y: NDArray[Any]) -> float:
    """How much neighbouring numbers differ, as a share of what two random ones do."""
    y = y / (np.abs(y).max() or 1.0)
    return float(np.mean(np.diff(y) ** 2) / (2 * y.var())) if y.var() else 1.0


def _unexplained(y: NDArray[Any], classes: bool) -> float:
    """The share of the targets' differences that is left between neighbours in this order."""
    if not classes:
        # Ranks alone would hide the errors in a long tail.
        return max(_roughness(rankdata(y)), _roughness(y))
    counts, changes = np.unique(y, return_counts=True)[1], np.r_[True, np.diff(y) != 0, True]
    # Even in perfect order, the class changes this many times.
    fewest = len(counts) - 1
    by_chance = len(y) - (counts**2).sum() / len(y) - fewest
    needless = (changes.sum() - 2 - fewest) / by_chance if by_chance > 10 else 1.0
    # A class of one row makes no needless change, and yet its neighbours do not tell it.
    return float(max(needless, np.mean(changes[1:] & changes[:-1])))


def _giveaways(ranks: dict[str, NDArray[Any]], y: NDArray[Any], classes: bool) -> Iterator[str]:
    # Shuffled first, so that ties do not keep the order of a file that is sorted by its target.
    rows = np.random.default_rng(0).permutation(len(y))[:_MOST_ROWS]
    errors = {
        name: _unexplained(y[rows[np.argsort(column[rows], kind="stable")]], classes)
        for name, column in ranks.items()
    }
    names = sorted((name for name in ranks if errors[name] < _GIVES_AWAY), key=errors.__getitem__)
    if names and len(ranks) > 1:
        subject = listed(names) if len(names) == 1 else f"Each of {listed(names)}"
        yield (
            f"{subject} alone all but gives away the target. If it will not be known at the time "
            f"of predicting, leave it out ({flag('drop', names[0])} on the command line)."
        )
