"""Whatever is passed to `predict`, as features."""

import pickle
import tracemalloc
import warnings
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from gramian.data.encoder import TableEncoder
from gramian.data.frames import as_table


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "size": np.where(rng.random(200) < 0.2, np.nan, rng.lognormal(size=200)),
            "count": rng.integers(5, size=200),
            "town": rng.choice([*(f"t{i}" for i in range(40)), None], 200),
            "code": pd.Categorical(rng.choice([8001, 3000, 2**60 + 1], 200)),
            "open": rng.random(200) < 0.5,
            "day": pd.to_datetime(rng.integers(10**8, size=200), unit="s", utc=True),
            "wait": [timedelta(seconds=int(s)) for s in rng.integers(10**6, size=200)],
        }
    )


@pytest.fixture(scope="module")
def encoder(frame):
    return TableEncoder.fit(as_table(frame))


def by_definition(feature, x):
    """The table in the docstring of `Feature`, for one value."""
    if feature.view == "level":
        return x == feature.levels[0]
    if feature.levels:
        return dict(zip(feature.levels, feature.numbers, strict=True)).get(x, 0)
    if feature.view == "missing":
        return np.isnan(x)
    first, second = feature.numbers
    if np.isnan(x):
        return first if feature.view == "raw" else 0
    return {
        "raw": lambda: x,
        "scaled": lambda: 3 * np.arcsinh((x - first) / second / 3),
        "rank": lambda: np.interp(x, first, second),
        "cycle": lambda: np.cos(2 * np.pi * (x / first - second)),
    }[feature.view]()


def test_features_are_as_defined(frame, encoder, monkeypatch):
    monkeypatch.setattr("gramian.data.formulas._CELLS_AT_ONCE", 1)
    cleaned = encoder.read(frame.assign(town=["new", *frame["town"][1:]]), warn=False)
    encoded = pickle.loads(pickle.dumps(encoder)).encode(cleaned)
    assert len({feature.view for feature in encoder.features}) == 8
    for feature in encoder.features:
        expected = [by_definition(feature, x) for x in cleaned.columns[feature.source]]
        assert_allclose(encoded.columns[feature.name], expected, atol=1e-12)


@pytest.mark.parametrize(
    "form",
    [
        lambda frame, row: frame.iloc[[row], ::-1],
        lambda frame, row: frame.iloc[row],
        lambda frame, row: frame.iloc[row].to_dict() | {"unused": object()},
        lambda frame, row: frame.iloc[row : row + 2].to_dict("records"),
        lambda frame, row: frame.iloc[row : row + 2].to_dict("list"),
        lambda frame, row: frame.iloc[row : row + 3].rename(columns=str.upper),
        lambda frame, row: pl.from_pandas(frame.astype({"code": int}))[row : row + 1],
        lambda frame, row: pl.from_pandas(frame.astype({"code": int})).to_arrow().slice(row),
        lambda frame, row: frame.to_numpy()[row:],
        lambda frame, row: frame.to_numpy()[row],
        lambda frame, row: [frame.iloc[row], frame.iloc[0]],
        lambda frame, row: list(frame.itertuples())[row],
        lambda frame, row: list(frame.itertuples())[row:],
    ],
)
def test_every_form_of_a_row_gives_its_features(frame, encoder, form):
    whole = encoder.transform(frame).matrix
    for row in range(12):
        assert_array_equal(encoder.transform(form(frame, row)).matrix[0], whole[row])


def test_integer_names_are_matched_by_name_and_arrays_by_position():
    matrix = np.random.default_rng(0).normal(size=(30, 3))
    years = pd.DataFrame(matrix, columns=[2021, 2022, 2023])
    by_year, unnamed = (TableEncoder.fit(as_table(X)) for X in (years, matrix))

    def read(encoder, X):
        return np.column_stack(list(encoder.read(X, named=False).columns.values()))

    renamed = years.set_axis(["x1", "x2", "x3"], axis=1)
    for X in (years.iloc[:, ::-1], matrix, renamed, sp.csr_array(matrix)):
        assert_array_equal(read(by_year, X), matrix)
    assert_array_equal(read(unnamed, renamed), matrix)
    with pytest.raises(ValueError, match="no column '2021'"):
        read(by_year, years.set_axis([2022, 2023, 2024], axis=1))
    for X, message in [(matrix[:, :2], "2 features"), (matrix[0], "Reshape"), (years[:0], "0 sam")]:
        with pytest.raises(ValueError, match=message):
            read(unnamed, X)


def test_a_series_is_a_column_for_a_model_of_one_column():
    texts = pd.Series([f"parcel {i} came late" for i in range(20)], name="note")
    encoder = TableEncoder.fit(as_table(texts.to_frame()))
    assert len(encoder.read(texts)) == 20
    assert len(encoder.read(texts.to_frame().iloc[0])) == 1


def test_unseen_levels_are_counted_over_all_batches_and_told_once(frame, encoder):
    later = frame.assign(town=["Atlantis", "t1"] * 100)
    with pytest.warns(UserWarning, match="In 100 of 200 rows, 'town'.*'atlantis'") as caught:
        batches = list(encoder.batches(later, 50_000))
    assert len(batches) > 2 and len(caught) == 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        encoder.read(batches[0])


def test_batches_are_cut_by_bytes_and_unused_columns_are_not_read():
    encoder = TableEncoder.fit(as_table({"note": [f"parcel {i} came late" for i in range(20)]}))
    notes = ["short"] * 300 + ["long " * 2000] * 20
    frame = pl.DataFrame({"note": notes, "unused": ["x" * 50_000] * 320})
    tracemalloc.start()
    sizes = [len(batch) for batch in encoder.batches(frame, 10**6)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(sizes) == 320 and sizes[0] > 300 and max(sizes[1:]) <= 4
    assert peak < 2 * 10**6
