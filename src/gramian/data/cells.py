"""What all kinds of column share: missing values, distinct cells and canonical levels."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gramian.data.faults import Cause, Fault

Cell = str | int | float | None

_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
EMPTY = frozenset({""})
SURELY_MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", *_SPREADSHEET_ERRORS}
)
# These others can be answers too ("none", or "-" against "+"), so class labels keep them.
_DASHES = {"-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"}
MISSING = SURELY_MISSING | {"none", "nil", "missing", ".", *_DASHES}

_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,30})(?:[.,]0{1,2}|\.0*)?")
# A comma before three digits may mark thousands.
_NUMERIC_CODE = re.compile(r"[+-]?\d+(?:\.\d*|,(?!\d{3}$)\d+)?(?:e[+-]?\d+)?")
_CURRENCY_SIGN = re.compile(" ?[$€£¥₹] ?")
_MIDNIGHT = re.compile(r"(?<=\d)[t ]00:00(?::00)?$")
_CODES = {"NA": "[A-Z]{2,5}", "Na": "[A-Z][a-z]?"}
_LONGEST_MISSING = max(map(len, MISSING))


@dataclass(frozen=True)
class Cells:
    """A column as its distinct cells, so that each is parsed once.

    Row i holds ``distinct[codes[i]]``: trimmed text, a Python number, or None if missing. Reading
    goes on past a cell that fails, which is noted in ``faults``.
    """

    name: str
    distinct: list[Cell]
    codes: NDArray[np.intp]
    faults: list[Fault] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, values: NDArray[Any], missing: frozenset[str] = MISSING) -> Cells:
        if values.dtype.kind in "biufmM":
            unique, codes = np.unique(values, return_inverse=True)
            return cls(name, [_clean(cell, missing) for cell in unique], codes)
        cells = values.tolist()
        try:
            index = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        except TypeError:
            return cls.of(name, np.array([as_text(cell) for cell in values], object), missing)
        codes = np.fromiter(map(index.__getitem__, cells), np.intp, len(cells))
        return cls(name, [_clean(cell, missing) for cell in index], codes)

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.distinct))

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        return np.array([cell is not None for cell in self.distinct], dtype=bool)

    def sample(self, rows: int = 2000) -> Cells:
        """At most this many rows that are not missing, the same on every call."""
        codes = self.codes[self.present[self.codes]]
        if len(codes) > rows:
            codes = np.random.default_rng(0).choice(codes, rows)
        kept, codes = np.unique(codes, return_inverse=True)
        return Cells(self.name, [self.distinct[code] for code in kept], codes)

    def where(self, test: Callable[[str], object]) -> NDArray[np.bool_]:
        """Which distinct cells are text that passes the test."""
        passed = [isinstance(cell, str) and bool(test(cell)) for cell in self.distinct]
        return np.array(passed, dtype=bool)

    def map(self, read: Callable[[Any], object], fill: object, dtype: DTypeLike) -> NDArray[Any]:
        """One value for each row."""
        values = [fill if cell is None else read(cell) for cell in self.distinct]
        return np.array(values, dtype=dtype)[self.codes]

    def refuse(
        self, faulty: NDArray[np.bool_], problem: str, cause: Cause, choices: Sequence[str] = ()
    ) -> None:
        """Note the marked distinct cells as a fault, if there are any."""
        if faulty.any():
            rows = np.flatnonzero(faulty[self.codes])
            texts = (as_text(self.distinct[code]) for code in dict.fromkeys(self.codes[rows]))
            cells = list(dict.fromkeys(texts))
            fault = Fault(self.name, int(rows[0]), cells, problem, cause, choices, len(rows) == 1)
            self.faults.append(fault)


def with_missing(values: NDArray[Any], words: Iterable[str]) -> NDArray[Any]:
    """The column with these words made missing values. A number matches in all its spellings.

    A day also stands for its midnight, as a date type holds it.
    """
    if not (missing := set(map(_missing_key, words))) or values.dtype.kind not in "OiufM":
        return values
    cells = Cells.of("", values, frozenset())
    found = cells.map(lambda cell: _missing_key(as_text(cell)) in missing, False, bool)
    if not found.any():
        return values
    # Whole numbers become objects and not floats, which would round a long identifier.
    marked = values.astype(values.dtype if values.dtype.kind in "OfM" else object)
    marked[found] = None
    return marked


def _missing_key(text: str) -> str | Decimal:
    text = text.strip().casefold().replace("\N{MINUS SIGN}", "-")
    text = _MIDNIGHT.sub("", text)
    code = _CURRENCY_SIGN.sub("", text)
    is_code = len(code) < 32 and _NUMERIC_CODE.fullmatch(code) and len(code.partition("e")[2]) < 5
    return Decimal(code.replace(",", ".")) if is_code else text


def _clean(cell: object, missing: frozenset[str]) -> Cell:
    if not isinstance(cell, str):
        if isinstance(cell, timedelta | np.timedelta64):
            cell = np.timedelta64(cell) / np.timedelta64(1, "s")
        if isinstance(cell, np.float32):
            cell = float(str(cell))
        if isinstance(cell, float | np.floating | Decimal):
            return None if cell != cell else float(cell)
        if isinstance(cell, int | np.integer) and not isinstance(cell, bool):
            return int(cell)
    text = as_text(cell).strip()
    return None if len(text) <= _LONGEST_MISSING and text.casefold() in missing else text


def as_text(cell: object) -> str:
    """A cell as a person would type it."""
    if isinstance(cell, str):
        return cell
    if cell is None or (isinstance(cell, float | np.floating) and cell != cell):
        return ""
    if isinstance(cell, float | np.floating) and cell.is_integer() and -1e16 < cell < 1e16:
        return str(int(cell))
    if isinstance(cell, np.datetime64):
        return "" if np.isnat(cell) else str(np.datetime_as_string(cell, unit="auto"))
    if isinstance(cell, list | np.ndarray):
        return f"[{', '.join(map(str, cell))}]"
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def level(cell: Cell, literal: Container[str] = ()) -> str:
    """The form in which spellings of one category agree: 1, 1.0 and "1"; " Red" and "red".

    A cell whose `spelling` is `literal` agrees only with others of that spelling.
    """
    if literal and (text := spelling(cell)) in literal:
        return text
    text = fold(as_text(cell))
    whole = _WHOLE_NUMBER.fullmatch(text)
    return str(int(whole[1])) if whole else text


def levels_of(values: NDArray[Any], literal: frozenset[str]) -> NDArray[Any]:
    """The `level` of each cell, or None for a missing value."""
    if len(values) == 1 and type(cell := values[0]) is str and len(cell) < 100:
        return _level_of_one(cell, literal).copy()
    cells = Cells.of("", values, MISSING - literal)
    return cells.map(lambda cell: level(cell, literal), None, object)


@lru_cache(4096)
def _level_of_one(cell: str, literal: frozenset[str]) -> NDArray[Any]:
    """A model that serves one row at a time meets the same few cells again and again."""
    cleaned = _clean(cell, MISSING - literal)
    return np.array([cleaned and level(cleaned, literal)], object)


def spelling(cell: Cell) -> str:
    """A cell without its differences of letter case and spacing."""
    return " ".join(unicodedata.normalize("NFC", as_text(cell)).casefold().split())


def literal_spellings(cells: Cells, declared: bool) -> tuple[str, ...]:
    """The spellings that are levels of their own, though they look missing or like another.

    "None" and "-" are answers. So is "NA" among codes such as "EU" and "SA". In a `declared`
    category, so is everything that is written differently. The `cells` take only "" as missing.
    """
    texts = [as_text(cell) for cell in cells.distinct if cell is not None]
    if declared:
        spellings = set(map(spelling, texts))
        uses = Counter(map(level, spellings))
        return tuple(sorted(text for text in spellings if text in MISSING or uses[level(text)] > 1))
    missing = {
        text for text in texts if len(text) <= _LONGEST_MISSING and text.casefold() in MISSING
    }
    kept = {text.casefold() for text in missing} - SURELY_MISSING
    if code := next((text for text in ("NA", "Na") if text in missing), None):
        others = set(texts) - missing
        like = sum(bool(re.fullmatch(_CODES[code], text)) for text in others)
        if like >= 0.9 * len(others) and not others <= {"YES", "NO", "TRUE", "FALSE"}:
            kept.add("na")
    return tuple(sorted(kept))


def fold(text: str) -> str:
    """Text without its differences of letter case, spacing, apostrophes and Unicode form."""
    plain = unicodedata.normalize("NFKC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return " ".join(plain.casefold().split())


def joined(cells: Iterable[object]) -> str:
    """The text cells, one on each line, for a single search by a regular expression."""
    return "\n".join(cell for cell in cells if isinstance(cell, str) and "\n" not in cell)
