"""`gramian predict`."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gramian.cli import inputs
from gramian.cli.rows_out import Columns, beside, rows_file, write_csv, write_json
from gramian.cli.run import Run
from gramian.data.faults import shorten
from gramian.data.readers.tables import read_batches
from gramian.data.table import Table


def predict(
    run: Run,
    model_file: Path,
    source: Path,
    out: Path | None,
    keep: Sequence[str],
    probabilities: bool,
    coverage: float | None,
) -> None:
    """`coverage` is that of the intervals, or None for none."""
    predictor = inputs.Predictor.load(run, model_file)
    model = predictor.model
    if probabilities and not hasattr(model, "predict_proba"):
        raise ValueError("This model gives no probabilities. For amounts, use --intervals.")
    if coverage and not hasattr(model, "predict_interval"):
        raise ValueError("This model gives no intervals. For classes, use --probabilities.")
    names = ["prediction", *["lower", "upper"] * bool(coverage)]
    names += [f"probability_{label}" for label in model.classes_] if probabilities else []
    options = predictor.options(run)

    def batches() -> Generator[Columns]:
        done, encoder = 0, getattr(model, "encoder_", None)
        unseen: dict[str, tuple[str, int]] = {}
        # Rows on the terminal show the progress themselves.
        with run.status("Predicting", bool(out) or not sys.stdout.isatty()) as say:
            for batch in read_batches(source, options, columns=predictor.columns, keep=keep):
                made = _predictions(model, batch.table, probabilities, coverage, len(names))
                yield beside(batch.kept.columns, dict(zip(names, made, strict=True)))
                done += len(batch.table)
                say(f"Predicted {done:,} rows")
                for name, cells in (encoder.unseen_levels(batch.table) if encoder else {}).items():
                    example, count = unseen.get(name, (cells[0], 0))
                    unseen[name] = example, count + len(cells)
        for name, (example, count) in unseen.items():
            warnings.warn(
                f"In {count:,} of {done:,} rows, {name!r} has a value that no training row had, "
                f"such as {shorten(example)!r}. Check the spelling.",
                stacklevel=1,
            )

    write = write_json if run.flags["as_json"] else write_csv
    with contextlib.ExitStack() as stack:
        file = (
            stack.enter_context(rows_file(run, out).open("w", encoding="utf-8"))
            if out
            else sys.stdout
        )
        with inputs.about(source):
            write(stack.enter_context(contextlib.closing(batches())), file)


def _predictions(
    model: Any, X: Table, probabilities: bool, coverage: float | None, count: int
) -> list[Any]:
    if not len(X):
        return [np.empty(0)] * count
    made = [model.predict(X)]
    if made[0].size != len(X):
        raise ValueError("The model predicts several targets. Use it from Python.")
    made += list(model.predict_interval(X, coverage).T) if coverage else []
    made += list(model.predict_proba(X).T) if probabilities else []
    return [values.ravel() for values in made]
