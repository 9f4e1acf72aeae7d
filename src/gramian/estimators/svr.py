"""The support vector machines that have one output and no classes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from gramian.estimators import inputs
from gramian.estimators.cautions import warn
from gramian.estimators.lazy import ScoredRegressor, lazily
from gramian.estimators.machines import Space, SupportVectorMachine, share
from gramian.runtime import Floats
from gramian.runtime.arguments import positive, real
from gramian.solvers import svm


class _OneMachine(SupportVectorMachine):
    def _keep_one(self, space: Space, machine: svm.Machine) -> None:
        support = np.flatnonzero(machine.coef)
        self.dual_coef_ = machine.coef[None, support]
        self.n_support_ = np.array([len(support)], np.int32)
        self.n_iter_ = max(1, machine.steps)
        self._keep(space, [machine], support, machine.coef[support])


@dataclass(repr=False, eq=False, kw_only=True)
class SVR(ScoredRegressor, _OneMachine):
    """Minimises ||f||^2 / 2 + C sum w_i max(0, |y_i - f(x_i) - b| - epsilon).

    Args:
        C: The price of errors.
        epsilon: Errors up to this size, in the units of y, cost nothing.

    Examples:
        >>> SVR(kernel="linear", C=10).fit([[0], [1], [2]], [0, 1, 2]).predict([[3]]).round(2)
        array([2.8])
    """

    C: float = 1.0
    epsilon: float = 0.1

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row."""
        price, epsilon = positive("C", self.C), real("epsilon", self.epsilon, 0)
        with (
            self._fitting(X, y, sample_weight, inputs.read_column) as training,
            self._stopping(training) as stop,
        ):
            space, rows = Space(training), training.shards.whole
            if 0 < np.ptp(rows.targets) <= 2 * epsilon:
                warn(
                    f"epsilon={epsilon:g} covers all of y, whose range is "
                    f"{np.ptp(rows.targets):g}, so the model is a constant. Lower epsilon, or "
                    "standardise y."
                )
            box = price * rows.weights
            self._keep_one(space, svm.regress(space.gram, rows.targets, box, epsilon, stop))
        return self

    @lazily
    def predict(self, X: Any) -> Floats:
        """f(x) + b for each row."""
        return self._values(X)


@dataclass(repr=False, eq=False, kw_only=True)
class NuSVR(ScoredRegressor, _OneMachine):
    """`SVR` that finds its own epsilon.

    Args:
        nu: At most this share of rows lies beyond epsilon, and at least this share supports f.
        C: The price of errors.
    """

    nu: float = 0.5
    C: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row."""
        price, nu = positive("C", self.C), share(self.nu)
        with (
            self._fitting(X, y, sample_weight, inputs.read_column) as training,
            self._stopping(training) as stop,
        ):
            space, rows = Space(training), training.shards.whole
            box = price * rows.weights
            self._keep_one(space, svm.regress_nu(space.gram, rows.targets, box, nu, stop))
        return self

    @lazily
    def predict(self, X: Any) -> Floats:
        """f(x) + b for each row."""
        return self._values(X)


@dataclass(repr=False, eq=False, kw_only=True)
class OneClassSVM(OutlierMixin, _OneMachine):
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row. `y` is not used."""
        nu = share(self.nu)
        with (
            self._fitting(X, None, sample_weight, centred=False) as training,
            self._stopping(training) as stop,
        ):
            space = Space(training)
            self._keep_one(space, svm.enclose(space.gram, training.shards.whole.weights, nu, stop))
            self.offset_ = -self.intercept_
        return self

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
