"""The memory that a fit with landmarks needs, and so the rank that a refusal can offer."""

from __future__ import annotations

import contextlib

import scipy.sparse as sp

from gramian.data.rows import Rows
from gramian.solvers.basis import affordable_rank, bytes_needed
from gramian.solvers.shards import Shards

# A fit with landmarks takes its bandwidth from a sample of at least this many rows.
SAMPLE = 20_000
# For each landmark and function: its coefficient, and the solver's copies.
_COEFFICIENT_BYTES = 64


class Footprint:
    """For a fit that holds `views` sets of landmarks, and `row_bytes` for every row.

    It solves for so many `functions` at once.
    """

    def __init__(self, shards: Shards, views: int, row_bytes: int, functions: int = 1) -> None:
        self._runtime, self._size, self._views = shards.runtime, shards.size, views
        self._functions = functions
        self._fixed = 0.0
        if type(shards) is Shards:  # On a cluster, the workers hold the rows.
            sample = prepared_bytes(shards.whole.rows) * min(1, SAMPLE / shards.size)
            self._fixed = row_bytes * shards.size + sample

    def require(self, rank: int) -> None:
        job = f"A fit with rank={rank} on {self._size:,} rows"
        self._runtime.require(self._needed(rank), job, self.remedy())

    def remedy(self) -> str:
        """The end of a refusal's sentence; empty if no rank fits."""
        room = (self._runtime.spare - self._fixed) / self._views**2
        rank = min(affordable_rank(room, self._runtime), self._size)
        # Coefficients take room too, and under the smallest limits tiles take more than is left.
        while rank:
            with contextlib.suppress(MemoryError):
                self._runtime.require(self._needed(rank), "")
                return f", or pass rank={rank}, which fits"
            rank = rank * 3 // 4
        return ""

    def _needed(self, rank: int) -> float:
        coefficients = _COEFFICIENT_BYTES * rank * self._functions
        return self._fixed + coefficients + bytes_needed(self._views * rank, self._runtime)


def prepared_bytes(rows: Rows) -> int:
    """Roughly what the rows take once prepared for a kernel, and once more in the model."""
    cells = 2 * rows.nnz if sp.issparse(rows) else rows.shape[0] * (*rows.shape, 1)[1]
    return 16 * int(cells)
