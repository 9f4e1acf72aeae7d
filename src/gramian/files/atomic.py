"""Writing a file so that it appears whole or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that takes the place of ``path`` if the block succeeds.

    After an error, Ctrl-C or a full disk, whatever stood at ``path`` is untouched and nothing is
    left behind. The temporary path has the same name as ``path``, for writers that go by suffix.
    """
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file to write.")
    if target.exists() and not target.is_file():
        # Devices and pipes, such as /dev/stdout, are written to and never replaced.
        yield target
        return
    target = target.resolve()  # A link keeps pointing at the new file.
    try:
        scratch = tempfile.TemporaryDirectory(dir=target.parent, prefix=".gramian-")
    except OSError as error:
        raise type(error)(f"Cannot write {path}: {error.strerror} ({target.parent}).") from None
    with scratch as folder:
        temporary = Path(folder, Path(path).name)
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
