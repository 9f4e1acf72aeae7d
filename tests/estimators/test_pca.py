"""Kernel PCA: signs, indefinite kernels, pre-images and novelty."""

import numpy as np
import pytest
import scipy.linalg
from estimator_cases import column
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

import gramian as gm
from gramian.kernels import RBF, Matern, Sigmoid, Spectrum

pytestmark = pytest.mark.filterwarnings("error")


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


@pytest.mark.parametrize(("lengthscale", "most_passes"), [(1.5, 5), (0.2, 25)])
def test_the_thin_factor_shortens_the_search_and_changes_no_score(lengthscale, most_passes):
    rows = np.random.default_rng(0).normal(size=(1300, 2))
    K = np.exp(-((rows[:, None] - rows) ** 2).sum(2) / 2 / lengthscale**2)
    centred = K - K.mean(0) - K.mean(1)[:, None] + K.mean()
    with threadpool_limits(1):
        values, vectors = scipy.linalg.eigh(centred, subset_by_index=[1297, 1299])
    model = gm.KernelPCA(3, kernel=f"RBF({lengthscale})").fit(rows)
    expected = (vectors * values**0.5)[:, ::-1]
    assert_allclose(np.abs(model.transform(rows)), np.abs(expected), atol=1e-6)
    assert model.kernel_mean_ == pytest.approx(K.mean()) and model.n_iter_ <= most_passes
