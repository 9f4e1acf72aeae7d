"""Gaussian process regression (Rasmussen and Williams, 2006, chapters 2 and 5)."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils import check_random_state

from gramian.data.rows import Rows, is_lazy
from gramian.data.weights import require_length
from gramian.distributed.predictions import ScoredRegressor, lazily
from gramian.estimators.process_base import GaussianProcess, exact
from gramian.fitting import choice, inputs
from gramian.fitting.cell_variance import CellVariance
from gramian.fitting.cells import in_cells
from gramian.fitting.least_squares import Problem, as_fit, combined, in_units
from gramian.fitting.process_prior import Regression, RegressionPrior, density
from gramian.fitting.process_search import BYTES_FOR_ENTRY, Search, is_foreign
from gramian.fitting.training import Training
from gramian.fitting.variance import Variance
from gramian.gram import KernelGram
from gramian.kernels import Kernel
from gramian.learning.objectives import Density
from gramian.rkhs import Function
from gramian.rkhs.cells import CellFunction
from gramian.runtime import Floats, Runtime
from gramian.runtime.arguments import real, whole
from gramian.solvers.losses import Squared
from gramian.solvers.plan import Plan
from gramian.solvers.ridge.primal import PrimalSystem
from gramian.solvers.ridge.system import DEFAULTS, RidgeSystem
from gramian.solvers.shards import Batch

# A row's known variance counts as at least this share of a small one, so its weight is finite.
_LEAST_SHARE = 1e-8


class _Posterior(NamedTuple):
    """Of the best process or of a `Draw`, for standardised targets. Only draws need `mean`."""

    system: RidgeSystem
    signal: float
    white: float
    mean: Function | None


@dataclass(repr=False, eq=False)
class GaussianProcessRegressor(MultiOutputMixin, ScoredRegressor, GaussianProcess):
    """Predictions with a standard deviation, from a kernel that is learned by marginal likelihood.

    With a Gramian kernel it also learns the signal's variance, the noise and a constant mean, and a
    weak prior keeps few rows from being overfitted. Up to 200 rows, the deviations include the
    doubt about all those. With a kernel from `sklearn.gaussian_process.kernels`, it is
    scikit-learn's model, and has only the terms that the kernel spells out.

    Args:
        kernel: Where learning starts. By default there is a lengthscale for each column, the
            likelihood chooses between `RBF` and `Matern`, and a frame may have words.
        alpha: The known variance of the noise, for all rows or for each. By default the noise is
            learned; with scikit-learn's kernels or `optimizer=None` it is 1e-10.
        optimizer: None uses the kernel as it is. A function is called as in scikit-learn.
        n_restarts_optimizer: How many more searches to run, from random starts.
        normalize_y: Whether the kernel is for standardised targets. A learned Gramian kernel needs
            no such help. With scikit-learn's kernels, `alpha` is then in those units too.
        fit_intercept: Whether the mean is an unknown constant, and not 0. By default it is, except
            with scikit-learn's kernels.
        fixed: Parameters of a Gramian kernel to leave alone, as in `learn_kernel`.
        cells: As for `KernelRidge`. A deviation is then that given the rows of the row's cell.
        n_targets: If given, the number of columns that y must have.
        copy_X_train: Accepted for scikit-learn's sake. The model always has its own copy.

    Attributes:
        scale_: For each target, the prior covariance is `scale_**2 * kernel_`.

    Examples:
        >>> model = GaussianProcessRegressor("RBF(1)", alpha=0.1, optimizer=None)
        >>> mean, std = model.fit([[0], [1], [3]], [1, 2, 0]).predict([[2], [10]], return_std=True)
        >>> mean.round(3), std.round(3)
        (array([1.109, 0.792]), array([0.613, 1.23 ]))
    """

    _: KW_ONLY
    alpha: Any = None
    normalize_y: bool = False
    cells: bool | int | None = None
    n_targets: int | None = None

    _distributed: ClassVar[bool] = True
    _draws_parameters: ClassVar[bool] = True

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the covariance, and condition on one target or on a column for each."""
        precisions, intercept = self._known_noise()[1], self._has_intercept()
        if precisions is not None and not is_lazy(X):
            require_length("alpha", len(precisions), len(inputs.read_values(y)))
        with self._fitting(X, y, precisions, inputs.read_values, intercept) as training:
            prior: RegressionPrior = self.__dict__.pop("_prior")
            self.scale_ = float(prior.scales[0]) if len(prior.scales) == 1 else prior.scales
            self._intercepted, self._draws = intercept, prior.draws
            training = training.mapped(_standardised, prior)
            plan = self._condition(training, prior.process.white + prior.known, prior.means)
            self._finish(prior.process, plan, "Raise alpha.")
        return self

    def _condition(self, training: Training, alpha: float, means: Floats) -> Plan:
        """On standardised targets, whose noise is alpha over their weight."""
        training, units = in_units(training)
        self._variance: Variance | CellVariance
        if training.cells:
            ridge = Problem(alpha, self._intercepted, DEFAULTS)
            function, plan = in_cells(training, Squared(), ridge)
        elif training.landmarks is None:
            function, plan = Problem(alpha, self._intercepted, DEFAULTS).solve(training)[:2]
            batch = training.shards.whole
            self._alpha, self._weights, self._targets = alpha, batch.weights, batch.targets * units
        else:
            system = training.system(alpha, self._intercepted)
            assert isinstance(system, PrimalSystem)
            self._variance = Variance.of(system)
            function, plan = as_fit(training, system, system.solve())[:2]
        flat, scales = len(units) == 1, units * self.scale_
        mixing = scales if flat else np.diag(scales)
        self.function_ = combined(function, mixing, means[0] if flat else means)
        if isinstance(self.function_, CellFunction):
            self._variance = CellVariance.of(self.function_, training.shards.gathered(), alpha)
        return plan

    def update(self, X: Any, y: Any, alpha: Any = None) -> Self:
        """A copy that has seen these rows too. The kernel and the noise stay as they were learned.

        Args:
            alpha: The known variance of these rows, if the fit had one for each row.
        """
        self._require_fitted()
        values, function = inputs.read_values(y), self.function_
        values = values.reshape(len(values), -1)
        if values.shape[1] != np.size(self.scale_):
            raise ValueError(
                f"y has {values.shape[1]} targets, but the model has {np.size(self.scale_)}."
            )
        weights = self._weights_for(alpha, len(values))
        model, rows, targets = self._extended(X, values)
        with self._runtime() as runtime:
            # The targets' means are those that leave the fit its residuals.
            count = len(self._weights)
            residuals = function.coef.reshape(count, -1) * self._alpha / self._weights[:, None]
            fitted = function(function.centers, runtime).reshape(count, -1)
            means = np.median(fitted + residuals - self._targets * self.scale_, axis=0)
            targets[count:] = (values - means) / self.scale_
            batch = Batch(rows, targets, np.append(self._weights, weights), runtime)
            plan = model._condition(exact(function.kernel, batch), self._alpha, means)
        if np.size(self.alpha) > 1:
            model.alpha = np.append(self.alpha, np.broadcast_to(alpha, len(values)))
        model._record(plan, "Raise alpha.")
        return model

    def _weights_for(self, alpha: Any, count: int) -> Floats:
        if (alpha is None) != (np.size(self.alpha) == 1):
            raise ValueError("Give alpha if the fit had a variance for each row, and only then.")
        if alpha is None:
            return np.ones(count)
        variances = np.ravel(alpha).astype(np.float64)
        if (
            len(variances) not in (1, count)
            or not (np.isfinite(variances) & (variances >= 0)).all()
        ):
            raise ValueError("alpha must be a variance of at least 0, or one for each row.")
        known = variances / (1.0 if is_foreign(self.kernel_) else np.max(self.scale_) ** 2)
        if not self._alpha:
            raise ValueError("Every row of the fit had a variance of 0. Fit again on all rows.")
        weights = self._alpha / np.maximum(self._white + known, _LEAST_SHARE * self._alpha)
        return np.broadcast_to(weights, count)

    def _known_noise(self) -> tuple[float | None, Floats | None]:
        """A variance, and what it is divided by for each row."""
        if self.alpha is None:
            return None, None
        if np.size(self.alpha) == 1:
            return real("alpha", np.ravel(self.alpha).tolist()[0], 0), None
        variances = np.asarray(self.alpha)
        usable = variances.ndim == 1 and variances.dtype.kind in "fiu" and variances.size
        if not (usable and np.isfinite(variances).all() and variances.min() >= 0):
            raise ValueError("alpha must be a variance of at least 0, or one for each row.")
        if not (mean := float(variances.mean())):
            return 0.0, np.ones(len(variances))
        small = np.quantile(variances[variances > 0], 0.1)
        return mean, mean / np.maximum(variances, _LEAST_SHARE * small)

    def _learn(self, search: Search, sample: Batch, start: Kernel | None, default: bool) -> Kernel:
        targets = sample.targets.reshape(len(sample), -1)
        if self.n_targets not in (None, targets.shape[1]):
            raise ValueError(f"y has {targets.shape[1]} targets, but n_targets={self.n_targets}.")
        alpha, intercept = self._known_noise()[0], self._has_intercept()
        task = Regression(search, targets, sample.weights, alpha, intercept, bool(self.normalize_y))
        self._prior = (
            task.foreign(self.kernel)
            if start is None
            else task.own(start, default, self._draws_parameters)
        )
        return self._prior.process.kernel

    @property
    def noise_(self) -> Any:
        """The variance of the noise that was learned, in the units of y. It excludes `alpha`."""
        self._require_fitted()
        return self._white * self.scale_**2

    @lazily
    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False, *, noise: bool = True
    ) -> Any:
        """The posterior mean, alone or in a pair with the standard deviations or the covariance.

        Those are for new measurements, and so include `noise_`. With `noise=False` they are for
        the function itself. Several targets add a last axis to each.
        """
        if return_std and return_cov:
            raise ValueError("Ask for return_std or for return_cov, not for both.")
        if prior := self._unconditioned():
            return prior.predict(X, return_std, return_cov)
        if return_cov:
            matrix, variances = self._covariance(X, noise), np.square(self.scale_)
            if variances.min() < np.finfo(np.float64).tiny:
                raise ValueError(
                    f"On y's scale of {np.min(self.scale_):.0e}, covariances would round to 0. "
                    "Rescale y, or use return_std."
                )
            return self._values(X), np.multiply.outer(matrix, variances)
        if return_std:
            return self._values(X), np.multiply.outer(self._deviations(X, noise), self.scale_)
        return self._values(X)

    def _unconditioned(self) -> Any:
        """Before a fit, one of scikit-learn's kernels answers with its prior, as it does there."""
        if not is_foreign(self.kernel) or self.__sklearn_is_fitted__():
            return None
        from sklearn import gaussian_process

        return gaussian_process.GaussianProcessRegressor(self.kernel, n_targets=self.n_targets)

    def _rows_with_variance(self, X: Any) -> Rows:
        rows = self._rows(X)
        if choice.is_precomputed(self.kernel_):
            raise ValueError("This needs k(x, x) for new rows, which a precomputed matrix lacks.")
        return rows

    def _deviations(self, X: Any, noise: bool) -> Floats:
        """For a scale of 1."""
        rows = self._rows_with_variance(X)
        with self._runtime() as runtime:
            return np.asarray(np.sqrt(self._squared_error(rows, noise, False, runtime)))

    def _covariance(self, X: Any, noise: bool) -> Floats:
        """For a scale of 1."""
        if is_lazy(X):
            raise ValueError("A covariance joins all rows. Pass X.compute(), or use return_std.")
        rows = self._rows_with_variance(X)
        with self._runtime() as runtime:
            size, centers = rows.shape[0], self.plan_.rank or len(self.function_.coef)
            needed = 8 * size * (size * (5 + np.size(self.scale_)) + 4 * centers)
            runtime.require(needed, f"The covariance of {size:,} rows", ", or use return_std")
            matrix = self._squared_error(rows, noise, True, runtime)
        return (matrix + matrix.T) / 2

    def _squared_error(self, rows: Rows, noise: bool, joint: bool, runtime: Runtime) -> Floats:
        """Expected, of the predicted mean: the matrix if `joint`, and else its diagonal.

        With draws, it is the mean of their variances and of their squared distances from that mean.
        """
        identity = np.eye(rows.shape[0]) if joint else 1.0
        if self.plan_.rank is not None:
            variance = self._variance.covariance if joint else self._variance
            return np.asarray(variance(rows, runtime) + self._white * noise * identity)
        with self._factors(runtime) as (best, *draws):
            total, centre = 0.0, best.mean(rows, runtime) if draws else None
            for system, signal, white, mean in draws or [best]:
                own = system.covariance(rows) if joint else system.variance(rows)
                total += signal * (own + white * noise * identity)
                if draws:
                    shifts = (mean(rows, runtime) - centre) / np.sqrt(np.size(self.scale_))
                    total += shifts @ shifts.T if joint else np.square(shifts).sum(axis=1)
        return np.asarray(total / max(1, len(draws)))

    def _factorise(self, runtime: Runtime) -> list[_Posterior]:
        """The best process, and then the draws."""
        function, known = self.function_, (self._alpha / self._weights - self._white).clip(0)

        def posterior(
            kernel: Kernel, alpha: float, weights: Floats, *variances: float
        ) -> _Posterior:
            training = exact(kernel, Batch(function.centers, self._targets, weights, runtime))
            system = training.system(alpha, self._intercepted)
            mean = as_fit(training, system, system.solve()).function if self._draws else None
            return _Posterior(system, variances[0], variances[1], mean)

        found = [posterior(function.kernel, self._alpha, self._weights, 1.0, self._white)]
        for kernel, signal, white in self._draws:
            alpha = float((noises := white + known / signal).mean())
            found.append(posterior(kernel, alpha, alpha / noises, signal, white))
        return found

    def sample_y(
        self, X: Any, n_samples: int = 1, random_state: Any = 0, *, noise: bool = True
    ) -> Floats:
        """Joint draws from the posterior, along a last axis. `noise` is as for `predict`."""
        count, rng = whole("n_samples", n_samples, 1, 10**9), check_random_state(random_state)
        if prior := self._unconditioned():
            return np.asarray(prior.sample_y(X, count, rng))
        matrix, shape = self._covariance(X, noise), (*np.shape(self.scale_), count)
        with self._runtime() as runtime:
            needed = 8 * len(matrix) * (6 * len(matrix) + 3 * math.prod(shape))
            runtime.require(
                needed, f"{count:,} draws at {len(matrix):,} rows", ", or ask for fewer"
            )
            # This root and this order of the numbers give scikit-learn's draws for a seed.
            _, values, axes = runtime.svd(matrix)
            draws = rng.standard_normal((*shape, len(matrix))) * np.sqrt(values) @ axes
        spread = np.moveaxis(draws, -1, 0) * np.expand_dims(self.scale_, -1)
        return np.asarray(self._values(X)[..., None] + spread)

    @property
    def log_marginal_likelihood_value_(self) -> float | None:
        """It is computed when it is read. None with `rank`, or for a precomputed kernel."""
        self._require_fitted()
        if self.plan_.rank is not None or choice.is_precomputed(self.kernel_):
            return None
        with self._runtime() as runtime:
            of_targets, function = self._density(0.0, runtime), self.function_
            matrix = KernelGram(function.kernel, function.centers, None, runtime).block()
            try:
                value = of_targets(matrix)[0]
            except np.linalg.LinAlgError:
                return -np.inf
        if is_foreign(self.kernel_):  # scikit-learn's is that of the standardised targets.
            return value
        return value - (len(matrix) - self._intercepted) * float(np.log(self.scale_).sum())

    def _density(self, white: float, runtime: Runtime) -> Density:
        """Of an exact fit's targets, with all their noise but `white`."""
        size = len(self._weights)
        runtime.require(BYTES_FOR_ENTRY * size**2, f"The likelihood of {size:,} rows")
        return density(self._targets, self._alpha / self._weights - white, self._intercepted)


def _standardised(batch: Batch, prior: RegressionPrior) -> Batch:
    """Weights become the inverse of each row's whole noise, over that of an average row."""
    targets = (batch.targets.reshape(len(batch), -1) - prior.means) / prior.scales
    white = prior.process.white
    noises, usual = white + prior.known / batch.weights, white + prior.known
    return dataclasses.replace(
        batch, targets=targets, weights=usual / noises if usual else batch.weights
    )
