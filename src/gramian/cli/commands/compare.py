"""`gramian compare`."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from gramian.cli import inputs
from gramian.cli.run import Run
from gramian.data.cells import fold
from gramian.data.columns import describe_columns, read_columns
from gramian.data.table import Table, stacked
from gramian.data.words import brief, chance, file_name, flag, kinds_of, listed
from gramian.kernels.structured.tables import Encoder
from gramian.reports.answer import Answer, Listing, Picture
from gramian.stats import mmd_test
from gramian.stats.shifts import Shift, comparable, shift_of

_LEVEL = 0.05
_FEWEST_ROWS, _MOST_TESTED = 5, 2500
_LEGEND = "Numbers show their median (and quartiles), and categories the share that moved most."
_ASSUMPTIONS = (
    "Within each file, rows are independent draws. Rows that run in series or come in groups make "
    "chance look like change.",
    "With many rows, even a change too small to matter is found: judge its size by the columns.",
)


def compare(run: Run, a: Path, b: Path, drop: Sequence[str], kernel_text: str | None) -> Answer:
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

    shown = {c.name: comparable(c, cleaned.columns[c.name]) for c in encoder.columns if c.used}
    shifts = [shift_of(name, values, first, len(shown)) for name, values in shown.items()]
    shifts.sort(key=lambda shift: (shift.pvalue > _LEVEL, -shift.moved))
    # MMD and the columns' tests each get half of the chance of a false alarm.
    pvalue = min(1.0, 2 * min(test.pvalue, *(shift.pvalue for shift in shifts)))
    changed = pvalue <= _LEVEL
    moved = [shift.column for shift in shifts if shift.pvalue <= _LEVEL]
    if not changed:
        conclusion = f"No change was found ({chance(pvalue)}). A small one may still be there."
    elif moved:
        conclusion = (
            f"The data have changed ({chance(pvalue)}), most of all in {listed(moved[:3])}."
        )
    else:
        conclusion = (
            f"The data have changed ({chance(pvalue)}), though no column alone clearly has."
        )

    names = [file_name(a), file_name(b)] if a.name != b.name else [str(a), str(b)]
    facts = {
        "Read": f"{first:,} rows of {names[0]} and {second:,} of {names[1]}",
        "Columns": kinds_of(inputs.kinds(encoder)),
        "Kernel": brief(test.kernels[0]),
        "MMD": f"{test} It used {len(X):,} and {len(Z):,} rows.",
    }
    data = {
        "changed": changed,
        "pvalue": pvalue,
        "rows": [first, second],
        "columns": inputs.kinds(encoder),
        "kernel": str(test.kernels[0]),
        "mmd": {"statistic": test.statistic, "pvalue": test.pvalue, "rows": [len(X), len(Z)]},
        "shifts": shifts,
    }
    rows = [
        (s.column, f"{s.moved:.1%}", "yes" if s.pvalue <= _LEVEL else "no", s.before, s.after)
        for s in shifts
    ]
    header = ("Column", "Rows moved", "Beyond chance", *names)
    return Answer(
        f"Has {names[1]} changed from {names[0]}?",
        conclusion,
        data,
        facts,
        [Listing("The columns that moved most", header, rows, _LEGEND)],
        _ASSUMPTIONS,
        _pictures(shifts, shown, first, names),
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
    shifts: Sequence[Shift], shown: dict[str, NDArray[Any]], first: int, names: Sequence[str]
) -> Iterator[Picture]:
    from gramian import plots

    for index, shift in enumerate(drawn := shifts[:4]):
        values = shown[shift.column]
        verdict = "more than" if shift.pvalue <= _LEVEL else "no more than"
        yield Picture(
            shift.column + " (length)" * (values.dtype.kind == "i"),
            f"{shift.moved:.1%} of the rows moved, which is {verdict} chance explains.",
            partial(plots.distributions, values[:first], values[first:], names),
            height=3.2,
            wide=index == len(drawn) - 1 and index % 2 == 0,
        )
