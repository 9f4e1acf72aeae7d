"""`AutoClassifier`."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.auto.base import AutoModel
from gramian.auto.class_machine import choose_machine, decisions
from gramian.auto.sample import Sample
from gramian.bounds.scoring import positions_among
from gramian.data.table import Table
from gramian.estimators import inputs
from gramian.estimators.labels import MOST_CLASSES
from gramian.estimators.lazy import ScoredClassifier, lazily
from gramian.learning.search import Found
from gramian.runtime import Floats, Indices


class AutoClassifier(ScoredClassifier, AutoModel):
    """A classifier for a raw table, with a learned kernel and a bound on its error rate.

    Columns may hold numbers, categories, booleans, dates, text and sequences, with gaps. The
    arguments and the other attributes are those of `gramian.auto.base.AutoModel`.

    Attributes:
        classes_: The labels, sorted.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = AutoClassifier().fit(X, y)
        >>> model.predict(X[:1]), model.certificate_.rows
        (array([0]), 30)
    """

    _models = ("auto", "ridge", "svm", "fda")

    @lazily
    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    @lazily
    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities, with a column for each of `classes_`."""
        known = self._in_batches(X, self._scores)
        shares = np.zeros((len(known), len(self.classes_)))
        shares[:, self.estimator_.classes_] = known
        return shares

    @lazily
    def predict_set(self, X: Any, coverage: float = 0.9) -> NDArray[np.bool_]:
        """Which of `classes_` each row may have, as a column of booleans for each.

        The sets hold the true class for at least the share `coverage` of new rows, on average.
        Each has at least the predicted class.
        """
        least = -self._radius(coverage)
        shares = self.predict_proba(X)
        return np.asarray(shares >= np.minimum(least, shares.max(axis=1, keepdims=True)))

    @property
    def _trained(self) -> Indices:
        """The positions in `classes_` of those that have a training row."""
        return np.asarray(self.estimator_.classes_)

    _read_target = staticmethod(inputs.read_labels)

    @staticmethod
    def _telling(y: NDArray[Any]) -> Indices:
        return np.unique(y, return_index=True)[1][: MOST_CLASSES + 1]

    def _note_targets(self, y: NDArray[Any]) -> None:
        self.classes_ = np.unique(y)
        if len(self.classes_) > MOST_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_):,} classes, and the limit is {MOST_CLASSES:,}. If "
                "these are amounts, use AutoRegressor."
            )

    def _tune(self, sample: Sample, y: NDArray[Any], settings: dict[str, Any]) -> Found:
        self._check_classes(np.unique(y).tolist())
        chosen = choose_machine(sample, self.model, settings)
        self.estimator_, self.calibration_ = chosen.estimator, chosen.calibration
        self.choices_ += chosen.sentences
        return chosen.found

    def _check_classes(self, trained: list[Any]) -> None:
        if len(trained) < 2:
            raise ValueError(
                f"The training rows have only 1 class, {trained[0]!r}, and a classifier needs two."
                + " The others were held out: pass holdout=0." * (len(self.classes_) > 1)
            )
        if lost := sorted(set(self.classes_.tolist()) - set(trained)):
            listed = ", ".join(map(repr, lost[:5])) + ", ..." * (len(lost) > 5)
            warnings.warn(
                f"Every row of {listed} was held out, so the model never predicts that. Merge rare "
                "classes, or pass holdout=0.",
                stacklevel=7,
            )

    def _targets(self, y: NDArray[Any]) -> Indices:
        classes = self.classes_.tolist()
        if (unknown := y[positions_among(classes, y) < 0]).size:
            raise ValueError(
                f"y has a label that the model was not trained on, {unknown.tolist()[0]!r}. A new "
                "class takes a new fit."
            )
        return np.asarray(self.classes_.searchsorted(y))

    def _scores(self, rows: Table) -> Floats:
        return self.calibration_(decisions(self._fitted_machine(), rows))

    def _misfits(self, table: Table, y: NDArray[Any]) -> Floats:
        return -self.predict_proba(table)[np.arange(len(y)), self.classes_.searchsorted(y)]
