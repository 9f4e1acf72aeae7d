"""Dates, clocks and texts from anywhere."""

import unicodedata
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from babel.dates import format_date
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

import gramian as gm
from gramian.data.columns import describe_columns, read_columns
from gramian.data.encoder import TableEncoder
from gramian.data.frames import as_table
from gramian.data.readers.tables import read_table
from gramian.kernels import Tfidf
from gramian.kernels.structured.words import Vocabulary

DAYS = [date(2021 + month % 2, month, 2 * month - 1) for month in range(1, 13)]
HOURS = pd.date_range("2024-03-29", periods=96, freq="h", tz="Europe/Berlin")
CLOCK = HOURS.tz_localize(None)


def seconds(moments):
    return np.array(moments, "datetime64[s]").astype(float)


def read(cells, trained=None):
    columns = describe_columns(as_table({"x": cells if trained is None else trained}))
    return read_columns(as_table({"x": cells}), columns).columns["x"]


@pytest.mark.parametrize(
    "language",
    [
        "de",
        "de_AT",
        "fr",
        "es",
        "pt",
        "it",
        "nl",
        "pl",
        "ru",
        "tr",
        "hu",
        "el",
        "hi",
        "vi",
        "fi",
        "zh",
    ],
)
def test_dates_as_each_language_writes_them(language):
    cells = [format_date(day, "full" if day.year % 2 else "long", language) for day in DAYS]
    assert_array_equal(read(cells), seconds(DAYS))
    assert_array_equal(read(cells[4:5], cells), seconds(DAYS[4:5]))


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["21. Februar 2022", "3. MÄRZ 2022 14:30"], ["2022-02-21", "2022-03-03T14:30"]),
        (["1er août 2022", "21 févr. 2022"], ["2022-08-01", "2022-02-21"]),
        (
            ["mar, 1 mar 2022", "21-ene-22", "2 dic 2022"],
            ["2022-03-01", "2022-01-21", "2022-12-02"],
        ),
        (["Januar 2012", "März 2012", "Mai 2012"], ["2012-01", "2012-03", "2012-05"]),
        (["2012年1月", "２０１２年１２月", "2013년 2월"], ["2012-01", "2012-12", "2013-02"]),
        (["Nov-11", "Dec-11", "Jan-12", "Feb-12"], ["2011-11", "2011-12", "2012-01", "2012-02"]),
        (["Okt 11", "Dez 11", "Nov 11", "Jan 12"], ["2011-10", "2011-12", "2011-11", "2012-01"]),
        (["Jan-98", "Jul-03"], ["1998-01", "2003-07"]),
    ],
)
def test_dates_with_names_of_months(cells, days):
    assert_array_equal(read(cells), seconds(days))
    assert_array_equal(read(cells[:1], cells), seconds(days[:1]))


def test_what_may_be_other_dates_or_none_is_not_guessed():
    days = pd.date_range("2021-01-01", "2021-12-31").strftime("%b-%d").tolist()
    with pytest.warns(UserWarning, match="a day or a year"):
        assert describe_columns(as_table({"x": days * 2}))[0].kind == "category"
    with pytest.raises(ValueError, match="other months in"):
        read(["1 listopad 2021", "2 listopad 2021"])
    with pytest.raises(ValueError, match="spreadsheet's number"):
        read([45072], DAYS)
    cars = ["Ford 2019", "Seat 2020", "Mini 2021", "Fiat 2018"]
    assert describe_columns(as_table({"x": cars}))[0].kind == "category"


@pytest.mark.parametrize(
    "trained",
    [
        pd.Series(HOURS),
        pl.from_pandas(pd.Series(HOURS)),
        list(HOURS),
        list(HOURS.astype(str)),
        list(HOURS.strftime("%d.%m.%Y %H:%M %Z")),
        pd.Series(CLOCK),
    ],
)
def test_the_hour_is_that_of_the_local_clock_with_a_zone_or_without(trained):
    for later in (trained, pd.Series(HOURS), pd.Series(CLOCK), list(HOURS.astype(str))):
        assert_array_equal(read(later, trained), seconds(CLOCK))


def test_times_in_another_zone_are_converted_where_the_clock_is_known_and_else_refused():
    utc = HOURS.tz_convert("UTC")
    for later in (pd.Series(utc), list(utc.astype(str)), pd.Series(HOURS.tz_convert("-05:00"))):
        assert_array_equal(read(later, pd.Series(HOURS)), seconds(CLOCK))
    assert_array_equal(read(pd.Series(HOURS), pd.Series(utc)), seconds(utc.tz_localize(None)))
    winter = list(HOURS[:40].astype(str))
    assert_array_equal(read(list(HOURS.astype(str)), winter), seconds(CLOCK))
    encoder = TableEncoder.fit(as_table({"x": winter}))
    with pytest.raises(ValueError, match=r"'x' has times in UTC\+0"):
        next(encoder.batches({"x": pd.Series(utc)}, None, importances=np.ones(1)))


def test_one_text_in_several_forms_is_one_text():
    text = "café crème ở Hà Nội"
    forms = [text, unicodedata.normalize("NFD", text), text.replace("c", "\uff43")]
    for kernel in (Tfidf(), Tfidf(characters=3)):
        assert_allclose(kernel(forms), 1)
    assert set(read(forms, [f"{text} {k}" for k in range(9)])) == {text}


def test_vowel_signs_stay_in_their_words():
    texts = ["खाना बुरा था", "खाना अच्छा था", "सेवा बुरा"]
    X = TfidfVectorizer(analyzer=str.split).fit_transform(texts)
    assert_allclose(Tfidf(1)(texts), (X @ X.T).toarray())


@pytest.mark.parametrize(
    "words",
    [
        ["อาหาร", "อร่อย", "บริการ", "แย่มาก", "ร้านนี้"],
        ["ម្ហូប", "ឆ្ងាញ់", "សេវាកម្ម", "អាក្រក់", "ណាស់"],
        ["这家", "饭店", "好吃", "服务", "太差"],
    ],
)
def test_text_without_spaces_is_text_and_is_read_by_runs_of_characters(words):
    texts = ["".join(row) for row in np.random.default_rng(0).choice(words, (30, 3))]
    assert describe_columns(as_table({"x": texts}))[0].kind == "text"
    peer = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), sublinear_tf=True)
    X = peer.fit_transform([unicodedata.normalize("NFKC", text) for text in texts])
    assert_allclose(Tfidf()(texts), (X @ X.T).toarray(), atol=1e-6)


def test_a_stored_model_keeps_the_rules_that_it_was_fitted_with(tmp_path):
    from gramian.files.schema import TYPES

    fields = dict.fromkeys(["decimal", "date_order", "unit", "width"]) | {"name": "x"}
    fields |= dict.fromkeys(["gaps", "literal", "spellings"], ())

    def by_format_2(kind, cells):
        column = TYPES["Column"].build(TYPES["Column"].migrated(fields | {"kind": kind}, 2))
        return read_columns(as_table({"x": cells}), [column]).columns["x"]

    for cells in (pd.Series(HOURS), list(HOURS.astype(str))):
        assert_array_equal(by_format_2("date", cells), seconds(HOURS.tz_convert(None)))
    assert by_format_2("text", ["cafe\u0301"]).tolist() == ["cafe\u0301"]
    texts = ["café crème", "cafe\u0301 cre\u0300me"]
    new = Tfidf().resolve(texts)
    old = new.replace(vocabulary=Vocabulary(new.vocabulary.terms, new.vocabulary.idf))
    for kernel, similarity in ((old, 0), (new, 1)):
        gm.save(kernel, tmp_path / "kernel.gram")
        assert gm.load(tmp_path / "kernel.gram")(texts)[0, 1] == pytest.approx(similarity)


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ("x;y;note\n1;2\n3;4\n", ["", ""]),
        ("x;y;note\n1;2\n", [""]),
        ("Plots\n\nx,y,note\n1,2\n3,4,wet\n5,6\n7,8,dry\n9,0,wet\n", ["", "wet", "", "dry", "wet"]),
    ],
)
def test_rows_may_leave_out_their_last_cells(text, notes, tmp_path):
    (path := tmp_path / "a.csv").write_text(text)
    table = read_table(path)
    assert table.names == ["x", "y", "note"] and table.column("note").tolist() == notes


@pytest.mark.parametrize(
    "text", ["x,y,note\n1,2,\n3,4\n5,6\n7,8,a\n9,0,b\n", "x,weight, kg\n1,2\n3,4\n"]
)
def test_short_rows_that_may_have_shifted_are_refused(text, tmp_path):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match="cells where the header has 3"):
        read_table(path)
