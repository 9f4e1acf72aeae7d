"""The five support vector machines, each as a case of the one quadratic program.

Each takes the symmetric Gram of its rows. The largest size of a coefficient, its `box`, is C
times the row's weight, or the weight alone where nu takes the place of C. The cases, and
how nu's are started and scaled, follow Chang and Lin, "LIBSVM: a library for support vector
machines" (2011).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gramian.gram import Gram
from gramian.runtime import Floats
from gramian.solvers.svm.program import Program
from gramian.solvers.svm.qp import ROUNDING_SHARE, Stopping, WorkingSetSolver

# The narrowest margin, relative to the largest k(x, x), that float64 can still resolve.
_NARROWEST_MARGIN = 1e-9
# The same for a tolerance, relative to the range of the targets.
_FINEST_TOLERANCE = 1e-12


class Dual(NamedTuple):
    """f = K @ coef + intercept, and how solving went.

    Attributes:
        single: Whether the solver ended on float32 tiles.
        rounding: The error that float32 tiles cause in f, as a share of the tolerance.
    """

    coef: Floats
    intercept: float
    converged: bool
    steps: int
    single: bool
    rounding: float


def classify(
    gram: Gram, signs: Floats, weights: Floats, Cs: Sequence[float], stop: Stopping
) -> list[Dual]:
    """One SVM for each C in `Cs`, which ascend."""
    ends = signs * (weights * _first(Cs))
    solver = _solver(gram, signs, 0.0, np.minimum(ends, 0), np.maximum(ends, 0), stop)
    fault = "the kernel cannot separate the classes"
    return list(_path(solver, Cs, stop.tol, 1.0, fault))


def regress(
    gram: Gram, y: Floats, weights: Floats, epsilon: float, Cs: Sequence[float], stop: Stopping
) -> list[Dual]:
    """Likewise."""
    centre, spread, tol = _centre_spread_and_tolerance(y, stop)
    box = weights * _first(Cs)
    solver = _solver(gram, y - centre, 0.0, -box, box, stop, epsilon=epsilon)
    fault = "no function of the kernel comes within epsilon of every target"
    path = _path(solver, Cs, tol, spread, fault)
    return [dual._replace(intercept=dual.intercept + centre) for dual in path]


def _first(Cs: Sequence[float]) -> float:
    return Cs[0] if Cs[0] < math.inf else 1.0


def _path(
    solver: WorkingSetSolver, Cs: Sequence[float], tol: float, spread: float, fault: str
) -> Iterator[Dual]:
    """Each solution starts from the last. The solver has the bounds of the first."""
    for last, C in itertools.pairwise([Cs[0], *Cs]):
        if math.isinf(C):
            yield _without_slack(solver, tol, spread, fault)
            return
        if last != C:
            solver.scale(C / last)
        yield _dual(solver, solver.run(tol), tol)


def _without_slack(solver: WorkingSetSolver, tol: float, spread: float, fault: str) -> Dual:
    """A solution that leaves every coefficient inside its bounds also solves every larger C."""
    program, steps = solver.program, 0
    natural = spread / (float(np.abs(solver.gram.diag()).max()) or 1.0)
    # With no slack to pay for, the rows' weights have no say.
    program.lower[:], program.upper[:] = (
        -natural * (program.lower < 0),
        natural * (program.upper > 0),
    )
    for _ in range(round(-math.log10(_NARROWEST_MARGIN)) + 1):
        solver.scale(10)
        dual = _dual(solver, solver.run(tol), tol)
        steps += dual.steps
        held = np.abs(program.coef) >= np.maximum(program.upper, -program.lower)
        if not (dual.converged and held.any()):
            return dual._replace(steps=steps)
    raise ValueError(
        f"C=inf allows no row any slack, but {fault}, as far as rounding lets that be known. "
        "Give a finite C."
    )


def regress_nu(gram: Gram, y: Floats, box: Floats, nu: float, stop: Stopping) -> Dual:
    """Each row comes twice, once for either side of the tube, whose width is a multiplier."""
    centre, spread, tol = _centre_spread_and_tolerance(y, stop)
    size, zeros = len(y), 0 * box
    order, total = np.argsort(y, kind="stable"), nu * box.sum() / 2
    # These coefficients start at the size of C, and must cancel to within the tolerance.
    if np.ptp(y) and tol < 1e-16 * box.max() * np.abs(gram.diag()).max():
        raise ValueError(
            f"The scale of y, whose range is {spread:.3g}, is lost in rounding beside "
            f"C={box.max():g} and the kernel's values. Standardise y and the columns, or lower C."
        )
    start = np.r_[_filled(box, total, order[::-1]), -_filled(box, total, order)]
    twice = np.tile(np.arange(size), 2)
    lower, upper = np.r_[zeros, -box], np.r_[box, zeros]
    solver = _solver(gram.take(twice), (y - centre)[twice], start, lower, upper, stop, split=size)
    dual = _dual(solver, solver.run(tol), tol)
    coef = dual.coef[:size] + dual.coef[size:]
    return dual._replace(coef=coef, intercept=dual.intercept + centre)


def classify_nu(gram: Gram, signs: Floats, box: Floats, nu: float, stop: Stopping) -> Dual:
    """Rows of one sign must come before all rows of the other."""
    split, total = int(np.argmax(signs != signs[0])), nu * box.sum() / 2
    start = signs * np.r_[_filled(box[:split], total), _filled(box[split:], total)]
    ends = signs * box
    solver = _solver(
        gram, 0 * box, start, np.minimum(ends, 0), np.maximum(ends, 0), stop, split=split
    )
    # The function is divided by its margin at the end, and so is the error that solving leaves.
    narrowest = _NARROWEST_MARGIN * float(np.abs(gram.diag()).max() * box.max()) or 1e-300
    scale = min(1.0, total)
    while True:
        converged = solver.run(stop.tol * scale)
        first, second = solver.program.offsets()
        margin = float(signs[0]) * (second - first) / 2
        if not converged or margin >= scale / 2 or scale <= narrowest:
            break
        scale = max(margin, scale / 100, narrowest)
    dual = _dual(solver, converged and margin > narrowest, stop.tol * scale)
    margin = max(margin, narrowest)
    return dual._replace(coef=dual.coef / margin, intercept=dual.intercept / margin)


def enclose(gram: Gram, box: Floats, nu: float, stop: Stopping) -> Dual:
    """The one-class SVM. Only rows at their bound, a share nu at most, get f < 0."""
    total = nu * box.sum()
    tol = stop.tol * min(1.0, total * float(np.abs(gram.diag()).max()) or 1.0)
    solver = _solver(gram, 0 * box, _filled(box, total), 0 * box, box, stop)
    dual = _dual(solver, solver.run(tol), tol)
    top, bottom = solver.program.groups[0].top_rise, -solver.program.groups[0].top_fall
    slack = tol * (2 * ROUNDING_SHARE if dual.single else 1e-3)
    intercept = bottom if nu == 1 else max(top, dual.intercept) + slack
    return dual._replace(intercept=float(intercept), rounding=dual.rounding * 4)


def _centre_spread_and_tolerance(y: Floats, stop: Stopping) -> tuple[float, float, float]:
    """The tolerance is in the units of y, so it tightens where y barely varies."""
    spread = float(np.ptp(y))
    centre, spread = float(y.min()) + spread / 2, spread or 1.0
    finest = min(stop.tol, _FINEST_TOLERANCE) * spread
    return centre, spread, max(stop.tol * min(1.0, spread), finest)


def _filled(box: Floats, total: float, order: np.ndarray | slice = slice(None)) -> Floats:
    """Coefficients that sum to `total`: the first ones in `order` are as large as they may be."""
    coef, sizes = np.empty_like(box), box[order]
    coef[order] = np.clip(total - (np.cumsum(sizes) - sizes), 0, sizes)
    return coef


def _solver(
    gram: Gram,
    target: Floats,
    start: Floats | float,
    lower: Floats,
    upper: Floats,
    stop: Stopping,
    *,
    epsilon: float = 0.0,
    split: int | None = None,
) -> WorkingSetSolver:
    program = Program(len(target), epsilon, split)
    program.coef[:], program.lower[:], program.upper[:] = start, lower, upper
    return WorkingSetSolver(gram, program, target, stop)


def _dual(solver: WorkingSetSolver, converged: bool, tol: float) -> Dual:
    offsets, single = solver.program.offsets(), solver.gram.arrays.single
    intercept = sum(offsets) / len(offsets)
    coef = solver.program.coef.copy()
    return Dual(coef, intercept, converged, solver.steps, single, solver.rounding / tol)
