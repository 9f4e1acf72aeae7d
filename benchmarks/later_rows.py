"""How often `predict` would refuse ordinary later rows, and how often faulty ones.

Run `python -m benchmarks.later_rows DATA_FOLDER`, with the folder of `benchmarks.suite` and also
`co2-mauna-loa.csv` and `chicago-stations.csv.gz`. No model is fitted: every column counts as one
that the model relies on, which can only add refusals.
"""

import argparse
import warnings
from collections import Counter
from pathlib import Path

import pandas as pd

from benchmarks import suite
from benchmarks.markdown import heading, row
from gramian.data.columns import read_columns
from gramian.data.encoder import TableEncoder
from gramian.data.frames import as_table

BATCHES = (1, 10, 100, None)


def shuffled(folder, seeds):
    for name in (*suite.tasks(folder), *suite.TEXTS):
        frame = suite.load(folder, name).drop_duplicates()
        for seed in range(seeds):
            part = suite.cut(frame, None, seed)
            yield name, part.X, part.X_test


def forecasts(folder):
    co2 = pd.read_csv(Path(folder) / "co2-mauna-loa.csv")[["date", "decimal_date"]]
    for early, months in ((12, 12), (120, 12), (240, 12), (120, 120)):
        yield "co2-mauna-loa", co2[:-early], co2[-early:][:months]
    stations = pd.read_csv(Path(folder) / "chicago-stations.csv.gz")
    for early in (28, 365, 730):
        parts = stations[:-early], stations[-early:][:28]
        yield "chicago", *(p.melt("date", var_name="station")[["date", "station"]] for p in parts)
    for name, date in (("hotel_rates", "arrival_date"), ("kc_house_sales", "date")):
        frame = suite.load(folder, name).drop(columns="target").sort_values(date, kind="stable")
        yield name, frame[: int(0.85 * len(frame))], frame[int(0.85 * len(frame)) :]


def changed(encoder, cleaned):
    return encoder.expectations.changes(cleaned, encoder.expectations.unseen(cleaned))[0]


def batches(cleaned, size):
    for start in range(0, len(cleaned), size or len(cleaned)):
        part = cleaned[start : size and start + size]
        part.forms = cleaned.forms
        yield part


def faults(column, cells):
    """The column as a broken feed might send it."""
    yield "Empty", pd.Series(None, cells.index, object)
    if column.kind == "number" and cells.dtype.kind in "if":
        yield "A hundred times as large", 100 * cells
        yield "A thousandth", cells / 1000
    if column.kind == "category":
        yield "Each level renamed", cells.map(lambda cell: f"{cell}x"[::-1], na_action="ignore")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tried, refused, broken_already = Counter(), Counter(), set()
    sources = {
        "Test rows of the suite": shuffled(options.folder, options.seeds),
        "Later rows of the forecasts": forecasts(options.folder),
    }
    for source, splits in sources.items():
        for name, X, later in splits:
            encoder = TableEncoder.fit(as_table(X))
            cleaned = read_columns(as_table(later), encoder.columns)
            for size in BATCHES:
                found = [changed(encoder, part) for part in batches(cleaned, size)]
                tried[source, size] += len(found)
                refused[source, size] += sum(map(bool, found))
                if any(found):
                    print(f"Refused: {name}, batches of {size}: {next(filter(None, found))}")
            if name in broken_already:
                continue
            broken_already.add(name)
            for column in [column for column in encoder.columns if column.used][:20]:
                for fault, cells in faults(column, later[column.name]):
                    broken = cleaned[:]
                    broken.columns |= read_columns(as_table({column.name: cells}), [column]).columns
                    for size in BATCHES:
                        tried[fault, size] += 1
                        refused[fault, size] += column.name in changed(encoder, broken[:size])
    heading("Refused", *(f"Batches of {size}" if size else "Whole" for size in BATCHES))
    for kind in dict.fromkeys([*sources, *(kind for kind, _ in tried)]):
        row(kind, *(f"{refused[kind, size]:,} of {tried[kind, size]:,}" for size in BATCHES))
    print("\nTarget: no ordinary rows are refused.")


if __name__ == "__main__":
    main()
