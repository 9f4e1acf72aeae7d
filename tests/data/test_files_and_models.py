"""A file is the frame that wrote it, and a model remembers how its file was read."""

import bz2
import shlex
from datetime import time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from openpyxl.styles import Font

from gramian.data.columns import Column, describe_columns, parsed, type_columns
from gramian.data.encoder import TableEncoder
from gramian.data.faults import CellErrors
from gramian.data.frames import as_table
from gramian.data.origin import Reading, ReadOptions
from gramian.data.readers.tables import read_batches, read_table
from gramian.data.rows import concatenate

NAN = float("nan")


@pytest.fixture
def write(tmp_path):
    def write(content, encoding="utf-8"):
        (path := tmp_path / "data.csv").write_text(content, encoding)
        return path

    return write


def later(encoder, path, **flags):
    reading = Reading(ReadOptions(**flags), encoder.reading)
    (batch,) = read_batches(path, reading, columns=encoder.columns)
    return {name: values.tolist() for name, values in encoder.read(batch.table).columns.items()}


def test_one_message_lists_every_bad_column_with_flags_that_work(write):
    rows = [f'{7 * i},{3 * i},"{i + 1},500",0{i % 9 + 1}/02/2024,{i}' for i in range(60)]
    rows += ['about 59.3,tbd,"1,500",01/02/2024,inf', "1,n.d.,1,01/02/2024,1"]
    path = write("\n".join(["a,b,c,d,e", *rows]))
    with pytest.raises(CellErrors, match=r"(?s)data.csv: 5 columns.*Line 62, column 'a'") as caught:
        TableEncoder.fit_read(read_table(path), np.arange(50))
    flags = "'--na=about 59.3' --na=tbd --na=n.d. --decimal . --date-order dmy --na=inf"
    assert str(caught.value).endswith(flags) and caught.value.flags == shlex.split(flags)
    options = ReadOptions(decimal=".", date_order="dmy", na=["about 59.3", "tbd", "n.d.", "inf"])
    kinds = [column.kind for column in describe_columns(read_table(path, options))]
    assert kinds == ["number", "number", "number", "date", "number"]


def test_a_gap_code_matches_every_spelling_and_is_remembered_until_a_flag_overrides_it(write):
    table = read_table(write("x\n1\n-999.0\n2\n-9.99e2\n"), ReadOptions(na=["-999"]))
    encoder, cleaned = TableEncoder.fit_read(table)
    assert_array_equal(cleaned.columns["x"], [1, NAN, 2, NAN])
    path = write("x\n-999\n-1\n")
    assert_array_equal(later(encoder, path)["x"], [NAN, -1])
    assert_array_equal(later(encoder, path, na=["-1"])["x"], [-999, NAN])
    for X in ({"x": -999}, pd.DataFrame({"x": [-999.0] * 20}), np.array([[-999]])):
        assert np.isnan(encoder.read(X).columns["x"]).all()


def test_a_date_that_marks_a_gap_does_so_in_a_frame_too(write):
    path = write("day\n1900-01-01\n2020-01-01\n2020-01-02\n")
    encoder = TableEncoder.fit(read_table(path, ReadOptions(na=["1900-01-01"])))
    days = pd.DataFrame({"day": pd.to_datetime(["1900-01-01", "1970-01-02"] * 10)})
    for X in (days, days[:2]):
        assert_array_equal(encoder.read(X).columns["day"][:2], [NAN, 86400])


def test_the_layout_and_the_marks_are_remembered(write):
    text = "from:a:b\nx:town:day\n1.500:Zürich:01/02/2024\n2:Bern:02/02/2024\n"
    flags = {"separator": ":", "decimal": ",", "date_order": "dmy", "header_line": 2}
    table = read_table(write(text, "cp1252"), ReadOptions(encoding="cp1252", **flags))
    encoder, cleaned = TableEncoder.fit_read(table)
    expected = {name: values.tolist() for name, values in cleaned.columns.items()}
    assert expected["x"] == [1500, 2]
    assert later(encoder, write(text, "cp1252")) == expected
    clean = "x,town,day\n1500.0,Zürich,2024-02-01\n2,Bern,2024-02-02\n"
    assert later(encoder, write(clean), encoding="utf-8") == expected
    other = later(encoder, write(text, "cp1252"), decimal=".", date_order="mdy")
    assert other["x"] == [1.5, 2] and other["day"][0] == expected["day"][0] - 30 * 86_400


def test_a_file_with_no_header_is_remembered(write):
    encoder = TableEncoder.fit(read_table(write("5.1,a\n4.9,b\n"), ReadOptions(header_line=0)))
    assert later(encoder, write("3.5,a\n")) == {"column_1": [3.5], "column_2": ["a"]}


def test_a_remembered_point_does_not_settle_a_file_of_another_style(write):
    encoder = TableEncoder.fit(read_table(write("x,y\n1.5,a\n2.5,b\n")))
    with pytest.raises(ValueError, match="--decimal"):
        later(encoder, write("x;y\n1,500;a\n"))


def test_an_encoding_that_failed_is_not_advised(tmp_path):
    (path := tmp_path / "data.csv").write_bytes(b"x\n\x81\n")
    with pytest.raises(ValueError, match="--encoding utf-16") as caught:
        read_table(path, ReadOptions(encoding="windows-1252"))
    assert "cp1252" not in str(caught.value)


def test_parquet_is_the_frame_that_wrote_it(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "Y": rng.normal(size=40),
            "y": pd.array([1, None, 3, 4] * 10, "Int64"),
            "file_row_number": rng.normal(size=40).astype(np.float32),
            "wait": [timedelta(seconds=i) for i in range(39)] + [None],
            "postcode": pd.Categorical([8001, 3000, None, 1201] * 10),
            "pain": pd.Categorical(["None", "some", None, "NA"] * 10),
            "open": [True, False, None, True] * 10,
            "at": [time(i % 24, i) for i in range(40)],
            "day": pd.date_range("2024-01-01", periods=40, tz="Asia/Tokyo"),
            "embedding": [*rng.normal(size=(39, 3)), None],
        },
        index=rng.permutation(40),
    )
    frame.to_parquet(path := tmp_path / "a.parquet")
    from_file, from_frame = (TableEncoder.fit(t) for t in (read_table(path), as_table(frame)))
    assert from_file.columns == from_frame.columns
    kinds = [column.kind for column in from_file.columns]
    assert kinds == ["number"] * 4 + ["category"] * 2 + ["boolean", "time", "date", "vector"]
    batches = read_batches(path, columns=from_frame.columns, cells=70)
    encoded = np.vstack([from_frame.transform(batch.table).matrix for batch in batches])
    assert_array_equal(encoded, from_frame.transform(frame).matrix)


def test_a_model_of_format_1_counts_parquet_durations_in_their_stored_unit(tmp_path):
    waits = pd.Series(np.array([2000, "NaT"], "timedelta64[ms]"))
    waits.to_frame("x").to_parquet(path := tmp_path / "a.parquet")
    for stored, expected in [(True, 2000), (False, 2)]:
        table = read_table(
            path, Reading(trained=ReadOptions(sql_cells=stored)), columns=[Column("x", "number")]
        )
        assert_array_equal(table.columns["x"], [expected, NAN])


@pytest.mark.parametrize(
    ("cell", "spelt"),
    [
        (np.array([0.1, 2], np.float32), "[0.1, 2.0]"),
        ([[1, None], []], "[[1, NULL], []]"),
        (["a b", "u,v", "it's", ""], r"[a b, 'u,v', 'it\'s', '']"),
        ({"a": True, "b": "u"}, "{'a': true, 'b': u}"),
        (b"a\xff", r"a\xFF"),
        (time(1, 2, 3, 500_000), "01:02:03.5"),
        (pd.Period("2000-01"), 360),
    ],
)
def test_a_model_of_format_1_sees_parquet_cells_as_sql_spelt_them(tmp_path, cell, spelt):
    pd.DataFrame({"x": [cell]}).to_parquet(path := tmp_path / "a.parquet")
    assert read_table(path, Reading(trained=ReadOptions(sql_cells=True))).columns["x"].tolist() == [
        spelt
    ]


def test_a_folder_gives_each_row_once(tmp_path):
    for name in ("jan.parquet/part-0", "_temporary/0/part-0", ".staging/part-0", "feb"):
        (file := tmp_path / f"{name}.parquet").parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"from": [name] * 2}).to_parquet(file)
    assert read_table(tmp_path).columns["from"].tolist() == ["feb"] * 2 + ["jan.parquet/part-0"] * 2


@pytest.mark.parametrize(("top", "left"), [(0, 0), (2, 1)])
def test_merged_cells_share_their_value_and_formatting_is_not_data(tmp_path, top, left):
    book = openpyxl.Workbook()
    sheet = book.active
    rows = [["Sizes"], ["town", "x", "y"], ["Bern", 1, 2], [None, 3], ["Chur", 4, 5]]
    for row, values in enumerate(rows, top + 1):
        for column, value in enumerate(values, left + 1):
            sheet.cell(row, column, value)
    for first, start, last, end in [(1, 1, 1, 3), (3, 1, 4, 1), (4, 2, 4, 3)]:
        sheet.merge_cells(None, top + first, left + start, top + last, left + end)
    sheet["DZ1048576"].font = Font(bold=True)
    book.save(path := tmp_path / "book.xlsx")
    columns = {name: values.tolist() for name, values in parsed(read_table(path)).columns.items()}
    assert columns == {"town": ["Bern", "Bern", "Chur"], "x": [1, 3, 4], "y": [2, 3, 5]}


def test_a_merged_header_of_two_rows_and_a_merged_note(tmp_path):
    book = openpyxl.Workbook()
    for row in [["town", "size"], [None, "w", "h"], ["Bern", 1, 2], ["Chur", 3, 4], ["A note"]]:
        book.active.append(row)
    for cells in ("A1:A2", "B1:C1", "A5:C5"):
        book.active.merge_cells(cells)
    book.save(path := tmp_path / "book.xlsx")
    table = parsed(read_table(path))
    assert table.names == ["town", "size w", "size h"]
    assert_array_equal(table.columns["size h"], [2, 4, NAN])


def test_a_folder_has_files_of_any_parquet_suffix_and_links_add_no_rows(tmp_path):
    for name in ("a.parquet", "b.PARQUET", "c.parq"):
        pd.DataFrame({"x": [1]}).to_parquet(tmp_path / name)
    (tmp_path / "latest.parquet").symlink_to("c.parq")
    assert len(read_table(tmp_path)) == 3
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta table"):
        read_table(tmp_path)


def test_periods_and_the_categories_of_folders_are_as_in_the_frame(tmp_path):
    periods = {unit: pd.period_range("1969-10", periods=4, freq=unit) for unit in "DMQ"}
    days = pd.Categorical(pd.to_datetime(["2020-01-01", "2021-01-01"] * 2))
    frame = pd.DataFrame(periods | {"day": days, "zip": pd.Categorical([10115] * 2 + [80331] * 2)})
    frame.to_parquet(tmp_path / "lake", partition_cols=["zip"])
    (own, expected), (other, found) = map(type_columns, (as_table(frame), read_table(tmp_path)))
    assert [column.kind for column in other] == [column.kind for column in own]
    for name, values in expected.columns.items():
        assert_array_equal(found.columns[name], values)


def test_rows_of_several_files_name_their_own_and_parquet_is_not_told_to_skip_a_line(tmp_path):
    for name, last in [("a", "2.5"), ("b", "tall")]:
        pd.DataFrame({"x": ["1.5", last]}).to_parquet(tmp_path / name)
    table = concatenate([read_table(tmp_path / name) for name in "ab"])
    with pytest.raises(CellErrors, match=r"^b: Row 2, column 'x'") as caught:
        describe_columns(table[np.array([3, 0, 1, 2])])
    assert "--skip-line" not in str(caught.value)


def test_no_encoding_is_advised_for_a_file_that_is_not_text(tmp_path):
    (path := tmp_path / "a.csv.bz2").write_bytes(bz2.compress(b"x\n1\n"))
    with pytest.raises(ValueError, match="unpack it"):
        read_table(path)
    with pytest.raises(ValueError, match="'hex' is unknown"):
        ReadOptions(encoding="hex")


def test_svmlight_lines_may_start_with_a_space(write):
    assert read_table(write(" +1 1:0.5\n\t-1 2:1\n")).names == ["label", "f1", "f2"]


def test_batches_of_long_cells_have_fewer_rows(write):
    path = write("x,note\n" + f"1,{'a' * 6400}\n" * 10)
    batches = read_batches(path, columns=[Column("x", "number")], cells=200)
    assert [len(batch.table) for batch in batches] == [2] * 5
