"""`AutoClassifier`."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from gramian.auto import segments, thresholds
from gramian.auto.base import AutoModel
from gramian.auto.budget import Budget
from gramian.auto.calibration import (
    Calibration,
    CalibrationSet,
    least_probabilities,
    least_probability,
)
from gramian.auto.checks import few_caught
from gramian.auto.forecasting.backtest import Forecasts
from gramian.auto.forecasting.forecast import COVERAGE, Widening
from gramian.auto.sample import Labelled, Sample
from gramian.auto.selection.select import Options, decisions, select, sentences
from gramian.auto.selection.tasks import Classification
from gramian.auto.selection.validation import Trial, fold_pairs
from gramian.auto.split import Split
from gramian.bounds import Certificate, claims, conformal_radius, ranking
from gramian.bounds.overlap import DIGESTS_KEPT, row_digests
from gramian.bounds.scoring import NEVER_SEEN, known_classes, never_seen, positions_among, some
from gramian.data.cautions import warn
from gramian.data.table import Table
from gramian.data.target import too_many_classes
from gramian.distributed.predictions import ScoredClassifier, lazily
from gramian.fitting.labels import MOST_CLASSES, class_factors
from gramian.learning.search import Found
from gramian.runtime import Floats, Indices, Runtime
from gramian.runtime.arguments import probability
from gramian.solvers.shards import Batch, Shards

_TINY = 1e-300
_UNWEIGHTED = "Every row counts alike in the AUC, whatever its weight."


class FewCaughtWarning(UserWarning):
    """`predict` misses most rows of the rarer of two classes."""


@dataclass(repr=False, eq=False)
class AutoClassifier(ScoredClassifier, AutoModel):
    """A classifier for a raw table, with a learned kernel and a bound on its error rate.

    Columns may hold numbers, categories, booleans, dates, text and sequences, with missing
    values. The other arguments and attributes are those of `gramian.auto.base.AutoModel`.

    Args:
        class_weight: What it costs to miss each class: a dict, or "balanced" for the inverse of
            its frequency. `predict` multiplies the probabilities by it. They stay calibrated.
        recall: With two classes, the share of the positive rows that `predict` must catch. It
            flags as few rows as it can. `certificate_` states the promise.
        precision: Or the share of the flagged rows that must be positive. It flags as many as it
            can. `fit` raises a `ValueError` if the held-out rows cannot back either promise.
        cost: Or how many false alarms one miss is worth. The threshold is 1 / (1 + cost).
        positive: The label to flag. By default it is the rarer of the two.
        by: A column's name. Each of its levels then gets a threshold and a promise of its own, and
            all the promises hold together.

    Attributes:
        classes_: The labels, sorted.
        class_weight_: The weight of each.
        auc_certificate_: With two classes, the bound on 1 - AUC from the held-out rows, or None.
        balanced_certificate_: That on each class's error and on their mean, or None.
        positive_: With two classes, `positive`, or else the rarer one.
        threshold_: The probability from which `positive_` is predicted, or None.
        segment_thresholds_: With `by`, that of each segment that has a promise. Any other segment
            has `threshold_`, which is the most cautious of them.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = AutoClassifier().fit(X, y)
        >>> model.predict(X[:1]), model.certificate_.rows
        (array([0]), 30)
    """

    _: KW_ONLY
    class_weight: Any = None
    recall: float | None = None
    precision: float | None = None
    cost: float | None = None
    positive: Any = None
    by: str | None = None

    _models = ("auto", "ridge", "svm", "fda")
    _widening: Widening | None = field(default=None, init=False)

    @lazily
    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row, unless `class_weight` or a threshold moves it."""
        return self._predicted(self.predict_proba(X), X)

    @lazily
    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities, with a column for each of `classes_`."""
        known = self._in_batches(X, self._scores)
        shares = np.zeros((len(known), len(self.classes_)))
        shares[:, self._trained] = known
        return shares

    @lazily
    def predict_set(
        self, X: Any, coverage: float = 0.9, per_class: bool = False
    ) -> NDArray[np.bool_]:
        """Which of `classes_` each row may have, as a column of booleans for each.

        The sets hold the true class for at least the share `coverage` of new rows, on average.
        Each has at least the predicted class. Every row counts alike, whatever its weight.

        With `per_class`, that share is covered within each class, however rare. No set is empty,
        but it may lack the predicted class. If the model relies on a date, the sets of later rows
        grow as far as its backtest showed that they must.

        Warns:
            UserWarning: If too few rows were held out, or if labels that the model was never
                trained on put the coverage out of reach.
        """
        check_is_fitted(self)
        least = np.full(len(self.classes_), np.inf)
        least[self._trained] = self._least(probability("coverage", coverage), per_class)
        shares = self.predict_proba(X)
        sets = shares >= least
        if self._widening:
            sets[:, self._trained] = shares[:, self._trained] >= np.outer(
                self._in_batches(X, self._leniency), least[self._trained]
            )
        sets[np.arange(len(sets)), self._decided(shares, X)] |= ~(
            sets.any(axis=1) & bool(per_class)
        )
        return np.asarray(sets)

    def with_threshold(
        self,
        *,
        recall: float | None = None,
        precision: float | None = None,
        cost: float | None = None,
        positive: Any = None,
        by: str | None = None,
    ) -> Self:
        """A copy with these arguments, as if it had been fitted with them. Nothing is solved again.

        Give one of the first three. Without `positive`, the same class is flagged as before.

        Raises:
            ValueError: If there are more than two classes, or if the held-out rows cannot back the
                promise. The message says how many it takes.
        """
        check_is_fitted(self)
        rule = copy.copy(self).set_params(recall=recall, precision=precision, cost=cost, by=by)
        if thresholds.aim_of(rule) is None:
            raise ValueError(thresholds.ONE_AIM)
        rule.positive = self.positive if positive is None else positive
        thresholds.choose(rule)
        return rule

    def refit(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> Self:
        model = super().refit(X, y, sample_weight, exposure=exposure)
        if len(model._trained) > len(self._trained):
            # The classes that were only held out have joined, so no pair of columns is the whole.
            model.auc_certificate_ = model._out_of_fold = None
        return model

    @property
    def _trained(self) -> Indices:
        """The positions in `classes_` of those that have a training row."""
        return np.asarray(self.estimator_.classes_)

    def _decided(self, shares: Floats, X: Any = None) -> Indices:
        """The position in `classes_` of each row's prediction. X shows the rows' segments."""
        if self.threshold_ is None:
            return np.asarray((shares * self.class_weight_).argmax(axis=1))
        code = self.classes_.tolist().index(self.positive_)
        others = self._trained[self._trained != code]
        likeliest = others[shares[:, others].argmax(axis=1)]
        return np.asarray(np.where(shares[:, code] >= thresholds.of_rows(self, X), code, likeliest))

    def _answers(self, rows: Labelled) -> Floats:
        return np.asarray(self.predict_proba(rows.rows))

    def _predicted(self, answers: Any, X: Any = None) -> NDArray[Any]:
        return np.asarray(self.classes_[self._decided(answers, X)])

    def _follow(self, clock: str, cleaned: Shards) -> None:
        super()._follow(clock, cleaned)
        if self._latest and self._widening:
            self._widening = replace(self._widening, start=self._latest[1])

    def _widen(self, found: Forecasts) -> None:
        """A size is minus the logarithm of the probability that a set must go down to."""
        rows, ahead = found.rows, found.ahead
        assert self._latest and rows.answers is not None
        shares = rows.answers[np.arange(len(rows)), self._codes(rows.y)]
        self._widening = Widening.fit(*self._latest, ahead, -np.log(shares.clip(_TINY)))

    def _leniency(self, rows: Table) -> Floats:
        """The factor on the probability that brings a class into each row's set."""
        assert self._widening is not None
        usual = -conformal_radius(self._holdout_scores, COVERAGE, groups=self._holdout_groups)
        factors: Floats = np.exp(-self._widening(rows) - np.log(max(usual, _TINY)))
        return factors.clip(_TINY, 1)

    def _least(self, coverage: float, per_class: bool) -> float | Floats:
        """The probability from which each class that was trained on is in a set."""
        if per_class or not len(self._holdout_scores):
            held = self._held_out("A set")
            labels = dict(zip(self._trained.tolist(), known_classes(self), strict=True))
            return least_probabilities(self._holdout_scores, held, labels, coverage)
        return least_probability(self._holdout_scores, self._holdout_groups, coverage)

    def _held_out(self, need: str) -> CalibrationSet:
        if self._calibration_set is not None:
            return self._calibration_set
        if len(self._holdout_scores):
            raise ValueError(
                f"{need} needs the held-out rows' labels, which the release that saved this model "
                "did not keep. Fit it again, or recalibrate it on new rows."
            )
        raise ValueError(
            f"{need} comes from held-out rows, and this model was fitted without any. Fit it with "
            "holdout=0.2, or recalibrate it on new rows."
        )

    def _stated(self, found: Certificate, *notes: str) -> Certificate:
        assert self._calibration_set is not None
        return self._with_status(replace(found, notes=(*self._calibration_set.notes, *notes)))

    def _fit(self, *args: Any, **options: Any) -> None:
        aim = thresholds.aim_of(self)
        super()._fit(*args, **options)
        if aim is not None:
            thresholds.choose(self)
            return
        rows = self._calibration_set or self._out_of_fold
        if rows is None or rows.probabilities is None:
            return
        chosen = self._trained[(rows.probabilities * self.class_weight_[self._trained]).argmax(1)]
        code = self.classes_.tolist().index(self.positive_)
        if does := few_caught(chosen == code, rows.codes == code, self.positive_):
            warn(
                f"On {len(chosen):,} rows that the model had not seen, predict {does}. "
                "predict_proba may still rank them well (see auc_certificate_). To choose whom to "
                "flag, pass recall=0.8, precision= or cost=, here or to with_threshold.",
                FewCaughtWarning,
            )

    def _check(self, split: Split) -> None:
        self.classes_ = np.unique(np.concatenate([split.local.y, split.held.y]))
        if len(self.classes_) > MOST_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_):,} classes, and the limit is {MOST_CLASSES:,}. If "
                "these are quantities, use AutoRegressor."
            )
        trained = np.unique(split.local.y).tolist()
        if len(trained) < 2:
            raise ValueError(
                f"The training rows have only 1 class, {trained[0]!r}, and a classifier needs two."
                + " The others were held out: pass holdout=0." * (len(self.classes_) > 1)
            )
        count = split.training.size + len(split.held) + len(split.copies)
        if crowded := too_many_classes("y", len(self.classes_), count):
            warn(f"{crowded} If these are quantities, use AutoRegressor.")
        if lost := sorted(set(self.classes_.tolist()) - set(trained)):
            warn(
                f"Every row of {some(lost)} was held out, so the model never predicts that. Merge "
                "rare classes, or pass holdout=0.",
            )
        if self.positive is not None or thresholds.aim_of(self):
            thresholds.require_flaggable(trained, self.positive)
        if self.by is not None:
            column = segments.column_of(self, self.by)
            segments.segments_of(column, split.local.rows.column(column.name))
        super()._check(split)

    def _select(self, sample: Sample, y: NDArray[Any], options: Options, budget: Budget) -> Found:
        trained, counts = np.unique(y, return_counts=True)
        self.class_weight_ = self._class_weights(trained, counts, sample)
        # Of two that are equally common, the second is positive, as in scikit-learn.
        self.positive_ = trained.tolist()[int(counts[1] <= counts[0])] if len(counts) == 2 else None
        if self.positive is not None:
            self.positive_ = trained.tolist()[trained.tolist().index(self.positive)]
        self.threshold_: float | None = None
        self.segment_thresholds_: dict[str, float] = {}
        self._widening = None
        self._aim: tuple[str, float] | None = None
        chosen = select(Classification(sample, options, budget))
        self.estimator_ = chosen.estimator
        self._calibration: Calibration = chosen.link
        self.choices_ = sentences(chosen, "the classes", sample.total, budget)
        self._out_of_fold: CalibrationSet | None = None
        if chosen.validated is not None and len(trained) == 2:
            rows, shares = sample[chosen.validated.rows], chosen.link(chosen.validated.scores)
            codes = self._codes(rows.y)
            self._out_of_fold = CalibrationSet(codes, shares, rows.groups, rows.weights)
        return chosen.found

    def _adapt(self, local: Labelled, runtime: Runtime) -> None:
        if gone := self.classes_[np.setdiff1d(self._trained, self._codes(local.y))].tolist():
            raise ValueError(f"y has no row labelled {some(gone)}. Other classes take a new fit.")

    def _for_solver(self, batch: Batch) -> Batch:
        return replace(batch, targets=self._codes(batch.targets))

    def _class_weights(self, trained: NDArray[Any], counts: Indices, sample: Sample) -> Floats:
        classes = self.classes_.tolist()
        if isinstance(self.class_weight, Mapping):
            if unknown := [label for label in self.class_weight if label not in classes]:
                raise ValueError(
                    f"class_weight names {some(unknown)}, but the classes are {some(classes)}."
                )
            return class_factors(self.class_weight, self.classes_, np.ones(len(classes)))
        totals = counts.astype(np.float64)
        if sample.weights is not None:
            codes = trained.searchsorted(sample.y)
            sums, sizes = (np.bincount(codes, w, len(trained)) for w in (sample.weights, None))
            totals *= np.divide(sums, sizes, out=np.ones(len(sums)), where=sizes > 0)
        factors = np.ones(len(classes))
        factors[self._codes(trained)] = class_factors(self.class_weight, trained, totals)
        return factors

    def _codes(self, y: NDArray[Any]) -> Indices:
        classes = self.classes_.tolist()
        if unknown := [label for label in np.unique(y).tolist() if label not in classes]:
            raise ValueError(
                f"y has labels that the model does not know ({some(unknown)}). It knows "
                f"{some(classes)}. A new class takes a new fit."
            )
        return np.asarray(self.classes_.searchsorted(y))

    def _scores(self, rows: Table) -> Floats:
        shares = self._calibration(scores := self._routed(rows, decisions))
        if self._known and (known := self._are_known(rows)).any():
            shares[known] = self._known.calibration(scores[known])
        return shares

    def _calibrate_for_new(self, sample: Sample, budget: Budget) -> Calibration:
        """A model that knows its patients by heart is far too sure of new ones."""
        old, column = self._calibration, self._grouping and self._grouping.column
        for code in (f for f in self.encoder_.features if (f.source, f.view) == (column, "code")):
            groups = np.unique(sample.rows.column(code.name), return_inverse=True)[1]
            codes = self._trained.searchsorted(self._codes(sample.y))
            grouped, estimator = replace(sample, groups=groups), self._fitted_estimator()
            pairs = [p for p in fold_pairs(grouped, budget) if np.isin(codes, codes[p[0]]).all()]
            if pairs and len(np.unique(codes)) == len(self._trained):
                trials = [Trial.of(estimator, sample, codes, *pair) for pair in pairs]
                scores = np.vstack([decisions(t.estimator, sample.rows[t.new]) for t in trials])
                rows = grouped[new := np.concatenate([t.new for t in trials])]
                self._calibration = Calibration.fit(scores, codes[new], rows.weights)
                self._out_of_fold = self._out_of_fold and CalibrationSet(
                    self._codes(rows.y), self._calibration(scores), rows.groups, rows.weights
                )
        return old

    def _certify(self, held: Labelled) -> None:
        super()._certify(held)
        self.auc_certificate_: Certificate | None = None
        self.balanced_certificate_: Certificate | None = None
        self._calibration_set: CalibrationSet | None = None
        self._holdout_scores: Floats = np.empty(0)
        if self.certificate_ is None:
            return
        shares = self._answers(held) if held.answers is None else held.answers
        trained, classes = self._trained, known_classes(self)
        codes = np.r_[trained, -1][positions_among(classes, held.y)]
        pair = shares[:, trained] if len(trained) == 2 else None
        notes = tuple(note for note in self.certificate_.notes if not note.startswith(NEVER_SEEN))
        digests = None if pair is None else row_digests(held.rows)[:DIGESTS_KEPT].copy()
        by = None if pair is None else segments.kept(self, held.rows, self.by)
        self._calibration_set = CalibrationSet(
            codes, pair, held.groups, held.weights, notes, digests, by
        )
        self._holdout_scores = np.where(codes < 0, np.inf, -shares[np.arange(len(codes)), codes])

        members = {label: codes == code for label, code in zip(classes, trained, strict=True)}
        wrong, counting = (
            self._decided(shares, held.rows) != codes,
            self._calibration_set.counting(),
        )
        left_out = never_seen(held.y[codes < 0].tolist())
        balanced = claims.balanced_error(wrong, members, self.delta, counting)
        self.balanced_certificate_ = self._stated(balanced, *left_out)
        if pair is not None and all(rows.any() for rows in members.values()):
            first, second = members.values()
            alike, weighted = replace(counting, weights=None), counting.weights is not None
            found = ranking.auc(pair[:, 1], second, first, self.delta, alike)
            self.auc_certificate_ = self._stated(found, *left_out, *[_UNWEIGHTED] * weighted)
        if self.threshold_ is not None and pair is not None:
            self.certificate_ = thresholds.measured(self)
