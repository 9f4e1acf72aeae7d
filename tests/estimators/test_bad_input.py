"""Bad input to an estimator gets an error that names the column or argument."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from estimator_cases import (
    CLASSIFIERS,
    MACHINES,
    REGRESSORS,
    WEIGHTED,
    assert_same_outputs,
    cloud,
    fitted,
    outputs,
    targets,
    unfitted,
)

import gramian as gm

pytestmark = pytest.mark.filterwarnings("error")
X, SIGNAL, X_NEW = cloud(30)
FRAME = pd.DataFrame(X, columns=["age", "dose", "mass"])


@pytest.mark.parametrize("options", [{}, {"rank": 5}, {"kernel": "linear"}], ids=str)
@pytest.mark.parametrize("name", MACHINES)
def test_a_bad_cell_is_named_by_its_column(name, options):
    model = fitted(name, FRAME, SIGNAL, **options)
    before = outputs(model, FRAME)
    for cell, problem in [(np.nan, "NaN"), (np.inf, "infinity"), ("high", "not numeric")]:
        spoiled = FRAME.assign(dose=[*X[:-1, 1], cell])
        # The default process takes words, and so has another remedy for one among numbers.
        words = name == "GaussianProcessRegressor" and "kernel" not in options and cell == "high"
        said = "'high' is not a number" if words else f"{problem}.*AutoClassifier"
        with pytest.raises(ValueError, match=f"'dose'.*{said}"):
            model.fit(spoiled, targets(name, SIGNAL))
        with pytest.raises(ValueError, match=f"'dose'.*{problem}"):
            outputs(model, spoiled)
    assert_same_outputs(outputs(model, FRAME), before)
    with pytest.raises(ValueError, match="Column 1 contains NaN"):
        fitted(name, sp.csr_array(X * [1, np.nan, 1]), SIGNAL, **options)


@pytest.mark.parametrize("name", MACHINES)
def test_wrong_shapes(name):
    y, model = targets(name, SIGNAL), fitted(name, FRAME, SIGNAL)
    shapes = {"Reshape": X[:, 0], "0 sample": X[:0], "0 feature": X[:, :0], "shape": X[None]}
    for message, rows in shapes.items():
        with pytest.raises(ValueError, match=message):
            unfitted(name).fit(rows, y)
    for message, rows in {"2 features": X[:, :2], "'mass'": FRAME[["age", "dose"]]}.items():
        with pytest.raises(ValueError, match=message):
            outputs(model, rows)
    with pytest.raises(ValueError, match="unequal lengths"):
        unfitted(name).fit([*X[1:].tolist(), [1.0]], y)
    if name not in ("OneClassSVM", "KernelPCA", "Nystroem"):
        with pytest.raises(ValueError, match="X has 30 rows, but y has 29"):
            model.fit(X, y[1:])


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_bad_labels(name):
    words = ["a", "b"] * 15
    faults = [
        (["a"] * 30, "only 1 class, 'a'"),
        (SIGNAL, "use a regressor"),
        ([np.nan, 1, 0] * 10, "y contains NaN"),
        ([*words[1:], None], "no label"),
        ([*words[1:], np.nan], "no label"),
        (pd.Series([*words[1:], None], dtype="string"), "no label"),
        (pd.Series([*words[1:], None], dtype="category"), "no label"),
        ([1, "1", 2] * 10, "all text or all whole numbers"),
        (np.eye(30)[:, :2], "1d array"),
    ]
    for y, message in faults:
        with pytest.raises(ValueError, match=message):
            getattr(gm, name)().fit(X, y)
    with pytest.raises(ValueError, match="only 1 class"):
        getattr(gm, name)().fit(X, words, sample_weight=[0, 1] * 15)


@pytest.mark.parametrize("name", REGRESSORS)
def test_bad_targets(name):
    faults = [("NaN", np.nan), ("NaN", None), ("infinity", np.inf), ("use a classifier", "high")]
    for message, value in [*faults, ("Rescale", 1e200)]:
        with pytest.raises(ValueError, match=message):
            unfitted(name).fit(X, [*SIGNAL[1:], value])


def test_a_bad_second_view_is_named():
    with pytest.raises(ValueError, match=r"Y.*contains NaN"):
        gm.KernelCCA().fit(X, X * [1, np.nan, 1])
    with pytest.raises(ValueError, match=r"Y.*2 columns"):
        gm.KernelCCA().fit(X, X).transform(X, X[:, :2])


@pytest.mark.parametrize("name", WEIGHTED)
def test_bad_weights(name):
    for weights in (-np.ones(30), np.zeros(30), np.full(30, np.nan), np.ones(29), X, ["a"] * 30):
        with pytest.raises(ValueError, match="sample_weight"):
            unfitted(name).fit(X, targets(name, SIGNAL), sample_weight=weights)


BAD_ARGUMENTS = {
    "kernel": ["gaussian", 3, gm.kernels.RBF],
    "gamma": [-1, "wide"],
    "rank": [0, 2.5, "auto"],
    "landmarks": ["random"],
    "n_jobs": [0, 1.5],
    "memory_limit": ["plenty", -1],
    "C": [0, -np.inf, np.nan, "1"],
    "nu": [0, 1.5, "half"],
    "tol": [-1],
    "max_iter": [0, 2.5],
    "alpha": [-1, np.nan, "1"],
    "alphas": [[], [0]],
    "epsilon": [-1],
    "loss": ["absolute"],
    "n_components": [0, 0.95],
    "class_weight": ["equal", {"low": -1}, {"lowe": 2}, [1, 2, 3]],
    "decision_function_shape": ["ova"],
    "kernel_params": ["gamma=2"],
    "fit_intercept": ["False"],
    "probability": ["False"],
}


@pytest.mark.parametrize("name", MACHINES)
def test_a_bad_argument_is_named(name):
    missed = []
    for argument in BAD_ARGUMENTS.keys() & unfitted(name).get_params().keys():
        for value in BAD_ARGUMENTS[argument]:
            try:
                unfitted(name).set_params(**{argument: value}).fit(X, targets(name, SIGNAL))
                missed.append((argument, value))
            except (ValueError, UserWarning) as error:
                missed += [] if argument in str(error) else [(argument, error)]
    assert not missed


def test_an_infeasible_nu_gets_the_largest_that_works():
    y = np.arange(30) < 6
    with pytest.raises(ValueError, match=r"at most 0\.4, not 0\.5"):
        gm.NuSVC(nu=0.5).fit(X, y)
    assert gm.NuSVC(nu=0.4).fit(X, y).plan_.converged
