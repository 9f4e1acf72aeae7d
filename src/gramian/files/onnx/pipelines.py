"""Gramian's estimators as steps that skl2onnx converts, with the outputs of scikit-learn's own."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from onnx import helper
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types as types
from sklearn.base import is_classifier, is_outlier_detector

from gramian.files.onnx.estimators import outputs
from gramian.files.onnx.graph import Graph, Value, side_by_side

_OPTIONS = {name: [True, False] for name in ("zipmap", "nocl", "raw_scores")}


def first_outputs(model: Any, scope: Any, inputs: list[Any]) -> list[Any]:
    """For an estimator that skl2onnx has met without knowing its class. From now on it does."""
    kind = type(model)
    update_registered_converter(
        kind, _alias(model), lambda _: None, _convert, parser=_parse, options=_OPTIONS
    )
    scope.replace_raw_operator(model, model, _alias(model))
    return _declared(scope, model, inputs)


def _alias(model: Any) -> str:
    return f"Gramian{type(model).__name__}"


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    operator = scope.declare_local_operator(_alias(model), model)
    operator.inputs = inputs
    operator.outputs.extend(_declared(scope, model, inputs))
    return operator.outputs


def _declared(scope: Any, model: Any, inputs: list[Any]) -> list[Any]:
    real = type(types.guess_tensor_type(inputs[0].type))
    declare, width = scope.declare_local_variable, (*model.function_.coef.shape, 1)[1]
    if is_outlier_detector(model):
        return [
            declare("label", types.Int64TensorType([None, 1])),
            declare("scores", real([None, 1])),
        ]
    if not is_classifier(model):
        return [declare("variable", real([None, width]))]
    label = (types.StringTensorType if _are_words(model) else types.Int64TensorType)([None])
    if hasattr(model, "predict_proba") and scope.get_options(model, {"zipmap": True})["zipmap"]:
        maps = types.SequenceType(types.DictionaryType(type(label)([]), types.FloatTensorType([])))
        return [declare("output_label", label), declare("output_probability", maps)]
    return [declare("label", label), declare("probabilities", real([None, len(model.classes_)]))]


def _are_words(model: Any) -> bool:
    return np.array(model.classes_.tolist()).dtype.kind not in "biuf"


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model = operator.raw_operator
    graph = Graph(scope.get_unique_variable_name(f"gramian{n}") for n in itertools.count())
    given = [Value(graph, own.onnx_name, np.zeros((1, 1))).astype(float) for own in operator.inputs]
    X = side_by_side(given)
    X.example = np.zeros((1, getattr(model, "n_features_in_", 1)))
    found = outputs(model, X)
    if container.get_options(model).get("raw_scores") or "probabilities" not in found:
        found["probabilities"] = found.get("scores", X)
    for variable, value in zip(
        operator.outputs, (found["prediction"], found["probabilities"]), strict=False
    ):
        if isinstance(variable.type, types.SequenceType):
            kind = "strings" if _are_words(model) else "int64s"
            keys = {
                f"classlabels_{kind}": list(map(str if _are_words(model) else int, model.classes_))
            }
            names = [value.astype(np.float32).name], [variable.onnx_name]
            graph.nodes.append(helper.make_node("ZipMap", *names, domain="ai.onnx.ml", **keys))
            continue
        if not isinstance(variable.type, types.StringTensorType):
            value = value.astype(types.guess_numpy_type(variable.type))
        value.reshape(-1, *variable.type.shape[1:]).named(variable.onnx_name)
    for tensor in graph.constants:
        contents = list(tensor.string_data) or tensor
        container.add_initializer(tensor.name, tensor.data_type, list(tensor.dims), contents)
    for node in graph.nodes:
        attributes = {own.name: helper.get_attribute_value(own) for own in node.attribute}
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            node.domain,
            name=node.name,
            **attributes,
        )
