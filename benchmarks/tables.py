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


def load(folder, name, validation=False):
    """X_train, y_train, X_test, y_test: a seeded shuffle, cut at 80%.

    With `validation`, the test rows are dropped and the training rows are cut at 80% again.
    """
    source = TABLES[name]
    frame = pd.read_csv(Path(folder) / source.file, sep=source.separator, skipinitialspace=True)
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))]
    if validation:
        frame = frame[: int(0.8 * len(frame))]
    X, y = frame.drop(columns=source.target), frame[source.target].to_numpy()
    cut = int(0.8 * len(frame))
    return X[:cut], y[:cut], X[cut:], y[cut:]
