"""Kernel canonical correlation analysis (Bach and Jordan, 2002)."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gramian.data.rows import Rows, as_rows, digests, is_lazy
from gramian.data.weights import require_length
from gramian.distributed import predictions as lazy
from gramian.estimators.base import KernelEstimator
from gramian.fitting import choice, inputs
from gramian.fitting.signs import leading_signs
from gramian.fitting.training import Training, feature_basis, function_in
from gramian.kernels.base import Kernel
from gramian.runtime import Floats
from gramian.runtime.arguments import real, whole
from gramian.solvers.basis import Basis, bytes_needed, landmark_basis
from gramian.solvers.moments import moments, whitener
from gramian.solvers.plan import Plan
from gramian.solvers.shards import Batch


@dataclass(repr=False, eq=False)
class KernelCCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """Pairs of functions f(x) and g(y), of two views of the same rows, that vary together.

    Each pair maximises cov(f, g) subject to var f + alpha ||f||^2 = var g + alpha ||g||^2 = 1.
    An exact fit takes time cubic in the rows, so pass `rank` above some thousands.

    Args:
        n_components: How many pairs.
        kernel_y: The kernel for Y; None is `RBF()`. `kernel` and its settings are for X alone.
        alpha: The regularisation. Without it, a flexible kernel correlates any data perfectly.

    Attributes:
        correlations_: The maxima above. They flatter: judge by `score` on new rows.
        kernel_y_: As `kernel_`, for Y.
        function_y_: The functions g. `function_` holds the f.

    Examples:
        >>> model = KernelCCA(1, kernel="RBF(1)", kernel_y="RBF(1)", alpha=0.1)
        >>> model.fit([[0], [1], [2], [4], [5]], [0, 1, 1, 3, 2]).correlations_.round(4)
        array([0.7368])
    """

    n_components: int = 2
    _: KW_ONLY
    kernel_y: Any = None
    alpha: float = 1e-3

    _views: ClassVar[int] = 2
    _distributed: ClassVar[bool] = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, Y: Any) -> Self:
        """Both views may be of any kind that their kernel reads."""
        count, alpha = (
            whole("n_components", self.n_components, 1, 10**6),
            real("alpha", self.alpha, 0),
        )
        read = _matrix_view if choice.is_precomputed(self.kernel_y) else _view
        with self._fitting(X, Y, None, read) as training:
            shards, runtime, sample = training.shards, training.runtime, training.sample
            with _blaming_y():
                self.kernel_y_, *_ = choice.resolve(
                    self.kernel_y, {}, sample.targets, sample.weights
                )
                self.kernel_y_.diag(sample.targets)  # Finds bad cells while they are plainly Y's.
            bases = self._bases(training, sample, self.kernel_y_._recentred(sample.targets))
            if alpha == 0 and any(basis.landmarks is not None for basis in bases):
                raise ValueError(
                    "With alpha=0, a flexible kernel finds a perfect correlation in any data. Use "
                    "alpha above 0, and judge by score on new rows."
                )
            sums = moments(shards, *bases)
            left, right = (
                whitener(own / sums.weight, alpha, runtime) for own in (sums.xx, sums.yy)
            )
            core = left.T @ sums.xy @ right / sums.weight
            axes, values, other_axes = runtime.svd(core)
            padding = [(0, 0), (0, max(0, count - len(values)))]
            f = np.pad(left @ axes[:, :count], padding)
            g = np.pad(right @ other_axes[:count].T, padding)
            scores = bases[0].values(sample.rows, runtime).matmul(bases[0].whitening @ f)
            signs = leading_signs(scores - sums.x @ f, digests(sample.rows))
            views = (shards, f * signs, sums.x), (shards.mapped(_swapped), g * signs, sums.y)
            self.function_, self.function_y_ = (
                function_in(basis, view, basis.whitening @ coef, -mean @ coef)
                for basis, (view, coef, mean) in zip(bases, views, strict=True)
            )
            self.correlations_ = np.pad(values[:count], padding[1])
            self._record(training.plan(Plan("singular value decomposition")))
        return self

    def _bases(self, training: Training, sample: Batch, kernel_y: Kernel) -> tuple[Basis, Basis]:
        runtime, size = training.runtime, training.shards.size
        if training.landmarks:
            rank = min(size, self._rank() or size)
            return training.landmarks, self._landmarks(kernel_y, sample.targets, rank, runtime)
        views = (training.kernel, sample.rows), (kernel_y, sample.targets)
        explicit = training.basis(), feature_basis(kernel_y, sample.targets, runtime)
        needed = bytes_needed(sum(basis.size if basis else size for basis in explicit), runtime)
        runtime.require(needed, f"Exact CCA on {size:,} rows", training.footprint.remedy())
        first, second = (
            basis or landmark_basis(kernel, rows, size, runtime)
            for basis, (kernel, rows) in zip(explicit, views, strict=True)
        )
        return first, second

    @property
    def _n_features_out(self) -> int:
        return len(self.correlations_)

    def transform(self, X: Any, Y: Any = None) -> Any:
        """The scores f(X), or the pair of f(X) and g(Y)."""
        if is_lazy(X):
            lazy.require_arrays_out(self)
        scores = self._scores(X)
        if Y is None:
            return scores
        if is_lazy(Y):
            g = functools.partial(self.function_y_, runtime=lazy.for_workers(self)._runtime())
            others = lazy.by_partition(g, Y, self.function_y_.centers[:1])
        else:
            with _blaming_y():
                others = self.function_y_(self._new_view(Y), self._runtime())
        # Dask may not know a length until it computes.
        if all(isinstance(own.shape[0], int) for own in (scores, others)):
            require_length("Y", len(others), len(scores))
        return scores, others

    def _new_view(self, Y: Any) -> Rows:
        self._require_fitted()
        return _view(inputs.like(self.function_y_.centers, Y))

    @lazy.lazily
    def _scores(self, X: Any) -> Floats:
        return self._values(X)

    def score(self, X: Any, Y: Any = None, *, y: Any = None) -> float:
        """The pairs' mean correlation on these rows, best new ones. scikit-learn calls Y `y`."""
        f, g = (
            np.asarray(scores)
            for scores in self.transform(X, self._new_view(y if Y is None else Y))
        )
        f, g = f - f.mean(0), g - g.mean(0)
        norms = np.linalg.norm(f, axis=0) * np.linalg.norm(g, axis=0)
        return float(np.mean((f * g).sum(0) / np.where(norms > 0, norms, 1)))


@contextlib.contextmanager
def _blaming_y() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In Y or kernel_y: {str(error).replace('X has', 'Y has')}") from None


def _view(Y: Any) -> Rows:
    if Y is None:
        raise ValueError("KernelCCA requires y to be passed, but the target y is None.")
    return as_rows(Y)


def _matrix_view(Y: Any) -> Rows:
    return inputs.matrix_rows(_view(Y), fitting=True)


def _swapped(batch: Batch) -> Batch:
    return dataclasses.replace(batch, rows=batch.targets, targets=batch.rows)
