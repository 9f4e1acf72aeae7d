"""Traced summands on two sets of points: what a back end works out in one pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gramian.compiler.distances import PRODUCT, Distance, Side, Term
from gramian.compiler.formulas import LARGEST
from gramian.kernels.distance import DistanceKernel, MappedDistanceKernel
from gramian.kernels.metric import MetricKernel
from gramian.kernels.points import Points
from gramian.kernels.radial import Radial
from gramian.kernels.tracing import Leaf, Path, Summand
from gramian.runtime import Array, Arrays, Indices


def compiles(summand: Summand, anchor: Points) -> bool:
    """Whether it is a short formula, on rows that are dense."""
    if not summand.formula or summand.size > LARGEST:
        return False
    measured = (leaf for leaf in summand.leaves if isinstance(leaf.kernel, MetricKernel))
    return not any(part_at(anchor, leaf.path).shared.sparse for leaf in measured)


def part_at(points: Points, path: Path) -> Points:
    for index in path:
        points = points.parts[index]
    return points


class Fusion:
    """The terms of k(a, b), and the way back from their derivatives to the kernel's.

    Attributes:
        idle: The distances, counted through all terms, that have no parameters.
        needing_slopes: Those whose parameters are more than a factor for each axis.
    """

    def __init__(self, summands: Sequence[Summand], a: Points, b: Points) -> None:
        self._summands, self._a, self._b = summands, a, b
        self._sources: list[Leaf] = []
        self.terms = [self._term(summand) for summand in summands]
        kernels = list(enumerate(leaf.kernel for leaf in self._sources))
        self.idle = {i for i, k in kernels if not (isinstance(k, DistanceKernel) and k._learnable)}
        self.needing_slopes = [i for i, k in kernels if isinstance(k, MappedDistanceKernel)]

    def _term(self, summand: Summand) -> Term:
        distances, refusal = [], None
        for leaf in summand.leaves:
            a, b = part_at(self._a, leaf.path), part_at(self._b, leaf.path)
            if isinstance(leaf.kernel, MetricKernel):
                own, refusal = leaf.kernel._distances(a, b), refusal or leaf.kernel._refusal
            else:
                own = [Distance(PRODUCT, Side(a.values[0][:, None]), Side(b.values[0][:, None]))]
            distances += own
            self._sources += [leaf] * len(own)
        assert summand.formula
        return Term(summand.formula, distances, summand.weights, refusal)

    @property
    def differentiable(self) -> bool:
        """Whether every parameter is a weight, or acts through a distance alone."""
        return not any(
            leaf.inner or (isinstance(leaf.kernel, Radial) and len(leaf.kernel._learnable) > 1)
            for leaf in self._sources
        )

    def gradient(
        self,
        by_weight: Sequence[float],
        by_distance: Sequence[Array],
        place: tuple[Indices, Indices],
        arrays: Arrays,
    ) -> list[Any]:
        """From each distance's sums by axis or, if it needs them, its slopes at this place."""
        slots = (slot for summand in self._summands for slot in summand.slots)
        found: dict[int, Any] = dict(zip(slots, by_weight, strict=True))
        for (kernel, path, _, slot, _), given in zip(self._sources, by_distance, strict=True):
            if isinstance(kernel, MappedDistanceKernel):
                a, b = part_at(self._a, path)[place[0]], part_at(self._b, path)[place[1]]
                found.update(enumerate(kernel._chain(a, b, given, arrays), slot))
            elif isinstance(kernel, DistanceKernel) and kernel._learnable:
                found[slot] = kernel._by_lengthscale(kernel.metric.degree * given)
        return [found[slot] for slot in range(len(found))]
