"""Pictures of how well a fitted model predicts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from gramian.plots import style
from gramian.plots.style import BLUE, FAINT, GREY, INK, ORANGE

if TYPE_CHECKING:
    from gramian.bounds import Certificate

_MOST_CLASSES = 30
_MOST_COLUMNS = 15
_LOSSES = {
    "clipped_rmse": "clipped RMSE",
    "auc": "pairs ranked the wrong way (1 - AUC)",
    "missed": "positives missed (1 - recall)",
    "false_flags": "flags that are wrong (1 - precision)",
    "cost": "mean cost of a row, in false alarms",
    "uncovered": "rows not covered",
}


def certificate(
    certificate: Certificate, baseline: float | None = None, *, ax: Axes | None = None
) -> Axes:
    """The observed error beside its certified bound.

    Args:
        certificate: What `certify` returned, or an Auto model's `certificate_`.
        baseline: The same error for a guess that ignores the columns, for scale.
        ax: Where to draw.
    """
    title = _LOSSES.get(certificate.loss, certificate.loss.replace("_", " "))
    if certificate.coverage is not None:
        title = f"size that {certificate.coverage:.0%} of errors stay within"
    ax = style.axes(ax, title[0].upper() + title[1:])
    sure = certificate.status == "certificate"
    bound = f"{100 * (1 - certificate.delta):g}% confidence" if sure else "not guaranteed"
    bars = [
        (f"Observed on {certificate.rows:,} rows", certificate.observed, BLUE),
        (f"Bound, {bound}", certificate.bound, ORANGE),
    ]
    if baseline is not None:
        bars.append(("Guessing without the columns", baseline, "#cbd2d9"))
    names, values, colours = zip(*bars, strict=True)
    drawn = ax.barh(names, np.nan_to_num(values, posinf=0), color=colours, height=0.62)
    texts = [certificate.figure(value, up=index == 1) for index, value in enumerate(values)]
    texts[1] = texts[1] if np.isfinite(certificate.bound) else "none: too few rows"
    ax.bar_label(drawn, texts, padding=4, color=INK)
    if texts[0].endswith("%"):
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.invert_yaxis()
    ax.margins(x=0.12)
    ax.set_xlim(left=0)
    ax.tick_params(axis="y", length=0)
    return ax


def confusion(y: ArrayLike, predicted: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """How many rows of each class got each prediction, shaded by their share of the class.

    Of more than 30 classes, the commonest are shown.
    """
    actual, predicted = np.asarray(y), np.asarray(predicted)
    style.same_length(y=actual, predicted=predicted)
    classes = style.commonest(np.concatenate([actual, predicted]), _MOST_CLASSES)
    members = (actual[:, None] == classes).astype(float)
    counts = (members.T @ (predicted[:, None] == classes)).astype(int)
    shares = counts / np.maximum(members.sum(axis=0), 1)[:, None]
    ax = style.axes(ax, "Predicted", "Actual")
    ax.pcolormesh(shares, cmap=style.BLUES, vmin=0, vmax=1, edgecolors=FAINT, linewidth=0.5)
    size = float(np.clip(130 / len(classes), 7, 12))
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else INK
        text = f"{counts[row, column]:,}"
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=size)
    names = [style.label(name, 16) for name in classes]
    middles, size = np.arange(len(names)) + 0.5, min(size + 2, 10)
    ax.set_xticks(middles, names, size=size)
    if max(map(len, names)) * len(names) > 45:
        for tick in ax.get_xticklabels():
            tick.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")
    ax.set_yticks(middles, names, size=size)
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def residuals(
    y: ArrayLike, predicted: ArrayLike, radius: float | None = None, *, ax: Axes | None = None
) -> Axes:
    """Each row's error against its prediction, over a band of ±`radius` if one is given."""
    actual, predicted = np.asarray(y, float).ravel(), np.asarray(predicted, float).ravel()
    style.same_length(y=actual, predicted=predicted)
    ax = style.axes(ax, "Predicted", "Actual minus predicted")
    if radius is not None and np.isfinite(radius):
        ax.axhspan(-radius, radius, color=ORANGE, alpha=0.15, linewidth=0)
    ax.axhline(0, color=GREY, linewidth=1)
    rows = style.drawn_rows(len(actual))
    ax.scatter(predicted[rows], (actual - predicted)[rows], color=BLUE, **style.dots(len(rows)))
    ax.locator_params(axis="x", nbins=6)
    return ax


def calibration(
    y: ArrayLike,
    probabilities: ArrayLike,
    classes: ArrayLike,
    *,
    ax: Axes | None = None,
    positive: object = None,
) -> Axes:
    """How often the likeliest class was right, against the probability given to it.

    Rows are grouped by that probability, and each group has a 95% Clopper-Pearson interval.
    Larger groups get larger points.

    Args:
        y: The true labels.
        probabilities: What `predict_proba` returned.
        classes: The model's `classes_`.
        ax: Where to draw.
        positive: A class whose probability is judged instead, as suits a rare one.
    """
    from scipy.special import betaincinv

    actual, probabilities, labels = (
        np.asarray(y),
        np.asarray(probabilities, float),
        np.asarray(classes),
    )
    style.same_length(y=actual, probabilities=probabilities)
    bins = int(np.clip(np.sqrt(len(actual)) / 3, 3, 10))
    if positive is None:
        stated, right = probabilities.max(axis=1), labels[probabilities.argmax(axis=1)] == actual
        edges, line = np.linspace(stated.min(), 1, bins + 1)[1:-1], [min(stated.min(), 0.9), 1]
        titles = "Probability given to the prediction", "Share of predictions that were right"
    elif positive in labels.tolist():
        stated, right = probabilities[:, labels.tolist().index(positive)], actual == positive
        # Each group expects as many of the class, so that none is too small to judge.
        ordered = np.sort(stated)
        edges = np.interp(np.arange(1, bins) / bins * stated.sum(), ordered.cumsum(), ordered)
        line = [0, stated[stated >= edges[-1]].mean()]
        titles = f"Probability given to {positive}", f"Share of rows that were {positive}"
    else:
        raise ValueError(f"positive={positive!r} is none of the classes {labels.tolist()}.")
    group = np.unique(np.digitize(stated, edges), return_inverse=True)[1]
    rows, hits = np.bincount(group), np.bincount(group, right)
    low = np.nan_to_num(betaincinv(hits, rows - hits + 1, 0.025), nan=0) * (hits > 0)
    high = np.where(hits < rows, betaincinv(hits + 1, rows - hits, 0.975), 1)
    middles = np.bincount(group, stated) / rows
    ax = style.axes(ax, *titles)
    ax.plot(line, line, color=GREY, linewidth=1, linestyle="--")
    ax.vlines(middles, low, high, color=BLUE, alpha=0.35, linewidth=2)
    ax.scatter(middles, hits / rows, 10 + 110 * rows / rows.max(), color=BLUE, linewidths=0)
    return style.shares(ax)


def importance(names: Sequence[object], values: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """The 15 largest shares, as in an Auto model's `feature_importances_`."""
    shares = np.asarray(values, float)
    style.same_length(names=names, values=shares)
    top = np.argsort(-shares, kind="stable")[:_MOST_COLUMNS]
    ax = style.axes(ax)
    bars = ax.barh(np.arange(len(top)), shares[top], color=BLUE, height=0.65)
    ax.bar_label(bars, [f"{share:.1%}" for share in shares[top]], padding=4, color=INK)
    ax.set_yticks(np.arange(len(top)), [style.label(list(names)[index]) for index in top])
    ax.set_ylim(max(len(top), 5) - 0.5, -0.5)
    ax.margins(x=0.15)
    ax.set_xticks([])
    ax.spines["bottom"].set_visible(False)
    ax.tick_params(length=0)
    return ax
