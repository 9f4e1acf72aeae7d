"""Certificates from a binary classifier's own training rows, and the reasons to refuse them."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from gramian.bounds.certificate import Certificate
from gramian.bounds.copies import Repeats
from gramian.bounds.margins import compression_bound, margin_bound, pac_bayes_bound
from gramian.bounds.overlap import DIGESTS_KEPT, are_training_rows, row_digests
from gramian.bounds.record import record_of
from gramian.bounds.scoring import mistakes
from gramian.bounds.screening import MOST_COPIED
from gramian.data.hashing import Hashes
from gramian.data.rows import Rows, as_rows, numbers
from gramian.kernels.base import Kernel
from gramian.kernels.distance import column_variances
from gramian.rkhs import Function
from gramian.runtime import Floats

METHODS = ("margin", "sharp_margin", "pac_bayes", "compression")

_ASSUMPTIONS = (
    "The training rows and new rows are independent draws from one distribution: no drift, time "
    "order, copied rows, or class mix set by sampling.",
    "The kernel, with its bandwidth and any scaling or choice of columns, was fixed without "
    "looking at the training rows.",
)
_DECLARED = "The kernel is positive semi-definite, as its author declared."
_EXACT_SVM = (
    "X and y are all that the model was fitted on. C and any weights were fixed without looking "
    "at them.",
    "The theorem is about the exact optimum, so the bound holds only up to the solver's tolerance.",
)
BANDWIDTH_FROM_ROWS = (
    "the kernel's bandwidth came from the training rows. Fix it beforehand, as in RBF(2.0), or "
    "take it from separate rows with RBF().resolve(pilot_rows)"
)
_STANDARDISED = (
    "the columns were evidently standardised on these very rows, which makes the kernel depend on "
    "them. Fit the scaler on separate rows"
)
_MOVED = (
    "the fit moved the linear kernel's origin to the mean of the training rows. Give one near "
    "them that is fixed beforehand, as in Linear(origin=...)"
)
_COIN = "A coin toss errs only 50%, so this says little; held-out rows give a far tighter bound."


def certify_training_rows(model: Any, X: Any, y: Any, delta: float, method: str) -> Certificate:
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    record = record_of(model)
    if record.not_fixed:
        _refuse(method, record.not_fixed)
    if len(model.classes_) != 2:
        _refuse(method, f"it is for two classes, and the model has {len(model.classes_)}")
    if model.kernel_.psd == "unknown":
        _refuse(method, f"the kernel {model.kernel_} is not known to be positive semi-definite")
    if method == "compression" and record.not_compressed:
        _refuse(method, record.not_compressed)
    known = np.sort(record.digests)
    wrong, truth, alarms = mistakes(model, X, y)
    offered = row_digests(X)
    if alarms or (len(known) and not _same_rows(offered, known)):
        _refuse(method, "X and y are not the rows that the model was fitted on, all and only them")
    rows = as_rows(X)
    if len(np.unique(Repeats(rows, truth).originals())) < (1 - MOST_COPIED) * len(truth):
        _refuse(method, "many rows are copies of others, and it needs independent ones")
    if _standardised(rows):
        _refuse(method, _STANDARDISED)
    if _has_auto_bandwidth(model.kernel_, rows):
        _refuse(method, BANDWIDTH_FROM_ROWS)
    signs = np.where(truth[:, 0] == np.asarray(model.classes_).tolist()[1], 1.0, -1.0)
    # Each of Gramian's classifiers of two classes predicts by the sign of this function.
    values = model.function_(X)
    margins = signs * values

    assumptions: tuple[str, ...] = _ASSUMPTIONS + (_DECLARED,) * (model.kernel_.psd == "declared")
    details: dict[str, float]
    if method == "compression":
        kept = _deciding_rows(model, signs, margins)
        details = {"kept": kept}
        bound = compression_bound(kept, len(margins), delta)
        assumptions += _EXACT_SVM
    else:
        cosines, norm = _cosines(_in_fixed_kernel(model, X, values, method), X, margins)
        details = {"norm": norm}
        if method == "pac_bayes":
            bound = pac_bayes_bound(cosines, delta)
        else:
            bound = margin_bound(cosines, delta, sharp=method == "sharp_margin")
    return Certificate(
        bound,
        float(wrong.mean()),
        len(wrong),
        delta,
        method,
        assumptions,
        vacuous=bound >= 1,
        notes=(_COIN,) * (0.5 <= bound < 1),
        details=details,
    )


def _refuse(method: str, reason: str) -> NoReturn:
    raise ValueError(
        f"method={method!r} would not be valid here: {reason}. The default method, on held-out "
        "rows, has no such condition."
    )


def _same_rows(offered: Hashes, known: Hashes) -> bool:
    return are_training_rows(offered, known) and len(known) in (len(offered), DIGESTS_KEPT)


def _standardised(rows: Rows) -> bool:
    """Whether a column has mean 0 and variance 1 too exactly for coincidence."""
    try:
        matrix = numbers(rows)
    except (TypeError, ValueError):
        return False
    variances, n = column_variances(matrix, None), matrix.shape[0]
    unit = np.minimum(abs(variances - 1), abs(variances - (n - 1) / n)) < 1e-6
    centred = abs(matrix.mean(axis=0, dtype=np.float64)) < 1e-6
    # A balanced column of -1 and 1 has both by nature.
    return bool((unit & centred).any() and abs(matrix[:, unit]).max() != 1)


def _has_auto_bandwidth(kernel: Kernel, rows: Rows) -> bool:
    """Whether a lengthscale that nobody would type is the one "auto" takes from these rows."""
    for name, value in kernel.get_params().items():
        if name.startswith("lengthscale") and isinstance(value, float) and round(value, 6) != value:
            try:
                auto = kernel.replace(**{name: "auto"}).resolve(rows).get_params()[name]
            except ValueError:  # This kernel has no "auto".
                continue
            if math.isclose(value, auto, rel_tol=1e-10):
                return True
    return False


def _deciding_rows(model: Any, signs: Floats, margins: Floats) -> int:
    """How many rows it takes to fit the same SVM again."""
    function = model.function_
    # Rounding can leave a support vector just outside the margin. The reach then takes it in.
    supported = np.sign(np.ravel(function.coef)) * np.ravel(function(function.centers))
    kept = margins <= supported.max(initial=1 + model.tol) + 1e-9
    if (abs(margins - 1) <= model.tol).any():
        return int(kept.sum())
    # No row pins the bias. It is then the middle of an interval, which the nearest row outside
    # the margin may end on either side.
    return int(kept.sum()) + len(np.unique(signs[~kept]))


def _in_fixed_kernel(model: Any, X: Any, values: Floats, method: str) -> Function:
    """The model's function under `kernel_`. A fit may move the origin to the rows' mean."""
    function: Function = model.function_
    if function.kernel == model.kernel_:
        return function
    fixed = Function(model.kernel_, function.centers, function.coef)
    shifts = values - fixed(X)
    # The two differ by a constant only if the coefficients sum to 0, and rounding allows.
    if np.ptp(shifts) > 1e-6 * np.abs(values).max():
        _refuse(method, _MOVED)
    return fixed + float(shifts.mean())


def _cosines(function: Function, X: Any, margins: Floats) -> tuple[Floats, float]:
    """Margins of a function of norm 1 under a kernel whose diagonal is 1, and the norm divided by.

    The bias becomes the weight of one constant feature s, fixed by the kernel's formula alone.
    Dividing each row's features by their length changes no prediction, and gives even unbounded
    kernels kappa = 1.
    """
    kernel = function.kernel
    top = kernel.largest_value
    feature = 0.5 * math.sqrt(top) if 0 < top < math.inf else 0.5
    norm = math.hypot(function.norm(), function.intercept / feature)
    lengths = np.sqrt(kernel.diag(X) + feature**2)
    return (margins / (norm * lengths) if norm else np.zeros(len(margins))), norm
