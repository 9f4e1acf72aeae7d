"""Dates with the names of months in another language, or with only a month and a short year.

They are respelled into the English forms that `dates` reads. The names are Babel's, from CLDR.
"""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gramian.data.cautions import warn
from gramian.data.cells import Cells, fold
from gramian.data.parsing.dates import MONTHS, is_date, mostly_dates
from gramian.data.words import listed

_ENGLISH = {number: name for name, number in MONTHS.items() if len(name) == 3}
_WORD = re.compile(r"[^\d\s.,:/-]+")
_WITH_YEAR = re.compile(r"(?=.{7,60}$).*(?<!\d)\d{4}(?!\d).*|\d\d?[-./ ]+\D{3,14}\d\d")
_WITH_DAY = re.compile(r"(?<!\d)\d\d?\D+\d{4}|\d{4}\D+\d")
_PAIR = re.compile(r"([^\d\s.'/-]{3,12})[-./ ']+(\d\d)|(\d\d)[-./ ]+([^\d\s.'/-]{3,12})\.?")
# Dates have no more words than the names of months and days, and a few that join them.
_MOST_WORDS = 30


def date_spelling(cells: Cells) -> tuple[str | None, bool] | None:
    """For dates, their language if it is not English, and whether "Jan-12" is a month of 2012."""
    texts = [fold(cell) for cell in cells.sample().distinct if isinstance(cell, str)]
    shaped = [text for text in texts if _WITH_YEAR.fullmatch(text) or _PAIR.fullmatch(text)]
    language = None
    if 2 * len(shaped) > len(texts) and (foreign := [t for t in shaped if not _in_english(t)]):
        words = {word for text in shaped for word in _WORD.findall(text)}
        # "Model 2019" alone is no date, whatever some language calls a month.
        enough = len(words) >= 3 or (words and all(map(_WITH_DAY.search, foreign)))
        language = _language(cells.name, shaped) if enough and len(words) <= _MOST_WORDS else None
    worded = respelled(cells, language, False)
    if mostly_dates(worded):
        return language, False
    return (language, True) if shaped and _are_months_of_years(worded) else None


def respelled(cells: Cells, language: str | None, short_years: bool) -> Cells:
    """The same rows. A cell that does not become a date stays as it was, for a message to quote."""
    if not (language or short_years):
        return cells

    def respell(cell: Any) -> Any:
        if not isinstance(cell, str) or len(cell) > 64:
            return cell
        text = _translator(language)(fold(cell)) if language else fold(cell)
        if short_years and (pair := _month_and_number(text)):
            return f"1 {_ENGLISH[pair[0]]} {pair[1]:02}"
        return text if _in_english(text) else cell

    return Cells(cells.name, list(map(respell, cells.distinct)), cells.codes, cells.faults)


def _in_english(text: str) -> bool:
    return is_date(text) or bool(_month_and_number(text))


def _month_and_number(text: str) -> tuple[int, int] | None:
    if not (match := _PAIR.fullmatch(text)) or (name := match[1] or match[4]) not in MONTHS:
        return None
    return MONTHS[name], int(match[2] or match[3])


def _are_months_of_years(cells: Cells) -> bool:
    """Whether cells such as "Jan-12" are months that follow one another, and not days."""
    found = [_month_and_number(fold(cell)) for cell in cells.distinct if isinstance(cell, str)]
    pairs = set(filter(None, found))
    if not pairs or 2 * len(list(filter(None, found))) <= len(found):
        return False
    months, numbers = np.array(list(pairs)).T
    if not 0 < numbers.min() <= numbers.max() <= 31:
        return True
    steps = np.diff(np.sort(12 * numbers + months))
    regular = len(steps) >= 3 and steps.min() <= 3 and np.mean(steps == steps.min()) >= 0.8
    # Every day of a year would also pass for every month of 31 years.
    if regular and np.ptp(numbers) < 27:
        return True
    warn(
        f"In {cells.name!r}, {listed(filter(None, cells.distinct), 2)} may have a day or a year "
        "beside the month, so they are not read as dates. Write the year with four digits."
    )
    return False


def _language(name: str, texts: list[str]) -> str | None:
    """The most widely spoken of those that read the most of these cells, and more than English."""
    from babel.localedata import locale_identifiers

    # A few cells of each wording are enough to tell the languages apart.
    texts = list({tuple(_WORD.findall(text)): text for text in texts}.values())
    readings = _best(_official_languages(), texts)
    if readings and not all(next(iter(readings.values()))):
        # A country may have a name of its own for a month, as Austria has "Jänner".
        regional = [own for own in sorted(locale_identifiers()) if own.split("_")[0] in readings]
        readings = _best([*readings, *regional], texts)
    if not readings:
        return None
    first, *others = readings
    if rival := next((other for other in others if readings[other] != readings[first]), None):
        one, other = (_locale(language).english_name for language in (first, rival))
        raise ValueError(
            f"Column {name!r} has dates that are in other months in {one} than in {other}. Write "
            "the months as numbers."
        )
    return first


def _best(languages: Iterable[str], texts: list[str]) -> dict[str, list[str | None]]:
    """The month that each of the best languages finds in each text."""
    readings, joined = {}, "\n".join(texts)
    for language in languages:
        if any(name in joined for name in _months(language)):
            dates = map(_translator(language), texts)
            readings[language] = [d if _in_english(d) else None for d in dates]
    counts = {language: sum(map(bool, dates)) for language, dates in readings.items()}
    most = max(counts.values(), default=0)
    better = most > max(sum(map(_in_english, texts)), len(texts) / 2)
    return {
        language: [date and _month_in(date) for date in dates]
        for language, dates in readings.items()
        if better and counts[language] == most
    }


def _month_in(date: str) -> str | None:
    return next((word[:3] for word in _WORD.findall(date) if word in MONTHS), None)


@functools.cache
def _official_languages() -> list[str]:
    """Those of any country or region, by their speakers' share of each population."""
    from babel.core import get_global
    from babel.localedata import exists

    shares: dict[str, float] = defaultdict(float)
    for languages in get_global("territory_languages").values():
        for language, facts in languages.items():
            if facts["official_status"] and exists(language):
                shares[language] += facts["population_percent"]
    return sorted(shares, key=shares.__getitem__, reverse=True)


def _locale(language: str) -> Any:
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse(language)
    except UnknownLocaleError:
        raise ValueError(
            f"This version of Babel has no names of months for {language!r}."
        ) from None


def _names(calendar: Any) -> dict[str, int]:
    """Those of the months or of the days, in each grammatical form, whole and abbreviated."""
    forms = (calendar[use][width] for use in calendar for width in ("abbreviated", "wide"))
    return {fold(name).rstrip("."): number for form in forms for number, name in form.items()}


@functools.cache
def _months(language: str) -> dict[str, int]:
    names = _names(_locale(language).months)
    # Programs also cut a name to three letters, where that leaves no doubt.
    cut = Counter(start for start, _ in {(name[:3], number) for name, number in names.items()})
    short = {name[:3]: number for name, number in names.items() if cut[name[:3]] == 1}
    return {name: number for name, number in (short | names).items() if not name[0].isdigit()}


@functools.cache
def _translator(language: str) -> Callable[[str], str]:
    """From a folded date to one with an English month, and without its weekday and small words."""

    def any_of(words: Iterable[str]) -> re.Pattern[str]:
        listing = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
        return re.compile(rf"(?<![^\W\d])({listing})(?![^\W\d]|(?<=\d)\d)\.?")

    locale, months = _locale(language), _months(language)
    patterns = " ".join(form.pattern for form in locale.date_formats.values())
    # In a pattern, whatever is not a letter of ASCII, or is in quotes, stands for itself.
    literal = re.sub(r"'([^']*)'|[A-Za-z]", lambda match: f" {match[1] or ''} ", patterns)
    month, weekday = any_of(months), any_of(_names(locale.days))
    small = any_of(_WORD.findall(fold(literal)))

    def translate(text: str) -> str:
        # The Spanish "mar" is Tuesday only if there is another month.
        if month.search(without := weekday.sub(" ", text, 1)):
            text = without
        text = re.sub(r"^\W*(\d\d?)[^\W\d]{1,2}\b", r"\1", text)  # "1er" is the first.
        text = small.sub(" ", month.sub(lambda match: f" {_ENGLISH[months[match[1]]]} ", text))
        return " ".join(text.split()).strip(" ,")

    return translate
