"""Choosing an Auto model's estimator: one routine, for classes and for regression.

A `Task` makes candidates and judges them, `select` decides among them, and `sentences` puts the
winner's record into words.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gramian.auto.budget import Budget
from gramian.auto.sample import Sample
from gramian.auto.selection import cells, landmarks, simple
from gramian.auto.selection.landmarks import Form
from gramian.auto.selection.validation import Folds, Trial, Validated
from gramian.data.table import Table
from gramian.estimators import (
    SVC,
    SVR,
    KernelFDA,
    KernelLogisticRegression,
    KernelRidge,
    KernelRidgeClassifier,
)
from gramian.kernels import Kernel
from gramian.learning.search import Found
from gramian.runtime import Floats

# The solver's error is then far below that of the predictions themselves.
_RIDGE_TOL, _LOGISTIC_TOL = 1e-3, 3e-2
# A larger C changes the fit little, and slows its solver. Where an identifier explains every label,
# the learned penalty is next to 0, and Newton's steps would be lost in rounding.
_LARGEST_BOX, _LARGEST_C = 300.0, 1e5
# Near even odds, the log loss curves a quarter as much as half a squared error does. So C is a few
# times 1 / alpha.
LOGISTIC_MULTIPLE = 3.0


def function_values(estimator: Any, rows: Table) -> Floats:
    """Encoded rows need none of the checks, which would take longer than one row does."""
    return np.asarray(estimator.function_(rows, estimator._runtime()))


def _votes(estimator: Any, rows: Table) -> Floats:
    return np.asarray(estimator.decision_function(rows))


def _discriminants(estimator: Any, rows: Table) -> Floats:
    """Its log odds grow without limit as the training rows' classes become separable."""
    scores = for_each_class(estimator.decision_function(rows))
    scores = scores - scores.mean(axis=1, keepdims=True)
    return np.asarray(scores / (1 + estimator.fisher_ratios_.mean()))


def for_each_class(scores: Floats) -> Floats:
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


class Method(NamedTuple):
    """What an Auto model needs to know of a kind of estimator.

    Attributes:
        title: How `choices_` names it, as a template for `str.format`.
        arguments: Those that match a learned ridge penalty, for so many training rows.
        has_system: Whether a fit leaves a ridge system, for leave-one-out in closed form.
        scores: Of encoded rows, on a scale that changes little with the number of training rows.
    """

    title: str
    arguments: Callable[[float, int], dict[str, float]]
    has_system: bool = True
    scores: Callable[[Any, Table], Floats] = function_values


METHODS: dict[type, Method] = {
    KernelRidge: Method(
        "{kernel}ridge regression on {target} with alpha={0.alpha:.3g}",
        lambda alpha, rows: {"alpha": alpha, "tol": _RIDGE_TOL},
    ),
    SVR: Method(
        "support vector regression on {target} with C={0.C:.3g}",
        lambda alpha, rows: {"C": min(1 / alpha, _LARGEST_BOX)},
        has_system=False,
    ),
    KernelRidgeClassifier: Method(
        "{kernel}ridge regression on {target} with alpha={0.alpha:.3g}",
        lambda alpha, rows: {"alpha": alpha, "tol": _RIDGE_TOL},
    ),
    KernelLogisticRegression: Method(
        "{kernel}logistic regression with C={0.C:.3g}",
        lambda alpha, rows: {"C": min(LOGISTIC_MULTIPLE / alpha, _LARGEST_C), "tol": _LOGISTIC_TOL},
    ),
    SVC: Method(
        "a support vector machine with C={0.C:.3g}",
        lambda alpha, rows: {"C": min(1 / alpha, _LARGEST_BOX)},
        has_system=False,
        scores=_votes,
    ),
    KernelFDA: Method(
        "a Fisher discriminant with alpha={0.alpha:.3g}",
        lambda alpha, rows: {"alpha": alpha / rows, "tol": _RIDGE_TOL},
        has_system=False,
        scores=_discriminants,
    ),
}


def decisions(estimator: Any, rows: Table) -> Floats:
    """A fitted classifier's score for each class."""
    return for_each_class(METHODS[type(estimator)].scores(estimator, rows))


class Options(NamedTuple):
    """What the user's arguments leave to choose from.

    Attributes:
        kernel: The user's, on the features.
        form: The most exact one that the last fit may have.
        remote: Whether that fit is on a cluster.
        settings: The seed and the resources, which every estimator gets.
    """

    model: str
    kernel: Kernel | None
    form: Form
    remote: bool
    settings: dict[str, Any]


@dataclass(frozen=True)
class Candidate:
    """An estimator that is not fitted, and what validation made of it.

    Attributes:
        simpler: How its kernel was simplified from the learned one, if it was.
        link: What turns its scores into answers: a `Calibration` or a `Scale`.
        loss: Minus the log likelihood of the validation rows, up to a constant.
    """

    estimator: Any
    found: Found
    form: Form
    simpler: simple.Kind | None = None
    validated: Validated | None = None
    link: Any = None
    loss: float = np.inf

    @property
    def trial(self) -> Trial:
        assert self.validated is not None
        return self.validated.trial


class Task(ABC):
    """What selection leaves to the kind of target. Making one learns the kernel.

    Attributes:
        sample: The rows that candidates are judged on.
        first: The candidate with the learned kernel.
        targets: What a linear rival is fitted to, or None if no rival is to be tried.
        quicker: The kind of estimator to take if there is no time for the first.
    """

    sample: Sample
    first: Candidate
    folds: Folds
    targets: Floats | None
    quicker: type | None = None

    def __init__(self, sample: Sample, options: Options, budget: Budget) -> None:
        self.sample, self.options, self.budget = sample, options, budget

    def candidate(self, kind: type, found: Found, form: Form) -> Candidate:
        arguments = METHODS[kind].arguments(found.alpha, self.sample.total)
        estimator = kind(
            kernel=found.kernel, **form.arguments, **arguments, **self.options.settings
        )
        return Candidate(estimator, found, form)

    @abstractmethod
    def judged(self, candidate: Candidate) -> Candidate:
        """The same, validated on `folds`, with its link and its loss."""

    def margin(self, loss: float) -> float:
        """By how much a flexible candidate of this loss must beat a plainer one."""
        return simple.OPTIMISM

    def beats(self, flexible: Candidate, plain: Candidate) -> bool:
        return flexible.loss + self.margin(flexible.loss) < plain.loss

    def gain(self, flexible: Candidate, plain: Candidate) -> float:
        """The share of the plainer one's error that the other saves."""
        return (1 - flexible.loss / plain.loss) / 2 if plain.loss else 0.0

    @abstractmethod
    def ideal(self, best: Candidate) -> Floats | None:
        """What its first trial would predict without error, if its scores aim at that."""

    @abstractmethod
    def finished(self, best: Candidate) -> Candidate:
        """The winner, as the last fit takes it."""


def select(task: Task) -> Candidate:
    """The learned kernel or its simpler rival, in the cheapest form that loses nothing."""
    sample, budget, options, first = task.sample, task.budget, task.options, task.first
    if not task.folds.pairs:
        return task.finished(first)
    if sample.dense:
        return task.finished(cells.chosen(task))
    trying = landmarks.for_trials(options.form, sample, task.folds)

    def judged(kind: type, found: Found) -> Candidate:
        return task.judged(task.candidate(kind, found, trying))

    best = judged(kind := type(first.estimator), first.found)
    if task.quicker and not landmarks.in_time(options.form, best.trial, budget):
        # In the time of its Newton steps, one solve can have several times the landmarks.
        budget.give_up("logistic regression was skipped")
        best = judged(kind := task.quicker, first.found)
    if task.targets is not None and options.kernel is None:
        settings = options.settings | {"rank": trying.rank}
        if rival := simple.rival(sample, first.found, task.targets, task.folds, settings, budget):
            simpler = replace(judged(kind, rival.found), simpler=rival.kind)
            best = best if task.beats(best, simpler) else simpler
    form = options.form
    if best.simpler != "linear":
        form = landmarks.cheapest(form, best.trial, task.ideal(best), budget)
    best.estimator.set_params(rank=form.rank)
    return task.finished(replace(best, form=form))


def sentences(chosen: Candidate, target: str, rows: int, budget: Budget) -> tuple[str, ...]:
    """For `choices_`. `target` says what the estimator is fitted to."""
    kernel = "" if chosen.simpler == "linear" else "kernel "
    title = METHODS[type(chosen.estimator)].title
    title = title.format(chosen.estimator, kernel=kernel, target=target)
    said = [f"{title[0].upper()}{title[1:]}."]
    if chosen.simpler:
        said.append(simple.SENTENCES[chosen.simpler])
    if budget.given_up:
        said.append(f"For time_limit, {'; '.join(budget.given_up)}.")
    return *said, chosen.form.sentence(rows)
