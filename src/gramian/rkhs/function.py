"""A member of a kernel's Hilbert space. Every model predicts through one."""

from __future__ import annotations

import dataclasses
import functools
import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from gramian.compiler.spans import spans
from gramian.data.rows import MatrixRows, Rows, as_rows, concatenate, owned, with_names
from gramian.data.table import Table
from gramian.gram import KernelGram
from gramian.gram.centres import Centres
from gramian.kernels.base import Kernel
from gramian.kernels.custom import Precomputed
from gramian.kernels.notation.spec import as_kernel
from gramian.runtime import Floats, Runtime

# The most that one batch of prepared rows and of their outputs takes, however many rows there are.
_BATCH_BYTES = 2**25


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    """f(x) = sum_i coef[i] k(centers[i], x) + intercept.

    Call it on rows, add and subtract functions of one kernel, and scale them. The intercept lies
    outside the Hilbert space: `inner` and `norm` leave it out.

    Attributes:
        kernel: The kernel, with any "auto" resolved on the centres.
        centers: Rows of any kind that the kernel reads.
        coef: One number for each centre, or one column of them for each output.
        intercept: A number, or one for each output.
        weights: The same function over `kernel.features`, where a fit found it in that form.
        single: Whether a fit confirmed that float32 tiles evaluate it within its tolerance.

    Examples:
        >>> from gramian.kernels import RBF
        >>> f = Function(RBF(1), [0, 2], [1, -1])
        >>> at_half = Function(RBF(1), [0.5], [1])
        >>> round(f.inner(at_half), 6), f([0.5]).round(6)
        (0.557844, array([0.557844]))
    """

    kernel: Kernel
    centers: Rows
    coef: Any
    intercept: Any = 0.0
    _: KW_ONLY
    weights: Floats | None = None
    single: bool = False

    # Makes NumPy scalars defer to our operators.
    __array_ufunc__: ClassVar[None] = None

    def __post_init__(self) -> None:
        centers = owned(as_rows(self.centers))
        if sp.issparse(self.coef):
            coef = sp.csr_array(self.coef, dtype=np.float64, copy=True)
        else:
            coef = np.array(self.coef, dtype=np.float64)
        if coef.ndim not in (1, 2) or coef.shape[0] != self._coef_count(centers):
            raise ValueError(
                f"coef has shape {coef.shape}, but there are {centers.shape[0]} centers. Give one "
                "number, or one row of numbers, for each."
            )
        intercept = np.array(self.intercept, dtype=np.float64)
        if intercept.shape not in ((), coef.shape[1:]):
            raise ValueError(f"intercept has shape {intercept.shape}, but coef has {coef.shape}.")
        values = coef.data if sp.issparse(coef) else coef
        if not (np.isfinite(values).all() and np.isfinite(intercept).all()):
            raise ValueError("A function's coef and intercept must be finite.")
        kernel = as_kernel(self.kernel)._resolve(centers, None)
        if self.weights is not None:
            expected = (kernel._feature_count(centers), *coef.shape[1:])
            if np.shape(self.weights) != expected:
                raise ValueError(f"weights has shape {np.shape(self.weights)}, not {expected}.")
        self.__dict__.update(
            kernel=kernel,
            centers=centers,
            coef=coef,
            intercept=intercept if intercept.ndim else float(intercept),
        )

    def _coef_count(self, centers: Rows) -> int:
        return int(centers.shape[0])

    def __call__(self, X: Any, runtime: Runtime | None = None) -> Floats:
        """The values at these rows: one for each row, or one column for each output."""
        runtime, rows = runtime or Runtime(), self._readable(X)
        out = np.empty((rows.shape[0], *self.coef.shape[1:]))
        width = (*rows.shape, 1)[1] if self.weights is None else len(self.weights)
        # Sparse rows stay so, unless the kernel's features are dense.
        if sparse := sp.issparse(rows) and (
            self.weights is None or self.kernel._sparse_features(rows[:0]) is not None
        ):
            width = min(width, 512 + 20 * rows.nnz // max(1, rows.shape[0]))
        features = self.kernel._sparse_features if sparse else self.kernel._features
        row_bytes = 24 * (width + (*self.coef.shape, 1)[1] + 2)
        batches = spans(len(out), max(64, min(_BATCH_BYTES, runtime.spare // 2) // row_bytes))
        with runtime, runtime.progress("Predicting") as report:
            if self.weights is None:
                product = self._prepared.product(len(out), runtime)
            for batch in batches:
                part = rows[batch] if len(batches) > 1 else rows
                if self.weights is None:
                    out[batch] = product(part, self.coef)
                else:
                    out[batch] = features(part) @ self.weights
                report(batch.stop / len(out))
        out += self.intercept
        if not np.isfinite(out).all():
            raise ValueError(f"{self.kernel} overflows on these rows. Scale the columns down.")
        return out

    @functools.cached_property
    def _prepared(self) -> Centres:
        return Centres(self.kernel, self.centers, self.single)

    def __getstate__(self) -> dict[str, Any]:
        # Prepared centres hold addresses in this process.
        return {name: value for name, value in vars(self).items() if name != "_prepared"}

    def _readable(self, X: Any) -> Rows:
        rows = as_rows(X)
        if isinstance(self.kernel, Precomputed) and not isinstance(rows, MatrixRows):
            return MatrixRows(np.asarray(X, dtype=np.float64), np.arange(rows.shape[0]))
        widths = (*rows.shape, 1)[1], (*self.centers.shape, 1)[1]
        if widths[0] != widths[1] and not (
            isinstance(rows, Table) and isinstance(self.centers, Table)
        ):
            raise ValueError(f"X has {widths[0]} columns, but the centers have {widths[1]}.")
        if not isinstance(self.centers, Table):
            return rows
        names = self.centers.names
        return rows if isinstance(rows, Table) and rows.names == names else with_names(rows, names)

    def inner(self, other: Function) -> Any:
        """The inner product in the Hilbert space; a matrix if there are several outputs."""
        self._require_same_space(other)
        if self.weights is not None and other.weights is not None:
            product = self.weights.T @ other.weights
        else:
            columns = None if other is self else other.centers
            product = self.coef.T @ KernelGram(self.kernel, self.centers, columns).matmul(
                other.coef
            )
        return product if np.ndim(product) else float(product)

    def norm(self) -> Any:
        """sqrt(coef' K coef); one for each output if there are several."""
        squares = self.inner(self)
        squares = np.diagonal(squares) if np.ndim(squares) else squares
        if self.kernel.psd != "proven":
            reach = abs(self.coef).T @ np.sqrt(np.abs(self.kernel.diag(self.centers)))
            if np.any(squares < -1e-10 * reach**2):
                raise ValueError(
                    f"{self.kernel} is not positive semi-definite, so this function has no norm."
                )
        norms = np.sqrt(np.maximum(squares, 0))
        return norms if np.ndim(norms) else float(norms)

    def _require_same_space(self, other: Function) -> None:
        if not isinstance(other, Function) or other.kernel != self.kernel:
            theirs = other.kernel if isinstance(other, Function) else repr(other)
            raise ValueError(f"Both functions need one kernel, but got {self.kernel} and {theirs}.")

    def __add__(self, other: Function | float) -> Function:
        if isinstance(other, numbers.Real):
            return dataclasses.replace(self, intercept=self.intercept + other)
        if not isinstance(other, Function):
            return NotImplemented
        self._require_same_space(other)
        if self.coef.shape[1:] != other.coef.shape[1:]:
            raise ValueError("The functions have different numbers of outputs.")
        weights = None
        if self.weights is not None and other.weights is not None:
            weights = self.weights + other.weights
        return Function(
            self.kernel,
            concatenate([self.centers, other.centers]),
            concatenate([self.coef, other.coef]),
            self.intercept + other.intercept,
            weights=weights,
        )

    __radd__ = __add__

    def __mul__(self, factor: float) -> Function:
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        return dataclasses.replace(
            self,
            coef=self.coef * factor,
            intercept=self.intercept * factor,
            weights=None if self.weights is None else self.weights * float(factor),
        )

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Function:
        return self * (1 / divisor)

    def __neg__(self) -> Function:
        return self * -1

    def __sub__(self, other: Function | float) -> Function:
        return self + -other

    def __rsub__(self, other: float) -> Function:
        return -self + other

    def __repr__(self) -> str:
        outputs = f", {self.coef.shape[1]} outputs" if self.coef.ndim == 2 else ""
        return f"<Function of {self.kernel}: {self.coef.shape[0]:,} centers{outputs}>"
