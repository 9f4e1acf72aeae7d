"""What a fit works on: checked rows, their kernel, and the basis if the fit is not in the dual."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils.class_weight import compute_class_weight

from gramian.kernels.base import Kernel
from gramian.kernels.rows import Rows
from gramian.rkhs import Function
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.basis import Basis, affordable_rank, bytes_needed
from gramian.solvers.moments import moments, whitener
from gramian.solvers.plan import Plan
from gramian.solvers.shards import Batch, Shards

# With more explicit features than this, their products cost more than the dual does.
_MOST_FEATURES = 4096
# More classes are taken for a mistake, such as a column of identifiers or amounts.
MOST_CLASSES = 1000


@dataclass
class Training:
    """The rows whose weight is not 0.

    Attributes:
        kernel: The one to compute with, which may differ from the user's by its origin.
        sampled: The positions of a shuffled sample; only for a fit with landmarks.
        kept: Each row's position in the caller's X, if some were left out.
    """

    shards: Shards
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
                size, f"{job} on {self.shards.size:,} rows", rank_remedy(self.shards)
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


def prepared_bytes(rows: Rows) -> int:
    """Roughly what the rows take once prepared for a kernel, and once more in the model."""
    cells = 2 * rows.nnz if sp.issparse(rows) else rows.shape[0] * (*rows.shape, 1)[1]
    return 16 * int(cells)


def streaming_bytes(shards: Shards) -> int:
    """What a fit with landmarks holds whatever their number: weights, targets and hashes."""
    return 32 * shards.size if type(shards) is Shards else 0


def rank_remedy(shards: Shards, views: int = 1) -> str:
    runtime = shards.runtime
    rank = affordable_rank((runtime.spare - streaming_bytes(shards)) / views**2, runtime)
    return f", or pass rank={min(rank, shards.size)}, which fits" if rank else ""


def classes_of(shards: Shards) -> tuple[NDArray[Any], Floats]:
    """The sorted labels, and the total weight of each."""
    labels, weights = map(np.concatenate, zip(*shards.each(_label_weights), strict=True))
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y has only 1 class, {classes.tolist()[0]!r}, among the rows whose weight is not 0. "
            "A classifier needs at least two classes; OneClassSVM learns from one."
        )
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. If these are "
            "amounts, use a regressor."
        )
    return classes, np.bincount(codes, weights).astype(np.float64)


def _label_weights(batch: Batch) -> tuple[NDArray[Any], Floats]:
    labels, codes = np.unique(batch.targets, return_inverse=True)
    return labels, np.bincount(codes, batch.weights).astype(np.float64)


def class_factors(class_weight: Any, classes: NDArray[Any], totals: Floats) -> Floats:
    """What each class's weights are multiplied by."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        balanced: Floats = totals.mean() / totals
        return balanced
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be a dict or 'balanced', not {class_weight!r}.")
    factors: Floats = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(factors).all() and (factors > 0).all()):
        raise ValueError("class_weight must be above 0. To ignore a class, leave its rows out.")
    return factors


def encode_classes(batch: Batch, classes: NDArray[Any], table: Floats, factors: Floats) -> Batch:
    """Each label is replaced by its row of `table`, and its weight is multiplied by its factor."""
    codes = classes.searchsorted(batch.targets)
    return dataclasses.replace(batch, targets=table[codes], weights=batch.weights * factors[codes])
