"""Columns that may move the prediction one way only.

Such a column leaves the default kernel's terms, and enters through a `Linear` term on a few ramps,
each of which rises in the direction asked for. The model is then monotone wherever no ramp has a
negative weight. Ramps that get one are taken out and the model is solved again, as isotonic
regression pools adjacent violators. What remains is an ordinary kernel, under any estimator.
"""

from __future__ import annotations

import numbers
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gramian.data.cautions import warn
from gramian.data.features import Feature, spaced
from gramian.data.table import Table, find_column
from gramian.data.words import listed
from gramian.kernels import Constant, Kernel, Linear
from gramian.kernels.structured.tables import Encoder
from gramian.kernels.wrappers import On
from gramian.runtime import Floats

_RAMPS = 10
# A column's ramps together then vary about as much as a scaled number does.
_HEIGHT = 0.5


def with_ramps(encoder: Encoder, monotone: Any, cleaned: Table) -> Encoder:
    """Each column that `monotone` names keeps only its ramps, and whether it is missing."""
    if not (signs := _signs(encoder, monotone)):
        return encoder
    # Effect curves read a column's range from "raw", which the default kernel does not read.
    kept = [f for f in encoder.features if f.source not in signs or f.view in ("raw", "missing")]
    ramps = [ramp for name in signs for ramp in _ramps(name, signs[name], cleaned.column(name))]
    encoder = encoder.only(feature.name for feature in kept)
    return replace(encoder, features=(*encoder.features, *ramps))


def _signs(encoder: Encoder, monotone: Any) -> dict[str, int]:
    if monotone is None:
        return {}
    if not isinstance(monotone, Mapping):
        raise ValueError(f'monotone must be a dict such as {{"income": -1}}, not {monotone!r}.')
    kinds, signs = {column.name: column.kind for column in encoder.columns}, {}
    for key, sign in monotone.items():
        name = find_column(str(key), kinds)
        if not (isinstance(sign, numbers.Real) and sign in (-1, 0, 1)):
            raise ValueError(
                f"The direction of {name!r} must be 1 (rising) or -1 (falling), not {sign!r}."
            )
        # The model does not read a constant column at all, which is monotone too.
        if not sign or kinds[name] == "constant":
            continue
        if kinds[name] not in ("number", "boolean", "date"):
            raise ValueError(
                f"{name!r} cannot be monotone: its kind is {kinds[name]}, and only numbers, "
                "booleans and dates have an order. If its values do, replace them with numbers."
            )
        if any(feature.source == name for feature in encoder.features):
            signs[name] = 1 if sign == 1 else -1
    return signs


def _ramps(name: str, sign: int, values: Floats) -> Iterator[Feature]:
    """Each is 0 at the median, which thus stands in for a missing value."""
    present = np.sort(values[~np.isnan(values)])
    knots = spaced(present, _RAMPS + 1)
    if len(knots) <= _RAMPS:  # Some value fills many rows, and the others need knots too.
        knots = np.union1d(knots, spaced(np.unique(present), _RAMPS + 3 - len(knots)))
    for place in range(len(knots) - 1):
        ends, heights = knots[place : place + 2], np.array([0, sign * _HEIGHT])
        heights -= np.interp(present[len(present) // 2], ends, heights)
        yield Feature(f"{name}:ramp{place + 1}", name, "ramp", np.array([ends, heights]))


def columns_of(features: Iterable[Feature]) -> set[str]:
    """The monotone columns among their sources. No other term may read those, even raw."""
    return {feature.source for feature in features if feature.view == "ramp"}


def ramp_terms(encoder: Encoder) -> list[Kernel]:
    """One for each monotone column."""
    names: dict[str, list[str]] = {}
    for feature in encoder.features:
        if feature.view == "ramp":
            names.setdefault(feature.source, []).append(feature.name)
    return [1.0 * Linear().on(own) for own in names.values()]


def beside(encoder: Encoder, given: Kernel) -> Kernel:
    """A user's kernel on the other columns, plus the ramps if there are any."""
    if not (ramps := ramp_terms(encoder)):
        return encoder.kernel_for(given)
    sources = columns_of(encoder.features)
    others = [f.name for f in encoder.features if f.source not in sources or f.view == "missing"]
    unread = [replace(c, kind="constant") if c.name in sources else c for c in encoder.columns]
    kernel = replace(encoder.only(others), columns=tuple(unread)).kernel_for(given)
    return sum(ramps, kernel)


def violators(encoder: Encoder, estimator: Any, scores: Any) -> list[str]:
    """The ramps along which a fitted estimator's last score falls. It is linear in each."""
    ramps = [f.name for f in encoder.read_by(estimator.kernel) if f.view == "ramp"]
    if not ramps:
        return []
    rows = estimator.function_.centers[np.zeros(len(ramps) + 1, np.intp)]
    raised = dict(zip(ramps, np.eye(len(ramps) + 1)[1:], strict=True))
    found = scores(estimator, Table({**rows.columns, **raised})).reshape(len(rows), -1)[:, -1]
    return [name for name, score in zip(ramps, found[1:], strict=True) if score < found[0]]


def warn_of_flat(encoder: Encoder, estimator: Any) -> None:
    """No ramp is left of a column whose direction was given the wrong way round."""
    if flat := sorted(columns_of(encoder.features) - columns_of(encoder.read_by(estimator.kernel))):
        order = " For classes, it is that of the class that sorts last." * is_classifier(estimator)
        warn(
            f"The model ignores {listed(flat)}, since the rows go against its monotone direction. "
            f"Check the sign.{order}"
        )


def without(kernel: Kernel, features: Collection[str]) -> Kernel:
    if isinstance(kernel, On):
        kept = [name for name in kernel.columns if name not in features]
        # The intercept takes up a constant.
        return replace(kernel, columns=tuple(kept)) if kept else Constant()
    parts = [without(part, features) for part in kernel._parts]
    return kernel._with_parts(parts) if parts else kernel
