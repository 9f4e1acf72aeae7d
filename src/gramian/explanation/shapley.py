"""Shapley values by antithetic permutations, through the model's own predictions."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.compiler.spans import spans
from gramian.explanation.background import BACKGROUND_ROWS
from gramian.explanation.result import Explanation
from gramian.explanation.subject import Matrix, Subject, subject_of
from gramian.runtime import Floats, Indices
from gramian.runtime.arguments import whole

_FEWEST_BACKGROUND_ROWS = 16
_CELLS_AT_ONCE = 2**20


def explain(
    model: Any, X: Any, *, background: Any = None, evaluations: int = 8192, random_state: int = 0
) -> Explanation:
    """How much each column moves each row's prediction away from the average: Shapley values.

    They are of `predict` for a regressor, of `predict_proba` for a classifier that has it, and else
    of `decision_function`. With two classes they are for `classes_[1]`. A column that is left out
    takes its value from a background row, so the values describe the model, and not causes.

    Args:
        model: A fitted classifier or regressor, with any kernel, or a pipeline that ends in one.
        X: The rows to explain, as `predict` takes them.
        background: The rows to compare with. Of more than 1,000, that many representative ones are
            used. By default they come from the rows that the model holds. For a support vector
            machine, or a `rank`, those are not typical, so pass the training rows. An Auto model
            keeps typical ones.
        evaluations: About how many predictions to spend on a row. Each background row takes at
            least two for each column. Four times as many halve the sampling error.
        random_state: The seed of the permutations.

    Examples:
        >>> from gramian import KernelRidge
        >>> X = np.array([[0, 0], [0, 2], [2, 0], [2, 2]])
        >>> model = KernelRidge(1e-9, kernel="linear").fit(X, 3 * X[:, 0] - X[:, 1])
        >>> why = explain(model, [[2, 3]])
        >>> round(why.base, 3), why.values.round(3)
        (2.0, array([[ 3., -2.]]))
    """
    subject = subject_of(model, X)
    rows, data = subject.read(X)
    used, owners = np.unique(subject.owners, return_inverse=True)
    pairs = whole("evaluations", evaluations, 1, 10**8) // (2 * max(1, len(used) - 1))
    size = min(max(pairs, _FEWEST_BACKGROUND_ROWS), BACKGROUND_ROWS)
    rng = np.random.default_rng(whole("random_state", random_state, 0, 2**53))
    walks = _Walks(subject, subject.background(background, size), owners, pairs, rng)
    predictions = subject(rows)
    values = np.zeros((len(rows), len(subject.columns), *predictions.shape[1:]))
    for place, (row, prediction) in enumerate(zip(rows, predictions, strict=True)):
        values[place, used] = walks.towards(row, prediction)
    base = walks.starts.mean(axis=0)
    base = base if base.ndim else float(base)
    return Explanation(values, base, subject.columns, data.copy(), subject.output, subject.labels)


class _Walks:
    """Orders in which to turn each background row into another row, one column at a time.

    A column is credited with the change in the prediction at its step. The changes along a walk add
    up to the whole difference, so the values do too. Each order is also walked backwards, which is
    exact where no more than two columns interact. All rows share the orders, so a row's values do
    not depend on which others are explained with it.
    """

    def __init__(
        self,
        subject: Subject,
        background: Matrix,
        owners: Indices,
        pairs: int,
        rng: np.random.Generator,
    ) -> None:
        self._subject, self._background, self._owners = subject, background, owners
        self.starts = subject(background)
        count, width = len(background), int(owners.max()) + 1
        turns = min(max(1, pairs // count), width**3)
        # Rotating an order puts each column at every place equally often.
        orders = []
        for turn in range(turns):
            if turn % width == 0:
                first = rng.permuted(np.tile(np.arange(width), (count, 1)), axis=1)
            orders.append(np.roll(first, turn % width * max(1, width // turns), axis=1))
        self._orders = np.vstack([*orders, *(order[:, ::-1] for order in orders)])
        self._places = self._orders.argsort(axis=1).astype(np.int32)
        self._origins = np.tile(np.arange(count), 2 * turns)

    def towards(self, row: Matrix, prediction: Floats) -> Floats:
        """The mean change at each column's step."""
        differs = np.zeros((len(self._background), self._orders.shape[1]), bool)
        donors, cells = np.nonzero(self._background != row)
        differs[donors, self._owners[cells]] = True
        # A step that changes no cell needs no prediction, and neither does a walk's last step.
        walks, steps = np.nonzero(differs[self._origins[:, None], self._orders])
        first, last = np.diff(walks, prepend=-1) > 0, np.diff(walks, append=-1) != 0
        after = np.empty((len(walks), *np.shape(prediction)))
        after[last] = prediction
        inner = np.flatnonzero(~last)
        for part in spans(len(inner), max(1, _CELLS_AT_ONCE // len(row))):
            walk, step = walks[inner[part]], steps[inner[part]]
            taken = (self._places[walk] <= step[:, None])[:, self._owners]
            mixed = np.where(taken, row, self._background[self._origins[walk]])
            after[inner[part]] = self._subject(mixed)
        before = np.roll(after, 1, axis=0)
        before[first] = self.starts[self._origins[walks[first]]]
        totals = np.zeros((differs.shape[1], *np.shape(prediction)))
        np.add.at(totals, self._orders[walks, steps], after - before)
        return totals / len(self._orders)
