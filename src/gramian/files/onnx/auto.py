"""An Auto model as an ONNX graph: from the user's columns to its calibrated answers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gramian.auto import AutoClassifier
from gramian.estimators import KernelFDA
from gramian.export.estimators import class_scores, labels
from gramian.export.graph import Graph, Value, row_sums
from gramian.export.kernels import function_values, require_exportable
from gramian.files.onnx.columns import column_input, encoded


def ends(model: Any, graph: Graph) -> tuple[list[Value], dict[str, Value]]:
    """The inputs and the outputs."""
    function, encoder = model.estimator_.function_, model.encoder_
    features = encoder.read_by(function.kernel)
    sources = {feature.source for feature in features}
    columns = [column for column in encoder.columns if column.name in sources]
    for column in columns:
        if column.kind in ("text", "sequence"):
            raise ValueError(
                f"This model cannot be exported: it reads the {column.kind} in {column.name!r} "
                "with a string kernel, which ONNX lacks. Fit it without that column."
            )
        if column.name in ("prediction", "probabilities"):
            raise ValueError(f"The column {column.name!r} has the name of an output. Rename it.")
    require_exportable(function.kernel)
    inputs = [column_input(graph, column) for column in columns]
    centres = function.centers.select(feature.name for feature in features)
    values = function_values(replace(function, centers=centres), encoded(features, columns, inputs))
    if isinstance(model, AutoClassifier):
        return inputs, _of_classes(model, values)
    return inputs, {"prediction": _amounts(model._scale, values).reshape(-1)}


def _amounts(scale: Any, scores: Any) -> Any:
    """As `Scale.backward`."""
    if scale.power != 1:
        scores = np.minimum(np.maximum(scores, scale.reach[0]), scale.reach[1])
    amounts = scores * scale.spread + scale.centre
    if scale.power != 1:
        amounts = np.square(np.maximum(amounts, 0)) if scale.power else np.exp(amounts)
    return scale.correction * np.maximum(amounts, scale.floor)


def _of_classes(model: Any, values: Value) -> dict[str, Value]:
    """As `decisions`, `Calibration` and `AutoClassifier.predict`."""
    machine, curve = model.estimator_, model._calibration
    scores: Any = class_scores(machine, values)
    if isinstance(machine, KernelFDA):
        scores = (scores - row_sums(scores) / scores.shape[1]) / (1 + machine.fisher_ratios_.mean())
    logits = scores * curve.slopes[0]
    for knot, bend in zip(curve.knots, np.diff(curve.slopes), strict=True):
        logits = logits + bend * np.maximum(scores - knot, 0)
    shares = logits.softmax() @ np.eye(len(model.classes_))[machine.classes_]
    if model.threshold_ is None:
        merits = shares * model.class_weight_
    else:
        positive = np.array([label == model.positive_ for label in model.classes_.tolist()], float)
        flagged = (shares @ positive[:, None] >= model.threshold_).astype(float)
        trained = np.bincount(machine.classes_, minlength=len(positive))
        merits = shares + trained + (4 * flagged - 2) * positive
    return {"prediction": labels(model.classes_, merits.argmax()), "probabilities": shares}
