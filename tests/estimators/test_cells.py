"""Fits in cells, beside exact ones."""

import numpy as np
import onnxruntime
import pytest
from scipy.special import expit

import gramian as gm
from gramian.kernels import RBF, Hamming, Laplacian, Linear, Matern, Spectrum
from gramian.solvers.cells.tree import Tree

ROUGH = Matern(0.1, nu=1.5)
CROSSED = Laplacian(0.2).on([0]) * Hamming(0.2).on([2]) + RBF(0.05).on([1]) + Hamming(0.05).on([3])


def field(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((count, 2))
    truth = np.sin(18 * X[:, 0]) * np.cos(15 * X[:, 1])
    return X, truth + 0.1 * rng.standard_normal(count), truth


def crossed(count, seed=0):
    """A curve for each of 8 routes, one for all, and an effect for each of 300 levels."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.random((count, 2)), rng.integers(8, size=count), rng.integers(300, size=count)]
    effects = np.random.default_rng(9).standard_normal(300)[X[:, 3].astype(int)]
    truth = np.sin(9 * X[:, 0] + 2 * X[:, 2]) + np.sin(30 * X[:, 1]) + effects
    return X, truth + 0.3 * rng.standard_normal(count), truth


def error(model, X, truth):
    return np.sqrt(np.mean((model.predict(X) - truth) ** 2))


@pytest.fixture(scope="module")
def model():
    X, y, _ = crossed(2500)
    return gm.KernelRidge(0.1, kernel=CROSSED, cells=100, rank=24, random_state=0).fit(X, y)


def test_one_cell_is_the_exact_fit_if_the_landmarks_are_all_rows():
    (X, y, _), (new, _, _) = field(150), field(50, 1)
    weights, targets = np.linspace(0.5, 2, 150), np.c_[y, y**2]
    fits = [
        gm.KernelRidge(0.005, kernel=ROUGH, **form).fit(X, targets, weights).predict(new)
        for form in ({}, {"cells": 200, "rank": 150})
    ]
    np.testing.assert_allclose(*fits, atol=2e-3)


def test_cells_recover_what_landmarks_miss():
    (X, y, _), (new, _, truth) = field(2500), field(1000, 1)
    exact, cells, landmarks = (
        error(gm.KernelRidge(0.03, kernel=ROUGH, **form).fit(X, y), new, truth)
        for form in ({}, {"cells": 200, "rank": 24}, {"cells": 1, "rank": 24})
    )
    assert cells < 1.25 * exact < landmarks / 3


def test_each_term_has_cells_of_its_own(model):
    (X, y, _), (new, _, truth) = crossed(2500), crossed(1000, 1)
    exact = gm.KernelRidge(0.1, kernel=CROSSED).fit(X, y)
    assert error(model, new, truth) < 1.4 * error(exact, new, truth)
    assert "cells, by backfitting" in str(model.plan_)


def test_a_random_effect_is_each_level_s_shrunken_mean():
    X, y, _ = crossed(2500)
    kernel, levels = 2 * Hamming(0.05).on([3]), X[:, 3].astype(int)
    fitted = gm.KernelRidge(3, kernel=kernel, cells=True, fit_intercept=False).fit(X, y)
    means = np.bincount(levels, y) / (np.bincount(levels) + 3 / 2)
    asked = np.c_[np.zeros((302, 3)), np.r_[np.arange(300), -1, 17.5]]
    np.testing.assert_allclose(fitted.predict(asked), [*means, 0, 0], atol=1e-5)


def test_weights_count_as_repeats_and_threads_change_nothing():
    (X, y, _), counts = field(900), np.arange(900) % 3 + 1
    ridge = gm.KernelRidge(0.03, kernel=ROUGH, cells=60, rank=16, random_state=0)
    one, three = (ridge.set_params(n_jobs=n).fit(X, y, counts).predict(X) for n in (1, 3))
    np.testing.assert_array_equal(one, three)
    repeated = ridge.fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert len(repeated.function_.centers) <= 900 + 16
    assert np.abs(repeated.predict(X) - one).mean() < 0.03


def test_a_prediction_does_not_jump_at_a_cut():
    X, y, _ = field(900)
    fitted = gm.KernelRidge(0.03, kernel=ROUGH, cells=60, rank=16).fit(X, y)
    line = np.c_[np.linspace(0, 1, 20_000), np.linspace(0.2, 0.7, 20_000)]
    assert np.abs(np.diff(fitted.predict(line))).max() < 0.01


def test_logistic_regression_in_cells_gives_probabilities():
    (X, _, truth), (new, _, new_truth) = field(4000), field(1000, 1)
    y = np.random.default_rng(2).random(4000) < expit(4 * truth)
    logistic = gm.KernelLogisticRegression(4, kernel=ROUGH, cells=200, rank=24)
    found = logistic.fit(X, y).predict_proba(new)[:, 1]
    assert np.abs(found - expit(4 * new_truth)).mean() < 0.08
    classes = np.digitize(truth, [-0.3, 0.3])
    for classifier in (logistic, gm.KernelRidgeClassifier(0.1, kernel=ROUGH, cells=200, rank=24)):
        assert classifier.fit(X, classes).score(new, np.digitize(new_truth, [-0.3, 0.3])) > 0.85


def test_one_row_a_file_and_onnx_answer_as_a_batch(model, tmp_path):
    new = crossed(300, 1)[0]
    batch = model.predict(new)
    np.testing.assert_allclose([model.predict(r[None])[0] for r in new], batch, atol=1e-3)
    gm.save(model, tmp_path / "cells.gram")
    np.testing.assert_array_equal(gm.load(tmp_path / "cells.gram").predict(new), batch)
    gm.export_onnx(model, tmp_path / "cells.onnx")
    (exported, *_) = onnxruntime.InferenceSession(tmp_path / "cells.onnx").run(None, {"X": new})
    np.testing.assert_allclose(exported, batch, atol=1e-3)


def test_a_process_in_cells_has_deviations_just_above_the_exact_ones(tmp_path):
    (X, y, _), (new, _, _) = field(1500), field(200, 1)
    exact, local = (
        gm.GaussianProcessRegressor(ROUGH, alpha=0.01, optimizer=None, **form).fit(X, y)
        for form in ({}, {"cells": 150, "rank": 16})
    )
    gm.save(local, tmp_path / "process.gram")
    local = gm.load(tmp_path / "process.gram")
    (mean, std), (own_mean, own_std) = (gp.predict(new, return_std=True) for gp in (exact, local))
    assert np.std(own_mean - mean) < 0.2 * std.mean()
    assert (own_std > 0.99 * std).all() and own_std.mean() < 1.05 * std.mean()
    covariances = [gp.predict(new[:30], return_cov=True)[1] for gp in (exact, local)]
    np.testing.assert_allclose(*covariances, atol=0.2 * std.mean() ** 2)


def test_a_term_that_landmarks_span_needs_no_cells():
    X, y, _ = field(900)
    fitted = gm.KernelRidge(kernel=Linear(), cells=50).fit(X, y)
    assert fitted.plan_.cells == 0
    np.testing.assert_allclose(
        fitted.predict(X), gm.KernelRidge(kernel=Linear()).fit(X, y).predict(X), atol=1e-4
    )


def test_what_cells_cannot_do_is_refused(model):
    X, y, _ = field(5000)
    with pytest.raises(ValueError, match="dense numbers"):
        gm.KernelRidge(kernel=Spectrum(2), cells=True).fit(["ab", "bc", "cd"], [1, 2, 3])
    with pytest.raises(MemoryError, match="A fit in cells on 5,000 rows"):
        gm.KernelRidge(cells=5000, memory_limit="100MB").fit(X, y)
    with pytest.raises(ValueError, match="cells must be"):
        gm.KernelRidge(cells="yes").fit(X, y)
    with pytest.raises(ValueError, match="no norm"):
        model.function_.norm()
    with pytest.raises(ValueError, match="no tree"):
        Tree(np.zeros(2, int), np.array([[0.0, 1]] * 2), np.array([[-1, -2], [1, -3]]))
