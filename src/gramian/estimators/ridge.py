"""Kernel ridge regression, for amounts and for classes."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin

from gramian.data.rows import Rows
from gramian.estimators import inputs
from gramian.estimators.base import KernelEstimator
from gramian.estimators.labels import best_class, class_factors, classes_of, encode_classes
from gramian.estimators.lazy import ScoredClassifier, ScoredRegressor, lazily
from gramian.estimators.least_squares import Fit, as_fit, combined, problem
from gramian.estimators.training import Training
from gramian.gram import KernelGram
from gramian.runtime import Floats
from gramian.runtime.arguments import positive
from gramian.solvers import dual, primal
from gramian.solvers.shards import Batch


@dataclass(repr=False, eq=False, kw_only=True)
class _RidgeModel(KernelEstimator):
    fit_intercept: bool = True
    kernel_params: Mapping[str, Any] | None = None

    @property
    def dual_coef_(self) -> Floats:
        """The coefficient of each training row, or of each landmark."""
        coef: Floats = self.function_.coef
        return coef

    @property
    def X_fit_(self) -> Rows:
        """The training rows, or the landmarks."""
        return self._centers()

    @property
    def intercept_(self) -> Any:
        return self._intercept()

    @property
    def coef_(self) -> Floats:
        """The weight of each column, if the kernel is linear."""
        return self._linear_weights()

    def _keep(self, fit: Fit, flat: bool) -> None:
        self.function_ = combined(fit.function, np.ones(1)) if flat else fit.function
        self._record(fit.plan, "Raise max_iter, tol or alpha.")


@dataclass(repr=False, eq=False)
class KernelRidge(MultiOutputMixin, ScoredRegressor, _RidgeModel):
    """Minimises sum w_i loss(y_i - f(x_i) - b) + alpha ||f||^2, with b unpenalised.

    It solves for the kernel's explicit features if they are few, and for the rows otherwise. Above
    3,000 rows it iterates, and so needs no room for the Gram matrix.

    Args:
        alpha: The penalty, or one for each target.
        loss: "squared", or "huber" for targets with outliers.
        epsilon: The Huber loss turns linear at this many robust standard deviations of residuals.
        tol: The relative error at which iterating stops: by default 1e-6, or 1e-3 with `rank`.
        max_iter: The most passes over the rows.
        fit_intercept: Whether there is a b.
        kernel_params: Further arguments of the kernel, as in scikit-learn.

    Examples:
        >>> model = KernelRidge(alpha=0.1, kernel="RBF(1)")
        >>> model.fit([[0], [1], [2], [4], [5]], [0, 1, 1, 3, 2]).predict([[3]]).round(2)
        array([1.95])
    """

    alpha: float | Sequence[float] = 1.0
    _: KW_ONLY
    loss: str = "squared"
    epsilon: float = 1.35
    tol: float | None = None
    max_iter: int | None = None

    _distributed: ClassVar[bool] = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one target, or to a column for each. A weight counts as repeats of its row."""
        if self.loss not in ("squared", "huber"):
            raise ValueError(f"loss must be 'squared' or 'huber', not {self.loss!r}.")
        positive("epsilon", self.epsilon)
        with self._fitting(X, y, sample_weight, inputs.read_values, self.fit_intercept) as training:
            shape = training.shards.each(_target_shape)[0]
            count, alphas = (*shape, 1)[0], np.ravel(self.alpha).tolist()
            if len(alphas) not in (1, count):
                raise ValueError(f"alpha has {len(alphas)} values, but y has {count} targets.")
            if len(alphas) == 1 and self.loss == "squared":
                fit = self._solve(training.mapped(_target_columns, slice(None)), alphas[0])
            else:
                fits = [
                    self._solve(training.mapped(_target_columns, [k]), alphas[k % len(alphas)])
                    for k in range(count)
                ]
                fit = _side_by_side(fits)
            self.n_iter_ = max(1, fit.plan.iterations)
            self._keep(fit, not shape)
        return self

    def _solve(self, training: Training, alpha: float) -> Fit:
        ridge = problem(alpha, self.fit_intercept, self.tol, self.max_iter)
        if self.loss == "squared":
            return ridge.solve(training)
        return ridge.solve_huber(training, self.epsilon)

    @lazily
    def predict(self, X: Any) -> Floats:
        """f(x) + b for each row."""
        return self._values(X)


@dataclass(repr=False, eq=False)
class KernelRidgeCV(MultiOutputMixin, ScoredRegressor, _RidgeModel):
    """`KernelRidge` with the penalty that has the least leave-one-out squared error.

    One eigendecomposition gives that error for every penalty, in closed form. Its time grows with
    the cube of the rows, so pass `rank` above some thousands.

    Args:
        alphas: The penalties to try. By default, 17 from 1e-5 to 1e3.

    Attributes:
        alpha_: The penalty chosen.
        best_score_: Minus its mean squared leave-one-out error.
        loo_errors_: That error for each of `alphas_`.
        loo_residuals_: Each row's y less its prediction without it, at `alpha_`.

    Examples:
        >>> model = KernelRidgeCV(alphas=[0.1], kernel="RBF(1)")
        >>> model.fit([[0], [1], [2], [4], [5]], [0, 1, 1, 3, 2]).loo_residuals_.round(2)
        array([-1.45,  0.58, -0.74,  1.47, -0.33])
    """

    alphas: Sequence[float] | None = None

    # Twice the errors of one target at the default penalties.
    _row_bytes: ClassVar[int] = 300

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row, and one repeat at a time is left out."""
        given = np.logspace(-5, 3, 17) if self.alphas is None else np.ravel(self.alphas)
        alphas = np.array([positive("Each of alphas", alpha) for alpha in given.tolist()])
        if not len(alphas):
            raise ValueError("alphas is empty. Give at least one penalty.")
        with self._fitting(X, y, sample_weight, inputs.read_values, self.fit_intercept) as training:
            flat = training.shards.whole.targets.ndim == 1
            training = training.mapped(_target_columns, slice(None))
            errors, fits = self._leave_one_out(training, alphas)
            squares = np.einsum("itk,itk->ik", errors, errors) / errors.shape[1]
            self.alphas_ = alphas
            self.loo_errors_ = np.average(squares, axis=0, weights=training.shards.whole.weights)
            best = int(np.nanargmin(self.loo_errors_))
            self.alpha_, self.best_score_ = float(alphas[best]), -float(self.loo_errors_[best])
            self.loo_residuals_ = errors[:, 0 if flat else slice(None), best].copy()
            self._keep(as_fit(training, fits[best], self.alpha_), flat)
        return self

    def _leave_one_out(self, training: Training, alphas: Floats) -> tuple[Floats, list[dual.Ridge]]:
        rows = training.shards.whole
        if rows.weights.sum() <= 1 and len(rows) == 1:
            raise ValueError("Leaving one out needs at least 2 rows, but there is 1 sample.")
        results = 16 * rows.targets.size * len(alphas)
        if (basis := training.basis()) is not None:
            training.runtime.require(results, f"Trying {len(alphas)} alphas", ", or try fewer")
            return primal.leave_one_out(training.shards, basis, alphas, self.fit_intercept)
        training.require(40 * len(rows) ** 2 + results, "Exact leave-one-out")
        gram = KernelGram(training.kernel, rows.rows, None, rows.runtime)
        return dual.leave_one_out(gram, rows.targets, rows.weights, alphas, self.fit_intercept)

    @lazily
    def predict(self, X: Any) -> Floats:
        """f(x) + b for each row."""
        return self._values(X)


@dataclass(repr=False, eq=False)
class KernelRidgeClassifier(ScoredClassifier, _RidgeModel):
    """`KernelRidge` on targets that are +1 for a row's class and -1 for the others.

    Args:
        class_weight: A factor for each label, or "balanced" to give the classes equal weight.

    Examples:
        >>> KernelRidgeClassifier().fit([[0], [1], [5], [6]], list("aabb")).predict([[4]]).tolist()
        ['b']
    """

    alpha: float = 1.0
    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = None
    tol: float | None = None
    max_iter: int | None = None

    _distributed: ClassVar[bool] = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row."""
        ridge = problem(self.alpha, self.fit_intercept, self.tol, self.max_iter)
        with self._fitting(X, y, sample_weight, inputs.read_labels, self.fit_intercept) as training:
            self.classes_, totals = classes_of(training.shards)
            factors = class_factors(self.class_weight, self.classes_, totals)
            binary = len(totals) == 2
            signs = (2 * np.eye(len(totals)) - 1)[:, int(binary) :]
            fit = ridge.solve(training.mapped(encode_classes, self.classes_, signs, factors))
            self.n_iter_ = max(1, fit.plan.iterations)
            self._keep(fit, binary)
        return self

    @lazily
    def decision_function(self, X: Any) -> Floats:
        """A score for each class. For two classes it is one score, positive for the second."""
        return self._values(X)

    @lazily
    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the highest score."""
        return best_class(self._values(X), self.classes_)


def _target_shape(batch: Batch) -> tuple[int, ...]:
    return tuple(batch.targets.shape[1:])


def _target_columns(batch: Batch, columns: slice | list[int]) -> Batch:
    return dataclasses.replace(batch, targets=batch.targets.reshape(len(batch), -1)[:, columns])


def _side_by_side(fits: list[Fit]) -> Fit:
    """One fit from those of single targets, which have the same centres."""
    worst = max(fits, key=lambda fit: (not fit.plan.converged, fit.plan.iterations))
    stacked: dict[str, Any] = {
        name: np.hstack([getattr(fit.function, name) for fit in fits])
        for name in ("coef", "intercept", "weights")
        if getattr(worst.function, name) is not None
    }
    return worst._replace(function=dataclasses.replace(worst.function, **stacked))
