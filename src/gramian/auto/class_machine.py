"""The machine that an `AutoClassifier` ends with, and its calibration."""

from __future__ import annotations

from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gramian.auto import budget, landmarks, simple
from gramian.auto.calibration import Calibration
from gramian.auto.kernel import RIDGE_TOL, box, learn
from gramian.auto.sample import Sample
from gramian.auto.validation import Splits, Trial, Validated, validate
from gramian.data.table import Table
from gramian.estimators import SVC, KernelFDA, KernelRidgeClassifier
from gramian.estimators.base import unwarned
from gramian.estimators.logistic import KernelLogisticRegression, penalty_path
from gramian.learning.search import Found
from gramian.runtime import Floats, Indices

# A linear model's steps cost little, and only at the optimum do its weights equal its coefficients.
_LOGISTIC_TOL, _LINEAR_TOL = 3e-2, 1e-8
# Near even odds, the log loss curves a quarter as much as half a squared error does. So C is a few
# times 1 / alpha. With more than two classes, leave-one-out is too rough to say how many.
_MULTIPLE, _LEAST_MULTIPLE, _MOST_MULTIPLE = 3.0, 1.5, 12.0
# Where rows are all far apart, as texts are, a minibatch cannot tell alpha from the diagonal. So
# the first C gives the log odds at most this prior variance.
_FIRST_VARIANCE, _ROWS_FOR_VARIANCE = 3.0, 100
# Each Newton step is a solve with a column for each class, which beyond these takes too long.
_MOST_LOGISTIC_CLASSES, _MOST_LOGISTIC_ROWS = 5, 50_000
# Where classes hardly overlap the whole loss is small, and this share of it is a clear gain.
_CLEAR_SHARE = 0.02


class ClassChoice(NamedTuple):
    """`estimator` is not yet fitted.

    Attributes:
        unseen: The calibrated probabilities of training rows by models that had not seen them.
        unseen_rows: Those rows' positions in the sample.
    """

    found: Found
    estimator: Any
    calibration: Calibration
    sentences: tuple[str, ...]
    unseen: Floats
    unseen_rows: Indices


class _Judged(NamedTuple):
    """A machine that is not fitted, and the summed log loss of its calibrated validation scores."""

    estimator: Any
    checked: Validated
    calibration: Calibration
    loss: float


def choose_machine(sample: Sample, model: str, settings: dict[str, Any]) -> ClassChoice:
    present, codes = np.unique(sample.y, return_inverse=True)
    indicators = np.eye(len(present), dtype=bool)[codes]
    targets = indicators[:, int(len(present) == 2) :]
    found = learn(sample, targets)
    estimator = _machine(sample, model, found, len(present), settings)
    sentences: tuple[str, ...] = ()
    splits = _splits(sample, codes, model in ("auto", "ridge"))
    if not splits.folds:
        nothing, nobody = np.empty((0, len(present))), np.empty(0, np.intp)
        plain = Calibration.fit(nothing, nobody)
        return ClassChoice(found, estimator, plain, (_sentence(estimator),), nothing, nobody)

    rank = settings["rank"]
    settings = settings | {"rank": landmarks.trial_rank(sample, splits, rank)}
    best = _judged(estimator.set_params(rank=settings["rank"]), sample, codes, splits)
    logistic = isinstance(estimator, KernelLogisticRegression)
    if logistic and not landmarks.in_time(sample, best.checked.trial, rank):
        # In the time of its Newton steps, one solve can have several times the landmarks.
        sample.given_up.append("logistic regression was skipped")
        ridge = _machine(sample, "ridge", found, len(present), settings)
        best = _judged(ridge, sample, codes, splits)
    if model == "auto" and (rival := simple.rival(sample, found, targets, splits, settings)):
        machine = _machine(sample, model, rival.found, len(present), settings)
        if not _clearly_better(best, simpler := _judged(machine, sample, codes, splits)):
            found, best, sentences = rival.found, simpler, (*sentences, rival.sentence)
    if simple.LINEAR in sentences:
        best.estimator.set_params(tol=_LINEAR_TOL)
    else:
        trial = best.checked.trial
        rank, more = landmarks.choose_landmarks(sample, trial, _ideal(trial, indicators), rank)
        sentences += more
    best.estimator.set_params(rank=rank)
    estimator, (_, rows, scores), calibration, _ = best
    sentences = _sentence(estimator, simple.LINEAR in sentences), *sentences
    return ClassChoice(found, estimator, calibration, sentences, calibration(scores), rows)


def _machine(sample: Sample, model: str, found: Found, classes: int, settings: Any) -> Any:
    settings = settings | {"kernel": found.kernel}
    if model == "svm":
        return SVC(C=box(found), **settings)
    if model == "fda":
        return KernelFDA(alpha=found.alpha / sample.total, tol=RIDGE_TOL, **settings)
    small = classes <= _MOST_LOGISTIC_CLASSES and sample.total <= _MOST_LOGISTIC_ROWS
    if (
        model == "auto"
        and small
        and not (sample.remote or budget.skips(sample, "logistic regression"))
    ):
        return KernelLogisticRegression(_MULTIPLE / found.alpha, tol=_LOGISTIC_TOL, **settings)
    return KernelRidgeClassifier(found.alpha, tol=RIDGE_TOL, **settings)


def _sentence(estimator: Any, linear: bool = False) -> str:
    if isinstance(estimator, SVC):
        return f"A support vector machine with C={estimator.C:.3g}."
    if isinstance(estimator, KernelFDA):
        return f"A Fisher discriminant with alpha={estimator.alpha:.3g}."
    if isinstance(estimator, KernelLogisticRegression):
        return f"{'Logistic' if linear else 'Kernel logistic'} regression with C={estimator.C:.3g}."
    name = "Ridge" if linear else "Kernel ridge"
    return f"{name} regression on the classes with alpha={estimator.alpha:.3g}."


def _ideal(trial: Trial, indicators: NDArray[np.bool_]) -> Floats | None:
    """What the trial would predict if it made no error, for machines whose scores aim at that."""
    truth = indicators[trial.new].astype(np.float64)
    if len(trial.machine.classes_) < truth.shape[1] or isinstance(trial.machine, SVC | KernelFDA):
        return None
    if isinstance(trial.machine, KernelLogisticRegression):
        return truth
    return 2 * truth[:, int(truth.shape[1] == 2) :] - 1


def _splits(sample: Sample, codes: Indices, closed_form: bool) -> Splits:
    """A row cannot be left out in closed form if it is the only one of its class."""
    splits = Splits.of(sample, closed_form)
    if splits.left_out and np.bincount(codes[splits.folds[0][0]], None, codes.max() + 1).min() < 2:
        splits = Splits.of(sample, False)
    return splits._replace(folds=[fold for fold in splits.folds if np.ptp(codes[fold[0]])])


def _judged(estimator: Any, sample: Sample, codes: Indices, splits: Splits) -> _Judged:
    if not splits.left_out:
        checked = _out_of_fold(estimator, sample, codes, splits)
    elif isinstance(estimator, KernelLogisticRegression) and codes.max() == 1:
        return _best_penalty(estimator, sample, codes, *splits.folds[0])
    else:
        checked = validate(estimator, sample, codes, splits)
    return _calibrated(estimator, checked)


def _best_penalty(
    estimator: Any, sample: Sample, codes: Indices, seen: Indices, new: Indices
) -> _Judged:
    """It is lowered for as long as that clearly lowers the leave-one-out loss."""
    weights = sample.weights_of(seen)
    Cs = _candidates(estimator, sample.rows[seen[:_ROWS_FOR_VARIANCE]])
    best, start = None, monotonic()
    with unwarned():
        for machine, solved in penalty_path(estimator, sample.rows[seen], codes[seen], Cs, weights):
            seconds = best.checked.trial.seconds if best else monotonic() - start
            trial = Trial(sample, codes, seen, new, machine, seconds)
            own = _calibrated(estimator, Validated(trial, seen, solved.left_out()))
            if best and not _clearly_better(own, best):
                break
            best = own
            if sample.late:
                break
    assert best is not None
    estimator.set_params(C=best.checked.trial.machine.C)
    return best


def _candidates(estimator: Any, rows: Table) -> list[float]:
    """Values of C, in rising order."""
    matrix, unit = estimator.kernel(rows), estimator.C / _MULTIPLE
    variance = float(matrix.diagonal().mean() - matrix.mean())
    first = _LEAST_MULTIPLE * unit
    capped = first * variance > _FIRST_VARIANCE
    first = _FIRST_VARIANCE / variance if capped else first
    return list(np.geomspace(first, _MOST_MULTIPLE * unit, 3 + capped).tolist())


def _clearly_better(flexible: _Judged, plain: _Judged) -> bool:
    return flexible.loss + min(simple.OPTIMISM, _CLEAR_SHARE * flexible.loss) < plain.loss


def _calibrated(estimator: Any, checked: Validated) -> _Judged:
    """Calibration forgives a penalty that only shrinks the scores."""
    trial, rows, scores = checked
    scores = _for_each_class(scores[:, 0] if scores.shape[1:] == (1,) else scores)
    codes, weights = trial.targets[rows], trial.sample.weights
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    calibration = Calibration.fit(scores, codes, weights)
    shares = calibration(scores)[np.arange(len(codes)), codes]
    loss = float(-weights @ np.log(shares.clip(1e-12)))
    return _Judged(estimator, checked._replace(scores=scores), calibration, loss)


def _out_of_fold(estimator: Any, sample: Sample, codes: Indices, splits: Splits) -> Validated:
    trials, scores = [], []
    for seen, new in splits.folds:
        trials.append(trial := Trial.of(estimator, sample, codes, seen, new))
        known = decisions(trial.machine, sample.rows[new])
        # A class that the fold lacks gets the lowest score there is.
        scores.append(np.full((len(new), codes.max() + 1), known.min()))
        scores[-1][:, trial.machine.classes_] = known
    return Validated(trials[0], np.concatenate([t.new for t in trials]), np.concatenate(scores))


def _for_each_class(scores: Floats) -> Floats:
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def decisions(machine: Any, rows: Table) -> Floats:
    """A score for each class, on a scale that changes little with the number of training rows."""
    if isinstance(machine, KernelRidgeClassifier | KernelLogisticRegression):
        # Encoded rows need none of the checks, which would take longer than one row does.
        return _for_each_class(machine.function_(rows, machine._runtime()))
    scores = _for_each_class(machine.decision_function(rows))
    if isinstance(machine, KernelFDA):
        # Its log odds grow without limit as the training rows' classes become separable.
        ratio = machine.fisher_ratios_.mean()
        scores = (scores - scores.mean(axis=1, keepdims=True)) / (1 + ratio)
    return np.asarray(scores)
