"""Columns that a person reads without hesitation, and the rows that may decide what they are."""

import warnings
from datetime import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramian.data.cells import with_missing
from gramian.data.columns import Column, describe_columns, read_columns, type_columns
from gramian.data.encoder import TableEncoder
from gramian.data.frames import as_table
from gramian.data.table import Table
from gramian.data.target import guess_task, read_target, read_times

NAN = float("nan")


def cells(*values):
    return as_table({"x": list(values)})


def typed(table):
    (column,), cleaned = type_columns(table)
    return column.kind, cleaned.columns["x"]


@pytest.mark.parametrize(
    "values",
    [
        ["0%"] * 60 + ["1 - 10%"] * 25 + ["11 - 23%"] * 15,
        ["21", "26", "31", "36"] * 20 + ["50plus", "below21"] * 3,
        [*map(str, range(18, 90)), "90+"] * 2,
        ["2013", "2014"] * 30 + ["2013FAIL"] * 5,
        [f"{1900 + i}{end}" for i in range(30) for end in ("FAIL", "PASS")] * 2,
        ["2009-10", "2010-11", "2011-12", "2012-13"] * 5,
        ["2", "4"] * 20 + ["more"] * 10,
        [*(f"{250 + i}.01" for i in range(90)), "V57", "V58.1", "E885"] * 2,
    ],
)
def test_bands_and_codes_are_levels(values):
    kind, levels = typed(cells(*values))
    assert (kind, len(set(levels))) == ("category", len(set(values)))


@pytest.mark.parametrize("stray", ["about 59.3", "1O5", "<0.5", "3 - 4", "65-"])
def test_a_lone_word_among_measurements_is_an_error(stray):
    with pytest.raises(ValueError, match=f"{stray!r} is not a number"):
        typed(cells(*(f"{50 + i / 7:.1f}" for i in range(99)), stray))


@pytest.mark.parametrize(
    "ordered",
    [
        ["0%", "1 - 10%", "11 - 23%", "Over 23%"],
        ["below21", "21", "26", "50plus"],
        ["never", "less1", "1~3", "4~8", "gt8"],
        ["Less than $12,500", "$12,500 to $24,999", "25-50k", "$100k or more"],
        ["< 6 months", "1 year", "2-5 years", "10+ years"],
        ["(0, 5]", "(5, 10]", "(10, 100]"],
        ["500+", "1,000+", "10,000+"],
        ["-10--5", "-5-0", "0-5", ">=5"],
        ["$0-$500", "$100K-$500K", "$1M-$5M", "$5 million or more"],
        ["under 18", "18-24 years", "25-34 years", "65 or older"],
        ["10-30 sec", "1-5 min", "1-2 hours"],
        ["100-500MB", "1-2GB", "2-10 GB"],
        ["1 person", "2-4 people", "5+ people"],
        ["(-inf, 0.0]", "(0.0, 5.0]", "(5.0, inf]"],
    ],
)
def test_bands_get_their_order(ordered):
    encoder = TableEncoder.fit(cells(*ordered[::-1] * 5, "unknown"))
    places = encoder.transform(cells(*ordered, "new")).columns["x:order"]
    assert (np.diff(places[:-1]) > 0).all()
    assert_allclose([places[:-1].mean(), places[:-1].std(), places[-1]], [0, 1, 0], atol=1e-12)


@pytest.mark.parametrize(
    "levels",
    [
        ["c1", "c17", "c171"],
        [8001, 3000, 1201],
        ["100-900", "200-800", "300-700"],
        ["100-500m", "1-2km", "2-5km"],
        ["9-11am", "1-5pm", "6-8pm"],
    ],
)
def test_codes_and_bands_in_unknown_units_have_no_order(levels):
    encoder = TableEncoder.fit(as_table({"x": pd.Series(levels * 5, dtype="category")}))
    assert not encoder.names(["order"])


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["$4.2M", "$310K", "($1.5bn)", "€0", "$7"], "number", [4.2e6, 310e3, -1.5e9, 0, 7]),
        (["1.2K", "950", "3 million"], "number", [1200, 950, 3e6]),
        (["$ 24,427", "$900"], "number", [24427, 900]),
        (["4,2M €", "310k €"], "number", [4.2e6, 310e3]),
        ([f"{i}.5 kg" for i in range(30)], "number", np.arange(30) + 0.5),
        ([f"USD {i}" for i in range(30)], "number", np.arange(30)),
        ([f"US${i},000" for i in range(1, 30)], "number", 1000 * np.arange(1, 30)),
        ([f"{i}m" for i in range(30)], "number", np.arange(30)),
        ([f"{i} day" + "s" * (i != 1) for i in range(30)], "number", np.arange(30)),
        (["14:35", "14:35:07", time(1), "2:35 PM"], "time", [52500, 52507, 3600, 52500]),
        (["12AM", "12 p.m.", None], "time", [0, 43200, NAN]),
        (
            ["14:35:00Z", "14:35+02:00", "01:00:00-05:00", "14h35"],
            "time",
            [52500, 52500, 3600, 52500],
        ),
        (["25:30", "1:00"], "number", [91800, 3600]),
        (["25:30", "1:00:01"], "number", [1530, 3601]),
        (["1:44.5", "1:45"], "number", [104.5, 105]),
        (["1h 5m", "2 hr 30 min", "45m", "PT1H0M30S"], "number", [3900, 9000, 2700, 3630]),
        (["$(1,200.50)", "$ -", "$3.50-", "$ 4.00"], "number", [-1200.5, 0, -3.5, 4]),
        (["6.2K", "947", "5B"], "number", [6200, 947, 5e9]),
        (["₩41,444", "₩900"], "number", [41444, 900]),
        ([f"CAD {i}.5m" for i in range(30)], "number", 1e6 * (np.arange(30) + 0.5)),
        ([f"Rs. {i},000" for i in range(1, 30)], "number", 1000 * np.arange(1, 30)),
        ([f"${i}/mo" for i in range(30)], "number", np.arange(30)),
        ([f"{i}W" for i in range(30)], "number", np.arange(30)),
        ([f"\N{MINUS SIGN}{i} °C" for i in range(30)], "number", -np.arange(30)),
        ([f"{100 * i:,} sq ft" for i in range(30)], "number", 100 * np.arange(30)),
        ([f"{i} Jan 1970" for i in range(1, 31)], "date", 86400 * np.arange(30)),
        (["0 days 00:01:00", "0 days 02:00:00"], "number", [60, 7200]),
    ],
)
def test_amounts_and_times(values, kind, expected):
    found, numbers = typed(cells(*values))
    assert found == kind
    assert_array_equal(numbers, expected)


@pytest.mark.parametrize("strays", [["<5"] * 20, [f"{i}kg" for i in range(20)]])
def test_many_whole_numbers_do_not_become_levels_for_a_few_other_cells(strays):
    with pytest.raises(ValueError, match="is not a number"):
        typed(cells(*map(str, range(10, 310)), *strays))


@pytest.mark.parametrize("form", ["{}.jpg", "{}@example.org", "{0}/{0}1"])
def test_a_code_that_starts_with_a_number_is_no_amount(form):
    assert describe_columns(cells(*map(form.format, range(30))))[0].kind == "identifier"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("20210714T153000", "2021-07-14T15:30"),
        ("Wed Jul 14 15:30:00 +0200 2021", "2021-07-14T15:30"),
        ("Sun Jul  4 15:30:00 2021", "2021-07-04T15:30"),
        ("14/Jul/2021:15:30:00 +0000", "2021-07-14T15:30"),
        ("2021-07-14 15:30:00 EDT", "2021-07-14T15:30"),
        ("2021-07-14 3 PM", "2021-07-14T15:00"),
        ("14JUL2021", "2021-07-14"),
        ("2021年7月14日", "2021-07-14"),
        ("2021M07", "2021-07-01"),
        ("2021-07-12/2021-07-18", "2021-07-12"),
    ],
)
def test_dates_of_logs_and_other_programs(written, meant):
    kind, seconds = typed(cells(written, None))
    assert (kind, seconds[0]) == ("date", np.datetime64(meant, "s").astype(int))


def test_durations_are_days_for_a_column_that_was_written_in_days():
    columns = describe_columns(cells(*(f"{i} days" for i in range(30))))
    for later in (pd.to_timedelta([36, None], "h"), [pd.Timedelta(hours=36), None]):
        assert_array_equal(read_columns(as_table({"x": later}), columns).columns["x"], [1.5, NAN])


@pytest.mark.parametrize(
    "written", ["(0.5, 1.5, 2.0)", "{0.5,1.5,2}", "0.5 1.5 2.0", "[[0.5]\n [1.5]\n [2. ]]"]
)
def test_other_spellings_of_a_vector(written):
    matrix = typed(cells(written, "[True, None, 0]"))[1]
    assert_array_equal(matrix, [[0.5, 1.5, 2], [1, NAN, 0]])


def test_lists_that_are_no_vectors():
    assert typed(cells(*[[28, 12], [16], [28, 12, 16]] * 5))[0] == "category"
    assert describe_columns(cells([1.0, 2.0], [1.0, 2.0]))[0].kind == "constant"
    with pytest.raises(ValueError, match="not a vector of 2 finite"):
        typed(cells([0.5, 1], [0.1, 2], [0.3]))
    with pytest.raises(ValueError, match="lost numbers"):
        typed(cells(str(np.arange(2000.0)), str(np.ones(2000))))


def test_classes_that_are_fractions_stay_as_written_and_match_other_spellings_later():
    classes = ["1.1", "1.10", "2.50"]
    assert read_target(cells(*classes * 9), "x", "classification").values[:3].tolist() == classes
    later = read_target(cells("2.5", "1.10", 1.1), "x", "classification", classes)
    assert later.values.tolist() == classes[::-1]


def test_a_time_of_day_wraps_at_midnight():
    encoder = TableEncoder.fit(cells(*(f"{hour}:30" for hour in range(24))))
    waves = encoder.only(encoder.names(["cycle"])).transform(cells("23:59", "00:01", "12:00"))
    assert_allclose(waves.matrix, [[1, 0], [1, 0], [-1, 0]], atol=0.005)


def test_a_running_number_is_used_unless_its_name_says_otherwise_and_no_column_goes_in_silence():
    days = np.arange(1, 201)
    table = Table({"day": days, "row_id": days, "promo": days % 2, "shop": np.ones(200)})
    with pytest.warns(UserWarning) as caught:
        encoder = TableEncoder.fit(table)
    assert encoder.needed == ["day", "promo"]
    assert [str(warning.message).split()[0] for warning in caught] == ["'row_id'", "'shop'"]
    assert caught[0].filename == __file__


VECTORS = np.random.default_rng(0).normal(size=(20, 3)).round(3)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": list(VECTORS)}),
        pl.DataFrame({"x": VECTORS}),
        pl.DataFrame({"x": VECTORS.tolist()}),
        pl.DataFrame({"x": VECTORS.tolist()}).to_arrow(),
        pl.DataFrame({"x": VECTORS[:, :, None]}).to_arrow(),
        pd.DataFrame({"x": map(str, VECTORS)}),
        {"x": list(map(str, VECTORS.tolist()))},
    ],
)
def test_vectors_are_one_block_that_keeps_its_geometry(frame):
    encoder = TableEncoder.fit(as_table(frame))
    assert encoder.blocks == (("x[0]", "x[1]", "x[2]"),)
    centred = VECTORS - VECTORS.mean(axis=0)
    assert_allclose(encoder.transform(frame).matrix, centred / centred.std())
    assert_allclose(encoder.transform({"x": VECTORS[3]}).matrix[0], centred[3] / centred.std())
    assert_array_equal(encoder.transform({"x": None}).matrix, [[0, 0, 0]])
    with pytest.raises(ValueError, match="not a vector of 3"):
        encoder.transform({"x": [1, 2]})


def test_numbered_columns_of_one_scale_are_a_block():
    matrix = np.random.default_rng(0).normal(size=(40, 100))
    same = TableEncoder.fit(as_table(matrix))
    assert same.blocks == (tuple(f"x{i}:scaled" for i in range(100)),)
    assert len({f.numbers[1] for f in same.features if f.view == "scaled"}) == 1
    assert not TableEncoder.fit(as_table(matrix * np.geomspace(1, 100, 100))).blocks


def test_a_declared_category_keeps_every_spelling_apart_beyond_case_and_spaces():
    levels = ["None", "some", None, "NA", "1", "01", "1.0", "m²", "m2", " SOME"]
    table = as_table({"x": pd.Series(levels, dtype="category")})
    columns, cleaned = type_columns(table)
    assert cleaned.columns["x"].tolist() == [cell and cell.lower().strip() for cell in levels]
    later = read_columns(cells("none", 1, "001", "N/A"), columns)
    assert later.columns["x"].tolist() == ["none", "1", "1", None]


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["None", "mild", "", "N/A"], ["none", "mild", None, None]),
        (["EU", "NA", "SA", ""], ["eu", "na", "sa", None]),
        (["Fe", "Na", "K"], ["fe", "na", "k"]),
        (["red", "NA", "blue"], ["red", None, "blue"]),
    ],
)
def test_an_answer_is_not_a_gap(values, levels):
    assert typed(cells(*values * 5))[1].tolist() == levels * 5


def test_spellings_that_lower_case_does_not_mend_are_kept_for_export():
    (column,) = describe_columns(cells(*[" Private", "State", "Öl", "Zürich", "1.0", None] * 5))
    assert column.spellings == (" Private", "1.0", "Öl")


def test_a_column_with_no_rules_of_its_own_reads_as_in_model_format_1():
    old = read_columns(cells("None", "NA", "-", "01", "1.0", "m²"), [Column("x", "category")])
    assert old.columns["x"].tolist() == [None, None, None, "1", "1", "m2"]


@pytest.mark.parametrize(
    "labels",
    [
        ["EU", "NA", "SA"],
        ["007", "020", "100"],
        ["007", "7"],
        ["NA", "EU"],
        [2**60 + 1, 2**60 + 2],
        ["0%", "1 - 10%"],
        ["50K", "100K"],
    ],
)
def test_classes_stay_as_written(labels):
    target = read_target(cells(*labels * 10), "x")
    assert (target.task, target.values.tolist()) == ("classification", labels * 10)
    later = read_target(cells(str(labels[1]).lower()), "x", "classification", labels)
    assert later.values.tolist() == [labels[1]]


def test_na_among_other_classes_is_a_gap_unless_the_target_is_declared():
    target = read_target(cells("YES", "NO", "NA"), "x")
    assert (target.values.tolist(), target.missing_words) == (["YES", "NO"], ("NA",))
    declared = as_table({"x": pd.Series(["YES", "NO", "NA", None], dtype="category")})
    assert read_target(declared, "x").values.tolist() == ["YES", "NO", "NA"]


def test_one_rule_guesses_the_task():
    assert guess_task(np.array([True, False])) == "classification"
    assert guess_task(np.arange(50) % 10) == guess_task(np.array([0.5, 1.5])) == "classification"
    assert guess_task(np.arange(49) % 10) == guess_task(np.arange(99) % 11) == "regression"


def test_held_out_targets_have_no_say_in_the_task():
    def last(present):
        return np.arange(60, present.sum())

    grades = ["1", "2", "3"] * 20
    assert read_target(cells(*grades, *range(4, 20)), "x", held_out=last).task == "classification"
    with pytest.raises(ValueError, match="decimal mark"):
        read_target(cells(*["1.500", "2.250"] * 30, *["1,5", "2,5"]), "x", held_out=last)
    for change, message in [("2.5", "'2.5' is a fraction"), ("many", "'many' is not a number")]:
        with pytest.raises(ValueError, match=message):
            read_target(cells(*grades, *[change] * 70), "x", held_out=last)


POOLS = [
    ["1", "2", "3", "4"],
    ["1.500", "2.250", "7"],
    ["1,5", "2,25", "1.000"],
    ["1,500", "12"],
    ["01/02/2024", "03/04/2024"],
    ["13/02/2024", "01/02/2024"],
    ["red", "None", "", "NA"],
    ["EU", "SA", "NA"],
    ["yes", "no"],
    ["14:35", "26:00"],
    ["5+", "3", "about 2"],
]


def test_held_out_cells_change_nothing_or_are_refused():
    rng, training, answered = np.random.default_rng(0), np.arange(20), 0

    def outcome(values):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                encoder, cleaned = TableEncoder.fit_read(cells(*values), training)
            except ValueError:
                return None
        encoded = encoder.encode(cleaned[training])
        return encoder.columns[0].kind, encoded.names, encoded.matrix.tolist()

    for pool in POOLS:
        own = rng.choice(pool, 20).tolist()
        for other in POOLS:
            if found := outcome(own + rng.choice(other, 40).tolist()):
                assert found == outcome(own), (pool, other)
                answered += 1
    assert answered > 40


def test_times_are_numbers_in_order_however_they_are_written():
    table = Table({"Sold on": np.array(["2 Jan 2024", "13/03/2023", "2024-01-01"], object)})
    assert np.argsort(read_times(table, "sold on")).tolist() == [1, 2, 0]
    assert read_times(table, [3, 1.5, 2]).tolist() == [3, 1.5, 2]
    stamps = pd.Series(pd.to_datetime([0, 5, 1], unit="s", utc=True))
    assert read_times(table, stamps).tolist() == [0, 5, 1]
    for bad, message in [([1, None, 2], "empty in 1 row"), ("abc", "no column"), ([1], "3 rows")]:
        with pytest.raises(ValueError, match=message):
            read_times(table, bad)
    with pytest.raises(ValueError, match="a date or a number"):
        read_times(table, ["spring", "summer", "spring"])


def test_one_message_lists_every_bad_column_of_a_frame():
    data = {name: [*np.arange(30) / 7, "?!"] for name in "abc"}
    with pytest.raises(ValueError, match=r"(?s)3 columns.*'a'.*'b'.*'c'"):
        describe_columns(as_table(data))
    with pytest.raises(ValueError, match=r"(?s)3 columns.*'b'.*'a'.*'c'"):
        read_target(as_table(data), "b")


def test_records_may_spell_a_key_in_several_ways_unless_one_has_both():
    assert_array_equal(as_table([{"age": 1}, {"Age ": 2}]).columns["age"], [1, 2])
    assert as_table([{"x": 1, "X": 2}, {"X": 3}]).names == ["x", "X"]


def test_a_currency_code_goes_with_swiss_thousands():
    kind, values = typed(cells(*(f"CHF 64'{number:03}" for number in range(30))))
    assert kind == "number" and values.tolist() == list(range(64_000, 64_030))


def test_a_gap_code_is_found_behind_a_currency_sign():
    values = with_missing(np.array(["-$999.00", "$-999", "$999.00"], object), ["-999"])
    assert values.tolist() == [None, None, "$999.00"]


def test_labels_that_a_float_cannot_tell_apart_stay_apart():
    labels = [str(2**53), str(2**53 + 1)]
    assert set(map(str, read_target(cells(*labels * 5), "x").values)) == set(labels)
