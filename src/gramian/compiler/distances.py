"""What a back end is asked to compute: distances between two sets of rows, and formulas of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gramian.compiler.formulas import Formula, trace


class Metric(NamedTuple):
    """A distance that sums term(x, z, scale) >= 0 over the axes.

    Where the sum is 0 so is every term, and with it the derivative by any axis' factor. The slope
    of a profile does not matter there, even if it is infinite.

    Attributes:
        cross: A cheaper c, if there is one, with term(x, z) = 2 c(x, z) - c(x, x) - c(z, z). Only
            the first of these depends on the pair. This expansion cancels digits far from 0.
        degree: Multiplying x and z by a factor multiplies the term by this power of it.
    """

    term: Formula
    cross: Formula | None = None
    degree: int = 1


SQUARED = Metric(trace(lambda x, z: (x - z) ** 2, 2), trace(lambda x, z: -(x * z), 2), 2)
ABSOLUTE = Metric(trace(lambda x, z: abs(x - z), 2), trace(np.maximum, 2))
CHI_SQUARE = Metric(trace(lambda x, z: (x - z) ** 2 / np.maximum(x + z, 1e-30), 2))
MISMATCH = Metric(trace(lambda x, z, scale: np.where(x != z, scale, 0), 3))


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
        scales: One number for each axis, if the metric's term reads it.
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
