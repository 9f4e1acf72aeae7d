"""Guarantees hold only where they are declared, and learning keeps to declared ranges."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from kernel_cases import NUMERIC, RationalQuadratic, numbers

import gramian as gm
from gramian.kernels import (
    RBF,
    InverseMultiquadric,
    Linear,
    Radial,
    Sigmoid,
    Spectrum,
    Tanimoto,
    check_kernel,
    parameter,
)
from gramian.kernels.algebra import Sum
from gramian.kernels.distance import DistanceKernel
from gramian.learning.parameters import Parameters


def hat(self, s, xp):
    return (1 - s) * xp.exp(-s)


@dataclass(frozen=True, repr=False)
class Hat(DistanceKernel):
    lengthscale: float = 1.0
    profile = hat


@dataclass(frozen=True, repr=False)
class BentRBF(RBF):
    profile = hat


class Difference(Sum):
    def _combine(self, values, xp):
        return np.subtract(*values)


@dataclass(frozen=True)
class Stable(Radial):
    power: float = parameter(0.5, above=0, at_most=1)
    psd = "declared"
    never_negative = True

    def profile(self, r2, xp):
        return xp.exp(-(r2**self.power))


@dataclass(frozen=True)
class Limited(Radial):
    lengthscale: float = parameter("auto", at_least=2, below=3)
    floor: float = parameter(1.0, at_least=1)
    ceiling: float = parameter(-1.0, below=0.5)

    def profile(self, r2, xp):
        return self.floor * xp.exp(-r2 + self.ceiling)


def claims(kernel):
    return kernel.psd, kernel.never_negative, kernel.largest_value


@pytest.mark.parametrize("kernel", [Hat(), BentRBF(), Difference((RBF(), RBF())), Limited()])
def test_a_new_formula_claims_nothing(kernel):
    for built in (kernel, 2 * kernel + RBF(), (kernel * RBF()).on(0), kernel.normalized()):
        assert claims(built) == ("unknown", False, math.inf)


def test_the_algebra_derives_guarantees():
    assert claims(2 * RBF() * InverseMultiquadric(4) + 1) == ("proven", True, 1.5)
    assert claims((3 * Stable()).on(0) ** 2) == ("declared", True, 9)
    assert claims(RationalQuadratic() + Tanimoto()) == ("declared", False, 2)
    assert claims(Sigmoid().exp()) == ("unknown", True, pytest.approx(math.e))
    assert claims(0 * Linear() + RBF()) == ("proven", False, math.inf)
    assert claims(Spectrum().normalized()) == ("proven", True, 1)


def test_guarantees_hold_on_signed_rows():
    X = 3 * (numbers(30) - 1)
    for kernel in NUMERIC:
        if not any(name in str(kernel) for name in ("Chi2", "MinMax", "log1p")):
            K = kernel(X)
            assert np.abs(K).max() <= kernel.largest_value * (1 + 1e-12), kernel
            assert K.min() >= 0 or not kernel.never_negative, kernel


def test_the_contract_catches_false_claims():
    @dataclass(frozen=True)
    class Boastful(Radial):
        never_negative = True
        largest_value = 0.5

        def profile(self, r2, xp):
            return hat(self, r2, xp)

    with pytest.raises(AssertionError, match=r"(?s)never negative.*reaches 1"):
        check_kernel(Boastful(1), numbers(20))
    check_kernel(Stable(1, power=1), numbers(20))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Stable(power=1.00001), "power must be at most 1"),
        (lambda: Stable().replace(power=0), "power must be above 0"),
        (lambda: Limited(ceiling=0.5), "ceiling must be below 0.5"),
        (lambda: Limited([2, 3]), "lengthscale must be below 3"),
        (lambda: parameter(1, above=0, at_least=0), "one of above"),
        (lambda: parameter(1, above=2, below=1), "a greater one"),
    ],
)
def test_values_outside_a_range_are_refused(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_every_step_stays_in_range_and_has_the_right_slope():
    start = Parameters(Stable(1, 1) + Limited().resolve([0, 1]))
    rng = np.random.default_rng(0)
    for theta in rng.choice([-60, -1, 0, 1, 60], (50, start.size)):
        start.at(theta)  # The constructors refuse what is out of range.

    def values(theta):
        return np.array([start.at(theta).get_params()[name] for name in start.free])

    theta = rng.normal(size=start.size)
    slopes = (values(theta + 1e-6) - values(theta - 1e-6)) / 2e-6
    assert start.chain(theta, np.ones(start.size)) == pytest.approx(slopes, rel=1e-5)
    assert np.abs(slopes).min() > 1e-3


def test_learning_reaches_the_end_of_a_range_and_can_leave_it():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 6, 80))
    smooth = gm.learn_kernel(Stable(1), x, np.sin(x) + 0.01 * rng.normal(size=80))
    assert 0.99 < smooth.power <= 1
    walk = np.cumsum(rng.normal(size=80) * np.sqrt(np.diff(x, prepend=0)))
    assert gm.learn_kernel(Stable(1, power=1), x, walk, "marginal_likelihood").power < 0.8
