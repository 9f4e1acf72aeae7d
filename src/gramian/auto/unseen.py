"""What an `AutoClassifier` keeps of rows that it has not seen, and the sets that they give."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.bounds import conformal_radius
from gramian.bounds.counting import Counting
from gramian.bounds.scoring import some
from gramian.data.cautions import warn
from gramian.data.hashing import Hashes
from gramian.runtime import Floats, Indices


@dataclass(frozen=True, eq=False)
class Unseen:
    """Labelled rows, without their columns.

    Attributes:
        codes: Each label's position in `classes_`, or -1 if the model was not trained on it.
        probabilities: A column for each class that it was trained on, if there are two.
        notes: What `certify` noticed about the rows.
        digests: Their hashes, by which a threshold that they chose knows them again.
    """

    codes: Indices
    probabilities: Floats | None
    groups: Indices | None
    weights: Floats | None
    notes: tuple[str, ...] = ()
    digests: Hashes | None = None

    def counting(self) -> Counting:
        return Counting.of(len(self.codes), self.groups, self.weights)


def least_probability(misfits: Floats, groups: Indices | None, coverage: float) -> float:
    """What a class's probability must reach, for the sets to cover enough rows.

    A misfit is minus the true class's probability, and infinite if no set can hold that class.
    """
    radius = conformal_radius(misfits, coverage, groups=groups)
    if np.isinf(radius):
        enough = np.isfinite(conformal_radius(np.zeros(len(misfits)), coverage, groups=groups))
        lost = Counting.of(len(misfits), groups).mean(np.isinf(misfits))
        warn(
            f"coverage={coverage} is out of reach: {lost:.1%} of the held-out rows have a label "
            "that the model was never trained on, and no set holds those. The sets rule out no "
            f"other class, and cover about {1 - lost:.0%}. Lower coverage, or merge rare classes."
            if lost and (enough or lost > 1 - coverage)
            else f"Too few rows were held out for coverage={coverage}, so nothing is ruled out. "
            "Lower coverage, or raise holdout."
        )
    return -radius


def least_probabilities(
    misfits: Floats, held: Unseen, labels: dict[int, Any], coverage: float
) -> Floats:
    """The same for each class, from its own rows. `labels` has the classes by their codes."""
    radii = []
    for code in labels:
        own = held.codes == code
        groups = None if held.groups is None else held.groups[own]
        radii.append(conformal_radius(misfits[own], coverage, groups=groups))
    if short := [label for label, r in zip(labels.values(), radii, strict=True) if np.isinf(r)]:
        needed = int(np.ceil(coverage / (1 - coverage) - 1e-9))
        warn(
            f"Too few rows of {some(short)} were held out for coverage={coverage}, so every set "
            f"has {'it' if len(short) == 1 else 'them'}. It takes {needed:,} "
            f"{'rows' if held.groups is None else 'groups'} for each class. Lower coverage, or "
            "raise holdout."
        )
    if lost := int((held.codes < 0).sum()):
        warn(
            f"Coverage is out of reach for labels that the model was never trained on, as in "
            f"{lost:,} of the {len(held.codes):,} held-out rows: no set holds those."
        )
    return -np.array(radii)
