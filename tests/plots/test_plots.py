import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix

from gramian import Certificate, plots

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(60, 2))
DAYS = np.datetime64("2024-01-01") + np.arange(60).astype("timedelta64[D]")
# Matplotlib would fail on the first as a formula, and leave the second out of a legend.
LABELS = np.array(["$x_$", "_hidden", "b"] * 20)


@pytest.fixture
def ax():
    return Figure().subplots()


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_confusion_counts(ax):
    predicted = np.random.default_rng(1).permutation(LABELS)
    plots.confusion(LABELS, predicted, ax=ax)
    counts = np.zeros((3, 3), int)
    for text in ax.texts:
        counts[tuple(map(int, text.get_position()[::-1]))] = int(text.get_text())
    np.testing.assert_array_equal(counts, confusion_matrix(LABELS, predicted))


def test_calibration_has_clopper_pearson_intervals(ax):
    plots.calibration(["a"] * 7 + ["b"] * 3, [[0.8, 0.2]] * 10, ["a", "b"], ax=ax)
    np.testing.assert_allclose(ax.collections[1].get_offsets(), [[0.8, 0.7]])
    (bar,) = ax.collections[0].get_segments()
    np.testing.assert_allclose(bar[:, 1], binomtest(7, 10).proportion_ci())


def test_residuals_are_actual_minus_predicted(ax):
    plots.residuals([3, 5], [4, 2], ax=ax)
    assert sorted(ax.collections[0].get_offsets().tolist()) == [[2, 3], [4, -1]]


def test_a_drawn_bound_is_rounded_up_as_the_printed_one_is(ax):
    certificate = Certificate(bound=0.04204, observed=0.025, rows=400, delta=0.05)
    plots.certificate(certificate, 0.5, ax=ax)
    assert texts(ax.texts) == ["2.5%", "4.3%", "50%"]


def test_importance_is_sorted_and_spectrum_marks_negatives(ax):
    plots.importance(["a", "b", "c"], [0.2, 0.7, 0.1], ax=ax)
    assert texts(ax.get_yticklabels()) == ["b", "a", "c"]
    lines = plots.spectrum([1, -2, 3, 0], ax=Figure().subplots()).lines
    assert [line.get_xydata().tolist() for line in lines] == [[[1, 3], [3, 1]], [[2, 2]]]


def test_gram_puts_like_rows_together(ax):
    cluster = np.arange(6) % 2
    shown = plots.gram(np.equal.outer(cluster, cluster), ax=ax).images[0].get_array()
    np.testing.assert_array_equal(shown, np.kron(np.eye(2), np.ones((3, 3))))


def test_every_class_is_in_the_legend(ax):
    plots.embedding(POINTS, LABELS, ax=ax)
    assert texts(ax.get_legend().get_texts()) == [r"\$x_\$", "_hidden", "b"]


@pytest.mark.parametrize(
    ("plot", "arguments"),
    [
        (plots.embedding, (POINTS[:, 0], LABELS)),
        (plots.embedding, (POINTS, np.arange(60))),
        (plots.embedding, (POINTS, np.where(POINTS[:, 0] > 0, POINTS[:, 1], np.nan))),
        (plots.link, tuple(POINTS.T)),
        (plots.gram, (np.ones((60, 60)), LABELS)),
        (plots.spectrum, ([0, 0],)),
        (plots.distributions, (DAYS[:30], DAYS[30:])),
        (plots.distributions, (LABELS, [None, "b"])),
        (plots.distributions, ([1.5, 1.5], [np.nan])),
        (plots.certificate, (Certificate(np.inf, 2.0, 5, 0.05, loss="absolute_error"),)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_awkward_input_is_drawn_without_complaint(ax, plot, arguments):
    assert plot(*arguments, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="svg")


def test_rows_must_pair(ax):
    with pytest.raises(ValueError, match="y has 2 and predicted has 1"):
        plots.confusion([1, 2], [1], ax=ax)
