"""A few functions in whose span a model is sought: k(landmark, .), or a kernel's own features.

With landmarks, that is the Nystroem method (Williams and Seeger, 2001).
"""

from __future__ import annotations

import bisect
import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gramian.data.rows import Rows
from gramian.gram import DenseGram, Gram, KernelGram, ProjectedGram
from gramian.kernels.base import Kernel
from gramian.runtime import Floats, Indices, Runtime
from gramian.solvers.pivoting import pivoted_cholesky

# Pivots are drawn from this many candidates for each landmark, and from no fewer than so many.
_CANDIDATES_EACH, _FEWEST_CANDIDATES = 4, 2000
_ROWS_FOR_TRACE = 512


@dataclass(eq=False)
class Basis:
    """The span of the kernel at `landmarks`, or of its explicit features if there are none.

    Attributes:
        positions: Of the landmarks, among the rows that they were chosen from.
        lower: The Cholesky factor of the landmarks' Gram matrix.
    """

    kernel: Kernel
    size: int
    landmarks: Rows | None = None
    positions: Indices | None = None
    lower: Floats | None = None
    _prepared: dict[Any, KernelGram] = field(default_factory=dict, init=False)

    def columns(self, runtime: Runtime, single: bool = False) -> KernelGram:
        key = runtime, single
        if key not in self._prepared:
            self._prepared[key] = KernelGram(self.kernel, self.landmarks, None, runtime, single)
        return self._prepared[key]

    def values(self, rows: Rows, runtime: Runtime, single: bool = False) -> Gram:
        """Each function of the basis at each row."""
        if self.landmarks is None:
            return DenseGram(self.kernel._features(rows), runtime)
        return self.columns(runtime, single).beside(rows)

    @functools.cached_property
    def whitening(self) -> Floats:
        """Its columns combine the functions into an orthonormal basis."""
        if self.lower is None:
            return np.eye(self.size)
        return np.ascontiguousarray(Runtime().arrays().invert_lower(self.lower).T)

    def features(self, rows: Rows, runtime: Runtime) -> Gram:
        """The rows' coordinates in that orthonormal basis."""
        values = self.values(rows, runtime)
        return values if self.landmarks is None else ProjectedGram(values, self.whitening)

    def unwhitened(self) -> Basis:
        """A copy that only gives `values`, and so is small enough to send with every pass."""
        light = Basis(self.kernel, self.size, self.landmarks)
        light._prepared = self._prepared
        return light

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": {}}


def landmark_basis(kernel: Kernel, candidates: Rows, rank: int, runtime: Runtime) -> Basis:
    """At most `rank` of the candidates, less those that add nothing to the span of the others."""
    gram = KernelGram(kernel, candidates, None, runtime)
    factor, pivots = pivoted_cholesky(gram, rank, np.random.default_rng(0))
    lower = np.tril(factor[pivots])
    if not len(pivots):  # The kernel is 0 on these rows, so any one of them serves.
        pivots, lower = np.zeros(1, np.intp), np.ones((1, 1))
    return Basis(kernel, len(pivots), candidates[pivots], pivots, lower)


def candidate_count(rank: int, pivoted: bool) -> int:
    return max(_CANDIDATES_EACH * rank, _FEWEST_CANDIDATES) if pivoted else rank


def trace_error(basis: Basis, sample: Rows, size: int, runtime: Runtime) -> float:
    """The share of the trace of `size` rows that the landmarks miss, from a shuffled sample."""
    others = np.delete(np.arange(sample.shape[0]), basis.positions)[-_ROWS_FOR_TRACE:]  # type: ignore[arg-type]
    if not len(others):
        return 0.0
    rows, share = sample[others], 1 - basis.size / size
    diagonal = basis.kernel.diag(rows).mean()
    missed = diagonal - np.square(basis.features(rows, runtime).block()).sum(1).mean()
    trace = share * diagonal + (1 - share) * basis.columns(runtime).diag().mean()
    return max(0.0, float(share * missed / (trace or 1.0)))


def bytes_needed(size: int, runtime: Runtime) -> int:
    """For a basis of this size: its square matrices, and each thread's sums and strips."""
    strips = _FEWEST_CANDIDATES + 3 * runtime.arrays().tile_side * runtime.threads
    return 8 * size * ((6 + 2 * runtime.threads) * size + strips)


def affordable_rank(room: float, runtime: Runtime) -> int:
    """The largest round number of landmarks that fits in `room` bytes; 0 if none does."""
    largest = bisect.bisect(range(1, 10**6), room, key=lambda size: bytes_needed(size, runtime))
    return int(largest - largest % 10 ** max(0, len(str(largest)) - 2))
