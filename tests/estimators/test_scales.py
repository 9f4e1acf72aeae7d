"""Rows and targets with large offsets, extreme scales or no spread at all."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from estimator_cases import (
    MACHINES,
    REGRESSORS,
    assert_same_outputs,
    cloud,
    column,
    outputs,
    repeatable,
    targets,
    unfitted,
)
from numpy.testing import assert_allclose

import gramian as gm
from gramian.kernels import RBF, Laplacian, Matern

pytestmark = pytest.mark.filterwarnings("error")
X, SIGNAL, X_NEW = cloud(40)


def test_large_offsets_cost_no_digits():
    assert_allclose(RBF(1)(1.7e9 + column(0, 1, 3))[0], [1, 0.606531, 0.011109], atol=1e-6)
    single = (20000 + column(0, 1, 2, 3, 4)).astype(np.float32)
    assert_allclose(gm.KernelPCA(1, kernel="linear").fit(single).eigenvalues_, [10])
    rows = 50000 + column(0, 1, 3, 4)
    model = gm.SVC(kernel="linear", C=10).fit(rows, [0, 0, 1, 1])
    assert_allclose(model.decision_function(rows), [-2, -1, 1, 2], atol=1e-6)
    assert_allclose(rows @ model.coef_[0] + model.intercept_, [-2, -1, 1, 2], atol=1e-4)


@pytest.mark.parametrize("kernel", [None, Matern(), Laplacian()], ids=str)
@pytest.mark.parametrize("name", MACHINES)
def test_a_constant_column_changes_no_estimator(name, kernel):
    y, options = targets(name, SIGNAL), {"kernel": kernel}
    wider, wider_new = (np.c_[rows, np.full(len(rows), 2024)] for rows in (X, X_NEW))
    found = outputs(repeatable(name, **options).fit(wider, y), wider_new)
    assert_same_outputs(found, outputs(repeatable(name, **options).fit(X, y), X_NEW), 1e-6)


@pytest.mark.parametrize("rank", [None, 5])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("value", [0.0, 7.0])
@pytest.mark.parametrize("name", MACHINES)
def test_rows_that_are_all_the_same_give_a_constant(name, value, kernel, rank):
    rows, model = np.full((12, 2), value), unfitted(name, kernel=kernel, rank=rank)
    with warnings.catch_warnings():
        # Classes that coincide have no margin, which NuSVC reports.
        warnings.filterwarnings("ignore", "NuSVC did not converge")
        model.fit(rows, targets(name, SIGNAL[:12]))
    for method, values in outputs(model, rows).items():
        if values.dtype.kind == "f":
            assert np.abs(values).max() < 1e3 and np.ptp(values, axis=0).max() < 1e-9, method


@pytest.mark.parametrize("rank", [None, 3])
@pytest.mark.parametrize("kernel", [None, "linear"])
@pytest.mark.parametrize("name", [*REGRESSORS, "huber"])
def test_a_constant_target_is_predicted_everywhere(name, kernel, rank):
    model = gm.KernelRidge(loss=name) if name == "huber" else repeatable(name)
    model.set_params(kernel=kernel, rank=rank).fit(column(0, 1, 2, 3, 4), [500] * 5)
    assert_allclose(model.predict(column(2, 9)), 500)


@pytest.mark.parametrize("scale", [1e-170, 1e300])
@pytest.mark.parametrize("kernel", [None, "rbf", "linear", "poly", "cosine", Laplacian()], ids=str)
@pytest.mark.parametrize("name", MACHINES)
def test_extreme_rows_give_the_unscaled_model_or_a_refusal_that_names_it(name, kernel, scale):
    y = targets(name, SIGNAL)
    try:
        model = repeatable(name, kernel=kernel).fit(scale * X, y)
    except ValueError as refusal:
        assert re.search(r"scale of X|(Rescale|Standardise) the columns", str(refusal))
    else:
        expected = outputs(repeatable(name, kernel=kernel).fit(X, y), X_NEW)
        assert_same_outputs(outputs(model, scale * X_NEW), expected, 1e-5)


@pytest.mark.parametrize("form", [np.array, sp.csr_array, pd.DataFrame])
@pytest.mark.parametrize(("scale", "spread"), [(1e-170, "e-170"), (1e300, r"e\+300")])
def test_the_refusal_gives_the_scale_and_a_lengthscale_to_match_is_welcome(form, scale, spread):
    for options in ({}, {"gamma": 1}):
        with pytest.raises(ValueError, match=f"scale of X is extreme.*{spread}"):
            gm.SVC(**options).fit(form(scale * X), SIGNAL > 0)
    found, expected = (
        repeatable("SVR", kernel=RBF(s / 2)).fit(form(s * X), SIGNAL).predict(s * X_NEW)
        for s in (scale, 1)
    )
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-170, 1e90])
@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
def test_extreme_targets_give_the_unscaled_model(name, scale):
    def predictions(unit):
        tube = {"epsilon": 0.1 * unit} if name == "SVR" else {}
        return repeatable(name, C=unit, **tube).fit(X, unit * SIGNAL).predict(X_NEW) / unit

    assert_allclose(predictions(scale), predictions(1), atol=1e-5)


def test_extreme_targets_beside_the_default_arguments_are_named():
    with pytest.warns(UserWarning, match="covers all of y, whose range is .*e-170"):
        gm.SVR().fit(X, 1e-170 * SIGNAL)
    with pytest.raises(ValueError, match=r"scale of y, whose range is .*e-170"):
        gm.NuSVR().fit(X, 1e-170 * SIGNAL)
    with pytest.raises(ValueError, match="Rescale"):
        gm.SVR().fit(X, 1e300 * SIGNAL)
