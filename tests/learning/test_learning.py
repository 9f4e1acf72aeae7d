"""Kernel learning, against refits, dense formulas and data whose true kernel is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space
from scipy.optimize import approx_fprime, minimize, minimize_scalar
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import gramian as gm
from gramian.gram import KernelGram
from gramian.kernels import RBF, Laplacian, Linear, Mahalanobis, Matern, Periodic, Spectrum, parse
from gramian.learning import diagnose
from gramian.learning.batches import Minibatch, Neighbourhoods
from gramian.learning.descent import adam
from gramian.learning.families import KernelFamily
from gramian.learning.objectives import BatchRidge, Objective
from gramian.learning.prior import Cause, Prior
from gramian.learning.search import KernelSearch
from gramian.runtime import Runtime

SMOOTH = ["leave_one_out", "marginal_likelihood"]


def wave(rows, columns=3, seed=0):
    """Only the first column matters."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=rows)


@pytest.mark.parametrize("groups", [None, np.arange(90) // 4])
def test_left_out_residuals_equal_those_of_refitting(groups):
    X, y = wave(90)
    units = np.arange(90) if groups is None else groups
    expected = np.empty(90)
    for unit in np.unique(units):
        out = units == unit
        expected[out] = y[out] - gm.KernelRidge(0.3, kernel=RBF(1)).fit(X[~out], y[~out]).predict(
            X[out]
        )
    assert BatchRidge(RBF(1)(X), 0.3, y[:, None], groups).residuals[:, 0] == pytest.approx(expected)


def test_the_marginal_likelihood_is_the_density_of_the_contrasts():
    X, y = wave(70)
    contrasts = np.linalg.svd(np.ones((1, 70)))[2][1:]

    def both(kernel):
        covariance = contrasts @ (kernel(X) + 0.2 * np.eye(70)) @ contrasts.T
        z = contrasts @ y
        best = z @ np.linalg.solve(covariance, z) / 69
        value = BatchRidge(kernel(X), 0.2, y[:, None]).marginal_likelihood()[0]
        return value + multivariate_normal(cov=best * covariance).logpdf(z) / 69

    assert both(RBF(1)) == pytest.approx(both(3 * Laplacian(4)))


def test_scored_rows_are_judged_given_all_the_others():
    X, y = wave(70)
    ridge = BatchRidge(RBF(1)(X), 0.2, y[:, None], scored=25)
    squares = np.square(ridge.residuals[:25]).sum()
    assert ridge.leave_one_out().value == pytest.approx(np.log(squares) / 2)

    # A large constant stands for the intercept that is integrated out.
    A = RBF(1)(X) + 0.2 * np.eye(70) + 1e6
    gain = np.linalg.solve(A[25:, 25:], A[25:, :25]).T
    errors, covariance = y[:25] - gain @ y[25:], A[:25, :25] - gain @ A[25:, :25]
    fit = errors @ np.linalg.solve(covariance, errors)
    expected = (np.log(fit) + np.linalg.slogdet(covariance)[1] / 25) / 2
    assert ridge.marginal_likelihood().value == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("objective", SMOOTH)
def test_a_batch_with_small_errors_pulls_little_beside_the_usual_ones(objective):
    X, y = wave(60)

    def score(targets, usual):
        return getattr(BatchRidge(RBF(1)(X), 0.2, targets[:, None]), objective)(usual)

    usual = score(y, 0).usual
    assert score(y, usual).weights == pytest.approx(score(y, 0).weights)
    # What is left without any errors is the likelihood's determinant.
    easy, hard = (score(size * y, usual).weights - score(0 * y, usual).weights for size in (0.1, 1))
    assert np.linalg.norm(easy) < 0.02 * np.linalg.norm(hard)


def test_a_batch_starts_with_the_rows_nearest_to_its_centre():
    X, _ = wave(500)
    source = Neighbourhoods(500, 40, np.random.default_rng(0))
    batches = [batch.rows for batch in source.draw(lambda: KernelGram(RBF(3), X), 11)]
    assert len(batches) == 11
    assert source.uses.tolist() == np.bincount(np.ravel(batches), minlength=500).tolist()
    for batch in batches:
        nearest = np.linalg.norm(X - X[batch[0]], axis=1).argsort()
        assert batch[:30].tolist() == nearest[:30].tolist()
        assert len(set(batch)) == 40


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_are_near_to_no_others_still_get_their_turn(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 30)) * rng.lognormal(size=(600, 1))
    source = Neighbourhoods(600, 60, rng)
    source.draw(lambda: KernelGram(RBF(30), X), 64)
    # Drawn at random, some of the outer rows would be in no batch at all.
    assert source.uses.min() >= 2


def test_adam_averages_the_noise_of_its_gradients_away():
    rng, lowest = np.random.default_rng(0), np.linspace(-1, 1, 500)
    schedule = np.arange(200) / 200
    *_, found = adam(lambda theta: theta - lowest + rng.normal(size=500), np.zeros(500), schedule)
    # The mean of the last 100 noisy readings of `lowest` would be off by 0.1.
    assert np.std(found - lowest) < 0.11


@pytest.mark.parametrize("classes", [2, 3])
def test_the_brier_score_is_that_of_refitted_and_calibrated_predictions(classes):
    X, y = wave(60)
    truth = np.eye(classes, dtype=bool)[np.digitize(y + X[:, 1] / 2, [0, 0.7][: classes - 1])]
    ridge = gm.KernelRidge(0.3, kernel=RBF(1))
    scores = cross_val_predict(ridge, X, truth.astype(float), cv=LeaveOneOut())[:45]
    best = minimize_scalar(lambda s: np.square(truth[:45] - softmax(s * scores, axis=1)).sum())
    value = BatchRidge(RBF(1)(X), 0.3, truth[:, int(classes == 2) :], scored=45).brier().value
    # The sharpness is taken from a grid.
    assert 0 <= value - np.log(best.fun) / 2 < 0.005


@pytest.mark.parametrize(
    ("objective", "columns"), [*((name, 2) for name in SMOOTH), ("brier", 1), ("brier", 3)]
)
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(("rows", "usual"), [(40, 0.0), (600, 0.0), (600, 30.0)])
def test_the_gradient_matches_finite_differences(objective, columns, grouped, rows, usual):
    X, y = wave(rows)
    groups = np.arange(rows) // 3 if grouped else None
    mixed = Mahalanobis([[1, 0, -1], [0, 2, 1]], 2)
    start = Matern([1, 2, 3]) + Laplacian(2) * Periodic(3).on(0) + Linear() + mixed
    family = KernelFamily(start, X, Runtime())
    prior = Prior(
        [[Cause("all", 2), Cause(place, 0.5, pool=place % 2)] for place in range(family.size)]
    )
    targets = np.column_stack([y, X[:, 1]])
    if objective == "brier":
        targets = np.eye(3, dtype=bool)[np.digitize(y, [-0.4, 0.4]), :columns]
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.3, 2, rows) if usual else None
    search = KernelSearch(family, prior, Objective(targets, [objective], groups, weights))
    batch = Minibatch(np.arange(40), 40 if rows == 40 else 20)
    theta, draw = rng.normal(size=prior.size + 1) / 3, rng.normal(size=prior.pooled)
    expected = approx_fprime(
        theta, lambda at: search.evaluate(at, batch, draw, None, usual)[0], 1e-7
    )
    assert search.evaluate(theta, batch, draw, None, usual)[1] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("noise", [None, 0.3])
def test_a_gaussian_process_has_the_density_of_its_variances_and_its_slope(noise, intercept):
    X, y = wave(40)
    targets, weights = np.c_[y, X[:, 1]], np.linspace(0.5, 2, 40)
    family, batch = KernelFamily(RBF([1, 2, 3]) + Linear(), X, Runtime()), Minibatch(np.arange(40))
    objective = Objective(targets, weights=weights, intercept=intercept, noise=noise)
    search = KernelSearch(family, Prior.independent(family.size, np.inf), objective)
    axes = null_space(np.ones((1, 40))) if intercept else np.eye(40)

    def cost(theta):
        _, alpha, signal = search.variances(theta, batch)
        assert noise is None or signal * alpha == pytest.approx(noise)
        covariance = signal * (family.kernel(theta[:-1])(X) + np.diag(alpha / weights))
        density = multivariate_normal(cov=axes.T @ covariance @ axes).logpdf(targets.T @ axes)
        return -density.mean() / axes.shape[1]

    a, b = np.random.default_rng(0).normal(size=(2, family.size + 1)) / 3
    (value, slope, _), other = search.evaluate(a, batch), search.evaluate(b, batch)[0]
    assert value - other == pytest.approx(cost(a) - cost(b))
    assert slope == pytest.approx(approx_fprime(a, cost, 1e-7), abs=1e-5)


def test_a_pool_finds_the_exact_posterior_of_noisy_readings():
    """Each factor is read once with unit noise, so the best width and the means are known."""
    readings = np.random.default_rng(0).normal(0, 5**0.5, 400)
    prior = Prior([[Cause(place, 1, pool="all")] for place in range(400)])

    def expected_loss(state):
        # The loss is quadratic in each draw, so two points give its expectation.
        value, slope = prior.cost(state)
        for draw in (-1, 1):
            errors = prior.moves(state, draw) - readings
            value += errors @ errors / 4
            slope += prior.chain(state, draw, errors) / 2
        return value, slope

    state = minimize(expected_loss, np.zeros(prior.size), jac=True, method="L-BFGS-B").x
    share = 1 - 1 / np.mean(readings**2)
    assert prior.moves(state, 0) == pytest.approx(share * readings, abs=0.02)
    assert prior.moves(state, 1) - prior.moves(state, 0) == pytest.approx(share**0.5, abs=0.02)


@pytest.mark.parametrize("options", [{}, {"batch_size": 64, "steps": 100}])
def test_the_direction_that_matters_is_found(options):
    X, y = wave(300)
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0]
    kernel = gm.learn_kernel(Mahalanobis(np.eye(3)), X @ turn, y, **options)
    _, lengths, directions = np.linalg.svd(np.array(kernel.matrix) / kernel.lengthscale)
    assert abs(directions[0] @ turn[0]) > 0.995
    assert lengths[0] > 5 * lengths[1]
    assert parse(str(kernel)) == kernel


@pytest.mark.parametrize("objective", SMOOTH)
@pytest.mark.parametrize("options", [{}, {"batch_size": 64, "steps": 100}])
def test_idle_columns_get_long_lengthscales(objective, options):
    X, y = wave(300)
    kernel, alpha = gm.learn_kernel(RBF([1, 1, 1]), X, y, objective, return_alpha=True, **options)
    assert min(kernel.lengthscale[1:]) > 5 * kernel.lengthscale[0]
    assert gm.KernelRidge(alpha, kernel=kernel).fit(X, y).score(*wave(300, seed=1)) > 0.96
    assert parse(str(kernel)) == kernel


def test_the_lengthscale_and_noise_of_a_gaussian_process_are_recovered():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 60, size=(400, 1))
    y = np.linalg.cholesky(RBF(1.5)(x) + 0.04 * np.eye(400)) @ rng.normal(size=400)
    kernel, alpha = gm.learn_kernel(RBF(), x, y, "marginal_likelihood", return_alpha=True)
    assert kernel.lengthscale == pytest.approx(1.5, rel=0.15)
    assert 0.02 < alpha < 0.08


def test_trend_and_season_are_forecast():
    t = np.arange(240.0)[:, None] / 12
    y = 0.3 * t[:, 0] + np.sin(2 * np.pi * t[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 240)
    start = RBF(20) + 0.1 * Periodic(1.01)
    kernel, alpha = gm.learn_kernel(start, t[:180], y[:180], SMOOTH[1], return_alpha=True)
    assert kernel.get_params()["period"] == pytest.approx(1, abs=2e-3)
    forecast = gm.KernelRidge(alpha, kernel=kernel).fit(t[:180], y[:180]).predict(t[180:])
    assert np.sqrt(np.mean((forecast - y[180:]) ** 2)) < 0.2


def test_fixed_parameters_stay():
    X, y = wave(80)
    learned = gm.learn_kernel(2 * RBF(1) + Laplacian(3), X, y, fixed=["lengthscale_2", "weight"])
    values = learned.get_params()
    assert (values["weight"], values["lengthscale_2"]) == (2, 3)
    assert values["lengthscale_1"] != 1


def test_alignment_finds_the_best_non_negative_weights():
    X, y = wave(120)
    terms = [RBF(1).on(0), RBF(0.2).on(0), RBF(1).on(1)]
    centring = np.eye(120) - 1 / 120

    def alignment(kernel):
        matrix = centring @ kernel(X) @ centring
        return y @ matrix @ y / np.linalg.norm(matrix)

    best = alignment(gm.learn_kernel(sum(terms), X, y, "alignment"))
    for weights in np.random.default_rng(0).dirichlet([0.3] * 3, 40):
        assert alignment(sum(w * k for w, k in zip(weights, terms, strict=True))) <= best + 1e-9


def test_alignment_weighs_string_kernels():
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    words = ["".join(letters) for letters in rng.choice(list("ACGT"), (160, 12))]
    X = pd.DataFrame({"gene": np.char.add(words[:80], np.array(["GATTA", "CCGGC"])[y])})
    X["noise"] = words[80:]
    start = Spectrum(3).normalized().on("gene") + Spectrum(3).normalized().on("noise")
    weights = gm.learn_kernel(start, X, y, "alignment").get_params()
    assert weights["weight_1"] > 10 * weights["weight_2"] >= 0


def test_minibatches_repeat_whatever_the_threads():
    X, y = wave(300)
    options = {"batch_size": 64, "steps": 10}
    one, two = (gm.learn_kernel(RBF([1, 1, 1]), X, y, n_jobs=n, **options) for n in (1, 2))
    assert one == two != gm.learn_kernel(RBF([1, 1, 1]), X, y, random_state=1, **options)


def test_running_out_of_steps_is_said():
    with pytest.warns(ConvergenceWarning, match="Raise steps"):
        gm.learn_kernel(RBF([1, 1, 1]), *wave(60), steps=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "likelihood"}, "objective must be one of"),
        ({"objective": "alignment"}, "weights of a sum"),
        ({"fixed": "period"}, "no parameter 'period'"),
        ({"y": np.ones(30)}, "same in every row"),
        ({"y": np.full(30, np.nan)}, "NaN"),
        ({"y": np.arange(29.0)}, "30 rows"),
        ({"memory_limit": 1000}, "batch_size"),
    ],
)
def test_bad_input_is_named(options, message):
    X, y = wave(30)
    with pytest.raises((ValueError, MemoryError), match=message):
        gm.learn_kernel(**{"kernel": RBF(), "X": X, "y": y} | options)


@pytest.mark.parametrize(
    ("lengthscale", "words"), [(0.01, "overfit"), (1, "suits"), (1000, "underfit")]
)
def test_a_bandwidth_is_diagnosed_in_spite_of_repeated_rows(lengthscale, words):
    X = wave(200)[0]
    assert words in str(diagnose(RBF(lengthscale), np.vstack([X, X[:60]])))
