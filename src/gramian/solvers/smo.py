"""Sequential minimal optimisation on one stored block of the quadratic program in `qp`.

The passes over the block have no branches, so that they vectorise. Each finds its best index as
the maximum of integers that hold a value's leading bits above the index.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.runtime.loops import compiled, formula, widest_vectors
from gramian.runtime.scalars import at_least, bits_of_single, like

LARGEST_BLOCK = 2048
_INDEX = LARGEST_BLOCK - 1
# The slope in a direction that a bound forbids.
BLOCKED = 1e30


@compiled
def _offsets(coef: Any, lower: Any, upper: Any, epsilon: Any) -> Any:
    """What the residual must be changed by to give the slopes for rising and for falling."""
    rising = (epsilon if coef < 0 else -epsilon) if coef < upper else -BLOCKED
    falling = (-epsilon if coef > 0 else epsilon) if coef > lower else BLOCKED
    return rising, falling


@compiled
def slopes(residual: Any, coef: Any, lower: Any, upper: Any, epsilon: float, out: Any) -> None:
    """out[0] is what raising each coefficient gains, and out[1] what lowering it loses."""
    for k in range(len(coef)):
        rising, falling = _offsets(coef[k], lower[k], upper[k], epsilon)
        out[0, k] = residual[k] + rising
        out[1, k] = residual[k] + falling


@compiled
def combine_rows(K: Any, factors: Any) -> Any:
    """factors @ K in float64, skipping the rows whose factor is 0."""
    widest_vectors()
    out = np.zeros(K.shape[1])
    for i in range(len(factors)):
        if factors[i] != 0:
            for k in range(len(out)):
                out[k] += factors[i] * K[i, k]
    return out


@formula
def _ranked(bits: Any, index: Any) -> Any:
    return np.int32((bits & ~_INDEX) | np.int32(index))


@compiled
def smo(
    K: Any,
    work: Any,
    coef: Any,
    lower: Any,
    upper: Any,
    edges: Any,
    epsilon: float,
    unit: float,
    target: float,
    max_steps: int,
) -> int:
    """Move pairs of one group until no pair's slopes differ by more than `target`.

    `work` has the dtype of K, and five rows; the first is the residual. It, `epsilon` and `target`
    are in multiples of `unit`, and the residual is centred, so that a few bits tell slopes apart.
    """
    widest_vectors()
    residual, rising, falling, diagonal, tops = work[0], work[1], work[2], work[3], work[4]
    largest = 1e-18
    for k in range(len(coef)):
        rising[k], falling[k] = _offsets(coef[k], lower[k], upper[k], epsilon)
        diagonal[k] = K[k, k]
        largest = max(largest, abs(K[k, k]))
    least_curvature = like(residual[0], 1e-12 * largest)
    groups = len(edges) - 1
    i = j = group = steps = settled = 0
    move = like(residual[0], 0)
    while steps < max_steps and settled < groups:
        for g in range(groups):
            best = np.int32(-(2**31))
            for k in range(edges[g], edges[g + 1]):
                residual[k] -= move * (K[i, k] - K[j, k])
                bits = bits_of_single(np.float32(residual[k] + rising[k]))
                best = max(best, _ranked(bits ^ ((bits >> 31) & (2**31 - 1)), k))
            tops[g] = best & _INDEX
        group = (group + 1) % groups
        i = int(tops[group])
        top, own = residual[i] + rising[i], diagonal[i]
        best = widest = np.int32(0)
        for k in range(edges[group], edges[group + 1]):
            gap = at_least(top - residual[k] - falling[k], 0)
            curvature = at_least(own + diagonal[k] - K[i, k] - K[i, k], least_curvature)
            gain = np.float32(gap * gap) / np.float32(curvature)
            best = max(best, _ranked(bits_of_single(gain), k))
            widest = max(widest, bits_of_single(np.float32(gap)))
        if widest <= bits_of_single(np.float32(target)):
            move = like(move, 0)
            settled += 1
            continue
        j = int(best & _INDEX)
        curvature = at_least(own + diagonal[j] - K[i, j] - K[i, j], least_curvature)
        # A coefficient stops at 0 on its way through, since its slope changes there.
        ceiling = 0.0 if epsilon > 0 and coef[i] < 0 else upper[i]
        floor = 0.0 if epsilon > 0 and coef[j] > 0 else lower[j]
        room_i, room_j = ceiling - coef[i], coef[j] - floor
        step = min(unit * (top - residual[j] - falling[j]) / curvature, min(room_i, room_j))
        # A coefficient that rounding left beside its bound would pass for free, and pin the bias.
        reach = step + 1e-14 * (abs(coef[i]) + abs(coef[j]) + step)
        coef[i] = ceiling if reach >= room_i else coef[i] + step
        coef[j] = floor if reach >= room_j else coef[j] - step
        rising[i], falling[i] = _offsets(coef[i], lower[i], upper[i], epsilon)
        rising[j], falling[j] = _offsets(coef[j], lower[j], upper[j], epsilon)
        move = like(move, step / unit)
        steps += 1
        settled = 0
    return steps
