"""Numbers as people write them: decimal commas, thousands marks, currency and per cent signs."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.cells import SURE_GAPS, Cell, CellError, Cells, joined

_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_GROUPERS = _SPACES + "'\N{RIGHT SINGLE QUOTATION MARK}"
_UNITS = "$€£¥₹%"
_OTHER_MARK = {".": ",", ",": "."}
_AS_NAN = {spelling: "nan" for gap in SURE_GAPS for spelling in (gap, gap.upper())}


def _pattern(mark: str) -> str:
    group = f"[{_OTHER_MARK[mark]}{_GROUPERS}]"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+{indian}"
    size = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    sign, unit, space = "[+\N{MINUS SIGN}-]?", f"[{_UNITS}]", f"[{_SPACES}]?"
    amount = f"{sign}(?:{unit}{space}{sign})?{size}(?:{space}{unit})?"
    # Accountants put negative amounts in brackets.
    return rf"(?:{amount}|\({unit}?{size}(?:{space}{unit})?\))"


_NUMBER = {mark: re.compile(_pattern(mark)) for mark in ".,"}
_ONLY_WITH = {
    mark: re.compile(f"^(?=.*[.,])(?!{_pattern(other)}$){_pattern(mark)}$", re.MULTILINE)
    for mark, other in _OTHER_MARK.items()
}
_TO_PYTHON = {
    mark: str.maketrans(
        {mark: ".", "(": "-", "\N{MINUS SIGN}": "-"}
        | dict.fromkeys(other + _GROUPERS + _UNITS + ")", "")
    )
    for mark, other in _OTHER_MARK.items()
}
# The look-ahead leaves out codes such as the seat "12A", and dates such as "06.12.2024".
_QUANTITY = re.compile(
    r"(?!\d+[A-Za-z]$|[\d.]+$)[<>~≤≥=]* ?[+-]?\d[\d.,]*(?: ?[^\d\s]{1,6})?"
    r"|(?:USD|EUR|GBP|CHF) [\d.,]+"
)


def _parse(cell: Cell, mark: str) -> float:
    """The value of a cell, or NaN where it is not a number with this decimal mark."""
    if not isinstance(cell, str):
        return math.nan if cell is None else float(cell)
    if "_" not in cell and _OTHER_MARK[mark] not in cell:
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    if not _NUMBER[mark].fullmatch(cell):
        return math.nan
    try:
        return float(cell.translate(_TO_PYTHON[mark])) / (100 if "%" in cell else 1)
    except ValueError:
        return math.nan


def is_number(cell: Cell) -> bool:
    return not (math.isnan(_parse(cell, ".")) and math.isnan(_parse(cell, ",")))


def decimal_marks(cells: Iterable[object]) -> set[str]:
    """The decimal marks that some cell proves: "1,5" proves the comma, "1,500" proves nothing."""
    text = joined(cells)
    return {mark for mark, proof in _ONLY_WITH.items() if proof.search(text)}


def plain_numbers(values: NDArray[Any]) -> NDArray[np.float64] | None:
    """The fast path: a numeric column, or text in which every cell is a Python float or a gap."""
    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    if values.dtype.kind == "m":
        return np.asarray(values / np.timedelta64(1, "s"), dtype=np.float64)
    try:
        texts: list[Any] = values.tolist()
        if "_" in "".join(texts):
            return None
        spelt: Any = map(_AS_NAN.get, texts, texts)
        return np.fromiter(map(float, spelt), np.float64, len(texts))
    except (TypeError, ValueError):
        return None


def mostly_numbers(cells: Cells) -> bool:
    """Whether the column is meant as numbers, so that any other cell in it is a mistake."""
    cells = cells.sample()
    numeric = np.array([is_number(cell) for cell in cells.distinct], dtype=bool)
    # Many different cells such as "12 kg" or "<0.5" are measurements too; a few are levels.
    quantities = cells.where(_QUANTITY.fullmatch) & ~numeric
    if quantities.sum() > 20:
        numeric |= quantities
    words = ~numeric
    counts = cells.counts
    numbers, others = counts[numeric].sum(), counts[words].sum()
    # Codes such as "A/5 21171" and "113803" in one column: too many and too varied for strays.
    if words.sum() > 20 and 10 * others > numbers:
        return False
    # A word repeated in most rows ("unknown") does not make the measurements levels.
    return bool(numbers > others or (numeric.sum() > 10 and numeric.sum() > 4 * words.sum()))


def read_numbers(
    cells: Cells, decimal: str | None = None, likely: str | None = "."
) -> tuple[NDArray[np.float64], str | None]:
    """The rows' values, and the decimal mark that they depend on, if any.

    The mark is ``decimal``, else the one that the column proves. Failing that, a cell such as
    "1,500" is read only if its mark is the ``likely`` one.
    """
    text = joined(cells.distinct)
    marks = {mark for mark in ".," if mark in text}
    if decimal is None and marks:
        proven = decimal_marks(cells.distinct)
        if proven:
            decimal = max(sorted(proven), key=lambda mark: len(_ONLY_WITH[mark].findall(text)))
        elif marks == {likely}:
            decimal = likely
        else:
            doubtful = cells.where(lambda cell: set(cell) & marks - {likely} and is_number(cell))
            cells.refuse(doubtful, "may have a decimal or a thousands mark", "decimal")
    mark = decimal or "."
    numbers = np.array([_parse(cell, mark) for cell in cells.distinct], dtype=np.float64)
    unread = cells.present & np.isnan(numbers)
    if unread.any():
        other_mark = unread & cells.where(is_number)
        cells.refuse(other_mark, f"is not a number with the decimal mark {mark!r}", "decimal")
        cells.refuse(unread, "is not a number", "stray")
    units = [unit for unit in _UNITS if unit in text]
    if len(units) > 1 or units == ["%"]:
        unit = max(units, key=text.count)
        # A bare 12 among percentages could be 12% or 1200%; a bare amount among dollars is clear.
        odd = cells.where(lambda cell: unit not in cell and (unit == "%" or set(units) & set(cell)))
        cells.refuse(odd & (numbers != 0), f"lacks the {unit} of other cells", "stray")
    return finite(cells.name, numbers[cells.codes]), decimal


def finite(name: str, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    infinite = np.isinf(numbers)
    if infinite.any():
        row = int(np.argmax(infinite))
        raise CellError(name, row, str(numbers[row]), "is infinite", "infinite")
    return numbers
