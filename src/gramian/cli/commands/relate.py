"""`gramian relate`."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from gramian.cli import inputs
from gramian.cli.run import Run
from gramian.data.cells import Cells, fold, level
from gramian.data.columns import describe_columns
from gramian.data.table import Table, find_column
from gramian.data.words import brief, chance, file_name, flag, listed
from gramian.estimators import KernelCCA
from gramian.kernels.structured.tables import Encoder
from gramian.reports.answer import Answer, Listing, Picture
from gramian.runtime import Floats
from gramian.stats import hsic_test
from gramian.stats.components import (
    correlations,
    followed,
    in_words,
    method,
    pairing_pvalue,
    rank_for,
)
from gramian.stats.variables import is_sorted

_LEVEL = 0.05
_HELD_OUT, _FEWEST_ROWS, _MOST_TESTED = 0.3, 20, 4000
_PAIRS = 4
_CASES = "Rows are independent cases. If they are a series, keep them in their order."
_SERIES = (
    "Rows are a series, since neighbours are alike, and so the p-value is approximate. Shuffle "
    "rows that were only sorted."
)
_CAUSE = "A relation is not a cause, and finding none does not prove that there is none."


def relate(
    run: Run,
    a: Path,
    b: Path | None,
    left: Sequence[str],
    right: Sequence[str],
    drop: Sequence[str],
    kernel_texts: Sequence[str | None],
) -> Answer:
    given = [inputs.kernel_from(text) for text in kernel_texts]
    sources = [a, b or a]
    first, second = inputs.read_several(run, sources, drop)
    sides = _sides(first, second, left, right)
    count = len(sides[0])
    order = inputs.sample(run, count, count)
    encoders, cleaned = zip(*map(Encoder.fit_read, sides), strict=True)
    X, Y = map(Encoder.encode, encoders, cleaned)
    kernel, kernel_y = map(Encoder.kernel_for, encoders, given)
    tested = np.sort(order[:_MOST_TESTED])
    # Encoding hides from the test that the rows were sorted by a side.
    ordered = False if any(map(is_sorted, cleaned)) else None
    options = {"random_state": run.seed, **run.resources}
    test = hsic_test(X[tested], Y[tested], kernel, kernel_y, ordered=ordered, **options)
    # A series is judged on its end, since rows drawn at random have neighbours among the known.
    order = np.arange(count)[::-1] if test.ordered else order
    held, known = np.split(order, [int(_HELD_OUT * count)])

    model = KernelCCA(_PAIRS, kernel=kernel, kernel_y=kernel_y, rank=rank_for(len(known)))
    U, V = model.set_params(**options).fit(X[known], Y[known]).transform(X[held], Y[held])
    strengths = correlations(U, V).diagonal()
    pvalue, cca_pvalue = test.pvalue, None
    if not test.ordered:
        cca_pvalue = pairing_pvalue(U[:_MOST_TESTED, 0], V[:_MOST_TESTED, 0], run.seed)
        # Either test may find the relation, so each gets half of the chance of a false alarm.
        pvalue = min(1.0, 2 * min(pvalue, cca_pvalue))
    related = pvalue <= _LEVEL
    verdict = "The two sets of columns are related" if related else "No relation was found"
    conclusion = (
        f"{verdict} ({chance(pvalue)}). The strongest link, learned from {len(known):,} rows, "
        f"has a correlation of {strengths[0]:.2f} on the other {len(held):,}."
    )

    kinds = [inputs.kinds(encoder) for encoder in encoders]
    meanings = followed(encoders[0], X[held], U), followed(encoders[1], Y[held], V)
    facts = {
        "Left": inputs.what_was_read(sources[0], count, kinds[0]),
        "Right": inputs.what_was_read(sources[1], count, kinds[1]),
        "Kernels": " and ".join(map(brief, test.kernels)),
        "HSIC": f"{test} It used {len(tested):,} rows.",
        "CCA": method("Kernel CCA", model.plan_.rank)
        + (f"; held-out {chance(cca_pvalue)}." if cca_pvalue else "; judged on the last rows."),
    }
    data = {
        "related": related,
        "pvalue": pvalue,
        "rows": count,
        "ordered": test.ordered,
        "columns": kinds,
        "kernels": [str(kernel) for kernel in test.kernels],
        "hsic": {"statistic": test.statistic, "pvalue": test.pvalue, "rows": len(tested)},
        "cca": {"correlations": strengths, "pvalue": cca_pvalue, "held_out_rows": len(held)},
        "follows": meanings,
    }
    # Later links are shown only while they stand two standard errors above zero.
    shown = strengths[: 1 + np.cumprod(strengths[1:] > 2 / np.sqrt(len(held))).sum()]
    rows = [
        (str(index + 1), f"{strength:.2f}", *(in_words(side[index]) for side in meanings))
        for index, strength in enumerate(shown)
    ]
    header = ("Link", "Held-out correlation", "Left follows", "Right follows")
    names = [listed(side.names, 3) for side in sides] if b in (None, a) else map(file_name, sources)
    return Answer(
        f"{' against '.join(names)}: are they related?",
        conclusion,
        data,
        facts,
        [Listing("What the links mean", header, rows)] if related else [],
        (_SERIES if test.ordered else _CASES, _CAUSE),
        _pictures(U, V, shown),
    )


def _sides(a: Table, b: Table, left: Sequence[str], right: Sequence[str]) -> list[Table]:
    """The chosen columns of each table. A side that names none has all that the other leaves."""
    if len(a) != len(b):
        raise ValueError(
            f"Rows are paired by position, but A has {len(a):,} and B has {len(b):,}. To ask "
            "whether two samples differ, use gramian compare."
        )
    if len(a) < _FEWEST_ROWS:
        raise ValueError(f"A relation needs {_FEWEST_ROWS} rows, and there are {len(a)}.")
    if a is b and not (left or right):
        raise ValueError("Give a second file, or split the columns with --left and --right.")
    copies = _copies(a, b)
    chosen = [[find_column(n, t.columns) for n in names] for t, names in ((a, left), (b, right))]
    if both := [x for x, y in copies.items() if x in chosen[0] and y in chosen[1]]:
        raise ValueError(f"{both[0]!r} is on both sides, and is bound to be related to itself.")
    if copies and not (left or right):
        message = f"Left out {listed(copies)}, which both files have with the same values."
        warnings.warn(message, stacklevel=2)
    taken = (
        [x for x, y in copies.items() if y in chosen[1] or not right],
        [y for x, y in copies.items() if x in chosen[0] or not left],
    )
    return [
        table.select(names) if names else inputs.without(table, *others)
        for table, names, others in zip((a, b), chosen, taken, strict=True)
    ]


def _copies(a: Table, b: Table) -> dict[str, str]:
    """The columns that both tables have cell for cell, by their names in each."""
    if a is b:
        return {name: name for name in a.names}
    in_b, copies = {fold(name): name for name in b.names}, {}
    identifiers = {column.name for column in describe_columns(a) if column.kind == "identifier"}
    for name in (name for name in a.names if fold(name) in in_b):
        other = in_b[fold(name)]
        pair = a.columns[name], b.columns[other]
        x, y = (Cells.of(name, values).map(level, "", object) for values in pair)
        if (x == y).all():
            copies[name] = other
        elif set(x) == set(y) and name in identifiers:
            raise ValueError(
                f"Rows are paired by position, but {name!r} is in another order in B. Sort both "
                f"files by it, or use {flag('drop', name)}."
            )
    return copies


def _pictures(U: Floats, V: Floats, strengths: Floats) -> Iterator[Picture]:
    from gramian import plots

    for index, strength in enumerate(strengths[:2]):
        yield Picture(
            f"{('The first', 'The second')[index]} link: correlation {strength:.2f}",
            "Each point is a held-out row. A rising line means that one side predicts the other.",
            partial(plots.link, U[:, index], V[:, index]),
            wide=len(strengths) == 1,
        )
