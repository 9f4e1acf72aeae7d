"""A few rows that stand for many, chosen by kernel herding."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.runtime import Floats, Indices

BACKGROUND_ROWS = 256
_MOST_COLUMNS, _FEWEST_CANDIDATES = 128, 1500
_WAVES = 4


def representatives(matrix: NDArray[Any], count: int) -> Indices:
    """The positions of up to `count` rows whose columns are distributed like those of all rows.

    Each is the one that brings the chosen rows' means of `_waves` nearest to those of all rows. The
    mean of a smooth function of one column is then far closer than on as many random rows.
    """
    if len(matrix) <= count:
        return np.arange(len(matrix))
    order = np.random.default_rng(0).permutation(len(matrix))
    waves = _waves(matrix)[order[: max(_FEWEST_CANDIDATES, 3 * count)]]
    # |sum + w|^2 / 2, less what all candidates share.
    excess, chosen = np.square(waves).sum(axis=1) / 2, []
    for _ in range(count):
        chosen.append(best := int(excess.argmin()))
        excess += waves @ waves[best]
        excess[best] = np.inf
    return order[chosen]


def _waves(matrix: NDArray[Any]) -> Floats:
    """Centred cosines of the ranks in each numeric column, the slower ones weighing more."""
    found = [np.zeros((len(matrix), 1), np.float32)]
    for cells in matrix.T[:: -(-matrix.shape[1] // _MOST_COLUMNS)]:
        if cells.dtype != object or all(isinstance(cell, int | float) for cell in cells):
            _, codes, counts = np.unique(cells.astype(float), False, True, True)
            ranks = (np.cumsum(counts) - counts / 2) / len(cells)
            speeds = np.arange(1, min(len(counts), _WAVES + 1))
            waves = np.cos(np.pi * ranks[:, None] * speeds)
            waves -= counts @ waves / len(cells)
            waves /= (np.sqrt(counts @ waves**2 / len(cells)) + 0.05) * speeds
            found.append(waves.astype(np.float32)[codes])
    return np.hstack(found)
