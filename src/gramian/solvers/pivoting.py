"""Randomly pivoted Cholesky: a thin factor F with F @ F.T close to a Gram matrix.

It is the blocked form of Chen, Epperly, Tropp and Webber, "Randomly pivoted Cholesky" (2022).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.linalg

from gramian.compiler.spans import spans
from gramian.gram import Gram
from gramian.runtime import Floats, Indices

# A row whose residual is below this share of its k(x, x) lies in the span of the pivots.
_EXHAUSTED = 1e-11
# A residual below this share of -k(x, x) is more than rounding.
_NEGATIVE = 1e-4
_BLOCK = 128
# Of the rows drawn together, those are passed over that the others explain down to this share.
_REDUNDANT = 0.02


class Indefinite(ValueError):
    """The Gram matrix has a negative eigenvalue, and the method needs it not to."""

    def __init__(self) -> None:
        super().__init__(
            "The kernel is not positive semi-definite on these rows, and this fit needs that. "
            "Choose a kernel such as RBF; check_psd(kernel, X) shows the fault."
        )


class PivotedFactor(NamedTuple):
    """`features[pivots]` is the lower Cholesky factor of the pivots' own Gram matrix."""

    features: Floats
    pivots: Indices


def pivoted_cholesky(
    gram: Gram, rank: int, rng: np.random.Generator, exhausted: float = _EXHAUSTED
) -> PivotedFactor:
    """At most `rank` pivots, drawn in blocks in proportion to what is left of the diagonal."""
    size, runtime = gram.shape[0], gram.runtime
    diagonal = gram.diag()
    left, floor = diagonal.copy(), exhausted * np.abs(diagonal)
    features = np.empty((size, min(rank, size)))
    pivots = np.empty(0, np.intp)
    with runtime.progress("Choosing landmarks") as report:
        while True:
            if (left < -_NEGATIVE * np.abs(diagonal)).any():
                raise Indefinite
            open_rows, done = np.flatnonzero(left > floor), len(pivots)
            if done == features.shape[1] or not len(open_rows):
                return PivotedFactor(features[:, :done], pivots)
            # Exponential clocks give a weighted draw without replacement.
            clocks = rng.exponential(size=len(open_rows)) / left[open_rows]
            drawn = open_rows[np.argsort(clocks)[: min(_BLOCK, features.shape[1] - done)]]
            known = features[drawn, :done]
            block = gram.block(drawn, drawn) - known @ known.T
            # The tilt breaks ties by the order of drawing. Rounding would differ between devices.
            scale = np.sqrt(left[drawn]) * (1 + 1e-6 * np.arange(len(drawn)))
            factor, order, count, _ = scipy.linalg.lapack.dpstrf(
                block / np.outer(scale, scale), tol=_REDUNDANT, lower=True
            )
            if count == 0:  # Rounding alone had kept these rows open.
                left[drawn] = 0
                continue
            kept = order[:count] - 1
            lower = np.tril(factor[:count, :count]) * scale[kept, None]
            left -= _extend(gram, features, done, drawn[kept], lower)
            left[drawn[kept]] = 0
            pivots = np.r_[pivots, drawn[kept]]
            report(len(pivots) / features.shape[1])


def _extend(gram: Gram, features: Floats, done: int, new: Indices, lower: Floats) -> Floats:
    """Write the columns of the new pivots, and return what they explain of the diagonal."""
    solve = np.ascontiguousarray(gram.runtime.arrays().invert_lower(lower).T)
    known, cross = features[new, :done].T, gram.take(slice(None), new)

    def extend(rows: slice) -> Floats:
        columns = (cross.tile(rows, slice(0, len(new))) - features[rows, :done] @ known) @ solve
        features[rows, done : done + len(new)] = columns
        explained: Floats = np.einsum("ij,ij->i", columns, columns)
        return explained

    return np.concatenate(gram.runtime.map(extend, spans(len(features), 1024)))
