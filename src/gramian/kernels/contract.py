"""The contract that every kernel keeps, as a test that users can run on their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gramian.data.rows import Rows, as_rows
from gramian.kernels.base import Kernel
from gramian.kernels.custom import function_name
from gramian.kernels.notation.spec import as_kernel
from gramian.kernels.notation.text import is_spellable, parse, user_code
from gramian.runtime import Arrays, Floats

_MOST_ROWS = 80
_FEWEST_ROWS = 4
# Tolerances, as shares of the largest value.
_DOUBLE, _SINGLE, _GRADIENT = 1e-9, 1e-4, 1e-5
_MOST_FEATURES = 10_000


def check_kernel(kernel: Kernel | Callable[[Any, Any], Any] | str, X: Any) -> None:
    """Test a kernel against the contract that the estimators rely on.

    The contract: k(x, z) = k(z, x); `diag` and `features` agree with the matrix; a value depends
    on its two rows alone, whatever block or precision it is computed in; `psd`,
    `never_negative` and `largest_value` hold; the text reads back; gradients match finite
    differences.

    Args:
        kernel: A kernel, its text or a block function.
        X: At least 4 rows like those it will meet. Up to 80 are used, evenly spaced.

    Raises:
        AssertionError: Lists each part of the contract that the kernel breaks.

    Examples:
        >>> from gramian.kernels import RBF, Custom
        >>> check_kernel(2 * RBF() + 1, [0, 1, 3, 7])
        >>> def lopsided(X, Z):
        ...     return X @ (Z + 1).T
        >>> check_kernel(Custom(lopsided), [0, 1, 3, 7])
        Traceback (most recent call last):
        AssertionError: Custom(lopsided) breaks the kernel contract:
        - k(x, z) and k(z, x) differ by 7, where the largest value is 56.
    """
    rows = as_rows(X)
    count = rows.shape[0]
    if count < _FEWEST_ROWS:
        raise ValueError(f"check_kernel needs at least {_FEWEST_ROWS} rows, but got {count}.")
    rows = rows[np.linspace(0, count - 1, min(count, _MOST_ROWS)).astype(np.intp)]
    given = as_kernel(kernel)
    resolved = given.resolve(rows)
    # With both arguments, no triangle is mirrored.
    K = resolved(rows, rows)
    checks = _values, _blocks, _precision, _guarantees, _gradients
    faults = [fault for check in checks for fault in check(resolved, rows, K)]
    faults += [fault for form in dict.fromkeys([given, resolved]) for fault in _text(form)]
    if faults:
        raise AssertionError("\n- ".join([f"{given} breaks the kernel contract:", *faults]))


def _compare(what: str, found: Any, expected: Any, tolerance: float, K: Floats) -> Iterator[str]:
    gap, largest = np.abs(found - expected).max(), np.abs(K).max()
    # The compiled exp levels off just above 0, which shows only where all values are that small.
    if not gap <= tolerance * largest + 1e-100:
        yield f"{what} differ by {gap:.3g}, where the largest value is {largest:.3g}."


def _values(kernel: Kernel, rows: Rows, K: Floats) -> Iterator[str]:
    yield from _compare("k(x, z) and k(z, x)", K, K.T, _DOUBLE, K)
    yield from _compare("k(X) and k(X, X)", kernel(rows), K, _DOUBLE, K)
    yield from _compare("diag(X) and k(X)'s diagonal", kernel.diag(rows), K.diagonal(), _DOUBLE, K)
    count = kernel._feature_count(rows)
    if count is not None and count <= _MOST_FEATURES:
        features = kernel.features(rows)
        yield from _compare("k and its features' products", features @ features.T, K, _DOUBLE, K)
        if features.shape[1] != count:
            yield f"It announces {count} features, but has {features.shape[1]}."


def _blocks(kernel: Kernel, rows: Rows, K: Floats) -> Iterator[str]:
    order, arrays = np.random.default_rng(0).permutation(len(K)), Arrays()
    points = kernel._prepare(rows, arrays, None)
    found, expected = [], []
    for left, right in (np.split(order, [cut]) for cut in (1, len(K) // 2, len(K) - 1)):
        tile = kernel._tile(points[left], points[right], arrays)
        found += [kernel(rows[left], rows[right]).ravel(), tile.flatten()]
        expected += [K[np.ix_(left, right)].ravel()] * 2
        tile[:] = np.nan  # Callers overwrite tiles, which must not reach the later ones.
    what = "Values computed among other rows"
    yield from _compare(what, np.concatenate(found), np.concatenate(expected), _DOUBLE, K)


def _precision(kernel: Kernel, rows: Rows, K: Floats) -> Iterator[str]:
    arrays = Arrays(single=True)
    points = kernel._prepare(rows, arrays, None)
    if not points.needs_double:
        tile = kernel._tile(points, points[:], arrays)
        yield from _compare("Values in float32 and float64", tile, K, _SINGLE, K)


def _guarantees(kernel: Kernel, rows: Rows, K: Floats) -> Iterator[str]:
    largest = np.abs(K).max()
    if kernel.never_negative and K.min() < -_DOUBLE * largest:
        yield f"It claims to be never negative, but has the value {K.min():.3g}."
    if largest > kernel.largest_value * (1 + _DOUBLE):
        yield f"Its largest_value is {kernel.largest_value:.3g}, but it reaches {largest:.3g}."
    if kernel.psd != "unknown":
        lowest = np.linalg.eigvalsh((K + K.T) / 2)[0]
        if lowest < -_DOUBLE * len(K) * largest:
            yield f"Its psd is {kernel.psd!r}, but its matrix has the eigenvalue {lowest:.3g}."


def _gradients(kernel: Kernel, rows: Rows, K: Floats) -> Iterator[str]:
    rng, arrays = np.random.default_rng(0), Arrays()
    weights, points = rng.normal(size=K.shape), kernel._prepare(rows, arrays, None)
    # Two oblong tiles, so that a mix-up of the two sides shows.
    halves = slice(0, len(K) // 2), slice(len(K) // 2, None)
    tiles = [kernel._gradient(points[half], points, weights[half], arrays) for half in halves]
    places = kernel._slots()
    for name, *parts in zip(kernel._learnable_names(), *tiles, strict=True):
        value = np.asarray(kernel.get_params()[name])
        direction = np.where(value, np.abs(value), 1.0) * rng.uniform(0.5, 1, value.shape)
        # At the top of its range, a parameter can only step down.
        direction *= np.where(value + 2e-4 * direction > places[name].range.ends[1], -1, 1)
        claimed = float(np.sum(sum(parts) * direction))
        gaps = []
        # Upward steps keep a weight of 0 valid. No one size suits both sharp and flat kernels.
        for step in (1e-4, 1e-6, 1e-8):
            one, two = (
                kernel.replace(**{name: (value + steps * step * direction).tolist()})(rows, rows)
                for steps in (1, 2)
            )
            change = (4 * (one - K) - (two - K)) / (2 * step)
            size = np.linalg.norm(change) + 1e-3 * np.linalg.norm(K) + 1e-100
            gaps.append(abs(claimed - np.sum(weights * change)) / size)
            if gaps[-1] <= _GRADIENT:
                break
        else:
            yield f"The gradient by {name} is off by {min(gaps):.2g} of its size."


def _text(kernel: Kernel) -> Iterator[str]:
    code = list(user_code(kernel))
    if all(map(is_spellable, code)):
        try:
            read = parse(str(kernel), {function_name(item): item for item in code})
        except ValueError as error:
            yield f"Its text does not read back. {error}"
        else:
            if read != kernel:
                yield f"Its text reads back as another kernel, {read}."
