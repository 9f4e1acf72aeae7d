"""A Gaussian process's posterior variance after a fit in cells."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from gramian.compiler.spans import spans
from gramian.data.rows import Rows, digests
from gramian.gram import KernelGram
from gramian.rkhs.cells import CellFunction, Partition
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.cells.local import LEAST_NOISE
from gramian.solvers.cells.tree import sums_by
from gramian.solvers.shards import Batch

_ROWS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class CellVariance:
    """It is that given the members of a row's cell, for whichever term's cell tells the most.

    Fewer rows never lower a variance, so it errs upwards. No factor is kept: each cell that is
    asked about is factorised again.

    Attributes:
        noise: The variance of the target at each of the function's centres.
    """

    function: CellFunction
    noise: Floats

    def __post_init__(self) -> None:
        if self.noise.shape != self.function.centers.shape[:1]:
            raise ValueError("Each centre needs the variance of its noise.")

    @classmethod
    def of(cls, function: CellFunction, batch: Batch, alpha: float) -> CellVariance:
        """The batch's rows have the noise alpha / weight, and a centre stands for its repeats."""
        distinct, codes = np.unique(digests(batch.rows), return_inverse=True)
        weights = np.bincount(codes, batch.weights)
        return cls(function, alpha / weights[distinct.searchsorted(digests(function.centers))])

    def __call__(self, rows: Rows, runtime: Runtime) -> Floats:
        partitions = self.function.partitions
        explained = np.max([self._explained(own, rows, runtime) for own in partitions], axis=0)
        return np.asarray(self.function.kernel.diag(rows) - explained).clip(0)

    def covariance(self, rows: Rows, runtime: Runtime) -> Floats:
        """Given the members of all the cells that these rows are in."""
        met = [(own, set(own.visits(rows)[0].tolist())) for own in self.function.partitions]
        members = np.unique(np.concatenate([own.of(cell) for own, cells in met for cell in cells]))
        needed = 8 * len(members) * (2 * len(members) + 2 * rows.shape[0])
        runtime.require(needed, "A covariance across so many cells", ", or use return_std")
        (roots,) = self._roots(members, [rows], runtime)
        return np.asarray(self.function.kernel(rows) - roots.T @ roots)

    def _explained(self, partition: Partition, rows: Rows, runtime: Runtime) -> Floats:
        cells, places, shares = partition.visits(rows)
        met, starts = np.unique(cells, return_index=True)

        def in_cell(cell: int, own: Indices) -> Floats:
            parts = (rows[own[span]] for span in spans(len(own), _ROWS_AT_ONCE))
            found = self._roots(np.unique(partition.of(cell)), parts, runtime)
            return np.concatenate([np.square(roots).sum(axis=0) for roots in found])

        jobs = list(zip(met.tolist(), np.split(places, starts[1:]), strict=True))
        explained = np.concatenate(runtime.map(lambda job: in_cell(*job), jobs))
        return sums_by(places, (shares * explained)[:, None])[:, 0]

    def _roots(self, members: Indices, parts: Iterable[Rows], runtime: Runtime) -> Iterator[Floats]:
        """For each part R, with R'R what these centres explain of its covariance."""
        gram = KernelGram(self.function.kernel, self.function.centers[members], None, runtime)
        matrix = gram.block()
        matrix.flat[:: len(members) + 1] += self.noise[members] + LEAST_NOISE * gram.diag()
        lower = runtime.cholesky(matrix)
        for part in parts:
            yield solve_triangular(
                lower, gram.beside(part).block().T, lower=True, check_finite=False
            )
