"""The stored `AutoRegressor` and its parts."""

from __future__ import annotations

import math

import numpy as np

from gramian.files.schema.auto import auto_model
from gramian.files.schema.steps import Fields, add, rename, when_fitted
from gramian.files.schema.stored import Record


def _intervals_from_1(fields: Fields) -> Fields:
    """Its intervals keep their one width, and its scores stay absolute errors."""
    errors = np.asarray(fields.get("holdout_scores_", ()), np.float64)
    # The width at a radius of 1 is 2.
    factor = math.hypot(*errors) / math.sqrt(errors.size) / 2 if errors.size else None
    constant = TYPES["Spread"].kind()
    return fields | {"spread_": constant, "left_out_scores_": np.empty(0), "std_factor_": factor}


TYPES: dict[str, Record] = {
    "Scale": Record(
        "auto.target.Scale",
        "power centre spread reach correction floor",
        [add(2, floor=-math.inf)],
    ),
    "Spread": Record(
        "auto.intervals.IntervalModel",
        "power floor variance alpha noise noise_range knots below above widening dispersion",
        [add(3, dispersion=None), rename(3, drift="widening")],
        since=2,
    ),
    "LogLink": Record(
        "auto.selection.counts.LogLink", "power centre spread reach correction floor rate", since=3
    ),
    "Dispersion": Record("auto.dispersion.Dispersion", "power size whole", since=3),
    "AutoRegressor": auto_model(
        "regressor.AutoRegressor",
        "loss",
        "believed_:_target_range scale_:_scale spread_:_intervals "
        "left_out_scores_:_left_out_scores std_factor_:_std_factor loss_ _errors",
        [when_fitted(2, _intervals_from_1), add(3, loss_="squared", _errors=np.empty(0))],
    ),
}
