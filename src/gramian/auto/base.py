"""The steps that `AutoClassifier` and `AutoRegressor` share.

`_learn` needs only a sample of the training rows, `_solve` is the one step that needs them all, and
only `_certify` is given the held-out rows. `refit` repeats the second, and `recalibrate` the third.
"""

from __future__ import annotations

import contextlib
import copy
from dataclasses import KW_ONLY, dataclass, field
from time import monotonic
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from gramian.auto import budget, cluster, refit, sample, split
from gramian.auto.checks import warn_of_rows
from gramian.auto.encoding import Encoder
from gramian.auto.explain import importances, typical_rows
from gramian.auto.forecast import clock_of
from gramian.auto.landmarks import choose_rank, sample_size
from gramian.auto.sample import Labelled, Sample
from gramian.auto.screening import screened
from gramian.auto.split import Divider
from gramian.auto.table_model import TableModel
from gramian.bounds import Certificate, certify
from gramian.bounds.overlap import merged, trained_on
from gramian.data.table import Table
from gramian.distributed.shards import ClusterShards
from gramian.estimators import SVC, SVR, KernelFDA
from gramian.fitting.solved import Solved, fit_solved
from gramian.kernels import Kernel
from gramian.kernels.notation.spec import as_kernel
from gramian.learning import diagnose
from gramian.learning.search import Found
from gramian.runtime import Floats, Indices, Runtime
from gramian.runtime.arguments import positive, probability
from gramian.solvers.shards import Shards


@dataclass(repr=False, eq=False)
class AutoModel(TableModel):
    """The arguments and fitted attributes of both Auto models.

    Args:
        kernel: A kernel or its text, on your own columns, to start from in place of the default.
            Its parameters are learned too.
        model: "ridge", "svm", or for classes "fda". "auto" is logistic regression for up to five
            classes, and else ridge.
        holdout: The share or number of rows, or of groups, that are set aside for the certificate.
            "auto" is a fifth, up to 10,000, and none of fewer than 30 rows. With 0 there is no
            certificate, interval or set.
        delta: The chance that the certificate is wrong.
        rank: None for an exact fit, or a number of landmarks. "auto" is exact up to 50,000 rows if
            `memory_limit` allows, and else takes up to 4,000 landmarks. It takes fewer where
            validation shows that they lose nothing.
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
    # What later rows are checked against: whether the training rows had weights, and the column
    # that tells the time, with its latest value among them.
    _weighted: bool | None = field(default=None, init=False)
    _latest: tuple[str, float] | None = field(default=None, init=False)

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
            if split.on_cluster(X):
                cluster.require_distributable(self.model, exact=self.estimator_.rank is None)
            else:
                X = self.encoder_.read(X, *self._reading(), warn=False)
            divide = self._divider(0, runtime, split.generator(0), self.encoder_)
            _, shards, near, _, _ = divide(X, y, None, sample_weight, None)
            refit.warn_of_other_weights(self._weighted, near)
            refit.warn_of_new_levels(self.encoder_, near.rows)
            model._latest = self._latest and refit.latest(near.rows, *self._latest)
            model.choices_ += (f"Refitted on {shards.size:,} rows.",)
            with budget.reserved(self.encoder_, near, 0, runtime):
                model._adapt(near, runtime)
                model.estimator_ = clone(self._fitted_machine())
                model._solve(shards, self.estimator_.function_)
        # The first rows still made the encoding and the kernel.
        model.training_digests_ = merged(model.training_digests_, self.training_digests_)
        model.holdout_status_ = "estimate"
        for name, value in vars(self).items():
            if isinstance(value, Certificate):
                setattr(model, name, model._with_status(value))
        return model

    def recalibrate(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """A copy with the same predictions, and intervals, sets and a certificate from these rows.

        The model must not have been trained on them. The arguments are those of `fit`. If that
        was given `time`, the result is again a backtest, or an estimate if any of these rows is
        earlier than a training row.
        """
        check_is_fitted(self)
        cleaned = self.encoder_.read(X, *self._reading())
        held, places = split.labelled(cleaned, self._read_target(y), groups, sample_weight, None)
        if count := trained_on(self, held.rows):
            raise ValueError(
                f"The model was evidently trained on at least {count:,} of these rows, or chose "
                "its threshold from them, so they cannot show how wrong it is. Recalibrate on rows "
                "that it has never seen."
            )
        refit.warn_of_lost_groups(self._holdout_groups is not None, held)
        model = copy.copy(self)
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

    def _fit(
        self, X: Any, y: Any, groups: Any, sample_weight: Any, time: Any, runtime: Runtime
    ) -> None:
        deadline = None
        if self.time_limit is not None:
            deadline = monotonic() + positive("time_limit", self.time_limit)
        probability("delta", self.delta)
        if self.model not in self._models:
            raise ValueError(f"model must be one of {self._models}, not {self.model!r}.")
        if split.on_cluster(X):
            cluster.require_distributable(self.model, self.rank is None, groups, time)
        rng = split.generator(self.random_state)
        divide = self._divider(self.holdout, runtime, rng)
        self.encoder_, shards, near, held, self.holdout_rows_ = divide(
            X, y, groups, sample_weight, time
        )
        self._note_columns(X)
        self._note_targets(np.concatenate([near.y, held.y]))
        self._timed, self._weighted = time is not None, refit.are_weighted(near)
        if len(held):
            kind = {"grouped": groups is not None, "timed": self._timed}
            columns = self.encoder_.columns
            warn_of_rows(near.rows, columns, near.y, classes=is_classifier(self), **kind)
        with (
            budget.reserved(self.encoder_, near, len(held), runtime),
            contextlib.ExitStack() as scope,
        ):
            sample = self._learn(shards, near, rng, deadline, scope)
            clock = clock_of(sample)
            self._latest = refit.latest(near.rows, clock) if clock else None
            self._calibrate(sample, *self._solve(shards))
            self._describe(sample)
            self._certify(held)

    def _divider(
        self, holdout: Any, runtime: Runtime, rng: np.random.Generator, known: Encoder | None = None
    ) -> Divider:
        return Divider(holdout, self._read_target, self._telling, runtime, rng, known)

    def _learn(
        self,
        shards: Shards,
        near: Labelled,
        rng: np.random.Generator,
        deadline: float | None,
        scope: contextlib.ExitStack,
    ) -> Sample:
        """Make every choice from the near rows, and leave `estimator_` ready to be fitted."""
        runtime, remote = shards.runtime, isinstance(shards, ClusterShards)
        shape = shards.size, len(self.encoder_.features)
        outputs = len(np.unique(near.y)) if is_classifier(self) else 1
        rank, sentence = choose_rank(self.rank, shape, outputs, runtime, remote)
        chosen = near[np.sort(rng.permutation(len(near))[: sample_size(rank)])]
        sample = Sample(
            self.encoder_.encode(chosen.rows),
            chosen.y,
            chosen.groups,
            None if chosen.weights is None else chosen.weights / chosen.weights.mean(),
            chosen.times,
            encoder=self.encoder_,
            given=self._given(),
            runtime=runtime,
            rng=rng,
            total=shards.size,
            any_rank=self.rank == "auto",
            remote=remote,
            deadline=deadline,
            scope=scope,
        )
        sample = screened(sample, is_classifier(self))
        self.encoder_ = sample.encoder
        settings = {"rank": rank, "random_state": int(rng.integers(2**31)), **self._resources()}
        self.choices_: tuple[str, ...] = ()
        found = self._tune(sample, near.y, settings)
        self.kernel_ = found.kernel
        self.diagnosis_ = diagnose(found.kernel, sample.rows, found.alpha)
        self.choices_ += budget.sentences(sample)
        if self.estimator_.rank == rank:
            self.choices_ += (sentence,)
        return sample

    def _solve(self, cleaned: Shards, start: Any = None) -> tuple[Shards, Solved | None]:
        """Fit `estimator_`, from the function `start`. Return its rows, and its system if any."""
        self.training_digests_ = sample.smallest_digests(cleaned)
        # The copy is what travels to a cluster's workers, while this model goes on changing.
        hooks, unit = copy.copy(self), sample.mean_weight(cleaned)
        shards = cleaned.mapped(sample.encoded, self.encoder_, hooks._targets, hooks._weights, unit)
        data: tuple[Any, Any, Any] = shards, None, None
        if not isinstance(shards, ClusterShards):
            data = shards.whole.rows, shards.whole.targets, shards.whole.weights
        (rows, targets, weights), solved = data, None
        if isinstance(self.estimator_, SVC | SVR | KernelFDA):
            self.estimator_.fit(rows, targets, weights)
        else:
            solved = fit_solved(self.estimator_, rows, targets, weights, start)
        self.plan_ = self.estimator_.plan_
        return shards, solved

    def _given(self) -> Kernel | None:
        if isinstance(self.kernel, str) and self.kernel == "precomputed":
            raise ValueError("An Auto model reads columns. SVC and KernelRidge take a matrix.")
        return None if self.kernel is None else self.encoder_.kernel_for(as_kernel(self.kernel))

    def _describe(self, sample: Sample) -> None:
        self.columns_ = {column.name: column.kind for column in self.encoder_.columns}
        read = self.encoder_.read_by(self.kernel_)
        shares = importances(self._scores, read, sample)
        self.feature_importances_ = np.array([shares.get(name, 0.0) for name in self.columns_])
        self._background = typical_rows(sample.rows)

    def _certify(self, held: Labelled) -> None:
        """Set all that comes from held-out rows, of which there may be none."""
        measured = "backtest" if self._timed else "certificate"
        usable = len(held) and not (self._latest and refit.go_back(held.rows, *self._latest))
        self.holdout_status_ = measured if usable else "estimate"
        self.certificate_ = self._certificate(held) if len(held) else None
        self._holdout_groups = held.groups

    def _certificate(self, held: Labelled, **options: Any) -> Certificate:
        if held.weights is not None:
            options["sample_weight"] = held.weights
        found = certify(self, held.rows, held.y, self.delta, groups=held.groups, **options)
        return self._with_status(found)

    def _with_status(self, certificate: Certificate) -> Certificate:
        return certificate.with_status(self.holdout_status_)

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

    def _adapt(self, near: Labelled, runtime: Runtime) -> None:
        """Make ready to be refitted on such cleaned rows."""

    def _calibrate(self, sample: Sample, shards: Shards, solved: Solved | None) -> None:
        """Learn what there is to learn from the fitted machine and the rows that it was given."""

    def _targets(self, y: NDArray[Any]) -> NDArray[Any]:
        """The targets as `estimator_` is fitted to them."""
        raise NotImplementedError

    def _weights(self, y: NDArray[Any], weights: Floats) -> Floats:
        """The weights that `estimator_` is fitted with, from the user's, whose mean is 1."""
        return weights

    def _scores(self, rows: Table) -> Floats:
        raise NotImplementedError
