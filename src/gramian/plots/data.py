"""Pictures of rows, and of a kernel on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike, NDArray

from gramian.plots import style
from gramian.plots.style import BLUE, GREY, INK, ORANGE, PALETTE

_MOST_NAMED_CLASSES = 40
_MOST_LEVELS = 10


def embedding(scores: ArrayLike, color: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """The first two columns of `scores` as points. A single column is spread out at random.

    Args:
        scores: What `KernelPCA` or `KernelFDA` returned from `transform`.
        color: One value for each row. Floats go on a colour scale, and anything else is a class.
        ax: Where to draw. Of more than 10,000 rows, a random part is drawn.
    """
    points = np.asarray(scores, float)
    points = points.reshape(len(points), -1)
    ax = style.axes(ax, "Component 1", "Component 2" if points.shape[1] > 1 else "")
    if points.shape[1] == 1:
        points = np.column_stack([points, np.random.default_rng(0).normal(size=len(points))])
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
    rows = style.drawn_rows(len(points))
    x, y = points[rows, :2].T
    if color is None:
        ax.scatter(x, y, color=BLUE, **style.dots(len(rows)))
        return ax
    style.same_length(scores=points, color=np.asarray(color))
    values = np.asarray(color)[rows]
    if values.dtype.kind == "f":
        low, high = np.nanquantile(values, [0.01, 0.99])
        drawn = ax.scatter(x, y, c=values, vmin=low, vmax=high, **style.dots(len(rows)))
        ax.figure.colorbar(drawn, ax=ax, shrink=0.8).outline.set_visible(False)
    else:
        _classes(ax, x, y, values.astype(str) if values.dtype.kind == "O" else values)
    return ax


def _classes(ax: Axes, x: NDArray[Any], y: NDArray[Any], labels: NDArray[Any]) -> None:
    classes, codes = np.unique(labels, return_inverse=True)
    ax.scatter(x, y, c=np.take(PALETTE, codes, mode="wrap"), **style.dots(len(x)))
    if len(classes) <= len(PALETTE):
        marks = [Line2D([], [], marker="o", ls="", color=c) for c in PALETTE[: len(classes)]]
        style.legend(ax, marks, list(classes), loc="center left", bbox_to_anchor=(1, 0.5))
        return
    # Colours repeat, so each class is named where its rows lie.
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for name in style.commonest(labels, _MOST_NAMED_CLASSES):
        middle = float(np.median(x[labels == name])), float(np.median(y[labels == name]))
        ax.text(*middle, style.label(name, 12), ha="center", va="center", path_effects=halo)


def link(left: ArrayLike, right: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """One pair of `KernelCCA` scores against each other. Draw rows that it was not fitted on."""
    x, y = np.ravel(left), np.ravel(right)
    style.same_length(left=x, right=y)
    ax = embedding(np.column_stack([x, y]), ax=ax)
    return style.axes(ax, "Score of the left columns", "Score of the right columns")


def spectrum(eigenvalues: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """The sizes of eigenvalues, largest first, on a logarithmic scale. Negative ones are marked.

    Those within rounding of zero, below 1e-12 of the largest, are left out.
    """
    values = np.asarray(eigenvalues, float)
    values = values[np.argsort(-np.abs(values))]
    values = values[np.abs(values) > 1e-12 * np.abs(values).max(initial=0)]
    ranks, negative = np.arange(1, len(values) + 1), values < 0
    ax = style.axes(ax, "Rank", "Size of eigenvalue")
    size = 5 if len(values) <= 50 else 2.5
    marks = ax.plot(ranks[~negative], values[~negative], "o", color=BLUE, markersize=size)
    if negative.any():
        marks += ax.plot(ranks[negative], -values[negative], "v", color=ORANGE, markersize=size + 1)
        style.legend(ax, marks, ["Positive", "Negative"], loc="upper right")
    if len(values):
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return ax


def gram(matrix: ArrayLike, labels: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """A Gram matrix, with its rows in order of `labels`, or else with similar rows together."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    values = np.asarray(matrix, float)
    if values.ndim != 2 or len(values) != values.shape[1]:
        raise ValueError(f"Expected a square matrix, such as kernel(X), not shape {values.shape}.")
    diagonal = values.diagonal()
    distances = np.sqrt(np.maximum(diagonal[:, None] + diagonal - 2 * values, 0))
    pairs = distances[np.triu_indices(len(values), 1)]
    order = leaves_list(linkage(pairs, "average")) if len(pairs) else np.arange(len(values))
    ax = style.axes(ax)
    if labels is not None:
        labels = np.asarray(labels)
        style.same_length(matrix=values, labels=labels)
        order = order[np.argsort(labels[order], kind="stable")]
    # A large diagonal would leave every other entry white.
    low, high = np.quantile(values, [0.005, 0.98])
    low, high = (low, high) if high - low > 1e-3 * np.ptp(values) else (values.min(), values.max())
    image = ax.imshow(values[np.ix_(order, order)], cmap=style.BLUES, vmin=low, vmax=high)
    ax.figure.colorbar(image, ax=ax, shrink=0.8).outline.set_visible(False)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color=style.FAINT)
    if labels is not None and labels.dtype.kind != "f":
        classes, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
        wide = counts >= len(labels) / 30
        ax.set_yticks((starts + counts / 2)[wide], [style.label(c, 14) for c in classes[wide]])
        ax.tick_params(length=0, labelsize=9)
    return ax


def distributions(
    a: ArrayLike, b: ArrayLike, names: Sequence[str] = ("A", "B"), *, ax: Axes | None = None
) -> Axes:
    """One column in two samples: histograms of numbers or dates, or the shares of categories.

    Of more than ten categories, those whose shares differ most are shown. Missing values (NaN, NaT
    or None) are a category of their own, and are left out of histograms.
    """
    samples = [np.asarray(a), np.asarray(b)]
    ax = style.axes(ax)
    measured = all(sample.dtype.kind in "iufM" for sample in samples)
    marks = _histograms(ax, samples) if measured else _shares(ax, samples)
    style.legend(ax, marks, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize=9)
    return ax


def _histograms(ax: Axes, samples: list[NDArray[Any]]) -> list[Any]:
    from matplotlib import dates

    if samples[0].dtype.kind == "M":
        samples = [np.asarray(dates.date2num(sample)) for sample in samples]  # type: ignore[no-untyped-call]
        ax.xaxis_date()
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    else:
        ax.locator_params(axis="x", nbins=6)
    present = [sample[np.isfinite(sample)] for sample in samples]
    pooled = np.concatenate(present)
    # The end bins take in the outliers, which would otherwise squeeze all else into one bin.
    ends = np.quantile(pooled, [0.005, 0.995], method="nearest") if len(pooled) else (0, 1)
    bins = int(np.clip(np.sqrt(min(map(len, present))), 8, 30))
    edges = np.histogram_bin_edges([], bins, (ends[0], ends[1]))
    if (pooled == np.round(pooled)).all() and ends[1] - ends[0] < 3 * bins:
        edges = np.arange(ends[0] - 0.5, ends[1] + 1)
    a, b = (np.histogram(np.clip(x, *ends), edges)[0] / max(len(x), 1) for x in present)
    marks = [
        ax.stairs(a, edges, fill=True, color=BLUE, alpha=0.4),
        ax.stairs(b, edges, color=ORANGE, linewidth=2),
    ]
    ax.set_ylabel("Share of rows", color=INK)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return marks


def _shares(ax: Axes, samples: list[NDArray[Any]]) -> list[Any]:
    texts = [["(missing)" if v is None or v != v else str(v) for v in sample] for sample in samples]
    levels, codes = np.unique(np.array(texts[0] + texts[1], object), return_inverse=True)
    parts = np.split(codes, [len(texts[0])])
    shares = [np.bincount(part, minlength=len(levels)) / max(len(part), 1) for part in parts]
    shown = np.argsort(-np.abs(shares[0] - shares[1]), kind="stable")[:_MOST_LEVELS]
    places = np.arange(len(shown))
    marks = [
        ax.barh(places + offset, share[shown], height=0.38, color=colour)
        for share, offset, colour in zip(shares, (-0.2, 0.2), (BLUE, ORANGE), strict=True)
    ]
    ax.set_yticks(places, [style.label(name, 18) for name in levels[shown]])
    ax.invert_yaxis()
    ax.set_xlabel("Share of rows", color=INK)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.tick_params(axis="y", length=0, color=GREY)
    return marks
