"""A whole ONNX model: its inputs, its outputs and what it says of itself."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import onnx
from onnx import helper
from sklearn.utils.validation import check_is_fitted

from gramian.auto.base import AutoModel
from gramian.estimators.base import KernelEstimator
from gramian.export import estimators
from gramian.export.graph import Graph, Value
from gramian.files.onnx import auto
from gramian.version import __version__


def as_onnx(model: Any) -> onnx.ModelProto:
    if not isinstance(model, AutoModel | KernelEstimator):
        raise ValueError(
            f"export_onnx takes one of Gramian's estimators, not a {type(model).__name__}. "
            "skl2onnx converts a Pipeline that has one."
        )
    check_is_fitted(model)
    graph, notes = Graph(), {}
    if isinstance(model, AutoModel):
        inputs, found = auto.ends(model, graph)
    else:
        inputs = [Value(graph, "X", np.zeros((1, getattr(model, "n_features_in_", 1))))]
        found = estimators.outputs(model, inputs[0])
        if hasattr(model, "feature_names_in_"):
            notes["columns"] = json.dumps(model.feature_names_in_.tolist())
    if "probabilities" in found:
        found.pop("scores", None)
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
