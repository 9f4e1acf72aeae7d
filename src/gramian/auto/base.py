"""The steps that `AutoClassifier` and `AutoRegressor` share.

`_learn` needs only a sample of the training rows, `_solve` is the one step that needs them all, and
only `_certify` is given the held-out rows. `refit` repeats the second, and `recalibrate` the third.
"""

from __future__ import annotations

import copy
import dataclasses
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from time import monotonic
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from gramian.auto import division, steps
from gramian.auto.division import Division
from gramian.auto.encoding import Encoder, as_table
from gramian.auto.importance import importances
from gramian.auto.sample import Labelled, Sample
from gramian.auto.sizing import choose_rank, sample_size
from gramian.bounds import Certificate, certify, conformal_radius
from gramian.bounds.overlap import inspect_rows
from gramian.data.columns import read_columns
from gramian.data.rows import column_labels
from gramian.data.table import Table
from gramian.estimators import inputs
from gramian.gram import as_kernel
from gramian.kernels import Kernel
from gramian.learning import diagnose
from gramian.learning.search import Found
from gramian.runtime import Floats, Indices, Runtime
from gramian.runtime.arguments import positive, probability
from gramian.runtime.spans import spans
from gramian.solvers.cluster import ClusterShards
from gramian.solvers.shards import Shards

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
        time_limit: The seconds that a fit should take at most. It then searches less, and no
            longer repeats exactly.

    Attributes:
        certificate_: The bound for this very model from the held-out rows, or None.
        holdout_rows_: Their positions in X.
        holdout_status_: What bounds, intervals and sets amount to: a "certificate", a "backtest"
            on the latest rows, or an "estimate".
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
    time_limit: float | None = None

    _models: ClassVar[tuple[str, ...]]

    def fit(
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, time: Any = None
    ) -> Self:
        """Hold rows out, learn a kernel and a model from the others, and certify that model.

        Args:
            X: A pandas, Polars or Arrow frame, an array, or a list of strings. Given a Dask frame
                or array, it learns the kernel from a sample and solves on the cluster.
            y: The target of each row.
            groups: A name for each row, if rows belong together, as a patient's visits do. Whole
                groups are then held out, and the model is tuned and certified for new groups.
            sample_weight: How much each row counts, in the fit and in the certificate. Only the
                ratios matter, and a row of weight 0 is left out.
            time: A column's name, or a date or number for each row, if the model is for later
                rows. It is then tuned forwards in time, and backtested on the latest rows.
        """
        # Working on a copy leaves this model as it was if the fit fails or is interrupted.
        fresh = type(self)(**self.get_params(deep=False))
        with fresh._runtime() as runtime:
            fresh._fit(X, y, groups, sample_weight, time, runtime)
        self.__dict__ = {k: v for k, v in vars(self).items() if k.startswith("_")} | vars(fresh)
        return self

    def refit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A copy with the same encoding, kernel and choices, solved on these rows.

        Pass all rows, to use the held-out ones too, or old and new rows together. Intervals, sets
        and thresholds carry over. They and the bound are estimates until `recalibrate`.
        """
        check_is_fitted(self)
        model = copy.copy(self)
        with self._runtime() as runtime:
            if division.on_cluster(X):
                self._require_distributable(exact=self.estimator_.rank is None)
                shards = division.cluster_shards(X, y, sample_weight, self._read_target, runtime)
                shards = shards.mapped(steps.cleaned, self.encoder_.columns)
            else:
                cleaned, y = self._as_digested(X), self._read_target(y)
                rows, _ = division.labelled(cleaned, y, None, sample_weight, None)
                shards = division.as_shards(rows, runtime)
            model.estimator_ = clone(self._fitted_machine())
            model._solve(shards)
        model.choices_ += (f"Refitted on {shards.size:,} rows.",)
        model.holdout_status_ = "estimate"
        for name, value in vars(self).items():
            if isinstance(value, Certificate):
                setattr(model, name, model._with_status(value))
        return model

    def recalibrate(
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, time: Any = None
    ) -> Self:
        """A copy with the same predictions, and intervals, sets and a certificate from these rows.

        The model must not have been trained on them. The arguments are those of `fit`. With `time`,
        here or there, the result is a backtest.
        """
        check_is_fitted(self)
        held, places = division.labelled(
            self._named(X), self._read_target(y), groups, sample_weight, time
        )
        if inspect_rows(self, held.rows, "new")[0]:
            raise ValueError(
                "The model was evidently trained on these rows, so they cannot show how wrong it "
                "is. Recalibrate on rows that it has never seen."
            )
        model = copy.copy(self)
        model.timed_ = self.timed_ or time is not None
        model.holdout_rows_ = places
        model._certify(held)
        return model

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

    def _fit(
        self, X: Any, y: Any, groups: Any, sample_weight: Any, time: Any, runtime: Runtime
    ) -> None:
        deadline = None
        if self.time_limit is not None:
            deadline = monotonic() + positive("time_limit", self.time_limit)
        probability("delta", self.delta)
        if self.model not in self._models:
            raise ValueError(f"model must be one of {self._models}, not {self.model!r}.")
        rng = division.generator(self.random_state)
        shards, near, held, self.holdout_rows_ = self._divided(
            X, y, groups, sample_weight, time, runtime, rng
        )
        self._note_columns(near.rows if isinstance(X, ClusterShards) else X, near.rows)
        self._note_targets(np.concatenate([near.y, held.y]))
        self.timed_ = time is not None
        self.encoder_ = Encoder.fit(near.rows)
        shards = shards.mapped(steps.cleaned, self.encoder_.columns)
        sample = self._learn(shards, near, rng, deadline)
        self._describe(sample, self._solve(shards))
        self._certify(held)

    def _divided(
        self,
        X: Any,
        y: Any,
        groups: Any,
        sample_weight: Any,
        time: Any,
        runtime: Runtime,
        rng: np.random.Generator,
    ) -> Division:
        if division.on_cluster(X):
            self._require_distributable(self.rank is None, groups, time)
            shards = division.cluster_shards(X, y, sample_weight, self._read_target, runtime)
            return division.divide_on_cluster(shards, self.holdout, self._telling, rng)
        table = division.read_table(X, runtime)
        rows, places = division.labelled(table, self._read_target(y), groups, sample_weight, time)
        return division.divide_here(rows, places, self.holdout, runtime, rng)

    def _require_distributable(self, exact: bool, groups: Any = None, time: Any = None) -> None:
        refused = {
            "groups": groups is not None,
            "time": time is not None,
            'model="svm"': self.model == "svm",
            "rank=None": exact,
        }
        for what, asked in refused.items():
            if asked:
                raise ValueError(
                    f"A fit with {what} cannot be distributed over Dask data. Do without it, or "
                    "pass X.compute() to fit in this process."
                )

    def _note_columns(self, X: Any, table: Table) -> None:
        self.n_features_in_ = table.shape[1]
        names = column_labels(X)
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)

    def _learn(
        self, shards: Shards, near: Labelled, rng: np.random.Generator, deadline: float | None
    ) -> Sample:
        """Make every choice from the near rows, and leave `estimator_` ready to be fitted."""
        runtime, remote = shards.runtime, isinstance(shards, ClusterShards)
        shape = shards.size, len(self.encoder_.features)
        runtime.require(8 * len(near) * shape[1], f"Encoding {len(near):,} rows")
        outputs = len(np.unique(near.y)) if is_classifier(self) else 1
        rank, sentence = choose_rank(self.rank, shape, outputs, runtime, remote)
        drawn = np.sort(rng.permutation(len(near))[: sample_size(rank)])
        chosen = near[drawn]
        cleaned = (
            read_columns(chosen.rows, self.encoder_.columns) if remote else shards.take(drawn).rows
        )
        sample = Sample(
            self.encoder_.encode(cleaned),
            chosen.y,
            chosen.groups,
            None if chosen.weights is None else chosen.weights / chosen.weights.mean(),
            chosen.times,
            encoder=self.encoder_,
            given=self._given(),
            runtime=runtime,
            rng=rng,
            total=shards.size,
            deadline=deadline,
        )
        settings = {"rank": rank, "random_state": int(rng.integers(2**31)), **self._resources()}
        self.choices_: tuple[str, ...] = ()
        found = self._tune(sample, near.y, settings)
        self.kernel_ = found.kernel
        self.diagnosis_ = diagnose(found.kernel, sample.rows, found.alpha)
        self.choices_ = (*self.choices_, sentence)
        return sample

    def _solve(self, cleaned: Shards) -> int:
        """Fit `estimator_`, and say to how many of the rows."""
        self.training_digests_ = steps.smallest_digests(cleaned)
        # The copy is what travels to a cluster's workers, while this model goes on changing.
        hooks, unit = copy.copy(self), steps.mean_weight(cleaned)
        shards = cleaned.mapped(steps.encoded, self.encoder_, hooks._targets, hooks._weights, unit)
        if isinstance(shards, ClusterShards):
            self.estimator_.fit(shards, None)
        else:
            self.estimator_.fit(shards.whole.rows, shards.whole.targets, shards.whole.weights)
        self.plan_ = self.estimator_.plan_
        return shards.size

    def _given(self) -> Kernel | None:
        if isinstance(self.kernel, str) and self.kernel == "precomputed":
            raise ValueError("An Auto model reads columns. SVC and KernelRidge take a matrix.")
        return None if self.kernel is None else self.encoder_.kernel_for(as_kernel(self.kernel))

    def _describe(self, sample: Sample, fitted: int) -> None:
        """`fitted` is the number of rows that `_weights` kept."""
        self.columns_ = {column.name: column.kind for column in self.encoder_.columns}
        read = self.encoder_.read_by(self.kernel_)
        shares = importances(self._scores, read, sample.rows, sample.runtime, sample.rng)
        self.feature_importances_ = np.array([shares.get(name, 0.0) for name in self.columns_])

    def _certify(self, held: Labelled) -> None:
        """Set all that comes from held-out rows, of which there may be none."""
        measured = "backtest" if self.timed_ else "certificate"
        self.holdout_status_ = measured if len(held) else "estimate"
        self.certificate_ = self._certificate(held) if len(held) else None
        self.holdout_scores_ = self._misfits(held.rows, held.y) if len(held) else np.empty(0)
        self.holdout_groups_ = held.groups

    def _certificate(self, held: Labelled, **options: Any) -> Certificate:
        if held.weights is not None:
            options["sample_weight"] = held.weights
        found = certify(self, held.rows, held.y, self.delta, groups=held.groups, **options)
        return self._with_status(found)

    def _with_status(self, certificate: Certificate) -> Certificate:
        if self.holdout_status_ == "certificate":
            return certificate
        return dataclasses.replace(certificate, status=self.holdout_status_)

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
        """The cleaned columns."""
        check_is_fitted(self)
        return read_columns(self._named(X), self.encoder_.columns)

    def _named(self, X: Any) -> Table:
        """Raw rows under the training names. Without names of their own they go by position."""
        rows = inputs.read_rows(X)
        if not (isinstance(rows, Table) and hasattr(self, "feature_names_in_")):
            if (width := (*rows.shape, 1)[1]) != self.n_features_in_:
                raise ValueError(
                    f"X has {width} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            names = [column.name for column in self.encoder_.columns]
            rows = Table(dict(zip(names, as_table(rows).columns.values(), strict=True)))
        return rows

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
        """`y` has the telling targets of all rows, held out or not: choose nothing from it."""

    def _tune(self, sample: Sample, y: NDArray[Any], settings: dict[str, Any]) -> Found:
        """Learn the kernel, and choose `estimator_` and whatever turns its scores into answers."""
        raise NotImplementedError

    def _targets(self, y: NDArray[Any]) -> NDArray[Any]:
        """The targets as `estimator_` is fitted to them."""
        return self._prepared(None, y)[1]  # type: ignore

    def _weights(self, y: NDArray[Any], weights: Floats) -> Floats:
        """The weights that `estimator_` is fitted with, from the user's, whose mean is 1."""
        return weights

    def _scores(self, rows: Table) -> Floats:
        raise NotImplementedError

    def _misfits(self, table: Table, y: NDArray[Any]) -> Floats:
        """The conformal score of each row."""
        raise NotImplementedError
