"""Shapley values beside brute force on eight columns, and their time on bank_marketing.

python -m benchmarks.explanations DATA [errors] [time]
"""

from __future__ import annotations

import math
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import gramian as gm

# Each table's file, target and model. The first eight other columns are used.
TABLES = {
    "concrete": ("concrete.csv", "strength", gm.AutoRegressor),
    "california-housing": ("california-housing.csv.gz", "median_house_value", gm.AutoRegressor),
    "bank_marketing": ("suite/bank_marketing.csv.gz", "target", gm.AutoClassifier),
}
ROWS, EXPLAINED, BACKGROUND, WHOLE = 2500, 8, 100, 20


def read(data: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    file, target, _ = TABLES[name]
    table = pd.read_csv(data / file).sample(frac=1, random_state=0).reset_index(drop=True)
    return table.drop(columns=target), table[target]


def brute_force(model: object, row: pd.DataFrame, background: pd.DataFrame) -> np.ndarray:
    """From the mean prediction for each of the 256 sets of columns, through the public methods."""
    width, count = row.shape[1], len(background)
    sets = np.arange(2**width)
    members = (sets[:, None] >> np.arange(width)) & 1 > 0
    both = pd.concat([background, row], ignore_index=True)
    sources = np.where(members[:, None], count, np.arange(count)[:, None]).reshape(-1, width)
    mixed = pd.DataFrame(
        {name: both[name].to_numpy()[own] for name, own in zip(row, sources.T, strict=True)}
    )
    classifies = hasattr(model, "predict_proba")
    answers = model.predict_proba(mixed)[:, 1] if classifies else model.predict(mixed)
    worth = answers.reshape(len(sets), count).mean(axis=1)
    values = np.zeros(width)
    for column in range(width):
        without = sets[~members[:, column]]
        shares = [1 / (width * math.comb(width - 1, size)) for size in members[without].sum(axis=1)]
        values[column] = shares @ (worth[without | 1 << column] - worth[without])
    return values


def errors(data: Path) -> None:
    print("Root mean square error of the values, over their standard deviation")
    print(f"{'':20}{'from brute force':>18}{'default background':>20}")
    for name, (_, _, kind) in TABLES.items():
        X, y = read(data, name)
        X, y = X.iloc[:ROWS, :8], y[:ROWS]
        new, X, y = X[:WHOLE], X[WHOLE:], y[WHOLE:]
        model, background = kind(rank=300).fit(X, y), X[:BACKGROUND]
        exact = np.array([brute_force(model, new[i : i + 1], background) for i in range(EXPLAINED)])
        found = gm.explain(model, new[:EXPLAINED], background=background).values
        many = gm.explain(model, new, background=X, evaluations=30_000).values
        default = gm.explain(model, new).values
        first, second = (
            np.sqrt(np.mean((a - b) ** 2)) / b.std() for a, b in ((found, exact), (default, many))
        )
        print(f"{name:20}{first:18.1%}{second:20.1%}", flush=True)
    print("Target: 3% from brute force. The last column is beside 1,000 training rows' values.")


def timing(data: Path) -> None:
    X, y = read(data, "bank_marketing")
    model = gm.AutoClassifier().fit(X[100:], y[100:])
    gm.explain(model, X[:1])
    centres = model.estimator_.function_.centers.shape[0]
    for count in (1, 50):
        start = time.perf_counter()
        gm.explain(model, X[:count])
        seconds = (time.perf_counter() - start) / count
        print(f"bank_marketing, {centres:,} centres, {count} at once: {seconds:.3f} s a row")
    print("Target: 0.1 s a row.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[2:] or ["errors", "time"]:
        {"errors": errors, "time": timing}[part](Path(sys.argv[1]))
