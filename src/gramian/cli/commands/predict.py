"""`gramian predict`."""

from __future__ import annotations

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from gramian.cli import inputs
from gramian.cli.output.rows import Columns, beside, rows_file, write_csv, write_json
from gramian.cli.run import Run
from gramian.data.changes import Inspection
from gramian.data.readers.tables import FileBatch, read_batches
from gramian.data.table import Table, find_column

_REASONS = 3
_BYTES_HELD = 2**22
# A class is rare under this share of the rows, and seldom predicted under this recall.
_RARE = 0.25


def predict(
    run: Run,
    model_file: Path,
    source: Path,
    out: Path | None,
    keep: Sequence[str],
    probabilities: bool,
    coverage: float | None,
    explained: bool,
    force: bool,
    quantiles: Sequence[float],
) -> None:
    """`coverage` is that of the intervals, or None for none."""
    predictor = inputs.Predictor.load(run, model_file)
    model = predictor.model
    if probabilities and not hasattr(model, "predict_proba"):
        raise ValueError("This model gives no probabilities. For regression, use --intervals.")
    if coverage and not hasattr(model, "predict_interval"):
        raise ValueError("This model gives no intervals. For classes, use --probabilities.")
    if quantiles and not hasattr(model, "predict_quantiles"):
        raise ValueError("This model gives no quantiles. For classes, use --probabilities.")
    names = ["prediction", *["lower", "upper"] * bool(coverage)]
    shown = list(range(len(model.classes_))) if probabilities else _seldom_predicted(model)
    names += [f"probability_{model.classes_[place]}" for place in shown]
    names += [f"quantile_{level}" for level in quantiles]
    names += [f"reason_{place + 1}" for place in range(_REASONS)] if explained else []
    options = predictor.options(run)
    # A reason quotes a word as the file spells it.
    worded = [c.name for c in predictor.columns if explained and c.kind in ("category", "boolean")]
    wanted = [*keep, *worded]

    def batches() -> Generator[Columns]:
        done, inspection = 0, None
        if encoder := getattr(model, "encoder_", None):
            relied = model.feature_importances_ if model.strict and not force else None
            inspection = Inspection(encoder.expectations, relied)
        # Rows on the terminal show the progress themselves.
        with run.status("Predicting", bool(out) or not sys.stdout.isatty()) as say:
            for batch in read_batches(source, options, columns=predictor.columns, keep=wanted):
                made = [np.empty(0)] * len(names)
                if len(batch.table):
                    if inspection:
                        inspection.add(batch.table)
                    made = _predictions(model, batch.table, shown, coverage)
                    made += (
                        [*model.predict_quantiles(batch.table, quantiles).T] if quantiles else []
                    )
                    made += _reasons(model, batch, worded, made[0]) if explained else []
                kept = batch.kept.select(find_column(name, batch.kept.columns) for name in keep)
                yield beside(kept.columns, dict(zip(names, made, strict=True)))
                done += len(batch.table)
                say(f"Predicted {done:,} rows")
        if inspection:
            inspection.finish()

    write = write_json if run.flags["as_json"] else write_csv
    target = _output(run, out, source)
    with target as file, inputs.about(source), contextlib.closing(batches()) as rows:
        write(rows, file)


@contextlib.contextmanager
def _output(run: Run, out: Path | None, source: Path) -> Iterator[TextIO]:
    """Standard output gets a file's rows once all have passed. A pipe's may never end."""
    if out:
        with rows_file(run, out).open("w", encoding="utf-8") as file:
            yield file
    elif sys.stdout.isatty() or not (source.is_file() or source.is_dir()):
        yield sys.stdout
    else:
        held: Any
        with tempfile.SpooledTemporaryFile(
            _BYTES_HELD, "w+", -1, "utf-8", "", errors="replace"
        ) as held:
            yield held
            held.seek(0)
            shutil.copyfileobj(held, sys.stdout)


def _seldom_predicted(model: Any) -> list[int]:
    """The positions of the classes about which the likeliest label alone says next to nothing."""
    if getattr(model, "threshold_", None) is not None or not hasattr(model, "positive_"):
        return []
    classes, rows = model.classes_.tolist(), model._calibration_set or model._out_of_fold
    if model.positive_ is not None and rows is not None:
        shares = np.bincount(rows.codes[rows.codes >= 0], minlength=len(classes)) / len(rows.codes)
        return [place for place in model._trained.tolist() if shares[place] < _RARE]
    parts = model.balanced_certificate_.per_class if model.balanced_certificate_ else {}
    return [classes.index(label) for label, part in parts.items() if part.observed > 1 - _RARE]


def _predictions(model: Any, X: Table, shown: list[int], coverage: float | None) -> list[Any]:
    made = [model.predict(X)]
    if made[0].size != len(X):
        raise ValueError("The model predicts several targets. Use it from Python.")
    made += list(model.predict_interval(X, coverage).T) if coverage else []
    made += list(model.predict_proba(X).T[shown]) if shown else []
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
