"""Say in words whether a kernel's bandwidth suits the rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gramian.data.rows import as_rows
from gramian.gram import KernelGram
from gramian.kernels.notation.spec import as_kernel

_PROBES, _OTHERS = 200, 5000
# Below this similarity to the nearest row, neighbours no longer inform a prediction.
_ISOLATED = 0.05
# Above this typical similarity, rows differ by less than any usual penalty.
_ALIKE = 0.99


@dataclass(frozen=True)
class Diagnosis:
    """What the Gram matrix looks like. It prints as a sentence.

    Attributes:
        verdict: "identity" (overfits), "constant" (underfits) or "fine".
        nearest: The median similarity k(x, z) / sqrt(k(x, x) k(z, z)) of a row to its nearest
            different row.
        typical: The mean similarity of two rows.
    """

    verdict: Literal["identity", "constant", "fine"]
    nearest: float
    typical: float

    def __str__(self) -> str:
        if self.verdict == "identity":
            return (
                "The Gram matrix is nearly the identity: a row's similarity to its nearest "
                f"neighbour is only {self.nearest:.2g}. A model will overfit: it memorises the "
                "training rows and predicts a constant elsewhere. Use a longer lengthscale."
            )
        if self.verdict == "constant":
            return (
                "The Gram matrix is nearly constant: the similarity of two rows is "
                f"{self.typical:.4f} on average. A model will underfit unless its penalty is very "
                "small. Use a shorter lengthscale."
            )
        return (
            f"The bandwidth suits the rows: similarity is {self.nearest:.2f} to the nearest "
            f"neighbour and {self.typical:.2f} on average."
        )


def diagnose(kernel: Any, X: Any, alpha: float | None = None) -> Diagnosis:
    """Whether the Gram matrix is nearly the identity or nearly constant, from a sample of X.

    Args:
        kernel: A kernel or its text.
        X: The rows.
        alpha: The ridge penalty, if known. A nearly constant matrix is fine if what varies in it
            still outweighs the penalty.

    Examples:
        >>> from gramian.kernels import RBF
        >>> [diagnose(RBF(width), range(50)).verdict for width in (0.1, 5, 5000)]
        ['identity', 'fine', 'constant']
    """
    rows = as_rows(X)
    count = rows.shape[0]
    if count < 2:
        raise ValueError("A diagnosis compares rows, so it takes at least two.")
    sample = rows[np.random.default_rng(0).permutation(count)[:_OTHERS]]
    kernel = as_kernel(kernel).resolve(rows)
    gram = KernelGram(kernel.normalized(), sample)
    similarities = gram.block(slice(_PROBES), slice(None))
    np.fill_diagonal(similarities, np.nan)
    typical = float(np.nanmean(similarities))
    # Copies of a row say nothing about the bandwidth, unless copies are all that new rows will be.
    different = np.where(similarities < 1 - 1e-9, np.abs(similarities), 0).max(axis=1)
    copied = np.mean(np.nanmax(similarities, axis=1) >= 1 - 1e-9) > 0.9
    nearest = 1.0 if copied else float(np.median(different))
    varying = count * (1 - typical) * kernel.diag(sample[:_PROBES]).mean()
    if typical > _ALIKE and (alpha is None or varying < alpha):
        return Diagnosis("constant", nearest, typical)
    return Diagnosis("identity" if nearest < _ISOLATED else "fine", nearest, typical)
