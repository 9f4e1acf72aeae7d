"""What the held-out rows say of an Auto model, led by the measure that suits the target."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu

from gramian.auto import thresholds
from gramian.auto.checks import few_caught
from gramian.auto.forecasting.backtest import Replayed
from gramian.bounds import Certificate
from gramian.bounds.baseline import Targets, guessing
from gramian.bounds.counting import Counting
from gramian.bounds.held_out import HeldOut
from gramian.bounds.ranking import caught_by_top
from gramian.bounds.segments import Segments
from gramian.bounds.thresholds import outcome
from gramian.data.table import Table
from gramian.data.words import apart, listed, share, size
from gramian.reports.answer import Listing, stated
from gramian.reports.segments import Measure, bounds_listing, worst, worst_listing
from gramian.runtime import Floats

# Below this share of a class, the error rate mostly tells how common the other one is.
_UNEQUAL = 0.4
# Above this share, not even a perfect model's top tenth catches half of the class.
_COMMON = 0.2
_FLAGGED = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5)


@dataclass
class Verdict:
    """`model` has not been trained on the held-out rows `X`, and `final` is the one that is kept.

    Attributes:
        known: The targets of all rows.
        asked: The class that the user named, if any.
        by: The held-out rows' segments, if each is to have a bound on its errors.
    """

    model: Any
    final: Any
    X: Table
    held: Targets
    known: Targets
    asked: Any = None
    by: Segments | None = None

    def __post_init__(self) -> None:
        self.model = self.model._as_certified()
        if self.held.groups is None:
            self.held = self.held._replace(groups=self.model._holdout_groups)

    @property
    def judged(self) -> Any:
        """What answers for `X`: the model, or with `time` those of its backtest."""
        replay = self.model._replay
        return Replayed(self.model, replay.answers) if replay else self.model

    @functools.cached_property
    def probabilities(self) -> Floats:
        shares: Floats = self.judged.predict_proba(self.X)
        return shares

    @functools.cached_property
    def baseline(self) -> float:
        return guessing(self.model.certificate_, self.known, self.held)

    @property
    def threshold(self) -> float | None:
        return getattr(self.final, "threshold_", None)

    @property
    def line(self) -> float | None:
        """The threshold, if all rows have the same."""
        return None if getattr(self.final, "segment_thresholds_", None) else self.threshold

    @functools.cached_property
    def positive(self) -> Any:
        """The class to find, if the job is to rank the rows and some of it were held out."""
        positive = getattr(self.final, "positive_", None) if self.asked is None else self.asked
        if positive is None or not 0 < (self.held.y == positive).sum() < len(self.held.y):
            return None
        if self.asked is not None or self.threshold is not None:
            return positive
        rate = np.mean(self.known.y == positive)
        labels_suffice = rate > _COMMON and self.model.certificate_.bound < rate / 2
        return positive if rate < _UNEQUAL and not labels_suffice else None

    @property
    def ranking(self) -> tuple[NDArray[np.bool_], Floats]:
        """Which held-out rows are of the positive class, and their probabilities of it."""
        column = self.model.classes_.tolist().index(self.positive)
        return self.held.y == self.positive, self.probabilities[:, column]

    @functools.cached_property
    def top_tenth(self) -> float | None:
        if self.positive is None:
            return None
        members, scores = self.ranking
        return caught_by_top(scores, members, 0.1, self.held.groups, self.held.sample_weight)

    def conclusion(self) -> str:
        later = self.model.backtest_.sentence if self.model.backtest_ else ""
        claims = self._claims()
        if self.by and self.segmented:
            claims += f" {self.segmented.sentence}"
        return claims if later in claims else f"{claims} {later}"

    def _claims(self) -> str:
        if not self.final.certificate_:
            return "No certificate: there are too few rows to hold any out."
        if self.positive is not None:
            rule = [stated(self.final.certificate_)] if self.threshold is not None else []
            return " ".join([*rule, *self._ranked(), self._reliance()])
        balanced = self._certificate("balanced")
        if balanced and len(self.model.classes_) > 2 and not balanced.vacuous:
            guess = balanced.figure(guessing(balanced, self.known, self.held))
            return (
                f"{balanced.sentence} That is the mean of the classes' error rates, for which "
                f"guessing gives {guess}. {self.error()} {self._reliance()}"
            )
        return f"{self.error()} {self._reliance()}"

    def error(self) -> str:
        certificate = self.final.certificate_
        if np.isnan(self.baseline):
            return stated(certificate)
        guess = certificate.figure(self.baseline)
        return f"{stated(certificate)} Guessing without the columns gives {guess}."

    @functools.cached_property
    def segmented(self) -> Certificate | None:
        """The certificate that has one for each segment, if any was asked for."""
        own: Certificate | None = self.final.certificate_
        if own is None or self.by is None:
            return own if own and own.per_segment else None
        y, groups, weights = self.held
        rows = HeldOut(self.judged, self.X, y, self.model.delta, groups, weights, segments=self.by)
        found = rows.error() if own.coverage is None else rows.absolute_error(own.coverage)
        return replace(found.with_status(own.status), period=own.period)

    @functools.cached_property
    def measure(self) -> Measure:
        """What segments are compared by."""
        ones = np.ones(len(self.X))
        if self.positive is not None:
            members, scores = self.ranking
            name, flagged = "Caught by the top tenth", scores >= np.quantile(scores, 0.9)
            if self.threshold is not None:
                name, flagged = "Recall", scores >= thresholds.of_rows(self.final, self.X)
            return Measure(name, 1.0 * (members & flagged), 1.0 * members, -1, share)
        predicted = self.judged.predict(self.X)
        if hasattr(self.model, "classes_"):
            return Measure("Error", 1.0 * (predicted != self.held.y), ones, 1, share)
        return Measure("Mean error", np.abs(predicted - self.held.y), ones, 1, size)

    @functools.cached_property
    def worst(self) -> list[dict[str, Any]]:
        return worst(self.model, self.X, self.held.counting(), self.measure) if len(self.X) else []

    def segment_listings(self) -> list[Listing]:
        bounded = [bounds_listing(self.segmented)] if self.segmented else []
        return bounded + ([worst_listing(self.worst, self.measure)] if self.worst else [])

    def facts(self) -> dict[str, str]:
        """What the conclusion left out."""
        ranks = self.positive is not None and self.threshold is None
        return {"Labels": self.error()} if ranks else {}

    def data(self) -> dict[str, Any]:
        """For --json."""
        return {} if self.positive is None else {"positive": self.positive}

    def listings(self) -> list[Listing]:
        return [] if self.positive is None else [self.threshold_listing()]

    def cautions(self) -> Iterator[str]:
        if self.model.diagnosis_.verdict != "fine":
            yield str(self.model.diagnosis_)
        if self.positive is None or self.threshold is not None:
            return
        rarer = self.model.positive_
        flagged = self.model.classes_[self.probabilities.argmax(axis=1)] == rarer
        if does := few_caught(flagged, self.held.y == rarer, rarer):
            yield (
                f"As it stands, predict {does}, since it gives each row its "
                "likelier class. To act on the ranking, fit with --recall 0.8, --precision or "
                "--cost, or sort by predict --probabilities."
            )

    def _certificate(self, kind: str) -> Certificate | None:
        return getattr(self.final, f"{kind}_certificate_", None)

    def _ranked(self) -> list[str]:
        auc, caught = self._certificate("auc"), self.top_tenth or 0.0
        label = listed([self.positive])
        ranks = f"The model's top tenth catches {share(caught)} of the {label} rows"
        if not auc:
            return [f"{ranks}, where chance would catch 10%."]
        ranks += f" (AUC {1 - auc.observed:.2f})."
        return [ranks, "Chance would catch 10% (AUC 0.5).", stated(auc)]

    def _reliance(self) -> str:
        certificates = (
            self.model.certificate_,
            self._certificate("auc"),
            self._certificate("balanced"),
        )
        if any(c and c.bound < guessing(c, self.known, self.held) for c in certificates):
            return self._leading()
        if self._ranks_better_than_chance():
            return (
                "It ranks the rows better than chance, but more rows are needed to say by how much."
            )
        return "The model is not shown to be better than that."

    def _leading(self) -> str:
        shares = importance(self.model)
        most = sorted(shares, key=shares.__getitem__, reverse=True)[:3]
        leading = (name for name in most if 4 * shares[name] >= shares[most[0]])
        return f"The model relies most on {listed(leading)}."

    def _ranks_better_than_chance(self) -> bool:
        """For some class. A test of that needs far fewer rows than a bound does."""
        if not hasattr(self.model, "classes_") or self.held.groups is not None:
            return False
        pvalues = [
            mannwhitneyu(scores[own], scores[~own], alternative="greater").pvalue
            for label, scores in zip(self.model.classes_, self.probabilities.T, strict=True)
            if 0 < (own := self.held.y == label).sum() < len(own)
        ]
        return bool(min(pvalues, default=1) * len(self.model.classes_) < self.model.delta)

    @functools.cached_property
    def thresholds(self) -> list[dict[str, float]]:
        """What flagging the likeliest rows did on the held-out ones, for a few shares of them."""
        if self.positive is None:
            return []
        members, scores = self.ranking
        counting = Counting.of(len(scores), self.held.groups, self.held.sample_weight)
        cuts = {float(counting.quantile(scores, 1 - flagged)) for flagged in _FLAGGED}
        if self.line is not None:
            chosen = np.mean(scores >= self.line)
            cuts = {cut for cut in cuts if abs(np.mean(scores >= cut) / (chosen or 1) - 1) > 0.05}
            cuts.add(self.line)
        return [
            {"threshold": cut, **outcome(scores >= cut, members, counting)}
            for cut in sorted(cuts, reverse=True)
            if cut <= scores.max()
        ]

    def threshold_listing(self) -> Listing:
        cuts = apart([row["threshold"] for row in self.thresholds])
        rows = [
            (
                cut + " (chosen)" * (row["threshold"] == self.line),
                *(share(row[name]) for name in ("flagged", "recall", "precision")),
            )
            for row, cut in zip(self.thresholds, cuts, strict=True)
        ]
        label, rate = listed([self.positive]), self.held.counting().mean(self.ranking[0])
        legend = (
            f"Flag each row whose probability of {label} is at least the threshold. Recall is the "
            f"share of all {label} rows that are flagged, and precision the share of flags that "
            f"are right ({share(rate)} at random). These are estimates from the held-out rows."
        )
        header = "Threshold", "Rows flagged", "Recall", "Precision"
        return Listing("Where to draw the line", header, rows, legend, leads=True)


def importance(model: Any) -> dict[str, float]:
    return dict(zip(model.columns_, model.feature_importances_, strict=True))
