"""What a certificate holds, and how it reads."""

from __future__ import annotations

import decimal
import html
import math
from dataclasses import dataclass, field, replace
from typing import Any

from gramian.data.words import counted, listed

_NAMES = {
    "error": "error",
    "balanced_error": "balanced error",
    "false_alarms": "false alarms",
    "clipped_rmse": "RMSE",
    "residual": "mean residual",
}
_AT_LEAST = {"missed": "recall", "false_flags": "precision", "uncovered": "coverage"}
_IN_OWN_UNITS = ("absolute_error", "clipped_rmse", "residual", "cost")
_CAVEATS = {
    "backtest": "Rows in time order are not independent draws, so nothing is guaranteed. The "
    "figures are from forecasts of the past, and carry over only if nothing changes.",
    "estimate": "The model has been trained on the rows behind these figures, so nothing is "
    "guaranteed. Fresh rows can certify it.",
    "void": "These rows are known to break a condition of the bound, so it says nothing.",
}
_TRAINING_METHODS = {
    "margin": "the margin bound",
    "sharp_margin": "the sharper margin bound",
    "pac_bayes": "the PAC-Bayes bound",
    "compression": "the compression bound",
}


@dataclass(frozen=True)
class Certificate:
    """A bound on how wrong a model is on new rows, which fails with probability at most `delta`.

    It prints as a sentence, and `dataclasses.asdict` turns it into plain data.

    Attributes:
        bound: The upper limit on `loss`. For a regressor with too few rows it is infinite.
        observed: The same quantity, measured on the rows that were used.
        rows: How many rows were used.
        delta: The chance, over the draw of those rows, that the bound is wrong.
        method: The `method` of `certify` that made it.
        assumptions: What must be true for the bound to hold. The data cannot show these.
        loss: What is bounded. "error", "balanced_error" and "false_alarms" are rates, as are "auc"
            (1 - AUC), "missed" (1 - recall), "false_flags" (1 - precision) and "uncovered" (by
            intervals or sets). "cost" is a row's mean cost, in false alarms.
            "absolute_error" (of the share `coverage` of rows) and "clipped_rmse" are in the
            target's units. "residual" is kernel PCA's mean squared distance in feature space.
        coverage: The share of new absolute errors that are within `bound`, or None.
        vacuous: Whether the bound is one that every model meets.
        notes: What was noticed on the way, such as repeated rows or unknown labels.
        details: The method's own numbers, such as `errors`, `groups` or `clip`. If rows are
            weighted, `heaviest` is the largest weight that the bound covers.
        per_class: With `method="per_class"`, a certificate for each label. They all hold at once.
        status: Only a "certificate" is guaranteed. A "backtest" is the same calculation on
            rows later than a model's. An "estimate" is from rows that the model was then refitted
            on or, with the `method` "leave_one_out", from its training rows. A "void" one is from
            rows that were offered as new and are not. Its `bound` is one that every model meets.
        positive: The class that a threshold flags, or None.
        period: The dates to which the claim is limited, in words, if the model relies on one.
        backtest: Then, what rolling origins showed of later rows. Its `details` have their number
            (`origins`), the `mean_error`, and the `naive_error` of repeating a past target.
        by: The column whose levels are the segments, or None.
        per_segment: Then a certificate for each. They all hold at once, and `bound` is the worst
            of them. One with too few rows is `vacuous`, is left out of that, and has a note.

    Examples:
        >>> print(Certificate(bound=0.04204, observed=0.025, rows=400, delta=0.05))
        Error at most 4.3% on new rows, with 95% confidence (2.5% on 400 held-out rows).
    """

    bound: float
    observed: float
    rows: int
    delta: float
    method: str = "held_out"
    assumptions: tuple[str, ...] = ()
    loss: str = "error"
    coverage: float | None = None
    vacuous: bool = False
    notes: tuple[str, ...] = ()
    details: dict[str, float] = field(default_factory=dict, hash=False)
    per_class: dict[Any, Certificate] = field(default_factory=dict, hash=False)
    status: str = "certificate"
    positive: Any = None
    period: str | None = None
    backtest: Certificate | None = None
    by: str | None = None
    per_segment: dict[str, Certificate] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        about = "about " * (self.status != "certificate")
        classes = [
            f"  {label}: error at most {about}{_percent(part.bound, up=True)} ({part._evidence()})"
            for label, part in self.per_class.items()
        ]
        segments = [f"  {name}: {part.in_brief()}" for name, part in self.per_segment.items()]
        return "\n".join(
            [" ".join([self.sentence, *self.notes]), *classes, *segments, *self._beside()]
        )

    @property
    def sentence(self) -> str:
        """The claim alone, without the notes and the classes."""
        sure = self.status == "certificate"
        confidence = f"with {_exact_percent(1 - self.delta)} confidence"
        if self.status == "void":
            return f"No certificate: these rows flatter the model ({self._evidence()})."
        if math.isinf(self.bound):
            return (
                f"No {'bound' if sure else self.status} (vacuous): too few {self._which()} rows "
                f"({self.rows:,}{self._in_groups()}) to cover {_exact_percent(self.coverage or 0)} "
                f"of new errors{' ' * sure}{confidence * sure}."
            )
        claim = self._claim()
        if self.per_segment and self.method != "threshold":
            claim = f"{self._for_each().rstrip()}, {claim}"
        ending = ": vacuous, since every model meets it." if self.vacuous else "."
        if sure:
            return f"{claim[0].upper()}{claim[1:]}, {confidence} ({self._evidence()}){ending}"
        if self.status == "estimate":
            return f"An estimate, not a guarantee: {claim} ({self._evidence()}){ending}"
        said = f"A backtest, not a guarantee: {claim}, if nothing changes ({self._evidence()})"
        if "naive_error" not in self.details:
            return said + ending
        own, naive = (self.figure(self.details[name]) for name in ("mean_error", "naive_error"))
        return f"{said}{ending} The mean error was {own}, and that of a naive forecast {naive}."

    def in_brief(self) -> str:
        """A segment's bound and its evidence, or why it has none."""
        if self.vacuous:
            return " ".join([f"no bound ({self._evidence()}).", *self.notes])
        if self.loss in _AT_LEAST:
            return f"{_AT_LEAST[self.loss]} at least {self.at_least()} ({self._evidence()})"
        name = _NAMES.get(self.loss, self.loss)
        if self.coverage:
            name = f"{_exact_percent(self.coverage)} of errors"
        return f"{name} at most {self.figure(self.bound, up=True)} ({self._evidence()})"

    def without_bound(self, *reasons: str) -> Certificate:
        """The same observations, with the bound that every model meets."""
        largest = math.inf if self.loss in _IN_OWN_UNITS else 1.0
        return replace(self, bound=largest, vacuous=True, notes=(*self.notes, *reasons))

    def figure(self, value: float, up: bool = False) -> str:
        """A value of `loss`, as the sentence writes it. Round a bound `up`, to keep it true."""
        return _digits(value, 3, up) if self.loss in _IN_OWN_UNITS else _percent(value, up)

    def at_least(self) -> str:
        """1 - `bound`, rounded down: the AUC, recall, precision or coverage that is promised."""
        places = 3 if self.bound >= 0.001 else 6
        least = math.floor(round((1 - self.bound) * 10**places, 6)) / 10**places
        return f"{least:.{places}f}" if self.loss == "auc" else f"{100 * least:g}%"

    def with_status(self, status: str) -> Certificate:
        """The same figures as a "backtest" or an "estimate", or "void", which has no bound."""
        if self.status in (status, "void"):
            return self
        if status not in _CAVEATS:
            raise ValueError(f'status must be "backtest", "estimate" or "void", not {status!r}.')
        return replace(
            self.without_bound() if status == "void" else self,
            status=status,
            assumptions=(_CAVEATS[status],),
            per_class={label: part.with_status(status) for label, part in self.per_class.items()},
            per_segment={name: part.with_status(status) for name, part in self.per_segment.items()},
        )

    def _repr_html_(self) -> str:
        def wrap(tag: str, *texts: object) -> str:
            return "".join(f"<{tag}>{html.escape(str(text))}</{tag}>" for text in texts)

        lines = [wrap("th", "Class", "Rows", "Observed error", "At most")] + [
            wrap("td", label, f"{c.rows:,}", _percent(c.observed), _percent(c.bound, up=True))
            for label, c in self.per_class.items()
        ]
        table = f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>" if self.per_class else ""
        segments = (f"{name}: {part.in_brief()}" for name, part in self.per_segment.items())
        table += f"<ul>{wrap('li', *segments)}</ul>" * bool(self.per_segment)
        return (
            f"<div><p>{wrap('strong', self.sentence)}</p>"
            f"{wrap('p', *self.notes, *self._beside())}{table}"
            f"<details><summary>Assumptions</summary><ul>{wrap('li', *self.assumptions)}</ul>"
            "</details></div>"
        )

    def _beside(self) -> list[str]:
        return [self.backtest.sentence] if self.backtest else []

    def _for_each(self) -> str:
        if not self.per_segment:
            return ""
        lacking = [name for name, part in self.per_segment.items() if part.vacuous]
        but = f" but {listed(lacking, 3)}" * (bool(lacking) and not self.vacuous)
        return f"for each {self.by!r}{but} "

    def _claim(self) -> str:
        bound = self.figure(self.bound, up=True)
        if "groups" in self.details:
            where = "on rows of new groups"
        else:
            where = "on later rows" if self.status == "backtest" else "on new rows"
        where += f" with {self.period}" if self.period else ""
        where += ", counted by weight" * ("heaviest" in self.details)
        if self.loss == "absolute_error":
            share, comma = _exact_percent(self.coverage or 0), "," * ("," in where)
            return f"at least {share} of predictions {where}{comma} are within {bound} of the truth"
        if self.loss == "auc":
            return f"AUC at least {self.at_least()} {where}"
        if self.loss == "uncovered":
            asked = _exact_percent(self.details["asked"])
            return f"coverage of at least {self.at_least()} {where}, when asked for {asked}"
        if self.method == "threshold":
            return self._flagging(bound)
        name = _NAMES[self.loss]
        if "clip" in self.details:
            name += f" (each row capped at {_digits(self.details['clip'])})"
        return f"{name} at most {bound} {where}"

    def _flagging(self, bound: str) -> str:
        rows = "rows of new groups" if "groups" in self.details else "rows"
        rows += f" with {self.period}" if self.period else ""
        rows += " by weight" * ("heaviest" in self.details)
        flags = f"flags {_percent(self.details['flagged'])} of {rows}"
        labelled = f"labelled {self.positive!r}"
        each = self._for_each()
        if self.loss == "missed":
            return f"{flags}, and {each}catches at least {self.at_least()} of those {labelled}"
        if self.loss == "false_flags":
            return f"{flags}, and {each}at least {self.at_least()} of those flagged are {labelled}"
        return (
            f"{flags}, {each}at a mean cost of at most {bound} a row, where a false alarm costs 1 "
            f"and missing a row {labelled} costs {_digits(self.details['cost'])}"
        )

    def _evidence(self) -> str:
        if not self.rows:
            return "no held-out rows"
        observed = self._observation()
        if self.method in _TRAINING_METHODS:
            source = _TRAINING_METHODS[self.method]
            return f"by {source}; {observed} on the {self.rows:,} training rows"
        seen = f"{observed} on {counted(self.rows, f'{self._which()} row')}"
        if self.method == "refit":
            changed, total = self.details["disagreements"], self.details["unlabelled"]
            return f"{seen} before the refit, which changed {changed:,} of {total:,} predictions"
        seen += self._in_groups()
        if origins := self.details.get("origins"):
            seen += f", forecast from {counted(int(origins), 'origin')}"
        if self.method == "leave_one_out":
            return f"{seen}, each left out in turn"
        return seen + " before the refit" * (self.status == "estimate")

    def _observation(self) -> str:
        if self.loss == "auc":
            return f"{1 - self.observed:.3f}"
        if self.loss == "uncovered":
            return _percent(1 - self.observed)
        if self.method != "threshold":
            return self.figure(self.observed)
        recall, precision = (_percent(self.details[name]) for name in ("recall", "precision"))
        cost = f"cost {self.figure(self.observed)}, " * (self.loss == "cost")
        return f"estimated {cost}recall {recall} and precision {precision}"

    def _which(self) -> str:
        if self.method == "leave_one_out":
            return "training"
        return {"backtest": "latest", "void": "given"}.get(self.status, "held-out")

    def _in_groups(self) -> str:
        groups = self.details.get("groups")
        return f" in {counted(int(groups), 'group')}" if groups else ""


def _rounded(value: float, digits: int, up: bool) -> float:
    """To significant digits. A bound is rounded up, so that the printed claim is true too."""
    mode = decimal.ROUND_CEILING if up else decimal.ROUND_HALF_EVEN
    return float(decimal.Context(digits, mode).create_decimal(f"{value:.12g}"))


def _digits(value: float, digits: int = 6, up: bool = False) -> str:
    return f"{_rounded(value, digits, up):,.12g}"


def _percent(rate: float, up: bool = False) -> str:
    return f"{_digits(100 * rate, 3 if rate >= 0.1 else 2, up)}%"


def _exact_percent(share: float) -> str:
    return f"{100 * share:.14g}%"
