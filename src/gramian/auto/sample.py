"""Rows with what is known of each, and those from which an Auto model makes its choices."""

from __future__ import annotations

import copy
from contextlib import ExitStack
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gramian.auto.encoding import Encoder
from gramian.data.table import Table
from gramian.kernels import Kernel
from gramian.runtime import Floats, Indices, Runtime

_LAST_SECONDS = 1.0


@dataclass
class Labelled:
    """Rows and their targets. Indexing selects rows.

    Attributes:
        weights: Positive.
        times: If given, a model is judged on rows that are later than those it is made from.
    """

    rows: Table
    y: NDArray[Any]
    groups: Indices | None = None
    weights: Floats | None = None
    times: Floats | None = None

    def __len__(self) -> int:
        return len(self.y)

    def weights_of(self, rows: Indices) -> Floats | None:
        return None if self.weights is None else self.weights[rows]

    def __getitem__(self, chosen: slice | NDArray[Any]) -> Self:
        part = copy.copy(self)
        for name in ("rows", "y", "groups", "weights", "times"):
            if (values := getattr(self, name)) is not None:
                setattr(part, name, values[chosen])
        return part


@dataclass(kw_only=True)
class Sample(Labelled):
    """Encoded training rows, with what it takes to learn from them. They stand for `total` rows.

    Their weights, if they have any, have a mean of 1.

    Attributes:
        given: The user's kernel, on the features.
        any_rank: Whether the user left the number of landmarks open.
        remote: Whether the last fit is on a cluster.
        deadline: The `time.monotonic()` by which the whole fit should be over.
        given_up: What has been cut short for that, in words.
        scope: What is entered here stays open until the fit ends.
    """

    encoder: Encoder
    given: Kernel | None
    runtime: Runtime
    rng: np.random.Generator
    total: int
    any_rank: bool = False
    remote: bool = False
    deadline: float | None = None
    given_up: list[str] = field(default_factory=list)
    scope: ExitStack = field(default_factory=ExitStack)

    @property
    def late(self) -> bool:
        """Whether time is so short that the remaining steps should do the least that serves."""
        return self.deadline is not None and monotonic() > self.deadline - _LAST_SECONDS
