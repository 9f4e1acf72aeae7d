import gzip
import io
import sys
from datetime import UTC, date, datetime

import numpy as np
import openpyxl
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from gramian.data.columns import Column, describe_columns, parsed, read_columns
from gramian.data.origin import ReadOptions
from gramian.data.readers.tables import read_batches, read_table

NAN = float("nan")
CLEAN = "size,town,day\n1.5,Zürich,2024-03-13\n,Bern,2024-01-02\n1200,Bern,\n"
EXPECTED = {
    "size": [1.5, NAN, 1200],
    "town": ["zürich", "bern", "bern"],
    "day": [datetime(2024, *day, tzinfo=UTC).timestamp() for day in [(3, 13), (1, 2)]] + [NAN],
}
FEBRUARY = datetime(2024, 2, 1, tzinfo=UTC).timestamp()
NUMBER = [Column("x", "number")]


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "data [1]*"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def assert_expected(source, **options):
    table = read_table(source, ReadOptions(**options))
    columns = describe_columns(table)
    batches = list(read_batches(source, ReadOptions(**options), columns=columns, cells=1))
    assert len(batches) == 3
    assert [name.lower() for name in table.names] == list(EXPECTED)
    for name, expected in zip(table.names, EXPECTED.values(), strict=True):
        assert_array_equal(read_columns(table, columns).columns[name], expected)
        rows = [read_columns(batch.table, columns).columns[name][0] for batch in batches]
        assert_array_equal(rows, expected)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        gzip.compress(CLEAN.encode(), mtime=0),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("1.5", "1,5").replace("1200", "1.200,0"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", " , ").upper(),
        CLEAN.replace("Bern", ' "Bern" ').replace("1200", '"1,200"'),
        "Sizes by town\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("1.5", "\uff11\uff0e\uff15"),
        "Sizes by town,,\n,,\n" + CLEAN,
        "Sizes, by town\n\n" + CLEAN,
        CLEAN.replace("\n,", "\nN/A,").replace(",\n", ",null\n"),
        CLEAN.replace("2024-03-13", "3/13/2024").replace("2024-01-02", "1/2/2024"),
    ],
)
def test_untidy_files_read_as_the_clean_one(write, content):
    assert_expected(write(content))


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.encode("cp1252"), "Line 2 .*--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "Line 1 .*--encoding", {"encoding": "utf-16"}),
        (CLEAN.replace("day\n", "day\nmm,,\n"), "Line 2, .*--skip-line 2", {"skip_line": [2]}),
        (CLEAN + "4,Bern\n", "Line 5 has 2 cells.*--skip-line 5", {"skip_line": [5]}),
        (CLEAN + "4,Bern, BE,\n", "Line 5 has 4 cells", {"skip_line": [5]}),
        (CLEAN + "4,Bern\n5\n", "--skip-line 5 --skip-line 6", {"skip_line": [5, 6]}),
        (CLEAN + "size,town,day\n", "add: --skip-line 5$", {"skip_line": [5]}),
        (CLEAN + "1201.5,Total,\n", "Line 5 holds totals", {"skip_line": [5]}),
        ("from,a,b\n" + CLEAN, "Line 2, column 'from'", {"header_line": 2}),
        (CLEAN.replace("\n,", "\ntbd,"), "Line 3, column 'size'.*--na=tbd", {"na": ["TBD"]}),
    ],
)
def test_the_message_names_the_line_and_a_flag_that_works(write, content, message, options):
    with pytest.raises(ValueError, match=message):
        describe_columns(read_table(write(content)))
    assert_expected(write(content), **options)


@pytest.mark.parametrize(
    ("content", "flag", "options", "expected"),
    [
        ('x,y\n"1,500",a\n', "--decimal", {"decimal": "."}, 1500),
        ("x;y\n1.500;a\n", "--decimal", {"decimal": "."}, 1.5),
        ("x;y\n1,500;2.5\n", "--decimal", {"decimal": ","}, 1.5),
        ('x,y\n1.500,"1,2"\n', "--decimal", {"decimal": "."}, 1.5),
        ("x\n01/02/2024\n", "--date-order", {"date_order": "dmy"}, FEBRUARY),
        ("5.1,a\n4.9,b\n", "--header-line 0", {"header_line": 0}, 5.1),
    ],
)
def test_nothing_ambiguous_is_guessed(write, content, flag, options, expected):
    with pytest.raises(ValueError, match=flag):
        describe_columns(read_table(write(content)))
    table = read_table(write(content), ReadOptions(**options))
    table = read_columns(table, [Column(table.names[0], "date" if "date" in flag else "number")])
    assert table.columns[table.names[0]][0] == expected


@pytest.mark.parametrize("content", ['x,y\n"1,500",2.5\n2,1\n', "x;y\n1.500;2,5\n2;1\n"])
def test_other_columns_can_settle_a_thousands_mark(write, content):
    assert parsed(read_table(write(content))).columns["x"].tolist() == [1500, 2]


def test_a_declared_category_stays_one_and_a_dropped_column_is_not_checked(write):
    path = write("zip,note\n8001,1\n3000,2\n8001,x\n")
    table = read_table(path, ReadOptions(category=["zip"]), drop=["Note"])
    assert describe_columns(table[np.array([1, 2])]) == (Column("zip", "category"),)


def test_quoted_cells_span_lines_but_stray_quotes_do_not(write):
    table = read_table(write('a,b\nx,"one,\n""two"""\ny,5" nail\n'))
    assert table.columns["b"].tolist() == ['one,\n"two"', '5" nail']
    table = read_table(write('a\tb\nx\t"open\ny\tshut"\nz\t"Hi" she said\n'))
    assert table.columns["b"].tolist() == ['"open', 'shut"', '"Hi" she said']


def test_many_dates_with_points_are_not_measurements(write):
    table = read_table(write("x\n" + "".join(f"{day:02}.03.2024\n" for day in range(1, 31))))
    assert_array_equal(parsed(table).columns["x"], np.datetime64("2024-03-01") + np.arange(30))


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"x\n1\n2\n"))))
    assert read_table("-").columns["x"].tolist() == ["1", "2"]
    assert not sys.stdin.closed


def test_batches_keep_every_row_and_the_text_of_kept_columns(write):
    path = write("id,other,X\n007,oops,\n1.50,1,2\nNA,2,3\n")
    batches = list(read_batches(path, columns=NUMBER, keep=["ID"], cells=6))
    assert [batch.kept.columns["id"].tolist() for batch in batches] == [["007", "1.50"], ["NA"]]
    assert_array_equal(batches[0].table.columns["x"], [NAN, 2])
    assert [len(batch.table) for batch in read_batches(write("x,y\n"), columns=NUMBER)] == [0]
    assert len(read_table(write('x\n1\n""\n\n2\n'))) == 3


def test_dates_follow_training_and_cannot_change_order_in_mid_file(write):
    columns = describe_columns(read_table(write("x\n25/03/2024\n01/02/2024\n")))
    batches = read_batches(write("x\n01/02/2024\n03/25/2024\n"), columns=columns, cells=1)
    assert next(batches).table.columns["x"][0] == FEBRUARY
    with pytest.raises(ValueError, match=r"Line 3.*--date-order"):
        next(batches)


def test_parquet_file_and_partitioned_folder(tmp_path, write):
    frame = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
    content = io.BytesIO()
    frame.write_parquet(content)
    assert_expected(write(content.getvalue()))
    folder = tmp_path / "parts"
    frame.write_parquet(folder, partition_by="town")
    assert_array_equal(read_table(folder).columns["size"], [NAN, 1200, 1.5])


def test_parquet_keeps_long_identifiers(tmp_path):
    pl.DataFrame({"id": [2**60 + 1, None], "x": [1, None]}).write_parquet(tmp_path / "a.parquet")
    (batch,) = read_batches(tmp_path / "a.parquet", columns=NUMBER, keep=["id"])
    assert batch.kept.columns["id"].tolist() == [str(2**60 + 1), ""]
    assert_array_equal(batch.table.columns["x"], [1, NAN])


def test_xlsx(tmp_path):
    path = tmp_path / "book.xlsx"
    book = openpyxl.Workbook()
    book.active.append(["Exported in March"])
    sheet = book.create_sheet("Data")
    for row in [[], ["Sizes"], list(EXPECTED), [1.5, "Zürich", date(2024, 3, 13)]]:
        sheet.append(row)
    sheet.append([None, "Bern", "2 Jan 2024"])
    sheet.append(["1200", "Bern"])
    book.save(path)
    assert_expected(path)
    assert_expected(path, sheet="data", header_line=3)
    with pytest.raises(ValueError, match="one of 'Sheet', 'Data'"):
        read_table(path, ReadOptions(sheet="Dta"))
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(ValueError, match="several tables"):
        read_table(path)
    sheet["XFD1000000"] = 1
    book.save(path)
    with pytest.raises(ValueError, match="limit"):
        read_table(path)


def test_svmlight_with_fewer_columns_at_prediction(write):
    table = read_table(write("# note\n+1 1:0.5 3:2\r\n-1 2:1\n"))
    assert {name: values.tolist() for name, values in table.columns.items()} == {
        "label": [1, -1],
        "f1": [0.5, 0],
        "f2": [0, 1],
        "f3": [2, 0],
    }
    columns = describe_columns(table.select(["f1", "f2", "f3"]))
    (batch,) = read_batches(write("1 1:4\n1\n"), columns=columns)
    assert np.column_stack(list(batch.table.columns.values())).tolist() == [[4, 0, 0], [0, 0, 0]]
    later = read_table(write("1 1:4\n"), columns=columns, extra=["label"])
    assert later.names == ["label", "f1", "f2", "f3"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,a\nx,y\n", "'a' more than once"),
        ("a,b\n1,inf\n", "Line 2, column 'b'.*infinite"),
        ("1 1:2\n1 1:3\n1 2:x\n", "Line 3 is not svmlight"),
        ("1 999999999:1\n", "limit"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (b"PAR1 and no more", "Parquet"),
        (b"PK\3\4 and no more", "xlsx"),
    ],
)
def test_bad_files_get_a_message(write, content, message):
    with pytest.raises(ValueError, match=message):
        describe_columns(read_table(write(content)))
