"""Gaussian process classification, by Laplace's approximation (Williams and Barber, 1998)."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr

from gramian.distributed.predictions import ScoredClassifier, lazily
from gramian.estimators.process_base import GaussianProcess, exact
from gramian.fitting import choice, inputs
from gramian.fitting.labels import best_class, classes_of, encode_classes
from gramian.fitting.least_squares import Problem
from gramian.fitting.process_search import BYTES_FOR_ENTRY, Process, Search, is_foreign
from gramian.fitting.risk import minimise
from gramian.fitting.training import Training
from gramian.fitting.variance import Variance
from gramian.gram import KernelGram
from gramian.kernels import Kernel
from gramian.learning.laplace import LEAST_CURVATURE, Laplace, mode
from gramian.learning.objectives import Density
from gramian.rkhs import Function
from gramian.runtime import Floats, Runtime
from gramian.runtime.arguments import whole
from gramian.solvers.losses import Logistic
from gramian.solvers.newton import BYTES_EACH
from gramian.solvers.plan import Plan
from gramian.solvers.ridge.primal import PrimalSystem
from gramian.solvers.ridge.system import Limits, RidgeSystem
from gramian.solvers.shards import Batch, Shards

# Of Newton's method: in the last fit, and where the likelihood has to be as smooth as
# scikit-learn's search needs it.
_TOL, _CLOSE_TOL = 1e-5, 1e-8
# With more rows, that search is in float32 and ends at a step that gains this share of the log
# likelihood. Its last steps would move no probability by 0.001.
_EXACT_ROWS, _GAIN = 500, 1e-5
# Where classes hardly overlap, the posterior is skewed away from even odds, and Laplace's symmetric
# one would make every probability too timid (Kuss and Rasmussen, 2005). So in a probability, the
# variance of the log odds levels off at this.
_MOST_VARIANCE = 10.0


@dataclass(repr=False, eq=False)
class GaussianProcessClassifier(ScoredClassifier, GaussianProcess):
    """Class probabilities from a kernel that is learned by marginal likelihood.

    The log odds are a Gaussian process, and a probability is the mean over its posterior, so it
    moves towards the classes' shares where there are few rows. More than two classes each get such
    a process against the rest, all with one kernel. With two classes and a kernel from
    `sklearn.gaussian_process.kernels`, it is scikit-learn's model.

    Args:
        kernel: Where learning starts. By default, `Matern` with a lengthscale for each column, and
            a frame may have words.
        optimizer: None uses the kernel as it is. A function is called as in scikit-learn.
        n_restarts_optimizer: How many more searches to run, from random starts.
        fit_intercept: Whether the mean of the log odds is an unknown constant, and not 0. By
            default it is, except with scikit-learn's kernels.
        fixed: Parameters of a Gramian kernel to leave alone, as in `learn_kernel`.
        max_iter_predict: The most Newton steps in the last fit.
        copy_X_train: Accepted for scikit-learn's sake. The model always has its own copy.

    Attributes:
        scale_: The prior covariance of the log odds is `scale_**2 * kernel_`.

    Examples:
        >>> model = GaussianProcessClassifier("9 * RBF(2)", optimizer=None)
        >>> model.fit([[0], [1], [5], [6]], list("aabb")).predict_proba([[5.5], [40]]).round(2)
        array([[0.2, 0.8],
               [0.5, 0.5]])
    """

    _: KW_ONLY
    max_iter_predict: int = 100

    _row_bytes: ClassVar[int] = 2 * BYTES_EACH
    _distributed: ClassVar[bool] = True

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the covariance, and find the likeliest log odds."""
        intercept = self._has_intercept()
        if choice.is_precomputed(self.kernel):
            raise ValueError(
                "The probabilities need k(x, x) for new rows, which a precomputed matrix lacks. "
                "Give the kernel itself, or use KernelLogisticRegression."
            )
        with self._fitting(X, y, None, inputs.read_labels, intercept) as training:
            process: Process = self.__dict__.pop("_prior")
            self._intercepted = intercept
            self.classes_, totals = classes_of(training.shards, BYTES_EACH)
            table, ones = _indicators(len(totals)), np.ones(len(totals))
            training = training.mapped(encode_classes, self.classes_, table, ones)
            self._finish(
                process, self._condition(training, process.white), "Raise max_iter_predict."
            )
        return self

    def _learn(self, search: Search, sample: Batch, start: Kernel | None, default: bool) -> Kernel:
        classes = classes_of(Shards(sample), BYTES_EACH)[0]
        targets = _indicators(len(classes))[classes.searchsorted(sample.targets)]
        objective = Laplace(targets, intercept=self._has_intercept(), runtime=sample.runtime)
        self.scale_ = 1.0
        if start is None:
            objective.rough = rough = len(sample) > _EXACT_ROWS
            objective.tol = objective.tol if rough else _CLOSE_TOL
            self._prior = search.foreign(
                self.kernel,
                lambda at: functools.partial(objective.log_density, at),
                **{"ftol": _GAIN} if rough else {},
            )
        elif self.optimizer is None:
            self._prior = Process(start, start)
        else:
            learned = search.learn(start, objective)
            (theta, _, settled), kernel = learned.optimum, learned.kernel
            self._prior = Process(kernel, kernel, 0.0, settled)
            size = kernel.diag(sample.rows[learned.blocks[0].rows]).mean()
            self.scale_ = float(np.exp(-theta[-1] / 2) / np.sqrt(size or 1))
        return self._prior.kernel

    def _condition(self, training: Training, white: float) -> Plan:
        """On targets with a column of indicators for each process."""
        if white and training.landmarks:
            raise ValueError("With rank=, a classifier's kernel cannot have a WhiteKernel.")
        columns = range(_indicators(len(self.classes_)).shape[1])
        fits = [self._mode(training.mapped(_column, column), white) for column in columns]
        functions, plans, posteriors = zip(*fits, strict=True)
        if training.landmarks:
            self._variances = posteriors
        else:
            self._targets, self._scores = training.shards.whole.targets, np.hstack(posteriors)
        self.function_ = _side_by_side(functions)
        worst: Plan = min(plans, key=lambda plan: plan.converged)
        return worst

    def _mode(self, training: Training, white: float) -> tuple[Function, Plan, Any]:
        """Of one process. The last is its `Variance` or, without landmarks, the rows' log odds."""
        steps, runtime = (
            whole("max_iter_predict", self.max_iter_predict, 1, 2**62),
            training.runtime,
        )
        if white:  # It belongs to the log odds of the training rows, and not to the function.
            rows, y = training.shards.whole.rows, training.shards.whole.targets
            matrix = self._covariance(training.kernel, rows, white, runtime)
            newton = mode(matrix, y, self._intercepted, runtime)
            plan = newton.minimise(_TOL, steps)
            return Function(training.kernel, rows, *newton.point[:2]), plan, newton.scores
        problem = Problem(self.scale_**-2, self._intercepted, Limits(_TOL, steps))
        found = minimise(training, Logistic(), problem)
        if not training.landmarks:
            return found.function, found.plan, found.newton.scores
        system = found.newton.laplace()
        assert isinstance(system, PrimalSystem)
        return found.function, found.plan, Variance.of(system)

    def update(self, X: Any, y: Any) -> Self:
        """A copy that has seen these rows too. The kernel stays as it was learned."""
        self._require_fitted()
        labels, known = inputs.read_labels(y).tolist(), self.classes_.tolist()
        if unknown := [label for label in labels if label not in known]:
            raise ValueError(f"{unknown[0]!r} is not among the classes. Fit again on all rows.")
        indicators = _indicators(len(known))[list(map(known.index, labels))]
        model, rows, targets = self._extended(X, indicators)
        with self._runtime() as runtime:
            batch = Batch(rows, targets, np.ones(len(targets)), runtime)
            plan = model._condition(exact(self.function_.kernel, batch), self._white)
        model._record(plan, "Raise max_iter_predict.")
        return model

    def _factorise(self, runtime: Runtime) -> list[RidgeSystem]:
        """The posterior is that of regression with the noise 1 / curvature."""
        function, chances = self.function_, expit(self._scores)
        weights = 1 / (self._white + 1 / (chances * (1 - chances)).clip(LEAST_CURVATURE))
        batches = (Batch(function.centers, self._scores[:, :1], own, runtime) for own in weights.T)
        return [
            exact(function.kernel, batch).system(self.scale_**-2, self._intercepted)
            for batch in batches
        ]

    def latent_mean_and_variance(self, X: Any) -> tuple[Floats, Floats]:
        """Of the log odds of the second class, or in a column for each of more classes."""
        rows = self._rows(X)
        with self._runtime() as runtime:
            if self.plan_.rank is not None:
                variances = [variance(rows, runtime) for variance in self._variances]
            else:
                with self._factors(runtime) as systems:
                    variances = [system.variance(rows) for system in systems]
            means = self.function_(rows, runtime)
        return means, self.scale_**2 * np.transpose(variances).reshape(means.shape) + self._white

    @lazily
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class."""
        means, variances = self.latent_mean_and_variance(X)
        if not is_foreign(self.kernel_):
            variances = variances / (1 + variances / _MOST_VARIANCE)
        if means.ndim == 1:
            means, variances = np.column_stack([-means, means]), variances[:, None]
        chances = mean_logistic(means, variances) + np.finfo(float).tiny
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    @lazily
    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class."""
        self._require_fitted()
        by_mean = len(self.classes_) == 2
        return best_class(self._values(X) if by_mean else self.predict_proba(X), self.classes_)

    @property
    def log_marginal_likelihood_value_(self) -> float | None:
        """Laplace's, summed over the processes, and computed when it is read. None with `rank`."""
        self._require_fitted()
        if self.plan_.rank is not None:
            return None
        function = self.function_
        with self._runtime() as runtime:
            matrix = self._covariance(function.kernel, function.centers, self._white, runtime)
            return self._density(0.0, runtime)(matrix)[0]

    def _covariance(self, kernel: Kernel, rows: Any, white: float, runtime: Runtime) -> Floats:
        size = rows.shape[0]
        runtime.require(BYTES_FOR_ENTRY * size**2, f"The covariance of {size:,} rows")
        matrix = self.scale_**2 * KernelGram(kernel, rows, None, runtime).block()
        matrix.flat[:: size + 1] += white
        return matrix

    def _density(self, white: float, runtime: Runtime) -> Density:
        objective = Laplace(
            self._targets, intercept=self._intercepted, runtime=runtime, tol=_CLOSE_TOL
        )
        return functools.partial(objective.log_density, np.arange(len(self._targets)))


@functools.cache
def normal_mixture() -> tuple[Floats, Floats]:
    """The variances and shares of normal distributions that together make the logistic one.

    Their deviations are twice a Kolmogorov variable (Stefanski, 1991).
    """
    from scipy.stats import kstwobign

    grid = np.geomspace(0.3, 4, 20)
    shares = kstwobign.pdf(grid) * grid
    return 4 * grid**2, shares / shares.sum()


def mean_logistic(means: Any, variances: Any, normal_cdf: Any = ndtr) -> Any:
    """The mean of the logistic function over normal distributions."""
    return sum(
        share * normal_cdf(means / np.sqrt(variances + own))
        for own, share in zip(*normal_mixture(), strict=True)
    )


def _indicators(classes: int) -> Floats:
    """A row for each class, and a column for each process."""
    return np.eye(classes)[:, int(classes == 2) :]


def _column(batch: Batch, column: int) -> Batch:
    return dataclasses.replace(batch, targets=batch.targets[:, column, None])


def _side_by_side(functions: Sequence[Function]) -> Function:
    """One function with all their outputs. They have the same centres."""
    first, shape = functions[0], (-1,) if len(functions) == 1 else (-1, len(functions))

    def joined(name: str) -> Floats:
        return np.column_stack([np.ravel(getattr(own, name)) for own in functions]).reshape(shape)

    weights = None if first.weights is None else joined("weights")
    return Function(
        first.kernel, first.centers, joined("coef"), joined("intercept")[0], weights=weights
    )
