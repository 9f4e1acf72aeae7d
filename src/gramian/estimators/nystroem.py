"""Approximate features for any kernel, for any linear model (Williams and Seeger, 2001)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gramian.data.rows import Rows
from gramian.distributed.predictions import lazily
from gramian.estimators.base import MOST_LANDMARKS, KernelEstimator
from gramian.kernels.base import Kernel
from gramian.rkhs import Function
from gramian.runtime import Floats, Runtime
from gramian.runtime.arguments import whole
from gramian.solvers.basis import Basis
from gramian.solvers.plan import Plan

# Directions with less than this share of the largest eigenvalue are rounding, and are dropped.
_NEGLIGIBLE = 1e-13


@dataclass(repr=False, eq=False)
class Nystroem(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """Features Z = k(X, L) k(L, L)^(-1/2) from landmarks L, so that Z Z' is close to k(X, X).

    Args:
        n_components: How many landmarks, unless `rank` says so.
        landmarks: "uniform" draws scikit-learn's. "pivoted" needs fewer for the same error, and
            stops early if the kernel has no more to give.

    Attributes:
        component_indices_: The landmarks' positions in X.

    Examples:
        >>> Z = Nystroem("linear", n_components=2).fit_transform([[1], [2], [3]])
        >>> (Z @ Z.T)[2].round(6)
        array([3., 6., 9.])
    """

    kernel: Any = "rbf"
    _: KW_ONLY
    n_components: int = 100
    landmarks: str = "uniform"
    degree: int | None = None
    coef0: float | None = None
    kernel_params: Mapping[str, Any] | None = None

    _distributed: ClassVar[bool] = True

    def _rank(self) -> int:
        count = whole("n_components", self.n_components, 1, MOST_LANDMARKS)
        if self.rank is not None and count not in (self.rank, Nystroem.n_components):
            raise ValueError("rank and n_components are the same thing here. Give one of them.")
        return super()._rank() or count

    def _landmarks(self, kernel: Kernel, sample: Rows, rank: int, runtime: Runtime) -> Basis:
        basis = Basis(kernel, rank, sample[:rank], np.arange(rank))
        if self.landmarks == "pivoted":
            basis = super()._landmarks(kernel, sample, rank, runtime)
        values, axes = runtime.eigh(basis.columns(runtime).block())
        kept = values > _NEGLIGIBLE * max(values[0], 0)
        basis.whitening = axes[:, kept] / np.sqrt(values[kept]) @ axes[:, kept].T
        return basis

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the landmarks among these rows. `y` is not used."""
        with self._fitting(X, centred=False) as training:
            basis = training.landmarks
            assert basis is not None
            self.component_indices_ = training.sampled[basis.positions]
            self.function_ = Function(basis.kernel, basis.landmarks, basis.whitening)
            self._record(training.plan(Plan("eigendecomposition")))
        return self

    @property
    def components_(self) -> Rows:
        """The landmarks."""
        return self._centers()

    @property
    def normalization_(self) -> Floats:
        """k(L, L)^(-1/2)."""
        root: Floats = self.function_.coef
        return root

    @property
    def _n_features_out(self) -> int:
        return len(self.component_indices_)

    @lazily
    def transform(self, X: Any) -> Floats:
        """The features of these rows."""
        return self._values(X)
