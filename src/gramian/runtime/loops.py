"""Compiled loops over one tile. They release the GIL and check nothing."""

from __future__ import annotations

import contextlib
import functools
import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, register_jitable

from gramian.runtime.scalars import at_least, like

Formula = Callable[..., Any]
F = TypeVar("F", bound=Formula)

# Entries of one tile row that are accumulated together: few enough to stay in vector registers.
PANEL = 64
# Only AVX-512 has the registers for the totals of two rows.
_ROOM_FOR_TWO = "+avx512f" in get_host_cpu_features()
_LINE = 64


def compiled(function: F, *, reorder_sums: bool = False) -> F:
    """Compile on first call, and cache on disk wherever Numba finds a writable folder."""
    # NaN and infinity keep their meaning. Reordering is opt-in, since it would undo exp's rounding.
    fastmath = {"contract", "reassoc", "nsz"} if reorder_sums else {"contract"}
    loop = numba.njit(function, nogil=True, fastmath=fastmath, error_model="numpy")
    with contextlib.suppress(RuntimeError):
        loop.enable_caching()
    return cast(F, loop)


def formula(function: F) -> F:
    """Mark a module-level function of `gramian.runtime.scalars` operations for use in loops."""
    return cast(F, register_jitable(inline="always")(function))


def _type_widest_vectors(typing_context: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # llvmlite's own `add` knows no attributes with values.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return numba.types.none(), build


# Called first in a loop. On Intel cores LLVM otherwise uses half of each AVX-512 register.
widest_vectors = intrinsic(_type_widest_vectors)


def _specialised(loop: F, *to: Formula, reorder_sums: bool = False) -> F:
    # Numba names cache files after the function, and watches only the file that the loop is in. So
    # the name tells the formulas apart, and also the versions of the files that they come from.
    sources = b"".join(Path(inspect.getfile(used)).read_bytes() for used in (*to, at_least))
    names = "_".join(used.__name__ for used in to)
    loop.__qualname__ = f"{loop.__name__}.{names}_{zlib.crc32(sources):08x}"
    return compiled(loop, reorder_sums=reorder_sums)


@functools.cache
def profile_loop(profile: Formula) -> Formula:
    """tile = profile(tile), in place."""

    def apply(tile: Any) -> None:
        widest_vectors()
        for i in range(tile.shape[0]):
            for j in range(tile.shape[1]):
                tile[i, j] = profile(tile[i, j])

    return _specialised(apply, profile)


@functools.cache
def radial_loop(profile: Formula) -> Formula:
    """Turn inner products into the profile of squared distances, in place."""

    def radial(tile: Any, row_norms: Any, column_norms: Any) -> None:
        widest_vectors()
        for i in range(tile.shape[0]):
            norm = row_norms[i]
            for j in range(tile.shape[1]):
                product = tile[i, j]
                tile[i, j] = profile(at_least(norm + column_norms[j] - product - product, 0))

    return _specialised(radial, profile)


def _type_accumulator(typing_context: Any, like: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(like.dtype), size=PANEL)

    return numba.types.CPointer(like.dtype)(like), build


# PANEL numbers on the stack, where LLVM can prove that nothing aliases them.
_accumulator = intrinsic(_type_accumulator)


@formula
def _load_panel(panel: Any, b: Any, start: int) -> int:
    width = min(PANEL, len(b) - start)
    for j in range(width):
        for k in range(b.shape[1]):
            panel[k, j] = b[np.uint64(start + j), k]
    return width


@formula
def _store_panel(profile: Formula, totals: Any, out: Any, i: int, start: int, width: int) -> None:
    if width == PANEL:  # A constant trip count keeps the totals in registers.
        for j in range(PANEL):
            out[i, np.uint64(start + j)] = profile(at_least(totals[j], 0))
    else:
        for j in range(width):
            out[i, np.uint64(start + j)] = profile(at_least(totals[j], 0))


@functools.cache
def pairwise_loop(term: Formula, profile: Formula, skip_zeros: bool) -> Formula:
    """out[i, j] = profile(a_starts[i] + b_starts[j] + sum over k of term(a[i, k], b[j, k])).

    The sum is raised to 0 first. If asked, it leaves out the k where a[i, k] is 0.
    """
    # Two rows share each load from the panel, unless each has its own zeros to skip.
    paired = _ROOM_FOR_TWO and not skip_zeros

    def pairwise(a: Any, b: Any, a_starts: Any, b_starts: Any, out: Any) -> None:
        widest_vectors()
        rows, depth = a.shape
        visit = np.empty((rows if skip_zeros else 0, depth + 1), np.uint32)
        for i in range(len(visit)):
            count = 0
            for k in range(depth):
                visit[i, count] = k
                count += a[i, k] != 0
            visit[i, depth] = count
        # A load that straddles two cache lines costs double, so the panel starts on one.
        room = np.zeros(depth * PANEL + _LINE, a.dtype)
        skipped = -np.int64(room.ctypes.data) % _LINE // room.itemsize
        panel = room[skipped : skipped + depth * PANEL].reshape(depth, PANEL)
        upper, lower, starts = _accumulator(a), _accumulator(a), _accumulator(a)
        for start in range(0, len(b), PANEL):
            width = _load_panel(panel, b, start)
            for j in range(PANEL):
                starts[j] = b_starts[start + j] if j < width else 0
            for i in range(0, rows, 2 if paired else 1):
                below = min(i + 1, rows - 1)
                for j in range(PANEL):
                    upper[j], lower[j] = a_starts[i] + starts[j], a_starts[below] + starts[j]
                for step in range(visit[i, depth] if skip_zeros else depth):
                    axis = visit[i, step] if skip_zeros else np.uint32(step)
                    x, next_x = a[i, axis], a[below, axis]
                    for j in range(PANEL):
                        upper[j] += term(x, panel[axis, j])
                        if paired:
                            lower[j] += term(next_x, panel[axis, j])
                _store_panel(profile, upper, out, i, start, width)
                if paired:
                    _store_panel(profile, lower, out, below, start, width)

    return _specialised(pairwise, term, profile)


@functools.cache
def contraction_loop(term: Formula, from_zero: bool) -> Formula:
    """out[k] += sum over i and j of weights[i, j] * term(a[i, k], b_columns[k, j]).

    `from_zero` subtracts the term of a zero from each, so that the zeros of a can be skipped.
    """

    def contraction(a: Any, b_columns: Any, weights: Any, out: Any) -> None:
        widest_vectors()
        for i in range(len(a)):
            for k in range(a.shape[1]):
                x = a[i, k]
                if from_zero and x == 0:
                    continue
                total = zero = like(x, 0)
                for j in range(weights.shape[1]):
                    z = b_columns[k, j]
                    total += weights[i, j] * (term(x, z) - (term(zero, z) if from_zero else zero))
                out[k] += total

    return _specialised(contraction, term, reorder_sums=True)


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
