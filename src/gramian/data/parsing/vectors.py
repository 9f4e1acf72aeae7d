"""Cells that each hold a list of numbers, such as an embedding."""

from __future__ import annotations

import re
from collections import Counter
from itertools import filterfalse, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.cells import MISSING, Cells

MAX_WIDTH = 10_000
_SAMPLE = 200
_MISSING = MISSING | {"[]"}
# Without brackets it takes three fractions, and in round ones a space: "(1,500)" is a number.
_WRITTEN = re.compile(r"(?s)\[.*\]|\{.*\}|\([^,]*, .*\)|(?:-?\d*\.\d[\deE+-]*[,; ]+){2}.*")
_BETWEEN = str.maketrans(dict.fromkeys("[](){},;", " "))
_WORDS = {"None": "nan", "null": "nan", "True": "1", "False": "0", "...": "inf"}


def _vector(cell: object) -> NDArray[np.float64] | None:
    """From a list or an array, or from the text that one leaves in a CSV file."""
    if isinstance(cell, str):
        if not _WRITTEN.fullmatch(cell.strip()):
            return None
        cell = [_WORDS.get(word, word) for word in cell.translate(_BETWEEN).split()]
    elif isinstance(cell, np.ndarray) and cell.dtype == object:
        cell = cell.tolist()  # Arrow gives a list of lists as an array of arrays.
    elif not isinstance(cell, list | tuple | np.ndarray):
        return None
    try:
        vector = np.asarray(cell, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        return None
    return vector if len(vector) else None


def _is_missing(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.strip()[:16].casefold() in _MISSING
    return cell is None or (isinstance(cell, float) and cell != cell)


def width_of(values: NDArray[Any]) -> int | None:
    """The usual length of the vectors, if that is what most cells of the column are."""
    if values.ndim > 1:
        return int(values.shape[1])
    sample = list(islice(filterfalse(_is_missing, values), _SAMPLE))
    vectors = [vector for vector in map(_vector, sample) if vector is not None]
    if 2 * len(vectors) <= len(sample):
        return None
    width, count = Counter(map(len, vectors)).most_common(1)[0]
    # Whole numbers in lists of many lengths are tags, and are read as words.
    are_tags = count < 0.9 * len(vectors) and all((v == np.round(v)).all() for v in vectors)
    return None if are_tags else width


def read_vectors(name: str, values: NDArray[Any], width: int) -> tuple[NDArray[np.float64], Cells]:
    """A row for each cell, of NaN for a missing value, and the other cells with their faults."""
    matrix, others = np.full((len(values), width), np.nan), np.full(len(values), None)
    for row, cell in enumerate(values):
        vector = _vector(cell)
        if vector is not None and len(vector) == width and not np.isinf(vector).any():
            matrix[row] = vector
        else:
            others[row] = cell
    cells = Cells.of(name, others, _MISSING)
    cut = cells.where(lambda cell: " ... " in cell)
    cells.refuse(cut, "lost numbers to '...' when it was written; Parquet keeps them", "vector")
    cells.refuse(cells.present & ~cut, f"is not a vector of {width:,} finite numbers", "vector")
    return matrix, cells
