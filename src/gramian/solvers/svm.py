"""The five support vector machines, each as a case of the one quadratic program.

Each takes the symmetric Gram of its rows. `box` is the largest size of each coefficient: C times
the row's weight, or the weight alone where nu takes the place of C.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramian.gram import Gram
from gramian.runtime import Floats
from gramian.solvers.qp import ROUNDING_SHARE, Program, Search

# The narrowest margin, relative to the largest k(x, x), that float64 can still resolve.
_NARROWEST_MARGIN = 1e-9


@dataclass(frozen=True)
class Stopping:
    tol: float
    max_steps: int | None = None
    report: Callable[[float], None] = lambda fraction: None


class Machine(NamedTuple):
    """f = K @ coef + intercept, and how the search for it went.

    Attributes:
        single: Whether the search ended on float32 tiles.
        rounding: The error that float32 tiles cause in f, as a share of the tolerance.
    """

    coef: Floats
    intercept: float
    converged: bool
    steps: int
    single: bool
    rounding: float


def classify(gram: Gram, signs: Floats, box: Floats, stop: Stopping) -> Machine:
    ends = signs * box
    search = _search(gram, signs, 0 * box, np.minimum(ends, 0), np.maximum(ends, 0), stop)
    return _machine(search, search.run(stop.tol), stop.tol)


def regress(gram: Gram, y: Floats, box: Floats, epsilon: float, stop: Stopping) -> Machine:
    centre, tol = _centre_and_tolerance(y, stop)
    search = _search(gram, y - centre, 0 * box, -box, box, stop, epsilon=epsilon)
    machine = _machine(search, search.run(tol), tol)
    return machine._replace(intercept=machine.intercept + centre)


def regress_nu(gram: Gram, y: Floats, box: Floats, nu: float, stop: Stopping) -> Machine:
    """Each row comes twice, once for either side of the tube, whose width is a multiplier."""
    centre, tol = _centre_and_tolerance(y, stop)
    size, zeros = len(y), 0 * box
    order, total = np.argsort(y, kind="stable"), nu * box.sum() / 2
    start = np.r_[_filled(box, total, order[::-1]), -_filled(box, total, order)]
    twice = np.tile(np.arange(size), 2)
    lower, upper = np.r_[zeros, -box], np.r_[box, zeros]
    search = _search(gram.take(twice), (y - centre)[twice], start, lower, upper, stop, split=size)
    machine = _machine(search, search.run(tol), tol)
    coef = machine.coef[:size] + machine.coef[size:]
    return machine._replace(coef=coef, intercept=machine.intercept + centre)


def classify_nu(gram: Gram, signs: Floats, box: Floats, nu: float, stop: Stopping) -> Machine:
    """Rows of one sign must come before all rows of the other."""
    split, total = int(np.argmax(signs != signs[0])), nu * box.sum() / 2
    start = signs * np.r_[_filled(box[:split], total), _filled(box[split:], total)]
    ends = signs * box
    search = _search(
        gram, 0 * box, start, np.minimum(ends, 0), np.maximum(ends, 0), stop, split=split
    )
    # The function is divided by its margin at the end, and so is the error that the search leaves.
    narrowest = _NARROWEST_MARGIN * float(np.abs(gram.diag()).max() * box.max()) or 1e-300
    scale = min(1.0, total)
    while True:
        converged = search.run(stop.tol * scale)
        first, second = search.program.offsets()
        margin = float(signs[0]) * (second - first) / 2
        if not converged or margin >= scale / 2 or scale <= narrowest:
            break
        scale = max(margin, scale / 100, narrowest)
    machine = _machine(search, converged and margin > narrowest, stop.tol * scale)
    margin = max(margin, narrowest)
    return machine._replace(coef=machine.coef / margin, intercept=machine.intercept / margin)


def enclose(gram: Gram, box: Floats, nu: float, stop: Stopping) -> Machine:
    """The one-class machine. Only rows at their bound, a share nu at most, get f < 0."""
    total = nu * box.sum()
    tol = stop.tol * min(1.0, total * float(np.abs(gram.diag()).max()) or 1.0)
    search = _search(gram, 0 * box, _filled(box, total), 0 * box, box, stop)
    machine = _machine(search, search.run(tol), tol)
    top, bottom = search.program.slopes()[1][0]
    slack = tol * (2 * ROUNDING_SHARE if machine.single else 1e-3)
    intercept = bottom if nu == 1 else max(top, machine.intercept) + slack
    return machine._replace(intercept=float(intercept), rounding=machine.rounding * 4)


def _centre_and_tolerance(y: Floats, stop: Stopping) -> tuple[float, float]:
    """The tolerance is in the units of y, so it tightens where y barely varies."""
    spread = float(np.ptp(y))
    return float(y.min()) + spread / 2, stop.tol * min(1.0, spread or 1.0)


def _filled(box: Floats, total: float, order: np.ndarray | slice = slice(None)) -> Floats:
    """Coefficients that sum to `total`: the first ones in `order` are as large as they may be."""
    coef, sizes = np.empty_like(box), box[order]
    coef[order] = np.clip(total - (np.cumsum(sizes) - sizes), 0, sizes)
    return coef


def _search(
    gram: Gram,
    target: Floats,
    start: Floats,
    lower: Floats,
    upper: Floats,
    stop: Stopping,
    *,
    epsilon: float = 0.0,
    split: int | None = None,
) -> Search:
    edges = np.array([0, len(start)] if split is None else [0, split, len(start)], np.intp)
    program = Program(target, start, lower, upper, edges, float(epsilon))
    return Search(gram, program, stop.max_steps, stop.report)


def _machine(search: Search, converged: bool, tol: float) -> Machine:
    offsets, single = search.program.offsets(), search.gram.arrays.single
    intercept = sum(offsets) / len(offsets)
    coef = search.program.coef
    return Machine(coef, intercept, converged, search.steps, single, search.rounding / tol)
