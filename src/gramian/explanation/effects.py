"""Effect curves: the partial dependence of a model's output on one column."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.table import find_column
from gramian.explanation.background import BACKGROUND_ROWS
from gramian.explanation.subject import subject_of
from gramian.runtime import Floats
from gramian.runtime.arguments import whole


@dataclass(frozen=True, eq=False)
class EffectCurve:
    """The model's output on the background rows, when one column is set to each of some values.

    Attributes:
        column: Its name.
        grid: Its values, in your units: numbers, dates or levels.
        values: The mean output for each. With more than two classes, or several targets, there is
            a last axis for those.
        output: As in `Explanation`, like `labels`.
    """

    column: str
    grid: NDArray[Any]
    values: Floats
    output: str
    labels: tuple[Any, ...]


def effect_curve(
    model: Any, column: str | int, grid: Any = None, *, background: Any = None
) -> EffectCurve:
    """How the mean prediction changes with one column, while the others stay as they are.

    This is the partial dependence of the output that `explain` explains.

    Args:
        model: A fitted classifier or regressor, or a pipeline that ends in one.
        column: A name or a position.
        grid: The values to try. By default, the 12 commonest levels, or about 25 numbers from the
            2nd to the 98th percentile.
        background: The rows to average over, as for `explain`.

    Examples:
        >>> from gramian import KernelRidge
        >>> X = np.array([[0, 0], [0, 2], [2, 0], [2, 2]])
        >>> model = KernelRidge(1e-9, kernel="linear").fit(X, 3 * X[:, 0] - X[:, 1])
        >>> effect_curve(model, 0, [0, 1, 2]).values.round(3)
        array([-1.,  2.,  5.])
    """
    subject = subject_of(model, background)
    names = subject.columns
    if isinstance(column, str):
        place = names.index(find_column(column, names))
    else:
        place = whole("column", column, -len(names), len(names) - 1) % len(names)
    if not (owned := subject.owners == place).any():
        raise ValueError(f"The model does not read {names[place]!r}, so it has no effect.")
    if grid is not None and (np.ndim(grid) != 1 or not len(grid)):
        raise ValueError(f"grid must be a list of values for {names[place]!r}.")
    rows = subject.background(background, BACKGROUND_ROWS)
    grid, settings = subject.varied(place, grid, rows)
    means = []
    for cells in settings:
        rows[:, owned] = cells
        means.append(subject(rows).mean(axis=0))
    return EffectCurve(names[place], grid, np.array(means), subject.output, subject.labels)
