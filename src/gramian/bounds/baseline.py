"""What a guess that ignores the columns scores, by a certificate's own measure."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gramian.bounds.certificate import Certificate
from gramian.bounds.counting import Counting


class Targets(NamedTuple):
    y: Any
    groups: Any = None
    sample_weight: Any = None

    def counting(self) -> Counting:
        return Counting.of(len(self.y), self.groups, self.sample_weight)


def guessing(certificate: Certificate | None, known: Targets, held: Targets) -> float:
    """The loss on `held` of the commonest class of `known`, or of its median.

    Rows count by group and by weight as they do in the bound, both in choosing the guess and in
    scoring it. The result is NaN if there is no certificate, or if its loss has no such baseline.
    """
    if certificate is None or not len(held.y):
        return math.nan
    if certificate.loss == "auc":
        return 0.5
    if certificate.loss == "balanced_error":
        return 1 - 1 / len(certificate.per_class)
    y, counting = np.asarray(known.y), known.counting()
    if certificate.loss == "absolute_error":
        middle = np.median(y) if counting.plain else counting.quantile(y, 0.5)
        return held.counting().quantile(np.abs(held.y - middle), certificate.coverage or 1)
    if certificate.loss == "error":
        classes, codes = np.unique(y, return_inverse=True)
        commonest = classes[np.bincount(codes, counting.shares()).argmax()]
        return held.counting().mean(np.asarray(held.y) != commonest)
    return math.nan
