"""Targets that take a log link: counts, and costs that are positive or often 0.

The estimator is fitted to rates, y / exposure, with weights in proportion to the exposure.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gramian.auto.budget import Budget
from gramian.auto.sample import Labelled, Sample
from gramian.auto.selection import simple
from gramian.auto.selection.kernel import learn
from gramian.auto.selection.landmarks import Form
from gramian.auto.selection.select import Candidate, Options, Task
from gramian.auto.selection.validation import Folds, validate
from gramian.auto.target import Scale
from gramian.estimators import KernelRidge
from gramian.kernels import Kernel
from gramian.learning.search import Found
from gramian.rkhs import Function
from gramian.runtime import Floats
from gramian.solvers.losses import LOSSES, Tweedie
from gramian.solvers.shards import Batch, Shards

DEVIANCES = {name: loss for name, loss in LOSSES.items() if isinstance(loss, Tweedie)}
# Whole numbers are a count if so many are 0. Where most are, so many of the others must be 1.
_SOME = 0.01
# The zeros that are kept for each row above 0, and at least.
_ZEROS_EACH, _FEWEST_ZEROS = 2, 2000
# Rare events settle no finer detail than this many rows show, and one landmark for so many events.
_MOST_LEARNED_FROM, _EVENTS_EACH, _RANKS = 6000, 12, (256, 512)
# The share of a linear model in the kernel of rare events.
_LINEAR_SHARE = 0.4
# Multiples of the learned penalty, which are tried for as long as they help.
_MULTIPLES = 4.0 ** -np.arange(-1, 5)
# A predicted rate stays within these factors of the mean rate, and of the largest.
_LEAST, _MOST = 1e-9, 10.0
_MOST_CALIBRATED = 4000


def loss_for(asked: Any, model: str, rows: Labelled, held: Labelled) -> str:
    """The name of the loss. The held-out rows are checked, but have no say."""
    names, exposed = ("auto", "squared", *DEVIANCES), rows.exposure is not None
    if not (isinstance(asked, str) and asked in names):
        raise ValueError(f"loss must be one of {names}, not {asked!r}.")
    if asked in DEVIANCES or exposed:
        if asked == "squared" or model == "svm":
            raise ValueError(
                f"An exposure and the losses {tuple(DEVIANCES)} need a log link, which neither "
                "loss='squared' nor model='svm' has."
            )
        DEVIANCES.get(asked, DEVIANCES["poisson"]).check(np.r_[rows.y, held.y])
    if asked != "auto":
        return asked
    y = rows.y
    if not exposed and (model == "svm" or y.min() < 0 or not y.any()):
        return "squared"
    zeros, whole = np.mean(y == 0), not (y % 1).any()
    if zeros >= 0.5:
        return "poisson" if whole and np.mean(y == 1) >= _SOME * (1 - zeros) else "tweedie"
    if exposed:
        return "poisson" if whole else "tweedie" if zeros else "gamma"
    # A score out of 100 that leans to the top has no growing variance.
    return "poisson" if whole and zeros >= _SOME and 2 * y.mean() < y.max() else "squared"


@dataclass(frozen=True)
class LogLink(Scale):
    """A score is the logarithm of a rate. The targets stay as they are, since some may be 0.

    Attributes:
        rate: The mean of the training rows.
    """

    rate: float = 1.0

    @classmethod
    def of(cls) -> LogLink:
        return cls(0.0, 0.0, 1.0, (np.inf, -np.inf), floor=0.0)

    def forward(self, values: Floats) -> Floats:
        return values

    def balanced(self, shards: Shards, function: Function) -> LogLink:
        """With the reach that these encoded rows allow, and right in their total."""
        totals, weights, largest = np.transpose(shards.each(_rates))
        rate = float(totals.sum() / weights.sum())
        low, high = np.log([_LEAST * rate, _MOST * largest.max()]).tolist()
        link = replace(self, reach=(low, high), correction=1.0, rate=rate)
        predicted = sum(shards.each(_predicted_total, link, function))
        return replace(link, correction=float(totals.sum() / predicted))


def _rates(batch: Batch) -> tuple[float, float, float]:
    return float(batch.weights @ batch.targets), batch.weights.sum(), batch.targets.max()


def _predicted_total(batch: Batch, link: LogLink, function: Function) -> float:
    return float(batch.weights @ link.backward(function(batch.rows, batch.runtime)))


class Counts(Task):
    """A candidate's loss is half its deviance, at the best of a few penalties.

    Where nearly all targets are 0, choices are made from the others and a few zeros, drawn in
    proportion to their exposure. In such a case-control sample, the odds that a row is above 0 are
    in proportion to its rate, so the kernel is learned from it as it is. Trials weigh it back.
    """

    def __init__(self, sample: Sample, options: Options, budget: Budget, loss: str) -> None:
        self.loss, power, zero = loss, DEVIANCES[loss].power, sample.y == 0
        rates = sample.per_unit()
        weights = rates.counts_of(np.arange(len(sample)))
        mean = float(np.exp(DEVIANCES[loss].link(np.asarray(np.average(rates.y, weights=weights)))))
        weights, chances = weights / weights.mean(), np.ones(len(sample))
        wanted = max(_FEWEST_ZEROS, _ZEROS_EACH * int((~zero).sum()))
        if rare := zero.sum() > 1.5 * wanted:
            chances[zero] = np.minimum(1, wanted * weights[zero] / weights[zero].sum())
        kept = np.flatnonzero(sample.rng.random(len(sample)) < chances)
        self.rates = replace(rates, weights=weights / chances)[kept]
        self.counts, self.repeats = sample[kept], 1 / chances[kept]
        if rare:
            total = round(sample.total * len(kept) / len(sample))
            sample = replace(self.counts, weights=None, total=total)
            self.targets = np.sqrt(sample.y)
            found = _with_linear(sample, self.targets, options.kernel, budget)
            options = options._replace(form=_for_events(options.form, (~zero).mean(), rates.total))
        else:
            sample, self.targets = self.rates, np.log(rates.y + zero.any() * mean / 2)
            found = learn(sample, self.targets[:, None], options.kernel, budget)
        super().__init__(sample, options, budget)
        # A ridge penalty is set against a curvature of 1 for each row.
        self.curvature = mean ** (2 - power) * float(np.mean(weights[kept] * self.repeats))
        self.dispersion = np.inf
        self.first = self.candidate(KernelRidge, found, options.form)
        folds = Folds.of(sample, budget, len(sample) > 2)
        self.folds = folds._replace(pairs=[p for p in folds.pairs if sample.y[p[0]].any()])

    def candidate(self, kind: type, found: Found, form: Form) -> Candidate:
        made = super().candidate(kind, found, form)
        made.estimator.set_params(loss=self.loss, alpha=found.alpha * self.curvature)
        return replace(made, link=LogLink.of())

    def judged(self, candidate: Candidate) -> Candidate:
        estimator, learned = candidate.estimator, candidate.estimator.alpha
        best = last = None
        for alpha in [learned] if self.sample.dense else (learned * _MULTIPLES).tolist():
            estimator.set_params(alpha=alpha)
            own = self._validated(candidate)
            if best is None or self.beats(own, best):
                best = own
            if self.budget.late or (last and not own.loss < last.loss):
                break
            last = own
        assert best is not None
        estimator.set_params(alpha=best.trial.estimator.alpha)
        return best

    def _validated(self, candidate: Candidate) -> Candidate:
        """The scores that it keeps are rates."""
        found = validate(candidate.estimator, self.rates, self.rates.y, self.folds)
        rows, loss = found.rows, DEVIANCES[self.loss]
        y, weights, top = self.rates.y[rows], self.rates.counts_of(rows), self.rates.y.max()
        scores = found.scores[:, 0] if self.folds.left_out else np.log(found.scores[:, 0])
        scores = scores.clip(*np.log([_LEAST**2 * top, _MOST * top]))
        rates = np.exp(scores)
        squares = weights @ (y - rates) ** 2 / (self.repeats[rows] @ rates**loss.power)
        self.dispersion = min(self.dispersion, float(squares))
        deviance = float(weights @ loss.value(y, scores))
        return replace(candidate, validated=found._replace(scores=rates), loss=deviance)

    def margin(self, loss: float) -> float:
        return simple.OPTIMISM * self.dispersion

    def ideal(self, best: Candidate) -> Floats | None:
        return self.rates.y[best.trial.new, None] if self.sample is self.rates else None

    def finished(self, best: Candidate) -> Candidate:
        return best

    def unseen(self, best: Candidate) -> tuple[Floats, Floats]:
        """The targets of rows that stand for all, and their predictions by models without them."""
        if best.validated is None:
            return self.counts.y, np.full(len(self.counts), self.counts.y.mean())
        _, rows, rates = best.validated
        if np.ptp(repeats := self.repeats[rows]):
            drawn = self.sample.rng.choice(len(rows), _MOST_CALIBRATED, p=repeats / repeats.sum())
            rows, rates = rows[drawn], rates[drawn]
        counts = self.counts[rows]
        return counts.y, rates if counts.exposure is None else rates * counts.exposure


def _with_linear(sample: Sample, targets: Floats, given: Kernel | None, budget: Budget) -> Found:
    """Few events mislead a search into dropping weak effects, which a linear term keeps."""
    few = np.sort(sample.rng.permutation(len(sample))[:_MOST_LEARNED_FROM])
    found = learn(sample[few], targets[few, None], given, budget)
    if given is not None or (linear := simple.linear_kernel(sample)) is None:
        return found
    matrices = [kernel(sample.rows[few[:: len(few) // 200]]) for kernel in (found.kernel, linear)]
    learned, plain = (float(own.diagonal().mean() - own.mean()) for own in matrices)
    weight = _LINEAR_SHARE / (1 - _LINEAR_SHARE) * learned / (plain or 1.0)
    return found._replace(kernel=found.kernel + weight * linear) if weight > 0 else found


def _for_events(ceiling: Form, share: float, rows: int) -> Form:
    rank = int(np.clip(share * rows / _EVENTS_EACH, *_RANKS))
    free = ceiling.reason != "asked" and rank < (ceiling.rank or rows)
    return Form(rank, "events") if free else ceiling
