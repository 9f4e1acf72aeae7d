"""`KernelTweedieRegressor` against scikit-learn and its optimality conditions."""

import numpy as np
import pytest
from estimator_cases import cloud
from numpy.testing import assert_allclose
from sklearn.linear_model import TweedieRegressor

import gramian as gm

pytestmark = pytest.mark.filterwarnings("error")
X, SIGNAL, X_NEW = cloud(120)
RNG = np.random.default_rng(0)
YEARS, WEIGHTS = RNG.uniform(0.1, 2, (2, 120))
COUNTS = RNG.poisson(YEARS * np.exp(SIGNAL / 2))


@pytest.mark.parametrize("power", [0, 1, 1.4, 2, 3])
def test_the_linear_case_is_scikit_learn_s(power):
    y, options = COUNTS + 0.3 * (power >= 2), {"power": power, "alpha": 0.05, "tol": 1e-9}
    model = gm.KernelTweedieRegressor(kernel="linear", **options).fit(X + 2, y, WEIGHTS, YEARS)
    arguments = X + 2, y / YEARS, WEIGHTS * YEARS
    expected = TweedieRegressor(max_iter=1000, **options).fit(*arguments)
    assert_allclose(model.predict(X_NEW, exposure=3), 3 * expected.predict(X_NEW), rtol=1e-4)
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    if power:
        assert model.score(X + 2, y, WEIGHTS, YEARS) == pytest.approx(expected.score(*arguments))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_an_exposure_is_an_offset_and_the_total_is_right(unit):
    model = gm.KernelTweedieRegressor(alpha=0.01 * unit, tol=1e-8)
    errors = COUNTS - model.fit(X, unit * COUNTS, exposure=YEARS).predict(X, YEARS) / unit
    assert_allclose(model.dual_coef_ * 0.01 * YEARS.sum(), errors, atol=1e-6)
    assert errors.sum() == pytest.approx(0, abs=1e-6)


def test_a_constant_target_converges():
    assert_allclose(gm.KernelTweedieRegressor().fit(X, np.full(120, 3.7)).predict(X_NEW), 3.7)


@pytest.mark.parametrize(
    ("power", "y", "exposure", "message"),
    [
        (1, COUNTS - 1, None, "negative values"),
        (2, COUNTS, None, "zeros, but the Gamma"),
        (1, 0 * COUNTS, None, "0 in every training row"),
        (0.5, COUNTS, None, "power=0.5"),
        (1, COUNTS, np.r_[1, 0, YEARS[2:]], "above 0, but it is 0 in row 2"),
        (1, COUNTS, np.r_[np.nan, YEARS[1:]], "it is nan in row 1"),
        (1, COUNTS, YEARS[1:], "exposure has 119"),
    ],
)
def test_bad_input_is_refused(power, y, exposure, message):
    with pytest.raises(ValueError, match=message):
        gm.KernelTweedieRegressor(power).fit(X, y, exposure=exposure)
