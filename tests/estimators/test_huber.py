"""Ridge with the Huber loss."""

import numpy as np
import pytest
from estimator_cases import (
    cloud,
)

import gramian as gm

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("options", [{}, {"rank": 60}, {"kernel": "poly"}], ids=str)
def test_the_huber_loss_shrugs_off_outliers(options):
    rows, y, _ = cloud(700)
    spoiled = y[:300].copy()
    spoiled[::20] = 1e9 * np.random.default_rng(0).choice([-1, 1, 1], 15)
    model = gm.KernelRidge(0.3, random_state=0, **options)
    clean = model.fit(rows[:300], y[:300]).score(rows[300:], y[300:])
    model.set_params(loss="huber").fit(rows[:300], spoiled)
    assert model.score(rows[300:], y[300:]) > clean - 0.05
