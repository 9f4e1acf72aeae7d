"""A function that is another kernel expansion in each cell, for each term of its kernel."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gramian.data.rows import Rows, dense_numbers, select
from gramian.gram import KernelGram
from gramian.gram.centres import Product, are_few_rows, takes_any_finite_row
from gramian.kernels import Kernel
from gramian.kernels.row_form import RowForm
from gramian.kernels.tracing import summands
from gramian.rkhs.function import Function
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.cells.tree import Tree, sums_by


@dataclass(frozen=True, eq=False)
class Partition:
    """The cells of one term.

    Attributes:
        columns: The positions of the columns that the tree reads.
        members: The positions of the centres of one cell after another.
        bounds: Where each cell's members begin, and last where they end.
    """

    kernel: Kernel
    columns: tuple[int, ...]
    tree: Tree
    members: Indices
    bounds: Indices

    def __post_init__(self) -> None:
        ends = len(self.bounds), self.bounds[0], self.bounds[-1]
        ordered = (np.diff(self.bounds) >= 0).all()
        inside = ((self.tree.columns >= 0) & (self.tree.columns < len(self.columns))).all()
        if not (ends == (len(self.tree) + 1, 0, len(self.members)) and ordered and inside):
            raise ValueError("These cells do not match their tree.")

    def of(self, cell: int) -> Indices:
        return self.members[self.bounds[cell] : self.bounds[cell + 1]]

    def visits(self, rows: Rows) -> tuple[Indices, Indices, Floats]:
        """As for its tree."""
        cut = len(self.tree) > 1
        return self.tree.visits(dense_numbers(select(rows, self.columns)) if cut else rows)

    def shares(self, row: Any) -> Any:
        """Those of one row of its `columns` in every cell. As a `RowForm`, it never looks at it."""
        tree, sides = self.tree, np.tile([-1.0, 1.0], len(self.tree.columns))
        # The turn 0, which pads the paths, is always taken.
        low, high = np.vstack([[0, 1], tree.bands.repeat(2, axis=0)]).T
        values = np.clip(row.take(np.r_[0, tree.columns.repeat(2)], 1), low, high)
        turns = (values - low) / (high - low) * np.r_[0, sides] + np.r_[1, sides < 0]
        return functools.reduce(np.multiply, (turns.take(path, 1) for path in tree.paths))


@dataclass(frozen=True, eq=False, repr=False)
class CellFunction(Function):
    """It lies outside the kernel's Hilbert space, so it has no norm and no inner products.

    `coef` has a row for each member of each of the `partitions` in turn.
    """

    partitions: tuple[Partition, ...] = field(kw_only=True)

    def _coef_count(self, centers: Rows) -> int:
        members = np.concatenate([partition.members for partition in self.partitions])
        if not ((members >= 0) & (members < centers.shape[0])).all():
            raise ValueError("A cell has a member that is no centre.")
        return len(members)

    def _require_same_space(self, other: Function) -> None:
        raise ValueError(
            "A function that was solved in cells lies outside the kernel's Hilbert space, so it "
            "has no norm, inner product or sum. Fit without cells."
        )

    def by_partition(self, coef: Floats) -> list[tuple[Partition, Floats]]:
        ends = np.cumsum([len(partition.members) for partition in self.partitions])
        return list(zip(self.partitions, np.split(coef, ends[:-1]), strict=True))

    @functools.cached_property
    def _prepared(self) -> Any:
        return _Members(self)


class _Members:
    """As `Centres`. Each term's centres are prepared when they are first needed."""

    def __init__(self, function: CellFunction) -> None:
        self._centers, self._split = function.centers, function.by_partition
        self._single = function.single
        self._grams: dict[tuple[Partition, Runtime], KernelGram] = {}
        self._forms: dict[Partition, RowForm | None] = {}

    def product(self, count: int, runtime: Runtime) -> Product:
        few = are_few_rows(count, runtime)

        def product(rows: Rows, V: Floats) -> Floats:
            total = np.zeros((rows.shape[0], *V.shape[1:]))
            for partition, coef in self._split(V):
                own = self._row_by_row(partition, rows, coef) if few else None
                total += self._by_cell(partition, rows, coef, runtime) if own is None else own
            return total

        return product

    @np.errstate(all="ignore")
    def _row_by_row(self, partition: Partition, rows: Rows, coef: Floats) -> Floats | None:
        if partition not in self._forms:
            (summand,) = summands(partition.kernel)
            usable = partition.columns and takes_any_finite_row(summand)
            self._forms[partition] = RowForm([summand], self._centers) if usable else None
        if (form := self._forms[partition]) is None:
            return None
        total = np.zeros((rows.shape[0], *coef.shape[1:]))
        for place, row in enumerate(form.numbers(rows)[:, None]):
            (shares,) = partition.shares(row)
            for cell in np.flatnonzero(shares):
                own = slice(*partition.bounds[cell : cell + 2])
                chosen = functools.partial(np.take, indices=partition.members[own], axis=1)
                total[place] += shares[cell] * (form(row, chosen)[0] @ coef[own])
        return total if np.isfinite(total).all() else None

    def _by_cell(self, partition: Partition, rows: Rows, coef: Floats, runtime: Runtime) -> Floats:
        if (partition, runtime) not in self._grams:
            self._grams[partition, runtime] = KernelGram(
                partition.kernel, self._centers, None, runtime, self._single
            )
        cells, places, shares = partition.visits(rows)
        met, starts = np.unique(cells, return_index=True)
        own = map(slice, starts.tolist(), [*starts[1:].tolist(), len(cells)])
        members = map(slice, partition.bounds[met].tolist(), partition.bounds[met + 1].tolist())
        gram = self._grams[partition, runtime].beside(rows).take(places, partition.members)
        values = gram.blocks_matmul(
            list(zip(own, members, strict=True)), coef.reshape(len(coef), -1)
        )
        return sums_by(places, shares[:, None] * values).reshape(-1, *coef.shape[1:])
