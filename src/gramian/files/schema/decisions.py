"""Stored types: certificates, and the classifier."""

from __future__ import annotations

from gramian.files.schema.auto import auto_model
from gramian.files.schema.stored import Record, adding

TYPES: dict[str, Record] = {
    "Certificate": Record(
        "bounds.certificate.Certificate",
        "bound observed rows delta method assumptions loss coverage vacuous notes details "
        "per_class status",
        (adding(status="certificate"),),
    ),
    "AutoClassifier": auto_model("classifier.AutoClassifier", "", "classes_ calibration_"),
}
