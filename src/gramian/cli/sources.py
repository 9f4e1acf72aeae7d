"""A command's sources: the files that it must not replace, and what its results reveal of them."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from gramian.data.words import listed

_WORDED = ("category", "text", "sequence", "string")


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


def private_contents(kinds: Mapping[str, str]) -> str:
    """What a model or its export reveals of its data, from the kinds of its columns or inputs."""
    worded = [name for name, kind in kinds.items() if kind in _WORDED]
    words = f", with the words of {listed(worded, 10)}" if worded else ""
    return f"values from the training rows{words}. Keep it as private as the data."
