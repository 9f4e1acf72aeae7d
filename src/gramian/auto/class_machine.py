"""The machine that an `AutoClassifier` ends with, and its calibration."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gramian.auto.calibration import Calibration
from gramian.auto.recipe import RIDGE_TOL, box, learn
from gramian.auto.sample import Sample
from gramian.auto.validation import folds, trial
from gramian.data.table import Table
from gramian.estimators import SVC, KernelFDA, KernelRidgeClassifier
from gramian.learning.search import Found
from gramian.runtime import Floats, Indices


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


def choose_machine(sample: Sample, model: str, settings: dict[str, Any]) -> Chosen:
    present, codes = np.unique(sample.y, return_inverse=True)
    found = learn(sample, np.eye(len(present), dtype=bool)[codes][:, int(len(present) == 2) :])
    settings = settings | {"kernel": found.kernel}
    estimator: Any
    if model == "svm":
        estimator = SVC(C=box(found), **settings)
        sentence = f"A support vector machine with C={estimator.C:.3g}."
    elif model == "fda":
        estimator = KernelFDA(alpha=found.alpha / sample.total, tol=RIDGE_TOL, **settings)
        sentence = f"A Fisher discriminant with alpha={estimator.alpha:.3g}."
    else:
        estimator = KernelRidgeClassifier(found.alpha, tol=RIDGE_TOL, **settings)
        sentence = f"Ridge regression on the classes with alpha={found.alpha:.3g}."
    scores, rows = _out_of_fold(estimator, sample, codes)
    calibration = Calibration.fit(scores, codes[rows])
    return Chosen(found, estimator, calibration, (sentence,), calibration(scores), rows)


def _out_of_fold(estimator: Any, sample: Sample, codes: Indices) -> tuple[Floats, Indices]:
    """Scores by models that had not seen the rows, and those rows' positions."""
    scores, rows = [np.empty((0, codes.max() + 1))], [np.empty(0, np.intp)]
    for seen, new in folds(sample):
        if np.ptp(codes[seen]):
            machine = trial(estimator, sample.rows[seen], codes[seen])
            known = decisions(machine, sample.rows[new])
            # A class that the fold lacks gets the lowest score there is.
            scores.append(np.full((len(new), codes.max() + 1), known.min()))
            scores[-1][:, machine.classes_] = known
            rows.append(new)
    return np.concatenate(scores), np.concatenate(rows)


def decisions(machine: Any, rows: Table) -> Floats:
    """A score for each class, on a scale that changes little with the number of training rows."""
    scores = machine.decision_function(rows)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    if isinstance(machine, KernelFDA):
        # Its log odds grow without limit as the training rows' classes become separable.
        ratio = machine.fisher_ratios_.mean()
        scores = (scores - scores.mean(axis=1, keepdims=True)) / (1 + ratio)
    return np.asarray(scores)
