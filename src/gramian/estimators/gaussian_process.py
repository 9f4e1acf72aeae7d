"""Gaussian process regression."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils import check_random_state

from gramian.data.rows import Rows, is_lazy
from gramian.data.weights import require_length
from gramian.distributed.predictions import ScoredRegressor, lazily
from gramian.estimators.base import KernelEstimator
from gramian.fitting import choice, inputs
from gramian.fitting.footprint import Footprint
from gramian.fitting.least_squares import Problem, as_fit, combined, in_units
from gramian.fitting.process_search import (
    BYTES_FOR_ENTRY,
    Process,
    Search,
    default_kernel,
    density,
    is_foreign,
)
from gramian.fitting.training import Training
from gramian.fitting.variance import Variance
from gramian.gram import KernelGram
from gramian.learning.objectives import Density
from gramian.rkhs import Function
from gramian.runtime import Floats, Runtime
from gramian.runtime.arguments import real, whole
from gramian.solvers.ridge.primal import PrimalSystem
from gramian.solvers.ridge.system import DEFAULTS, RidgeSystem
from gramian.solvers.shards import Batch, Shards

# A row's known variance counts as at least this share of a small one, so its weight is finite.
_LEAST_SHARE = 1e-8


@dataclass
class _Kept:
    system: RidgeSystem | None = None
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)


# An exact model's factor is made when a variance is first asked for, and is never stored or sent.
_systems: weakref.WeakKeyDictionary[Function, _Kept] = weakref.WeakKeyDictionary()


@dataclass(repr=False, eq=False)
class GaussianProcessRegressor(MultiOutputMixin, ScoredRegressor, KernelEstimator):
    """Predictions with a standard deviation, from a kernel that is learned by marginal likelihood.

    With a Gramian kernel it also learns the signal's variance, the noise and a constant mean, and a
    weak prior keeps few rows from being overfitted. With a kernel from
    `sklearn.gaussian_process.kernels`, it is scikit-learn's model, and has only the terms that the
    kernel spells out.

    Args:
        kernel: Where learning starts. By default, RBF with a lengthscale for each column.
        alpha: The known variance of the noise, for all rows or for each. By default the noise is
            learned; with scikit-learn's kernels or `optimizer=None` it is 1e-10.
        optimizer: None uses the kernel as it is. A function is called as in scikit-learn.
        n_restarts_optimizer: How many more searches to run, from random starts.
        normalize_y: Whether the kernel is for standardised targets. A learned Gramian kernel needs
            no such help. With scikit-learn's kernels, `alpha` is then in those units too.
        fit_intercept: Whether the mean is an unknown constant, and not 0. By default it is, except
            with scikit-learn's kernels.
        fixed: Parameters of a Gramian kernel to leave alone, as in `learn_kernel`.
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

    kernel: Any = None
    _: KW_ONLY
    alpha: Any = None
    optimizer: Any = "fmin_l_bfgs_b"
    n_restarts_optimizer: int = 0
    normalize_y: bool = False
    fit_intercept: bool | None = None
    fixed: Iterable[str] = ()
    n_targets: int | None = None
    copy_X_train: bool = True

    _distributed: ClassVar[bool] = True

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the covariance, and condition on one target or on a column for each."""
        if not (self.optimizer in ("fmin_l_bfgs_b", None) or callable(self.optimizer)):
            raise ValueError(
                f"optimizer must be 'fmin_l_bfgs_b', None or a function, not {self.optimizer!r}."
            )
        if self.fit_intercept not in (None, True, False):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        precisions, intercept = self._known_noise()[1], self._has_intercept()
        if precisions is not None and not is_lazy(X):
            require_length("alpha", len(precisions), len(inputs.read_values(y)))
        with self._fitting(X, y, precisions, inputs.read_values, intercept) as training:
            prior: Process = self.__dict__.pop("_prior")
            alpha = prior.white + prior.known
            training, units = in_units(training.mapped(_standardised, prior))
            if training.landmarks is None:
                fit = Problem(alpha, intercept, DEFAULTS).solve(training)
                batch = training.shards.whole
                self._alpha, self._weights = alpha, batch.weights
                self._targets = batch.targets * units
            else:
                system = training.system(alpha, intercept)
                assert isinstance(system, PrimalSystem)
                self._variance = Variance.of(system)
                fit = as_fit(training, system, system.solve())
            flat = len(units) == 1
            mixing = units * prior.scales if flat else np.diag(units * prior.scales)
            self.function_ = combined(fit.function, mixing, prior.means[0] if flat else prior.means)
            self.kernel_, self._white, self._intercepted = prior.shown, prior.white, intercept
            self.scale_ = float(prior.scales[0]) if flat else prior.scales
            remedy = "Raise alpha." if prior.settled else "The kernel was still improving."
            plan = dataclasses.replace(fit.plan, converged=fit.plan.converged and prior.settled)
            self._record(plan, remedy)
        return self

    def _has_intercept(self) -> bool:
        return (
            not is_foreign(self.kernel) if self.fit_intercept is None else bool(self.fit_intercept)
        )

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

    def _resolve_kernel(self, sample: Batch) -> choice.Resolved:
        """The kernel is learned here, since the landmarks depend on it."""
        targets = sample.targets.reshape(len(sample), -1)
        if self.n_targets not in (None, targets.shape[1]):
            raise ValueError(f"y has {targets.shape[1]} targets, but n_targets={self.n_targets}.")
        search = Search(
            sample.rows,
            targets,
            sample.weights,
            self._known_noise()[0],
            self._has_intercept(),
            bool(self.normalize_y),
            self.optimizer,
            whole("n_restarts_optimizer", self.n_restarts_optimizer, 0, 10**6),
            check_random_state(self.random_state),
            sample.runtime,
            self.rank is None,
        )
        if is_foreign(self.kernel):
            if self.fixed or self.gamma is not None:
                raise ValueError(
                    "fixed and gamma would have no effect on one of scikit-learn's kernels. Set "
                    "its own arguments, as in RBF(2, length_scale_bounds='fixed')."
                )
            self._prior = search.foreign(self.kernel)
            return choice.Resolved(self._prior.kernel, self.optimizer is not None, None)
        start = super()._resolve_kernel(sample)
        if self.kernel is None and self.gamma is None and self.optimizer is not None:
            start = start._replace(kernel=default_kernel(sample.rows) or start.kernel)
        self._prior = search.own(start.kernel, self.fixed)
        return start if self.optimizer is None else choice.Resolved(self._prior.kernel, True, None)

    @property
    def noise_(self) -> Any:
        """The variance of the noise that was learned, in the units of y. It excludes `alpha`."""
        self._require_fitted()
        return self._white * self.scale_**2

    @property
    def X_train_(self) -> Rows:
        """The training rows, or the landmarks."""
        return self._centers()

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

    def _deviations(self, X: Any, noise: bool) -> Floats:
        """For a scale of 1."""
        rows = self._rows_with_variance(X)
        with self._runtime() as runtime:
            if self.plan_.rank is None:
                with self._system(runtime) as system:
                    variances = system.variance(rows)
            else:
                variances = self._variance(rows, runtime)
        return np.asarray(np.sqrt(variances + self._white * noise))

    def _covariance(self, X: Any, noise: bool) -> Floats:
        """For a scale of 1."""
        if is_lazy(X):
            raise ValueError("A covariance joins all rows. Pass X.compute(), or use return_std.")
        rows = self._rows_with_variance(X)
        with self._runtime() as runtime:
            size, centers = rows.shape[0], len(self.function_.coef)
            needed = 8 * size * (size * (4 + np.size(self.scale_)) + 4 * centers)
            runtime.require(needed, f"The covariance of {size:,} rows", ", or use return_std")
            if self.plan_.rank is None:
                with self._system(runtime) as system:
                    matrix = system.covariance(rows)
            else:
                matrix = self._variance.covariance(rows, runtime)
        matrix.flat[:: size + 1] += self._white * noise
        return (matrix + matrix.T) / 2

    def _rows_with_variance(self, X: Any) -> Rows:
        rows = self._rows(X)
        if choice.is_precomputed(self.kernel_):
            raise ValueError("This needs k(x, x) for new rows, which a precomputed matrix lacks.")
        return rows

    @contextlib.contextmanager
    def _system(self, runtime: Runtime) -> Iterator[RidgeSystem]:
        """For one thread at a time, since a system changes as it makes its factor."""
        function = self.function_
        kept = _systems.setdefault(function, _Kept())
        with kept.lock:
            if kept.system is None or kept.system.runtime != runtime:
                shards = Shards(Batch(function.centers, self._targets, self._weights, runtime))
                footprint = Footprint(shards, 1, 0)
                training = Training(shards, footprint, function.kernel, np.empty(0, np.intp))
                kept.system = training.system(self._alpha, self._intercepted)
            yield kept.system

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

    def log_marginal_likelihood(
        self, theta: Any = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """That of the fit, or for one of scikit-learn's kernels, that at another `theta`."""
        self._require_fitted()
        if theta is None and not eval_gradient:
            return self.log_marginal_likelihood_value_
        if theta is None or not is_foreign(self.kernel_) or self.plan_.rank is not None:
            raise ValueError("This needs a theta, and an exact fit with a scikit-learn kernel.")
        from gramian.learning.foreign import family_of

        with self._runtime() as runtime:
            blocks = [(self.function_.centers, self._density(self._white, runtime))]
            theta = np.asarray(theta, np.float64)
            value, gradient = family_of(self.kernel_).log_likelihood(theta, blocks, runtime)
        return (value, gradient) if eval_gradient else value

    def _density(self, white: float, runtime: Runtime) -> Density:
        """Of an exact fit's targets, with all their noise but `white`."""
        size = len(self._weights)
        runtime.require(BYTES_FOR_ENTRY * size**2, f"The likelihood of {size:,} rows")
        return density(self._targets, self._alpha / self._weights - white, self._intercepted)


def _standardised(batch: Batch, prior: Process) -> Batch:
    """Weights become the inverse of each row's whole noise, over that of an average row."""
    targets = (batch.targets.reshape(len(batch), -1) - prior.means) / prior.scales
    noises, usual = prior.white + prior.known / batch.weights, prior.white + prior.known
    return dataclasses.replace(
        batch, targets=targets, weights=usual / noises if usual else batch.weights
    )
