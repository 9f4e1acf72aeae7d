"""Pictures of how well scores put one class first."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from gramian.plots import style
from gramian.plots.style import BLUE, FAINT, GREY, INK, ORANGE

Floats = NDArray[np.float64]


def gain(
    positive: ArrayLike,
    scores: ArrayLike,
    threshold: float | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The share of a class that is caught, against the share of rows that are flagged.

    Args:
        positive: Whether each row is of the class.
        scores: Higher for rows that are likelier to be, such as its probabilities.
        threshold: Marks the rule that flags scores from this one up. By default, the top tenth.
        sample_weight: How much each row counts.
        ax: Where to draw.
    """
    cuts, flagged, caught, rate = _curves(positive, scores, sample_weight)
    ax = style.axes(ax, "Rows flagged, likeliest first", "Share of the class that is caught")
    perfect = ax.plot([0, rate, 1], [0, 1, 1], color=FAINT, linewidth=2)
    chance = ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
    x, y = np.r_[0, flagged], np.r_[0, caught]
    ax.plot(x, y, color=BLUE, linewidth=2)
    at = 0.1 if threshold is None else float(x[(cuts >= threshold).sum()])
    share = float(np.interp(at, x, y))
    mark = ax.scatter([at], [share], 45, color=ORANGE, zorder=3)
    names = [f"{at:.0%} of rows catch {share:.0%}", "A perfect ranking", "At random"]
    style.legend(ax, [mark, *perfect, *chance], names, loc="lower right", borderaxespad=0)
    return style.shares(ax)


def precision_recall(
    positive: ArrayLike,
    scores: ArrayLike,
    threshold: float | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How many of the flagged rows are of a class, against how many of the class are flagged.

    The arguments are those of `gain`, but that nothing is marked without a threshold.
    """
    cuts, flagged, caught, rate = _curves(positive, scores, sample_weight)
    precision = caught * rate / flagged
    ax = style.axes(
        ax, "Share of the class that is caught (recall)", "Flags that are right (precision)"
    )
    ax.axhline(rate, color=GREY, linewidth=1, linestyle="--")
    ax.annotate("At random", (0.02, rate), (0, 4), textcoords="offset points", color=GREY)
    ax.plot(np.r_[0, caught], np.r_[precision[0], precision], color=BLUE, drawstyle="steps-pre")
    if threshold is not None and (count := (cuts >= threshold).sum()):
        x, right = caught[count - 1], precision[count - 1]
        ax.scatter([x], [right], 45, color=ORANGE, zorder=3)
        place: Any = {"textcoords": "offset points", "ha": "left" if x < 0.8 else "right"}
        ax.annotate(f"{right:.0%} right", (x, right), (4, 8), color=INK, **place)
    ax.set_ylim(bottom=0)
    return style.shares(ax)


def _curves(
    positive: ArrayLike, scores: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[Floats, Floats, Floats, float]:
    """The distinct scores, falling; the shares flagged and caught at each; the class's share."""
    members, values = np.asarray(positive), np.asarray(scores, float)
    weights = np.ones(len(values)) if sample_weight is None else np.asarray(sample_weight, float)
    style.same_length(positive=members, scores=values, sample_weight=weights)
    if members.dtype.kind not in "biuf" or values.ndim != 1 or not np.isin(members, (0, 1)).all():
        raise ValueError("Give one score and one boolean for each row, such as y == 'yes'.")
    if not (total := weights @ members):
        raise ValueError("No row is positive, so there is nothing to catch.")
    used = weights > 0
    cuts, place = np.unique(-values[used], return_inverse=True)
    flagged, caught = (np.bincount(place, w[used]).cumsum() for w in (weights, weights * members))
    return -cuts, flagged / flagged[-1], caught / total, float(total / flagged[-1])


def actual_and_expected(actual: ArrayLike, expected: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """The totals of a count or a cost in parts of the rows, from the lowest predicted rate.

    Args:
        actual: The true total of each part.
        expected: That of its predictions.
        ax: Where to draw.
    """
    true, predicted = np.asarray(actual, float), np.asarray(expected, float)
    style.same_length(actual=true, expected=predicted)
    places = np.arange(len(true)) + 1
    ax = style.axes(ax, "From the lowest predicted rate to the highest", "Total")
    bars = ax.bar(places, predicted, 0.7, color=BLUE, alpha=0.35)
    points = ax.scatter(places, true, 36, ORANGE, zorder=3)
    ax.set_xticks(places)
    ax.yaxis.set_major_formatter(lambda value, _: f"{value:,.15g}")
    style.legend(ax, [bars, points], ["Expected", "Actual"], loc="upper left")
    return ax
