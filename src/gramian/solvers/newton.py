"""Multinomial logistic regression by damped Newton steps, each a rough solve of a `RidgeSystem`.

It minimises sum w_i (log sum_c exp(s_ic) - s_iy) + alpha ||f||^2 / 2. The scores of the classes
are s = (f + b) @ contrasts(count), so f has one output fewer than there are classes.

All outputs share one system, whose weight for a row is that row's typical curvature. With two
classes that is Newton's method. With more it is only close, so the line search also moves along
the last few steps, which converges as conjugate gradients do.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.linalg

from gramian.compiler.spans import spans
from gramian.runtime import Floats, Indices
from gramian.solvers.conjugate import share_done
from gramian.solvers.plan import Plan
from gramian.solvers.ridge.system import RidgeSystem

# For each row and class: the steps that are kept, and the arrays of one step.
BYTES_EACH = 200
_STEPS_KEPT = 5
# The share of its error that a step's linear solve may leave.
_FORCING = 0.3
# The system is made anew when the weights have moved by this share of their sum.
_STALE = 0.15
# A row's weight is at least its slope over this, so that no row asks for a longer step.
_REACH = 50.0
_LEAST_CURVATURE = 1e-8
_SEARCH_STEPS, _HALVINGS = 10, 40
_CELLS_AT_ONCE = 2**15


def contrasts(count: int) -> Floats:
    """A row for each output. They are orthonormal, except that two classes have the log odds."""
    return np.array([[-0.5, 0.5]]) if count == 2 else np.asarray(scipy.linalg.helmert(count))


class Point(NamedTuple):
    """A model, or a step between two. `scores` is f + b, and ||f||^2 = coef' dual."""

    coef: Floats
    intercept: Floats
    scores: Floats
    dual: Floats

    @classmethod
    def of(cls, system: RidgeSystem, coef: Floats, intercept: Floats) -> Point:
        values, dual = system.values(coef)
        return cls(coef, intercept, values + intercept, dual)


class Optimum(NamedTuple):
    """`forces` is minus the loss's derivative by the scores. `system` is the last step's."""

    point: Point
    forces: Floats
    system: RidgeSystem
    plan: Plan

    def left_out(self, positions: Indices) -> Floats:
        """The scores less each row's own pull on them: one Newton step towards a fit without it."""
        unexplained = self.system.unexplained(positions).clip(1e-12, 1)
        variances = (1 - unexplained) / (unexplained * self.system.shards.whole.weights[positions])
        scores: Floats = self.point.scores[positions] - variances[:, None] * self.forces[positions]
        return scores


@dataclasses.dataclass
class Loss:
    """`indicators` has a column for each class."""

    indicators: Floats
    weights: Floats

    def __post_init__(self) -> None:
        self.contrasts = contrasts(self.indicators.shape[1])
        self._spans = spans(len(self.weights), max(1, _CELLS_AT_ONCE // self.indicators.shape[1]))

    def constant(self) -> Floats:
        """The best scores that are the same for all rows."""
        return np.asarray(np.log(self.weights @ self.indicators) @ np.linalg.pinv(self.contrasts))

    def _softmax(self, scores: Floats, rows: slice) -> tuple[float, Floats]:
        """The loss of these rows, and their probabilities with a row for each class."""
        shares = self.contrasts.T @ scores.T
        shares -= shares.max(0)
        own = np.einsum("ci,ic->i", shares, self.indicators[rows])
        totals = np.exp(shares, out=shares).sum(0)
        return float(self.weights[rows] @ (np.log(totals) - own)), shares / totals

    def slopes(self, scores: Floats) -> tuple[float, Floats, Floats]:
        """The loss, the forces, and each row's curvature."""
        value, p = self._softmax(scores, slice(None))
        errors = self.indicators.T - p
        # The Hessian is H = diag(p) - pp'. tr(H^2) / tr(H) is its one eigenvalue if two classes
        # share the row, and also if all share it equally.
        squares = p * p
        total, variances = squares.sum(0), p - squares
        trace_of_square = (variances**2).sum(0) + (squares * (total - squares)).sum(0)
        curvatures = trace_of_square / (variances.sum(0) + _LEAST_CURVATURE)
        curvatures = np.maximum(curvatures, np.abs(errors).max(0) / _REACH) + _LEAST_CURVATURE
        curvatures *= self.weights * (self.contrasts[0] @ self.contrasts[0])
        return value, (self.contrasts @ errors * self.weights).T, curvatures

    def along(
        self, scores: Floats, steps: list[Floats], lengths: Floats
    ) -> tuple[float, Floats, Floats]:
        """The loss at scores + lengths @ steps, with its gradient and Hessian by the lengths."""
        value, gradient, hessian = 0.0, np.zeros(len(steps)), np.zeros((len(steps),) * 2)
        for rows in self._spans:
            moves, weights = np.stack([step[rows] for step in steps]), self.weights[rows]
            own, p = self._softmax(scores[rows] + np.tensordot(lengths, moves, 1), rows)
            moves = self.contrasts.T @ moves.transpose(0, 2, 1)
            moves -= np.einsum("kci,ci->ki", moves, p)[:, None]
            moves = moves.reshape(len(steps), -1)
            value += own
            gradient -= moves @ (self.indicators[rows].T * weights).ravel()
            hessian += moves * (p * weights).ravel() @ moves.T
        return value, gradient, hessian


def minimise(
    system: RidgeSystem,
    loss: Loss,
    alpha: float,
    size: int,
    start: tuple[Floats, Floats] | None,
    tol: float,
    max_steps: int,
) -> Optimum:
    """The system has `size` coefficients. `start` has some, and an intercept, to try first.

    It stops after a step whose length, in the norm of the Hessian, is `tol` times the root of the
    objective.
    """
    constant = loss.constant() * system.intercept
    zeros, scores = np.zeros((size, len(constant))), np.tile(constant, (len(loss.weights), 1))
    point = Point(zeros, constant, scores, zeros)
    steps: list[Point] = []
    if start is not None:
        point, _ = _search(loss, alpha, point, [Point.of(system, start[0], start[1] - constant)])
    length = np.inf
    with system.runtime.progress("Solving") as report:
        for count in range(1, max_steps + 1):
            value, forces, curvatures = loss.slopes(point.scores)
            weights = system.shards.whole.weights
            if count == 1 or np.abs(curvatures - weights).sum() > _STALE * curvatures.sum():
                system, weights = system.reweighted(curvatures, alpha), curvatures
            change = system.step(forces / weights[:, None], point.coef, _FORCING)
            step = Point.of(system, change.coef, change.intercept)
            energy = weights @ np.square(step.scores).sum(1) + alpha * abs(_inner(step, step))
            length = np.sqrt(energy / (value + alpha * abs(_inner(point, point)) / 2 + 1e-300))
            report(share_done(length, tol))
            if length <= tol:
                # After a whole step, the linearised forces balance the penalty exactly. So over
                # explicit features, they are the rows' coefficients of the very same function.
                point = Point(*map(np.add, point, step))
                forces -= weights[:, None] * step.scores
                break
            point, taken = _search(loss, alpha, point, [step, *steps])
            steps = [taken, *steps][: _STEPS_KEPT if len(constant) > 1 else 1]
        else:
            forces = loss.slopes(point.scores)[1]
    solver = f"Newton's method with {change.plan.solver}"
    plan = Plan(solver, change.plan.precision, bool(length <= tol), count)
    return Optimum(point, forces, system, plan)


def _inner(a: Point, b: Point) -> float:
    return float(np.vdot(a.coef, b.dual))


def _search(loss: Loss, alpha: float, point: Point, steps: list[Point]) -> tuple[Point, Point]:
    """The best point that these steps reach, and the step to it."""
    linear = alpha * np.array([_inner(step, point) for step in steps])
    square = alpha * np.array([[_inner(a, b) for a in steps] for b in steps])
    square, moves = (square + square.T) / 2, [step.scores for step in steps]

    def objective(lengths: Floats) -> tuple[float, Floats, Floats]:
        value, gradient, hessian = loss.along(point.scores, moves, lengths)
        penalty = lengths @ (linear + square @ lengths / 2)
        return value + penalty, gradient + linear + square @ lengths, hessian + square

    lengths, gained = np.zeros(len(steps)), 0.0
    value, gradient, hessian = objective(lengths)
    units = 1 / np.sqrt(np.abs(hessian.diagonal()) + np.abs(square.diagonal()) + 1e-300)
    scale = np.outer(units, units)
    convex = np.linalg.eigvalsh(square * scale)[0] > -1e-3
    if not convex:  # An indefinite kernel has no minimum, but short steps find a stationary point.
        lengths[0] = 1 / max(1, np.abs(moves[0]).max())
    for _ in range(_SEARCH_STEPS * bool(convex)):
        values, axes = np.linalg.eigh(hessian * scale)
        axes = axes[:, values > 1e-6 * values[-1]] * units[:, None]
        move = -axes @ (axes.T @ gradient / values[len(values) - axes.shape[1] :])
        if (gain := -gradient @ move) <= 1e-3 * gained:
            break
        gained += gain
        for _ in range(_HALVINGS):
            tried = objective(lengths + move)
            # The last steps gain less than the objective's rounding.
            if tried[0] <= value + 0.1 * (gradient @ move) + 1e-12 * abs(value):
                lengths, (value, gradient, hessian) = lengths + move, tried
                break
            move /= 2
    taken = Point._make(sum(map(np.multiply, lengths, own)) for own in zip(*steps, strict=True))
    return Point(*map(np.add, point, taken)), taken
