"""Kernels that are more than a line of text are saved once, and whole."""

import gc

import numpy as np
import pytest
from kernel_cases import texts
from numpy.testing import assert_array_equal

import gramian as gm
from gramian.kernels import RBF, Tfidf, parse


def test_a_model_file_holds_the_vocabulary(tmp_path):
    training, new = {"note": [*texts(30), "words that are saved"]}, {"note": texts(9, 1)}
    model = gm.KernelRidge(kernel=Tfidf()).fit(training, np.arange(31) % 2)
    expected, text = model.predict(new), str(model.kernel_)
    gm.save(model, tmp_path / "words.gram")
    del model
    gc.collect()
    with pytest.raises(ValueError, match="no model that is loaded"):
        parse(text)
    assert_array_equal(gm.load(tmp_path / "words.gram").predict(new), expected)


def test_a_kernel_on_very_many_columns_is_saved(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4, 10_000))
    kernel = sum(RBF(rng.uniform(50, 99, 10_000)).on(range(10_000)) for _ in range(5))
    gm.save(gm.KernelRidge(kernel=kernel).fit(X, np.arange(4)), tmp_path / "wide.gram")
    assert gm.load(tmp_path / "wide.gram").kernel_ == kernel
