"""Which rows are set aside. The choice sees neither the features nor the target."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from gramian.runtime import Floats, Indices

_SHARE = 0.2
# It takes 29 rows to bound 90% of the errors with 95% confidence. Past the most, rows add little.
_ENOUGH, _MOST = 30, 10_000
_FEWEST_ROWS = 30


def held_out_rows(
    count: int,
    holdout: Any,
    groups: Indices | None,
    rng: np.random.Generator,
    times: Floats | None = None,
) -> Indices:
    """Sorted positions, in whole groups: the latest, or else drawn at random.

    Stratifying the draw would void the certificate.
    """
    units = count if groups is None else int(groups.max()) + 1
    size = held_out_size(holdout, count, units)
    if size and not size < units:
        raise ValueError(
            f"holdout={holdout!r} leaves nothing to train on: there "
            f"{'is' if units == 1 else 'are'} {units:,} {'row' if groups is None else 'group'}"
            f"{'s' * (units != 1)}."
        )
    drawn = _latest(times, groups, size) if times is not None else drawn_units(units, size, rng)
    return drawn if groups is None else np.flatnonzero(np.isin(groups, drawn))


def _latest(times: Floats, groups: Indices | None, size: int) -> Indices:
    """About `size` rows, or groups by their first row. Those of one time stay together."""
    if not size:
        return np.empty(0, np.intp)
    starts = times if groups is None else first_times(times, groups)
    distinct, counts = np.unique(starts, return_counts=True)
    if len(distinct) == 1:
        raise ValueError(
            "Every row has the same time, so none is later than the others. Leave out time."
            if groups is None
            else "Every group starts at the same time, so none is later than the others. Leave "
            "out groups to forecast for these groups, or time to predict for new ones."
        )
    later = len(starts) - np.cumsum(counts[:-1])
    return np.flatnonzero(starts > distinct[np.abs(later - size).argmin()])


def first_times(times: Floats, groups: Indices) -> Floats:
    starts = np.full(groups.max() + 1, np.inf)
    np.minimum.at(starts, groups, times)
    return starts


def drawn_units(count: int, size: int, rng: np.random.Generator) -> Indices:
    """Sorted. The memory that a draw takes follows `size`, so `count` may be billions."""
    return np.sort(rng.choice(count, size, replace=False))


def held_out_size(holdout: Any, count: int, units: int) -> int:
    if isinstance(holdout, str) and holdout == "auto":
        share = max(round(_SHARE * units), _ENOUGH * (units >= 3 * _ENOUGH), 1)
        return min(share, _MOST) if count >= _FEWEST_ROWS else 0
    if isinstance(holdout, numbers.Real) and not isinstance(holdout, bool):
        if 0 < float(holdout) < 1:
            return max(1, round(float(holdout) * units))
        if holdout == 0 or (isinstance(holdout, numbers.Integral) and int(holdout) > 0):
            return int(float(holdout))
    raise ValueError(
        f'holdout must be "auto", a share below 1, a whole number or 0, not {holdout!r}.'
    )
