"""Pictures of prediction intervals."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike, NDArray

from gramian.data import words
from gramian.plots import style
from gramian.plots.style import BLUE, INK, ORANGE

_MOST_INTERVALS = 150
_PARTS = 4


def intervals(
    y: ArrayLike, predicted: ArrayLike, ends: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """The intervals of up to 150 rows in the order of their predictions, with the true values.

    Args:
        y: The true values.
        predicted: What `predict` returned.
        ends: What `predict_interval` returned.
        ax: Where to draw.
    """
    actual, middle, bounds, inside = _read(y, predicted, ends)
    rows = style.drawn_rows(len(actual))[:_MOST_INTERVALS]
    rows, places = rows[np.argsort(middle[rows], kind="stable")], np.arange(len(rows))
    ax = style.axes(ax, "Rows, from the lowest prediction to the highest")
    bars = ax.vlines(places, *bounds[rows].T, color=BLUE, alpha=0.25, linewidth=3)
    line = ax.plot(places, middle[rows], color=BLUE, linewidth=1)
    hits = ax.scatter(places[inside[rows]], actual[rows][inside[rows]], 9, INK, linewidths=0)
    misses = ax.scatter(
        places[~inside[rows]], actual[rows][~inside[rows]], 18, ORANGE, linewidths=0
    )
    names = ["Prediction", "Interval", "True value, inside", "True value, outside"]
    style.legend(ax, [*line, bars, hits, misses], names, loc="upper left")
    ax.set_xticks([])
    ax.yaxis.set_major_formatter(lambda value, _: f"{value:,.15g}")
    ax.margins(x=0.01)
    return ax


def coverage(
    y: ArrayLike,
    predicted: ArrayLike,
    ends: ArrayLike,
    promised: float = 0.9,
    *,
    ax: Axes | None = None,
) -> Axes:
    """How often the interval holds the true value, in each quarter of the predictions.

    The arguments are those of `intervals`. A line marks the `promised` average.
    """
    _, middle, bounds, inside = _read(y, predicted, ends)
    parts = np.array_split(np.argsort(middle, kind="stable"), min(_PARTS, len(middle)))
    ax = style.axes(ax, "True value inside the interval", "Prediction")
    shares = [inside[part].mean() for part in parts]
    ax.barh(np.arange(len(parts)), shares, 0.6, color=BLUE)
    for place, (part, share) in enumerate(zip(parts, shares, strict=True)):
        text = f"{share:.0%}, width {words.size(np.median(np.diff(bounds[part])))}"
        # A short bar has no room for its text.
        start, colour = (0, "white") if share > 0.6 else (share, INK)
        ax.text(start + 0.03, place, text, va="center", color=colour)
    line = ax.axvline(promised, color=ORANGE, linewidth=1.2, linestyle="--")
    spans = ("\nto ".join(map(words.size, middle[part[[0, -1]]])) for part in parts)
    ax.set_yticks(np.arange(len(parts)), list(spans))
    ax.tick_params(axis="y", length=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set_xlim(0, 1)
    style.legend(ax, [line], [f"{promised:.0%} promised on average"], loc=(0, 1))
    return ax


def _read(
    y: ArrayLike, predicted: ArrayLike, ends: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64], NDArray[np.bool_]]:
    actual, middle = np.asarray(y, float).ravel(), np.asarray(predicted, float).ravel()
    bounds = np.asarray(ends, float).reshape(-1, 2)
    style.same_length(y=actual, predicted=middle, ends=bounds)
    return actual, middle, bounds, (bounds[:, 0] <= actual) & (actual <= bounds[:, 1])
