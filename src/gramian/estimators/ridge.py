"""Kernel ridge regression, for regression targets and for classes."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from gramian.data.rows import Rows
from gramian.distributed.predictions import ScoredRegressor, lazily
from gramian.estimators.base import KernelEstimator
from gramian.estimators.scores import ScoreClassifier
from gramian.fitting import inputs
from gramian.fitting.cells import in_cells, minimised
from gramian.fitting.labels import class_factors, classes_of, encode_classes
from gramian.fitting.least_squares import Problem, combined, in_units, problem
from gramian.fitting.leave_one_out import ALPHAS, Choice, best_penalty, best_stretch, stretched
from gramian.fitting.risk import minimise
from gramian.fitting.solved import Solved, SolvedRidge
from gramian.fitting.training import Training
from gramian.kernels.base import Kernel
from gramian.kernels.notation.spec import as_kernel
from gramian.rkhs import Function
from gramian.runtime import Floats
from gramian.runtime.arguments import positive
from gramian.solvers.losses import LOSSES, Loss, RobustLoss, Squared
from gramian.solvers.plan import Plan
from gramian.solvers.shards import Batch


@dataclass(repr=False, eq=False, kw_only=True)
class RidgeModel(KernelEstimator):
    """What the estimators share that solve a `RidgeSystem`."""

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

    def _keep(self, function: Function, plan: Plan, mixing: Floats, flat: bool) -> None:
        """`mixing` multiplies each output. A `flat` model's one output loses its axis."""
        if flat or (mixing != 1).any():
            function = combined(function, mixing if flat else np.diag(mixing))
        self.function_ = function
        self._record(plan, "Raise max_iter, tol or alpha.")


@dataclass(repr=False, eq=False)
class KernelRidge(MultiOutputMixin, ScoredRegressor, RidgeModel):
    """Minimises sum w_i loss(y_i - f(x_i) - b) + alpha ||f||^2, with b unpenalised.

    It solves for the kernel's explicit features if they are few, and for the rows otherwise. Above
    3,000 rows it iterates, and so needs no room for the Gram matrix.

    Args:
        alpha: The penalty, or one for each target.
        loss: "squared", or "huber" for targets with outliers. "poisson", "tweedie" and "gamma" are
            the deviances of `KernelTweedieRegressor` at a power of 1, 1.5 and 2, with its log link.
        epsilon: The Huber loss turns linear at this many robust standard deviations of residuals.
        tol: The relative error at which iterating stops: by default 1e-6, or 1e-3 with `rank`.
            With the Huber loss, the last step as a share of its threshold: by default 1e-2.
        max_iter: The most passes over the rows. With another loss, the most Newton steps.
        fit_intercept: Whether there is a b.
        cells: True, or the rows of a cell, for a fit in linear time that keeps local detail: `rank`
            landmarks for each term of the kernel's sum, and exact solves in small cells.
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
    cells: bool | int | None = None
    tol: float | None = None
    max_iter: int | None = None

    _distributed: ClassVar[bool] = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one target, or to a column for each. A weight counts as repeats of its row."""
        self._fit(X, y, sample_weight, None)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, start: Function | None) -> Solved | None:
        """Only a fit with one penalty has one system to return, and only for some losses."""
        loss = self._loss()
        positive("epsilon", self.epsilon)
        with self._fitting(X, y, sample_weight, inputs.read_values, self.fit_intercept) as training:
            shape = training.shards.each(_target_shape)[0]
            count, alphas = (*shape, 1)[0], np.ravel(self.alpha).tolist()
            if len(alphas) not in (1, count):
                raise ValueError(f"alpha has {len(alphas)} values, but y has {count} targets.")
            training = training.mapped(_target_columns, slice(None))
            units: Floats = np.ones(count)
            if scales := isinstance(loss, Squared | RobustLoss):  # The fit scales with the targets.
                training, units = in_units(training)
            ridges = [problem(a, self.fit_intercept, self.tol, self.max_iter) for a in alphas]
            solved: Solved | None
            if not (scales or shape):
                function, plan, solved = minimised(training, loss, ridges[0], start=start)
            elif training.cells:
                if len(alphas) > 1 or not (scales or count == 1):
                    raise ValueError("With cells, several targets need one alpha and squared loss.")
                function, plan, solved = *in_cells(training, loss, ridges[0]), None
            elif len(alphas) == 1 and isinstance(loss, Squared):
                fit = ridges[0].solve(training, start, units)
                function, plan = fit.function, fit.plan
                solved = SolvedRidge(training, fit.system, fit.solution, units, not shape)
            else:
                function, plan, solved = *self._one_by_one(training, ridges, count), None
            self.n_iter_ = max(1, plan.iterations)
            self._keep(function, plan, units, not shape and function.coef.ndim == 2)
        return solved

    def _loss(self) -> Loss:
        if not (isinstance(self.loss, str) and self.loss in LOSSES):
            raise ValueError(f"loss must be one of {tuple(LOSSES)}, not {self.loss!r}.")
        return LOSSES[self.loss]

    def _one_by_one(
        self, training: Training, ridges: list[Problem], count: int
    ) -> tuple[Function, Plan]:
        """The targets' own functions, which have the same centres, side by side; the worst plan."""

        def solve(k: int) -> tuple[Function, Plan]:
            ridge, own = ridges[k % len(ridges)], training.mapped(_target_columns, [k])
            if isinstance(loss := self._loss(), Squared):
                return ridge.solve(own)[:2]
            found = minimise(own, loss, ridge, epsilon=self.epsilon)
            return found.function, found.plan

        functions, plans = zip(*map(solve, range(count)), strict=True)
        stacked: dict[str, Any] = {
            name: np.column_stack([getattr(function, name) for function in functions])
            for name in ("coef", "weights")
            if getattr(functions[0], name) is not None
        }
        worst = max(plans, key=lambda plan: (not plan.converged, plan.iterations))
        intercept = np.hstack([function.intercept for function in functions])
        return dataclasses.replace(functions[0], intercept=intercept, **stacked), worst

    @lazily
    def predict(self, X: Any) -> Floats:
        """f(x) + b for each row, through the inverse of the loss's link if it has one."""
        return np.asarray(self._loss().inverse_link(self._values(X)))


@dataclass(repr=False, eq=False)
class KernelRidgeCV(MultiOutputMixin, ScoredRegressor, RidgeModel):
    """`KernelRidge` with the penalty and lengthscale of least leave-one-out squared error.

    One eigendecomposition gives that error for every penalty, in closed form. Its time grows with
    the cube of the rows, so pass `rank` above some thousands. A lengthscale of "auto", as in the
    default kernel, is searched by factors of 2, for about six such decompositions. Giving `gamma`
    or a number for the lengthscale fixes it.

    Args:
        alphas: The penalties to try. By default, 17 from 1e-5 to 1e3, and more while the best one
            is the first or the last.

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

    # Four arrays of one target's errors at the default penalties.
    _row_bytes: ClassVar[int] = 570

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row, and one repeat at a time is left out."""
        given = ALPHAS if self.alphas is None else np.ravel(self.alphas)
        alphas = np.array([positive("Each of alphas", alpha) for alpha in given.tolist()])
        if not len(alphas):
            raise ValueError("alphas is empty. Give at least one penalty.")
        with self._fitting(X, y, sample_weight, inputs.read_values, self.fit_intercept) as training:
            rows = training.shards.whole
            if rows.weights.sum() <= 1 and len(rows) == 1:
                raise ValueError("Leaving one out needs at least 2 rows, but there is 1 sample.")
            training, units = in_units(training.mapped(_target_columns, slice(None)), shared=True)
            found, unit, flat = self._search(training, alphas), units[0], rows.targets.ndim == 1
            self.alphas_, self.loo_errors_ = found.alphas, found.errors * unit**2
            self.alpha_ = float(found.alphas[np.nanargmin(found.errors)])
            self.best_score_ = -float(found.error * unit**2)
            self.loo_residuals_ = found.residuals[:, 0 if flat else slice(None)] * unit
            self._keep(found.function, found.plan, units, flat)
        return self

    def _search(self, training: Training, alphas: Floats) -> Choice:
        grows, spec = self.alphas is None, self.kernel
        found = best_penalty(training, self.fit_intercept, alphas, grows)
        fixed = self.gamma is not None or self.kernel_params
        if fixed or not isinstance(spec, Kernel | str | None):
            return found
        given = as_kernel("rbf" if spec is None else spec)
        if stretched(given, self.kernel_, 2) == self.kernel_:
            return found

        def fit(factor: float, alphas: Floats) -> Choice:
            own = self._with_kernel(training, stretched(given, training.kernel, factor))
            return best_penalty(own, self.fit_intercept, alphas, grows)

        factor, found = best_stretch(found, fit)
        self.kernel_, self.kernel_from_data_ = stretched(given, self.kernel_, factor), True
        if self.gamma_ is not None:
            self.gamma_ /= factor if spec == "laplacian" else factor**2
        return found

    @lazily
    def predict(self, X: Any) -> Floats:
        """f(x) + b for each row."""
        return self._values(X)


@dataclass(repr=False, eq=False)
class KernelRidgeClassifier(ScoreClassifier, RidgeModel):
    """`KernelRidge` on targets that are +1 for a row's class and -1 for the others.

    Args:
        class_weight: A factor for each label, or "balanced" to give the classes equal weight.
        cells: As for `KernelRidge`.

    Examples:
        >>> KernelRidgeClassifier().fit([[0], [1], [5], [6]], list("aabb")).predict([[4]]).tolist()
        ['b']
    """

    alpha: float = 1.0
    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = None
    cells: bool | int | None = None
    tol: float | None = None
    max_iter: int | None = None

    _distributed: ClassVar[bool] = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row."""
        self._fit(X, y, sample_weight, None)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, start: Function | None) -> Solved | None:
        ridge = problem(self.alpha, self.fit_intercept, self.tol, self.max_iter)
        with self._fitting(X, y, sample_weight, inputs.read_labels, self.fit_intercept) as training:
            self.classes_, totals = classes_of(training.shards)
            factors = class_factors(self.class_weight, self.classes_, totals)
            binary = len(totals) == 2
            signs = (2 * np.eye(len(totals)) - 1)[:, int(binary) :]
            training = training.mapped(encode_classes, self.classes_, signs, factors)
            fit, units = (
                None if training.cells else ridge.solve(training, start),
                np.ones(len(signs.T)),
            )
            function, plan = fit[:2] if fit else in_cells(training, Squared(), ridge)
            self.n_iter_ = max(1, plan.iterations)
            self._keep(function, plan, units, binary)
        return fit and SolvedRidge(training, fit.system, fit.solution, units, binary)


def _target_shape(batch: Batch) -> tuple[int, ...]:
    return tuple(batch.targets.shape[1:])


def _target_columns(batch: Batch, columns: slice | list[int]) -> Batch:
    return dataclasses.replace(batch, targets=batch.targets.reshape(len(batch), -1)[:, columns])
