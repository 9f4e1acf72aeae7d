"""The Gram matrix that support vector machines are solved on, and the functions that they find."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian.compiler.spans import spans
from gramian.fitting.training import Training
from gramian.gram import DenseGram, Gram, KernelGram, LowRankGram, ProjectedGram
from gramian.gram.sparse import sparse_weights
from gramian.gram.streamed import StreamedGram
from gramian.rkhs import Function
from gramian.runtime import Floats, Indices
from gramian.solvers.svm.block import LARGEST_BLOCK
from gramian.solvers.svm.formulations import Dual
from gramian.solvers.svm.qp import COSTLY, ROUNDING_SHARE, checked_rows

# Up to this many rows, checking float32 would cost more than it saves.
_DOUBLE_ROWS = 500
# A matrix may be stored if no problem has more rows than this: larger problems visit too small a
# share of their entries.
_STORED_ROWS = 8192
# Rows whose column of the matrix takes longer than this are costly to prepare again in float64.
_COPY_NANOSECONDS = 2000
# The solver's vectors, at all levels of shrinking.
BYTES_PER_ROW = 400
_PAIRS_AT_ONCE = 64


class Solution(NamedTuple):
    """The SVMs of one model.

    Attributes:
        coef: A row for each of the rows in `support`, and a column for each SVM if several.
        attributes: The fitted attributes that depend on the kind of SVM.
    """

    duals: Sequence[Dual]
    support: Indices
    coef: Any
    attributes: dict[str, Any]

    @property
    def intercept(self) -> Floats:
        return np.reshape([dual.intercept for dual in self.duals], self.coef.shape[1:])

    @property
    def single(self) -> bool:
        """Whether float32 tiles were seen to evaluate every SVM within its tolerance."""
        return all(dual.rounding <= ROUNDING_SHARE for dual in self.duals)


class Space:
    """The exact Gram matrix of the training rows, or that of their features in a basis.

    Attributes:
        largest: The most rows that one problem has.
        entry_error: As in `Stopping`.
    """

    def __init__(self, training: Training, codes: Indices | None = None, fits: int = 1) -> None:
        """It serves so many fits, each of which has a problem for each pair of class `codes`."""
        training = training.iterating()
        self.training, self._basis = training, training.basis()
        rows, runtime, size = training.shards.whole.rows, training.runtime, training.shards.size
        counts = np.array([size]) if codes is None else np.bincount(codes)
        self.largest, self.entry_error = int(np.sort(counts)[-2:].sum()), math.inf
        self._room = runtime.memory // 3 - BYTES_PER_ROW * size
        self._features = self._features_of_rows()
        self.gram: Gram
        self._computed: Gram
        if self._features is not None:
            self.gram = self._computed = LowRankGram(self._features)
            return
        if training.sparse:
            self.gram = self._computed = training.sparse
            return
        self.gram = KernelGram(training.kernel, rows, None, runtime, size > _DOUBLE_ROWS)
        self._computed = self.gram
        if self._is_worth_storing(fits, len(counts) > 2):
            # With each class in one stretch, a pair of them reads no more of a row than it needs.
            order = np.arange(size) if codes is None else np.argsort(codes, kind="stable")
            # A search reaches a large C, where the usual rounding would send it to float64.
            self.gram = DenseGram.of(self.gram.take(order), fits > 1).take(order.argsort())
        # On a few rows, this spares a check in float64 for each problem, or a copy of all rows.
        if self.gram.arrays.single and (
            len(counts) > 2 or self._computed.cost * size > _COPY_NANOSECONDS
        ):
            some = checked_rows(size)
            exact = training.kernel(rows[some])
            self.entry_error = float(np.abs(self.gram.take(some).block() - exact).max())

    def _features_of_rows(self) -> Gram | None:
        training, basis = self.training, self._basis
        rows, runtime, size = training.shards.whole.rows, training.runtime, training.shards.size
        if basis is not None and basis.landmarks is not None:
            values = StreamedGram(basis.columns(runtime), rows, np.arange(size))
            features = ProjectedGram(values, basis.whitening)
            return DenseGram.of(features) if 8 * size * basis.size <= self._room else features
        training.require(2 * BYTES_PER_ROW * size, "An exact SVM")
        if basis is not None and size > LARGEST_BLOCK and 16 * size * basis.size <= self._room:
            return basis.features(rows, runtime)
        return None

    def _is_worth_storing(self, fits: int, many_pairs: bool) -> bool:
        size = self.gram.shape[0]
        if self.gram.arrays.dtype.itemsize * size**2 > self._room:
            return False
        if self.gram.cost > COSTLY:
            return fits > 1 or self.largest <= _STORED_ROWS
        return size <= (_STORED_ROWS if fits > 1 else LARGEST_BLOCK * many_pairs)

    @property
    def is_stored(self) -> bool:
        return isinstance(self.gram, DenseGram) or isinstance(self._features, DenseGram)

    def fits_twice(self) -> bool:
        """Whether another like it may be held at the same time."""
        width = 0 if not self.is_stored else (self._features or self.gram).shape[1]
        return 16 * self.gram.shape[0] * width <= self._room

    def values(self, rows: Indices, solutions: Sequence[Solution]) -> Iterator[Floats]:
        """Each solution's function at these training rows."""
        gram = self.gram if self._computed.cost > COSTLY else self._computed
        if not all(solution.single for solution in solutions):
            gram = gram.in_double()
        if solutions[0].coef.ndim == 2:
            for one in solutions:
                coef = one.coef if self._features is None else one.coef.toarray()
                yield gram.take(rows, one.support).matmul(coef) + one.intercept
            return
        coef = np.zeros((gram.shape[0], len(solutions)))
        for column, one in zip(coef.T, solutions, strict=True):
            column[one.support] = one.coef
        used = np.union1d(np.flatnonzero(coef.any(1)), 0)
        for values, one in zip(gram.take(rows, used).matmul(coef[used]).T, solutions, strict=True):
            yield values + one.intercept

    def function(self, solution: Solution) -> Function:
        kernel, rows, basis = self.training.kernel, self.training.shards.whole.rows, self._basis
        support, coef, intercept = solution.support, solution.coef, solution.intercept
        if not len(support):  # A function needs a centre, to know the form of its rows.
            support, coef = np.zeros(1, np.intp), np.zeros((1, *coef.shape[1:]))
        if basis is None or self._features is None:
            centres, single = rows[support], solution.single
            weights = sparse_weights(kernel, centres, coef) if self.training.sparse else None
            return Function(kernel, centres, coef, intercept, weights=weights, single=single)
        features = self._features.take(support, slice(None))
        if sp.issparse(coef):  # Dense columns for all pairs of classes might not fit.
            parts = (coef[:, pairs].toarray() for pairs in spans(coef.shape[1], _PAIRS_AT_ONCE))
            weights = np.hstack([features.rmatmul(part) for part in parts])
        else:
            weights = features.rmatmul(coef)
        if basis.landmarks is None:
            return Function(kernel, rows[support], coef, intercept, weights=weights)
        return Function(kernel, basis.landmarks, basis.whitening @ weights, intercept)
