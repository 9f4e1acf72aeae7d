"""An Auto model as an ONNX graph: from the user's columns to its calibrated answers."""

from __future__ import annotations

import functools
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from gramian.auto import AutoClassifier, segments
from gramian.bounds.segments import MISSING_SEGMENT
from gramian.data.cells import level
from gramian.data.columns import Column
from gramian.estimators import KernelFDA
from gramian.export.columns import column_input, encoded, with_missing
from gramian.export.estimators import class_scores, labels
from gramian.export.graph import Graph, Value, require_finite, row_sums
from gramian.export.kernels import function_values, require_exportable
from gramian.export.levels import level_numbers


def ends(model: Any, graph: Graph) -> tuple[list[Value], dict[str, Value]]:
    """The inputs and the outputs."""
    function, encoder = model.estimator_.function_, model.encoder_
    features = encoder.read_by(function.kernel)
    if known := model._known:
        features += [f for f in encoder.features if f.name == known.feature and f not in features]
    by = (
        segments.column_of(model, model.by) if getattr(model, "segment_thresholds_", None) else None
    )
    if by:
        features += [f for f in encoder.features if f.source == by.name and f not in features][:1]
    sources = {feature.source for feature in features}
    columns = [column for column in encoder.columns if column.name in sources]
    inputs = [column_input(graph, column) for column in columns]
    require_exportable(function.kernel)
    matrix, unknown = encoded(encoder, features, columns, inputs)
    names = [feature.name for feature in features]

    def answers(estimator: Any, calibration: Any) -> Any:
        function = estimator.function_
        values = function_values(replace(function, centers=function.centers.select(names)), matrix)
        if isinstance(model, AutoClassifier):
            return _probabilities(model, estimator, calibration, values)
        return model._scale.backward(values)

    found = answers(model.estimator_, getattr(model, "_calibration", None))
    if known:
        codes = matrix.take([names.index(known.feature)], 1)
        found = np.where(known.has(codes), answers(known.estimator, known.calibration), found)
    marks = {"unknown_level": functools.reduce(operator.or_, unknown)} if unknown else {}
    if isinstance(model, AutoClassifier):
        cuts = _thresholds(model, by, inputs[columns.index(by)]) if by else model.threshold_
        return inputs, _decided(model, found, cuts) | marks
    for column in model._exposure_columns():
        exposure: Any = column_input(graph, column)
        inputs.append(exposure)
        found = found * require_finite(np.where(exposure > 0, exposure, np.nan))
    return inputs, {"prediction": found.reshape(-1)} | marks


def _probabilities(model: Any, estimator: Any, calibration: Any, values: Value) -> Any:
    """As `decisions` and `AutoClassifier.predict_proba`."""
    scores: Any = class_scores(estimator, values)
    if isinstance(estimator, KernelFDA):
        centred = scores - row_sums(scores) / scores.shape[1]
        scores = centred / (1 + estimator.fisher_ratios_.mean())
    shares = calibration.logits(scores).softmax()
    return shares @ np.eye(len(model.classes_))[estimator.classes_]


def _thresholds(model: Any, column: Column, cells: Any) -> Any:
    """As `thresholds.of_rows`."""
    own, other = dict(model.segment_thresholds_), model.threshold_
    missing = own.pop(MISSING_SEGMENT, other)
    if column.kind == "category":
        levels = [None, *(level(name, column.literal_set) for name in own)]
        numbers = level_numbers(column, {key: n for n, key in enumerate(levels, 1)}, cells)
        return cells.graph.constant(np.c_[[other, missing, *own.values()]]).take(numbers, 0)
    cuts = np.where(np.isnan(cells := with_missing(column, cells)), missing, other)
    for name, cut in own.items():
        value = name == "true" if column.kind == "boolean" else name
        cuts = np.where(np.equal(cells, float(value)), cut, cuts)
    return cuts


def _decided(model: Any, shares: Any, cuts: Any) -> dict[str, Value]:
    """As `AutoClassifier.predict`."""
    if model.threshold_ is None:
        merits = shares * model.class_weight_
    else:
        positive = np.array([label == model.positive_ for label in model.classes_.tolist()], float)
        flagged = (shares @ positive[:, None] >= cuts).astype(float)
        trained = np.bincount(model.estimator_.classes_, minlength=len(positive))
        merits = shares + trained + (4 * flagged - 2) * positive
    return {"prediction": labels(model.classes_, merits.argmax()), "probabilities": shares}
