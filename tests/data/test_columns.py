from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramian.data.columns import Column, describe_columns, read_columns
from gramian.data.table import Table
from gramian.data.target import read_target

NAN = float("nan")
MARCH_13 = datetime(2024, 3, 13, tzinfo=UTC).timestamp()


def cells(*values):
    return Table({"x": np.array(values, dtype=object)})


def read(table, columns=None):
    return read_columns(table, columns or describe_columns(table)).columns["x"]


def mixed_columns(rows=60):
    random = np.random.default_rng(0)
    return {
        "number": random.normal(size=rows).tolist(),
        "boolean": [True, False, None] * (rows // 3),
        "category": ["red", "Blue ", None] * (rows // 3),
        "date": [date(2024, 1, 1) + timedelta(days=i) for i in range(rows)],
        "text": [f"parcel {i} came a day late" for i in range(rows)],
        "sequence": ["".join(random.choice(list("ACGT"), 20)) for _ in range(rows)],
        "identifier": [f"A-{i}" for i in range(rows)],
        "constant": ["same"] * rows,
    }


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_every_kind_is_found_and_one_row_reads_as_it_did_in_training(frame):
    data = mixed_columns()
    table = Table.from_frame(frame(data))
    columns = describe_columns(table)
    assert [column.kind for column in columns] == list(data)
    whole = read_columns(table, columns)
    assert whole.names == list(data)[:6]
    for row in range(3):
        one = frame({name.upper(): data[name][row : row + 1] for name in whole.names[::-1]})
        for name, values in read_columns(Table.from_frame(one), columns).columns.items():
            assert_array_equal(values, whole.columns[name][row : row + 1], strict=True)


@pytest.mark.parametrize(
    ("kind", "gap"),
    [("number", NAN), ("boolean", NAN), ("date", NAN), ("category", None), ("text", "")],
)
@pytest.mark.parametrize("empty", [np.array([NAN]), np.array([None]), np.array(["N/A"], object)])
def test_a_column_of_gaps_is_read_whatever_its_dtype(kind, gap, empty):
    assert_array_equal(read(Table({"x": empty}), [Column("x", kind)]), [gap])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((" 1.5", "2", "?", Decimal("0.25"), 7, None), [1.5, 2, NAN, 0.25, 7, NAN]),
        (("1,5", "1.234,5", "1.000", 1.234), [1.5, 1234.5, 1000, 1.234]),
        (("$1,234.50", "-$2", "($3.00)", "1,000"), [1234.5, -2, -3, 1000]),
        (("1 234", "1'000", "\N{MINUS SIGN}2"), [1234, 1000, -2]),
        (("12%", "0", "7.5 %"), [0.12, 0, 0.075]),
        ((timedelta(minutes=1), timedelta(seconds=2)), [60, 2]),
    ],
)
def test_numbers(values, expected):
    assert_allclose(read(cells(*values)), expected)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (("1", "2", "oops"), "'oops' is not a number.*category dtype"),
        ((*map(str, range(15)), *["unknown"] * 30), "'unknown' is not a number"),
        ((*(f"{i} kg" for i in range(30)), "5 lb"), "'5 lb' is not a number in kg"),
        (("1,234", "5"), "decimal or a thousands mark"),
        (("1.5", "2.5", "3,5"), "'3,5' is not a number with the decimal mark"),
        (("12%", "13%", "14"), "lacks the %"),
        ((1.0, float("inf")), "Column 'x'.*infinite"),
        (("01/02/2024", "03/04/2024"), "order dmy or mdy .*Convert the column to dates"),
        (("2024-01-01", "2024-01-02", "soon"), "'soon' is not a date"),
    ],
)
def test_doubtful_cells_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        describe_columns(cells(*values))


@pytest.mark.parametrize(
    "spelling",
    [
        *["2024-03-13", "2024/3/13", "13/03/2024", "3/13/24", "13.03.2024", "13-Mar-24"],
        *["March 13th, 2024", "Wed, 13 Mar 2024", "2024-03-13T00:00:00+02:00"],
        *["3/13/2024 12:00 AM", date(2024, 3, 13), pd.Timestamp("2024-03-13", tz="UTC")],
    ],
)
def test_date_spellings(spelling):
    assert_array_equal(read(cells(spelling, None)), [MARCH_13, NAN])


def test_quarters_and_weeks_are_their_first_days():
    first_days = cells("2024-04-01", "2023-10-01", "2024-03-11")
    assert_array_equal(read(cells("2024Q2", "Q4 2023", "2024-W11")), read(first_days))


def test_training_settles_what_one_row_leaves_open():
    dates = describe_columns(cells("03/25/2024", "01/02/2024"))
    assert read(cells("03/12/2024"), dates)[0] == MARCH_13 - 86400
    assert read(cells("1,500"), describe_columns(cells("1,5", "2")))[0] == 1.5


def test_spellings_of_a_category_agree():
    values = cells(1, 1.0, "1", " 1.0", " New  York", "NEW YORK", NAN)
    assert read(values, [Column("x", "category")]).tolist() == ["1"] * 4 + ["new york"] * 2 + [None]


def test_the_category_dtype_keeps_numbers_as_levels_in_any_selection_of_rows():
    table = Table.from_frame(pd.DataFrame({"x": pd.Categorical([10, 20, None, 10])}))
    assert read(table[np.array([2, 1, 0])]).tolist() == [None, "20", "10"]


def test_row_numbers_are_identifiers_but_years_and_a_lone_axis_are_not():
    rows = np.random.default_rng(0).permutation(100)[:80]
    table = Table({"No.": rows, "year": 1900 + rows, "customer_id": 7919 * rows})
    assert [c.kind for c in describe_columns(table)] == ["identifier", "number", "identifier"]
    assert describe_columns(table.select(["No."]))[0].kind == "number"


def test_thousands_of_levels_are_a_category():
    assert describe_columns(cells(*[f"town{i % 3000}" for i in range(9000)]))[0].kind == "category"


def test_a_missing_column_gets_the_nearest_name():
    with pytest.raises(ValueError, match="Did you mean 'wieght'"):
        read_columns(Table({"wieght": np.ones(2)}), [Column("weight", "number")])


def test_labels_keep_their_commonest_spelling():
    target = read_target(cells("Spam", " spam", "Spam ", "NA", "none", None), "X")
    assert (target.name, target.task) == ("x", "classification")
    assert target.present.tolist() == [True, True, True, False, True, False]
    assert target.values.tolist() == ["Spam", "Spam", "Spam", "none"]
    later = read_target(cells("SPAM", "ham."), "x", classes=["Spam", "ham"])
    assert later.values.tolist() == ["Spam", "ham."]


def test_the_task_follows_the_numbers_unless_it_is_given():
    grades = Table({"x": np.array([1.0, 2, 3] * 9 + [NAN])})
    assert_array_equal(read_target(grades, "x").values, np.array([1, 2, 3] * 9), strict=True)
    assert read_target(grades, "x", "regression").values.dtype == np.float64
    assert read_target(Table({"x": np.arange(100) % 29}), "x").task == "regression"
    with pytest.raises(ValueError, match="'a' is not a number"):
        read_target(cells("a", "b"), "x", "regression")


def test_a_third_answer_in_later_rows_is_a_gap_with_a_warning():
    later = Table({"x": np.array(["Yes", "maybe", "no", None], dtype=object)})
    with pytest.warns(UserWarning, match="'x' has 'maybe'"):
        read = read_columns(later, [Column("x", "boolean")])
    assert_array_equal(read.columns["x"], [1, NAN, 0, NAN])
