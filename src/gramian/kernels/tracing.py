"""A kernel as a sum of formulas, from which its compiled, one-row and ONNX forms are all made."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gramian.compiler.formulas import Formula, Traced, Untraceable, applied
from gramian.kernels.algebra import Combination, Entrywise, Sum
from gramian.kernels.base import Kernel
from gramian.kernels.fingerprints import Overlap
from gramian.kernels.inner import Constant
from gramian.kernels.metric import MetricKernel
from gramian.kernels.wrappers import Normalized, View

# Nested powers can make a formula exponentially longer than its kernel's text.
_MOST_OPERATIONS = 10**6

# From a kernel's points to those of one of its nodes: the position of a part at each level.
Path = tuple[int, ...]


class Leaf(NamedTuple):
    """A node that gives a formula some inputs. That of `Normalized` is 1 / sqrt(k(x, x) k(z, z)).

    Attributes:
        views: What is done to the rows before the node sees them, outermost first.
        slot: The place, among all the learnable parameters, of the first that acts on its inputs.
        inner: For `Normalized`, the formula of k.
    """

    kernel: MetricKernel | Normalized
    path: Path
    views: tuple[View, ...]
    slot: int
    inner: Formula = ()


class Summand:
    """One term of a kernel's outermost sum, traced.

    Attributes:
        formula: None if some node has none, as a kernel on strings or a user's function.
        size: The number of operations in the formula.
        leaves: What gives its inputs, in their order.
        weights: The values of its weights, and `slots` their places among the learnable parameters.
    """

    def __init__(self, kernel: Kernel, path: Path, slots: Iterator[int]) -> None:
        self.kernel, self.path, self._slots, self._inputs = kernel, path, slots, itertools.count()
        self.leaves: list[Leaf] = []
        self.weights: list[float] = []
        self.slots: list[int] = []
        self.formula: Formula | None = None
        try:
            value = self._trace(kernel, path, ())
        except Untraceable:
            return
        self.size = value.size
        self.formula = value.formula if value.size < _MOST_OPERATIONS else None

    def _trace(self, kernel: Kernel, path: Path, views: tuple[View, ...]) -> Traced:
        slots = [next(self._slots) for _ in kernel._learnable]
        if isinstance(kernel, View):
            return self._trace(kernel.kernel, path, (*views, kernel))
        if isinstance(kernel, Constant):
            return self._weights([kernel.value], slots)[0]
        parts = [self._trace(part, (*path, i), views) for i, part in enumerate(kernel._parts)]
        if isinstance(kernel, Normalized):
            self.leaves.append(Leaf(kernel, path, views, 0, parts[0].formula))
            return parts[0] * Traced(("input", next(self._inputs)))
        if isinstance(kernel, MetricKernel | Entrywise) and kernel._formula:
            weights = self._weights(kernel._weights, slots)
            if isinstance(kernel, MetricKernel):
                self.leaves.append(Leaf(kernel, path, views, (*slots, 0)[len(weights)]))
                count = 2 if isinstance(kernel, Overlap) else 1
                parts = [Traced(("input", next(self._inputs))) for _ in range(count)]
            return applied(kernel._formula, *parts, weights=weights)
        if isinstance(kernel, Combination):
            return _in_pairs(kernel, parts)
        raise Untraceable

    def _weights(self, values: Any, slots: list[int]) -> list[Traced]:
        first = len(self.weights)
        self.weights += values
        self.slots += slots[: len(values)]
        return [Traced(("weight", index)) for index in range(first, len(self.weights))]


def summands(kernel: Kernel) -> list[Summand]:
    slots = itertools.count()
    return [Summand(term, path, slots) for term, path in _terms(kernel, ())]


def _terms(kernel: Kernel, path: Path) -> Iterator[tuple[Kernel, Path]]:
    if type(kernel) is Sum:
        for index, part in enumerate(kernel.kernels):
            yield from _terms(part, (*path, index))
    elif isinstance(kernel, View) and len(inner := list(_terms(kernel.kernel, path))) > 1:
        yield from ((kernel._with_parts([term]), place) for term, place in inner)
    else:
        yield kernel, path


def _in_pairs(chain: Combination, parts: list[Traced]) -> Traced:
    """Joined one by one, a long chain would nest deeper than Python can recurse."""
    if len(parts) == 1:
        return parts[0]
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    joined: Traced = chain._combine(map(functools.partial(_in_pairs, chain), halves), np)
    return joined
