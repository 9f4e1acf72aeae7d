"""What the support vector machines share: their arguments, and the model that a solution makes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from gramian.data.rows import Rows
from gramian.estimators.base import KernelEstimator
from gramian.estimators.svm.space import BYTES_PER_ROW, Solution, Space
from gramian.fitting import inputs
from gramian.fitting.training import Training
from gramian.gram import Gram
from gramian.runtime import Floats
from gramian.runtime.arguments import positive, whole
from gramian.solvers.plan import Plan, precision
from gramian.solvers.svm.qp import Stopping


def checked_C(C: Any, name: str = "C") -> float:
    """Infinity allows no row any slack."""
    return math.inf if isinstance(C, float | np.floating) and math.inf == C else positive(name, C)


def checked_nu(nu: Any) -> float:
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
        intercept_: The bias of each SVM.
    """

    kernel: Any = "rbf"
    gamma: float | str | None = "scale"
    coef0: float | None = 0.0
    tol: float = 1e-3
    max_iter: int = -1
    shrinking: bool = True
    cache_size: float = 200

    _row_bytes: ClassVar[int] = BYTES_PER_ROW
    _read_targets: ClassVar[Callable[[Any], Any] | None] = staticmethod(inputs.read_column)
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
        """The weight of each column in each SVM, if the kernel is linear."""
        return np.atleast_2d(self._linear_weights())

    def _fit(self, X: Any, y: Any, sample_weight: Any, C: float, centred: bool = True) -> Self:
        with self._fitting(X, y, sample_weight, type(self)._read_targets, centred) as training:
            space, weights = self._space(training), training.shards.whole.weights
            with training.runtime.progress("Solving") as report:
                (solution,) = self._solutions(space, weights, [C], self._stopping(space, report))
            self._keep(space, solution)
        return self

    def _space(self, training: Training, fits: int = 1) -> Space:
        return Space(training, None, fits)

    def _solutions(
        self, space: Space, weights: Floats, Cs: Sequence[float], stop: Stopping
    ) -> list[Solution]:
        """One for each C in `Cs`, which ascend. The rows whose weight is 0 are left out."""
        raise NotImplementedError

    def _stopping(
        self, space: Space, report: Callable[[float], None] = lambda fraction: None
    ) -> Stopping:
        steps = None if self.max_iter == -1 else whole("max_iter", self.max_iter, 1, 2**62)
        return Stopping(positive("tol", self.tol), steps, report, space.entry_error)

    def _keep(self, space: Space, solution: Solution) -> None:
        training, duals = space.training, solution.duals
        self.__dict__.update(solution.attributes)
        self.function_ = space.function(solution)
        self.support_ = training.in_input(solution.support).astype(np.int32)
        self.intercept_ = np.atleast_1d(self._intercept())
        widths = [self.n_features_in_] if hasattr(self, "n_features_in_") else []
        self.shape_fit_ = (training.shards.size, *widths)
        converged = all(dual.converged for dual in duals)
        self.fit_status_ = int(not converged)
        steps = sum(dual.steps for dual in duals)
        used = precision(all(dual.single for dual in duals))
        solver = "coordinate descent" if training.sparse else "working-set SMO"
        plan = training.plan(Plan(solver, used, converged, steps))
        self._record(plan, "" if converged else self._remedy(space.gram))

    def _remedy(self, gram: Gram) -> str:
        scale = np.abs(gram.diag()).max()
        return (
            f"The kernel's scale, the largest k(x, x), is {scale:.3g}. A large scale makes the "
            f"problem hard. Standardise the columns, {self._easing}, or raise max_iter."
        )
