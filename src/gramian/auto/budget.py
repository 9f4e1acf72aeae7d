"""How an Auto fit shares out its `time_limit`."""

from __future__ import annotations

import math
from collections.abc import Callable
from time import monotonic

from gramian.auto.sample import Sample

# Of the time that is left when each begins. The rest is for the steps that follow.
_SEARCH_SHARE, _SOLVE_SHARE = 0.4, 0.6
# What the last fit takes for a row, however hurried, is set aside first. It may use up the limit,
# but a kernel that is never tuned would waste that fit.
_ROW_SECONDS, _LEAST_SEARCH_SHARE = 2.5e-5, 0.15
# A trial fit has so many rows if one second is left. Its time grows with their square.
_TRIAL_ROWS, _FEWEST_TRIAL_ROWS = 800, 400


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
