"""What a back end is asked to compute: distances between two sets of rows, and formulas of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gramian.compiler.formulas import Formula, evaluate, trace

# A metric's claims are tried on all pairs of these.
_CELLS = np.array([0, 1e-3, 0.3, 1, 2, 7.5, 1e3])


@dataclass(frozen=True, init=False, repr=False)
class Metric:
    """A distance between rows: the sum over the columns of term(x, z) / lengthscale ** degree.

    Make it the `metric` of a `Radial`. Compiled code, devices, sparse input, gradients and ONNX
    follow from `term`.

    Args:
        term: `term(x, z, xp)` is the distance between two cells, made of the operations that
            `Radial` lists. It is symmetric, never negative, and 0 where x equals z.
        degree: The power of the lengthscale that the term is divided by.
        signed: Whether cells may be negative. If not, rows with such cells are refused.
        homogeneous: Whether term(c x, c z) is c ** degree term(x, z). Lengthscales then divide the
            columns once, and float32 is used where it is exact enough, which is faster.
        stationary: Whether the term depends on x - z alone. Rows are then centred, so that a large
            offset costs no digits.

    Examples:
        >>> from dataclasses import dataclass, field
        >>> from gramian.kernels import Radial
        >>> @dataclass(frozen=True)
        ... class Canberra(Radial):
        ...     metric = Metric(lambda x, z, xp: abs(x - z) / xp.maximum(abs(x) + abs(z), 1e-300))
        ...
        ...     def profile(self, distance, xp):
        ...         return xp.exp(-distance)
        >>> Canberra(lengthscale=1)([[1, 0], [3, 0]])[0].round(3)
        array([1.   , 0.607])
    """

    term: Formula
    degree: float
    signed: bool = field(compare=False)  # It changes no code.
    homogeneous: bool
    stationary: bool

    def __init__(
        self,
        term: Callable[[Any, Any, Any], Any],
        degree: float = 1,
        *,
        signed: bool = True,
        homogeneous: bool = False,
        stationary: bool = False,
    ) -> None:
        if not 0 < degree < math.inf:
            raise ValueError(f"The degree of a metric must be a positive number, not {degree!r}.")
        try:
            formula = trace(lambda x, z: term(x, z, np), 2)
        except TypeError as error:
            raise ValueError(
                f"A metric's term(x, z, xp) may use only the operations that Radial lists: {error}"
            ) from error
        vars(self).update(
            term=formula,
            degree=degree,
            signed=signed,
            homogeneous=homogeneous,
            stationary=stationary,
        )

    def check(self) -> None:
        """Refuse a term that is no distance, or that lacks a property which is claimed for it."""
        cells = np.r_[_CELLS, -_CELLS] if self.signed else _CELLS

        def between(cells: Any) -> Any:
            return evaluate(self.term, np, *np.meshgrid(cells, cells))

        table = between(cells)
        claims = {
            "finite, even where both cells are 0": np.isfinite(table).all(),
            "0 between equal cells": np.allclose(table.diagonal(), 0, atol=1e-12),
            "symmetric": np.allclose(table, table.T),
            "never negative": table.min() > -1e-12,
            "homogeneous of its degree, as declared": not self.homogeneous
            or np.allclose(between(3 * cells), 3**self.degree * table),
            "stationary, as declared": not self.stationary
            or np.allclose(between(cells + 3), table),
        }
        for claim, holds in claims.items():
            if not holds:
                raise ValueError(f"A metric's term must be {claim}.")

    @property
    def scaled_term(self) -> Formula:
        """The term times its axis' scale, a third input, unless the rows were scaled instead."""
        if self.homogeneous:
            return self.term
        scale = "input", 2
        if self.term[0] == "not_equal":  # One masked addition.
            return "where", self.term, scale, ("constant", 0.0)
        return "multiply", self.term, scale


SQUARED = Metric(lambda x, z, xp: (x - z) ** 2, 2, homogeneous=True, stationary=True)
ABSOLUTE = Metric(lambda x, z, xp: abs(x - z), homogeneous=True, stationary=True)
MISMATCH = Metric(lambda x, z, xp: x != z)
# These two are no distances, but back ends sum them over the axes in the same way.
PRODUCT = Metric(lambda x, z, xp: x * z, 2, homogeneous=True)
TOTAL = Metric(lambda x, z, xp: x + z, homogeneous=True)
# A cheaper c with term(x, z) = 2 c(x, z) - c(x, x) - c(z, z), of which only the first depends on
# the pair. This expansion cancels digits far from 0.
CROSS_TERMS = {SQUARED: trace(lambda x, z: -(x * z), 2), ABSOLUTE: trace(np.maximum, 2)}


class Side(NamedTuple):
    """Rows as distances read them. Each field has an entry, or a row of entries, for each.

    Attributes:
        norms: Squared Euclidean norms, which tell where the expansion is safe.
        starts: Minus half the sum of cross(x, x).
        entries: For rows that are mostly zeros, the other values, padded with zeros.
        places: The axes of those values.
        counts: How many each row has.
    """

    matrix: Any
    norms: Any = None
    starts: Any = None
    entries: Any = None
    places: Any = None
    counts: Any = None


class Distance(NamedTuple):
    """The distances from each row of `a` to each row of `b`.

    Attributes:
        reach: The expansion serves where either row's squared norm is below this; at 0, nowhere.
        scales: One number for each axis, unless the metric is homogeneous.
        unit: If not 0, the metric is `SQUARED`, the reach is infinite, and each row is this times
            whole numbers whose squares sum to less than 2^30.
    """

    metric: Metric
    a: Side
    b: Side
    reach: float = 0.0
    scales: Any = None
    unit: float = 0.0

    def transposed(self) -> Distance:
        return self._replace(a=self.b, b=self.a)


class Term(NamedTuple):
    """A formula whose inputs are distances.

    Attributes:
        refusal: If the formula is not known to be finite, makes the error for when it is not.
    """

    formula: Formula
    distances: Sequence[Distance]
    weights: Sequence[float] = ()
    refusal: Callable[[], Exception] | None = None
