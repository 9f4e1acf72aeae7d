"""Importing this tells skl2onnx of every estimator, for wrappers that look a class up unasked."""

from gramian import estimators
from gramian.export.pipelines import register

for _kind in vars(estimators).values():
    if isinstance(_kind, type) and hasattr(_kind, "onnx_parser"):
        register(_kind)
