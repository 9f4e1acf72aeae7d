"""The stored types that hold claims."""

from __future__ import annotations

from gramian.files.schema.steps import add
from gramian.files.schema.stored import Record

TYPES: dict[str, Record] = {
    "Certificate": Record(
        "bounds.certificate.Certificate",
        "bound observed rows delta method assumptions loss coverage vacuous notes details "
        "per_class status positive period backtest by per_segment",
        [
            add(2, status="certificate", positive=None),
            add(3, period=None, backtest=None),
            add(3, by=None, per_segment={}),
        ],
    ),
    "Segments": Record("bounds.segments.Segments", "column names codes", since=3),
}
