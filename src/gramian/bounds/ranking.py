"""How well scores rank the rows of one class above those of the other."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.bounds import claims
from gramian.bounds.certificate import Certificate
from gramian.bounds.counting import Counting
from gramian.bounds.tails import pairs_bound
from gramian.runtime import Floats

_PAIRS = (
    "AUC is the chance that a new row of one class is scored as more likely to be of that class "
    "than a new row of the other is. A tie counts a half."
)


def auc(
    scores: Floats,
    positive: NDArray[np.bool_],
    negative: NDArray[np.bool_],
    delta: float,
    counting: Counting,
) -> Certificate:
    """A bound on 1 - AUC. Both classes must have a row, and `counting` has no weights."""
    observed, pairs = _misranked(scores, positive, negative, counting)
    seen = observed
    if counting.codes is not None:
        # The two rows of a pair must be independent, so each group may supply only one class.
        # Which one is drawn without a look at the rows.
        sides = np.random.default_rng(0).permutation(counting.codes.max() + 1) % 2 == 0
        side = sides[counting.codes]
        seen, pairs = _misranked(scores, positive & side, negative & ~side, counting)
    bound = max(pairs_bound(seen, pairs, delta), observed) if pairs else 1.0
    return Certificate(
        bound,
        observed,
        int(positive.sum() + negative.sum()),
        delta,
        "auc",
        (*claims.assumptions(counting, within_class=True), _PAIRS),
        "auc",
        vacuous=bound >= 1,
        details=counting.details() | {"pairs": pairs},
    )


def _misranked(
    scores: Floats, positive: NDArray[np.bool_], negative: NDArray[np.bool_], counting: Counting
) -> tuple[float, int]:
    """The share of pairs in the wrong order, and how many disjoint pairs of units there are."""
    ups, downs = counting[positive], counting[negative]
    if ups.empty or downs.empty:
        return 1.0, 0
    order = np.argsort(scores[negative])
    ordered, below = scores[negative][order], np.r_[0, np.cumsum(downs.shares()[order])]
    beaten = sum(below[ordered.searchsorted(scores[positive], side)] for side in ("left", "right"))
    return ups.mean(1 - beaten / (2 * below[-1])), min(ups.size, downs.size)


def caught_by_top(
    scores: Any, positive: Any, share: float = 0.1, groups: Any = None, sample_weight: Any = None
) -> float:
    """The share of the positive rows that are among the top `share` of rows. It is an estimate.

    Rows that tie at the cut count in proportion. With no positive row it is NaN.
    """
    counts = Counting.of(len(scores), groups, sample_weight).shares()
    ranks = np.unique(-np.asarray(scores), return_inverse=True)[1]
    rows, found = (np.r_[0, np.bincount(ranks, v).cumsum()] for v in (counts, counts * positive))
    return float(np.interp(share * rows[-1], rows, found) / found[-1]) if found[-1] else np.nan
