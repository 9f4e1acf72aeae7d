"""What Gramian's other packages may ask of a kernel.

These are functions because every plain method of `Kernel` is a promise to users. `Kernel` documents
the members that they stand for.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gramian.data.rows import Rows
from gramian.kernels.base import Kernel
from gramian.kernels.declarations import Range, ranges
from gramian.kernels.inner import Linear
from gramian.kernels.points import Points
from gramian.runtime import Array, Arrays, Floats


class Slot(NamedTuple):
    """Where in a kernel's tree a parameter lives."""

    node: Kernel
    field: str

    @property
    def learnable(self) -> bool:
        return self.field in self.node._learnable

    @property
    def range(self) -> Range:
        return ranges(type(self.node)).get(self.field, Range())


def parts(kernel: Kernel) -> tuple[Kernel, ...]:
    return kernel._parts


def with_parts(kernel: Kernel, new_parts: Sequence[Kernel]) -> Kernel:
    return kernel._with_parts(new_parts)


def walk(kernel: Kernel) -> Iterator[Kernel]:
    """The kernel, and then all that it is built from, from the left."""
    return kernel._walk()


def own_fields(kernel: Kernel) -> list[str]:
    """Its parameters, without those of its parts."""
    return kernel._own_fields()


def slots(kernel: Kernel) -> dict[str, Slot]:
    """Each parameter by its name in `get_params`. `gradient` covers the learnable, in order."""
    return {name: Slot(*place) for name, place in kernel._named().items()}


def resolved(kernel: Kernel, rows: Rows, weights: Floats | None = None) -> Kernel:
    return kernel._resolve(rows, weights)


def is_resolved(kernel: Kernel) -> bool:
    """Whether no parameter still waits for training rows."""
    places = kernel._named().values()
    return all(field == "label" or getattr(node, field) != "auto" for node, field in places)


def recentred(kernel: Kernel, rows: Rows) -> Kernel:
    return kernel._recentred(rows)


def feature_count(kernel: Kernel, rows: Rows) -> int | None:
    return kernel._feature_count(rows)


def features(kernel: Kernel, rows: Rows) -> Floats:
    return kernel._features(rows)


def vectors(kernel: Linear, rows: Rows) -> Any:
    """Its features, which stay sparse if the rows are."""
    return kernel._vectors(rows)


def prepare(kernel: Kernel, rows: Rows, arrays: Arrays, anchor: Points | None = None) -> Points:
    return kernel._prepare(rows, arrays, anchor)


def tile(kernel: Kernel, a: Points, b: Points, arrays: Arrays) -> Array:
    return kernel._tile(a, b, arrays)


def diagonal(kernel: Kernel, a: Points, arrays: Arrays) -> Array:
    return kernel._diagonal(a, arrays)


def gradient(kernel: Kernel, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
    return kernel._gradient(a, b, weights, arrays)
