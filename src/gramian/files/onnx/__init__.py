"""Models as ONNX graphs, which predict without Python. `onnx` is imported when one is exported."""

from __future__ import annotations

import importlib.util
import os
from typing import Any


def export_onnx(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as an ONNX file, whole or not at all. It needs the extra `[onnx]`.

    An Auto model or a `TableEncoder` has one input of shape (rows, 1) for each column that it uses,
    under the column's name. Categories are strings, with "" if missing. Numbers, booleans and dates
    (seconds since 1970) are float64, with NaN if missing. Any other estimator has one float64
    input, `X`.

    The outputs are `prediction` and, for classes, `probabilities`. A classifier that gives no
    probabilities has `scores` instead. With categories, `unknown_level` marks the rows in which
    one was not recognised.

    Args:
        model: One of Gramian's estimators or a `Pipeline` of them, with kernels on numbers.
        path: The file. It holds the rows that the model predicts from.

    Raises:
        ValueError: If the model cannot be exported, as with a kernel on strings or your own code.
    """
    if not importlib.util.find_spec("onnx"):
        raise ValueError('Exporting needs ONNX. In Gramian\'s folder, run: pip install ".[onnx]"')
    from gramian.files.atomic import ONNX, replacing
    from gramian.files.onnx.models import as_onnx

    contents = as_onnx(model).SerializeToString()
    with replacing(path, ONNX) as temporary:
        temporary.write_bytes(contents)
