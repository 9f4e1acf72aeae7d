"""A command's sources: the files that it must not replace, and what its results reveal of them."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

from gramian.data.words import counted, listed


def sources_of(inputs: Sequence[Path], output: Path) -> list[os.stat_result]:
    """Every file that is read, and the folders that guard those but not the output."""
    from gramian.data.readers.parquet import parquet_files

    found, shared = [], set(output.resolve().parents)
    for given in inputs:
        # An input that cannot be read gets its message from the reader.
        with contextlib.suppress(OSError, ValueError):
            if str(given) == "-":
                found.append(os.fstat(sys.stdin.fileno()))
                continue
            files = {file.resolve() for file in parquet_files(given) if file.is_file()}
            folders = {folder for file in files for folder in file.parents}
            found += map(os.stat, files | folders - shared)
    # A pipe says nothing of where its rows come from.
    return [own for own in found if stat.S_ISREG(own.st_mode) or stat.S_ISDIR(own.st_mode)]


def private_contents(model: Any, columns: Container[str] | None = None) -> str:
    """What a saved model reveals of its data; or its export, which has only these `columns`."""
    rows = getattr(model, "estimator_", model).function_.centers.shape[0]
    worded = [
        name
        for name, kind in getattr(model, "columns_", {}).items()
        if kind in ("category", "text", "sequence") and (columns is None or name in columns)
    ]
    words = f", and the words of {listed(worded)}" if worded else ""
    return f"the values of {counted(rows, 'training row')}{words}. Keep it as private as the data."
