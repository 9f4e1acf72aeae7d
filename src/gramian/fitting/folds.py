"""The folds of a cross-validated search, and its scores in the layout of `GridSearchCV`."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, indexable

from gramian.data.cautions import warn
from gramian.data.rows import read_rows
from gramian.data.weights import read_weights
from gramian.fitting import inputs
from gramian.fitting.training import Training
from gramian.runtime import Floats, Indices


class Folds:
    """Splits of the user's rows, with the rows of weight 0 among them.

    Attributes:
        weights: For each fold, that of every training row; 0 for those that it does not train on.
        scored_rows: Its test rows among the training rows, or None if some have no weight.
    """

    def __init__(
        self,
        model: Any,
        cv: Any,
        scoring: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        training: Training,
    ) -> None:
        self._y, self._scorers = np.ravel(np.asarray(y)), _scorers(model, scoring)
        if is_classifier(model):
            self._y = inputs.read_labels(self._y)
        # Scorers get rows in the user's own form, where scikit-learn can cut that.
        cuttable = hasattr(X, "shape") or isinstance(X, Sequence)
        self._X, size = indexable(X)[0] if cuttable else read_rows(X), len(self._y)
        self._index = _safe_indexing if cuttable else lambda rows, chosen: rows[chosen]
        self._given = None if sample_weight is None else read_weights(sample_weight, size)
        kept, everything = training.in_input(np.arange(training.shards.size)), np.arange(size)
        places = np.full(size, -1)
        places[kept] = np.arange(len(kept))
        self.weights: list[Floats] = []
        self.scored_rows: list[Indices | None] = []
        self._tests: list[Indices] = []
        for train, test in _splitter(cv, self._y, groups, model).split(self._X, self._y, groups):
            try:
                train, test = everything[train], everything[test]
            except IndexError as error:
                raise ValueError(f"cv gives a fold that is not of these rows: {error}") from None
            repeats = np.bincount(train, minlength=size)[kept]
            if not (repeats.any() and len(test)):
                raise ValueError("cv gives a fold with no rows to train on, or none to score.")
            self.weights.append(repeats * training.shards.whole.weights)
            self.scored_rows.append(places[test] if places[test].min() >= 0 else None)
            self._tests.append(test)
        if not self._tests:
            raise ValueError("cv gives no folds. A generator of splits can be used only once.")
        self._weighed = {name for name, scorer in self._scorers.items() if _takes_weights(scorer)}
        if self._given is not None and len(self._weighed) < len(self._scorers):
            warn("The scoring function takes no sample_weight, so its scores are not weighted.")

    def __len__(self) -> int:
        return len(self._tests)

    def held_out(self, fold: int) -> Any:
        return self._index(self._X, self._tests[fold])

    def score(self, model: Any, fold: int, held_out: Any = None) -> dict[str, float]:
        """Each metric by its name."""
        test = self._tests[fold]
        scores: dict[str, float] = {}
        rows = self.held_out(fold) if held_out is None else held_out
        for name, scorer in self._scorers.items():
            weighed = self._given is not None and name in self._weighed
            extra = {"sample_weight": self._given[test]} if weighed else {}  # type: ignore[index]
            found = scorer(model, rows, self._y[test], **extra)
            scores.update(found if isinstance(found, Mapping) else {name: found})
        return scores


def _splitter(cv: Any, y: Any, groups: Any, model: Any) -> Any:
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

    if groups is not None and (cv is None or isinstance(cv, numbers.Integral)):
        return (StratifiedGroupKFold if is_classifier(model) else GroupKFold)(
            5 if cv is None else cv
        )
    return check_cv(cv, y, classifier=is_classifier(model))


def _scorers(model: Any, scoring: Any) -> dict[str, Any]:
    from sklearn.metrics import check_scoring

    if isinstance(scoring, list | tuple) and scoring:
        scoring = dict(zip(scoring, scoring, strict=True))
    if isinstance(scoring, set):
        raise ValueError("Of several metrics the first decides, so give a list and not a set.")
    named = scoring if isinstance(scoring, Mapping) and scoring else {"score": scoring}
    return {name: check_scoring(model, one) for name, one in named.items()}


def _takes_weights(scorer: Any) -> bool:
    # scikit-learn's scorers accept weights themselves, whether or not what they call does.
    called = scorer._estimator.score if hasattr(scorer, "_estimator") else scorer
    return "sample_weight" in inspect.signature(getattr(scorer, "_score_func", called)).parameters


def results_table(
    params: list[dict[str, Any]], scores: list[list[dict[str, float]]]
) -> tuple[dict[str, Any], int, float]:
    """From each setting's scores on each fold: the table, the best row, and its mean score."""
    results: dict[str, Any] = {}
    for name in sorted({name for setting in params for name in setting}):
        values = [setting.get(name) for setting in params]
        numeric = all(isinstance(value, float) for value in values)
        results[f"param_{name}"] = np.fromiter(values, float if numeric else object)
    results["params"], metrics = params, list(scores[0][0])
    for metric in metrics:
        table = np.array([[fold[metric] for fold in folds] for folds in scores], np.float64)
        results |= {f"split{k}_test_{metric}": column.copy() for k, column in enumerate(table.T)}
        means = results[f"mean_test_{metric}"] = table.mean(1)
        results[f"std_test_{metric}"] = table.std(1)
        losses = np.where(np.isnan(means), np.inf, -means)
        results[f"rank_test_{metric}"] = (np.sort(losses).searchsorted(losses) + 1).astype(np.int32)
    best, means = (
        int(results[f"rank_test_{metrics[0]}"].argmin()),
        results[f"mean_test_{metrics[0]}"],
    )
    if np.isnan(means).all():
        raise ValueError(
            "Every setting has a fold whose score is NaN, so none can be chosen. Folds may be too "
            "small for this scoring: use fewer."
        )
    return results, best, float(means[best])
