"""How an Auto fit shares out its `time_limit` and its `memory_limit`."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import ExitStack
from time import monotonic

from gramian.auto.sample import Labelled
from gramian.data.features import STRINGS
from gramian.fitting.footprint import SAMPLE
from gramian.kernels.structured.tables import Encoder
from gramian.runtime import Runtime
from gramian.runtime.arguments import positive

# Of the time that is left when each begins. The rest is for the steps that follow.
_SEARCH_SHARE, _SOLVE_SHARE = 0.4, 0.6
# What the last fit takes for a row, however hurried, is set aside first. It may use up the limit,
# but a kernel that is never tuned would waste that fit.
_ROW_SECONDS, _LEAST_SEARCH_SHARE = 2.5e-5, 0.15
_LAST_SECONDS = 1.0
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


class Budget(ExitStack):
    """The time and the memory of one fit. What it enters is held until the fit ends.

    Attributes:
        given_up: What has been cut short for the time, in words.
    """

    def __init__(self, runtime: Runtime, time_limit: float | None = None) -> None:
        super().__init__()
        self.runtime = runtime
        self.given_up: list[str] = []
        seconds = math.inf if time_limit is None else positive("time_limit", time_limit)
        self._deadline = monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._deadline - monotonic())

    @property
    def late(self) -> bool:
        """Whether time is so short that the remaining steps should do the least that serves."""
        return self.seconds_left < _LAST_SECONDS

    @property
    def trial_rows(self) -> float:
        return max(_FEWEST_TRIAL_ROWS, _TRIAL_ROWS * math.sqrt(self.seconds_left))

    @property
    def solve_seconds(self) -> float:
        return _SOLVE_SHARE * self.seconds_left

    def search_allowance(self, rows: int) -> Callable[[], float] | None:
        """What tells the search its seconds, if the last fit has so many rows."""

        def seconds() -> float:
            left = self.seconds_left
            return max(_LEAST_SEARCH_SHARE * left, _SEARCH_SHARE * (left - _ROW_SECONDS * rows))

        return seconds if math.isfinite(self._deadline) else None

    def give_up(self, what: str) -> None:
        if what not in self.given_up:
            self.given_up.append(what)

    def skips(self, step: str) -> bool:
        """Whether it is too late for this step, which is then noted."""
        if late := self.late:
            self.give_up(f"{step} was skipped")
        return late

    def reserve(self, encoder: Encoder, local: Labelled, held: int) -> None:
        """Refuse the fit, or keep its memory from the solvers. `held` rows are held out."""
        count, width = len(local), len(encoder.features)
        copied = count + min(count, _SAMPLED_ROWS)
        copied += _TRIAL_COPIES * min(count, COPIED_ROWS) + _KEPT_COPIES * min(count, _KEPT_ROWS)
        texts = (local.rows.column(c.name) for c in encoder.columns if c.kind in STRINGS)
        each = _CHARACTER_BYTES + _PATTERN_BYTES * min(1, _SAMPLED_ROWS / count)
        size = (
            _table_bytes(count + held, len(encoder.needed))
            + width * (_FEATURE_BYTES + 8 * copied)
            + round(each * sum(sum(map(len, cells)) for cells in texts))
        )
        # The last solver would ask for its own two copies only after the search.
        solving = _LEAST_ROOM + 2 * 8 * width * min(count, SAMPLE)
        self.runtime.require(size + solving, f"A fit on {count:,} rows of {width:,} features")
        self.enter_context(self.runtime.holding(size))


def require_readable(rows: int, columns: int, runtime: Runtime) -> None:
    runtime.require(_table_bytes(rows, columns), f"Reading {rows:,} rows of {columns:,} columns")


def _table_bytes(rows: int, columns: int) -> int:
    return rows * (_ROW_BYTES + _CELL_BYTES * columns)
