"""Compute features from cleaned columns, all those of one view at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.compiler.spans import spans
from gramian.data.features import STRINGS, UNLIMITED, Feature
from gramian.data.table import PackedTable, Table
from gramian.runtime import Floats

# Past this many spreads from the centre, a scaled number grows like a logarithm.
BEND = 3.0
_LARGEST = np.finfo(np.float64).max
_LOOKED_UP = ("level", "share", "code", "order")
_CELLS_AT_ONCE, _FEWEST_AT_ONCE = 2**17, 64

# From the inputs of some features, one to a column, to their values.
Formula = Callable[[Any], Any]


def formula_of(features: Sequence[Feature]) -> Formula:
    """For features of numbers that have one view. NaN in its result stands for 0.

    It is written in NumPy's functions, so that on the tensors of an ONNX graph it writes the graph.
    """
    formula = _unlimited(features)
    if features[0].view == "raw" or all(feature.limits == UNLIMITED for feature in features):
        return formula
    low, high = np.array([feature.limits for feature in features]).T
    return lambda x: formula(np.clip(x, low, high))


def _unlimited(features: Sequence[Feature]) -> Formula:
    view, numbers = features[0].view, list[Any](feature.numbers for feature in features)
    if view == "missing":
        return lambda x: np.isnan(x).astype(float)
    if view in ("rank", "ramp"):
        return lambda x: np.hstack([np.interp(x[:, [at]], *own) for at, own in enumerate(numbers)])
    first, second = np.array(numbers).T
    if view == "raw":
        return lambda x: np.where(np.isnan(x), first, x)
    if view == "cycle":
        return lambda x: np.cos(2 * np.pi * (x / first - second))

    def scores(x: Any) -> Any:
        return np.clip((x - first) / second, -_LARGEST, _LARGEST)

    return scores if view == "vector" else lambda x: BEND * np.arcsinh(scores(x) / BEND)


class Formulas:
    """Features, prepared once so that a few rows take a few array operations.

    Attributes:
        levels: For each category, the number of each level that its features know.
    """

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        numeric = [feature for feature in features if feature.view not in STRINGS]
        self._names = [feature.name for feature in numeric]
        self.levels: dict[str, dict[str | None, int]] = defaultdict(dict)
        self._widths: dict[str, int] = {}
        views: dict[str, dict[int, Feature]] = defaultdict(dict)
        for place, feature in enumerate(numeric):
            views[feature.view][place] = feature
            source = feature.source
            if feature.view in _LOOKED_UP:
                known = self.levels[source]
                for level in feature.levels:
                    known.setdefault(level, len(known))
            else:
                self._widths[source] = max(self._widths.get(source, 0), feature.position + 1)
        self.levels = dict(self.levels)
        starts = dict(zip(self._widths, np.cumsum([0, *self._widths.values()]), strict=False))
        starts |= {source: place for place, source in enumerate(self.levels)}
        self._steps = [
            (
                view in _LOOKED_UP,
                np.array([starts[f.source] + f.position for f in own.values()]),
                (self._lookup if view in _LOOKED_UP else formula_of)(list(own.values())),
                np.array(list(own)),
            )
            for view, own in views.items()
        ]

    def __call__(self, cleaned: Table) -> Table:
        columns, count = cleaned.columns, len(cleaned)
        matrix = np.empty((count, len(self._names)))
        for part in spans(count, max(_FEWEST_AT_ONCE, _CELLS_AT_ONCE // (1 + len(self._names)))):
            inputs = self._numbers(columns, part), self._codes(columns, part)
            # Each feature is written whole, and the block is turned while it is in the cache.
            block = np.empty((len(self._names), part.stop - part.start))
            with np.errstate(over="ignore", invalid="ignore"):
                for looked_up, sources, formula, places in self._steps:
                    block[places] = formula(inputs[looked_up][sources].T).T
            block[np.isnan(block)] = 0.0
            matrix[part] = block.T
        encoded = PackedTable(self._names, matrix)
        if len(self._names) == len(self._features):
            return encoded
        numbers = encoded.columns
        return Table(
            {
                f.name: columns[f.source] if f.view in STRINGS else numbers[f.name]
                for f in self._features
            }
        )

    def _numbers(self, columns: Mapping[str, NDArray[Any]], part: slice) -> Floats:
        pieces = [
            values[None, part] if (values := columns[name]).ndim == 1 else values[part, :width].T
            for name, width in self._widths.items()
        ]
        return np.concatenate(pieces) if pieces else np.empty(0)

    def _codes(self, columns: Mapping[str, NDArray[Any]], part: slice) -> NDArray[np.intp]:
        """A row for each category. An unseen level has the number after the last."""
        codes = chain.from_iterable(
            map(known.get, columns[name][part].tolist(), repeat(len(known)))
            for name, known in self.levels.items()
        )
        return np.fromiter(codes, np.intp).reshape(len(self.levels), part.stop - part.start)

    def _lookup(self, features: Sequence[Feature]) -> Formula:
        """For features of categories that have one view, from their codes."""
        if features[0].view == "level":
            marked = np.array([self.levels[f.source][f.levels[0]] for f in features])
            unseen = np.array([len(self.levels[f.source]) for f in features])
            neither = np.array([0 if f.numbers is None else f.numbers[0] for f in features])
            return lambda codes: np.where(codes == unseen, neither, codes == marked)
        tables = [np.zeros(len(self.levels[f.source]) + 1) for f in features]
        for table, feature in zip(tables, features, strict=True):
            table[[self.levels[feature.source][key] for key in feature.levels]] = feature.numbers
        joined, starts = np.concatenate(tables), np.cumsum([0, *map(len, tables[:-1])])
        return lambda codes: joined[codes + starts]
