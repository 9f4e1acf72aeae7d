"""Stored types: the Auto models' shared fields, and the regressor."""

from __future__ import annotations

import math

import numpy as np

from gramian.files.schema.stored import Estimator, Fields, Record, Step, adding, unchanged


def auto_model(
    home: str, arguments: str, fitted: str, steps: tuple[Step, ...] = (unchanged,)
) -> Estimator:
    """`arguments`, `fitted` and `steps` are those that the subclass adds."""
    from_1, *later = steps
    return Estimator(
        f"auto.{home}",
        "kernel model holdout delta rank random_state n_jobs memory_limit device verbose "
        "time_limit " + arguments,
        (lambda fields: from_1(_shared_from_1(fields)), *later),
        "n_features_in_ feature_names_in_? encoder_ training_digests_ choices_ estimator_ kernel_ "
        "diagnosis_ plan_ columns_ feature_importances_ holdout_rows_ certificate_ holdout_scores_ "
        "holdout_groups_ holdout_status_ timed_ background_? " + fitted,
    )


def _shared_from_1(fields: Fields) -> Fields:
    if "plan_" not in fields:
        return fields
    status = "estimate" if fields.get("certificate_") is None else "certificate"
    return adding(holdout_status_=status, timed_=False)(fields)


def _regressor_from_1(fields: Fields) -> Fields:
    """Its intervals keep their one width, and its scores stay absolute errors."""
    if "plan_" not in fields:
        return fields
    errors = np.asarray(fields.get("holdout_scores_", ()), np.float64)
    # The width at a radius of 1 is 2.
    factor = math.hypot(*errors) / math.sqrt(errors.size) / 2 if errors.size else None
    one_width = TYPES["Spread"].kind()
    return adding(spread_=one_width, left_out_scores_=np.empty(0), std_factor_=factor)(fields)


TYPES: dict[str, Record] = {
    "Scale": Record(
        "auto.amounts.Scale",
        "power centre spread reach correction floor",
        (adding(floor=-math.inf),),
    ),
    "Spread": Record(
        "auto.spread.Spread",
        "power floor variance alpha noise noise_range knots below above drift",
        steps=(),
    ),
    "Drift": Record("auto.drift.Drift", "clock start rate", steps=()),
    "AutoRegressor": auto_model(
        "regressor.AutoRegressor",
        "",
        "believed_ scale_ spread_ left_out_scores_ std_factor_",
        (_regressor_from_1,),
    ),
}
