"""The stored types that say how rows are read and encoded."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from gramian.data.features import UNLIMITED
from gramian.data.origin import ReadOptions
from gramian.files.schema.steps import add
from gramian.files.schema.stored import Record


def reading_from_1(model: Any, noted: Collection[str]) -> None:
    """The step of a whole file. Format 1's command left these notes, and no `reading`."""
    encoder = getattr(model, "encoder_", None)
    by_command = all(note in noted for note in ("target", "group", "rows", "warnings"))
    if by_command and encoder and encoder.reading is None:
        model.encoder_ = replace(encoder, reading=ReadOptions(sql_cells=True))


TYPES: dict[str, Record] = {
    "Column": Record(
        "data.columns.Column",
        "name kind decimal date_order gaps:na literal unit width spellings sign language "
        "short_years zone offsets normalised shown",
        [
            # A format 1 column had no rules of its own: every word that can mark a missing value
            # did, and levels agreed across all their spellings.
            add(2, gaps=(), literal=(), unit=None, width=None, spellings=()),
            # Until format 3, times with a zone were read in UTC, and texts were not normalised.
            add(3, sign=None, language=None, short_years=False, zone="UTC", offsets=()),
            add(3, normalised=False, shown=()),
        ],
    ),
    "Magnitudes": Record("data.summary.Magnitudes", "rows percentiles", since=3),
    "Summary": Record(
        "data.summary.Summary", "rows missing levels percentiles counts magnitudes", since=3
    ),
    "Feature": Record(
        "data.features.Feature",
        "name source view numbers levels position limits",
        [add(2, position=0), add(3, limits=UNLIMITED)],
    ),
    "ReadOptions": Record(
        "data.origin.ReadOptions",
        "encoding separator decimal date_order na header_line skip_line sheet category sql_cells",
        [add(3, sql_cells=False)],
        since=2,
    ),
}
