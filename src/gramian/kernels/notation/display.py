"""A kernel as a table for notebooks."""

from __future__ import annotations

from html import escape
from typing import Any

from gramian.kernels.base import Kernel

_VALUES_SHOWN = 12
_TEXT_SHOWN = 2000
_DEFINITENESS = {
    "proven": "Positive semi-definite.",
    "declared": "Declared positive semi-definite by its author.",
    "unknown": "Not known to be positive semi-definite.",
}


def as_html(kernel: Kernel) -> str:
    """The kernel's text, its definiteness, and its parameters under the names `replace` takes."""
    text = str(kernel)
    text = text if len(text) <= _TEXT_SHOWN else text[:_TEXT_SHOWN] + " ..."
    rows = "".join(
        f"<tr><td><code>{escape(name)}</code></td><td>{escape(type(node).__name__)}</td>"
        f"<td>{escape(_brief(getattr(node, field)))}</td></tr>"
        for name, (node, field) in kernel._slots().items()
    )
    table = f"<table><tr><th>Parameter</th><th>Of</th><th>Value</th></tr>{rows}</table>"
    return (
        f'<div><pre style="white-space: pre-wrap">{escape(text)}</pre>'
        f"<p>{_DEFINITENESS[kernel.psd]}</p>{table if rows else ''}</div>"
    )


def _brief(value: Any) -> str:
    if isinstance(value, tuple):
        more = f", ... ({len(value):,} values)" if len(value) > _VALUES_SHOWN else ""
        return ", ".join(map(_brief, value[:_VALUES_SHOWN])) + more
    return f"{value:.4g}" if isinstance(value, float) else str(value)
