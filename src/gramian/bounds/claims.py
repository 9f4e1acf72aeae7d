"""Certificates from each held-out row's loss. No model is needed here."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.bounds.certificate import Certificate
from gramian.bounds.conformal import quantile_bound
from gramian.bounds.counting import Counting
from gramian.bounds.tails import clopper_pearson, mean_bound
from gramian.runtime import Floats

UNSEEN = (
    "The held-out rows played no part in making the model: not in scaling, choosing columns, "
    "tuning or picking among models, here or in any earlier step."
)
_RANDOM_ROWS = (
    "The held-out rows and new rows are independent draws from one distribution: no drift, time "
    "order, copied rows, or class mix set by sampling or stratifying."
)
_RANDOM_GROUPS = (
    "The held-out groups and new groups are independent draws from one distribution, and no group "
    "has rows in training. The bound is for a random row of a new group."
)
_RANDOM_WITHIN_CLASS = (
    "Within each class, the held-out rows and new rows are independent draws from one "
    "distribution. The class mix may differ."
)
_CLASS_IN_GROUP = "A class's bound is for a random row of that class, in a new group that has one."
_WEIGHTED = (
    "Each row counts by its weight, which is drawn with the row and does not depend on other rows. "
    "The bound leaves out new {} than every held-out one."
)
_AVERAGE = "Coverage is an average over rows, and is not promised for any particular row."


def assumptions(counting: Counting, within_class: bool = False) -> tuple[str, ...]:
    if counting.codes is None:
        sampling = [_RANDOM_WITHIN_CLASS if within_class else _RANDOM_ROWS]
        weighted = _WEIGHTED.format("rows that weigh more")
    else:
        sampling = [_RANDOM_GROUPS] + [_CLASS_IN_GROUP] * within_class
        weighted = _WEIGHTED.format("groups with a row that weighs more")
    return (*sampling, UNSEEN, *[weighted] * (counting.weights is not None))


def rate(wrong: NDArray[np.bool_], delta: float, counting: Counting) -> Certificate:
    """A bound on how often a row is wrong."""
    if counting.empty:
        return Certificate(1.0, 0.0, 0, delta, vacuous=True)
    if not counting.plain:
        return mean(wrong, delta, counting)
    errors, rows = int(wrong.sum()), len(wrong)
    bound = clopper_pearson(errors, rows, delta)
    return Certificate(
        bound,
        errors / rows,
        rows,
        delta,
        assumptions=assumptions(counting),
        vacuous=bound >= 1,
        details={"errors": errors},
    )


def mean(losses: NDArray[Any], delta: float, counting: Counting) -> Certificate:
    """A bound on the mean of losses in [0, 1]."""
    bound = mean_bound(*counting.units(losses), delta)
    return Certificate(
        bound,
        counting.mean(losses),
        len(losses),
        delta,
        assumptions=assumptions(counting),
        vacuous=bound >= 1,
        details=counting.details(),
    )


def absolute_error(
    errors: Floats, coverage: float, delta: float, counting: Counting
) -> Certificate:
    """A size that the share `coverage` of new errors stay within."""
    bound = quantile_bound(errors, coverage, delta, counting)
    return Certificate(
        bound,
        counting.quantile(errors, coverage),
        len(errors),
        delta,
        assumptions=(*assumptions(counting), _AVERAGE),
        loss="absolute_error",
        coverage=coverage,
        vacuous=math.isinf(bound),
        details=counting.details(),
    )


def balanced_error(
    wrong: NDArray[np.bool_],
    members: dict[Any, NDArray[np.bool_]],
    delta: float,
    counting: Counting,
) -> Certificate:
    """Bounds on each class's error, which hold at once, and so on their mean."""
    parts = {
        label: replace(rate(wrong[rows], delta / len(members), counting[rows]), method="per_class")
        for label, rows in members.items()
    }
    bound = float(np.mean([part.bound for part in parts.values()]))
    return Certificate(
        bound,
        float(np.mean([part.observed for part in parts.values() if part.rows] or [0])),
        sum(part.rows for part in parts.values()),
        delta,
        "per_class",
        assumptions(counting, within_class=True),
        "balanced_error",
        vacuous=bound >= 1,
        details=counting.details(),
        per_class=parts,
    )
