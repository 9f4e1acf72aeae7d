"""From an estimator's arguments to the kernel that it fits with."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from gramian.data.cautions import warn
from gramian.data.rows import Rows
from gramian.fitting import scales
from gramian.fitting.inputs import require_symmetric
from gramian.kernels.base import Kernel
from gramian.kernels.custom import Custom, Precomputed, of_blocks_or_pairs
from gramian.kernels.notation.spec import NAMES, NAMES_WITH_GAMMA, as_kernel, gamma_value
from gramian.runtime import Floats

SETTINGS = ("gamma", "degree", "coef0")
_SETTINGS_OF: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(NAMES_WITH_GAMMA, ("gamma",)),
    "poly": SETTINGS,
    "polynomial": SETTINGS,
    "sigmoid": ("gamma", "coef0"),
}
_ROWS_SCREENED = 128
# A negative eigenvalue beyond this share of the largest is more than float32 rounding.
NEGATIVE_SHARE = 1e-5


class Resolved(NamedTuple):
    """A kernel with nothing left to "auto", whether the rows had a say in it, and its gamma."""

    kernel: Kernel
    from_data: bool
    gamma: float | None


def is_precomputed(spec: Any) -> bool:
    return isinstance(spec, Precomputed) or (isinstance(spec, str) and spec == "precomputed")


def takes_settings(spec: Any) -> bool:
    """Whether this is one of scikit-learn's names, or None for the default."""
    return spec is None or (isinstance(spec, str) and spec in NAMES)


def with_params(spec: Any, params: Mapping[str, Any] | None) -> tuple[Any, dict[str, Any]]:
    """The kernel with scikit-learn's `kernel_params` applied, and the settings among them."""
    if not params:
        return spec, {}
    if not isinstance(params, Mapping):
        raise ValueError(f"kernel_params must be a dict such as {{'gamma': 2}}, not {params!r}.")
    if takes_settings(spec):
        known = _SETTINGS_OF.get(spec or "rbf", ())
        if unknown := sorted(set(params) - set(known)):
            raise ValueError(
                f"{unknown[0]!r} in kernel_params would have no effect: kernel={spec!r} takes "
                f"{', '.join(known) or 'no settings'}."
            )
        return spec, dict(params)
    if isinstance(spec, Kernel | str):
        return as_kernel(spec).replace(**params), {}
    return functools.partial(spec, **params), {}


def replaced(spec: Any, changes: Mapping[str, Any]) -> Any:
    """A copy of the kernel with some of its own parameters changed."""
    if hasattr(spec, "set_params"):  # Such as the kernels of scikit-learn's Gaussian processes.
        return clone(spec).set_params(**changes)
    # The parameters left unchanged would lose the values that the estimator's settings give them.
    if isinstance(spec, str) and len(known := _SETTINGS_OF.get(spec, ())) > 1:
        raise ValueError(
            f"kernel={spec!r} is set through the estimator's {', '.join(known)}. For "
            f"kernel__{next(iter(changes))}, pass a kernel object such as Polynomial()."
        )
    return as_kernel("rbf" if spec is None else spec).replace(**changes)


def resolve(spec: Any, settings: Mapping[str, Any], rows: Rows, weights: Floats) -> Resolved:
    gamma, degree, coef0 = (settings.get(name) for name in SETTINGS)
    if spec is None:
        spec, gamma = "rbf", "scale" if gamma is None else gamma
    scaled = False
    if isinstance(spec, str) and spec in NAMES_WITH_GAMMA:
        scaled = isinstance(gamma, str) and gamma == "scale"
        gamma = gamma_value(spec, gamma, rows, weights)
    else:
        gamma = None
    if callable(spec) and not isinstance(spec, Kernel | type):
        spec = of_blocks_or_pairs(spec, rows)
    given = as_kernel(spec, gamma, 3 if degree is None else degree, 1 if coef0 is None else coef0)
    kernel, some = given._resolve(rows, weights), rows[:: -(-rows.shape[0] // _ROWS_SCREENED)]
    if (spread := scales.extreme_spread(some)) is not None:
        scales.require_telling(kernel, some, spread)
    if kernel.psd != "proven":
        _screen(kernel, some)
    return Resolved(kernel, scaled or kernel != given, gamma)


def _screen(kernel: Kernel, rows: Rows) -> None:
    """Catch on a few rows the faults that would otherwise give a wrong model without a word."""
    try:
        matrix, name = kernel(rows), _name(kernel)
    except (TypeError, ValueError) as error:
        if isinstance(kernel, Custom) and not kernel.pairs:
            error.add_note(
                "Custom takes a function of two blocks of rows. If yours takes one pair, add "
                "pairs=True."
            )
        raise
    require_symmetric(matrix, name)
    if not np.diagonal(matrix).any() and matrix.min() >= 0 and matrix.max() > 0:
        raise ValueError(
            f"{name} is 0 for each row with itself and positive elsewhere, so it holds distances. "
            "A kernel measures similarity: try exp(-distance / scale)."
        )
    values = np.linalg.eigvalsh(matrix)
    if values[0] < -NEGATIVE_SHARE * values[-1]:
        warn_indefinite(kernel)


def warn_indefinite(kernel: Kernel) -> None:
    warn(
        f"{_name(kernel)} is indefinite: it is not positive semi-definite on these rows, and has "
        "a negative eigenvalue. The fit may not be the best one, and components with negative "
        "eigenvalues are left out. Choose a kernel such as RBF; check_psd shows the fault."
    )


def _name(kernel: Kernel) -> str:
    return "The precomputed matrix" if isinstance(kernel, Precomputed) else f"The kernel {kernel}"
