"""Certificates from rows that the model has never seen. They need nothing of the model."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.bounds import claims, ranking
from gramian.bounds.certificate import Certificate
from gramian.bounds.checks import labels
from gramian.bounds.counting import Counting
from gramian.bounds.overlap import inspect_rows, row_digests
from gramian.bounds.record import record_of
from gramian.bounds.scoring import (
    absolute_errors,
    aligned,
    known_classes,
    mistakes,
    never_seen,
    positions_among,
    predicted_labels,
    ranking_scores,
    some,
    uncovered,
)
from gramian.bounds.segments import Segments, unless_too_few
from gramian.bounds.tails import refit_bound
from gramian.data.cautions import warn
from gramian.data.weights import require_length

_FIXED_CLIP = "The cap was chosen without looking at the held-out rows."
_UNCALIBRATED = "These rows played no part in setting the size of the intervals or sets."


@dataclass(frozen=True)
class HeldOut:
    """A model with rows that it has not seen. Each public method makes one kind of certificate.

    Attributes:
        notes: What is already known of the rows.
        voiding: What is known to void a certificate from them.
    """

    model: Any
    X: Any
    y: Any
    delta: float
    groups: Any = None
    sample_weight: Any = None
    notes: tuple[str, ...] = ()
    voiding: tuple[str, ...] = ()
    segments: Segments | None = None

    def error(self) -> Certificate:
        wrong, _, alarms = mistakes(self.model, self.X, self.y)
        return self._finish(self._claimed(claims.rate, wrong), alarms)

    def false_alarms(self) -> Certificate:
        flagged = np.asarray(self.model.predict(self.X)) == -1

        def claim(flagged: NDArray[Any], delta: float, counting: Counting) -> Certificate:
            return dataclasses.replace(claims.rate(flagged, delta, counting), loss="false_alarms")

        return self._finish(self._claimed(claim, flagged))

    def per_class(self) -> Certificate:
        wrong, truth, _ = mistakes(self.model, self.X, self.y)
        if truth.shape[1] > 1 or not hasattr(self.model, "classes_"):
            raise ValueError("Per-class bounds need one target, and a model with classes_.")
        # The classes are the model's, since their number must not depend on the held-out rows.
        classes = known_classes(self.model)
        of_row = positions_among(classes, truth[:, 0])
        members = {label: of_row == position for position, label in enumerate(classes)}
        certificate = claims.balanced_error(wrong, members, self.delta, self._counting(wrong))
        return self._finish(certificate, never_seen(truth[of_row < 0, 0].tolist()))

    def auc(self) -> Certificate:
        scores, classes = ranking_scores(self.model, self.X), known_classes(self.model)
        if len(classes) != 2:
            raise ValueError(
                f"method='auc' is for two classes, and the model has {len(classes)}. "
                "method='per_class' bounds the balanced error of any number."
            )
        truth = aligned(scores, labels("y", self.y))[1][:, 0]
        codes = positions_among(classes, truth)
        if absent := [label for code, label in enumerate(classes) if code not in codes]:
            raise ValueError(
                f"AUC compares rows of both classes, and y ({some(truth.tolist())}) has none "
                f"labelled {some(absent)}."
            )
        found = ranking.auc(scores, codes == 1, codes == 0, self.delta, self._counting(scores))
        return self._finish(found, never_seen(truth[codes < 0].tolist()))

    def coverage(self, coverage: float) -> Certificate:
        def claim(missed: NDArray[Any], delta: float, counting: Counting) -> Certificate:
            rate = claims.rate(missed, delta, counting)
            return dataclasses.replace(
                rate,
                method="coverage",
                assumptions=(*rate.assumptions, _UNCALIBRATED),
                loss="uncovered",
                details=rate.details | {"asked": coverage},
            )

        return self._finish(self._claimed(claim, uncovered(self.model, self.X, self.y, coverage)))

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
        sampling, unseen = claims.assumptions(self._counting(wrong))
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
            (sampling, unseen.replace("the model", "the reference model"), fresh),
            vacuous=bound >= 1,
            details=dict(counts),
        )
        seen = inspect_rows(refitted, unlabelled, "unlabelled")[0]
        held_out = row_digests(self.X)
        if not seen and len(held_out) and np.array_equal(held_out, row_digests(unlabelled)):
            seen = ["This certificate is not valid: the unlabelled rows are the held-out rows."]
        return dataclasses.replace(self, voiding=(*self.voiding, *seen))._finish(
            certificate, alarms
        )

    def absolute_error(self, coverage: float) -> Certificate:
        errors = absolute_errors(self.model, self.X, self.y)
        claim = functools.partial(claims.absolute_error, coverage=coverage)
        found = self._claimed(claim, errors.max(axis=1), coverage)
        return self._finish(dataclasses.replace(found, notes=_worst_target(errors)))

    def clipped_rmse(self, clip: float) -> Certificate:
        errors = absolute_errors(self.model, self.X, self.y)
        losses = np.minimum(errors.max(axis=1) / clip, 1) ** 2
        unit = claims.mean(losses, self.delta, self._counting(losses))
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
        unit = claims.mean(np.clip(residuals / limit, 0, 1), self.delta, self._counting(residuals))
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

    def _claimed(
        self, claim: Callable[..., Certificate], losses: NDArray[Any], share: float = 0.5
    ) -> Certificate:
        """The `claim` on the rows' losses. A segment needs enough to show `share` right."""
        counting = self._counting(losses)
        whole = claim(losses, delta=self.delta, counting=counting)
        if self.segments is None:
            return whole
        require_length("by", len(self.segments.codes), len(losses))

        def within(rows: NDArray[np.bool_], delta: float) -> Certificate:
            found = claim(losses[rows], delta=delta, counting=counting[rows])
            return unless_too_few(found, counting[rows], share)

        return self.segments.claimed(whole, within)

    def _counting(self, rows: NDArray[Any]) -> Counting:
        return Counting.of(len(rows), self.groups, self.sample_weight)

    def _finish(self, certificate: Certificate, alarms: Sequence[str] = ()) -> Certificate:
        """Add what the rows themselves reveal, and warn of whatever is serious."""
        voiding, remarks = inspect_rows(self.model, self.X, "held-out")
        voiding += self.voiding
        for alarm in (*voiding, *alarms):
            warn(alarm)
        remarks = remarks if self.groups is None and not voiding else []
        notes = (*voiding, *alarms, *self.notes, *certificate.notes, *remarks)
        certificate = dataclasses.replace(certificate, notes=notes)
        if voiding:
            return certificate.with_status("void")
        record = record_of(self.model)
        return record.limited(certificate, record.read(self.X)) if record.limited else certificate


def _worst_target(errors: NDArray[Any]) -> tuple[str, ...]:
    targets: int = errors.shape[1]
    return (f"A row's error is the largest over its {targets} targets.",) * (targets > 1)


def _largest_residual(model: Any) -> float:
    """A limit on the squared distance from any row to the training mean, in feature space."""
    kernel = model.kernel_
    top = kernel.largest_value if kernel.psd != "unknown" else math.inf
    if not 0 < top < math.inf:
        raise ValueError(
            f"The residual of {kernel} has no known upper limit, so its mean has no bound. Use "
            "method='clipped' with clip= the largest residual that matters, or a bounded kernel."
        )
    centre = getattr(model, "kernel_mean_", top)
    if kernel.never_negative and model.plan_.rank is None:
        return float(top + centre)
    return (math.sqrt(top) + math.sqrt(centre)) ** 2
