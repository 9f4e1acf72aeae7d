"""Cells that cannot be read, and the one message that lists them all with what would work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gramian.data.origin import Origin
from gramian.data.words import counted, quoted

Cause = Literal["stray", "infinite", "vector", "decimal", "date_order"]

_MOST_LISTED, _MOST_NA_WORDS = 30, 5
_FRAME_REMEDIES: dict[Cause, str] = {
    "stray": "Correct it or empty it, or give the column the category dtype before fitting.",
    "infinite": "Replace it by a number or a missing value.",
    "vector": "Give every row as many, or drop the column.",
    "decimal": "Convert the column to numbers first.",
    "date_order": "Convert the column to dates first.",
}


@dataclass(frozen=True)
class Fault:
    """The cells of one column that fail for one cause. The first of them is in row `row`.

    Attributes:
        choices: The values of --decimal or --date-order under which the column can be read.
        alone: Whether no other row has the fault.
    """

    column: str
    row: int
    cells: Sequence[str]
    problem: str
    cause: Cause
    choices: Sequence[str] = ()
    alone: bool = False

    def __str__(self) -> str:
        others = f" ({len(self.cells) - 1:,} more such)" * (len(self.cells) > 1)
        return f"{shorten(self.cells[0])!r} {self.problem}{others}."


class CellErrors(ValueError):
    """Every fault of a table.

    Attributes:
        flags: For a file, the words to add to the command so that it reads the table.
    """

    def __init__(self, message: str, flags: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.flags = list(flags)

    @classmethod
    def of(cls, faults: Sequence[Fault], origin: Origin | None) -> CellErrors:
        if origin is None:
            # No row is named: the table may be a shuffled part of the user's frame.
            lines = [f"Column {f.column!r}: {f} {_FRAME_REMEDIES[f.cause]}" for f in faults]
            return cls(_listed(lines, faults))
        lines = []
        added: list[tuple[str, ...]] = []
        for fault in faults:
            remedy, words = _remedy(fault, origin, added)
            lines.append(f"{origin.place(fault.row)}, column {fault.column!r}: {fault} {remedy}")
            added += words
        # A row that fails in several columns is a note, a row of units or a second header.
        lone = Counter(int(origin.lines[f.row]) for f in faults if f.alone and f.cause == "stray")
        if lone.total() == len(faults) and min(lone.values()) > 1 and origin.skippable:
            added = [("--skip-line", str(line)) for line in lone]
        # A --na flag replaces the words that the model remembers, so those are repeated.
        if not origin.reading.flags.na and any(flag[0].startswith("--na=") for flag in added):
            added = [*((f"--na={word}",) for word in origin.reading.trained.na), *added]
        words_to_add = [word for flag in dict.fromkeys(added) for word in flag]
        message = f"{origin.file}: " * bool(origin.file) + _listed(lines, faults)
        if len(faults) > 1 and words_to_add:
            message += f"\nIf those are right, add: {quoted(*words_to_add)}"
        return cls(message, words_to_add)


def _listed(lines: list[str], faults: Sequence[Fault]) -> str:
    if len(lines) == 1:
        return lines[0]
    if len(lines) > _MOST_LISTED:
        rest = dict.fromkeys(fault.column for fault in faults[_MOST_LISTED:])
        lines[_MOST_LISTED:] = [f"Also {', '.join(map(repr, rest))}."]
    count = len({fault.column for fault in faults})
    return "\n  ".join([f"{counted(count, 'column')} cannot be read.", *lines])


def _remedy(
    fault: Fault, origin: Origin, earlier: Sequence[tuple[str, ...]]
) -> tuple[str, list[tuple[str, ...]]]:
    """A sentence, and the flags that settle the fault beside the `earlier` ones."""
    fitting = not origin.reading.columns
    if fault.cause in ("decimal", "date_order"):
        flag = "--" + fault.cause.replace("_", "-")
        # Either flag speaks for the whole file, so it can have one value only.
        taken = {other[1] for other in earlier if other[0] == flag}
        if choices := [choice for choice in fault.choices if taken <= {choice}]:
            offered = " or ".join(f"{flag} {choice}" for choice in choices)
            return f"Say which with {offered}.", [(flag, choices[0])]
    few = len(fault.cells) <= (1 if fault.cause == "vector" else _MOST_NA_WORDS)
    if few and all(cell.isprintable() and cell == shorten(cell) for cell in fault.cells):
        na: list[tuple[str, ...]] = [(f"--na={cell}",) for cell in fault.cells]
        words = " ".join(f"--na={quoted(cell)}" for cell in fault.cells)
        text = f"Correct it, or use {words} if it marks a missing value"
        if fault.cause == "stray":
            skip = f", or --skip-line {origin.lines[fault.row]} if the row is not data"
            text += skip * origin.skippable
            text += f", or --category {quoted(fault.column)}" * fitting
        elif fault.cause in ("decimal", "date_order"):
            text += f"; no one {flag} reads every cell"
        return text + ".", na
    if not fitting:
        return "Correct them, or empty those cells.", []
    name = quoted(fault.column)
    if fault.cause == "stray":
        return f"Correct them, or use --category {name}.", [("--category", fault.column)]
    return f"Correct them, or use --drop {name}.", [("--drop", fault.column)]


def shorten(text: str) -> str:
    return text if len(text) <= 40 else text[:37] + "..."
