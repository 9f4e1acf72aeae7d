"""From an estimator's arguments to its kernel: settings, matrices and functions."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from estimator_cases import (
    MACHINES,
    cloud,
    outputs,
    repeatable,
    targets,
    unfitted,
    up_to_signs,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.decomposition import KernelPCA
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge

import gramian as gm
from gramian.kernels import RBF, Custom, Sigmoid

pytestmark = pytest.mark.filterwarnings("error")
X, SIGNAL, X_NEW = cloud(40)


@pytest.mark.parametrize("name", MACHINES)
def test_a_setting_takes_effect_or_is_refused(name):
    y = targets(name, SIGNAL)
    assert repeatable(name, kernel="rbf", gamma=2).fit(X, y).kernel_ == RBF(0.5)
    for setting in ({"gamma": 2}, {"degree": 2}, {"coef0": 2}):
        with pytest.raises(ValueError, match="would have no effect"):
            unfitted(name, kernel=RBF(), **setting).fit(X, y)
    if "kernel_params" in unfitted(name).get_params():
        model = unfitted(name, kernel="rbf", kernel_params={"gamma": 2})
        assert model.fit(X, y).kernel_ == RBF(0.5)
        for wrong in ({"gamma": 3}, {"kernel_params": {"gama": 2}}, {"kernel": "linear"}):
            with pytest.raises(ValueError, match="no effect"):
                unfitted(name, **model.get_params() | wrong).fit(X, y)


@pytest.mark.parametrize("landmarks", ["uniform", "pivoted"])
def test_landmarks_of_a_precomputed_matrix(landmarks):
    K = np.outer([1, 2, 3, 4], [1, 2, 3, 4])
    Z = gm.Nystroem("precomputed", n_components=2, landmarks=landmarks).fit_transform(K)
    assert_allclose(Z @ Z.T, K)


@pytest.mark.parametrize("name", MACHINES)
def test_a_matrix_that_is_no_gram_matrix_is_named_for_what_it_is(name):
    lopsided, y = RBF()(X), targets(name, SIGNAL)
    lopsided[3, 30] += 0.1
    faults = {"not symmetric": lopsided, "distances": cdist(X, X), "square": RBF()(X, X[:9])}
    for message, matrix in faults.items():
        with pytest.raises(ValueError, match=message):
            unfitted(name, kernel="precomputed").fit(matrix, y)
    with pytest.raises(ValueError, match="distances"):
        unfitted(name, kernel=cdist).fit(X, y)
    with pytest.raises(ValueError, match="one for each training row"):
        outputs(unfitted(name, kernel="precomputed").fit(RBF()(X), y), RBF()(X_NEW))


@pytest.mark.parametrize("name", MACHINES)
def test_every_estimator_reports_an_indefinite_kernel(name):
    with pytest.raises((UserWarning, ValueError), match=r"not positive semi-definite.*RBF"):
        unfitted(name, kernel=Sigmoid(1, 1)).fit(X, targets(name, SIGNAL))


def cosine(x, z):
    """On two blocks it gives a matrix of the right shape, with wrong numbers."""
    return x @ z.T / (np.linalg.norm(x) * np.linalg.norm(z))


def bell(x, z, width=1.0):
    return math.exp(-np.sum((x - z) ** 2) / width)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": np.dot},
        {"kernel": cosine},
        {"kernel": bell, "kernel_params": {"width": 4.0}},
        {"kernel": lambda x, z: np.minimum(x + 9, z + 9).sum()},
    ],
)
def test_a_function_of_one_pair_gives_the_original_numbers(options):
    rows, y = X[:15], SIGNAL[:15]
    ours, theirs = gm.KernelRidge(fit_intercept=False, **options), KernelRidge(**options)
    assert_allclose(ours.fit(rows, y).predict(X_NEW), theirs.fit(rows, y).predict(X_NEW))
    for original in (KernelPCA(2, **options), Nystroem(n_components=3, random_state=0, **options)):
        model = getattr(gm, type(original).__name__)(**original.get_params())
        expected = original.fit(rows).transform(X_NEW)
        assert_allclose(up_to_signs(model.fit(rows).transform(X_NEW), expected), expected)


def test_a_function_of_one_pair_reads_sparse_rows_and_strings_and_is_saved(tmp_path):
    model = gm.KernelRidge(kernel=lambda x, z: x.multiply(z).sum()).fit(
        sp.csr_array(X[:9]), X[:9, 0]
    )
    expected = gm.KernelRidge(kernel="linear").fit(X[:9], X[:9, 0]).predict(X[:3])
    assert_allclose(model.predict(sp.csr_array(X[:3])), expected)
    model = gm.SVC(kernel=lambda s, t: len(set(s) & set(t))).fit(
        ["ab", "a", "yz", "z"], [0, 0, 1, 1]
    )
    assert model.predict(["abc", "xyz"]).tolist() == [0, 1]
    gm.save(model := gm.KernelRidge(kernel=cosine).fit(X[:9], X[:9, 0]), tmp_path / "model.gram")
    loaded = gm.load(tmp_path / "model.gram", {"cosine": cosine})
    assert_array_equal(loaded.predict(X_NEW), model.predict(X_NEW))


def test_a_function_of_blocks_stays_one_and_its_errors_show():
    assert not gm.KernelRidge(kernel=lambda A, B: A @ B.T).fit(X, SIGNAL).kernel_.pairs
    with pytest.raises(ZeroDivisionError, match="For one pair"):
        gm.KernelRidge(kernel=lambda A, B: 1 / 0).fit(X, SIGNAL)
    with pytest.raises(ValueError, match="pairs=True"):
        gm.KernelRidge(kernel=Custom(bell)).fit(X, SIGNAL)
