"""Exact solves in cells, with what a term's landmarks leave of it: K - Q, for Nystroem's Q.

With Q among all rows, that is the partially independent conditional approximation (Snelson and
Ghahramani, 2007). With K itself, each cell would learn the broad shape again from its own noise.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gramian.data.rows import Rows
from gramian.gram import KernelGram
from gramian.kernels import Kernel
from gramian.runtime import Floats, Runtime
from gramian.solvers.pivoting import Indefinite

# The least noise, as a share of k(x, x), that hides the rounding of float32, and that of float64.
SINGLE_NOISE, LEAST_NOISE = 3e-3, 1e-10


class Problems(NamedTuple):
    """Some cells, with all that it takes to solve them on another thread or another machine.

    Attributes:
        variance: The usual k(x, x).
        rows: The landmarks, and then the rows of one cell after another.
        sizes: The number of rows in each cell.
        targets: For the rows of the cells, like the variances `noise`.
    """

    kernel: Kernel
    variance: float
    rows: Rows
    whitening: Floats
    sizes: list[int]
    targets: Floats
    noise: Floats
    single: bool


def solved(runtime: Runtime, problems: Problems) -> tuple[Floats, Floats]:
    """The coefficients c of the rows, and for each cell the landmarks' ones that make up Q c."""
    with runtime:
        try:
            return _solved(runtime, problems)
        except Indefinite:
            if not problems.single:
                raise
            return _solved(runtime, problems._replace(single=False))


def _solved(runtime: Runtime, problems: Problems) -> tuple[Floats, Floats]:
    gram = KernelGram(problems.kernel, problems.rows, None, runtime, problems.single)
    dtype, start = gram.arrays.dtype, len(problems.whitening)
    variance, landmarks = problems.variance, slice(0, start)
    whitening = lifted(problems.whitening.astype(dtype), variance**-0.5)
    coef, broad = np.empty_like(problems.targets), []
    for size in problems.sizes:
        cell = slice(start, start := start + size)
        own = slice(cell.start - landmarks.stop, cell.stop - landmarks.stop)
        features = lifted(gram.take(cell, landmarks).dense(), variance) @ whitening
        matrix = lifted(gram.take(cell).dense(), variance)
        matrix.flat[:: size + 1] += problems.noise[own]
        coef[own] = _solve(matrix, features, problems.targets[own])
        broad.append(problems.whitening @ (features.T @ coef[own].astype(dtype)))
    return coef, np.stack(broad)


def lifted(matrix: Floats, size: float) -> Floats:
    """In place, by far less than the rounding of entries of this size.

    Products of those near 0 would be subnormal, which takes a processor many times as long.
    """
    matrix += size * np.finfo(matrix.dtype).eps ** 1.5
    return matrix


def _solve(matrix: Floats, features: Floats, targets: Floats) -> Floats:
    """(matrix - features features')^-1 targets. The matrix is overwritten."""
    (size, rank), letter = features.shape, "s" if matrix.dtype == np.float32 else "d"
    scale = np.abs(targets).max() or 1.0
    right = np.asfortranarray(targets / scale, matrix.dtype)
    one, failed = np.ones(1, matrix.dtype), np.zeros(1, np.intc)
    _call("blas", f"{letter}syrk", b"L", b"T", size, rank, -one, features, rank, one, matrix, size)
    outputs = right.shape[1]
    _call("lapack", f"{letter}posv", b"L", size, outputs, matrix, size, right, size, failed)
    if failed[0]:
        raise Indefinite
    return np.asarray(scale * right.astype(np.float64))


def _call(library: str, name: str, *arguments: Any) -> None:
    """SciPy's own wrappers hold the GIL, so threads would take turns."""
    pointers = [
        ctypes.byref(ctypes.c_int(own)) if isinstance(own, int) else getattr(own, "ctypes", own)
        for own in arguments
    ]
    _routine(library, name)(*pointers)


@functools.cache
def _routine(library: str, name: str) -> Callable[..., None]:
    from scipy.linalg import cython_blas, cython_lapack

    capsule = {"blas": cython_blas, "lapack": cython_lapack}[library].__pyx_capi__[name]
    api, handle, text = ctypes.pythonapi, ctypes.py_object, ctypes.c_char_p
    signature = ctypes.PYFUNCTYPE(text, handle)(("PyCapsule_GetName", api))(capsule)
    address = ctypes.PYFUNCTYPE(ctypes.c_void_p, handle, text)(("PyCapsule_GetPointer", api))
    return ctypes.CFUNCTYPE(None)(address(capsule, signature))
