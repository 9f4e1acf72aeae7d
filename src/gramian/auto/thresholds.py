"""Whom an `AutoClassifier` of two classes flags: its threshold, and what that promises."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gramian.auto import segments
from gramian.auto.calibration import CalibrationSet
from gramian.bounds import Certificate
from gramian.bounds.overlap import merged
from gramian.bounds.scoring import known_classes, some
from gramian.bounds.segments import Chosen, Segments, unless_too_few
from gramian.bounds.thresholds import Flagging
from gramian.data.cautions import warn
from gramian.data.columns import read_columns
from gramian.data.frames import source_of
from gramian.runtime import Floats
from gramian.runtime.arguments import positive, probability

if TYPE_CHECKING:
    from gramian.auto.classifier import AutoClassifier

ONE_AIM = "Give exactly one of recall=, precision= and cost=."


def aim_of(model: AutoClassifier) -> tuple[str, float] | None:
    """The one of its arguments that sets a threshold, checked."""
    checks = {"recall": probability, "precision": probability, "cost": positive}
    given = [(name, aim) for name in checks if (aim := getattr(model, name)) is not None]
    if len(given) > 1:
        raise ValueError(ONE_AIM)
    if model.by is not None and not given:
        raise ValueError(f"by= is for a threshold. {ONE_AIM} For bounds alone, use certify(by=).")
    return next(((name, checks[name](name, aim)) for name, aim in given), None)


def require_flaggable(classes: list[Any], label: Any) -> None:
    if len(classes) != 2:
        raise ValueError(
            f"A threshold is for two classes, and the model has {len(classes)} ({some(classes)}). "
            "Fit it to one class against the rest, or use class_weight or "
            "predict_set(X, per_class=True)."
        )
    if label is not None and (np.ndim(label) or label not in classes):
        raise ValueError(f"positive={label!r} is not one of the classes, {some(classes)}.")


def choose(rule: AutoClassifier) -> None:
    """Set the threshold that a fitted model's arguments ask for, and its certificate."""
    classes = known_classes(rule)
    label = rule.positive_ if rule.positive is None else rule.positive
    require_flaggable(classes, label)
    if label is None:
        raise ValueError(f"Say which of {some(classes)} to flag, with positive=.")
    rule.positive_, rule._aim = classes[classes.index(label)], aim_of(rule)
    assert rule._aim is not None
    name, aim = rule._aim
    # It was for other predictions, and the held-out rows can back only one claim about these.
    rule.balanced_certificate_, rule.segment_thresholds_ = None, {}
    if name == "cost":
        rule.threshold_ = 1 / (1 + aim)
        rule.certificate_ = measured(rule)
        return
    rows = rule._held_out(f"A threshold for a {name}")
    held = _flagging(rule, rows)
    if rows.digests is not None:
        # They become part of the model, and can back no other bound for it.
        rule.training_digests_ = merged(rule.training_digests_, rows.digests)
    if name == "precision" and rule._out_of_fold is None:
        raise ValueError(
            "A threshold for a precision needs out-of-fold scores of both classes, which this "
            "model did not keep. Fit it again, or use recall= or cost=."
        )

    def search(rows: Flagging, delta: float) -> tuple[float, Certificate]:
        if name == "recall" or rule._out_of_fold is None:
            return rows.for_recall(aim, delta)
        return rows.for_precision(aim, delta, _flagging(rule, rule._out_of_fold))

    if by := _segments(rule, rows):
        found = _choose_for_each(rule, held, by, search)
    else:
        rule.threshold_, found = search(held, rule.delta)
    rule.certificate_ = rule._stated(found)


def _choose_for_each(
    rule: AutoClassifier,
    held: Flagging,
    by: Segments,
    search: Callable[[Flagging, float], tuple[float, Certificate]],
) -> Certificate:
    members, parts, reasons = by.members(), {}, {}
    for name, rows in members.items():
        try:
            rule.segment_thresholds_[name], parts[name] = search(
                held[rows], rule.delta / len(members)
            )
        except ValueError as error:
            reasons[name] = str(error)
    failures = [
        f"No promise where {by.column!r} is {name!r}. {why}" for name, why in reasons.items()
    ]
    if not parts:
        raise ValueError(" ".join(failures[:3]))
    for failure in failures[:3]:
        warn(failure)
    rule.threshold_ = (max if rule.recall is None else min)(rule.segment_thresholds_.values())
    for name, why in reasons.items():
        parts[name] = _measure(rule, held[members[name]], name, rule.delta).without_bound(why)
    promised = parts[next(iter(rule.segment_thresholds_))]
    whole = replace(_overall(rule, held, by), assumptions=promised.assumptions)
    return by.joined(whole, {name: parts[name] for name in members})


def measured(rule: AutoClassifier) -> Certificate | None:
    """The certificate of a threshold that the held-out rows did not choose."""
    if rule._calibration_set is None or rule.threshold_ is None or rule._aim is None:
        return None
    held = _flagging(rule, rule._calibration_set)
    if not (by := _segments(rule, rule._calibration_set)):
        return rule._stated(_measure(rule, held, None, rule.delta))

    def within(rows: Chosen, delta: float) -> Certificate:
        own, name = held[rows], by.names[by.codes[rows.argmax()]]
        found = _measure(rule, own, name, delta)
        judged = {"missed": own.positive, "false_flags": own.scores >= found.details["threshold"]}
        counting = own.counting[judged[found.loss]] if found.loss in judged else own.counting
        return unless_too_few(found, counting, 0.5)

    return rule._stated(by.claimed(_overall(rule, held, by), within))


def of_rows(rule: AutoClassifier, X: Any) -> Floats | float:
    """Each row's threshold."""
    assert rule.threshold_ is not None
    if X is None or not rule.segment_thresholds_:
        return rule.threshold_
    column = segments.column_of(rule, rule.by)
    take = source_of(X, rule.encoder_.columns, [column.name], *rule._reading())[1]
    values = read_columns(take(slice(None)), [column]).column(column.name).tolist()
    names = (segments.name_of(column, value) for value in values)
    return np.array([rule.segment_thresholds_.get(name, rule.threshold_) for name in names])


def _measure(rule: AutoClassifier, rows: Flagging, segment: Any, delta: float) -> Certificate:
    assert rule._aim is not None and rule.threshold_ is not None
    (name, aim), threshold = rule._aim, rule.segment_thresholds_.get(segment, rule.threshold_)
    if name == "cost":
        return rows.cost(threshold, aim, delta)
    return (rows.recall if name == "recall" else rows.precision)(threshold, delta)


def _overall(rule: AutoClassifier, held: Flagging, by: Segments) -> Certificate:
    """What the segments' thresholds do together. A score of 1 passes any threshold."""
    assert rule.threshold_ is not None
    cuts = np.array([rule.segment_thresholds_.get(name, rule.threshold_) for name in by.names])
    flagged = held.scores >= cuts[by.codes]
    return _measure(rule, replace(held, scores=np.where(flagged, 1.0, -1.0)), None, rule.delta)


def _segments(rule: AutoClassifier, rows: CalibrationSet) -> Segments | None:
    if rule.by is None:
        return None
    if (name := segments.column_of(rule, rule.by).name) not in (rows.segments or {}):
        raise ValueError(
            f"The model did not keep its held-out rows' {name!r}, as it does for its main columns "
            f"of few levels. Fit it with by={name!r}."
        )
    return (rows.segments or {})[name]


def _flagging(rule: AutoClassifier, rows: CalibrationSet) -> Flagging:
    assert rows.probabilities is not None
    column = known_classes(rule).index(rule.positive_)
    wanted = rows.codes == rule._trained[column]
    return Flagging(rows.probabilities[:, column], wanted, rows.counting(), rule.positive_)
