"""A model's segments in a report: those that have a bound, and those in which it does worst."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from gramian.auto import segments
from gramian.bounds import Certificate
from gramian.bounds.counting import Counting
from gramian.bounds.segments import MISSING_SEGMENT, Chosen
from gramian.data.table import Table
from gramian.data.words import apart, size
from gramian.reports.answer import Listing
from gramian.runtime import Floats

_FEWEST_ROWS, _MOST_SHOWN, _MOST_OF_COLUMN = 20, 6, 2
_LEVEL = 0.05


@dataclass(frozen=True)
class Measure:
    """A ratio of two sums over rows, as recall is of the positive rows caught to all of them.

    Attributes:
        worse: 1 if more is worse, -1 if less is, and 0 if any difference is.
    """

    name: str
    above: Floats
    below: Floats
    worse: int
    written: Callable[[float], str]


def worst(model: Any, rows: Table, counting: Counting, measure: Measure) -> list[dict[str, Any]]:
    """The segments that fall short of the whole by the most standard errors."""
    above, below = (counting.shares() * own for own in (measure.above, measure.below))
    if not (total := below.sum()):
        return []
    excess = above - below * above.sum() / total
    found = []
    for column, name, members in _candidates(model, rows):
        count = members.sum()
        if min(count, len(members) - count) < _FEWEST_ROWS or np.count_nonzero(below[members]) < 5:
            continue
        part, value = below[members].sum() / total, above[members].sum() / below[members].sum()
        # The variance of a random selection's excess, or the segment's own if that is larger.
        own = np.square(above[members] - value * below[members]).sum()
        if (variance := max(part * (excess @ excess), own) * (1 - part)) > 0:
            z = excess[members].sum() / np.sqrt(variance)
            row = {"column": column, "segment": name, "rows": count, "value": value}
            found.append((measure.worse * z or abs(z), row))
    shown, seen = [], Counter[str]()
    for z, row in sorted(found, key=lambda pair: -pair[0]):
        seen[row["column"]] += 1
        if z > 1 and seen[row["column"]] <= _MOST_OF_COLUMN:
            clear = ndtr(-z) * len(found) * (2 - abs(measure.worse)) <= _LEVEL
            shown.append(row | {"overall": above.sum() / total, "beyond_chance": bool(clear)})
    return shown[:_MOST_SHOWN]


def _candidates(model: Any, rows: Table) -> Iterator[tuple[str, str, Chosen]]:
    """The levels of each column, or the ends of a range of numbers."""
    for column in segments.candidates(model):
        values = rows.column(column.name)
        if segments.has_few_values(column, values):
            members = segments.segments_of(column, values).members()
        elif column.kind == "number":
            low, high = np.nanquantile(values, [0.25, 0.75], method="nearest")
            members = {f"up to {size(low)}": values <= low, f"over {size(high)}": values > high}
            members[MISSING_SEGMENT] = np.isnan(values)
        else:
            continue
        yield from ((column.name, name, own) for name, own in members.items())


def worst_listing(found: list[dict[str, Any]], measure: Measure) -> Listing:
    rows = [
        (
            row["column"],
            row["segment"],
            f"{row['rows']:,}",
            measure.written(row["value"]),
            "yes" if row["beyond_chance"] else "no",
        )
        for row in found
    ]
    legend = (
        f"Estimates from the held-out rows, against {measure.written(found[0]['overall'])} over "
        "all of them. These are the worst of many segments, so chance alone makes some look poor."
    )
    header = "Column", "Segment", "Rows", measure.name, "Beyond chance"
    clear = any(row["beyond_chance"] for row in found)
    return Listing("Where it does worst", header, rows, legend, whole=clear, printed=clear)


def bounds_listing(certificate: Certificate) -> Listing:
    parts = certificate.per_segment
    header, rows = [str(certificate.by), "Bound"], [[n, p.in_brief()] for n, p in parts.items()]
    if certificate.method == "threshold":
        cuts = apart([part.details["threshold"] for part in parts.values()])
        header.insert(1, "Threshold")
        rows = [[name, cut, claim] for (name, claim), cut in zip(rows, cuts, strict=True)]
    legend = "They all hold together." * (certificate.status == "certificate")
    return Listing(f"For each {certificate.by}", header, rows, legend, whole=True)
