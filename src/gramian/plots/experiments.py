"""Pictures of a series of experiments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from gramian.data.cells import as_text
from gramian.plots import style
from gramian.plots.style import BLUE, GREY, ORANGE
from gramian.runtime import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANELS_IN_ROW = 3


class Slice(NamedTuple):
    """What is expected along one setting.

    Attributes:
        expected: Rows for the prediction and the two ends of its range, at each value of `grid`.
        tried: The setting of each finished experiment, and `planned` that of each next one.
    """

    name: str
    grid: NDArray[Any]
    expected: Floats
    tried: NDArray[Any]
    planned: NDArray[Any]
    logarithmic: bool


def progress(results: Floats, expected: Floats, name: str, sign: float, *, ax: Axes) -> Axes:
    """Results in their order, the best so far, and the next experiments' ranges, as for `Slice`."""
    ax, places = style.axes(ax, "Experiment", name), np.arange(1, len(results) + 1)
    best = sign * np.fmax.accumulate(sign * results)
    handles: list[Any] = [ax.scatter(places, results, color=GREY, **style.dots(len(results)))]
    handles += ax.step(places, best, where="post", color=BLUE)
    later, (mean, low, high) = len(results) + 1 + np.arange(expected.shape[1]), expected
    if np.isfinite(mean).all():
        handles.append(ax.errorbar(later, mean, [mean - low, high - mean], fmt="o", color=ORANGE))
    ax.set_xlim(0, later[-1] + 1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    names = ["Result", "Best so far", "Suggested"][: len(handles)]
    style.legend(ax, handles, names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return ax


def shape(panels: int) -> tuple[int, int]:
    """Rows and columns that leave few places empty."""
    rows = -(-panels // _PANELS_IN_ROW)
    return rows, -(-panels // rows)


def slices(each: Sequence[Slice], name: str, *, figure: Figure) -> None:
    """A panel for each setting, all on one scale. Ticks below show the values that were tried."""
    (rows, columns), first = shape(len(each)), None
    for place, own in enumerate(each):
        ax = figure.add_subplot(rows, columns, place + 1, sharey=first)
        ax, first = style.axes(ax, own.name, name * (place % columns == 0)), first or ax
        (mean, low, high), (x, tried, planned) = own.expected, _places(own, ax)
        if own.grid.dtype == object:
            ax.errorbar(x, mean, [mean - low, high - mean], fmt="o", color=BLUE)
        else:
            ax.fill_between(x, low, high, color=BLUE, alpha=0.18, linewidth=0)
            ax.plot(x, mean, color=BLUE, marker="o" * (len(x) <= 12), markersize=3)
        along: dict[str, Any] = {
            "transform": ax.get_xaxis_transform(),
            "linestyle": "none",
            "clip_on": False,
        }
        ax.plot(tried, np.full(len(tried), 0.02), marker="|", color=GREY, **along)
        ax.plot(planned, np.full(len(planned), 0.06), marker="v", color=ORANGE, **along)
        ax.margins(y=0.15)


def _places(own: Slice, ax: Axes) -> list[Any]:
    """Where the grid, the tried and the planned values stand on the axis, which this labels."""
    if own.grid.dtype != object:
        ax.set_xscale("log" if own.logarithmic else "linear")
        return [own.grid, own.tried, own.planned]
    places = {as_text(value): place for place, value in enumerate(own.grid)}
    turn: Any = {"rotation": 40, "ha": "right"} if sum(map(len, places)) > 24 else {}
    ax.set_xticks(range(len(places)), [style.label(text, 16) for text in places], **turn)
    ax.set_xlim(-0.5, len(places) - 0.5)
    texts = (map(as_text, cells) for cells in (own.grid, own.tried, own.planned))
    return [[places[text] for text in each if text in places] for each in texts]
