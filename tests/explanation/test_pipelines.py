"""A pipeline is explained on the cells and dtypes that it was given."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gramian as gm
from gramian.explanation import effect_curve

LETTERS, Y = ["a", "b", np.nan] * 10, np.array([1.0, 5, 9] * 10)


@pytest.mark.parametrize(
    "X",
    [
        *(pd.DataFrame({"x": LETTERS}, dtype=kind) for kind in (object, "str", "category")),
        pd.DataFrame({0: LETTERS}),
        pd.DataFrame({"x": ["a", None, np.nan] * 10}, dtype=object),
        pl.DataFrame({"x": ["a", "b", None] * 10}),
        np.array(LETTERS, object)[:, None],
    ],
    ids=["object", "str", "category", "unnamed", "two kinds of missing", "polars", "array"],
)
def test_a_missing_level_is_that_of_the_encoder(X):
    steps = OneHotEncoder(handle_unknown="ignore"), gm.KernelRidge(1e-9, kernel="linear")
    why = gm.explain(make_pipeline(*steps).fit(X, Y), X[2:3], background=X)
    assert_allclose([why.base, why.values[0, 0]], [5, 4], atol=1e-5)


class Particular(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.types_, self.feature_names_in_ = X.dtypes, X.columns.to_numpy()
        return self

    def predict(self, X):
        assert X.dtypes.drop("share").equals(self.types_.drop("share"))
        return (X.size_.cat.codes + X.at_.dt.hour + X.code % 10 + X.n.isna() + X.share).to_numpy()


FRAME = pd.DataFrame(
    {
        "size_": pd.Categorical(list("slsm"), list("sml"), ordered=True),
        "at_": pd.date_range("2024-01-01", periods=4, freq="h", tz="Asia/Tokyo"),
        "code": 2**60 + np.arange(4),
        "n": pd.array([1, None, 2, 3], "Int8"),
        "share": [0, 1, 0, 1],
    },
    index=[7, 7, 3, 1],
)


def test_every_dtype_arrives_as_it_was():
    model = Particular().fit(FRAME, None)
    why = gm.explain(model, FRAME.iloc[1:2, ::-1], background=FRAME, evaluations=64)
    assert_allclose(why.values[0], [1.25, -0.5, -0.5, 0.75, 0.5])
    assert why.data[0, 0] == "l"
    sizes = effect_curve(model, "size_", ["s", "l"], background=FRAME).values
    shares = effect_curve(model, "share", [0.25, 1], background=FRAME).values
    assert_allclose([*np.diff(sizes), *np.diff(shares)], [2, 0.75])
