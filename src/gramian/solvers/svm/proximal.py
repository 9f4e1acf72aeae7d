"""Newton's method for a `Program` that is too ill-conditioned for SMO, as with unscaled columns.

It is the semismooth Newton method of Niu, Wang, Tang, Wang and Chen, "An efficient algorithm for a
class of large-scale support vector machines exploiting hidden sparsity". Each stage adds
delta |c - centre|^2 / 2 to the objective, which rounds off the hinge in the primal. A Newton step
on that solves for the variables that are free, so its progress does not depend on the matrix's
condition, and a stage ends exactly once a full step changes no variable's status.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.gram import Gram
from gramian.gram.base import EVERY
from gramian.runtime import Floats, Indices
from gramian.solvers.svm.program import Program
from gramian.solvers.svm.sweep import times

_MOST_STEPS, _BISECTIONS = 500, 50
# Each stage's delta is this share of the last one's.
_SHRINKAGE = 0.2
# A system of this size is quick to solve.
_FEW_FREE = 600


class ProximalNewton:
    """The program's point is the centre, and moves only when a stage ends."""

    def __init__(self, gram: Gram, program: Program, target: Floats) -> None:
        self._gram, self._program, self._target = gram, program, target
        self._delta = program.survey() / float(np.median(program.upper - program.lower))
        self._totals, self._offsets = program.sums(), np.array(program.offsets())
        self._groups = program.spread(np.eye(len(self._totals)))
        # The primal's function is K @ coef, and its coefficients need not be feasible.
        self._coef = program.coef.copy()
        self._slopes = program.negative_gradient - self._groups @ self._offsets

    def run(self, tol: float, most_free: int, max_steps: int) -> int:
        """Towards a gap of `tol`. It gives its steps."""
        program, least_delta = self._program, 1e-15 * np.abs(self._gram.diag()).max()
        most_free, steps = min(most_free, max(_FEW_FREE, 2 * program.free_count())), 0
        while program.gap > tol and steps < min(max_steps, _MOST_STEPS):
            if not self._delta > least_delta:  # It would be lost in rounding.
                break
            wanted = self._response(self._slopes)
            (free,) = np.nonzero(self._status(wanted) % 2)
            if len(free) > most_free or self._step(wanted, free):
                self._delta *= _SHRINKAGE
            steps += 1
        return steps

    def _response(self, slopes: Floats) -> Floats:
        """The coefficients that these slopes call for. At a stage's optimum they are `_coef`."""
        program = self._program
        unbounded, threshold = program.coef + slopes / self._delta, program.epsilon / self._delta
        shrunk = unbounded - unbounded.clip(-threshold, threshold)
        return np.asarray(shrunk.clip(program.lower, program.upper))

    def _status(self, coef: Floats) -> Any:
        """Odd between two of the bounds and epsilon's kink at 0, and even on one."""
        program = self._program
        kink = np.sign(coef) if program.epsilon else 1
        return np.where(coef == program.lower, -2, np.where(coef == program.upper, 2, kink))

    def _step(self, wanted: Floats, free: Indices) -> bool:
        """Whether it ended the stage."""
        program, groups, move = self._program, self._groups, wanted - self._coef
        right, move[free] = self._delta * move[free], 0
        matrix = self._delta * np.eye(len(free))
        if len(free):
            right -= times(self._gram, free, move)
            matrix += self._gram.take(free).block()
        # The corner keeps a group with no free variable from making the system singular.
        corner = -1e-9 / self._delta * np.diag(~groups[free].any(0))
        system = np.block([[matrix, groups[free]], [groups[free].T, corner]])
        lack = self._totals - (self._coef + move) @ groups
        move[free], shift = np.split(np.linalg.solve(system, np.r_[right, lack]), [len(free)])
        image = times(self._gram, EVERY, move)
        change = image + groups @ shift
        ended = np.array_equal(
            self._status(self._response(self._slopes - change)), self._status(wanted)
        )
        ended &= np.allclose(corner @ shift, 0, atol=1e-12 * np.abs(wanted).sum())
        length = 1.0 if ended else self._line_search(move, shift, image, change)
        self._coef += length * move
        self._slopes -= length * change
        self._offsets += length * shift
        if ended:
            wanted[free] = self._coef[free].clip(program.lower[free], program.upper[free])
            program.coef[:] = wanted
            program.restore_sums(self._totals)
            program.negative_gradient[:] = self._target - times(self._gram, EVERY, program.coef)
            program.survey()
            self._coef[:] = program.coef
            self._slopes = program.negative_gradient - groups @ self._offsets
        return ended

    def _line_search(self, move: Floats, shift: Floats, image: Floats, change: Floats) -> float:
        """The primal is convex, so bisect for the length at which it starts to rise."""
        low, high = 0.0, 1.0
        for _ in range(_BISECTIONS):
            length = (low + high) / 2
            response = self._response(self._slopes - length * change)
            excess = response @ self._groups - self._totals
            rising = image @ (self._coef + length * move - response) > shift @ excess
            low, high = (low, length) if rising else (length, high)
        return high
