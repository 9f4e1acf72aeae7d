"""Pictures of why a model predicts what it does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from gramian.data import words
from gramian.explanation.result import cell_text, fact, leading, of_row, output_name
from gramian.plots import style
from gramian.plots.style import BLUE, FAINT, GREY, INK, ORANGE, PALETTE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gramian.explanation import EffectCurve, Explanation

_MOST_BARS = 10
_PANELS_IN_ROW = 3


def explanation(
    why: Explanation, row: int = 0, label: Any = None, *, ax: Axes | None = None
) -> Axes:
    """The steps from the average output to one row's, the largest first: a waterfall plot.

    Args:
        why: What `explain` returned.
        row: The position of the row in it.
        label: With several classes or targets, which one. By default, the likeliest class.
        ax: Where to draw.
    """
    values, base, what = of_row(why, row, label)
    shown = leading(values)
    shown = shown if len(values) <= _MOST_BARS else shown[: _MOST_BARS - 1]
    names, steps = [fact(why, row, place) for place in shown], values[shown]
    if rest := int(np.count_nonzero(values)) - len(shown):
        names.append(f"{rest:,} other column{'s' * (rest > 1)}")
        steps = np.append(steps, values.sum() - steps.sum())
    ends = base + np.cumsum([0, *steps])
    places, shares = np.arange(len(ends) + 1), why.output == "probability"

    ax = style.axes(ax, what[0].upper() + what[1:])
    colours = [ORANGE if step > 0 else BLUE for step in steps]
    bars = ax.barh(places[1:-1], steps, left=ends[:-1], color=colours, height=0.62)
    ax.vlines(ends, places[:-1], places[1:], color=GREY, linewidth=0.8, zorder=0)
    ax.scatter(ends[[0, -1]], places[[0, -1]], color=[GREY, INK], zorder=3)
    sizes = [f"{100 * abs(step):.1f}" if shares else words.size(abs(step)) for step in steps]
    texts = [
        *(f"{end:.1%}" if shares else words.size(end) for end in ends[[0, -1]]),
        *("−+"[int(step > 0)] + size for step, size in zip(steps, sizes, strict=True)),  # noqa: RUF001
    ]
    rights = [*ends[[0, -1]], *np.maximum(ends[:-1], ends[1:])]
    for text, right, place in zip(texts, rights, [0, places[-1], *places[1:-1]], strict=True):
        offset: Any = {"xytext": (6, 0), "textcoords": "offset points"}
        ax.annotate(text, (right, place), va="center", color=INK, **offset)
    for bar in bars:
        bar.sticky_edges.x.clear()
    ax.set_yticks(places, ["Average", *(style.label(name, 36) for name in names), "This row"])
    ax.tick_params(axis="y", length=0)
    ax.invert_yaxis()
    ax.margins(x=0.14)
    _number_axis(ax.xaxis, shares)
    return ax


def effect(curve: EffectCurve, *, ax: Axes | None = None) -> Axes:
    """The mean output against one column: a line for numbers and dates, and dots for levels.

    Of more than ten classes or targets, the first ten are shown.
    """
    what = output_name(curve.output, curve.labels)
    ax = style.axes(ax, curve.column, what[0].upper() + what[1:])
    values = curve.values.reshape(len(curve.grid), -1)[:, : len(PALETTE)]
    levels = curve.grid.dtype.kind not in "fiuM"
    x = np.arange(len(values)) if levels else curve.grid
    look: dict[str, Any] = {"marker": "o", "markersize": 3 * (len(values) <= 12)}
    look |= {"markersize": 6, "linestyle": "none"} if levels else {}
    lines = [
        ax.plot(x, own, color=colour, **look)[0]
        for own, colour in zip(values.T, PALETTE, strict=False)
    ]
    if levels:
        names = [style.label(cell_text(level), 16) for level in curve.grid.tolist()]
        slanted = sum(map(len, names)) > 24
        turn: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        ax.set_xticks(x, names, **turn)
        ax.set_xlim(-0.5, len(x) - 0.5)
        ax.grid(axis="x", color=FAINT)
    elif curve.grid.dtype.kind == "M":
        ax.xaxis.set_major_locator(dates := AutoDateLocator(minticks=3, maxticks=6))  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(ConciseDateFormatter(dates))  # type: ignore[no-untyped-call]
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=bool((curve.grid % 1 == 0).all())))
    if values.shape[1] > 1:
        targets = curve.labels or [f"target {place}" for place in range(values.shape[1])]
        style.legend(ax, lines, targets[: len(lines)])
    _number_axis(ax.yaxis, curve.output == "probability")
    return ax


def effects(curves: Sequence[EffectCurve], *, figure: Figure | None = None) -> Figure:
    """Several effect curves on one scale, so that their sizes can be compared."""
    if not curves:
        raise ValueError("There are no curves to draw.")
    columns = min(len(curves), _PANELS_IN_ROW)
    rows = -(-len(curves) // columns)
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=(3.4 * columns + 0.6, 3.1 * rows), layout="constrained")
    first = None
    for place, curve in enumerate(curves):
        ax = effect(curve, ax=figure.add_subplot(rows, columns, place + 1, sharey=first))
        first = first or ax
        if place % columns:
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
        if place and (legend := ax.get_legend()):
            legend.remove()
    return figure


def _number_axis(axis: Any, shares: bool) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if shares:
        axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
