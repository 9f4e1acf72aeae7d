"""Cutting work into pieces."""

from __future__ import annotations


def spans(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
