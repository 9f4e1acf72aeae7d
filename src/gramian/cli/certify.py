"""`gramian certify`."""

from __future__ import annotations

import difflib
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian import bounds
from gramian.bounds.overlap import inspect_rows
from gramian.cli import inputs
from gramian.cli.answer import Answer, Listing
from gramian.cli.cautions import stated
from gramian.cli.run import Run
from gramian.cli.words import counted, file_name, flag, listed
from gramian.data.cells import level
from gramian.data.target import Task, read_target


def certify(
    run: Run,
    model_file: Path,
    source: Path,
    name: str | None,
    group: str | None,
    renamings: Sequence[str],
    per_class: bool,
    options: dict[str, Any],
) -> Answer:
    predictor = inputs.Predictor.load(run, model_file)
    model = predictor.model
    name, group = name or predictor.notes.get("target"), group or predictor.notes.get("group")
    if not name:
        raise ValueError("The model file does not name its target. Give it with --target.")
    if (per_class or renamings) and not predictor.classifies:
        raise ValueError(
            "--per-class and --label are for classes, and this model predicts amounts."
        )
    classes = model.classes_.tolist() if predictor.classifies else []
    task: Task = "classification" if classes else "regression"
    # Labels that are words must not be read as numbers or dates, even if those in this file could.
    codes = [group, name if any(isinstance(label, str) for label in classes) else None]
    extra = [name, *filter(None, [group])]
    table = inputs.read(run, source, codes, columns=predictor.columns, extra=extra)
    with inputs.about(source):
        target = read_target(table, name, task, classes)
    table, y = inputs.rows_with(target, table), target.values
    unknown: Counter[str] = Counter()
    if classes:
        known, y, unknown = _as_classes(y, classes, renamings)
        table = table[known]

    X = table.select(column.name for column in predictor.columns if column.used)
    with run.status("Predicting"):
        if alarms := inspect_rows(model, X, "given")[0]:
            raise ValueError(alarms[0].replace("This certificate is not valid", "No certificate"))
        method = "per_class" if per_class else "held_out"
        groups = inputs.groups_in(table, group)
        certificate = bounds.certify(model, X, y, method=method, groups=groups, **options)
    conclusion = stated(certificate)
    if unknown:
        conclusion += " This covers only rows whose label the model knows."
    rows = [
        (str(label), f"{c.rows:,}", c._figure(c.observed), c._figure(c.bound, up=True))
        for label, c in certificate.per_class.items()
    ]
    data = {
        "task": task,
        "target": target.name,
        "rows": len(X),
        "rows_without_target": int((~target.present).sum()),
        "unknown_labels": unknown,
        "certificate": certificate,
    }
    return Answer(
        "How wrong can it be?",
        conclusion,
        data,
        {"Model": str(model_file), "Scored": f"{counted(len(X), 'row')} of {file_name(source)}"},
        [Listing("Classes", ("Class", "Rows", "Error", "At most"), rows)] if rows else [],
        certificate.assumptions,
    )


def _as_classes(
    labels: NDArray[Any], classes: list[Any], renamings: Sequence[str]
) -> tuple[NDArray[np.bool_], NDArray[Any], Counter[str]]:
    """Which rows have a label that the model knows, those labels, and the count of each other."""
    meaning = {level(label): label for label in classes}
    meaning |= dict(_renaming(text, meaning) for text in renamings)
    levels = [level(label) for label in labels.tolist()]
    known = np.array([text in meaning for text in levels])
    unknown = Counter(map(str, labels[~known]))
    if unknown:
        names = [str(label) for label in classes]
        near = {old: difflib.get_close_matches(old, names, 1) for old, _ in unknown.most_common(5)}
        flags = " ".join(flag("label", f"{old}={new[0]}") for old, new in near.items() if new)
        problem = f"the model has never seen ({listed(unknown)}). It knows {listed(classes)}."
        remedy = f"If they are other spellings, add {flags or '--label OLD=NEW'}"
        if not known.any():
            raise ValueError(f"Every row has a label that {problem} {remedy}")
        message = f"Left out {counted(unknown.total(), 'row')} with a label that {problem} {remedy}"
        warnings.warn(message, stacklevel=2)
    return known, np.array([meaning[text] for text in levels if text in meaning], object), unknown


def _renaming(text: str, meaning: dict[str, Any]) -> tuple[str, Any]:
    # Labels such as <=50K hold the sign too, so it is the one that a class follows.
    for index, character in enumerate(text):
        if character == "=" and level(text[index + 1 :]) in meaning:
            return level(text[:index]), meaning[level(text[index + 1 :])]
    raise ValueError(f"--label {text!r} is not OLD=NEW with NEW among {listed(meaning.values())}.")
