"""The eight tables of the accuracy benchmark, as raw frames."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd


class Source(NamedTuple):
    file: str
    target: str
    classify: bool
    separator: str = ","


TABLES = {
    "magic": Source("magic.csv.gz", "class", True),
    "letter": Source("letter.csv.gz", "lettr", True),
    "adult": Source("adult-train.csv.gz", "income", True),
    "spambase": Source("spambase.csv.gz", "spam", True),
    "california": Source("california-housing.csv.gz", "median_house_value", False),
    "diamonds": Source("diamonds.csv.gz", "price", False),
    "winequality-white": Source("winequality-white.csv", "quality", False, ";"),
    "concrete": Source("concrete.csv", "strength", False),
}


def splits(folder, name, folds=0):
    """Yield X_train, y_train, X_test, y_test: a seeded shuffle, cut at 80%.

    With `folds`, the test rows are dropped, and that many fifths of the rest score in turn.
    """
    source = TABLES[name]
    frame = pd.read_csv(Path(folder) / source.file, sep=source.separator, skipinitialspace=True)
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))]
    if folds:
        frame = frame[: int(0.8 * len(frame))]
    cut = int(0.8 * len(frame))
    for fold in range(folds or 1):
        turned = frame.iloc[np.roll(np.arange(len(frame)), fold * (len(frame) - cut))]
        X, y = turned.drop(columns=source.target), turned[source.target].to_numpy()
        yield X[:cut], y[:cut], X[cut:], y[cut:]
