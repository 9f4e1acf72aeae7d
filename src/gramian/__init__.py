"""Kernel methods that are fast, learn their kernel, and say how wrong they can be."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from gramian.version import __version__ as __version__

if TYPE_CHECKING:
    from gramian.auto import AutoClassifier, AutoRegressor
    from gramian.bounds import Certificate, certify
    from gramian.estimators import (
        SVC,
        SVCCV,
        SVR,
        SVRCV,
        GaussianProcessClassifier,
        GaussianProcessRegressor,
        KernelCCA,
        KernelFDA,
        KernelLogisticRegression,
        KernelPCA,
        KernelRidge,
        KernelRidgeClassifier,
        KernelRidgeCV,
        KernelTweedieRegressor,
        LinearSVC,
        LinearSVR,
        NuSVC,
        NuSVR,
        Nystroem,
        OneClassSVM,
        TableEncoder,
    )
    from gramian.experiments import suggest
    from gramian.explanation import explain
    from gramian.files.models import load, save
    from gramian.files.onnx import export_onnx
    from gramian.learning import learn_kernel
    from gramian.reports.model import report
    from gramian.stats import check_psd

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "AutoClassifier",
    "AutoRegressor",
    "Certificate",
    "GaussianProcessClassifier",
    "GaussianProcessRegressor",
    "KernelCCA",
    "KernelFDA",
    "KernelLogisticRegression",
    "KernelPCA",
    "KernelRidge",
    "KernelRidgeCV",
    "KernelRidgeClassifier",
    "KernelTweedieRegressor",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "Nystroem",
    "OneClassSVM",
    "TableEncoder",
    "certify",
    "check_psd",
    "explain",
    "export_onnx",
    "learn_kernel",
    "load",
    "report",
    "save",
    "suggest",
]

_SUBPACKAGES = ("bounds", "explanation", "kernels", "learning", "plots", "rkhs", "stats")
# Names that are not listed here are estimators.
_HOMES = {
    "AutoClassifier": "auto",
    "AutoRegressor": "auto",
    "Certificate": "bounds",
    "certify": "bounds",
    "check_psd": "stats",
    "explain": "explanation",
    "export_onnx": "files.onnx",
    "learn_kernel": "learning",
    "load": "files.models",
    "report": "reports.model",
    "save": "files.models",
    "suggest": "experiments",
}


def __getattr__(name: str) -> Any:
    # Nothing is imported before it is used, so that the command line answers at once.
    if name in _SUBPACKAGES:
        return importlib.import_module(f"gramian.{name}")
    if name in __all__ or name in _HOMES:
        return getattr(importlib.import_module(f"gramian.{_HOMES.get(name, 'estimators')}"), name)
    raise AttributeError(f"module 'gramian' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
