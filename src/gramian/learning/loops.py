"""Compiled loops over the lower triangle of a minibatch, for every term of a sum at once.

`columns` has a row for each feature. The first `measured` of them are compared by |x - z|. The
others are labels: a pair of rows comes closer by the feature's rate if both have the same label,
and 0 is no label, so the zeros of one-hot columns cost nothing.

Rows are padded to a multiple of `STRIDE`, which leaves the vectorised loops no remainder. The loops
check nothing.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gramian.compiler.loops import compiled, widest_vectors
from gramian.compiler.scalars import at_least, like

STRIDE = 64
# Smaller values matter to no sum, and their products would be subnormal, which is slow.
_LEAST_EXPONENT = -30.0
# At this rate, rows with different labels are at the least exponent. A higher one would only cost
# the other pairs their digits, since a label's rate is added and then subtracted.
MOST_LABEL_RATE = -2 * _LEAST_EXPONENT


@compiled
def exponents(columns: Any, measured: int, rates: Any, halves: Any, terms: Any) -> None:
    """Turn each term t into minus its distances.

    Those are terms[t] - halves[t, i] - halves[t, j], changed by the columns.
    """
    widest_vectors()
    for i in range(terms.shape[1]):
        width = (i // STRIDE + 1) * STRIDE
        for k in range(len(columns)):
            x, others = columns[k, i], columns[k]
            if k >= measured and x == 0:
                continue
            for t in range(len(terms)):
                rate, row = rates[t, k], terms[t, i]
                if rate and k < measured:
                    for j in range(width):
                        row[j] -= rate * abs(x - others[j])
                elif rate:
                    for j in range(width):
                        row[j] += rate * like(x, x == others[j])
        for t in range(len(terms)):
            half, row = halves[t, i], terms[t, i]
            for j in range(width):
                distance = at_least(half - row[j] + halves[t, j], 0)
                row[j] = at_least(-distance, _LEAST_EXPONENT)
            row[i] = 0


@compiled
def add_up(weights: Any, terms: Any, out: Any) -> None:
    """Multiply each term by its weight, clear its upper triangle, and add it to `out`."""
    widest_vectors()
    for i in range(len(out)):
        width = (i // STRIDE + 1) * STRIDE
        for t in range(len(terms)):
            weight, row = weights[t], terms[t, i]
            for j in range(i + 1):
                row[j] *= weight
                out[i, j] += row[j]
            for j in range(np.uint64(i + 1), np.uint64(width)):
                row[j] = 0


@functools.partial(compiled, reorder_sums=True)
def contract(
    columns: Any, measured: int, rates: Any, weights: Any, terms: Any, sums: Any, out: Any
) -> None:
    """Multiply the terms by `weights`, and add up their derivatives by the rates in `out`.

    sums[t, i] gains row i and column i of term t.
    """
    widest_vectors()
    for i in range(len(weights)):
        width = (i // STRIDE + 1) * STRIDE
        for t in range(len(terms)):
            row, total = terms[t, i], like(weights[0, 0], 0)
            for j in range(i + 1):
                row[j] *= weights[i, j]
                total += row[j]
            for j in range(width):
                sums[t, j] += row[j]
            sums[t, i] += total
        for k in range(len(columns)):
            x, others = columns[k, i], columns[k]
            if k >= measured and x == 0:
                continue
            for t in range(len(terms)):
                row, total = terms[t, i], like(x, 0)
                if rates[t, k] and k < measured:
                    for j in range(width):
                        total -= row[j] * abs(x - others[j])
                elif rates[t, k]:
                    for j in range(width):
                        total += row[j] * like(x, x == others[j])
                out[t, k] += total
