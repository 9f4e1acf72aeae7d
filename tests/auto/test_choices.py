"""What an Auto fit chooses: its terms, its last step, its landmarks, and what it gives up."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import gramian as gm
from gramian.auto.budget import Budget
from gramian.auto.sample import Sample
from gramian.auto.selection import landmarks, simple, validation
from gramian.data.table import Table
from gramian.kernels import RBF, Linear, Tfidf
from gramian.kernels.structured.tables import Encoder
from gramian.learning.search import Found
from gramian.runtime import Runtime


def parts(model, kind):
    return [node for node in model.kernel_._walk() if isinstance(node, kind)]


@pytest.mark.full_search
def test_a_category_of_many_levels_interacts_with_a_number_and_a_category():
    rng = np.random.default_rng(0)
    shop, x, side = rng.integers(60, size=1500), rng.normal(size=1500), rng.integers(2, size=1500)
    X = pd.DataFrame(
        {"shop": [f"s{code}" for code in shop], "x": x, "side": np.array(["l", "r"])[side]}
    )
    slopes, contrasts = rng.choice([-1, 1], (2, 60))
    # No column has an effect of its own.
    y = slopes[shop] * x + contrasts[shop] * (2 * side - 1)
    model = gm.AutoRegressor(holdout=0).fit(X[:900], y[:900] + 0.1 * rng.normal(size=900))
    assert model.score(X[900:], y[900:]) > 0.9


def test_a_band_with_few_rows_borrows_from_its_neighbours():
    rng = np.random.default_rng(0)
    bands = np.array([f"{10 * k + 1} - {10 * k + 10}%" for k in range(9)])
    codes = np.r_[7, rng.choice([0, 1, 2, 3, 4, 5, 6, 8], 149)]
    y = codes + rng.normal(size=150)
    y[0] = 4
    model = gm.AutoRegressor(holdout=0).fit(pd.DataFrame({"share": bands[codes]}), y)
    # Without the order, both its own row and the overall mean would say at most 4.
    assert model.predict(pd.DataFrame({"share": bands[7:8]}))[0] > 5.5


@pytest.mark.full_search
def test_a_weak_linear_signal_gets_a_linear_model(tmp_path):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(3350, 8))
    signal = X.sum(axis=1) / 4
    labels = rng.random(3350) < expit(signal)
    model = gm.AutoClassifier(holdout=0).fit(X[:350], labels[:350])
    peer = LogisticRegression().fit(X[:350], labels[:350])
    assert simple.SENTENCES["linear"] in model.choices_
    assert parts(model, Linear)
    own, theirs = (
        roc_auc_score(labels[350:], m.predict_proba(X[350:])[:, 1]) for m in (model, peer)
    )
    assert own > theirs - 0.01
    gm.save(model, tmp_path / "model")
    assert gm.load(tmp_path / "model").predict_proba(X) == pytest.approx(model.predict_proba(X))


@pytest.mark.parametrize("curved", [False, True])
def test_the_linear_model_wins_only_where_it_is_as_good(curved):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = X.sum(axis=1) + curved * X[:, 0] * X[:, 1] + rng.normal(size=200)
    assert (simple.SENTENCES["linear"] in gm.AutoRegressor(holdout=0).fit(X, y).choices_) != curved


def test_a_few_classes_end_with_logistic_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    truth = softmax(np.column_stack([2 * X[:, 0], 2 - 2 * X[:, 1] ** 2, 0 * X[:, 0]]), axis=1)
    y = (rng.random((1500, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    model = gm.AutoClassifier(holdout=0).fit(X[:380], y[:380])
    assert isinstance(model.estimator_, gm.KernelLogisticRegression)
    assert np.abs(model.predict_proba(X) - truth).mean() < 0.06


def test_words_tell_apart_what_characters_cannot():
    rng = np.random.default_rng(0)
    y = np.arange(260) % 2
    # The two orders have the same runs of three characters.
    pairs = np.array(["abba abcba", "abcba abba"])[y]
    fill = rng.choice(["ab ba", "tea", "milk", "cup", "spoon", "sugar"], (260, 4))
    texts = [
        f"{a} {b} ba {pair} ab {c} {d}" for pair, (a, b, c, d) in zip(pairs, fill, strict=True)
    ]
    model = gm.AutoClassifier(holdout=0).fit(texts[:160], y[:160])
    assert any(not kernel.characters for kernel in parts(model, Tfidf))
    assert model.score(texts[160:], y[160:]) == 1


def test_characters_serve_where_texts_share_no_word():
    texts = [f"{'up' if k % 2 else 'down'}{k}x one{k} two{k} three{k} four{k}" for k in range(60)]
    X, y = pd.DataFrame({"note": texts}), np.arange(60) % 2
    model = gm.AutoClassifier(holdout=0).fit(X[:40], y[:40])
    assert any(kernel.characters for kernel in parts(model, Tfidf))
    assert model.score(X[40:], y[40:]) == 1


def test_runs_of_characters_are_weighted_as_by_scikit_learn():
    texts, new = ["Green  tea", "tea for\ttwo", "緑茶が好き", "a", ""], ["TEA green tea", "緑茶が"]
    peer = TfidfVectorizer(analyzer="char", ngram_range=(3, 3), sublinear_tf=True).fit(texts)
    expected = (peer.transform(new) @ peer.transform(texts).T).toarray()
    assert Tfidf(characters=3)(new, texts) == pytest.approx(expected)


def test_a_new_text_is_scaled_as_if_it_had_been_a_training_text():
    texts, new = ["green tea", "black tea", "black coffee"], "green mint leaves"
    plain, counting = (Tfidf(1, count_unseen=flag).resolve(texts) for flag in (False, True))
    assert counting(texts) == pytest.approx(plain(texts))
    # Its three words are all as rare as can be, and one is known.
    assert counting([new], texts) == pytest.approx(plain([new], texts) / np.sqrt(3))


@pytest.mark.parametrize("as_columns", [False, True])
def test_a_vector_is_one_block_with_one_lengthscale(as_columns):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(400, 2))
    angles = rng.uniform(0, 7, 120)
    vectors = latent @ [np.cos(angles), np.sin(angles)] + 0.3 * rng.normal(size=(400, 120))
    X = pd.DataFrame(vectors).add_prefix("e") if as_columns else pd.DataFrame({"e": list(vectors)})
    y = np.hypot(*latent.T)
    model = gm.AutoRegressor(holdout=0).fit(X[:250], y[:250])
    assert [np.ndim(part.lengthscale) for part in parts(model, RBF)] == [0]
    assert model.score(X[250:], y[250:]) > 0.9


@pytest.mark.full_search
def test_the_search_heeds_the_rows_that_weigh_most():
    rng = np.random.default_rng(0)
    X, heavy = rng.normal(size=(250, 2)), np.arange(250) < 50
    y = np.sin(3 * np.where(heavy, X[:, 0], X[:, 1]))
    model = gm.AutoRegressor(holdout=0).fit(X, y, sample_weight=np.where(heavy, 1e4, 1))
    new = rng.normal(size=(300, 2))
    assert model.score(new, np.sin(3 * new[:, 0])) > 0.85


@pytest.mark.parametrize("noisy", [True, False])
def test_landmarks_are_taken_only_where_they_lose_nothing(noisy, monkeypatch):
    monkeypatch.setattr(landmarks, "_FEWEST_ROWS", 400)
    monkeypatch.setattr(landmarks, "_FEWEST", 32)
    monkeypatch.setattr(validation, "_FEWEST_SEEN", 600)
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (2900, 1 if noisy else 3))
    truth = np.sin(2 * X).prod(axis=1)
    y = truth + noisy * rng.normal(size=2900)
    chosen, exact = (
        gm.AutoRegressor(holdout=0, rank=rank).fit(X[:900], y[:900]) for rank in ("auto", None)
    )
    assert (chosen.plan_.rank is not None) == noisy == ("landmarks" in chosen.choices_[-1])
    own, best = (np.square(model.predict(X[900:]) - y[900:]).mean() for model in (chosen, exact))
    assert own <= 1.01 * best


@pytest.mark.parametrize("kind", [gm.AutoClassifier, gm.AutoRegressor])
def test_without_any_time_a_fit_says_what_it_gave_up_and_still_predicts(kind):
    X = np.random.default_rng(0).normal(size=(1500, 2))
    y = X[:, 0] > 0 if kind is gm.AutoClassifier else X[:, 0]
    model = kind(time_limit=1e-6).fit(X, y)
    said = " ".join(model.choices_)
    assert "took 0 of its" in said
    assert "landmarks, all that time_limit allows" in said
    assert model.plan_.rank == 256
    assert model.score(X, y) > 0.85


@pytest.mark.parametrize("kind", [gm.AutoRegressor, gm.AutoClassifier])
def test_no_column_is_given_up_for_the_time(kind):
    X = np.random.default_rng(0).normal(size=(60, 250))
    y = X[:, 248] * X[:, 249]
    model = kind(time_limit=1e-9).fit(X, y if kind is gm.AutoRegressor else y > 0)
    assert len({feature.source for feature in model.encoder_.read_by(model.kernel_)}) == 250


def test_with_ample_time_nothing_is_given_up():
    X = np.random.default_rng(0).normal(size=(120, 2))
    limited, free = (gm.AutoRegressor(time_limit=t).fit(X, X[:, 0] ** 2) for t in (1e6, None))
    assert limited.choices_ == free.choices_
    assert (limited.predict(X) == free.predict(X)).all()


@pytest.mark.parametrize(("characters", "kind"), [(4, "more words"), (0.2, "words only")])
def test_weight_moves_from_characters_to_words_and_other_terms_stay(characters, kind):
    notes = [f"tea {k} for {k % 7} cups and more" for k in range(40)]
    table = Table({"note": np.array(notes, object), "x": np.arange(40.0)})
    encoder = Encoder.fit(table)
    rows, rng = encoder.transform(table), np.random.default_rng(0)
    sample = Sample(rows, np.zeros(40), encoder=encoder, rng=rng, total=640)
    words, letters = (Tfidf(characters=k).on("note").resolve(rows) for k in (0, 3))
    kernel = 3 * RBF(1).on("x") + 1.0 * words + characters * letters
    folds = validation.Folds([(np.arange(640), np.arange(0))], True)
    rival = simple.rival(sample, Found(kernel, 1.0, True), sample.y, folds, {}, Budget(Runtime()))
    assert rival.kind == kind
    weights = [term.weight for term in rival.found.kernel.kernels]
    assert weights == pytest.approx([3, 2.5, 2.5] if characters == 4 else [3, 1])


def test_a_linear_model_does_not_drift_along_an_idle_column():
    rng = np.random.default_rng(7)
    X = pd.DataFrame({"dose": rng.uniform(0, 3, 1000), "day": rng.uniform(0, 300, 1000)})
    model = gm.AutoRegressor().fit(X, 10 + 10 * X["dose"] + 3 * rng.normal(size=1000))
    assert simple.SENTENCES["linear"] in model.choices_
    assert not [f for f in model.encoder_.read_by(model.kernel_) if f.view == "rank"]
    assert model.predict({"dose": 1.5, "day": 900}) == pytest.approx(25, abs=1.5)
