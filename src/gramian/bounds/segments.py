"""Claims for each level of a column, which all hold at once.

Given which rows are in which segment, those of one segment are independent draws from it. So each
gets its own bound, and by the union bound an equal part of `delta`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.bounds.certificate import Certificate
from gramian.bounds.counting import Counting
from gramian.bounds.tails import flawless_units
from gramian.data.cells import EMPTY, Cells, as_text, levels_of, literal_spellings
from gramian.data.frames import as_column, as_table
from gramian.data.table import find_column
from gramian.runtime import Indices

MOST_SEGMENTS = 100
MISSING_SEGMENT = "(missing)"
_TOGETHER = (
    "The bounds of all segments hold together. One with too few rows has none, and neither has one "
    "that these rows lack."
)

Chosen = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Segments:
    """Row i is in the segment `names[codes[i]]` of `column`."""

    column: str
    names: tuple[str, ...]
    codes: Indices

    def __post_init__(self) -> None:
        if len(self.names) > MOST_SEGMENTS:
            raise ValueError(
                f"{self.column!r} has {len(self.names):,} different values, and there can be at "
                f"most {MOST_SEGMENTS} segments. Put its values into a few bands."
            )

    @classmethod
    def of(cls, X: Any, by: Any) -> Segments:
        """From a column's name, or a value for each row. Spellings of one level are one segment."""
        if isinstance(by, cls):
            return by
        if isinstance(by, str):
            columns = as_table(X).columns
            values = columns[name := find_column(by, columns)]
        else:
            values = as_column(name := str(getattr(by, "name", None) or "segment"), by)
        literal = frozenset(literal_spellings(Cells.of(name, values, EMPTY), declared=False))
        levels = np.array([level or "" for level in levels_of(values, literal)], object)
        found, first, codes = np.unique(levels, return_index=True, return_inverse=True)
        spelt = (as_text(cell).strip() for cell in values[first])
        names = [
            text if level else MISSING_SEGMENT for level, text in zip(found, spelt, strict=True)
        ]
        return cls(name, tuple(names), codes)

    def members(self) -> dict[str, Chosen]:
        """The rows of each segment that has any."""
        return {self.names[code]: self.codes == code for code in np.unique(self.codes)}

    def claimed(
        self, whole: Certificate, claim: Callable[[Chosen, float], Certificate]
    ) -> Certificate:
        """`whole`, with the `claim` on each segment's rows, and the worst of their bounds."""
        members = self.members()
        parts = {name: claim(rows, whole.delta / len(members)) for name, rows in members.items()}
        return self.joined(whole, parts)

    def joined(self, whole: Certificate, parts: dict[str, Certificate]) -> Certificate:
        bounds = [part.bound for part in parts.values() if not part.vacuous]
        return replace(
            whole,
            bound=max(bounds or [part.bound for part in parts.values()]),
            vacuous=not bounds,
            assumptions=(*whole.assumptions, _TOGETHER),
            by=self.column,
            per_segment=parts,
        )


def unless_too_few(found: Certificate, counting: Counting, share: float) -> Certificate:
    """No bound, if even flawless rows could not show that `share` of new ones are right."""
    if counting.shows(np.zeros(counting.rows, bool), 1 - share, found.delta):
        return found
    takes = f"It takes {needed(counting, share, found.delta)}, and has {counting.size:,}."
    return found.without_bound(takes)


def needed(counting: Counting, share: float, delta: float) -> str:
    """The fewest rows, or groups, that can show a rate to be at least `share`."""
    if counting.plain:
        return f"{math.ceil(math.log(delta) / math.log(share)):,} rows"
    weights = None if counting.empty else counting.units(np.zeros(counting.rows))[1]
    units = "rows" if counting.codes is None else "groups with a row"
    return f"about {flawless_units(weights, 1 - share, delta):,} {units}"
