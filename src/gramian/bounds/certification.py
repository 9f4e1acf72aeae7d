"""`certify`: choose the bound that fits the model and the rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gramian.bounds import training
from gramian.bounds.certificate import Certificate
from gramian.bounds.held_out import HeldOut
from gramian.bounds.scoring import kind_of
from gramian.bounds.screening import screened
from gramian.bounds.segments import Segments
from gramian.data.frames import as_table
from gramian.data.rows import require_local
from gramian.data.weights import require_length
from gramian.runtime.arguments import positive, probability

_KINDS = {
    "held_out": ("classifier", "regressor", "outlier_detector", "components"),
    "per_class": ("classifier",),
    "auc": ("classifier",),
    "coverage": ("classifier", "regressor"),
    "refit": ("classifier",),
    "clipped": ("regressor", "components"),
} | dict.fromkeys(training.METHODS, ("classifier",))
_NAMES = {
    "classifier": "classifiers",
    "regressor": "regressors",
    "outlier_detector": "outlier detectors",
    "components": "KernelPCA",
}


def certify(
    model: Any,
    X: Any,
    y: Any = None,
    delta: float = 0.05,
    *,
    method: str = "held_out",
    coverage: float = 0.9,
    groups: Any = None,
    clip: float | None = None,
    reference: Any = None,
    unlabelled: Any = None,
    sample_weight: Any = None,
    by: Any = None,
) -> Certificate:
    """Bound how wrong a fitted model is on new rows.

    By default X and y are rows that played no part in making the model, which can be any
    scikit-learn model. The bound is on a classifier's error rate, on the share `coverage` of a
    regressor's absolute errors, on the rate at which an outlier detector flags rows like X, or on
    the mean residual of `KernelPCA`. Copies of a row count once, and copies of training rows not at
    all. On rows that the model was evidently trained on, the result's `status` is "void".

    Args:
        model: The fitted model. The certificate is for this very fit, not for a later refit.
        X: Rows, in the form that the model takes.
        y: Their labels or targets; None for an outlier detector or `KernelPCA`.
        delta: The chance that the bound is wrong. To pick among J models on the same rows, pass
            delta / J.
        method: On held-out rows: "held_out"; "per_class", for each class's error and their mean;
            "auc", for 1 - AUC with two classes; "coverage", for the share of rows outside the
            model's own `predict_interval` or `predict_set`;
            "clipped", for a mean loss with each row capped at `clip`; or "refit". On the training
            rows of a binary Gramian classifier whose kernel was fixed beforehand: "margin",
            "sharp_margin", "pac_bayes" or "compression". These four are much looser.
        coverage: For regressors, the share of new absolute errors that the bound covers. With
            "coverage", what the intervals or sets are asked for.
        groups: A name for each row, if rows belong together, as a patient's visits do. An Auto
            model that was certified on groups finds them in their column of X, or needs them.
        clip: For "clipped": the cap on a row's absolute error or residual, fixed without X and y.
        reference: For "refit": the model from which X and y were held out. `model` itself may
            have been trained on them.
        unlabelled: For "refit": more rows like X, which neither model has seen.
        sample_weight: How much each row counts. The bound is then on the weighted loss, over new
            rows that weigh no more than the heaviest of these. Uneven weights widen it.
        by: A column's name, or a segment for each row. With "held_out" and "coverage", the result
            then has a bound for each segment in `per_segment`, and all hold together.

    Raises:
        ValueError: If a condition of the method is known to fail. The message gives the reason.

    Warns:
        UserWarning: If the model was evidently trained on rows offered as new, or if y has labels
            that it has never seen.

    Examples:
        >>> from sklearn.datasets import load_digits
        >>> from sklearn.model_selection import train_test_split
        >>> from sklearn.neighbors import KNeighborsClassifier
        >>> X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
        >>> print(certify(KNeighborsClassifier(1).fit(X, y), X_new, y_new))
        Error at most 2.1% on new rows, with 95% confidence (0.89% on 450 held-out rows).
    """
    delta, coverage = probability("delta", delta), probability("coverage", coverage)
    kind = kind_of(model)
    for data in (X, y, groups, unlabelled, sample_weight, by):
        require_local(data)
    _check_method(method, kind, y)
    _check_extras(method, "clipped", clip=clip)
    _check_extras(method, "refit", reference=reference, unlabelled=unlabelled)
    if by is not None and (method not in ("held_out", "coverage") or kind == "components"):
        raise ValueError("by= applies to predictions, with method='held_out' or 'coverage'.")
    segments = None if by is None else Segments.of(X, by)
    if method not in training.METHODS:
        model, refitted = (reference, model) if method == "refit" else (model, None)
        new = screened(model, X, y, groups, sample_weight)
        if segments and new.places is not None:
            require_length("by", len(segments.codes), len(as_table(X)))
            segments = replace(segments, codes=segments.codes[new.places])
        X, y, groups, sample_weight = new.X, new.y, new.groups, new.sample_weight
    if groups is not None and method in ("refit", *training.METHODS):
        raise ValueError(f"method={method!r} needs independent rows, so it takes no groups.")
    if sample_weight is not None and method in ("auc", "refit", *training.METHODS):
        raise ValueError(f"method={method!r} counts each row once, so it takes no sample_weight.")
    if method in training.METHODS:
        return training.certify_training_rows(model, X, y, delta, method)
    rows = HeldOut(model, X, y, delta, groups, sample_weight, new.notes, new.alarms, segments)
    if method == "refit":
        return rows.refit(refitted, unlabelled)
    clip = None if clip is None else positive("clip", clip)
    if method == "auc":
        return rows.auc()
    if method == "coverage":
        return rows.coverage(coverage)
    if kind == "classifier":
        return rows.per_class() if method == "per_class" else rows.error()
    if kind == "regressor":
        return rows.absolute_error(coverage) if clip is None else rows.clipped_rmse(clip)
    return rows.residual(clip) if kind == "components" else rows.false_alarms()


def _check_method(method: str, kind: str, y: Any) -> None:
    if method not in _KINDS:
        raise ValueError(f"method must be one of {', '.join(map(repr, _KINDS))}, not {method!r}.")
    if kind not in _KINDS[method]:
        suited = " and ".join(_NAMES[name] for name in _KINDS[method])
        raise ValueError(f"method={method!r} is for {suited}, not for {_NAMES[kind]}.")
    if (y is None) == (kind in ("classifier", "regressor")):
        need = "need the true values y" if y is None else "take no y"
        raise ValueError(f"Certificates for {_NAMES[kind]} {need}.")


def _check_extras(method: str, owner: str, **extras: Any) -> None:
    for name, value in extras.items():
        if method == owner and value is None:
            raise ValueError(f"method={owner!r} needs {name}=.")
        if method != owner and value is not None:
            raise ValueError(f"{name}= applies only with method={owner!r}.")
