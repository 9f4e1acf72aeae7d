"""Stored types: certificates, and the classifier."""

from __future__ import annotations

import numpy as np

from gramian.files.schema.auto import auto_model
from gramian.files.schema.stored import Fields, Record, adding

_OPTIONAL = (
    "positive_ threshold_ threshold_aim_ auc_certificate_ balanced_certificate_ holdout_ "
    "out_of_fold_"
)


def _classifier_from_1(fields: Fields) -> Fields:
    if "plan_" not in fields:
        return fields
    classes, scores = len(fields["classes_"]), fields["holdout_scores_"]
    if len(fields["estimator_"].classes_) < classes:
        # A label that was never trained on had a probability of 0, and so passed for covered.
        fields = fields | {"holdout_scores_": np.where(scores == 0, np.inf, scores)}
    return adding(class_weight_=np.ones(classes), **dict.fromkeys(_OPTIONAL.split()))(fields)


TYPES: dict[str, Record] = {
    "Certificate": Record(
        "bounds.certificate.Certificate",
        "bound observed rows delta method assumptions loss coverage vacuous notes details "
        "per_class status positive",
        (adding(status="certificate", positive=None),),
    ),
    "Unseen": Record("auto.unseen.Unseen", "codes probabilities groups weights notes digests", ()),
    "AutoClassifier": auto_model(
        "classifier.AutoClassifier",
        "class_weight",
        f"classes_ calibration_ class_weight_ {_OPTIONAL}",
        (_classifier_from_1,),
    ),
}
