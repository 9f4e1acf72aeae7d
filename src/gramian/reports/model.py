"""The report of an Auto model."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gramian.auto import AutoClassifier, AutoRegressor
from gramian.auto.sample import Labelled, exposure_in
from gramian.bounds.baseline import Targets
from gramian.bounds.overlap import are_training_rows, row_digests, trained_on
from gramian.bounds.record import ordered_digests
from gramian.data.table import Table
from gramian.data.weights import require_length
from gramian.data.words import brief, counted, kinds_of, listed
from gramian.files.atomic import PAGE, replacing
from gramian.reports.answer import Answer, Listing, Picture
from gramian.reports.counts import verdict_on
from gramian.reports.verdict import Verdict, importance


def report(
    model: Any,
    X: Any,
    y: Any,
    path: str | PathLike[str],
    *,
    groups: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
) -> None:
    """Write the page of `gramian fit --report`: the verdict on an Auto model, with its pictures.

    Args:
        model: A fitted `AutoClassifier` or `AutoRegressor`.
        X: The rows that `fit` was given, in that order: the page is about those that it held out.
            Or rows that the model has never seen: it is then about `model.recalibrate(X, y)`.
        y: Their targets. The name of a series goes into the title.
        path: The HTML file to write. It needs no other file, and runs no script.
        groups: As for `fit`, like `sample_weight` and `exposure`.

    Raises:
        ValueError: If the pictures would show rows that the model was trained on.
    """
    from gramian.reports.page import page

    if not isinstance(model, AutoClassifier | AutoRegressor):
        raise TypeError(f"report needs an Auto model, and got {type(model).__name__}.")
    check_is_fitted(model)
    with warnings.catch_warnings(record=True, action="always") as caught:
        rows, targets = model.__gramian_record__().read(X), model._read_target(y)
        require_length("y", len(targets), len(rows))
        if not trained_on(model, rows):
            model = model.recalibrate(X, targets, groups, sample_weight, exposure=exposure)
        places = _held_out(model._as_certified(), rows)
        columns = [v if v is None else np.asarray(v) for v in (targets, groups, sample_weight)]
        held = Targets(*(v if v is None else v[places] for v in columns))
        known = Targets(*(v if v is None else np.delete(v, model._copies) for v in columns))
        if (exposure := model._exposure_again(exposure)) is not None:
            exposure = exposure_in(X, exposure, len(rows))[places]
        exposed, table = model._with_exposure(rows[places], exposure)
        verdict = verdict_on(exposed, model, table, held, known)
        answer = answer_of(verdict, str(getattr(y, "name", None) or "the target"))
        model._warn_of(Labelled(rows, targets, columns[1]), model.holdout_status_ != "certificate")
    cautions = [str(w.message) for w in caught if issubclass(w.category, UserWarning)]
    read = {"Read": f"{counted(len(rows), 'row')}: {kinds_of(model.columns_)}"}
    answer = replace(answer, facts=read | answer.facts)
    with replacing(path, PAGE) as written:
        text = page(answer, list(dict.fromkeys([*cautions, *verdict.cautions()])))
        written.write_text(text, "utf-8", "replace")


def _held_out(model: Any, rows: Table) -> Any:
    """The positions of the model's held-out rows, if these rows have them there."""
    places = model._judged_rows()
    if not len(places):
        return places
    if places.max() < len(rows) and model.holdout_status_ != "estimate":
        if model._replay and np.array_equal(ordered_digests(rows[places]), model._replay.digests):
            return places
        # Rows that chose a threshold count as trained on, so they are told by their hashes.
        own = getattr(getattr(model, "_calibration_set", None), "digests", None)
        same = own is not None and are_training_rows(row_digests(rows[places]), own)
        if same or not trained_on(model, rows[places]):
            return places
    raise ValueError(
        "The model was trained on these rows, so a report on them would flatter it. Give rows that "
        "it has never seen or, unless it was refitted, all those of its fit in the same order."
    )


def answer_of(verdict: Verdict, target: str) -> Answer:
    model = verdict.final
    facts = {"Chose": " ".join(model.choices_), "Kernel": brief(model.kernel_)}
    if model.monotone:
        facts["Monotone"] = _directions(model)
    data = model_data(model) | {
        "baseline": verdict.baseline,
        "top_tenth_recall": verdict.top_tenth,
        "thresholds": verdict.thresholds,
        "segment_certificate": verdict.segmented,
        "worst_segments": verdict.worst,
    }
    return Answer(
        f"What predicts {target}?",
        verdict.conclusion(),
        data | verdict.data(),
        facts | verdict.facts(),
        [*verdict.segment_listings(), column_listing(model), *verdict.listings()],
        model.certificate_.assumptions if model.certificate_ else (),
        _pictures(verdict),
    )


def _directions(model: Any) -> str:
    what = "The prediction"
    if is_classifier(model):
        what = f"The probability of {listed(model.classes_[1:])}"
    ways = [
        (name, "falls" if sign > 0 else "rises") for name, sign in model.monotone.items() if sign
    ]
    return f"{what} {', and '.join(f'never {way} as {name!r} rises' for name, way in ways)}."


def model_data(model: Any) -> dict[str, Any]:
    """What --json says of an Auto model."""
    of_classes = "auc_certificate balanced_certificate positive threshold segment_thresholds"
    return {
        "columns": model.columns_,
        "classes": getattr(model, "classes_", None),
        "loss": getattr(model, "loss_", None),
        "kernel": str(model.kernel_),
        "plan": model.plan_,
        "choices": model.choices_,
        "importance": importance(model),
        "certificate": model.certificate_,
        "backtest": model.backtest_,
    } | {name: getattr(model, f"{name}_", None) for name in of_classes.split()}


def column_listing(model: Any) -> Listing:
    shares = sorted(importance(model).items(), key=lambda item: -item[1])
    rows = [(name, model.columns_[name], f"{share:.1%}") for name, share in shares]
    return Listing("The columns", ("Column", "Kind", "Importance"), rows)


def _pictures(verdict: Verdict) -> Iterator[Picture]:
    # Matplotlib takes long to import, and most runs draw nothing.
    from gramian.reports.pictures import pictures

    yield from pictures(verdict)
