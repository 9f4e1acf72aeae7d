"""Loops in plain Python that run as machine code. They release the GIL and check nothing.

A `compiled` function takes arrays, numbers and named tuples of them, and may return a whole number.
It is translated for their types when first called, along with the plain functions that it calls.
It may use `if`, `while`, `break`, `for` over an ascending `range` or `simd`, arithmetic, `max`,
`min`, `abs`, `len`, NumPy's scalar types and their `view`, records, and `return` as its last
statement. It allocates nothing. Unlike in Python, a number keeps the type that it was first given,
a name ends with its block, and `and`, `or` and `x if c else y` evaluate both sides.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import struct
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])
_REAL = float | np.floating
# In NumPy's C interface, the pointer to an array's data follows the header of the object.
_pointer_at, _HEADER = ctypes.c_size_t.from_address, object.__basicsize__


def simd(start: Any, stop: Any, registers: int = 1) -> range:
    """A range whose turns run side by side, as many as there are float64 in so many `registers`.

    The body has no branches, and uses the index only as it is, on contiguous arrays. All that one
    turn hands to the next is `total += x` or `top = max(top, x)`.
    """
    return range(start, stop)


def peek(cell: Any) -> Any:
    """cell[0], an int64 that another thread writes. Compiled code also sees its earlier writes."""
    return cell[0]


def exchange(cell: Any, expected: int, new: int) -> Any:
    """cell[0], which becomes `new` if it is as expected. Only compiled code does so atomically."""
    old = cell[0]
    cell[0] = new if old == expected else old
    return old


def address(array: np.ndarray[Any, Any]) -> int:
    """As `array.ctypes.data`, but quicker: other threads wait for the GIL meanwhile."""
    assert isinstance(array, np.ndarray)
    return _pointer_at(id(array) + _HEADER).value


def aligned(count: int, dtype: np.dtype[Any]) -> Any:
    """An empty array that starts on a cache line. A vector across two takes twice as long."""
    room = np.empty(count * dtype.itemsize + 64, np.uint8)
    return np.ndarray(count, dtype, room, -address(room) % 64)


@functools.cache
def code_can_run() -> bool:
    """Not where Linux forbids executable memory, as under systemd's MemoryDenyWriteExecute."""
    if sys.platform == "linux":
        try:
            mmap.mmap(-1, 1, mmap.MAP_PRIVATE, mmap.PROT_WRITE | mmap.PROT_EXEC).close()
        except PermissionError:
            return False
    return True


def compiled(function: F) -> F:
    """The original stays in `__wrapped__`, where a debugger can step through it."""

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if not code_can_run():
            return function(*arguments)
        words: list[int] = []
        kinds = _kinds(arguments, words)
        return _routine(function, kinds)(struct.pack(f"{len(words)}q", *words))

    return cast(F, call)


def _kinds(arguments: tuple[Any, ...], words: list[int]) -> tuple[Any, ...]:
    """What the code is made for. What it reads as it runs is added to `words`."""
    kinds: list[Any] = []
    for given in arguments:
        if isinstance(given, np.ndarray):
            shape, strides = given.shape, given.strides
            words.append(address(given))
            words += shape + strides
            contiguous = strides[-1] == given.itemsize or shape[-1] < 2 or 0 in shape
            kinds.append((np.ndarray, given.dtype, len(shape), contiguous))
        elif isinstance(given, tuple):
            kinds.append((type(given), *_kinds(given, words)))
        else:
            real = isinstance(given, _REAL)
            words += struct.unpack("q", struct.pack("d", given)) if real else [given]
            kinds.append("double" if real else "i64")
    return tuple(kinds)


@functools.cache
def _routine(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    """LLVM is imported only here, which a small prediction is spared."""
    from gramian.compiler.llvm.machine import address_of, host
    from gramian.compiler.llvm.translation import translate

    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)
    return prototype(address_of(translate, host(), function, kinds))


@compiled
def times_vectors(tile: Any, vectors: Any, out: Any) -> None:
    """out[t] = tile @ vectors[t], accumulated in float64."""
    for i in range(len(tile)):
        for t in range(len(vectors)):
            total = 0.0
            for j in simd(0, tile.shape[1], 2):
                total += tile[i, j] * vectors[t, j]
            out[t, i] = total


@compiled
def vectors_times(tile: Any, vectors: Any, out: Any) -> None:
    """out[t] += vectors[t] @ tile, accumulated in float64, four rows to a pass over `out`."""
    whole = len(tile) & -4
    for t in range(len(vectors)):
        for i in range(0, whole, 4):
            p, q, r, s = vectors[t, i], vectors[t, i + 1], vectors[t, i + 2], vectors[t, i + 3]
            for j in simd(0, tile.shape[1]):
                out[t, j] += (
                    p * tile[i, j] + q * tile[i + 1, j] + r * tile[i + 2, j] + s * tile[i + 3, j]
                )
        for i in range(whole, len(tile)):
            for j in simd(0, tile.shape[1]):
                out[t, j] += vectors[t, i] * tile[i, j]


@compiled
def transpose(tile: Any, out: Any) -> None:
    """out = tile.T, a few rows at a time: a whole column's cache lines would evict each other."""
    for start in range(0, len(tile), 16):
        for j in range(tile.shape[1]):
            for i in range(start, min(start + 16, len(tile))):
                out[j, i] = tile[i, j]


@compiled
def gather(matrix: Any, rows: Any, columns: Any, out: Any) -> None:
    """out = matrix[rows][:, columns]."""
    for i in range(len(rows)):
        pick(matrix[rows[i]], columns, out[i])


def pick(values: Any, places: Any, out: Any) -> None:
    """out = values[places], for use in a compiled loop."""
    whole = len(places) & -8
    for first in range(0, whole, 8):
        for k in range(8):
            out[first + k] = values[places[first + k]]
    for k in range(whole, len(places)):
        out[k] = values[places[k]]
