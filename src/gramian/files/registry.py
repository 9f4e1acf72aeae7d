"""The classes that a model file may name. Nothing else is ever built from one."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import pkgutil

from sklearn.base import BaseEstimator

_PACKAGES = ("data", "rkhs", "solvers", "bounds", "learning", "estimators", "auto")


@functools.cache
def classes() -> dict[str, type]:
    """Estimators and frozen records, by name."""
    found = {}
    for package in _PACKAGES:
        path = importlib.import_module(f"gramian.{package}").__path__
        for module in pkgutil.iter_modules(path, f"gramian.{package}."):
            for name, kind in vars(importlib.import_module(module.name)).items():
                if (
                    isinstance(kind, type)
                    and kind.__module__ == module.name
                    and (issubclass(kind, BaseEstimator) or dataclasses.is_dataclass(kind))
                ):
                    found[name] = kind
    return found
