"""The stored types that say how rows are read and encoded."""

from __future__ import annotations

from gramian.files.schema.steps import add
from gramian.files.schema.stored import Record

TYPES: dict[str, Record] = {
    "Column": Record(
        "data.columns.Column",
        "name kind decimal date_order gaps literal unit width spellings",
        [
            # A format 1 column had no rules of its own: every word that can mark a missing value
            # did, and levels agreed across all their spellings.
            add(2, gaps=(), literal=(), unit=None, width=None, spellings=()),
        ],
    ),
    "Feature": Record(
        "data.features.Feature", "name source view numbers levels position", [add(2, position=0)]
    ),
    "ReadOptions": Record(
        "data.origin.ReadOptions",
        "encoding separator decimal date_order na header_line skip_line sheet category",
        since=2,
    ),
}
