"""Stored types: columns and their features."""

from __future__ import annotations

from gramian.files.schema.stored import Record, adding

TYPES: dict[str, Record] = {
    # A format 1 column had no rules of its own: every word that can mark a gap did, and levels
    # agreed across all their spellings.
    "Column": Record(
        "data.columns.Column",
        "name kind decimal date_order gaps literal unit width spellings",
        (adding(gaps=(), literal=(), unit=None, width=None, spellings=()),),
    ),
    "Feature": Record(
        "data.features.Feature", "name source view numbers levels position", (adding(position=0),)
    ),
    "Encoder": Record(
        "auto.encoding.Encoder",
        "columns features aligned blocks reading",
        (adding(blocks=(), reading=None),),
    ),
    "ReadOptions": Record(
        "data.origin.ReadOptions",
        "encoding separator decimal date_order na header_line skip_line sheet category",
        (),
    ),
}
