"""How candidates are made and judged: for classes, and for a regression target."""

from __future__ import annotations

from dataclasses import replace
from time import monotonic

import numpy as np

from gramian.auto import target
from gramian.auto.budget import Budget
from gramian.auto.calibration import Calibration
from gramian.auto.sample import Labelled, Sample
from gramian.auto.selection import simple
from gramian.auto.selection.kernel import learn
from gramian.auto.selection.landmarks import Form
from gramian.auto.selection.select import (
    LOGISTIC_MULTIPLE,
    METHODS,
    Candidate,
    Options,
    Task,
    decisions,
    for_each_class,
)
from gramian.auto.selection.validation import Folds, Trial, Validated, validate
from gramian.auto.target import Scale
from gramian.data.table import Table
from gramian.estimators import SVC, SVR, KernelFDA, KernelRidge, KernelRidgeClassifier
from gramian.estimators.base import unwarned
from gramian.estimators.logistic import KernelLogisticRegression, penalty_path
from gramian.runtime import Floats, Indices

_CLASSIFIERS = {"svm": SVC, "fda": KernelFDA}
# Each Newton step is a solve with a column for each class, which beyond these takes too long.
_MOST_LOGISTIC_CLASSES = 5
# The range of C, as multiples of 1 / alpha. With more than two classes, leave-one-out is too rough
# to choose among them.
_LEAST_MULTIPLE, _MOST_MULTIPLE = 1.5, 12.0
# Where rows are all far apart, as texts are, a minibatch cannot tell alpha from the diagonal. So
# the first C gives the log odds at most this prior variance.
_FIRST_VARIANCE, _ROWS_FOR_VARIANCE = 3.0, 100
# Where classes hardly overlap the whole loss is small, and this share of it is a clear gain.
_CLEAR_SHARE = 0.02
# A linear model's steps cost little, and only at the optimum do its weights equal its coefficients.
_LINEAR_TOL = 1e-8
# If more than this share of the rows are outliers, the kernel is learned again without them.
_DISTURBING = 0.002
# The support vector tube, as a share of the typical error.
_TUBE = 0.3
_FEWEST_LEFT_OUT = 2
# A count's variance is about its mean, or a few times that for a model of only so many rows.
_MOST_DISPERSION, _ROWS_FOR_DISPERSION = 10.0, 1500


class Classification(Task):
    """A candidate's loss is the log loss of its calibrated scores."""

    def __init__(self, sample: Sample, options: Options, budget: Budget) -> None:
        super().__init__(sample, options, budget)
        present, self.codes = np.unique(sample.y, return_inverse=True)
        self.indicators = np.eye(len(present), dtype=bool)[self.codes]
        targets = self.indicators[:, int(len(present) == 2) :]
        found = learn(sample, targets, options.kernel, budget)
        kind = _CLASSIFIERS.get(options.model, KernelRidgeClassifier)
        small = len(present) <= _MOST_LOGISTIC_CLASSES
        logistic = options.model == "auto" and small and not options.remote
        if logistic and not budget.skips("logistic regression"):
            kind, self.quicker = KernelLogisticRegression, kind
        self.first = self.candidate(kind, found, options.form)
        self.folds = self._folds(METHODS[kind].has_system)
        self.targets = targets if options.model == "auto" else None

    def judged(self, candidate: Candidate) -> Candidate:
        estimator, folds = candidate.estimator, self.folds
        if not folds.left_out:
            return self._calibrated(candidate, self._out_of_fold(candidate))
        if type(estimator) is KernelLogisticRegression and self.codes.max() == 1:
            return self._best_penalty(candidate, *folds.pairs[0])
        return self._calibrated(candidate, validate(estimator, self.sample, self.codes, folds))

    def margin(self, loss: float) -> float:
        return min(simple.OPTIMISM, _CLEAR_SHARE * loss)

    def ideal(self, best: Candidate) -> Floats | None:
        truth = self.indicators[best.trial.new].astype(np.float64)
        ideals: dict[type, Floats] = {
            KernelLogisticRegression: truth,
            KernelRidgeClassifier: 2 * truth[:, int(truth.shape[1] == 2) :] - 1,
        }
        complete = len(best.trial.estimator.classes_) == truth.shape[1]
        return ideals.get(type(best.estimator)) if complete else None

    def finished(self, best: Candidate) -> Candidate:
        if best.simpler == "linear":
            best.estimator.set_params(tol=_LINEAR_TOL)
        return replace(best, link=best.link or Calibration(np.empty(0), np.ones(1)))

    def _folds(self, closed_form: bool) -> Folds:
        """A row cannot be left out in closed form if it is the only one of its class."""
        folds = Folds.of(self.sample, self.budget, closed_form)
        if folds.left_out and self.indicators[folds.pairs[0][0]].sum(axis=0).min() < 2:
            folds = Folds.of(self.sample, self.budget, False)
        return folds._replace(pairs=[pair for pair in folds.pairs if np.ptp(self.codes[pair[0]])])

    def _best_penalty(self, candidate: Candidate, seen: Indices, new: Indices) -> Candidate:
        """It is lowered for as long as that clearly lowers the leave-one-out loss."""
        estimator, sample, codes = candidate.estimator, self.sample, self.codes
        Cs = _rising_Cs(estimator, sample.rows[seen[:_ROWS_FOR_VARIANCE]])
        best, start = None, monotonic()
        path = penalty_path(estimator, sample.rows[seen], codes[seen], Cs, sample.weights_of(seen))
        with unwarned():
            for fitted, solved in path:
                seconds = best.trial.seconds if best else monotonic() - start
                trial = Trial(sample, codes, seen, new, fitted, seconds)
                own = self._calibrated(candidate, Validated(trial, seen, solved.left_out()))
                if best and not self.beats(own, best):
                    break
                best = own
                if self.budget.late:
                    break
        assert best is not None
        estimator.set_params(C=best.trial.estimator.C)
        return best

    def _out_of_fold(self, candidate: Candidate) -> Validated:
        trials, scores = [], []
        for seen, new in self.folds.pairs:
            trials.append(Trial.of(candidate.estimator, self.sample, self.codes, seen, new))
            known = decisions(trials[-1].estimator, self.sample.rows[new])
            # A class that the fold lacks gets the lowest score there is.
            scores.append(np.full(self.indicators[new].shape, known.min()))
            scores[-1][:, trials[-1].estimator.classes_] = known
        return Validated(trials[0], np.concatenate([t.new for t in trials]), np.concatenate(scores))

    def _calibrated(self, candidate: Candidate, validated: Validated) -> Candidate:
        """Calibration forgives a penalty that only shrinks the scores."""
        _, rows, scores = validated
        scores = for_each_class(scores[:, 0] if scores.shape[1:] == (1,) else scores)
        codes, weights = self.codes[rows], self.sample.counts_of(rows)
        calibration = Calibration.fit(scores, codes, weights)
        shares = calibration(scores)[np.arange(len(codes)), codes]
        loss = float(-weights @ np.log(shares.clip(1e-12)))
        validated = validated._replace(scores=scores)
        return replace(candidate, validated=validated, link=calibration, loss=loss)


def _rising_Cs(estimator: KernelLogisticRegression, rows: Table) -> list[float]:
    matrix, unit = estimator.kernel(rows), estimator.C / LOGISTIC_MULTIPLE
    variance = float(matrix.diagonal().mean() - matrix.mean())
    first = _LEAST_MULTIPLE * unit
    capped = first * variance > _FIRST_VARIANCE
    first = _FIRST_VARIANCE / variance if capped else first
    return list(np.geomspace(first, _MOST_MULTIPLE * unit, 3 + capped).tolist())


class Regression(Task):
    """Every candidate is a ridge, on whichever scale has the least error in the target's units.

    `y` has the targets of all training rows in this process, and not only the sample's.

    Attributes:
        range: That of the targets which are no outliers. The others are to be left out.
    """

    def __init__(self, sample: Sample, options: Options, budget: Budget, y: Floats) -> None:
        power = target.evenest_power(y)
        fences = target.fences(y, power)
        scale = Scale.fit(y.clip(*fences), power)
        targets = scale.forward(sample.y.clip(*fences))
        found = learn(sample, targets[:, None], options.kernel, budget)
        low, high = target.inlier_range(sample, found, targets, fences, budget.runtime)
        if not (inside := (low <= sample.y) & (sample.y <= high)).all():
            sample = sample[inside]
            if inside.mean() < 1 - _DISTURBING:
                found = learn(sample, scale.forward(sample.y)[:, None], options.kernel, budget)
        super().__init__(sample, options, budget)

        inliers = y[(low <= y) & (y <= high)]
        self.range = float(inliers.min()), float(inliers.max())
        powers = target.usable_powers(inliers) if power != 1 else [1.0]
        self.scales = [Scale.fit(inliers, power) for power in powers]
        self.scaled = np.column_stack([scale.forward(sample.y) for scale in self.scales])
        self.first = self.candidate(KernelRidge, found, options.form)
        self.folds = Folds.of(sample, budget, len(sample) > _FEWEST_LEFT_OUT)
        self.targets = None if options.model == "svm" else scale.forward(sample.y)

    def judged(self, candidate: Candidate) -> Candidate:
        validated = validate(candidate.estimator, self.sample, self.scaled, self.folds)
        _, rows, scores = validated
        truth, weights = self.sample.y[rows], self.sample.counts_of(rows)
        errors = [
            scale.corrected(own, truth, weights).backward(own) - truth
            for scale, own in zip(self.scales, scores.T, strict=True)
        ]
        squares = np.square(np.divide(errors, self.scales[0].spread)) @ weights
        loss = len(rows) / 2 * float(np.log(squares.min() + np.finfo(float).tiny))
        link = self.scales[squares.argmin()]
        return replace(candidate, validated=validated, link=link, loss=loss)

    def unseen(self, best: Candidate) -> Labelled:
        """The rows that validated it, with their scores on its scale."""
        assert best.validated is not None
        _, rows, scores = best.validated
        return replace(self.sample[rows], answers=scores[:, self.scales.index(best.link)])

    def gain(self, flexible: Candidate, plain: Candidate) -> float:
        assert plain.validated is not None
        return (plain.loss - flexible.loss) / len(plain.validated.rows)

    def ideal(self, best: Candidate) -> Floats | None:
        return None if self.options.model == "svm" else self.scaled[best.trial.new]

    def finished(self, best: Candidate) -> Candidate:
        """A support vector regression takes its C and its tube from the ridge's errors."""
        if self.options.model != "svm" or best.validated is None:
            return best
        _, rows, scores = best.validated
        error = float(np.std((scores - self.scaled[rows])[:, self.scales.index(best.link)]))
        svr = self.candidate(SVR, best.found, best.form).estimator
        svr.set_params(C=svr.C * max(error, 0.01), epsilon=_TUBE * error)
        return replace(best, estimator=svr)


def scatters_as_counts(sample: Sample, options: Options, budget: Budget) -> bool:
    """Whether skewed whole numbers are counts, though none be 0. Prices scatter far more."""
    if (sample.y % 1).any() or sample.y.min() < 0 or target.evenest_power(sample.y) == 1:
        return False
    few = replace(sample[sample.rng.permutation(len(sample))[:_ROWS_FOR_DISPERSION]], dense=False)
    task = Regression(few, options._replace(form=Form(None, "affordable")), budget, few.y)
    unseen = task.unseen(best := task.judged(task.first))
    predicted = best.link.backward(unseen.answers).clip(1)
    return bool(np.mean((unseen.y - predicted) ** 2 / predicted) <= _MOST_DISPERSION)
