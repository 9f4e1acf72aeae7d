"""A model's loss on each labelled row."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from gramian.bounds.checks import labels
from gramian.bounds.record import record_of
from gramian.runtime import Floats, Indices

NEVER_SEEN = "The model has never seen the label of"


def kind_of(model: Any) -> str:
    """One of "classifier", "regressor", "outlier_detector" and "components"."""
    from sklearn.utils import get_tags

    if isinstance(model, type):
        raise TypeError(f"certify needs a fitted model, not the class {model.__name__}.")
    if hasattr(model, "residual"):
        return "components"
    kind = get_tags(model).estimator_type if hasattr(model, "__sklearn_tags__") else None
    kind = kind or getattr(model, "_estimator_type", hasattr(model, "classes_") and "classifier")
    if kind not in ("classifier", "regressor", "outlier_detector"):
        raise TypeError(
            "certify needs a scikit-learn classifier, regressor or outlier detector, or Gramian's "
            f"KernelPCA, but got {type(model).__name__}."
        )
    return str(kind)


def aligned(predictions: NDArray[Any], truth: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both as rows by targets, so that a column and a flat list cannot broadcast to a square."""
    if truth.ndim == 0 or len(truth) != len(predictions):
        given = len(truth) if truth.ndim else "a single value"
        raise ValueError(f"X has {len(predictions):,} rows, but y has {given}.")
    if not len(truth):
        raise ValueError("There are no rows to certify on.")
    predictions, truth = (values.reshape(len(values), -1) for values in (predictions, truth))
    if predictions.shape != truth.shape:
        raise ValueError(
            f"The model predicts {predictions.shape[1]} targets, but y has {truth.shape[1]}."
        )
    return predictions, truth


def known_classes(model: Any) -> list[Any]:
    """The classes that it was trained on. An Auto model also lists those that it held out."""
    classes = np.asarray(model.classes_).ravel()
    return list(classes[record_of(model).trained].tolist())


def positions_among(classes: list[Any], truth: NDArray[Any]) -> Indices:
    """The position of each label, or -1."""
    positions = {label: position for position, label in enumerate(classes)}
    return np.array([positions.get(label, -1) for label in truth.tolist()], np.intp)


def predicted_labels(model: Any, X: Any) -> NDArray[Any]:
    return np.asarray(_dense(model.predict(X)), dtype=object)


def mistakes(model: Any, X: Any, y: Any) -> tuple[NDArray[np.bool_], NDArray[Any], list[str]]:
    """Which rows have any wrong label, the true labels, and an alarm about unknown ones."""
    predictions, truth = aligned(predicted_labels(model, X), labels("y", _dense(y)))
    wrong = np.asarray(np.any(predictions != truth, axis=1))
    if truth.shape[1] > 1 or not hasattr(model, "classes_"):
        return wrong, truth, []
    classes = np.asarray(model.classes_).ravel().tolist()
    known = set(classes)
    unknown = [label for label in truth[:, 0] if label not in known]
    if len(unknown) == len(truth):
        raise ValueError(
            f"No label in y ({some(unknown)}) is one of the model's classes ({some(classes)}). "
            "Check their spelling and type."
        )
    return wrong, truth, never_seen(unknown, "count as errors")


def never_seen(unknown: list[Any], fate: str = "are left out") -> list[str]:
    """An alarm about the rows with these labels, if there are any."""
    alarm = f"{NEVER_SEEN} {len(unknown):,} of these rows ({some(unknown)}), so they {fate}."
    return [alarm] * bool(unknown)


def ranking_scores(model: Any, X: Any) -> Floats:
    """Scores that rise with the second of two classes, as scikit-learn's AUC scorer takes them."""
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X), dtype=np.float64)
    elif hasattr(model, "predict_proba"):
        scores = np.asarray(model.predict_proba(X), dtype=np.float64)
        scores = scores[:, record_of(model).trained]
    else:
        raise ValueError("method='auc' needs a model with decision_function or predict_proba.")
    if np.isnan(scores).any():
        raise ValueError("The model's score is NaN for some rows, so it has no ranking.")
    return scores if scores.ndim == 1 else scores[:, -1]


def uncovered(model: Any, X: Any, y: Any, coverage: float) -> NDArray[np.bool_]:
    """Which rows' truth is outside the model's own set or interval."""
    if hasattr(model, "predict_set"):
        sets = np.asarray(model.predict_set(X, coverage))
        truth = aligned(sets[:, 0], labels("y", y))[1][:, 0]
        codes = positions_among(np.asarray(model.classes_).tolist(), truth)
        return np.asarray((codes < 0) | ~sets[np.arange(len(codes)), codes])
    if not hasattr(model, "predict_interval"):
        raise ValueError("method='coverage' needs a model with predict_set or predict_interval.")
    ends = np.asarray(model.predict_interval(X, coverage))
    truth = aligned(ends[:, 0], _numbers(y))[1][:, 0]
    return np.asarray(~((ends[:, 0] <= truth) & (truth <= ends[:, 1])))


def absolute_errors(model: Any, X: Any, y: Any) -> Floats:
    """Rows by targets."""
    predictions, truth = aligned(np.asarray(model.predict(X), dtype=np.float64), _numbers(y))
    if not np.isfinite(predictions).all():
        raise ValueError("The model predicts NaN or infinity for some rows, so it has no bound.")
    return np.asarray(np.abs(predictions - truth))


def _numbers(y: Any) -> Floats:
    try:
        truth = np.asarray(y, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A regressor needs a number in y for every row ({error}).") from None
    if not np.isfinite(truth).all():
        raise ValueError("y contains NaN or infinity. Drop the rows that have no target.")
    return truth


def _dense(values: Any) -> Any:
    return values.toarray() if sp.issparse(values) else values


def some(names: list[Any]) -> str:
    """The first few, for a message."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(map(repr, distinct[:5])) + ", ..." * (len(distinct) > 5)
