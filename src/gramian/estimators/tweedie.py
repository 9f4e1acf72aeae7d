"""Kernel regression with a Poisson, Gamma or Tweedie loss."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_tweedie_score

from gramian.data.weights import read_exposure, read_weights
from gramian.distributed.predictions import lazily
from gramian.estimators.ridge import RidgeModel
from gramian.fitting import inputs
from gramian.fitting.cells import minimised
from gramian.fitting.least_squares import problem
from gramian.runtime import Floats
from gramian.runtime.arguments import real
from gramian.solvers.losses import Loss, Squared, Tweedie
from gramian.solvers.moments import total_weight
from gramian.solvers.newton import BYTES_EACH
from gramian.solvers.shards import Batch


@dataclass(repr=False, eq=False)
class KernelTweedieRegressor(RegressorMixin, RidgeModel):
    """For counts and costs: minimises the mean of half the deviance, plus alpha ||f||^2 / 2.

    The prediction is exposure * exp(f(x) + b), with b unpenalised. With `Linear()` it is
    scikit-learn's `TweedieRegressor`.

    Args:
        power: 1 for counts (Poisson), 2 for positive costs (Gamma), and between them for costs
            that are often 0. It may be larger. 0 is least squares, without the exponential.
        alpha: The penalty. It is set against the mean loss, so more rows call for a smaller one.
        cells: As for `KernelRidge`.
        tol: It stops after a step that moves the scores by about this much.
        max_iter: The most Newton steps.

    Examples:
        >>> model = KernelTweedieRegressor(alpha=0, kernel="linear")
        >>> model = model.fit([[0], [0], [1], [1]], [0, 1, 2, 4], exposure=[1, 3, 1, 2])
        >>> model.predict([[0], [1]], exposure=[2, 0.5]).round(3)
        array([0.5, 1. ])
    """

    power: float = 1.0
    _: KW_ONLY
    alpha: float = 1.0
    cells: bool | int | None = None
    tol: float = 1e-4
    max_iter: int = 1000

    _row_bytes: ClassVar[int] = BYTES_EACH
    _distributed: ClassVar[bool] = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.power != 0
        # As in scikit-learn, the default penalty is a heavy one.
        tags.regressor_tags.poor_score = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Each y is a total over its row's `exposure`, such as the claims in so many years.

        That is a fit to y / exposure, with the weights multiplied by the exposure.
        """
        loss, alpha = self._loss(), real("alpha", self.alpha, 0)
        if exposure is not None:
            y = inputs.read_column(y)
            exposure = read_exposure(exposure, len(y))
            y, sample_weight = y / exposure, read_weights(sample_weight, len(y)) * exposure
        with self._fitting(X, y, sample_weight, inputs.read_column, self.fit_intercept) as training:
            alpha *= total_weight(training.shards)
            settings = problem(alpha, self.fit_intercept, self.tol, self.max_iter)
            self.function_, plan, _ = minimised(training.mapped(_in_a_column), loss, settings)
            self.n_iter_ = max(1, plan.iterations)
            self._record(plan, "Raise alpha, max_iter or tol.")
        return self

    def _loss(self) -> Loss:
        if 0 < (power := real("power", self.power, 0)) < 1:
            raise ValueError(f"No distribution has power={power}. Give 0, or at least 1.")
        return Tweedie(power) if power else Squared()

    @lazily
    def predict(self, X: Any, exposure: Any = None) -> Floats:
        """The expected total over each row's `exposure`, or without one, over one unit."""
        rates = self._loss().inverse_link(self._values(X))
        return np.asarray(
            rates if exposure is None else rates * read_exposure(exposure, len(rates))
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """The share of a flat rate's deviance that the model explains (D squared)."""
        y = inputs.read_column(y)
        exposure = read_exposure(1 if exposure is None else exposure, len(y))
        weights = read_weights(sample_weight, len(y)) * exposure
        rates = self.predict(X)
        return float(d2_tweedie_score(y / exposure, rates, sample_weight=weights, power=self.power))


def _in_a_column(batch: Batch) -> Batch:
    return replace(batch, targets=batch.targets[:, None])
