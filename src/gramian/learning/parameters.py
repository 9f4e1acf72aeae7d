"""A kernel's free parameters as one vector that an optimiser can move."""

from __future__ import annotations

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
        self._units = _flat(
            np.full(shape, _PERIOD_UNIT if name.startswith("period") else 1.0)
            for name, shape in zip(self.free, self._shapes, strict=True)
        )
        self.size = len(self._start)

    def at(self, theta: Floats) -> Kernel:
        numbers = iter(self._values(theta).tolist())
        changes = {
            name: [next(numbers) for _ in range(shape[0])] if shape else next(numbers)
            for name, shape in zip(self.free, self._shapes, strict=True)
        }
        return self.kernel.replace(**changes)

    def chain(self, theta: Floats, derivatives: Sequence[Any]) -> Floats:
        """The gradient by theta, from that by each of the kernel's learnable parameters."""
        by_name = dict(zip(self._learnable, derivatives, strict=True))
        return _flat(by_name[name] for name in self.free) * self._values(theta) * self._units

    def _values(self, theta: Floats) -> Floats:
        return np.asarray(self._start * np.exp(self._units * theta))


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
