"""Kernels on strings. They compare Unicode code points, so letter case matters."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.compiler.loops import compiled, simd
from gramian.data.hashing import Hashes, mixed
from gramian.data.rows import Rows, objects
from gramian.kernels.base import Kernel
from gramian.kernels.declarations import PROVEN_NON_NEGATIVE, parameter
from gramian.kernels.points import Points
from gramian.kernels.structured.counts import CountKernel, Occurrences
from gramian.runtime import Array, Arrays, Indices
from gramian.runtime.arguments import whole

MAX_PATTERN = 100
# The subsequence kernel takes time in the product of two lengths, in a call that heeds no Ctrl-C.
MAX_SUBSEQUENCE_STRING = 10_000
_STEPS_PER_CALL = 10**8


def texts_of(rows: Rows, kernel: Kernel) -> tuple[list[str], Indices]:
    """The strings of a single column, and the length of each."""
    name = type(kernel).__name__
    texts = objects(rows, name)
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(
                f"{name} needs strings, but row {row} is {reprlib.repr(text)}. Give '' for a "
                "missing value, or choose the text column with .on(column)."
            )
    return texts, np.fromiter(map(len, texts), np.intp, len(texts))


def code_points(texts: list[str]) -> tuple[NDArray[np.uint32], Indices]:
    """All strings end to end, and the length of each."""
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
    return codes, np.fromiter(map(len, texts), np.intp, len(texts))


def _substrings(texts: list[str], longest: int) -> Iterator[tuple[Indices, Indices, Hashes]]:
    """For lengths 1 to `longest`: the row, position and hash of every substring."""
    codes, lengths = code_points(texts)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    starts = np.arange(len(codes))
    ends = np.cumsum(lengths)
    hashes = np.zeros(len(codes), np.uint64)
    for offset in range(longest):
        fits = starts + offset < ends[owners]
        owners, starts = owners[fits], starts[fits]
        hashes = mixed(hashes[fits] + codes[starts + offset])
        yield owners, starts - (ends - lengths)[owners], hashes


@dataclass(frozen=True, repr=False)
class Spectrum(CountKernel):
    """The number of pairs of equal substrings of exactly length k, wherever they stand.

    Examples:
        >>> Spectrum(3)(["AAAAA"], ["AAAA"])
        array([[6.]])
    """

    k: int = 3

    def __post_init__(self) -> None:
        self._set(k=whole("k", self.k, 1, MAX_PATTERN))

    def _items(self, rows: Rows) -> tuple[list[Any], Indices]:
        return texts_of(rows, self)

    def _occurrences(self, items: list[Any]) -> Occurrences:
        codes, lengths = code_points(items)
        hashes = np.zeros(max(0, len(codes) - self.k + 1), np.uint64)
        for offset in range(self.k):
            hashes = mixed(hashes + codes[offset : offset + len(hashes)])
        owners = np.repeat(np.arange(len(lengths)), lengths)
        within = np.flatnonzero(owners[: len(hashes)] == owners[self.k - 1 :])
        return owners[within], hashes[within], np.ones(len(within))


@dataclass(frozen=True, repr=False)
class WeightedDegree(CountKernel):
    """Equal substrings at the same position, for aligned sequences.

    With d the degree, a match of length k <= d has the weight 2 (d - k + 1) / (d (d + 1)).
    """

    degree: int = 3

    def __post_init__(self) -> None:
        self._set(degree=whole("degree", self.degree, 1, MAX_PATTERN))

    def _items(self, rows: Rows) -> tuple[list[Any], Indices]:
        texts, lengths = texts_of(rows, self)
        return texts, lengths * np.minimum(lengths, self.degree)

    def _occurrences(self, items: list[Any]) -> Occurrences:
        degree = self.degree
        found = [
            (
                owners,
                mixed(hashes ^ mixed(~positions)),
                np.full(len(owners), np.sqrt(2 * (degree - offset) / (degree * (degree + 1)))),
            )
            for offset, (owners, positions, hashes) in enumerate(_substrings(items, degree))
        ]
        owners, hashes, values = map(np.concatenate, zip(*found, strict=True))
        return owners, hashes, values


@compiled
def _subsequences(
    a_codes: Any, a_spans: Any, b_codes: Any, b_spans: Any, decay: float, prefix: Any, out: Any
) -> None:
    """The kernel of each pair of strings, given as (start, stop) spans of their code points.

    After each letter of s, prefix[p, j] sums over the common subsequences of p letters in s so far
    and t[:j], with every letter from their first one onwards decayed. It starts as ones.
    """
    length = len(prefix)
    for pair in range(len(out)):
        t = b_codes[b_spans[pair, 0] : b_spans[pair, 1]]
        for p in range(1, length):
            for j in simd(0, len(t) + 1):
                prefix[p, j] = 0.0
        total = 0.0
        for i in range(a_spans[pair, 0], a_spans[pair, 1]):
            letter = a_codes[i]
            for j in range(len(t)):
                total += prefix[length - 1, j] if t[j] == letter else 0.0
            for fewer in range(1, length):
                p, running = length - fewer, 0.0
                for j in range(len(t)):
                    match = decay * decay * prefix[p - 1, j] if t[j] == letter else 0.0
                    running = decay * running + match
                    prefix[p, j + 1] = decay * prefix[p, j + 1] + running
        out[pair] = decay * decay * total


@dataclass(frozen=True, repr=False)
class Subsequence(Kernel):
    """Common subsequences of exactly `length` letters, gaps allowed.

    Each occurrence is weighted by `decay` to the power of the stretch it covers. A pair of strings
    takes time in the product of their lengths, each of which may be at most 10,000.
    """

    length: int = 3
    decay: float = parameter(0.5, above=0, at_most=1)
    _guarantees = PROVEN_NON_NEGATIVE

    def __post_init__(self) -> None:
        self._set(length=whole("length", self.length, 1, MAX_PATTERN))
        super().__post_init__()

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        codes, lengths = code_points(texts_of(rows, self)[0])
        if lengths.max(initial=0) > MAX_SUBSEQUENCE_STRING:
            raise ValueError(
                f"Subsequence takes strings of up to {MAX_SUBSEQUENCE_STRING:,} characters, but "
                f"row {lengths.argmax()} has {lengths.max():,}. Use Spectrum for long strings."
            )
        ends = np.cumsum(lengths)
        cost = self.length * (len(codes) / max(1, len(lengths))) ** 2
        return Points((np.column_stack([ends - lengths, ends]),), (), codes, cost, True)

    def _pairs(self, a: Points, a_spans: Indices, b: Points, b_spans: Indices) -> Any:
        values = np.empty(len(a_spans))
        steps = self.length * np.diff(a_spans)[:, 0] * np.diff(b_spans)[:, 0]
        cuts = np.flatnonzero(np.diff(np.cumsum(steps) // _STEPS_PER_CALL)) + 1
        prefix = np.ones((self.length, np.diff(b_spans).max(initial=0) + 1))
        for left, right, out in zip(
            *(np.split(v, cuts) for v in (a_spans, b_spans, values)), strict=True
        ):
            _subsequences(a.shared, left, b.shared, right, self.decay, prefix, out)
        return values

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        (left,), (right,) = a.values, b.values
        values = self._pairs(a, left.repeat(len(right), axis=0), b, np.tile(right, (len(left), 1)))
        return arrays.put(values.reshape(len(left), len(right)))

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        return arrays.put(self._pairs(a, a.values[0], a, a.values[0]))
