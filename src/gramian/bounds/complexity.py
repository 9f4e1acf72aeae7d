"""Rademacher complexity: how well a class of functions can fit random signs.

The convention throughout is E sup_f |(2 / n) sum_i s_i f(x_i)|. Many texts drop the 2 and the
absolute value, and their constants do not mix with these.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gramian.bounds.checks import count
from gramian.compiler.spans import spans
from gramian.data.rows import Rows, as_rows
from gramian.gram import KernelGram
from gramian.kernels.base import Kernel
from gramian.kernels.notation.spec import as_kernel
from gramian.runtime import Floats, Runtime
from gramian.runtime.arguments import probability, real

_MOST_DRAWS = 10**7
_ENTRIES_AT_ONCE = 2**21


def rademacher_complexity(values: Any, *, draws: int = 1000, random_state: Any = 0) -> float:
    """The empirical complexity of a finite class: E max_f |(2 / n) sum_i s_i f(x_i)|.

    Args:
        values: One row for each function, with its values on the n points.
        draws: Random sign vectors s to average over. The result is an estimate, unless they
            suffice to list all 2^n.
        random_state: A seed or a NumPy generator.

    Examples:
        >>> rademacher_complexity([[1, 1], [1, -1]])
        2.0
    """
    table = np.asarray(values, dtype=np.float64)
    if table.ndim != 2 or not table.size:
        raise ValueError(
            "values needs a row for each function and a column for each point, but has shape "
            f"{table.shape}."
        )
    if not np.isfinite(table).all():
        raise ValueError("values contains NaN or infinity.")

    def best_fit(signs: Floats) -> Floats:
        return np.asarray(np.abs(table @ signs).max(axis=0))

    return _over_signs(best_fit, table.shape[1], max(table.shape), draws, random_state)


def kernel_complexity(
    kernel: Any, X: Any, norm: float = 1.0, *, draws: int = 1000, random_state: Any = 0
) -> float:
    """The empirical complexity of a kernel's functions of norm at most B: (2 B / n) E sqrt(s'Ks).

    Args:
        kernel: A positive semi-definite kernel.
        X: The n rows.
        norm: B.
        draws: Random sign vectors s to average over. The result is an estimate, unless they
            suffice to list all 2^n. `trace_bound` is a true upper limit.
        random_state: A seed or a NumPy generator.

    Examples:
        >>> round(kernel_complexity("RBF(1)", [0, 1, 2]), 4)
        1.1017
    """
    norm, (kernel, rows) = real("norm", norm, 0), _space(kernel, X)
    gram, n = KernelGram(kernel, rows), rows.shape[0]

    def best_fit(signs: Floats) -> Floats:
        squares = np.einsum("ij,ij->j", signs, gram.matmul(signs))
        return np.asarray(np.sqrt(np.maximum(squares, 0)))

    return norm * _over_signs(best_fit, n, n, draws, random_state)


def trace_bound(kernel: Any, X: Any, norm: float = 1.0) -> float:
    """(2 B / n) sqrt(tr K) for B = norm: from 1 to sqrt(2) times `kernel_complexity`.

    Examples:
        >>> round(trace_bound("RBF(1)", [0, 1, 2]), 4)
        1.1547
    """
    kernel, rows = _space(kernel, X)
    return 2 * real("norm", norm, 0) * math.sqrt(kernel.diag(rows).sum()) / int(rows.shape[0])


def rademacher_bound(
    mean: float, complexity: float, rows: int, delta: float = 0.05, *, empirical: bool = True
) -> float:
    """A bound on the expectation of every function in a class with values in [0, 1].

    It is mean + complexity + 3 sqrt(ln(2 / delta) / (2 n)), and at most 1. The class must be fixed
    before seeing the rows. A kernel's functions do not lie in [0, 1]: see `margin_bound` for them.

    Args:
        mean: The function's mean on the rows.
        complexity: The Rademacher complexity of the class.
        rows: n.
        delta: The chance that the bound fails for any function of the class.
        empirical: Whether the complexity is that on these rows. If it is the expectation over
            samples, the factor 3 becomes 1.

    Examples:
        >>> round(rademacher_bound(0.1, 0.2, 1000), 3)
        0.429
    """
    if real("mean", mean, 0) > 1:
        raise ValueError(f"mean must be from 0 to 1, like the functions' values, not {mean}.")
    tail = math.sqrt(math.log(2 / probability("delta", delta)) / (2 * count("rows", rows)))
    return float(min(1, mean + real("complexity", complexity, 0) + (3 if empirical else 1) * tail))


def _space(spec: Any, X: Any) -> tuple[Kernel, Rows]:
    kernel, rows = as_kernel(spec), as_rows(X)
    if kernel.psd == "unknown":
        raise ValueError(
            f"{kernel} is not known to be positive semi-definite, so its functions have no norm. "
            "If yours is, declare it with Custom(function, psd=True)."
        )
    if not rows.shape[0]:
        raise ValueError("X has no rows.")
    return kernel, rows


def _over_signs(
    best_fit: Callable[[Floats], Floats], n: int, height: int, draws: int, random_state: Any
) -> float:
    """2 / n times the mean of `best_fit`, which takes sign vectors as columns."""
    draws, rng = count("draws", draws, 1, _MOST_DRAWS), np.random.default_rng(random_state)
    listed = n < draws.bit_length()
    draws = 2**n if listed else draws
    total = 0.0
    with Runtime():
        for batch in spans(draws, max(1, _ENTRIES_AT_ONCE // height)):
            numbers = np.arange(batch.start, batch.stop)
            if listed:
                bits = (numbers >> np.arange(n)[:, None]) & 1
            else:
                bits = rng.integers(2, size=(n, len(numbers)))
            total += float(best_fit(2.0 * bits - 1).sum())
    return 2 * total / (n * draws)
