"""Recognising wide rows of whole multiples of one unit, such as pixels or counts."""

from __future__ import annotations

import numpy as np

from gramian.compiler.spans import spans
from gramian.runtime import Floats

# With fewer columns, whole-number products save less time than checking for them takes.
_FEWEST_COLUMNS = 64
# Below this sum of squares, every number fits 16 bits and every inner product fits 32.
_LARGEST_NORM = 2**30 - 2**16


def likely_unit(sample: Floats) -> float:
    """The smallest size in these rows, if that can be their unit, and otherwise 0."""
    if sample.shape[1] < _FEWEST_COLUMNS or not sample.any():
        return 0.0
    sizes = np.abs(sample)
    smallest, largest = float(sizes[sizes > 0].min()), float(sizes.max())
    # The largest has the most digits of it. The unit's square must be a normal float32.
    return largest / round(largest / smallest) if smallest > max(1e-15, largest / 2**15) else 0.0


def on_lattice(matrix: Floats, unit: float, largest_norm: float) -> bool:
    """Whether the rows are small multiples of the unit, but for the rounding of the largest."""
    if not largest_norm < _LARGEST_NORM * unit**2:
        return False
    for rows in spans(len(matrix), max(1, 2**15 // matrix.shape[1])):
        multiples = matrix[rows] * (1 / unit)
        slack = 3 * np.finfo(matrix.dtype).eps * max(multiples.max(), -multiples.min())
        multiples -= np.rint(multiples)
        if max(multiples.max(), -multiples.min()) > slack:
            return False
    return True
