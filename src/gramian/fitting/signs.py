"""A sign for each component that does not depend on the order of the rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.runtime import Floats


def leading_signs(scores: Floats, keys: NDArray[Any]) -> Floats:
    """The sign of each column's largest entry. Ties go to the row with the largest key, if any."""
    order = np.argsort(keys)[::-1] if len(keys) else slice(None)
    scores = scores[order]
    sizes = np.abs(scores)
    first = (sizes >= (1 - 1e-6) * sizes.max(0)).argmax(0)
    return np.where(scores[first, np.arange(scores.shape[1])] < 0, -1.0, 1.0)
