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
from gramian.auto.segments import segments_of
from gramian.auto.selection.counts import DEVIANCES
from gramian.bounds.baseline import Targets
from gramian.bounds.overlap import trained_on
from gramian.bounds.record import record_of
from gramian.bounds.segments import Segments
from gramian.cli import inputs
from gramian.cli.commands.fit import store
from gramian.cli.examples import Roles
from gramian.cli.run import Run
from gramian.data.cells import level
from gramian.data.table import Table, find_column
from gramian.data.target import Target, Task, read_target
from gramian.data.words import counted, file_name, flag, listed
from gramian.files.atomic import MODEL
from gramian.reports.answer import Answer, Listing, stated
from gramian.reports.counts import CountVerdict
from gramian.reports.segments import bounds_listing


def certify(
    run: Run,
    model_file: Path,
    source: Path,
    roles: Roles,
    renamings: Sequence[str],
    per_class: bool,
    options: dict[str, Any],
    out: Path | None,
) -> Answer:
    predictor = inputs.Predictor.load(run, model_file)
    model, notes = predictor.model, predictor.notes
    group, weight = roles.group or notes.get("group"), roles.weight or notes.get("weight")
    roles = Roles(roles.target or notes.get("target", ""), group, weight)
    if not roles.target:
        raise ValueError("The model file does not name its target. Give it with --target.")
    if (per_class or renamings) and not predictor.classifies:
        raise ValueError("--per-class and --label are for classes, and this model is a regressor.")
    if out and not hasattr(model, "recalibrate"):
        raise ValueError(f"--out renews an Auto model, and this is a {type(model).__name__}.")
    renewed_file = out and run.output(out, MODEL)
    table, target = _labelled(run, source, predictor, roles, options["by"])
    with inputs.about(source):
        of_rows = roles.of_rows(table)
    used = [column.name for column in predictor.columns if column.used]
    X = table.select([*used, *_identifier(model)])
    if options["by"]:
        options = options | {"by": _segments(table, options["by"])}
    y, unknown = target.values, Counter[str]()
    if predictor.classifies:
        y, unknown = _as_classes(y, model.classes_.tolist(), renamings)

    with run.status("Predicting"):
        if seen := trained_on(model, X):
            raise ValueError(
                f"No certificate: the model was evidently trained on {seen:,} of these "
                f"{len(X):,} rows. Use rows that it has never seen."
            )
        counting = {name: of_rows[name] for name in ("groups", "sample_weight")}
        method = "per_class" if per_class else "held_out"
        certificate = bounds.certify(model, X, y, method=method, **counting, **options)
        if certificate.status == "void":
            raise ValueError(certificate.notes[0])
        renewed = None
        if out or getattr(model, "positive_", None) is not None:
            model.set_params(delta=options["delta"])
            renewed = model.recalibrate(X, y, of_rows["groups"], of_rows["sample_weight"])
    conclusion = stated(certificate)
    auc = getattr(renewed, "auc_certificate_", None)
    rule = (
        renewed.certificate_ if renewed and getattr(model, "threshold_", None) is not None else None
    )
    facts = {
        "Model": str(model_file),
        "Scored": f"{counted(len(X), 'row')} of {file_name(source)}",
    }
    if renewed_file:
        store(renewed, renewed_file, notes)
        facts["Saved"] = f"{out}, with the same predictions and with bounds from these rows"
    rows = [
        (str(label), f"{c.rows:,}", c.figure(c.observed), c.figure(c.bound, up=True))
        for label, c in certificate.per_class.items()
    ]
    data = {
        "task": target.task,
        "target": target.name,
        "rows": len(X),
        "rows_without_target": int((~target.present).sum()),
        "unknown_labels": unknown,
        "certificate": certificate,
        "auc_certificate": auc,
        "threshold_certificate": rule,
    }
    listings = [bounds_listing(own) for own in (rule, certificate) if own and own.per_segment]
    if getattr(model, "loss_", None) in DEVIANCES:
        held = Targets(y, **counting)
        verdict = CountVerdict(model, model, X, held, held)
        conclusion, data = f"{verdict.totals()} {conclusion}", data | verdict.data()
        listings += verdict.listings()
    return Answer(
        "How wrong can it be?",
        " ".join(filter(None, [rule and rule.sentence, conclusion, auc and auc.sentence])),
        data,
        facts,
        [Listing("Classes", ("Class", "Rows", "Error", "At most"), rows)] * bool(rows) + listings,
        certificate.assumptions,
    )


def _segments(table: Table, by: str) -> Segments:
    """The model's own columns have been cleaned, and it knows how their levels were spelled."""
    own = table.typed.get(name := find_column(by, table.columns))
    return segments_of(own, table.column(name)) if own else Segments.of(table, name)


def _identifier(model: Any) -> list[str]:
    """The column by which the fit found its rows to be grouped, if it did."""
    grouping = record_of(model).grouping
    return [grouping.column] if grouping and not grouping.given else []


def _labelled(
    run: Run, source: Path, predictor: inputs.Predictor, roles: Roles, by: str | None
) -> tuple[Table, Target]:
    """The rows that have a target, and that target."""
    classes = predictor.model.classes_.tolist() if predictor.classifies else []
    task: Task = "classification" if classes else "regression"
    # Labels that are words must not be read as numbers or dates, even if those in this file could.
    codes = [
        roles.group,
        roles.target if any(isinstance(label, str) for label in classes) else None,
    ]
    extra = list(filter(None, [roles.target, roles.group, roles.weight, by]))
    extra += _identifier(predictor.model)
    table = inputs.read(run, source, codes, predictor, extra=extra)
    with inputs.about(source):
        target = read_target(table, roles.target, task, classes)
    return inputs.rows_with(target, table), target


def _as_classes(
    labels: NDArray[Any], classes: list[Any], renamings: Sequence[str]
) -> tuple[NDArray[Any], Counter[str]]:
    """The labels as the model spells them, and the count of each that it does not know."""
    # Classes such as "007" and "7" are told apart by their exact spelling.
    meaning = {level(label): label for label in classes} | {str(label): label for label in classes}
    meaning |= dict(_renaming(text, meaning) for text in renamings)
    levels = [str(label) if str(label) in meaning else level(label) for label in labels.tolist()]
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
        message = f"Found {counted(unknown.total(), 'row')} with a label that {problem} {remedy}"
        warnings.warn(message, stacklevel=2)
    # A label that is no class still has to be of the classes' type.
    worded = isinstance(classes[0], str)
    spelt = [
        meaning.get(text, str(label) if worded else _as_number(label, classes))
        for text, label in zip(levels, labels.tolist(), strict=True)
    ]
    return np.array(spelt, object if worded else None), unknown


def _as_number(label: Any, classes: list[Any]) -> Any:
    return label if type(label) is int else max(classes) + 1


def _renaming(text: str, meaning: dict[str, Any]) -> tuple[str, Any]:
    # Labels such as <=50K hold the sign too, so it is the one that a class follows.
    for index, character in enumerate(text):
        if character == "=" and level(text[index + 1 :]) in meaning:
            return level(text[:index]), meaning[level(text[index + 1 :])]
    raise ValueError(f"--label {text!r} is not OLD=NEW with NEW among {listed(meaning.values())}.")
