"""Loops that Numba compiles. They release the GIL and check nothing.

Numba takes longer to import than a model takes to load, so it waits until a loop is first called.
"""

from __future__ import annotations

import contextlib
import functools
import pickle
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# What Numba raises when a file of its cache is empty or cut short.
_DAMAGE = (EOFError, pickle.UnpicklingError)


class _Loop:
    def __init__(self, function: Callable[..., Any], fastmath: set[str]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._fastmath = function, fastmath

    def _compile(self) -> Any:
        from gramian.compiler.numba_scalars import numba

        return numba.njit(self._function, nogil=True, fastmath=self._fastmath, error_model="numpy")

    @functools.cached_property
    def _uncached(self) -> Any:
        return self._compile()

    @functools.cached_property
    def _cached(self) -> Any:
        loop = self._compile()
        # There may be no folder to write to, and with NUMBA_DISABLE_JIT this is a plain function.
        with contextlib.suppress(RuntimeError, AttributeError):
            loop.enable_caching()
        return loop

    def __call__(self, *arguments: Any) -> Any:
        # These faults come before the loop has run.
        with contextlib.suppress(OSError, *_DAMAGE):
            try:
                return self._cached(*arguments)
            except _DAMAGE:
                self._cached.recompile()  # This starts a new index.
                return self._cached(*arguments)
        self._cached = self._uncached
        return self._uncached(*arguments)


def compiled(function: F, *, reorder_sums: bool = False) -> F:
    """Compile on first call, and cache on disk wherever Numba finds a writable folder."""
    # NaN and infinity keep their meaning.
    fastmath = {"contract", "reassoc", "nsz"} if reorder_sums else {"contract"}
    return cast(F, _Loop(function, fastmath))


def widest_vectors() -> None:
    """Called first in a loop. On Intel cores LLVM otherwise uses half of each AVX-512 register."""


@functools.partial(compiled, reorder_sums=True)
def times_vectors(tile: Any, vectors: Any, out: Any) -> None:
    """out[t] = tile @ vectors[t], accumulated in float64."""
    widest_vectors()
    for i in range(tile.shape[0]):
        for t in range(len(vectors)):
            total = 0.0
            for j in range(tile.shape[1]):
                total += tile[i, j] * vectors[t, j]
            out[t, i] = total


@compiled
def vectors_times(tile: Any, vectors: Any, out: Any) -> None:
    """out[t] += vectors[t] @ tile, accumulated in float64, four rows to a pass over `out`."""
    widest_vectors()
    whole = len(tile) - len(tile) % 4
    for t in range(len(vectors)):
        for i in range(0, whole, 4):
            p, q, r, s = vectors[t, i], vectors[t, i + 1], vectors[t, i + 2], vectors[t, i + 3]
            for j in range(tile.shape[1]):
                out[t, j] += (
                    p * tile[i, j] + q * tile[i + 1, j] + r * tile[i + 2, j] + s * tile[i + 3, j]
                )
        for i in range(whole, len(tile)):
            p = vectors[t, i]
            for j in range(tile.shape[1]):
                out[t, j] += p * tile[i, j]


@compiled
def transpose(tile: Any, out: Any) -> None:
    """out = tile.T, a few rows at a time: a whole column's cache lines would evict each other."""
    for start in range(0, len(tile), 16):
        for j in range(tile.shape[1]):
            for i in range(np.uint64(start), np.uint64(min(start + 16, len(tile)))):
                out[j, i] = tile[i, j]


@compiled
def gather(matrix: Any, rows: Any, columns: Any, out: Any) -> None:
    """out = matrix[rows][:, columns]."""
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(columns)):
            out[i, j] = row[np.uint64(columns[j])]
