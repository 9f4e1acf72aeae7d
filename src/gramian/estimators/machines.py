"""What the five support vector machines share: their Gram, and the model that a solution makes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from gramian.data.rows import Rows
from gramian.estimators.base import KernelEstimator
from gramian.estimators.training import Training
from gramian.gram import DenseGram, Gram, KernelGram, LowRankGram, ProjectedGram
from gramian.gram.streamed import StreamedGram
from gramian.rkhs import Function
from gramian.runtime import Floats, Indices
from gramian.runtime.arguments import positive, whole
from gramian.solvers.plan import Plan, precision
from gramian.solvers.qp import DEAR, ROUNDING_SHARE
from gramian.solvers.smo import LARGEST_BLOCK
from gramian.solvers.svm import Machine, Stopping

# Up to this many rows, checking float32 would cost more than it saves.
_DOUBLE_ROWS = 500
# A dear matrix is stored if no problem has more rows than this: larger problems visit too small a
# share of their entries.
_STORED_ROWS = 8192
# The solver's vectors, at all levels of shrinking.
_BYTES_PER_ROW = 400


def share(nu: Any) -> float:
    if positive("nu", nu) > 1:
        raise ValueError(f"nu must be above 0 and at most 1, not {nu}.")
    return float(nu)


@dataclass(repr=False, eq=False, kw_only=True)
class SupportVectorMachine(KernelEstimator):
    """The arguments and fitted attributes of every SVM.

    Args:
        tol: The largest violation of the optimality conditions that is left.
        max_iter: The most pairs of coefficients to move. With -1, the limit is 5 million, or
            1,000 for each row if that is more, so that every fit ends.
        shrinking: Accepted for scikit-learn's sake. The solver always shrinks.
        cache_size: Likewise; `memory_limit` decides what is kept.

    Attributes:
        support_: The positions of the support vectors in X.
        dual_coef_: Their coefficients, laid out as in scikit-learn.
        intercept_: The bias of each machine.
    """

    kernel: Any = "rbf"
    gamma: float | str | None = "scale"
    coef0: float | None = 0.0
    tol: float = 1e-3
    max_iter: int = -1
    shrinking: bool = True
    cache_size: float = 200

    _row_bytes: ClassVar[int] = _BYTES_PER_ROW
    # Which change of argument makes the problem easier.
    _easing: ClassVar[str] = "lower C"

    @property
    def support_vectors_(self) -> Rows:
        """The rows at `support_`. A fit with `rank` keeps only its landmarks."""
        self._require_fitted()
        if self.plan_.rank is not None:
            raise AttributeError("A fit with rank keeps no support vectors. Use X[support_].")
        return self._centers()[: len(self.support_)]

    @property
    def coef_(self) -> Floats:
        """The weight of each column in each machine, if the kernel is linear."""
        return np.atleast_2d(self._linear_weights())

    @contextlib.contextmanager
    def _stopping(self, training: Training) -> Iterator[Stopping]:
        steps = None if self.max_iter == -1 else whole("max_iter", self.max_iter, 1, 2**62)
        with training.runtime.progress("Solving") as report:
            yield Stopping(positive("tol", self.tol), steps, report)

    def _keep(self, space: Space, machines: Sequence[Machine], support: Indices, coef: Any) -> None:
        """`coef` has a row for each support vector, and a column for each machine if several."""
        training = space.training
        intercepts = np.array([machine.intercept for machine in machines])
        single = all(machine.rounding <= ROUNDING_SHARE for machine in machines)
        self.function_ = space.function(support, coef, intercepts.reshape(coef.shape[1:]), single)
        self.support_ = training.in_input(support).astype(np.int32)
        self.intercept_ = np.atleast_1d(self._intercept())
        widths = [self.n_features_in_] if hasattr(self, "n_features_in_") else []
        self.shape_fit_ = (training.shards.size, *widths)
        converged = all(machine.converged for machine in machines)
        self.fit_status_ = int(not converged)
        steps = sum(machine.steps for machine in machines)
        used = precision(all(machine.single for machine in machines))
        plan = training.plan(Plan("working-set SMO", used, converged, steps))
        self._record(plan, "" if converged else self._remedy(space.gram))

    def _remedy(self, gram: Gram) -> str:
        scale = np.abs(gram.diag()).max()
        return (
            f"The kernel's scale, the largest k(x, x), is {scale:.3g}. A large scale makes the "
            f"problem hard. Standardise the columns, {self._easing}, or raise max_iter."
        )


class Space:
    """The Gram matrix that a machine is solved on: exact, or that of features in a basis."""

    def __init__(self, training: Training, problems: int = 1, largest: int = 0) -> None:
        """Several problems, the largest of so many rows, may share the matrix."""
        self.training, self._basis = training, training.basis()
        rows, runtime, size = training.shards.whole.rows, training.runtime, training.shards.size
        self._features: Gram | None = None
        self.gram: Gram
        room = runtime.spare // 2 - _BYTES_PER_ROW * size
        if training.landmarks is not None:
            basis = training.landmarks
            values = StreamedGram(basis.columns(runtime), rows, np.arange(size))
            self._features = ProjectedGram(values, basis.whitening)
            if 8 * size * basis.size <= room:
                self._features = DenseGram.of(self._features)
        else:
            training.require(2 * _BYTES_PER_ROW * size, "An exact SVM")
            if self._basis and size > LARGEST_BLOCK and 16 * size * self._basis.size <= room:
                self._features = self._basis.features(rows, runtime)
        if self._features is not None:
            self.gram = LowRankGram(self._features)
            return
        self.gram = KernelGram(training.kernel, rows, None, runtime, size > _DOUBLE_ROWS)
        reused = problems > 1 or size > LARGEST_BLOCK
        dear = self.gram.cost > DEAR and (largest or size) <= _STORED_ROWS
        if reused and dear and self.gram.arrays.dtype.itemsize * size**2 <= room:
            self.gram = DenseGram.of(self.gram)

    def function(self, support: Indices, coef: Any, intercept: Floats, single: bool) -> Function:
        kernel, rows, basis = self.training.kernel, self.training.shards.whole.rows, self._basis
        if not len(support):  # A function needs a centre, to know the form of its rows.
            support, coef = np.zeros(1, np.intp), np.zeros((1, *coef.shape[1:]))
        if basis is None or self._features is None:
            return Function(kernel, rows[support], coef, intercept, single=single)
        dense = coef.toarray() if sp.issparse(coef) else coef
        weights = self._features.take(support, slice(None)).rmatmul(dense)
        if basis.landmarks is None:
            return Function(kernel, rows[support], coef, intercept, weights=weights)
        return Function(kernel, basis.landmarks, basis.whitening @ weights, intercept)
