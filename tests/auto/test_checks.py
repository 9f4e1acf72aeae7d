"""Signs in a table that its certificate would flatter the model."""

import warnings

import numpy as np
import pytest
from command_line import plants

import gramian as gm
from gramian.auto.checks import warn_of_rows
from gramian.data.columns import type_columns
from gramian.data.frames import as_table


def found(X, y):
    (columns, cleaned), y = type_columns(as_table(X)), np.asarray(y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        warn_of_rows(cleaned, columns, y, classes=y.dtype == bool, timed=True)
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda frame: frame, None),
        (lambda frame: frame.sort_values("mass"), None),
        (lambda frame: frame.assign(grams=frame["mass"] ** 3), "--drop grams"),
    ],
)
def test_what_would_flatter_a_certificate(change, expected):
    frame = change(plants())
    messages = found(frame.drop(columns=["mass", "width"]), frame["mass"])
    assert [expected in message for message in messages] == ([True] if expected else [])


def test_a_column_gives_the_target_away_only_if_it_leaves_no_doubt_and_has_company():
    x, other, draw = np.random.default_rng(0).uniform(size=(3, 300))
    assert "gives away" in found({"x": x, "other": other}, x > 0.5)[0]
    assert not found({"x": x}, x > 0.5)
    assert not found({"x": x, "other": other}, (x > 0.5) ^ (draw < 0.28))


def test_fit_makes_the_checks():
    frame = plants(60).assign(grams=lambda frame: 1000 * frame["mass"])
    with pytest.warns(UserWarning, match="'grams' alone all but gives away the target"):
        gm.AutoRegressor("Linear()").fit(frame[["grams", "noise"]], frame["mass"])


def test_a_patient_s_visits_in_a_row_are_not_taken_for_time_order():
    rng, patient = np.random.default_rng(0), np.arange(200) // 5
    X = {"patient": patient, "dose": rng.normal(size=200)}
    with warnings.catch_warnings(record=True, action="always") as caught:
        gm.AutoRegressor("Linear()").fit(X, rng.normal(size=40)[patient] + 0.3 * X["dose"])
    assert not [warning for warning in caught if "time order" in str(warning.message)]
