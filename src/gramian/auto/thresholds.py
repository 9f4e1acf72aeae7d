"""Whom an `AutoClassifier` of two classes flags: its threshold, and what that promises."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gramian.auto.calibration import CalibrationSet
from gramian.bounds import Certificate
from gramian.bounds.overlap import merged
from gramian.bounds.scoring import known_classes, some
from gramian.bounds.thresholds import Flagging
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
    rule.balanced_certificate_ = None
    if name == "cost":
        rule.threshold_ = 1 / (1 + aim)
        rule.certificate_ = measured(rule)
        return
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


def measured(rule: AutoClassifier) -> Certificate | None:
    """The certificate of a threshold that the held-out rows did not choose."""
    if rule._calibration_set is None or rule.threshold_ is None or rule._aim is None:
        return None
    held, (name, aim) = _flagging(rule, rule._calibration_set), rule._aim
    if name == "cost":
        return rule._stated(held.cost(rule.threshold_, aim, rule.delta))
    measure = held.recall if name == "recall" else held.precision
    return rule._stated(measure(rule.threshold_, rule.delta))


def _flagging(rule: AutoClassifier, rows: CalibrationSet) -> Flagging:
    assert rows.probabilities is not None
    column = known_classes(rule).index(rule.positive_)
    wanted = rows.codes == rule._trained[column]
    return Flagging(rows.probabilities[:, column], wanted, rows.counting(), rule.positive_)
