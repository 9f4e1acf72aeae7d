"""One term of a kernel's sum on the training rows: its landmarks, its cells, its coefficients."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian.compiler.spans import spans
from gramian.data.rows import Rows, dense_numbers, digests, select
from gramian.data.table import Table
from gramian.gram import KernelGram
from gramian.kernels import Hamming, Kernel
from gramian.kernels.algebra import Scaled
from gramian.kernels.metric import MetricKernel
from gramian.kernels.row_form import columns_read
from gramian.kernels.tracing import Summand
from gramian.kernels.wrappers import On
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.basis import candidate_count
from gramian.solvers.cells import local
from gramian.solvers.cells.tree import ONE_CELL, Tree, grown, sums_by
from gramian.solvers.pivoting import pivoted_cholesky
from gramian.solvers.shards import Shards

# A landmark adds at least this share of k(x, x). Whitening by less would magnify rounding.
_LEAST_PIVOT = 1e-4
# Levels that are less alike than this are independent.
_UNRELATED = 1e-8
_LEVELS_IN_CELL = 256
# The rows of one job, which Ctrl-C waits for, and the jobs that are made ready at a time.
_JOB_ROWS, _JOBS_IN_WAVE = 8192, 32


class Expansion(NamedTuple):
    """In each cell of the tree, sum coef[i] k(row members[i], .) for i within its `bounds`."""

    tree: Tree
    members: Indices
    bounds: Indices
    coef: Floats


class Solution(NamedTuple):
    """What a term's cells add to its landmarks.

    Attributes:
        own: The coefficient of each member of each cell.
        broad: For each cell, the landmarks' coefficients that are taken off.
        coef: Of each point, blended over its cells, like the `values` there.
    """

    own: Any
    broad: Any
    coef: Any
    values: Any


NOTHING = Solution(0.0, 0.0, 0.0, 0.0)


def cut_columns(summand: Summand, rows: Rows) -> tuple[int, ...]:
    """The positions of the columns that it reads, if they are dense numbers, and else none."""
    if len(rows.shape) < 2 or sp.issparse(rows):
        return ()
    if summand.formula is None:
        columns = set(range(rows.shape[1]))
    else:
        leaves = [leaf for leaf in summand.leaves if isinstance(leaf.kernel, MetricKernel)]
        columns = {int(at) for leaf in leaves for at in columns_read(leaf, rows)}
    own = select(rows[:1], chosen := tuple(sorted(columns))) if columns else rows[:0]
    arrays = own.columns.values() if isinstance(own, Table) else [own]
    return chosen if all(getattr(a, "dtype", np.dtype("O")).kind in "fiub" for a in arrays) else ()


def is_random_effect(kernel: Kernel, columns: tuple[int, ...]) -> bool:
    """Whether it relates only the rows that share a level of one column."""
    while isinstance(kernel, Scaled | On):
        kernel = kernel.kernel
    return type(kernel) is Hamming and len(columns) == 1 and kernel([[0], [1]])[0, 1] < _UNRELATED


class Term:
    """Rows that are equal in its columns are one point to it, with the sum of their weights.

    Attributes:
        points: The position of a row for each point, shuffled.
        point_of: The point of each row.
        landmarks: Positions among the rows, and `whitening` what makes their functions orthonormal.
        variance: The usual k(x, x), and `missed` what the landmarks leave of it.
    """

    def __init__(
        self,
        summand: Summand,
        rows: Rows,
        rank: int,
        noise: float,
        order: Indices,
        runtime: Runtime,
    ) -> None:
        self.kernel, self.rows, self.runtime = summand.kernel, rows, runtime
        self.columns = cut_columns(summand, rows)
        self.random_effect = is_random_effect(self.kernel, self.columns)
        self._order, self.tree, self.solution = order, ONE_CELL, NOTHING

        candidates = order[: 1 if self.random_effect else candidate_count(rank, pivoted=True)]
        gram = KernelGram(self.kernel, rows[candidates], None, runtime)
        factor, pivots = pivoted_cholesky(gram, rank, np.random.default_rng(0), _LEAST_PIVOT)
        pivots = pivots[: 0 if self.random_effect else None]
        self.landmarks, self.variance = candidates[pivots], float(gram.diag().mean())
        self.whitening = runtime.arrays().invert_lower(np.tril(factor[pivots, : len(pivots)])).T
        self.missed = self.variance - float(np.square(factor).sum(axis=1).mean())
        self.single = bool(noise >= local.SINGLE_NOISE * self.variance)

    @functools.cached_property
    def gram(self) -> KernelGram:
        return KernelGram(self.kernel, self.rows, None, self.runtime, self.single)

    @functools.cached_property
    def _distinct(self) -> tuple[Indices, Indices]:
        hashes = digests(select(self.rows, self.columns))
        _, first, codes = np.unique(hashes[self._order], return_index=True, return_inverse=True)
        point_of = np.empty_like(codes)
        point_of[self._order] = np.argsort(np.argsort(first))[codes]
        return self._order[np.sort(first)], point_of

    @property
    def points(self) -> Indices:
        return self._distinct[0]

    @property
    def point_of(self) -> Indices:
        return self._distinct[1]

    def cut(self, size: int) -> None:
        size = _LEVELS_IN_CELL if self.random_effect else size
        matrix = dense_numbers(select(self.rows, self.columns))
        self.tree = grown(self.gram, matrix, self.points, size, not self.random_effect)
        cells, self._members, self._shares = self.tree.visits(matrix[self.points])
        self._bounds = cells.searchsorted(np.arange(len(self.tree) + 1))

    def solve(
        self, targets: Floats, noise: Floats, shards: Shards, report: Callable[[float], None]
    ) -> Solution:
        """For these targets of its points, whose noise has these variances."""
        targets, noise, count = targets[self._members], noise[self._members], len(self.tree)
        if self.random_effect:
            own = targets / (self.variance + noise[:, None])
            found: list[tuple[Floats, Floats]] = [(own, np.zeros((count, 0, targets.shape[1])))]
        else:
            found, solve = [], functools.partial(local.solved, replace(self.runtime, threads=1))
            jobs = spans(count, max(1, _JOB_ROWS // int(np.diff(self._bounds).max())))
            for wave in spans(len(jobs), _JOBS_IN_WAVE):
                problems = [self._problems(job, targets, noise) for job in jobs[wave]]
                found += shards.spread(solve, problems)
                report(wave.stop / len(jobs))
        own, broad = map(np.concatenate, zip(*found, strict=True))

        def blended(values: Floats) -> Floats:
            return sums_by(self._members, self._shares[:, None] * values)

        return Solution(own, broad, blended(own), blended(targets - noise[:, None] * own))

    def _problems(self, cells: slice, targets: Floats, noise: Floats) -> local.Problems:
        bounds = self._bounds[cells.start : cells.stop + 1]
        own = slice(bounds[0], bounds[-1])
        rows = self.rows[np.r_[self.landmarks, self.points[self._members[own]]]]
        single = bool(noise[own].min() >= local.SINGLE_NOISE * self.variance)
        given = np.diff(bounds).tolist(), targets[own], noise[own], single
        # The landmarks were fitted to an average over their surroundings, and are off by about what
        # they miss. So that share of their span is left for the cells to mend.
        whitening = self.whitening * np.sqrt(1 - self.missed / self.variance)
        return local.Problems(self.kernel, self.variance, rows, whitening, *given)

    def expansion(self, weights: Floats) -> Expansion:
        """Its function, with these weights of its orthonormal functions."""
        shared, rank = self.whitening @ weights, len(self.landmarks)
        if self.solution is NOTHING:
            return Expansion(ONE_CELL, self.landmarks, np.array([0, rank]), shared)
        # Each cell's members begin with the landmarks.
        starts, count = self._bounds[:-1].repeat(rank), len(self.tree)
        members = np.insert(self.points[self._members], starts, np.tile(self.landmarks, count))
        broad = (shared - self.solution.broad).reshape(-1, weights.shape[1])
        coef = np.insert(self.solution.own, starts, broad, axis=0)
        return Expansion(self.tree, members, self._bounds + rank * np.arange(count + 1), coef)
