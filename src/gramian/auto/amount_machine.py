"""The machine that an `AutoRegressor` ends with, and the scale that it works on."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gramian.auto import landmarks, simple, target
from gramian.auto.kernel import RIDGE_TOL, box, learn
from gramian.auto.sample import Sample
from gramian.auto.target import Scale
from gramian.auto.validation import Splits, Validated, validate
from gramian.estimators import SVR, KernelRidge
from gramian.learning.search import Found
from gramian.runtime import Floats

# If more than this share of the rows are outliers, the kernel is learned again without them.
_DISTURBING = 0.002
# The support vector tube, as a share of the typical error.
_TUBE = 0.3
_FEWEST_LEFT_OUT = 2


class AmountChoice(NamedTuple):
    """`estimator` is not yet fitted. Targets outside the range `believed` are to be left out."""

    found: Found
    estimator: Any
    scale: Scale
    believed: tuple[float, float]
    sentences: tuple[str, ...]


class _Scaled(NamedTuple):
    """A ridge that is not fitted, on the scale that suits it.

    Attributes:
        error: The typical one in z.
        loss: Minus the Gaussian log likelihood of the validation errors, up to a constant.
    """

    ridge: Any
    checked: Validated
    scale: Scale
    error: float
    loss: float


def choose_machine(sample: Sample, y: Floats, model: str, settings: dict[str, Any]) -> AmountChoice:
    """`y` has the targets of all training rows in this process, and not only the sample's."""
    power = target.evenest_power(y)
    fences = target.fences(y, power)
    scale = Scale.fit(y.clip(*fences), power)
    targets = scale.forward(sample.y.clip(*fences))
    found = learn(sample, targets[:, None])
    low, high = target.believed_range(sample, found, targets, fences)
    if not (inside := (low <= sample.y) & (sample.y <= high)).all():
        sample = sample[inside]
        if inside.mean() < 1 - _DISTURBING:
            found = learn(sample, scale.forward(sample.y)[:, None])

    believed = y[(low <= y) & (y <= high)]
    powers = target.usable_powers(believed) if power != 1 else [1.0]
    scales = [Scale.fit(believed, power) for power in powers]
    targets = np.column_stack([scale.forward(sample.y) for scale in scales])
    splits = Splits.of(sample, len(sample) > _FEWEST_LEFT_OUT)
    sentences: tuple[str, ...] = ()
    rank = settings["rank"]
    settings = settings | {"rank": landmarks.trial_rank(sample, splits, rank)}

    def judged(found: Found) -> _Scaled:
        ridge = KernelRidge(found.alpha, kernel=found.kernel, tol=RIDGE_TOL, **settings)
        return _best_scale(sample, ridge, validate(ridge, sample, targets, splits), scales)

    best = judged(found)
    first = scale.forward(sample.y)
    rival = None if model == "svm" else simple.rival(sample, found, first, splits, settings)
    if rival and (simpler := judged(rival.found)).loss <= best.loss + simple.OPTIMISM:
        found, best, sentences = rival.found, simpler, (*sentences, rival.sentence)
    if simple.LINEAR not in sentences:
        ideal = None if model == "svm" else targets[best.checked.trial.new]
        rank, more = landmarks.choose_landmarks(sample, best.checked.trial, ideal, rank)
        sentences += more
    estimator, scale, error = best.ridge.set_params(rank=rank), best.scale, best.error
    what = target.POWERS[scale.power]
    if model == "svm":
        settings = settings | {"kernel": found.kernel, "rank": rank}
        estimator = SVR(C=box(found) * max(error, 0.01), epsilon=_TUBE * error, **settings)
        sentence = f"Support vector regression on {what} with C={estimator.C:.3g}."
    else:
        name = "Ridge" if simple.LINEAR in sentences else "Kernel ridge"
        sentence = f"{name} regression on {what} with alpha={found.alpha:.3g}."
    extremes = float(believed.min()), float(believed.max())
    return AmountChoice(found, estimator, scale, extremes, (sentence, *sentences))


def _best_scale(sample: Sample, ridge: Any, checked: Validated, scales: list[Scale]) -> _Scaled:
    """The scale with the least squared error in the target's units."""
    trial, rows, scores = checked
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
    truth, unit = sample.y[rows], scales[0].spread
    errors = [
        (scale.corrected(own, truth, weights).backward(own) - truth) / unit
        for scale, own in zip(scales, scores.T, strict=True)
    ]
    squares = np.square(errors) @ weights
    best = int(squares.argmin())
    error = float(np.std(scores[:, best] - trial.targets[rows, best]))
    loss = len(rows) / 2 * float(np.log(squares[best] + np.finfo(float).tiny))
    return _Scaled(ridge, checked, scales[best], error, loss)
