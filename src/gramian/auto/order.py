"""Signs that rows are in time order, so that a random hold-out would flatter a forecast."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from gramian.data.cautions import warn
from gramian.data.columns import Column
from gramian.data.table import Table
from gramian.runtime import Floats

_TIME_NAME = re.compile(
    r"(?i)(.*[\W_])?(date|time|timestamp|year|month|week|day|period|t)([\W_].*)?"
)
# Neighbours' targets differ by less than this share of what two random rows' do.
_RUNS_ON = 0.5
_FEWEST_ROWS = 24


def warn_of_order(cleaned: Table, columns: Sequence[Column], amounts: Floats | None) -> None:
    """If rows that are held out at random seem to be in time order. Classes have no `amounts`."""
    if len(cleaned) < _FEWEST_ROWS:
        return
    remedy = (
        "The certificate is for rows drawn at random from the same period, and does not cover "
        "forecasts. For those, pass"
    )
    for column in columns:
        named = column.kind == "number" and _TIME_NAME.fullmatch(column.name)
        if (named or column.kind == "date") and _is_sorted(cleaned.columns[column.name]):
            sign = f"The rows are in time order, by {column.name!r}."
            warn(f"{sign} {remedy} time={column.name!r} (--time on the command line).")
            return
    if amounts is not None and not _is_sorted(amounts) and _runs_on(amounts):
        sign = "Neighbouring rows have like targets, as rows in time order do."
        warn(f"{sign} {remedy} each row's time as time= (--time on the command line).")


def _is_sorted(values: Floats) -> bool:
    """Whether nearly every step goes one way. Several series may follow one another."""
    steps = np.sign(np.diff(values[~np.isnan(values)]))
    return bool(abs(steps.sum()) >= max(4, 0.9 * np.count_nonzero(steps)))


def _runs_on(amounts: Floats) -> bool:
    ranks = rankdata(amounts)
    return bool(np.mean(np.diff(ranks) ** 2) < _RUNS_ON * 2 * ranks.var())
