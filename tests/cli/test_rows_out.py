"""Rows that are written read back as they were."""

import csv
import io

import numpy as np
from command_line import Terminal

from gramian.cli.output.rows import write_csv


def written(values, file=io.StringIO):
    write_csv([{"first": np.arange(len(values)), "cell": values}], out := file())
    return out.getvalue()


def cells(text):
    return [row["cell"] for row in csv.DictReader(io.StringIO(text, newline=""))]


def test_numbers_keep_every_digit():
    rng = np.random.default_rng(0)
    values = np.r_[
        1.7e12 + rng.random(50), rng.normal(size=50) * 10.0 ** rng.integers(-300, 300, 50)
    ]
    assert list(map(float, cells(written(values)))) == values.tolist()
    assert cells(written(np.array([3.0, 100.0]))) == ["3", "100"]


def test_a_line_break_starts_no_record():
    texts = ["a\r=1+1", "a\n=1+1", "a\r\n@b", "a\x1b[2Jb"]
    assert cells(written(np.array(texts, object))) == texts


def test_a_terminal_is_sent_no_control_character():
    shown = written(np.array(["a\x1b[2Jb", "c\x9b2Jd", "e\rf"], object), Terminal)
    assert cells(shown) == [r"a\x1b[2Jb", r"c\x9b2Jd", r"e\rf"]
