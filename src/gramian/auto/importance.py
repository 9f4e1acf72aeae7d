"""How much a model depends on each of the user's columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from gramian.auto.sample import Sample
from gramian.compiler.spans import spans
from gramian.data.features import Feature
from gramian.data.table import Table
from gramian.runtime import Floats

# Altered rows to predict over all columns, and the most for one column.
_PROBES, _HURRIED_PROBES, _MOST_PROBES = 4096, 1024, 256
# Testing every column of a wide table would take time in the square of their number.
_MOST_TESTED = 256


def importances(
    predict: Callable[[Table], Floats], features: Sequence[Feature], sample: Sample
) -> dict[str, float]:
    """Each column's share of the squared change in predictions when it comes from another row."""
    rows, runtime, rng = sample.rows, sample.runtime, sample.rng
    sources: dict[str, list[str]] = {}
    for feature in features:
        sources.setdefault(feature.source, []).append(feature.name)
    probes, donors = (rows[rng.integers(len(rows), size=_MOST_PROBES)] for _ in range(2))
    before = predict(probes).reshape(len(probes), -1)
    blocks = [[name] for name in sources]
    if len(blocks) > _MOST_TESTED:
        ranked = sorted(sources, key=lambda name: -_association(probes, sources[name], before))
        blocks = [[name] for name in ranked[: _MOST_TESTED - 1]] + [ranked[_MOST_TESTED - 1 :]]
    size = min((_HURRIED_PROBES if sample.late else _PROBES) // len(blocks), _MOST_PROBES)
    block_of = {f: place for place, block in enumerate(blocks) for s in block for f in sources[s]}

    changes = []
    for part in spans(
        len(blocks), max(1, min(2**27, runtime.spare // 4) // (8 * size * rows.shape[1]))
    ):
        count, altered = part.stop - part.start, {}
        for name, values in probes.columns.items():
            copies = np.tile(values[:size], (count, 1))
            if 0 <= (place := block_of.get(name, -1) - part.start) < count:
                copies[place] = donors.columns[name][:size]
            altered[name] = copies.ravel()
        after = predict(Table(altered)).reshape(count, size, -1)
        changes += np.square(after - before[:size]).sum(axis=(1, 2)).tolist()
    total = sum(changes) or 1.0
    pairs = zip(blocks, changes, strict=True)
    return {name: change / total / len(block) for block, change in pairs for name in block}


def _association(rows: Table, names: Sequence[str], predictions: Floats) -> float:
    """How strongly the predictions follow any of these features. Strings come first."""
    values = np.array([rows.columns[name] for name in names])
    if values.dtype == object:
        return np.inf
    values -= values.mean(axis=1, keepdims=True)
    spreads = np.linalg.norm(values, axis=1)
    return float((np.linalg.norm(values @ predictions, axis=1) / (spreads + (spreads == 0))).max())
