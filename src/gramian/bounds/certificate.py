"""What a certificate holds, and how it reads."""

from __future__ import annotations

import decimal
import html
import math
from dataclasses import dataclass, field
from typing import Any

_RATES = {"error": "Error", "balanced_error": "Balanced error", "false_alarms": "False alarms"}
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
        loss: What is bounded. "error", "balanced_error" and "false_alarms" are rates.
            "absolute_error" (of the share `coverage` of rows) and "clipped_rmse" are in the
            target's units. "residual" is kernel PCA's mean squared distance in feature space.
        coverage: The share of new absolute errors that are within `bound`, or None.
        vacuous: Whether the bound is one that every model meets.
        notes: What was noticed on the way, such as repeated rows or unknown labels.
        details: The method's own numbers, such as `errors`, `groups`, `clip` or `margin`.
        per_class: With `method="per_class"`, a certificate for each label. They all hold at once.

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

    def __str__(self) -> str:
        classes = [
            f"  {label}: error at most {_percent(part.bound, up=True)} ({part._evidence()})"
            for label, part in self.per_class.items()
        ]
        return "\n".join([" ".join([self._sentence(), *self.notes]), *classes])

    def _repr_html_(self) -> str:
        def wrap(tag: str, *texts: object) -> str:
            return "".join(f"<{tag}>{html.escape(str(text))}</{tag}>" for text in texts)

        lines = [wrap("th", "Class", "Rows", "Observed error", "At most")] + [
            wrap("td", label, f"{c.rows:,}", _percent(c.observed), _percent(c.bound, up=True))
            for label, c in self.per_class.items()
        ]
        table = f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>" if self.per_class else ""
        return (
            f"<div><p>{wrap('strong', self._sentence())}</p>{wrap('p', *self.notes)}{table}"
            f"<details><summary>Assumptions</summary><ul>{wrap('li', *self.assumptions)}</ul>"
            "</details></div>"
        )

    def _sentence(self) -> str:
        confidence = f"{_exact_percent(1 - self.delta)} confidence"
        if math.isinf(self.bound):
            return (
                f"No bound (vacuous): too few held-out rows ({self._sample()}) to cover "
                f"{_exact_percent(self.coverage or 0)} of new errors with {confidence}."
            )
        ending = ": vacuous, since every model meets it." if self.vacuous else "."
        return f"{self._claim()}, with {confidence} ({self._evidence()}){ending}"

    def _claim(self) -> str:
        bound = self._figure(self.bound, up=True)
        where = "on rows of new groups" if "groups" in self.details else "on new rows"
        if self.loss == "absolute_error":
            share = _exact_percent(self.coverage or 0)
            return f"At least {share} of predictions {where} are within {bound} of the truth"
        name = _RATES.get(self.loss) or ("Mean residual" if self.loss == "residual" else "RMSE")
        if "clip" in self.details:
            name += f" (each row capped at {_digits(self.details['clip'])})"
        return f"{name} at most {bound} {where}"

    def _evidence(self) -> str:
        if not self.rows:
            return "no held-out rows"
        observed = self._figure(self.observed)
        if self.method in _TRAINING_METHODS:
            source = _TRAINING_METHODS[self.method]
            return f"by {source}; {observed} on the {self.rows:,} training rows"
        seen = f"{observed} on {self.rows:,} held-out row{'s' * (self.rows != 1)}"
        if self.method == "refit":
            changed, total = self.details["disagreements"], self.details["unlabelled"]
            return f"{seen} before the refit, which changed {changed:,} of {total:,} predictions"
        return seen + self._in_groups()

    def _sample(self) -> str:
        return f"{self.rows:,}{self._in_groups()}"

    def _in_groups(self) -> str:
        groups = self.details.get("groups")
        return f" in {groups:,} group{'s' * (groups != 1)}" if groups else ""

    def _figure(self, value: float, up: bool = False) -> str:
        return _percent(value, up) if self.loss in _RATES else _digits(value, 3, up)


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
