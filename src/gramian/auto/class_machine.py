"""The machine that an `AutoClassifier` ends with, and its calibration."""

from __future__ import annotations

from collections.abc import Iterator
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from gramian.auto import landmarks
from gramian.auto.calibration import Calibration
from gramian.auto.recipe import RIDGE_TOL, box, given_up, learn
from gramian.auto.sample import Sample
from gramian.auto.validation import Trial, folds, rows_to_fit
from gramian.data.table import Table
from gramian.estimators import SVC, KernelFDA, KernelRidgeClassifier
from gramian.estimators.base import unwarned
from gramian.estimators.logistic import KernelLogisticRegression, penalty_path
from gramian.estimators.solved import Solved, fit_solved
from gramian.learning.search import Found
from gramian.runtime import Floats, Indices

_LOGISTIC_TOL = 3e-2
# Near even odds, the log loss curves a quarter as much as half a squared error does. So C starts
# from a few times 1 / alpha.
_MULTIPLES = 1.5, 4.0, 12.0
# Each Newton step is a solve with a column for each class, which beyond these takes too long.
_MOST_LOGISTIC_CLASSES, _MOST_LOGISTIC_ROWS = 2, 50_000
_MOST_NEW = 2000


class Chosen(NamedTuple):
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


class _Validated(NamedTuple):
    """A trial, and scores for these rows by models that had not seen them."""

    trial: Trial
    rows: Indices
    scores: Floats


def choose_machine(sample: Sample, model: str, settings: dict[str, Any]) -> Chosen:
    present, codes = np.unique(sample.y, return_inverse=True)
    indicators = np.eye(len(present), dtype=bool)[codes]
    found = learn(sample, indicators[:, int(len(present) == 2) :])
    estimator = _machine(sample, model, found, len(present), settings | {"kernel": found.kernel})
    checked = _left_out(estimator, sample, codes) or _out_of_fold(estimator, sample, codes)
    sentences = given_up(found)
    if checked is None:
        rows, scores = np.empty(0, np.intp), np.empty((0, len(present)))
    else:
        trial, rows, scores = checked
        if isinstance(estimator, KernelLogisticRegression):
            estimator.set_params(C=trial.machine.C)
        rank, more = landmarks.choose_landmarks(sample, trial, _ideal(trial, indicators))
        estimator.set_params(rank=rank)
        sentences += more
    weights = None if sample.weights is None else sample.weights[rows]
    calibration = Calibration.fit(scores, codes[rows], weights)
    sentences = _sentence(estimator), *sentences
    return Chosen(found, estimator, calibration, sentences, calibration(scores), rows)


def _machine(sample: Sample, model: str, found: Found, classes: int, settings: Any) -> Any:
    if model == "svm":
        return SVC(C=box(found), **settings)
    if model == "fda":
        return KernelFDA(alpha=found.alpha / sample.total, tol=RIDGE_TOL, **settings)
    small = classes <= _MOST_LOGISTIC_CLASSES and sample.total <= _MOST_LOGISTIC_ROWS
    if model == "auto" and small and not (sample.remote or sample.late):
        return KernelLogisticRegression(_MULTIPLES[1] / found.alpha, tol=_LOGISTIC_TOL, **settings)
    return KernelRidgeClassifier(found.alpha, tol=RIDGE_TOL, **settings)


def _sentence(estimator: Any) -> str:
    if isinstance(estimator, SVC):
        return f"A support vector machine with C={estimator.C:.3g}."
    if isinstance(estimator, KernelFDA):
        return f"A Fisher discriminant with alpha={estimator.alpha:.3g}."
    if isinstance(estimator, KernelLogisticRegression):
        return f"Logistic regression with C={estimator.C:.3g}."
    return f"Ridge regression on the classes with alpha={estimator.alpha:.3g}."


def _ideal(trial: Trial, indicators: NDArray[np.bool_]) -> Floats | None:
    """What the trial would predict if it made no error, for machines whose scores aim at that."""
    truth = indicators[trial.new].astype(np.float64)
    if len(trial.machine.classes_) < truth.shape[1] or isinstance(trial.machine, SVC | KernelFDA):
        return None
    if isinstance(trial.machine, KernelLogisticRegression):
        return truth
    return 2 * truth[:, int(truth.shape[1] == 2) :] - 1


def _left_out(estimator: Any, sample: Sample, codes: Indices) -> _Validated | None:
    """One fit that leaves out each row in closed form, if the machine and the rows allow that."""
    order = sample.rng.permutation(len(sample))
    seen, new = np.split(order, [rows_to_fit(sample)])
    alike = sample.groups is not None or sample.times is not None
    fewest = np.bincount(codes[seen], minlength=codes.max() + 1).min()
    if alike or isinstance(estimator, SVC | KernelFDA) or fewest < 2:
        return None
    weights = np.ones(len(seen)) if sample.weights is None else sample.weights[seen]
    best, start, first = None, monotonic(), 0.0
    with unwarned():
        for machine, solved in _fits(estimator, sample.rows[seen], codes[seen], weights):
            first = first or monotonic() - start
            scores = solved.left_out()
            loss = _log_loss(scores, codes[seen], weights)
            if best is not None and loss >= best[0]:
                break
            best = loss, machine, _for_each_class(scores)
    assert best is not None
    trial = Trial(sample, codes, seen, new[:_MOST_NEW], best[1], first)
    return _Validated(trial, seen, best[2])


def _fits(
    estimator: Any, rows: Table, codes: Indices, weights: Floats
) -> Iterator[tuple[Any, Solved]]:
    """With ever less penalty, if that is still to be chosen."""
    if isinstance(estimator, KernelLogisticRegression):
        Cs = [estimator.C * multiple / _MULTIPLES[1] for multiple in _MULTIPLES]
        yield from penalty_path(estimator, rows, codes, Cs, weights)
    else:
        machine = clone(estimator)
        yield machine, fit_solved(machine, rows, codes, weights)


def _log_loss(scores: Floats, codes: Indices, weights: Floats) -> float:
    """After calibration, which forgives a penalty that only shrinks the scores."""
    scores = _for_each_class(scores)
    shares = Calibration.fit(scores, codes, weights)(scores)[np.arange(len(codes)), codes]
    return float(-weights @ np.log(shares.clip(1e-12)))


def _out_of_fold(estimator: Any, sample: Sample, codes: Indices) -> _Validated | None:
    trials, scores = [], []
    for seen, new in folds(sample):
        if np.ptp(codes[seen]):
            trials.append(trial := Trial.of(estimator, sample, codes, seen, new))
            known = decisions(trial.machine, sample.rows[new])
            # A class that the fold lacks gets the lowest score there is.
            scores.append(np.full((len(new), codes.max() + 1), known.min()))
            scores[-1][:, trial.machine.classes_] = known
    if not trials:
        return None
    return _Validated(trials[0], np.concatenate([t.new for t in trials]), np.concatenate(scores))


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
