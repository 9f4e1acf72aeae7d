"""Levels that stand for stretches of a scale: "1 - 10%", "50plus", "below21", "$100k or more"."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gramian.data.cells import Cells, as_text, fold
from gramian.data.parsing.clocks import DAY
from gramian.data.parsing.numbers import is_number, unit_of

# The units of each quantity, with their factors.
_QUANTITIES = {
    "time": {"sec second": 1, "min minute": 60, "h hr hour": 3600, "d day": DAY, "wk week": 7 * DAY}
    | {"mo month": 30.44 * DAY, "y yr year": 365.25 * DAY},
    "count": {"k thousand": 1e3, "lakh": 1e5, "m mn million": 1e6, "b bn billion": 1e9},
    "bytes": {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    "mass": {"mg": 1e-3, "g": 1, "kg": 1e3},
}
_UNITS = {
    unit: (quantity, factor)
    for quantity, factors in _QUANTITIES.items()
    for units, factor in factors.items()
    for unit in units.split()
}
# A longer word that is no known unit says what is counted, as in "1 person" and "2-4 people".
_SYMBOL = re.compile(r"(?!st|nd|rd|th)[a-z]{1,2}")
_SIZE = (
    r"[$€£¥₹]? ?(-?(?:(?:\d{1,3}(?:,\d{3})+|\d+)(?:[.,]\d+)?|inf\b))"
    r"(?: ?(%|[a-z°]{1,12}?\b))??(?: ?[$€£])?"
)
_BELOW = r"<=?|≤|below|under|less(?: than)?|fewer than|up to|at most|lt|le"
_ABOVE = r">=?|≥|above|over|more(?: than)?|greater than|at least|gt|ge"
_BAND = re.compile(
    rf"(?:[a-z]+ )??(?:(?P<below>{_BELOW})|(?P<above>{_ABOVE}))? ?[\[(]?{_SIZE}"
    rf"(?: ?(?:[-~\N{{EN DASH}}]|to|and|, ) ?{_SIZE})?[\])]?"
    r" ?(?:(?P<less>(?:or|and) (?:less|fewer|under|below|younger))"
    r"|(?P<more>\+|plus|more|(?:or|and) (?:more|over|above|older|up)))?(?: ([a-z]{1,12}))?"
)
_NOTHING = {"never", "none", "no", "zero"}
# "72kg" among bare numbers is a measurement.
_CODE = re.compile(r"(?!\d+(?!st|nd|rd|th)[a-z]{2,}$)(?=.*\d)(?=.*[^\W\d])[\w/-]+")
_LETTERED = re.compile(r"[A-Z]{1,3}\d[\d.]*")
_FEW_NUMBERS, _MOST_BANDS = 20, 200


class _Stretch(NamedTuple):
    """The ends are equal for a single number. `units` are pairs of a quantity and a factor."""

    ends: tuple[float, float]
    units: list[tuple[str, float]]


def _stretch(text: str) -> _Stretch | None:
    """What a folded level stands for."""
    match = _BAND.fullmatch(text.replace("_", " ")) if len(text) < 48 else None
    if match is None:
        return None
    below, above, first, first_unit, last, last_unit, less, more, word = match.groups()
    sizes = [
        float(re.sub(r",(?=\d{3}\b)", "", digits).replace(",", "."))
        for digits in filter(None, (first, last))
    ]
    last_unit = last_unit or word
    # In "10-20k" the last unit serves both ends, and in "500-1k" it does not.
    first_unit = first_unit or (last_unit if sizes[0] <= sizes[-1] else None)
    ends, units = [], []
    for size, written in zip(sizes, (first_unit, last_unit), strict=False):
        unit = (written or "").removesuffix("s")
        quantity, factor = _UNITS.get(unit, (unit, 1))
        ends.append(size * factor)
        if unit in _UNITS or _SYMBOL.fullmatch(unit):
            units.append((quantity, factor))
    low, high = -np.inf if below or less else ends[0], np.inf if above or more else ends[-1]
    return _Stretch((low, high), units) if low <= high else None


def _is_band(text: str) -> bool:
    found = _stretch(fold(text))
    return found is not None and found.ends[0] < found.ends[1]


def are_levels(cells: Cells) -> bool:
    """Whether the words among a column's numbers are levels like them, and not mistakes.

    They are if they are bands or recurring codes beside whole numbers, or recur beside a few
    numbers that recur too. A lone "about 59.3" among measurements is neither.
    """
    numeric = np.array([is_number(cell) for cell in cells.distinct], dtype=bool)
    words, counts = cells.present & ~numeric, cells.counts
    if not words.any() or unit_of(cells):
        return False
    share = counts[words].sum() / counts[cells.present].sum()
    few = numeric.sum() <= _FEW_NUMBERS and counts[numeric].sum() >= 3 * numeric.sum()
    numbers = (as_text(cells.distinct[index]) for index in np.flatnonzero(numeric))
    whole = not any(re.search(r"[.,]\d*[1-9]", text) for text in numbers)
    recur = counts[words].sum() >= 3 and share >= 0.02
    if few and recur and words.sum() <= _FEW_NUMBERS:
        return True
    if words.sum() >= 3 and cells.where(_LETTERED.fullmatch)[words].all():
        return True  # Diagnoses such as "250.01", "V57" and "E885".
    # With more levels than get an order, measurements would lose theirs to a few such as "<5".
    bands = words & cells.where(_is_band) & (cells.present.sum() < _MOST_BANDS)
    if (few or whole) and (bands == words).all():
        return True
    return bool(whole and recur and (cells.where(_CODE.fullmatch) | bands)[words].all())


def order_of(levels: Sequence[str | None]) -> dict[str, float]:
    """The place of each level that is a number or a band, with mean 0 and variance 1.

    It is empty unless most levels have a place, their units convert, and the bands follow one
    another. Codes that are all plain numbers, such as postcodes, have no order.
    """
    if len(levels) > _MOST_BANDS:
        return {}
    named = [level for level in levels if level is not None]
    found = {level: stretch for level in named if (stretch := _stretch(level))}
    units = Counter(sorted(unit for stretch in found.values() for unit in stretch.units))
    if len({quantity for quantity, _ in units}) > 1:
        return {}
    # "Under 18" beside "18-24 years" is in years, but "500" beside "1k" is no thousands.
    usual = next((factor for (name, factor), _ in units.most_common(1) if name != "count"), 1)
    ends = {
        level: (low, high) if own else (low * usual, high * usual)
        for level, ((low, high), own) in found.items()
    }
    scaled = any(low < high or re.match(r"[\d.]+ \w", level) for level, (low, high) in ends.items())
    if scaled and min(ends.values())[1] >= 0:
        ends |= {level: (-np.inf, -np.inf) for level in named if level in _NOTHING}
    stretches = sorted(set(ends.values()))
    # Floors such as "100+" and "500+" follow one another, like ceilings.
    overlap = sum(
        a[1] > b[0] > -np.inf and min(a[1], b[1]) < np.inf for a, b in pairwise(stretches)
    )
    if not scaled or len(stretches) < 3 or 3 * len(ends) < 2 * len(named) or overlap > 1:
        return {}
    places = np.array([stretches.index(stretch) for stretch in ends.values()], dtype=np.float64)
    return dict(zip(ends, ((places - places.mean()) / places.std()).tolist(), strict=True))
