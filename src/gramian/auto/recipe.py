"""Everything that is learned before the final solve. A sample of the rows is enough for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.auto.encoding import STANDARD, Encoder
from gramian.kernels import Kernel, Laplacian, Matern
from gramian.kernels.algebra import Sum
from gramian.kernels.table import Table
from gramian.learning.learn import Search
from gramian.learning.parameters import Parameters
from gramian.runtime import Floats, Runtime


@dataclass(frozen=True, eq=False)
class Recipe:
    """Ridge regression with `kernel` and `alpha`, on the rows that `encoder` makes."""

    encoder: Encoder
    kernel: Kernel
    alpha: float


def learn_recipe(
    table: Table, targets: Floats, start: Kernel | None, runtime: Runtime, rng: Any
) -> Recipe:
    encoder = Encoder.fit(table)
    rows = encoder.transform(table)
    numeric = encoder.names(("rank", *STANDARD))
    terms = encoder.string_kernels()
    if numeric:
        width = len(numeric)
        terms += [
            Matern([2 * width**0.5] * width).on(numeric),
            Laplacian([2.0 * width] * width).on(numeric),
        ]
    kernel = encoder.kernel_for(start).resolve(rows) if start else Sum.of(*terms)
    targets = (targets - targets.mean(axis=0)) / (targets.std() or 1.0)
    search = Search(Parameters(kernel), rows, targets, "leave_one_out", None, runtime)
    return Recipe(encoder, *search.run(min(len(rows), 512), 100, rng))
