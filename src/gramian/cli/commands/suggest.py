"""`gramian suggest`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gramian.cli import inputs
from gramian.cli.output.rows import beside, rows_file, write_csv
from gramian.cli.run import Run
from gramian.data.cells import as_text
from gramian.data.cleaning import Cleaner
from gramian.data.columns import describe
from gramian.data.table import Table, find_column, is_declared
from gramian.data.target import read_target
from gramian.data.words import brief, counted, file_name, size
from gramian.estimators import GaussianProcessRegressor
from gramian.experiments.settings import Range, features
from gramian.experiments.suggestion import Suggestion, plan
from gramian.reports.answer import Answer, Listing, Picture
from gramian.runtime import Floats

# The half-width of a range that holds 90%, in standard deviations.
_WIDTH = 1.645
_MOST_PANELS, _MOST_WORDS, _MOST_STEPS = 12, 14, 10_000
_ASSUMPTIONS = (
    "The result changes smoothly with the settings, and nothing else drifts between experiments.",
    "Some suggestions explore: their prediction is modest, but their range reaches past the best.",
)

# From rows to their predictions and the two ends of their ranges.
Expect = Callable[..., Floats]


def suggest(
    run: Run,
    data: Path | None,
    target: str,
    bounds: Sequence[str],
    candidates: Path | None,
    count: int,
    minimize: bool,
    drop: Sequence[str],
    out: Path | None,
) -> Answer:
    written = out and rows_file(run, out)
    done, results, options = Table({}), np.zeros(0), None
    if data:
        table = inputs.read(run, data, drop=drop)
        found = read_target(table, target, "regression", may_be_empty=True)
        results, target = np.full(len(table), np.nan), found.name
        results[found.present] = found.values
        done = _with_numbers(inputs.without(table, target))
    if candidates:
        options = _with_numbers(inputs.read(run, candidates))
        options = options.without(n for n in (target, *drop) if n in options.columns)
    limits = dict(_bound(text, done if data else options) for text in bounds)
    resources: dict[str, Any] = run.resources | {"verbose": False}
    with run.status("Choosing experiments"):
        planned = plan(done, results, limits, options, count, not minimize, run.seed, resources)
        model = planned.process(GaussianProcessRegressor(random_state=0, **resources))

    def expect(rows: Table, noise: bool = True) -> Floats:
        if model is None:
            return np.full((3, len(rows)), np.nan)
        mean, std = model.predict(features(planned.settings, rows), return_std=True, noise=noise)
        return np.array([mean, mean - _WIDTH * std, mean + _WIDTH * std])

    rows, expected, sign = planned.rows, expect(planned.rows), -1 if minimize else 1
    made = expected if model else np.full(expected.shape, None)
    columns = beside(rows.columns, dict(zip(("prediction", "lower", "upper"), made, strict=True)))
    if written:
        with written.open("w", encoding="utf-8", newline="") as file:
            write_csv([columns], file)
    running = int(np.isnan(results).sum())
    facts = {}
    if data:
        read = f"{counted(len(results) - running, 'result')} of {target!r} in {file_name(data)}"
        facts["Read"] = read + f", and {running:,} running" * bool(running)
    if options is not None and candidates:
        facts["Candidates"] = f"{counted(len(options), 'row')} of {file_name(candidates)}"
    facts["Settings"] = "; ".join(f"{own.name}: {own}" for own in planned.settings[:_MOST_PANELS])
    if model:
        noise = size(model.noise_**0.5)
        facts["Model"] = (
            f"A Gaussian process with {brief(model.kernel_)}. Repeats differ by {noise}."
        )
    cells = [[as_text(cell) for cell in own] for own in rows.columns.values()]
    if model:
        cells += [
            list(map(size, expected[0])),
            [f"{size(a)} to {size(b)}" for _, a, b in expected.T],
        ]
    header = [*rows.names, *(["Expected", "90% range"] if model else [])]
    records = zip(*(own.tolist() for own in columns.values()), strict=True)
    return Answer(
        f"What to try next, for the {'lowest' if minimize else 'highest'} {target}?",
        _conclusion(planned, expected, target, sign) + f" Wrote them to {out}." * bool(out),
        {
            "suggestions": [dict(zip(columns, record, strict=True)) for record in records],
            "results": len(results) - running,
            "running": running,
            "settings": {own.name: str(own) for own in planned.settings},
        },
        facts,
        [Listing("Run these next", header, list(zip(*cells, strict=True)), whole=True)],
        _ASSUMPTIONS if model else (),
        _pictures(planned, expect if model else None, expected, target, sign),
    )


def _with_numbers(table: Table) -> Table:
    """With numbers in place of their text. A column that has only whole ones gets integers."""
    cleaner, columns = Cleaner(table), dict(table.columns)
    for name, cells in table.columns.items():
        column, numbers = describe(cleaner, name, cells)
        # Of all that can be constant, only a number is not to stay text.
        if column.kind == "constant" and not is_declared(cells):
            numbers = cleaner.plain(cells)
        elif column.kind == "number":
            numbers = cleaner.read(column, cells) if numbers is None else numbers
        else:
            continue
        if numbers is not None:
            whole = (numbers % 1 == 0).all() and np.abs(numbers).max() < 2**53
            columns[name] = numbers.astype(np.int64) if whole else numbers
    cleaner.finish()
    return Table(columns)


def _bound(text: str, table: Table | None) -> tuple[str, Any]:
    name, equals, values = text.partition("=")
    if not (equals and name.strip()):
        raise ValueError(f"--bound takes COLUMN=LOW:HIGH or COLUMN=A,B,C, not {text!r}.")
    name = find_column(name, table.columns) if table else name.strip()
    words = [word.strip() for word in values.split(",") if word.strip()]
    worded = table and table.columns[name].dtype.kind not in "fiu"
    # A word may have a colon, as the ratio 1:2 does.
    if ":" not in values or (worded and len(words) > 1):
        numbers = [_number(word) for word in words]
        return name, words if worded or None in numbers else numbers
    ends: list[Any] = [_number(end) for end in values.split(":")]
    if len(ends) > 3 or None in ends:
        raise ValueError(f"--bound {text!r} must give numbers: LOW:HIGH, or LOW:HIGH:STEP.")
    low, high, *step = ends
    if not step:
        return name, (low, high)
    if not (step[0] > 0 and abs(high - low) / step[0] < _MOST_STEPS):
        raise ValueError(f"--bound {text!r} needs a step above 0, and under {_MOST_STEPS:,} steps.")
    count = math.floor((high - low) / step[0] + 1e-9) + 1
    return name, [round(low + step[0] * place, 12) for place in range(count)]


def _number(text: str) -> float | None:
    """An integer if it is written as one."""
    try:
        return int(text) if text.strip().lstrip("+-").isdigit() else float(text)
    except ValueError:
        return None


def _conclusion(planned: Suggestion, expected: Floats, target: str, sign: int) -> str:
    these = (
        "this experiment" if len(planned.rows) == 1 else f"these {len(planned.rows):,} experiments"
    )
    if np.isnan(expected).any():
        return (
            f"Run {these} to cover the settings evenly. A model takes {planned.needed} results, "
            "of which some differ."
        )
    (mean, low, high), best = map(size, expected[:, 0]), sign * np.nanmax(sign * planned.results)
    return (
        f"Run {these} next. {'It' if len(planned.rows) == 1 else 'The first'} is expected to give "
        f"a {target!r} of {mean}, and 9 times in 10 from {low} to {high}. The best so far is "
        f"{size(float(best))}."
    )


def _pictures(
    planned: Suggestion, expect: Expect | None, expected: Floats, target: str, sign: int
) -> Iterator[Picture]:
    from gramian.plots import experiments

    caption = "The results in the order of the file" + ", and what is expected next" * bool(expect)
    draw = partial(experiments.progress, planned.results, expected, target, sign)
    if not np.isnan(planned.results).all():
        yield Picture("Progress", caption + ".", draw, height=3.2, wide=True)
    if expect is None:
        return
    finished = planned.done[~np.isnan(planned.results)]
    best, each = int(np.argmax(sign * expect(finished)[0])), []
    for own in planned.settings:
        grid = own.grid()
        rows = Table(finished[np.full(len(grid), best)].columns | {own.name: grid})
        band = expect(rows, noise=False)
        # Of many words, the most promising are shown.
        shown = np.argsort(-sign * band[0])[:_MOST_WORDS] if grid.dtype == object else slice(None)
        tried, suggested = finished.columns[own.name], planned.rows.columns[own.name]
        wide = isinstance(own, Range) and own.logarithmic
        each.append(
            experiments.Slice(own.name, grid[shown], band[:, shown], tried, suggested, wide)
        )
    each = sorted(each, key=lambda own: -np.ptp(own.expected[0]))[:_MOST_PANELS]
    yield Picture(
        "Each setting's effect",
        "The expected result and its 90% range without noise, when one setting of the best "
        "experiment changes. The largest effect comes first. Grey ticks have been tried, and "
        "orange marks are suggested.",
        partial(experiments.slices, each, target),
        height=3.2 * experiments.shape(len(each))[0],
        wide=True,
        panels=True,
    )
