"""What an analysis found, in one form that becomes text, JSON or a page."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from gramian.data.cautions import warn

if TYPE_CHECKING:
    from gramian.bounds import Certificate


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
    """A table, with its most important rows first. One that `leads` comes first, and whole.

    Attributes:
        whole: Whether a terminal shows all its rows even so.
        printed: Whether a terminal shows it at all. A page always does.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    legend: str = ""
    leads: bool = False
    whole: bool = False
    printed: bool = True


@dataclass(frozen=True)
class Answer:
    """A conclusion and what supports it.

    Attributes:
        question: The title of the report.
        data: What --json prints beside the conclusion and the warnings.
        facts: Labelled lines: what was read, and what was chosen.
        assumptions: What must be true for the conclusion to hold.
        pictures: A generator, so that only a report pays for them.
    """

    question: str
    conclusion: str
    data: dict[str, Any]
    facts: dict[str, str] = field(default_factory=dict)
    listings: Sequence[Listing] = ()
    assumptions: Sequence[str] = ()
    pictures: Iterable[Picture] = ()


def stated(certificate: Certificate) -> str:
    """The certificate's sentence alone. Its notes become warnings."""
    for note in certificate.notes:
        warn(note)
    return certificate.sentence
