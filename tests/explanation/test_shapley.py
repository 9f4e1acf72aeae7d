"""Explanations against brute force and closed forms, through the models' public methods."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.inspection import partial_dependence
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gramian as gm
from gramian.explanation import Explanation, effect_curve
from gramian.explanation.background import representatives
from gramian.kernels import RBF, Spectrum

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 5))
Y = X[:, 0] * X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3])
FRAME = pd.DataFrame(X, columns=list("abcde"))
CLASSES = np.array(["low", "mid", "top"])[np.digitize(Y, [-0.5, 0.5])]
SHOP = pd.DataFrame(
    {
        "area": np.where(RNG.random(120) < 0.1, np.nan, (80 + 20 * X[:, 0]).round()),
        "same": 1,
        "Street": RNG.choice(["High", "Mill", "Park"], 120),
        "sold": np.datetime64("2020-01-01") + RNG.integers(300, size=120).astype("m8[D]"),
        "garden": X[:, 1] > 0,
    }
)
PRICE = 10 * SHOP.area.fillna(80) + 200 * (SHOP.Street == "Park") + 90 * SHOP.garden + X[:, 4]
pytestmark = pytest.mark.filterwarnings("ignore:.*went unused")


@pytest.fixture(scope="module")
def shop():
    return gm.AutoRegressor(rank=60).fit(SHOP, PRICE)


def brute_force(predict, row, background):
    """The mean gain of each column over every order of the columns."""
    worth = {
        frozenset(known): predict(background.assign(**row[list(known)].to_dict())).mean(axis=0)
        for size in range(len(row) + 1)
        for known in itertools.combinations(row.index, size)
    }
    orders = list(itertools.permutations(row.index))
    before = [[frozenset(order[: order.index(name)]) for order in orders] for name in row.index]
    pairs = zip(row.index, before, strict=True)
    return np.array([np.mean([worth[s | {n}] - worth[s] for s in sets], 0) for n, sets in pairs])


@pytest.mark.parametrize(
    ("model", "y", "answer"),
    [
        (gm.KernelRidge(0.01), Y, lambda m, X: m.predict(X)),
        (gm.KernelRidge(0.01, rank=40), X[:, :2] ** 2, lambda m, X: m.predict(X)),
        (gm.SVC(probability=True), Y > 0, lambda m, X: m.predict_proba(X)[:, 1]),
        (gm.KernelRidgeClassifier(), CLASSES, lambda m, X: m.decision_function(X)),
        (make_pipeline(StandardScaler(), gm.SVR()), Y, lambda m, X: m.predict(X)),
    ],
)
def test_values_are_those_of_brute_force_and_add_up(model, y, answer):
    model.fit(FRAME, y)
    why = gm.explain(model, FRAME[:3][list("edcba")], background=FRAME[10:40])
    exact = brute_force(lambda rows: answer(model, rows), FRAME.iloc[1], FRAME[10:40])
    assert why.columns == tuple("abcde")
    assert np.abs(why.values[1] - exact).max() < 0.03 * exact.std()
    assert_allclose(why.base, answer(model, FRAME[10:40]).mean(axis=0), atol=1e-6)
    assert_allclose(why.base + why.values.sum(axis=1), answer(model, FRAME[:3]), atol=1e-6)


def test_a_product_of_three_factors():
    class Product(gm.KernelRidge):
        def predict(self, X):
            return X.prod(axis=1)

    why = gm.explain(Product().fit(X[:, :3], Y), [[0.9, 0.5, 0.2]], background=[[0.3, 0.6, 1]])
    assert_allclose(why.values, [[0.202, -0.032, -0.26]], atol=1e-12)


def test_a_row_is_explained_alike_in_any_company_and_form():
    rows = X * (X > 0)
    dense, sparse = (gm.KernelRidge().fit(form, Y) for form in (rows, sp.csr_array(rows)))
    alone = gm.explain(dense, rows[2:3], evaluations=500).values
    assert_allclose(gm.explain(sparse, sp.csr_array(rows[:3]), evaluations=500).values[2:], alone)


def test_any_kernel_and_unread_columns():
    table = FRAME.assign(dna=["".join(RNG.choice(list("ACGT"), 9)) for _ in X])
    model = gm.KernelRidge(kernel=RBF().on("a") * Spectrum(2).on("dna")).fit(table, Y)
    why = gm.explain(model, table[:1], background=table[5:15], evaluations=1)
    exact = brute_force(model.predict, table.iloc[0][["a", "dna"]], table[5:15])
    assert_allclose(why.values[0], [exact[0], 0, 0, 0, 0, exact[1]], atol=1e-9)
    words = gm.KernelRidge(kernel=Spectrum(2)).fit(table.dna.tolist(), Y)
    why = gm.explain(words, ["ACGT"])
    assert_allclose(why.base + why.values[0], words.predict(["ACGT"]))


def test_an_auto_model_is_explained_in_the_users_columns(shop):
    rows = SHOP[SHOP.Street == "Park"].dropna()[:2]
    why = gm.explain(shop, rows, background=SHOP[:20])
    exact = brute_force(shop.predict, rows.iloc[0], SHOP[:20])
    assert why.columns == tuple(SHOP) and why.values[0, 1] == 0
    assert np.abs(why.values[0] - exact).max() < 0.01 * exact.std()
    assert why.data[0].tolist()[2:4] == ["Park", str(rows.sold.iloc[0].date())]
    assert any(reason.startswith("Street = Park raises") for reason in why.reasons()[0])


def test_a_saved_model_keeps_a_typical_background(shop, tmp_path):
    why = gm.explain(shop, SHOP.iloc[0].to_dict())
    assert why.base == pytest.approx(PRICE.drop(shop.holdout_rows_).mean(), rel=0.002)
    assert_allclose(why.base + why.values.sum(axis=1), shop.predict(SHOP[:1]), rtol=1e-6)
    gm.save(shop, tmp_path / "shop.gram")
    assert_allclose(gm.explain(gm.load(tmp_path / "shop.gram"), SHOP[:1]).values, why.values)


@pytest.mark.parametrize("name", ["AutoClassifier", "AutoRegressor"])
def test_a_model_of_format_1_is_explained(name):
    model = gm.load(Path(__file__).parents[1] / "fixtures" / "format_1" / f"{name}.gram")
    row = {column: [None] for column in model.columns_}
    why = gm.explain(model, row, evaluations=200)
    answer = getattr(model, "predict_proba", model.predict)(row)
    answer = answer[:, 1] if answer.shape[1:] == (2,) else answer
    assert_allclose(why.base + why.values.sum(axis=1), answer, atol=1e-6)
    assert np.ptp(effect_curve(model, int(model.feature_importances_.argmax())).values) > 0


def test_few_chosen_rows_have_the_means_of_many():
    rows = np.random.default_rng(1).normal(size=(4000, 6))
    chosen = representatives(rows, 100)
    gaps = np.tanh(rows[chosen]).mean(axis=0) - np.tanh(rows).mean(axis=0)
    assert len(set(chosen)) == 100
    assert np.abs(gaps).max() < 0.3 * np.tanh(rows).std() / 100**0.5


def test_reasons_are_the_largest_values_in_words():
    data = np.array([[41.0, "cook\n", None, 250000.0]], object)
    values, columns = np.array([[0.021, -0.3, 0.1, 0]]), ("age", "job", "debt", "pay")
    assert Explanation(values, 0.4, columns, data, "probability", ("yes",)).reasons(4) == [
        [
            "job = cook lowers the probability of 'yes' by 30.0 points",
            "a missing debt raises the probability of 'yes' by 10.0 points",
            "age = 41 raises the probability of 'yes' by 2.1 points",
        ]
    ]
    three = Explanation(
        values[..., None] * [1, -2, 1], [0.3] * 3, columns, data, "score", (4, 5, 6)
    )
    assert three.reasons(1) == [["job = cook raises the score of 5 by 0.6"]]


def test_effect_curves_are_partial_dependence(shop):
    model = gm.KernelRidge().fit(FRAME, Y)
    expected = partial_dependence(model, FRAME, ["d"], grid_resolution=5)
    curve = effect_curve(model, "d", expected["grid_values"][0])
    assert_allclose(curve.values, expected["average"][0])
    for name in ("area", "Street", "sold", "garden"):
        curve = effect_curve(shop, name, background=SHOP)
        means = [shop.predict(SHOP.assign(**{name: value})).mean() for value in curve.grid[:3]]
        assert_allclose(curve.values[:3], means, rtol=1e-5)
    assert set(effect_curve(shop, "area").grid) <= set(SHOP.area)
    assert np.diff(effect_curve(shop, "Street", ["Mill", "Park"]).values) == pytest.approx(200, 0.1)


def test_the_rows_and_the_model_are_left_unchanged():
    rows, model = X.copy(), gm.KernelRidge().fit(X, Y)
    effect_curve(model, 0, background=rows)
    effect_curve(model, 0)
    assert_array_equal(rows, X)
    assert_array_equal(model.function_.centers, X)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda shop: gm.explain(gm.SVR(), X), "not fitted"),
        (lambda shop: gm.explain(gm.KernelPCA(2).fit(X), X), "predicts nothing"),
        (lambda shop: gm.explain(gm.SVR().fit(X, Y), X[:, :2]), "2 columns, but the model reads 5"),
        (lambda shop: gm.explain(gm.SVR().fit(FRAME, Y), SHOP), "no column 'a'"),
        (lambda shop: gm.explain(gm.SVR(kernel="precomputed").fit(X @ X.T, Y), X), "precomputed"),
        (lambda shop: gm.explain(make_pipeline(gm.SVR()).fit(X, Y), X), "background="),
        (lambda shop: gm.explain(shop, SHOP, evaluations=0), "evaluations must be"),
        (lambda shop: effect_curve(shop, "same"), "does not read 'same'"),
        (lambda shop: effect_curve(shop, "aera"), "Did you mean 'area'"),
        (lambda shop: effect_curve(shop, "area", 3), "grid must be a list"),
    ],
)
def test_mistakes_are_named(shop, mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(shop)
