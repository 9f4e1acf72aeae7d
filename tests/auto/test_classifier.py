"""AutoClassifier's thresholds, sets and bounds, recomputed from its predictions."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import beta, binom
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score

import gramian as gm
from gramian.auto.classifier import FewCaughtWarning
from gramian.bounds import betting_bound
from gramian.bounds.tails import pairs_bound

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def shoppers(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    return X, np.where(rng.random(rows) < expit(1.5 * X[:, 0] - 2.5), "buys", "leaves")


def fitted(X, y, holdout, class_weight=None, **facts):
    with warnings.catch_warnings(action="ignore"):
        model = gm.AutoClassifier(holdout=holdout, class_weight=class_weight, n_jobs=1)
        return model.fit(X, y, **facts)


(X, y), (X_new, y_new) = shoppers(1000, 0), shoppers(3000, 1)


@pytest.fixture(scope="module")
def model():
    return fitted(X, y, 800)


def held_out(model):
    """The rows, which of them buy, and the probability of that."""
    rows = model.holdout_rows_
    return X[rows], y[rows] == "buys", model.predict_proba(X[rows])[:, 0]


def limit(wrong, delta=0.05):
    return beta.ppf(1 - delta, wrong.sum() + 1, len(wrong) - wrong.sum())


def test_the_certificates_follow_from_the_held_out_rows(model):
    rows, buys, scores = held_out(model)
    wrong, misranked = (model.predict(rows) == "buys") != buys, 1 - roc_auc_score(buys, scores)
    assert model.certificate_.bound == pytest.approx(limit(wrong))
    each = limit(wrong[buys], 0.025), limit(wrong[~buys], 0.025)
    assert model.balanced_certificate_.bound == pytest.approx(np.mean(each))
    assert model.auc_certificate_.bound == pytest.approx(pairs_bound(misranked, buys.sum(), 0.05))
    again = gm.certify(model, rows, y[model.holdout_rows_], method="auc")
    assert again.bound == pytest.approx(model.auc_certificate_.bound)


def test_a_threshold_for_a_recall(model, tmp_path):
    (rows, buys, _), rule = held_out(model), model.with_threshold(recall=0.8)
    assert (rule.positive_, model.threshold_, model.certificate_.loss) == ("buys", None, "error")
    assert (rule.predict(rows)[buys] != "buys").sum() == binom.ppf(0.05, buys.sum(), 0.2) - 1
    assert "catches at least 80% of those labelled 'buys', with 95%" in str(rule.certificate_)
    predicted = rule.predict(X_new)
    assert np.mean(predicted[y_new == "buys"] == "buys") >= 0.8
    assert rule.score(X_new, y_new) == np.mean(predicted == y_new)
    gm.save(rule, tmp_path / "rule.gram")
    loaded = gm.load(tmp_path / "rule.gram")
    assert (loaded.predict(X_new) == predicted).all() and loaded.certificate_ == rule.certificate_
    assert (
        loaded.with_threshold(precision=0.3).threshold_
        == model.with_threshold(precision=0.3).threshold_
    )


def test_thresholds_for_a_precision_a_cost_and_the_other_class(model):
    rows, buys, scores = held_out(model)
    flagged = model.with_threshold(precision=0.3).predict(rows) == "buys"
    assert 0.67 < limit(~buys[flagged]) <= 0.7
    rule, flagged = model.with_threshold(cost=4), scores >= 0.2
    assert ((rule.predict(rows) == "buys") == flagged).all()
    costs = 4 * (buys & ~flagged) + (flagged & ~buys)
    assert rule.certificate_.bound == pytest.approx(4 * betting_bound(costs / 4))
    rule = model.with_threshold(recall=0.95, positive="leaves")
    assert 0.95 < np.mean(rule.predict(rows)[~buys] == "leaves") < 0.975


def test_a_threshold_is_used_lazily(model):
    da = pytest.importorskip("dask.array")
    rule = model.with_threshold(cost=9)
    lazy = rule.predict(da.from_array(X_new, chunks=(1000, 2)))
    assert (lazy.compute(scheduler="sync") == rule.predict(X_new)).all()


def test_refit_keeps_a_threshold_as_an_estimate_until_fresh_rows_renew_it(model):
    rule = model.with_threshold(recall=0.8)
    refitted = rule.refit(X[:400], y[:400])
    renewed = refitted.recalibrate(X_new, y_new)
    assert renewed.threshold_ == refitted.threshold_ == rule.threshold_
    estimates = refitted.certificate_, refitted.auc_certificate_
    for found in (*estimates, refitted.with_threshold(cost=3).certificate_):
        assert found.status == "estimate" and "confidence" not in str(found)
    missed = refitted.predict(X_new)[y_new == "buys"] != "buys"
    assert renewed.certificate_.bound == pytest.approx(limit(missed))
    assert renewed.certificate_.status == "certificate"
    with pytest.raises(ValueError, match=r"does not know \('stays'"):
        model.refit(X, np.where(X[:, 1] > 0, y, "stays"))


def test_groups_weights_and_time_reach_the_thresholds(model):
    copies = np.repeat(np.arange(600), 1 + 6 * (X_new[:600, 0] > 0.5))
    grouped, once = (model.recalibrate(X_new[g], y_new[g], g) for g in (copies, np.arange(600)))
    cuts = [each.with_threshold(recall=0.7).threshold_ for each in (grouped, once)]
    assert cuts[0] == pytest.approx(cuts[1], rel=1e-4)
    assert grouped.auc_certificate_.bound == pytest.approx(once.auc_certificate_.bound, rel=1e-3)
    for per_class in (False, True):
        sets = [each.predict_set(X, 0.9, per_class) for each in (grouped, once)]
        assert (sets[0] == sets[1]).all()

    weights, buys = np.where(X_new[:, 0] < 0, 4, 1), y_new == "buys"
    rule = model.recalibrate(X_new, y_new, sample_weight=weights).with_threshold(recall=0.8)
    assert np.average(rule.predict(X_new)[buys] == "buys", weights=weights[buys]) > 0.85
    assert "by weight" in str(rule.certificate_) and "alike" in str(rule.auc_certificate_)
    timed = fitted(X[:400], y[:400], 350, time=np.arange(400))
    assert "backtest" in str(timed.with_threshold(recall=0.8).certificate_)


@pytest.mark.parametrize("coverage", [0.93, 0.97])
def test_sets_cover_just_enough_of_the_held_out_rows(model, coverage):
    rows, buys, _ = held_out(model)
    sets = model.predict_set(rows, coverage, per_class=True)
    for own, column in ((buys, 0), (~buys, 1)):
        assert sets[own, column].sum() == np.ceil((own.sum() + 1) * coverage)
    sets = model.predict_set(rows, coverage)
    assert np.where(buys, *sets.T).sum() == np.ceil(801 * coverage)
    missed = ~np.where(y_new == "buys", *model.predict_set(X_new, coverage).T)
    found = gm.certify(model, X_new, y_new, method="coverage", coverage=coverage)
    assert found.bound == pytest.approx(limit(missed))


def test_no_set_is_empty_and_a_class_with_too_few_rows_is_in_all(model):
    for per_class in (False, True):
        assert (model.predict_set(X_new, 0.2, per_class).sum(axis=1) == 1).all()
    with pytest.warns(UserWarning, match=r"rows of 'buys' .* takes 199 rows"):
        sets = model.predict_set(X_new, 0.995, per_class=True)
    assert sets[:, 0].all() and not sets[:, 1].all()


def test_labels_that_were_never_trained_on_are_misses_and_change_no_prediction(model):
    labels, own = y.astype(object), model.holdout_rows_[:96]
    labels[own] = [f"own {row}" for row in own]
    odd = fitted(X, labels, 800)
    assert (odd.predict(X_new) == model.predict(X_new)).all()
    with pytest.warns(UserWarning, match=r"out of reach: 12.0% .* about 88%") as caught:
        assert (odd.predict_set(X_new, 0.95).sum(axis=1) == 2).all()
    assert caught[0].filename == __file__
    rows = model.holdout_rows_
    sets = odd.predict_set(X[rows], 0.85)
    assert sets[np.arange(800), odd.classes_.searchsorted(labels[rows])].sum() == np.ceil(
        801 * 0.85
    )
    assert "96 of these rows" in str(odd.balanced_certificate_)
    assert set(odd.with_threshold(recall=0.8).predict(X_new)) == {"buys", "leaves"}


def test_class_weights_move_predictions_and_leave_probabilities(model):
    weighted = fitted(X, y, 800, {"buys": 4})
    assert (weighted.predict_proba(X_new) == model.predict_proba(X_new)).all()
    assert (weighted.predict(X_new) == model.with_threshold(cost=4).predict(X_new)).all()
    weights = np.resize([1.0, 2.0, 5.0], 100)
    balanced = fitted(X[:100], y[:100], 0, "balanced", sample_weight=weights)
    totals = np.bincount(y[:100] == "leaves", weights)
    assert balanced.class_weight_ == pytest.approx(totals.mean() / totals)
    assert balanced.with_threshold(cost=2).certificate_ is None
    with pytest.raises(ValueError, match="fitted without any"):
        balanced.with_threshold(recall=0.5)
    with pytest.raises(ValueError, match="names 'buy', but the classes are 'buys', 'leaves'"):
        fitted(X, y, 800, {"buy": 4})


def test_a_model_that_flags_nobody_says_what_to_do():
    with pytest.warns(FewCaughtWarning, match="with_threshold") as caught:
        gm.AutoClassifier(n_jobs=1).fit(X[:200], np.arange(200) % 10 == 0)
    assert caught[0].filename == __file__


def test_a_model_that_catches_few_says_so_too():
    rng = np.random.default_rng(0)
    x = rng.random((900, 1))
    rare = (x[:, 0] > 0.97) | (rng.random(900) < 0.2)
    with pytest.warns(FewCaughtWarning, match=r"catches only \d+.*% of the"):
        gm.AutoClassifier("RBF(0.05)", model="ridge", holdout=500).fit(x, rare)


@pytest.mark.filterwarnings("ignore:Every row of")
def test_nearly_a_class_for_each_row_is_warned_of():
    with pytest.warns(UserWarning, match="y has 13 classes in 24 rows"):
        gm.AutoClassifier().fit(X[:24], np.arange(24) % 13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"recall": 0.8, "cost": 2}, "exactly one"),
        ({"recall": 80}, "between 0 and 1"),
        ({"cost": 0}, "above 0"),
        ({"recall": 0.8, "positive": "yes"}, "not one of the classes, 'buys', 'leaves'"),
        ({"recall": 0.99}, "takes 299 rows labelled 'buys'"),
        ({"precision": 0.95}, "takes 59 rows flagged"),
    ],
)
def test_thresholds_that_cannot_be_had(model, options, message):
    with pytest.raises(ValueError, match=message):
        model.with_threshold(**options)


def test_a_model_of_format_1_refuses_what_it_did_not_keep():
    path = Path(__file__).parents[1] / "fixtures" / "format_1" / "AutoClassifier.gram"
    old, rows = (
        gm.load(path),
        pd.DataFrame(pd.read_json(path.with_suffix(".json"), typ="series").rows),
    )
    with pytest.raises(ValueError, match="for two classes, and the model has 3"):
        old.with_threshold(recall=0.8)
    with pytest.raises(ValueError, match="Fit it again, or recalibrate"):
        old.predict_set(rows, per_class=True)


def test_rows_that_chose_a_threshold_cannot_renew_it(model):
    rows = X[model.holdout_rows_], y[model.holdout_rows_]
    with pytest.raises(ValueError, match="chose its threshold"):
        model.with_threshold(recall=0.6).recalibrate(*rows)
    rule = model.with_threshold(cost=3)
    assert rule.recalibrate(*rows).certificate_.bound == rule.certificate_.bound


def test_a_refit_names_the_class_that_is_missing(model):
    with pytest.raises(ValueError, match="no row labelled 'buys'"):
        model.refit(X[y == "leaves"], y[y == "leaves"])


def test_a_threshold_is_an_argument_that_a_clone_keeps(model, tmp_path):
    rule = model.with_threshold(cost=5).with_threshold(recall=0.8)
    again = clone(rule).fit(X, y)
    assert (again.threshold_, again.certificate_) == (rule.threshold_, rule.certificate_)
    assert (again.predict(X_new)[y_new == "buys"] == "buys").mean() > 0.8
    gm.save(again, tmp_path / "model.gram")
    assert gm.load(tmp_path / "model.gram").recall == 0.8 and model.recall is None
    old = gm.load(Path(__file__).parents[1] / "fixtures/format_2/AutoClassifier-threshold.gram")
    assert old.get_params()[old._aim[0]] == old._aim[1] and old.positive == old.positive_


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"recall": 0.8, "cost": 2}, y, "exactly one"),
        ({"positive": "stays"}, y, "not one of the classes"),
        ({"cost": 2}, np.arange(len(y)) % 3, "is for two classes"),
    ],
)
def test_a_threshold_that_cannot_be_had_is_refused_by_fit(options, labels, message):
    with pytest.raises(ValueError, match=message):
        gm.AutoClassifier(**options).fit(X, labels)


@pytest.mark.parametrize("seed", [2, 4])
def test_labels_that_an_identifier_explains_leave_a_penalty_that_newton_can_solve(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(5, size=(100, 3)).astype(float)
    y = X[:, 0] + rng.normal(size=100) > 3.3
    rows = np.arange(100).repeat(rng.integers(2, 7, 100))
    table = dict(zip("abc", X[rows].T, strict=True)) | {"patient_id": rows}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FewCaughtWarning)
        warnings.simplefilter("error", ConvergenceWarning)
        model = gm.AutoClassifier().fit(table, y[rows])
    assert model.plan_.converged and model.estimator_.C < 1e6
