"""Reading what the commands are given: tables, targets, kernels and models."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.cli.run import Run
from gramian.data.cells import EMPTY, Cells, fold, levels_of, literal_spellings
from gramian.data.columns import Column, parsed
from gramian.data.faults import CellErrors
from gramian.data.origin import Reading, ReadOptions
from gramian.data.readers.tables import flagged, read_cells, read_table
from gramian.data.table import Table, find_column
from gramian.data.target import Target, too_many_classes
from gramian.data.words import counted, file_name, flag, kinds_of, listed
from gramian.files.models import describe, load
from gramian.kernels import Kernel
from gramian.kernels.notation.spec import as_kernel
from gramian.kernels.structured.tables import Encoder
from gramian.runtime import Indices


def read_options(run: Run, codes: Sequence[str | None] = ()) -> ReadOptions:
    """The reading flags, with `codes` as further columns that are text whatever they look like."""
    given = {field.name: run.flags.get(field.name) for field in dataclasses.fields(ReadOptions)}
    given["category"] = [*(given["category"] or ()), *filter(None, codes)]
    return ReadOptions(**{name: value for name, value in given.items() if value is not None})


@contextlib.contextmanager
def about(source: Path) -> Iterator[None]:
    """Put the file's name before a complaint about its content."""
    try:
        yield
    except CellErrors:
        raise  # They know their file.
    except ValueError as error:
        raise ValueError(f"{file_name(source)}: {error}") from None


def read(
    run: Run,
    source: Path,
    codes: Sequence[str | None] = (),
    predictor: Predictor | None = None,
    **which: Any,
) -> Table:
    """A whole table, or what a `predictor` reads of it. `which` is as in `read_table`."""
    options = predictor.options(run, codes) if predictor else read_options(run, codes)
    which |= {"columns": predictor.columns} if predictor else {}
    with run.status(f"Reading {file_name(source)}"), about(source):
        return read_table(source, options, **which)


def read_several(run: Run, sources: Sequence[Path], drop: Sequence[str]) -> list[Table]:
    """Whole tables, each with its numbers and dates read as it writes them.

    A column that a flag names need be in only one of them.
    """
    options, raws, tables = read_options(run), {}, {}
    with run.status("Reading"):
        for source in dict.fromkeys(sources):
            with about(source):
                raws[source] = read_cells(source, Reading(options))
        everywhere = {fold(name): name for raw in raws.values() for name in raw.names}
        for name in (*drop, *options.category):
            find_column(name, everywhere.values())
        for source, raw in raws.items():
            here = set(map(fold, raw.names))
            dropped, codes = ([n for n in ns if fold(n) in here] for ns in (drop, options.category))
            with about(source):
                tables[source] = parsed(flagged(raw, dropped, codes))
    return [tables[source] for source in sources]


def without(table: Table, *names: str | None) -> Table:
    """The other columns, of which there must be some."""
    others = table.without(filter(None, names))
    if not others.names:
        raise ValueError(
            "No column is left to learn from. If the file has more, check --drop and --separator."
        )
    return others


def learnable(target: Target) -> Target:
    """The target, unless its classes leave nothing to learn."""
    if target.task == "classification":
        classes = np.unique(target.values)
        if len(classes) == 1:
            raise ValueError(
                f"{target.name!r} is {listed(classes)} in every row that has it.{_if_class(target)}"
            )
        if crowded := too_many_classes(repr(target.name), len(classes), len(target.values)):
            raise ValueError(crowded)
    return target


def rows_with(target: Target, table: Table) -> Table:
    """The rows that have a target. The others are counted aloud."""
    warn_of_left_out(int((~target.present).sum()), target)
    return table[target.present]


def warn_of_left_out(rows: int, target: Target) -> None:
    if rows:
        message = f"Left out {counted(rows, 'row')} with no {target.name!r}.{_if_class(target)}"
        warnings.warn(message, stacklevel=2)


def _if_class(target: Target) -> str:
    if not target.missing_words:
        return ""
    return f" If {listed(target.missing_words)} is a class, use {flag('category', target.name)}."


def groups_in(table: Table, name: str | None) -> NDArray[Any] | None:
    if name is None:
        return None
    values = table.columns[find_column(name, table.columns)]
    literal = literal_spellings(Cells.of(name, values, EMPTY), declared=False)
    groups = levels_of(values, frozenset(literal) & {"na"})  # It may be Namibia.
    if missing := sum(group is None for group in groups):
        raise ValueError(
            f"--group {name!r} is empty in {counted(missing, 'row')}. Give each a group."
        )
    return groups


def sample(run: Run, rows: int, most: int) -> Indices:
    """Rows in an order that --seed fixes."""
    return np.random.default_rng(run.seed).permutation(rows)[:most]


def kernel_from(text: str | None) -> Kernel | None:
    if text == "precomputed":
        raise ValueError("A precomputed kernel works only in Python. Give one such as 'RBF()'.")
    return None if text is None else as_kernel(text)


def kinds(encoder: Encoder) -> dict[str, str]:
    return {column.name: column.kind for column in encoder.columns}


def what_was_read(source: Path, rows: int, columns: dict[str, str]) -> str:
    return f"{counted(rows, 'row')} of {file_name(source)}: {kinds_of(columns)}"


def set_resources(model: Any, resources: dict[str, Any]) -> None:
    """Change what a fitted model may use, and so the estimator inside it."""
    model.set_params(**resources)
    getattr(model, "estimator_", model).set_params(**resources)


@dataclass(frozen=True)
class Predictor:
    """A model from a file, with the columns that it reads and the notes that `fit` left."""

    model: Any
    columns: Sequence[Column]
    notes: dict[str, Any]

    @classmethod
    def load(cls, run: Run, path: Path) -> Predictor:
        model = load(path)
        if hasattr(model, "encoder_"):
            columns = [*model.encoder_.columns, *model._exposure_columns()]
        elif hasattr(model, "_table_encoder"):
            columns = model._table_encoder._encoder.columns
        elif hasattr(model, "predict") and hasattr(model, "feature_names_in_"):
            columns = [Column(str(name), "number") for name in model.feature_names_in_]
        else:
            raise ValueError(
                f"{path} holds a {type(model).__name__} that does not predict from named columns. "
                "Use it from Python, or make a model with gramian fit."
            )
        # The command shows its own progress, over all the rows.
        set_resources(model, run.resources | {"verbose": False})
        return cls(model, columns, describe(path)["notes"])

    def options(self, run: Run, codes: Sequence[str | None] = ()) -> Reading:
        """The reading flags, and for what they leave open, how the training file was read."""
        trained = getattr(getattr(self.model, "encoder_", None), "reading", None)
        return Reading(read_options(run, codes), trained or ReadOptions())

    @property
    def classifies(self) -> bool:
        return hasattr(self.model, "classes_")
