"""Whether later rows are written as the training rows were: no column dead, rescaled or respelled.

Rows may well be unusual, lie beyond the training range or have new levels. So each test asks for a
pattern that a fault makes and a selection of rows does not. Nothing here alters a cell, and so no
row's answer depends on the others.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.cautions import warn
from gramian.data.columns import Column
from gramian.data.faults import CellErrors, shorten
from gramian.data.summary import Magnitudes, Summary, is_missing, measured
from gramian.data.table import Table
from gramian.data.words import counted, listed, share, size
from gramian.runtime import Floats

# Rows come in clumps, so a pattern counts only if independent rows would make it this rarely.
_CHANCE = 1e-9
# Fewer rows show no pattern, and more are thinned to about the second number.
_FEWEST_ROWS, _ENOUGH_ROWS = 5, 2000
# Changed columns are refused if together they have this share in the predictions.
_RELIED_ON = 0.01
# What feeds write in place of a number that they lack.
_FILLERS = (0, -1, *(sign * (10**digits - 1) for digits in range(2, 10) for sign in (1, -1)))
# The least factor that is taken for another unit, and how far out a few rows must be for a warning.
_UNIT, _FAR = 8.0, 20.0
_COMMON = 0.01
_JOINERS = re.compile(r"[\u0300-\u036f]|(?<=[^\W\d])[\W_]+(?=\w)|(?<=\d)[\W_]+(?=[^\W\d])|\.$")


class Expectations:
    """The training rows' summaries, prepared so that ordinary rows take a few array operations.

    Args:
        levels: Those of each category. A model of formats 1 and 2 has them, but no summaries.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        summaries: Mapping[str, Summary],
        levels: Mapping[str, set[str | None]],
    ) -> None:
        self.columns, self._summaries, self._levels = columns, summaries, levels
        self._numbers: list[Column] = []
        self._others: list[Column] = []
        for column in (column for column in columns if column.name in summaries):
            scaled = column.kind == "number" and summaries[column.name].magnitudes
            (self._numbers if scaled else self._others).append(column)
        own: list[Any] = [summaries[column.name] for column in self._numbers]
        limits = [(*s.percentiles[[0, -1]], s.magnitudes.median, s.magnitudes.largest) for s in own]
        self._low, self._high, self._median, largest = np.reshape(limits, (-1, 4)).T[:, :, None]
        with np.errstate(over="ignore"):
            self._far = _FAR * largest
        self._usual_spellings = {
            name: {_letters(level): level for level in _common(summary)}
            for name, summary in summaries.items()
            if summary.levels
        }

    def unseen(self, cleaned: Table) -> dict[str, list[str]]:
        """For each category, the cells of these rows that no training row had."""
        unseen = {}
        for name, known in self._levels.items():
            if not known.issuperset(cells := cleaned.columns[name].tolist()):
                unseen[name] = [cell for cell in cells if cell not in known]
        return unseen

    def is_open(self, name: str) -> bool:
        """Whether new values are usual in this column: a shared identifier alone has no summary."""
        return bool(self._summaries) and name not in self._summaries

    def changes(
        self, cleaned: Table, unseen: Mapping[str, list[str]]
    ) -> tuple[dict[str, str], dict[str, str]]:
        """What has changed in each column that has, and which others lie suspiciously far out."""
        changed, far, rows = {}, {}, len(cleaned)
        thinned = cleaned if rows < 2 * _ENOUGH_ROWS else cleaned[_some(rows)]
        for column in self._suspects(thinned):
            summary, values = self._summaries[column.name], thinned.columns[column.name]
            values = measured(column, values)
            if found := _dead(column, summary, values):
                changed[column.name] = found
            elif (
                column.kind == "number"
                and (old := summary.magnitudes)
                and (new := Magnitudes.of(values))
            ):
                sentence = f"is about {size(new.median)}, and was about {size(old.median)}"
                if _rescaled(old, new):
                    changed[column.name] = f"{sentence}: it seems to be in another unit"
                elif new.median / _FAR > old.largest:
                    far[column.name] = f"{sentence}. Check its unit"
        for name, form in cleaned.forms.items():
            column, known = cleaned.typed[name], self._summaries.get(name)
            if known and (found := _in_other_form(column, known, cleaned.columns[name], form)):
                changed[name] = found
        for name in unseen.keys() & self._usual_spellings.keys():
            if found := self._respelled(name, cleaned.columns[name].tolist(), unseen[name]):
                changed[name] = found
        return changed, far

    def _suspects(self, cleaned: Table) -> list[Column]:
        """Leaves out the columns of numbers that plainly pass every test."""
        few = len(cleaned) < _FEWEST_ROWS
        others = [] if few else self._others
        if not self._numbers:
            return others
        values = np.array([cleaned.columns[column.name] for column in self._numbers])
        sizes = np.abs(values)
        if few:
            suspect = (sizes > self._far).any(axis=1)
        else:
            inside = (self._low <= values) & (values <= self._high)
            usual = (sizes / _UNIT < self._median) & (sizes > self._median / _UNIT)
            suspect = 2 * inside.sum(axis=1) <= len(cleaned)
            suspect |= 2 * usual.sum(axis=1) <= (sizes > 0).sum(axis=1)
        return [*(self._numbers[place] for place in suspect.nonzero()[0]), *others]

    def _respelled(self, name: str, cells: list[str | None], unseen: list[str]) -> str | None:
        usual, new, rows = self._usual_spellings[name], Counter(unseen), len(cells)
        twins = [level for level, _ in new.most_common(100) if _letters(level) in usual]
        if 20 * sum(new[level] for level in twins) >= rows:
            old = [usual[_letters(level)] for level in twins]
        elif rows >= _FEWEST_ROWS:
            twins = [level for level, _ in new.most_common()]
            old = _replaced(self._summaries[name], cells, new)
        else:
            return None
        if not old:
            return None
        now, before = (listed(map(shorten, levels), 3) for levels in (twins, old))
        return f"has {now}, where the training rows had {before}"


class Inspection:
    """Looks at the batches of one table in turn, and at the end warns once of each finding.

    Args:
        importances: Each column's share in the predictions, if changes are to be refused.
    """

    def __init__(self, expectations: Expectations, importances: Floats | None = None) -> None:
        self._expectations, self._importances = expectations, importances
        self._rows, self._blank, self._findings = 0, "", dict[str, str]()
        self._unseen: dict[str, tuple[int, str]] = {}

    def add(self, cleaned: Table) -> None:
        unseen = self._expectations.unseen(cleaned)
        changed, far = self._expectations.changes(cleaned, unseen)
        if changed and self._importances is not None:
            pairs = zip(self._expectations.columns, self._importances, strict=True)
            shares = {column.name: part for column, part in pairs if column.name in changed}
            if sum(shares.values()) >= _RELIED_ON:
                raise _refusal({name: changed[name] for name in shares}, cleaned)
        if cleaned.origin and not self._blank and len(blank := _blank_rows(cleaned)):
            self._blank = cleaned.origin.place(blank[0])
        self._rows += len(cleaned)
        self._findings = far | changed | self._findings
        for name, cells in unseen.items():
            count, example = self._unseen.get(name, (0, cells[0]))
            self._unseen[name] = count + len(cells), example

    def finish(self) -> None:
        if self._blank:
            warn(
                f"{self._blank} has no value in any column that the model reads. If it is a row of "
                "units or a note, use --skip-line."
            )
        for name, finding in self._findings.items():
            warn(f"{name!r} {finding}.")
        for name, (count, example) in self._unseen.items():
            if name not in self._findings and not self._expectations.is_open(name):
                warn(
                    f"In {count:,} of {self._rows:,} rows, {name!r} has a value that no training "
                    f"row had, such as {shorten(example)!r}. Check the spelling."
                )


def _refusal(changed: Mapping[str, str], cleaned: Table) -> CellErrors:
    origin = cleaned.origin
    where = f"{origin.file}: " if origin and origin.file else ""
    lines = [
        f"{where}The predictions would be wrong, since {counted(len(changed), 'column')} "
        f"{'has' if len(changed) == 1 else 'have'} changed since the fit.",
        *(f"  {name!r} {finding}." for name, finding in changed.items()),
        "If the rows are right, use set_params(strict=False).",
    ]
    return CellErrors("\n".join(lines), ["--force"])


def _blank_rows(cleaned: Table) -> NDArray[np.intp]:
    rows = np.arange(len(cleaned))
    for name, column in cleaned.typed.items():
        rows = rows[is_missing(measured(column, cleaned.columns[name][rows]))]
    return rows


def _some(rows: int) -> NDArray[np.intp]:
    """Random positions, since a fixed step could keep pace with the rows' own order."""
    return np.random.default_rng(0).integers(rows, size=_ENOUGH_ROWS)


def _dead(column: Column, summary: Summary, values: NDArray[Any]) -> str | None:
    """If at least half of the values that should be there are missing, or are a filler."""
    lost = is_missing(values)
    what = "has no true or false" if column.kind == "boolean" else "is empty"
    if column.kind in ("number", "vector") and summary.percentiles is not None:
        beyond = (values < summary.percentiles[0]) | (values > summary.percentiles[-1])
        filled = beyond & np.isin(values, _FILLERS)
        if filled.sum() > lost.sum():
            what = f"is {values[filled][0]:.0f}, which it never was, or empty"
        lost |= filled
    usual, seen = summary.missing / summary.rows, float(lost.mean())
    # The more often a column is empty by nature, the more of the rest must be gone.
    if 1 - seen > (1 - usual) ** 2 / 2 or not _unlikely(seen, max(usual, _COMMON), len(values)):
        return None
    return f"{what} in {share(seen)} of the rows, against {share(usual)} in training"


def _unlikely(seen: float, usual: float, rows: int) -> bool:
    """Chernoff's bound on the chance that a share as high as `seen` comes of the rate `usual`."""
    pairs = (seen, usual), (1 - seen, 1 - usual)
    if not usual < seen:
        return False
    return rows * sum(p * math.log(p / q) for p, q in pairs if p) > -math.log(_CHANCE)


def _rescaled(old: Magnitudes, new: Magnitudes) -> bool:
    """Whether these numbers have the training rows' shape, at a scale that those never had."""
    before, now = np.log(old.percentiles), np.log(new.percentiles)
    if now[50] < before[50]:  # Numbers that have shrunk have reciprocals that have grown.
        before, now = -before[::-1], -now[::-1]
    shift = now[50] - before[50]
    # A count of days or of orders goes on from where the training rows ended.
    if shift < math.log(_UNIT) or 0 <= now[0] - before[-1] <= 0.25:
        return False
    # A selection from a long tail is narrower than the whole, and lies within its range.
    narrow, wide = sorted(np.abs(logs - logs[50]).mean() for logs in (before, now))
    if wide > 2.5 * narrow + 0.05 or (now[90] <= before[-1] and shift < math.log(50)):
        return False
    rarest = max(_COMMON, 2 / (old.rows + 2))
    return any(
        _unlikely(1 - low / 100, max(float(np.mean(before >= now[low])), rarest), new.rows)
        for low in (0, 25, 50)
    )


def _in_other_form(column: Column, summary: Summary, values: Floats, form: str) -> str | None:
    """`form` is the sign or the time zone that the cells have in place of the training rows'."""
    if column.kind == "date":
        return f"has times in {form}, and the training rows' local clock cannot be told from those"
    if not ((old := summary.magnitudes) and (new := Magnitudes.of(values))):
        return None
    now, usual, largest = new.median, old.median, old.largest
    # Without its sign, 12.5% may rightly be written 0.125, as a workbook stores it.
    if not form:
        wrong = column.sign == "%" and now > max(10 * usual, largest)
        return f"has numbers such as {size(now)} without the % that it had" if wrong else None
    if not column.sign:
        wrong = form == "%" and largest > 1 and now < usual / 10
        return f"has a %, and was about {size(usual)} without one" if wrong else None
    return f"is in {form}, and was in {column.sign}"


def _replaced(summary: Summary, cells: list[str | None], new: Counter[str]) -> list[str]:
    """The common levels that are gone, if about as many new ones fill about as many rows."""
    assert summary.levels
    given, rows = set(cells), len(cells)
    shares = {level: count / summary.rows for level, count in summary.levels.items()}
    gone = [level for level in _common(summary) if level not in given and rows * shares[level] >= 2]
    lost = sum(shares[level] for level in gone)
    # New levels are normal where the training rows kept bringing some, or numbered theirs.
    open_ended = 20 * list(summary.levels.values()).count(1) > summary.rows
    numbered = {re.sub(r"\d+", "0", level) for level in new} & {
        re.sub(r"\d+", "0", level) for level in gone
    }
    alike = 0.75 * len(gone) <= len(new) <= len(shares.keys() - given) + 1
    fills = lost / 2 <= new.total() / rows and (1 - min(lost, 1)) ** rows < 1000 * _CHANCE
    return gone if alike and fills and not (open_ended or numbered) else []


def _common(summary: Summary) -> list[str]:
    """The levels that many training rows had, the commonest first."""
    least = max(_COMMON * summary.rows, _FEWEST_ROWS)
    return [level for level, count in Counter(summary.levels).most_common(100) if count >= least]


def _letters(level: str) -> str:
    """Without accents and what joins its words. "A+" and "A-", or "1.5" and "15", stay apart."""
    return _JOINERS.sub("", unicodedata.normalize("NFD", level))
