"""`gramian.report`: the command's page, from Python."""

import re

import pytest
from command_line import plants

import gramian as gm

COLUMNS = ["width", "length", "noise"]


@pytest.fixture(scope="module")
def model():
    frame = plants(300)
    return gm.AutoClassifier("Linear()").fit(frame[COLUMNS], frame["kind"])


@pytest.fixture
def page(tmp_path, monkeypatch):
    def written(model, frame):
        gm.report(model, frame[COLUMNS], frame["kind"], tmp_path / "page.html")
        return (tmp_path / "page.html").read_text("utf-8")

    monkeypatch.setattr("gramian.reports.page._drawn", lambda picture: "")
    return written


def test_the_page_is_about_the_held_out_rows_or_about_fresh_ones(model, page):
    text = page(model, plants(300))
    assert "<title>What predicts kind?</title>" in text and "Which classes are confused" in text
    assert model.certificate_.sentence in text
    fresh = plants(200, 1)
    assert gm.certify(model, fresh[COLUMNS], fresh["kind"]).sentence in page(model, fresh)
    assert re.search("<h1>Flags .* catches", page(model.with_threshold(recall=0.7), plants(300)))


def test_rows_that_were_trained_on_are_never_shown_as_held_out(model, page, tmp_path):
    frame = plants(300)
    refitted = model.refit(frame[COLUMNS], frame["kind"])
    rule = model.with_threshold(recall=0.7)
    for case in [(model, frame[::-1]), (model, frame[:99]), (refitted, frame), (rule, frame[::-1])]:
        with pytest.raises(ValueError, match="would flatter"):
            page(*case)
    assert not list(tmp_path.iterdir())
