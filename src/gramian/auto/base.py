"""The steps that `AutoClassifier` and `AutoRegressor` share.

Split and encode, check, learn and select, solve, calibrate, certify. Selection needs only a sample
of the training rows, `_solve` is the one step that needs them all, and only `_certify` is given the
held-out rows. `refit` solves again, and `recalibrate` certifies again.
"""

from __future__ import annotations

import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from gramian.auto import monotone, refit
from gramian.auto.budget import Budget
from gramian.auto.checks import warn_of_rows
from gramian.auto.explain import importances, typical_rows
from gramian.auto.forecasting import backtest, forecast, ranges
from gramian.auto.identifiers import KnownGroups
from gramian.auto.sample import (
    Labelled,
    Sample,
    encoded,
    exposure_in,
    smallest_digests,
)
from gramian.auto.selection import cells, landmarks
from gramian.auto.selection.kernel import without_indicators
from gramian.auto.selection.select import METHODS, Options
from gramian.auto.split import Split, Splitter, generator, labelled, on_cluster, target_reader
from gramian.auto.table_model import TableModel
from gramian.bounds import Certificate
from gramian.bounds.copies import counted_once
from gramian.bounds.held_out import HeldOut
from gramian.bounds.overlap import trained_on
from gramian.bounds.screening import screened
from gramian.data.table import Table
from gramian.distributed.sampling import require_distributable
from gramian.distributed.shards import ClusterShards
from gramian.fitting.precision import in_single_if_close
from gramian.fitting.solved import Solved, fit_solved
from gramian.kernels import Kernel
from gramian.kernels.notation.spec import as_kernel
from gramian.learning import diagnose
from gramian.learning.search import Found
from gramian.runtime import Floats, Runtime
from gramian.runtime.arguments import probability
from gramian.solvers.moments import total_weight
from gramian.solvers.shards import Batch, Shards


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
            certificate, interval or set. A fit with `time` sets none aside.
        delta: The chance that the certificate is wrong.
        rank: None for an exact fit, or a number of landmarks. With "auto", validation chooses among
            an exact fit, landmarks alone and, from 20,000 rows, landmarks with local cells.
        random_state: The seed. With the same one, a fit repeats exactly.
        n_jobs: As for the other estimators, like `memory_limit`, `device` and `verbose`.
        time_limit: The seconds that a fit should take at most. It then searches less, and no
            longer repeats exactly.
        strict: Whether to refuse later rows in which a column that the model relies on is empty,
            in another unit or respelled. With False they are scored, with a warning.
        monotone: Columns that may move the prediction one way only, as in {"income": -1}: 1 for
            up and -1 for down. For two classes, that is the probability of `classes_[1]`.

    Attributes:
        certificate_: The bound for this very model from the held-out rows, or None.
        holdout_rows_: Their positions in X, with those of their copies.
        backtest_: The same from rolling origins, beside the error of a naive forecast. It is None
            unless `fit` was given `time` or the model relies on a date.
        holdout_status_: What bounds, intervals and sets amount to: a "certificate", a "backtest"
            on later rows, or an "estimate".
        columns_: The kind of each column, by name.
        feature_importances_: Each column's share in the predictions, in the order of `columns_`.
        kernel_: The learned kernel, on the features that `encoder_` makes.
        diagnosis_: Whether its bandwidth suits the rows.
        choices_: What was chosen, in sentences.
        estimator_: The fitted kernel estimator.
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
    strict: bool = True
    monotone: Any = None

    _models: ClassVar[tuple[str, ...]]
    # What later rows are checked against: whether the training rows had weights, and the column
    # that tells the time, with its latest value among them.
    _weighted: bool | None = field(default=None, init=False)
    _latest: tuple[str, float] | None = field(default=None, init=False)

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        sample_weight: Any = None,
        time: Any = None,
        *,
        exposure: Any = None,
    ) -> Self:
        """Hold rows out, learn a kernel and a model from the others, and certify that model.

        Copies of a row count once. Where rows share an identifier, as a patient's visits do, the
        certificate is for new patients, and the model learns from all the known ones.

        Args:
            X: A pandas, Polars or Arrow frame, an array, or a list of strings. Given a Dask frame
                or array, it learns the kernel from a sample and solves on the cluster.
            y: The target of each row.
            groups: A column's name, or a name for each row, if rows belong together. Whole
                groups are then held out, and the model is tuned and certified for new groups.
            sample_weight: How much each row counts, in the fit and in the certificate. Only the
                ratios matter, and a row of weight 0 is left out.
            time: A column's name, the frame's index, or a date or number for each row, if the
                model is for later rows. It then learns from all rows, and has a backtest in place
                of a certificate.
            exposure: For regression: a column's name, or a number for each row, if each target is
                a total over so much, as claims are over years. Predictions are in proportion to it.
        """
        # Working on a copy leaves this model as it was if the fit fails or is interrupted.
        fresh = type(self)(**self.get_params(deep=False))
        with fresh._runtime() as runtime, Budget(runtime, self.time_limit) as budget:
            fresh._fit(X, y, groups, sample_weight, time, exposure, budget)
        self.__dict__ = {k: v for k, v in vars(self).items() if k.startswith("_")} | vars(fresh)
        return self

    def refit(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> Self:
        """A copy with the same kernel and choices, solved on these rows.

        Pass all rows, to use the held-out ones too, or old and new rows together. Intervals, sets
        and thresholds carry over. They and the bound are estimates until `recalibrate`. New levels
        of a category are learned. If they have many rows, all else is learned again too.

        Raises:
            ValueError: If what carries over would be far off, as when the weights are omitted,
                or when a column is empty or in another unit (see `strict`).
        """
        check_is_fitted(self)
        return refit.refitted(self, X, y, sample_weight, self._exposure_again(exposure))

    def recalibrate(
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, *, exposure: Any = None
    ) -> Self:
        """A copy with the same predictions, and intervals, sets and a certificate from these rows.

        The model must not have been trained on them. The arguments are those of `fit`. A model of
        groups finds them in their column of X, or needs them. If `fit` was given `time`, the result
        is again a backtest, or an estimate if any of these rows is earlier than a training row.
        """
        check_is_fitted(self)
        new = screened(self, X, self._read_target(y), groups, sample_weight)
        cleaned = self.encoder_.read(new.X, *self._reading())
        held, places = labelled(cleaned, new.y, new.groups, new.sample_weight, None)
        if (count := trained_on(self, held.rows)) or new.alarms:
            raise ValueError(
                f"The model was evidently trained on {f'at least {count:,}' if count else 'many'} "
                "of these rows, or chose its threshold from them, so they cannot show how wrong it "
                "is. Recalibrate on rows that it has never seen."
            )
        model = copy.copy(self)
        model.holdout_rows_ = places if new.places is None else new.places[places]
        if (exposure := self._exposure_again(exposure)) is not None:
            held.exposure = exposure_in(X, exposure, len(y))[model.holdout_rows_]
        model._copies, model._notes, model._replay = places[:0], new.notes, None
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
        self,
        X: Any,
        y: Any,
        groups: Any,
        sample_weight: Any,
        time: Any,
        exposure: Any,
        budget: Budget,
    ) -> None:
        probability("delta", self.delta)
        if self.model not in self._models:
            raise ValueError(f"model must be one of {self._models}, not {self.model!r}.")
        if on_cluster(X):
            require_distributable(self.model, self.rank is None, groups, time)
        if exposure is not None and is_classifier(self):
            raise ValueError("An exposure goes with counts and costs. Use AutoRegressor.")
        self._exposure = exposure if isinstance(exposure, str) else exposure is not None
        X, time = forecast.with_time(X, time)
        rng = generator(self.random_state)
        splitter = Splitter(self.holdout, is_classifier(self), budget.runtime, rng, None, exposure)
        split = splitter(X, y, groups, sample_weight, time)
        self.encoder_, self.holdout_rows_ = split.encoder, split.positions
        self._copies, self._notes = split.copies, tuple(split.notes)
        self._grouping, self._known = split.grouping, None
        if split.grouping:  # Later rows may well have other names there, or far larger numbers.
            self.encoder_.summaries.pop(split.grouping.column, None)
        self._note_columns(X)
        self._timed, self._weighted = time is not None, refit.are_weighted(split.local)
        self._check(split)
        if self.monotone and len(getattr(self, "classes_", ())) > 2:
            raise ValueError("monotone is for two classes, or for regression. More have no order.")
        self.encoder_ = monotone.with_ramps(self.encoder_, self.monotone, split.local.rows)
        budget.reserve(self.encoder_, split.local, len(split.held))

        sample, options = self._sample(split, rng, budget)
        found = self._select(sample, sample.y if sample.dense else split.local.y, options, budget)
        self.kernel_ = found.kernel
        self.diagnosis_ = diagnose(found.kernel, sample.rows, found.alpha)

        self._calibrate(sample, budget, *self._solve(split.training))
        monotone.warn_of_flat(self.encoder_, self.estimator_)
        self._describe(sample, budget)
        if found_groups := bool(split.grouping and not split.grouping.given and len(split.held)):
            for_known = self._calibrate_for_new(sample, budget)
        backtest.certify(self, split, forecast.clock_of(sample), budget)
        self.choices_ += tuple(counted_once(len(split.copies)))
        if found_groups:
            refit.learn_known(self, split, budget.runtime, for_known)

    def _check(self, split: Split) -> None:
        """Refuse, or warn of, what is amiss in the rows. Nothing is chosen from them here."""
        if len(split.held) or self._timed:
            self._warn_of(split.local, self._timed)

    def _warn_of(self, cleaned: Labelled, timed: bool) -> None:
        rows, groups = cleaned.rows, cleaned.groups
        if groups is None and self._grouping:
            groups = self._grouping.cells(rows)
        columns, classes = self.encoder_.columns, is_classifier(self)
        warn_of_rows(rows, columns, cleaned.y, classes=classes, timed=timed, groups=groups)

    def _sample(
        self, split: Split, rng: np.random.Generator, budget: Budget
    ) -> tuple[Sample, Options]:
        """The rows to choose from, and what there is to choose among."""
        local, total = split.local, split.training.size
        shape = total, len(self.encoder_.features)
        outputs = len(np.unique(local.y)) if is_classifier(self) else 1
        remote = isinstance(split.training, ClusterShards)
        form = landmarks.fullest(self.rank, shape, outputs, budget.runtime, remote)
        lean = without_indicators(self.encoder_) if self.kernel is None else self.encoder_
        # Rare events show no local detail, and `Counts` has its own way with them.
        rare = not is_classifier(self) and np.mean(local.y == 0) >= 0.5
        free = form.reason != "asked" and self.model in ("auto", "ridge") and not rare
        if dense := free and cells.suit(lean, total, outputs, budget):
            self.encoder_, local = (
                lean,
                Labelled.of_batch(split.training.gathered()) if remote else local,
            )
        else:
            local = local[np.sort(rng.permutation(len(local))[: landmarks.sample_size(form.rank)])]
        sample = replace(Sample.of(local, self.encoder_, total, rng), dense=dense)
        settings = {"random_state": int(rng.integers(2**31)), **self._resources()}
        return sample, Options(self.model, self._given(), form, remote and not dense, settings)

    def _given(self) -> Kernel | None:
        if isinstance(self.kernel, str) and self.kernel == "precomputed":
            raise ValueError("An Auto model reads columns. SVC and KernelRidge take a matrix.")
        return (
            None if self.kernel is None else monotone.beside(self.encoder_, as_kernel(self.kernel))
        )

    def _solve(self, cleaned: Shards, start: Any = None) -> tuple[Shards, Solved | None]:
        """Fit `estimator_`, from the function `start`. Return its rows, and its system if any."""
        self.training_digests_ = smallest_digests(cleaned)
        self.encoder_ = ranges.held(self.encoder_, self.kernel_, cleaned)
        unit = total_weight(cleaned) / cleaned.size
        # The copy is what travels to a cluster's workers, while this model goes on changing.
        for_solver = copy.copy(self)._for_solver
        shards = cleaned.mapped(encoded, self.encoder_, for_solver, unit)
        data: tuple[Any, Any, Any] = shards, None, None
        if not isinstance(shards, ClusterShards):
            data = shards.whole.rows, shards.whole.targets, shards.whole.weights
        method, solved, kernel = METHODS[type(self.estimator_)], None, self.kernel_
        while True:
            self.estimator_.set_params(kernel=kernel)
            if method.has_system:
                solved = None  # Frees the last round's factor.
                solved = fit_solved(self.estimator_, *data, start)
            else:
                self.estimator_.fit(*data)
            if self.monotone:  # The rounding of float32 would undo small rises.
                self.estimator_.function_ = replace(self.estimator_.function_, single=False)
            if not (falling := monotone.violators(self.encoder_, self.estimator_, method.scores)):
                break
            kernel, start = monotone.without(kernel, falling), self.estimator_.function_
        if not self.monotone:
            function = in_single_if_close(self.estimator_.function_, shards.runtime)
            self.estimator_.function_ = function
        self.plan_ = self.estimator_.plan_
        return shards, solved

    def _solve_again(self, cleaned: Shards, warm: bool = True) -> None:
        start, self.estimator_ = self.estimator_.function_, clone(self._fitted_estimator())
        self._solve(cleaned, start if warm else None)
        if self._latest:
            self._follow(self._latest[0], cleaned)

    def _follow(self, clock: str, cleaned: Shards) -> None:
        """Make ready for rows that are later than these, on which the model has been solved."""
        self._latest = clock, ranges.ranges_of(self.encoder_)[clock][1]
        self.encoder_ = ranges.following_trend(self.encoder_, clock, cleaned, self._scores)

    def _describe(self, sample: Sample, budget: Budget) -> None:
        self.columns_ = {column.name: column.kind for column in self.encoder_.columns}
        read = self.encoder_.read_by(self.kernel_)
        shares = importances(self._scores, read, sample, budget)
        self.feature_importances_ = np.array([shares.get(name, 0.0) for name in self.columns_])
        self._background = typical_rows(sample.rows)

    def _certify(self, held: Labelled) -> None:
        """Set all that comes from held-out rows, of which there may be none."""
        self._holdout_groups, self.certificate_ = held.groups, None
        if held.answers is not None:
            self.holdout_status_, self.certificate_ = "backtest", self.backtest_
        elif len(held):
            found = self._certificate(held)
            self.holdout_status_ = "certificate" if found.status == "void" else found.status
            self.certificate_ = replace(found, backtest=self.backtest_ if found.period else None)
        else:
            self.holdout_status_ = "estimate"

    def _certificate(self, held: Labelled) -> Certificate:
        model, table = self._with_exposure(held.rows, held.exposure)
        judged = model if held.answers is None else backtest.Replayed(self, held.answers)
        rows = HeldOut(judged, table, held.y, self.delta, held.groups, held.weights, self._notes)
        return rows.error() if is_classifier(self) else rows.absolute_error(forecast.COVERAGE)

    def _read_target(self, y: Any) -> NDArray[Any]:
        return target_reader(is_classifier(self))(y)

    # What the two models do in their own ways.

    def _select(self, sample: Sample, y: NDArray[Any], options: Options, budget: Budget) -> Found:
        """Set `estimator_`, what turns its scores into answers, and `choices_`.

        `y` has the targets of all training rows in this process, and not only the sample's.
        """
        raise NotImplementedError

    def _for_solver(self, batch: Batch) -> Batch:
        """The rows, targets and weights that `estimator_` is fitted to."""
        raise NotImplementedError

    def _calibrate(
        self, sample: Sample, budget: Budget, shards: Shards, solved: Solved | None
    ) -> None:
        """Learn what there is to learn from the fitted estimator and the rows that it was given."""

    def _calibrate_for_new(self, sample: Sample, budget: Budget) -> Any:
        """Suit the answers to new groups, and return the calibration that suited known ones."""

    def _knowing(self, known: KnownGroups, twin: Self) -> KnownGroups:
        """With what else is needed of the `twin` that was solved on all rows."""
        return known

    def _adapt(self, local: Labelled, runtime: Runtime) -> None:
        """Make ready to be refitted on such cleaned rows."""

    def _scores(self, rows: Table) -> Floats:
        raise NotImplementedError

    def _answers(self, rows: Labelled) -> Floats:
        """All that certifying needs of the model for these rows."""
        raise NotImplementedError

    def _predicted(self, answers: Any, X: Any = None) -> NDArray[Any]:
        raise NotImplementedError

    def _widen(self, found: backtest.Forecasts) -> None:
        """Learn what later rows need from a backtest's rows, and bring their answers up to it."""
        raise NotImplementedError
