"""The shape of the conformal intervals: how far a row's target may lie from its prediction.

The shape comes from the training rows alone, so held-out rows can size it with a valid guarantee.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from gramian.auto.budget import Budget
from gramian.auto.dispersion import Dispersion
from gramian.auto.forecasting.forecast import Widening
from gramian.auto.sample import Labelled, Sample
from gramian.auto.selection.validation import fold_pairs, trial
from gramian.auto.target import Scale, lowered, raised
from gramian.bounds import conformal_radius
from gramian.data.features import STANDARD
from gramian.data.table import Table
from gramian.estimators import KernelRidge, KernelRidgeCV
from gramian.fitting.solved import Solved
from gramian.fitting.variance import RANK, Variance, low_rank_variance
from gramian.kernels import RBF, Kernel
from gramian.rkhs import Function
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.shards import Batch, Shards

_MOST_ROWS = 4000
# With landmarks, leaving a row out costs the square of their number. This bounds that work.
_MOST_WORK, _FEWEST_ROWS = 4e9, 500
# The sizes of errors are noisy, so their regression is penalised heavily.
_PENALTIES = tuple(np.geomspace(0.03, 100, 8).tolist())
# This share of the median error is added to each, so that a lucky one has a finite logarithm.
_CUSHION = 0.4
# The cushion and the penalty both flatten the regression, so multiples of it are tried.
_STRETCHES = 1.0, 0.7, 1.3, 1.6
# Each side is fitted in so many ranges of the prediction, to miss this share of the rows there.
_RANGES, _ROWS_IN_RANGE, _TAIL = 4, 50, 0.05
# As many rows' worth of belief that the two sides are alike, and that all ranges are.
_SYMMETRY, _EVENNESS = 100, 200
_SHORTEST_SIDE, _NORMAL_WIDTH = 0.1, 3.3
# Ranges may differ by more than this factor only if the chi-squared of their misses passes that.
_LEAP, _BY_CHANCE = 2.0, 11.3
# Predictions that vary by less than this share of the errors have no ranges.
_FLAT = 0.05
# Where this share of the targets lie on the floor, the intervals go down to it.
_ON_FLOOR = 0.25
# Beyond the largest score, errors are taken to fall off as Student's t with so many degrees does.
_TAIL_FREEDOM = 4
# A rule of thumb, from the coverage on eight tables of 25 to 300 rows and 4 to 110 features.
_FOR_KERNEL, _FOR_SHAPE = 0.25, 4.0


@dataclass(frozen=True, eq=False)
class IntervalModel:
    """By default, one width for all rows.

    An interval is an equation on the scale y ** power: it reaches radius * size / steepness to
    either side of the prediction.

    Attributes:
        floor: No interval reaches below this.
        variance: The Gaussian process's, which grows away from the training rows.
        alpha: What a new observation adds to that.
        noise: The logarithm of the factor by which the errors near a row exceed the process's.
        noise_range: What that is kept to. An unbounded kernel would carry it anywhere.
        knots: Predictions, between which the steepness is interpolated.
        below: The steepness of the score below the prediction. With 0, the floor is reached.
        above: That above it.
        widening: What time adds to the size of later rows.
        dispersion: For counts and costs, whose distances are normal scores under this.
    """

    power: float = 1.0
    floor: float = -np.inf
    variance: Variance | None = None
    alpha: float = 0.0
    noise: Function | None = None
    noise_range: tuple[float, float] = (0.0, 0.0)
    knots: tuple[float, ...] = (0.0,)
    below: tuple[float, ...] = (1.0,)
    above: tuple[float, ...] = (1.0,)
    widening: Widening | None = None
    dispersion: Dispersion | None = None

    def sizes(self, rows: Table, runtime: Runtime) -> Floats:
        """Of the errors to be expected at these encoded rows, but for a common factor."""
        sizes: Floats = np.ones(len(rows))
        if self.variance is not None:
            sizes = np.sqrt(self.variance(rows, runtime) + self.alpha)
        if self.noise is not None:
            sizes *= np.exp(self.noise(rows, runtime).clip(*self.noise_range))
        return sizes if self.widening is None else np.hypot(sizes, self.widening(rows))

    def errors(self, y: Floats, predicted: Floats, sizes: Floats) -> Floats:
        """Signed, and in units of `sizes`. A target that no interval can reach gives -inf."""
        with np.errstate(divide="ignore"):
            distances: Floats = raised(y.clip(self.floor), self.power) - raised(
                predicted, self.power
            )
        if self.dispersion:
            distances = self.dispersion.normal_scores(y, predicted)
        return np.where(y < self.floor, -np.inf, distances / sizes)

    def at(self, predicted: Floats, distances: Floats) -> Floats:
        """The targets that lie so far from their predictions."""
        if self.dispersion:
            return self.dispersion.at(predicted, distances)
        return lowered(raised(predicted, self.power) + distances, self.power).clip(self.floor)

    def scores(self, y: Floats, predicted: Floats, sizes: Floats) -> Floats:
        """The least radius at which each row's interval holds its target."""
        errors = self.errors(y, predicted, sizes)
        steepness = np.where(errors < 0, *self._steepness(predicted))
        return np.asarray(np.abs(errors) * np.where(np.isinf(errors), 1, steepness))

    def ends(self, predicted: Floats, sizes: Floats, radius: float) -> Floats:
        """The lower and the upper, as two columns."""
        if np.isinf(radius):
            return np.tile([-np.inf, np.inf], (len(predicted), 1))
        steepness = self._steepness(predicted)
        reach = np.full(steepness.shape, np.inf)
        np.divide(radius * sizes, steepness, out=reach, where=steepness > 0)
        low, high = self.at(predicted, reach * [[-1], [1]])
        # Rounding on the way to the power and back must not move an end past the prediction.
        return np.column_stack([low.clip(self.floor, predicted), high.clip(predicted)])

    def widths(self, predicted: Floats, sizes: Floats) -> Floats:
        """In the target's units, of intervals that hold about nine rows in ten."""
        if self.dispersion:
            return np.asarray(_NORMAL_WIDTH * sizes * self.dispersion.variance(predicted) ** 0.5)
        return np.asarray(np.diff(self.ends(predicted, sizes, 1.0))[:, 0])

    def std_factor(self, y: Floats, predicted: Floats, sizes: Floats) -> float:
        """What turns `widths` into standard deviations, from rows that the model has not seen."""
        widths = self.widths(predicted, sizes)
        usable = np.isfinite(widths) & (widths > 0)
        if not usable.any():
            return 0.0
        # Weighed by the width, so that neither the narrowest rows nor the widest decide it.
        ratios = (y - predicted)[usable] / widths[usable]
        return float(np.sqrt(np.average(ratios**2, weights=widths[usable])))

    def _steepness(self, predicted: Floats) -> Floats:
        return np.array([np.interp(predicted, self.knots, own) for own in (self.below, self.above)])


class Trials(NamedTuple):
    """Encoded training rows, each with what a model that had not seen it made of it.

    Attributes:
        variances: Of a new observation there, by the Gaussian process of that model.
        half: Where rows resemble those of their group, a cut that keeps such rows together.
    """

    rows: Table
    y: Floats
    weights: Floats
    scores: Floats
    variances: Floats
    half: NDArray[np.bool_] | None = None


def left_out(
    shards: Shards,
    solved: Solved,
    scale: Scale,
    alpha: float,
    rank: int | None,
    rng: np.random.Generator,
    budget: Budget,
) -> Trials:
    """From the last fit itself, in closed form."""
    count = int(np.clip(_MOST_WORK / (rank or 1) ** 2, _FEWEST_ROWS, _MOST_ROWS))
    count = _FEWEST_ROWS if budget.late else count
    places = np.sort(rng.choice(shards.size, min(count, shards.size), replace=False))
    batch = shards.take(places)
    unexplained = (1 - solved.leverage(places)).clip(1e-12)
    # Less the row's own noise, alpha / weight, and with that of a row of weight 1.
    variances = alpha * ((1 / unexplained - 1) / batch.weights + 1)
    y = scale.inverse(batch.targets)
    # The way to the scale and back must leave a target on the floor exactly there.
    if scale.power and np.isfinite(scale.floor):
        y[batch.targets <= scale.forward(np.zeros(1))] = 0.0
    return Trials(batch.rows, y, batch.weights, solved.left_out(places), variances)


def out_of_fold(
    sample: Sample, estimator: Any, scale: Scale, alpha: float, budget: Budget
) -> Trials:
    """From the folds, which keep groups apart."""
    weights = sample.counts_of(np.arange(len(sample)))
    targets, parts = scale.forward(sample.y), []
    for seen, new in fold_pairs(sample, budget):
        fitted = trial(estimator, sample.rows[seen], targets[seen], weights[seen])
        shards = Shards(Batch(sample.rows[seen], None, weights[seen], budget.runtime))
        variance = low_rank_variance(fitted.kernel_, shards, alpha, True)
        rows = sample.rows[new]
        parts.append((new, fitted.predict(rows), variance(rows, budget.runtime) + alpha))
    new, scores, variances = map(np.concatenate, zip(*parts, strict=True))
    return _trials(sample[new], scores, variances)


def validated(unseen: Labelled, plain: IntervalModel, runtime: Runtime) -> Trials:
    """From the trial that chose a large fit. One row has no say in the variance of so many."""
    unseen = unseen[:_MOST_ROWS]
    assert unseen.answers is not None
    return _trials(unseen, unseen.answers, plain.sizes(unseen.rows, runtime) ** 2)


def _trials(new: Labelled, scores: Floats, variances: Floats) -> Trials:
    half = None if new.groups is None else new.groups > np.median(np.unique(new.groups))
    return Trials(new.rows, new.y, new.counts_of(np.arange(len(new))), scores, variances, half)


def mean_target(shards: Shards, scale: Scale) -> float:
    """In the target's own units, by weight."""
    total, weight = np.sum(shards.each(_totals, scale), axis=0)
    return float(total / weight)


def _totals(batch: Batch, scale: Scale) -> tuple[float, float]:
    return float(batch.weights @ scale.inverse(batch.targets)), float(batch.weights.sum())


def shaped(
    trials: Trials, scale: Scale, plain: IntervalModel, kernel: Kernel, settings: dict[str, Any]
) -> tuple[IntervalModel, Floats]:
    """The interval model, and the size that it would have given each row without having seen it.

    `plain` has the variance alone. The noise is a function in the space of `kernel`.
    """
    runtime = Runtime.from_options(**settings)
    shape = dataclasses.replace(plain, power=scale.power, floor=scale.floor)
    predicted = scale.backward(trials.scores)
    # The stored variance is the larger one, unless it rests on this very row.
    sizes = np.maximum(shape.sizes(trials.rows, runtime), np.sqrt(trials.variances))
    errors = np.abs(shape.errors(trials.y, predicted, sizes))
    if not errors.any():
        return shape, sizes
    typical = float(np.median(errors) or errors.mean())
    logs = np.log(errors / typical + _CUSHION)
    noise, unseen = _regression(kernel, trials, logs, settings)

    # Leaving out a large target lowers its own prediction. In a flat model that is all the order.
    flat = predicted.std() < _FLAT * (trials.y - predicted).std()
    ranges = 1 if flat else int(np.clip(len(errors) // _ROWS_IN_RANGE, 1, _RANGES))

    def stretched(power: float) -> tuple[IntervalModel, Floats]:
        own = sizes * np.exp(power * unseen)
        signed = shape.errors(trials.y, predicted, own)
        knots, below, above = _sides(signed, predicted, trials.y == scale.floor, ranges)
        sides = dataclasses.replace(shape, knots=knots, below=below, above=above)
        extremes = power * float(unseen.min()), power * float(unseen.max())
        return dataclasses.replace(sides, noise=noise * power, noise_range=extremes), own

    def interval_score(candidate: tuple[IntervalModel, Floats]) -> float:
        low, high = candidate[0].ends(predicted, candidate[1], 1.0).T
        return float(np.mean(high - low + np.abs(trials.y - trials.y.clip(low, high)) / _TAIL))

    return min(map(stretched, _STRETCHES), key=interval_score)


def noise_kernel(learned: Kernel, sample: Sample) -> Kernel:
    """The noise may follow a column that the mean does not, and that `learned` thus ignores."""
    rows = sample.rows[:_FEWEST_ROWS]
    kernel = learned * (1 / float(learned.diag(rows).mean()))
    if numbers := sample.encoder.names(STANDARD):
        kernel = kernel + RBF().on(numbers).resolve(rows)
    return kernel


def _regression(
    kernel: Kernel, trials: Trials, logs: Floats, settings: dict[str, Any]
) -> tuple[Function, Floats]:
    """The function, and its value at each row had it not seen that row, or that row's half."""
    rows, half = trials.rows, trials.half
    settings = settings | {"kernel": kernel, "rank": RANK, "random_state": 0}
    if half is None or not half.any():
        ridge = KernelRidgeCV(_PENALTIES, **settings).fit(rows, logs)
        return ridge.function_, logs - ridge.loo_residuals_
    penalties = _PENALTIES[1::2]
    columns = np.tile(logs[:, None], len(penalties))
    unseen = np.empty_like(columns)
    for new in (half, ~half):
        fitted = trial(KernelRidge(penalties, **settings), rows[~new], columns[~new])
        unseen[new] = fitted.predict(rows[new])
    best = np.square(unseen - columns).sum(axis=0).argmin()
    return trial(KernelRidge(penalties[best], **settings), rows, logs).function_, unseen[:, best]


def _sides(errors: Floats, predicted: Floats, on_floor: Any, count: int) -> list[tuple[float, ...]]:
    """The knots, and the steepness below and above at each: 1 over how far the errors reach."""
    either = float(np.quantile(np.abs(errors), 1 - 2 * _TAIL) or np.abs(errors).max())

    def reaches(rows: Indices | slice, prior: Floats | float, belief: int) -> Floats:
        own = errors[rows]
        found = np.quantile([-own, own], 1 - _TAIL, axis=1).clip(_SHORTEST_SIDE * either)
        return np.asarray((len(own) * found + belief * prior) / (len(own) + belief))

    overall = reaches(slice(None), either, _SYMMETRY)
    ranges = np.array_split(np.argsort(predicted), count)
    found = np.array(
        [reaches(rows, overall, _EVENNESS) if count > 1 else overall for rows in ranges]
    )
    for side, beyond in enumerate((-errors > overall[0], errors > overall[1])):
        # Where a few errors are far out, it is chance which ranges have enough of them to count.
        counts = np.array([beyond[rows].sum() for rows in ranges])
        alike = counts.var() * count <= _BY_CHANCE * counts.mean()
        if alike and found[:, side].max() > _LEAP * found[:, side].min():
            found[:, side] = overall[side]
    table = {}
    for rows, (below, above) in zip(ranges, (1 / found).tolist(), strict=True):
        grounded = on_floor[rows].mean() >= _ON_FLOOR
        table[float(np.median(predicted[rows]))] = 0.0 if grounded else below, above
    return [tuple(table), *zip(*table.values(), strict=True)]


def estimated_radius(scores: Floats, coverage: float) -> float:
    """The conformal radius, extrapolated if the scores are too few for it."""
    if np.isfinite(radius := conformal_radius(scores, coverage)):
        return radius
    reached = len(scores) / (len(scores) + 1)
    wanted, known = stdtrit(_TAIL_FREEDOM, (1 + np.array([coverage, reached])) / 2)
    return float(scores.max() * wanted / known)


def optimism(rows: int, features: int) -> float:
    """How much larger new errors are than left-out ones, which the kernel and shape have seen."""
    return float(1 + _FOR_KERNEL * np.sqrt(min(features / rows, 1)) + _FOR_SHAPE / rows)
