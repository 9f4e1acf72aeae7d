"""What the two permutation tests share: the centred matrix, the p-value and the result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.data.rows import Rows
from gramian.gram import KernelGram
from gramian.kernels.base import Kernel
from gramian.runtime import Floats, Runtime
from gramian.stats.variables import readable

MOST_PERMUTATIONS = 10**6
# Statistics this close, relative to the kernels' values, are ties that rounding has split.
_TIE = 1e-12
# Loose enough for a function that computes in float32.
_ASYMMETRY = 1e-5


@dataclass(frozen=True)
class PermutationTest:
    """The outcome of `mmd_test` or `hsic_test`.

    Attributes:
        name: "MMD^2" or "HSIC".
        statistic: The unbiased estimate. Under the null hypothesis it is near 0, on either side.
        pvalue: (1 + permuted statistics at least as large) / (1 + permutations). Under that
            hypothesis it is at most a with probability at most a, for any number of rows.
        permutations: How many were tried.
        kernels: The kernel, or the two kernels of HSIC, with "auto" resolved. For a table with
            words or missing values, they are on its encoded features.
        ordered: Whether `hsic_test` took the rows for a series, and tried only shifts.
    """

    name: str
    statistic: float
    pvalue: float
    permutations: int
    kernels: tuple[Kernel, ...]
    ordered: bool = False

    def __str__(self) -> str:
        least = ", the smallest possible" * (self.pvalue * (1 + self.permutations) < 1.5)
        tried = "shifts that keep the rows' order" if self.ordered else "permutations"
        return (
            f"{self.name} = {self.statistic:.4g}, p = {self.pvalue:.3g} "
            f"({self.permutations:,} {tried}{least})."
        )


class Centred:
    """K_ij - shift_i - shift_j, whose rows sum to 0 once the diagonal is left out.

    Neither unbiased statistic changes under such a shift, and after it each is a single sum over
    pairs of rows. Permuting the rows merely permutes the shifts.

    Attributes:
        largest: The largest magnitude in K, which sets the size of rounding errors.
    """

    def __init__(self, kernel: Any, rows: Rows, runtime: Runtime) -> None:
        kernel, rows = readable(kernel, rows)
        self.kernel = kernel.resolve(rows)
        self.gram = KernelGram(self.kernel._recentred(rows), rows, None, runtime)
        self.lower_tiles = [(r, c) for r, c in self.gram.tiles() if c.start <= r.start]
        self.largest = 0.0
        n = rows.shape[0]
        sums = np.zeros(n)

        def add(place: tuple[slice, slice], terms: tuple[Floats, Floats, float]) -> None:
            sums[place[0]] += terms[0]
            sums[place[1]] += terms[1]
            self.largest = max(self.largest, terms[2])

        runtime.run(self._sums, self.lower_tiles, add)
        self.shifts = (sums - sums.sum() / (2 * (n - 1))) / (n - 2)

    def _sums(self, place: tuple[slice, slice]) -> tuple[Floats, Floats, float]:
        tile = self.gram.tile(*place)
        largest = float(max(tile.max(), -tile.min()))
        if place[0] == place[1]:
            if np.abs(tile - tile.T).max() > _ASYMMETRY * largest:
                raise ValueError(f"{self.kernel} is not symmetric: k(x, z) differs from k(z, x).")
            tile = np.tril(tile, -1)
        return tile.sum(axis=1), tile.sum(axis=0), largest

    def lower_tile(self, rows: slice, cols: slice) -> Floats:
        """A tile that holds each pair of distinct rows at most once."""
        tile = self.gram.tile(rows, cols)
        tile -= self.shifts[rows, None]
        tile -= self.shifts[cols]
        return np.tril(tile, -1) if rows == cols else tile


def outcome(name: str, statistics: Floats, size: float, *kernels: Kernel) -> PermutationTest:
    """The test whose observed statistic comes first. `size` is that of the terms it averages."""
    if not np.isfinite(statistics).all():
        raise ValueError(f"{name} overflows on these rows. Standardise the columns.")
    pvalue = float(np.mean(statistics >= statistics[0] - _TIE * size))
    return PermutationTest(name, float(statistics[0]), pvalue, len(statistics) - 1, kernels)
