"""An answer as one HTML page that needs no other file and runs no script."""

from __future__ import annotations

import base64
import datetime
import io
import re
import warnings
from collections.abc import Sequence

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from gramian import __version__
from gramian.reports.answer import Answer, Picture

_INCHES_ACROSS = 10.4
# Text stays text, so that the browser finds a font for any script. The salt fixes the file's bytes.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "gramian",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10.5,
}


def page(answer: Answer, cautions: Sequence[str], files: Sequence[str] = ()) -> str:
    """`files` are the names of those that were read."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("gramian.reports", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    lead, *rest = re.split(r"(?<=[a-z)%']\.) (?=[A-Z])", answer.conclusion, maxsplit=1)
    pictures = [(picture, _drawn(picture)) for picture in answer.pictures]
    facts = {label: _without_advice(text, "--[a-z]") for label, text in answer.facts.items()}
    today = datetime.date.today()
    return templates.get_template("page.html").render(
        answer=answer,
        lead=lead,
        rest=rest,
        pictures=pictures,
        cautions=list(filter(None, (_without_advice(text, r"--[a-z]|\w=") for text in cautions))),
        facts={label: text for label, text in facts.items() if text not in ("", "nothing")},
        made=", ".join([*files, f"{today.day} {today:%B %Y}"]),
        version=__version__,
    )


def _without_advice(text: str, mark: str) -> str:
    """The page's readers do not run the command, so clauses about its flags are left out."""
    text = re.sub(r" \(--[^()]*\)", "", text)
    clauses = re.findall(r".+?(?:[.;](?= |$)|$)", text, re.DOTALL)
    kept = "".join(c for c in clauses if not re.search(mark, re.sub(r"'[^' ][^']*'", "", c)))
    return kept.strip(" ;")


def _drawn(picture: Picture) -> str:
    """The picture as SVG, in base 64."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        width = _INCHES_ACROSS if picture.wide else _INCHES_ACROSS * 0.47
        figure = Figure((width, picture.height), layout="compressed")
        picture.draw(**{"figure": figure} if picture.panels else {"ax": figure.subplots()})
        image = io.BytesIO()
        figure.savefig(image, format="svg", dpi=170, metadata={"Date": None})
    return base64.b64encode(image.getvalue()).decode()
