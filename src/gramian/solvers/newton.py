"""Damped, inexact Newton steps for any `Loss`. Each step is a rough solve of a `RidgeSystem`.

It minimises sum w_i loss(y_i, f(x_i) + b + offset_i) + alpha ||f||^2 / 2 by iteratively reweighted
least squares (Green, 1984), with the inexact steps of Dembo, Eisenstat and Steihaug (1982). The
curvatures may be stale or only close, so the line search also moves along the last few steps, which
converges as conjugate gradients do (subspace optimisation; Narkiss and Zibulevsky, 2005).

All that is known of each row stays beside it in its shard, and only sums and coefficients travel.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gramian.compiler.spans import spans
from gramian.runtime import Floats, Indices
from gramian.solvers.conjugate import share_done
from gramian.solvers.losses import Loss
from gramian.solvers.moments import target_mean
from gramian.solvers.plan import Plan
from gramian.solvers.ridge.system import RidgeSystem
from gramian.solvers.shards import Batch, added

# For each row and score: the steps that are kept, and the arrays of one step.
BYTES_EACH = 200
_STEPS_KEPT = 5
# The share of its error that a step's linear solve may leave.
_FORCING = 0.3
# The system is made anew when the curvatures have moved by this share of their sum.
_STALE = 0.15
_SEARCH_STEPS, _HALVINGS = 10, 40
_CELLS_AT_ONCE = 2**15

# A value for each row, or a function that finds them from the rows of a shard.
Offset = Floats | float | Callable[[Batch], Floats]


class _Point(NamedTuple):
    """A model, or a step between two. ||f||^2 = coef' dual."""

    coef: Floats
    intercept: Floats
    dual: Floats


class State(NamedTuple):
    """What a shard holds in place of its targets. The derivatives include the rows' weights.

    Attributes:
        moves: How the scores change along each of the steps that are kept.
        factored: The curvatures that the system was made with.
    """

    y: Floats
    scores: Floats
    moves: tuple[Floats, ...] = ()
    gradient: Any = None
    curvature: Any = None
    factored: Any = 0.0


class Newton:
    """It starts from a constant. `system` brings the rows, targets, weights and alpha.

    Attributes:
        point: The `coef` and the `intercept` so far, with a column for each score.
        shards: The rows, each with its `State`.
        system: That of the last step.
    """

    def __init__(self, system: RidgeSystem, loss: Loss, offset: Offset = 0.0) -> None:
        self.system, self.loss = system, loss
        constant = self._constant() if system.intercept else np.zeros(len(loss.mixing))
        zeros = np.zeros((system.size, len(constant)))
        self.point, self._steps = _Point(zeros, constant, zeros), list[_Point]()
        self.shards = system.shards.mapped(_begun, constant, offset)
        if system.intercept and (callable(offset) or np.any(offset)):
            self._propose(zeros, np.ones_like(constant))
            self._search(0)

    def _constant(self) -> Floats:
        return self.loss.link(target_mean(self.system.shards))

    def approach(self, coef: Floats, intercept: Floats) -> None:
        """A warm start: move towards this model, as far as that helps."""
        self._propose(coef - self.point.coef, intercept - self.point.intercept)
        self._search(0)

    def minimise(self, tol: float, max_steps: int) -> Plan:
        """Until a step's length in the norm of the Hessian is `tol` times the objective's root."""
        with self.system.runtime.progress("Solving") as report:
            for count in range(1, max_steps + 1):  # noqa: B007
                objective, stale = self._differentiate()
                self.shards = self.shards.mapped(_refactored) if stale else self.shards
                working = self.shards.mapped(_working_residuals)
                self.system = self.system.over(working) if stale else self.system
                change = self.system.step(working, self.point.coef, _FORCING)
                step = self._propose(change.coef, change.intercept)
                energy = sum(self.shards.each(_energy)) + abs(self._inner(step, step))
                length = np.sqrt(energy / (objective + 1e-300))
                report(share_done(length, tol))
                if converged := bool(length <= tol):
                    self._advance(np.eye(len(self._steps))[0], 1)
                    break
                self._search(_STEPS_KEPT if len(step.intercept) > 1 else 1)
        solver = f"Newton's method with {change.plan.solver}"
        return Plan(solver, change.plan.precision, converged, count)

    @property
    def scores(self) -> Floats:
        """f + b + offset at each row. This and the next two need the rows in this process."""
        return np.asarray(self.shards.whole.targets.scores)

    @property
    def negative_gradient(self) -> Floats:
        """By each row's scores, linearised along the last step.

        After convergence it balances the penalty exactly: it is alpha times f's dual coefficients.
        """
        state: State = self.shards.whole.targets
        return np.asarray(-state.gradient - state.factored[:, None] * state.moves[0])

    def left_out(self, positions: Indices) -> Floats:
        """The scores less each row's own influence: one Newton step towards a fit without it."""
        unexplained = self.system.unexplained(positions).clip(1e-12, 1)
        variances = (1 - unexplained) / (unexplained * self.system.shards.whole.weights[positions])
        influence: Floats = variances[:, None] * self.negative_gradient[positions]
        return np.asarray(self.scores[positions] - influence)

    def laplace(self) -> RidgeSystem:
        """The system weighted by the present curvatures: the Laplace approximation's posterior."""
        return self.system.over(self.shards.mapped(_curved, self.loss))

    def _differentiate(self) -> tuple[float, bool]:
        """The objective, and whether the system is stale."""
        self.shards = self.shards.mapped(_differentiated, self.loss)
        value, moved, total = added(self.shards.each(_totals, self.loss))
        # After a perfect fit, the objective and the steps are both rounding.
        rounding = 1e-18 * total
        penalty = abs(self._inner(self.point, self.point)) / 2
        return abs(value) + penalty + rounding, bool(moved > _STALE * total)

    def _inner(self, a: _Point, b: _Point) -> float:
        return self.system.alpha * float(np.vdot(a.coef, b.dual))

    def _propose(self, coef: Floats, intercept: Floats) -> _Point:
        """Put this step before those that are kept."""
        values, dual = self.system.values(coef)
        self.shards = self.shards.mapped(_with_move, values, intercept)
        self._steps = [_Point(coef, intercept, dual), *self._steps]
        return self._steps[0]

    def _advance(self, lengths: Floats, keep: int) -> None:
        """Move along all steps at once. That move takes the place of the one proposed."""
        parts = zip(*self._steps, strict=True)
        taken = _Point._make(sum(map(np.multiply, lengths, own)) for own in parts)
        self.point = _Point(*map(np.add, self.point, taken))
        self._steps = [taken, *self._steps[1:]][:keep]
        self.shards = self.shards.mapped(_advanced, lengths, keep)

    def _search(self, keep: int) -> None:
        """Advance to the best point that the steps reach, by Newton's method on their lengths."""
        linear = np.array([self._inner(step, self.point) for step in self._steps])
        square = np.array([[self._inner(a, b) for a in self._steps] for b in self._steps])
        square = (square + square.T) / 2

        def objective(lengths: Floats) -> tuple[float, Floats, Floats]:
            value, gradient, hessian = added(self.shards.each(_along, self.loss, lengths))
            penalty = lengths @ (linear + square @ lengths / 2)
            return value + penalty, gradient + linear + square @ lengths, hessian + square

        lengths, gained = np.zeros(len(linear)), 0.0
        value, gradient, hessian = objective(lengths)
        units = 1 / np.sqrt(np.abs(hessian.diagonal()) + np.abs(square.diagonal()) + 1e-300)
        scale = np.outer(units, units)
        convex = np.linalg.eigvalsh(square * scale)[0] > -1e-3
        if not convex:  # An indefinite kernel has no minimum. Short steps find a stationary point.
            lengths[0] = 1 / max(1, *self.shards.each(_largest_move))
        for _ in range(_SEARCH_STEPS * bool(convex)):
            values, axes = np.linalg.eigh(hessian * scale)
            axes = axes[:, values > 1e-6 * values[-1]] * units[:, None]
            move = -axes @ (axes.T @ gradient / values[len(values) - axes.shape[1] :])
            if (gain := -gradient @ move) <= 1e-3 * gained:
                break
            gained += gain
            for _ in range(_HALVINGS):
                with np.errstate(over="ignore", invalid="ignore"):
                    tried = objective(lengths + move)
                # The last steps gain less than the objective's rounding.
                if tried[0] <= value + 0.1 * (gradient @ move) + 1e-12 * abs(value):
                    lengths, (value, gradient, hessian) = lengths + move, tried
                    break
                move /= 2
        self._advance(lengths, keep)


def _changed(batch: Batch, **changes: Any) -> Batch:
    return replace(batch, targets=batch.targets._replace(**changes))


def _begun(batch: Batch, constant: Floats, offset: Offset) -> Batch:
    offsets = np.asarray(offset(batch) if callable(offset) else offset)
    scores = np.tile(constant, (len(batch), 1)) + offsets.reshape(len(np.atleast_1d(offsets)), -1)
    return replace(batch, targets=State(batch.targets, scores))


def _differentiated(batch: Batch, loss: Loss) -> Batch:
    state: State = batch.targets
    gradient, curvature = loss.weighted_derivatives(state.y, state.scores, batch.weights)
    return _changed(batch, gradient=gradient, curvature=curvature)


def _totals(batch: Batch, loss: Loss) -> tuple[float, float, float]:
    state: State = batch.targets
    value = float(batch.weights @ loss.value(state.y, state.scores)[:, 0])
    return value, np.abs(state.curvature - state.factored).sum(), state.curvature.sum()


def _refactored(batch: Batch) -> Batch:
    return _changed(batch, factored=batch.targets.curvature)


def _working_residuals(batch: Batch) -> Batch:
    """The weighted least-squares problem whose solution is the step."""
    state: State = batch.targets
    return replace(batch, targets=-state.gradient / state.factored[:, None], weights=state.factored)


def _curved(batch: Batch, loss: Loss) -> Batch:
    y, scores = batch.targets[:2]
    return replace(batch, targets=scores, weights=batch.weights * loss.curvature(y, scores)[:, 0])


def _with_move(batch: Batch, values: Callable[[Batch], Floats], intercept: Floats) -> Batch:
    move = values(replace(batch, targets=None)) + intercept
    return _changed(batch, moves=(move, *batch.targets.moves))


def _energy(batch: Batch) -> float:
    return float(batch.targets.factored @ np.square(batch.targets.moves[0]).sum(1))


def _largest_move(batch: Batch) -> float:
    return float(np.abs(batch.targets.moves[0]).max())


def _along(batch: Batch, loss: Loss, lengths: Floats) -> list[Any]:
    state: State = batch.targets

    def part(rows: slice) -> tuple[float, Floats, Floats]:
        moves = np.stack([move[rows] for move in state.moves])
        scores = state.scores[rows] + np.tensordot(lengths, moves, 1)
        return loss.along(state.y[rows], scores, batch.weights[rows], moves)

    return added(map(part, spans(len(batch), max(1, _CELLS_AT_ONCE // state.y.shape[1]))))


def _advanced(batch: Batch, lengths: Floats, keep: int) -> Batch:
    state: State = batch.targets
    taken = sum(map(np.multiply, lengths, state.moves))
    return _changed(batch, scores=state.scores + taken, moves=(taken, *state.moves[1:])[:keep])
