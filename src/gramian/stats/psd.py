"""Looking for proof that a function is not a kernel."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.linalg

from gramian.data.rows import MatrixRows, Rows, as_rows, dense_numbers
from gramian.gram import KernelGram
from gramian.kernels.base import Kernel
from gramian.kernels.custom import Precomputed
from gramian.kernels.notation.spec import as_kernel
from gramian.runtime import Floats, Indices, Runtime
from gramian.runtime.arguments import whole
from gramian.runtime.threads import interruptibly

# What rounding can explain, relative to the matrix, for values in float64 and in float32.
_ROUNDING = (1e-9, 2e-6)
# k(x, x) is cheap, so it is read for this many times the rows of the matrix.
_SCREENED = 100


@dataclass(frozen=True, eq=False)
class PsdCheck:
    """The outcome of `check_psd`. It prints as a sentence, and is true if the check passed.

    Attributes:
        is_psd: Whether the Gram matrix is symmetric with no negative eigenvalue, up to rounding.
            False disproves that the function is a kernel. True is evidence, not proof.
        min_eigenvalue: The smallest eigenvalue of that matrix, or of its symmetric part.
        witness: A unit vector v with v'Kv < 0, or None. It has an entry for each row of X, and is
            0 on those that were not checked.
        asymmetry: The largest |k(x, z) - k(z, x)|, or 0 if rounding explains it.
        rows: How many rows the matrix had.
        kernel: The kernel, with "auto" resolved.
    """

    is_psd: bool
    min_eigenvalue: float
    witness: Floats | None = field(repr=False)
    asymmetry: float
    rows: int
    kernel: Kernel

    def __bool__(self) -> bool:
        return self.is_psd

    def __str__(self) -> str:
        rows = f"{self.rows:,} row{'s' * (self.rows != 1)}"
        if self.asymmetry:
            return f"Not a kernel: k(x, z) and k(z, x) differ by up to {self.asymmetry:.3g}."
        if not self.is_psd:
            return (
                f"Not a kernel: its Gram matrix on {rows} has the eigenvalue "
                f"{self.min_eigenvalue:.4g}. The witness v has v'Kv < 0."
            )
        rounded = ", which is 0 up to rounding" * (self.min_eigenvalue < 0)
        proven = " This kernel's formula has a proof." * (self.kernel.psd == "proven")
        return (
            f"Positive semi-definite on {rows} (smallest eigenvalue {self.min_eigenvalue:.3g}"
            f"{rounded}). Passing on a sample is evidence, not proof.{proven}"
        )


def check_psd(kernel: Any, X: Any, *, max_rows: int = 1000, random_state: Any = 0) -> PsdCheck:
    """Look for a vector v with v'Kv < 0, which proves that a function is not a kernel.

    Passing is evidence, not proof: other rows may still fail.

    Args:
        kernel: A kernel, its text, a function of two blocks of rows, or "precomputed".
        X: Rows like those it will be used on, or the matrix if it is precomputed.
        max_rows: Larger data is sampled down to this. The sample includes the rows with the most
            extreme k(x, x) among 100 times as many.
        random_state: A seed or a NumPy generator for that sample.

    Examples:
        >>> from gramian.kernels import Sigmoid
        >>> check = check_psd(Sigmoid(), [1, 2])
        >>> check.is_psd, round(check.min_eigenvalue, 4)
        (False, -0.0909)
    """
    kernel, rows = as_kernel(kernel), as_rows(X)
    max_rows, total = whole("max_rows", max_rows, 2, 10**6), rows.shape[0]
    if not total:
        raise ValueError("X has no rows to check the kernel on.")
    if isinstance(kernel, Precomputed):
        if rows.shape != (total, total):
            raise ValueError(f"A precomputed matrix must be square, but has shape {rows.shape}.")
        rows = MatrixRows(dense_numbers(rows), np.arange(total))
    kernel, runtime = kernel.resolve(rows), Runtime()
    runtime.require(48 * min(total, max_rows) ** 2, "The check", ", or lower max_rows")
    with runtime:
        chosen = _sample(kernel, rows, max_rows, np.random.default_rng(random_state))
        # As a matrix of rows against other rows, so that no triangle is mirrored.
        K = KernelGram(kernel, rows[chosen]).take(slice(None), slice(None)).block()
        smallest, direction, asymmetry = interruptibly(lambda: _examine(K))
    witness = None
    if direction is not None:
        witness = np.zeros(total)
        witness[chosen] = direction
    passed = witness is None and not asymmetry
    return PsdCheck(passed, smallest, witness, asymmetry, len(chosen), kernel)


def _sample(kernel: Kernel, rows: Rows, size: int, rng: np.random.Generator) -> Indices:
    total = rows.shape[0]
    if total <= size:
        return np.arange(total)
    screened = rng.choice(total, min(total, _SCREENED * size), replace=False)
    order = np.argsort(kernel.diag(rows[screened]), kind="stable")
    ends = max(1, size // 50)
    middle = rng.choice(order[ends:-ends], size - 2 * ends, replace=False)
    return np.sort(screened[np.concatenate([order[:ends], middle, order[-ends:]])])


def _examine(K: Floats) -> tuple[float, Floats | None, float]:
    """The smallest eigenvalue, a witness if there is one, and the asymmetry."""
    if not np.isfinite(K).all():
        raise ValueError("The kernel's values overflow on these rows. Standardise the columns.")
    with np.errstate(over="ignore"):
        rounding = _ROUNDING[np.array_equal(K, K.astype(np.float32))]
    # Rescaling rows keeps the signs of the eigenvalues, and stops one huge row from passing the
    # others' faults off as rounding.
    sizes = np.sqrt(np.maximum(np.abs(K).max(axis=0), np.abs(K).max(axis=1)))
    sizes[sizes == 0] = 1
    differences, scale = np.abs(K - K.T), np.outer(sizes, sizes)
    asymmetry = float(differences.max()) if (differences > 100 * rounding * scale).any() else 0.0
    K = K / 2 + K.T / 2
    scaled = K / scale
    smallest, direction = _lowest_eigenpair(K)

    def is_witness(v: Floats) -> bool:
        return bool(v @ K @ v < -rounding * np.linalg.norm(scaled) * np.sum((v * sizes) ** 2))

    if not is_witness(direction) and sizes.max() > 2 * sizes.min():
        direction = _lowest_eigenpair(scaled)[1] / sizes
        direction /= np.linalg.norm(direction)
        smallest = min(smallest, float(direction @ K @ direction))
    return smallest, direction if is_witness(direction) else None, asymmetry


def _lowest_eigenpair(matrix: Floats) -> tuple[float, Floats]:
    values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(0, 0))
    return float(values[0]), vectors[:, 0]
