"""Certificates from rows that the model has never seen. They need nothing of the model."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.bounds.certificate import Certificate
from gramian.bounds.checks import group_codes, group_means
from gramian.bounds.conformal import conformal_radius
from gramian.bounds.diagonal import largest_diagonal, never_negative
from gramian.bounds.overlap import inspect_rows, row_digests
from gramian.bounds.scoring import absolute_errors, aligned, mistakes, predicted_labels
from gramian.bounds.tails import betting_bound, clopper_pearson, refit_bound
from gramian.runtime import Indices

_UNSEEN = (
    "The held-out rows played no part in making the model: not in scaling, choosing columns, "
    "tuning or picking among models, here or in any earlier step."
)
_RANDOM_ROWS = (
    "The held-out rows and new rows are independent draws from one distribution: no drift, time "
    "order, copied rows, or class mix set by sampling or stratifying."
)
_RANDOM_GROUPS = (
    "The held-out groups and new groups are independent draws from one distribution, and no group "
    "has rows in training. The bound is for a random row of a new group."
)
_RANDOM_WITHIN_CLASS = (
    "Within each class, the held-out rows and new rows are independent draws from one "
    "distribution. The class mix may differ."
)
_CLASS_IN_GROUP = "A class's bound is for a random row of that class, in a new group that has one."
_FIXED_CLIP = "The cap was chosen without looking at the held-out rows."
# Far enough up to name the caller of `certify`.
_CALLER = 4


@dataclass(frozen=True)
class HeldOut:
    """A model with rows that it has not seen. Each public method makes one kind of certificate."""

    model: Any
    X: Any
    y: Any
    delta: float
    groups: Any

    def error(self) -> Certificate:
        wrong, _, alarms = mistakes(self.model, self.X, self.y)
        return self._finish(_rate(wrong, self.delta, self._codes(len(wrong))), alarms)

    def false_alarms(self) -> Certificate:
        flagged = np.asarray(self.model.predict(self.X)) == -1
        rate = _rate(flagged, self.delta, self._codes(len(flagged)))
        return self._finish(dataclasses.replace(rate, loss="false_alarms"))

    def per_class(self) -> Certificate:
        wrong, truth, alarms = mistakes(self.model, self.X, self.y)
        if truth.shape[1] > 1 or not hasattr(self.model, "classes_"):
            raise ValueError("Per-class bounds need one target, and a model with classes_.")
        # The classes are the model's, since their number must not depend on the held-out rows.
        classes = np.asarray(self.model.classes_).tolist()
        positions = {label: position for position, label in enumerate(classes)}
        of_row = np.array([positions.get(label, -1) for label in truth[:, 0]])
        codes, share = self._codes(len(wrong)), self.delta / len(classes)
        parts = {}
        for position, label in enumerate(classes):
            members = of_row == position
            part = _rate(wrong[members], share, None if codes is None else codes[members])
            parts[label] = dataclasses.replace(part, method="per_class")
        bound = float(np.mean([part.bound for part in parts.values()]))
        observed = float(np.mean([part.observed for part in parts.values() if part.rows]))
        sampling = [_RANDOM_WITHIN_CLASS] if codes is None else [_RANDOM_GROUPS, _CLASS_IN_GROUP]
        certificate = Certificate(
            bound,
            observed,
            int((of_row >= 0).sum()),
            self.delta,
            "per_class",
            (*sampling, _UNSEEN),
            "balanced_error",
            vacuous=bound >= 1,
            details=_group_count(codes),
            per_class=parts,
        )
        left_out = [alarm.replace("count as errors", "are left out") for alarm in alarms]
        return self._finish(certificate, left_out)

    def refit(self, refitted: Any, unlabelled: Any) -> Certificate:
        """A bound for `refitted`, which may have been trained on the held-out rows."""
        wrong, _, alarms = mistakes(self.model, self.X, self.y)
        before, after = aligned(
            predicted_labels(self.model, unlabelled), predicted_labels(refitted, unlabelled)
        )
        counts = {
            "errors": int(wrong.sum()),
            "disagreements": int((before != after).any(axis=1).sum()),
            "unlabelled": len(before),
        }
        bound = refit_bound(rows=len(wrong), delta=self.delta, **counts)
        fresh = (
            "The unlabelled rows are further independent draws that neither model has seen in any "
            "way. Only the refit may have seen the held-out rows."
        )
        certificate = Certificate(
            bound,
            float(wrong.mean()),
            len(wrong),
            self.delta,
            "refit",
            (_RANDOM_ROWS, _UNSEEN.replace("the model", "the reference model"), fresh),
            vacuous=bound >= 1,
            details=dict(counts),
        )
        seen = inspect_rows(refitted, unlabelled, "unlabelled")[0]
        held_out = row_digests(self.X)
        if not seen and len(held_out) and np.array_equal(held_out, row_digests(unlabelled)):
            seen = ["This certificate is not valid: the unlabelled rows are the held-out rows."]
        return self._finish(certificate, alarms + seen)

    def absolute_error(self, coverage: float) -> Certificate:
        errors = absolute_errors(self.model, self.X, self.y)
        scores, codes = errors.max(axis=1), self._codes(len(errors))
        bound = conformal_radius(scores, coverage, self.delta, groups=codes)
        weights = None if codes is None else 1 / np.bincount(codes)[codes]
        observed = np.quantile(scores, coverage, method="inverted_cdf", weights=weights)
        average = "Coverage is an average over rows, and is not promised for any particular row."
        certificate = Certificate(
            bound,
            float(observed),
            len(scores),
            self.delta,
            assumptions=(*_assumptions(codes), average),
            loss="absolute_error",
            coverage=coverage,
            vacuous=math.isinf(bound),
            notes=_worst_target(errors),
            details=_group_count(codes),
        )
        return self._finish(certificate)

    def clipped_rmse(self, clip: float) -> Certificate:
        errors = absolute_errors(self.model, self.X, self.y)
        losses = np.minimum(errors.max(axis=1) / clip, 1) ** 2
        unit = _mean(losses, self.delta, self._codes(len(losses)))
        certificate = dataclasses.replace(
            unit,
            bound=clip * math.sqrt(unit.bound),
            observed=clip * math.sqrt(unit.observed),
            method="clipped",
            assumptions=(*unit.assumptions, _FIXED_CLIP),
            loss="clipped_rmse",
            notes=_worst_target(errors),
            details=unit.details | {"clip": clip},
        )
        return self._finish(certificate)

    def residual(self, clip: float | None) -> Certificate:
        residuals = np.asarray(self.model.residual(self.X), dtype=np.float64)
        limit = _largest_residual(self.model) if clip is None else clip
        unit = _mean(np.clip(residuals / limit, 0, 1), self.delta, self._codes(len(residuals)))
        certificate = dataclasses.replace(
            unit,
            bound=limit * unit.bound,
            observed=limit * unit.observed,
            method="held_out" if clip is None else "clipped",
            assumptions=unit.assumptions if clip is None else (*unit.assumptions, _FIXED_CLIP),
            loss="residual",
            details=unit.details | {"limit" if clip is None else "clip": limit},
        )
        return self._finish(certificate)

    def _codes(self, rows: int) -> Indices | None:
        return None if self.groups is None else group_codes(self.groups, rows)

    def _finish(self, certificate: Certificate, alarms: Sequence[str] = ()) -> Certificate:
        """Add what the rows themselves reveal, and warn of whatever is serious."""
        voiding, remarks = inspect_rows(self.model, self.X, "held-out")
        for alarm in (*voiding, *alarms):
            warnings.warn(alarm, UserWarning, stacklevel=_CALLER)
        remarks = remarks if self.groups is None else []
        notes = (*voiding, *alarms, *certificate.notes, *remarks)
        return dataclasses.replace(certificate, notes=notes)


def _rate(wrong: NDArray[np.bool_], delta: float, codes: Indices | None) -> Certificate:
    """A bound on how often a row is wrong."""
    if not len(wrong):
        return Certificate(1.0, 0.0, 0, delta, vacuous=True)
    if codes is not None:
        return _mean(wrong, delta, codes)
    errors, rows = int(wrong.sum()), len(wrong)
    bound = clopper_pearson(errors, rows, delta)
    return Certificate(
        bound,
        errors / rows,
        rows,
        delta,
        assumptions=_assumptions(None),
        vacuous=bound >= 1,
        details={"errors": errors},
    )


def _mean(losses: NDArray[Any], delta: float, codes: Indices | None) -> Certificate:
    """A bound on the mean of losses in [0, 1], in which each group counts once."""
    units = losses if codes is None else group_means(losses, codes)
    bound = betting_bound(units, delta)
    return Certificate(
        bound,
        float(units.mean()),
        len(losses),
        delta,
        assumptions=_assumptions(codes),
        vacuous=bound >= 1,
        details=_group_count(codes),
    )


def _assumptions(codes: Indices | None) -> tuple[str, ...]:
    return (_RANDOM_ROWS if codes is None else _RANDOM_GROUPS, _UNSEEN)


def _group_count(codes: Indices | None) -> dict[str, float]:
    return {} if codes is None else {"groups": len(np.unique(codes))}


def _worst_target(errors: NDArray[Any]) -> tuple[str, ...]:
    targets: int = errors.shape[1]
    return (f"A row's error is the largest over its {targets} targets.",) * (targets > 1)


def _largest_residual(model: Any) -> float:
    """A limit on the squared distance from any row to the training mean, in feature space."""
    kernel = model.kernel_
    top = largest_diagonal(kernel) if kernel.psd != "unknown" else math.inf
    if not 0 < top < math.inf:
        raise ValueError(
            f"The residual of {kernel} has no known upper limit, so its mean has no bound. Use "
            "method='clipped' with clip= the largest residual that matters, or a bounded kernel."
        )
    centre = getattr(model, "kernel_mean_", top)
    if never_negative(kernel) and model.plan_.rank is None:
        return float(top + centre)
    return (math.sqrt(top) + math.sqrt(centre)) ** 2
