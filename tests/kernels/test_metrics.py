"""A user's distance. `kernel_cases.py` holds two, which every back end's tests run."""

from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_cases import Canberra, Minkowski, numbers
from scipy.spatial.distance import cdist
from scipy.special import j0

from gramian.gram import KernelGram
from gramian.kernels import Metric, Radial, parse


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda: Metric(lambda x, z, xp: abs(x - z) / (abs(x) + abs(z))), "finite"),
        (lambda: Metric(lambda x, z, xp: abs(x + z)), "0 between equal cells"),
        (lambda: Metric(lambda x, z, xp: xp.maximum(x - z, 0)), "symmetric"),
        (lambda: Metric(lambda x, z, xp: -abs(x - z)), "never negative"),
        (lambda: Metric(lambda x, z, xp: (x - z) ** 2, homogeneous=True), "homogeneous"),
        (lambda: Metric(lambda x, z, xp: abs(x * x - z * z), stationary=True), "stationary"),
        (lambda: Metric(lambda x, z, xp: 1 - j0(x - z)), "only the operations"),
        (lambda: Metric(lambda x, z, xp: abs(x - z), 0), "degree"),
        (lambda: "euclidean", "must be a Metric"),
    ],
)
def test_what_is_no_distance_is_refused(metric, message):
    with pytest.raises(ValueError, match=message):
        type("Own", (Radial,), {"metric": metric()})


def test_it_is_compiled_and_has_a_text():
    kernel = Canberra(2) * Minkowski([1, 2, 3])
    assert KernelGram(kernel, numbers(9))._fused
    assert parse(str(kernel), {"Canberra": Canberra, "Minkowski": Minkowski}) == kernel


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_an_automatic_lengthscale_is_the_mean_distance(form):
    X = numbers(63)
    assert Canberra().resolve(form(X)).lengthscale == pytest.approx(cdist(X, X, "canberra").mean())


def test_cells_that_float32_would_merge_stay_apart():
    @dataclass(frozen=True)
    class Hellinger(Radial):
        metric = Metric(lambda x, z, xp: (xp.sqrt(x) - xp.sqrt(z)) ** 2, signed=False)

        def profile(self, distance, xp):
            return xp.exp(-distance)

    found = KernelGram(Hellinger(1e-10), [1e10, 1e10 + 2], single=True).block()
    assert found[0, 1] == pytest.approx(np.exp(-1), 1e-4)
    with pytest.raises(ValueError, match="Column 0 has negative values"):
        Hellinger(1)([-1.0])
