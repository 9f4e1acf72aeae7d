"""The steps between formats that do more than add fields with constant values."""

from __future__ import annotations

import math

import numpy as np

from gramian.files.schema.stored import Fields, adding


def _auto_from_1(fields: Fields) -> Fields:
    status = "estimate" if fields.get("certificate_") is None else "certificate"
    return adding(holdout_status_=status, timed_=False)(fields)


def regressor_from_1(fields: Fields) -> Fields:
    """Its intervals keep their one width, and its scores stay absolute errors."""
    from gramian.auto.spread import Spread

    if "plan_" not in fields:
        return fields
    errors = np.asarray(fields.get("holdout_scores_", ()), np.float64)
    # The width at a radius of 1 is 2.
    factor = math.hypot(*errors) / math.sqrt(errors.size) / 2 if errors.size else None
    step = adding(spread_=Spread(), left_out_scores_=np.empty(0), std_factor_=factor)
    return step(_auto_from_1(fields))


def classifier_from_1(fields: Fields) -> Fields:
    if "plan_" not in fields:
        return fields
    classes, scores = len(fields["classes_"]), fields["holdout_scores_"]
    if len(fields["estimator_"].classes_) < classes:
        # A label that was never trained on had a probability of 0, and so passed for covered.
        fields = fields | {"holdout_scores_": np.where(scores == 0, np.inf, scores)}
    step = adding(
        class_weight_=np.ones(classes),
        positive_=None,
        threshold_=None,
        threshold_aim_=None,
        auc_certificate_=None,
        balanced_certificate_=None,
        holdout_=None,
        out_of_fold_=None,
    )
    return step(_auto_from_1(fields))
