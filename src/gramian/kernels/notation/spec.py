"""From whatever `kernel=` was given to a kernel object, scikit-learn's spellings included."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian.data.rows import Rows, numbers
from gramian.kernels.base import Kernel
from gramian.kernels.custom import Custom, Precomputed
from gramian.kernels.distance import column_variances
from gramian.kernels.inner import Constant, Linear, Polynomial, Sigmoid
from gramian.kernels.notation.text import parse
from gramian.kernels.stationary import RBF, Chi2, Laplacian
from gramian.runtime import Floats
from gramian.runtime.arguments import real

NAMES_WITH_GAMMA = ("rbf", "laplacian", "poly", "polynomial", "sigmoid", "chi2")
NAMES = (*NAMES_WITH_GAMMA, "linear", "cosine", "precomputed")


def as_kernel(spec: Any, gamma: float | None = None, degree: int = 3, coef0: float = 1.0) -> Kernel:
    """A kernel from a kernel, its text, a block function, or one of scikit-learn's names.

    The other arguments go with the names. Without `gamma`, each kernel has its own default.
    """
    if isinstance(spec, Kernel):
        return spec
    if callable(spec) and not isinstance(spec, type):
        return Custom(spec)
    if not isinstance(spec, str):
        raise ValueError(
            f"kernel must be a kernel such as RBF(), its text, a function or a name, not {spec!r}."
        )
    scale = 1.0 if gamma is None else real("gamma", gamma, 0)
    match spec:
        case "rbf" | "laplacian" | "chi2" if scale == 0:
            return Constant()
        case "rbf":
            return RBF("auto" if gamma is None else math.sqrt(0.5 / scale))
        case "laplacian":
            return Laplacian("auto" if gamma is None else 1 / scale)
        case "poly" | "polynomial":
            return Polynomial(degree, real("coef0", coef0), scale)
        case "sigmoid":
            return Sigmoid(scale, real("coef0", coef0))
        case "chi2":
            return Chi2(scale)
        case "linear":
            return Linear()
        case "cosine":
            return Linear().normalized()
        case "precomputed":
            return Precomputed()
    if spec.isidentifier():
        raise ValueError(
            f"kernel={spec!r} is not one of the names {', '.join(NAMES)}, nor a kernel's text "
            "such as 'RBF(2)'."
        )
    return parse(spec)


def gamma_value(name: str, gamma: Any, rows: Rows, weights: Floats | None) -> float:
    """The number that scikit-learn's `gamma` stands for on these rows."""
    if gamma is None and name == "chi2":
        return 1.0
    if gamma is None or (isinstance(gamma, str) and gamma == "auto"):
        return 1 / int((*rows.shape, 1)[1])
    if isinstance(gamma, str) and gamma == "scale":
        return _by_scale(numbers(rows), weights)
    if isinstance(gamma, str):
        raise ValueError(f"gamma must be a number, 'scale' or 'auto', not {gamma!r}.")
    return real("gamma", gamma, 0)


def _by_scale(matrix: Any, weights: Floats | None) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        variance = float(column_variances(matrix, weights).sum())
        if 1e-300 < variance < 1e300:
            return 1 / variance
        used = matrix if weights is None else matrix[weights > 0]
        ranges = used.max(axis=0) - used.min(axis=0)
    if spread := float(ranges.max() if sp.issparse(ranges) else ranges.max(initial=0)):
        raise ValueError(
            f"The scale of X is extreme: its widest column spans about {spread:.0e}, so "
            "gamma='scale' has no value in floating point. Rescale the columns, as by dividing "
            "them by that number."
        )
    return 1.0
