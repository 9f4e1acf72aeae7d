"""An Auto model with many centres predicts batches in float32, where that changes nothing."""

import numpy as np

import gramian as gm
from gramian.fitting.precision import in_single_if_close
from gramian.kernels import RBF
from gramian.rkhs import Function
from gramian.runtime import Runtime

X = np.random.default_rng(0).normal(size=(1100, 2))


def test_a_batch_agrees_with_single_rows():
    model = gm.AutoRegressor(RBF(0.5), model="ridge", holdout=0).fit(
        X, np.sin(4 * X[:, 0]) + np.random.default_rng(1).normal(0, 0.3, len(X))
    )
    assert model.estimator_.function_.single
    np.testing.assert_allclose(model.predict(X)[:5], model.predict(X[:5]), atol=2e-4)


def test_coefficients_that_cancel_keep_float64():
    twins, signs = np.r_[X, X + 1e-5], np.repeat([1e5, -1e5], len(X))
    assert not in_single_if_close(Function(RBF(1), twins, signs), Runtime()).single
