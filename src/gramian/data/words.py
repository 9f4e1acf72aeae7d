"""Counts, lists and figures as they stand in a sentence."""

from __future__ import annotations

import os
import re
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path


def counted(count: int, noun: str) -> str:
    plural = re.sub("(?<=r)y$", "ie", noun) + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def listed(names: Iterable[object], most: int = 5) -> str:
    """Users' names in quotes: 'a', 'b' and 3 more."""
    shown = [repr(str(name)) for name in names]
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def flag(name: str, value: object) -> str:
    """A flag that can be pasted into a shell."""
    return f"--{name} {quoted(str(value))}"


def quoted(*words: str) -> str:
    """Words that can be pasted into a shell, which on Windows is cmd.exe."""
    return " ".join(map(_for_cmd if os.name == "nt" else shlex.quote, words))


def _for_cmd(word: str) -> str:
    if re.fullmatch(r"[\w@+=:./\\-]+", word):
        return word
    # A name between two per cent signs is a variable, even in quotes, so they go outside.
    parts = word.split("%") if word.count("%") > 1 else [word]
    doubled = (re.sub(r'(\\+)(?="|$)', r"\1\1", part).replace('"', '""') for part in parts)
    return "^%".join(f'"{part}"' if part or not word else "" for part in doubled)


def file_name(source: Path) -> str:
    return "standard input" if str(source) == "-" else source.name or str(source)


def kinds_of(columns: Mapping[str, str]) -> str:
    """As in: 4 numbers, 2 categories, 1 identifier (not used)."""
    return ", ".join(
        counted(count, kind) + " (not used)" * (kind in ("identifier", "constant"))
        for kind, count in Counter(columns.values()).most_common()
    )


def brief(kernel: object) -> str:
    """A kernel's text with short numbers, lengths for long lists, and if need be no arguments."""

    def length(match: re.Match[str]) -> str:
        return f"[{counted(match[0].count(', ') + 1, 'column' if match[1] else 'value')}]"

    def rows(match: re.Match[str]) -> str:
        return f"[{counted(match[0].count('[') - 1, 'row')}]"

    text = re.sub(r"\d+\.\d{5,}(e[+-]\d+)?", lambda m: f"{float(m[0]):.4g}", str(kernel))
    string = r"'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\""
    text = re.sub(rf"\[(?:(?:({string})|[\d.e+-]+)(?:, )?+){{4,}}+\]", length, text)
    text = re.sub(r"(?<=matrix=)\[\[[^\]]*\](?:, \[[^\]]*\])*+\]", rows, text)
    if len(text) > 200:
        text = re.sub(rf"(?:\.on|(?<=\w))\((?:{string}|[^()'\"])*+\)", "", text)
    return textwrap.shorten(text, 300, placeholder=" ...")


def size(value: float) -> str:
    """Three digits, or a whole number. Thousands marks start above the years."""
    if abs(value) < 100:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"


def share(value: float) -> str:
    """In per cent, with a decimal where a whole number would hide much."""
    return f"{value:.1%}" if 0 < min(value, 1 - value) < 0.095 else f"{value:.0%}"


def chance(pvalue: float) -> str:
    return f"p = {pvalue:.2g}" if pvalue >= 1e-4 else "p < 0.0001"


def apart(values: Sequence[float]) -> list[str]:
    """With the fewest digits, from three up, at which different values look different."""
    for digits in range(3, 18):
        if len(set(texts := [f"{value:.{digits}g}" for value in values])) == len(set(values)):
            break
    return texts
