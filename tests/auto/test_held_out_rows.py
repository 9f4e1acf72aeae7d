"""Whatever the held-out rows hold, the predictor is the same, or the fit is refused."""

import numpy as np
import pandas as pd
import pytest
from command_line import gramian, saved

import gramian as gm
from gramian.auto.split import held_out_positions

ROWS = 60
# What a held-out cell may become. The first ones can be read in any column.
CELLS = [None, 2.5, -7, 1e9, "1,5", "unheard of", "13/12/2020"]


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


def spoiled(frame, held, rng):
    """One column, which is the target every other time, has other cells in held-out rows."""
    frame = frame.copy()
    name = rng.choice(["y", rng.choice(frame.columns[:-1])])
    # An empty target is no held-out row: the command drops it, and so draws from other rows.
    cell = CELLS[rng.integers(name == "y", len(CELLS))]
    rows = held[: rng.choice([1, len(held)])]
    frame.loc[rows, name] = 100 + np.arange(len(rows)) if rng.random() < 0.2 else cell
    return frame


def predictor(model, X):
    answers = model.predict(X).astype(str).tolist()
    if hasattr(model, "classes_"):
        answers += np.sort(model.predict_proba(X))[:, -3:].tolist()
    return type(model), model.columns_, str(model.kernel_), model.choices_, answers


def in_python(frame, task, folder, **options):
    kind = gm.AutoClassifier if task == "classes" else gm.AutoRegressor
    try:
        return kind(**options).fit(frame.drop(columns="y"), frame["y"].tolist())
    except ValueError:
        return None


def by_command(frame, task, folder):
    source, out = saved(frame, folder / "rows.csv"), folder / "model.gram"
    status = gramian("fit", source, "--target", "y", "--out", out).status
    assert status in (0, 1)
    return None if status else gm.load(out)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("task", ["classes", "amounts"])
@pytest.mark.parametrize("fit", [in_python, by_command])
def test_held_out_rows_have_no_say_in_the_model(fit, task, tmp_path):
    frame = table(task)
    X, first = frame.drop(columns="y"), fit(frame, task, tmp_path)
    held, rng = first.holdout_rows_, np.random.default_rng([len(task), len(fit.__name__)])
    assert (held == held_out_positions(X)).all()
    fraction, everything = frame.copy(), frame.copy()
    fraction.loc[held[0], "y"] = 2.5
    everything.loc[held] = [1e6, None, "east", "01/01/1999", 2, 0]
    changed = [everything, fraction, *(spoiled(frame, held, rng) for _ in range(3))]
    models = [fit(other, task, tmp_path) for other in changed]
    assert models[0] is not None
    for model in filter(None, models):
        assert predictor(model, X) == predictor(first, X)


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
def test_nor_do_their_weights_and_times(kind):
    frame = table("classes")
    X, y = frame.drop(columns="y").assign(day=np.arange(ROWS)), frame["y"].astype(int)
    weights = 1.0 + np.arange(ROWS) % 3
    first = kind().fit(X, y, sample_weight=weights, time="day")
    held = np.isin(np.arange(ROWS), first.holdout_rows_)
    other = X.assign(day=X["day"] * (1 + held))
    second = kind().fit(other, y.where(~held, 0), sample_weight=weights + 99 * held, time="day")
    assert predictor(second, X) == predictor(first, X)
