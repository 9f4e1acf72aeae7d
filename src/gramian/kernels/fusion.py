"""A kernel as a sum of formulas of distances, which a back end can work out in one pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gramian.compiler.distances import Term
from gramian.compiler.formulas import Traced, Untraceable, applied, finished
from gramian.kernels.algebra import Combination, Scaled, Sum
from gramian.kernels.base import Kernel
from gramian.kernels.distance import DistanceKernel
from gramian.kernels.inner import Constant
from gramian.kernels.points import Points
from gramian.kernels.wrappers import View
from gramian.runtime import Array, Arrays, Indices


class _Leaf(NamedTuple):
    """A kernel of one distance, and the place of its first parameter among all the learnable."""

    kernel: DistanceKernel
    a: Points
    b: Points
    slot: int


class Fusion:
    """The terms of k(a, b), and the way back from their derivatives to the kernel's.

    Raises:
        Untraceable: Some part of the kernel is no formula of a distance between dense rows.
    """

    def __init__(self, kernel: Kernel, a: Points, b: Points) -> None:
        self._leaves: list[_Leaf] = []
        self._weight_slots: list[int] = []
        self._slots = 0
        self.terms = [self._term(*summand) for summand in _summands(kernel, a, b)]

    def _term(self, kernel: Kernel, a: Points, b: Points) -> Term:
        leaves: list[_Leaf] = []
        weights: list[float] = []
        formula = finished(self._trace(kernel, a, b, leaves, weights))
        self._leaves += leaves
        distances = [leaf.kernel._distance(leaf.a, leaf.b) for leaf in leaves]
        refusal = next(filter(None, (leaf.kernel._refusal for leaf in leaves)), None)
        return Term(formula, distances, weights, refusal)

    def _trace(
        self, kernel: Kernel, a: Points, b: Points, leaves: list[_Leaf], weights: list[float]
    ) -> Traced:
        """The formula, whose inputs and weights are added to these lists."""
        slot = self._slots
        self._slots += len(kernel._learnable)
        if isinstance(kernel, View):
            return self._trace(kernel.kernel, a, b, leaves, weights)
        if isinstance(kernel, Scaled | Constant):
            weight = Traced(("weight", len(weights)))
            weights.append(kernel.weight if isinstance(kernel, Scaled) else kernel.value)
            self._weight_slots.append(slot)
            if isinstance(kernel, Constant):
                return weight
            return self._trace(kernel.kernel, a.parts[0], b.parts[0], leaves, weights) * weight
        if isinstance(kernel, Combination):
            parts = zip(kernel._parts, a.parts, b.parts, strict=True)
            value: Traced = kernel._combine(self._trace(*part, leaves, weights) for part in parts)
            return value
        if not isinstance(kernel, DistanceKernel) or not kernel._formula or b.shared.sparse:
            raise Untraceable
        leaves.append(_Leaf(kernel, a, b, slot))
        return applied(kernel._formula, Traced(("input", len(leaves) - 1)))

    @property
    def differentiable(self) -> bool:
        """Whether every parameter is a weight, or acts through a distance."""
        return not any(leaf.kernel._profile_is_learned for leaf in self._leaves)

    @property
    def needing_slopes(self) -> list[int]:
        """The distances whose parameters are more than a factor for each axis."""
        return [index for index, leaf in enumerate(self._leaves) if leaf.kernel._reads_slopes]

    def gradient(
        self,
        by_weight: Sequence[float],
        by_distance: Sequence[Array],
        place: tuple[Indices, Indices],
        arrays: Arrays,
    ) -> list[Any]:
        """From each distance's sums by axis or, if it needs them, its slopes at this place."""
        found: list[Any] = [None] * self._slots
        for slot, value in zip(self._weight_slots, by_weight, strict=True):
            found[slot] = value
        for (kernel, a, b, slot), given in zip(self._leaves, by_distance, strict=True):
            if kernel._reads_slopes:
                own = kernel._chain(a[place[0]], b[place[1]], given, arrays)
            else:
                own = [kernel._by_lengthscale(kernel._metric.degree * given)]
            found[slot : slot + len(own)] = own
        return found


def _summands(kernel: Kernel, a: Points, b: Points) -> Iterator[tuple[Kernel, Points, Points]]:
    if isinstance(kernel, View):
        yield from _summands(kernel.kernel, a, b)
    elif isinstance(kernel, Sum):
        for part in zip(kernel.kernels, a.parts, b.parts, strict=True):
            yield from _summands(*part)
    else:
        yield kernel, a, b
