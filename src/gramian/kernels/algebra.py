"""Sums, products, multiples, powers and exponentials of kernels."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gramian.compiler.formulas import UNCHANGED, Formula, derivative, evaluate
from gramian.data.rows import Rows
from gramian.kernels.base import MAX_POWER, Kernel
from gramian.kernels.declarations import PROVEN_NON_NEGATIVE
from gramian.kernels.inner import monomials
from gramian.kernels.points import SINGLE_REACH, Points
from gramian.kernels.profiles import Profiled
from gramian.runtime import Array, Arrays, Floats
from gramian.runtime.arguments import real, whole


class Combination(Kernel):
    """An entrywise function `_combine` of other kernels."""

    @property
    def largest_value(self) -> float:
        limits = [part.largest_value for part in self._parts]
        if math.inf in limits or not self._guarantees.never_negative:
            return math.inf
        # The operations that keep signs are power series with no negative coefficient.
        with np.errstate(over="ignore"):
            return float(self._combine((np.array([limit], float) for limit in limits), np)[0])

    def _combine(self, values: Iterable[Array], xp: Any) -> Array:
        """The value from those of the parts, which it may overwrite."""
        raise NotImplementedError

    def _through(self, index: int, a: Points, b: Points, weights: Array, arrays: Arrays) -> Array:
        """The weights times the partial derivative by one part."""
        raise NotImplementedError

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        return Points.of_parts(
            tuple(
                part._prepare(rows, arrays, anchor.parts[index] if anchor else None)
                for index, part in enumerate(self._parts)
            )
        )

    def _part_tile(self, index: int, a: Points, b: Points, arrays: Arrays) -> Array:
        return self._parts[index]._tile(a.parts[index], b.parts[index], arrays)

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        tiles = (self._part_tile(i, a, b, arrays) for i in range(len(a.parts)))
        return self._combine(tiles, arrays.xp)

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        parts = zip(self._parts, a.parts, strict=True)
        return self._combine((part._diagonal(own, arrays) * 1 for part, own in parts), arrays.xp)

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        return [
            slope
            for i, part in enumerate(self._parts)
            if any(node._learnable for node in part._walk())
            for slope in part._gradient(
                a.parts[i], b.parts[i], self._through(i, a, b, weights, arrays), arrays
            )
        ]


def operand(kernel: Kernel) -> str:
    """A kernel's text, in brackets if it is written with an operator."""
    return f"({kernel})" if isinstance(kernel, Sum | Product | Scaled | Power) else str(kernel)


@dataclass(frozen=True, repr=False)
class _Chain(Combination):
    """An associative operation. Nested ones are flattened, so that brackets do not matter."""

    kernels: tuple[Kernel, ...]
    _structural = ("kernels",)

    @classmethod
    def of(cls, *kernels: Kernel) -> Kernel:
        flat = [part for k in kernels for part in (k._parts if isinstance(k, cls) else (k,))]
        return cls(tuple(flat)) if len(flat) > 1 else flat[0]

    @property
    def _parts(self) -> tuple[Kernel, ...]:
        return self.kernels

    def _with_parts(self, parts: Sequence[Kernel]) -> Kernel:
        return self.of(*parts)

    def _counts(self, rows: Rows) -> list[int]:
        """The parts' numbers of features, or nothing if one of them has no feature map."""
        counts = [part._feature_count(rows) for part in self.kernels]
        return [] if None in counts else [count or 0 for count in counts]


class Sum(_Chain):
    _guarantees = PROVEN_NON_NEGATIVE

    def __repr__(self) -> str:
        return " + ".join(map(str, self.kernels))

    def _combine(self, values: Iterable[Array], xp: Any) -> Array:
        return functools.reduce(operator.iadd, values)

    def _through(self, index: int, a: Points, b: Points, weights: Array, arrays: Arrays) -> Array:
        return weights

    def _recentred(self, rows: Rows) -> Kernel:
        return self._with_parts([part._recentred(rows) for part in self.kernels])

    def _feature_count(self, rows: Rows) -> int | None:
        return sum(counts) if (counts := self._counts(rows)) else None

    def _features(self, rows: Rows) -> Floats:
        return np.hstack([part._features(rows) for part in self.kernels])


class Product(_Chain):
    _guarantees = PROVEN_NON_NEGATIVE

    def __repr__(self) -> str:
        return " * ".join(map(operand, self.kernels))

    def _combine(self, values: Iterable[Array], xp: Any) -> Array:
        return functools.reduce(operator.imul, values)

    def _through(self, index: int, a: Points, b: Points, weights: Array, arrays: Arrays) -> Array:
        others = (i for i in range(len(self.kernels)) if i != index)
        return weights * math.prod(self._part_tile(i, a, b, arrays) for i in others)

    def _feature_count(self, rows: Rows) -> int | None:
        return math.prod(counts) if (counts := self._counts(rows)) else None

    def _features(self, rows: Rows) -> Floats:
        def outer(left: Floats, right: Floats) -> Floats:
            width = left.shape[1] * right.shape[1]
            return (left[:, :, None] * right[:, None, :]).reshape(len(left), width)

        return functools.reduce(outer, (part._features(rows) for part in self.kernels))


class OnePart(Kernel):
    """A kernel built around one other, held in the field `kernel`."""

    kernel: Kernel
    _structural: ClassVar[tuple[str, ...]] = ("kernel",)

    @property
    def _parts(self) -> tuple[Kernel, ...]:
        return (self.kernel,)

    def _with_parts(self, parts: Sequence[Kernel]) -> Kernel:
        changes: dict[str, Any] = {"kernel": parts[0]}
        return dataclasses.replace(self, **changes)


class Entrywise(OnePart, Combination, Profiled):
    """`profile` of one other kernel's values."""

    def _combine(self, values: Iterable[Array], xp: Any) -> Array:
        return self._at(xp, *values)

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        values = self._part_tile(0, a, b, arrays)

        def weighted(by: Formula) -> Array:
            slope = derivative(self._formula, by)
            return weights * evaluate(slope, arrays.xp, values, weights=self._weights)

        own = [float(weighted(("weight", i)).sum()) for i in range(len(self._weights))]
        return own + self.kernel._gradient(a.parts[0], b.parts[0], weighted(UNCHANGED), arrays)


@dataclass(frozen=True, repr=False)
class Scaled(Entrywise):
    weight: float
    kernel: Kernel
    _learnable = _weight_fields = ("weight",)
    _guarantees = PROVEN_NON_NEGATIVE

    def __post_init__(self) -> None:
        self._set(weight=real("The weight of a kernel", self.weight, 0))

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        points = super()._prepare(rows, arrays, anchor)
        return self._refusing_overflow(points, arrays) if self.weight > SINGLE_REACH else points

    def __repr__(self) -> str:
        return f"{self.weight!r} * {operand(self.kernel)}"

    def profile(self, value: Any, xp: Any) -> Any:
        return value * self.weight

    def _recentred(self, rows: Rows) -> Kernel:
        return self._with_parts([self.kernel._recentred(rows)])

    def _feature_count(self, rows: Rows) -> int | None:
        return self.kernel._feature_count(rows)

    def _features(self, rows: Rows) -> Floats:
        return math.sqrt(self.weight) * self.kernel._features(rows)

    def _sparse_features(self, rows: Rows) -> Any:
        features = self.kernel._sparse_features(rows)
        return None if features is None else math.sqrt(self.weight) * features


@dataclass(frozen=True, repr=False)
class Power(Entrywise):
    kernel: Kernel
    exponent: int
    _guarantees = PROVEN_NON_NEGATIVE

    def __post_init__(self) -> None:
        self._set(exponent=whole("The power of a kernel", self.exponent, 1, MAX_POWER))

    def __repr__(self) -> str:
        return f"{operand(self.kernel)} ** {self.exponent}"

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        return self._refusing_overflow(super()._prepare(rows, arrays, anchor), arrays)

    def profile(self, value: Any, xp: Any) -> Any:
        return value**self.exponent

    def _feature_count(self, rows: Rows) -> int | None:
        count = self.kernel._feature_count(rows)
        # An absurd count is capped, so that nested powers cannot build a huge integer.
        return count and math.comb(min(count, 2**62) + self.exponent - 1, self.exponent)

    def _features(self, rows: Rows) -> Floats:
        return monomials(self.kernel._features(rows), self.exponent)


@dataclass(frozen=True, repr=False)
class Exponential(Entrywise):
    kernel: Kernel
    _guarantees = PROVEN_NON_NEGATIVE

    @property
    def never_negative(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"{operand(self.kernel)}.exp()"

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        return self._refusing_overflow(super()._prepare(rows, arrays, anchor), arrays)

    def profile(self, value: Any, xp: Any) -> Any:
        return xp.exp(value)
