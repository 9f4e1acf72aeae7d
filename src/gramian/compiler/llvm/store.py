"""Machine code that is kept on disk, since compiling it takes an Auto fit about a second."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path


def kept(recipe: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gave in any process for this `recipe`, which must have all that it depends on.

    A file starts with the digest of the rest, so one that is damaged or half-written is made anew.
    """
    name = _digest(recipe.encode()).hex()
    with contextlib.suppress(OSError, RuntimeError):
        stored = (_folder() / name).read_bytes()
        if stored[:32] == _digest(stored[32:]):
            return stored[32:]
    code = make()
    with contextlib.suppress(OSError, RuntimeError):
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        (_folder() / name).write_bytes(_digest(code) + code)
    return code


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gramian"
