"""What a command found, in one form that becomes text, JSON or a page."""

from __future__ import annotations

import dataclasses
import json
import math
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import typer

_LINES_IN_TERMINAL = 8


@dataclass(frozen=True)
class Picture:
    """A plot with its caption. `draw` takes Matplotlib axes as `ax`, or for panels a `figure`."""

    title: str
    caption: str
    draw: Callable[..., object]
    height: float = 3.8
    wide: bool = False
    panels: bool = False


@dataclass(frozen=True)
class Listing:
    """A table, with its most important rows first. One that `leads` comes first, and whole."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    legend: str = ""
    leads: bool = False


@dataclass(frozen=True)
class Answer:
    """A conclusion and what supports it.

    Attributes:
        question: The title of the report.
        data: What --json prints beside the conclusion and the warnings.
        facts: Labelled lines: what was read, and what was chosen.
        assumptions: What must be true for the conclusion to hold.
        pictures: Called only for a report, so that no other run pays for them.
    """

    question: str
    conclusion: str
    data: dict[str, Any]
    facts: dict[str, str] = field(default_factory=dict)
    listings: Sequence[Listing] = ()
    assumptions: Sequence[str] = ()
    pictures: Callable[[], Iterable[Picture]] = tuple

    def print_json(self, warnings: Sequence[str]) -> None:
        whole = self.data | {"conclusion": self.conclusion, "warnings": warnings}
        typer.echo(json.dumps(plain(whole), indent=2, allow_nan=False))

    def print_text(self) -> None:
        """The conclusion comes near the end, where a terminal leaves the eye."""
        margin = max(map(len, self.facts), default=0) + 2
        for label, fact in self.facts.items():
            typer.echo(typer.style(label.ljust(margin), dim=True) + _wrapped(fact, margin))
        for listing in self.listings:
            typer.echo()
            _print_listing(listing)
        typer.echo()
        typer.secho(_wrapped(self.conclusion, 0), bold=True)
        for assumption in self.assumptions:
            typer.secho("Assumes: " + _wrapped(assumption, 9), dim=True)


def _print_listing(listing: Listing) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(printable(name), overflow="fold") for name in listing.header)
    table = Table(*columns, box=None, pad_edge=False, header_style="dim")
    shown = listing.rows if listing.leads else listing.rows[:_LINES_IN_TERMINAL]
    for row in shown:
        table.add_row(*map(printable, row))
    width = None if sys.stdout.isatty() else 10_000
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    with console.capture() as captured:
        console.print(table)
    typer.echo("\n".join(map(str.rstrip, captured.get().splitlines())))
    if more := len(listing.rows) - len(shown):
        typer.secho(f"and {more:,} more, which --json lists", dim=True)
    if listing.legend:
        typer.secho(_wrapped(listing.legend, 0), dim=True)


def _wrapped(text: str, margin: int) -> str:
    """Lines that fit the terminal. A pipe gets one line, which is easier to search."""
    if not sys.stdout.isatty():
        return printable(text)
    width = max(20, min(shutil.get_terminal_size().columns, 110) - margin)
    lines = textwrap.wrap(printable(text), width, break_on_hyphens=False)
    return ("\n" + " " * margin).join(lines)


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal obeys none."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def plain(value: Any) -> Any:
    """The value as strict JSON data, in which an infinity or NaN is null."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {part.name: getattr(value, part.name) for part in dataclasses.fields(value)}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
