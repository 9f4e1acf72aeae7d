"""Times of day and durations, as seconds."""

from __future__ import annotations

import math
import re

from gramian.data.cells import Cells

DAY = 86_400.0
# The units of columns whose cells are written so. On a stopwatch, "59:30" is under an hour.
CLOCKS = CLOCK, STOPWATCH = "h:mm:ss", "m:ss"

_CLOCK = re.compile(
    r"(?:(-?\d{1,6}) days?,? \+?)?(\d{1,4})(?::([0-5]\d)(?::([0-5]\d))?([.,]\d+)?)?"
    r" ?(?:([ap])\.?m\.?)?"
    # A zone is left out: the time of day is the one on the clock. "09:00-12:00" is a stretch.
    r"(?: ?(?:z|utc|gmt|\+\d\d(?::?\d\d)?|(?<=:\d\d:\d\d)-\d\d(?::?\d\d)?))?"
)
_SIZE = r"(\d{1,6}(?:\.\d+)?) ?"
_IN_WORDS = re.compile(
    rf"p?(?:(-?\d{{1,6}}) ?d(?:ays?)?,? ?)?t?(?:{_SIZE}h(?:rs?|ours?)?,? ?)?"
    rf"(?:{_SIZE}(?:m(?:ins?|inutes?)?,? ?|(?<=\dh\d\d)$))?(?:{_SIZE}s(?:ecs?|econds?)?)?"
)
_ONE_QUANTITY = re.compile(r"-?[\d.]+ ?(?![AaPp]\.?[Mm])[A-Za-z]+")


def clock_seconds(cell: str, unit: str = CLOCK) -> float:
    """A time such as "14:35" or "2 PM", a duration such as "1 days 02:00" or "1h 5m", or NaN."""
    text = " ".join(cell.lower().split()) if len(cell) < 64 else ""
    if (match := _CLOCK.fullmatch(text)) is None:
        words = _IN_WORDS.fullmatch(text)
        if not (words and any(words.groups())):
            return math.nan
        return sum(
            float(n or 0) * s for n, s in zip(words.groups(), (DAY, 3600, 60, 1), strict=True)
        )
    days, hour, minute, seconds, fraction, half = match.groups()
    if (int(hour) > 12) if half else minute is None:
        return math.nan
    if seconds is None and (fraction or unit == STOPWATCH):
        hour, minute, seconds = "0", hour, minute
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    clock = 3600 * hours + 60 * int(minute or 0) + int(seconds or 0)
    return int(days or 0) * DAY + clock + float("0." + (fraction or "")[1:])


def clock_unit(cells: Cells) -> str | None:
    """One of `CLOCKS`, if the column is meant as times of day or durations.

    "30 days" or "5m" has no say, since it may be any quantity.
    """
    cells = cells.sample()
    clocks = cells.where(lambda cell: not math.isnan(clock_seconds(cell)))
    sure = clocks & ~cells.where(_ONE_QUANTITY.fullmatch)
    if 2 * cells.counts[clocks].sum() <= len(cells.codes) or 5 * sure.sum() < clocks.sum():
        return None
    if cells.where(re.compile(r"\d+:\d\d[.,]\d+").fullmatch).any():
        return STOPWATCH
    # Race results such as "59:30" and "1:02:03".
    short, long = (
        [int(cell.split(":")[0]) for cell in map(str, cells.distinct) if re.fullmatch(form, cell)]
        for form in (r"\d\d?:\d\d", r"\d{1,4}:\d\d:\d\d")
    )
    return STOPWATCH if short and long and max(long) < 24 < max(short) < 60 else CLOCK


def are_durations(cells: Cells) -> bool:
    """Whether some of these times are written as no time of day is."""
    return bool(cells.where(re.compile(r"(?i)day|^p|\d ?[hm][a-z]* \d|\d ?[dms]$").search).any())
