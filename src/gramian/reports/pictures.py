"""The pictures in the report of a fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gramian import plots
from gramian.auto.explain import leading_curves
from gramian.data.words import listed
from gramian.explanation import EffectCurve
from gramian.reports.answer import Picture
from gramian.reports.counts import CountVerdict
from gramian.reports.verdict import Verdict, importance

_CURVES = 3


def pictures(verdict: Verdict) -> Iterator[Picture]:
    model, shares = verdict.model, importance(verdict.model)
    if verdict.positive is not None:
        yield from _of_ranking(verdict)
    elif isinstance(verdict, CountVerdict):
        totals = ([tenth[name] for tenth in verdict.tenths] for name in ("actual", "expected"))
        yield Picture(
            "Does the model tell low risks from high ones?",
            "The held-out rows by tenth of the predicted rate. The steeper the rise, the better "
            "it ranks. The closer the points are to the bars, the fairer its prices.",
            partial(plots.actual_and_expected, *totals),
            height=4.6,
        )
    elif model.certificate_:
        yield Picture(
            f"The {model.certificate_.status}",
            "The bound is above what was observed, because the held-out rows may have been lucky.",
            partial(plots.certificate, model.certificate_, verdict.baseline),
            height=1.9,
            wide=True,
        )
        if len(verdict.X):
            yield from (
                _of_classes(verdict) if hasattr(model, "classes_") else _of_regression(verdict)
            )
    yield Picture(
        "Which columns matter",
        "Each column's share in the model. Columns that say the same thing split their share.",
        partial(plots.importance, list(shares), list(shares.values())),
        height=0.5 + 0.27 * np.clip(len(shares), 5, 15),
        wide=True,
    )
    if curves := [_of_positive(verdict, curve) for curve in leading_curves(model, _CURVES)]:
        yield Picture(
            "How the leading columns matter",
            "The average output as one column changes and the others stay as they are (partial "
            "dependence). It shows what the model does, not what causes what.",
            partial(plots.effects, curves),
            height=3.3,
            wide=True,
            panels=True,
        )


def _of_positive(verdict: Verdict, curve: EffectCurve) -> EffectCurve:
    if verdict.positive is None or curve.values.ndim > 1 or curve.labels == (verdict.positive,):
        return curve
    return replace(curve, values=1 - curve.values, labels=(verdict.positive,))


def _of_ranking(verdict: Verdict) -> Iterator[Picture]:
    label, weights = listed([verdict.positive]), verdict.held.counting().shares()
    arguments = *verdict.ranking, verdict.line
    yield Picture(
        f"How many {label} rows are caught",
        "The gain curve of the held-out rows.",
        partial(plots.gain, *arguments, sample_weight=weights),
        height=3.4,
    )
    yield Picture(
        "How many flags are right",
        "The precision-recall curve: to catch more is to raise more false alarms.",
        partial(plots.precision_recall, *arguments, sample_weight=weights),
    )
    yield _calibration(verdict)


def _of_classes(verdict: Verdict) -> Iterator[Picture]:
    many = len(verdict.model.classes_) > 12
    yield Picture(
        "Which classes are confused",
        "Held-out rows. Those on the diagonal were predicted rightly.",
        partial(plots.confusion, verdict.held.y, verdict.judged.predict(verdict.X)),
        height=7 if many else 3.8,
        wide=many,
    )
    yield _calibration(verdict, many)


def _calibration(verdict: Verdict, wide: bool = False) -> Picture:
    arguments = verdict.held.y, verdict.probabilities, verdict.model.classes_
    return Picture(
        "Can the probabilities be trusted?",
        "Yes, if the bars (95% intervals) cross the dashed line. Large points hold many rows.",
        partial(plots.calibration, *arguments, positive=verdict.positive),
        wide=wide,
    )


def _of_regression(verdict: Verdict) -> Iterator[Picture]:
    model, y = verdict.model, verdict.held.y
    predicted, ends = verdict.judged.predict(verdict.X), verdict.judged.predict_interval(verdict.X)
    yield Picture(
        "The intervals",
        "Held-out rows with their 90% intervals, which widen where the model is less sure.",
        partial(plots.intervals, y, predicted, ends),
        wide=True,
    )
    yield Picture(
        "Do they hold for small and large predictions?",
        "Coverage and median width in each quarter of the held-out rows. Those rows set the "
        "overall size, so look at the differences.",
        partial(plots.coverage, y, predicted, ends),
    )
    yield Picture(
        "The errors",
        "One point for each held-out row, over the band of the bound, which is one for all rows.",
        partial(plots.residuals, y, predicted, model.certificate_.bound),
    )
