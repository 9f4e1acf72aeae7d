"""Numbers as people write them: decimal commas, thousands marks, currency, units and per cent."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.cells import SURELY_MISSING, Cell, Cells, joined
from gramian.data.parsing.clocks import CLOCKS, clock_seconds
from gramian.data.parsing.dates import is_date

_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_TICKS = "'\N{RIGHT SINGLE QUOTATION MARK}"
_GROUPERS = _SPACES + _TICKS
_UNITS = "$€£¥₹₩₽₺₪₫₱₦₴฿%"
_OTHER_MARK = {".": ",", ",": "."}
_AS_NAN = {spelling: "nan" for na in SURELY_MISSING for spelling in (na, na.upper())}


def _pattern(mark: str) -> str:
    group = f"[{_OTHER_MARK[mark]}{_GROUPERS}]"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+{indian}"
    size = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    sign, unit, space = "[+\N{MINUS SIGN}-]?", f"[{_UNITS}]", f"[{_SPACES}]?"
    signed = f"{sign}(?:{unit}{space}{sign})?{size}(?:{space}{unit})?"
    # Accountants put negative numbers in brackets, or the minus sign last.
    return rf"(?:{signed}|(?:{unit} *)?(?:\({unit}?{size}(?:{space}{unit})?\)|{size}-))"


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
_CURRENCY = r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|AED|Rs\.?|kr\.?"
_QUANTITY = re.compile(
    rf"(?P<before>{_CURRENCY}|[A-Z]{{1,2}}\$) ?[+-]?[\d.,{_TICKS}]+ ?[a-zKMB]{{0,8}}"
    rf"|(?![\d.]+$)[<>~≤≥=]* ?[+\N{{MINUS SIGN}}-]?[{_UNITS}]?\d+(?:[.,]\d+|[{_SPACES}]\d{{3}})*+"
    r" ?(?P<after>(?:/|[^\s\d.,:_@-])[^@]{0,15})?"
)
# Other endings may make a code, such as the seat "12A", "2013FAIL" or the pressure "120/80".
_SURELY_QUANTITY = re.compile(r"(?!\d+(?:[A-Z]|[A-Z]{3,})$)\D*[\d.,]+ ?[^\d\s]{0,12}")
_POWERS = {"k": 3, "thousand": 3, "m": 6, "mm": 6, "mn": 6, "million": 6}
_POWERS |= {"b": 9, "bn": 9, "billion": 9, "t": 12, "trillion": 12}
_POWER = re.compile(rf"(?aim)(?<=\d)[{_SPACES}]?({'|'.join(_POWERS)})(?= ?[{_UNITS}]?\)?$)")
# Without a currency, "5m" may be metres and "2B" a flat.
_BARE_MAGNITUDE = re.compile(r"[+-]?(?:[\d.,]+(?:[kKM]|bn)|\d+[.,]\d+B)|.*llion")
_DASH_FOR_ZERO = re.compile(rf"[{_UNITS}] *-|- *[{_UNITS}]")
_MONEY_WITH_COMMA = re.compile(r"[$£¥₹€₩₪₱₦฿] ?[(-]?\d+,")
_WITH_POINT = {"USD", "US$", "GBP", "JPY", "CNY", "INR", "Rs", "Rs.", "AUD", "NZD", "MXN", "AED"}
_PLAIN_TYPES = {float, int, bool, type(None), np.float64, np.int64}
# East Asian keyboards type digits and marks at full width.
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_LONGEST = 400


def _parse(cell: Cell, mark: str) -> float:
    """The value of a cell, or NaN where it is not a number with this decimal mark."""
    if not isinstance(cell, str):
        return math.nan if cell is None else float(cell)
    if len(cell) > _LONGEST:
        return math.nan
    if "_" not in cell and _OTHER_MARK[mark] not in cell:
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    if not cell.isascii() and (narrow := cell.translate(_NARROW)) != cell:
        return _parse(narrow, mark)
    power = ""
    large = _POWER.search(cell)
    if large and (set(cell) & set(_UNITS) or _BARE_MAGNITUDE.fullmatch(cell)):
        cell, power = _POWER.sub("", cell), _exponent(large)
    if not _NUMBER[mark].fullmatch(cell):
        return 0.0 if _DASH_FOR_ZERO.fullmatch(cell) else math.nan
    # A bare "65-" may be a band or a grade, and `float` refuses it.
    cell = "-" + cell[:-1] if cell[-1] == "-" and not cell[:-1].isdigit() else cell
    try:
        return float(cell.translate(_TO_PYTHON[mark]) + power) / (100 if "%" in cell else 1)
    except ValueError:
        return math.nan


def is_number(cell: Cell) -> bool:
    return not (math.isnan(_parse(cell, ".")) and math.isnan(_parse(cell, ",")))


def decimal_marks(cells: Iterable[object]) -> Counter[str]:
    """How many cells prove each decimal mark: "1,5" proves the comma, "1,500" proves nothing."""
    text = _POWER.sub("", joined(cells))
    return +Counter({mark: len(proof.findall(text)) for mark, proof in _ONLY_WITH.items()})


def plain_numbers(values: NDArray[Any]) -> NDArray[np.float64] | None:
    """The fast path: a numeric column, or text in which every cell is a Python float or missing."""
    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    if values.dtype.kind == "m":
        return np.asarray(values / np.timedelta64(1, "s"), dtype=np.float64)
    try:
        texts: list[Any] = values.tolist()
        if texts and type(texts[0]) is not str and _PLAIN_TYPES.issuperset(map(type, texts)):
            return np.array(texts, np.float64)
        if "_" in "".join(texts):
            return None
        spelt: Any = map(_AS_NAN.get, texts, texts)
        return np.fromiter(map(float, spelt), np.float64, len(texts))
    except (TypeError, ValueError, OverflowError):
        return None


def mostly_numbers(cells: Cells) -> bool:
    """Whether the column is meant as numbers, so that any other cell in it is a mistake."""
    cells = cells.sample()
    numeric = np.array([is_number(cell) for cell in cells.distinct], dtype=bool)
    # Many different cells such as "12 kg" or "<0.5" are measurements too; a few are levels.
    quantities = np.array([unit is not None for unit in _units(cells)], dtype=bool)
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


def unit_of(cells: Cells) -> str | None:
    """The word, such as "kg" or "USD", that most cells have beside their number."""
    cells, units = cells.sample(), Counter[str]()
    for found, count in zip(_units(cells), cells.counts.tolist(), strict=True):
        if found is not None:
            units[found] += count
    unit, count = units.most_common(1)[0] if units else ("", 0)
    return unit if unit and 2 * count > len(cells.codes) and count >= 0.9 * units.total() else None


def sign_of(cells: Cells) -> str | None:
    """The sign of a currency, or of per cent, that the most cells have."""
    text = joined(cells.distinct)
    text = text if text.isascii() else text.translate(_NARROW)
    return max((sign for sign in _UNITS if sign in text), key=text.count, default=None)


def _units(cells: Cells) -> list[str | None]:
    """What stands beside the number in each distinct cell that is a quantity and no bare number."""
    texts = [cell if isinstance(cell, str) and len(cell) < 64 else "" for cell in cells.distinct]
    units = list(map(_unit, texts))
    # An ending that nearly every cell has is a unit, whatever it looks like.
    usual = max(Counter(units[code] for code in cells.codes.tolist()).values(), default=0)
    if usual >= 0.95 * len(cells.codes):
        return units
    return [u if _SURELY_QUANTITY.fullmatch(t) else None for u, t in zip(units, texts, strict=True)]


def _unit(text: str) -> str | None:
    if is_number(text) or not (match := _QUANTITY.fullmatch(text)) or is_date(text):
        return None
    word = match["before"] or match["after"] or ""
    return word.removesuffix("s") if len(word) > 2 else word


def read_numbers(
    cells: Cells,
    decimal: str | None = None,
    likely: str | None = ".",
    unit: str | None = None,
    sure: bool = False,
) -> tuple[NDArray[np.float64], str | None]:
    """The rows' values, and the decimal mark that they depend on, if any.

    The mark is ``decimal``, else the one that the column proves. Failing that, a cell such as
    "1,500" is read only if its currency or its neighbours settle it, or if its mark is the
    ``likely`` one, or if other columns make that one ``sure``.
    """
    bare = [_bare(cell, unit) if isinstance(cell, str) else cell for cell in cells.distinct]
    text = joined(bare)
    if re.search(r"(?m)\d[KM]$", text):  # Beside these, "5B" is no flat.
        bare = [re.sub(r"(?<=\d)B$", "bn", c) if isinstance(c, str) else c for c in bare]
    marks = {mark for mark in ".," if mark in text}
    if decimal is None and marks:
        if proven := decimal_marks(bare):
            decimal = max(sorted(proven), key=proven.__getitem__)
        elif "," in marks and (unit in _WITH_POINT or _MONEY_WITH_COMMA.search(text)):
            decimal = "."
        elif sure or (marks == {likely} and "€" not in text and unit not in ("EUR", "R$")):
            decimal = likely
        elif len(marks) == 1 and _marks_thousands(text):
            decimal = _OTHER_MARK[min(marks)]
        else:
            doubtful = [isinstance(c, str) and bool(set(c) & marks) and is_number(c) for c in bare]
            problem = "may have a decimal or a thousands mark"
            cells.refuse(np.array(doubtful), problem, "decimal", [".", ","])
    mark = decimal or "."
    numbers = np.array([_parse(cell, mark) for cell in bare], dtype=np.float64)
    if (unread := cells.present & np.isnan(numbers)).any():
        readable, other = np.array([is_number(cell) for cell in bare]), _OTHER_MARK[mark]
        works = not np.isnan([_parse(bare[i], other) for i in np.flatnonzero(readable)]).any()
        problem = f"is not a number with the decimal mark {mark!r}"
        cells.refuse(unread & readable, problem, "decimal", [other] * works)
        expected = "a time" if unit in CLOCKS else f"a number in {unit}" if unit else "a number"
        cells.refuse(unread & ~readable, f"is not {expected}", "stray")
    signs = [sign for sign in _UNITS if sign in text]
    if len(signs) > 1 or signs == ["%"]:
        sign = max(signs, key=text.count)
        # A bare 12 among percentages could be 12% or 1200%; a bare number among dollars is clear.
        odd = cells.where(lambda cell: sign not in cell and (sign == "%" or set(signs) & set(cell)))
        cells.refuse(odd & ~unread & (numbers != 0), f"lacks the {sign} of other cells", "stray")
    cells.refuse(np.isinf(numbers), "is infinite", "infinite")
    return numbers[cells.codes], decimal


def _marks_thousands(text: str) -> bool:
    """Whether many cells such as "2,966" stand beside some such as "966", and none like "2966"."""
    bare = re.findall(r"(?m)^[^\d\n]*(\d{3,})[^\d\n]*$", text)
    return len(bare) >= 3 and max(map(len, bare)) == 3 and len(re.findall("[.,]", text)) >= 10


def _bare(cell: str, unit: str | None) -> Cell:
    cell = cell if cell.isascii() else cell.translate(_NARROW)
    if unit is None:
        return cell
    if unit in CLOCKS:
        return cell if math.isnan(seconds := clock_seconds(cell, unit)) else seconds
    word = re.escape(unit)
    bare = re.sub(rf"(?i)^{word}|{word}{'s?' * (len(unit) > 1)}$", "", cell).strip()
    # After a currency, the "m" of "USD 4m" is a million.
    return _POWER.sub(_exponent, bare) if cell.startswith(unit) else bare


def _exponent(power: re.Match[str]) -> str:
    return f"e{_POWERS[power[1].casefold()]}"
