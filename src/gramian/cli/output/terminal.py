"""An answer as text or as JSON, on standard output."""

from __future__ import annotations

import dataclasses
import json
import math
import shutil
import sys
import textwrap
from collections.abc import Sequence
from typing import Any

import typer

from gramian.reports.answer import Answer, Listing

_LINES_IN_TERMINAL = 8


def print_json(answer: Answer, warnings: Sequence[str]) -> None:
    whole = answer.data | {"conclusion": answer.conclusion, "warnings": warnings}
    typer.echo(json.dumps(plain(whole), indent=2, allow_nan=False))


def print_text(answer: Answer) -> None:
    """The conclusion comes near the end, where a terminal leaves the eye."""
    margin = max(map(len, answer.facts), default=0) + 2
    for label, fact in answer.facts.items():
        typer.echo(typer.style(label.ljust(margin), dim=True) + _wrapped(fact, margin))
    for listing in (listing for listing in answer.listings if listing.printed):
        typer.echo()
        _print_listing(listing)
    typer.echo()
    typer.secho(_wrapped(answer.conclusion, 0), bold=True)
    for assumption in answer.assumptions:
        typer.secho("Assumes: " + _wrapped(assumption, 9), dim=True)


def _print_listing(listing: Listing) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(printable(name), overflow="fold") for name in listing.header)
    table = Table(*columns, box=None, pad_edge=False, header_style="dim")
    shown = listing.rows if listing.leads or listing.whole else listing.rows[:_LINES_IN_TERMINAL]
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
