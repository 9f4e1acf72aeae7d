"""The Gaussian process against closed forms, scikit-learn, and draws from a known process."""

import pickle
import tracemalloc
import warnings

import kernel_cases as cases
import numpy as np
import pandas as pd
import pytest
from estimator_cases import cloud
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import null_space
from scipy.stats import multivariate_normal
from sklearn import gaussian_process
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import kernels as theirs

import gramian as gm
from gramian import GaussianProcessRegressor as Process
from gramian.kernels import RBF, Constant, Linear, Matern, Spectrum, WeisfeilerLehman
from gramian.learning import search

pytestmark = pytest.mark.filterwarnings("error")
X, Y, X_NEW = cloud(60)
TWO = np.c_[Y, 50 + 9 * np.cos(Y)]
VARIANCES = np.linspace(0.02, 0.6, 60)


def posterior(kernel, rows, y, noise, new, intercept=True):
    """The textbook's formulas. A very wide prior stands for an unknown constant."""
    wide = 1e7 * intercept
    cross, matrix = kernel(new, rows) + wide, kernel(rows) + wide + np.diag(noise + 0 * y)
    gains = np.linalg.solve(matrix, cross.T).T
    centre = y.mean() * intercept
    return centre + gains @ (y - centre), kernel(new) + wide - gains @ cross.T


def assert_posterior(model, new, mean, covariance, tolerance=1e-5, **options):
    found, std = model.predict(new, return_std=True, **options)
    assert_allclose(found, mean, atol=tolerance)
    assert_allclose(std**2, covariance.diagonal(), atol=tolerance)
    assert_allclose(model.predict(new, return_cov=True, **options)[1], covariance, atol=tolerance)


@pytest.mark.parametrize(
    ("intercept", "at", "mean", "std"),
    [
        (False, 2, 1.0078032, 0.6061314),
        (True, 2, 1.1093629, 0.6130588),
        (True, 10, 0.7919496, 1.23027),
    ],
)
def test_three_points(intercept, at, mean, std):
    model = Process(RBF(1), alpha=0.1, optimizer=None, fit_intercept=intercept)
    found = model.fit([[0], [1], [3]], [1, 2, 0]).predict([[at]], return_std=True)
    assert_allclose(np.ravel(found), [mean, std], atol=1e-7)


@pytest.mark.parametrize("rank", [None, 60])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [None, VARIANCES], ids=["learned", "known"])
@pytest.mark.parametrize("kernel", [Matern(), Linear(), RBF() + Linear()], ids=str)
def test_the_posterior_is_that_of_the_learned_covariance(kernel, alpha, intercept, rank):
    model = Process(kernel, alpha=alpha, fit_intercept=intercept, rank=rank).fit(X + 1, 3 * Y + 2)
    prior, noise = model.scale_**2 * model.kernel_, model.noise_ + (0 if alpha is None else alpha)
    mean, covariance = posterior(prior, X + 1, 3 * Y + 2, noise, X_NEW, intercept)
    assert_posterior(model, X_NEW, mean, covariance, 1e-4, noise=False)
    assert_posterior(model, X_NEW, mean, covariance + model.noise_ * np.eye(25), 1e-4)
    if rank is None:
        axes = null_space(np.ones((1, 60))) if intercept else np.eye(60)
        density = multivariate_normal(cov=axes.T @ (prior(X + 1) + np.diag(noise + 0 * Y)) @ axes)
        assert model.log_marginal_likelihood() == pytest.approx(density.logpdf((3 * Y + 2) @ axes))


@pytest.mark.parametrize(
    ("kernel", "make"),
    [(Spectrum(2) + Spectrum(1), cases.strings), (WeisfeilerLehman(1), cases.graphs)],
    ids=["strings", "graphs"],
)
def test_strings_and_graphs(kernel, make):
    rows, rng = make(70), np.random.default_rng(0)
    y = rng.multivariate_normal(np.zeros(70), kernel(rows) + 0.25 * np.eye(70))
    model = Process(kernel).fit(rows[:60], y[:60])
    prior = model.scale_**2 * model.kernel_
    expected = posterior(prior, rows[:60], y[:60], model.noise_, rows[60:])
    assert_posterior(model, rows[60:], *expected, 1e-4, noise=False)
    assert 0.1 < model.noise_ < 0.6


@pytest.mark.parametrize("kernel", [k for k in cases.NUMERIC if k.psd == "proven"], ids=str)
def test_every_kernel_can_be_learned(kernel):
    rows = cases.numbers(40)
    y = np.sin(rows[:, 0]) + 0.2 * Y[:40]
    model, guess = Process(kernel).fit(rows, y), Process(Constant()).fit(rows, y)
    assert model.log_marginal_likelihood() > guess.log_marginal_likelihood() - 3
    assert 0.6 < np.mean(abs(y - model.predict(rows)) < 2 * model.noise_**0.5) <= 1


def test_an_iterating_fit_gives_the_same_deviations():
    rows, y, _ = cloud(1200)
    model = Process(Matern(2), alpha=0.1, optimizer=None, memory_limit="24MB", n_jobs=1).fit(
        rows, y
    )
    assert model.plan_.solver == "conjugate gradients"
    assert_posterior(model, X_NEW, *posterior(Matern(2), rows, y, 0.1, X_NEW), 1e-4)


def test_far_from_the_data_landmarks_leave_the_priors_variance():
    model = Process(RBF(1), alpha=0.1, optimizer=None, rank=8, fit_intercept=False).fit(X, Y)
    assert_allclose(model.predict(X_NEW + 50, return_std=True)[1], 1)


def drawn(count, seed):
    """From a process with the lengthscales 0.7 and 2, a signal of 3 and noise of 0.5."""
    rng = np.random.default_rng(seed)
    rows = rng.uniform(-4, 4, (count, 3))
    waves = rows @ (rng.normal(size=(3, 500)) * [[1 / 0.7], [1 / 2], [0]])
    truth = 3 * np.cos(waves + rng.uniform(0, 2 * np.pi, 500)) @ rng.normal(size=500) / 250**0.5
    return rows, truth + 0.5 * rng.normal(size=count), truth


@pytest.mark.parametrize(("count", "rank"), [(400, None), (2100, 250)])
def test_a_known_process_is_recovered_and_its_intervals_cover(count, rank):
    rows, y, truth = drawn(count + 2000, 0)
    model = Process(rank=rank, random_state=0).fit(rows[:count], y[:count])
    assert_allclose(model.kernel_.lengthscale[:2], [0.7, 2], rtol=0.2)
    assert model.kernel_.lengthscale[2] > 20 and model.noise_ == pytest.approx(0.25, rel=0.2)
    for noise, values, slack in [(True, y, 0.03), (False, truth, 0.07)]:
        mean, std = model.predict(rows[count:], return_std=True, noise=noise)
        assert np.mean(abs(values[count:] - mean) < 1.645 * std) == pytest.approx(0.9, abs=slack)


@pytest.mark.parametrize("size", [1, 1e-40])
def test_the_quick_search_for_many_rows_ends_at_the_optimum(size, monkeypatch):
    rows, y, _ = drawn(320, 1)
    quick = Process(size * Matern([2, 2, 2])).fit(rows, y)
    monkeypatch.setattr(search, "_EXACT_ROWS", 1000)
    careful = Process(Matern([2, 2, 2])).fit(rows, y)
    assert quick.log_marginal_likelihood() > careful.log_marginal_likelihood() - 0.3


def test_few_rows_do_not_get_overconfident_intervals():
    covered = []
    for seed in range(12):
        rows, y, _ = cloud(320, seed, width=8)
        mean, std = Process().fit(rows[:20], y[:20]).predict(rows[20:], return_std=True)
        covered.append(np.mean(abs(y[20:] - mean) < 1.645 * std))
    assert np.mean(covered) > 0.78


def test_a_function_without_noise_is_interpolated():
    rows, new = np.linspace(0, 6, 25)[:, None], np.linspace(0.1, 5.9, 40)[:, None]
    mean, std = Process().fit(rows, np.sin(rows[:, 0])).predict(new, return_std=True)
    assert (abs(mean - np.sin(new[:, 0])) < 3 * std).all() and std.max() < 1e-3


def test_fixed_parameters_stay_and_restarts_find_the_better_optimum():
    rows = np.random.default_rng(0).uniform(0, 10, (50, 1))
    y = np.sin(5 * rows[:, 0]) + 0.1 * Y[:50]
    assert Process(RBF(3), fixed=["lengthscale"]).fit(rows, y).kernel_ == RBF(3)
    once, again = (
        Process(RBF(4), n_restarts_optimizer=n, random_state=0).fit(rows, y) for n in (0, 12)
    )
    assert again.log_marginal_likelihood_value_ > once.log_marginal_likelihood_value_ + 10


THEIRS = [
    theirs.ConstantKernel() * theirs.RBF([1, 1, 1], (0.1, 1e9)) + theirs.WhiteKernel(),
    2 * theirs.Matern(2, nu=2.5) + theirs.WhiteKernel(0.1, "fixed") + 0.5,
    theirs.Matern(9, "fixed", nu=0.5) * theirs.RBF(2) * 2 + 0.3 * theirs.Matern(nu=1.5),
    theirs.DotProduct() ** 2 + 0.5 * theirs.WhiteKernel(),
]


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y, {"alpha": 0.01}),
        (Y[:, None], {"alpha": VARIANCES, "n_restarts_optimizer": 1, "random_state": 0}),
        (TWO, {"normalize_y": True, "alpha": 0.05}),
        (TWO, {"optimizer": None}),
    ],
    ids=["plain", "known noise", "two targets", "as given"],
)
@pytest.mark.parametrize("kernel", THEIRS, ids=["RBF", "Matern", "product", "untranslated"])
def test_scikit_learns_kernels_give_its_numbers(kernel, y, options):
    warnings.simplefilter("ignore", ConvergenceWarning)
    model = Process(kernel, **options).fit(X, y)
    expected = gaussian_process.GaussianProcessRegressor(kernel, **options).fit(X, y)
    assert model.log_marginal_likelihood() == pytest.approx(expected.log_marginal_likelihood())
    pairs = [(m.predict(X_NEW), m.sample_y(X_NEW[:5], 3)) for m in (model, expected)]
    for asked in ({"return_std": True}, {"return_cov": True}):
        pairs = [
            (*own, *m.predict(X_NEW, **asked))
            for own, m in zip(pairs, (model, expected), strict=True)
        ]
    for found, values in zip(*pairs, strict=True):
        assert_allclose(found, values, atol=2e-4 * np.abs(values).max(), strict=True)
    assert_allclose(model.kernel_(X_NEW), expected.kernel_(X_NEW), rtol=1e-2, atol=1e-4)
    at = kernel.theta + 0.3
    found, values = (np.hstack(m.log_marginal_likelihood(at, True)) for m in (model, expected))
    assert_allclose(found, values, rtol=1e-6)


def test_before_a_fit_scikit_learns_kernels_give_their_prior():
    model, expected = Process(THEIRS[1]), gaussian_process.GaussianProcessRegressor(THEIRS[1])
    assert_allclose(model.predict(X, return_std=True), expected.predict(X, return_std=True))
    assert_allclose(model.sample_y(X, 2), expected.sample_y(X, 2))


def test_a_parameter_at_its_bound_is_reported():
    with pytest.warns(ConvergenceWarning, match="one of its bounds"):
        Process(theirs.RBF(0.1, (0.01, 0.2)), alpha=0.1).fit(X, Y)


@pytest.mark.parametrize("rank", [None, 20])
def test_draws_have_the_posteriors_mean_and_covariance(rank):
    model, new = Process(rank=rank, random_state=0).fit(X, TWO), X_NEW[0] + X_NEW[:4] / 3
    draws = model.sample_y(new, 20_000, noise=False)
    mean, covariance = model.predict(new, return_cov=True, noise=False)
    assert draws.shape == (4, 2, 20_000) and covariance.shape == (4, 4, 2)
    for k in range(2):
        size = covariance[..., k].max()
        assert_allclose(draws[:, k].mean(1), mean[:, k], atol=0.04 * size**0.5)
        assert_allclose(np.cov(draws[:, k]), covariance[..., k], atol=0.04 * size)


@pytest.mark.parametrize("rank", [None, 20])
@pytest.mark.parametrize("size", [1e-170, 1e90])
def test_the_units_of_y_and_of_each_column_change_nothing(size, rank):
    units, sizes = [1e-6, 1, 1e5], np.array([size, 1])
    plain = Process(rank=rank, random_state=0).fit(X, TWO)
    model = Process(rank=rank, random_state=0).fit(X * units, TWO * sizes)
    found = model.predict(X_NEW * units, return_std=True)
    assert_allclose(found / sizes, plain.predict(X_NEW, return_std=True), atol=1e-4)
    draws = model.sample_y(X_NEW[:3] * units)[..., 0]
    assert_allclose(draws / sizes, plain.sample_y(X_NEW[:3])[..., 0], atol=1e-3)
    if size < 1:
        with pytest.raises(ValueError, match=r"scale of .e-1\d\d.*Rescale y"):
            model.predict(X_NEW, return_cov=True)


@pytest.mark.parametrize(
    "options",
    [{}, {"rank": 15}, {"alpha": VARIANCES}, {"kernel": THEIRS[0]}, {"kernel": THEIRS[1]}],
    ids=["exact", "landmarks", "known noise", "RBF", "Matern"],
)
def test_a_saved_model_keeps_its_deviations_and_no_factor(options, tmp_path):
    warnings.simplefilter("ignore", ConvergenceWarning)
    model = Process(**options).fit(X, TWO)
    size, expected = len(pickle.dumps(model)), model.predict(X_NEW, return_std=True)
    assert len(pickle.dumps(model)) < size + 1000
    gm.save(model, tmp_path / "model.gram")
    found = gm.load(tmp_path / "model.gram")
    assert found.kernel_ == model.kernel_
    assert_array_equal(found.predict(X_NEW, return_std=True), expected)


def test_explanations_add_up_to_the_mean():
    model = Process().fit(X, Y)
    explained = gm.explain(model, X_NEW)
    assert_allclose(explained.values.sum(1) + explained.base, model.predict(X_NEW))
    assert np.abs(explained.values).mean(0).argmin() == 1


@pytest.mark.parametrize(("count", "rank"), [(900, None), (20_000, 100)])
def test_deviations_keep_the_memory_limit(count, rank):
    rows, y, _ = cloud(20_000)
    model = Process(RBF(1), alpha=0.1, optimizer=None, rank=rank, memory_limit="30MB", n_jobs=1)
    model.fit(rows[:count], y[:count]).predict(X_NEW, return_std=True)
    tracemalloc.start()
    model.predict(rows[: 6 * count], return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    with pytest.raises(MemoryError, match=r"covariance of 20,000 rows.*return_std"):
        model.sample_y(rows)


def test_nothing_to_learn_from_is_reported():
    with pytest.warns(UserWarning, match="a y that varies"):
        assert_allclose(Process().fit(X, np.full(60, 7.0)).predict(X_NEW), 7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": VARIANCES[:9]}, "alpha"),
        ({"alpha": -VARIANCES}, "alpha must be a variance"),
        ({"optimizer": "adam"}, "optimizer must"),
        ({"n_restarts_optimizer": -1}, "n_restarts_optimizer"),
        ({"n_targets": 2}, "n_targets=2"),
        ({"fixed": ["period"]}, "no parameter 'period'"),
        ({"kernel": THEIRS[0], "fixed": ["length_scale"]}, "no effect"),
        ({"kernel": theirs.DotProduct() * theirs.WhiteKernel()}, "differs between rows"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        Process(**options).fit(X, Y)


def test_what_cannot_be_answered_is_refused():
    with pytest.raises(ValueError, match="not for both"):
        Process().fit(X, Y).predict(X_NEW, return_std=True, return_cov=True)
    for rank in (None, 9):
        model = Process("precomputed", rank=rank).fit(RBF(2)(X), Y)
        with pytest.raises(ValueError, match="precomputed matrix lacks"):
            model.predict(RBF(2)(X_NEW, X), return_std=True)


def test_one_discounted_reading_leaves_the_others_their_noise(tmp_path):
    variances = pd.Series(np.r_[1e10, np.full(59, 1e-3)])
    options = {"kernel": theirs.RBF(1.5), "optimizer": None}
    expected = gaussian_process.GaussianProcessRegressor(alpha=variances.to_numpy(), **options)
    gm.save(Process(alpha=variances, **options).fit(X, Y), path := tmp_path / "model.gram")
    found = gm.load(path).predict(X_NEW, return_std=True)
    assert_allclose(found, expected.fit(X, Y).predict(X_NEW, return_std=True), atol=1e-6)
