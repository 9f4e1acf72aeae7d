"""Canonical correlations that are not there."""

import pytest
from estimator_cases import (
    cloud,
)

import gramian as gm

pytestmark = pytest.mark.filterwarnings("error")


def test_independent_views_get_no_flattering_score():
    A, B, A_new, B_new = (cloud(n, seed, 5)[0] for seed, n in enumerate([60, 60, 500, 500]))
    assert abs(gm.KernelCCA().fit(A, B).score(A_new, B_new)) < 0.1
    with pytest.raises(ValueError, match="alpha=0"):
        gm.KernelCCA(alpha=0).fit(A, B)
