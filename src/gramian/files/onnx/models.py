"""A whole ONNX model: its inputs, its outputs and what it says of itself."""

from __future__ import annotations

import functools
import json
import operator
from typing import Any

import numpy as np
import onnx
from onnx import helper
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from gramian.auto.base import AutoModel
from gramian.estimators import TableEncoder
from gramian.estimators.base import KernelEstimator
from gramian.export import estimators
from gramian.export.columns import column_input, encoded
from gramian.export.graph import Graph, Value
from gramian.files.onnx import auto
from gramian.version import __version__


def as_onnx(model: Any) -> onnx.ModelProto:
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    steps = [model._table_encoder, model] if hasattr(model, "_table_encoder") else steps
    for step in steps:
        first = step is steps[0] and isinstance(step, AutoModel | TableEncoder)
        if not (first or isinstance(step, KernelEstimator)):
            raise ValueError(
                "export_onnx takes one of Gramian's estimators or a Pipeline of them, not a "
                f"{type(step).__name__}. skl2onnx converts a Pipeline with other steps."
            )
        check_is_fitted(step)
    graph, notes, (start, *others), model = Graph(), {}, steps, steps[-1]
    if isinstance(start, AutoModel):
        inputs, found = auto.ends(start, graph)
    elif isinstance(start, TableEncoder):
        columns = [column for column in start._encoder.columns if column.used]
        inputs = [column_input(graph, column) for column in columns]
        matrix, unknown = encoded(start._encoder, start._encoder.features, columns, inputs)
        found = {"prediction": matrix}
        found |= {"unknown_level": functools.reduce(operator.or_, unknown)} if unknown else {}
    else:
        inputs = [Value(graph, "X", np.zeros((1, getattr(start, "n_features_in_", 1))))]
        found = estimators.outputs(start, inputs[0])
        if hasattr(start, "feature_names_in_"):
            notes["columns"] = json.dumps(start.feature_names_in_.tolist())
    for step in others:
        found = estimators.outputs(step, found.pop("prediction")) | found
    if "probabilities" in found:
        found.pop("scores", None)
    if taken := found.keys() & {value.name for value in inputs}:
        raise ValueError(f"The column {min(taken)!r} has the name of an output. Rename it.")
    if hasattr(model, "classes_"):
        notes["classes"] = json.dumps(model.classes_.tolist(), default=str)
    outputs = [value.named(name) for name, value in found.items()]
    ends = ([value.declared() for value in values] for values in (inputs, outputs))
    whole = helper.make_graph(graph.nodes, type(model).__name__, *ends, graph.constants)
    # Only regular expressions need the later set, which not every runtime has.
    version = 20 if "unknown_level" in found else 17
    opsets = [helper.make_opsetid("", version), helper.make_opsetid("ai.onnx.ml", 3)]
    exported = helper.make_model_gen_version(
        whole, opset_imports=opsets, producer_name="gramian", producer_version=__version__
    )
    helper.set_model_props(exported, notes)
    return exported
