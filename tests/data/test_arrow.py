"""Parquet files and Arrow data as other programs write them."""

from datetime import datetime, time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import gramian as gm
from gramian.data.encoder import TableEncoder
from gramian.data.frames import as_table
from gramian.data.readers.tables import read_table

FORMS = {
    "table": lambda table: table,
    "batch": lambda table: table.to_batches()[0],
    "pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
}


def test_sparks_timestamps_keep_their_century(tmp_path):
    moments = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2020, 5, 17, 8), None]
    table, path = pa.table({"until": moments}), tmp_path / "a.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert pq.read_metadata(path).schema.column(0).physical_type == "INT96"
    assert read_table(path).columns["until"].tolist() == moments


@pytest.mark.parametrize("form", ["file", *FORMS])
def test_long_integers_and_nanoseconds(form, tmp_path):
    whole, clock = [-(2**62) - 1, None, 5], pa.array([3_600_000_000_001, None, 0], pa.time64("ns"))
    pq.write_table(table := pa.table({"id": whole, "at": clock}), path := tmp_path / "a.parquet")
    found = read_table(path) if form == "file" else as_table(FORMS[form](table))
    assert found.columns["id"].tolist() == whole
    assert found.columns["at"].tolist() == [time(1), None, time(0)]


@pytest.mark.parametrize("rows", [1, 5, 40])
@pytest.mark.parametrize("form", FORMS)
def test_later_rows_in_every_form(form, rows):
    clock = pa.array(np.arange(40) * 1_800_000_000_000 + 1, pa.time64("ns"))
    table = pa.table({"x": np.linspace(0, 1, 40), "at": clock})
    encoder = TableEncoder.fit(as_table(FORMS[form](table)))
    assert [column.kind for column in encoder.columns] == ["number", "time"]
    later = encoder.transform(FORMS[form](table[:rows]))
    assert_array_equal(later.matrix, encoder.transform(as_table(table)).matrix[:rows])


def test_an_estimator_takes_a_record_batch():
    batch = pa.record_batch({"a": [0.0, 1, 2], "b": [1.0, 0, 1], "unused": [0, 0, 0]})
    model = gm.KernelRidge().fit(batch.select(["a", "b"]), [1, 2, 3])
    assert_array_equal(model.predict(batch), model.predict(pa.table(batch)))


@pytest.mark.parametrize("given", [".", "sales", "sales/day=1"])
@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/x", "Hudi"),
    ],
)
def test_a_table_with_superseded_files_is_refused(log, name, given, tmp_path):
    for file in (entry := tmp_path / "sales" / log, part := tmp_path / "sales/day=1/a.parquet"):
        file.parent.mkdir(parents=True)
    entry.write_text("{}")
    pq.write_table(pa.table({"x": [1, 2]}), part)
    with pytest.raises(ValueError, match=f"'sales' is an? {name} table"):
        read_table(tmp_path / given)
    assert len(read_table(part)) == 2
