"""The support vector machines that have one output and no classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from gramian.data.cautions import warn
from gramian.distributed.predictions import ScoredRegressor, lazily
from gramian.estimators.svm.base import SupportVectorMachine, checked_C, checked_nu
from gramian.estimators.svm.space import Solution, Space
from gramian.fitting.training import Training
from gramian.runtime import Floats, Indices
from gramian.runtime.arguments import positive, real
from gramian.solvers.svm import formulations as svm
from gramian.solvers.svm.qp import Stopping


def _solution(dual: svm.Dual, rows: Indices | None = None) -> Solution:
    """The SVM was solved on these training rows, or on all."""
    used = np.flatnonzero(dual.coef)
    attributes = {
        "dual_coef_": dual.coef[None, used],
        "n_support_": np.array([len(used)], np.int32),
        "n_iter_": max(1, dual.steps),
    }
    return Solution([dual], used if rows is None else rows[used], dual.coef[used], attributes)


class TubeRegressor(ScoredRegressor, SupportVectorMachine):
    @lazily
    def predict(self, X: Any) -> Floats:
        """f(x) + b for each row."""
        return self._values(X)


@dataclass(repr=False, eq=False, kw_only=True)
class SVR(TubeRegressor):
    """Minimises ||f||^2 / 2 + C sum w_i max(0, |y_i - f(x_i) - b| - epsilon).

    Args:
        C: The penalty on errors. With infinity, no training row lies beyond epsilon.
        epsilon: Errors up to this size, in the units of y, cost nothing.

    Examples:
        >>> SVR(kernel="linear", C=10).fit([[0], [1], [2]], [0, 1, 2]).predict([[3]]).round(2)
        array([2.8])
    """

    C: float = 1.0
    epsilon: float = 0.1

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row."""
        return self._fit(X, y, sample_weight, checked_C(self.C))

    def _space(self, training: Training, fits: int = 1) -> Space:
        spread, epsilon = np.ptp(training.shards.whole.targets), real("epsilon", self.epsilon, 0)
        if fits == 1 and 0 < spread <= 2 * epsilon:
            warn(
                f"epsilon={epsilon:g} covers all of y, whose range is {spread:g}, so the model is "
                "a constant. Lower epsilon, or standardise y."
            )
        return super()._space(training, fits)

    def _solutions(
        self, space: Space, weights: Floats, Cs: Sequence[float], stop: Stopping
    ) -> list[Solution]:
        y, rows = space.training.shards.whole.targets, np.flatnonzero(weights)
        gram = space.gram if len(rows) == len(y) else space.gram.take(rows)
        duals = svm.regress(gram, y[rows], weights[rows], float(self.epsilon), Cs, stop)
        return [_solution(dual, rows) for dual in duals]


@dataclass(repr=False, eq=False, kw_only=True)
class NuSVR(TubeRegressor):
    """`SVR` that finds its own epsilon.

    Args:
        nu: At most this share of rows lies beyond epsilon, and at least this share supports f.
        C: The penalty on errors.
    """

    nu: float = 0.5
    C: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row."""
        return self._fit(X, y, sample_weight, positive("C", self.C))

    def _solutions(
        self, space: Space, weights: Floats, Cs: Sequence[float], stop: Stopping
    ) -> list[Solution]:
        y, nu = space.training.shards.whole.targets, checked_nu(self.nu)
        return [_solution(svm.regress_nu(space.gram, y, C * weights, nu, stop)) for C in Cs]


@dataclass(repr=False, eq=False, kw_only=True)
class OneClassSVM(OutlierMixin, SupportVectorMachine):
    """Encloses the training rows, to tell which new ones are unlike them.

    Args:
        nu: At most this share of the training rows is flagged.

    Attributes:
        offset_: `score_samples` less `decision_function`.

    Examples:
        >>> OneClassSVM(kernel="RBF(3)").fit([[0], [1], [2], [3]]).predict([[1.5], [9]])
        array([ 1, -1])
    """

    nu: float = 0.5

    _easing: ClassVar[str] = "raise nu"
    _read_targets: ClassVar[None] = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row. `y` is not used."""
        self._fit(X, None, sample_weight, 1.0, centred=False)
        self.offset_ = -self.intercept_
        return self

    def _solutions(
        self, space: Space, weights: Floats, Cs: Sequence[float], stop: Stopping
    ) -> list[Solution]:
        return [_solution(svm.enclose(space.gram, weights, checked_nu(self.nu), stop))]

    @lazily
    def decision_function(self, X: Any) -> Floats:
        """Negative for the rows that lie outside."""
        return self._values(X)

    @lazily
    def score_samples(self, X: Any) -> Floats:
        """The decision function without its bias."""
        scores: Floats = self._values(X) + self.offset_
        return scores

    @lazily
    def predict(self, X: Any) -> NDArray[np.intp]:
        """1 for the rows inside, and -1 for the others."""
        return np.where(self._values(X) >= 0, 1, -1)
