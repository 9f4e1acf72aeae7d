"""The machine that an `AutoRegressor` ends with, and the scale that it works on."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gramian.auto import amounts, landmarks, outliers
from gramian.auto.amounts import Scale
from gramian.auto.recipe import RIDGE_TOL, box, given_up, learn
from gramian.auto.sample import Sample
from gramian.auto.validation import Trial, folds
from gramian.estimators import SVR, KernelRidge
from gramian.learning.search import Found
from gramian.runtime import Floats

# If more than this share of the rows are outliers, the kernel is learned again without them.
_DISTURBING = 0.002
# The support vector tube, as a share of the typical error.
_TUBE = 0.3


class Chosen(NamedTuple):
    """`estimator` is not yet fitted. Targets outside the range `believed` are to be left out."""

    found: Found
    estimator: Any
    scale: Scale
    believed: tuple[float, float]
    sentences: tuple[str, ...]


def choose_machine(sample: Sample, y: Floats, model: str, settings: dict[str, Any]) -> Chosen:
    """`y` has the targets of all training rows in this process, and not only the sample's."""
    power = amounts.evenest_power(y)
    fences = outliers.fences(y, power)
    scale = Scale.fit(y.clip(*fences), power)
    targets = scale.forward(sample.y.clip(*fences))
    found = learn(sample, targets[:, None])
    low, high = outliers.believed_range(sample, found, targets, fences)
    if not (inside := (low <= sample.y) & (sample.y <= high)).all():
        sample = sample[inside]
        if inside.mean() < 1 - _DISTURBING:
            found = learn(sample, scale.forward(sample.y)[:, None])

    believed = y[(low <= y) & (y <= high)]
    settings = settings | {"kernel": found.kernel}
    estimator: Any = KernelRidge(found.alpha, tol=RIDGE_TOL, **settings)
    powers = amounts.usable_powers(believed) if power != 1 else [1.0]
    scale, *others = scales = [Scale.fit(believed, power) for power in powers]
    more: tuple[str, ...] = ()
    if others or model == "svm" or landmarks.worth_choosing(sample):
        targets = np.column_stack([scale.forward(sample.y) for scale in scales])
        trials = [Trial.of(estimator, sample, targets, *fold) for fold in folds(sample)]
        scale, error = _best_scale(sample, trials, scales)
        ideal = None if model == "svm" else targets[trials[0].new]
        settings["rank"], more = landmarks.choose_landmarks(sample, trials[0], ideal)
        estimator.set_params(rank=settings["rank"])
    what = amounts.POWERS[scale.power]
    if model == "svm":
        estimator = SVR(C=box(found) * max(error, 0.01), epsilon=_TUBE * error, **settings)
        sentence = f"Support vector regression on {what} with C={estimator.C:.3g}."
    else:
        sentence = f"Ridge regression on {what} with alpha={found.alpha:.3g}."
    extremes = float(believed.min()), float(believed.max())
    return Chosen(found, estimator, scale, extremes, (sentence, *given_up(found), *more))


def _best_scale(sample: Sample, trials: list[Trial], scales: list[Scale]) -> tuple[Scale, float]:
    """The scale with the least squared error in the target's units, and its typical error in z."""
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    new = np.concatenate([trial.new for trial in trials])
    scores, targets = np.concatenate([trial.predicted for trial in trials]), trials[0].targets
    truth, unit = sample.y[new], scales[0].spread
    errors = [
        (scale.corrected(own, truth, weights[new]).backward(own) - truth) / unit
        for scale, own in zip(scales, scores.T, strict=True)
    ]
    best = int((np.square(errors) @ weights[new]).argmin())
    return scales[best], float(np.std(scores[:, best] - targets[new, best]))
