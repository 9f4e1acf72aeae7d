"""The container of a model file: a zip of one JSON manifest and numbered `.npy` arrays."""

from __future__ import annotations

import functools
import hashlib
import io
import json
import math
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

MAX_MANIFEST_BYTES = 32 * 10**6
# Each list or object takes two bytes of text, but a hundred of memory.
MAX_BRACKETS = 10**6
# A file unpacks to at most this many times its size, so a small one cannot exhaust the memory.
MAX_EXPANSION = 50
# Booleans, integers, floats, durations, dates, and strings of a fixed width.
PLAIN_KINDS = "biufmMUS"

_MANIFEST = "manifest.json"
_CHECKSUM = "checksum"
_VERSION_1 = np.lib.format.magic(1, 0)
_CHUNK = 2**22
# No bytes back the other axes of an empty array, so the file's size does not limit them.
_LONGEST_EMPTY_AXIS = 10**7


def write_archive(path: Path, manifest: dict[str, Any], arrays: Sequence[NDArray[Any]]) -> None:
    """Write the zip; the same contents always give the same bytes."""
    text = json.dumps(manifest, allow_nan=False, separators=(",", ":")).encode()
    for compression in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
        with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
            with archive.open(_MANIFEST, "w") as member:
                member.write(text)
            for number, array in enumerate(arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)
            checksum = _checksum(archive)
            with archive.open(_CHECKSUM, "w") as member:
                member.write(checksum)
        if not _expands_too_far(archive, path.stat().st_size):
            return


def _checksum(archive: zipfile.ZipFile) -> bytes:
    """Reading a member checks its CRC. This checks the CRCs, which a zip tool would renew."""
    lines = [f"{m.filename} {m.CRC}\n" for m in archive.infolist() if m.filename != _CHECKSUM]
    return hashlib.sha256("".join(sorted(lines)).encode()).hexdigest().encode()


def _expands_too_far(archive: zipfile.ZipFile, size: int) -> bool:
    return sum(member.file_size for member in archive.infolist()) > MAX_EXPANSION * size


@functools.lru_cache(64)
def _header(text: bytes) -> Any:
    """Parsing it takes longer than reading a column does, and a table's columns share theirs."""
    return np.lib.format.read_array_header_1_0(io.BytesIO(text))


class Archive:
    """Reads the members of an open file. It allocates nothing that the file's size cannot back."""

    def __init__(self, file: BinaryIO) -> None:
        self.size = file.seek(0, 2)
        if not zipfile.is_zipfile(file):
            raise ValueError("it is not a Gramian model file, or it is cut short.")
        self._zip = zipfile.ZipFile(file)
        self._unread = {member.filename: member for member in self._zip.infolist()}
        if _MANIFEST not in self._unread:
            raise ValueError("it is a zip, but not a Gramian model file.")
        if _expands_too_far(self._zip, self.size):
            raise ValueError(f"it would unpack to more than {MAX_EXPANSION} times its size.")

    def _claim(self, name: str) -> zipfile.ZipInfo:
        if name not in self._unread:
            raise ValueError(f"its member {name} is missing, or is used twice.")
        member = self._unread.pop(name)
        # Only these two are unpacked in pieces of a known size.
        if member.compress_type not in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
            raise ValueError(f"its member {name} is neither stored nor deflated.")
        return member

    def manifest(self) -> Any:
        member = self._claim(_MANIFEST)
        if member.file_size > MAX_MANIFEST_BYTES:
            raise ValueError(f"its manifest exceeds {MAX_MANIFEST_BYTES:,} bytes.")
        with self._zip.open(member) as stream:
            text = stream.read(member.file_size)
        if text.count(b"[") + text.count(b"{") > MAX_BRACKETS:
            raise ValueError(f"its manifest has more than {MAX_BRACKETS:,} lists and objects.")
        return json.loads(text)

    def require_unaltered(self) -> None:
        with self._zip.open(self._claim(_CHECKSUM)) as stream:
            if stream.read(100) != _checksum(self._zip):
                raise ValueError("it was altered after it was saved: its checksum does not match.")

    def array(self, number: int) -> NDArray[Any]:
        """A new, writable array in this machine's byte order."""
        member = self._claim(f"{number}.npy")
        with self._zip.open(member) as stream:
            if stream.read(len(_VERSION_1)) != _VERSION_1:
                raise ValueError(f"{member.filename} is not in version 1.0 of NumPy's format.")
            length = stream.read(2)
            shape, fortran, dtype = _header(length + stream.read(int.from_bytes(length, "little")))
            if dtype.kind not in PLAIN_KINDS or not dtype.itemsize:
                raise ValueError(f"{member.filename} holds {dtype}, which is not plain data.")
            size = math.prod(shape) * dtype.itemsize
            if size != member.file_size - stream.tell() or (
                not size and math.prod(filter(None, shape)) > _LONGEST_EMPTY_AXIS
            ):
                raise ValueError(f"the shape of {member.filename} does not match its size.")
            data = bytearray()
            while chunk := stream.read(_CHUNK):
                data += chunk
        array = np.frombuffer(data, dtype).astype(dtype.newbyteorder("="), copy=False)
        if dtype.kind in "Ub":
            codes = array.view(np.uint32 if dtype.kind == "U" else np.uint8)
            if codes.max(initial=0) > (sys.maxunicode if dtype.kind == "U" else 1):
                raise ValueError(f"{member.filename} holds values that {dtype} does not have.")
        return array.reshape(shape, order="F" if fortran else "C")


def is_model(path: Path) -> bool:
    """Whether the file is meant as a model. A workbook is a zip archive too."""
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return path.suffix == ".gram"
    with zipfile.ZipFile(path) as archive:
        return _MANIFEST in archive.namelist()
