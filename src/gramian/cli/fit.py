"""`gramian fit` and `gramian demo`."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gramian.auto import AutoClassifier, AutoRegressor
from gramian.cli import inputs
from gramian.cli.answer import Answer, Listing, Picture
from gramian.cli.cautions import cautions, stated
from gramian.cli.examples import Examples, on_cluster
from gramian.cli.run import Run
from gramian.cli.words import brief, counted, listed, size
from gramian.data.cells import fold
from gramian.data.table import Table
from gramian.data.target import Target, read_target
from gramian.files.models import save


def fit(
    run: Run,
    source: Path,
    target: str,
    out: Path | None,
    drop: Sequence[str],
    group: str | None,
    task: Any,
    options: dict[str, Any],
    scheduler: str | None,
) -> Answer:
    options = options | {"kernel": inputs.kernel_from(options["kernel"])}
    if fold(target) in map(fold, [*drop, group or ""]):
        raise ValueError(f"{target!r} is the target, so it cannot also be in --drop or --group.")
    model_file = out and run.output(out)
    if scheduler:
        if group or options["model"] == "svm":
            raise ValueError("--scheduler goes with neither --group nor --model svm.")
        with on_cluster(run, scheduler, source, target, drop, task) as examples:
            return _fit(run, source, examples, options, out, model_file)
    table = inputs.read(run, source, [group], drop=drop)
    with inputs.about(source):
        answers = inputs.learnable(read_target(table, target, task))
    return _fit(run, source, Examples.of(table, answers, group), options, out, model_file)


def demo(run: Run, out: Path | None) -> Answer:
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    columns = dict(zip(map(str, data.feature_names), data.data.T, strict=True))
    table = Table(columns | {"diagnosis": data.target_names[data.target].astype(object)})
    source = Path("the Wisconsin breast cancer table")
    examples = Examples.of(table, read_target(table, "diagnosis"), None)
    answer = _fit(run, source, examples, {}, out, out and run.output(out))
    yours = "gramian fit FILE --target COLUMN --out model.gram --report report.html"
    return replace(answer, facts=answer.facts | {"Yours": yours})


def _fit(
    run: Run,
    source: Path,
    examples: Examples,
    options: dict[str, Any],
    out: Path | None,
    model_file: Path | None,
) -> Answer:
    X, target, group = examples.X, examples.target, examples.group
    family = AutoClassifier if target.task == "classification" else AutoRegressor
    model: Any = family(random_state=run.seed, **options, **run.resources)
    model.fit(examples.shards or X, target.values, groups=examples.groups)
    for caution in cautions(X, model.encoder_.columns, target, grouped=group is not None):
        warnings.warn(caution, stacklevel=2)
    if model.diagnosis_.verdict != "fine":
        warnings.warn(str(model.diagnosis_), stacklevel=2)
    if model_file:
        # The file outlives this terminal and this machine.
        inputs.set_resources(model, {"n_jobs": None, "memory_limit": None, "verbose": False})
        notes = {"target": target.name, "group": group, "rows": examples.rows}
        save(model, model_file, notes=notes | {"warnings": run.warnings})

    certificate, (held_X, held_y) = model.certificate_, examples.take(model.holdout_rows_)
    baseline = _guessing(target, held_y, certificate and certificate.coverage)
    facts = {
        "Read": inputs.what_was_read(source, examples.rows, model.columns_),
        "Target": _described(target),
        "Chose": " ".join(model.choices_),
        "Kernel": brief(model.kernel_),
        "Saved": str(out) if out else "nothing; --out FILE.gram keeps the model",
    }
    data = {
        "task": target.task,
        "target": target.name,
        "rows": examples.rows,
        "rows_without_target": examples.without_target,
        **model_data(model),
        "baseline": baseline,
    }
    return Answer(
        f"What predicts {target.name}?",
        _conclusion(model, baseline),
        data,
        facts,
        [column_listing(model)],
        certificate.assumptions if certificate else (),
        partial(_pictures, model, held_X, held_y, baseline),
    )


def _conclusion(model: Any, baseline: float) -> str:
    if not (certificate := model.certificate_):
        return "No certificate: there are too few rows to hold any out."
    verdict = "The model is not shown to be better than that."
    if certificate.bound < baseline:
        shares = _importance(model)
        most = sorted(shares, key=shares.__getitem__, reverse=True)[:3]
        leading = (name for name in most if 4 * shares[name] >= shares[most[0]])
        verdict = f"The model relies most on {listed(leading)}."
    guess = certificate._figure(baseline)
    return f"{stated(certificate)} Guessing without the columns gives {guess}. {verdict}"


def model_data(model: Any) -> dict[str, Any]:
    """What --json says of an Auto model."""
    return {
        "columns": model.columns_,
        "classes": getattr(model, "classes_", None),
        "kernel": str(model.kernel_),
        "plan": model.plan_,
        "choices": model.choices_,
        "importance": _importance(model),
        "certificate": model.certificate_,
    }


def column_listing(model: Any) -> Listing:
    shares = sorted(_importance(model).items(), key=lambda item: -item[1])
    rows = [(name, model.columns_[name], f"{share:.1%}") for name, share in shares]
    return Listing("The columns", ("Column", "Kind", "Importance"), rows)


def _importance(model: Any) -> dict[str, float]:
    return dict(zip(map(str, model.feature_names_in_), model.feature_importances_, strict=True))


def _described(target: Target) -> str:
    if target.task == "regression":
        low, high = size(target.values.min()), size(target.values.max())
        return f"{target.name}: regression, from {low} to {high}"
    classes = np.unique(target.values)
    text = f"{target.name}: classification, {counted(len(classes), 'class')} ({listed(classes)})"
    numbered = target.values.dtype.kind == "i" and len(classes) > 2
    return text + "; --task regression treats them as amounts" * numbered


def _guessing(target: Target, new: Any, coverage: float | None) -> float:
    """The certificate's measure on these new targets, for the commonest class or the median."""
    if not len(new):
        return float("nan")
    if target.task == "regression":
        errors = np.abs(new - np.median(target.values))
        return float(np.quantile(errors, coverage or 1, method="inverted_cdf"))
    classes, counts = np.unique(target.values, return_counts=True)
    return float(np.mean(new != classes[counts.argmax()]))


def _pictures(model: Any, X: Table, y: Any, baseline: float) -> Iterator[Picture]:
    from gramian import plots

    certificate, shares = model.certificate_, _importance(model)
    if certificate:
        yield Picture(
            "The certificate",
            "The bound is above what was observed, because the held-out rows may have been lucky.",
            partial(plots.certificate, certificate, baseline),
            height=1.9,
            wide=True,
        )
        yield from _held_out_pictures(model, X, y, certificate.bound)
    yield Picture(
        "Which columns matter",
        "Each column's share in the model. Columns that say the same thing split their share.",
        partial(plots.importance, list(shares), list(shares.values())),
        height=0.5 + 0.27 * np.clip(len(shares), 5, 15),
        wide=True,
    )


def _held_out_pictures(model: Any, X: Table, y: Any, radius: float) -> Iterator[Picture]:
    from gramian import plots

    predicted = model.predict(X)
    if isinstance(model, AutoRegressor):
        yield Picture(
            "The errors",
            "One point for each held-out row, over the certified band. The band's promise is "
            "an average: it covers less where the cloud is wide.",
            partial(plots.residuals, y, predicted, radius),
            wide=True,
        )
        return
    many = len(model.classes_) > 12
    yield Picture(
        "Which classes are confused",
        "Held-out rows. Those on the diagonal were predicted rightly.",
        partial(plots.confusion, y, predicted),
        height=7 if many else 3.8,
        wide=many,
    )
    yield Picture(
        "Can the probabilities be trusted?",
        "Yes, if the bars (95% intervals) cross the dashed line. Large points hold many rows.",
        partial(plots.calibration, y, model.predict_proba(X), model.classes_),
        wide=many,
    )
