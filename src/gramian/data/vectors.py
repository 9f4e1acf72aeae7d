"""Cells that each hold a list of numbers, such as an embedding."""

from __future__ import annotations

from collections import Counter
from itertools import filterfalse, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.cells import GAPS, Cells

MAX_WIDTH = 10_000
_SAMPLE = 200
_GAPS = GAPS | {"[]"}


def _vector(cell: object) -> NDArray[np.float64] | None:
    """From a list or an array, or from the text that one leaves in a CSV file."""
    if isinstance(cell, str):
        text = cell.strip()
        if not (text.startswith("[") and text.endswith("]")):
            return None
        cell = text[1:-1].replace(",", " ").split()
    elif not isinstance(cell, list | tuple | np.ndarray):
        return None
    try:
        vector = np.asarray(cell, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        return None
    return vector if len(vector) else None


def _is_gap(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.strip()[:16].casefold() in _GAPS
    return cell is None or (isinstance(cell, float) and cell != cell)


def width_of(values: NDArray[Any]) -> int | None:
    """The usual length of the vectors, if that is what most cells of the column are."""
    if values.ndim > 1:
        return int(values.shape[1])
    sample = list(islice(filterfalse(_is_gap, values), _SAMPLE))
    widths = Counter(len(vector) for cell in sample if (vector := _vector(cell)) is not None)
    return widths.most_common(1)[0][0] if 2 * widths.total() > len(sample) else None


def read_vectors(name: str, values: NDArray[Any], width: int) -> tuple[NDArray[np.float64], Cells]:
    """A row for each cell, of NaN for a gap, and the other cells with their faults."""
    matrix, others = np.full((len(values), width), np.nan), np.full(len(values), None)
    for row, cell in enumerate(values):
        vector = _vector(cell)
        if vector is not None and len(vector) == width and not np.isinf(vector).any():
            matrix[row] = vector
        else:
            others[row] = cell
    cells = Cells.of(name, others, _GAPS)
    cells.refuse(cells.present, f"is not a vector of {width:,} finite numbers", "stray")
    return matrix, cells
