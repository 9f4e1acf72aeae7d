"""The steps that bring a type's fields from older formats. Each names the format it leads to.

A step sees the values inside the fields already built, in their present form.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

Fields = dict[str, Any]


class Step(NamedTuple):
    to: int
    apply: Callable[[Fields], Fields]


def is_fitted(fields: Fields) -> bool:
    return "plan_" in fields


def add(to: int, /, **values: Any) -> Step:
    """New fields, with the values that keep the old behaviour."""
    return Step(to, lambda fields: copy.deepcopy(values) | fields)


def rename(to: int, /, **new: str) -> Step:
    return Step(to, lambda fields: {new.get(name, name): v for name, v in fields.items()})


def drop(to: int, *names: str) -> Step:
    return Step(to, lambda fields: {name: v for name, v in fields.items() if name not in names})


def when_fitted(to: int, apply: Callable[[Fields], Fields]) -> Step:
    """A step that computes with an estimator's fitted fields, and passes over an unfitted one."""
    return Step(to, lambda fields: apply(fields) if is_fitted(fields) else fields)
