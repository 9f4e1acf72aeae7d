"""`gramian compare`."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from gramian.cli import inputs
from gramian.cli.run import Run
from gramian.data.cells import fold
from gramian.data.changes import Inspection
from gramian.data.columns import Column, describe_columns, read_columns
from gramian.data.summary import Summary, measured
from gramian.data.table import Table, find_column, stacked
from gramian.data.words import brief, chance, file_name, flag, kinds_of, listed, share
from gramian.files.archive import is_model
from gramian.kernels.structured.tables import Encoder
from gramian.reports.answer import Answer, Listing, Picture
from gramian.reports.verdict import importance
from gramian.stats import mmd_test
from gramian.stats.shifts import Shift, shift_of, shown, stand_ins

_LEVEL = 0.05
_FEWEST_ROWS, _MOST_TESTED = 5, 2500
_LEGEND = "Numbers show their median (and quartiles), and categories the share that moved most."
_ASSUMPTIONS = (
    "Within each file, rows are independent draws. Rows that run in series or come in groups make "
    "chance look like change.",
    "With many rows, even a change too small to matter is found: judge its size by the columns.",
)


def compare(run: Run, a: Path, b: Path, drop: Sequence[str], kernel_text: str | None) -> Answer:
    if not is_model(a):
        return _of_tables(run, a, b, drop, kernel_text)
    if kernel_text:
        raise ValueError("--kernel is for two tables. A model keeps only a summary of each column.")
    predictor = inputs.Predictor.load(run, a)
    if not (encoder := getattr(predictor.model, "encoder_", None)) or not encoder.summaries:
        raise ValueError(
            f"{a} has no summary of its training rows: only Auto models of format 3 do. Fit it "
            "again, or compare with the training file."
        )
    cleaned = read_columns(inputs.read(run, b, predictor=predictor), encoder.columns)
    dropped = {find_column(name, predictor.model.columns_) for name in drop}
    columns = [column for column in encoder.columns if column.used and column.name not in dropped]
    if len(cleaned) < _FEWEST_ROWS or not columns:
        raise ValueError(f"It takes a column and {_FEWEST_ROWS} rows to compare.")
    inspection = Inspection(encoder.expectations)
    inspection.add(cleaned)
    inspection.finish()
    trained, names = encoder.summaries[columns[0].name].rows, ["the training rows", file_name(b)]
    before = {column.name: stand_ins(encoder.summaries[column.name]) for column in columns}
    shares = importance(predictor.model)
    answer = _answer(columns, encoder.summaries, before, cleaned, names, shares=shares)
    facts = {
        "Read": inputs.what_was_read(b, len(cleaned), predictor.model.columns_),
        "Model": f"{a}, with its summary of {trained:,} training rows",
    }
    data = {"rows": [trained, len(cleaned)], "columns": predictor.model.columns_}
    return replace(answer, facts=facts, data=answer.data | data | {"importance": shares})


def _of_tables(run: Run, a: Path, b: Path, drop: Sequence[str], kernel_text: str | None) -> Answer:
    given = inputs.kernel_from(kernel_text)
    tables = inputs.read_several(run, [a, b], drop)
    first, second = map(len, tables)
    if min(first, second) < _FEWEST_ROWS:
        raise ValueError(
            f"Each file needs {_FEWEST_ROWS} rows, but they have {first} and {second}."
        )
    pooled = _pooled(*tables)
    # Encoding the pooled rows cannot favour the true split, so the test stays exact.
    encoder = Encoder.fit(pooled)
    cleaned = read_columns(pooled, encoder.columns)
    tested = (
        inputs.sample(run, first, _MOST_TESTED),
        first + inputs.sample(run, second, _MOST_TESTED),
    )
    X, Z = (encoder.encode(cleaned[rows]) for rows in tested)
    test = mmd_test(X, Z, encoder.kernel_for(given), random_state=run.seed, **run.resources)

    columns = [column for column in encoder.columns if column.used]
    before = {c.name: measured(c, cleaned.columns[c.name][:first]) for c in columns}
    summaries = {name: Summary.of(values) for name, values in before.items()}
    names = [file_name(a), file_name(b)] if a.name != b.name else [str(a), str(b)]
    answer = _answer(columns, summaries, before, cleaned[first:], names, test.pvalue)
    facts = {
        "Read": f"{first:,} rows of {names[0]} and {second:,} of {names[1]}",
        "Columns": kinds_of(inputs.kinds(encoder)),
        "Kernel": brief(test.kernels[0]),
        "MMD": f"{test} It used {len(X):,} and {len(Z):,} rows.",
    }
    data = {
        "rows": [first, second],
        "columns": inputs.kinds(encoder),
        "kernel": str(test.kernels[0]),
        "mmd": {"statistic": test.statistic, "pvalue": test.pvalue, "rows": [len(X), len(Z)]},
    }
    return replace(answer, facts=facts, data=answer.data | data)


def _answer(
    columns: Sequence[Column],
    summaries: Mapping[str, Summary],
    before: Mapping[str, NDArray[Any]],
    later: Table,
    names: Sequence[str],
    mmd_pvalue: float | None = None,
    shares: Mapping[str, float] | None = None,
) -> Answer:
    """`before` has values to draw of each summarised column, and `shares` its importance."""
    after = {column.name: measured(column, later.columns[column.name]) for column in columns}
    shifts = [shift_of(c, summaries[c.name], after[c.name], len(columns)) for c in columns]
    shifts.sort(key=lambda shift: (shift.pvalue > _LEVEL, -shift.moved))
    pvalue = min(shift.pvalue for shift in shifts)
    if mmd_pvalue is not None:
        # MMD and the columns' tests each get half of the chance of a false alarm.
        pvalue = min(1.0, 2 * min(pvalue, mmd_pvalue))
    moved = [shift.column for shift in shifts if shift.pvalue <= _LEVEL]
    conclusion = f"The data have changed ({chance(pvalue)}), "
    if pvalue > _LEVEL:
        conclusion = f"No change was found ({chance(pvalue)}). A small one may still be there."
    elif moved:
        conclusion += f"most of all in {listed(moved[:3])}."
    else:
        conclusion += "though no column alone clearly has."
    header = ["Column", "Rows moved", "Beyond chance", *names]
    rows = [
        [s.column, f"{s.moved:.1%}", "yes" if s.pvalue <= _LEVEL else "no", s.before, s.after]
        for s in shifts
    ]
    if shares:
        header, rows = [*header, "Importance"], [[*r, f"{shares[r[0]]:.1%}"] for r in rows]
        relied = share(sum(shares[name] for name in moved))
        conclusion += f" The columns that moved have {relied} of the importance." * bool(moved)
    return Answer(
        f"Has {names[1]} changed from {names[0]}?",
        conclusion,
        {"changed": pvalue <= _LEVEL, "pvalue": pvalue, "shifts": shifts},
        listings=[Listing("The columns that moved most", header, rows, _LEGEND)],
        assumptions=_ASSUMPTIONS,
        pictures=_pictures(shifts[:4], {c.name: c for c in columns}, (before, after), names),
    )


def _pooled(a: Table, b: Table) -> Table:
    """The rows of A and then of B, in the columns that they share."""
    in_a, in_b = ({fold(name): name for name in table.names} for table in (a, b))
    if lone := [name for key, name in (in_a | in_b).items() if (key in in_a) != (key in in_b)]:
        warnings.warn(f"Left out {listed(lone)}, which only one file has.", stacklevel=2)
    of_a, of_b = ({fold(c.name): c.kind for c in describe_columns(table)} for table in (a, b))
    shared = [key for key in in_a if key in in_b]
    identifiers = {key for key in shared if "identifier" in (of_a[key], of_b[key])}
    for key in shared:
        kinds = {of_a[key], of_b[key]} - {"constant", "identifier"}
        if len(kinds) > 1 and kinds & {"number", "date"}:
            raise ValueError(
                f"{in_a[key]!r} is a {of_a[key]} column in A, but a {of_b[key]} column in B. Use "
                f"{flag('category', in_a[key])} or {flag('drop', in_a[key])}."
            )
    if unused := [in_a[key] for key in shared if key in identifiers]:
        warnings.warn(f"Left out {listed(unused)}, as identifiers of the rows.", stacklevel=2)
    pairs = {
        in_a[k]: [a.columns[in_a[k]], b.columns[in_b[k]]] for k in shared if k not in identifiers
    }
    if not pairs:
        raise ValueError(f"The files share no column to compare. A has {listed(a.names)}.")
    return Table({name: stacked(pair) for name, pair in pairs.items()})


def _pictures(
    shifts: Sequence[Shift],
    columns: Mapping[str, Column],
    sides: Sequence[Mapping[str, NDArray[Any]]],
    names: Sequence[str],
) -> Iterator[Picture]:
    from gramian import plots

    for index, shift in enumerate(shifts):
        column = columns[shift.column]
        before, after = (shown(column, side[column.name]) for side in sides)
        verdict = "more than" if shift.pvalue <= _LEVEL else "no more than"
        yield Picture(
            column.name + " (length)" * (column.kind in ("text", "sequence", "vector")),
            f"{shift.moved:.1%} of the rows moved, which is {verdict} chance explains.",
            partial(plots.distributions, before, after, names),
            height=3.2,
            wide=index == len(shifts) - 1 and index % 2 == 0,
        )
