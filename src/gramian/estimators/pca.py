"""Kernel principal component analysis (Schoelkopf, Smola and Mueller, 1998)."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gramian.compiler.spans import spans
from gramian.data.cautions import warn
from gramian.data.rows import Rows, dense_numbers, digests, read_rows
from gramian.distributed.predictions import lazily
from gramian.estimators.base import KernelEstimator
from gramian.fitting import choice
from gramian.fitting.preimages import preimages
from gramian.fitting.signs import leading_signs
from gramian.fitting.training import Training, function_in
from gramian.gram import KernelGram
from gramian.kernels.base import Kernel
from gramian.kernels.custom import Precomputed
from gramian.rkhs import Function
from gramian.runtime import Floats
from gramian.runtime.arguments import real, whole
from gramian.solvers import eigen
from gramian.solvers.basis import Basis
from gramian.solvers.moments import Scatter, moments
from gramian.solvers.plan import Plan, precision
from gramian.solvers.ridge import primal
from gramian.solvers.ridge.system import Limits
from gramian.solvers.shards import Batch

# Up to this many rows, float64 tiles are quick enough.
_DOUBLE_ROWS = 3000
# Eigenvalues below these shares of the largest, or of the uncentred trace, are rounding.
_NEGLIGIBLE, _ROUNDING = 1e-10, 1e-14


class _Components(NamedTuple):
    """Coefficients of the components and of the rows' mean, over the same centres."""

    values: Floats
    function: Function
    mean_coef: Floats
    mean_norm: float
    trace: float
    spectrum: eigen.Eigenpairs


@dataclass(repr=False, eq=False)
class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """The directions of greatest variance in the kernel's feature space.

    Args:
        n_components: How many. By default all, which takes time cubic in the rows or landmarks.
        remove_zero_eig: Whether to drop the components that have no variance, or give zeros.
        tol: The relative residual of each eigenpair; 0 lets the solver choose.
        max_iter: The most passes over the rows.
        eigen_solver: Accepted for scikit-learn's sake, as are `iterated_power`, `copy_X`,
            `fit_inverse_transform` and `alpha`. Pre-images need no learned map.

    Attributes:
        eigenvalues_: Of the centred Gram matrix, in descending order.
        explained_variance_: Those divided by the number of rows.
        explained_variance_ratio_: Each component's share of the variance in feature space.
        kernel_mean_: The mean of the Gram matrix.

    Examples:
        >>> model = KernelPCA(2, kernel="RBF(1)").fit([[0], [1], [2], [4], [5]])
        >>> model.explained_variance_.round(4), model.residual([[3]]).round(4)
        (array([0.3368, 0.1739]), array([0.5327]))
    """

    n_components: int | None = None
    _: KW_ONLY
    kernel_params: Mapping[str, Any] | None = None
    remove_zero_eig: bool = False
    tol: float = 0
    max_iter: int | None = None
    eigen_solver: str = "auto"
    iterated_power: int | str = "auto"
    copy_X: bool = True
    fit_inverse_transform: bool = False
    alpha: float = 1.0

    _distributed: ClassVar[bool] = True

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of these rows. `y` is not used."""
        if self.alpha != 1:
            message = "alpha has no effect: inverse_transform finds pre-images without a penalty."
            warn(message)
        with self._fitting(X) as training:
            size, basis = training.shards.size, training.basis()
            count = size if self.n_components is None else self.n_components
            count = min(size, whole("n_components", count, 1, 2**62))
            found = self._in_basis(training, basis, count) if basis else self._dual(training, count)
            spectrum = found.spectrum
            if (
                spectrum.lowest < -choice.NEGATIVE_SHARE * found.trace
                and self.kernel_.psd != "proven"
            ):
                choice.warn_indefinite(self.kernel_)
            self.function_, self._mean_coef = found.function, found.mean_coef
            self.eigenvalues_, self.kernel_mean_ = found.values, found.mean_norm
            self.explained_variance_ = found.values / size
            variance = max(found.trace - size * found.mean_norm, found.values.sum(), 1e-300)
            self.explained_variance_ratio_ = found.values / variance
            self.n_iter_ = max(1, spectrum.iterations)
            solver = "block Lanczos" if spectrum.iterations else "eigendecomposition"
            plan = Plan(solver, precision(spectrum.single), spectrum.converged, spectrum.iterations)
            self._record(training.plan(plan))
        return self

    def _limits(self, default_tol: float | None = None) -> Limits:
        return Limits.checked(real("tol", self.tol, 0) or default_tol, self.max_iter)

    def _kept(self, spectrum: eigen.Eigenpairs, count: int, trace: float) -> tuple[Floats, Floats]:
        """The eigenpairs that the model gives, with zeros for those that have no variance."""
        values = spectrum.values
        found = int((values > max(_NEGLIGIBLE * values[0], _ROUNDING * abs(trace))).sum())
        padding = 0 if self.n_components is None or self.remove_zero_eig else count - found
        vectors = np.pad(spectrum.vectors[:, :found], [(0, 0), (0, padding)])
        return np.pad(values[:found], (0, padding)), vectors

    def _dual(self, training: Training, count: int) -> _Components:
        rows, runtime, size = training.shards.whole.rows, training.runtime, training.shards.size
        training.require(eigen.bytes_needed(size, count, runtime), f"Finding {count:,} components")
        gram = KernelGram(training.kernel, rows, None, runtime, size > _DOUBLE_ROWS)
        spectrum = eigen.leading_eigenpairs(gram, count, centred=True, limits=self._limits())
        mean_coef, trace = np.full(size, 1 / size), float(gram.diag().sum())
        means = spectrum.means
        assert means is not None
        values, vectors = self._kept(spectrum, count, trace)
        coef = (vectors - vectors.mean(0)) * leading_signs(vectors, digests(rows))
        coef /= np.sqrt(np.where(values > 0, values, 1))
        function = Function(training.kernel, rows, coef, -means @ coef)
        return _Components(values, function, mean_coef, float(means.mean()), trace, spectrum)

    def _in_basis(self, training: Training, basis: Basis, count: int) -> _Components:
        shards, runtime, whitening = training.shards, training.runtime, basis.whitening
        (trace,) = shards.total(_trace, basis.kernel)
        if primal.forms_products(shards, basis) or eigen.is_dense(basis.size, count, runtime):
            sums = moments(shards, basis)
            mean, spectrum = sums.x, eigen.of_matrix(sums.xx, count, runtime)
        else:
            scatter = Scatter(shards, basis, centred=True, single=False)
            mean = whitening.T @ scatter.mean
            spectrum = eigen.of_operator(
                lambda vectors: whitening.T @ scatter(whitening @ vectors),
                basis.size,
                count,
                runtime,
                norm=trace,
                # Whitening magnifies rounding, and the landmarks err by far more than this anyway.
                limits=self._limits(1e-6),
            )
        values, vectors = self._kept(spectrum, count, trace)
        seen = shards.take(training.sampled).rows if training.landmarks else shards.whole.rows
        scores = basis.values(seen, runtime).matmul(whitening @ vectors) - mean @ vectors
        vectors *= leading_signs(scores, digests(seen))
        function = function_in(basis, shards, whitening @ vectors, -mean @ vectors)
        mean_coef = (
            whitening @ mean if training.landmarks else np.full(shards.size, 1 / shards.size)
        )
        return _Components(values, function, mean_coef, float(mean @ mean), trace, spectrum)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    @property
    def eigenvectors_(self) -> Floats:
        """Of the centred Gram matrix. A fit with `rank` does not keep them."""
        if self.plan_.rank is not None:
            raise AttributeError("A fit with rank keeps no eigenvectors. Use transform(X).")
        vectors: Floats = self.function_.coef * np.sqrt(self.eigenvalues_)
        return vectors

    @property
    def X_fit_(self) -> Rows:
        """The training rows, or the landmarks."""
        return self._centers()

    @lazily
    def transform(self, X: Any) -> Floats:
        """The rows' scores on the components."""
        return self._values(X)

    @lazily
    def residual(self, X: Any) -> Floats:
        """The squared distance in feature space that the components leave: a score of novelty."""
        rows, runtime, function = self._rows(X), self._runtime(), self.function_
        if isinstance(self.kernel_, Precomputed):
            raise ValueError(
                "residual needs k(x, x) for new rows, which a precomputed matrix lacks."
            )
        coef = np.column_stack([function.coef, self._mean_coef])
        both = dataclasses.replace(
            function, coef=coef, intercept=np.r_[function.intercept, 0], weights=None
        )
        residuals = np.empty(rows.shape[0])
        for span in spans(len(residuals), max(64, runtime.spare // (64 * (coef.shape[1] + 64)))):
            values = both(rows[span], runtime)
            distances = function.kernel.diag(rows[span]) - 2 * values[:, -1] + self.kernel_mean_
            residuals[span] = distances - (values[:, :-1] ** 2).sum(1)
        return residuals.clip(0)

    def inverse_transform(self, X: Any) -> Any:
        """For each row of scores, a row of data whose image lies close to that point.

        Numbers are searched for from the nearest training row. For strings, graphs and mixed
        tables, the answer is the nearest training row (or landmark) itself.
        """
        self._require_fitted()
        scores, function = dense_numbers(read_rows(X)), self.function_
        if isinstance(self.kernel_, Precomputed):
            raise ValueError("A precomputed matrix has no rows of data to map scores back to.")
        if scores.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {scores.shape[1]} columns, but there are {self._n_features_out} components."
            )
        return preimages(function, self._mean_coef, scores, self._runtime())


def _trace(batch: Batch, kernel: Kernel) -> list[float]:
    return [float(kernel.diag(batch.rows).sum())]
