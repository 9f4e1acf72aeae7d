"""Predictions for training rows by models that did not see them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from gramian.auto.sample import Sample
from gramian.data.table import Table
from gramian.gram import KernelGram
from gramian.learning.descent import nearest_rows
from gramian.learning.objectives import BatchRidge
from gramian.learning.search import Found
from gramian.runtime import Floats, Indices, Runtime

_FOLDS = 5
_NEIGHBOURS = 128
# Folds are used until this many rows have been predicted.
_ENOUGH, _MOST_PREDICTED = 700, 4000
# A fold's model sees a third of the rows, within these limits, so it costs little beside the last.
_FEWEST_SEEN, _MOST_SEEN = 3000, 10_000


def folds(sample: Sample) -> Iterator[tuple[Indices, Indices]]:
    """Rows to fit and rows to predict, which share no group."""
    count, groups, rng = len(sample.y), sample.groups, sample.rng
    order = rng.permutation(count)
    units = np.arange(count) if groups is None or not np.ptp(groups) else groups
    distinct, units = np.unique(units, return_inverse=True)
    fold_of = (rng.permutation(len(distinct)) % _FOLDS)[units][order]
    seen, predicted = int(np.clip(count // 3, _FEWEST_SEEN, _MOST_SEEN)), 0
    for fold in range(min(_FOLDS, len(distinct))):
        new = order[fold_of == fold][:_MOST_PREDICTED]
        yield order[fold_of != fold][:seen], new
        predicted += len(new)
        if predicted >= _ENOUGH:
            return


def trial(machine: Any, rows: Table, y: NDArray[Any], weights: Floats | None = None) -> Any:
    """A fitted copy. It only informs a choice, so how far it converged is of no concern."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return clone(machine).fit(rows, y, weights)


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
    for row, order in zip(chosen, nearest_rows(gram, chosen, _NEIGHBOURS, rng), strict=True):
        batch = np.r_[row, order[order != row][:_NEIGHBOURS]]
        ridge = BatchRidge(gram.block(batch, batch), found.alpha, targets[batch, None])
        predictions.append(targets[row] - ridge.residuals[0, 0])
    return np.array(predictions)
