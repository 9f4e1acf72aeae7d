"""The steps that `AutoClassifier` and `AutoRegressor` share.

`_learn` needs only a sample of the training rows, the last fit is the one step that needs them all,
and only `_certify` is given the held-out rows.
"""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gramian.auto import cluster
from gramian.auto.encoding import Encoder, as_table
from gramian.auto.holdout import held_out_rows, held_out_size
from gramian.auto.importance import importances
from gramian.auto.sample import Sample
from gramian.auto.sizing import choose_rank, sample_size
from gramian.bounds import certify, conformal_radius
from gramian.bounds.checks import group_codes
from gramian.bounds.overlap import DIGESTS_KEPT, row_digests
from gramian.data.columns import read_columns
from gramian.data.rows import column_labels, is_lazy
from gramian.data.table import Table
from gramian.estimators import inputs
from gramian.estimators.cluster import read_shards
from gramian.gram import as_kernel
from gramian.kernels import Kernel
from gramian.learning import diagnose
from gramian.learning.search import Found
from gramian.runtime import Floats, Indices, Runtime
from gramian.runtime.arguments import probability
from gramian.runtime.spans import spans
from gramian.solvers.cluster import ClusterShards

MOST_COLUMNS = 10_000
_FEWEST_ROWS = 3
_RESOURCES = ("n_jobs", "memory_limit", "device", "verbose")


@dataclass(repr=False, eq=False)
class AutoModel(BaseEstimator):
    """The arguments and fitted attributes of both Auto models.

    Args:
        kernel: A kernel or its text, on your own columns, to start from in place of the default.
            Its parameters are learned too.
        model: "ridge" (which "auto" is), "svm", or for classes "fda".
        holdout: The share or number of rows, or of groups, that are set aside for the certificate.
            "auto" is a fifth, up to 10,000, and none of fewer than 30 rows. With 0 there is no
            certificate, interval or set.
        delta: The chance that the certificate is wrong.
        rank: None for an exact fit, or a number of landmarks. "auto" is exact up to 50,000 rows if
            `memory_limit` allows, and else takes up to 4,000 landmarks.
        random_state: The seed. With the same one, a fit repeats exactly.
        n_jobs: As for the other estimators, like `memory_limit`, `device` and `verbose`.

    Attributes:
        certificate_: The bound for this very model from the held-out rows, or None.
        holdout_rows_: Their positions in X.
        columns_: The kind of each column, by name.
        feature_importances_: Each column's share in the predictions, in the order of `columns_`.
        kernel_: The learned kernel, on the features that `encoder_` makes.
        diagnosis_: Whether its bandwidth suits the rows.
        choices_: What was chosen, in sentences.
        estimator_: The fitted kernel machine.
        plan_: How it was solved.
    """

    kernel: Any = None
    _: KW_ONLY
    model: str = "auto"
    holdout: float | str = "auto"
    delta: float = 0.05
    rank: int | str | None = "auto"
    random_state: Any = 0
    n_jobs: int | None = None
    memory_limit: int | str | None = None
    device: Any = None
    verbose: bool | int = False

    _models: ClassVar[tuple[str, ...]]

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Hold rows out, learn a kernel and a model from the others, and certify that model.

        Args:
            X: A pandas, Polars or Arrow frame, an array, or a list of strings. Given a Dask frame
                or array, it learns the kernel from a sample and solves on the cluster.
            y: The target of each row.
            groups: A name for each row, if rows belong together, as a patient's visits do. Whole
                groups are then held out, and the model is tuned and certified for new groups.
        """
        # Working on a copy leaves this model as it was if the fit fails or is interrupted.
        fresh = type(self)(**self.get_params(deep=False))
        with fresh._runtime() as runtime:
            fresh._fit(X, y, groups, runtime)
        self.__dict__ = {k: v for k, v in vars(self).items() if k.startswith("_")} | vars(fresh)
        return self

    def set_params(self, **params: Any) -> Self:
        """Set arguments. `kernel__lengthscale=2` replaces the kernel with a changed copy."""
        inner = {k[8:]: params.pop(k) for k in list(params) if k.startswith("kernel__")}
        super().set_params(**params)
        if inner:
            self.kernel = as_kernel(self.kernel).replace(**inner)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepted = tags.input_tags
        accepted.allow_nan = accepted.string = accepted.sparse = True
        return tags

    def _fit(self, X: Any, y: Any, groups: Any, runtime: Runtime) -> None:
        probability("delta", self.delta)
        if self.model not in self._models:
            raise ValueError(f"model must be one of {self._models}, not {self.model!r}.")
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        if is_lazy(X) or isinstance(X, ClusterShards):
            self._fit_on_cluster(X, y, groups, runtime, rng)
        else:
            self._fit_here(X, y, groups, runtime, rng)

    def _fit_here(
        self, X: Any, y: Any, groups: Any, runtime: Runtime, rng: np.random.Generator
    ) -> None:
        table, y = self._training_table(X, X, runtime), self._read_target(y)
        self._note_targets(y)
        inputs.require_length("y", len(y), len(table))
        codes = None if groups is None else group_codes(groups, len(y))
        held = held_out_rows(len(y), self.holdout, codes, rng)
        kept = np.delete(np.arange(len(y)), held)
        _require_enough(len(kept))
        training = table[kept] if len(held) else table
        self.encoder_ = Encoder.fit(training)
        cleaned = read_columns(training, self.encoder_.columns)
        self.training_digests_ = row_digests(cleaned)[:DIGESTS_KEPT].copy()
        sample = self._learn(cleaned, y[kept], None if codes is None else codes[kept], runtime, rng)
        rows, targets = self._prepared(self.encoder_.encode(cleaned), y[kept])
        self.estimator_.fit(rows, targets)
        self._describe(sample, len(rows))
        self.holdout_rows_ = held
        self._certify(table[held], y[held], None if codes is None else codes[held])

    def _fit_on_cluster(
        self, X: Any, y: Any, groups: Any, runtime: Runtime, rng: np.random.Generator
    ) -> None:
        refused = {"groups": groups is not None, 'model="svm"': self.model == "svm"}
        for what, asked in (refused | {"rank=None": self.rank is None}).items():
            if asked:
                raise ValueError(
                    f"A fit with {what} cannot be distributed over Dask data. Do without it, or "
                    "pass X.compute() to fit in this process."
                )
        shards = read_shards(X, y, None, self._read_target, runtime) if is_lazy(X) else X
        cluster.require_few(held_out_size(self.holdout, shards.size, shards.size))
        self.holdout_rows_ = held_out_rows(shards.size, self.holdout, None, rng)
        _require_enough(shards.size - len(self.holdout_rows_))
        held = shards.take(np.r_[0, self.holdout_rows_])[1:]
        shards = shards.without(self.holdout_rows_)
        drawn = cluster.sample_of(shards, self._telling, rng)
        table = self._training_table(drawn.rows, X if is_lazy(X) else drawn.rows, runtime)
        self._note_targets(np.concatenate([drawn.targets, held.targets]))
        self.encoder_ = Encoder.fit(table)
        shards = shards.mapped(cluster.cleaned, self.encoder_.columns)
        self.training_digests_ = cluster.smallest_digests(shards)
        cleaned = read_columns(table, self.encoder_.columns)
        sample = self._learn(cleaned, drawn.targets, None, runtime, rng, shards.size)
        shards = shards.mapped(cluster.encoded, self.encoder_, copy.copy(self)._prepared)
        self.estimator_.fit(shards, None)
        self._describe(sample, shards.size)
        self._certify(as_table(held.rows), held.targets, None)

    def _training_table(self, X: Any, labelled: Any, runtime: Runtime) -> Table:
        rows = inputs.read_rows(X)
        self.n_features_in_ = width = (*rows.shape, 1)[1]
        if width > MOST_COLUMNS:
            raise ValueError(
                f"X has {width:,} columns, and an Auto model learns a lengthscale for at most "
                f"{MOST_COLUMNS:,}. Use SVC or KernelRidge, which take any number."
            )
        if sp.issparse(rows):
            runtime.require(8 * rows.shape[0] * width, "Reading the sparse matrix as a table")
        names = column_labels(labelled)
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        return as_table(rows)

    def _learn(
        self,
        cleaned: Table,
        y: NDArray[Any],
        groups: Indices | None,
        runtime: Runtime,
        rng: np.random.Generator,
        on_cluster: int = 0,
    ) -> Sample:
        """Make every choice, and leave `estimator_` ready to be fitted.

        `on_cluster` is the number of training rows there, if these are only a sample of them.
        """
        shape = on_cluster or len(y), len(self.encoder_.features)
        runtime.require(8 * len(y) * shape[1], f"Encoding {len(y):,} rows")
        rank, sentence = choose_rank(self.rank, shape, self._outputs(), runtime, bool(on_cluster))
        chosen = np.sort(rng.permutation(len(y))[: sample_size(rank)])
        rows, groups = (
            self.encoder_.encode(cleaned[chosen]),
            None if groups is None else groups[chosen],
        )
        sample = Sample(
            self.encoder_, self._given(), rows, y[chosen], groups, runtime, rng, shape[0]
        )
        settings = {"rank": rank, "random_state": int(rng.integers(2**31)), **self._resources()}
        self.choices_: tuple[str, ...] = ()
        found = self._tune(sample, y, settings)
        self.kernel_ = found.kernel
        self.diagnosis_ = diagnose(found.kernel, rows, found.alpha)
        self.choices_ = (*self.choices_, sentence)
        return sample

    def _given(self) -> Kernel | None:
        if isinstance(self.kernel, str) and self.kernel == "precomputed":
            raise ValueError("An Auto model reads columns. SVC and KernelRidge take a matrix.")
        return None if self.kernel is None else self.encoder_.kernel_for(as_kernel(self.kernel))

    def _describe(self, sample: Sample, fitted: int) -> None:
        """`fitted` is the number of rows that `_prepared` kept."""
        self.plan_ = self.estimator_.plan_
        self.columns_ = {column.name: column.kind for column in self.encoder_.columns}
        read = self.encoder_.read_by(self.kernel_)
        shares = importances(self._scores, read, sample.rows, sample.runtime, sample.rng)
        self.feature_importances_ = np.array([shares.get(name, 0.0) for name in self.columns_])

    def _certify(self, table: Table, y: NDArray[Any], groups: Indices | None) -> None:
        self.certificate_ = certify(self, table, y, self.delta, groups=groups) if len(y) else None
        self.holdout_scores_ = self._misfits(table, y) if len(y) else np.empty(0)
        self.holdout_groups_ = groups

    def _radius(self, coverage: float) -> float:
        check_is_fitted(self)
        if not len(self.holdout_scores_):
            raise ValueError(
                "Intervals and sets come from held-out rows, and this model was fitted without "
                "any. Fit it with holdout=0.2."
            )
        radius = conformal_radius(self.holdout_scores_, coverage, groups=self.holdout_groups_)
        if np.isinf(radius):
            warnings.warn(
                f"Too few rows were held out for coverage={coverage}, so nothing is ruled out. "
                "Lower coverage, or raise holdout.",
                stacklevel=3,
            )
        return radius

    def _as_digested(self, X: Any) -> Table:
        """The cleaned columns: found by name in a frame, and by position in anything else."""
        check_is_fitted(self)
        rows = inputs.read_rows(X)
        if not (isinstance(rows, Table) and hasattr(self, "feature_names_in_")):
            if (width := (*rows.shape, 1)[1]) != self.n_features_in_:
                raise ValueError(
                    f"X has {width} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            names = [column.name for column in self.encoder_.columns]
            rows = Table(dict(zip(names, as_table(rows).columns.values(), strict=True)))
        return read_columns(rows, self.encoder_.columns)

    def _example(self) -> Table:
        """A row that the model can read: it has a gap in every column."""
        check_is_fitted(self)
        return Table({column.name: np.array([None]) for column in self.encoder_.columns})

    def _in_batches(self, X: Any, predict: Callable[[Table], Floats]) -> Floats:
        cleaned = self._as_digested(X)
        step = max(64, min(2**28, self._runtime().spare // 4) // (8 * len(self.encoder_.features)))
        parts = spans(len(cleaned), step)
        return np.concatenate([predict(self.encoder_.encode(cleaned[part])) for part in parts])

    def _resources(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _RESOURCES}

    def _runtime(self) -> Runtime:
        return Runtime.from_options(**self._resources())

    def _fitted_machine(self) -> Any:
        """`estimator_`, with the resources that this model has now."""
        return copy.copy(self.estimator_).set_params(**self._resources())

    @staticmethod
    def _read_target(y: Any) -> NDArray[Any]:
        raise NotImplementedError

    @staticmethod
    def _telling(y: NDArray[Any]) -> Indices:
        """The positions of the targets that a sample must have, to stand for them all."""
        raise NotImplementedError

    def _note_targets(self, y: NDArray[Any]) -> None:
        """`y` has the telling targets of all rows, held out or not."""

    def _outputs(self) -> int:
        return 1

    def _tune(self, sample: Sample, y: NDArray[Any], settings: dict[str, Any]) -> Found:
        """Learn the kernel, and choose `estimator_` and whatever turns its scores into answers."""
        raise NotImplementedError

    def _prepared(self, rows: Table, y: NDArray[Any]) -> tuple[Table, NDArray[Any]]:
        """Encoded rows and their targets, as `estimator_` is fitted to them."""
        raise NotImplementedError

    def _scores(self, rows: Table) -> Floats:
        raise NotImplementedError

    def _misfits(self, table: Table, y: NDArray[Any]) -> Floats:
        """The conformal score of each row."""
        raise NotImplementedError


def _require_enough(rows: int) -> None:
    if rows < _FEWEST_ROWS:
        raise ValueError(
            f"There {'is 1 sample' if rows == 1 else 'are 2 samples'} to train on, and "
            f"learning a kernel takes at least {_FEWEST_ROWS}."
        )
