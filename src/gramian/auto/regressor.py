"""`AutoRegressor`."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from gramian.auto import amounts, outliers, shaping
from gramian.auto.amount_machine import choose_machine
from gramian.auto.base import AutoModel
from gramian.auto.drift import Drift, clock_of
from gramian.auto.radius import estimated_radius, optimism
from gramian.auto.sample import Labelled, Sample
from gramian.auto.spread import Spread
from gramian.bounds import conformal_radius
from gramian.data.cautions import warn
from gramian.data.table import Table
from gramian.distributed.predictions import ScoredRegressor, lazily
from gramian.fitting import inputs
from gramian.fitting.solved import Solved
from gramian.fitting.variance import low_rank_variance
from gramian.learning.search import Found
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.shards import Shards

# Equal rows have equal scores, and all must stay inside an interval whose end is rounded.
_ROUNDING = 1 + 1e-6
# With fewer held-out rows, the training rows are the better guide to a standard deviation.
_FEWEST_FOR_STD = 20
_NO_ERRORS = (
    "This model was saved by an earlier release, and has no held-out rows for error bars to come "
    "from. Fit it again, or recalibrate it on new rows."
)


class AutoRegressor(ScoredRegressor, AutoModel):
    """A regressor for a raw table, with a learned kernel, error bars and a bound on its errors.

    Columns may hold numbers, categories, booleans, dates, text and sequences, with gaps. A skewed
    target is fitted as its root or logarithm if that predicts better, and one that is never
    negative is never predicted so. Training rows whose target is cut off from the rest, for no
    reason that the columns show, are left out; a long tail is kept. The arguments and attributes
    are those of `gramian.auto.base.AutoModel`.

    Examples:
        >>> x = np.linspace(0, 6, 200)[:, None]
        >>> AutoRegressor(holdout=0).fit(x, np.sin(x[:, 0])).predict([[np.pi / 2]]).round(2)
        array([1.])
    """

    _models = ("auto", "ridge", "svm")

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The expected target of each row.

        With `return_std`, also the standard deviation of the true target about it, noise included.
        """
        if not return_std:
            return self._expected(X)
        both = self._with_deviations(X)
        return both[:, 0], both[:, 1]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """The lower and the upper end of an interval for each row, as two columns.

        They hold the true target for at least the share `coverage` of new rows, on average, and
        are wider where the noise is larger, away from the training rows, and further ahead in a
        forecast. Every row counts alike, whatever its weight. `interval_status` says how firm the
        promise is.

        Warns:
            UserWarning: If too few rows were held out, so that the intervals are estimates.
        """
        radius = self._held_out_radius(coverage)
        return self._intervals(X, self._fallback_radius(coverage) if np.isinf(radius) else radius)

    def interval_status(self, coverage: float = 0.9) -> str:
        """Whether intervals of this coverage are a "certificate", a "backtest" or an "estimate"."""
        return "estimate" if np.isinf(self._held_out_radius(coverage)) else self.holdout_status_

    @lazily
    def _expected(self, X: Any) -> Floats:
        return self._in_batches(X, self._amounts)

    @lazily
    def _with_deviations(self, X: Any) -> Floats:
        check_is_fitted(self)
        if (factor := self.std_factor_) is None:
            raise ValueError(_NO_ERRORS)

        def both(rows: Table) -> Floats:
            predicted, sizes = self._amounts_and_sizes(rows).T
            return np.column_stack([predicted, factor * self.spread_.widths(predicted, sizes)])

        return self._in_batches(X, both)

    @lazily
    def _intervals(self, X: Any, radius: float) -> Floats:
        predicted, sizes = self._in_batches(X, self._amounts_and_sizes).T
        return self.spread_.ends(predicted, sizes, radius)

    def _scores(self, rows: Table) -> Floats:
        return self._values(rows)

    def _amounts(self, rows: Table) -> Floats:
        return self.scale_.backward(self._scores(rows))

    def _amounts_and_sizes(self, rows: Table) -> Floats:
        return np.column_stack([self._amounts(rows), self.spread_.sizes(rows, self._runtime())])

    def _held_out_radius(self, coverage: float) -> float:
        check_is_fitted(self)
        return conformal_radius(self.holdout_scores_, coverage, groups=self.holdout_groups_)

    def _fallback_radius(self, coverage: float) -> float:
        scores = self.holdout_scores_
        if not len(self.left_out_scores_):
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
        return estimated_radius(self.left_out_scores_, coverage)

    _read_target = staticmethod(inputs.read_column)

    @staticmethod
    def _telling(y: NDArray[Any]) -> Indices:
        return np.array([y.argmin(), y.argmax()])

    def _tune(self, sample: Sample, y: NDArray[Any], settings: dict[str, Any]) -> Found:
        chosen = choose_machine(sample, y, self.model, settings)
        self.estimator_, self.scale_, self.believed_ = chosen[1:4]
        clock = clock_of(sample)
        self.spread_ = Spread(alpha=chosen.found.alpha, drift=Drift(clock) if clock else None)
        self._reach(y[self._believes(y)])
        self.choices_ += chosen.sentences
        return chosen.found

    def _adapt(self, near: Labelled, runtime: Runtime) -> None:
        y, power = near.y, amounts.evenest_power(near.y)
        low, high = fences = outliers.fences(y, power)
        if not (self._believes(y) | (y == y.clip(*fences))).all():
            rows, rng = self.encoder_.encode(near.rows), np.random.default_rng(0)
            sample = Sample(
                rows, y, encoder=self.encoder_, given=None, runtime=runtime, rng=rng, total=len(y)
            )
            found = Found(self.kernel_, self.spread_.alpha or 1.0, True)
            targets = amounts.Scale.fit(y.clip(*fences), power).forward(y.clip(*fences))
            low, high = outliers.believed_range(sample, found, targets, fences)
        self.believed_ = min(low, self.believed_[0]), max(high, self.believed_[1])
        believed, power = y[self._believes(y)], self.scale_.power
        if power not in amounts.usable_powers(believed):
            raise ValueError(
                f"The model predicts {amounts.POWERS[power]}, but y goes down to "
                f"{believed.min():g}. That takes a new fit."
            )
        self._reach(believed)
        self.believed_ = float(believed.min()), float(believed.max())

    def _reach(self, believed: Floats) -> None:
        overshoot = amounts.TREND_OVERSHOOT if self.spread_.drift else amounts.OVERSHOOT
        self.scale_ = self.scale_.reaching(believed, overshoot)
        self.spread_ = dataclasses.replace(self.spread_, floor=self.scale_.floor)

    def _believes(self, y: Floats) -> NDArray[np.bool_]:
        return np.asarray((self.believed_[0] <= y) & (y <= self.believed_[1]))

    def _targets(self, y: NDArray[Any]) -> NDArray[Any]:
        return self.scale_.forward(y)

    def _weights(self, y: NDArray[Any], weights: Floats) -> Floats:
        return weights * self._believes(y)

    def _solve(self, cleaned: Shards, start: Any = None) -> tuple[Shards, Solved | None]:
        shards, solved = super()._solve(cleaned, start)
        if count := cleaned.size - shards.size:
            low, high = self.believed_
            self.choices_ += (
                f"Left out {count:,} training row{'s' * (count > 1)} with a target outside "
                f"{low:.4g} to {high:.4g} that the columns do not explain.",
            )
        # A model from before the intervals had a shape keeps its one width.
        if alpha := self.spread_.alpha:
            variance = low_rank_variance(self.kernel_, shards, alpha, True)
            drift = self.spread_.drift and self.spread_.drift.after(shards)
            self.spread_ = dataclasses.replace(self.spread_, variance=variance, drift=drift)
        return shards, solved

    def _calibrate(self, sample: Sample, shards: Shards, solved: Solved | None) -> None:
        alpha = self.spread_.alpha
        believed, trials = self._believes(sample.y), None
        sample = sample if believed.all() else sample[believed]
        if solved is not None:
            trials = shaping.left_out(shards, solved, self.scale_, alpha, self.plan_.rank, sample)
        if trials is None or sample.groups is not None or sample.times is not None:
            apart = shaping.out_of_fold(sample, self.estimator_, self.scale_, alpha)
        else:
            apart = trials
        trials = trials or apart
        mean = shaping.mean_target(shards, self.scale_)
        self.scale_ = self.scale_.corrected(trials.scores, trials.y, trials.weights, mean)

        kernel, resources = shaping.noise_kernel(self.kernel_, sample), self._resources()
        self.spread_, sizes = shaping.shaped(apart, self.scale_, self.spread_, kernel, resources)
        predicted = self.scale_.backward(apart.scores)
        scores = self.spread_.scores(apart.y, predicted, sizes)
        if (drift := self.spread_.drift) is not None:
            drift = drift.foreseen(
                apart.rows, self.spread_.errors(apart.y, predicted, sizes), sizes
            )
            self.spread_ = dataclasses.replace(self.spread_, drift=drift)
        # The outliers that were left out are misses too.
        missed = np.full(round(len(scores) * (sample.total / shards.size - 1)), scores.max())
        factor = optimism(len(sample), len(self.encoder_.read_by(self.kernel_)))
        self.left_out_scores_ = np.r_[scores, missed] * factor * _ROUNDING
        self.std_factor_ = factor * self.spread_.std_factor(apart.y, predicted, sizes)

    def _certify(self, held: Labelled) -> None:
        super()._certify(held)
        self.holdout_scores_: Floats = np.empty(0)
        if not len(held):
            return
        drift, self.spread_ = self.spread_.drift, dataclasses.replace(self.spread_, drift=None)
        predicted, sizes = self._in_batches(held.rows, self._amounts_and_sizes).T
        if drift is not None:
            clock = self.encoder_.only([drift.clock]).encode(held.rows)
            drift = drift.measured(clock, self.spread_.errors(held.y, predicted, sizes), sizes)
            self.spread_ = dataclasses.replace(self.spread_, drift=drift)
        self.holdout_scores_ = self.spread_.scores(held.y, predicted, sizes) * _ROUNDING
        if len(held) >= _FEWEST_FOR_STD or self.std_factor_ is None:
            low, high = outliers.fences(held.y, amounts.evenest_power(held.y))
            usual = self._believes(held.y) | ((low <= held.y) & (held.y <= high))
            self.std_factor_ = self.spread_.std_factor(
                held.y[usual], predicted[usual], sizes[usual]
            )
