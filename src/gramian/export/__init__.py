"""Functions and estimators as ONNX graphs. It needs `onnx`, so it is imported only to export."""
