"""What the plots share: colours, plain axes, and users' text as labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

INK, GREY, FAINT = "#1f2933", "#7b8794", "#e4e7eb"
BLUE, ORANGE = "#2166ac", "#e08214"
PALETTE = (
    *(BLUE, ORANGE, "#1b9e77", "#c51b7d", "#56b4e9"),
    *("#7b3294", "#8c510a", "#a6b800", "#d73027", "#4d4d4d"),
)
BLUES = LinearSegmentedColormap.from_list("gramian", ["#ffffff", "#92c5de", BLUE, "#053061"])
_MOST_POINTS = 10_000


def axes(ax: Axes | None, x: str = "", y: str = "") -> Axes:
    """`ax`, or the axes of a new figure, with these titles and no box."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK)
    ax.set_xlabel(label(x, 60), color=INK)
    ax.set_ylabel(label(y, 60), color=INK)
    return ax


def shares(ax: Axes) -> Axes:
    """With both axes in per cent."""
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    return ax


def label(value: object, longest: int = 24) -> str:
    """A user's value as one short line that Matplotlib does not take for a formula."""
    text = "".join(c if c.isprintable() else " " for c in str(value))
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[object], **placement: Any) -> None:
    # Set afterwards, because Matplotlib drops entries whose names begin with an underscore.
    box = ax.legend(handles, ["entry"] * len(names), frameon=False, **placement)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(label(name, 40))


def drawn_rows(count: int) -> NDArray[np.intp]:
    """The rows that a scatter plot shows, shuffled so that no class hides another."""
    return np.random.default_rng(0).permutation(count)[:_MOST_POINTS]


def dots(count: int) -> dict[str, Any]:
    """The look of this many points: the more, the smaller and fainter."""
    size = float(np.clip(600 / np.sqrt(max(count, 1)), 5, 30))
    return {"s": size, "alpha": 0.8 if count < 2000 else 0.5, "linewidths": 0, "rasterized": True}


def commonest(values: NDArray[Any], most: int) -> NDArray[Any]:
    """The `most` commonest values, sorted."""
    levels, counts = np.unique(values, return_counts=True)
    return np.sort(levels[np.argsort(-counts, kind="stable")[:most]])


def same_length(**arrays: Any) -> None:
    lengths = {name: len(values) for name, values in arrays.items()}
    if len(set(lengths.values())) > 1:
        found = " and ".join(f"{name} has {count}" for name, count in lengths.items())
        raise ValueError(f"Expected the same number of rows, but {found}.")
