"""Bounds on rankings, thresholds and weighted rows, against sums over every possible sample."""

import itertools
import math
import re

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import beta, binom, multinomial
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

from gramian import Certificate, bounds, certify
from gramian.bounds import claims, ranking
from gramian.bounds.baseline import Targets, guessing
from gramian.bounds.counting import Counting
from gramian.bounds.tails import log_wealth, pairs_bound
from gramian.bounds.thresholds import Flagging

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ALWAYS_0 = DummyClassifier(strategy="constant", constant=0).fit([0, 1], [0, 1])


def rows(count):
    return np.arange(count)[:, None]


def flagging(scores, positive, **counting):
    return Flagging(np.asarray(scores), np.asarray(positive), Counting.of(len(scores), **counting))


def lowest_tail(pairs, p):
    """The mean of the lowest 5% of a binomial share."""
    counts = np.arange(pairs + 1)
    return np.diff(np.minimum(binom.cdf(counts, pairs, p), 0.05), prepend=0) @ counts / pairs / 0.05


@pytest.mark.parametrize(
    ("rate", "pairs", "hoeffding"), [(0.25, 50, 0.4154013), (0.1, 200, 0.159743)]
)
def test_the_bound_on_pairs_is_the_binomials_tail_mean(rate, pairs, hoeffding):
    found = pairs_bound(rate, pairs, 0.05)
    assert lowest_tail(pairs, found) == pytest.approx(rate) and found < hoeffding
    assert pairs_bound(0, pairs, 0.05) == pytest.approx(1 - 0.05 ** (1 / pairs))


def test_the_bound_on_pairs_holds_where_positives_are_first_or_last():
    limits = np.array([pairs_bound(last / 30, 30, 0.05) for last in range(31)])
    for rate in limits[limits < 1] + 1e-9:
        assert binom.pmf(np.arange(31), 30, rate)[limits < rate].sum() <= 0.05


@pytest.mark.parametrize("model", [LogisticRegression(), GaussianNB()])
def test_auc_of_any_model_with_ties(model):
    rng = np.random.default_rng(0)
    buys = rng.random(900) < 0.1
    X, y = (rng.normal(size=900) + buys).round()[:, None], np.where(buys, "buys", "no")
    found = certify(model.fit(X[:300], y[:300]), X[300:], y[300:], method="auc")
    assert 1 - found.observed == pytest.approx(roc_auc_score(buys[300:], X[300:]))
    assert lowest_tail(buys[300:].sum(), found.bound) == pytest.approx(found.observed)
    assert 0 <= 1 - found.bound - float(str(found).split()[3]) < 0.001


def test_auc_pairs_only_rows_of_different_groups():
    scores, positive = np.tile([1.0, 0.0], 200), np.tile([True, False], 200)
    found = ranking.auc(scores, positive, ~positive, 0.05, Counting.of(400, np.arange(400) // 10))
    assert found.bound == pytest.approx(1 - 0.05 ** (1 / 20))


def test_what_the_top_tenth_catches():
    positive = np.isin(np.arange(100), [0, 5, 50, 99])
    assert ranking.caught_by_top(-np.arange(100), positive) == 0.5
    assert ranking.caught_by_top(np.zeros(100), positive) == pytest.approx(0.1)


@pytest.mark.parametrize(("positives", "rank"), [(50, 6), (14, 1)])
def test_the_threshold_for_a_recall_is_an_order_statistic(positives, rank):
    scores = np.arange(1, 101) / 101
    threshold, found = flagging(scores, np.arange(100) < positives).for_recall(0.8, 0.05)
    assert (scores < threshold).sum() == rank - 1 and found.bound == pytest.approx(0.2)
    assert threshold < scores[rank - 1] * (1 - 1e-6)


def test_too_few_positives_are_refused_with_the_number_that_works():
    def attempt(count, **options):
        return flagging(np.full(count, 0.5), np.ones(count, bool), **options).for_recall(0.8, 0.05)

    with pytest.raises(ValueError, match="takes 14 rows labelled True, and there are 13"):
        attempt(13)
    with pytest.raises(ValueError, match=r"takes about 27 groups .* there are 20"):
        attempt(200, groups=np.arange(200) // 10)
    attempt(270, groups=np.arange(270) // 10)
    with pytest.raises(ValueError, match="takes about 37 rows"):
        attempt(20, sample_weight=np.resize([1, 2], 20))
    attempt(37, sample_weight=np.resize([1, 2], 37))


def test_testing_for_a_precision_stops_at_the_first_failure():
    # Four steps of 100 rows. The first three together would pass, but the first two do not.
    scores = np.repeat([0.8, 0.6, 0.4, 0.2], 100)
    pilot = flagging(scores, np.arange(400) % 100 < np.repeat([95, 40, 40, 0], 100))

    def flagged(*positives):
        held = flagging(scores, np.arange(400) % 100 < np.repeat(positives, 100))
        return (scores >= held.for_precision(0.5, 0.05, pilot)[0]).sum()

    enough = int(binom.isf(0.05, 200, 0.5)) + 1
    assert flagged(90, enough - 91, 100, 0) == 100
    assert flagged(90, enough - 90, 100, 0) == 300
    with pytest.raises(ValueError, match=r"100 held-out rows, of which 55% .* about 302 flagged"):
        flagged(55, 100, 100, 100)


def test_certificates_of_a_fixed_threshold():
    scores, positive = np.repeat([0.9, 0.9, 0.1, 0.1], [40, 60, 10, 290]), np.zeros(400, bool)
    positive[:40] = positive[100:110] = True
    held = flagging(scores, positive)
    assert held.recall(0.5, 0.05).bound == pytest.approx(beta.ppf(0.95, 11, 40))
    assert held.precision(0.5, 0.05).bound == pytest.approx(beta.ppf(0.95, 61, 40))
    costs = np.repeat([0, 1, 5, 0], [40, 60, 10, 290])
    assert held.cost(0.5, 5, 0.05).bound == pytest.approx(5 * bounds.betting_bound(costs / 5))
    assert str(held.recall(0.5, 0.05)) == (
        "Flags 25% of rows, and catches at least 68.4% of those labelled True, with 95% confidence "
        "(estimated recall 80% and precision 40% on 400 held-out rows)."
    )


@pytest.mark.parametrize("chances", [(0.6, 0.3, 0.1, 0), (0.3, 0.1, 0.2, 0.4), (0.1, 0.8, 0.1, 0)])
def test_weighted_bets_are_fair_whatever_the_heaviest_row(chances):
    weights, losses = np.array([1, 1, 5, 5]), np.array([0, 1, 0, 1])
    expected = 0
    for kinds in itertools.combinations_with_replacement(range(4), 6):
        kinds = np.array(kinds)
        heaviest = weights[kinds].max()
        truth = np.average(losses, weights=weights * chances * (weights <= heaviest))
        wealth = math.exp(log_wealth(losses[kinds], weights[kinds] / heaviest, truth))
        expected += wealth * multinomial.pmf(np.bincount(kinds, minlength=4), 6, chances)
    assert 0.6 < expected <= 1


def test_weighted_certificates():
    weights, y = np.resize([1.0, 3.0], 300), np.arange(300) % 10 == 1
    found, stakes = (
        certify(ALWAYS_0, rows(300), y, sample_weight=weights),
        2 ** (-np.arange(20) / 2),
    )

    def wealth(losses, u):
        bets = np.prod(1 + np.outer(stakes, weights / 3 * (u - losses) / (1 - u)), axis=1)
        return np.mean(bets / (1 + stakes * u / (1 - u)))

    assert found.observed == pytest.approx(0.15) and "counted by weight" in str(found)
    assert found.bound == pytest.approx(brentq(lambda u: wealth(y, u) - 20, 0.15, 0.5))
    assert certify(ALWAYS_0, rows(300), y, sample_weight=[7] * 300) == certify(
        ALWAYS_0, rows(300), y
    )
    zero, sizes = DummyRegressor(strategy="constant", constant=0).fit([0], [0]), np.arange(300)
    radius = certify(zero, rows(300), sizes, sample_weight=weights).bound
    assert wealth(sizes > radius, 0.1) >= 20 > wealth(sizes >= radius, 0.1)


def test_a_class_is_bounded_by_its_own_weights_and_groups():
    y = np.arange(200) < 50
    options = {"method": "per_class", "sample_weight": np.where(y, 1, 40)}
    found = certify(ALWAYS_0, rows(200), y, **options).per_class[0]
    assert found.bound == pytest.approx(1 - 0.025 ** (1 / 150))
    found = certify(ALWAYS_0, rows(200), y, groups=np.arange(200) // 5, **options).per_class[0]
    assert found.bound == pytest.approx(bounds.betting_bound([0] * 30, 0.025))


def test_guessing_is_weighed_as_the_bound_is():
    y, groups = np.repeat(["a", "b"], [30, 70]), np.r_[np.arange(30), np.full(70, 30)]
    error = claims.rate(y == "b", 0.05, Counting(100))
    for targets, expected in [
        (Targets(y), 0.3),
        (Targets(y, groups), 1 / 31),
        (Targets(y, None, np.where(y == "a", 21, 1)), 0.1),
    ]:
        assert guessing(error, targets, targets) == pytest.approx(expected)
    sizes = Certificate(1, 1, 100, 0.05, loss="absolute_error", coverage=0.9)
    amounts = np.where(y == "a", 0.0, 9.0)
    assert guessing(sizes, Targets(amounts), Targets(amounts)) == 9
    assert guessing(sizes, Targets(amounts, groups), Targets(amounts, groups)) == 0


@pytest.mark.parametrize("status", ["backtest", "estimate"])
def test_only_a_certificate_claims_confidence(status):
    y = np.arange(100) < 30
    for certificate in [
        certify(ALWAYS_0, rows(100), y, method="per_class"),
        certify(ALWAYS_0, rows(100), y, method="auc"),
        claims.absolute_error(np.ones(5), 0.9, 0.05, Counting(5)),
        flagging(y / 2 + 0.1, y).for_recall(0.8, 0.05)[1],
    ]:
        found = certificate.with_status(status)
        assert "95% confidence" in str(certificate) and found.bound == certificate.bound
        assert status in str(found) and "confidence" not in str(found) + found._repr_html_()
        with pytest.raises(ValueError, match="status must be"):
            found.with_status("certificate")


@pytest.mark.parametrize(
    ("model", "y", "options", "message"),
    [
        (ALWAYS_0, [0, 0, 0], {"method": "auc"}, "has none labelled 1"),
        (DummyClassifier().fit([0] * 3, [0, 1, 2]), [0, 1, 2], {"method": "auc"}, "two classes"),
        (ALWAYS_0, [0, 1, 0], {"method": "auc", "sample_weight": [1, 2, 3]}, "no sample_weight"),
        (ALWAYS_0, [0, 1, 0], {"sample_weight": [1, 2]}, "3 rows, but sample_weight has 2"),
        (ALWAYS_0, [0, 1, 0], {"sample_weight": [1, -2, 1]}, "not negative"),
        (ALWAYS_0, [0, 1, 0], {"method": "coverage"}, "predict_set or predict_interval"),
    ],
)
def test_bad_input_is_named(model, y, options, message):
    with pytest.raises(ValueError, match=message):
        certify(model, rows(3), y, **options)


def test_a_refused_precision_says_how_many_rows_it_takes_at_the_rate_seen():
    def rows(count):
        return Flagging(np.full(count, 0.5), np.arange(count) % 4 == 0, Counting.of(count))

    with pytest.raises(ValueError, match="flagged rows at that rate") as refusal:
        rows(40).for_precision(0.2, 0.05, rows(40))
    needed = int(re.search(r"about (\d+)", str(refusal.value))[1])
    rows(round(1.1 * needed)).for_precision(0.2, 0.05, rows(40))
    with pytest.raises(ValueError, match="cannot promise"):
        rows(4 * round(0.2 * needed)).for_precision(0.2, 0.05, rows(40))
