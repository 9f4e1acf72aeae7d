"""The one check of sample weights, and of exposures."""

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
    weights = _one_for_each("sample_weight", sample_weight, rows)
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise ValueError("sample_weight must be finite and not negative.")
    require_some(partial or weights.any())
    return weights


def read_exposure(exposure: Any, rows: int) -> Floats:
    """How much each row was at risk, such as the years that a policy ran."""
    values = _one_for_each("exposure", exposure, rows)
    if len(wrong := np.flatnonzero(~(np.isfinite(values) & (values > 0)))):
        raise ValueError(
            f"An exposure must be above 0, but it is {values[wrong[0]]:g} in row {wrong[0] + 1:,}"
            f"{f' and wrong in {len(wrong) - 1:,} more' * (len(wrong) > 1)}. Correct those rows, "
            "or leave them out."
        )
    return values


def _one_for_each(name: str, given: Any, rows: int) -> Floats:
    require_local(given)
    try:
        values = np.array(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not numeric ({error}).") from None
    if values.ndim > 1:
        raise ValueError(f"{name} has shape {values.shape}. Give one number for each row.")
    values = values if values.ndim else np.full(rows, values)
    require_length(name, len(values), rows)
    return values


def require_some(weighted: Any) -> None:
    if not weighted:
        raise ValueError("sample_weight is zero for every row: give at least one some weight.")
