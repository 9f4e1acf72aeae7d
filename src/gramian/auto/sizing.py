"""Whether a fit is exact or uses landmarks."""

from __future__ import annotations

from typing import Any

from gramian.auto.memory import COPIED_ROWS, EXACT_COPIES
from gramian.estimators.base import MOST_LANDMARKS
from gramian.runtime import Runtime
from gramian.runtime.arguments import whole
from gramian.solvers import basis
from gramian.solvers.ridge import dual

MOST_EXACT_ROWS = 50_000
_LANDMARKS = 4000
# Landmarks cannot follow the detail that a sample much larger than this many for each would show.
_ROWS_FOR_LANDMARK, _SMALLEST_SAMPLE = 4, 2000


def choose_rank(
    rank: Any, shape: tuple[int, int], outputs: int, runtime: Runtime, on_cluster: bool = False
) -> tuple[int | None, str]:
    """The number of landmarks or None, for encoded rows of this shape, and a sentence about it."""
    count, width = shape
    if not (isinstance(rank, str) and rank == "auto"):
        if rank is None:
            return None, f"An exact fit on {count:,} rows, as asked."
        rank = min(whole('rank, unless it is "auto" or None,', rank, 1, MOST_LANDMARKS), count)
        return rank, f"A low-rank fit on {count:,} rows with up to {rank:,} landmarks, as asked."
    if on_cluster:
        rank = int(max(1, min(_LANDMARKS, count, basis.affordable_rank(runtime.spare, runtime))))
        return rank, f"A low-rank fit on {count:,} rows of a cluster with up to {rank:,} landmarks."
    copies = 8 * width * EXACT_COPIES * max(0, count - COPIED_ROWS)
    fits = dual.bytes_needed(count, outputs) + copies <= runtime.spare
    if fits and count <= MOST_EXACT_ROWS:
        return None, f"An exact fit on {count:,} rows."
    room = runtime.spare - 8 * count * (outputs + 4)
    rank = int(max(1, min(_LANDMARKS, count, basis.affordable_rank(room, runtime))))
    reason = "memory_limit" if count <= MOST_EXACT_ROWS else f"{MOST_EXACT_ROWS:,} rows"
    return rank, (
        f"A low-rank fit on {count:,} rows with up to {rank:,} landmarks, since an exact one "
        f"would go beyond {reason}."
    )


def sample_size(rank: int | None) -> int:
    """The most rows to learn the kernel from."""
    wanted = MOST_EXACT_ROWS if rank is None else _ROWS_FOR_LANDMARK * rank
    return min(MOST_EXACT_ROWS, max(wanted, _SMALLEST_SAMPLE))
