"""Classes: finding them, weighing them, and turning them into targets and back."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.class_weight import compute_class_weight

from gramian.runtime import Floats
from gramian.solvers.shards import Batch, Shards

# More classes are taken for a mistake, such as a column of identifiers or prices.
MOST_CLASSES = 1000


def classes_of(shards: Shards, row_bytes: int = 8) -> tuple[NDArray[Any], Floats]:
    """The sorted labels, and the total weight of each.

    The fit will hold `row_bytes` for every row and class.
    """
    labels, weights = map(np.concatenate, zip(*shards.each(_label_weights), strict=True))
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y has only 1 class, {classes.tolist()[0]!r}, among the rows whose weight is not 0. "
            "A classifier needs at least two classes; OneClassSVM learns from one."
        )
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. If these are "
            "quantities, use a regressor."
        )
    if type(shards) is Shards:
        job = f"A fit to {len(classes):,} classes on {shards.size:,} rows"
        shards.runtime.require(row_bytes * shards.size * len(classes), job)
    return classes, np.bincount(codes, weights).astype(np.float64)


def _label_weights(batch: Batch) -> tuple[NDArray[Any], Floats]:
    targets = batch.targets
    # NumPy sorts objects one comparison at a time, so it gets each only once.
    labels = np.unique(np.array([*set(targets)], object) if targets.dtype == object else targets)
    return labels, np.bincount(labels.searchsorted(targets), batch.weights).astype(np.float64)


def class_factors(class_weight: Any, classes: NDArray[Any], totals: Floats) -> Floats:
    """What each class's weights are multiplied by."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        balanced: Floats = totals.mean() / totals
        return balanced
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be a dict or 'balanced', not {class_weight!r}.")
    factors: Floats = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(factors).all() and (factors > 0).all()):
        raise ValueError("class_weight must be above 0. To ignore a class, leave its rows out.")
    return factors


def encode_classes(batch: Batch, classes: NDArray[Any], table: Floats, factors: Floats) -> Batch:
    """Each label is replaced by its row of `table`, and its weight is multiplied by its factor."""
    codes = classes.searchsorted(batch.targets)
    return dataclasses.replace(batch, targets=table[codes], weights=batch.weights * factors[codes])


def best_class(scores: Floats, classes: NDArray[Any]) -> NDArray[Any]:
    best: NDArray[Any] = classes[scores.argmax(1) if scores.ndim == 2 else 1 * (scores > 0)]
    return best
