"""A kernel's text cut into the terms of its sum, with the long lists taken out.

A learned kernel can have a term or several numbers for each of thousands of columns. Python's
parser would take a kilobyte for each number, and a level of recursion for each term.
"""

from __future__ import annotations

import ast
import json
import re
from typing import Any, NamedTuple

MAX_TOKENS = 250_000
MAX_VALUES = 2_000_000

_STRING = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_NUMBER = r"-?(?:0|[1-9][0-9]{0,19})(?:\.[0-9]{1,30})?(?:e[+-][0-9]{1,3})?"
# Lists are found only as kernels print them. Any other is left to Python.
_TOKEN = re.compile(
    rf"(?P<numbers>\[{_NUMBER}(?:, {_NUMBER})*+\])|(?P<strings>\[{_STRING}(?:, {_STRING})*+\])"
    rf"|{_STRING}|['\"#].*|[\d.]++[eE][+-]|\w+|\S"
)


class Outline(NamedTuple):
    """In the terms, `[name]` stands for `lists[name]`."""

    terms: list[str]
    lists: dict[str, list[Any]]


def outline(text: str) -> Outline:
    terms: list[list[str]] = [[]]
    lists: dict[str, list[Any]] = {}
    copied = depth = values = 0
    for count, token in enumerate(_TOKEN.finditer(text)):
        values += token[0].count(",") + 1 if token.lastgroup else 0
        if count >= MAX_TOKENS or values > MAX_VALUES:
            raise ValueError(
                f"it has more than {MAX_TOKENS:,} words and signs, or more than {MAX_VALUES:,} "
                "values in lists."
            )
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token.lastgroup or (token[0] == "+" and not depth):
            terms[-1].append(text[copied : token.start()])
            copied = token.end()
            if token.lastgroup:
                name = f"_list_{len(lists)}"
                read = json.loads if token.lastgroup == "numbers" else _strings
                lists[name] = read(token[0])
                terms[-1].append(f"[{name}]")
            else:
                terms.append([])
    terms[-1].append(text[copied:])
    return Outline(["".join(pieces).strip() for pieces in terms], lists)


def _strings(text: str) -> list[str]:
    found = re.findall(_STRING, text)
    return [ast.literal_eval(one) if "\\" in one else one[1:-1] for one in found]
