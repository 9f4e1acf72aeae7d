"""The quadratic program behind every support vector machine.

Minimise c'Kc / 2 - target'c + epsilon |c|_1 with lower <= c <= upper, while the sum of c over each
group stays as it starts. With residual = target - Kc, c is optimal when no coefficient gains more
by rising than another of its group loses by falling. The largest such difference is the gap.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gramian.runtime import Floats, Indices

# Beyond the variables, each row of the state has room for a whole vector, and for the notes.
_SPARE = 16


@functools.cache
def _routine(writer: str, arguments: int, *options: Any) -> Callable[..., int]:
    """A function that `writer` writes. LLVM is imported only here, which prediction is spared."""
    from gramian.runtime.native.machine import address_of, host

    module, name = writer.split(".")
    write = getattr(importlib.import_module(f"gramian.solvers.{module}"), name)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * (4 + arguments))
    return prototype(address_of(write, host(), *options))


class Program:
    """The data of the program, and a feasible point that solving moves.

    Attributes:
        split: The first variable of the second group, if there are two.
        found: For each group, the largest gains of rising and of falling, and the sum and the count
            of its free variables' slopes, as of the last `gap` or `descend`.
        handle: Where machine code finds all this.
    """

    def __init__(self, size: int, epsilon: float = 0.0, split: int | None = None) -> None:
        self.size, self.epsilon, self.split = size, epsilon, split
        self._groups = 1 if split is None else 2
        self._state = state = np.zeros((8, size + _SPARE))
        self.residual, self.coef = state[0, :size], state[1, :size]
        self.lower, self.upper = state[2, :size], state[3, :size]
        self.found = state[7, 4 : 4 + 4 * self._groups].reshape(-1, 4)
        state[7, 0] = epsilon
        self.handle = state.ctypes.data, size + _SPARE, split or 0, size

    def take(self, chosen: Indices) -> Program:
        """The program in these variables alone, which must be in ascending order."""
        split = None if self.split is None else int(chosen.searchsorted(self.split))
        part = Program(len(chosen), self.epsilon, split)
        part._state[:4, : len(chosen)] = self._state[:4].take(chosen, axis=1)
        return part

    def gap(self) -> float:
        _routine("selection.survey", 0, self._groups)(*self.handle)
        return self.last_gap()

    def last_gap(self) -> float:
        return float(max(rise + fall for rise, fall, *_ in self.found.tolist()))

    def offsets(self) -> list[float]:
        """Each group's Lagrange multiplier: the slope that its free variables share."""
        offsets = []
        for rise, fall, total, count in self.found.tolist():
            ends = [end for end in (rise, -fall) if math.isfinite(end)]
            offsets.append(total / count if count else sum(ends) / len(ends))
        return offsets

    def active(self) -> np.ndarray:
        """Straight after `gap`, whether each variable is in a pair that would gain by moving."""
        limits = np.repeat(-self.found[:, 1::-1].T, self._sizes(), axis=1)
        rise, fall = self._state[4:6, : self.size] > limits
        movable: np.ndarray = rise | fall
        return movable

    def _sizes(self) -> list[int]:
        return [self.size] if self.split is None else [self.split, self.size - self.split]

    def working_set(self, fresh: int, most: int) -> Indices:
        """Straight after `gap`, the free variables and about `fresh` of the worst violators."""
        _routine("selection.mark_working_set", 2, self._groups)(*self.handle, fresh, most)
        return np.flatnonzero(self._state[6, : self.size] > 0)

    def descend(
        self, matrix: Floats, places: Indices, tol: float, most: int, max_steps: int
    ) -> int | None:
        """Work towards `tol` for a fraction of a second, with working sets of up to `most`.

        Variable k has the row and column places[k] of the square matrix. The result is the pairs
        moved, or None if the steps left to take are lost in rounding.
        """
        from gramian.solvers.smo import room_bytes

        assert matrix.flags.c_contiguous and places.flags.c_contiguous and places.dtype == np.int64
        width, side = min(most, self.size), len(matrix)
        room = np.empty(room_bytes(width, side, matrix.itemsize), np.uint8)
        real = "float" if matrix.dtype == np.float32 else "double"
        self._state[7, 1] = tol
        given = matrix.ctypes.data, side, places.ctypes.data, room.ctypes.data
        routine = _routine("smo.descend", 7, self._groups, real)
        steps = routine(*self.handle, *given, most if most < self.size else 2**20, width, max_steps)
        return None if steps < 0 else steps
