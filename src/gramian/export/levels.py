"""A category's strings as the numbers of their levels, in a graph.

ONNX cannot fold text as `data.cells.level` does. So a string is looked up as it is, and otherwise
matched with a regular expression for each level, which accepts only what folds to that level.
"""

from __future__ import annotations

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from gramian.data.cells import MISSING, fold, levels_of, spelling
from gramian.data.columns import Column
from gramian.export.graph import Value, side_by_side

Folding = Callable[[str], str]

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dt\d\d:")
# What Python's `split` takes for a space, in the syntax of RE2.
_SPACE = r"[\t-\r\x1c-\x1f\x85\pZ]"
# Characters of patterns. RE2 is slow on a longer expression, and logs each row that it matches.
_LONGEST = 20_000
# Beyond these in all, a session would be slow to start, so rare levels have only the lookup.
_MOST_CHARACTERS = 200_000


def level_numbers(column: Column, numbers: Mapping[str | None, int], cells: Value) -> Any:
    """`numbers` has those of the levels, from 1 up, and of None. An unknown level has 0."""
    levels = [level for level in numbers if level]
    # A day of a data frame prints with a space before its time.
    aliases: dict[str, str | None] = {
        level.replace("t", " ", 1): level for level in levels if _TIMESTAMP.match(level)
    }
    aliases |= dict.fromkeys(map(fold, column.na))

    def numbered(texts: list[str]) -> dict[str, int]:
        read = levels_of(np.array(texts, object), column.literal_set).tolist()
        return {
            text: numbers.get(aliases.get(fold(text), level), 0)
            for text, level in zip(texts, read, strict=True)
        }

    plain = numbered([*sorted(MISSING), *aliases, *levels])
    exact = numbered([*column.spellings, *_usual_spellings(plain)])
    graph = cells.graph
    found: Any = graph.node(
        "LabelEncoder",
        cells,
        example=[[0]],
        domain="ai.onnx.ml",
        keys_strings=[text.encode("utf-8", "replace") for text in exact],
        values_int64s=list(exact.values()),
        default_int64=0,
    ).astype(float)

    patterns, room = {}, _MOST_CHARACTERS
    for text, number in plain.items():
        pattern = _pattern(text, text in MISSING or text in column.literal_set)
        if (room := room - len(pattern)) < 0:
            break
        patterns[pattern] = number
    # No string matches two levels, so a few expressions for each bit of the numbers find them all.
    bits, matches = [], []
    for bit in 2 ** np.arange(max(patterns.values()).bit_length()):
        for whole in _joined(pattern for pattern, number in patterns.items() if number & bit):
            bits.append([bit])
            matches.append(graph.node("RegexFullMatch", cells, example=[[False]], pattern=whole))
    matched = side_by_side(matches).astype(float) @ np.array(bits)
    return np.where(found > 0, found, matched).astype(np.int64).reshape(-1)


def _usual_spellings(texts: Mapping[str, int]) -> Iterator[str]:
    for text in texts:
        yield from (text, text.upper(), text.title(), text.capitalize(), f" {text}", f"{text} ")
    # Whole codes are floats in a data frame's column that has a missing value.
    yield from (f"{text}.0" for text in texts if text.lstrip("-").isdigit())


def _joined(patterns: Iterable[str]) -> Iterator[str]:
    """Expressions for any of these between spaces, none much longer than `_LONGEST`."""
    groups, length = defaultdict(list), 0
    for pattern in patterns:
        groups[(length := length + len(pattern)) // _LONGEST].append(pattern)
    return (f"{_SPACE}*(?:{'|'.join(group)}){_SPACE}*" for group in groups.values())


def _pattern(level: str, literal: bool) -> str:
    """A `literal` level agrees only with its own spelling, and so does a word for missing."""
    folding = spelling if literal else fold
    if not literal and (whole := re.fullmatch(r"(-?)([0-9]+)", level)):
        digits = "".join(_piece(digit, fold) for digit in whole[2])
        return f"{whole[1] or '[+]?'}0*{digits}" + r"(?:[.,]0{1,2}|\.0*)?"
    return "".join(_piece(piece, folding) for piece in _forms(folding)[1].findall(level))


@functools.cache
def _piece(piece: str, folding: Folding) -> str:
    """The characters that fold to this one, or to these few; or else its parts, one by one."""
    if piece == " ":
        return f"{_SPACE}+"
    single = [*_forms(folding)[0].get(piece, ()), *piece * (len(piece) == 1)]
    either = ["[" + "".join(f"\\x{{{ord(own):x}}}" for own in single) + "]"]
    if (parts := unicodedata.normalize("NFD", piece)) != piece or len(piece) > 1:
        either.append("".join(_piece(part, folding) for part in parts))
    return f"(?:{'|'.join(either)})" if either[1:] else either[0]


@functools.cache
def _forms(folding: Folding) -> tuple[dict[str, list[str]], re.Pattern[str]]:
    """Other characters by what they fold to, and an expression that cuts a level into such pieces.

    Circled, raised and mathematical letters are left out, since they would double a pattern.
    """
    forms = defaultdict(list)
    for own in map(chr, range(0x21, 0x10000)):
        parts = unicodedata.decomposition(own)
        variant = parts or own.casefold() != own or own == "\N{RIGHT SINGLE QUOTATION MARK}"
        if variant and not re.match("<(?!wide|narrow)", parts) and folding(own) != own:
            forms[folding(own)].append(own)
    several = sorted((text for text in forms if len(text) > 1), key=len, reverse=True)
    return dict(forms), re.compile("|".join([*map(re.escape, several), "."]), re.DOTALL)
