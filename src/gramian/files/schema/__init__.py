"""What a model file may hold: each type, its fields, and the steps from older formats."""

from __future__ import annotations

from gramian.files.schema.stored import FORMAT
from gramian.files.schema.types import TYPES

_NAMES = {stored.path: name for name, stored in TYPES.items()}

__all__ = ["FORMAT", "TYPES", "stored_name"]


def stored_name(value: object) -> str | None:
    return _NAMES.get(f"{type(value).__module__}.{type(value).__qualname__}")
