"""What the Gaussian processes share: how they learn, and the factors behind their variances."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import check_random_state

from gramian.bounds.overlap import DIGESTS_KEPT
from gramian.bounds.record import FitRecord
from gramian.data.rows import Rows, concatenate, digests, for_user, is_lazy, read_rows
from gramian.data.table import Table, is_declared
from gramian.data.weights import require_length
from gramian.estimators.base import KernelEstimator
from gramian.estimators.table_encoder import TableEncoder
from gramian.fitting import choice
from gramian.fitting.footprint import Footprint
from gramian.fitting.process_search import Process, Search, default_kernel, is_foreign
from gramian.fitting.training import Training
from gramian.kernels import Kernel
from gramian.learning.objectives import Density
from gramian.rkhs import Function
from gramian.runtime import Floats, Indices, Runtime
from gramian.runtime.arguments import whole
from gramian.solvers.plan import Plan
from gramian.solvers.shards import Batch, Shards


@dataclass
class _Kept:
    runtime: Runtime | None = None
    factors: Any = None
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)


# An exact model's factors are made when a variance is first asked for, and are never stored.
_kept: weakref.WeakKeyDictionary[Function, _Kept] = weakref.WeakKeyDictionary()
if hasattr(os, "register_at_fork"):  # A lock may be held by a thread that the child lacks.
    os.register_at_fork(after_in_child=_kept.clear)


def exact(kernel: Kernel, batch: Batch) -> Training:
    shards = Shards(batch)
    return Training(shards, Footprint(shards, 1, 0), kernel, np.empty(0, np.intp))


def _has_words(X: Any) -> bool:
    """Whether it is a table with some column of words, categories or dates."""
    if is_lazy(X) or not isinstance(rows := read_rows(X), Table):
        return False
    return any(
        is_declared(cells)
        or cells.dtype.kind in "mM"
        or (cells.dtype == object and any(isinstance(cell, str) for cell in cells))
        for cells in rows.columns.values()
    )


@dataclass(repr=False, eq=False)
class GaussianProcess(KernelEstimator):
    kernel: Any = None
    _: KW_ONLY
    optimizer: Any = "fmin_l_bfgs_b"
    n_restarts_optimizer: int = 0
    fit_intercept: bool | None = None
    fixed: Iterable[str] = ()
    copy_X_train: bool = True

    if TYPE_CHECKING:  # An exact fit keeps them, with a column for each target or class.
        _targets: Floats = dataclasses.field(init=False)

    def _has_intercept(self) -> bool:
        if self.fit_intercept not in (None, True, False):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        given = self.fit_intercept
        return not is_foreign(self.kernel) if given is None else bool(given)

    def _shards(self, X: Any, *others: Any) -> tuple[Shards, Indices | None]:
        """The default kernel reads a table with words through a `TableEncoder`."""
        self.__dict__.pop("_table_encoder", None)
        if self.kernel is not None or not _has_words(X):
            return super()._shards(X, *others)
        self._table_encoder = encoder = TableEncoder().fit(X)
        found = super()._shards(encoder.transform(X), *others)
        self._note_columns(X, read_rows(X))
        return found

    def _rows(self, X: Any) -> Rows:
        return (
            self._table_encoder.transform(X)
            if hasattr(self, "_table_encoder")
            else super()._rows(X)
        )

    def _example(self) -> Rows:
        if not hasattr(self, "_table_encoder"):
            return super()._example()
        return Table({name: np.array([None]) for name in self._table_encoder.columns_})

    def __gramian_record__(self) -> FitRecord:
        record = super().__gramian_record__()
        if not hasattr(self, "_table_encoder"):
            return record
        return dataclasses.replace(record, read=self._table_encoder.transform)

    def _resolve_kernel(self, sample: Batch) -> choice.Resolved:
        """The kernel is learned here, since the landmarks depend on it."""
        if not (self.optimizer in ("fmin_l_bfgs_b", None) or callable(self.optimizer)):
            raise ValueError(
                f"optimizer must be 'fmin_l_bfgs_b', None or a function, not {self.optimizer!r}."
            )
        search = Search(
            sample.rows,
            self.fixed,
            self.optimizer,
            whole("n_restarts_optimizer", self.n_restarts_optimizer, 0, 10**6),
            check_random_state(self.random_state),
            sample.runtime,
            self._rank() is None,
        )
        learning = self.optimizer is not None
        if is_foreign(self.kernel):
            if self.fixed or self.gamma is not None:
                raise ValueError(
                    "fixed and gamma would have no effect on one of scikit-learn's kernels. Set "
                    "its own arguments, as in RBF(2, length_scale_bounds='fixed')."
                )
            return choice.Resolved(self._learn(search, sample, None, False), learning, None)
        start = super()._resolve_kernel(sample)
        default = learning and self.kernel is None and self.gamma is None
        begun = default_kernel(sample.rows) if default else start.kernel
        kernel = self._learn(search, sample, begun, default)
        return choice.Resolved(kernel, True, None) if learning else start

    def _learn(self, search: Search, sample: Batch, start: Kernel | None, default: bool) -> Kernel:
        """Leaves what the fit needs in `_prior`. `start` is None for scikit-learn's kernels."""
        raise NotImplementedError

    def _finish(self, process: Process, plan: Plan, remedy: str) -> None:
        self.kernel_, self._white = process.shown, process.white
        plan = dataclasses.replace(plan, converged=plan.converged and process.settled)
        self._record(plan, remedy if process.settled else "The kernel was still improving.")

    @property
    def X_train_(self) -> Rows:
        """The training rows, or the landmarks."""
        return self._centers()

    @property
    def log_marginal_likelihood_value_(self) -> float | None:
        raise NotImplementedError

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
        """Of an exact fit's targets, for a covariance that includes this much white noise."""
        raise NotImplementedError

    def _factorise(self, runtime: Runtime) -> Any:
        raise NotImplementedError

    @contextlib.contextmanager
    def _factors(self, runtime: Runtime) -> Iterator[Any]:
        """For one thread at a time, since a system changes as it makes its factor."""
        kept = _kept.setdefault(self.function_, _Kept())
        with kept.lock:
            if kept.runtime != runtime:
                kept.factors, kept.runtime = self._factorise(runtime), runtime
            yield kept.factors

    def _extended(self, X: Any, targets: Floats) -> tuple[Self, Rows, Floats]:
        """A copy to solve again, and its rows and targets with these after them."""
        if self.plan_.rank is not None or choice.is_precomputed(self.kernel_):
            raise ValueError(
                "update needs the training rows, which a fit with rank, cells or a matrix "
                "does not keep. Fit again on all rows, with kernel=model.kernel_ as the start."
            )
        rows, known, model = self._rows(X), self.function_.centers, copy.copy(self)
        require_length("y", len(targets), rows.shape[0])
        rows = for_user(rows) if isinstance(rows, Table) and not isinstance(known, Table) else rows
        model.training_digests_ = np.sort(np.append(self.training_digests_, digests(rows)))[
            :DIGESTS_KEPT
        ]
        return model, concatenate([known, rows]), np.vstack([self._targets, targets])
