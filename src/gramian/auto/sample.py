"""The training rows from which an Auto model makes its choices."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.auto.encoding import Encoder
from gramian.data.table import Table
from gramian.kernels import Kernel
from gramian.runtime import Floats, Indices, Runtime


@dataclass
class Sample:
    """Encoded training rows, with what it takes to learn from them. They stand for `total` rows.

    Attributes:
        given: The user's kernel, on the features.
        weights: Positive, with a mean of 1.
        times: If given, a choice is judged on rows that are later than those it is made from.
    """

    encoder: Encoder
    given: Kernel | None
    rows: Table
    y: NDArray[Any]
    groups: Indices | None
    runtime: Runtime
    rng: np.random.Generator
    total: int
    weights: Floats | None = None
    times: Floats | None = None

    def __getitem__(self, chosen: NDArray[Any]) -> Sample:
        part = copy.copy(self)
        for name in ("rows", "y", "groups", "weights", "times"):
            if (values := getattr(self, name)) is not None:
                setattr(part, name, values[chosen])
        return part
