"""The stored `AutoClassifier` and its parts."""

from __future__ import annotations

import numpy as np

from gramian.files.schema.auto import auto_model
from gramian.files.schema.steps import Fields, add, when_fitted
from gramian.files.schema.stored import Record


def _classes_from_1(fields: Fields) -> Fields:
    classes, scores = len(fields["classes_"]), fields["holdout_scores_"]
    if len(fields["estimator_"].classes_) < classes:
        # A label that was never trained on had a probability of 0, and so passed for covered.
        scores = np.where(scores == 0, np.inf, scores)
    return fields | {"holdout_scores_": scores, "class_weight_": np.ones(classes)}


def _threshold_from_2(fields: Fields) -> Fields:
    """What `with_threshold` was given becomes its arguments."""
    aim = fields.get("threshold_aim_")
    return fields | {aim[0]: aim[1], "positive": fields["positive_"]} if aim else fields


TYPES: dict[str, Record] = {
    "Calibration": Record("auto.calibration.Calibration", "knots slopes"),
    "Unseen": Record(
        "auto.calibration.CalibrationSet",
        "codes probabilities groups weights notes digests segments",
        [add(3, segments=None)],
        since=2,
    ),
    "AutoClassifier": auto_model(
        "classifier.AutoClassifier",
        "class_weight recall precision cost positive by",
        "classes_ calibration_:_calibration class_weight_ positive_ threshold_ threshold_aim_:_aim "
        "auc_certificate_ balanced_certificate_ holdout_:_calibration_set "
        "out_of_fold_:_out_of_fold _widening segment_thresholds_",
        [
            when_fitted(2, _classes_from_1),
            add(2, positive_=None, threshold_=None, threshold_aim_=None),
            add(2, auc_certificate_=None, balanced_certificate_=None),
            add(2, holdout_=None, out_of_fold_=None),
            add(3, _widening=None, segment_thresholds_={}),
            when_fitted(3, _threshold_from_2),
        ],
    ),
}
