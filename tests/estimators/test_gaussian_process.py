"""The Gaussian process against closed forms, scikit-learn, and draws from a known process."""

import pickle
import tracemalloc
import warnings

import kernel_cases as cases
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from command_line import gramian
from estimator_cases import cloud
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import null_space
from scipy.stats import multivariate_normal
from search_length import FEW_STEPS, search_steps
from sklearn import gaussian_process
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import kernels as theirs
from sklearn.pipeline import make_pipeline

import gramian as gm
from gramian import GaussianProcessRegressor as Process
from gramian.kernels import RBF, Constant, Linear, Matern, Spectrum, WeisfeilerLehman
from gramian.learning import search

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.full_search]
X, Y, X_NEW = cloud(60)
TWO = np.c_[Y, 50 + 9 * np.cos(Y)]
VARIANCES = np.linspace(0.02, 0.6, 60)


@pytest.fixture(autouse=True)
def likeliest(monkeypatch):
    """The deviations take the learned parameters as known, as they do with many rows."""
    monkeypatch.setattr(Process, "_draws_parameters", False)


@pytest.fixture
def doubting(monkeypatch):
    monkeypatch.undo()


@pytest.fixture
def brief():
    """For what holds of any learned kernel, and not only of the likeliest."""
    with search_steps(FEW_STEPS):
        yield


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
@pytest.mark.usefixtures("brief")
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


def test_the_quick_search_for_many_rows_ends_at_the_optimum(monkeypatch):
    rows, y, _ = drawn(320, 1)
    quick = [Process(size * Matern([2, 2, 2])).fit(rows, y) for size in (1, 1e-40)]
    monkeypatch.setattr(search, "_EXACT_ROWS", 1000)
    careful = Process(Matern([2, 2, 2])).fit(rows, y)
    for model in quick:
        assert model.log_marginal_likelihood() > careful.log_marginal_likelihood() - 0.3


@pytest.mark.usefixtures("doubting")
def test_few_rows_do_not_get_overconfident_intervals():
    covered = []
    for seed in range(6):
        rows, y, _ = cloud(320, seed, width=8)
        mean, std = Process().fit(rows[:20], y[:20]).predict(rows[20:], return_std=True)
        covered.append(np.mean(abs(y[20:] - mean) < 1.645 * std))
    assert 0.86 < np.mean(covered) < 0.97
    mean, std = Process().fit([[0], [1]], [100, 900]).predict([[0.5]], return_std=True)
    assert mean == pytest.approx(500) and std > 400


@pytest.mark.parametrize("alpha", [None, VARIANCES[:20]], ids=["learned", "known"])
@pytest.mark.usefixtures("doubting")
def test_on_few_rows_the_covariance_is_the_mean_squared_error_over_the_draws(alpha):
    model, errors = Process(alpha=alpha).fit(X[:20], Y[:20]), []
    centre = model.predict(X_NEW)
    for kernel, signal, white in model._draws:
        signal *= model.scale_**2
        noise = signal * white + (0 if alpha is None else alpha)
        mean, covariance = posterior(signal * kernel, X[:20], Y[:20], noise, X_NEW)
        errors.append(covariance + np.outer(*[mean - centre] * 2) + signal * white * np.eye(25))
    assert len({kernel for kernel, *_ in model._draws}) == 16
    assert_posterior(model, X_NEW, centre, np.mean(errors, axis=0), 1e-4)


def test_a_quick_wave_is_not_taken_for_noise():
    rows, new = np.linspace(0, 1, 120)[:, None], np.linspace(0.01, 0.99, 77)[:, None]
    y, truth = np.sin(20 * np.pi * rows[:, 0]), np.sin(20 * np.pi * new[:, 0])
    model = Process().fit(rows, y)
    assert model.score(new, truth) > 0.9999 and isinstance(model.kernel_, RBF)
    kernel, alpha = gm.learn_kernel(RBF(), rows, y, return_alpha=True)
    assert gm.KernelRidge(alpha, kernel=kernel).fit(rows, y).score(new, truth) > 0.9999


def test_a_random_walk_gets_the_roughest_kernel():
    walk = np.random.default_rng(0).normal(size=700).cumsum()
    assert Process().fit(np.arange(700)[:, None], walk).kernel_.nu == 0.5


def test_many_columns_each_keep_their_own_units():
    rows = np.random.default_rng(0).normal(size=(200, 101))
    rows[:, 1] *= 1000
    assert Process().fit(rows[:100], rows[:100, 0]).score(rows[100:], rows[100:, 0]) > 0.999


def test_constant_columns_and_targets_change_nothing():
    nearly = np.where(np.arange(60) % 2, 0.3, 0.1 + 0.2)
    model = Process().fit(np.c_[X, nearly], np.c_[Y, 5 * nearly])
    mean, std = model.predict(np.c_[X_NEW, nearly[:25]], return_std=True)
    assert_allclose([mean[:, 0], std[:, 0]], Process().fit(X, Y).predict(X_NEW, True), atol=1e-4)
    assert_allclose([mean[:, 1] - 1.5, std[:, 1]], 0, atol=1e-12)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [None, VARIANCES], ids=["learned", "known"])
@pytest.mark.usefixtures("brief")
def test_an_update_is_the_posterior_of_all_rows_and_leaves_the_model(alpha, intercept):
    y, (first, more) = 3 * Y + 20, (None, None) if alpha is None else np.split(alpha, [45])
    model = Process(Matern(), alpha=first, fit_intercept=intercept).fit(X[:45], y[:45])
    before = model.predict(X_NEW, return_std=True)
    updated = model.update(pd.DataFrame(X[45:]), y[45:], more)
    prior, noise = model.scale_**2 * model.kernel_, model.noise_ + (0 if alpha is None else alpha)
    assert_posterior(
        updated, X_NEW, *posterior(prior, X, y, noise, X_NEW, intercept), 1e-4, noise=False
    )
    assert_array_equal(model.predict(X_NEW, return_std=True), before)
    with pytest.warns(UserWarning, match="trained on the held-out rows"):
        gm.certify(updated, X[45:], y[45:])


def test_an_update_that_cannot_be_made_is_refused():
    for options, y, message in [
        ({"rank": 9, "alpha": 0.1}, Y, "needs the training rows"),
        ({"alpha": VARIANCES}, Y, "Give alpha"),
        ({"alpha": 0.1}, TWO, "2 targets"),
        ({"alpha": 0.1}, Y[:5], "y"),
    ]:
        with pytest.raises(ValueError, match=message):
            Process(optimizer=None, **options).fit(X, Y).update(X, y)


@pytest.mark.usefixtures("doubting")
def test_a_function_without_noise_is_interpolated():
    rows, new = np.linspace(0, 6, 25)[:, None], np.linspace(0.1, 5.9, 40)[:, None]
    mean, std = Process().fit(rows, np.sin(rows[:, 0])).predict(new, return_std=True)
    assert (abs(mean - np.sin(new[:, 0])) < 3 * std).all() and std.max() < 1e-3


def test_fixed_parameters_stay_and_the_best_of_the_restarts_is_kept():
    rows = np.random.default_rng(0).uniform(0, 10, (50, 1))
    y = np.sin(5 * rows[:, 0]) + 0.1 * Y[:50]
    assert Process(RBF(3), fixed=["lengthscale"]).fit(rows, y).kernel_ == RBF(3)
    begun = []

    def stay(cost, start, bounds):
        begun.append((cost(start, eval_gradient=False), np.exp(start[0])))
        return start, begun[-1][0]

    model = Process(RBF(1), optimizer=stay, n_restarts_optimizer=6, random_state=0).fit(rows, y)
    assert len(set(begun)) >= 7 and model.kernel_.lengthscale == pytest.approx(min(begun)[1])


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
@pytest.mark.usefixtures("brief")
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
@pytest.mark.usefixtures("doubting")
@pytest.mark.usefixtures("brief")
def test_a_saved_model_keeps_its_deviations_and_no_factor(options, tmp_path):
    warnings.simplefilter("ignore", ConvergenceWarning)
    model = Process(**options).fit(X, TWO)
    size, expected = len(pickle.dumps(model)), model.predict(X_NEW, return_std=True)
    assert len(pickle.dumps(model)) < size + 5000
    gm.save(model, tmp_path / "model.gram")
    found = gm.load(tmp_path / "model.gram")
    assert found.kernel_ == model.kernel_
    assert_array_equal(found.predict(X_NEW, return_std=True), expected)


def test_a_table_with_words_is_read_as_by_the_encoder(tmp_path):
    table = pd.DataFrame({"dose": X[:, 0], "ward": np.resize(["east", "west", "north"], 60)})
    y, (known, new) = Y + 3 * (table.ward == "east"), (table[:45], table[45:])
    expected = make_pipeline(gm.TableEncoder(), Process()).fit(known, y[:45])
    gm.save(Process().fit(known, y[:45]), path := tmp_path / "model.gram")
    model = gm.load(path)
    found = model.predict(new[["ward", "dose"]], return_std=True)
    assert_array_equal(found, expected.predict(new, return_std=True))
    assert model.update(new, y[45:]).score(new, y[45:]) > model.score(new, y[45:]) > 0.5
    why = gm.explain(model, new[:2], background=known, evaluations=64)
    assert_allclose(why.values.sum(1) + why.base, found[0][:2])
    with pytest.warns(UserWarning, match="trained on the held-out rows"):
        gm.certify(model, known, y[:45])
    gm.export_onnx(model, tmp_path / "model.onnx")
    cells = {name: new[[name]].to_numpy() for name in new}
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["prediction"], cells)
    assert_allclose(exported[0], found[0])
    new.to_csv(tmp_path / "new.csv", index=False)
    rows = gramian("predict", path, tmp_path / "new.csv").rows
    assert_allclose([float(row["prediction"]) for row in rows], found[0], rtol=1e-5)


def test_skl2onnx_says_that_it_has_no_deviations():
    model = Process(RBF(1), alpha=0.1, optimizer=None).fit(X, Y)
    with pytest.raises(ValueError, match="gives only its mean"):
        skl2onnx.to_onnx(model, X, options={Process: {"return_std": True}})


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


@pytest.mark.usefixtures("brief")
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
