"""`AutoRegressor`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.auto import amounts
from gramian.auto.amounts import Scale
from gramian.auto.base import AutoModel
from gramian.auto.recipe import RIDGE_TOL, box, learn
from gramian.auto.sample import Sample
from gramian.auto.validation import folds, left_out_predictions, trial
from gramian.data.table import Table
from gramian.estimators import SVR, KernelRidge, inputs
from gramian.estimators.lazy import ScoredRegressor, lazily
from gramian.learning.search import Found
from gramian.runtime import Floats, Indices

# If more than this share of the rows are outliers, the kernel is learned again without them.
_DISTURBING = 0.002
_MOST_JUDGED = 400
# The support vector tube, as a share of the typical error.
_TUBE = 0.3


class AutoRegressor(ScoredRegressor, AutoModel):
    """A regressor for a raw table, with a learned kernel and a bound on its errors.

    Columns may hold numbers, categories, booleans, dates, text and sequences, with gaps. A skewed
    target is fitted as its root or logarithm if that predicts better. Training rows whose target
    is far from the rest, for no reason that the columns show, are left out. The arguments and
    attributes are those of `gramian.auto.base.AutoModel`.

    Examples:
        >>> x = np.linspace(0, 6, 200)[:, None]
        >>> AutoRegressor().fit(x, np.sin(x[:, 0])).predict([[np.pi / 2]]).round(2)
        array([1.])
    """

    _models = ("auto", "ridge", "svm")

    @lazily
    def predict(self, X: Any) -> Floats:
        """The expected target of each row."""
        predicted: Floats = self.scale_.backward(self._in_batches(X, self._scores))
        return predicted

    @lazily
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """The lower and the upper end of an interval for each row, as two columns.

        They hold the true target for at least the share `coverage` of new rows, on average.
        """
        radius = self._radius(coverage)
        ends: Floats = self.predict(X)[:, None] + np.array([-radius, radius])
        return ends

    _read_target = staticmethod(inputs.read_column)

    @staticmethod
    def _telling(y: NDArray[Any]) -> Indices:
        return np.array([y.argmin(), y.argmax()])

    def _tune(self, sample: Sample, y: NDArray[Any], settings: dict[str, Any]) -> Found:
        power = amounts.evenest_power(y)
        fences = amounts.fences(y, power)
        scale = Scale.fit(y.clip(*fences), power)
        targets = scale.forward(sample.y.clip(*fences))
        found = learn(sample, targets[:, None])
        ridge = KernelRidge(found.alpha, kernel=found.kernel, tol=RIDGE_TOL, **settings)
        self.believed_ = _believed(sample, found, targets, fences)
        if not (inside := self._believes(sample.y)).all():
            sample = sample[inside]
            if inside.mean() < 1 - _DISTURBING:
                found = learn(sample, scale.forward(sample.y)[:, None])
                ridge.set_params(alpha=found.alpha, kernel=found.kernel)

        believed = y[self._believes(y)]
        self.believed_ = float(believed.min()), float(believed.max())
        powers = amounts.usable_powers(believed) if power != 1 else [1.0]
        scales = [Scale.fit(believed, power) for power in powers]
        self.scale_, self.estimator_ = scales[0], ridge
        if len(scales) > 1 or self.model == "svm":
            self.scale_, error = _best_scale(sample, ridge, scales)
        what = amounts.POWERS[self.scale_.power]
        if self.model == "svm":
            machine = SVR(C=box(found) * max(error, 0.01), epsilon=_TUBE * error, **settings)
            self.estimator_ = machine.set_params(kernel=found.kernel)
            self.choices_ += (f"Support vector regression on {what} with C={machine.C:.3g}.",)
        else:
            self.choices_ += (f"Ridge regression on {what} with alpha={found.alpha:.3g}.",)
        return found

    def _describe(self, sample: Sample, fitted: int) -> None:
        super()._describe(sample, fitted)
        if count := sample.total - fitted:
            low, high = self.believed_
            self.choices_ += (
                f"Left out {count:,} training row{'s' * (count > 1)} with a target outside "
                f"{low:.4g} to {high:.4g} that the columns do not explain.",
            )

    def _believes(self, y: Floats) -> NDArray[np.bool_]:
        return np.asarray((self.believed_[0] <= y) & (y <= self.believed_[1]))

    def _targets(self, y: NDArray[Any]) -> NDArray[Any]:
        return self.scale_.forward(y)

    def _weights(self, y: NDArray[Any], weights: Floats) -> Floats:
        return weights * self._believes(y)

    def _scores(self, rows: Table) -> Floats:
        return np.asarray(self._fitted_machine().predict(rows))

    def _misfits(self, table: Table, y: NDArray[Any]) -> Floats:
        return np.asarray(np.abs(self.predict(table) - y))


def _believed(
    sample: Sample, found: Found, targets: Floats, fences: tuple[float, float]
) -> tuple[float, float]:
    """The fences, widened for far values that other rows predict. `targets` stop at the fences."""
    far = (sample.y < fences[0]) | (sample.y > fences[1])
    if not far.any():
        return fences
    rows = np.flatnonzero(far)
    rows = np.union1d(
        sample.rng.permutation(rows)[:_MOST_JUDGED],
        rows[[sample.y[rows].argmin(), sample.y[rows].argmax()]],
    )
    predicted = left_out_predictions(found, sample.rows, targets, rows, sample.runtime, sample.rng)
    # Targets are 0 at the median, so this is the share of the way to the fence.
    explained = predicted / targets[rows] > 0.5
    values = sample.y[rows]
    low, high = (
        amounts.farthest_believed(values[side], explained[side], fence)
        for fence, side in zip(fences, (values < fences[0], values > fences[1]), strict=True)
    )
    return low, high


def _best_scale(sample: Sample, ridge: Any, scales: list[Scale]) -> tuple[Scale, float]:
    """The scale with the least squared error in the target's units, and its typical error in z."""
    targets = np.column_stack([scale.forward(sample.y) for scale in scales])
    parts = list(folds(sample))
    new = np.concatenate([new for _, new in parts])
    scores = np.concatenate(
        [trial(ridge, sample.rows[s], targets[s]).predict(sample.rows[n]) for s, n in parts]
    ).reshape(len(new), -1)
    truth, unit = sample.y[new], scales[0].spread
    scales = [scale.corrected(own, truth) for scale, own in zip(scales, scores.T, strict=True)]
    errors = [(s.backward(own) - truth) / unit for s, own in zip(scales, scores.T, strict=True)]
    best = int(np.square(errors).sum(axis=1).argmin())
    return scales[best], float(np.std(scores[:, best] - targets[new, best]))
