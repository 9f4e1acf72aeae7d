"""A model shares no array with its caller."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from estimator_cases import (
    MACHINES,
    assert_same_outputs,
    cloud,
    outputs,
    targets,
    unfitted,
)

from gramian.kernels import RBF

pytestmark = pytest.mark.filterwarnings("error")
X, SIGNAL, X_NEW = cloud(40)


@pytest.mark.parametrize("form", [np.array, sp.csr_array, pd.DataFrame, RBF(2)])
@pytest.mark.parametrize("name", MACHINES)
def test_the_model_and_the_caller_own_their_arrays(name, form):
    rows, y = form(X), targets(name, SIGNAL)
    new, kernel = (form(X_NEW, X), "precomputed") if form == RBF(2) else (X_NEW, None)
    model = unfitted(name, kernel=kernel).fit(rows, y)
    assert abs(rows - form(X)).max().max() == 0 and (y == targets(name, SIGNAL)).all()
    before = outputs(model, new, ["residual"])
    rows *= 0
    y[:] = y[0]
    assert_same_outputs(outputs(model, new, ["residual"]), before)
