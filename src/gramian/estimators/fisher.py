"""The kernel Fisher discriminant (Mika et al., 1999), by optimal scoring (Hastie et al., 1994)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import null_space
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gramian.distributed.predictions import lazily
from gramian.estimators.base import KernelEstimator
from gramian.estimators.scores import SoftmaxClassifier
from gramian.fitting import inputs
from gramian.fitting.labels import classes_of, encode_classes
from gramian.fitting.least_squares import combined, problem
from gramian.fitting.signs import leading_signs
from gramian.runtime import Floats
from gramian.runtime.arguments import real, whole

# A direction is noise if the share of its variance that the classes explain is this small,
# beside that of the best direction or in itself.
_NEGLIGIBLE, _ROUNDING = 1e-10, 1e-14


@dataclass(repr=False, eq=False)
class KernelFDA(
    ClassNamePrefixFeaturesOutMixin, SoftmaxClassifier, TransformerMixin, KernelEstimator
):
    """The directions w that maximise w'Bw / w'(W + alpha I)w in the kernel's feature space.

    B and W are the covariances between and within classes. `transform` projects on the directions,
    scaled so that the denominator is 1. `predict` takes each class for a unit Gaussian there.

    Args:
        n_components: How many directions `transform` gives; by default all, which is at most one
            fewer than the classes. Prediction always uses all.
        alpha: The regularisation.
        tol: As in `KernelRidge`, whose solvers do the work.
        max_iter: Likewise.

    Attributes:
        fisher_ratios_: The ratio above for each direction, on the training rows.
        explained_variance_ratio_: Each direction's share of their sum.
        priors_: Each class's share of the training weight.

    Examples:
        >>> model = KernelFDA(alpha=0.1, kernel="RBF(1)")
        >>> model.fit([[0], [1], [2], [4], [5]], [0, 0, 1, 1, 0]).fisher_ratios_.round(4)
        array([1.2133])
    """

    n_components: int | None = None
    _: KW_ONLY
    alpha: float = 1e-3
    tol: float | None = None
    max_iter: int | None = None
    kernel_params: Mapping[str, Any] | None = None

    _distributed: ClassVar[bool] = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row."""
        with self._fitting(X, y, sample_weight, inputs.read_labels) as training:
            self.classes_, totals = classes_of(training.shards)
            size, count = totals.sum(), len(totals)
            wanted = self.n_components
            if wanted is not None:
                wanted = whole(f"With {count} classes, n_components", wanted, 1, count - 1)
            # Ridge regression on scaled class indicators spans the same directions.
            ridge = problem(size * real("alpha", self.alpha, 0), True, self.tol, self.max_iter)
            table = np.diag(totals**-0.5)
            fit = ridge.solve(training.mapped(encode_classes, self.classes_, table, np.ones(count)))
            # One mixture of the indicators is a constant, which no direction may take up.
            contrasts = null_space(np.sqrt(totals)[None])
            explained = contrasts.T @ fit.solution.explained @ contrasts
            shares, axes = training.runtime.eigh((explained + explained.T) / 2)
            shares, axes = shares.clip(0, 1 - 1e-12), contrasts @ axes
            found = shares > max(_NEGLIGIBLE * shares[0], _ROUNDING)
            axes = axes * found / np.sqrt(np.where(found, shares * (1 - shares) / size, 1))
            means = table @ axes * shares
            signs = leading_signs(means, np.arange(count))
            axes, means = axes * signs, means * signs

            self.priors_ = totals / size
            offsets = np.log(self.priors_) - (means**2).sum(1) / 2
            outputs = np.eye(count) if count > 2 else np.array([-1.0, 1.0])
            self.function_ = combined(fit.function, axes @ means.T @ outputs, offsets @ outputs)
            # The class scores are an affine image of the projections, which are read back from it.
            kept = wanted or max(1, int(found.sum()))
            self._offsets = offsets @ outputs
            self._projection = np.linalg.pinv(means.T @ outputs.reshape(count, -1))[:, :kept]
            ratios = found * shares / (1 - shares)
            self.fisher_ratios_ = ratios[:kept]
            self.explained_variance_ratio_ = ratios[:kept] / (ratios.sum() or 1.0)
            self.n_iter_ = max(1, fit.plan.iterations)
            self._record(fit.plan, "Raise max_iter, tol or alpha.")
        return self

    @property
    def _n_features_out(self) -> int:
        return len(self.fisher_ratios_)

    @lazily
    def transform(self, X: Any) -> Floats:
        """The rows' projections on the directions."""
        scores = self._values(X) - self._offsets
        projections: Floats = scores.reshape(len(scores), -1) @ self._projection
        return projections
