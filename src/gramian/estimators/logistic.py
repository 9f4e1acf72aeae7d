"""Kernel logistic regression (Zhu and Hastie, 2005)."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from gramian.estimators.ridge import RidgeModel
from gramian.estimators.scores import SoftmaxClassifier
from gramian.fitting import inputs
from gramian.fitting.cells import minimised
from gramian.fitting.labels import class_factors, classes_of, encode_classes
from gramian.fitting.least_squares import problem
from gramian.fitting.risk import Minimum
from gramian.fitting.solved import Solved
from gramian.fitting.training import Training
from gramian.rkhs import Function
from gramian.runtime import Floats
from gramian.runtime.arguments import positive
from gramian.solvers.losses import Logistic, Softmax
from gramian.solvers.newton import BYTES_EACH


@dataclass(repr=False, eq=False)
class KernelLogisticRegression(SoftmaxClassifier, RidgeModel):
    """Class probabilities from a kernel: minimises C sum w_i log_loss_i + ||f||^2 / 2.

    The intercept is not penalised. More than two classes share one multinomial model. With
    `Linear()` it is scikit-learn's `LogisticRegression`. It takes damped Newton steps, each of
    which is a ridge regression, and so needs no room for the Gram matrix.

    Args:
        C: The inverse of the penalty. A larger one follows the training rows more closely.
        class_weight: A factor for each label, or "balanced" to give the classes equal weight.
        cells: As for `KernelRidge`.
        tol: It stops after a step that moves the scores by about this much.
        max_iter: The most steps. Two classes take about ten, and more classes with a large C
            take hundreds of cheaper ones.
        fit_intercept: Whether there is an intercept.

    Attributes:
        n_iter_: The number of Newton steps.

    Examples:
        >>> model = KernelLogisticRegression(C=10).fit([[0], [1], [5], [6]], list("aabb"))
        >>> model.predict_proba([[3], [5.5]]).round(2)
        array([[0.5 , 0.5 ],
               [0.11, 0.89]])
    """

    C: float = 1.0
    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = None
    cells: bool | int | None = None
    tol: float = 1e-4
    max_iter: int = 1000

    _output_bytes: ClassVar[int] = BYTES_EACH
    _distributed: ClassVar[bool] = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row."""
        self._fit(X, y, sample_weight, None)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, start: Function | None) -> Minimum | None:
        with self._fitting(X, y, sample_weight, inputs.read_labels, self.fit_intercept) as training:
            self.classes_, totals = classes_of(training.shards, self._output_bytes)
            factors = class_factors(self.class_weight, self.classes_, totals)
            indicators = np.eye(len(totals))[:, int(len(totals) == 2) :]
            training = training.mapped(encode_classes, self.classes_, indicators, factors)
            return self._minimise(training, start)

    def _minimise(self, training: Training, start: Function | Minimum | None) -> Minimum | None:
        alpha = 0.0 if isinstance(self.C, float) and np.inf == self.C else 1 / positive("C", self.C)
        loss = Logistic() if len(self.classes_) == 2 else Softmax(len(self.classes_))
        settings = problem(alpha, self.fit_intercept, self.tol, self.max_iter)
        self.function_, plan, found = minimised(training, loss, settings, start=start)
        self.n_iter_ = max(1, plan.iterations)
        self._record(plan, "Lower C, or raise max_iter or tol.")
        return found

    @property
    def coef_(self) -> Floats:
        """If the kernel is linear: the weight of each column, in a row for each score."""
        return np.atleast_2d(self._linear_weights())

    @property
    def intercept_(self) -> Floats:
        return np.atleast_1d(self._intercept())


def penalty_path(
    model: KernelLogisticRegression, X: Any, y: Any, Cs: Iterable[float], sample_weight: Any = None
) -> Iterator[tuple[KernelLogisticRegression, Solved]]:
    """A fitted copy for each C. Each starts from the one before, and shares its kernel values."""
    solved = None
    for C in Cs:
        if solved is None:
            model = clone(model).set_params(C=C)
            solved = model._fit(X, y, sample_weight, None)
        else:
            model = copy.copy(model).set_params(C=C)
            with solved.system.runtime:
                solved = model._minimise(solved.training, solved)
        assert solved is not None
        yield model, solved
