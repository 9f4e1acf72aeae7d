"""A kernel's free parameters as one vector that an optimiser can move."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logit

from gramian.kernels import Constant, Kernel
from gramian.kernels.algebra import Product, Scaled, Sum
from gramian.kernels.wrappers import On
from gramian.runtime import Floats

# An error in a period grows with every cycle, so it takes far smaller steps than a lengthscale.
_PERIOD_UNIT = 0.01
# No theta leaves the end of a range, so a search starts this share of the way in.
_INSET = 0.1


class Parameters:
    """Theta is 0 at the start, and every theta gives a kernel within the declared ranges.

    A number's distance from the one end of its range grows as exp(unit * theta). Without a range,
    0 is that end, so the number keeps its sign. Between two ends it follows a logistic curve. An
    entry of a matrix has no sign to keep, and moves by theta times the size of a typical entry.

    Attributes:
        kernel: The start, in which every term of a sum has been given a weight.
        free: The names of the parameters that move.
        size: The length of theta.
        owners: For each entry of theta, the name of its parameter.
    """

    def __init__(self, kernel: Kernel, fixed: Iterable[str] = ()) -> None:
        held = {fixed} if isinstance(fixed, str) else set(fixed)
        named = kernel._slots()
        if unknown := held - {*named, *(field for _, field in named.values()), "weight"}:
            raise ValueError(
                f"{kernel} has no parameter {min(unknown)!r} to hold fixed. Its parameters: "
                f"{', '.join(named) or 'none'}."
            )
        moves = (slot.learnable and not held & {name, slot.field} for name, slot in named.items())
        self.kernel, flags = _with_weights(kernel, moves, "weight" not in held)
        values = self.kernel.get_params()
        self.free = [name for name, flag in zip(values, flags, strict=True) if flag]
        named = self.kernel._slots()
        self._learnable = {name: values[name] for name, slot in named.items() if slot.learnable}
        self._shapes = [np.shape(values[name]) for name in self.free]
        self._start = _flat(values[name] for name in self.free)
        self._units = _flat(_units(name, np.asarray(values[name])) for name in self.free)
        self._added = _flat(np.full(shape, len(shape) == 2) for shape in self._shapes) > 0
        self._ends = np.cumsum([math.prod(shape) for shape in self._shapes], dtype=np.intp)
        self.size = len(self._start)
        self.owners = np.repeat(self.free, np.diff(self._ends, prepend=0)).tolist()
        ends = np.reshape([named[name].range.ends for name in self.free], (-1, 2))
        self._low, self._high = ends.repeat(np.diff(self._ends, prepend=0), axis=0).T
        self._place_in_ranges()

    def _place_in_ranges(self) -> None:
        has_low, has_high = np.isfinite([self._low, self._high])
        self._origin = np.where(has_low, self._low, np.where(has_high, self._high, 0))
        self._between = np.flatnonzero(has_low & has_high)
        self._width = (self._high - self._low)[self._between]
        self._reach = self._start - self._origin
        shares = self._reach[self._between] / self._width
        self._odds = logit(np.select([shares <= 0, shares >= 1], [_INSET, 1 - _INSET], shares))
        # A weight of 0 stays 0 by this rule too.
        inset = _INSET * np.abs(self._origin) * np.where(has_low, 1, -1)
        self._reach = np.where(self._reach, self._reach, inset)

    def at(self, theta: Floats) -> Kernel:
        return self.kernel.replace(**dict(zip(self._learnable, self.values(theta), strict=True)))

    def values(self, theta: Floats) -> list[Any]:
        """Of each of the kernel's learnable parameters, free or not."""
        pieces = np.split(self._values(theta)[0], self._ends)
        free = zip(self.free, pieces, self._shapes, strict=False)
        moved = {name: own.reshape(shape)[()] for name, own, shape in free}
        return list((self._learnable | moved).values())

    def chain(self, theta: Floats, derivatives: Sequence[Any]) -> Floats:
        """The gradient by theta, from that by each of the kernel's learnable parameters."""
        by_name = dict(zip(self._learnable, derivatives, strict=True))
        slopes = _flat(by_name[name] for name in self.free) * self._units
        return np.asarray(slopes * self._values(theta)[1])

    def _values(self, theta: Floats) -> tuple[Floats, Floats]:
        """The free numbers, and their derivatives by unit * theta."""
        moves = self._units * theta
        slopes = np.where(self._added, 1, self._reach * np.exp(moves * ~self._added))
        values = np.where(self._added, self._start + moves, self._origin + slopes)
        if len(between := self._between):
            shares = expit(self._odds + moves[between])
            values[between] = self._low[between] + self._width * shares
            slopes[between] = self._width * shares * (1 - shares)
        return values.clip(self._low, self._high), slopes


def _units(name: str, value: Floats) -> Floats:
    if value.ndim == 2:
        return np.full(value.shape, np.sqrt(np.square(value).mean()))
    return np.full(value.shape, _PERIOD_UNIT if name.startswith("period") else 1.0)


def _flat(values: Iterable[Any]) -> Floats:
    return np.concatenate([np.zeros(0), *map(np.ravel, values)])


def _with_weights(kernel: Kernel, moves: Iterator[bool], add: bool) -> tuple[Kernel, list[bool]]:
    """The kernel with weighted terms, and whether each of its parameters moves."""
    flags, terms = [next(moves) for _ in kernel._own_fields()], []
    for part in kernel._parts:
        weighted, inner = _with_weights(part, moves, add)
        if add and isinstance(kernel, Sum) and not _has_weight(part):
            weighted, inner = Scaled(1.0, weighted), [True, *inner]
        terms.append(weighted)
        flags += inner
    return kernel._with_parts(terms), flags


def _has_weight(kernel: Kernel) -> bool:
    if isinstance(kernel, Product | On):
        return any(map(_has_weight, kernel._parts))
    return isinstance(kernel, Scaled | Constant)
