"""Stored types: columns and their features."""

from __future__ import annotations

from gramian.files.schema.stored import Record

TYPES: dict[str, Record] = {
    "Column": Record("data.columns.Column", "name kind decimal date_order"),
    "Feature": Record("data.features.Feature", "name source view numbers levels"),
    "Encoder": Record("auto.encoding.Encoder", "columns features aligned"),
}
