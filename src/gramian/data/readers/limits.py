"""The limits of size of a file, and the size of a batch."""

from __future__ import annotations

MAX_COLUMNS = 100_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_SHEET_BYTES = 2_000_000_000
MAX_SHEET_CELLS = 100_000_000
# svmlight files are sparse and tables are not, so a small file can ask for a great deal.
MAX_DENSE_CELLS = 500_000_000
# In a batch, a long cell counts as one for every so many bytes.
BYTES_IN_CELL = 64


def batch_rows(cells: int | None, width: int) -> int | None:
    """How many rows fill a batch of this many cells. None is the whole file."""
    return None if cells is None else max(1, cells // max(1, width))


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(f"The file has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
