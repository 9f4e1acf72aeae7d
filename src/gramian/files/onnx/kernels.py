"""Kernels and their functions as ONNX graphs.

A formula takes one new row `x` as a value, and `z` as an array of centres or as `x` again. It gives
a column with the kernel's value for each row of `z`.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian import kernels
from gramian.data.rows import column_labels, dense_numbers
from gramian.files.onnx.graph import Value, can_apply, row_sums, where
from gramian.kernels import Kernel
from gramian.kernels.algebra import Exponential, Power, Product, Scaled, Sum
from gramian.kernels.custom import Custom, Precomputed, function_name
from gramian.kernels.wrappers import Normalized, On, Warped
from gramian.rkhs import Function

# An ONNX file is one protocol buffer, of at most 2 GB.
_MOST_NUMBERS = 2 * 10**8
# Up to this squared norm, |x|^2 + |z|^2 - 2 x.z is off by less than 1e-10.
_EXPANSION_LIMIT = 1e5


def require_exportable(kernel: Kernel) -> None:
    for node in kernel._walk():
        if isinstance(node, Warped) and not can_apply(node.function):
            reason = f"warps the rows with {function_name(node.function)}, a Python function"
        elif isinstance(node, Custom | kernels.Radial) and type(node) not in _FORMULAS:
            reason = f"has {node}, whose formula is your own Python code"
        elif isinstance(node, Precomputed):
            reason = "is precomputed, so it has no formula"
        elif not (node._parts or type(node) in _FORMULAS):
            reason = f"has {type(node).__name__}, which reads strings or graphs"
        else:
            continue
        raise ValueError(
            f"This model cannot be exported: its kernel {reason}. ONNX takes the built-in kernels "
            "on numbers, and their combinations."
        )


def function_values(function: Function, X: Value) -> Any:
    """A row of outputs for each row of X, whose columns are those of the centres."""
    kernel, names = function.kernel, column_labels(function.centers)
    linear = kernel.kernel if isinstance(kernel, On) else kernel
    if function.weights is not None and type(linear) is kernels.Linear:
        X = X.take(_chosen(kernel, names), 1) if isinstance(kernel, On) else X
        weights = function.weights.reshape(X.shape[1], -1)
        return (X - np.asarray(linear.origin)) @ weights + function.intercept
    count, outputs = function.coef.shape[0], (*function.coef.shape, 1)[1]
    if count * (X.shape[1] + outputs) > _MOST_NUMBERS:
        raise ValueError(
            f"This model cannot be exported: its {count:,} centres pass ONNX's limit of 2 GB. "
            "Fit it with a lower rank."
        )
    coef = function.coef.toarray() if sp.issparse(function.coef) else function.coef
    centres = dense_numbers(function.centers)
    if not count:
        centres, coef = np.zeros((1, X.shape[1])), np.zeros(outputs)

    def of_row(x: Value) -> Any:
        values = _values(kernel, x, centres.astype(float), names)
        return values.reshape(1, -1) @ coef.reshape(-1, outputs)

    return X.graph.row_by_row(X, of_row) + function.intercept


def _values(kernel: Any, x: Value, z: Any, names: Sequence[str]) -> Any:
    inner = (_values(part, x, z, names) for part in kernel._parts)
    match kernel:
        case Sum():
            return functools.reduce(operator.add, inner)
        case Product():
            return functools.reduce(operator.mul, inner)
        case Scaled():
            return kernel.weight * next(inner)
        case Power():
            return next(inner) ** kernel.exponent
        case Exponential():
            return np.exp(next(inner))
        case Warped():
            return _values(kernel.kernel, kernel.function(x), kernel.function(z), names)
        case On():
            chosen = _chosen(kernel, names)
            names = [names[place] for place in chosen] if names else ()
            return _values(kernel.kernel, x.take(chosen, 1), z.take(chosen, 1), names)
        case Normalized():
            own = _values(kernel.kernel, x, x, names)
            theirs = own if isinstance(z, Value) else _diagonal(kernel.kernel, z, names)
            return where(own * theirs > 0, next(inner) / np.sqrt(own * theirs), 0)
    return _FORMULAS[type(kernel)](kernel, x, z)


def _chosen(kernel: On, names: Sequence[str]) -> list[int]:
    places: dict[Any, Any] = {name: place for place, name in enumerate(names)}
    return [places.get(key, key) for key in kernel.columns]


def _diagonal(kernel: Kernel, centres: Any, names: Sequence[str]) -> Any:
    return kernel.diag(dict(zip(names, centres.T, strict=True)) if names else centres)[:, None]


def _products(x: Value, z: Any) -> Any:
    return z @ x.reshape(-1, 1)


def _squared_distances(x: Value, z: Any, scaled: Callable[[Any], Any]) -> Any:
    # Centring comes first, since a large offset would cost the sums their digits.
    centre = 0.0 if isinstance(z, Value) else np.median(z, axis=0)
    x, z = scaled(x - centre), scaled(z - centre)
    norms = row_sums(z * z)
    if isinstance(z, Value) or norms.max() > _EXPANSION_LIMIT:
        return row_sums(np.square(z - x))
    return np.maximum(norms + row_sums(x * x) - _products(2 * x, z), 0)


def _r2(kernel: Any, x: Value, z: Any) -> Any:
    return _squared_distances(x, z, lambda rows: rows / np.asarray(kernel.lengthscale))


def _summed(terms: Value, factors: Any) -> Any:
    return terms @ (np.ones(terms.shape[1]) * factors)[:, None]


def _matern(kernel: Any, x: Value, z: Any) -> Any:
    # The root would magnify the rounding of an expansion near 0.
    t = np.sqrt(_summed(np.square(z - x), 2 * kernel.nu / np.square(kernel.lengthscale)))
    decay = np.exp(-t)
    if kernel.nu == 0.5:
        return decay
    return decay * (1 + t if kernel.nu == 1.5 else 1 + t + t * t / 3)


def _mahalanobis(kernel: Any, x: Value, z: Any) -> Any:
    weights = np.asarray(kernel.matrix) / np.asarray(kernel.lengthscale)
    return np.exp(-0.5 * _squared_distances(x, z, lambda rows: rows @ weights.T))


def _periodic(kernel: Any, x: Any, z: Any) -> Any:
    phases = (np.fmod(z, kernel.period) - np.fmod(x, kernel.period)) * (np.pi / kernel.period)
    return np.exp(_summed(np.square(np.sin(phases)), -2 / np.square(kernel.lengthscale)))


def _tanimoto(_: Any, x: Value, z: Any) -> Any:
    shared = _products(x, z)
    union = row_sums(x * x) + row_sums(z * z) - shared
    return where(union > 0, shared / union, 1)


_FORMULAS: dict[type, Callable[[Any, Value, Any], Any]] = {
    kernels.RBF: lambda k, x, z: np.exp(-0.5 * _r2(k, x, z)),
    kernels.Laplacian: lambda k, x, z: np.exp(_summed(abs(z - x), -1 / np.asarray(k.lengthscale))),
    kernels.Hamming: lambda k, x, z: np.exp(
        _summed(where(abs(z - x) > 0, 1, 0), -1 / np.asarray(k.lengthscale))
    ),
    kernels.InverseMultiquadric: lambda k, x, z: 1 / np.sqrt(_r2(k, x, z) + k.c**2),
    kernels.Chi2: lambda k, x, z: np.exp(
        _summed(np.square(z - x) / np.maximum(z + x, 1e-30), -k.gamma)
    ),
    kernels.Linear: lambda k, x, z: _products(x - np.asarray(k.origin), z - np.asarray(k.origin)),
    kernels.Polynomial: lambda k, x, z: (k.scale * _products(x, z) + k.offset) ** k.degree,
    kernels.Sigmoid: lambda k, x, z: np.tanh(k.scale * _products(x, z) + k.offset),
    kernels.Constant: lambda k, x, z: x.graph.constant(np.full((z.shape[0], 1), k.value)),
    kernels.Matern: _matern,
    kernels.Mahalanobis: _mahalanobis,
    kernels.Periodic: _periodic,
    kernels.Tanimoto: _tanimoto,
}
