"""Whatever the held-out rows hold, the predictor is the same. An unreadable cell is refused."""

import numpy as np
import pandas as pd
import pytest
from command_line import gramian, saved

import gramian as gm
from gramian.auto.split import held_out_positions

ROWS = 60
# A column, and what its held-out cells become. Any column takes a missing value, a category takes
# any level, and a column that is constant in the training rows is not read.
READABLE = [
    ("dose", None),
    ("dose", 1e9),
    ("visits", 2.5),
    ("site", "unheard of"),
    ("seen", "13/12/2020"),
    ("batch", "unheard of"),
    ("y", -7),
    ("y", 10**9),
]
# With the words of the refusal, from Python and from the command.
UNREADABLE = [
    ("dose", "unheard of", "'dose': 'unheard of' is not a number"),
    ("visits", "13/12/2020", "'visits': '13/12/2020' is not a number"),
    ("seen", 2.5, "'seen': '2.5' is not a date"),
    ("y", "unheard of", "holds int and str|y is not numeric|'y': 'unheard of' is not a number"),
    ("y", "1,5", "holds int and str|y is not numeric|'y': '1,5' is "),
]


def table(task):
    rng = np.random.default_rng(0)
    dose, days = rng.normal(size=ROWS), pd.to_timedelta(rng.integers(12, size=ROWS), "D")
    level = np.digitize(dose + 0.3 * rng.normal(size=ROWS), [-0.5, 0.5])
    columns = {
        "dose": dose.round(2),
        "visits": rng.integers(4, size=ROWS),
        "site": rng.choice(["north", "south"], ROWS),
        "seen": (pd.Timestamp("2020-01-13") + days).strftime("%d/%m/%Y"),
        "batch": 1,
        "y": level if task == "classes" else np.exp(dose).round(2),
    }
    return pd.DataFrame(columns).astype(object)


def spoiled(frame, rows, name, cells):
    frame = frame.copy()
    frame.loc[rows, name] = cells
    return frame


def predictor(model, X):
    answers = model.predict(X).astype(str).tolist()
    if hasattr(model, "classes_"):
        answers += np.sort(model.predict_proba(X))[:, -3:].tolist()
    return type(model), model.columns_, str(model.kernel_), model.choices_, answers


def in_python(frame, task, folder):
    kind = gm.AutoClassifier if task == "classes" else gm.AutoRegressor
    return kind().fit(frame.drop(columns="y"), frame["y"].tolist())


def by_command(frame, task, folder):
    source, out = saved(frame, folder / "rows.csv"), folder / "model.gram"
    result = gramian("fit", source, "--target", "y", "--out", out)
    if result.status == 1:
        raise ValueError(result.err)
    assert result.status == 0, result.err
    return gm.load(out)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("task", ["classes", "amounts"])
@pytest.mark.parametrize("fit", [in_python, by_command])
def test_held_out_rows_have_no_say_in_the_model(fit, task, tmp_path):
    frame = table(task)
    X, first = frame.drop(columns="y"), fit(frame, task, tmp_path)
    held = first.holdout_rows_
    assert (held == held_out_positions(X)).all()
    changed = [spoiled(frame, held, frame.columns, [1e6, None, "east", "01/01/1999", 2, 0])]
    # Equal rows would be copies, which the split has to know of.
    changed[0] = spoiled(changed[0], held, "dose", 1e6 + held)
    changed.append(spoiled(frame, held, "y", 100 + np.arange(len(held))))
    # Each cell goes into a row of its own, so that one fit tries them all.
    mixed = frame
    for row, (name, cell) in zip(held[: len(READABLE)], READABLE, strict=True):
        mixed = spoiled(mixed, row, name, cell)
    changed.append(mixed)
    if task == "amounts":
        changed.append(spoiled(frame, held[0], "y", 2.5))
    if fit is in_python:
        changed.append(spoiled(frame, held[0], "dose", "1,5"))
    for other in changed:
        assert predictor(fit(other, task, tmp_path), X) == predictor(first, X)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("task", ["classes", "amounts"])
@pytest.mark.parametrize("fit", [in_python, by_command])
def test_a_held_out_cell_that_the_model_could_not_read_is_refused(fit, task, tmp_path):
    frame = table(task)
    held = held_out_positions(frame.drop(columns="y"))
    cases = list(UNREADABLE)
    if task == "classes":
        cases.append(("y", 2.5, "holds fractions|a fraction among whole classes"))
    if fit is by_command:  # A file has one decimal mark.
        cases.append(("dose", "1,5", "'dose': '1,5' is not a number with the decimal mark"))
    for name, cell, words in cases:
        for rows in (held[:1], held):
            with pytest.raises(ValueError, match=words):
                fit(spoiled(frame, rows, name, cell), task, tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_held_out_labels_do_not_count_towards_the_memory_that_a_fit_needs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 1))
    y, options = 1 * (X[:, 0] > 0), {"holdout": 900, "memory_limit": "15MB", "n_jobs": 1}
    first = gm.AutoClassifier(**options).fit(X, y)
    y[first.holdout_rows_[10:]] = 2 + np.arange(890)
    second = gm.AutoClassifier(**options).fit(X, y)
    assert second.choices_ == first.choices_
    assert (second.predict_proba(X)[:, :2] == first.predict_proba(X)).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [gm.AutoClassifier, gm.AutoRegressor])
def test_nor_do_their_weights_and_dates(kind):
    frame = table("classes")
    X, y = frame.drop(columns="y").assign(day=np.arange(ROWS)), frame["y"].astype(int)
    weights = 1.0 + np.arange(ROWS) % 3
    first = kind().fit(X, y, sample_weight=weights)
    held = np.isin(np.arange(ROWS), first.holdout_rows_)
    other = X.assign(day=X["day"] * (1 + held))
    second = kind().fit(other, y.where(~held, 0), sample_weight=weights + 99 * held)
    assert predictor(second, X) == predictor(first, X)
