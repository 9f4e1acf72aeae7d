"""Quantiles of a target: those of the errors on unseen rows, in the units of the intervals."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.runtime import Floats
from gramian.runtime.arguments import probability

# With fewer held-out rows, the training rows are the better guide.
FEWEST_HELD = 30
NO_QUANTILES = (
    "This model was saved by an earlier release, which did not keep the signs of its errors. For "
    "quantiles, fit it again or recalibrate it on new rows."
)


def kept_errors(errors: Floats) -> Floats:
    """Sorted. A target that no interval can reach counts as the lowest of the others."""
    return np.sort(errors.clip(errors[np.isfinite(errors)].min(initial=0)))


def quantiles_of(errors: Floats, levels: Any) -> Floats:
    """A column. A new error is below the k-th of m with chance k / (m + 1)."""
    chances = [probability("Each of quantiles", level) for level in np.ravel(levels).tolist()]
    if not chances:
        raise ValueError("quantiles is empty. Give chances such as [0.1, 0.5, 0.9].")
    return np.asarray(np.quantile(errors, chances, method="weibull"))[:, None]
