"""A sum of kernels, fitted one part at a time to what the others leave, for any `Loss`.

This is local scoring (Hastie and Tibshirani, 1986): each visit to a part is a damped Newton step in
that part alone. The parts are the landmarks of all terms together, each random effect, and each
other term's cells. Every term is local in its own way, so each has cells of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from gramian.compiler.spans import spans
from gramian.kernels import Kernel
from gramian.kernels.tracing import summands
from gramian.runtime import Floats, Indices
from gramian.solvers.cells import local
from gramian.solvers.cells.terms import Expansion, Solution, Term
from gramian.solvers.cells.tree import sums_by
from gramian.solvers.losses import Loss, Squared
from gramian.solvers.moments import whitener
from gramian.solvers.shards import Batch, Shards

# The quick parts are visited again while a round lowers the objective by more than this share.
_TOL = 2e-3
_MOST_ROUNDS, _MOST_SWEEPS, _HALVINGS = 30, 4, 30
# When the curvatures have moved by this share of their sum, the landmarks' Hessian is made anew and
# the cells are solved again. Short of that, their first sweep brings nearly all that they can.
_STALE = 0.3
# Cells are not worth solving if all their rows would together move a prediction by less than this
# share of the way to their own mean.
_LEAST_PULL = 0.02
_ROWS_AT_ONCE = 2048


class Backfitting:
    """Of sum w_i loss(y_i, f(x_i) + b + offset_i) + alpha ||f||^2 / 2.

    Args:
        shards: Where the cells are solved. `batch` has all their rows.
        order: A shuffle of the rows.
    """

    def __init__(
        self,
        kernel: Kernel,
        batch: Batch,
        shards: Shards,
        loss: Loss,
        alpha: float,
        intercept: bool,
        offset: Floats | float,
        rank: int,
        order: Indices,
    ) -> None:
        self._batch, self._shards, self._loss, self._alpha = batch, shards, loss, alpha
        y, weights = batch.targets, batch.weights
        self.constant = loss.link(np.average(y, 0, weights)) * intercept
        self.scores = np.zeros((len(batch), 1)) + self.constant + offset
        self._value, self._penalty = self._loss_at(self.scores), 0.0
        noise = alpha / float(self._derivatives()[1].max())
        self.terms = [
            Term(summand, batch.rows, rank, noise, order, batch.runtime)
            for summand in summands(kernel)
        ]
        self._broad = [term for term in self.terms if len(term.landmarks)]
        self._ends = np.cumsum([0, *(len(term.landmarks) for term in self._broad)])
        # The last weight is the intercept's, which is not penalised.
        self._weights = np.zeros((self._ends[-1] + 1, self.scores.shape[1]))
        self._intercept = intercept
        self._factored: Floats = np.zeros(len(batch))

    def minimise(self, size: int) -> int:
        """With cells of `size` rows. Returns the number of sweeps through them."""
        effects = [term for term in self.terms if term.random_effect]
        noise = self._alpha / float(self._derivatives()[1].mean())
        self.solved = cut = [
            term
            for term in self.terms
            if term.columns and not term.random_effect and size > 1
            if size * term.missed > _LEAST_PULL * noise
        ]
        with self._batch.runtime.progress("Solving") as report:
            for term in effects:
                term.cut(size)
            self._settle(effects, _MOST_ROUNDS)
            for term in cut:
                term.cut(size)
            for sweep in range(_MOST_SWEEPS if cut else 0):
                before = self._derivatives()[1]
                for place, term in enumerate(cut):
                    self._visit(term, partial(_of_part, report, place, len(cut)))
                self._settle(effects, 1)
                if not _is_stale(before, self._derivatives()[1]):
                    return sweep + 1
        return _MOST_SWEEPS if cut else 0

    def result(self) -> tuple[list[Expansion], Floats]:
        """Each term's function, and the intercept."""
        own = dict(zip(self._broad, np.split(self._weights, self._ends[1:]), strict=False))
        functions = [term.expansion(own.get(term, self._weights[:0])) for term in self.terms]
        return functions, self.constant + self._weights[-1]

    def _settle(self, effects: list[Term], rounds: int) -> None:
        """The parts that are quick to visit."""
        for _ in range(rounds):
            before = self._value + self._penalty
            self._visit_landmarks()
            for term in effects:
                self._visit(term)
            exact = isinstance(self._loss, Squared) and not effects
            if exact or self._value + self._penalty >= (1 - _TOL) * before:
                return

    def _visit_landmarks(self) -> None:
        gradient, curvature = self._derivatives()
        if _is_stale(self._factored, curvature):
            self._factored, self._inverse = curvature, self._inverse_hessian(curvature)
        grams = [term.gram.take(slice(None), term.landmarks) for term in self._broad]
        pulls = [
            t.whitening.T @ g.rmatmul(gradient) for t, g in zip(self._broad, grams, strict=True)
        ]
        penalised = np.vstack([self._weights[:-1], np.zeros_like(self._weights[:1])])
        pulls.append(gradient.sum(0) * self._intercept)
        step = -self._inverse @ (np.vstack(pulls) + self._alpha * penalised)
        move = np.zeros_like(self.scores) + step[-1]
        for term, gram, own in zip(
            self._broad, grams, np.split(step, self._ends[1:]), strict=False
        ):
            move += gram.matmul(term.whitening @ own)
        linear, square = np.vdot(penalised, step), np.vdot(step[:-1], step[:-1])
        self._weights += self._advance(move, 2 * linear, square) * step

    def _inverse_hessian(self, curvature: Floats) -> Floats:
        dtype = np.result_type(np.float32, *(term.gram.arrays.dtype for term in self._broad))
        whitenings = [
            local.lifted(t.whitening.astype(dtype), t.variance**-0.5) for t in self._broad
        ]
        roots = np.sqrt(curvature / curvature.mean()).astype(dtype)

        def products(rows: slice) -> list[Floats]:
            features = np.full((len(roots[rows]), len(self._weights)), self._intercept, dtype)
            for term, whitening, end in zip(self._broad, whitenings, self._ends[1:], strict=True):
                values = term.gram.take(rows, term.landmarks).dense(dtype)
                features[:, end - len(whitening) : end] = (
                    local.lifted(values, term.variance) @ whitening
                )
            features *= roots[rows, None]
            return [(features.T @ features).astype(np.float64)]

        (hessian,) = self._batch.runtime.total(products, spans(len(roots), _ROWS_AT_ONCE))
        hessian *= curvature.mean()
        # Terms' landmarks overlap, and rounding must not pass for a difference between them.
        ridge = 4 * np.finfo(dtype).eps * hessian.diagonal() + self._alpha
        ridge[-1] -= self._alpha * self._intercept
        units = 1 / np.sqrt(hessian.diagonal() + ridge + 1e-300)
        scaled = (hessian + np.diag(ridge)) * np.outer(units, units)
        root = units[:, None] * whitener(scaled, 0.0, self._batch.runtime)
        return np.asarray(root @ root.T)

    def _visit(self, term: Term, report: Callable[[float], None] = lambda done: None) -> None:
        gradient, curvature = self._derivatives()
        curvature = sums_by(term.point_of, curvature[:, None])[:, 0]
        old, gradient = term.solution, sums_by(term.point_of, gradient)
        noise = np.maximum(self._alpha / curvature, local.LEAST_NOISE * term.variance)
        new = term.solve(old.values - gradient / curvature[:, None], noise, self._shards, report)
        step = Solution(*map(np.subtract, new, old))
        linear, square = 2 * np.sum(old.coef * step.values), np.vdot(step.coef, step.values)
        length = self._advance(step.values[term.point_of], linear, square)
        term.solution = Solution(*(a + length * b for a, b in zip(old, step, strict=True)))

    def _advance(self, move: Floats, linear: float, square: float) -> float:
        """Move the scores as far as helps. A length t adds t (linear + t square) to ||f||^2."""
        for length in 0.5 ** np.arange(_HALVINGS):
            growth = self._alpha * length * (linear + length * square) / 2
            value = self._loss_at(scores := self.scores + length * move)
            if value + growth <= self._value:
                self.scores, self._value, self._penalty = scores, value, self._penalty + growth
                return float(length)
        return 0.0

    def _loss_at(self, scores: Floats) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(
                (self._batch.weights @ self._loss.value(self._batch.targets, scores)).sum()
            )

    def _derivatives(self) -> tuple[Floats, Floats]:
        return self._loss.weighted_derivatives(
            self._batch.targets, self.scores, self._batch.weights
        )


def _is_stale(earlier: Floats, curvature: Floats) -> bool:
    return bool(np.abs(curvature - earlier).sum() > _STALE * curvature.sum())


def _of_part(report: Callable[[float], None], part: int, parts: int, done: float) -> None:
    report((part + done) / parts)
