"""A sample seen through a kernel: its mean embedding, and the kernel's spectrum under it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.data.rows import Rows, as_rows
from gramian.gram import Gram, KernelGram
from gramian.gram.base import Selection
from gramian.kernels.base import Kernel
from gramian.kernels.notation.spec import as_kernel
from gramian.rkhs.function import Function
from gramian.runtime import Array, Floats, Runtime
from gramian.runtime.arguments import whole

# Below this share of the largest, an eigenvalue is rounding and has no eigenfunction.
_NEGLIGIBLE = 1e-10


def mean_embedding(kernel: Any, X: Any, sample_weight: Any = None) -> Function:
    """The mean of k(x, .) over the rows. Its inner product with any f is the mean of f.

    To compare two embeddings, give both one fixed kernel: "auto" would differ between them.

    Examples:
        >>> from gramian.kernels import RBF
        >>> difference = mean_embedding(RBF(1), [0, 1, 2]) - mean_embedding(RBF(1), [1, 2, 3])
        >>> round(difference.norm(), 4)
        0.4688
    """
    return Function(*_weighted_sample(kernel, X, sample_weight))


@dataclass(frozen=True, eq=False)
class Mercer:
    """The leading terms of k(x, z) = sum_j eigenvalues[j] e_j(x) e_j(z).

    Attributes:
        eigenvalues: In descending order.
        eigenfunctions: Call it on any rows for one column of e_j(x) each. They are orthonormal
            under the sample, and their signs are arbitrary.
    """

    eigenvalues: Floats
    eigenfunctions: Function

    def features(self, X: Any) -> Floats:
        """sqrt(eigenvalues[j]) e_j(x), whose inner products approximate the kernel."""
        return np.asarray(self.eigenfunctions(X) * np.sqrt(self.eigenvalues))


def mercer(
    kernel: Any,
    X: Any,
    n_components: int = 10,
    *,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    memory_limit: int | str | None = None,
) -> Mercer:
    """Eigenvalues and eigenfunctions of a kernel, under the distribution that X comes from.

    With the uncentred K = U diag(l) U', the eigenvalues are l_j / n, and the eigenfunctions extend
    to new points as e_j(x) = sqrt(n) U_j'k(x) / l_j. Both change with the distribution.

    Args:
        kernel: A positive semi-definite kernel.
        X: A sample, or the nodes of a quadrature rule.
        n_components: How many to find. Fewer come back if the rest have eigenvalue 0.
        sample_weight: The rows' shares of the distribution, such as quadrature weights.
        random_state: A seed or a NumPy generator, for the start of the iteration on large data.
        n_jobs: Threads; by default all allowed cores.
        memory_limit: Bytes, or a text such as "500MB".

    Examples:
        >>> from gramian.kernels import RBF
        >>> nodes, weights = np.polynomial.hermite_e.hermegauss(80)  # The standard normal.
        >>> mercer(RBF(1), nodes, 3, sample_weight=weights).eigenvalues.round(4)
        array([0.618 , 0.2361, 0.0902])
    """
    from gramian.solvers.eigen import leading_eigenpairs

    kernel, rows, shares = _weighted_sample(kernel, X, sample_weight)
    count = min(whole("n_components", n_components, 1, 2**31), len(shares))
    roots = np.sqrt(shares)
    with Runtime.from_options(n_jobs, memory_limit) as runtime:
        gram = _Weighted(KernelGram(kernel, rows, None, runtime), roots, roots)
        spectrum = leading_eigenpairs(gram, count, rng=np.random.default_rng(random_state))
    values = spectrum.values
    slack = 1e-6 * np.abs(values).max(initial=0)
    if values.min(initial=0) < -slack or values.sum() > gram.diag().sum() + slack:
        raise ValueError(
            f"{kernel} is not positive semi-definite on these rows, so it has no Mercer "
            "expansion. check_psd gives a witness."
        )
    if not spectrum.converged:
        from sklearn.exceptions import ConvergenceWarning

        message = f"The eigenvalues did not converge in {spectrum.iterations} iterations."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    kept = values > _NEGLIGIBLE * values.max(initial=0)
    if not kept.any():
        raise ValueError(f"{kernel} is 0 on all these rows, so it has no eigenfunctions.")
    values, vectors = values[kept], spectrum.vectors[:, kept]
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
    return Mercer(values, Function(kernel, rows, roots[:, None] * vectors * (signs / values)))


def _weighted_sample(spec: Any, X: Any, sample_weight: Any) -> tuple[Kernel, Rows, Floats]:
    """The resolved kernel, the rows, and their weights as shares that sum to 1."""
    rows = as_rows(X)
    if not rows.shape[0]:
        raise ValueError("X has no rows.")
    kernel = as_kernel(spec).resolve(rows, sample_weight)
    weights = np.ones(rows.shape[0]) if sample_weight is None else np.asarray(sample_weight, float)
    return kernel, rows, weights / weights.sum()


class _Weighted(Gram):
    """diag(rows) K diag(columns)."""

    def __init__(self, source: Gram, rows: Floats, columns: Floats) -> None:
        self.shape, self.symmetric, self.cost = source.shape, source.symmetric, source.cost
        self.runtime, self.arrays = source.runtime, source.arrays
        self._source, self._rows, self._columns = source, rows, columns

    def _tile(self, rows: slice, cols: slice) -> Array:
        tile = self._source._tile(rows, cols) * self._columns[cols]
        tile *= self._rows[rows, None]
        return tile

    def diag(self) -> Floats:
        return self._source.diag() * self._rows**2

    def take(self, rows: Selection, cols: Selection | None = None) -> _Weighted:
        columns = self._columns[rows if cols is None else cols]
        return _Weighted(self._source.take(rows, cols), self._rows[rows], columns)
