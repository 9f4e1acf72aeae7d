"""An explanation, as numbers and in words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.runtime import Floats, Indices
from gramian.runtime.arguments import whole

_LONGEST_CELL = 40


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Shapley values. For each row, `base + values.sum(axis=1)` is the model's output.

    Attributes:
        values: A row for each row and a column for each of `columns`. With more than two classes,
            or several targets, there is a last axis for those.
        base: The mean output on the background rows; one for each entry of that last axis.
        columns: The names of your columns.
        data: The cells of the rows that were explained. A missing value is None or NaN.
        output: What is explained: "prediction", "probability" or "score".
        labels: The class that it is of, or each class along the last axis. A regressor has none.
    """

    values: Floats
    base: Any
    columns: tuple[str, ...]
    data: NDArray[Any]
    output: str
    labels: tuple[Any, ...]

    def reasons(self, count: int = 3) -> list[list[str]]:
        """For each row, the `count` columns that move its output most, in words.

        With several classes, they are for the row's likeliest one, and with several targets for the
        first. A column that moves next to nothing is never a reason.
        """
        count, found = whole("count", count, 1, 10**6), []
        for row in range(len(self.values)):
            values, _, what = of_row(self, row)
            found.append(
                [
                    f"{fact(self, row, place)} {'raises' if values[place] > 0 else 'lowers'} the "
                    f"{what} by {_size(abs(values[place]), self.output)}"
                    for place in leading(values)[:count]
                ]
            )
        return found

    def to_shap(self) -> Any:
        """The same as a `shap.Explanation`, for the plots of the `shap` package."""
        try:
            import shap
        except ImportError:
            raise ImportError("to_shap needs the shap package: pip install shap") from None
        several = self.values.ndim == 3 and self.labels
        numbers, shown = np.empty(self.data.shape), np.empty(self.data.shape, object)
        for place, cells in enumerate(self.data.T):
            if all(isinstance(cell, int | float | np.number | None) for cell in cells):
                numbers[:, place] = shown[:, place] = cells.astype(np.float64)
            else:  # Plots place and colour by a number, so words get their alphabetical position.
                shown[:, place] = [cell_text(cell) for cell in cells]
                numbers[:, place] = np.unique(shown[:, place], return_inverse=True)[1]
        return shap.Explanation(
            self.values,
            np.tile(self.base, (len(self.values), *(1,) * np.ndim(self.base))),
            numbers,
            display_data=shown,
            feature_names=list(self.columns),
            output_names=list(map(str, self.labels)) if several else None,
        )

    def __repr__(self) -> str:
        rows, columns = self.values.shape[:2]
        what = output_name(self.output, self.labels)
        return f"<Explanation of the {what}: {rows:,} rows, {columns:,} columns>"


def of_row(why: Explanation, row: int, label: Any = None) -> tuple[Floats, float, str]:
    """A row's values and base for one class or target, and what they are of."""
    values, base = why.values[row].reshape(len(why.columns), -1), np.ravel(why.base)
    names = why.labels or tuple(range(len(base)))
    if label is None:
        place = int((base + values.sum(axis=0)).argmax()) if why.labels else 0
    elif label in names:
        place = names.index(label)
    else:
        raise ValueError(f"label must be one of {list(names)}, not {label!r}.")
    named = names[place : place + 1] if why.labels or len(base) > 1 else ()
    return values[:, place], float(base[place]), output_name(why.output, named)


def output_name(output: str, labels: tuple[Any, ...]) -> str:
    if len(labels) != 1:
        return output
    return f"{output} of {'target ' * (output == 'prediction')}{labels[0]!r}"


def leading(values: Floats) -> Indices:
    """The positions of the values that are not negligible, the largest first."""
    order = np.argsort(-np.abs(values), kind="stable")
    return np.asarray(order[np.abs(values[order]) > 1e-3 * np.abs(values).max()])


def fact(why: Explanation, row: int, column: int) -> str:
    name, cell = why.columns[column], why.data[row, column]
    if isinstance(cell, np.ndarray) or not isinstance(cell, str | int | float | np.generic | None):
        return name
    return f"a missing {name}" if cell is None or cell != cell else f"{name} = {cell_text(cell)}"


def cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell == cell:
        # A year or a postcode has no commas, and a large number needs no more than its whole part.
        return f"{cell:.5g}" if abs(cell) < 1e4 or abs(cell) >= 1e15 else f"{cell:.0f}"
    text = "(missing)" if isinstance(cell, float | None) else str(cell)
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 3] + "..."


def _size(size: float, output: str) -> str:
    if output == "probability":
        return f"{100 * size:.1f} points" if size >= 0.001 else "under 0.1 points"
    return f"{size:.3g}" if size < 100 else f"{size:,.0f}"
