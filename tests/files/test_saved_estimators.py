"""Every estimator, on every kind of input, is the same after saving."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from estimator_cases import AUTO, MACHINES, assert_same_outputs, fitted, outputs
from kernel_cases import graphs, numbers, smallest, strings
from sklearn.base import clone

import gramian as gm
from gramian.files.schema import TYPES
from gramian.kernels import RBF, Spectrum, WeisfeilerLehman

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, WORDS = numbers(36), strings(36)
SIGNAL = X @ [1, 0.5, 0.2] / 2
COLUMNS = {"a": X[:, 0], "word": WORDS, "b": X[:, 1]}
WIDE = sp.csr_array(sp.hstack([X, sp.random(36, 900, density=0.005, random_state=0)]))
# Rows and options. The first 30 rows train.
INPUTS = {
    "float32": (X.astype(np.float32), {}),
    "landmarks": (X, {"rank": 12}),
    "linear": (X + 1e4, {"kernel": "linear"}),
    "sparse": (WIDE, {"kernel": "rbf", "gamma": "scale"}),
    "pandas": (pd.DataFrame(X, columns=list("abc")), {"kernel": "Matern([1, 2, 3])"}),
    "polars": (pl.DataFrame(COLUMNS), {"kernel": RBF().on(["a", "b"]) + Spectrum(1).on("word")}),
    "strings": (WORDS, {"kernel": Spectrum(2) + Spectrum(1)}),
    "graphs": (graphs(36), {"kernel": WeisfeilerLehman(1)}),
    "function": (X, {"kernel": smallest}),
    "precomputed": (RBF(2)(X, X[:30]), {"kernel": "precomputed"}),
}


def public(model):
    return {name for name in vars(model) if not name.startswith("_")}


def assert_survives(model, new, path, leave_out=()):
    gm.save(model, path)
    found = gm.load(path, {"smallest": smallest})
    assert type(found) is type(model) and public(found) == public(model)
    assert not TYPES[type(model).__name__].fields_of(model)["attached"], "not in the schema"
    assert (repr(found), found.kernel_, found.plan_) == (repr(model), model.kernel_, model.plan_)
    assert_same_outputs(outputs(found, new, leave_out), outputs(model, new, leave_out))
    return found


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("name", MACHINES)
def test_every_estimator_on_every_kind_of_input(name, kind, tmp_path):
    rows, options = INPUTS[kind]
    model = fitted(name, rows[:30], SIGNAL[:30], **options)
    # A precomputed matrix lacks k(x, x) for new rows.
    leave_out = ["residual"] * (kind == "precomputed")
    assert_survives(model, rows[30:], tmp_path / "model.gram", leave_out)


@pytest.mark.parametrize("name", AUTO)
def test_auto_models_keep_their_columns_and_certificate(name, tmp_path):
    rows = numbers(160)
    frame = pd.DataFrame({"a": rows[:, 0], "gaps": np.where(rows[:, 1], rows[:, 1], np.nan)})
    frame["day"] = pd.date_range("2020-01-01", periods=160, tz="Asia/Tokyo")
    frame["code"] = pd.Categorical(rows[:, 2].round())
    model = fitted(name, frame[:150], rows[:150].sum(axis=1) / 4)
    found = assert_survives(model, frame[150:], tmp_path / "model.gram")
    assert (found.certificate_, found.columns_) == (model.certificate_, model.columns_)


def test_a_loaded_model_refits_and_knows_its_training_rows(tmp_path):
    gm.save(gm.SVC(C=3, class_weight={True: 2}), tmp_path / "model.gram")
    gm.save(gm.load(tmp_path / "model.gram").fit(X, SIGNAL > 1), tmp_path / "model.gram")
    found = gm.load(tmp_path / "model.gram")
    assert clone(found).get_params() == gm.SVC(C=3, class_weight={True: 2}).get_params()
    with pytest.warns(UserWarning, match="evidently trained"):
        gm.certify(found, X, SIGNAL > 1)
