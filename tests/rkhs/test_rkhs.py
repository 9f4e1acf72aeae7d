"""Feature maps, functions, mean embeddings and Mercer expansions."""

import math

import numpy as np
import pytest
from scipy.special import eval_hermite

from gramian.bounds import mean_deviation_bound
from gramian.kernels import RBF, InverseMultiquadric, Linear, Polynomial, Sigmoid, Spectrum
from gramian.rkhs import Function, mean_embedding, mercer

# Of exp(-(x - z)^2 / 2) under the standard normal.
GAUSSIAN_SPECTRUM = [0.6180340, 0.2360680, 0.0901699, 0.0344419]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def gaussian_eigenfunctions(x):
    j, x, a, c = np.arange(4), np.asarray(x)[:, None], 0.25, math.sqrt(5) / 4
    scale = (c / a) ** 0.25 / np.sqrt(2**j * np.array([1, 1, 2, 6]))
    return scale * np.exp(-(c - a) * x**2) * eval_hermite(j, math.sqrt(2 * c) * x)


def test_the_quadratic_feature_map():
    a, b = Polynomial(2, 0).features([[1, 2], [3, 4]])
    assert sorted(a) == pytest.approx([1, 2 * math.sqrt(2), 4])
    assert a @ b == pytest.approx(121)


@pytest.mark.parametrize(
    "kernel",
    [Linear(), Polynomial(3, 2, 0.5), 2 * Linear() + Polynomial(2) * Linear().on(0) + 1],
)
def test_features_reproduce_the_kernel(kernel):
    X, Z = normal(2, 12, 3)
    assert kernel.features(X) @ kernel.features(Z).T == pytest.approx(kernel(X, Z))


def test_limits_of_the_gaussian_and_the_multiquadric_diagonal():
    assert RBF(1e-3)([0, 1, 2]) == pytest.approx(np.eye(3))
    assert RBF(1e6)([0, 1, 2]) == pytest.approx(np.ones((3, 3)))
    assert InverseMultiquadric(4).diag([0, 7]) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("kernel", "rows"),
    [(RBF(1.5), normal(8, 2)), (Spectrum(2), ["abab", "bab", "cab", "abc", "a", "cc", "ba", "bc"])],
)
def test_reproducing_property_and_arithmetic(kernel, rows):
    a, b = normal(2, 4)
    f, g = Function(kernel, rows[:4], a), Function(kernel, rows[4:], b)
    sections = [Function(kernel, rows[i : i + 1], [1]) for i in range(8)]
    assert [f.inner(section) for section in sections] == pytest.approx(f(rows))
    assert f.norm() ** 2 == pytest.approx(a @ kernel(rows[:4]) @ a)
    assert (1 - (2 * f - g / 4))(rows) == pytest.approx(1 - 2 * f(rows) + g(rows) / 4)
    sides = 2 * f.norm() ** 2 + 2 * g.norm() ** 2
    assert (f + g).norm() ** 2 + (f - g).norm() ** 2 == pytest.approx(sides)
    assert (f + 5).norm() == f.norm()


def test_a_function_owns_its_arrays():
    centers, coef = normal(4, 2), normal(4)
    f = Function(RBF(), centers, coef)
    before = f([[0, 0]])
    centers[:], coef[:] = 0, 0
    assert f([[0, 0]]) == before


def test_an_embedding_takes_means():
    X, f = normal(30, 2), Function(RBF(1), normal(5, 2, seed=1), normal(5))
    weights = np.arange(30)
    assert mean_embedding(RBF(1), X).inner(f) == pytest.approx(f(X).mean())
    assert mean_embedding(RBF(1), X, weights).inner(f) == pytest.approx(
        np.average(f(X), weights=weights)
    )


def test_embeddings_concentrate():
    for X in normal(20, 100):
        sample = mean_embedding(RBF(1), X)
        # The standard normal's embedding is exp(-x^2 / 4) / sqrt(2), of squared norm 1 / sqrt(3).
        square = sample.norm() ** 2 - math.sqrt(2) * np.exp(-(X**2) / 4).mean() + 3**-0.5
        assert 0 < math.sqrt(square) < mean_deviation_bound(1, 100, sharp=True)


def test_quadrature_gives_the_analytic_spectrum():
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    found = mercer(RBF(1), nodes, 4, sample_weight=weights)
    assert found.eigenvalues == pytest.approx(GAUSSIAN_SPECTRUM, abs=1e-6)
    at_one = np.array([0.8977737, 1.3424848, 0.7846830, -0.4186860])
    signs = np.sign(found.eigenfunctions([1])[0] * at_one)
    assert signs * found.eigenfunctions([1])[0] == pytest.approx(at_one, abs=1e-6)
    grid = np.linspace(-3, 3, 13)
    assert signs * found.eigenfunctions(grid) == pytest.approx(
        gaussian_eigenfunctions(grid), abs=1e-6
    )


@pytest.mark.parametrize("rows", [1000, 2500])
def test_a_sample_approaches_the_analytic_spectrum(rows):
    X = normal(rows)
    found = mercer(RBF(1), X, 4)
    assert found.eigenvalues == pytest.approx(GAUSSIAN_SPECTRUM, abs=0.04)
    values = found.eigenfunctions(X)
    assert values.T @ values / rows == pytest.approx(np.eye(4), abs=1e-5)
    assert found.eigenfunctions.norm() ** 2 == pytest.approx(1 / found.eigenvalues)


def test_a_finite_expansion_is_exact_on_new_points():
    kernel, new = Polynomial(2), 3 * normal(5, 2, seed=1)
    found = mercer(kernel, normal(40, 2), 10)
    assert len(found.eigenvalues) == 6
    assert found.features(new) @ found.features(new).T == pytest.approx(kernel(new))


def test_weights_mean_repeats():
    weighted = mercer(RBF(), [0, 1, 3, 9], 3, sample_weight=[2, 1, 3, 0])
    repeated = mercer(RBF(), [0, 0, 1, 3, 3, 3], 3)
    assert weighted.eigenvalues == pytest.approx(repeated.eigenvalues)
    assert abs(weighted.eigenfunctions([2, 9])) == pytest.approx(
        abs(repeated.eigenfunctions([2, 9]))
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Function(RBF(1), [0, 1], [1]), "2 centers"),
        (lambda: Function(RBF(1), [0], [1]) + Function(RBF(2), [0], [1]), "one kernel"),
        (lambda: Function(RBF(1), [[0, 1]], [1])([[1, 2, 3]]), "3 columns"),
        (lambda: Function(Sigmoid(), [1, 2], [1, -0.9]).norm(), "no norm"),
        (lambda: mean_embedding(RBF(1), []), "no rows"),
        (lambda: mean_embedding(RBF(1), [0, 1], [1, -1]), "sample_weight"),
        (lambda: mercer(Sigmoid(), [1, 2], 1), "not positive semi-definite"),
        (lambda: mercer(Linear(), [0, 0]), "no eigenfunctions"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
