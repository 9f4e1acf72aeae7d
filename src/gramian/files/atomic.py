"""Writing a file whole or not at all, over none of another kind, and as private as its sources."""

from __future__ import annotations

import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class Kind(NamedTuple):
    """What is written, and how an older file of that kind is known: by its name or its start."""

    name: str
    suffixes: tuple[str, ...]
    start: bytes


MODEL = Kind("a model file", (".gram",), rb"(?s)PK\x03\x04.{26}manifest\.json")
ONNX = Kind("an ONNX file", (".onnx",), rb"(?s)\x08.\x12\x07gramian")
PAGE = Kind("a report", (".html", ".htm"), rb"(?i)\s*<!doctype html")
# Any table may be named .csv, so only our own header counts, or a file that has no rows.
ROWS = Kind("a file of results", (), rb"[^\n\0]*\b(predictions?|component_1)\b|[^\n\0]{0,999}\n?\Z")
_HEAD = 2**16


@contextmanager
def replacing(
    path: str | os.PathLike[str], kind: Kind, sources: Sequence[os.stat_result] = ()
) -> Iterator[Path]:
    """Give a temporary path that takes the place of ``path`` if the block succeeds.

    After an error, Ctrl-C or a full disk, whatever stood at ``path`` is untouched and nothing is
    left behind. The temporary path has the same name as ``path``, for writers that go by suffix.
    Whoever cannot read one of the ``sources``, which are files and folders, cannot read the result.
    """
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file to write.")
    if target.exists() and not target.is_file():
        # Devices and pipes, such as /dev/stdout, are written to and never replaced.
        yield target
        return
    target = target.resolve()  # A link keeps pointing at the new file.
    if target.exists():
        _require_replaceable(target, kind)
    folder = target.with_name(f".gramian-{secrets.token_hex(4)}")
    try:
        # On Windows, a mode of exactly 0o700 gives rights that a file keeps when it is moved out.
        folder.mkdir(0o700 | stat.S_ISVTX)
    except OSError as error:
        raise type(error)(f"Cannot write {path}: {error.strerror} ({target.parent}).") from None
    try:
        yield (temporary := folder / Path(path).name)
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        made = temporary.stat()
        mode = stat.S_IMODE((target.stat() if target.exists() else made).st_mode)
        for source in sources:
            mode &= _allowed(source, made.st_gid)
        temporary.chmod(mode)
        temporary.replace(target)
    finally:
        shutil.rmtree(folder)


def _require_replaceable(target: Path, kind: Kind) -> None:
    try:
        with target.open("r+b") as file:
            head = file.read(_HEAD)
    except PermissionError:
        raise PermissionError(
            f"Cannot replace {target}: it is read-only, or open in another program."
        ) from None
    if head and target.suffix.lower() not in kind.suffixes and not re.match(kind.start, head):
        raise ValueError(
            f"{target} exists and is not {kind.name}, so it was not replaced. Choose another "
            "name, or delete it first."
        )


def _allowed(source: os.stat_result, group: int) -> int:
    """The permissions that a file of this group may have."""
    access = 0o1 if stat.S_ISDIR(source.st_mode) else 0o4
    if source.st_mode & access:
        return 0o777
    return 0o770 if source.st_mode & access << 3 and source.st_gid == group else 0o700
