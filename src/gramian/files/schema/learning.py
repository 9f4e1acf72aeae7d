"""Stored types: what learning a kernel and calibrating leave."""

from __future__ import annotations

from gramian.files.schema.stored import Record

TYPES: dict[str, Record] = {
    "Diagnosis": Record("learning.diagnosis.Diagnosis", "verdict nearest typical"),
    "Calibration": Record("auto.calibration.Calibration", "knots slopes"),
}
