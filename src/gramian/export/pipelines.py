"""Gramian's estimators as steps that skl2onnx converts, with the outputs of scikit-learn's own."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from onnx import helper
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types as types
from sklearn.base import is_classifier, is_outlier_detector

from gramian.export.columns import column_input, encoded
from gramian.export.estimators import outputs
from gramian.export.graph import Graph, Value, side_by_side

_OPTIONS = {
    name: [True, False] for name in ("zipmap", "nocl", "raw_scores", "return_std", "return_cov")
}


def first_outputs(model: Any, scope: Any, inputs: list[Any]) -> list[Any]:
    """For an estimator that skl2onnx has met without knowing its class. From now on it does."""
    register(type(model))
    *_, operator = scope.operators.values()
    operator.type = _alias(type(model))
    return _last_outputs(scope, model, operator)


def register(kind: type) -> None:
    update_registered_converter(
        kind, _alias(kind), _set_types, _convert, parser=_parse, options=_OPTIONS
    )


def _alias(kind: type) -> str:
    return f"Gramian{kind.__name__}"


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    operator = scope.declare_local_operator(_alias(type(model)), model)
    operator.inputs = inputs
    operator.outputs.extend(_last_outputs(scope, model, operator))
    return operator.outputs


def _last_outputs(scope: Any, model: Any, operator: Any) -> list[Any]:
    """Where probabilities go out as maps, `operator` becomes the step that makes those."""
    declare = scope.declare_local_variable
    tensors = [declare(*pair) for pair in _tensors(model, operator.inputs).items()]
    if not (
        hasattr(model, "predict_proba") and scope.get_options(model, {"zipmap": True})["zipmap"]
    ):
        return tensors
    machine = scope.declare_local_operator(operator.type, model)
    machine.inputs = list(operator.inputs)
    machine.outputs.extend(tensors)
    operator.type, operator.raw_operator, operator.inputs = "SklearnZipMap", None, tensors
    if _are_words(model):
        operator.classlabels_strings = [str(label).encode() for label in model.classes_]
    else:
        operator.classlabels_int64s = list(map(int, model.classes_))
    label = tensors[0].type
    maps = types.SequenceType(types.DictionaryType(type(label)([]), types.FloatTensorType([])))
    return [declare("output_label", label), declare("output_probability", maps)]


def _tensors(model: Any, inputs: list[Any]) -> dict[str, Any]:
    if _reads_columns(model):
        double = any(isinstance(own.type, types.DoubleTensorType) for own in inputs)
        kind = types.DoubleTensorType if double else types.FloatTensorType
        return {"variable": kind([None, len(model._encoder.features)])}
    real = type(types.guess_tensor_type(inputs[0].type))
    if is_outlier_detector(model):
        return {"label": types.Int64TensorType([None, 1]), "scores": real([None, 1])}
    if not is_classifier(model):
        return {"variable": real([None, (*model.function_.coef.shape, 1)[1]])}
    label = (types.StringTensorType if _are_words(model) else types.Int64TensorType)([None])
    return {"label": label, "probabilities": real([None, len(model.classes_)])}


def _set_types(operator: Any) -> None:
    """A wrapper, such as a grid search, declares its estimator's outputs without their shapes."""
    tensors = _tensors(operator.raw_operator, operator.inputs).values()
    for variable, kind in zip(operator.outputs, tensors, strict=False):
        variable.type = kind


def _are_words(model: Any) -> bool:
    return np.array(model.classes_.tolist()).dtype.kind not in "biuf"


def _reads_columns(model: Any) -> bool:
    """Whether it is a `TableEncoder`."""
    return hasattr(model, "columns_")


def _features(encoder: Any, graph: Graph, inputs: list[Any]) -> Value:
    given = {own.raw_name: own for own in inputs}
    columns, cells = [column for column in encoder.columns if column.used], []
    for column in columns:
        value, own = column_input(graph, column), given.get(column.name)
        words = value.dtype == object
        if own is None or isinstance(own.type, types.StringTensorType) != words:
            raise ValueError(
                f"TableEncoder needs an input named {column.name!r}, with "
                f"{'strings' if words else 'numbers'}. Give it one in initial_types."
            )
        value.name = own.onnx_name
        cells.append(value if words else value.astype(float))
    return encoded(encoder, encoder.features, columns, cells)[0]


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model = operator.raw_operator
    if hasattr(model, "_table_encoder"):
        raise ValueError("For skl2onnx, fit a Pipeline of a TableEncoder and the Gaussian process.")
    if any(map(container.get_options(model).get, ("return_std", "return_cov"))):
        raise ValueError(
            f"In ONNX, a {type(model).__name__} gives only its mean, so leave out the options "
            "return_std and return_cov. For deviations, use gramian.save and gramian.load."
        )
    graph = Graph(scope.get_unique_variable_name(f"gramian{n}") for n in itertools.count())
    if _reads_columns(model):
        X = _features(model._encoder, graph, operator.inputs)
        found = {"prediction": X}
    else:
        given = [Value(graph, own.onnx_name, np.zeros((1, 1))) for own in operator.inputs]
        X = side_by_side([own.astype(float) for own in given])
        X.example = np.zeros((1, getattr(model, "n_features_in_", 1)))
        found = outputs(model, X)
    if container.get_options(model).get("raw_scores") or "probabilities" not in found:
        found["probabilities"] = found.get("scores", X)
    for variable, value in zip(
        operator.outputs, (found["prediction"], found["probabilities"]), strict=False
    ):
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
            2 if node.domain else None,  # The first LabelEncoder that has keys.
            name=node.name,
            **attributes,
        )
