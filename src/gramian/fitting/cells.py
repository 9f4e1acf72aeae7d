"""A fit in cells: from an estimator's `cells` argument to its function."""

from __future__ import annotations

import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from gramian.data.rows import Rows
from gramian.data.table import Table
from gramian.fitting.least_squares import Problem, combined
from gramian.fitting.risk import Minimum, minimise
from gramian.fitting.training import Training
from gramian.kernels import Kernel
from gramian.kernels.tracing import summands
from gramian.rkhs import Function
from gramian.rkhs.cells import CellFunction, Partition
from gramian.runtime.arguments import whole
from gramian.solvers.cells.backfitting import Backfitting
from gramian.solvers.cells.terms import cut_columns
from gramian.solvers.losses import Loss, RobustLoss
from gramian.solvers.newton import Offset
from gramian.solvers.plan import Plan, precision

# The rows of a cell, and the landmarks of a term, by default.
CELL_ROWS, RANK = 400, 128
# The most rows that a kernel is resolved on or learned among. Short lengthscales need many.
SAMPLE = 250_000
_MOST_CELL_ROWS = 10_000
# For a row: its cells here, in the model and in one term's tree; its prepared cells and its places
# for each term; its scores, coefficients and what a step makes of them, for each output and term.
_CELL_BYTES, _PREPARED_BYTES, _TERM_BYTES, _OUTPUT_BYTES = 24, 8, 56, 48
# The copies of the landmarks' Hessian and of a cell's matrix.
_SQUARE_BYTES = 48


def cell_rows(cells: Any) -> int | None:
    """The most rows in a cell, or None for a fit without cells."""
    if cells is None or isinstance(cells, bool | np.bool_):
        return CELL_ROWS if cells else None
    if not isinstance(cells, numbers.Real):
        raise ValueError(f"cells must be True, None or the rows of a cell, not {cells!r}.")
    return whole("cells", cells, 1, _MOST_CELL_ROWS)


def can_cut(kernel: Kernel, rows: Rows) -> bool:
    return any(cut_columns(summand, rows) for summand in summands(kernel))


def bytes_needed(shape: tuple[int, int], terms: int, outputs: int, size: int, rank: int) -> int:
    count, width = shape
    each = width * _PREPARED_BYTES + _TERM_BYTES + _OUTPUT_BYTES * outputs
    return count * (width * _CELL_BYTES + terms * each) + _SQUARE_BYTES * (terms * rank + size) ** 2


def minimised(
    training: Training, loss: Loss, problem: Problem, offset: Offset = 0.0, **options: Any
) -> tuple[Function, Plan, Minimum | None]:
    """In cells if the training rows ask for that, and else by `minimise` with these options."""
    if training.cells:
        function, plan = in_cells(training, loss, problem, offset)
        return combined(function, loss.mixing), plan, None
    found = minimise(training, loss, problem, offset=offset, **options)
    return found.function, found.plan, found


def in_cells(
    training: Training, loss: Loss, problem: Problem, offset: Offset = 0.0
) -> tuple[Function, Plan]:
    """The function has a column for each score. Its centres are the training rows."""
    assert training.cells
    shards, kernel, (size, rank) = training.shards, training.kernel, training.cells
    first, terms = shards.take(np.zeros(1, np.intp)), len(summands(kernel))
    if isinstance(loss, RobustLoss) or not problem.alpha:
        raise ValueError("A fit in cells needs a penalty above 0, and a loss without a threshold.")
    if not can_cut(kernel, first.rows):
        raise ValueError(
            f"Cells are cut along columns of dense numbers, but {kernel} reads none. Pass rank= "
            "without cells, for landmarks alone."
        )
    shape, outputs = (shards.size, first.rows.shape[1]), first.targets.shape[1]
    needed = bytes_needed(shape, terms, outputs, size, rank)
    shards.runtime.require(
        needed, f"A fit in cells on {shards.size:,} rows", ", or pass rank= without cells"
    )
    batch = shards.gathered()
    batch = replace(batch, rows=batch.rows.packed()) if isinstance(batch.rows, Table) else batch
    offsets = np.reshape(offset(batch) if callable(offset) else offset, (-1, 1))
    order = np.random.default_rng(training.sampled[:8]).permutation(len(batch))
    solver = Backfitting(
        kernel, batch, shards, loss, problem.alpha, problem.intercept, offsets, rank, order
    )
    sweeps = solver.minimise(size)

    expansions, intercept = solver.result()
    used = np.zeros(len(batch), bool)
    used[np.concatenate([[0], *(own.members for own in expansions)])] = True
    places = np.cumsum(used) - 1
    partitions = tuple(
        Partition(term.kernel, term.columns, own.tree, places[own.members], own.bounds)
        for term, own in zip(solver.terms, expansions, strict=True)
    )
    single = all(term.single for term in solver.terms)
    landmarks = sum(len(term.landmarks) for term in solver.terms)
    count = sum(len(term.tree) for term in solver.solved)
    del solver  # Its prepared rows, before the function copies its own.
    centers = batch.rows if used.all() else batch.rows[np.flatnonzero(used)]
    coef = np.vstack([own.coef for own in expansions])
    function = CellFunction(kernel, centers, coef, intercept, single=single, partitions=partitions)
    return function, Plan("backfitting", precision(single), True, sweeps, landmarks, cells=count)
