"""How much a model depends on each of the user's columns."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gramian.auto.encoding import Encoder
from gramian.kernels.rows import concatenate
from gramian.kernels.table import Table
from gramian.runtime import Floats

# Altered rows to predict, over all columns, and the range of that for one column.
_PROBES, _FEWEST, _MOST = 4096, 8, 256


def importances(
    predict: Callable[[Table], Floats], encoder: Encoder, rows: Table, rng: np.random.Generator
) -> Floats:
    """Each column's share of the squared change in predictions when it comes from another row."""
    sources: dict[str, list[str]] = {}
    for feature in encoder.features:
        sources.setdefault(feature.source, []).append(feature.name)
    size = int(np.clip(_PROBES // len(sources), _FEWEST, _MOST))
    chosen = np.resize(rng.permutation(len(rows))[:size], size)
    probes, donors = rows[chosen], rows[rng.permutation(chosen)]
    altered = [Table(probes.columns | donors.select(own).columns) for own in sources.values()]
    outputs = predict(concatenate([probes, *altered])).reshape(len(sources) + 1, -1)
    changes = dict(zip(sources, np.square(outputs[1:] - outputs[0]).sum(axis=1), strict=True))
    shares = np.array([changes.get(column.name, 0.0) for column in encoder.columns])
    return np.asarray(shares / (shares.sum() or 1.0))
