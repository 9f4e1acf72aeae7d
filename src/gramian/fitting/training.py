"""What a fit works on: checked rows, their kernel, and the basis if the fit is not in the dual."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.data.rows import Rows, digests
from gramian.fitting.footprint import Footprint, prepared_bytes
from gramian.gram import KernelGram
from gramian.gram.sparse import SparseGram, sparse_weights
from gramian.kernels.base import Kernel
from gramian.rkhs import Function
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.basis import Basis, bytes_needed
from gramian.solvers.moments import moments, whitener
from gramian.solvers.plan import Plan
from gramian.solvers.ridge import dual
from gramian.solvers.ridge.primal import PrimalSystem, values_in
from gramian.solvers.ridge.system import RidgeSystem
from gramian.solvers.shards import Batch, Shards

# With more explicit features than this, their products cost more than the dual does.
_MOST_FEATURES = 4096


@dataclass
class Training:
    """The rows whose weight is not 0.

    Attributes:
        kernel: The one to compute with, which may differ from the user's by its origin.
        sampled: The positions of a shuffled sample; not for an exact fit.
        kept: Each row's position in the caller's X, if some were left out.
        cells: For a fit in cells: the most rows in one, and the landmarks of each term.
        sparse: The Gram matrix as a product of sparse features, if the fit is to use those.
    """

    shards: Shards
    footprint: Footprint
    kernel: Kernel
    sampled: Indices
    kept: Indices | None = None
    landmarks: Basis | None = None
    trace_error: float | None = None
    cells: tuple[int, int] | None = None
    sparse: SparseGram | None = None

    @property
    def runtime(self) -> Runtime:
        return self.shards.runtime

    @functools.cached_property
    def sample(self) -> Batch:
        """Rows in this process that stand for all. An exact fit has them all."""
        return self.shards.take(self.sampled) if self.landmarks else self.shards.whole

    def in_input(self, positions: Indices) -> Indices:
        return positions if self.kept is None else self.kept[positions]

    def mapped(self, step: Any, *args: Any) -> Training:
        return dataclasses.replace(self, shards=self.shards.mapped(step, *args))

    def iterating(self, penalised: bool = True) -> Training:
        """For a solver that needs only products, which sparse features make cheap."""
        if self.landmarks or self.cells or self.sparse or not penalised:
            return self
        sparse = SparseGram.of(self.kernel, self.shards.whole.rows, self.runtime)
        return dataclasses.replace(self, sparse=sparse) if sparse else self

    def basis(self) -> Basis | None:
        """The one choice of a fit's form: landmarks, a few explicit features, or None for exact."""
        if self.sparse:
            return None
        return self.landmarks or feature_basis(self.kernel, self.shards.whole.rows, self.runtime)

    def system(
        self, alpha: float, intercept: bool, *, steps: bool = False, single: bool = True
    ) -> RidgeSystem:
        """The ridge system in that form.

        `steps` says that it will be solved roughly, many times, with other weights. `single` says
        that float32 tiles are welcome.
        """
        if (basis := self.basis()) is not None:
            return PrimalSystem(self.shards, basis, self.sampled, alpha, intercept, single)
        batch, most = (
            self.shards.whole,
            dual.FACTORISED_STEP_ROWS if steps else dual.FACTORISED_ROWS,
        )
        self.require(dual.bytes_needed(*batch.targets.shape), "An exact fit")
        single = single and len(batch) > most and not self.sparse
        gram = KernelGram(self.kernel, batch.rows, None, self.runtime, single)
        return dual.DualSystem(self.shards, gram, alpha, intercept, most, self.sparse)

    def function(self, coef: Floats, intercept: Any, of_rows: Floats | None = None) -> Function:
        """The function with these coefficients in that form. `of_rows` is as for `function_in`."""
        if (basis := self.basis()) is None:
            rows = self.shards.whole.rows
            weights = sparse_weights(self.kernel, rows, coef) if self.sparse else None
            return Function(self.kernel, rows, coef, intercept, weights=weights)
        return function_in(basis, self.shards, coef, intercept, of_rows)

    def coefficients(self, function: Function, intercept: bool) -> Floats:
        """Those in that form, a column for each output, of something near an earlier fit."""
        coef = function.coef.reshape(len(function.coef), -1)
        if (basis := self.basis()) is None:
            coef = _carried_over(coef, function.centers, self.shards.whole.rows)
            # With an intercept, they must sum to 0.
            excess = intercept * coef.sum(0) / (np.abs(coef).sum(0) + 1e-300)
            return np.asarray(coef - np.abs(coef) * excess)
        if basis.landmarks is None:
            return np.asarray(self.kernel._features(function.centers).T @ coef)
        values = KernelGram(self.kernel, basis.landmarks, function.centers, self.runtime).matmul(
            coef
        )
        return basis.whitening @ (basis.whitening.T @ values)

    def require(self, size: float, job: str) -> None:
        """Refuse an exact job that needs `size` bytes, besides the model's copy of its rows."""
        size += prepared_bytes(self.shards.whole.rows)
        if size > self.runtime.spare:
            self.runtime.require(
                size, f"{job} on {self.shards.size:,} rows", self.footprint.remedy()
            )

    def plan(self, plan: Plan) -> Plan:
        if self.landmarks is None:
            return plan
        return dataclasses.replace(plan, rank=self.landmarks.size, trace_error=self.trace_error)


def _carried_over(coef: Floats, centers: Rows, rows: Rows) -> Floats:
    """Each centre's coefficient, shared among the rows that equal it. Other rows get 0."""
    old, new = digests(centers), digests(rows)
    if not (len(old) and len(new)):
        return np.zeros((rows.shape[0], coef.shape[1]))
    distinct, codes = np.unique(np.r_[old, new], return_inverse=True)
    sums, own = np.zeros((len(distinct), coef.shape[1])), codes[len(old) :]
    np.add.at(sums, codes[: len(old)], coef)
    return np.asarray(sums[own] / np.bincount(own)[own, None])


def feature_basis(kernel: Kernel, rows: Rows, runtime: Runtime) -> Basis | None:
    count = kernel._feature_count(rows)
    if count is None or count > min(rows.shape[0], _MOST_FEATURES):
        return None
    return Basis(kernel, count) if bytes_needed(count, runtime) <= runtime.spare else None


def function_in(
    basis: Basis, shards: Shards, coef: Floats, intercept: Any, of_rows: Floats | None = None
) -> Function:
    """The function with these coefficients in the basis.

    Over explicit features, it also gets coefficients for the rows: `of_rows`, or else the smallest.
    """
    if basis.landmarks is not None:
        return Function(basis.kernel, basis.landmarks, coef, intercept)
    whole = shards.whole
    if of_rows is None:
        sums = moments(Shards(dataclasses.replace(whole, targets=None)), basis)
        root = whitener(sums.xx, 0.0, whole.runtime)
        solved = root @ (root.T @ coef)
        of_rows = (whole.weights * (values_in(basis, whole, solved) - sums.x @ solved).T).T
    return Function(basis.kernel, whole.rows, of_rows, intercept, weights=coef)
