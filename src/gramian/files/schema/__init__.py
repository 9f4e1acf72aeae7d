"""Every type that a model file may hold, under the name that it gives it. No other is ever built.

Each module here lists the types of one part of the library, with their steps from older formats.
"""

from __future__ import annotations

from gramian.files.schema import auto, bounds, classifier, data, estimators, parts, regressor, svm
from gramian.files.schema.stored import FORMAT, Record

TYPES: dict[str, Record] = {
    name: stored
    for table in (data, parts, bounds, estimators, svm, auto, classifier, regressor)
    for name, stored in table.TYPES.items()
}
_NAMES = {stored.path: name for name, stored in TYPES.items()}
_FORMER = {stored.formerly: stored for stored in TYPES.values() if stored.formerly}

__all__ = ["FORMAT", "TYPES", "stored_name", "stored_type"]


def stored_name(value: object) -> str | None:
    return _NAMES.get(f"{type(value).__module__}.{type(value).__qualname__}")


def stored_type(name: str, written_in: int) -> Record | None:
    """The type that a file of this format means by the name."""
    return _FORMER[name] if written_in < FORMAT and name in _FORMER else TYPES.get(name)
