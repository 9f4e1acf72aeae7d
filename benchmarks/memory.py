"""How far resident memory grows in an Auto fit and in `predict`, beside `memory_limit`.

Run `python -m benchmarks.memory`. It needs Linux. Each case has a process of its own, in which a
small fit has loaded the code. The table itself is not counted. A limit that is refused is raised to
what the refusal asks for, which leaves the fit no slack.
"""

import argparse
import ctypes
import gc
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import gramian as gm
from benchmarks.markdown import heading, row
from benchmarks.measure import in_own_process, peak_gigabytes


def numbers(rng, rows, columns):
    return pd.DataFrame(rng.normal(size=(rows, columns))).rename(columns="n{}".format)


def levels(rng, rows, columns, count):
    names = np.array([f"level {code}" for code in range(count)], object)
    words = {f"c{column}": rng.choice(names, rows) for column in range(columns)}
    return numbers(rng, rows, 1).assign(**words)


def texts(rng, rows, letters):
    words = ["".join(word) for word in rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (20_000, 5))]
    drawn = rng.integers(len(words), size=(rows, letters // 6)).tolist()
    return numbers(rng, rows, 1).assign(text=[" ".join(words[i] for i in own) for own in drawn])


class Case(NamedTuple):
    """`make` takes a generator, a number of rows and the `sizes`. The limit is in MB."""

    make: Callable
    rows: int
    sizes: tuple[int, ...]
    limit: int
    predicted: int


CASES = {
    "wide": Case(numbers, 200, (2500,), 50, 4000),
    "many_categories": Case(levels, 1000, (100, 30), 100, 10_000),
    "many_levels": Case(levels, 10_000, (3, 2500), 100, 100_000),
    "long_texts": Case(texts, 8, (50_000,), 200, 200),
    "many_texts": Case(texts, 1500, (1000,), 100, 5000),
    "many_rows": Case(numbers, 200_000, (8,), 100, 1_000_000),
    "exact": Case(numbers, 6000, (8,), 100, 100_000),
}


def growth(call):
    """In MB."""
    gc.collect()
    # Freed memory that the allocator has kept would hide some of the growth.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_gigabytes()
    call()
    return 1e3 * (peak_gigabytes() - before)


def accepted(attempt, limit):
    """The first limit in MB, from this one up, that `attempt` does not refuse, and its result."""
    while True:
        try:
            return limit, attempt(limit)
        except MemoryError as refusal:
            limit = 1 + round(float(re.search(r"needs ([\d.]+) MB", str(refusal))[1]))


def measure(case, task):
    """The limit, the growth in `fit`, and that in `predict` beside long cells of no use."""
    warnings.simplefilter("ignore", UserWarning)
    rng = np.random.default_rng(0)
    kind = gm.AutoRegressor if task == "regression" else gm.AutoClassifier

    def fit(model, X):
        y = np.sin(2 * X["n0"].to_numpy()) + 0.3 * rng.normal(size=len(X))
        return model.fit(X, y if task == "regression" else y > 0)

    small = case.make(
        rng, 600, *(min(size, 40 if case.make is texts else 8) for size in case.sizes)
    )
    fit(kind(rank=32), small).predict(small)
    fit(kind(), small[:400])
    X, model = case.make(rng, case.rows, *case.sizes), kind()

    def attempt(limit):
        return growth(lambda: fit(model.set_params(memory_limit=f"{limit}MB"), X))

    limit, fitting = accepted(attempt, case.limit)
    new = case.make(rng, case.predicted, *case.sizes)
    new["unused"] = pd.Series(["x" * 100_000] * len(new), dtype=object)
    return limit, fitting, growth(lambda: model.predict(new))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    tasks = "regression", "classes"
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    options = parser.parse_args()
    heading(
        "Case", "Target", "Rows", "memory_limit, MB", "Fit, MB", "Rows predicted", "Predict, MB"
    )
    over = []
    for name in options.cases:
        for task in options.tasks:
            case = CASES[name]
            limit, fit, predict = in_own_process(measure, case, task)
            limits = f"{limit}" + f" ({case.limit} is refused)" * (limit > case.limit)
            cells = limits, f"{fit:.0f}", f"{case.predicted:,}", f"{predict:.0f}"
            row(name, task, f"{case.rows:,}", *cells)
            over += [f"{name} ({task})"] * (max(fit, predict) > limit)
    return f"Over the limit: {', '.join(over)}" if over else None


if __name__ == "__main__":
    raise SystemExit(main())
