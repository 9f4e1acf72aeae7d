"""How an Auto fit shares out its `time_limit` and its `memory_limit`."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from time import monotonic

from gramian.auto.encoding import Encoder
from gramian.auto.sample import Labelled, Sample
from gramian.data.features import STRINGS
from gramian.fitting.footprint import SAMPLE
from gramian.runtime import Runtime

# Of the time that is left when each begins. The rest is for the steps that follow.
_SEARCH_SHARE, _SOLVE_SHARE = 0.4, 0.6
# What the last fit takes for a row, however hurried, is set aside first. It may use up the limit,
# but a kernel that is never tuned would waste that fit.
_ROW_SECONDS, _LEAST_SEARCH_SHARE = 2.5e-5, 0.15
# A trial fit has so many rows if one second is left. Its time grows with their square.
_TRIAL_ROWS, _FEWEST_TRIAL_ROWS = 800, 400
# A row's cleaned cells are there once in the table and once in its part. Its positions, weight and
# target come on top.
_CELL_BYTES, _ROW_BYTES = 16, 96
_FEATURE_BYTES = 1500
# For a character of text, and for its patterns, which stay counted throughout in the sampled rows.
_CHARACTER_BYTES, _PATTERN_BYTES = 4, 44
# The most encoded rows that are copied: for the search, by trial fits and for the error bars, and
# as the landmarks of those and the background. Then how many copies there are at once.
_SAMPLED_ROWS, COPIED_ROWS, _KEPT_ROWS = 16_000, 4000, 256
_TRIAL_COPIES, _KEPT_COPIES = 4, 4
# Of every further row in an exact fit: in the sample, in the model, and prepared from each.
EXACT_COPIES = 4
# With less than this, the solvers could afford too few landmarks to be of use.
_LEAST_ROOM = 4 * 2**20


def sentences(sample: Sample) -> tuple[str, ...]:
    """One, if anything has been given up."""
    listed = "; ".join(dict.fromkeys(sample.given_up))
    return (f"For time_limit, {listed}.",) if listed else ()


def skips(sample: Sample, step: str) -> bool:
    """Whether it is too late for this step, which is then noted."""
    if late := sample.late:
        sample.given_up.append(f"{step} was skipped")
    return late


def seconds_left(sample: Sample) -> float:
    return math.inf if sample.deadline is None else max(0.0, sample.deadline - monotonic())


def search_allowance(sample: Sample) -> Callable[[], float] | None:
    def seconds() -> float:
        left, closing = seconds_left(sample), _ROW_SECONDS * sample.total
        return max(_LEAST_SEARCH_SHARE * left, _SEARCH_SHARE * (left - closing))

    return None if sample.deadline is None else seconds


def trial_rows(sample: Sample) -> float:
    return max(_FEWEST_TRIAL_ROWS, _TRIAL_ROWS * math.sqrt(seconds_left(sample)))


def solve_seconds(sample: Sample) -> float:
    return _SOLVE_SHARE * seconds_left(sample)


def require_readable(rows: int, columns: int, runtime: Runtime) -> None:
    runtime.require(_table_bytes(rows, columns), f"Reading {rows:,} rows of {columns:,} columns")


def reserved(
    encoder: Encoder, near: Labelled, held: int, runtime: Runtime
) -> AbstractContextManager[None]:
    """Refuse the fit, or keep its share from the solvers. Held-out rows count only by number."""
    count, width = len(near), len(encoder.features)
    copied = count + min(count, _SAMPLED_ROWS)
    copied += _TRIAL_COPIES * min(count, COPIED_ROWS) + _KEPT_COPIES * min(count, _KEPT_ROWS)
    texts = (near.rows.column(c.name) for c in encoder.columns if c.kind in STRINGS)
    each = _CHARACTER_BYTES + _PATTERN_BYTES * min(1, _SAMPLED_ROWS / count)
    size = (
        _table_bytes(count + held, len(encoder.needed))
        + width * (_FEATURE_BYTES + 8 * copied)
        + round(each * sum(sum(map(len, cells)) for cells in texts))
    )
    # The last solver would ask for its own two copies only after the search.
    solving = _LEAST_ROOM + 2 * 8 * width * min(count, SAMPLE)
    runtime.require(size + solving, f"A fit on {count:,} rows of {width:,} features")
    return runtime.holding(size)


def _table_bytes(rows: int, columns: int) -> int:
    return rows * (_ROW_BYTES + _CELL_BYTES * columns)
