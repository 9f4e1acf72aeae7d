"""Whom an `AutoClassifier` of two classes flags: its threshold, and what that promises."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gramian.auto.calibration import CalibrationSet
from gramian.bounds import Certificate
from gramian.bounds.overlap import merged
from gramian.bounds.scoring import known_classes, some
from gramian.bounds.thresholds import Flagging
from gramian.runtime.arguments import positive, probability

if TYPE_CHECKING:
    from gramian.auto.classifier import AutoClassifier

Model = TypeVar("Model", bound="AutoClassifier")


def thresholded(model: Model, aims: dict[str, float | None], label: Any) -> Model:
    if len(given := [(name, aim) for name, aim in aims.items() if aim is not None]) != 1:
        raise ValueError("Give exactly one of recall=, precision= and cost=.")
    name, aim = given[0]
    aim = positive(name, aim) if name == "cost" else probability(name, aim)
    rule = copy.copy(model)
    rule.positive_, rule._aim = _to_flag(model, label), (name, aim)
    # It was for other predictions, and the held-out rows can back only one claim about these.
    rule.balanced_certificate_ = None
    if name == "cost":
        rule.threshold_ = 1 / (1 + aim)
        rule.certificate_ = measured(rule)
        return rule
    rows = rule._held_out(f"A threshold for a {name}")
    held = _flagging(rule, rows)
    if rows.digests is not None:
        # They become part of the model, and can back no other bound for it.
        rule.training_digests_ = merged(rule.training_digests_, rows.digests)
    if name == "recall":
        rule.threshold_, found = held.for_recall(aim, rule.delta)
    elif rule._out_of_fold is None:
        raise ValueError(
            "A threshold for a precision needs out-of-fold scores of both classes, which this "
            "model did not keep. Fit it again, or use recall= or cost=."
        )
    else:
        pilot = _flagging(rule, rule._out_of_fold)
        rule.threshold_, found = held.for_precision(aim, rule.delta, pilot)
    rule.certificate_ = rule._stated(found)
    return rule


def measured(rule: AutoClassifier) -> Certificate | None:
    """The certificate of a threshold that the held-out rows did not choose."""
    if rule._calibration_set is None or rule.threshold_ is None or rule._aim is None:
        return None
    held, (name, aim) = _flagging(rule, rule._calibration_set), rule._aim
    if name == "cost":
        return rule._stated(held.cost(rule.threshold_, aim, rule.delta))
    measure = held.recall if name == "recall" else held.precision
    return rule._stated(measure(rule.threshold_, rule.delta))


def _to_flag(model: AutoClassifier, label: Any) -> Any:
    classes = known_classes(model)
    if len(classes) != 2:
        raise ValueError(
            f"A threshold is for two classes, and the model has {len(classes)} ({some(classes)}). "
            "Fit it to one class against the rest, or use class_weight or "
            "predict_set(X, per_class=True)."
        )
    label = model.positive_ if label is None else label
    if label is None:
        raise ValueError(f"Say which of {some(classes)} to flag, with positive=.")
    if np.ndim(label) or label not in classes:
        raise ValueError(f"positive={label!r} is not one of the classes, {some(classes)}.")
    return classes[classes.index(label)]


def _flagging(rule: AutoClassifier, rows: CalibrationSet) -> Flagging:
    assert rows.probabilities is not None
    column = known_classes(rule).index(rule.positive_)
    wanted = rows.codes == rule._trained[column]
    return Flagging(rows.probabilities[:, column], wanted, rows.counting(), rule.positive_)
