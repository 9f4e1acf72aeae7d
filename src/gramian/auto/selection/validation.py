"""Predictions for training rows by models that did not see them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from time import monotonic
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from gramian.auto.budget import Budget
from gramian.auto.sample import Sample
from gramian.data.table import Table
from gramian.estimators.base import unwarned
from gramian.fitting.solved import fit_solved
from gramian.gram import KernelGram
from gramian.learning.batches import nearest_rows
from gramian.learning.objectives import BatchRidge
from gramian.learning.search import Found
from gramian.runtime import Floats, Indices, Runtime

_FOLDS = 5
_NEIGHBOURS = 128
# Folds are used until this many rows have been predicted.
_ENOUGH, _MOST_PREDICTED = 700, 4000
# So many rows show how far two fits are apart.
_MOST_COMPARED = 2000
# A fold's model sees a third of the rows, within these limits, so it costs little beside the last.
_FEWEST_SEEN, _MOST_SEEN = 3000, 10_000


def fold_pairs(sample: Sample, budget: Budget) -> Iterator[tuple[Indices, Indices]]:
    """Rows to fit and rows to predict, which share no group."""
    count, groups, rng = len(sample), sample.groups, sample.rng
    order, seen = rng.permutation(count), _rows_to_fit(sample, budget)
    units = np.arange(count) if groups is None or not np.ptp(groups) else groups
    distinct, units = np.unique(units, return_inverse=True)
    most = _MOST_PREDICTED * (1 + sample.dense)
    folds = min(max(_FOLDS, count // most * sample.dense), len(distinct))
    fold_of, predicted = (rng.permutation(len(distinct)) % folds)[units][order], 0
    for fold in range(folds):
        new = order[fold_of == fold][: min(most, 2 * seen)]
        yield order[fold_of != fold][:seen], new
        predicted += len(new)
        if predicted >= _ENOUGH or budget.late:
            return


class Folds(NamedTuple):
    """The rows on which all of a fit's candidates are judged.

    Attributes:
        pairs: Of rows to fit and new rows.
        left_out: Whether there is one pair, and each row to fit is left out of it in closed form.
    """

    pairs: list[tuple[Indices, Indices]]
    left_out: bool

    @classmethod
    def of(cls, sample: Sample, budget: Budget, closed_form: bool) -> Self:
        if not closed_form or sample.dense or sample.groups is not None:
            return cls(list(fold_pairs(sample, budget)), False)
        seen, new = np.split(sample.rng.permutation(len(sample)), [_rows_to_fit(sample, budget)])
        return cls([(seen, new[:_MOST_COMPARED])], True)


def _rows_to_fit(sample: Sample, budget: Budget) -> int:
    """The most that a trial fit sees."""
    if sample.dense:
        return len(sample)
    wanted = np.clip(len(sample) // 3, _FEWEST_SEEN, _MOST_SEEN)
    if (rows := int(min(wanted, budget.trial_rows))) < min(wanted, len(sample)):
        budget.give_up("validation used fewer rows")
    return rows


def trial(estimator: Any, rows: Table, y: NDArray[Any], weights: Floats | None = None) -> Any:
    """A fitted copy. It only informs a choice, so how far it converged is of no concern."""
    with unwarned():
        return clone(estimator).fit(rows, y, weights)


@dataclass
class Trial:
    """An estimator that was fitted to the `targets` of the rows `seen`, in so many `seconds`."""

    sample: Sample
    targets: NDArray[Any]
    seen: Indices
    new: Indices
    estimator: Any
    seconds: float

    @classmethod
    def of(
        cls, estimator: Any, sample: Sample, targets: NDArray[Any], seen: Indices, new: Indices
    ) -> Self:
        start, weights = monotonic(), sample.weights_of(seen)
        fitted = trial(estimator, sample.rows[seen], targets[seen], weights)
        return cls(sample, targets, seen, new, fitted, monotonic() - start)

    @cached_property
    def predicted(self) -> Floats:
        """Probabilities, scores or targets, with a row for each of the rows `new`."""
        methods = "predict_proba", "decision_function", "predict"
        predict = next(filter(None, (getattr(self.estimator, name, None) for name in methods)))
        return np.reshape(predict(self.sample.rows[self.new]), (len(self.new), -1))

    def with_rank(self, rank: int) -> Self:
        estimator = clone(self.estimator).set_params(rank=rank)
        return self.of(estimator, self.sample, self.targets, self.seen, self.new)


class Validated(NamedTuple):
    """An estimator's first trial, and scores for these rows by models that had not seen them."""

    trial: Trial
    rows: Indices
    scores: Floats


def validate(estimator: Any, sample: Sample, targets: NDArray[Any], folds: Folds) -> Validated:
    """The scores are a regressor's predictions, with a column for each target."""
    if not folds.left_out:
        trials = [Trial.of(estimator, sample, targets, *fold) for fold in folds.pairs]
        rows = np.concatenate([trial.new for trial in trials])
        return Validated(trials[0], rows, np.concatenate([trial.predicted for trial in trials]))
    ((seen, new),), estimator, start = folds.pairs, clone(estimator), monotonic()
    weights = sample.weights_of(seen)
    with unwarned():
        solved = fit_solved(estimator, sample.rows[seen], targets[seen], weights)
    assert solved is not None
    fitted = Trial(sample, targets, seen, new, estimator, monotonic() - start)
    return Validated(fitted, seen, solved.left_out().reshape(len(seen), -1))


def left_out_predictions(
    found: Found,
    rows: Table,
    targets: Floats,
    chosen: Indices,
    runtime: Runtime,
    rng: np.random.Generator,
) -> Floats:
    """The ridge prediction for each chosen row from the rows nearest to it."""
    gram = KernelGram(found.kernel, rows, None, runtime)
    predictions = []
    for row, order in zip(chosen, nearest_rows(gram, chosen, _NEIGHBOURS + 1, rng), strict=True):
        batch = np.r_[row, order[order != row]]
        ridge = BatchRidge(gram.block(batch, batch), found.alpha, targets[batch, None])
        predictions.append(targets[row] - ridge.residuals[0, 0])
    return np.array(predictions)
