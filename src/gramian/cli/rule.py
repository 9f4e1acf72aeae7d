"""The flags of `fit` that turn a ranking into a decision."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.data.cells import level
from gramian.data.target import Target
from gramian.data.words import counted, listed


@dataclass(frozen=True)
class Rule:
    positive: str | None = None
    recall: float | None = None
    precision: float | None = None
    cost: float | None = None

    def __post_init__(self) -> None:
        if len(self.goal) > 1:
            raise ValueError(
                "Give one of --recall, --precision and --cost: each sets the threshold."
            )

    @property
    def goal(self) -> dict[str, float]:
        goals = {"recall": self.recall, "precision": self.precision, "cost": self.cost}
        return {name: value for name, value in goals.items() if value is not None}

    def class_in(self, target: Target) -> Any:
        """The class that --positive names. Ask before the fit, which a mistake would waste."""
        if self.positive is None and not self.goal:
            return None
        classes = np.unique(target.values).tolist()
        if target.task == "regression" or len(classes) != 2:
            has = (
                "is a regression target"
                if target.task == "regression"
                else f"has {counted(len(classes), 'class')}"
            )
            asked = next(iter(self.goal), "positive")
            raise ValueError(
                f"--{asked} is for a target of two classes, and {target.name!r} {has}."
            )
        if self.positive is None:
            return None
        alike = [label for label in classes if level(label) == level(self.positive)]
        if not alike:
            raise ValueError(
                f"--positive {self.positive!r} is not a class of {target.name!r}, which has "
                f"{listed(classes)}."
            )
        return max(alike, key=lambda label: str(label) == self.positive)
