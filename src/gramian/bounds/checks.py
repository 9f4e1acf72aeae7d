"""Checked arguments. A bound computed from nonsense would still look like a bound."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.runtime import Floats, Indices
from gramian.runtime.arguments import whole


def count(name: str, value: Any, low: int = 1, high: int = 2**53) -> int:
    return whole(name, value, low, high)


def vector(name: str, values: Any) -> Floats:
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != 1:
        raise ValueError(f"{name} must be a flat list of numbers, but has shape {array.shape}.")
    if np.isnan(array).any():
        raise ValueError(f"{name} contains NaN, at position {np.isnan(array).argmax()}.")
    return array


def unit_losses(losses: Any) -> Floats:
    values = vector("losses", losses)
    if not len(values) or values.min() < 0 or values.max() > 1:
        raise ValueError("Give one or more losses from 0 to 1: clip and rescale larger ones.")
    return values


def labels(name: str, values: Any) -> NDArray[Any]:
    """Labels as Python objects, so that 1 equals 1.0 and differs from "1"."""
    array = np.asarray(values, dtype=object)
    if any(_is_missing(label) for label in set(array.ravel().tolist())):
        raise ValueError(f"{name} has missing values. Drop those rows, or fill them in.")
    return array


def _is_missing(label: object) -> bool:
    missing = not isinstance(label, str | numbers.Integral) and str(label) in ("nan", "NaT", "<NA>")
    return label is None or missing


def group_codes(groups: Any, rows: int) -> Indices:
    """The groups, numbered from 0 without holes."""
    names = labels("groups", groups)
    if names.shape != (rows,):
        raise ValueError(f"groups needs one name for each of {rows} rows, not shape {names.shape}.")
    codes: dict[object, int] = {}
    return np.array([codes.setdefault(name, len(codes)) for name in names], dtype=np.intp)


def group_means(values: NDArray[Any], codes: Indices) -> Floats:
    """The mean in each group that has a row."""
    sizes = np.bincount(codes)
    return np.asarray(np.bincount(codes, weights=values)[sizes > 0] / sizes[sizes > 0])
