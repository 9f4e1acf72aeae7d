"""What all estimators share: their arguments, and the way from input to `Training`."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import functools
import numbers
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state

from gramian.bounds.overlap import DIGESTS_KEPT
from gramian.bounds.record import FitRecord
from gramian.bounds.training import BANDWIDTH_FROM_ROWS
from gramian.data.cautions import warn
from gramian.data.hashing import Hashes
from gramian.data.rows import Rows, column_labels, digests, for_user, is_lazy, read_rows
from gramian.data.table import Table
from gramian.data.weights import read_weights, require_length
from gramian.distributed.inputs import read_shards
from gramian.fitting import cells, choice, inputs
from gramian.fitting.footprint import SAMPLE, Footprint
from gramian.fitting.training import Training
from gramian.kernels.base import Kernel
from gramian.kernels.inner import Linear
from gramian.runtime import Floats, Indices, Runtime
from gramian.runtime.arguments import whole
from gramian.solvers import basis
from gramian.solvers.plan import Plan
from gramian.solvers.ridge import primal
from gramian.solvers.shards import Batch, Shards

# Beyond this many rows, a whole permutation is too dear a way to draw a sample.
_PERMUTED_ROWS = 2_000_000
# The bytes of kernel values that a fit on landmarks keeps between its passes over the rows.
_MOST_KEPT = 4.5e8
MOST_LANDMARKS = 10**6
_warning = contextvars.ContextVar("warning", default=True)


@contextlib.contextmanager
def unwarned() -> Iterator[None]:
    """Fits in this thread give no ConvergenceWarning. The process's filters stay as they are."""
    token = _warning.set(False)
    try:
        yield
    finally:
        _warning.reset(token)


@dataclass(repr=False, eq=False, kw_only=True)
class KernelEstimator(BaseEstimator):
    """The arguments and fitted attributes that every estimator has.

    Args:
        kernel: A kernel, its text, a function of two rows or blocks, "precomputed", or one of
            scikit-learn's names. None is `RBF()`.
        gamma: With a name: a number, "scale" (1 / the summed column variances) or "auto"
            (1 / the number of columns).
        degree: With "poly".
        coef0: With "poly" and "sigmoid".
        rank: None for an exact fit, or the number of landmarks for an approximate one.
        landmarks: How they are chosen: "pivoted" (randomly pivoted Cholesky) or "uniform".
        n_jobs: Threads. By default, all the cores that the process may use.
        memory_limit: Bytes, or a text such as "2GB". By default, half of the machine's memory.
        device: "cuda" or a `torch.device`, to compute with PyTorch.
        random_state: The seed for landmarks and for the folds behind probabilities.
        verbose: Whether to show progress bars.

    Attributes:
        kernel_: The kernel, with every "auto" resolved.
        gamma_: The number that `gamma` stood for, or None if the kernel was not given by a name
            that takes one.
        kernel_from_data_: Whether the training rows had a say in the kernel, as through "auto".
        training_digests_: Hashes of training rows, by which `certify` recognises them.
        function_: The fitted `gramian.rkhs.Function`.
        plan_: Which solver ran, in what precision, and whether it converged.
    """

    kernel: Any = None
    gamma: float | str | None = None
    degree: int | None = 3
    coef0: float | None = 1
    rank: int | None = None
    landmarks: str = "pivoted"
    n_jobs: int | None = None
    memory_limit: int | str | None = None
    device: Any = None
    random_state: Any = None
    verbose: bool | int = False

    # How many sets of landmarks a fit holds, and the bytes that it holds beside them for each row.
    _views: ClassVar[int] = 1
    _row_bytes: ClassVar[int] = 32
    # Likewise for each row and output: a class, or a column of targets.
    _output_bytes: ClassVar[int] = 8
    # Whether a fit with landmarks needs only sums over the rows, and so can run on a cluster.
    _distributed: ClassVar[bool] = False

    def set_params(self, **params: Any) -> Self:
        """Set arguments. `kernel__lengthscale=2` replaces the kernel with a changed copy."""
        nested = {key: params.pop(key) for key in list(params) if "__" in key}
        super().set_params(**params)
        for name in {key.partition("__")[0] for key in nested}:
            if not (name in ("kernel", "kernel_y") and name in self._get_param_names()):
                raise ValueError(f"Invalid parameter {name!r} for estimator {self}.")
            prefix = f"{name}__"
            changes = {k.removeprefix(prefix): v for k, v in nested.items() if k.startswith(prefix)}
            setattr(self, name, choice.replaced(getattr(self, name), changes))
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = choice.is_precomputed(self.kernel)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "plan_" in vars(self)

    def __gramian_record__(self) -> FitRecord:
        self._require_fitted()
        chosen = BANDWIDTH_FROM_ROWS if self.kernel_from_data_ else None
        return FitRecord(self.training_digests_, not_fixed=chosen)

    def onnx_parser(self) -> Callable[..., list[Any]]:
        """For skl2onnx, which asks this of a class that it does not know."""
        from gramian.export.pipelines import first_outputs

        return functools.partial(first_outputs, self)

    def _runtime(self) -> Runtime:
        return Runtime.from_options(self.n_jobs, self.memory_limit, self.device, self.verbose)

    def _check_switches(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.type == "bool" and not isinstance(value, numbers.Integral | np.bool):
                raise ValueError(f"{field.name} must be True or False, not {value!r}.")

    def _rank(self) -> int | None:
        if self.landmarks not in ("pivoted", "uniform"):
            raise ValueError(f"landmarks must be 'pivoted' or 'uniform', not {self.landmarks!r}.")
        if self.rank is None:
            return cells.RANK if self._cell_rows() else None
        return whole("rank", self.rank, 1, MOST_LANDMARKS)

    def _cell_rows(self) -> int | None:
        return cells.cell_rows(getattr(self, "cells", None))

    @contextlib.contextmanager
    def _fitting(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        read_targets: Callable[[Any], Any] | None = None,
        centred: bool = True,
    ) -> Iterator[Training]:
        """A fit that fails or is interrupted leaves the estimator as it was.

        `centred` says that the model has an intercept, and so may move the kernel's origin.
        """
        self._check_switches()
        before = dict(vars(self))
        for name in before:
            if name.endswith("_") and not name.startswith("_"):
                delattr(self, name)
        try:
            with self._runtime() as runtime:
                shards, kept = self._shards(X, y, sample_weight, read_targets, runtime)
                yield self._training(shards, kept, centred)
        except BaseException:
            self.__dict__ = before
            raise

    def _shards(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        read_targets: Callable[[Any], Any] | None,
        runtime: Runtime,
    ) -> tuple[Shards, Indices | None]:
        if is_lazy(X) or isinstance(X, Shards):  # An Auto model brings shards of its own.
            self._require_distributed()
            shards = read_shards(X, y, sample_weight, read_targets, runtime) if is_lazy(X) else X
            first = shards.take(np.zeros(1, np.intp)).rows
            self._note_columns(X if is_lazy(X) else first, first)
            return shards, None
        rows = read_rows(X)
        self._note_columns(X, rows)
        size = rows.shape[0]
        if choice.is_precomputed(self.kernel):
            rows = inputs.matrix_rows(rows, fitting=True)
        targets = read_targets(y) if read_targets else None
        if targets is not None:
            require_length("y", targets.shape[0], size)
        weights = read_weights(sample_weight, size)
        room = 0 if isinstance(X, np.memmap) else min(runtime.spare / 4, _MOST_KEPT) / size
        batch = Batch(rows, targets, weights, runtime, room)
        kept = None if weights.all() else np.flatnonzero(weights)
        return Shards(batch if kept is None else batch[kept]), kept

    def _require_distributed(self) -> None:
        name, otherwise = type(self).__name__, "or pass X.compute() to fit in this process."
        if not self._distributed:
            raise ValueError(
                f"{name} cannot be distributed over Dask data. Use KernelRidge or "
                f"KernelRidgeClassifier with rank=, {otherwise}"
            )
        if any(choice.is_precomputed(getattr(self, key, None)) for key in ("kernel", "kernel_y")):
            raise ValueError(
                f"A precomputed matrix cannot be distributed. Give rows and a kernel, {otherwise}"
            )
        if self._rank() is None:
            raise ValueError(
                f"An exact {name} cannot be distributed over Dask data. Give a number of "
                f"landmarks, such as rank=1000, {otherwise}"
            )

    def _note_columns(self, X: Any, rows: Rows) -> None:
        if len(rows.shape) == 2:
            self.n_features_in_ = rows.shape[1]
        if isinstance(rows, Table) and all(isinstance(name, str) for name in column_labels(X)):
            self.feature_names_in_ = np.array(rows.names, dtype=object)

    def _training(self, shards: Shards, kept: Indices | None, centred: bool) -> Training:
        rank, footprint = self._rank(), self._footprint(shards)
        if rank is None:
            sampled, sample = np.empty(0, np.intp), shards.whole
        else:
            rank = min(rank, shards.size)
            footprint.require(rank)
            count = max(cells.SAMPLE if self._cell_rows() else SAMPLE, primal.ROWS_EACH * rank)
            sampled = _shuffled(shards.size, count, self.random_state)
            sample = shards.take(sampled)
        self.kernel_, self.kernel_from_data_, self.gamma_ = self._resolve_kernel(sample)
        self.training_digests_ = _smallest(np.concatenate(shards.each(_digests)))
        kernel = self.kernel_._recentred(sample.rows) if centred else self.kernel_
        training = Training(shards, footprint, kernel, sampled, kept)
        if rank is not None and (size := self._cell_rows()):
            training.cells = size, rank
        elif rank is not None:
            self._choose_landmarks(training, sample.rows, rank)
        return training

    def _footprint(self, shards: Shards) -> Footprint:
        targets, outputs = shards.whole.targets if type(shards) is Shards else None, 1
        if isinstance(targets, np.ndarray) and self._views == 1:
            outputs = len(set(targets.tolist())) if is_classifier(self) else targets[0].size
        row_bytes = self._row_bytes + self._output_bytes * outputs
        return Footprint(shards, self._views, row_bytes, self._function_count(outputs))

    def _function_count(self, outputs: int) -> int:
        return outputs

    def _with_kernel(self, training: Training, kernel: Kernel) -> Training:
        changed = dataclasses.replace(training, kernel=kernel)
        if rank := self._rank():
            self._choose_landmarks(changed, training.sample.rows, min(rank, training.shards.size))
        return changed

    def _choose_landmarks(self, training: Training, sample: Rows, rank: int) -> None:
        runtime = training.runtime
        training.landmarks = found = self._landmarks(training.kernel, sample, rank, runtime)
        training.trace_error = basis.trace_error(found, sample, training.shards.size, runtime)

    def _landmarks(self, kernel: Kernel, sample: Rows, rank: int, runtime: Runtime) -> basis.Basis:
        count = basis.candidate_count(rank, self.landmarks == "pivoted")
        return basis.landmark_basis(kernel, sample[:count], rank, runtime)

    def _resolve_kernel(self, sample: Batch) -> choice.Resolved:
        spec, extra = choice.with_params(self.kernel, getattr(self, "kernel_params", None))
        settings = {name: getattr(self, name) for name in choice.SETTINGS}
        for name, value in settings.items():
            if value != getattr(type(self), name) and (
                name in extra or not choice.takes_settings(spec)
            ):
                raise ValueError(
                    f"{name}={value!r} would have no effect: it goes with names such as "
                    "kernel='rbf'. Set it in one place, as in kernel=RBF(lengthscale=2)."
                )
        return choice.resolve(spec, settings | extra, sample.rows, sample.weights)

    def _record(self, plan: Plan, remedy: str = "Raise max_iter or tol.") -> None:
        """The last step of every fit."""
        self.plan_ = plan
        if not plan.converged and _warning.get():
            message = f"{type(self).__name__} did not converge ({plan}). {remedy}"
            warn(message, ConvergenceWarning)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _rows(self, X: Any) -> Rows:
        """New rows, with their columns in the order of training."""
        self._require_fitted()
        rows = read_rows(inputs.like(self.function_.centers, X))
        precomputed = choice.is_precomputed(self.kernel_)
        if isinstance(rows, Table) and hasattr(self, "feature_names_in_"):
            rows = rows.select(self.feature_names_in_)
        width, expected = (*rows.shape, 1)[1], getattr(self, "n_features_in_", 1)
        if width != expected:
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting {expected} "
                f"features as input{': one for each training row' * precomputed}."
            )
        return inputs.matrix_rows(rows, fitting=False) if precomputed else rows

    def _example(self) -> Rows:
        """A row that the model can read."""
        self._require_fitted()
        if choice.is_precomputed(self.kernel_):
            return np.zeros((1, self.n_features_in_))
        return self.function_.centers[:1]

    def _values(self, X: Any) -> Floats:
        rows = self._rows(X)
        values: Floats = self.function_(rows, self._runtime())
        return values

    def _centers(self) -> Any:
        """The function's centres as a matrix, or as a list of objects."""
        self._require_fitted()
        if choice.is_precomputed(self.kernel_):
            return np.empty((0, 0))
        return for_user(self.function_.centers)

    def _intercept(self) -> Any:
        """The function's intercept for `kernel_`, whose origin the fit may have moved."""
        function = self.function_
        if function.kernel == self.kernel_:
            return function.intercept
        origin = np.broadcast_to(self.kernel_.get_params()["origin"], (1, self.n_features_in_))
        return function(origin)[0]

    def _linear_weights(self) -> Floats:
        """One row for each output."""
        self._require_fitted()
        function = self.function_
        if not isinstance(function.kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel")
        if function.weights is not None:
            return np.array(function.weights.T)
        weights = function.coef.T @ function.kernel._vectors(function.centers)
        return np.asarray(weights.toarray() if hasattr(weights, "toarray") else weights)


def _shuffled(size: int, count: int, random_state: Any) -> Indices:
    """Up to `count` distinct positions. For a seed, they are those that scikit-learn draws."""
    rng = check_random_state(random_state)
    if size <= _PERMUTED_ROWS:
        return np.array(rng.permutation(size)[:count])
    return np.random.default_rng(rng.randint(2**31)).choice(size, min(count, size), replace=False)


def _digests(batch: Batch) -> Hashes:
    found = batch.runtime.map(lambda piece: digests(piece.rows), batch.pieces)
    return _smallest(np.concatenate(found))


def _smallest(hashes: Hashes) -> Hashes:
    if len(hashes) > DIGESTS_KEPT:
        hashes = np.partition(hashes, DIGESTS_KEPT)[:DIGESTS_KEPT]
    return np.sort(hashes)
