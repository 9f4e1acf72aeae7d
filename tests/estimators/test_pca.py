"""Kernel PCA: signs, indefinite kernels, pre-images and novelty."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gramian as gm
from gramian.kernels import RBF, Matern, Sigmoid, Spectrum

pytestmark = pytest.mark.filterwarnings("error")


def column(*values):
    return np.array(values, dtype=float)[:, None]


def test_a_components_sign_does_not_go_by_order():
    rows = column(-2, -1, 0, 1, 2)
    for kernel in ("linear", "rbf"):
        for model in (gm.KernelPCA(1, kernel=kernel), gm.KernelCCA(1, kernel=kernel)):
            scores = [model.fit(r, r).transform([[2]]) for r in (rows, rows[::-1])]
            assert_allclose(*scores)


@pytest.mark.parametrize("count", [None, 1, 2, 3, 5, 9])
def test_negative_eigenvalues_are_left_out_with_a_warning(count):
    rows = column(-2, -0.5, 1, 3, 4)
    with pytest.warns(UserWarning, match="indefinite") as caught:
        model = gm.KernelPCA(count, kernel=Sigmoid(1, 1)).fit(rows)
    # With one text and one place, the user's own line, Python shows it once.
    assert len({str(w) for w in caught}) == 1 and caught[0].filename == __file__
    assert_allclose(model.eigenvalues_[:2], [3.896, 0.474][:count], atol=1e-3)
    assert (model.eigenvalues_ >= 0).all() and np.isfinite(model.transform(rows)).all()


@pytest.mark.parametrize("rank", [None, 4])
@pytest.mark.parametrize("kernel", ["linear", None, "rbf", "poly", Matern()], ids=str)
def test_all_components_map_back_to_the_rows(kernel, rank):
    rows = np.array([(100, 50), (102, 51), (101, 54), (97, 49)])
    model = gm.KernelPCA(kernel=kernel, rank=rank).fit(rows)
    assert_allclose(model.inverse_transform(model.transform(rows)), rows, atol=1e-4)


@pytest.mark.parametrize("kernel", [RBF(0.6), Matern(0.8, 2.5)], ids=str)
def test_preimages_denoise_and_residuals_find_novelty(kernel):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 150)
    ring = np.c_[np.cos(angles), np.sin(angles)]
    model, noisy = gm.KernelPCA(8, kernel=kernel).fit(ring), ring + rng.normal(0, 0.15, ring.shape)
    radii = np.linalg.norm(model.inverse_transform(model.transform(noisy[:30])), axis=1)
    assert np.abs(radii - 1).mean() < 0.04
    assert model.residual([[0, 0], [2, 2]]).min() > model.residual(ring).max()


def test_the_preimage_of_a_string_is_a_training_string():
    words = ["ACGTAC", "AAAAA", "GGGTT", "ACGGT"]
    model = gm.KernelPCA(kernel=Spectrum(2)).fit(words)
    assert model.inverse_transform(model.transform(words)) == words
