"""`gramian predict`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gramian.cli import inputs
from gramian.cli.output.rows import Columns, beside, rows_file, write_csv, write_json
from gramian.cli.run import Run
from gramian.data.encoder import UnseenLevels
from gramian.data.readers.tables import FileBatch, read_batches
from gramian.data.table import Table, find_column

_REASONS = 3


def predict(
    run: Run,
    model_file: Path,
    source: Path,
    out: Path | None,
    keep: Sequence[str],
    probabilities: bool,
    coverage: float | None,
    explained: bool,
) -> None:
    """`coverage` is that of the intervals, or None for none."""
    predictor = inputs.Predictor.load(run, model_file)
    model = predictor.model
    if probabilities and not hasattr(model, "predict_proba"):
        raise ValueError("This model gives no probabilities. For regression, use --intervals.")
    if coverage and not hasattr(model, "predict_interval"):
        raise ValueError("This model gives no intervals. For classes, use --probabilities.")
    names = ["prediction", *["lower", "upper"] * bool(coverage)]
    names += [f"probability_{label}" for label in model.classes_] if probabilities else []
    names += [f"reason_{place + 1}" for place in range(_REASONS)] if explained else []
    options = predictor.options(run)
    # A reason quotes a word as the file spells it.
    worded = [c.name for c in predictor.columns if explained and c.kind in ("category", "boolean")]
    wanted = [*keep, *worded]

    def batches() -> Generator[Columns]:
        done, encoder = 0, getattr(model, "encoder_", None)
        unseen = UnseenLevels()
        # Rows on the terminal show the progress themselves.
        with run.status("Predicting", bool(out) or not sys.stdout.isatty()) as say:
            for batch in read_batches(source, options, columns=predictor.columns, keep=wanted):
                made = [np.empty(0)] * len(names)
                if len(batch.table):
                    made = _predictions(model, batch.table, probabilities, coverage)
                    made += _reasons(model, batch, worded, made[0]) if explained else []
                kept = batch.kept.select(find_column(name, batch.kept.columns) for name in keep)
                yield beside(kept.columns, dict(zip(names, made, strict=True)))
                done += len(batch.table)
                say(f"Predicted {done:,} rows")
                if encoder:
                    unseen.add(encoder.unseen_levels(batch.table))
        unseen.warn(done)

    write = write_json if run.flags["as_json"] else write_csv
    with contextlib.ExitStack() as stack:
        file = (
            stack.enter_context(rows_file(run, out).open("w", encoding="utf-8"))
            if out
            else sys.stdout
        )
        with inputs.about(source):
            write(stack.enter_context(contextlib.closing(batches())), file)


def _predictions(model: Any, X: Table, probabilities: bool, coverage: float | None) -> list[Any]:
    made = [model.predict(X)]
    if made[0].size != len(X):
        raise ValueError("The model predicts several targets. Use it from Python.")
    made += list(model.predict_interval(X, coverage).T) if coverage else []
    made += list(model.predict_proba(X).T) if probabilities else []
    return [values.ravel() for values in made]


def _reasons(model: Any, batch: FileBatch, worded: list[str], predicted: Any) -> list[Any]:
    from gramian.explanation import explain

    why, spelt = explain(model, batch.table), batch.kept.columns
    for name in worded:
        cells = why.data[:, why.columns.index(name)]
        np.copyto(cells, spelt[find_column(name, spelt)], where=cells != None)  # noqa: E711
    positive = getattr(model, "positive_", None)
    if why.values.ndim == 2 and positive is not None and why.labels != (positive,):
        why = replace(why, values=-why.values, base=1 - why.base, labels=(positive,))
    if getattr(model, "threshold_", None) is not None:
        # A low threshold flags rows below the average, whose largest values speak against a flag.
        backed = (predicted == positive) & (why.values > 0).any(axis=1)
        why.values[backed] = why.values[backed].clip(0)
    padded = [[*reasons, *[""] * _REASONS][:_REASONS] for reasons in why.reasons(_REASONS)]
    return list(np.array(padded, object).T)
