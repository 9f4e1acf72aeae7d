"""Words in any script, by Unicode's character properties."""

from __future__ import annotations

import functools
import unicodedata
from typing import Any

# Scripts that put no space between words: a line may break at any ideograph or kana, and in Thai,
# Lao, Khmer and Burmese only a dictionary knows where.
_IDEOGRAPH, _UNSPACED = r"[\p{lb=ID}\p{lb=CJ}\p{Han}]", r"\p{lb=SA}"


def normalised(text: str) -> str:
    """One form for composed and decomposed letters, ligatures and full-width characters."""
    return unicodedata.normalize("NFKC", text)


def count_words(text: str) -> int:
    """Where there are no spaces, two ideographs or four letters count as a word."""
    if text.isascii():
        return len(text.split())
    word = rf"{_IDEOGRAPH}{{1,2}}|{_UNSPACED}{{1,4}}|[^\s{_IDEOGRAPH}{_UNSPACED}]+"
    return len(_pattern(word).findall(text))


def in_word(character: str) -> bool:
    """Letters, digits and underscores, and also the marks and joiners that belong to letters."""
    return bool(_pattern(r"\w").match(character))


def stands_alone(character: str) -> bool:
    """Whether it belongs to a script in which nothing shows where a word ends."""
    return bool(_pattern(rf"(?=\w)[{_IDEOGRAPH}{_UNSPACED}]").match(character))


@functools.cache
def _pattern(text: str) -> Any:
    import regex

    return regex.compile(text, regex.V1)
