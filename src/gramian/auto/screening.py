"""The columns of a wide table that `time_limit` leaves time for."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gramian.auto.budget import Budget
from gramian.auto.sample import Sample
from gramian.data.rows import dense_numbers

# The steps that pass over every feature of every row take a small part of a second for so many.
_CELLS_IN_SECOND = 1e6
_FEWEST_KEPT = 200


def screened(sample: Sample, classes: bool, budget: Budget) -> Sample:
    """Without the numbers that follow the target least, if there is no time for them all.

    Categories, text and vectors stay, and so does everything if the time is given.
    """
    encoder = sample.encoder
    in_blocks = {name for block in encoder.blocks for name in block}
    numbers = [f for f in encoder.features if f.view == "scaled" and f.name not in in_blocks]
    affordable = _CELLS_IN_SECOND * budget.seconds_left / sample.total
    count = int(max(_FEWEST_KEPT, len(numbers) * min(1, affordable / len(encoder.features))))
    if count >= len(numbers) or sample.times is not None:
        return sample

    distinct, ranks = np.unique(sample.y, return_inverse=True)
    targets = np.eye(len(distinct))[ranks] if classes else ranks[:, None]
    values = dense_numbers(sample.rows.select(feature.name for feature in numbers))
    spreads = values.std(axis=0)
    strengths = np.linalg.norm(values.T @ (targets - targets.mean(axis=0)), axis=1)
    weakest = np.argsort(-strengths / (spreads + (spreads == 0)), kind="stable")[count:]
    dropped = {numbers[place].source for place in weakest}
    names = [feature.name for feature in encoder.features if feature.source not in dropped]
    budget.give_up(
        f"of {len(numbers):,} columns of numbers, only the {count:,} that correlate most with the "
        "target were used"
    )
    return replace(sample, rows=sample.rows.select(names), encoder=encoder.only(names))
