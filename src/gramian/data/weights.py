"""The one check of sample weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.data.rows import require_local
from gramian.runtime import Floats


def require_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {rows:,} rows, but {name} has "
            f"{length:,}."
        )


def read_weights(sample_weight: Any, rows: int, partial: bool = False) -> Floats:
    """A weight for each row. `partial` rows are some of many, so all may weigh nothing."""
    if sample_weight is None:
        return np.ones(rows)
    require_local(sample_weight)
    try:
        weights = np.array(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight is not numeric ({error}).") from None
    if weights.ndim > 1:
        raise ValueError(f"sample_weight has shape {weights.shape}. Give one number for each row.")
    weights = weights if weights.ndim else np.full(rows, weights)
    require_length("sample_weight", len(weights), rows)
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise ValueError("sample_weight must be finite and not negative.")
    require_some(partial or weights.any())
    return weights


def require_some(weighted: Any) -> None:
    if not weighted:
        raise ValueError("sample_weight is zero for every row: give at least one some weight.")
