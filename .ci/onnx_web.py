"""A pytest plugin under which ONNX Runtime's sessions run in onnxruntime-web. See `platforms`."""

import json
import os
import subprocess

import numpy as np
import onnxruntime
import pytest


def _sent(array):
    if array.dtype == object:
        return {"type": "string", "cells": array.ravel().tolist(), "shape": array.shape}
    # JSON has no NaN or infinity, so numbers travel as JavaScript spells them.
    cells = list(map(json.dumps, array.ravel().tolist()))
    return {"type": "float64", "cells": cells, "shape": array.shape}


def _received(type, cells, shape):
    values = np.array(cells, object) if type == "string" else np.array(cells, float).astype(type)
    return values.reshape(shape)


@pytest.fixture(scope="session", autouse=True)
def sessions_in_node():
    class Session(onnxruntime.InferenceSession):
        def run(self, names, inputs):
            sent = {name: _sent(array) for name, array in inputs.items()}
            print(
                json.dumps({"path": self._model_path, "inputs": sent}), file=node.stdin, flush=True
            )
            reply = json.loads(node.stdout.readline())
            if "error" in reply:
                raise RuntimeError(reply["error"])
            names = names or [output.name for output in self.get_outputs()]
            return [_received(**reply["outputs"][name]) for name in names]

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with (
        subprocess.Popen(["node", os.environ["ONNX_WEB"]], **pipes) as node,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(onnxruntime, "InferenceSession", Session)
        yield
