"""The types that a model file may hold, by the name that it gives them. No other is ever built."""

from __future__ import annotations

from gramian.files.schema import auto, data, decisions, learning, machines, ridge
from gramian.files.schema.stored import FORMAT, Record

TYPES: dict[str, Record] = {
    name: stored
    for part in (data, ridge, machines, learning, auto, decisions)
    for name, stored in part.TYPES.items()
}
_NAMES = {stored.path: name for name, stored in TYPES.items()}

__all__ = ["FORMAT", "TYPES", "stored_name"]


def stored_name(value: object) -> str | None:
    return _NAMES.get(f"{type(value).__module__}.{type(value).__qualname__}")
