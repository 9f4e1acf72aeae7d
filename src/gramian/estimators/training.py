"""What a fit works on: checked rows, their kernel, and the basis if the fit is not in the dual."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.data.rows import Rows
from gramian.estimators.footprint import Footprint, prepared_bytes
from gramian.kernels.base import Kernel
from gramian.rkhs import Function
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.basis import Basis, bytes_needed
from gramian.solvers.moments import moments, whitener
from gramian.solvers.plan import Plan
from gramian.solvers.shards import Batch, Shards

# With more explicit features than this, their products cost more than the dual does.
_MOST_FEATURES = 4096


@dataclass
class Training:
    """The rows whose weight is not 0.

    Attributes:
        kernel: The one to compute with, which may differ from the user's by its origin.
        sampled: The positions of a shuffled sample; only for a fit with landmarks.
        kept: Each row's position in the caller's X, if some were left out.
    """

    shards: Shards
    footprint: Footprint
    kernel: Kernel
    sampled: Indices
    kept: Indices | None = None
    landmarks: Basis | None = None
    trace_error: float | None = None

    @property
    def runtime(self) -> Runtime:
        return self.shards.runtime

    def in_input(self, positions: Indices) -> Indices:
        return positions if self.kept is None else self.kept[positions]

    def mapped(self, step: Any, *args: Any) -> Training:
        return dataclasses.replace(self, shards=self.shards.mapped(step, *args))

    def basis(self) -> Basis | None:
        """The landmarks, or else the kernel's explicit features if they are few."""
        return self.landmarks or feature_basis(self.kernel, self.shards.whole.rows, self.runtime)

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


def feature_basis(kernel: Kernel, rows: Rows, runtime: Runtime) -> Basis | None:
    count = kernel._feature_count(rows)
    if count is None or count > min(rows.shape[0], _MOST_FEATURES):
        return None
    return Basis(kernel, count) if bytes_needed(count, runtime) <= runtime.spare else None


def function_in(
    basis: Basis, shards: Shards, coef: Floats, intercept: Any, dual: Floats | None = None
) -> Function:
    """The function with these coefficients in the basis.

    Over explicit features, it also gets coefficients for the rows: `dual`, or else the smallest.
    """
    if basis.landmarks is not None:
        return Function(basis.kernel, basis.landmarks, coef, intercept)
    whole = shards.whole
    if dual is None:
        sums = moments(Shards(dataclasses.replace(whole, targets=None)), basis)
        root = whitener(sums.xx, 0.0, whole.runtime)
        pull = root @ (root.T @ coef)
        dual = (whole.weights * (values_in(basis, whole, pull) - sums.x @ pull).T).T
    return Function(basis.kernel, whole.rows, dual, intercept, weights=coef)


def values_in(basis: Basis, batch: Batch, coef: Floats) -> Floats:
    def values(piece: Batch) -> Floats:
        return basis.values(piece.rows, piece.runtime).matmul(coef)

    return np.concatenate(batch.runtime.map(values, batch.pieces))
