"""What an Auto model depends on. A column's features are always changed together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.auto.budget import Budget
from gramian.auto.sample import Sample
from gramian.compiler.spans import spans
from gramian.data.columns import Column, read_columns
from gramian.data.features import STRINGS, Feature
from gramian.data.frames import as_column, source_of
from gramian.data.parsing.dates import moments_of
from gramian.data.rows import object_array
from gramian.data.table import Table, find_column
from gramian.explanation import EffectCurve, effect_curve
from gramian.explanation.background import BACKGROUND_ROWS, representatives
from gramian.explanation.subject import (
    MOST_LEVELS,
    Matrix,
    Subject,
    as_matrix,
    as_table,
    thinned,
    typical_numbers,
)
from gramian.runtime import Floats

_WITHOUT_CURVES = (*STRINGS, "vector")
# Altered rows to predict over all columns, and the most for one column.
_PROBES, _HURRIED_PROBES, _MOST_PROBES = 4096, 1024, 256
# Testing every column of a wide table would take time in the square of their number.
_MOST_TESTED = 256


def typical_rows(encoded: Table) -> Table:
    """What a model keeps to be explained against, since its landmarks favour the unusual."""
    rows = thinned(encoded)
    typical: Table = rows[representatives(as_matrix(rows), BACKGROUND_ROWS)]
    return typical


def leading_curves(model: Any, count: int) -> list[EffectCurve]:
    """Those of the most important columns that have one."""
    ranked = sorted(zip(-model.feature_importances_, model.columns_.items(), strict=True))
    names = [name for share, (name, kind) in ranked if share and kind not in _WITHOUT_CURVES]
    return [effect_curve(model, name) for name in names[:count]]


class AutoSubject(Subject):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._encoder, self._centers = model.encoder_, model.estimator_.function_.centers
        self.columns = tuple(column.name for column in self._encoder.columns)
        features = {feature.name: feature for feature in self._encoder.features}
        self._features: list[Feature] = [features[name] for name in self._centers.names]
        places = {name: place for place, name in enumerate(self.columns)}
        self.owners = np.array([places[feature.source] for feature in self._features])

    def read(self, X: Any) -> tuple[Matrix, Matrix]:
        encoder, who = self._encoder, type(self.model).__name__
        named = hasattr(self.model, "feature_names_in_")
        cleaned = encoder.read(X, named, who)
        raw = source_of(X, encoder.columns, encoder.needed, named, who)[1](slice(None)).columns
        data = np.full((len(cleaned), len(self.columns)), None)
        for place, column in enumerate(encoder.columns):
            if column.used:
                data[:, place] = _in_own_units(column, cleaned.columns[column.name])
            if column.kind in ("category", "boolean"):
                spelt = raw[find_column(column.name, raw)].tolist()
                for row in np.flatnonzero(data[:, place] != None):  # noqa: E711
                    data[row, place] = spelt[row] if type(spelt[row]) is bool else str(spelt[row])
        return as_matrix(encoder.encode(cleaned).select(self._centers.names)), data

    def stored(self) -> Matrix:
        return as_matrix(thinned(self.model._background).select(self._centers.names))

    def answers(self, matrix: Matrix) -> Floats:
        scores = self.model._scores(as_table(matrix, self._centers))
        if not self.labels:
            return np.asarray(self.model._scale.backward(scores))
        shares = np.zeros((len(scores), len(self.model.classes_)))
        shares[:, self.model._trained] = scores
        return shares

    def varied(self, column: int, grid: Any, background: Matrix) -> tuple[NDArray[Any], Matrix]:
        own = self._encoder.columns[column]
        places = np.flatnonzero(self.owners == column)
        features = [feature for feature in self._encoder.features if feature.source == own.name]
        if grid is not None:
            cleaned = read_columns(Table({own.name: as_column(own.name, grid)}), [own])
            values = cleaned.columns[own.name]
        elif own.kind in _WITHOUT_CURVES:
            raise ValueError(f"{own.name!r} is a {own.kind}. Give a grid of the values to compare.")
        elif own.kind == "category":
            values = object_array(_levels(features))
        else:
            seen = {self._features[place].view: background[:, place] for place in places}
            values = typical_numbers(_numbers(features, seen))
        names = [self._features[place].name for place in places]
        encoded = self._encoder.only(names).encode(Table({own.name: values})).select(names)
        shown = moments_of(values) if own.kind == "date" else _in_own_units(own, values)
        return shown, as_matrix(encoded)


def _levels(features: list[Feature]) -> list[str | None]:
    """The commonest, in their own order if they have one."""
    levels = list(dict.fromkeys(level for feature in features for level in feature.levels))
    order = {
        level: place
        for feature in features
        if feature.view == "order" and feature.numbers is not None
        for level, place in zip(feature.levels, feature.numbers, strict=True)
    }
    return sorted(levels[:MOST_LEVELS], key=lambda level: order.get(level, np.inf))


def _numbers(features: list[Feature], seen: dict[Any, NDArray[Any]]) -> Floats:
    """A column's values, found again from whichever of its features the rows have."""
    numbers: dict[str, Any] = {feature.view: feature.numbers for feature in features}
    centre, spread = numbers["raw"]
    if "raw" in seen:
        return seen["raw"].astype(np.float64)
    if "rank" in seen and "scaled" not in seen:
        values = np.interp(seen["rank"].astype(np.float64), *numbers["rank"][::-1])
    elif "scaled" in seen:
        centre, spread = numbers["scaled"]
        values = centre + 3 * spread * np.sinh(seen["scaled"].astype(np.float64) / 3)
    else:
        values = centre + spread * np.linspace(-2, 2, 100)
    return np.asarray(values.round(9 - int(np.floor(np.log10(spread)))))


def _in_own_units(column: Column, cleaned: NDArray[Any]) -> NDArray[Any]:
    if column.kind == "vector":
        return object_array(list(cleaned))
    if column.kind == "category":
        return object_array([level and column.spelt(level) for level in cleaned.tolist()])
    if column.kind not in ("boolean", "date", "time"):
        return cleaned
    shown, known = np.full(len(cleaned), None), ~np.isnan(cleaned)
    if column.kind == "boolean":
        shown[known] = (cleaned[known] > 0).tolist()
    else:
        moments = np.datetime_as_string(moments_of(cleaned[known]), "s").tolist()
        texts = [text.removesuffix("T00:00:00").replace("T", " ") for text in moments]
        shown[known] = texts if column.kind == "date" else [text[11:16] for text in moments]
    return shown


def importances(
    predict: Callable[[Table], Floats], features: Sequence[Feature], sample: Sample, budget: Budget
) -> dict[str, float]:
    """Each column's share of the squared change in predictions when it comes from another row."""
    rows, runtime, rng = sample.rows, budget.runtime, sample.rng
    sources: dict[str, list[str]] = {}
    for feature in features:
        sources.setdefault(feature.source, []).append(feature.name)
    probes, donors = (rows[rng.integers(len(rows), size=_MOST_PROBES)] for _ in range(2))
    before = predict(probes).reshape(len(probes), -1)
    blocks = [[name] for name in sources]
    if len(blocks) > _MOST_TESTED:
        ranked = sorted(sources, key=lambda name: -_association(probes, sources[name], before))
        blocks = [[name] for name in ranked[: _MOST_TESTED - 1]] + [ranked[_MOST_TESTED - 1 :]]
    size = min((_HURRIED_PROBES if budget.late else _PROBES) // len(blocks), _MOST_PROBES)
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
