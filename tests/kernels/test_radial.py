"""A user's profile is compiled where it can be, and gives the same values where it cannot."""

from dataclasses import dataclass

import numpy as np
import pytest
from kernel_cases import RationalQuadratic, numbers
from scipy.spatial.distance import cdist
from scipy.special import j0

from gramian.compiler.llvm import machine
from gramian.gram import KernelGram
from gramian.kernels import Radial, check_kernel

X = numbers(70)
V = np.random.default_rng(0).normal(size=70)


def radial(formula):
    return dataclass(frozen=True)(type("Own", (Radial,), {"profile": staticmethod(formula)}))(2)


def assigning(r2, xp):
    values = xp.exp(-r2)
    values[r2 > 1] = 0
    return values


def aliasing(r2, xp):
    same = r2
    r2 += 1
    return 1 / same


COMPILED = {
    "powers": lambda r2, xp: (1 + r2**1.5 + r2**3 + r2**0.7) ** -2 + 2.0**-r2,
    "compact": lambda r2, xp: xp.clip(1 - xp.sqrt(r2), 0, None) ** 4 * (4 * xp.sqrt(r2) + 1),
    "extremes": lambda r2, xp: xp.maximum(0.1, xp.minimum(0.9, 1 / (1 + abs(r2 - 1)))),
    "hyperbolic": lambda r2, xp: 1 - xp.tanh(r2) + 1 / xp.cosh(r2),
    "logarithms": lambda r2, xp: 1 / xp.log(3 + r2) + xp.exp2(-xp.log1p(r2) - xp.log2(2 + r2)),
    "choice": lambda r2, xp: xp.where(r2 <= 1, 1 - xp.square(r2) / 2, 0.5 / (r2 + (r2 == 0))),
    "waves": lambda r2, xp: xp.cos(3 * r2) * xp.sinc(xp.sqrt(r2)) + xp.sin(1 - r2) / (1 + r2),
}
CALLED = {
    "SciPy": lambda r2, xp: j0(xp.sqrt(r2)),
    "assigning": assigning,
    "aliasing": aliasing,
    "long": lambda r2, xp: sum(xp.exp(-r2 / scale) for scale in range(1, 200)),
}


@pytest.mark.parametrize("name", COMPILED | CALLED)
def test_a_profile_gives_what_numpy_gives(name):
    formula = (COMPILED | CALLED)[name]
    expected = formula(cdist(X, X, "sqeuclidean") / 4, np)
    for single, tolerance in ((False, 1e-11), (True, 2e-5)):
        gram = KernelGram(radial(formula), X, single=single)
        assert bool(gram._fused) == (name in COMPILED)
        np.testing.assert_allclose(gram.block(), expected, atol=tolerance)
        np.testing.assert_allclose(gram.matmul(V), expected @ V, atol=10 * tolerance)


@pytest.mark.parametrize("name", COMPILED)
def test_the_slope_of_a_compiled_profile_matches_finite_differences(name):
    kernel, W = radial(COMPILED[name]), np.outer(V, V[::-1])
    up, down = (kernel.replace(lengthscale=2 + step)(X) for step in (1e-5, -1e-5))
    expected = np.sum(W * (up - down)) / 2e-5
    assert KernelGram(kernel, X).gradient(W) == pytest.approx([expected], rel=1e-5)


def test_other_values_of_a_field_need_no_new_code():
    check_kernel(RationalQuadratic(1.5, 0.8), X)
    before = len(machine._compiled)
    check_kernel(RationalQuadratic(2.5, 1.3), X)
    assert len(machine._compiled) == before


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_compiled_profile_that_is_not_finite_is_refused():
    gram = KernelGram(radial(lambda r2, xp: xp.sqrt(1 - r2)), X)
    assert gram._fused
    with pytest.raises(ValueError, match="finite value for each distance"):
        gram.matmul(V)


@pytest.mark.parametrize(
    "formula",
    [
        lambda r2, xp: xp.maximum(1 - xp.sqrt(r2), 0) ** 2.7,
        lambda r2, xp: 1 / xp.cosh(xp.sqrt(r2)),
        lambda r2, xp: 2 / (1 + xp.exp(r2)),
    ],
)
def test_a_profile_that_has_fallen_to_zero_has_no_slope(formula):
    rows, kernel, weights = np.vstack([X[1:], X[0] + 1e4]), radial(formula), np.outer(V, V)
    below, above = (kernel.replace(lengthscale=2 + step)(rows) for step in (-1e-5, 1e-5))
    found = KernelGram(kernel, rows).gradient(weights)
    assert np.ravel(found)[0] == pytest.approx(np.vdot(weights, above - below) / 2e-5, rel=1e-5)
