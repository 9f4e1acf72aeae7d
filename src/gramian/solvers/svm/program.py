"""The quadratic program behind every support vector machine.

Minimise c'Kc / 2 - target'c + epsilon |c|_1 with lower <= c <= upper, while the sum of c over each
group stays as it starts. With residual = target - Kc, c is optimal when no coefficient gains more
by rising than another of its group loses by falling. The largest such difference is the gap.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gramian.runtime import Floats, Indices

# Beyond the variables, each row of the state has room for a whole vector, and for the notes.
_SPARE = 16
# Each group of a working set is padded to a multiple of this, so that no pass has a remainder.
PADDING = 32
# Residuals are updated by stretches of so many entries.
STRETCH = 16


@functools.cache
def _routine(writer: str, arguments: int, *options: Any) -> Callable[..., int]:
    """A function that `writer` writes. LLVM is imported only here, which prediction is spared."""
    from gramian.compiler.llvm.machine import address_of, host

    module, name = writer.split(".")
    write = getattr(importlib.import_module(f"gramian.solvers.svm.{module}"), name)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * (4 + arguments))
    return prototype(address_of(write, host(), *options))


def _address(array: Any) -> int:
    """A third of the cost of `array.ctypes.data`, which counts among hundreds of small programs."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array))


class Program:
    """The data of the program, and a feasible point that solving moves.

    Attributes:
        split: The first variable of the second group, if there are two.
        found: For each group, the largest gains of rising and of falling, and the sum and the count
            of its free variables' slopes, as of the last `survey` or `descend`. So is `gap`.
    """

    def __init__(self, size: int, epsilon: float = 0.0, split: int | None = None) -> None:
        self.size, self.epsilon, self.split = size, epsilon, split
        self._groups = 1 if split is None else 2
        self._edges = [0, size] if split is None else [0, split, size]
        self._state = state = np.zeros((8, size + _SPARE))
        self.residual, self.coef = state[0, :size], state[1, :size]
        self.lower, self.upper = state[2, :size], state[3, :size]
        state[7, 0] = epsilon
        self._handle = _address(state), size + _SPARE, split or 0, size

    @property
    def found(self) -> Floats:
        return self._state[7, 4 : 4 + 4 * self._groups].reshape(-1, 4)

    def take(self, chosen: Indices) -> Program:
        """The program in these variables alone, which must be in ascending order."""
        split = None if self.split is None else int(chosen.searchsorted(self.split))
        part = Program(len(chosen), self.epsilon, split)
        part._state[:4, : len(chosen)] = self._state[:4].take(chosen, axis=1)
        return part

    def survey(self) -> float:
        """Bring `gap` and `found` up to date, and give the former."""
        _routine("selection.survey", 0, self._groups)(*self._handle)
        return self.gap

    @property
    def gap(self) -> float:
        return self._state.item(7, 2)

    def offsets(self) -> list[float]:
        """Each group's Lagrange multiplier: the slope that its free variables share."""
        offsets = []
        for rise, fall, total, count in self.found.tolist():
            ends = [end for end in (rise, -fall) if math.isfinite(end)]
            offsets.append(total / count if count else sum(ends) / max(1, len(ends)))
        return offsets

    def free_count(self) -> int:
        return int(self.found[:, 3].sum())

    def violations(self, offsets: list[float]) -> Floats:
        """What each variable gains by moving against these multipliers, as of the last survey.

        It is negative for one that a bound holds, and the more so the firmer the hold.
        """
        levels = np.repeat(offsets, np.diff(self._edges))
        rise, fall = self._state[4:6, : self.size]
        violations: Floats = np.maximum(rise - levels, fall + levels)
        return violations

    def worst(self) -> Indices:
        """The variables that make the gap."""
        spans = [span for span in itertools.pairwise(self._edges) if span[0] < span[1]]
        return np.concatenate([a + self._state[4:6, a:b].argmax(axis=1) for a, b in spans])

    def descend(
        self, matrix: Floats, places: Indices, tol: float, most: int, max_steps: int
    ) -> int | None:
        """Work towards `tol` for a fraction of a second, with working sets of up to `most`.

        Variable k has the row and column places[k] of the square matrix. The result is the pairs
        moved, or None if the steps left to take are lost in rounding.
        """
        assert places.dtype == np.int64
        width, side = min(most, self.size), len(matrix)
        padded = width + 3 * PADDING
        room = np.empty(
            64 + 16 * (side + STRETCH) + padded * (40 + matrix.itemsize * (padded + 5)), np.uint8
        )
        real = "float" if matrix.itemsize == 4 else "double"
        self._state[7, 1] = tol
        given = _address(matrix), side, _address(places), _address(room)
        routine = _routine("smo.descend", 7, self._groups, real)
        steps = routine(
            *self._handle, *given, most if most < self.size else 2**20, width, max_steps
        )
        return None if steps < 0 else steps
