"""`gramian fit` and `gramian demo`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gramian.auto import AutoClassifier, AutoRegressor
from gramian.auto.classifier import FewCaughtWarning
from gramian.bounds.segments import Segments
from gramian.cli import inputs
from gramian.cli.examples import Examples, Roles, on_cluster
from gramian.cli.rule import Rule
from gramian.cli.run import Run
from gramian.cli.sources import private_contents
from gramian.data.columns import read_columns
from gramian.data.table import Table
from gramian.data.target import Target
from gramian.data.words import counted, listed, size
from gramian.files.atomic import MODEL
from gramian.files.models import save
from gramian.reports.answer import Answer
from gramian.reports.counts import verdict_on
from gramian.reports.model import answer_of
from gramian.reports.verdict import Verdict


@dataclass(frozen=True)
class Wishes:
    """The model that is asked for, and where it goes. `options` are arguments of an Auto model."""

    options: dict[str, Any] = field(default_factory=dict)
    rule: Rule = field(default_factory=Rule)
    refit: bool = False
    out: Path | None = None
    by: str | None = None


def fit(
    run: Run, source: Path, roles: Roles, task: Any, wishes: Wishes, scheduler: str | None
) -> Answer:
    kernel = inputs.kernel_from(wishes.options["kernel"])
    wishes = replace(wishes, options=wishes.options | {"kernel": kernel})
    model_file = wishes.out and run.output(wishes.out, MODEL)
    if roles.exposure or "loss" in wishes.options:
        if task == "classification":
            raise ValueError("--loss and --exposure are for regression, not for classes.")
        task = "regression"
    split = {"holdout": wishes.options["holdout"], "random_state": run.seed}
    if scheduler:
        if roles.group or roles.weight or roles.time or wishes.options["model"] == "svm":
            raise ValueError(
                "--scheduler goes with neither --group, --weight, --time nor --model svm."
            )
        with on_cluster(run, scheduler, source, roles, task, split) as examples:
            return _fit(run, source, examples, wishes, model_file)
    table = inputs.read(run, source, [roles.group])
    with inputs.about(source):
        examples = Examples.of(table, roles, task, split)
    return _fit(run, source, examples, wishes, model_file)


def directions(texts: Sequence[str] | None) -> dict[str, int] | None:
    """The argument `monotone`, from the flags."""
    signs = {}
    for text in texts or ():
        name, _, sign = text.rpartition("=")
        if not name or sign not in ("1", "+1", "-1"):
            raise ValueError(f"--monotone {text!r} is not COLUMN=1 or COLUMN=-1.")
        signs[name] = int(sign)
    return signs or None


def demo(run: Run, out: Path | None) -> Answer:
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    columns = dict(zip(map(str, data.feature_names), data.data.T, strict=True))
    table = Table(columns | {"diagnosis": data.target_names[data.target].astype(object)})
    source = Path("the Wisconsin breast cancer table")
    examples = Examples.of(table, Roles("diagnosis"), None, {"random_state": run.seed})
    answer = _fit(run, source, examples, Wishes(out=out), out and run.output(out, MODEL))
    yours = "gramian fit FILE --target COLUMN --out model.gram --report report.html"
    # A first run should end in a verdict that fits a screen. Its report keeps the tables.
    shown = ("Read", "Target", "Saved", "Holds") if out else ("Read", "Target")
    facts = {label: answer.facts[label] for label in shown} | {"Try": yours}
    listings = [replace(listing, printed=False) for listing in answer.listings]
    return replace(answer, facts=facts, listings=listings)


def _fit(
    run: Run, source: Path, examples: Examples, wishes: Wishes, model_file: Path | None
) -> Answer:
    X, target, roles = examples.shards or examples.X, examples.target, examples.roles
    positive = wishes.rule.class_in(target)
    family = AutoClassifier if target.task == "classification" else AutoRegressor
    rule: dict[str, Any] = wishes.rule.goal | ({} if positive is None else {"positive": positive})
    bounded = None if wishes.rule.goal else wishes.by
    if bounded:
        Segments.of(examples.X, bounded)  # A mistake in it would waste the fit.
    elif wishes.by:
        rule["by"] = wishes.by
    model: Any = family(random_state=run.seed, **wishes.options, **rule, **run.resources)
    with warnings.catch_warnings(action="ignore", category=FewCaughtWarning):
        final = model.fit(X, target.values, **examples.of_rows, exposure=roles.exposure)
    # A fit with a time has learned from all rows already.
    if wishes.refit and not roles.time:
        final = model.refit(X, target.values, examples.of_rows.get("sample_weight"))
    rows, held = examples.take(model._judged_rows())
    by = Segments.of(rows, bounded) if bounded and len(rows) else None
    # A level that only held-out rows have is no slip of the user's to warn of.
    rows = read_columns(rows, [*model.encoder_.columns, *model._exposure_columns()])
    known = examples.targets(np.delete(np.arange(len(target.values)), model._copies))
    verdict = verdict_on(model, final, rows, held, known, positive, by)
    answer = _answer(source, examples, verdict, wishes.out)

    for caution in verdict.cautions():
        warnings.warn(caution, stacklevel=2)
    if model_file:
        notes = {
            "target": target.name,
            "group": roles.group,
            "weight": roles.weight,
            "rows": examples.rows,
        }
        store(final, model_file, notes | {"warnings": run.warnings})
    return answer


def _answer(source: Path, examples: Examples, verdict: Verdict, out: Path | None) -> Answer:
    target = examples.target
    answer = answer_of(verdict, target.name)
    facts = {
        "Read": inputs.what_was_read(source, examples.rows, verdict.final.columns_),
        "Target": _described(target, examples.roles),
        **answer.facts,
        "Saved": str(out) if out else "nothing; --out FILE.gram keeps the model",
    }
    if out:
        facts["Holds"] = private_contents(verdict.final.columns_)
    data = {
        "task": target.task,
        "target": target.name,
        "rows": examples.rows,
        "rows_without_target": examples.without_target,
    }
    return replace(answer, facts=facts, data=data | answer.data)


def store(model: Any, path: Path, notes: dict[str, Any]) -> None:
    # The file outlives this terminal and this machine.
    inputs.set_resources(model, {"n_jobs": None, "memory_limit": None, "verbose": False})
    save(model, path, notes=notes)


def _described(target: Target, roles: Roles) -> str:
    if target.task == "regression":
        low, high = size(target.values.min()), size(target.values.max())
        text = f"{target.name}: regression, from {low} to {high}"
        few = not (target.values % 1).any() and len(np.unique(target.values)) <= 10
        return text + "; --task classification treats them as classes" * (
            few and not roles.exposure
        )
    classes = np.unique(target.values)
    text = f"{target.name}: classification, {counted(len(classes), 'class')} ({listed(classes)})"
    numbered = target.values.dtype.kind == "i" and len(classes) > 2
    return text + "; --task regression treats them as numbers" * numbered
