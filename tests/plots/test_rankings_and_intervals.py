"""The curves are scikit-learn's, and the bars are the shares that a count gives."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

from gramian import plots

RNG = np.random.default_rng(0)
SCORES = RNG.beta(1, 6, 3000).round(2)
POSITIVE = RNG.random(3000) < SCORES


def axes():
    return Figure().subplots()


@pytest.mark.parametrize("weights", [None, RNG.uniform(0.5, 2, 3000)])
def test_precision_and_recall_with_ties(weights):
    precision, recall, _ = precision_recall_curve(POSITIVE, SCORES, sample_weight=weights)
    ax = plots.precision_recall(POSITIVE, SCORES, sample_weight=weights, ax=axes())
    np.testing.assert_allclose(ax.lines[-1].get_xydata()[1:], np.c_[recall, precision][-2::-1])


def test_the_gain_of_a_threshold():
    flagged = SCORES >= 0.2
    ax = plots.gain(POSITIVE, SCORES, 0.2, ax=axes())
    expected = [flagged.mean(), flagged[POSITIVE].mean()]
    np.testing.assert_allclose(ax.collections[0].get_offsets()[0], expected)


def test_true_probabilities_of_a_rare_class_lie_on_the_diagonal():
    labels = np.where(POSITIVE, "bad", "good")
    shares = np.c_[SCORES, 1 - SCORES]
    ax = plots.calibration(labels, shares, ["bad", "good"], positive="bad", ax=axes())
    stated, found = ax.collections[-1].get_offsets().T
    assert len(stated) == 10 and stated.max() < 0.6 and np.abs(stated - found).max() < 0.1


def test_coverage_by_quarter_and_misses():
    predicted = np.arange(40.0)
    y, ends = predicted + 2 * (predicted >= 35), predicted[:, None] + [-1, 1]
    ax = plots.coverage(y, predicted, ends, ax=axes())
    assert [bar.get_width() for bar in ax.patches] == [1, 1, 1, 0.5]
    misses = plots.intervals(y, predicted, ends, ax=axes()).collections[-1].get_offsets()
    assert misses[:, 1].tolist() == y[35:].tolist()


@pytest.mark.parametrize(("positive", "message"), [(["a", "b"], "boolean"), ([0, 0], "nothing")])
def test_a_ranking_needs_a_class(positive, message):
    with pytest.raises(ValueError, match=message):
        plots.gain(positive, [0.1, 0.2], ax=axes())
