"""`gramian show`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from gramian.data.words import brief, kinds_of, listed
from gramian.files.models import describe, load
from gramian.reports.answer import Answer
from gramian.reports.model import column_listing, model_data
from gramian.runtime.memory import format_size


def show(path: Path) -> Answer:
    summary = describe(path)
    notes = summary["notes"]
    # Without its owner's functions, a model cannot be built, but it can still be described.
    model: Any = None if summary["functions"] else load(path)
    plan, certificate = getattr(model, "plan_", None), getattr(model, "certificate_", None)
    is_auto = hasattr(model, "encoder_")
    classes = getattr(model, "classes_", ())
    threshold, auc = getattr(model, "threshold_", None), getattr(model, "auc_certificate_", None)
    facts = {
        "File": f"{format_size(summary['bytes'])}, format {summary['format']}, "
        f"written by Gramian {summary['version']}",
        "Model": summary["class"],
        "Target": notes.get("target"),
        "Classes": listed(classes, 10),
        "Flags": threshold is not None
        and f"{listed([model.positive_])} from a probability of {threshold:.3g}"
        + "".join(
            f", or {cut:.3g} for {name!r}" for name, cut in model.segment_thresholds_.items()
        ),
        "Ranking": auc and auc.sentence,
        "Rows": isinstance(notes.get("rows"), int) and f"{notes['rows']:,}",
        "Columns": kinds_of(getattr(model, "columns_", {})),
        "Chose": " ".join(model.choices_) if is_auto else plan,
        "Kernel": brief(summary["kernel"] or ""),
        "Needs": summary["functions"] and f"the Python functions {listed(summary['functions'])}",
        "Warned": " ".join(map(str, notes.get("warnings", ()))),
    }
    data = summary | {"plan": plan, "certificate": certificate}
    return Answer(
        "What is in this model file?",
        str(certificate or "It has no certificate. gramian certify makes one from fresh rows."),
        data | (model_data(model) if is_auto else {}),
        {label: str(fact) for label, fact in facts.items() if fact},
        [column_listing(model)] if is_auto else [],
        certificate.assumptions if certificate else (),
    )
