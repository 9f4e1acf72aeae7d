"""What an estimator makes of its function's values, as an ONNX graph."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector

from gramian.export.graph import Value, require_finite, row_sums, side_by_side
from gramian.export.kernels import function_values, require_exportable

# As in `voting.probabilities`.
_SUREST = 1e-7


def outputs(model: Any, X: Value) -> dict[str, Value]:
    """`prediction`; for classes also `scores` and, if the model gives them, `probabilities`."""
    if hasattr(model, "latent_mean_and_variance"):
        raise ValueError(
            "A GaussianProcessClassifier cannot be exported, since its probabilities need the "
            "posterior's variance. KernelLogisticRegression(model.scale_**2, kernel=model.kernel_) "
            "can, and for two classes it has the same log odds."
        )
    require_exportable(model.function_.kernel)
    values = function_values(model.function_, require_finite(X))
    flat: Any = values.reshape(-1) if model.function_.coef.ndim == 1 else values
    if is_outlier_detector(model):
        return {"prediction": np.where(flat < 0, -1, 1).astype(np.int64), "scores": flat}
    if not is_classifier(model):
        return {"prediction": model._loss().inverse_link(flat) if hasattr(model, "_loss") else flat}
    scores = class_scores(model, values)
    found = {"prediction": labels(model.classes_, scores.argmax())}
    if hasattr(model, "predict_proba"):
        coupled = _votes(model)
        found["probabilities"] = _coupled(model, values, scores) if coupled else _softmax(values)
    return found | {"scores": scores}


def class_scores(model: Any, values: Value) -> Any:
    """A column for each class. Of two, the first is minus the second."""
    if values.shape[1] == 1:
        return values * [-1, 1]
    if not _votes(model):
        return values
    first, second = _sides(len(model.classes_))
    margins = values @ (first - second)
    wins = (values >= 0).astype(float) @ (first - second) + second.sum(axis=0)
    return wins + margins / (3 * (abs(margins) + 1))


def _votes(model: Any) -> bool:
    """Whether its function has an output for each pair of classes."""
    return hasattr(model, "probA_")


def labels(classes: Any, positions: Value) -> Value:
    plain = np.array(classes.tolist())
    return positions.graph.constant(
        plain if plain.dtype.kind in "bifU" else list(map(str, classes))
    ).take(positions, 0)


def _softmax(values: Value) -> Value:
    return (values * [0, 1] if values.shape[1] == 1 else values).softmax()


def _sides(count: int) -> tuple[Any, Any]:
    """For each pair of classes, indicators of its first and of its second."""
    first, second = np.triu_indices(count, 1)
    return np.eye(count)[first], np.eye(count)[second]


def _coupled(model: Any, values: Value, votes: Value) -> Any:
    """As `voting.probabilities`, whose p is proportional to inv(Q + 1 1') 1."""
    count = len(model.classes_)
    if not len(model.probA_):
        raise ValueError("This model was fitted with probability=False. Fit it again.")
    odds = np.exp(values * (model.probA_ if count > 2 else -model.probA_))
    chances = np.minimum(np.maximum(1 / (1 + odds), _SUREST), 1 - _SUREST)
    first, second = np.triu_indices(count, 1)
    # Row i and column j hold the chance that i beats j, and the diagonal holds 0.
    places = np.full((count, count), 2 * len(first))
    places[first, second], places[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    beats = side_by_side([chances, 1 - chances, 0 * chances])
    ahead, behind = beats.take(places, 1), beats.take(places.T, 1)
    system = (behind * behind) @ np.ones((count, 1)) * np.eye(count) - ahead * behind + 1
    shares = np.maximum(_solved(system), 0)
    voted, top = (_one_hot(own) for own in (votes, shares))
    shares = shares + (voted - top) * row_sums((top - voted) * shares)
    return shares / row_sums(shares)


def _solved(system: Any) -> Any:
    """inv(system) 1 for each row, by Gauss-Jordan elimination. None needs pivoting."""
    count = system.shape[1]
    system = system @ np.eye(count, count + 1) + np.eye(count + 1)[count]
    for step in range(count):
        pivot = system.take([step], 1)
        factors = system.take([step], 2) - np.eye(count)[:, [step]]
        system = system - factors * (pivot / pivot.take([step], 2))
    return system.take(count, 2)


def _one_hot(scores: Value) -> Value:
    return scores.graph.constant(np.eye(scores.shape[1])).take(scores.argmax(), 0)
