"""A kernel's free parameters as one vector that an optimiser can move."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gramian.kernels import Constant, Kernel
from gramian.kernels.algebra import Product, Scaled, Sum
from gramian.kernels.wrappers import On
from gramian.runtime import Floats

# An error in a period grows with every cycle, so it takes far smaller steps than a lengthscale.
_PERIOD_UNIT = 0.01


class Parameters:
    """Each free number is its starting value times exp(unit * theta), so it keeps its sign.

    An entry of a matrix has no sign to keep. It moves by theta times the size of a typical entry.

    Attributes:
        kernel: The start, in which every term of a sum has been given a weight.
        free: The names of the parameters that move.
        size: The length of theta.
    """

    def __init__(self, kernel: Kernel, fixed: Iterable[str] = ()) -> None:
        held = {fixed} if isinstance(fixed, str) else set(fixed)
        named = kernel._named()
        if unknown := held - {*named, *(field for _, field in named.values()), "weight"}:
            raise ValueError(
                f"{kernel} has no parameter {min(unknown)!r} to hold fixed. Its parameters: "
                f"{', '.join(named) or 'none'}."
            )
        moves = (
            field in node._learnable and not held & {name, field}
            for name, (node, field) in named.items()
        )
        self.kernel, flags = _with_weights(kernel, moves, "weight" not in held)
        values = self.kernel.get_params()
        self.free = [name for name, flag in zip(values, flags, strict=True) if flag]
        self._learnable = self.kernel._learnable_names()
        self._shapes = [np.shape(values[name]) for name in self.free]
        self._start = _flat(values[name] for name in self.free)
        self._units = _flat(_units(name, np.asarray(values[name])) for name in self.free)
        self._added = _flat(np.full(shape, len(shape) == 2) for shape in self._shapes) > 0
        self._ends = np.cumsum([math.prod(shape) for shape in self._shapes], dtype=np.intp)
        self.size = len(self._start)

    def at(self, theta: Floats) -> Kernel:
        pieces = zip(
            self.free, np.split(self._values(theta), self._ends), self._shapes, strict=False
        )
        return self.kernel.replace(**{name: own.reshape(shape)[()] for name, own, shape in pieces})

    def chain(self, theta: Floats, derivatives: Sequence[Any]) -> Floats:
        """The gradient by theta, from that by each of the kernel's learnable parameters."""
        by_name = dict(zip(self._learnable, derivatives, strict=True))
        slopes = _flat(by_name[name] for name in self.free) * self._units
        return np.asarray(slopes * np.where(self._added, 1, self._values(theta)))

    def _values(self, theta: Floats) -> Floats:
        moves = self._units * theta
        return np.where(
            self._added, self._start + moves, self._start * np.exp(moves * ~self._added)
        )


def _units(name: str, value: Floats) -> Floats:
    if value.ndim == 2:
        return np.full(value.shape, np.sqrt(np.square(value).mean()))
    return np.full(value.shape, _PERIOD_UNIT if name.startswith("period") else 1.0)


def _flat(values: Iterable[Any]) -> Floats:
    return np.concatenate([np.zeros(0), *map(np.ravel, values)])


def _with_weights(kernel: Kernel, moves: Iterator[bool], add: bool) -> tuple[Kernel, list[bool]]:
    """The kernel with weighted terms, and whether each of its parameters moves."""
    flags, parts = [next(moves) for _ in kernel._own_fields()], []
    for part in kernel._parts:
        weighted, inner = _with_weights(part, moves, add)
        if add and isinstance(kernel, Sum) and not _has_weight(part):
            weighted, inner = Scaled(1.0, weighted), [True, *inner]
        parts.append(weighted)
        flags += inner
    return kernel._with_parts(parts), flags


def _has_weight(kernel: Kernel) -> bool:
    if isinstance(kernel, Product | On):
        return any(map(_has_weight, kernel._parts))
    return isinstance(kernel, Scaled | Constant)
