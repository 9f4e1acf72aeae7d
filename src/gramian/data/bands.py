"""Levels that stand for stretches of a scale: "1 - 10%", "50plus", "below21", "$100k or more"."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gramian.data.cells import Cells, as_text, fold
from gramian.data.numbers import is_number, unit_of

_UNITS = {"minute": 1 / 1440, "hour": 1 / 24, "week": 7, "month": 30.44, "year": 365.25}
_AMOUNT = r"[$€£¥₹]? ?(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:[.,]\d+)?)(k\b)? ?([%$€£]|[a-z°]{1,12}?\b)??"
_BELOW = r"<=?|≤|below|under|less(?: than)?|fewer than|up to|at most|lt|le"
_ABOVE = r">=?|≥|above|over|more(?: than)?|greater than|at least|gt|ge"
_BAND = re.compile(
    rf"(?:[a-z]+ )??(?:(?P<below>{_BELOW})|(?P<above>{_ABOVE}))? ?[\[(]?{_AMOUNT}"
    rf"(?: ?(?:[-~\N{{EN DASH}}]|to|and|, ) ?{_AMOUNT})?[\])]?"
    r" ?(?:(?P<less>(?:or|and) (?:less|fewer|under|below|younger))"
    r"|(?P<more>\+|plus|more|(?:or|and) (?:more|over|above|older|up)))?(?: ([a-z]{1,12}))?"
)
_NOTHING = {"never", "none", "no", "zero"}
# "72kg" among bare numbers is a measurement.
_CODE = re.compile(r"(?!\d+(?!st|nd|rd|th)[a-z]{2,}$)(?=.*\d)(?=.*[^\W\d])[\w/-]+")
_LETTERED = re.compile(r"[A-Z]{1,3}\d[\d.]*")
_FEW_NUMBERS, _MOST_BANDS = 20, 200


def _stretch(text: str) -> tuple[float, float] | None:
    """The two ends of what a folded level stands for. They are equal for a single number."""
    match = _BAND.fullmatch(text.replace("_", " ")) if len(text) < 48 else None
    if match is None:
        return None
    below, above, *amounts, less, more, word = match.groups()
    ends = []
    for digits, thousands, unit in (amounts[:3], amounts[3:]):
        if digits:
            size = float(re.sub(r",(?=\d{3}\b)", "", digits).replace(",", "."))
            unit = (unit or amounts[5] or word or "").removesuffix("s")
            # In "10-20k" the last mark serves both ends.
            shared = amounts[4] and size < float(amounts[3].replace(",", ""))
            ends.append(size * (1e3 if thousands or shared else 1) * _UNITS.get(unit, 1))
    low, high = -np.inf if below or less else ends[0], np.inf if above or more else ends[-1]
    return (low, high) if low <= high else None


def _is_band(text: str) -> bool:
    ends = _stretch(fold(text))
    return ends is not None and ends[0] < ends[1]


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

    It is empty unless most levels have a place and the bands follow one another. Codes that are
    all plain numbers, such as postcodes, have no order.
    """
    if len(levels) > _MOST_BANDS:
        return {}
    named = [level for level in levels if level is not None]
    ends = {level: stretch for level in named if (stretch := _stretch(level))}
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
