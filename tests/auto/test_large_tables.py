"""The Auto models in cells, on tables that count as large once the threshold is lowered."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import expit

import gramian as gm
from gramian.auto.selection import cells
from gramian.gram import KernelGram
from gramian.learning import batches


@pytest.fixture(scope="module", autouse=True)
def small_is_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cells, "FEWEST_ROWS", 2000)
        patch.setattr(cells, "_BROAD", cells._BROAD._replace(rank=12))
        patch.setattr(cells, "_LOCAL", cells._LOCAL._replace(rank=12, cells=150))
        patch.setattr(cells, "_WORTH_FINER", 1.0)
        patch.setattr(batches, "_MANY_ROWS", 1000)
        yield


def shops(count, seed=0):
    """Each of 20 shops has a curve of its own."""
    rng = np.random.default_rng(seed)
    shop, hour, price = rng.integers(20, size=count), rng.random(count), rng.random(count)
    X = pd.DataFrame({"shop": [f"s{own}" for own in shop], "hour": hour, "price": price})
    truth = np.sin(7 * hour + shop) + price
    return X, truth + 0.7 * rng.standard_normal(count), truth


@pytest.fixture(scope="module")
def model():
    return gm.AutoRegressor().fit(*shops(3000)[:2])


def test_local_detail_gets_cells_and_honest_intervals(model):
    X, y, truth = shops(3000, 1)
    assert model.plan_.cells and "local cells" in " ".join(model.choices_)
    assert np.std(model.predict(X) - truth) < 0.35
    low, high = model.predict_interval(X).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.035)
    assert model.predict(X, return_std=True)[1].mean() == pytest.approx(0.75, abs=0.1)


def test_a_noisy_table_needs_no_cells():
    X, _, _ = shops(3000)
    y = X.price + np.random.default_rng(5).standard_normal(3000)
    fitted = gm.AutoRegressor().fit(X, y)
    assert not fitted.plan_.cells and "gained nothing" in " ".join(fitted.choices_)


@pytest.mark.parametrize(
    ("worth_exact", "said"), [(1.0, "up to 48 landmarks"), (0.0, "An exact fit")]
)
def test_detail_that_cells_miss_gets_a_finer_fit(worth_exact, said, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((4000, 4))
    y = np.sin(X @ [5, -4, 3, 6]) + 0.02 * rng.standard_normal(len(X))

    def fitted():
        model = gm.AutoRegressor(holdout=0).fit(X[:3000], y[:3000])
        return model, np.std(model.predict(X[3000:]) - y[3000:])

    _, coarse = fitted()
    monkeypatch.setattr(cells, "_FINE", cells._FINE._replace(rank=48, cells=600))
    monkeypatch.setattr(cells, "_WORTH_FINER", 0.015)
    monkeypatch.setattr(cells, "_WORTH_EXACT", worth_exact)
    model, error = fitted()
    assert said in " ".join(model.choices_) and error < 0.9 * coarse


def test_it_saves_exports_explains_and_refits(model, tmp_path):
    X, y, _ = shops(3000, 1)
    few, predicted = X[:20], model.predict(X[:20])
    gm.save(model, tmp_path / "m.gram")
    np.testing.assert_array_equal(gm.load(tmp_path / "m.gram").predict(few), predicted)
    np.testing.assert_allclose(model.predict(few[:1]), predicted[:1], atol=1e-4)
    gm.export_onnx(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    feed = {own.name: few[[own.name]].to_numpy() for own in session.get_inputs()}
    np.testing.assert_allclose(session.run(None, feed)[0].ravel(), predicted, atol=1e-4)
    explained = gm.explain(model, few[:2])
    np.testing.assert_allclose(explained.base + explained.values.sum(1), predicted[:2], atol=1e-3)
    assert model.refit(X, y).plan_.cells


def test_classes_keep_their_probabilities_with_weights_and_a_threshold():
    (X, _, truth), (new, _, new_truth), rng = shops(4000), shops(2000, 1), np.random.default_rng(3)
    y, weights = rng.random(4000) < expit(2 * truth - 2), rng.uniform(0.5, 2, 4000)
    fitted = gm.AutoClassifier(recall=0.8).fit(X, y, sample_weight=weights)
    assert fitted.plan_.cells and "logistic" in fitted.choices_[0]
    chances = expit(2 * new_truth - 2)
    assert np.abs(fitted.predict_proba(new)[:, 1] - chances).mean() < 0.12
    assert np.average(fitted.predict(new), weights=chances) >= 0.78


def test_counts_with_a_monotone_column_groups_and_time():
    X, _, truth = shops(3000)
    y = np.random.default_rng(3).poisson(np.exp(truth))
    fitted = gm.AutoRegressor(monotone={"price": 1}).fit(
        X, y, np.arange(3000) // 3, time=np.arange(3000)
    )
    assert fitted.plan_.cells and fitted.loss_ == "poisson"
    assert fitted.predict(X).sum() == pytest.approx(y.sum(), rel=0.02)
    dearer = fitted.predict(X.assign(price=X.price + 0.1))
    assert (dearer >= fitted.predict(X) * (1 - 1e-4)).all()


def test_counts_that_are_never_zero_are_told_from_prices():
    X, _, truth = shops(3000)
    counts = np.random.default_rng(3).poisson(30 * np.exp(truth))
    assert counts.min() > 0 and gm.AutoRegressor().fit(X, counts).loss_ == "poisson"
    assert gm.AutoRegressor().fit(X, 1000 * counts).loss_ == "squared"


def test_neighbourhoods_among_many_rows_begin_with_the_nearest():
    X = np.random.default_rng(0).random((3000, 2))
    source = batches.Neighbourhoods(3000, 40, np.random.default_rng(0))
    for batch in source.draw(lambda: KernelGram(gm.kernels.RBF(0.3), X), 5):
        nearest = np.argsort(np.linalg.norm(X - X[batch.rows[0]], axis=1))[:30]
        assert set(batch.rows[:30]) == set(nearest) and len(set(batch.rows)) == 40
