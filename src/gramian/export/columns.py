"""An Auto model's columns as ONNX inputs, and its features as a graph. See `Feature`."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gramian.data.cells import MISSING, levels_of
from gramian.data.columns import Column
from gramian.data.features import Feature
from gramian.data.formulas import Formulas, formula_of
from gramian.data.rows import dense_numbers
from gramian.data.table import Table
from gramian.export.graph import Graph, Value, side_by_side

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dt\d\d:")


def column_input(graph: Graph, column: Column) -> Value:
    example = (
        np.array([[""]], object) if column.kind == "category" else np.zeros((1, column.width or 1))
    )
    return Value(graph, column.name, example)


def encoded(
    features: Sequence[Feature], columns: Sequence[Column], inputs: Sequence[Value]
) -> Value:
    """A matrix with a column for each feature."""
    of_source, of_view = defaultdict(list), defaultdict(list)
    for feature in features:
        of_source[feature.source].append(feature)
    blocks: list[tuple[list[Feature], Value]] = []
    numbers, starts, width = [], {}, 0
    for column, cells in zip(columns, inputs, strict=True):
        own = of_source[column.name]
        if column.kind == "category":
            blocks.append((own, _of_category(own, column, cells)))
            continue
        numbers.append(_with_missing(column, cells))
        starts[column.name], width = width, width + cells.shape[1]
        for feature in own:
            of_view[feature.view].append(feature)
    matrix = side_by_side(numbers) if numbers else inputs[0]
    # All features of a view share their nodes, since a wide table has thousands.
    for own in of_view.values():
        x: Any = matrix.take([starts[feature.source] + feature.position for feature in own], 1)
        # Not every runtime lets NaN through Min and Max, so its value is worked out here.
        formula = formula_of(own)
        if_missing = np.nan_to_num(formula(np.full(x.shape, np.nan)))
        blocks.append((own, np.where(np.isnan(x), if_missing, formula(x))))
    places = {f.name: place for place, f in enumerate(f for own, _ in blocks for f in own)}
    return side_by_side([block for _, block in blocks]).take([places[f.name] for f in features], 1)


def _with_missing(column: Column, x: Any) -> Any:
    for word in column.gaps:
        with contextlib.suppress(ValueError):
            x = np.where(np.equal(x, float(word.replace(",", "."))), np.nan, x)
    return x


def _of_category(features: list[Feature], column: Column, cells: Value) -> Value:
    """A row of a table for each level, and a last one of zeros for the levels never seen."""
    levels = dict.fromkeys([None, *(level for feature in features for level in feature.levels)])
    places = {level: place for place, level in enumerate(levels)}
    cells_of_each = np.array([*levels, object()], object)
    table = dense_numbers(Formulas(features)(Table({column.name: cells_of_each})))

    texts = list(_spellings(column, [level for level in levels if level]))
    read = levels_of(np.array(texts, object), column.literal_set).tolist()
    read += [None] * len(column.gaps)
    # A day of a data frame prints with a space before its time.
    days = [level for level in levels if level and _TIMESTAMP.match(level)]
    read += days
    texts += [*column.gaps, *(day.replace("t", " ", 1) for day in days)]
    # The "C" locale, which every machine has, lowers only the letters of ASCII.
    keys = {
        text.encode("utf-8", "replace").lower(): places.get(level, len(places))
        for text, level in zip(texts, read, strict=True)
    }
    graph = cells.graph
    lowered = graph.node(
        "StringNormalizer", cells.reshape(-1), example=[""], case_change_action="LOWER", locale="C"
    )
    lookup = {"keys_strings": list(keys), "values_int64s": list(keys.values())}
    rows = graph.node(
        "LabelEncoder",
        lowered,
        example=[0],
        domain="ai.onnx.ml",
        default_int64=len(places),
        **lookup,
    )
    return graph.constant(table).take(rows, 0)


def _spellings(column: Column, levels: list[str]) -> Iterator[str]:
    """ONNX can only look a string up, so it is told of each that the model is likely to meet."""
    for text in [*sorted(MISSING), *levels]:
        yield from (text, text.upper(), text.title(), text.capitalize(), f" {text}", f"{text} ")
    # Whole codes are floats in a data frame's column that has a missing value.
    yield from (f"{level}.0" for level in levels if level.lstrip("-").isdigit())
    yield from column.spellings
