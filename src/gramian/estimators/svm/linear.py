"""scikit-learn's linear SVMs. LIBLINEAR solves them, and the result is a model like any other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp

from gramian.data.rows import numbers
from gramian.distributed.predictions import ScoredRegressor, lazily
from gramian.estimators.base import KernelEstimator
from gramian.estimators.scores import ScoreClassifier
from gramian.fitting import inputs
from gramian.fitting.labels import class_factors, classes_of
from gramian.fitting.training import Training
from gramian.kernels import Linear
from gramian.rkhs import Function
from gramian.runtime import Floats
from gramian.runtime.threads import interruptibly
from gramian.solvers.plan import Plan


@dataclass(repr=False, eq=False, kw_only=True)
class _LinearSVM(KernelEstimator):
    # With the kernel fixed, these are no arguments.
    kernel: ClassVar[Any] = "linear"  # type: ignore[misc]
    gamma: ClassVar[None] = None  # type: ignore[misc]
    degree: ClassVar[None] = None  # type: ignore[misc]
    coef0: ClassVar[None] = None  # type: ignore[misc]
    rank: ClassVar[None] = None  # type: ignore[misc]
    landmarks: ClassVar[str] = "pivoted"  # type: ignore[misc]
    device: ClassVar[None] = None  # type: ignore[misc]

    dual: bool | str = "auto"
    tol: float = 1e-4
    C: float = 1.0
    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    max_iter: int = 1000

    _peer: ClassVar[str]

    @property
    def coef_(self) -> Floats:
        """The weight of each column."""
        return self._linear_weights()

    @property
    def intercept_(self) -> Floats:
        return np.atleast_1d(self._intercept())

    def _solve(self, training: Training, y: Any, **replaced: Any) -> None:
        from sklearn import svm

        batch, peer = training.shards.whole, getattr(svm, self._peer)()
        X = numbers(batch.rows)
        if sp.issparse(X):
            X = sp.csr_matrix((X.data, X.indices, X.indptr), X.shape)  # It takes 32-bit indices.
        outputs = len(self.classes_) if hasattr(self, "classes_") else 1
        needed = 16 * X.size + 32 * (X.shape[1] + X.shape[0]) * outputs
        training.runtime.require(needed, f"A linear SVM on {X.shape[0]:,} rows")
        own = {name: getattr(self, name) for name in peer.get_params()}
        # Without a seed it would shuffle by NumPy's global state, and no two fits would agree.
        seed = 0 if self.random_state is None else self.random_state
        peer.set_params(**own | replaced | {"verbose": 0, "random_state": seed})
        interruptibly(lambda: peer.fit(X, y, batch.weights))
        weights = np.atleast_2d(peer.coef_)
        coef = np.eye(len(weights)) if len(weights) > 1 else np.ones(1)
        intercept = np.broadcast_to(peer.intercept_, len(weights)) @ coef
        self.function_ = Function(Linear(), weights, coef, intercept, weights=weights.T @ coef)
        self.n_iter_ = int(peer.n_iter_)
        self.plan_ = Plan("LIBLINEAR", "float64", self.n_iter_ < self.max_iter, self.n_iter_)


@dataclass(repr=False, eq=False)
class LinearSVC(ScoreClassifier, _LinearSVM):
    """scikit-learn's `LinearSVC`, with its arguments and its numbers.

    Unlike `SVC(kernel="linear")`, it squares the hinge loss by default, penalises the intercept,
    and sets each class against all the others. The model holds the weights, and no training rows.

    Args:
        penalty: "l2", or "l1" for weights of which many are 0.
        loss: "squared_hinge" or "hinge".
        dual: Whether to solve the dual. "auto" decides by the shape of X.
        multi_class: "ovr", or "crammer_singer" for one joint objective.
        intercept_scaling: The intercept is the weight of a column of this value, so a larger one
            penalises it less.
        class_weight: A factor for each label, or "balanced" to give the classes equal weight.

    Examples:
        >>> LinearSVC().fit([[0], [1], [3], [4]], list("aabb")).predict([[0.5], [5]]).tolist()
        ['a', 'b']
    """

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    multi_class: str = "ovr"
    class_weight: Mapping[Any, float] | str | None = None

    _peer: ClassVar[str] = "LinearSVC"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row."""
        with self._fitting(X, y, sample_weight, inputs.read_labels, centred=False) as training:
            self.classes_, totals = classes_of(training.shards)
            factors = class_factors(self.class_weight, self.classes_, totals)
            codes = self.classes_.searchsorted(training.shards.whole.targets)
            self._solve(training, codes, class_weight=dict(enumerate(factors)))
        return self

    @property
    def coef_(self) -> Floats:
        """The weight of each column, in a row for each score."""
        return np.atleast_2d(self._linear_weights())


@dataclass(repr=False, eq=False, kw_only=True)
class LinearSVR(ScoredRegressor, _LinearSVM):
    """scikit-learn's `LinearSVR`, with its arguments and its numbers. It penalises the intercept.

    Args:
        epsilon: Errors up to this size, in the units of y, cost nothing.
        loss: "epsilon_insensitive" or "squared_epsilon_insensitive".

    Examples:
        >>> LinearSVR(C=10).fit([[0], [1], [2]], [0, 2, 4]).predict([[3]]).round(2)
        array([6.])
    """

    epsilon: float = 0.0
    loss: str = "epsilon_insensitive"

    _peer: ClassVar[str] = "LinearSVR"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row."""
        with self._fitting(X, y, sample_weight, inputs.read_column, centred=False) as training:
            self._solve(training, training.shards.whole.targets)
        return self

    @lazily
    def predict(self, X: Any) -> Floats:
        """w.x + b for each row."""
        return self._values(X)
