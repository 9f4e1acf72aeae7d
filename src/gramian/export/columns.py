"""An Auto model's columns as ONNX inputs, and its features as a graph. See `Feature`."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from gramian.data.columns import Column
from gramian.data.encoder import TableEncoder
from gramian.data.features import Feature
from gramian.data.formulas import Formulas, formula_of
from gramian.data.rows import dense_numbers
from gramian.data.table import Table
from gramian.export.graph import Graph, Value, require_finite, side_by_side
from gramian.export.levels import level_numbers


def column_input(graph: Graph, column: Column) -> Value:
    if column.kind in ("text", "sequence"):
        raise ValueError(
            f"This model cannot be exported: it reads the {column.kind} in {column.name!r} "
            "with a string kernel, which ONNX lacks. Fit it without that column."
        )
    example = (
        np.array([[""]], object) if column.kind == "category" else np.zeros((1, column.width or 1))
    )
    return Value(graph, column.name, example)


def encoded(
    encoder: TableEncoder,
    features: Sequence[Feature],
    columns: Sequence[Column],
    inputs: Sequence[Value],
) -> tuple[Value, list[Value]]:
    """A matrix with a column for each feature, and for each category which rows are unknown."""
    known, unknown = Formulas(encoder.features).levels, []
    of_source, of_view = defaultdict(list), defaultdict(list)
    for feature in features:
        of_source[feature.source].append(feature)
    blocks: list[tuple[list[Feature], Value]] = []
    numbers, starts, width = [], {}, 0
    for column, cells in zip(columns, inputs, strict=True):
        own = of_source[column.name]
        if column.kind == "category":
            block, unseen = _of_category(own, column, known[column.name], cells)
            blocks.append((own, block))
            unknown.append(unseen)
            continue
        numbers.append(with_missing(column, cells))
        starts[column.name], width = width, width + cells.shape[1]
        for feature in own:
            of_view[feature.view].append(feature)
    matrix = require_finite(side_by_side(numbers), may_be_missing=True) if numbers else inputs[0]
    # All features of a view share their nodes, since a wide table has thousands.
    for own in of_view.values():
        x: Any = matrix.take([starts[feature.source] + feature.position for feature in own], 1)
        # Not every runtime lets NaN through Min and Max, so its value is worked out here.
        formula = formula_of(own)
        if_missing = np.nan_to_num(formula(np.full(x.shape, np.nan)))
        blocks.append((own, np.where(np.isnan(x), if_missing, formula(x))))
    places = {f.name: place for place, f in enumerate(f for own, _ in blocks for f in own)}
    whole = side_by_side([block for _, block in blocks])
    return whole.take([places[f.name] for f in features], 1), unknown


def with_missing(column: Column, x: Any) -> Any:
    for word in column.na:
        with contextlib.suppress(ValueError):
            x = np.where(np.equal(x, float(word.replace(",", "."))), np.nan, x)
    return x


def _of_category(features: list[Feature], column: Column, known: Any, cells: Value) -> Any:
    """The features, from a table with a row for each level; and whether a level is unknown."""
    levels = dict.fromkeys([None, *known])
    cells_of_each = np.array([object(), *levels], object)
    table = dense_numbers(Formulas(features)(Table({column.name: cells_of_each})))
    rows = level_numbers(column, {level: n for n, level in enumerate(levels, 1)}, cells)
    return cells.graph.constant(table).take(rows, 0), np.equal(rows, 0)
