"""`AutoRegressor`."""

from __future__ import annotations

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from gramian.auto import intervals, target
from gramian.auto.base import AutoModel
from gramian.auto.budget import Budget
from gramian.auto.dispersion import Dispersion
from gramian.auto.forecasting import ranges
from gramian.auto.forecasting.backtest import Forecasts
from gramian.auto.forecasting.forecast import COVERAGE, Widening
from gramian.auto.identifiers import KnownGroups
from gramian.auto.intervals import IntervalModel, estimated_radius, optimism
from gramian.auto.quantiles import FEWEST_HELD, NO_QUANTILES, kept_errors, quantiles_of
from gramian.auto.sample import Labelled, Sample
from gramian.auto.selection import counts
from gramian.auto.selection.select import Options, function_values, select, sentences
from gramian.auto.selection.tasks import Regression, scatters_as_counts
from gramian.auto.split import Split
from gramian.bounds import conformal_radius
from gramian.data.cautions import warn
from gramian.data.table import Table
from gramian.distributed.predictions import ScoredRegressor, lazily
from gramian.fitting.solved import Solved
from gramian.fitting.variance import low_rank_variance
from gramian.learning.search import Found
from gramian.runtime import Floats, Runtime
from gramian.solvers.shards import Batch, Shards

# Equal rows have equal scores, and all must stay inside an interval whose end is rounded.
_ROUNDING = 1 + 1e-6
# With fewer held-out rows, the training rows are the better guide to a standard deviation.
_FEWEST_FOR_STD = 20
# Beyond these rows, nearly all of the variance is what its few landmarks miss.
_MOST_FOR_VARIANCE = 20_000
_ALL = -np.inf, np.inf
_WILDEST = 1e100
_NO_ERRORS = (
    "This model was saved by an earlier release, and has no held-out rows for error bars to come "
    "from. Fit it again, or recalibrate it on new rows."
)


@dataclasses.dataclass(repr=False, eq=False)
class AutoRegressor(ScoredRegressor, AutoModel):
    """A regressor for a raw table, with a learned kernel, error bars and a bound on its errors.

    Columns may hold numbers, categories, booleans, dates, text and sequences, with missing values.
    A skewed target is fitted as its root or logarithm if that predicts better, and one that is
    never negative is never predicted so. Training rows whose target is cut off from the rest, for
    no reason that the columns show, are left out; a long tail is kept. The arguments and attributes
    are those of `gramian.auto.base.AutoModel`.

    Args:
        loss: "squared"; or with a log link "poisson" for counts, "gamma" for positive costs and
            "tweedie" for costs that are often 0. "auto" takes one of those three for a count with
            some zeros, for a target that is mostly 0, and whenever `fit` is given an exposure.

    Attributes:
        loss_: The loss that was taken.

    Examples:
        >>> x = np.linspace(0, 6, 200)[:, None]
        >>> AutoRegressor(holdout=0).fit(x, np.sin(x[:, 0])).predict([[np.pi / 2]]).round(2)
        array([1.])
    """

    _: dataclasses.KW_ONLY
    loss: str = "auto"

    _models = ("auto", "ridge", "svm")
    _scale: target.Scale = dataclasses.field(init=False)
    _target_range: tuple[float, float] = dataclasses.field(init=False)

    @lazily
    def predict(self, X: Any, return_std: bool = False, *, exposure: Any = None) -> Any:
        """The expected target of each row.

        With `return_std`, also the standard deviation of the true target about it, noise included.
        `exposure` is as for `fit`. By default it is the fit's column, or without one, 1.
        """
        if not return_std:
            rates = self._in_batches(X, self._expected)
            return rates * self._exposure_in(X, exposure, len(rates))
        predicted, sizes, down, up = self._with_other_courses(X, exposure)
        if self._std_factor is None:
            raise ValueError(_NO_ERRORS)
        return predicted, self._std_factor * (self._intervals.widths(predicted, sizes) + up - down)

    @lazily
    def predict_interval(self, X: Any, coverage: float = 0.9, *, exposure: Any = None) -> Floats:
        """The lower and the upper end of an interval for each row, as two columns.

        They hold the true target for at least the share `coverage` of new rows, on average, and
        are wider where the noise is larger, away from the training rows, and further ahead in a
        forecast. Beyond a column's training range, they allow for a target that holds and for one
        that goes on. Every row counts alike, whatever its weight. `interval_status` says how firm
        the promise is.

        Warns:
            UserWarning: If too few rows were held out, so that the intervals are estimates.
        """
        radius = self._held_out_radius(coverage)
        radius = self._fallback_radius(coverage) if np.isinf(radius) else radius
        predicted, sizes, *shifts = self._with_other_courses(X, exposure)
        ends = self._intervals.ends(predicted, sizes, radius) + np.transpose(shifts)
        return np.asarray(ends if np.isinf(radius) else ends.clip(self._intervals.floor))

    @lazily
    def predict_quantiles(self, X: Any, quantiles: Any, *, exposure: Any = None) -> Floats:
        """The target that each row stays at or under with each of these chances, as columns.

        They have the shape of the intervals, and never cross. The held-out rows place them so that
        each holds its share of all rows. With under 30 of those, the training rows do.
        """
        predicted, sizes, down, up = self._with_other_courses(X, exposure)
        if not len(self._errors):
            raise ValueError(NO_QUANTILES)
        found = self._intervals.at(predicted, quantiles_of(self._errors, quantiles) * sizes)
        # The quantiles at the ends of an interval move as those do, and the median stays.
        side = ((2 * np.reshape(quantiles, (-1, 1)) - 1) / COVERAGE).clip(-1, 1)
        found = found + side * np.where(side < 0, -down, up)
        return np.asarray(found.clip(self._intervals.floor).T)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> float:
        """The share of the variance that is explained (R squared). `exposure` is as for `fit`."""
        check_is_fitted(self)
        self._exposure_again(exposure)
        if exposure is None:
            return super().score(X, y, sample_weight)
        predicted = self.predict(X, exposure=exposure)
        return float(r2_score(self._read_target(y), predicted, sample_weight=sample_weight))

    def interval_status(self, coverage: float = 0.9) -> str:
        """Whether intervals of this coverage are a "certificate", a "backtest" or an "estimate"."""
        return "estimate" if np.isinf(self._held_out_radius(coverage)) else self.holdout_status_

    def _scores(self, rows: Table) -> Floats:
        return self._routed(rows, function_values)

    def _expected(self, rows: Table) -> Floats:
        return self._scale.backward(self._scores(rows))

    def _sizes(self, rows: Table) -> Floats:
        sizes = self._intervals.sizes(rows, self._runtime())
        if self._known and (known := self._are_known(rows)).any():
            own = self._known.intervals.sizes(rows[known], self._runtime())
            sizes[known] = self._known.narrowing * own
        return sizes

    def _expected_with_sizes(self, rows: Table) -> Floats:
        return np.column_stack([self._expected(rows), self._sizes(rows)])

    def _knowing(self, known: KnownGroups, twin: Self) -> KnownGroups:
        """The held-out groups size the intervals of new ones. Left-out rows show the others'."""
        own, new = estimated_radius(self._left_out_scores, COVERAGE), self._usual_radius()
        narrowing = own / new or 1.0
        return dataclasses.replace(known, intervals=twin._intervals, narrowing=narrowing)

    def _with_other_courses(self, X: Any, exposure: Any) -> Floats:
        """Four rows: the same two, and how far each end moves beyond the training range."""

        def answers(rows: Table) -> Floats:
            clock = self._latest[0] if self._latest else None
            return ranges.widened(self.encoder_, rows, self._expected, self._sizes, clock)

        found = self._in_batches(X, answers).T
        found[[0, 2, 3]] *= self._exposure_in(X, exposure, found.shape[1])
        return found

    def _answers(self, rows: Labelled) -> Floats:
        """The expected targets, and the sizes of their errors."""
        rates, sizes = self._in_batches(rows.rows, self._expected_with_sizes).T
        return np.column_stack([rates * (1 if rows.exposure is None else rows.exposure), sizes])

    def _predicted(self, answers: Any, X: Any = None) -> NDArray[Any]:
        return np.asarray(answers[:, 0])

    def _ends(self, answers: Floats) -> Floats:
        return self._intervals.ends(answers[:, 0], answers[:, 1], self._held_out_radius(COVERAGE))

    def _held_out_radius(self, coverage: float) -> float:
        check_is_fitted(self)
        return conformal_radius(self._holdout_scores, coverage, groups=self._holdout_groups)

    def _usual_radius(self) -> float:
        """That for rows of the training dates."""
        radius = np.inf if self._timed else self._held_out_radius(COVERAGE)
        return (
            estimated_radius(self._left_out_scores, COVERAGE) if np.isinf(radius) else radius
        ) or 1.0

    def _fallback_radius(self, coverage: float) -> float:
        scores = self._holdout_scores
        if not len(self._left_out_scores):
            if not len(scores):
                raise ValueError(_NO_ERRORS)
            warn(
                f"Too few rows were held out for coverage={coverage}, so nothing is ruled out. "
                "Lower coverage, or raise holdout."
            )
            return np.inf
        cause = f"Too few rows were held out for coverage={coverage}"
        if not len(scores):
            cause = "No rows were held out"
        elif lost := int(np.isinf(scores).sum()):
            cause = (
                f"No interval can hold {lost:,} of the {len(scores):,} held-out targets, which are "
                "below all training targets, at or under 0"
            )
        warn(
            f"{cause}, so these intervals are estimates from the training rows, each left out in "
            "turn. They carry no guarantee. For one, recalibrate on new rows or raise holdout."
        )
        return estimated_radius(self._left_out_scores, coverage)

    def _check(self, split: Split) -> None:
        self.loss_ = counts.loss_for(self.loss, self.model, split.local, split.held)
        super()._check(split)

    def _select_for_counts(self, sample: Sample, options: Options, budget: Budget) -> Found:
        """Its trials also shape the intervals. No target is an outlier, as totals must be right."""
        chosen = select(task := counts.Counts(sample, options, budget, self.loss_))
        self.estimator_, self._scale, self._target_range = chosen.estimator, chosen.link, _ALL
        fitted = f"the {self.loss_.title()} deviance (log link)"
        self.choices_ = sentences(chosen, fitted, sample.total, budget)
        y, predicted = task.unseen(chosen)
        dispersion = Dispersion.fit(counts.DEVIANCES[self.loss_].power, y, predicted)
        self._intervals, ones = IntervalModel(floor=0.0, dispersion=dispersion), np.ones(len(y))
        errors = self._intervals.errors(y, predicted, ones)
        self._errors, self._left_out_scores = kept_errors(errors), np.abs(errors)
        self._std_factor: float | None = self._intervals.std_factor(y, predicted, ones)
        return chosen.found

    def _select(self, sample: Sample, y: NDArray[Any], options: Options, budget: Budget) -> Found:
        free = sample.dense and (self.loss, self.loss_) == ("auto", "squared")
        if free and scatters_as_counts(sample, options, budget):
            self.loss_ = "poisson"
        if self.loss_ != "squared":
            return self._select_for_counts(sample, options, budget)
        task = Regression(sample, options, budget, y)
        chosen = select(task)
        self.estimator_, self._scale = chosen.estimator, chosen.link
        self.choices_ = sentences(chosen, target.POWERS[self._scale.power], sample.total, budget)
        self._intervals = IntervalModel(alpha=chosen.found.alpha)
        self._keep_within(task.range)
        if sample.dense and chosen.validated:
            sample.unseen = task.unseen(chosen)
        return chosen.found

    def _adapt(self, local: Labelled, runtime: Runtime) -> None:
        if self.loss_ != "squared":
            return
        y, power = local.y, target.evenest_power(local.y)
        low, high = fences = target.fences(y, power)
        if not (self._inliers(y) | (y == y.clip(*fences))).all():
            sample = Sample.of(local, self.encoder_, len(y), np.random.default_rng(0))
            found = Found(self.kernel_, self._intervals.alpha or 1.0, True)
            targets = target.Scale.fit(y.clip(*fences), power).forward(y.clip(*fences))
            low, high = target.inlier_range(sample, found, targets, fences, runtime)
        self._target_range = min(low, self._target_range[0]), max(high, self._target_range[1])
        inliers, power = y[self._inliers(y)], self._scale.power
        if power not in target.usable_powers(inliers):
            raise ValueError(
                f"The model predicts {target.POWERS[power]}, but y goes down to "
                f"{inliers.min():g}. That takes a new fit."
            )
        self._keep_within((float(inliers.min()), float(inliers.max())))

    def _keep_within(self, extremes: tuple[float, float]) -> None:
        """Take these for the least and the greatest training target that is no outlier."""
        overshoot = target.TREND_OVERSHOOT if self._latest else target.OVERSHOOT
        self._target_range = extremes
        self._scale = self._scale.reaching(np.array(extremes), overshoot)
        self._intervals = dataclasses.replace(self._intervals, floor=self._scale.floor)

    def _inliers(self, y: Floats) -> NDArray[np.bool_]:
        return np.asarray((self._target_range[0] <= y) & (y <= self._target_range[1]))

    def _for_solver(self, batch: Batch) -> Batch:
        if not (kept := self._inliers(batch.targets)).all():
            batch = batch[np.flatnonzero(kept)]
        return dataclasses.replace(batch, targets=self._scale.forward(batch.targets))

    def _solve(self, cleaned: Shards, start: Any = None) -> tuple[Shards, Solved | None]:
        shards, solved = super()._solve(cleaned, start)
        if isinstance(self._scale, counts.LogLink):
            self._scale = self._scale.balanced(shards, self.estimator_.function_)
        if count := cleaned.size - shards.size:
            low, high = self._target_range
            self.choices_ += (
                f"Left out {count:,} training row{'s' * (count > 1)} with a target outside "
                f"{low:.4g} to {high:.4g} that the columns do not explain.",
            )
        # Intervals of one width have no variance to renew.
        if alpha := self._intervals.alpha:
            variance = low_rank_variance(self.kernel_, shards, alpha, True, most=_MOST_FOR_VARIANCE)
            self._intervals = dataclasses.replace(self._intervals, variance=variance)
        return shards, solved

    def _follow(self, clock: str, cleaned: Shards) -> None:
        super()._follow(clock, cleaned)
        if self.loss_ == "squared":
            self._keep_within(self._target_range)
        if self._latest and (widening := self._intervals.widening):
            widening = dataclasses.replace(widening, start=self._latest[1])
            self._intervals = dataclasses.replace(self._intervals, widening=widening)

    def _widen(self, found: Forecasts) -> None:
        """A size gains what it lacked for the target to be within the usual radius."""
        rows, ahead = found.rows, found.ahead
        assert self._latest and rows.answers is not None
        predicted, sizes = rows.answers.T
        scores = self._intervals.scores(rows.y, predicted, sizes) / self._usual_radius()
        needed = sizes * np.sqrt(scores.clip(1, _WILDEST) ** 2 - 1)
        widening = Widening.fit(*self._latest, ahead, found.margin * needed)
        self._intervals = dataclasses.replace(self._intervals, widening=widening)
        rows.answers = np.column_stack([predicted, np.hypot(sizes, widening.at(ahead))])

    def _calibrate(
        self, sample: Sample, budget: Budget, shards: Shards, solved: Solved | None
    ) -> None:
        if self.loss_ != "squared":
            return
        alpha = self._intervals.alpha
        inliers, trials = self._inliers(sample.y), None
        sample = sample if inliers.all() else sample[inliers]
        if solved is not None:
            trials = intervals.left_out(
                shards, solved, self._scale, alpha, self.plan_.rank, sample.rng, budget
            )
        if sample.unseen is not None:
            apart = intervals.validated(sample.unseen, self._intervals, budget.runtime)
        elif trials is None or sample.groups is not None:
            apart = intervals.out_of_fold(sample, self.estimator_, self._scale, alpha, budget)
        else:
            apart = trials
        trials = trials or apart
        mean = intervals.mean_target(shards, self._scale)
        self._scale = self._scale.corrected(trials.scores, trials.y, trials.weights, mean)

        kernel, resources = intervals.noise_kernel(self.kernel_, sample), self._resources()
        self._intervals, sizes = intervals.shaped(
            apart, self._scale, self._intervals, kernel, resources
        )
        predicted = self._scale.backward(apart.scores)
        scores = self._intervals.scores(apart.y, predicted, sizes)
        # The outliers that were left out are misses too.
        missed = np.full(round(len(scores) * (sample.total / shards.size - 1)), scores.max())
        factor = optimism(len(sample), len(self.encoder_.read_by(self.kernel_)))
        self._left_out_scores = np.r_[scores, missed] * factor * _ROUNDING
        self._errors = kept_errors(factor * self._intervals.errors(apart.y, predicted, sizes))
        self._std_factor = factor * self._intervals.std_factor(apart.y, predicted, sizes)

    def _certify(self, held: Labelled) -> None:
        super()._certify(held)
        self._holdout_scores: Floats = np.empty(0)
        if not len(held):
            return
        predicted, sizes = (self._answers(held) if held.answers is None else held.answers).T
        if held.answers is not None:
            # A few origins may have been lucky, so they never narrow what the training rows showed.
            found = np.quantile(self._intervals.scores(held.y, predicted, sizes), COVERAGE)
            sizes = sizes * (min(found / self._usual_radius(), 1) or 1.0)
        self._holdout_scores = self._intervals.scores(held.y, predicted, sizes) * _ROUNDING
        if len(held) >= FEWEST_HELD or not len(self._errors):
            self._errors = kept_errors(self._intervals.errors(held.y, predicted, sizes))
        if len(held) >= _FEWEST_FOR_STD or self._std_factor is None:
            low, high = target.fences(held.y, target.evenest_power(held.y))
            usual = self._inliers(held.y) | ((low <= held.y) & (held.y <= high))
            self._std_factor = self._intervals.std_factor(
                held.y[usual], predicted[usual], sizes[usual]
            )
