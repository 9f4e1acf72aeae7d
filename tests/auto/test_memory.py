"""An Auto model keeps to the least `memory_limit` that it accepts."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from search_length import search_steps

import gramian as gm
from benchmarks import memory

TABLES = {
    "wide": (memory.numbers, 100, 400),
    "levels": (memory.levels, 700, 30, 30),
    "texts": (memory.texts, 60, 6000),
    "rows": (memory.numbers, 60_000, 2),
}


def peak(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def fitted(X, limit):
    return gm.AutoRegressor(memory_limit=f"{limit}MB", n_jobs=1).fit(X, np.sin(X["n0"]))


@pytest.mark.parametrize("name", TABLES)
def test_a_fit_is_refused_or_stays_within_its_limit(name):
    make, *sizes = TABLES[name]
    X = make(np.random.default_rng(0), *sizes)
    with search_steps(2):
        limit, _ = memory.accepted(lambda limit: fitted(X, limit), 5)
        assert limit / 4 < peak(lambda: fitted(X, limit)) < limit


def test_predict_reads_in_batches_and_skips_unused_columns():
    rng = np.random.default_rng(0)
    model = fitted(memory.levels(rng, 300, 10, 20), 25)
    X = memory.levels(rng, 20_000, 10, 20)
    X["unused"] = pd.Series(["x" * 100_000] * len(X), dtype=object)
    model.predict_interval(X[:1000], 0.5)
    assert 8 * len(X) * len(model.encoder_.features) > 30e6
    assert peak(lambda: model.predict_interval(X, 0.5)) < 25
