"""Dates as seconds since 1970 on their own clock, each with its offset from UTC if it has one."""

from __future__ import annotations

import math
import re
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gramian.data.cells import Cell, Cells, as_text, fold
from gramian.data.origin import DATE_ORDERS
from gramian.data.parsing.zones import offsets_in, zone_of

_EPOCH = datetime(1970, 1, 1)
# Not the calendar module's names, which follow the locale.
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_ISO = re.compile(r"\d{4}-(?:\d\d-\d\d(?:[T ]\d\d:\d\d.*)?|W\d\d(?:-\d)?)|\d{8}(?:T\d{4}.*)?")
_SERIAL = re.compile(r"[2-5]\d{4}(?:[.,]\d+)?")
_COMPACT, _FEWEST_COMPACT = re.compile(r"(?:19|20)\d{6}"), 6
_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
    rf"{_PART}([-/., ]+){_PART}(?:[-/., ]+{_PART})?\.?"
    r"(?:(?:t|,? +(?:at )?)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?)?"
)
_ZONES = {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES |= {"cet": 1, "cest": 2, "eet": 2, "eest": 3, "bst": 1, "jst": 9}
# The spellings of logs, statistics packages and East Asia, and how `_DATE` has them.
_RESPELLINGS: list[tuple[str, Any]] = [
    (r"^((?:19|20)\d\d)[ -]?q([1-4])$", lambda m: f"{m[1]}-{3 * int(m[2]) - 2:02}"),
    (r"^q([1-4])[ /-]?((?:19|20)\d\d)$", lambda m: f"{m[2]}-{3 * int(m[1]) - 2:02}"),
    (r"^(\d{4})m?(\d\d)$", r"\1-\2"),
    (r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1"),
    (r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일] ?(?:\D{1,5}$)?", r"\1-\2-\3 "),
    (r"^(\d{4})[年년] ?(\d\d?)[月월]$", r"\1-\2-1"),
    (r"^(\d\d)/?([a-z]{3})/?(\d{4})(?::|\b)", r"\1 \2 \3 "),
    (r"^([a-z]{3} [a-z]{3} \d\d?) (\d\d:.*) (\d{4})$", r"\1 \3 \2"),
    (r"^(\S+[-/]\d+) (\d\d?)( ?[ap]m)?$", r"\1 \2:00\3"),
    (rf" ({'|'.join(_ZONES)})$", lambda m: f" {_ZONES[m[1]]:+03}"),
]


def _calendar_day(parts: list[str], mark: str, order: str) -> tuple[str, str, str] | None:
    """Year, month and day. ``order`` matters only where the spelling leaves it open."""
    names = [part for part in parts if part.isalpha()]
    digits = [part for part in parts if part.isdigit()]
    if names:
        if len(names) > 1 or names[0] not in MONTHS:
            return None
        month = str(MONTHS[names[0]])
        if len(digits) == 1:
            return (digits[0], month, "1") if len(digits[0]) == 4 else None
        year, day = digits if len(digits[0]) == 4 else digits[::-1]
        return year, month, day
    if len(parts) == 2:
        year, month = sorted(parts, key=len, reverse=True)
        is_month = mark in "-/" and len(year) == 4 and len(month) == 2 and "1600" < year < "2200"
        return (year, month, "1") if is_month else None
    if len(parts[0]) == 4:
        return parts[0], parts[1], parts[2]
    if len(parts[2]) != 4 and mark != "/" and len("".join(parts)) != 6:
        return None  # 1.2.10 is a version number
    if len(parts[2]) == 4 and order == "ymd":
        return None
    return parts[order.index("y")], parts[order.index("m")], parts[order.index("d")]


def _parse(cell: Cell, order: str) -> tuple[float, float]:
    """The seconds, or NaN where the cell is not a date in this order; and the offset, or NaN."""
    text = as_text(cell)
    if _ISO.fullmatch(text):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            pass
        else:
            if (ahead := moment.utcoffset()) is None:
                return (moment - _EPOCH).total_seconds(), math.nan
            return (moment.replace(tzinfo=None) - _EPOCH).total_seconds(), ahead.total_seconds()
    text = fold(text) if len(text) < 64 else ""
    if not (match := _DATE.fullmatch(text) or _DATE.fullmatch(_respelt(text))):
        return math.nan, math.nan
    first, mark, second, third, hour, minute, seconds, half, utc, sign, *zone = match.groups()
    offset = 0.0 if utc else math.nan
    if sign:
        offset = float(sign + "60") * (60 * int(zone[0]) + int(zone[1] or 0))
    day = _calendar_day([part for part in (first, second, third) if part], mark, order)
    if day is None or len(day[0]) not in (2, 4):
        return math.nan, offset
    # POSIX's rule for two digits: 69 is 1969 and 68 is 2068.
    year = int(day[0]) if len(day[0]) == 4 else 1969 + (int(day[0]) - 69) % 100
    clock = int(hour) % 12 + 12 * (half == "p") if half else int(hour or 0)
    try:
        moment = datetime(year, int(day[1]), int(day[2]), clock, int(minute or 0))
    except ValueError:
        return math.nan, offset
    return (moment - _EPOCH).total_seconds() + float((seconds or "0").replace(",", ".")), offset


def _reads(cell: Cell, order: str) -> bool:
    return not math.isnan(_parse(cell, order)[0])


def _respelt(text: str) -> str:
    for spelling, usual in _RESPELLINGS if re.search(r"\d{4}|:", text) else ():
        text = re.sub(spelling, usual, text)
    return " ".join(text.split())


def is_date(cell: Cell) -> bool:
    return isinstance(cell, str) and any(_reads(cell, order) for order in DATE_ORDERS)


def are_compact_dates(numbers: NDArray[np.float64]) -> bool:
    """Whether all are days such as 20120131, or months such as 201201, and too many for chance."""
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers) or not 190_000 < numbers[0] < 21_010_000:
        return False
    days = np.unique(numbers if numbers[0] > 1e6 else 100 * numbers + 1)
    valid = (_COMPACT.fullmatch(as_text(day)) and _reads(as_text(day), "ymd") for day in days)
    return len(days) >= _FEWEST_COMPACT and all(valid)


def _is_season(cell: str) -> bool:
    """A school or financial year such as 2011-12, which is not a December."""
    years = re.fullmatch(r"(\d{4})[-/](\d\d)", cell)
    return years is not None and (int(years[1]) + 1) % 100 == int(years[2])


def mostly_dates(cells: Cells) -> bool:
    """Whether the column is meant as dates, so that any other cell in it is a mistake."""
    cells = cells.sample()
    if len(cells.distinct) > 1 and cells.where(_is_season).all():
        return False
    return bool(2 * cells.counts[cells.where(is_date)].sum() > len(cells.codes))


class Dates(NamedTuple):
    """Each row's seconds and offset, and the order of day and month that they depend on, if any."""

    clock: NDArray[np.float64]
    offsets: NDArray[np.float64]
    order: str | None = None


def read_dates(cells: Cells, order: str | None = None, likely: str | None = None) -> Dates:
    """The order is ``order``, else the one that reads every cell, else the ``likely`` one."""
    iso = cells.where(_ISO.fullmatch)
    first, offsets = np.reshape([_parse(c, order or "dmy") for c in cells.distinct], (-1, 2)).T
    readings = {order or "dmy": first}
    open_cells = np.flatnonzero(cells.present & ~iso)
    for other in () if order else DATE_ORDERS[1:]:
        readings[other] = first.copy()
        readings[other][open_cells] = [_parse(cells.distinct[i], other)[0] for i in open_cells]

    unread = {name: int(np.isnan(seconds).sum()) for name, seconds in readings.items()}
    fitting = [name for name in readings if unread[name] == min(unread.values())]
    spelled = [as_text(cells.distinct[i]) for i in open_cells]
    if likely in fitting:
        fitting = [likely]
    elif "dmy" in fitting and all(re.match(r"\d+\.\d+\.", text) for text in spelled):
        fitting = ["dmy"]  # those who write dates with points put the day first
    elif len(fitting) > 1 and all("/" in text for text in spelled):
        fitting = [name for name in fitting if name != "ymd"]  # year first comes with four digits
    seconds = readings[fitting[0]]

    failed = cells.present & np.isnan(seconds)
    if failed.any():
        other_order = failed & cells.where(is_date)
        dates = [cells.distinct[i] for i in np.flatnonzero(cells.where(is_date))]
        choices = [o for o in DATE_ORDERS if all(_reads(date, o) for date in dates)]
        cells.refuse(other_order, f"is not a date in the order {fitting[0]}", "date_order", choices)
        serial = np.array([bool(_SERIAL.fullmatch(as_text(cell))) for cell in cells.distinct])
        cells.refuse(serial, "is not a date, but may be a spreadsheet's number for one", "stray")
        cells.refuse(failed & ~other_order & ~serial, "is not a date", "stray")
    for other in fitting[1:]:
        if (differs := cells.present & ~failed & (readings[other] != seconds)).any():
            problem = f"may be in the order {fitting[0]} or {other}"
            cells.refuse(differs, problem, "date_order", fitting)
            break
    settled = order or any(
        not np.array_equal(reading, seconds, equal_nan=True) for reading in readings.values()
    )
    return Dates(seconds[cells.codes], offsets[cells.codes], fitting[0] if settled else None)


def dates_of(moments: NDArray[Any]) -> Dates:
    """Those of a ``datetime64`` column, which holds UTC if it has a zone."""
    seconds = seconds_of(moments)
    if (zone := zone_of(moments)) is None:
        return Dates(seconds, np.full(len(seconds), np.nan))
    offsets = np.where(np.isnan(seconds), np.nan, offsets_in(zone, seconds))
    return Dates(seconds + offsets, offsets)


def seconds_of(moments: NDArray[Any]) -> NDArray[np.float64]:
    """A ``datetime64`` column as seconds since 1970, with NaN for NaT."""
    since = moments.astype("datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(since / np.timedelta64(1, "s"), dtype=np.float64)


def moments_of(seconds: NDArray[np.float64]) -> NDArray[Any]:
    return np.round(seconds * 1e6).astype("datetime64[us]")
